"""The kernel of `copy`, `slice_v3` and `strided_slice`, and of a stepped slice's gradient."""

import math

import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles
from tilemove.triton_kernels.common.strided_copy import CONFIGS, copy_box, copy_tile
from tilemove.triton_kernels.common.tiles import own_tiles
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised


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
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        copy_box(
            tile, size0, size1, size2, size3, outer_size,
            x_ptr, x_offset, x_stride0, x_stride1, x_stride2, x_stride3, x_outer_stride,
            y_ptr, y_offset, y_stride0, y_stride1, y_stride2, y_stride3, y_outer_stride, 0, TILE,
        )
