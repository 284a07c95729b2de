"""The kernels of `gather_kv_cache`. A block of the cache is a *page* here."""

import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import load_if, offset
from tilemove.triton_kernels.ascend.checks import BAD_BLOCK, BAD_PLACE, any_of, check_offsets, report
from tilemove.triton_kernels.ascend.lanes import divide_by, in_range, less
from tilemove.triton_kernels.ascend.look_up import load_index
from tilemove.triton_kernels.ascend.runs import (
    RUN_CONFIGS,
    copy_run,
    own_stretches,
    row_block,
    stretch_rows,
    suited_rows,
)
from tilemove.triton_kernels.ascend.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.ascend.short_rows import SHORT_CONFIGS, copy_short_rows, own_short_tiles, suited_short_rows
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@autotune(RUN_CONFIGS, **closest_to(suited_rows))
@jit
def gather_kv_cache_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor,
    rows: tl.tensor, starts_ptr: tl.tensor, starts_stride: tl.tensor,
    pages_ptr: tl.tensor, pages_row_stride: tl.tensor, pages_stride: tl.tensor, pages_width: tl.tensor,
    limit: tl.tensor,
    x_page_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, x_step: tl.tensor,
    y_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, y_line_stride: tl.tensor, blocks: tl.tensor,
    PAGE_SIZE: tl.constexpr, MORE: tl.constexpr, RUN: tl.constexpr, LINES: tl.constexpr, ROWS: tl.constexpr,
    DOWN: tl.constexpr = None,
    value_x_ptr: tl.tensor = None, value_y_ptr: tl.tensor = None, value_x_page_stride: tl.tensor = None,
    value_x_stride: tl.tensor = None, value_y_stride: tl.tensor = None, value_width: tl.tensor = None,
    value_x_step: tl.tensor = None, value_y_step: tl.tensor = None, value_lines: tl.tensor = None,
    value_x_line_stride: tl.tensor = None, value_y_line_stride: tl.tensor = None,
    VALUE_MORE: tl.constexpr = None, VALUE_RUN: tl.constexpr = None, VALUE_LINES: tl.constexpr = None,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """y[t] = x[pages[s, p // PAGE_SIZE], p % PAGE_SIZE], where token t is position p of segment s.

    Padding, a position outside the table's width, and a page outside [0, limit) give zeros.
    """
    check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr)
    first, last, first_stretch, last_stretch = own_stretches(blocks, None, rows)
    for stretch in range(first_stretch, last_stretch):
        block, _, row, stop = stretch_rows(stretch, first, last, blocks, None, rows)
        x, y, mask, has_keys = row_block(
            x_ptr, y_ptr, block, width, x_step, y_step, lines, x_line_stride, y_line_stride, MORE, RUN, LINES
        )
        if value_x_ptr is not None:
            value_x, value_y, value_mask, has_values = row_block(
                value_x_ptr, value_y_ptr, block, value_width, value_x_step, value_y_step, value_lines,
                value_x_line_stride, value_y_line_stride, VALUE_MORE, VALUE_RUN, VALUE_LINES,
            )
        first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, row, stop)
        for entry in range(first_entry, last_entry):
            segment, origin, _high, inside, end = next_segment(
                offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop
            )
            if starts_ptr is not None:
                origin -= load_if(starts_ptr, offset(segment, starts_stride), inside)
            pages, _rest = divide_by(end - row, PAGE_SIZE)
            for _run in range(tl.where(end > row, pages + 3, 0)):  # positions that wrap start one more
                if row < end:
                    column, in_page = divide_by(tl.maximum(row - origin, 0), PAGE_SIZE)
                    in_table = inside & (row - origin >= 0) & (column < pages_width)
                    page = load_if(pages_ptr, segment * pages_row_stride + offset(column, pages_stride), in_table)
                    found = (page >= 0) & (page < limit)
                    count = tl.where(row - origin < 0, 0 - tl.maximum(row - origin, row - end), PAGE_SIZE - in_page)
                    count = tl.where(inside, tl.minimum(count, end - row), end - row)
                    if inside & ~found:
                        report(in_table, BAD_BLOCK, errors_ptr)
                        report(~in_table, BAD_PLACE, errors_ptr)
                    if value_x_ptr is not None:
                        copy_run(
                            value_x, offset(page, value_x_page_stride) + offset(in_page, value_x_stride),
                            value_x_stride, value_y, offset(row, value_y_stride), value_y_stride, value_mask, 0,
                            found, tl.where(has_values, count, 0), ROWS, DOWN,
                        )
                    copy_run(
                        x, offset(page, x_page_stride) + offset(in_page, x_stride), x_stride,
                        y, offset(row, y_stride), y_stride, mask, 0, found, tl.where(has_keys, count, 0), ROWS, DOWN,
                    )
                    row += count


@autotune(SHORT_CONFIGS, **closest_to(suited_short_rows))
@jit
def gather_short_kv_cache_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, segments: tl.tensor, rows: tl.tensor,
    starts_ptr: tl.tensor, pages_ptr: tl.tensor, pages_row_stride: tl.tensor, pages_width: tl.tensor, limit: tl.tensor,
    x_page_stride: tl.tensor, x_stride: tl.tensor, width: tl.tensor, x_step: tl.tensor, lines: tl.tensor,
    x_line_stride: tl.tensor, extent: tl.tensor,
    PAGE_SIZE: tl.constexpr, LANES: tl.constexpr, SPAN: tl.constexpr, PAD: tl.constexpr, ROWS: tl.constexpr,
    value_x_ptr: tl.tensor = None, value_y_ptr: tl.tensor = None, value_x_page_stride: tl.tensor = None,
    value_x_stride: tl.tensor = None, value_width: tl.tensor = None, value_x_step: tl.tensor = None,
    value_lines: tl.tensor = None, value_x_line_stride: tl.tensor = None, value_extent: tl.tensor = None,
    VALUE_LANES: tl.constexpr = None, VALUE_SPAN: tl.constexpr = None, VALUE_PAD: tl.constexpr = None,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """As `gather_kv_cache_kernel`."""
    check_offsets(offsets_ptr, None, segments, rows, errors_ptr)
    start, stop, step = own_short_tiles(rows, ROWS)
    for first in range(start, stop, step):
        count = tl.minimum(stop - first, step)
        row = tl.minimum(first + tl.arange(0, ROWS), first + count - 1)
        segment, origin, _high, inside = find_segments(offsets_ptr, segments, rows, row, first, first + count - 1)
        position = row - origin
        if starts_ptr is not None:
            position += load_index(starts_ptr, segment, inside)
        column, in_page = divide_by(tl.maximum(position, 0), PAGE_SIZE)
        in_table = inside & less(-1, position) & less(column, pages_width)
        page = load_index(pages_ptr, segment * pages_row_stride + column, in_table)
        found = in_range(page, 0, limit)
        if errors_ptr is not None:
            if any_of(inside ^ found):
                report(in_table ^ found, BAD_BLOCK, errors_ptr)
                report(inside ^ in_table, BAD_PLACE, errors_ptr)
        if value_x_ptr is not None:
            copy_short_rows(
                value_x_ptr, offset(page, value_x_page_stride) + offset(in_page, value_x_stride), found, value_y_ptr,
                first, count, None, value_width, value_x_step, value_lines, value_x_line_stride, value_extent,
                VALUE_LANES, VALUE_SPAN, VALUE_PAD,
            )
        copy_short_rows(
            x_ptr, offset(page, x_page_stride) + offset(in_page, x_stride), found, y_ptr, first, count, None,
            width, x_step, lines, x_line_stride, extent, LANES, SPAN, PAD,
        )
