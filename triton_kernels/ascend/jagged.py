"""The kernels of `jagged_to_padded` and `padded_to_jagged`. With LEFT, a segment ends where its padded row does."""

import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import offset
from tilemove.triton_kernels.ascend.checks import check_offsets
from tilemove.triton_kernels.ascend.lanes import divide, gather, in_range
from tilemove.triton_kernels.ascend.look_up import INDEX_SPAN
from tilemove.triton_kernels.ascend.runs import (
    RUN_CONFIGS,
    copy_run,
    own_stretches,
    row_block,
    run_within,
    stretch_rows,
    suited_rows,
)
from tilemove.triton_kernels.ascend.segments import find_segments, load_offsets, next_segment, offset_at, own_segments
from tilemove.triton_kernels.ascend.short_rows import SHORT_CONFIGS, copy_short_rows, own_short_tiles, suited_short_rows
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@autotune(RUN_CONFIGS, **closest_to(suited_rows))
@jit
def jagged_to_padded_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor, groups: tl.tensor,
    rows: tl.tensor, length: tl.tensor, fill: tl.tensor, x_stride: tl.tensor, y_group_stride: tl.tensor,
    y_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, y_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor,
    y_line_stride: tl.tensor, blocks: tl.tensor,
    LEFT: tl.constexpr, MORE: tl.constexpr, RUN: tl.constexpr, LINES: tl.constexpr, ROWS: tl.constexpr,
    DOWN: tl.constexpr = None, errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """y[s, j] = row j of segment s of x's `length` rows, or the word `fill`. y has `groups` of so many `rows`."""
    check_offsets(offsets_ptr, offsets_stride, groups, length, errors_ptr)
    first, last, first_stretch, last_stretch = own_stretches(blocks, groups, rows)
    for stretch in range(first_stretch, last_stretch):
        block, segment, row, stop = stretch_rows(stretch, first, last, blocks, groups, rows)
        x, y, mask, _ = row_block(
            x_ptr, y_ptr, block, width, x_step, y_step, lines, x_line_stride, y_line_stride, MORE, RUN, LINES
        )
        low = offset_at(offsets_ptr, offsets_stride, segment, length)
        high = offset_at(offsets_ptr, offsets_stride, segment + 1, length)
        origin = high - rows if LEFT else low
        for _run in range(2):  # the values and the padding
            found, end = run_within(origin + row, low, high, row, stop)
            x_at, y_at = offset(origin + row, x_stride), offset(segment, y_group_stride) + offset(row, y_stride)
            copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, end - row, ROWS, DOWN)
            row = end


@autotune(SHORT_CONFIGS, **closest_to(suited_short_rows))
@jit
def short_jagged_to_padded_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, groups: tl.tensor, rows: tl.tensor, length: tl.tensor,
    fill: tl.tensor, x_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, extent: tl.tensor,
    LEFT: tl.constexpr, LANES: tl.constexpr, SPAN: tl.constexpr, PAD: tl.constexpr, ROWS: tl.constexpr,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """As `jagged_to_padded_kernel`."""
    tl.static_assert(ROWS <= INDEX_SPAN, "a tile's offsets must fit one span")
    check_offsets(offsets_ptr, None, groups, length, errors_ptr)
    start, stop, step = own_short_tiles(groups * rows, ROWS)
    for first in range(start, stop, step):
        count = tl.minimum(stop - first, step)
        segment, row = divide(first + tl.arange(0, ROWS), rows)
        lowest, segments = first // rows, (first + count - 1) // rows + 1 - first // rows
        own = tl.minimum(segment - lowest, segments - 1)
        low = gather(load_offsets(offsets_ptr + lowest, segments, length), own)
        high = gather(load_offsets(offsets_ptr + lowest + 1, segments, length), own)
        source = (high - rows if LEFT else low) + row
        copy_short_rows(
            x_ptr, offset(source, x_stride), in_range(source, low, high), y_ptr, first, count, fill,
            width, x_step, lines, x_line_stride, extent, LANES, SPAN, PAD,
        )


@autotune(RUN_CONFIGS, **closest_to(suited_rows))
@jit
def padded_to_jagged_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor,
    rows: tl.tensor, longest: tl.tensor, x_group_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, y_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor,
    y_line_stride: tl.tensor, blocks: tl.tensor,
    LEFT: tl.constexpr, MORE: tl.constexpr, RUN: tl.constexpr, LINES: tl.constexpr, ROWS: tl.constexpr,
    DOWN: tl.constexpr = None, errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """Row j of segment s of y is x[s, j], for j under `longest`. Other rows are zeros."""
    check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr)
    first, last, first_stretch, last_stretch = own_stretches(blocks, None, rows)
    for stretch in range(first_stretch, last_stretch):
        block, _, row, stop = stretch_rows(stretch, first, last, blocks, None, rows)
        x, y, mask, _ = row_block(
            x_ptr, y_ptr, block, width, x_step, y_step, lines, x_line_stride, y_line_stride, MORE, RUN, LINES
        )
        first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, row, stop)
        for entry in range(first_entry, last_entry):
            segment, low, high, inside, segment_end = next_segment(
                offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop
            )
            origin = high - longest if LEFT else low
            for _run in range(2):  # the rows that x holds, and those that were cut off
                found, end = run_within(row - origin, 0, tl.where(inside, longest, 0), row, segment_end)
                x_at, y_at = offset(segment, x_group_stride) + offset(row - origin, x_stride), offset(row, y_stride)
                copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, 0, found, end - row, ROWS, DOWN)
                row = end


@autotune(SHORT_CONFIGS, **closest_to(suited_short_rows))
@jit
def short_padded_to_jagged_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, segments: tl.tensor, rows: tl.tensor,
    longest: tl.tensor, x_group_stride: tl.tensor, x_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, extent: tl.tensor,
    LEFT: tl.constexpr, LANES: tl.constexpr, SPAN: tl.constexpr, PAD: tl.constexpr, ROWS: tl.constexpr,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """As `padded_to_jagged_kernel`."""
    check_offsets(offsets_ptr, None, segments, rows, errors_ptr)
    start, stop, step = own_short_tiles(rows, ROWS)
    for first in range(start, stop, step):
        count = tl.minimum(stop - first, step)
        row = first + tl.arange(0, ROWS)
        segment, low, high, inside = find_segments(offsets_ptr, segments, rows, row, first, first + count - 1)
        source = row - (high - longest if LEFT else low)
        at = offset(segment, x_group_stride) + offset(source, x_stride)
        copy_short_rows(
            x_ptr, at, inside & in_range(source, 0, longest), y_ptr, first, count, None,
            width, x_step, lines, x_line_stride, extent, LANES, SPAN, PAD,
        )
