"""`ragged_range`."""

from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._contracts.indices import (
    checked_size,
    count_segments,
    entries,
    first_where,
    index_result_dtype,
    on_host,
    per_segment,
    segment_finder,
    size_argument,
)
from tilemove.launch._contracts.pieces import pieces
from tilemove.launch._op import Op


def _shape(offsets: Any, starts: Any, size: int | None, int32: bool) -> Sequence[Any]:
    per_segment("starts", starts, count_segments("offsets", offsets, "offsets", offsets), "offsets", offsets)
    size_argument("output_size", size)
    return [size]


def _read_values(offsets: torch.Tensor, starts: Any, size: int | None, int32: bool, check: bool | None) -> int:
    bounds, firsts = on_host("output_size" if size is None else None, offsets=offsets, starts=starts)
    size = checked_size("offsets", bounds, size, check)
    if check is not False:
        _check_fit(bounds.long().diff(), firsts, index_result_dtype(int32))
    return size


def _check_fit(lengths: torch.Tensor, starts: torch.Tensor | None, dtype: torch.dtype) -> None:
    starts, limits = torch.zeros_like(lengths) if starts is None else starts.long(), torch.iinfo(dtype)
    if (s := first_where((lengths > 0) & ((starts < limits.min) | (starts > limits.max - (lengths - 1))))) is not None:
        raise ValueError(f"segment {s} counts {lengths[s]} tokens from {starts[s]}, which {dtype} cannot hold")


def _reference(offsets: torch.Tensor, starts: torch.Tensor | None, size: int, int32: bool) -> torch.Tensor:
    find, result = segment_finder(offsets, size), offsets.new_empty(size, dtype=index_result_dtype(int32))
    for (piece,) in pieces(size):
        tokens, segment, low, _, inside = find(piece)
        result[piece] = (tokens - low + (0 if starts is None else entries(starts, [segment], inside))).where(inside, 0)
    return result


RAGGED_RANGE = Op(
    "ragged_range(Tensor offsets, Tensor? starts, SymInt? output_size, bool int32, bool? check) -> Tensor",
    data=(),
    dtype=index_result_dtype,
    shape=_shape,
    read_values=_read_values,
    reference=_reference,
)
