"""`jagged_to_padded` and `padded_to_jagged`, each the other's adjoint."""

from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._contracts.indices import (
    check_offsets,
    checked_size,
    count_segments,
    on_host,
    segment_finder,
    size_argument,
)
from tilemove.launch._contracts.pieces import numbers
from tilemove.launch._contracts.rows import take_rows
from tilemove.launch._op import Op
from tilemove.launch._plan.symbolic import surely
from tilemove.launch._torch.batching import batch_in_rows

SIDES = {"side": ("right", "left")}


def _padded_shape(values: Any, offsets: Any, longest: int | None, *options: Any) -> Sequence[Any]:
    if not values.shape:
        raise ValueError("values must have at least one axis, [n, ...], got a 0-d tensor")
    size_argument("max_length", longest)
    return count_segments("offsets", offsets, "values", values), longest, *values.shape[1:]


def _jagged_shape(padded: Any, offsets: Any, size: int | None, side: str) -> Sequence[Any]:
    segments = count_segments("offsets", offsets, "padded", padded)
    if len(padded.shape) < 2 or surely(padded.shape[0] != segments):
        raise ValueError(f"padded must have shape [S = {segments}, L, ...], got {tuple(padded.shape)}")
    size_argument("output_size", size)
    return size, *padded.shape[2:]


def _read_longest(values: Any, offsets: Any, longest: int | None, fill: Any, side: str, check: bool | None) -> int:
    (bounds,) = on_host("max_length" if longest is None else None, offsets=offsets)
    if check is not False:
        check_offsets("offsets", bounds, len(values))
    if longest is None:
        return int(torch.nn.functional.pad(bounds.long().clamp(0, len(values)).diff(), (0, 1)).max())
    return longest


def _read_size(padded: Any, offsets: Any, size: int | None, side: str, check: bool | None) -> int:
    (bounds,) = on_host("output_size" if size is None else None, offsets=offsets)
    return checked_size("offsets", bounds, size, check)


def _pad(values: torch.Tensor, offsets: torch.Tensor, longest: int, fill: bytes, side: str) -> torch.Tensor:
    def locate(segments: slice, columns: slice) -> tuple[torch.Tensor, ...]:
        low, high = (ends[segments, None].long().clamp(0, len(values)) for ends in (offsets, offsets[1:]))
        sources = (low if side == "right" else high - longest) + numbers(columns, values)
        return sources, (sources >= low) & (sources < high)

    return take_rows(values, (len(offsets) - 1, longest), locate, fill)


def _unpad(padded: torch.Tensor, offsets: torch.Tensor, size: int, side: str) -> torch.Tensor:
    find = segment_finder(offsets, size)

    def locate(piece: slice) -> tuple[torch.Tensor, ...]:
        rows, segment, low, high, inside = find(piece)
        column = rows - (low if side == "right" else high - padded.shape[1])
        return segment, column, inside & (column >= 0) & (column < padded.shape[1])

    return take_rows(padded, [size], locate, leading=2)


JAGGED_TO_PADDED: Op = Op(
    "jagged_to_padded(Tensor values, Tensor offsets, SymInt? max_length, Scalar fill, str side, bool? check) -> Tensor",
    choices=SIDES,
    shape=_padded_shape,
    read_values=_read_longest,
    reference=_pad,
    adjoint=lambda grad, shape, offsets, longest, fill, side, check: PADDED_TO_JAGGED.dispatch(
        grad, offsets, shape[0], side, False
    ),
    without_fill=lambda offsets, longest, fill, side, check: (offsets, longest, 0, side, check),
    vmap=batch_in_rows(1, 2),
    moved_axes=lambda values, *others: [0],
)
PADDED_TO_JAGGED: Op = Op(
    "padded_to_jagged(Tensor padded, Tensor offsets, SymInt? output_size, str side, bool? check) -> Tensor",
    choices=SIDES,
    shape=_jagged_shape,
    read_values=_read_size,
    reference=_unpad,
    adjoint=lambda grad, shape, offsets, size, side, check: JAGGED_TO_PADDED.dispatch(
        grad, offsets, shape[1], 0, side, False
    ),
    vmap=batch_in_rows(2, 1),
    moved_axes=lambda padded, *others: [0, 1],
)
