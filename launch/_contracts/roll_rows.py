"""`roll` along one axis within segments, or by shifts in a tensor."""

from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._contracts.indices import check_offsets, count_segments, on_host, segment_finder
from tilemove.launch._contracts.pieces import numbers
from tilemove.launch._contracts.rows import take_rows
from tilemove.launch._op import Op
from tilemove.launch._plan.arguments import axis, index_dtype, same_device
from tilemove.launch._plan.fill import ZERO, Fill
from tilemove.launch._plan.symbolic import has_value, surely
from tilemove.launch._torch.batching import each_sample
from tilemove.launch._torch.library import Operator

# From this many elements for each shift, the reference is quicker row by row than by an index.
LONG_ROW = 1024


def is_per_row(shifts: Any) -> bool:
    return shifts is not None and len(shifts.shape) == 1 and not surely(shifts.shape[0] == 1)


def _shape(x: Any, shifts: Any, offsets: Any, shift: int, dim: int, *options: Any) -> Sequence[int]:
    if offsets is None and any(surely(size == 0) for size in x.shape) and not -len(x.shape) <= dim < len(x.shape):
        return x.shape  # like torch, let an empty tensor pass
    dim = axis("dims", dim, len(x.shape))
    if offsets is not None:
        count_segments("offsets", offsets, "x", x)
    if shifts is not None:
        index_dtype("shifts", shifts)
        same_device("shifts", shifts, "x", x)
        per_row = is_per_row(shifts) and has_value(shifts.shape[0]) and shifts.shape[0] != 1
        if len(shifts.shape) > 1 or (per_row and surely(shifts.shape[0] != x.shape[0])):
            raise ValueError(
                f"a tensor of shifts must have shape (), (1,) or, for each row, ({x.shape[0]},); "
                f"got {tuple(shifts.shape)}"
            )
        if per_row and dim == 0:
            raise ValueError("shifts holds one for each row of axis 0, so dims must name another axis")
    return x.shape


def _read_values(x: torch.Tensor, shifts: Any, offsets: Any, shift: int, dim: int, *options: Any) -> None:
    if offsets is not None:
        check_offsets("offsets", on_host(offsets=offsets)[0], x.shape[dim])


def _reference(
    x: torch.Tensor, shifts: Any, offsets: Any, shift: int, dim: int, fill: bytes | None, reverse: bool
) -> torch.Tensor:
    length, dim = x.shape[dim], dim % x.ndim
    if offsets is None and fill is None and x.numel() >= LONG_ROW * shifts.numel():
        listed = [(-amount if reverse else amount) % length for amount in shifts.flatten().tolist()]
        rolled = [rows.roll(amount, dim) for rows, amount in zip(x.chunk(len(listed)), listed, strict=True)]
        return torch.cat(rolled) if len(rolled) > 1 else rolled[0]
    find = segment_finder(torch.tensor([0, length], device=x.device) if offsets is None else offsets, length)
    amounts = torch.tensor([shift], device=x.device) if shifts is None else shifts.reshape(-1)

    def locate(rows: slice, piece: slice) -> tuple[torch.Tensor, ...]:
        targets, _, low, high, inside = find(piece)
        low, high, amount = low.where(inside, targets), high.where(inside, targets + 1), amounts[rows, None].long()
        amount = amount % (high - low) if fill is None else amount.clamp(-length, length) * inside
        sources = targets + amount if reverse else targets - amount
        if fill is None:
            sources = low + (sources - low) % (high - low)
        return numbers(rows, x)[:, None], sources, (sources >= low) & (sources < high)

    if is_per_row(shifts):
        return take_rows(x.movedim(dim, 1), (len(x), length), locate, fill or ZERO, leading=2).movedim(1, dim)
    rolled_first = take_rows(x.movedim(dim, 0), (1, length), lambda *piece: locate(*piece)[1:], fill or ZERO)
    return rolled_first[0].movedim(0, dim)


def _vmap(
    op: Operator, count: int, dims: Sequence[Any], x: torch.Tensor, shifts: Any, offsets: Any, shift: int, dim: int,
    *options: Any,
) -> tuple[torch.Tensor, int]:
    if dims[1] is not None or dims[2] is not None or not x.numel():
        return each_sample(op, count, dims, x, shifts, offsets, shift, dim, *options)
    dim = axis("dims", dim, x.ndim - 1)  # the batch goes second, so that axis 0 keeps its shifts
    return op(x.movedim(dims[0], 1), shifts, offsets, shift, dim + (dim > 0), *options), 1


def _without_fill(shifts: Any, offsets: Any, shift: int, dim: int, fill: Fill | None, *options: Any) -> Sequence[Any]:
    return shifts, offsets, shift, dim, None if fill is None else 0, *options


def _adjoint(grad: torch.Tensor, shape: Sequence[int], *others: Any) -> torch.Tensor:
    *same, reverse, _ = _without_fill(*others)
    return ROLL_ROWS.dispatch(grad, *same, not reverse, False)


ROLL_ROWS: Op = Op(
    "roll_rows(Tensor x, Tensor? shifts, Tensor? offsets, SymInt shift, int dim, Scalar? fill, bool reverse,"
    " bool? check) -> Tensor",
    shape=_shape,
    read_values=_read_values,
    reference=_reference,
    adjoint=_adjoint,
    without_fill=_without_fill,
    vmap=_vmap,
    moved_axes=lambda x, shifts, offsets, shift, dim, *options: [dim, 0] if is_per_row(shifts) else [dim],
    name="roll",
)
