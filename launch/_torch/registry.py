"""The operators as `torch.ops.tilemove.*`. One registration holds all that torch needs to know of each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

LIBRARY = torch.library.Library("tilemove", "DEF")

Operator = Any  # an overload in torch.ops


class Linear(NamedTuple):
    """An operator that is linear in its first argument. Each function also takes the operator's other arguments."""

    adjoint: Callable[..., torch.Tensor]  # of (grad, input shape): the input's gradient
    moved_axes: Callable[..., Sequence[int]]  # of the input: where a DTensor's shards must be gathered
    for_shards: Callable[..., Sequence[Any]] | None  # of the input: the other arguments, if a shard needs others


LINEAR: dict[Operator, Linear] = {}
IN_PLACE: list[Operator] = []


def register_linear(
    schema: str, run: Callable[..., torch.Tensor], shape: Callable[..., Sequence[int]], vmap: Callable[..., Any],
    adjoint: Callable[..., torch.Tensor], moved_axes: Callable[..., Sequence[int]],
    for_shards: Callable[..., Sequence[Any]] | None = None,
) -> Operator:
    """`shape` validates the arguments, and gives the result's."""
    op = _define(schema, run, lambda x, *args: x.new_empty(shape(x, *args)), vmap)
    LINEAR[op] = Linear(adjoint, moved_axes, for_shards)
    torch.library.register_autograd(
        op, backward, setup_context=lambda ctx, inputs, output: save_inputs(ctx, op, inputs), lib=LIBRARY
    )
    return op


def register_in_place(
    schema: str, run: Callable[..., None], validate: Callable[..., None], vmap: Callable[..., Any]
) -> Operator:
    """An operator with no result and no gradient. Its schema marks the arguments that it writes."""
    IN_PLACE.append(_define(schema, run, validate, vmap))
    return IN_PLACE[-1]


def _define(schema: str, run: Callable[..., Any], fake: Callable[..., Any], vmap: Callable[..., Any]) -> Operator:
    name = LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout))
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")  # covers npu without torch_npu having been imported
    for view in ("Conjugate", "Negative"):  # the kernels read these in place; torch would copy them first
        LIBRARY.impl(name, torch.library.fallthrough_kernel, view)
    op = getattr(torch.ops.tilemove, name).default
    torch.library.register_fake(op, fake, lib=LIBRARY)
    torch.library.register_vmap(op, vmap, lib=LIBRARY)
    return op


def save_inputs(ctx: Any, op: Any, inputs: Sequence[Any]) -> None:
    """Keep the input's shape and the other arguments, whose tensors come first."""
    tensors = [value for value in inputs[1:] if isinstance(value, torch.Tensor)]
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)
    ctx.op, ctx.shape, ctx.options = op, inputs[0].shape, inputs[1 + len(tensors):]


def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    others = (*ctx.saved_tensors, *ctx.options)
    return LINEAR[ctx.op].adjoint(grad, ctx.shape, *others), *[None] * len(others)


def batch_member(tensor: Any, dim: int | None, index: int) -> Any:
    """One member of a `vmap` batch."""
    return tensor if dim is None else tensor.select(dim, index)
