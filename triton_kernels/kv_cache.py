"""The kernel of `gather_kv_cache`. PAGE_SIZE is the cache's block size, since a BLOCK is a tile's length here."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.rows import CONFIGS, TWO_PAIRS, line_rows, move_rows, own_lines, run_until
from tilemove.triton_kernels.common.segments import own_segments, read, segment_at
from tilemove.triton_kernels.common.tiles import offset, peel
from tilemove.triton_kernels.common.tuning import autotune, unspecialised


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics(TWO_PAIRS)
@unspecialised
def gather_kv_cache(
    x_ptr: tl.tensor, value_x_ptr: tl.tensor, pages_ptr: tl.tensor, offsets_ptr: tl.tensor, starts_ptr: tl.tensor,
    y_ptr: tl.tensor, value_y_ptr: tl.tensor,
    places: tl.tensor, segments: tl.tensor, offsets_stride: tl.tensor, starts_stride: tl.tensor,
    width: tl.tensor, pages_row_stride: tl.tensor, pages_stride: tl.tensor, limit: tl.tensor,
    x_page_stride: tl.tensor, x_stride: tl.tensor, x_outer_stride: tl.tensor,
    y_stride: tl.tensor, y_outer_stride: tl.tensor,
    value_x_page_stride: tl.tensor, value_x_stride: tl.tensor, value_x_outer_stride: tl.tensor,
    value_y_stride: tl.tensor, value_y_outer_stride: tl.tensor,
    PAGE_SIZE: tl.constexpr, ROW: tl.constexpr, VALUE_ROW: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    TILE: tl.constexpr, VALUE_TILE: tl.constexpr, tiles: tl.tensor,
) -> None:
    """y[t] = x[pages[s, p // PAGE_SIZE], p % PAGE_SIZE], where place t is position p of segment s.

    Padding, a position outside the table's `width`, and a page outside [0, limit) give zeros.
    """
    size = tl.full((), PAGE_SIZE, tl.int64)
    first_line, last_line = own_lines(tiles, places, TARGET)
    for line in range(first_line, last_line):
        part, _, place, stop = line_rows(line, tiles, None, places, TILE, TARGET)
        first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, places, place, stop, TARGET)
        for entry in range(first_entry, last_entry):
            segment, origin, _high, inside, segment_end = segment_at(
                offsets_ptr, offsets_stride, segments, places, entry, last_entry, place, stop, TARGET
            )
            if starts_ptr is not None:
                origin -= read(starts_ptr, offset(segment, starts_stride, 1), inside, TARGET)
            # Positions that wrap past int64 start one more run.
            for _run in range((segment_end - place) // size + 3 if TARGET.value.box_masks_only else 1):
                position = place - origin
                column, row = peel(position, size, False)
                wanted = inside & (position >= 0) & (column < width) & (place < segment_end)
                at = offset(segment, pages_row_stride, 1) + offset(column, pages_stride, 1)
                page = read(pages_ptr, at, wanted, TARGET)
                found, rest_of_page = (page >= 0) & (page < limit), tl.where(row < 0, 0, size) - row
                end = run_until(segment_end, tl.where(inside, place + rest_of_page, segment_end), TARGET)
                if value_x_ptr is not None:
                    source = offset(page, value_x_page_stride, 1) + offset(row, value_x_stride, 1)
                    move_rows(
                        value_x_ptr, source, value_x_stride, value_x_outer_stride,
                        value_y_ptr, offset(place, value_y_stride, 1), value_y_stride, value_y_outer_stride,
                        found, part, place, end, VALUE_TILE, TARGET,
                    )
                place = move_rows(
                    x_ptr, offset(page, x_page_stride, 1) + offset(row, x_stride, 1), x_stride, x_outer_stride,
                    y_ptr, offset(place, y_stride, 1), y_stride, y_outer_stride, found, part, place, end, TILE, TARGET,
                )
