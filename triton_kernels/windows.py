"""The kernels of `window_partition` and `window_merge`. A row is one pixel's channels.

Axis k of the image has `sizek`, a window of WINDOWk and a `shiftk` that is less than its padded size. Axis 0 is the
innermost, and axis 2 is None in two dimensions. A group is the pixels of the result along axis 0. MANY_PIXELS
selects 64-bit pixel numbers.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.lanes import divide, divide_by, less
from tilemove.triton_kernels.common.row_tiles import CONFIGS, row_tiling
from tilemove.triton_kernels.common.rows import copy_rows, row_block, tile_rows
from tilemove.triton_kernels.common.runs import copy_run, line_rows, own_lines
from tilemove.triton_kernels.common.tiles import as_index, offset, own_tiles
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised


@triton.jit
def _offset(pixel: tl.tensor, stride: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    return offset(as_index(pixel, TILE.value.WIDE), stride)


@triton.jit
def _windows_along(size: tl.tensor, WINDOW: tl.constexpr) -> tl.tensor:
    return (size - 1) // WINDOW + 1


@triton.jit
def _rolled(index: tl.tensor, shift: tl.tensor, size: tl.tensor, WINDOW: tl.constexpr) -> tl.tensor:
    """`index + shift`, modulo the padded size."""
    padded = _windows_along(size, WINDOW) * WINDOW
    return tl.where(less(index + shift, padded), index + shift, index + shift - padded)


@triton.jit
def _in_image(
    group: tl.tensor, size0: tl.tensor, size1: tl.tensor, shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor,
    batch_stride: tl.tensor, stride2: tl.tensor, stride1: tl.tensor, TILE: tl.constexpr,
) -> tuple:
    """For a group of the windows: its first pixel on axis 0, its offset in the image, and whether it is no padding."""
    WINDOW1: tl.constexpr = TILE.value.WINDOW1
    WINDOW2: tl.constexpr = TILE.value.WINDOW2
    rest, within1 = divide_by(as_index(group, TILE.value.MANY_PIXELS), WINDOW1, TILE)
    if size2 is not None:
        rest, within2 = divide_by(rest, WINDOW2, TILE)
    rest, window0 = divide(rest, _windows_along(size0, TILE.value.WINDOW0), TILE)
    rest, window1 = divide(rest, _windows_along(size1, WINDOW1), TILE)
    index1 = _rolled(window1 * WINDOW1 + within1, shift1, size1, WINDOW1)
    at, inside = _offset(index1, stride1, TILE), less(index1, size1)
    if size2 is not None:
        rest, window2 = divide(rest, _windows_along(size2, WINDOW2), TILE)
        index2 = _rolled(window2 * WINDOW2 + within2, shift2, size2, WINDOW2)
        at, inside = at + _offset(index2, stride2, TILE), inside & less(index2, size2)
    return window0 * TILE.value.WINDOW0, at + _offset(rest, batch_stride, TILE), inside


@autotune(CONFIGS, key=["layout"])
@heuristics(row_tiling)
@unspecialised
def window_partition(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, rows: tl.tensor,
    size0: tl.tensor, shift0: tl.tensor, size1: tl.tensor, shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor,
    x_batch_stride: tl.tensor, x_stride2: tl.tensor, x_stride1: tl.tensor, x_stride: tl.tensor,
    y_group_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    extent: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Pixel i of window k is pixel `k * WINDOW + i + shift` of the padded image x, on each axis."""
    WINDOW0: tl.constexpr = TILE.value.WINDOW0
    known_rows = tl.full((), WINDOW0, tl.int64)  # a constant is quicker to divide by
    if TILE.value.AS_RUNS:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, group, row, stop = line_rows(line, tiles, blocks, groups, known_rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            start, group_at, inside = _in_image(
                group, size0, size1, shift1, size2, shift2, x_batch_stride, x_stride2, x_stride1, TILE
            )
            for _run in range(3):  # image and padding take turns
                index0 = _rolled(start + row, shift0, size0, WINDOW0)
                boundary = tl.where(index0 < size0, size0, _windows_along(size0, WINDOW0) * WINDOW0)
                end, found = tl.minimum(stop, row + (boundary - index0)), inside & (index0 < size0)
                x_at, y_at = group_at + offset(index0, x_stride), offset(group, y_group_stride) + offset(row, y_stride)
                copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, end - row, TILE)
                row = end
    else:
        first_tile, last_tile = own_tiles(tiles, TILE.value.ON_CHIP)
        for tile in range(first_tile, last_tile):
            block, group, row, first, count = tile_rows(tile, tiles, blocks, groups, known_rows, TILE)
            start, group_at, inside = _in_image(
                group, size0, size1, shift1, size2, shift2, x_batch_stride, x_stride2, x_stride1, TILE
            )
            index0 = _rolled(start + row, shift0, size0, WINDOW0)
            x_at, y_at = group_at + offset(index0, x_stride), offset(group, y_group_stride) + offset(row, y_stride)
            copy_rows(
                x_ptr, x_at, inside & less(index0, size0), y_ptr, y_at, block, first, count,
                width, outer_size, x_outer_stride, y_outer_stride, extent, TILE,
            )


