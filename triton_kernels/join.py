"""The kernel of `cat`, `stack` and `split`: up to eight strided copies between pieces and their places in a whole."""

import math

import triton
import triton.language as tl

from tilemove.triton_kernels.common import strided_copy
from tilemove.triton_kernels.common.blocks import PIECES, Arguments, cdiv, outer_tiles
from tilemove.triton_kernels.common.gathered_pieces import (
    gather_piece,
    lane_indices,
    load_piece,
    piece_places,
    row_tiles,
    row_words,
    store_rows,
    take_rows,
    together,
)
from tilemove.triton_kernels.common.on_chip import below, clamp, gather
from tilemove.triton_kernels.common.strided_copy import copy_box, copy_tile
from tilemove.triton_kernels.common.targets import ASCEND
from tilemove.triton_kernels.common.tiles import as_index, div_mod, offset, own_tiles, tiles_along
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised

CONFIGS = [Config(ASCEND, 65536, ON_CHIP=True), *strided_copy.CONFIGS]


def _typical_piece(args: Arguments) -> Arguments:
    """As `copy_tile` takes it. All pieces share one tile: it suits their mean length, and a strided one's strides."""
    lengths = [length for piece in PIECES if (length := args[f"{piece}_length"])]
    k = next((k for k in range(len(lengths)) if not args["UNITS"] >> 2 * k & 1), 0)
    own, other = "yx" if args["SPLITS"] else "xy"
    typical = {"y_ptr": args["whole_ptr"], f"size{args['JOINED']}": cdiv(sum(lengths), len(lengths))}
    for axis in range(3):
        is_unit = axis < 2 and args["UNITS"] >> 2 * k + axis & 1
        typical[f"{own}_stride{axis}"] = None if is_unit else args[f"{PIECES[k]}{axis}"]
        typical[f"{other}_stride{axis}"] = args[f"whole{axis}"]
    return {**args, **typical}


def _tiling(args: Arguments) -> Arguments:
    joined = args["JOINED"]
    if args.get("ON_CHIP"):
        return {"tiles": args["cores"], "INTERLEAVED": joined < args["ROW_AXES"] and not args["SPLITS"]}
    tile = copy_tile(_typical_piece(args))
    blocks = [tile["BLOCK0"], tile["BLOCK1"], tile["BLOCK2"], 1]
    across = math.prod(cdiv(args[f"size{axis}"] or 1, blocks[axis]) for axis in range(3) if axis != joined)
    across *= outer_tiles({**args, "outer_size": None} if joined == 3 else args)
    tiles = across * sum(cdiv(args[f"{piece}_length"] or 0, blocks[joined]) for piece in PIECES)
    return tile | {"ON_CHIP": False, "INTERLEAVED": False, "STEP": blocks[joined], "across": across, "tiles": tiles}


@triton.jit
def _nth(
    K: tl.constexpr, a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor, e: tl.tensor, f: tl.tensor, g: tl.tensor,
    h: tl.tensor,
) -> tl.tensor:
    """Triton-Ascend takes no tuples, and cannot choose between pointers at run time."""
    return (a if K == 0 else b if K == 1 else c if K == 2 else d) if K < 4 else (
        e if K == 4 else f if K == 5 else g if K == 6 else h
    )


@triton.jit
def _copy_piece(
    first: tl.tensor, count: tl.tensor, rows: tl.tensor,
    size0: tl.tensor, size1: tl.tensor, size2: tl.tensor, outer_size: tl.tensor,
    x_ptr: tl.tensor, x_at: tl.tensor, x0: tl.tensor, x1: tl.tensor, x2: tl.tensor, x_outer: tl.tensor,
    y_ptr: tl.tensor, y_at: tl.tensor, y0: tl.tensor, y1: tl.tensor, y2: tl.tensor, y_outer: tl.tensor,
    K: tl.constexpr, TILE: tl.constexpr,
) -> None:
    """Copy this program's share of piece K, whose `count` tiles start at the launch's tile `first`."""
    if TILE.value.TARGET.loops_over_tiles:  # dealt in turn, since one piece's tiles may be fuller than another's
        cores = tl.num_programs(0)
        own = tl.program_id(0) - div_mod(first, cores)[1]
        own += tl.where(own < 0, cores, 0)
        if TILE.value.ON_CHIP:
            if own < count:
                gather_piece(
                    own, count, rows, size0, size1, size2, outer_size,
                    x_ptr + x_at, x0, x1, x2, x_outer, y_ptr + y_at, y1, y2, y_outer, K, TILE,
                )
        else:
            for tile in range(own, count, cores):
                copy_box(
                    tile, size0, size1, size2, None, outer_size,
                    x_ptr, x_at, x0, x1, x2, None, x_outer, y_ptr, y_at, y0, y1, y2, None, y_outer, K, TILE,
                )
    else:
        tile = tl.program_id(0) - first
        if (tile >= 0) & (tile < count):
            copy_box(
                tile, size0, size1, size2, None, outer_size,
                x_ptr, x_at, x0, x1, x2, None, x_outer, y_ptr, y_at, y0, y1, y2, None, y_outer, K, TILE,
            )


