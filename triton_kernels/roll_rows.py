"""The kernel of `roll` within segments, or by shifts that it reads from a tensor."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.rows import CONFIGS, ONE_PAIR, line_rows, move_rows, own_lines, run_within
from tilemove.triton_kernels.common.segments import own_segments, segment_at
from tilemove.triton_kernels.common.tiles import offset
from tilemove.triton_kernels.common.tuning import autotune, unspecialised


@triton.jit
def _reduced(shift: tl.tensor, size: tl.tensor, REVERSE: tl.constexpr, FILL: tl.constexpr) -> tl.tensor:
    """The same shift in [0, size) or, if there is a fill, in [-size, size]. Only then can any shift be negated."""
    if FILL is None:
        shift -= shift // size * size
    else:
        shift = tl.maximum(tl.minimum(shift, size), 0 - size)
    if REVERSE:
        shift = 0 - shift
    if FILL is None:
        shift = tl.where(shift < 0, shift + size, shift)
    return shift


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics(ONE_PAIR)
@unspecialised
def roll_rows(
    x_ptr: tl.tensor, shifts_ptr: tl.tensor, offsets_ptr: tl.tensor, y_ptr: tl.tensor,
    groups: tl.tensor, places: tl.tensor, segments: tl.tensor, shift: tl.tensor,
    shifts_stride: tl.tensor, offsets_stride: tl.tensor,
    x_group_stride: tl.tensor, x_stride: tl.tensor, x_outer_stride: tl.tensor,
    y_group_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor, REVERSE: tl.constexpr,
    ROW: tl.constexpr, TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    TILE: tl.constexpr, tiles: tl.tensor,
) -> None:
    """Roll each group's places by `shift`, or by its entry of `shifts`: each segment alone, if there are offsets.

    Padding stays where it is. If the tile has a fill, that takes the place of the rows that would wrap.
    """
    FILL: tl.constexpr = TILE.value.fill
    first_line, last_line = own_lines(tiles, places, TARGET)
    for line in range(first_line, last_line):
        part, group, place, stop = line_rows(line, tiles, groups, places, TILE, TARGET)
        if shifts_ptr is None:
            amount = tl.cast(shift, tl.int64)
        else:
            amount = tl.load(shifts_ptr + offset(group, shifts_stride, 1)).to(tl.int64)
        if offsets_ptr is None:
            first_entry, last_entry = 0, 1
        else:
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, places, place, stop, TARGET)
        for entry in range(first_entry, last_entry):
            low, high, segment_end, moved = stop * 0, tl.cast(places, tl.int64), stop, amount
            if offsets_ptr is not None:
                _segment, first, past, inside, segment_end = segment_at(
                    offsets_ptr, offsets_stride, segments, places, entry, last_entry, place, stop, TARGET
                )
                low, high = tl.where(inside, first, low), tl.where(inside, past, high)
                moved = tl.where(inside, amount, 0)
            moved = _reduced(moved, high - low, REVERSE, FILL)
            for _run in range(2 if TARGET.value.box_masks_only else 1):
                source = place - moved
                if FILL is None:
                    source = tl.where(source < low, source + (high - low), source)
                found, end = run_within(source, low, high, place, segment_end, TARGET)
                place = move_rows(
                    x_ptr, offset(group, x_group_stride, 1) + offset(source, x_stride, 1), x_stride, x_outer_stride,
                    y_ptr, offset(group, y_group_stride, 1) + offset(place, y_stride, 1), y_stride, y_outer_stride,
                    found, part, place, end, TILE, TARGET,
                )
