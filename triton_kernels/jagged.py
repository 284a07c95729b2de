"""The kernels of `jagged_to_padded` and `padded_to_jagged`. With LEFT, a segment ends where its padded row does."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, reciprocal
from tilemove.triton_kernels.common.counts import load_narrow_counts
from tilemove.triton_kernels.common.gathered_rows import GATHERED_CONFIGS, copy_gathered, gathered_tiling
from tilemove.triton_kernels.common.on_chip import below, gather, quotient
from tilemove.triton_kernels.common.row_tiles import CONFIGS, row_tiling
from tilemove.triton_kernels.common.rows import copy_rows, row_block, tile_rows
from tilemove.triton_kernels.common.runs import copy_run, line_rows, own_lines, run_within
from tilemove.triton_kernels.common.segments import find_segments, next_segment, own_segments, segment_bounds
from tilemove.triton_kernels.common.tiles import offset, own_tiles
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised


@triton.jit
def _pad_runs(
    x: tl.tensor, x_stride: tl.tensor, y: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor,
    mask: tl.tensor, fill: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor,
    rows: tl.tensor, length: tl.tensor, segment: tl.tensor, row: tl.tensor, stop: tl.tensor, TILE: tl.constexpr,
) -> None:
    low, high = segment_bounds(offsets_ptr, offsets_stride, segment, segment + 1, length)
    origin = high - rows if TILE.value.LEFT else low
    for _run in range(2):  # the values and the padding
        found, end = run_within(origin + row, low, high, row, stop)
        x_at, y_at = offset(origin + row, x_stride), offset(segment, y_group_stride) + offset(row, y_stride)
        copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, end - row, TILE)
        row = end


@autotune(CONFIGS, key=["layout"])
@heuristics(row_tiling)
@unspecialised
def jagged_to_padded(
    x_ptr: tl.tensor, offsets_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, rows: tl.tensor, length: tl.tensor,
    offsets_stride: tl.tensor, x_stride: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[s, j] = row j of segment s of x's `length` rows, or FILL."""
    if TILE.value.TARGET.box_masks_only:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, segment, row, stop = line_rows(line, tiles, blocks, groups, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            _pad_runs(
                x, x_stride, y, y_group_stride, y_stride, mask, fill, offsets_ptr, offsets_stride,
                rows, length, segment, row, stop, TILE,
            )
    else:
        block, segment, row, present = tile_rows(blocks, groups, rows, TILE)
        low, high = segment_bounds(offsets_ptr, offsets_stride, segment, segment + 1, length)
        x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
        source = (high - rows if TILE.value.LEFT else low) + row
        found, y_at = (source >= low) & (source < high), offset(segment, y_group_stride) + offset(row, y_stride)
        copy_rows(x, offset(source, x_stride), y, y_at, mask, fill, found, present, TILE)


def _short_tiling(args: Arguments) -> Arguments:
    tiling, rows = gathered_tiling(args), args["rows"]
    return tiling | {
        "SEGMENTS": max(tiling["GATHERED_ROWS"] >> rows.bit_length() - 1, 8), "per_segment": reciprocal(rows),
        "tiles": cdiv(args["groups"], tiling["GATHERED_ROWS"] // rows),
    }


@autotune(GATHERED_CONFIGS, key=[])
@heuristics(_short_tiling)
@unspecialised
def pad_short_rows(
    x_ptr: tl.tensor, offsets_ptr: tl.tensor, halves_ptr: tl.tensor, y_ptr: tl.tensor,
    groups: tl.tensor, rows: tl.tensor, length: tl.tensor,
    x_stride: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor,
    per_row: tl.tensor, per_segment: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """`jagged_to_padded` of short contiguous rows. A tile is several segments, gathered from one span if they fit."""
    SEGMENTS: tl.constexpr = TILE.value.SEGMENTS
    LEFT: tl.constexpr = TILE.value.LEFT
    index, per_tile = tl.arange(0, TILE.value.GATHERED_ROWS), TILE.value.GATHERED_ROWS // rows
    own_segment = tl.minimum(quotient(index, per_segment), SEGMENTS - 1)
    own_row = index - own_segment * rows
    first_tile, last_tile = own_tiles(tiles, True)
    for tile in range(first_tile, last_tile):
        first = tl.cast(tile, tl.int64) * per_tile
        count = tl.minimum(groups - first, per_tile).to(tl.int32)
        lows = load_narrow_counts(halves_ptr, first, count, length, TILE.value.HALVES, SEGMENTS)
        highs = load_narrow_counts(halves_ptr, first + 1, count, length, TILE.value.HALVES, SEGMENTS)
        lowest = tl.min(lows | below(count - 1, tl.arange(0, SEGMENTS)) & 0x7FFFFFFF, 0)
        reach = tl.maximum(tl.max(highs, 0) - lowest, 0)
        if reach * width <= TILE.value.SPAN:
            low, high = gather(lows, own_segment, TILE), gather(highs, own_segment, TILE)
            source = (high - rows if LEFT else low) + own_row
            sources = (source - lowest) | (below(source, low) if LEFT else below(high - 1, source))
            copy_gathered(x_ptr, lowest, reach, sources, y_ptr, first * rows, count * rows, width, per_row, TILE)
        else:
            x, y, mask, fill = row_block(x_ptr, y_ptr, first * 0, width, None, None, None, TILE)
            for segment in range(first, first + count):
                _pad_runs(
                    x, x_stride, y, y_group_stride, y_stride, mask, fill, offsets_ptr, None,
                    rows, length, tl.cast(segment, tl.int64), first * 0, first * 0 + rows, TILE,
                )


@autotune(CONFIGS, key=["layout"])
@heuristics(row_tiling)
@unspecialised
def padded_to_jagged(
    x_ptr: tl.tensor, offsets_ptr: tl.tensor, y_ptr: tl.tensor, rows: tl.tensor, segments: tl.tensor,
    longest: tl.tensor, offsets_stride: tl.tensor, x_group_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Row j of segment s of y is x[s, j], for j under `longest`; other rows are zeros."""
    if TILE.value.TARGET.box_masks_only:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, _, row, stop = line_rows(line, tiles, blocks, None, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, rows, row, stop)
            for entry in range(first_entry, last_entry):
                segment, low, high, inside, segment_end = next_segment(
                    offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop
                )
                origin = high - longest if TILE.value.LEFT else low
                for _run in range(2):  # the rows that x holds, and those that were cut off
                    found, end = run_within(row - origin, 0, tl.where(inside, longest, 0), row, segment_end)
                    x_at, y_at = offset(segment, x_group_stride) + offset(row - origin, x_stride), offset(row, y_stride)
                    copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, end - row, TILE)
                    row = end
    else:
        block, _, row, present = tile_rows(blocks, None, rows, TILE)
        segment, low, high, inside = find_segments(offsets_ptr, offsets_stride, segments, rows, row)
        x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
        source = row - (high - longest if TILE.value.LEFT else low)
        found = inside & (source >= 0) & (source < longest)
        x_at = offset(segment, x_group_stride) + offset(source, x_stride)
        copy_rows(x, x_at, y, offset(row, y_stride), mask, fill, found, present, TILE)
