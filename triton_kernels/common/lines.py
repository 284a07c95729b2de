"""The geometry of a packed triangle, and the numbering of its tiles.

A *line* is a row or column of the triangle that lies in one piece in packed storage; a *position* counts along
it. Lines either grow (line j holds positions 0..j) or shrink (j..n-1). A *strip* is the lines of one tile.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles
from tilemove.triton_kernels.common.picking import below
from tilemove.triton_kernels.common.tiles import peel, tiles_along


def _count_slots(args: Arguments) -> int:
    n, positions, lines = args["n"], args["BLOCK_POSITIONS"], args["BLOCK_LINES"]
    if n <= lines:
        return cdiv(n, positions)
    if args["MODE"] == "unpack":
        return 2 * cdiv(n, positions)
    return cdiv((cdiv(n, lines) + 1) * lines, positions) + (lines != positions)


def _count_tiles(args: Arguments) -> int:
    return args["slots"] * args["pairs"] * cdiv(args["batch"] or 1, args["BLOCK_MATRICES"]) * outer_tiles(args)


# The heuristics that follow a block shape.
TILE_NUMBERING = {
    "slots": _count_slots, "pairs": lambda args: cdiv(args["n"], 2 * args["BLOCK_LINES"]), "tiles": _count_tiles,
}


@triton.jit
def held(line: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tuple:
    """The range of positions that a line holds; SKIP leaves the diagonal out."""
    if GROWING:
        low, high = 0, line + (1 - SKIP)
    else:
        low, high = line + SKIP, n
    return low, high


@triton.jit
def holds(line: tl.tensor, position: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tl.tensor:
    """All bits set where the triangle holds the entry, and none elsewhere."""
    return below(SKIP - 1, line - position if GROWING else position - line)


@triton.jit
def mirrored_inside(line: tl.tensor, position: tl.tensor, GROWING: tl.constexpr) -> tuple:
    """The line and position of an entry or of its mirror image, whichever lies on the triangle's side."""
    nearer, farther = tl.minimum(line, position), tl.maximum(line, position)
    return (farther if GROWING else nearer), (nearer if GROWING else farther)


@triton.jit
def packed_origin(line: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tl.tensor:
    """The packed index at which position 0 of a line is, or would be."""
    if GROWING:
        origin = line * (line + (1 - 2 * SKIP)) >> 1
    else:
        origin = (line * (n - line + n - (1 + 2 * SKIP)) >> 1) - SKIP
    return origin


@triton.jit
def strip_range(
    strip: tl.tensor, n: tl.tensor, LINES: tl.constexpr, GROWING: tl.constexpr, WHOLE: tl.constexpr
) -> tuple:
    low, high = strip * 0, strip * 0 + n
    if not WHOLE:
        if GROWING:
            high = tl.minimum((strip + 1) * LINES, n)
        else:
            low = strip * LINES
    return low, high


@triton.jit
def place_tile(
    rest: tl.tensor, n: tl.tensor, slots: tl.tensor, pairs: tl.tensor,
    POSITIONS: tl.constexpr, LINES: tl.constexpr, GROWING: tl.constexpr, WHOLE: tl.constexpr,
) -> tuple:
    """Take the triangle off the tile number; gives the rest, the strip, the first position, and if the tile exists.

    The k-th strip from each end form a pair. All pairs are equally wide, so `slots` tiles cover any of them:
    the work is even, and a tile number is decoded with no square root.
    """
    rest, slot = peel(rest, slots, False)
    rest, near = peel(rest, pairs, False)
    near_low, near_high = strip_range(near, n, LINES, GROWING, WHOLE)
    near_slots = tiles_along(near_high - near_low, POSITIONS)
    is_near = slot < near_slots
    strip = tl.where(is_near, near, tiles_along(n, LINES) - 1 - near)
    low, high = strip_range(strip, n, LINES, GROWING, WHOLE)
    first = low + tl.where(is_near, slot, slot - near_slots) * POSITIONS
    return rest, strip, first, (first < high) & (is_near | (strip != near))
