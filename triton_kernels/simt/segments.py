"""The segment search: which segment of `segments + 1` offsets holds a row. Offsets are clamped to [0, length].

Offsets that decrease still give a row one segment that holds it, or none.
"""

import triton
import triton.language as tl


@triton.jit
def segment_bounds(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor, segment: tl.tensor,
) -> tuple:
    """Return a segment's offsets, cut to [0, length] if it holds any row. Both loads are in flight together."""
    own_ptr = offsets_ptr + segment * stride
    low, high = tl.load(own_ptr), tl.load(own_ptr + tl.minimum(segments, 1) * stride)
    return tl.maximum(low, 0), tl.minimum(high, length)


@triton.jit
def _probe(offsets_ptr: tl.tensor, stride: tl.tensor, low: tl.tensor, high: tl.tensor) -> tuple:
    """Load 32 entries that divide [low, high) evenly: a warp takes no longer for them than for one."""
    entries = low + tl.arange(0, 32) * ((high - low + 31) >> 5)
    return entries, tl.load(offsets_ptr + entries * stride, entries < high)


@triton.jit
def _close_in(entries: tl.tensor, passed: tl.tensor, low: tl.tensor, high: tl.tensor) -> tuple:
    """Narrow [low, high], which holds the first entry past a row, by which probed `entries` have `passed` it."""
    step, before = (high - low + 31) >> 5, tl.sum(((entries < high) & ~passed).to(tl.int32), 0)
    return tl.where(before > 0, low + (before - 1) * step + 1, low), tl.minimum(high, low + before * step)


@triton.jit
def find_segments(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor, row: tl.tensor, first: tl.tensor,
    last: tl.tensor,
) -> tuple:
    """For a vector of rows from `first` to `last`, return each one's segment, its bounds, and whether it has one.

    The tile finds the segments of those two side by side, and then its rows bisect only between them.
    The bounds mean nothing for a row that has no segment.
    """
    first_high = tl.cast(segments, row.dtype) + 1
    first_low, last_low, last_high = first_high * 0, first_high * 0, first_high
    while (first_low < first_high) | (last_low < last_high):
        first_entries, first_values = _probe(offsets_ptr, stride, first_low, first_high)
        last_entries, last_values = _probe(offsets_ptr, stride, last_low, last_high)
        first_low, first_high = _close_in(first_entries, first_values > first, first_low, first_high)
        last_low, last_high = _close_in(last_entries, last_values > last, last_low, last_high)
    start = tl.maximum(tl.minimum(first_low, segments) - 1, 0).to(row.dtype)
    segment, left = tl.zeros_like(row) + start, tl.minimum(tl.maximum(last_low, first_low), segments) - start
    while left > 1:
        probe = segment + (left >> 1)
        segment = tl.where(tl.load(offsets_ptr + probe * stride) <= row, probe, segment)
        left -= left >> 1
    low, high = segment_bounds(offsets_ptr, stride, segments, length, segment)
    return segment, low.to(row.dtype), high.to(row.dtype), (row >= low) & (row < high)
