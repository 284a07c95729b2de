"""The kernels of `jagged_to_padded` and `padded_to_jagged`. With LEFT, a segment ends where its padded row does."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import cdiv, reciprocal
from tilemove.triton_kernels.common.counts import load_narrow_counts
from tilemove.triton_kernels.common.picked_rows import PICKED_CONFIGS, PICKED_TILE, fits, move_picked
from tilemove.triton_kernels.common.picking import below, pick, quotient
from tilemove.triton_kernels.common.rows import CONFIGS, ONE_PAIR, line_rows, move_rows, own_lines, run_within
from tilemove.triton_kernels.common.segments import offset_at, own_segments, segment_at
from tilemove.triton_kernels.common.tiles import offset, own_tiles
from tilemove.triton_kernels.common.tuning import autotune, unspecialised


@triton.jit
def _pad(
    x_ptr: tl.tensor, offsets_ptr: tl.tensor, y_ptr: tl.tensor, places: tl.tensor, length: tl.tensor,
    offsets_stride: tl.tensor, x_stride: tl.tensor, x_outer_stride: tl.tensor,
    y_group_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor,
    part: tl.tensor, segment: tl.tensor, place: tl.tensor, stop: tl.tensor,
    LEFT: tl.constexpr, TILE: tl.constexpr, TARGET: tl.constexpr,
) -> None:
    low = offset_at(offsets_ptr, offsets_stride, segment, length)
    high = offset_at(offsets_ptr, offsets_stride, segment + 1, length)
    origin = high - places if LEFT else low
    for _run in range(2 if TARGET.value.box_masks_only else 1):
        found, end = run_within(origin + place, low, high, place, stop, TARGET)
        place = move_rows(
            x_ptr, offset(origin + place, x_stride, 1), x_stride, x_outer_stride,
            y_ptr, offset(segment, y_group_stride, 1) + offset(place, y_stride, 1), y_stride, y_outer_stride,
            found, part, place, end, TILE, TARGET,
        )


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics(ONE_PAIR)
@unspecialised
def jagged_to_padded(
    x_ptr: tl.tensor, offsets_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, places: tl.tensor, length: tl.tensor,
    offsets_stride: tl.tensor, x_stride: tl.tensor, x_outer_stride: tl.tensor,
    y_group_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor, LEFT: tl.constexpr,
    ROW: tl.constexpr, TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    TILE: tl.constexpr, tiles: tl.tensor,
) -> None:
    """y[s, j] = row j of segment s of x's `length` rows, or the fill."""
    first_line, last_line = own_lines(tiles, places, TARGET)
    for line in range(first_line, last_line):
        part, segment, place, stop = line_rows(line, tiles, groups, places, TILE, TARGET)
        _pad(
            x_ptr, offsets_ptr, y_ptr, places, length, offsets_stride, x_stride, x_outer_stride,
            y_group_stride, y_stride, y_outer_stride, part, segment, place, stop, LEFT, TILE, TARGET,
        )


@autotune(PICKED_CONFIGS, key=[])
@triton.heuristics({
    **PICKED_TILE,
    "SEGMENTS": lambda args: max(args["ROWS"] >> args["places"].bit_length() - 1, 8),
    "per_segment": lambda args: reciprocal(args["places"]),
    "tiles": lambda args: cdiv(args["groups"], args["ROWS"] // args["places"]),
})
@unspecialised
def picked_padding(
    x_ptr: tl.tensor, offsets_ptr: tl.tensor, halves_ptr: tl.tensor, y_ptr: tl.tensor,
    groups: tl.tensor, places: tl.tensor, length: tl.tensor, offsets_stride: tl.tensor,
    x_stride: tl.tensor, x_outer_stride: tl.tensor,
    y_group_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor, LEFT: tl.constexpr, HALVES: tl.constexpr,
    ROW: tl.constexpr, TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    TILE: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr, SEGMENTS: tl.constexpr,
    per_segment: tl.tensor, tiles: tl.tensor,
) -> None:
    """`jagged_to_padded` of short contiguous rows. A tile is several segments, picked from one span if they fit."""
    lane, per_tile = tl.arange(0, ROWS), ROWS // places
    lane_segment = tl.minimum(quotient(lane, per_segment), SEGMENTS - 1)
    lane_place = lane - lane_segment * places
    first_tile, last_tile = own_tiles(tiles, True)
    for tile in range(first_tile, last_tile):
        first = tl.cast(tile, tl.int64) * per_tile
        count = tl.minimum(groups - first, per_tile).to(tl.int32)
        lows = load_narrow_counts(halves_ptr, first, count, length, HALVES, SEGMENTS)
        highs = load_narrow_counts(halves_ptr, first + 1, count, length, HALVES, SEGMENTS)
        lowest = tl.min(lows | below(count - 1, tl.arange(0, SEGMENTS)) & 0x7FFFFFFF, 0)
        reach = tl.maximum(tl.max(highs, 0) - lowest, 0)
        if fits(reach, TILE, BLOCK):
            low, high = pick(lows, lane_segment, TARGET), pick(highs, lane_segment, TARGET)
            source = (high - places if LEFT else low) + lane_place
            sources = (source - lowest) | (below(source, low) if LEFT else below(high - 1, source))
            move_picked(x_ptr, lowest, reach, sources, y_ptr, first * places, count * places, TILE, BLOCK, TARGET)
        else:
            for segment in range(first, first + count):
                _pad(
                    x_ptr, offsets_ptr, y_ptr, places, length, offsets_stride, x_stride, x_outer_stride,
                    y_group_stride, y_stride, y_outer_stride,
                    first * 0, tl.cast(segment, tl.int64), first * 0, first * 0 + places, LEFT, TILE, TARGET,
                )


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics(ONE_PAIR)
@unspecialised
def padded_to_jagged(
    x_ptr: tl.tensor, offsets_ptr: tl.tensor, y_ptr: tl.tensor, places: tl.tensor, segments: tl.tensor,
    longest: tl.tensor, offsets_stride: tl.tensor, x_group_stride: tl.tensor, x_stride: tl.tensor,
    x_outer_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor, LEFT: tl.constexpr,
    ROW: tl.constexpr, TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    TILE: tl.constexpr, tiles: tl.tensor,
) -> None:
    """Row j of segment s of y is x[s, j], for x of `longest` places; other rows are zeros."""
    first_line, last_line = own_lines(tiles, places, TARGET)
    for line in range(first_line, last_line):
        part, _, place, stop = line_rows(line, tiles, None, places, TILE, TARGET)
        first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, places, place, stop, TARGET)
        for entry in range(first_entry, last_entry):
            segment, low, high, inside, segment_end = segment_at(
                offsets_ptr, offsets_stride, segments, places, entry, last_entry, place, stop, TARGET
            )
            origin = high - longest if LEFT else low
            for _run in range(2 if TARGET.value.box_masks_only else 1):
                found, end = run_within(place - origin, 0, tl.where(inside, longest, 0), place, segment_end, TARGET)
                source = offset(segment, x_group_stride, 1) + offset(place - origin, x_stride, 1)
                place = move_rows(
                    x_ptr, source, x_stride, x_outer_stride,
                    y_ptr, offset(place, y_stride, 1), y_stride, y_outer_stride, found, part, place, end, TILE, TARGET,
                )
