"""The sum of each segment of rows, for the gradients of `feeds_repeat` and `gather_rows`."""

from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._contracts.pieces import PIECE
from tilemove.launch._contracts.rows import repeated_rows
from tilemove.launch._plan.arguments import index_dtype, same_device, same_shape
from tilemove.launch._plan.layout import float_name
from tilemove.launch._runtime.eager_op import EagerOp

# The reference widens half-precision gradients this many elements at a time, which a CPU's cache holds.
WIDENED_ELEMENTS = 1 << 19


def segment_shape(grad: Any, repeats: Any) -> Sequence[int]:
    float_name(grad.dtype)
    index_dtype("repeats", repeats)
    same_device("repeats", repeats, "grad", grad)
    axes = len(repeats.shape)
    if axes not in (1, 2) or len(grad.shape) < axes or not same_shape(grad.shape[:axes - 1], repeats.shape[:-1]):
        raise ValueError(
            "grad must be [rows, ...] and repeats [N], or both must start with a batch axis; "
            f"got {tuple(grad.shape)}, {tuple(repeats.shape)}"
        )
    return *repeats.shape, *grad.shape[axes:]


def add_rows(sums: torch.Tensor, targets: torch.Tensor, rows: torch.Tensor) -> None:
    """Add each of `rows` to the row of `sums` that `targets` names, in the dtype of `sums`. A CPU adds in order."""
    step = PIECE if sums.dtype == rows.dtype else max(WIDENED_ELEMENTS // sums[0].numel(), 1)
    for some_targets, some_rows in zip(targets.split(step), rows.split(step), strict=True):
        sums.index_add_(0, some_targets, some_rows.to(sums.dtype))


def _reference(grad: torch.Tensor, repeats: torch.Tensor, order: torch.Tensor | None) -> torch.Tensor:
    wide = torch.promote_types(grad.dtype, torch.float32)
    sums = grad.new_zeros(repeats.numel(), *grad.shape[repeats.ndim:], dtype=wide)
    for filled, (*sample, segments) in repeated_rows(repeats, grad.shape[repeats.ndim - 1]):
        rows = grad[filled] if order is None else grad.index_select(0, order[filled])
        add_rows(sums, sample[0] * repeats.shape[1] + segments if sample else segments, rows)
    return sums.to(grad.dtype).unflatten(0, repeats.shape)


SEGMENT_SUM = EagerOp(
    "segment_sum(Tensor grad, Tensor repeats, Tensor? order) -> Tensor",
    shape=lambda grad, repeats, order: segment_shape(grad, repeats),
    reference=_reference,
    numeric=True,
)


def sum_segments(grad: torch.Tensor, repeats: torch.Tensor, order: torch.Tensor | None = None) -> torch.Tensor:
    """Row `i` of the result is the sum of the next `repeats[i]` rows of `grad`, taken in the int64 `order` if given."""
    return SEGMENT_SUM.run([grad, repeats, order, None])
