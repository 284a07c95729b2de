"""The segment search: which segment of `segments + 1` offsets holds a row. Offsets are clamped to [0, length].

Offsets that decrease still give a row one segment that holds it, or none.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.on_chip import clamp
from tilemove.triton_kernels.common.tiles import offset


@triton.jit
def _offset_at(offsets_ptr: tl.tensor, stride: tl.tensor, entry: tl.tensor, length: tl.tensor) -> tl.tensor:
    return clamp(tl.load(offsets_ptr + offset(entry, stride)).to(tl.int64), length)


@triton.jit
def segment_bounds(
    offsets_ptr: tl.tensor, stride: tl.tensor, first: tl.tensor, second: tl.tensor, length: tl.tensor
) -> tuple:
    """Two offsets. Both loads are in flight before either is used."""
    low, high = tl.load(offsets_ptr + offset(first, stride)), tl.load(offsets_ptr + offset(second, stride))
    return clamp(low.to(tl.int64), length), clamp(high.to(tl.int64), length)


@triton.jit
def _first_past(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor, row: tl.tensor
) -> tl.tensor:
    """The first entry past `row`, by bisection. The entry before it, if any, was seen not to be."""
    before, past, left = row * 0 - 1, row * 0 + segments + 1, tl.cast(segments, tl.int64) + 2
    while left > 1:
        middle = tl.maximum((before + past) >> 1, 0)
        passed = _offset_at(offsets_ptr, stride, middle, length) > row
        before, past = tl.where(passed, before, middle), tl.where(passed, middle, past)
        left -= left >> 1
    return past


@triton.jit
def find_segments(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor, row: tl.tensor
) -> tuple:
    """For a vector of rows: each one's segment, that segment's bounds, and whether it has one."""
    entry = _first_past(offsets_ptr, stride, segments, length, row)
    low, high = segment_bounds(offsets_ptr, stride, tl.maximum(entry - 1, 0), tl.minimum(entry, segments), length)
    return entry - 1, low, high, (entry > 0) & (entry <= segments)


@triton.jit
def own_segments(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor, row: tl.tensor, stop: tl.tensor
) -> tuple:
    """For a loop in scalars: the entries that end the segments from `row` to `stop`, and one for the padding after."""
    first = _first_past(offsets_ptr, stride, segments, length, row)
    last = tl.maximum(_first_past(offsets_ptr, stride, segments, length, stop - 1), first)
    return first, tl.minimum(last, segments) + 2


@triton.jit
def next_segment(
    offsets_ptr: tl.tensor, stride: tl.tensor, length: tl.tensor,
    entry: tl.tensor, last_entry: tl.tensor, row: tl.tensor, stop: tl.tensor,
) -> tuple:
    """One turn of that loop: as `find_segments` for the scalar `row`, and then the row at which that stops holding."""
    is_rest = entry == last_entry - 1
    entry = tl.cast(entry, tl.int64)
    inside = (entry > 0) & (entry < last_entry - 1)
    low, high = row, stop
    if inside:
        low = _offset_at(offsets_ptr, stride, entry - 1, length)
    if not is_rest:
        high = _offset_at(offsets_ptr, stride, entry, length)
    end = tl.maximum(tl.minimum(high, stop), row)
    return entry - 1, low, high, inside & (end > row), end
