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
from tilemove.triton_kernels.common.words import fill_words, store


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
def _noted(wraps: tl.tensor, wrapped: tl.tensor, FLAT: tl.constexpr, BIT: tl.constexpr) -> tl.tensor:
    """`wraps` after one more axis: what a FLAT roll borrows from the next, or else a BIT for each, if that is given."""
    if FLAT:
        wraps = wrapped
    elif BIT is not None:
        wraps = wrapped.to(tl.int64 if BIT > 30 else tl.int32) << BIT | wraps
    return wraps


@triton.jit
def _source(
    index: tl.tensor, size: tl.tensor, shift: tl.tensor, wraps: tl.tensor, FLAT: tl.constexpr, BIT: tl.constexpr
) -> tuple:
    """`(index - shift - borrow) % size`, and the new `wraps`."""
    if shift is not None:
        distance = shift + wraps if FLAT else shift
        wrapped = (index < distance).to(tl.int32)
        index, wraps = index - distance + wrapped * size, _noted(wraps, wrapped, FLAT, BIT)
    return index, wraps


@triton.jit
def _rolled_axis(
    rest: tl.tensor, wraps: tl.tensor, size: tl.tensor, shift: tl.tensor,
    BLOCK: tl.constexpr, DIM: tl.constexpr, LAST: tl.constexpr, SIZE_ALIGN: tl.constexpr, SHIFT_ALIGN: tl.constexpr,
    FLAT: tl.constexpr, FILLS: tl.constexpr, TARGET: tl.constexpr, REALIGN: tl.constexpr,
) -> tuple:
    """Take an axis off the tile number; gives the rest, `wraps`, the indices in x and in y, the length and mask."""
    LOOPS: tl.constexpr = TARGET.value.loops_over_tiles
    LANES: tl.constexpr = 1 if REALIGN else BLOCK
    CUT_AT_WRAP: tl.constexpr = BLOCK > 1 and (REALIGN or TARGET.value.box_masks_only)
    BIT: tl.constexpr = DIM if FILLS else None
    if shift is None:
        rest, start, length, mask = take_axis(rest, size, BLOCK, DIM, LAST, SIZE_ALIGN, LOOPS)
        source = indices(start, LANES, DIM)
    elif CUT_AT_WRAP:
        # A box or a run cannot wrap, so number the tiles before the wrap, then those after it.
        wrap = shift + wraps if FLAT else shift
        before = tiles_along(shift + (1 if FLAT and DIM > 0 else 0), BLOCK)  # with room for a borrow
        rest, number = peel(rest, before + tiles_along(size - shift, BLOCK), LAST)
        wrapped = number < before
        start, length, mask = tile_axis(
            tl.where(wrapped, number, number - before), tl.where(wrapped, wrap, size - wrap), BLOCK, DIM, LOOPS
        )
        source = indices(tl.where(wrapped, start + (size - wrap), start), LANES, DIM)
        start, wraps = tl.where(wrapped, start, start + wrap), _noted(wraps, wrapped.to(tl.int32), FLAT, BIT)
    else:
        rest, start, length, mask = take_axis(rest, size, BLOCK, DIM, LAST, SIZE_ALIGN, LOOPS)
        source, wraps = _source(
            indices(start, BLOCK, DIM), multiple(size, SHIFT_ALIGN), multiple(shift, SHIFT_ALIGN), wraps, FLAT, BIT
        )
    return rest, wraps, source, indices(start, LANES, DIM), length, mask


