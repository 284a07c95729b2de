"""The kernel of `slice_v3` and `strided_slice`, and of their gradients."""

import math

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles
from tilemove.triton_kernels.common.strided_copy import BLOCK_SHAPE, CONFIGS, move_tile
from tilemove.triton_kernels.common.tiles import (
    as_index,
    indices,
    multiple,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
)
from tilemove.triton_kernels.common.tuning import autotune, unspecialised
from tilemove.triton_kernels.common.words import store_zeros


def _count_tiles(args: Arguments) -> int:
    return outer_tiles(args) * math.prod(cdiv(args[f"size{k}"] or 1, args.get(f"BLOCK{k}", 1)) for k in range(4))


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics({**BLOCK_SHAPE, "tiles": _count_tiles})
@unspecialised
def strided_slice(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor,
    size0: tl.tensor, x_stride0: tl.tensor, y_stride0: tl.tensor,
    size1: tl.tensor, x_stride1: tl.tensor, y_stride1: tl.tensor,
    size2: tl.tensor, x_stride2: tl.tensor, y_stride2: tl.tensor,
    size3: tl.tensor, x_stride3: tl.tensor, y_stride3: tl.tensor,
    outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor, MORE_AXES: tl.constexpr,
    X_ALIGN: tl.constexpr, Y_ALIGN: tl.constexpr, X_SIGN: tl.constexpr, Y_SIGN: tl.constexpr, WIDE: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr, REALIGN: tl.constexpr,
    BLOCK0: tl.constexpr, BLOCK1: tl.constexpr, BLOCK2: tl.constexpr, tiles: tl.tensor,
) -> None:
    """Copy a strided box from `x_offset` in x to `y_offset` in y, or write zeros there if there is no x.

    A slice's start and step are in its offset and strides, which may be negative.
    """
    LOOPS: tl.constexpr = TARGET.value.loops_over_tiles
    ALIGN0: tl.constexpr = X_ALIGN if x_stride0 is None and X_ALIGN > 1 else (Y_ALIGN if y_stride0 is None else 1)
    ALIGN1: tl.constexpr = X_ALIGN if x_stride1 is None and X_ALIGN > 1 else (Y_ALIGN if y_stride1 is None else 1)
    first_tile, last_tile = own_tiles(tiles, LOOPS)
    for tile in range(first_tile, last_tile):
        rest = as_index(tile, WIDE)
        rest, start0, length, mask0 = take_axis(rest, size0, BLOCK0, 0, size1 is None, ALIGN0, LOOPS)
        rest, start1, _, mask1 = take_axis(rest, size1, BLOCK1, 1, size2 is None, ALIGN1, LOOPS)
        rest, start2, _, mask2 = take_axis(rest, size2, BLOCK2, 2, size3 is None, 1, LOOPS)
        rest, i3, _, _ = take_axis(rest, size3, 1, 3, outer_size is None, 1, LOOPS)
        i0 = indices(start0, 1 if REALIGN else BLOCK0, 0)
        i1, i2 = indices(start1, BLOCK1, 1), indices(start2, BLOCK2, 2)

        _, x_at, y_at = outer_offsets(
            rest, outer_size, x_outer_stride, y_outer_stride, MORE_AXES, X_ALIGN, Y_ALIGN, WIDE
        )
        x_at += multiple(x_offset, X_ALIGN) + offset(i3, x_stride3, X_ALIGN)
        y_at += multiple(y_offset, Y_ALIGN) + offset(i3, y_stride3, Y_ALIGN)
        x_at = x_at + offset(i0, x_stride0, X_ALIGN) + offset(i1, x_stride1, X_ALIGN) + offset(i2, x_stride2, X_ALIGN)
        y_at = y_at + offset(i0, y_stride0, Y_ALIGN) + offset(i1, y_stride1, Y_ALIGN) + offset(i2, y_stride2, Y_ALIGN)

        if x_ptr is None:
            store_zeros(y_ptr, y_at, mask0 & mask1 & mask2, Y_SIGN)
        else:
            move_tile(
                x_ptr, x_at, y_ptr, y_at, length, mask0, mask1 & mask2,
                x_stride0 is not None and x_stride1 is not None, y_stride0 is not None and y_stride1 is not None,
                X_SIGN, Y_SIGN, TARGET, REALIGN, BLOCK1 * BLOCK2, BLOCK0,
            )
