"""The kernel of `gather_kv_cache`. PAGE_SIZE is the cache's block size, since a block is a tile's columns here."""

import triton.language as tl

from tilemove.triton_kernels.common.row_tiles import CONFIGS, key_value_tiling
from tilemove.triton_kernels.common.rows import copy_rows, has_block, row_block, tile_rows
from tilemove.triton_kernels.common.runs import copy_run, line_rows, load_if, own_lines
from tilemove.triton_kernels.common.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.common.tiles import div_mod, offset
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
    key_blocks: tl.tensor, value_blocks: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[t] = x[pages[s, p // PAGE_SIZE], p % PAGE_SIZE], where token t is position p of segment s.

    Padding, a position outside the table's width, and a page outside [0, limit) give zeros.
    """
    size = tl.full((), TILE.value.PAGE_SIZE, tl.int64)
    if TILE.value.TARGET.box_masks_only:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, _, row, stop = line_rows(line, tiles, blocks, None, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            if value_x_ptr is not None:
                value_x, value_y, value_mask, value_fill = row_block(
                    value_x_ptr, value_y_ptr, block, value_width, value_outer_size,
                    value_x_outer_stride, value_y_outer_stride, TILE.value.VALUE,
                )
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, rows, row, stop)
            for entry in range(first_entry, last_entry):
                segment, origin, _high, inside, segment_end = next_segment(
                    offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop
                )
                if starts_ptr is not None:
                    origin -= load_if(starts_ptr, offset(segment, starts_stride), inside)
                for _run in range((segment_end - row) // size + 3):  # positions that wrap past int64 start one more
                    column, in_page = div_mod(row - origin, size)
                    wanted = inside & (row - origin >= 0) & (column < pages_width) & (row < segment_end)
                    page = load_if(pages_ptr, offset(segment, pages_row_stride) + offset(column, pages_stride), wanted)
                    found, rest_of_page = (page >= 0) & (page < limit), tl.where(in_page < 0, 0, size) - in_page
                    end = tl.minimum(segment_end, tl.where(inside, row + rest_of_page, segment_end))
                    if value_x_ptr is not None:
                        copy_run(
                            value_x, offset(page, value_x_page_stride) + offset(in_page, value_x_stride),
                            value_x_stride, value_y, offset(row, value_y_stride), value_y_stride, value_mask,
                            value_fill, found, tl.where(has_block(block, value_blocks), end - row, 0), TILE.value.VALUE,
                        )
                    x_at, y_at = offset(page, x_page_stride) + offset(in_page, x_stride), offset(row, y_stride)
                    count = tl.where(has_block(block, key_blocks), end - row, 0)
                    copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, count, TILE)
                    row = end
    else:
        block, _, row, present = tile_rows(blocks, None, rows, TILE)
        segment, origin, _high, inside = find_segments(offsets_ptr, offsets_stride, segments, rows, row)
        if starts_ptr is not None:
            origin -= tl.load(starts_ptr + offset(segment, starts_stride), inside, 0).to(tl.int64)
        column, in_page = div_mod(row - origin, size)
        wanted = inside & (row - origin >= 0) & (column < pages_width) & present
        at = offset(segment, pages_row_stride) + offset(column, pages_stride)
        page = tl.load(pages_ptr + at, wanted, -1).to(tl.int64)
        found = (page >= 0) & (page < limit)
        if value_x_ptr is not None:
            if has_block(block, value_blocks):
                value_x, value_y, value_mask, value_fill = row_block(
                    value_x_ptr, value_y_ptr, block, value_width, value_outer_size,
                    value_x_outer_stride, value_y_outer_stride, TILE.value.VALUE,
                )
                copy_rows(
                    value_x, offset(page, value_x_page_stride) + offset(in_page, value_x_stride),
                    value_y, offset(row, value_y_stride), value_mask, value_fill, found, present, TILE.value.VALUE,
                )
        if has_block(block, key_blocks):
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            x_at = offset(page, x_page_stride) + offset(in_page, x_stride)
            copy_rows(x, x_at, y, offset(row, y_stride), mask, fill, found, present, TILE)
