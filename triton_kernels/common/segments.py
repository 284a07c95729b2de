"""The segment search: which segment of `segments + 1` offsets holds a row. Offsets are clamped to [0, length].

Offsets that decrease still give a row one segment that holds it, or none.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.lanes import bit_length, in_range, less, narrowed
from tilemove.triton_kernels.common.on_chip import clamp, gather, load_span
from tilemove.triton_kernels.common.tiles import as_index, offset


@triton.jit
def _offset_at(
    offsets_ptr: tl.tensor, stride: tl.tensor, entry: tl.tensor, length: tl.tensor, TILE: tl.constexpr
) -> tl.tensor:
    return as_index(clamp(tl.load(offsets_ptr + offset(entry, stride)), length), TILE.value.WIDE)


@triton.jit
def _window(offsets_ptr: tl.tensor, count: tl.tensor, length: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """The next `count` offsets, on chip and in int32. INDEX_SPAN holds one for each row of a tile."""
    return clamp(narrowed(load_span(offsets_ptr, None, True, count, 1, TILE.value.INDEX_SPAN)), length)


@triton.jit
def segment_bounds(
    offsets_ptr: tl.tensor, stride: tl.tensor, first: tl.tensor, second: tl.tensor, length: tl.tensor,
    TILE: tl.constexpr,
) -> tuple:
    """Two offsets. Both loads are in flight before either is used."""
    low, high = tl.load(offsets_ptr + offset(first, stride)), tl.load(offsets_ptr + offset(second, stride))
    return as_index(clamp(low, length), TILE.value.WIDE), as_index(clamp(high, length), TILE.value.WIDE)


@triton.jit
def bounds_in_tile(
    offsets_ptr: tl.tensor, stride: tl.tensor, segment: tl.tensor, first: tl.tensor, last: tl.tensor,
    length: tl.tensor, TILE: tl.constexpr,
) -> tuple:
    """The bounds of each row's `segment`, where those that matter are from `first` to `last`."""
    if TILE.value.ON_CHIP:
        low = gather(_window(offsets_ptr + first, last + 1 - first, length, TILE), segment - first, TILE)
        high = gather(_window(offsets_ptr + first + 1, last + 1 - first, length, TILE), segment - first, TILE)
    else:
        low, high = segment_bounds(offsets_ptr, stride, segment, segment + 1, length, TILE)
    return low, high


@triton.jit
def _probe(offsets_ptr: tl.tensor, stride: tl.tensor, low: tl.tensor, high: tl.tensor, TILE: tl.constexpr) -> tuple:
    """Entries that divide [low, high) evenly, and their values. A warp loads 32 in the time of one."""
    if TILE.value.TARGET.has_warps:
        entries = low + tl.arange(0, 32) * ((high - low + 31) >> 5)
        values = tl.load(offsets_ptr + offset(entries, stride), entries < high)
    else:
        entries = tl.maximum((low + high - 1) >> 1, 0)
        values = tl.load(offsets_ptr + offset(entries, stride))
    return entries, values


@triton.jit
def _close_in(entries: tl.tensor, passed: tl.tensor, low: tl.tensor, high: tl.tensor, TILE: tl.constexpr) -> tuple:
    """Narrow [low, high], which holds the first entry past a row, by which of the probed `entries` have `passed` it."""
    if TILE.value.TARGET.has_warps:
        step, before = (high - low + 31) >> 5, tl.sum(((entries < high) & ~passed).to(tl.int32), 0)
        low, high = tl.where(before > 0, low + (before - 1) * step + 1, low), tl.minimum(high, low + before * step)
    else:
        is_open = low < high
        low, high = tl.where(passed | ~is_open, low, entries + 1), tl.where(passed & is_open, entries, high)
    return low, high


@triton.jit
def _entries_past(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, first: tl.tensor, last: tl.tensor,
    TILE: tl.constexpr,
) -> tuple:
    """The first entry past each of two rows. The searches run side by side, so that their loads overlap."""
    first_high = as_index(segments, TILE.value.WIDE) + 1
    first_low, last_low, last_high = first_high * 0, first_high * 0, first_high
    while (first_low < first_high) | (last_low < last_high):
        first_entries, first_values = _probe(offsets_ptr, stride, first_low, first_high, TILE)
        last_entries, last_values = _probe(offsets_ptr, stride, last_low, last_high, TILE)
        first_low, first_high = _close_in(first_entries, first_values > first, first_low, first_high, TILE)
        last_low, last_high = _close_in(last_entries, last_values > last, last_low, last_high, TILE)
    return first_low, tl.maximum(last_low, first_low)


