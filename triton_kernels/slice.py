"""The kernel of `slice_v3` and `strided_slice`, and of their gradients."""

import math

import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles
from tilemove.triton_kernels.common.strided_copy import CONFIGS, copy_tile, move_tile
from tilemove.triton_kernels.common.tiles import (
    as_index,
    indices,
    multiple,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
)
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import store_zeros


def _tiling(args: Arguments) -> Arguments:
    tile = copy_tile(args)
    counts = [cdiv(args[f"size{axis}"] or 1, tile.get(f"BLOCK{axis}", 1)) for axis in range(4)]
    return tile | {"tiles": outer_tiles(args) * math.prod(counts)}


@autotune(CONFIGS, key=["layout"])
@heuristics(_tiling)
@unspecialised
def strided_slice(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor,
    size0: tl.tensor, x_stride0: tl.tensor, y_stride0: tl.tensor,
    size1: tl.tensor, x_stride1: tl.tensor, y_stride1: tl.tensor,
    size2: tl.tensor, x_stride2: tl.tensor, y_stride2: tl.tensor,
    size3: tl.tensor, x_stride3: tl.tensor, y_stride3: tl.tensor,
    outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Copy a strided box from `x_offset` in x to `y_offset` in y, or write zeros there if there is no x.

    A slice's start and step are in its offset and strides, which may be negative.
    """
    LOOPS: tl.constexpr = TILE.value.TARGET.loops_over_tiles
    X_ALIGN: tl.constexpr = TILE.value.X_ALIGN
    Y_ALIGN: tl.constexpr = TILE.value.Y_ALIGN
    first_tile, last_tile = own_tiles(tiles, LOOPS)
    for tile in range(first_tile, last_tile):
        rest = as_index(tile, TILE.value.WIDE)
        rest, start0, length, mask0 = take_axis(
            rest, size0, TILE.value.BLOCK0, 0, size1 is None, TILE.value.ALIGN0, LOOPS
        )
        rest, start1, height, mask1 = take_axis(
            rest, size1, TILE.value.BLOCK1, 1, size2 is None, TILE.value.ALIGN1, LOOPS
        )
        rest, start2, _, mask2 = take_axis(rest, size2, TILE.value.BLOCK2, 2, size3 is None, 1, LOOPS)
        rest, i3, _, _ = take_axis(rest, size3, 1, 3, outer_size is None, 1, LOOPS)
        i0 = indices(start0, 1 if TILE.value.REALIGN else TILE.value.BLOCK0, 0)
        i1, i2 = indices(start1, TILE.value.BLOCK1, 1), indices(start2, TILE.value.BLOCK2, 2)

        _, x_at, y_at = outer_offsets(rest, outer_size, x_outer_stride, y_outer_stride, TILE, X_ALIGN, Y_ALIGN)
        x_at += multiple(x_offset, X_ALIGN) + offset(i3, x_stride3, X_ALIGN)
        y_at += multiple(y_offset, Y_ALIGN) + offset(i3, y_stride3, Y_ALIGN)
        y_at = y_at + offset(i0, y_stride0, Y_ALIGN) + offset(i1, y_stride1, Y_ALIGN) + offset(i2, y_stride2, Y_ALIGN)
        if TILE.value.TRANSPOSED:
            i0, i1 = start0, start1
        x_at = x_at + offset(i0, x_stride0, X_ALIGN) + offset(i1, x_stride1, X_ALIGN) + offset(i2, x_stride2, X_ALIGN)

        if x_ptr is None:
            store_zeros(y_ptr + y_at, mask0 & mask1 & mask2)
        else:
            move_tile(x_ptr, x_at, y_ptr, y_at, length, height, x_stride0, mask0, mask1 & mask2, TILE)
