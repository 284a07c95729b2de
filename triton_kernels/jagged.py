"""The kernels of `jagged_to_padded` and `padded_to_jagged`. With LEFT, a segment ends where its padded row does."""

import triton.language as tl

from tilemove.triton_kernels.common.lanes import in_range
from tilemove.triton_kernels.common.row_tiles import CONFIGS, row_tiling
from tilemove.triton_kernels.common.rows import across_threads, copy_rows, row_block, tile_rows
from tilemove.triton_kernels.common.runs import copy_run, line_rows, own_lines, run_within
from tilemove.triton_kernels.common.segments import (
    bounds_in_tile,
    find_segments,
    next_segment,
    own_segments,
    segment_bounds,
)
from tilemove.triton_kernels.common.tiles import offset, own_tiles
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised


@autotune(CONFIGS, key=["layout"])
@heuristics(row_tiling)
@unspecialised
def jagged_to_padded(
    x_ptr: tl.tensor, offsets_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, rows: tl.tensor, length: tl.tensor,
    offsets_stride: tl.tensor, x_stride: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    extent: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[s, j] = row j of segment s of x's `length` rows, or FILL."""
    if TILE.value.AS_RUNS:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, segment, row, stop = line_rows(line, tiles, blocks, groups, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            low, high = segment_bounds(offsets_ptr, offsets_stride, segment, segment + 1, length, TILE)
            origin = high - rows if TILE.value.LEFT else low
            for _run in range(2):  # the values and the padding
                found, end = run_within(origin + row, low, high, row, stop)
                x_at, y_at = offset(origin + row, x_stride), offset(segment, y_group_stride) + offset(row, y_stride)
                copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, end - row, TILE)
                row = end
    else:
        first_tile, last_tile = own_tiles(tiles, TILE.value.ON_CHIP)
        for tile in range(first_tile, last_tile):
            block, segment, row, first, count = tile_rows(tile, tiles, blocks, groups, rows, TILE)
            low, high = bounds_in_tile(
                offsets_ptr, offsets_stride, segment, first // rows, (first + count - 1) // rows, length, TILE
            )
            source = (high - rows if TILE.value.LEFT else low) + row
            y_at = offset(segment, y_group_stride) + offset(row, y_stride)
            copy_rows(
                x_ptr, offset(source, x_stride), in_range(source, low, high), y_ptr, y_at, block, first, count,
                width, outer_size, x_outer_stride, y_outer_stride, extent, TILE,
            )


@autotune(CONFIGS, key=["layout"])
@heuristics(row_tiling)
@unspecialised
def padded_to_jagged(
    x_ptr: tl.tensor, offsets_ptr: tl.tensor, y_ptr: tl.tensor, rows: tl.tensor, segments: tl.tensor,
    longest: tl.tensor, offsets_stride: tl.tensor, x_group_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    extent: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Row j of segment s of y is x[s, j], for j under `longest`; other rows are zeros."""
    if TILE.value.AS_RUNS:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, _, row, stop = line_rows(line, tiles, blocks, None, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, row, stop, TILE)
            for entry in range(first_entry, last_entry):
                segment, low, high, inside, segment_end = next_segment(
                    offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop, TILE
                )
                origin = high - longest if TILE.value.LEFT else low
                for _run in range(2):  # the rows that x holds, and those that were cut off
                    found, end = run_within(row - origin, 0, tl.where(inside, longest, 0), row, segment_end)
                    x_at, y_at = offset(segment, x_group_stride) + offset(row - origin, x_stride), offset(row, y_stride)
                    copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, end - row, TILE)
                    row = end
    else:
        first_tile, last_tile = own_tiles(tiles, TILE.value.ON_CHIP)
        for tile in range(first_tile, last_tile):
            block, _, row, first, count = tile_rows(tile, tiles, blocks, None, rows, TILE)
            segment, low, high, inside = find_segments(
                offsets_ptr, offsets_stride, segments, rows, row, first, first + count - 1, TILE
            )
            source = row - (high - longest if TILE.value.LEFT else low)
            x_at = offset(segment, x_group_stride) + offset(source, x_stride)
            y_at = offset(across_threads(row, TILE), y_stride)
            copy_rows(
                x_ptr, x_at, inside & in_range(source, 0, longest), y_ptr, y_at, block, first, count,
                width, outer_size, x_outer_stride, y_outer_stride, extent, TILE,
            )
