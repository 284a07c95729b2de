"""The kernel of `pad`, and of the gradients of slices whose steps are 1."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles, padded_tiles
from tilemove.triton_kernels.common.strided_copy import CONFIGS, copy_tile, move_tile
from tilemove.triton_kernels.common.tiles import (
    as_index,
    div_mod,
    indices,
    multiple,
    offset,
    own_tiles,
    packed_axis,
    packed_kept,
    take_axis,
    take_part,
    tile_axis,
)
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import fill_words


def _tiling(args: Arguments) -> Arguments:
    tile, tiles = copy_tile(args), outer_tiles(args) * (args["size3"] or 1)
    for axis in range(3):
        size, kept, block = args[f"size{axis}"] or 1, args[f"kept{axis}"], tile[f"BLOCK{axis}"]
        is_cut = kept is not None and args["TARGET"].box_masks_only
        tiles *= padded_tiles(size, args[f"start{axis}"], kept, block) if is_cut else cdiv(size, block)
    return tile | {"tiles": tiles}


@triton.jit
def _padded_axis(
    rest: tl.tensor, inside: tl.tensor, size: tl.tensor, start: tl.tensor, kept: tl.tensor, x_stride: tl.tensor,
    BLOCK: tl.constexpr, DIM: tl.constexpr, LAST: tl.constexpr, ALIGN: tl.constexpr, TILE: tl.constexpr,
) -> tuple:
    """Take an axis off the tile number; gives the rest, `inside`, the indices in x and in y, the length and mask."""
    LOOPS: tl.constexpr = TILE.value.TARGET.loops_over_tiles
    SOURCES: tl.constexpr = 1 if TILE.value.TRANSPOSED else BLOCK
    if kept is None:
        rest, first, length, mask = take_axis(rest, size, BLOCK, DIM, LAST, ALIGN, LOOPS)
        source = indices(first, SOURCES, DIM)
    elif TILE.value.TARGET.box_masks_only:  # a tile is copied or filled whole
        rest, is_kept, number, origin, extent = take_part(rest, size, start, kept, BLOCK, LAST)
        first, length, mask = tile_axis(number, extent, BLOCK, DIM, LOOPS)
        source, first, inside = indices(first, SOURCES, DIM), origin + first, inside & is_kept
    else:
        X_ALIGN: tl.constexpr = TILE.value.X_ALIGN if x_stride is None and DIM < 2 else 1
        rest, first, length, mask = take_axis(rest, size, BLOCK, DIM, LAST, ALIGN, LOOPS)
        source = indices(first - multiple(start, X_ALIGN), BLOCK, DIM)
        inside = inside & (source >= 0) & (source < multiple(kept, X_ALIGN))
    return rest, inside, source, indices(first, BLOCK, DIM), length, mask


@triton.jit
def _outer_axis(
    rest: tl.tensor, inside: tl.tensor, x_at: tl.tensor, y_at: tl.tensor, size: tl.tensor, start: tl.tensor,
    kept: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor, LAST: tl.constexpr, TILE: tl.constexpr,
) -> tuple:
    """Take an axis outside the tile off the tile number, and add its offsets."""
    if size is not None:
        rest, index = div_mod(rest, size, LAST)
        y_at = y_at + offset(index, y_stride, TILE.value.Y_ALIGN)
        if kept is not None:
            index = index - start
            inside = inside & ((index >= 0) & (index < kept))
        x_at = x_at + offset(index, x_stride, TILE.value.X_ALIGN)
    return rest, inside, x_at, y_at


@autotune(CONFIGS, key=["layout"])
@heuristics(_tiling)
@unspecialised
def pad(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor,
    size0: tl.tensor, start0: tl.tensor, kept0: tl.tensor, x_stride0: tl.tensor, y_stride0: tl.tensor,
    size1: tl.tensor, start1: tl.tensor, kept1: tl.tensor, x_stride1: tl.tensor, y_stride1: tl.tensor,
    size2: tl.tensor, start2: tl.tensor, kept2: tl.tensor, x_stride2: tl.tensor, y_stride2: tl.tensor,
    size3: tl.tensor, start3: tl.tensor, kept3: tl.tensor, x_stride3: tl.tensor, y_stride3: tl.tensor,
    outer_size: tl.tensor, outer_start: tl.tensor, outer_kept: tl.tensor,
    x_outer_stride: tl.tensor, y_outer_stride: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[i0, i1, ...] = x[i0 - start0, i1 - start1, ...] where each of those is in [0, kept), and otherwise FILL.

    An axis with no margins has no `start` and no `kept`. With no x, all is FILL.
    """
    X_ALIGN: tl.constexpr = TILE.value.X_ALIGN
    Y_ALIGN: tl.constexpr = TILE.value.Y_ALIGN
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        rest, inside = as_index(tile, TILE.value.WIDE), tl.full((), 1, tl.int1)
        rest, inside, x0, y0, length, mask0 = _padded_axis(
            rest, inside, size0, start0, kept0, x_stride0, TILE.value.BLOCK0, 0, size1 is None, TILE.value.ALIGN0, TILE
        )
        rest, inside, x1, y1, height, mask1 = _padded_axis(
            rest, inside, size1, start1, kept1, x_stride1, TILE.value.BLOCK1, 1, size2 is None, TILE.value.ALIGN1, TILE
        )
        rest, inside, x2, y2, _, mask2 = _padded_axis(
            rest, inside, size2, start2, kept2, x_stride2, TILE.value.BLOCK2, 2, size3 is None, 1, TILE
        )
        x_at = multiple(x_offset, X_ALIGN) + offset(x0, x_stride0, X_ALIGN)
        x_at = x_at + offset(x1, x_stride1, X_ALIGN) + offset(x2, x_stride2, X_ALIGN)
        y_at = offset(y0, y_stride0, Y_ALIGN) + offset(y1, y_stride1, Y_ALIGN) + offset(y2, y_stride2, Y_ALIGN)
        rest, inside, x_at, y_at = _outer_axis(
            rest, inside, x_at, y_at, size3, start3, kept3, x_stride3, y_stride3, outer_size is None, TILE
        )
        for axis in tl.static_range(TILE.value.MORE_AXES % 256):
            size, x_stride, y_stride, start = packed_axis(axis, TILE)
            rest, inside, x_at, y_at = _outer_axis(
                rest, inside, x_at, y_at, size, start, packed_kept(axis, TILE), x_stride, y_stride, False, TILE
            )
        _, inside, x_at, y_at = _outer_axis(
            rest, inside, x_at, y_at, outer_size, outer_start, outer_kept, x_outer_stride, y_outer_stride, True, TILE
        )

        fill, mask = tl.broadcast(fill_words(y0.to(tl.int32), y_ptr, TILE), y_at)[0], mask0 & (mask1 & mask2)
        if x_ptr is None:
            tl.store(y_ptr + y_at, fill, mask)
        elif TILE.value.TARGET.box_masks_only:
            if inside:
                move_tile(x_ptr, x_at, y_ptr, y_at, length, height, x_stride0, mask0, mask1 & mask2, TILE)
            else:
                tl.store(y_ptr + y_at, fill, mask)
        else:
            tl.store(y_ptr + y_at, tl.load(x_ptr + x_at, mask & inside, fill), mask)