@triton.jit
def _outer_axis(
    rest: tl.tensor, wraps: tl.tensor, x_at: tl.tensor, y_at: tl.tensor,
    size: tl.tensor, shift: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor, DIM: tl.constexpr,
    LAST: tl.constexpr, FLAT: tl.constexpr, FILLS: tl.constexpr, X_ALIGN: tl.constexpr, Y_ALIGN: tl.constexpr,
) -> tuple:
    """Take an axis outside the tile off the tile number, and add its offsets."""
    if size is not None:
        rest, index = peel(rest, size, LAST)
        source, wraps = _source(index, size, shift, wraps, FLAT, DIM if FILLS else None)
        x_at, y_at = x_at + offset(source, x_stride, X_ALIGN), y_at + offset(index, y_stride, Y_ALIGN)
    return rest, wraps, x_at, y_at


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
    MORE_AXES: tl.constexpr, FLAT: tl.constexpr, FILL: tl.constexpr, FILL_WORDS: tl.constexpr, KEPT: tl.constexpr,
    X_ALIGN: tl.constexpr, Y_ALIGN: tl.constexpr, X_SIGN: tl.constexpr, Y_SIGN: tl.constexpr, WIDE: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr, REALIGN: tl.constexpr,
    BLOCK0: tl.constexpr, BLOCK1: tl.constexpr, BLOCK2: tl.constexpr, tiles: tl.tensor,
) -> None:
    """y[i0, i1, ...] = x[(i0 - shift0) % size0, (i1 - shift1) % size1, ...], for shifts in [0, size).

    With FLAT, the shifts are the digits of one shift of the flattened tensor, and are subtracted as digits are: an
    index that wraps borrows from the next axis.

    With FILL, a word is kept only if KEPT has a bit for just the axes on which it wraps, which are those whose shifts
    stand for negative ones. For FLAT there is one bit, and -1 keeps nothing. Others become FILL, as in `fill_words`.
    """
    FILLS: tl.constexpr = FILL is not None
    X_ALIGN0: tl.constexpr = X_ALIGN if x_stride0 is None else 1
    X_ALIGN1: tl.constexpr = X_ALIGN if x_stride1 is None else 1
    ALIGN0: tl.constexpr = Y_ALIGN if y_stride0 is None and Y_ALIGN > 1 else X_ALIGN0
    ALIGN1: tl.constexpr = Y_ALIGN if y_stride1 is None and Y_ALIGN > 1 else X_ALIGN1
    first_tile, last_tile = own_tiles(tiles, TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        rest, wraps, x0, y0, length, mask0 = _rolled_axis(
            as_index(tile, WIDE), 0, size0, shift0, BLOCK0, 0, size1 is None, ALIGN0, X_ALIGN0,
            FLAT, FILLS, TARGET, REALIGN,
        )
        rest, wraps, x1, y1, _, mask1 = _rolled_axis(
            rest, wraps, size1, shift1, BLOCK1, 1, size2 is None, ALIGN1, X_ALIGN1, FLAT, FILLS, TARGET, False
        )
        rest, wraps, x2, y2, _, mask2 = _rolled_axis(
            rest, wraps, size2, shift2, BLOCK2, 2, size3 is None, 1, 1, FLAT, FILLS, TARGET, False
        )

        x_at = offset(x0, x_stride0, X_ALIGN) + offset(x1, x_stride1, X_ALIGN) + offset(x2, x_stride2, X_ALIGN)
        y_at = offset(y0, y_stride0, Y_ALIGN) + offset(y1, y_stride1, Y_ALIGN) + offset(y2, y_stride2, Y_ALIGN)
        rest, wraps, x_at, y_at = _outer_axis(
            rest, wraps, x_at, y_at, size3, shift3, x_stride3, y_stride3, 3, outer_size is None,
            FLAT, FILLS, X_ALIGN, Y_ALIGN,
        )
        for axis in tl.static_range(MORE_AXES % 256):
            size, x_stride, y_stride, shift = packed_axis(MORE_AXES, axis, WIDE)
            rest, wraps, x_at, y_at = _outer_axis(
                rest, wraps, x_at, y_at, size, shift, x_stride, y_stride, 4 + axis, False, FLAT, FILLS, X_ALIGN, Y_ALIGN
            )
        _, wraps, x_at, y_at = _outer_axis(
            rest, wraps, x_at, y_at, outer_size, outer_shift, x_outer_stride, y_outer_stride, 4 + MORE_AXES % 256, True,
            FLAT, FILLS, X_ALIGN, Y_ALIGN,
        )

        if FILLS:
            if TARGET.value.box_masks_only:  # a tile is kept or filled whole
                kept = tl.where(wraps == KEPT, length, 0)
                filled, mask0 = tl.arange(0, BLOCK0) < length - kept, tl.arange(0, BLOCK0) < kept
            else:
                kept = y0 * 0 + wraps == KEPT
                filled, mask0 = mask0 & ~kept, mask0 & kept
            fill = fill_words(y0.to(tl.int32), FILL, FILL_WORDS, y_ptr)
            store(y_ptr, y_at, tl.broadcast(fill, y_at)[0], filled & (mask1 & mask2), Y_SIGN)
        move_tile(
            x_ptr, x_at, y_ptr, y_at, length, mask0, mask1 & mask2,
            x_stride0 is not None and x_stride1 is not None, y_stride0 is not None and y_stride1 is not None,
            X_SIGN, Y_SIGN, TARGET, REALIGN, BLOCK1 * BLOCK2, BLOCK0,
        )
