"""The kernels of `gather_segments` and `scatter_segments`. A row of their table is a *page* here, of `longest` rows."""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import load_if, offset
from tilemove.triton_kernels.ascend.checks import BAD_INDEX, BAD_PLACE, any_of, check_offsets, report
from tilemove.triton_kernels.ascend.lanes import in_range, less
from tilemove.triton_kernels.ascend.look_up import load_index
from tilemove.triton_kernels.ascend.runs import (
    RUN_CONFIGS,
    copy_run,
    fill_run,
    own_stretches,
    row_block,
    stretch_rows,
    suited_rows,
)
from tilemove.triton_kernels.ascend.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.ascend.short_rows import SHORT_CONFIGS, copy_short_rows, own_short_tiles, suited_short_rows
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@triton.jit
def _between(value: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value, low), high)


@autotune(RUN_CONFIGS, **closest_to(suited_rows))
@jit
def table_segments_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor,
    rows: tl.tensor, limit: tl.tensor, longest: tl.tensor, flat: tl.tensor,
    pages_ptr: tl.tensor, pages_stride: tl.tensor, starts_ptr: tl.tensor, starts_stride: tl.tensor,
    lengths_ptr: tl.tensor, lengths_stride: tl.tensor,
    page_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, x_step: tl.tensor,
    y_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, y_line_stride: tl.tensor, blocks: tl.tensor,
    SCATTERS: tl.constexpr, MORE: tl.constexpr, RUN: tl.constexpr, LINES: tl.constexpr, ROWS: tl.constexpr,
    DOWN: tl.constexpr = None, errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """Row j of segment s has the partner table[pages[s], starts[s] + j], if that exists and j is under lengths[s].

    If it SCATTERS, the table is y. Otherwise the table is x, and a row with no partner is zeros. Unless `flat` is None,
    x and y are given with their rows' elements as rows, so many for each.
    """
    check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr)
    first, last, first_stretch, last_stretch = own_stretches(blocks, None, rows)
    for stretch in range(first_stretch, last_stretch):
        block, _, row, stop = stretch_rows(stretch, first, last, blocks, None, rows)
        x, y, mask, _ = row_block(
            x_ptr, y_ptr, block, width, x_step, y_step, lines, x_line_stride, y_line_stride, MORE, RUN, LINES
        )
        first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, row, stop)
        for entry in range(first_entry, last_entry):
            page, low, _high, inside, end = next_segment(
                offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop
            )
            origin, wanted = low, end  # the packed row that goes with position 0, and the end of those to be moved
            if starts_ptr is not None:
                origin -= _between(load_if(starts_ptr, offset(page, starts_stride), inside), 0 - rows, longest)
            if lengths_ptr is not None:
                wanted = low + _between(load_if(lengths_ptr, offset(page, lengths_stride), inside), 0, end - low)
            if pages_ptr is not None:
                page = load_if(pages_ptr, offset(page, pages_stride), inside)
            start, found = _between(origin, row, end), inside & (page >= 0) & (page < limit)
            past = tl.where(found, tl.maximum(tl.minimum(origin + longest, wanted), start), start)
            if inside & (page >= 0) & (past - start < wanted - row):
                report(found, BAD_PLACE, errors_ptr)
                report(~found, BAD_INDEX, errors_ptr)
            position, start, past = offset(start - origin, flat), offset(start, flat), offset(past, flat)
            if SCATTERS:
                x_at, y_at = offset(start, x_stride), offset(page, page_stride) + offset(position, y_stride)
            else:
                x_at, y_at = offset(page, page_stride) + offset(position, x_stride), offset(start, y_stride)
            copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, None, found, past - start, ROWS, DOWN)
            if not SCATTERS:
                fill_run(y, 0, y_stride, mask, 0, offset(row, flat), start, ROWS)
                fill_run(y, 0, y_stride, mask, 0, past, offset(end, flat), ROWS)
            row = end


@autotune(SHORT_CONFIGS, **closest_to(suited_short_rows))
@jit
def gather_short_segments_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, segments: tl.tensor, rows: tl.tensor, limit: tl.tensor,
    longest: tl.tensor, pages_ptr: tl.tensor, starts_ptr: tl.tensor, page_stride: tl.tensor, x_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, extent: tl.tensor,
    LANES: tl.constexpr, SPAN: tl.constexpr, PAD: tl.constexpr, ROWS: tl.constexpr, errors_ptr: tl.tensor = None,
    size_class: tl.tensor = 1,
) -> None:
    """As `table_segments_kernel` gathers."""
    check_offsets(offsets_ptr, None, segments, rows, errors_ptr)
    start, stop, step = own_short_tiles(rows, ROWS)
    for first in range(start, stop, step):
        count = tl.minimum(stop - first, step)
        row = tl.minimum(first + tl.arange(0, ROWS), first + count - 1)
        segment, low, _high, inside = find_segments(offsets_ptr, segments, rows, row, first, first + count - 1)
        page, position, wanted = segment, row - low, inside
        if starts_ptr is not None:
            position += load_index(starts_ptr, segment, inside)
        if pages_ptr is not None:
            page = load_index(pages_ptr, segment, inside)
            wanted = less(-1, page)
        in_table = wanted & less(page, limit)
        found = in_table & in_range(position, 0, longest)
        if errors_ptr is not None:
            if any_of(wanted ^ found):
                report(in_table ^ found, BAD_PLACE, errors_ptr)
                report(wanted ^ in_table, BAD_INDEX, errors_ptr)
        copy_short_rows(
            x_ptr, offset(page, page_stride) + offset(position, x_stride), found, y_ptr, first, count, None,
            width, x_step, lines, x_line_stride, extent, LANES, SPAN, PAD,
        )
