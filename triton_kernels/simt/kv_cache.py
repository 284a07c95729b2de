"""The kernel of `gather_kv_cache`. A block of the cache is a *page* here."""

import triton.language as tl

from tilemove.triton_kernels.simt.checks import BAD_BLOCK, BAD_PLACE, check_offsets, is_spare, require
from tilemove.triton_kernels.simt.rows import CONFIGS, copy_rows, load_index, suited_tile
from tilemove.triton_kernels.simt.segments import find_segments
from tilemove.triton_kernels.simt.tiles import own_tile
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def gather_kv_cache_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor,
    rows: tl.tensor, starts_ptr: tl.tensor, starts_stride: tl.tensor,
    pages_ptr: tl.tensor, pages_row_stride: tl.tensor, pages_stride: tl.tensor, pages_width: tl.tensor,
    limit: tl.tensor,
    x_page_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple,
    PAGE_SIZE: tl.constexpr, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DOWN: tl.constexpr = None,
    value_x_ptr: tl.tensor = None, value_y_ptr: tl.tensor = None, value_x_page_stride: tl.tensor = None,
    value_x_stride: tl.tensor = None, value_y_stride: tl.tensor = None, value_width: tl.tensor = None,
    value_column_axes: tl.tuple = None,
    errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """y[t] = x[pages[s, p // PAGE_SIZE], p % PAGE_SIZE], where token t is position p of segment s.

    Padding, a position outside the table's width, and a page outside [0, limit) give zeros.
    """
    if is_spare(segments):
        check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr, CHECK, INDEX)
        return
    widest = width if value_x_ptr is None else tl.maximum(width, value_width)
    first, column, word = own_tile(widest, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)
    segment, origin, _, inside = find_segments(
        offsets_ptr, offsets_stride, segments, rows, row, first, tl.minimum(first + ROWS, rows) - 1
    )
    position = row - origin
    if starts_ptr is not None:
        position += load_index(starts_ptr, segment * starts_stride, inside, INDEX)
    entry, in_page = position // PAGE_SIZE, position % PAGE_SIZE
    in_table = inside & (position >= 0) & (entry < pages_width)
    page = load_index(pages_ptr, segment * pages_row_stride + entry * pages_stride, in_table, INDEX)
    found = (page >= 0) & (page < limit)
    copy_rows(
        x_ptr, page * x_page_stride + in_page * x_stride, found, y_ptr, row * y_stride, row < rows,
        column, word, width, column_axes, 0, WORDS, DOWN,
    )
    if value_x_ptr is not None:
        copy_rows(
            value_x_ptr, page * value_x_page_stride + in_page * value_x_stride, found,
            value_y_ptr, row * value_y_stride, row < rows, column, word, value_width, value_column_axes, 0, WORDS, DOWN,
        )
    require(in_table | ~inside, BAD_PLACE, errors_ptr, CHECK)
    require(found | ~in_table, BAD_BLOCK, errors_ptr, CHECK)
