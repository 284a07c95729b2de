"""The segment search: which segment of `segments + 1` offsets holds a row. Offsets are clamped to [0, length].

Offsets that decrease still give a row one segment that holds it, or none.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import load_run, offset
from tilemove.triton_kernels.ascend.lanes import bit_length, clamp, gather, in_range, less, narrowed
from tilemove.triton_kernels.ascend.look_up import INDEX_SPAN


@triton.jit
def offset_at(offsets_ptr: tl.tensor, stride: tl.tensor, entry: tl.tensor, length: tl.tensor) -> tl.tensor:
    return clamp(tl.load(offsets_ptr + offset(entry, stride)).to(tl.int64), length)


@triton.jit
def load_offsets(offsets_ptr: tl.tensor, count: tl.tensor, length: tl.tensor) -> tl.tensor:
    """Return the next `count` offsets, on chip and in int32. INDEX_SPAN holds one for each row of a tile."""
    offsets = load_run(offsets_ptr, count, INDEX_SPAN)
    if offsets.dtype == tl.int64:
        offsets = narrowed(offsets)
    return clamp(offsets, length)


@triton.jit
def _halve(offsets_ptr: tl.tensor, stride: tl.tensor, low: tl.tensor, high: tl.tensor, row: tl.tensor) -> tuple:
    """Narrow [low, high], which holds the first entry past `row`, unless it is a single entry already."""
    middle, is_open = tl.maximum((low + high - 1) >> 1, 0), low < high
    passed = tl.load(offsets_ptr + offset(middle, stride)) > row
    return tl.where(passed | ~is_open, low, middle + 1), tl.where(passed & is_open, middle, high)


@triton.jit
def _entries_past(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, first: tl.tensor, last: tl.tensor,
) -> tuple:
    """Return the first entry past each of two rows."""
    first_high = tl.cast(segments, tl.int64) + 1
    first_low, last_low, last_high = first_high * 0, first_high * 0, first_high
    while (first_low < first_high) | (last_low < last_high):
        first_low, first_high = _halve(offsets_ptr, stride, first_low, first_high, first)
        last_low, last_high = _halve(offsets_ptr, stride, last_low, last_high, last)
    return first_low, tl.maximum(last_low, first_low)


@triton.jit
def bisect(starts: tl.tensor, low: tl.tensor, high: tl.tensor, row: tl.tensor) -> tl.tensor:
    """For a vector of rows, return the last of the `starts` in [low, high) that is not past it, or else `low`."""
    found, left = tl.zeros_like(row) + low, high - low
    for _step in range(bit_length(left - 1)):
        start = gather(starts, found + (left >> 1))
        found = tl.where(tl.minimum(start, row) == start, found + (left >> 1), found)
        left -= left >> 1
    return found


@triton.jit
def find_segments(
    offsets_ptr: tl.tensor, segments: tl.tensor, length: tl.tensor, row: tl.tensor, first: tl.tensor, last: tl.tensor,
) -> tuple:
    """For a vector of rows from `first` to `last`, return each one's segment, its bounds, and whether it has one.

    The tile finds the segments of those two, and then its rows search on chip only between them.
    """
    first_entry, last_entry = _entries_past(offsets_ptr, None, segments, first, last)
    start, stop = tl.maximum(first_entry - 1, 0).to(tl.int32), tl.minimum(last_entry, segments).to(tl.int32)
    segment, low, high = tl.zeros_like(row), tl.zeros_like(row), tl.zeros_like(row)
    for origin in range(start, stop, INDEX_SPAN - 1):
        count = tl.minimum(stop - origin, INDEX_SPAN - 1)
        window = load_offsets(offsets_ptr + origin, count + 1, length)
        found = bisect(window, count * 0, count, row)
        own_low, own_high = gather(window, found), gather(window, found + 1)
        is_earlier = less(row, own_low)  # a later window overwrites the rows that lie past this one
        segment = tl.where(is_earlier, segment, found + origin)
        low, high = tl.where(is_earlier, low, own_low), tl.where(is_earlier, high, own_high)
    return segment, low, high, in_range(row, low, high)


@triton.jit
def own_segments(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, row: tl.tensor, stop: tl.tensor,
) -> tuple:
    """For a loop in scalars, return the entries that end the segments from `row` to `stop`, and one for the padding."""
    first, last = _entries_past(offsets_ptr, stride, segments, row, stop - 1)
    return first, tl.minimum(last, segments) + 2


@triton.jit
def next_segment(
    offsets_ptr: tl.tensor, stride: tl.tensor, length: tl.tensor, entry: tl.tensor, last_entry: tl.tensor,
    row: tl.tensor, stop: tl.tensor,
) -> tuple:
    """One turn of that loop: as `find_segments` for the scalar `row`, and then the row at which that stops holding."""
    entry = tl.cast(entry, tl.int64)
    inside, low, high = (entry > 0) & (entry < last_entry - 1), row, stop
    if inside:
        low = offset_at(offsets_ptr, stride, entry - 1, length)
    if entry != last_entry - 1:
        high = offset_at(offsets_ptr, stride, entry, length)
    end = tl.maximum(tl.minimum(high, stop), row)
    return entry - 1, low, high, inside & (end > row), end
