"""`gather_rows`, and its gradient."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._contracts.indices import check_index, index_tensor, on_host
from tilemove.launch._contracts.pieces import PIECE
from tilemove.launch._contracts.rows import take_rows
from tilemove.launch._contracts.segment_sum import add_rows, sum_segments
from tilemove.launch._op import Op
from tilemove.launch._plan.arguments import same_shape
from tilemove.launch._plan.layout import float_name
from tilemove.launch._plan.memory import check_memory
from tilemove.launch._runtime.backends import TORCH, for_device
from tilemove.launch._runtime.eager_op import EagerOp
from tilemove.launch._torch.batching import batch_in_rows
from tilemove.triton_kernels.sizes import cdiv

EXACT_IN_FLOAT32 = 1 << 24
# A GPU's radix sort takes a pass for each byte of its keys.
SORT_KEYS = torch.int16, torch.int32, torch.int64
# In a small gradient, each row scans the index for itself, once for so many columns. With more indices, more of them
# for each row, or more scans, sorting is about as quick.
SCANNED_INDICES, SCANNED_COPIES, SCANNED_COLUMNS, SCANS = 2048, 64, 256, 4096


def _shape(x: Any, index: Any) -> Sequence[int]:
    if not x.shape:
        raise ValueError("x must have at least one axis, [N, ...], got a 0-d tensor")
    index_tensor("index", index, "x", x, "M")
    return index.shape[0], *x.shape[1:]


def _read_values(x: torch.Tensor, index: torch.Tensor, check: bool | None) -> None:
    check_index("index", on_host(index=index)[0], len(x), "rows of x")


def _reference(x: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    return take_rows(x, index.shape, lambda piece: (index[piece], _names_a_row(index[piece], len(x))))


def _names_a_row(index: torch.Tensor, rows: int) -> torch.Tensor:
    return (index >= 0) & (index.long() < rows)


def _sum_reference(grad: torch.Tensor, index: torch.Tensor, rows: int) -> torch.Tensor:
    sums = grad.new_zeros(rows, *grad.shape[1:], dtype=torch.promote_types(grad.dtype, torch.float32))
    for targets, addends in zip(index.split(PIECE), grad.split(PIECE), strict=True):
        if not (named := _names_a_row(targets, rows)).all():
            targets, addends = targets[named], addends[named]
        add_rows(sums, targets, addends)
    return sums.to(grad.dtype)


def _gradient(grad: torch.Tensor, index: torch.Tensor, rows: int) -> torch.Tensor:
    _summed_shape(grad, index, rows)
    backend, scans = for_device(index.device), rows * cdiv(math.prod(grad.shape[1:]), SCANNED_COLUMNS)
    is_small = 0 < len(index) <= min(SCANNED_INDICES, SCANNED_COPIES * rows) and scans <= SCANS
    if backend is TORCH or (is_small and not backend.is_ascend):
        return SUM_BY_INDEX.run([grad, index, rows, None])
    return _sum_in_sorted_order(grad, index, rows)


def _sum_in_sorted_order(grad: torch.Tensor, index: torch.Tensor, rows: int) -> torch.Tensor:
    """A stable sort fixes the order of the additions. `bincount` would wait for the device."""
    check_memory({"index": index})
    # Ascend sorts integers on its AI CPU, and floats on its vector cores.
    as_floats = for_device(index.device).is_npu and rows <= EXACT_IN_FLOAT32
    dtype = torch.float32 if as_floats else next(key for key in SORT_KEYS if rows <= torch.iinfo(key).max)
    ordered, order = index.long().where(_names_a_row(index, rows), rows).to(dtype).sort(stable=True)
    counts = torch.searchsorted(ordered, torch.arange(rows + 1, device=index.device).to(dtype)).diff()
    return sum_segments(grad, counts, order)


def _summed_shape(grad: Any, index: Any, rows: int) -> Sequence[int]:
    float_name(grad.dtype)
    if not same_shape(_shape(grad, index), grad.shape):
        raise ValueError(f"grad must have a row for each of {index.shape[0]} indices, got {tuple(grad.shape)}")
    return rows, *grad.shape[1:]


SUM_BY_INDEX = EagerOp(
    "sum_by_index(Tensor grad, Tensor index, SymInt rows) -> Tensor", shape=_summed_shape, reference=_sum_reference,
    numeric=True,
)
GATHER_ROWS: Op = Op(
    "gather_rows(Tensor x, Tensor index, bool? check) -> Tensor",
    shape=_shape,
    read_values=_read_values,
    reference=_reference,
    adjoint=lambda grad, shape, index, check: GATHER_ROWS_BACKWARD.dispatch(grad, index, shape[0]),
    vmap=batch_in_rows(1, 1),
    moved_axes=lambda x, *others: [0],
)
GATHER_ROWS_BACKWARD: Op = Op(
    "_gather_rows_backward(Tensor grad, Tensor index, SymInt rows) -> Tensor",
    shape=_summed_shape,
    composite=_gradient,
    adjoint=lambda grad, shape, index, rows: GATHER_ROWS.dispatch(grad, index, False),
    vmap=batch_in_rows(1, 1),
    moved_axes=lambda grad, *others: [0],
)
