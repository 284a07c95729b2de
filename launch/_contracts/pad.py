"""`pad`."""

from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._op import Op
from tilemove.launch._plan.fill import fill_tensor
from tilemove.launch._plan.symbolic import exceeds_int64, smaller, surely
from tilemove.launch._torch.library import Operator


def margins(rank: int, widths: Sequence[int]) -> list[tuple[int, int]]:
    """The widths before and after each axis, outermost first."""
    if len(widths) % 2:
        raise ValueError(f"widths must hold a pair for each padded axis, got {len(widths)} numbers: {tuple(widths)}")
    if len(widths) > 2 * rank:
        raise ValueError(f"widths {tuple(widths)} holds {len(widths) // 2} pairs, but x has only {rank} axes")
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    return [(0, 0)] * (rank - len(pairs)) + pairs[::-1]


def _shape(x: Any, widths: Sequence[int], fill: Any) -> list[int]:
    shape = []
    for dim, (n, (before, after)) in enumerate(zip(x.shape, margins(len(x.shape), widths), strict=True)):
        if surely((cropped := -smaller(before, 0) - smaller(after, 0)) > n):
            raise ValueError(f"widths {tuple(widths)} crops {cropped} from axis {dim}, whose length is {n}")
        shape.append(before + n + after)
        if exceeds_int64(shape[-1]):
            raise ValueError(f"widths {tuple(widths)} makes axis {dim} longer than any tensor's")
    return shape


def _reference(x: torch.Tensor, widths: Sequence[int], fill: bytes) -> torch.Tensor:
    y = inside = x.new_empty(_shape(x, widths, fill))
    filling = fill_tensor(fill, x)
    for dim, (before, after) in enumerate(margins(x.ndim, widths)):
        kept, start = x.shape[dim] + min(before, 0) + min(after, 0), max(before, 0)
        first, inside, last = inside.split([start, kept, max(after, 0)], dim)
        first.copy_(filling), last.copy_(filling)
        x = x.narrow(dim, start - before, kept)
    inside.copy_(x)
    return y


def _vmap(op: Operator, count: int, dims: Any, x: torch.Tensor, widths: Sequence[int], fill: Any) -> tuple[Any, int]:
    margins(x.ndim - 1, widths)  # one pair too many would pad the batch
    return op(x.movedim(dims[0], 0), widths, fill), 0


PAD: Op = Op(
    "pad(Tensor x, SymInt[] widths, Scalar fill) -> Tensor",
    shape=_shape,
    reference=_reference,
    adjoint=lambda grad, shape, widths, fill: PAD.dispatch(grad, [-width for width in widths], 0),
    without_fill=lambda widths, fill: (widths, 0),
    vmap=_vmap,
    moved_axes=lambda x, widths, fill: [-1 - k // 2 for k, width in enumerate(widths) if not surely(width == 0)],
)