@triton.jit
def bisect_once(
    starts: tl.tensor, stride: tl.tensor, found: tl.tensor, step: tl.tensor, row: tl.tensor, TILE: tl.constexpr
) -> tl.tensor:
    """Move on by `step` wherever that start is not past the row. `starts` is a pointer, or a vector on chip."""
    if starts.numel == 1:
        start = tl.load(starts + offset(found + step, stride))
    else:
        start = gather(starts, found + step, TILE)
    return tl.where(tl.minimum(start, row) == start, found + step, found)


@triton.jit
def bisect(
    starts: tl.tensor, stride: tl.tensor, low: tl.tensor, high: tl.tensor, row: tl.tensor, TILE: tl.constexpr
) -> tl.tensor:
    """For a vector of rows, the last of the `starts` in [low, high) that is not past it, or else `low`."""
    found, left = tl.zeros_like(row) + low, high - low
    for _step in range(bit_length(left - 1)):
        found = bisect_once(starts, stride, found, left >> 1, row, TILE)
        left -= left >> 1
    return found


@triton.jit
def find_segments(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor,
    row: tl.tensor, first: tl.tensor, last: tl.tensor, TILE: tl.constexpr,
) -> tuple:
    """For a vector of rows from `first` to `last`: each one's segment, that segment's bounds, and whether it has one.

    The tile finds the segments of those two, and then its rows search only between them.
    """
    first_entry, last_entry = _entries_past(offsets_ptr, stride, segments, first, last, TILE)
    start, stop = tl.maximum(first_entry - 1, 0), tl.minimum(last_entry, segments)
    if TILE.value.ON_CHIP:
        SPAN: tl.constexpr = TILE.value.INDEX_SPAN
        segment, low, high = tl.zeros_like(row), tl.zeros_like(row), tl.zeros_like(row)
        for origin in range(start, stop, SPAN - 1):
            count = tl.minimum(stop - origin, SPAN - 1)
            window = _window(offsets_ptr + origin, count + 1, length, TILE)
            found = bisect(window, None, count * 0, count, row, TILE)
            own_low, own_high = gather(window, found, TILE), gather(window, found + 1, TILE)
            is_earlier = less(row, own_low)  # a later window overwrites the rows that lie past this one
            segment = tl.where(is_earlier, segment, found + origin)
            low, high = tl.where(is_earlier, low, own_low), tl.where(is_earlier, high, own_high)
    else:
        segment = bisect(offsets_ptr, stride, start, stop, row, TILE)
        low, high = segment_bounds(offsets_ptr, stride, segment, tl.minimum(segment + 1, segments), length, TILE)
    return segment, low, high, in_range(row, low, high)


@triton.jit
def own_segments(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, row: tl.tensor, stop: tl.tensor, TILE: tl.constexpr
) -> tuple:
    """For a loop in scalars: the entries that end the segments from `row` to `stop`, and one for the padding after."""
    first, last = _entries_past(offsets_ptr, stride, segments, row, stop - 1, TILE)
    return first, tl.minimum(last, segments) + 2


@triton.jit
def next_segment(
    offsets_ptr: tl.tensor, stride: tl.tensor, length: tl.tensor,
    entry: tl.tensor, last_entry: tl.tensor, row: tl.tensor, stop: tl.tensor, TILE: tl.constexpr,
) -> tuple:
    """One turn of that loop: as `find_segments` for the scalar `row`, and then the row at which that stops holding."""
    is_rest = entry == last_entry - 1
    entry = as_index(entry, TILE.value.WIDE)
    inside = (entry > 0) & (entry < last_entry - 1)
    low, high = row, stop
    if inside:
        low = _offset_at(offsets_ptr, stride, entry - 1, length, TILE)
    if not is_rest:
        high = _offset_at(offsets_ptr, stride, entry, length, TILE)
    end = tl.maximum(tl.minimum(high, stop), row)
    return entry - 1, low, high, inside & (end > row), end