@autotune(CONFIGS, key=["layout"])
@heuristics(_tiling)
@unspecialised
def join(
    whole_ptr: tl.tensor, whole_offset: tl.tensor,
    whole0: tl.tensor, whole1: tl.tensor, whole2: tl.tensor, whole_outer: tl.tensor,
    size0: tl.tensor, size1: tl.tensor, size2: tl.tensor, outer_size: tl.tensor,
    a_ptr: tl.tensor, a_length: tl.tensor, a0: tl.tensor, a1: tl.tensor, a2: tl.tensor, a_outer: tl.tensor,
    b_ptr: tl.tensor, b_length: tl.tensor, b0: tl.tensor, b1: tl.tensor, b2: tl.tensor, b_outer: tl.tensor,
    c_ptr: tl.tensor, c_length: tl.tensor, c0: tl.tensor, c1: tl.tensor, c2: tl.tensor, c_outer: tl.tensor,
    d_ptr: tl.tensor, d_length: tl.tensor, d0: tl.tensor, d1: tl.tensor, d2: tl.tensor, d_outer: tl.tensor,
    e_ptr: tl.tensor, e_length: tl.tensor, e0: tl.tensor, e1: tl.tensor, e2: tl.tensor, e_outer: tl.tensor,
    f_ptr: tl.tensor, f_length: tl.tensor, f0: tl.tensor, f1: tl.tensor, f2: tl.tensor, f_outer: tl.tensor,
    g_ptr: tl.tensor, g_length: tl.tensor, g0: tl.tensor, g1: tl.tensor, g2: tl.tensor, g_outer: tl.tensor,
    h_ptr: tl.tensor, h_length: tl.tensor, h0: tl.tensor, h1: tl.tensor, h2: tl.tensor, h_outer: tl.tensor,
    tile_rows: tl.tensor, across: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Copy the pieces a, b, ... into the whole, one after another along axis JOINED; or if it SPLITS, out of it.

    `a0`, `a1`, `a2` and `a_outer` are a's strides, and `a_length` is its size along JOINED, where 3 is the outer axis.
    The first PIECES are given, of which the spare ones have no length. UNITS has two bits for each, which say that its
    stride along axis 0, or 1, is 1. A piece has `across` tiles for each STEP of its length.
    """
    JOINED: tl.constexpr = TILE.value.JOINED
    if TILE.value.INTERLEAVED:  # Ascend: short rows are put together on chip, and stored as one run
        lane0, lane1, lane2 = lane_indices(size0, size1, TILE)
        for K in tl.static_range(TILE.value.PIECES):
            x0, x1 = _nth(K, a0, b0, c0, d0, e0, f0, g0, h0), _nth(K, a1, b1, c1, d1, e1, f1, g1, h1)
            x2 = _nth(K, a2, b2, c2, d2, e2, f2, g2, h2)
            places = piece_places(lane0, lane1, lane2, x0, x1, x2, K, TILE) + K * TILE.value.HELD
            if K == 0:
                pattern = places
            else:  # a lane that lies before this piece keeps its place
                pattern = places + (below(lane0 if JOINED == 0 else lane1, 0) & pattern - places)
            length = _nth(K, a_length, b_length, c_length, d_length, e_length, f_length, g_length, h_length)
            lane0, lane1 = lane0 - length if JOINED == 0 else lane0, lane1 - length if JOINED == 1 else lane1
        pattern = clamp(pattern, TILE.value.PIECES * TILE.value.HELD - 1)
        first_tile, last_tile = own_tiles(row_tiles(size1, size2, outer_size, tile_rows, TILE), True)
        for tile in range(first_tile, last_tile):
            i1, i2, i3, height = take_rows(tile, size1, size2, outer_size, tile_rows, TILE)
            for K in tl.static_range(TILE.value.PIECES):
                x0, x1 = _nth(K, a0, b0, c0, d0, e0, f0, g0, h0), _nth(K, a1, b1, c1, d1, e1, f1, g1, h1)
                x2 = _nth(K, a2, b2, c2, d2, e2, f2, g2, h2)
                x_outer = _nth(K, a_outer, b_outer, c_outer, d_outer, e_outer, f_outer, g_outer, h_outer)
                x = _nth(K, a_ptr, b_ptr, c_ptr, d_ptr, e_ptr, f_ptr, g_ptr, h_ptr) + (i1 * x1 + i2 * x2 + i3 * x_outer)
                length = _nth(K, a_length, b_length, c_length, d_length, e_length, f_length, g_length, h_length)
                n0, n1 = length if JOINED == 0 else size0, length if JOINED == 1 else size1
                held = load_piece(x, n0, n1, height, x0, x1, x2, K, TILE)
                if K % 2 == 0:  # only equal lengths can be put together
                    one = held
                elif K % 4 == 1:
                    two = together(one, held)
                elif K == 3:
                    four = together(two, together(one, held))
                else:
                    eight = together(four, together(two, together(one, held)))
            held = two if TILE.value.PIECES == 2 else four if TILE.value.PIECES == 4 else eight
            y = whole_ptr + (whole_offset + offset(i1, whole1) + offset(i2, whole2) + offset(i3, whole_outer))
            store_rows(y, whole1, whole2, gather(held, pattern, TILE), row_words(size0, size1, TILE), height, TILE)
    else:
        at, first = as_index(whole_offset, TILE.value.WIDE), as_index(tiles * 0, TILE.value.WIDE)
        for K in tl.static_range(TILE.value.PIECES):
            pointer = _nth(K, a_ptr, b_ptr, c_ptr, d_ptr, e_ptr, f_ptr, g_ptr, h_ptr)
            length = _nth(K, a_length, b_length, c_length, d_length, e_length, f_length, g_length, h_length)
            length = as_index(length, TILE.value.WIDE)
            stride0 = None if TILE.value.UNITS >> 2 * K & 1 else _nth(K, a0, b0, c0, d0, e0, f0, g0, h0)
            stride1 = None if TILE.value.UNITS >> 2 * K & 2 else _nth(K, a1, b1, c1, d1, e1, f1, g1, h1)
            stride2 = _nth(K, a2, b2, c2, d2, e2, f2, g2, h2)
            outer = _nth(K, a_outer, b_outer, c_outer, d_outer, e_outer, f_outer, g_outer, h_outer)
            n0, n1 = length if JOINED == 0 else size0, length if JOINED == 1 else size1
            n2, n3 = length if JOINED == 2 else size2, length if JOINED == 3 else outer_size
            if TILE.value.ON_CHIP:
                rows = tl.minimum(TILE.value.ELEMENTS // tl.maximum(row_words(n0, n1, TILE), 1), tile_rows)
                count = tl.where(length > 0, row_tiles(n1, n2, n3, rows, TILE), 0)
            else:
                rows, count = 0, across * tiles_along(length, TILE.value.STEP)
            if TILE.value.SPLITS:
                _copy_piece(
                    first, count, rows, n0, n1, n2, n3, whole_ptr, at, whole0, whole1, whole2, whole_outer,
                    pointer, at * 0, stride0, stride1, stride2, outer, K, TILE,
                )
            else:
                _copy_piece(
                    first, count, rows, n0, n1, n2, n3, pointer, at * 0, stride0, stride1, stride2, outer,
                    whole_ptr, at, whole0, whole1, whole2, whole_outer, K, TILE,
                )
            first += count
            at += offset(
                length, whole0 if JOINED == 0 else whole1 if JOINED == 1 else whole2 if JOINED == 2 else whole_outer
            )
