"""The kernels of `window_partition` and `window_merge`. A row is one pixel's channels.

Axis k of the image has `sizek`, a window of WINDOWk and a `shiftk` that is less than its padded size. Axis 0 is the
innermost, and axis 2 is None in two dimensions. A group is the pixels of the result along axis 0.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import offset
from tilemove.triton_kernels.ascend.lanes import divide, divide_by, less
from tilemove.triton_kernels.ascend.runs import (
    RUN_CONFIGS,
    copy_run,
    own_stretches,
    row_block,
    stretch_rows,
    suited_rows,
)
from tilemove.triton_kernels.ascend.short_rows import SHORT_CONFIGS, copy_short_rows, own_short_tiles, suited_short_rows
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@triton.jit
def _windows_along(size: tl.tensor, WINDOW: tl.constexpr) -> tl.tensor:
    return (size - 1) // WINDOW + 1


@triton.jit
def _rolled(index: tl.tensor, shift: tl.tensor, size: tl.tensor, WINDOW: tl.constexpr) -> tl.tensor:
    """Return `index + shift`, modulo the padded size."""
    padded = _windows_along(size, WINDOW) * WINDOW
    return tl.where(less(index + shift, padded), index + shift, index + shift - padded)


@triton.jit
def _in_image(
    group: tl.tensor, size0: tl.tensor, size1: tl.tensor, shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor,
    batch_stride: tl.tensor, stride2: tl.tensor, stride1: tl.tensor, WINDOW0: tl.constexpr, WINDOW1: tl.constexpr,
    WINDOW2: tl.constexpr,
) -> tuple:
    """Return a group of windows' first pixel on axis 0, its offset in the image, and if it is no padding."""
    rest, within1 = divide_by(group, WINDOW1)
    if size2 is not None:
        rest, within2 = divide_by(rest, WINDOW2)
    rest, window0 = divide(rest, _windows_along(size0, WINDOW0))
    rest, window1 = divide(rest, _windows_along(size1, WINDOW1))
    index1 = _rolled(window1 * WINDOW1 + within1, shift1, size1, WINDOW1)
    at, inside = offset(index1, stride1), less(index1, size1)
    if size2 is not None:
        rest, window2 = divide(rest, _windows_along(size2, WINDOW2))
        index2 = _rolled(window2 * WINDOW2 + within2, shift2, size2, WINDOW2)
        at, inside = at + offset(index2, stride2), inside & less(index2, size2)
    return window0 * WINDOW0, at + offset(rest, batch_stride), inside


@autotune(RUN_CONFIGS, **closest_to(suited_rows))
@jit
def window_partition_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, size0: tl.tensor, shift0: tl.tensor, size1: tl.tensor,
    shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor, x_batch_stride: tl.tensor, x_stride2: tl.tensor,
    x_stride1: tl.tensor, x_stride: tl.tensor,
    y_group_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, x_step: tl.tensor, y_step: tl.tensor,
    lines: tl.tensor, x_line_stride: tl.tensor, y_line_stride: tl.tensor, blocks: tl.tensor,
    WINDOW0: tl.constexpr, WINDOW1: tl.constexpr, WINDOW2: tl.constexpr, MORE: tl.constexpr, RUN: tl.constexpr,
    LINES: tl.constexpr, ROWS: tl.constexpr, DOWN: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """Pixel i of window k is pixel `k * WINDOW + i + shift` of the padded image x, on each axis."""
    first, last, first_stretch, last_stretch = own_stretches(blocks, groups, WINDOW0)
    for stretch in range(first_stretch, last_stretch):
        block, group, row, stop = stretch_rows(stretch, first, last, blocks, groups, WINDOW0)
        x, y, mask, _ = row_block(
            x_ptr, y_ptr, block, width, x_step, y_step, lines, x_line_stride, y_line_stride, MORE, RUN, LINES
        )
        start, group_at, inside = _in_image(
            group, size0, size1, shift1, size2, shift2, x_batch_stride, x_stride2, x_stride1, WINDOW0, WINDOW1, WINDOW2
        )
        for _run in range(3):  # image and padding take turns
            index0 = _rolled(start + row, shift0, size0, WINDOW0)
            boundary = tl.where(index0 < size0, size0, _windows_along(size0, WINDOW0) * WINDOW0)
            end, found = tl.minimum(stop, row + (boundary - index0)), inside & (index0 < size0)
            x_at, y_at = group_at + offset(index0, x_stride), offset(group, y_group_stride) + offset(row, y_stride)
            copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, 0, found, end - row, ROWS, DOWN)
            row = end