@triton.jit
def _in_windows(
    group: tl.tensor, size0: tl.tensor, size1: tl.tensor, shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor,
    stride2: tl.tensor, stride1: tl.tensor, TILE: tl.constexpr,
) -> tuple:
    """For a group of the image: the number of its first window, and its offset within each of them."""
    WINDOW1: tl.constexpr = TILE.value.WINDOW1
    WINDOW2: tl.constexpr = TILE.value.WINDOW2
    number, index1 = divide(as_index(group, TILE.value.MANY_PIXELS), size1, TILE)
    window1, within1 = divide_by(_rolled(index1, shift1, size1, WINDOW1), WINDOW1, TILE)
    at = _offset(within1, stride1, TILE)
    if size2 is not None:
        number, index2 = divide(number, size2, TILE)
        window2, within2 = divide_by(_rolled(index2, shift2, size2, WINDOW2), WINDOW2, TILE)
        number = number * _windows_along(size2, WINDOW2) + window2
        at += _offset(within2, stride2, TILE)
    return (number * _windows_along(size1, WINDOW1) + window1) * _windows_along(size0, TILE.value.WINDOW0), at


@autotune(CONFIGS, key=["layout"])
@heuristics(row_tiling)
@unspecialised
def window_merge(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, rows: tl.tensor,
    size0: tl.tensor, shift0: tl.tensor, size1: tl.tensor, shift1: tl.tensor, size2: tl.tensor, shift2: tl.tensor,
    x_batch_stride: tl.tensor, x_stride2: tl.tensor, x_stride1: tl.tensor, x_stride: tl.tensor,
    y_group_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    extent: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Pixel j of the image y is pixel `j + shift` of the windows x, laid side by side, on each axis."""
    WINDOW0: tl.constexpr = TILE.value.WINDOW0
    MANY: tl.constexpr = TILE.value.MANY_PIXELS
    if TILE.value.AS_RUNS:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, group, row, stop = line_rows(line, tiles, blocks, groups, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            start, group_at = _in_windows(group, size0, size1, shift1, size2, shift2, x_stride2, x_stride1, TILE)
            for _run in range((stop - row) // WINDOW0 + 2):  # one for each window
                window, within = divide_by(_rolled(as_index(row, MANY), shift0, size0, WINDOW0), WINDOW0, TILE)
                x_at = _offset(start + window, x_batch_stride, TILE) + _offset(within, x_stride, TILE)
                end, y_at = tl.minimum(stop, row + (WINDOW0 - within)), offset(group, y_group_stride)
                y_at += offset(row, y_stride)
                copy_run(x, group_at + x_at, x_stride, y, y_at, y_stride, mask, fill, row < stop, end - row, TILE)
                row = end
    else:
        first_tile, last_tile = own_tiles(tiles, TILE.value.ON_CHIP)
        for tile in range(first_tile, last_tile):
            block, group, row, first, count = tile_rows(tile, tiles, blocks, groups, rows, TILE)
            start, group_at = _in_windows(group, size0, size1, shift1, size2, shift2, x_stride2, x_stride1, TILE)
            window, within = divide_by(_rolled(as_index(row, MANY), shift0, size0, WINDOW0), WINDOW0, TILE)
            x_at = group_at + _offset(start + window, x_batch_stride, TILE) + _offset(within, x_stride, TILE)
            y_at = offset(group, y_group_stride) + offset(row, y_stride)
            copy_rows(
                x_ptr, x_at, True, y_ptr, y_at, block, first, count,
                width, outer_size, x_outer_stride, y_outer_stride, extent, TILE,
            )
