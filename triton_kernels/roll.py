"""The kernel of `roll`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles
from tilemove.triton_kernels.common.strided_copy import BLOCK_SHAPE, CONFIGS, move_tile
from tilemove.triton_kernels.common.tiles import (
    as_index,
    indices,
    multiple,
    offset,
    own_tiles,
    packed_axis,
    peel,
    take_axis,
    tile_axis,
    tiles_along,
)
from tilemove.triton_kernels.common.tuning import autotune, unspecialised


def _count_tiles(args: Arguments) -> int:
    tiles = outer_tiles(args) * (args["size3"] or 1)
    for axis in range(3):
        size, shift, block = args[f"size{axis}"] or 1, args[f"shift{axis}"], args[f"BLOCK{axis}"]
        if shift is not None and block > 1 and (args["TARGET"].box_masks_only or (args["REALIGN"] and axis == 0)):
            tiles *= cdiv(shift + (args["FLAT"] and axis > 0), block) + cdiv(size - shift, block)
        else:
            tiles *= cdiv(size, block)
    return tiles


@triton.jit
def _source(index: tl.tensor, size: tl.tensor, shift: tl.tensor, borrow: tl.tensor, FLAT: tl.constexpr) -> tuple:
    """`(index - shift - borrow) % size`, and what a FLAT roll then borrows from the next axis."""
    if shift is not None:
        wrapped = (index < shift + borrow).to(tl.int32)
        index = index - (shift + borrow) + wrapped * size
        if FLAT:
            borrow = wrapped
    return index, borrow


@triton.jit
def _rolled_axis(
    rest: tl.tensor, borrow: tl.tensor, size: tl.tensor, shift: tl.tensor,
    BLOCK: tl.constexpr, DIM: tl.constexpr, LAST: tl.constexpr, SIZE_ALIGN: tl.constexpr, SHIFT_ALIGN: tl.constexpr,
    FLAT: tl.constexpr, TARGET: tl.constexpr, REALIGN: tl.constexpr,
) -> tuple:
    """Take an axis off the tile number; gives the rest, the borrow, the indices in x and in y, the length and mask."""
    LOOPS: tl.constexpr = TARGET.value.loops_over_tiles
    LANES: tl.constexpr = 1 if REALIGN else BLOCK
    CUT_AT_WRAP: tl.constexpr = BLOCK > 1 and (REALIGN or TARGET.value.box_masks_only)
    if shift is None:
        rest, start, length, mask = take_axis(rest, size, BLOCK, DIM, LAST, SIZE_ALIGN, LOOPS)
        source = indices(start, LANES, DIM)
    elif CUT_AT_WRAP:
        # A box or a run cannot wrap, so number the tiles before the wrap, then those after it.
        wrap = shift + borrow
        before = tiles_along(shift + (1 if FLAT and DIM > 0 else 0), BLOCK)  # with room for a borrow
        rest, number = peel(rest, before + tiles_along(size - shift, BLOCK), LAST)
        wrapped = number < before
        start, length, mask = tile_axis(
            tl.where(wrapped, number, number - before), tl.where(wrapped, wrap, size - wrap), BLOCK, DIM, LOOPS
        )
        source = indices(tl.where(wrapped, start + (size - wrap), start), LANES, DIM)
        start = tl.where(wrapped, start, start + wrap)
        if FLAT:
            borrow = wrapped.to(tl.int32)
    else:
        rest, start, length, mask = take_axis(rest, size, BLOCK, DIM, LAST, SIZE_ALIGN, LOOPS)
        source, borrow = _source(
            indices(start, BLOCK, DIM), multiple(size, SHIFT_ALIGN), multiple(shift, SHIFT_ALIGN), borrow, FLAT
        )
    return rest, borrow, source, indices(start, LANES, DIM), length, mask


@triton.jit
def _outer_axis(
    rest: tl.tensor, borrow: tl.tensor, x_at: tl.tensor, y_at: tl.tensor,
    size: tl.tensor, shift: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    LAST: tl.constexpr, FLAT: tl.constexpr, X_ALIGN: tl.constexpr, Y_ALIGN: tl.constexpr,
) -> tuple:
    """Take an axis outside the tile off the tile number, and add its offsets."""
    if size is not None:
        rest, index = peel(rest, size, LAST)
        source, borrow = _source(index, size, shift, borrow, FLAT)
        x_at, y_at = x_at + offset(source, x_stride, X_ALIGN), y_at + offset(index, y_stride, Y_ALIGN)
    return rest, borrow, x_at, y_at


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics({**BLOCK_SHAPE, "tiles": _count_tiles})
@unspecialised
def roll(
    x_ptr: tl.tensor, y_ptr: tl.tensor,
    size0: tl.tensor, shift0: tl.tensor, x_stride0: tl.tensor, y_stride0: tl.tensor,
    size1: tl.tensor, shift1: tl.tensor, x_stride1: tl.tensor, y_stride1: tl.tensor,
    size2: tl.tensor, shift2: tl.tensor, x_stride2: tl.tensor, y_stride2: tl.tensor,
    size3: tl.tensor, shift3: tl.tensor, x_stride3: tl.tensor, y_stride3: tl.tensor,
    outer_size: tl.tensor, outer_shift: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    MORE_AXES: tl.constexpr, FLAT: tl.constexpr,
    X_ALIGN: tl.constexpr, Y_ALIGN: tl.constexpr, X_SIGN: tl.constexpr, Y_SIGN: tl.constexpr, WIDE: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr, REALIGN: tl.constexpr,
    BLOCK0: tl.constexpr, BLOCK1: tl.constexpr, BLOCK2: tl.constexpr, tiles: tl.tensor,
) -> None:
    """y[i0, i1, ...] = x[(i0 - shift0) % size0, (i1 - shift1) % size1, ...], for shifts in [0, size).

    With FLAT, the shifts are the digits of one shift of the flattened tensor, and are subtracted as digits are: an
    index that wraps borrows from the next axis.
    """
    X_ALIGN0: tl.constexpr = X_ALIGN if x_stride0 is None else 1
    X_ALIGN1: tl.constexpr = X_ALIGN if x_stride1 is None else 1
    ALIGN0: tl.constexpr = Y_ALIGN if y_stride0 is None and Y_ALIGN > 1 else X_ALIGN0
    ALIGN1: tl.constexpr = Y_ALIGN if y_stride1 is None and Y_ALIGN > 1 else X_ALIGN1
    first_tile, last_tile = own_tiles(tiles, TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        rest, borrow, x0, y0, length, mask0 = _rolled_axis(
            as_index(tile, WIDE), 0, size0, shift0, BLOCK0, 0, size1 is None, ALIGN0, X_ALIGN0, FLAT, TARGET, REALIGN
        )
        rest, borrow, x1, y1, _, mask1 = _rolled_axis(
            rest, borrow, size1, shift1, BLOCK1, 1, size2 is None, ALIGN1, X_ALIGN1, FLAT, TARGET, False
        )
        rest, borrow, x2, y2, _, mask2 = _rolled_axis(
            rest, borrow, size2, shift2, BLOCK2, 2, size3 is None, 1, 1, FLAT, TARGET, False
        )

        x_at = offset(x0, x_stride0, X_ALIGN) + offset(x1, x_stride1, X_ALIGN) + offset(x2, x_stride2, X_ALIGN)
        y_at = offset(y0, y_stride0, Y_ALIGN) + offset(y1, y_stride1, Y_ALIGN) + offset(y2, y_stride2, Y_ALIGN)
        rest, borrow, x_at, y_at = _outer_axis(
            rest, borrow, x_at, y_at, size3, shift3, x_stride3, y_stride3, outer_size is None, FLAT, X_ALIGN, Y_ALIGN
        )
        for axis in tl.static_range(MORE_AXES % 256):
            size, x_stride, y_stride, shift = packed_axis(MORE_AXES, axis, WIDE)
            rest, borrow, x_at, y_at = _outer_axis(
                rest, borrow, x_at, y_at, size, shift, x_stride, y_stride, False, FLAT, X_ALIGN, Y_ALIGN
            )
        _, _, x_at, y_at = _outer_axis(
            rest, borrow, x_at, y_at, outer_size, outer_shift, x_outer_stride, y_outer_stride,
            True, FLAT, X_ALIGN, Y_ALIGN,
        )

        move_tile(
            x_ptr, x_at, y_ptr, y_at, length, mask0, mask1 & mask2,
            x_stride0 is not None and x_stride1 is not None, y_stride0 is not None and y_stride1 is not None,
            X_SIGN, Y_SIGN, TARGET, REALIGN, BLOCK1 * BLOCK2, BLOCK0,
        )