@autotune(SHORT_CONFIGS, **closest_to(suited_short_rows))
@jit
def short_window_partition_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, size0: tl.tensor, shift0: tl.tensor, size1: tl.tensor,
    shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor, x_batch_stride: tl.tensor, x_stride2: tl.tensor,
    x_stride1: tl.tensor, x_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, extent: tl.tensor,
    WINDOW0: tl.constexpr, WINDOW1: tl.constexpr, WINDOW2: tl.constexpr, LANES: tl.constexpr, SPAN: tl.constexpr,
    PAD: tl.constexpr, ROWS: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """As `window_partition_kernel`."""
    start, stop, step = own_short_tiles(groups * WINDOW0, ROWS)
    for first in range(start, stop, step):
        count = tl.minimum(stop - first, step)
        group, row = divide_by(first + tl.arange(0, ROWS), WINDOW0)
        origin, group_at, inside = _in_image(
            group, size0, size1, shift1, size2, shift2, x_batch_stride, x_stride2, x_stride1, WINDOW0, WINDOW1, WINDOW2
        )
        index0 = _rolled(origin + row, shift0, size0, WINDOW0)
        copy_short_rows(
            x_ptr, group_at + offset(index0, x_stride), inside & less(index0, size0), y_ptr, first, count, None,
            width, x_step, lines, x_line_stride, extent, LANES, SPAN, PAD,
        )


@triton.jit
def _in_windows(
    group: tl.tensor, size0: tl.tensor, size1: tl.tensor, shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor,
    stride2: tl.tensor, stride1: tl.tensor, WINDOW0: tl.constexpr, WINDOW1: tl.constexpr, WINDOW2: tl.constexpr,
) -> tuple:
    """For a group of the image, return the number of its first window, and its offset within each of them."""
    number, index1 = divide(group, size1)
    window1, within1 = divide_by(_rolled(index1, shift1, size1, WINDOW1), WINDOW1)
    at = offset(within1, stride1)
    if size2 is not None:
        number, index2 = divide(number, size2)
        window2, within2 = divide_by(_rolled(index2, shift2, size2, WINDOW2), WINDOW2)
        number, at = number * _windows_along(size2, WINDOW2) + window2, at + offset(within2, stride2)
    return (number * _windows_along(size1, WINDOW1) + window1) * _windows_along(size0, WINDOW0), at


@autotune(RUN_CONFIGS, **closest_to(suited_rows))
@jit
def window_merge_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, size0: tl.tensor, shift0: tl.tensor, size1: tl.tensor,
    shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor, x_batch_stride: tl.tensor, x_stride2: tl.tensor,
    x_stride1: tl.tensor, x_stride: tl.tensor,
    y_group_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, x_step: tl.tensor, y_step: tl.tensor,
    lines: tl.tensor, x_line_stride: tl.tensor, y_line_stride: tl.tensor, blocks: tl.tensor,
    WINDOW0: tl.constexpr, WINDOW1: tl.constexpr, WINDOW2: tl.constexpr, MORE: tl.constexpr, RUN: tl.constexpr,
    LINES: tl.constexpr, ROWS: tl.constexpr, DOWN: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """Pixel j of the image y is pixel `j + shift` of the windows x, laid side by side, on each axis."""
    first, last, first_stretch, last_stretch = own_stretches(blocks, groups, size0)
    for stretch in range(first_stretch, last_stretch):
        block, group, row, stop = stretch_rows(stretch, first, last, blocks, groups, size0)
        x, y, mask, _ = row_block(
            x_ptr, y_ptr, block, width, x_step, y_step, lines, x_line_stride, y_line_stride, MORE, RUN, LINES
        )
        origin, group_at = _in_windows(
            group, size0, size1, shift1, size2, shift2, x_stride2, x_stride1, WINDOW0, WINDOW1, WINDOW2
        )
        for _run in range((stop - row) // WINDOW0 + 2):  # one for each window
            window, within = divide_by(_rolled(row, shift0, size0, WINDOW0), WINDOW0)
            end = tl.minimum(stop, row + (WINDOW0 - within))
            x_at = group_at + offset(origin + window, x_batch_stride) + offset(within, x_stride)
            y_at = offset(group, y_group_stride) + offset(row, y_stride)
            copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, None, row < stop, end - row, ROWS, DOWN)
            row = end


@autotune(SHORT_CONFIGS, **closest_to(suited_short_rows))
@jit
def short_window_merge_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, size0: tl.tensor, shift0: tl.tensor, size1: tl.tensor,
    shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor, x_batch_stride: tl.tensor, x_stride2: tl.tensor,
    x_stride1: tl.tensor, x_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, extent: tl.tensor,
    WINDOW0: tl.constexpr, WINDOW1: tl.constexpr, WINDOW2: tl.constexpr, LANES: tl.constexpr, SPAN: tl.constexpr,
    PAD: tl.constexpr, ROWS: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """As `window_merge_kernel`."""
    start, stop, step = own_short_tiles(groups * size0, ROWS)
    for first in range(start, stop, step):
        count = tl.minimum(stop - first, step)
        group, row = divide(first + tl.arange(0, ROWS), size0)
        origin, group_at = _in_windows(
            group, size0, size1, shift1, size2, shift2, x_stride2, x_stride1, WINDOW0, WINDOW1, WINDOW2
        )
        window, within = divide_by(_rolled(row, shift0, size0, WINDOW0), WINDOW0)
        at = group_at + offset(origin + window, x_batch_stride) + offset(within, x_stride)
        copy_short_rows(
            x_ptr, at, True, y_ptr, first, count, None,
            width, x_step, lines, x_line_stride, extent, LANES, SPAN, PAD,
        )
