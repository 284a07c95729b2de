"""`copy`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilemove.launch._op import Op
from tilemove.launch._plan.memory import laid_out_like
from tilemove.launch._plan.symbolic import surely
from tilemove.launch._torch.library import Operator

FORMATS = {torch.preserve_format: "preserve_format", torch.channels_last: "channels_last",
           torch.channels_last_3d: "channels_last_3d"}
RANKS = {"channels_last": 4, "channels_last_3d": 5}


def _shape_in_format(x: Any, memory_format: str) -> Sequence[int]:
    if (rank := RANKS.get(memory_format, len(x.shape))) != len(x.shape):
        raise ValueError(f"memory_format is torch.{memory_format}, which needs {rank} axes, but x has {len(x.shape)}")
    return x.shape


def _vmap_in_format(op: Operator, count: int, dims: Any, x: torch.Tensor, memory_format: str) -> tuple[Any, int]:
    if memory_format not in RANKS:
        return op(x, memory_format), dims[0]
    x = x.movedim(dims[0], 0)
    _shape_in_format(x.new_empty(x.shape[1:], device="meta"), memory_format)
    return COPY.dispatch(x.movedim(2, -1)).movedim(-1, 2), 0


class _CopyInFormat(Op):
    """`COPY` into a tensor that torch lays out: the one result that need not be contiguous."""

    def _fake(self, *args: Any) -> torch.Tensor:
        return self._new_result(args, torch.empty_like)

    def run(self, args: list[Any]) -> torch.Tensor:
        return COPY.run([args[0], self._new_result(args, laid_out_like)])

    def _new_result(self, args: Sequence[Any], lay_out: Callable[..., torch.Tensor]) -> torch.Tensor:
        self.results(args)
        x, memory_format = args[:2]
        keeps_strides = memory_format == "preserve_format" and surely(x.numel() == 0)  # on a device, but not on meta
        like = x if keeps_strides else lay_out(x, memory_format=getattr(torch, memory_format))
        return x.new_empty_strided(x.shape, like.stride())


COPY = Op(
    "copy(Tensor x) -> Tensor",
    shape=lambda x: x.shape,
    reference=lambda x: x.clone(memory_format=torch.contiguous_format),
    adjoint=lambda grad, shape: grad,
    vmap=lambda op, count, dims, x: (op(x.movedim(dims[0], 0)), 0),
)
COPY_IN_FORMAT = _CopyInFormat(
    "_copy_in_format(Tensor x, str memory_format) -> Tensor",
    choices={"memory_format": tuple(FORMATS.values())},
    shape=_shape_in_format,
    adjoint=lambda grad, shape, memory_format: grad,
    vmap=_vmap_in_format,
)
