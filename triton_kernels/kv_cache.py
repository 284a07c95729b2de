"""The kernel of `gather_kv_cache`. PAGE_SIZE is the cache's block size, since a block is a tile's columns here."""

import triton.language as tl

from tilemove.triton_kernels.common.lanes import divide_by, in_range, less
from tilemove.triton_kernels.common.look_up import load_index
from tilemove.triton_kernels.common.row_tiles import CONFIGS, key_value_tiling
from tilemove.triton_kernels.common.rows import copy_rows, has_block, row_block, tile_rows
from tilemove.triton_kernels.common.runs import copy_run, line_rows, load_if, own_lines
from tilemove.triton_kernels.common.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.common.tiles import offset, own_tiles
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised


@autotune(CONFIGS, key=["layout"])
@heuristics(key_value_tiling)
@unspecialised
def gather_kv_cache(
    x_ptr: tl.tensor, value_x_ptr: tl.tensor, pages_ptr: tl.tensor, offsets_ptr: tl.tensor, starts_ptr: tl.tensor,
    y_ptr: tl.tensor, value_y_ptr: tl.tensor,
    rows: tl.tensor, segments: tl.tensor, offsets_stride: tl.tensor, starts_stride: tl.tensor,
    pages_width: tl.tensor, pages_row_stride: tl.tensor, pages_stride: tl.tensor, limit: tl.tensor,
    x_page_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    value_x_page_stride: tl.tensor, value_x_stride: tl.tensor, value_y_stride: tl.tensor, value_width: tl.tensor,
    value_outer_size: tl.tensor, value_x_outer_stride: tl.tensor, value_y_outer_stride: tl.tensor,
    extent: tl.tensor, value_extent: tl.tensor,
    key_blocks: tl.tensor, value_blocks: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[t] = x[pages[s, p // PAGE_SIZE], p % PAGE_SIZE], where token t is position p of segment s.

    Padding, a position outside the table's width, and a page outside [0, limit) give zeros.
    """
    PAGE_SIZE: tl.constexpr = TILE.value.PAGE_SIZE
    if TILE.value.AS_RUNS:
        size = tl.full((), PAGE_SIZE, tl.int64)
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, _, row, stop = line_rows(line, tiles, blocks, None, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            if value_x_ptr is not None:
                value_x, value_y, value_mask, value_fill = row_block(
                    value_x_ptr, value_y_ptr, block, value_width, value_outer_size,
                    value_x_outer_stride, value_y_outer_stride, TILE.value.VALUE,
                )
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, row, stop, TILE)
            for entry in range(first_entry, last_entry):
                segment, origin, _high, inside, segment_end = next_segment(
                    offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop, TILE
                )
                if starts_ptr is not None:
                    origin -= load_if(starts_ptr, offset(segment, starts_stride), inside)
                pages, _ = divide_by(segment_end - row, PAGE_SIZE, TILE)
                for _run in range(tl.where(segment_end > row, pages + 3, 0)):  # positions that wrap start one more
                    if row < segment_end:
                        column, in_page = divide_by(tl.maximum(row - origin, 0), PAGE_SIZE, TILE)
                        wanted = inside & (row - origin >= 0) & (column < pages_width)
                        at = offset(segment, pages_row_stride) + offset(column, pages_stride)
                        page = load_if(pages_ptr, at, wanted)
                        found, left = (page >= 0) & (page < limit), segment_end - row
                        count = tl.where(row - origin < 0, 0 - tl.maximum(row - origin, 0 - left), size - in_page)
                        count = tl.where(inside, tl.minimum(count, left), left)
                        if value_x_ptr is not None:
                            copy_run(
                                value_x, offset(page, value_x_page_stride) + offset(in_page, value_x_stride),
                                value_x_stride, value_y, offset(row, value_y_stride), value_y_stride, value_mask,
                                value_fill, found, tl.where(has_block(block, value_blocks), count, 0), TILE.value.VALUE,
                            )
                        copy_run(
                            x, offset(page, x_page_stride) + offset(in_page, x_stride), x_stride,
                            y, offset(row, y_stride), y_stride, mask, fill,
                            found, tl.where(has_block(block, key_blocks), count, 0), TILE,
                        )
                        row += count
    else:
        first_tile, last_tile = own_tiles(tiles, TILE.value.ON_CHIP)
        for tile in range(first_tile, last_tile):
            block, _, row, first, count = tile_rows(tile, tiles, blocks, None, rows, TILE)
            segment, origin, _high, inside = find_segments(
                offsets_ptr, offsets_stride, segments, rows, row, first, first + count - 1, TILE
            )
            position = row - origin
            if starts_ptr is not None:
                position += load_index(starts_ptr, offset(segment, starts_stride), inside, TILE)
            column, in_page = divide_by(tl.maximum(position, 0), PAGE_SIZE, TILE)
            wanted = inside & less(-1, position) & less(column, pages_width)
            page = load_index(pages_ptr, offset(segment, pages_row_stride) + offset(column, pages_stride), wanted, TILE)
            found = in_range(page, 0, limit)
            if value_x_ptr is not None:
                if has_block(block, value_blocks):
                    copy_rows(
                        value_x_ptr, offset(page, value_x_page_stride) + offset(in_page, value_x_stride), found,
                        value_y_ptr, offset(row, value_y_stride), block, first, count, value_width, value_outer_size,
                        value_x_outer_stride, value_y_outer_stride, value_extent, TILE.value.VALUE,
                    )
            if has_block(block, key_blocks):
                x_at = offset(page, x_page_stride) + offset(in_page, x_stride)
                copy_rows(
                    x_ptr, x_at, found, y_ptr, offset(row, y_stride), block, first, count,
                    width, outer_size, x_outer_stride, y_outer_stride, extent, TILE,
                )
