"""`torch.func` and forward-mode differentiation, which cannot use a formula given to `register_autograd`."""

from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._torch.registry import backward, save_inputs


class _Linear(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(op: Any, *args: Any) -> torch.Tensor:
        return op(*args)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: torch.Tensor) -> None:
        save_inputs(ctx, inputs[0], inputs[1:])

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return None, *backward(ctx, grad)

    @staticmethod
    def jvp(ctx: Any, _: None, tangent: torch.Tensor, *others: Any) -> torch.Tensor:
        return _Linear.apply(ctx.op, tangent, *ctx.saved_tensors, *ctx.options)


@torch.compiler.allow_in_graph
def call(name: str, *args: Any) -> torch.Tensor:
    return _Linear.apply(getattr(torch.ops.tilemove, name).default, *args)
