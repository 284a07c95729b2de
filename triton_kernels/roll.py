"""The kernel of `roll`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles
from tilemove.triton_kernels.common.strided_copy import CONFIGS, copy_tile, move_tile
from tilemove.triton_kernels.common.tiles import (
    as_index,
    div_mod,
    indices,
    multiple,
    offset,
    own_tiles,
    packed_axis,
    take_axis,
    tile_axis,
    tiles_along,
)
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import fill_words


def _tiling(args: Arguments) -> Arguments:
    tile, tiles = copy_tile(args), outer_tiles(args) * (args["size3"] or 1)
    for axis in range(3):
        size, shift, block = args[f"size{axis}"] or 1, args[f"shift{axis}"], tile[f"BLOCK{axis}"]
        if shift is not None and block > 1 and (args["TARGET"].box_masks_only or (args["REALIGN"] and axis == 0)):
            tiles *= cdiv(shift + (args["FLAT"] and axis > 0), block) + cdiv(size - shift, block)
        else:
            tiles *= cdiv(size, block)
    return tile | {"tiles": tiles}


@triton.jit
def _note_wrap(wraps: tl.tensor, wrapped: tl.tensor, DIM: tl.constexpr, TILE: tl.constexpr) -> tl.tensor:
    """`wraps` after axis DIM: what a FLAT roll borrows from the next axis or, for a FILL, a bit for each axis."""
    if TILE.value.FLAT:
        wraps = wrapped
    elif TILE.value.FILL is not None:
        wraps = wrapped.to(tl.int64 if DIM > 30 else tl.int32) << DIM | wraps
    return wraps


@triton.jit
def _source(
    index: tl.tensor, size: tl.tensor, shift: tl.tensor, wraps: tl.tensor, DIM: tl.constexpr, TILE: tl.constexpr
) -> tuple:
    """`(index - shift - borrow) % size`, and the new `wraps`."""
    if shift is not None:
        distance = shift + wraps if TILE.value.FLAT else shift
        wrapped = (index < distance).to(tl.int32)
        index, wraps = index - distance + wrapped * size, _note_wrap(wraps, wrapped, DIM, TILE)
    return index, wraps


@triton.jit
def _rolled_axis(
    rest: tl.tensor, wraps: tl.tensor, size: tl.tensor, shift: tl.tensor, x_stride: tl.tensor,
    BLOCK: tl.constexpr, DIM: tl.constexpr, LAST: tl.constexpr, ALIGN: tl.constexpr, TILE: tl.constexpr,
) -> tuple:
    """Take an axis off the tile number; gives the rest, `wraps`, the indices in x and in y, the length and mask."""
    LOOPS: tl.constexpr = TILE.value.TARGET.loops_over_tiles
    AS_RUNS: tl.constexpr = DIM == 0 and TILE.value.REALIGN
    INDICES: tl.constexpr = 1 if AS_RUNS else BLOCK
    SOURCES: tl.constexpr = 1 if TILE.value.TRANSPOSED else INDICES
    CUT_AT_WRAP: tl.constexpr = BLOCK > 1 and (AS_RUNS or TILE.value.TARGET.box_masks_only)
    if shift is None:
        rest, start, length, mask = take_axis(rest, size, BLOCK, DIM, LAST, ALIGN, LOOPS)
        source = indices(start, SOURCES, DIM)
    elif CUT_AT_WRAP:
        # A box or a run cannot wrap, so number the tiles before the wrap, then those after it.
        wrap = shift + wraps if TILE.value.FLAT else shift
        before = tiles_along(shift + (1 if TILE.value.FLAT and DIM > 0 else 0), BLOCK)  # with room for a borrow
        rest, number = div_mod(rest, before + tiles_along(size - shift, BLOCK), LAST)
        wrapped = number < before
        start, length, mask = tile_axis(
            tl.where(wrapped, number, number - before), tl.where(wrapped, wrap, size - wrap), BLOCK, DIM, LOOPS
        )
        source = indices(tl.where(wrapped, start + (size - wrap), start), SOURCES, DIM)
        start, wraps = tl.where(wrapped, start, start + wrap), _note_wrap(wraps, wrapped.to(tl.int32), DIM, TILE)
    else:
        X_ALIGN: tl.constexpr = TILE.value.X_ALIGN if x_stride is None and DIM < 2 else 1
        rest, start, length, mask = take_axis(rest, size, BLOCK, DIM, LAST, ALIGN, LOOPS)
        source, wraps = _source(
            indices(start, BLOCK, DIM), multiple(size, X_ALIGN), multiple(shift, X_ALIGN), wraps, DIM, TILE
        )
    return rest, wraps, source, indices(start, INDICES, DIM), length, mask


@triton.jit
def _outer_axis(
    rest: tl.tensor, wraps: tl.tensor, x_at: tl.tensor, y_at: tl.tensor, size: tl.tensor, shift: tl.tensor,
    x_stride: tl.tensor, y_stride: tl.tensor, DIM: tl.constexpr, LAST: tl.constexpr, TILE: tl.constexpr,
) -> tuple:
    """Take an axis outside the tile off the tile number, and add its offsets."""
    if size is not None:
        rest, index = div_mod(rest, size, LAST)
        source, wraps = _source(index, size, shift, wraps, DIM, TILE)
        x_at = x_at + offset(source, x_stride, TILE.value.X_ALIGN)
        y_at = y_at + offset(index, y_stride, TILE.value.Y_ALIGN)
    return rest, wraps, x_at, y_at


@triton.jit
def _kept_and_filled(
    wraps: tl.tensor, column: tl.tensor, length: tl.tensor, columns: tl.tensor, TILE: tl.constexpr
) -> tuple:
    """The mask `columns`, split into the elements that are copied and those that were shifted out."""
    if TILE.value.TARGET.box_masks_only:  # tiles end at the wraps, so each is kept or filled whole
        count, index = tl.where(wraps == TILE.value.KEPT, length, 0), tl.arange(0, TILE.value.BLOCK0)
        kept, filled = index < count, index < length - count
    else:
        is_kept = column * 0 + wraps == TILE.value.KEPT
        kept, filled = columns & is_kept, columns & ~is_kept
    return kept, filled


@autotune(CONFIGS, key=["layout"])
@heuristics(_tiling)
@unspecialised
def roll(
    x_ptr: tl.tensor, y_ptr: tl.tensor,
    size0: tl.tensor, shift0: tl.tensor, x_stride0: tl.tensor, y_stride0: tl.tensor,
    size1: tl.tensor, shift1: tl.tensor, x_stride1: tl.tensor, y_stride1: tl.tensor,
    size2: tl.tensor, shift2: tl.tensor, x_stride2: tl.tensor, y_stride2: tl.tensor,
    size3: tl.tensor, shift3: tl.tensor, x_stride3: tl.tensor, y_stride3: tl.tensor,
    outer_size: tl.tensor, outer_shift: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[i0, i1, ...] = x[(i0 - shift0) % size0, (i1 - shift1) % size1, ...], for shifts in [0, size).

    With FLAT, the shifts are the digits of one shift of the flattened tensor, and are subtracted as digits are: an
    index that wraps borrows from the next axis.

    With FILL, elements shifted out become FILL. A negative shift arrives as `size + shift`, so on its axis the kept
    elements are those that wrap: KEPT has a bit for each such axis, or one bit if FLAT. A KEPT of -1 keeps nothing.
    """
    X_ALIGN: tl.constexpr = TILE.value.X_ALIGN
    Y_ALIGN: tl.constexpr = TILE.value.Y_ALIGN
    MORE_AXES: tl.constexpr = TILE.value.MORE_AXES % 256
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        rest = as_index(tile, TILE.value.WIDE)
        rest, wraps, x0, y0, length, mask0 = _rolled_axis(
            rest, 0, size0, shift0, x_stride0, TILE.value.BLOCK0, 0, size1 is None, TILE.value.ALIGN0, TILE
        )
        rest, wraps, x1, y1, height, mask1 = _rolled_axis(
            rest, wraps, size1, shift1, x_stride1, TILE.value.BLOCK1, 1, size2 is None, TILE.value.ALIGN1, TILE
        )
        rest, wraps, x2, y2, _, mask2 = _rolled_axis(
            rest, wraps, size2, shift2, x_stride2, TILE.value.BLOCK2, 2, size3 is None, 1, TILE
        )

        x_at = offset(x0, x_stride0, X_ALIGN) + offset(x1, x_stride1, X_ALIGN) + offset(x2, x_stride2, X_ALIGN)
        y_at = offset(y0, y_stride0, Y_ALIGN) + offset(y1, y_stride1, Y_ALIGN) + offset(y2, y_stride2, Y_ALIGN)
        rest, wraps, x_at, y_at = _outer_axis(
            rest, wraps, x_at, y_at, size3, shift3, x_stride3, y_stride3, 3, outer_size is None, TILE
        )
        for axis in tl.static_range(MORE_AXES):
            size, x_stride, y_stride, shift = packed_axis(axis, TILE)
            rest, wraps, x_at, y_at = _outer_axis(
                rest, wraps, x_at, y_at, size, shift, x_stride, y_stride, 4 + axis, False, TILE
            )
        _, wraps, x_at, y_at = _outer_axis(
            rest, wraps, x_at, y_at, outer_size, outer_shift, x_outer_stride, y_outer_stride, 4 + MORE_AXES, True, TILE
        )

        if TILE.value.FILL is not None:
            mask0, filled = _kept_and_filled(wraps, y0, length, mask0, TILE)
            fill = fill_words(y0.to(tl.int32), y_ptr, TILE)
            tl.store(y_ptr + y_at, tl.broadcast(fill, y_at)[0], filled & (mask1 & mask2))
        move_tile(x_ptr, x_at, y_ptr, y_at, length, height, x_stride0, mask0, mask1 & mask2, TILE)
