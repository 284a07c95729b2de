"""The segment search: which segment of `segments + 1` offsets holds a place. Offsets are clamped to [0, length].

As in `rows.py`, `place` is a vector on a GPU, and a scalar where only boxes move in bulk. There, a kernel loops over
the segments that a range of places meets. Offsets that decrease still give a place one segment that holds it, or none.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.picking import clamp
from tilemove.triton_kernels.common.tiles import offset


@triton.jit
def read(pointer: tl.tensor, at: tl.tensor, wanted: tl.tensor, TARGET: tl.constexpr) -> tl.tensor:
    """An index tensor's entry in int64, or -1 if it is not `wanted`."""
    if TARGET.value.box_masks_only:
        value = tl.full((), -1, tl.int64)
        if wanted:  # the mask of a scalar load is ignored
            value = tl.load(pointer + at).to(tl.int64)
    else:
        value = tl.load(pointer + at, wanted, -1).to(tl.int64)
    return value


@triton.jit
def offset_at(offsets_ptr: tl.tensor, stride: tl.tensor, entry: tl.tensor, length: tl.tensor) -> tl.tensor:
    return clamp(tl.load(offsets_ptr + offset(entry, stride, 1)).to(tl.int64), length)


@triton.jit
def _first_past(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor, place: tl.tensor
) -> tl.tensor:
    """The first entry past `place`, by bisection. The entry before it, if any, was seen not to be."""
    before, past, left = place * 0 - 1, place * 0 + segments + 1, tl.cast(segments, tl.int64) + 2
    while left > 1:
        middle = tl.maximum((before + past) >> 1, 0)
        passed = offset_at(offsets_ptr, stride, middle, length) > place
        before, past = tl.where(passed, before, middle), tl.where(passed, middle, past)
        left -= left >> 1
    return past


@triton.jit
def own_segments(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor,
    place: tl.tensor, stop: tl.tensor, TARGET: tl.constexpr,
) -> tuple:
    """The range of the entries that end the segments from `place` to `stop`, with one more for the padding after."""
    if TARGET.value.box_masks_only:
        first = _first_past(offsets_ptr, stride, segments, length, place)
        last = tl.maximum(_first_past(offsets_ptr, stride, segments, length, stop - 1), first)
        last = tl.minimum(last, segments) + 2
    else:
        first, last = 0, 1
    return first, last


@triton.jit
def segment_at(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor,
    entry: tl.tensor, last_entry: tl.tensor, place: tl.tensor, stop: tl.tensor, TARGET: tl.constexpr,
) -> tuple:
    """For `place`: its segment, that segment's bounds, whether it has one, and where that stops being so."""
    if TARGET.value.box_masks_only:
        is_rest = entry == last_entry - 1
        entry = tl.cast(entry, tl.int64)
        inside = (entry > 0) & (entry < last_entry - 1)
        low, high = place, stop
        if inside:
            low = offset_at(offsets_ptr, stride, entry - 1, length)
        if not is_rest:
            high = offset_at(offsets_ptr, stride, entry, length)
        end = tl.maximum(tl.minimum(high, stop), place)
        inside = inside & (end > place)
    else:
        entry = _first_past(offsets_ptr, stride, segments, length, place)
        inside, end = (entry > 0) & (entry <= segments), stop
        low = offset_at(offsets_ptr, stride, tl.maximum(entry - 1, 0), length)
        high = offset_at(offsets_ptr, stride, tl.minimum(entry, segments), length)
    return entry - 1, low, high, inside, end
