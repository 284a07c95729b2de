"""The kernels of `window_partition` and `window_merge`.

Axis k of the image has `sizek`, a window of WINDOWk and a `shiftk` that is less than its padded size. Axis 0 is the
innermost, and axis 2 is None in two dimensions. A group is one line of the result along axis 0.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.rows import CONFIGS, ONE_PAIR, line_rows, move_rows, own_lines, run_until
from tilemove.triton_kernels.common.tiles import as_index, offset, peel
from tilemove.triton_kernels.common.tuning import autotune, unspecialised


@triton.jit
def _windows_along(size: tl.tensor, WINDOW: tl.constexpr) -> tl.tensor:
    return (size - 1) // WINDOW + 1


@triton.jit
def _rolled(index: tl.tensor, shift: tl.tensor, size: tl.tensor, WINDOW: tl.constexpr) -> tl.tensor:
    """`index + shift`, modulo the padded size."""
    padded = _windows_along(size, WINDOW) * WINDOW
    return tl.where(index + shift >= padded, index + shift - padded, index + shift)


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics(ONE_PAIR)
@unspecialised
def window_partition(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, places: tl.tensor,
    size0: tl.tensor, shift0: tl.tensor, size1: tl.tensor, shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor,
    x_batch_stride: tl.tensor, x_stride2: tl.tensor, x_stride1: tl.tensor, x_stride: tl.tensor,
    x_outer_stride: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor,
    WINDOW0: tl.constexpr, WINDOW1: tl.constexpr, WINDOW2: tl.constexpr, WIDE: tl.constexpr,
    ROW: tl.constexpr, TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    TILE: tl.constexpr, tiles: tl.tensor,
) -> None:
    """Place i of window k is place `k * WINDOW + i + shift` of the padded image x, on each axis."""
    first_line, last_line = own_lines(tiles, places, TARGET)
    for line in range(first_line, last_line):
        # `places` is WINDOW0, and a constant is quicker to divide by.
        part, group, place, stop = line_rows(line, tiles, groups, tl.full((), WINDOW0, tl.int64), TILE, TARGET)
        rest, within1 = peel(as_index(group, WIDE), WINDOW1, False)
        if size2 is not None:
            rest, within2 = peel(rest, WINDOW2, False)
        rest, window0 = peel(rest, _windows_along(size0, WINDOW0), False)
        rest, window1 = peel(rest, _windows_along(size1, WINDOW1), False)
        index1 = _rolled(window1 * WINDOW1 + within1, shift1, size1, WINDOW1)
        line_at, in_image = offset(index1.to(tl.int64), x_stride1, 1), index1 < size1
        if size2 is not None:
            rest, window2 = peel(rest, _windows_along(size2, WINDOW2), False)
            index2 = _rolled(window2 * WINDOW2 + within2, shift2, size2, WINDOW2)
            line_at, in_image = line_at + offset(index2.to(tl.int64), x_stride2, 1), in_image & (index2 < size2)
        line_at += offset(rest.to(tl.int64), x_batch_stride, 1)
        for _run in range(3 if TARGET.value.box_masks_only else 1):  # image and padding take turns
            index0 = _rolled(window0 * WINDOW0 + place, shift0, size0, WINDOW0)
            boundary = tl.where(index0 < size0, size0, _windows_along(size0, WINDOW0) * WINDOW0)
            place = move_rows(
                x_ptr, line_at + offset(index0, x_stride, 1), x_stride, x_outer_stride,
                y_ptr, offset(group, y_group_stride, 1) + offset(place, y_stride, 1), y_stride, y_outer_stride,
                in_image & (index0 < size0), part, place, run_until(stop, place + (boundary - index0), TARGET),
                TILE, TARGET,
            )


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics(ONE_PAIR)
@unspecialised
def window_merge(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, places: tl.tensor,
    size0: tl.tensor, shift0: tl.tensor, size1: tl.tensor, shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor,
    x_batch_stride: tl.tensor, x_stride2: tl.tensor, x_stride1: tl.tensor, x_stride: tl.tensor,
    x_outer_stride: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor,
    WINDOW0: tl.constexpr, WINDOW1: tl.constexpr, WINDOW2: tl.constexpr, WIDE: tl.constexpr,
    ROW: tl.constexpr, TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    TILE: tl.constexpr, tiles: tl.tensor,
) -> None:
    """Place j of the image y is place `j + shift` of the windows x, laid side by side, on each axis."""
    first_line, last_line = own_lines(tiles, places, TARGET)
    for line in range(first_line, last_line):
        part, group, place, stop = line_rows(line, tiles, groups, places, TILE, TARGET)
        number, index1 = peel(as_index(group, WIDE), size1, False)
        window1, within1 = peel(_rolled(index1, shift1, size1, WINDOW1), WINDOW1, False)
        line_at = offset(within1.to(tl.int64), x_stride1, 1)
        if size2 is not None:
            number, index2 = peel(number, size2, False)
            window2, within2 = peel(_rolled(index2, shift2, size2, WINDOW2), WINDOW2, False)
            number = number * _windows_along(size2, WINDOW2) + window2
            line_at += offset(within2.to(tl.int64), x_stride2, 1)
        number = (number * _windows_along(size1, WINDOW1) + window1) * _windows_along(size0, WINDOW0)
        for _run in range((stop - place) // WINDOW0 + 2 if TARGET.value.box_masks_only else 1):
            window0, within0 = peel(_rolled(as_index(place, WIDE), shift0, size0, WINDOW0), WINDOW0, False)
            source = offset((number + window0).to(tl.int64), x_batch_stride, 1)
            source += offset(within0.to(tl.int64), x_stride, 1)
            place = move_rows(
                x_ptr, line_at + source, x_stride, x_outer_stride,
                y_ptr, offset(group, y_group_stride, 1) + offset(place, y_stride, 1), y_stride, y_outer_stride,
                place < stop, part, place, run_until(stop, place + (WINDOW0 - within0), TARGET), TILE, TARGET,
            )
