"""The geometry of a packed triangle, and the numbering of its tiles.

A *line* is a row or column of the triangle that lies in one piece in packed storage; a *position* counts along
it. Lines either grow (line j holds positions 0..j) or shrink (j..n-1), as GROWING says. A SKIP of 1 leaves the
diagonal out. A *strip* is the lines of one tile.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles
from tilemove.triton_kernels.common.on_chip import below, quotient
from tilemove.triton_kernels.common.tiles import as_index, div_mod, tiles_along


def number_tiles(args: Arguments, positions: int, lines: int, matrices: int) -> Arguments:
    """The heuristics that follow from a block shape. Unpacking tiles the WHOLE matrix, since it writes zeros too."""
    n, whole = args["n"], args["MODE"] == "unpack"
    if n <= lines:
        slots = cdiv(n, positions)
    elif whole:
        slots = 2 * cdiv(n, positions)
    else:
        slots = cdiv((cdiv(n, lines) + 1) * lines, positions) + (lines != positions)
    pairs = cdiv(n, 2 * lines)
    return {
        "POSITIONS": positions, "LINES": lines, "MATRICES": matrices, "WHOLE": whole, "slots": slots, "pairs": pairs,
        "tiles": slots * pairs * cdiv(args["batch"] or 1, matrices) * outer_tiles(args),
    }


@triton.jit
def held(line: tl.tensor, n: tl.tensor, SKIP: tl.constexpr, TILE: tl.constexpr) -> tuple:
    """The range of positions that a line holds."""
    if TILE.value.GROWING:
        low, high = 0, line + (1 - SKIP)
    else:
        low, high = line + SKIP, n
    return low, high


@triton.jit
def holds(line: tl.tensor, position: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """All bits set where the triangle holds the entry, and none elsewhere."""
    return below(TILE.value.SKIP - 1, line - position if TILE.value.GROWING else position - line)


@triton.jit
def mirrored_inside(line: tl.tensor, position: tl.tensor, TILE: tl.constexpr) -> tuple:
    """The line and position of an entry or of its mirror image, whichever lies on the triangle's side."""
    nearer, farther = tl.minimum(line, position), tl.maximum(line, position)
    return (farther if TILE.value.GROWING else nearer), (nearer if TILE.value.GROWING else farther)


@triton.jit
def packed_origin(line: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """The packed index at which position 0 of a line is, or would be."""
    SKIP: tl.constexpr = TILE.value.SKIP
    if TILE.value.GROWING:
        origin = line * (line + (1 - 2 * SKIP)) >> 1
    else:
        origin = (line * (n - line + n - (1 + 2 * SKIP)) >> 1) - SKIP
    return origin


@triton.jit
def packed_place(entry: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> tuple:
    """The line and position of each packed entry, for sides of up to 128, or 64 on a GPU."""
    SKIP: tl.constexpr = TILE.value.SKIP
    if not TILE.value.GROWING:  # they grow from the end
        entry = (n * (n + (1 - 2 * SKIP)) >> 1) - 1 - entry
    # The entry lies on the k-th shortest line if 2k + 1 is the greatest odd root of this.
    square, root = 8 * entry + 1, entry * 0 + 1
    if TILE.value.TARGET.has_warps:
        levels: tl.constexpr = 6
    else:  # only as many as the side has bits
        levels = 0
        for level in tl.static_range(7):
            levels += (n > 1 << level).to(tl.int32)
    for done in range(levels):
        bit = 1 << levels - done
        probe = root + bit
        root = probe - (below(square, probe * probe) & bit)
    shorter, along = root >> 1, square - root * root >> 3
    if TILE.value.GROWING:
        line, position = shorter + SKIP, along
    else:
        line, position = n - (1 + SKIP) - shorter, n - 1 - along
    return line, position


@triton.jit
def packed_source(entry: tl.tensor, n: tl.tensor, per_side: tl.tensor, TILE: tl.constexpr) -> tuple:
    """For each entry of a dense matrix, the packed entry that it gets, and the mask of `holds`.

    Its lines lie ALONG_MEMORY or across it. `per_side` is the reciprocal of n.
    """
    line = quotient(entry, per_side)
    position = entry - line * n
    if not TILE.value.ALONG_MEMORY:
        line, position = position, line
    if TILE.value.MODE == "unpack_symmetric":
        line, position = mirrored_inside(line, position, TILE)
    inside = holds(line, position, TILE)
    return (packed_origin(line, n, TILE) + position) & inside, inside


@triton.jit
def strip_range(strip: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> tuple:
    low, high = strip * 0, strip * 0 + n
    if not TILE.value.WHOLE:
        if TILE.value.GROWING:
            high = tl.minimum((strip + 1) * TILE.value.LINES, n)
        else:
            low = strip * TILE.value.LINES
    return low, high


@triton.jit
def locate_tile(tile: tl.tensor, n: tl.tensor, slots: tl.tensor, pairs: tl.tensor, TILE: tl.constexpr) -> tuple:
    """Take the triangle off the tile number; gives the rest, the strip, the first position, and if the tile exists.

    The k-th strip from each end form a pair. All pairs are equally wide, so `slots` tiles cover any of them:
    the work is even, and a tile number is decoded with no square root.
    """
    rest, slot = div_mod(as_index(tile, TILE.value.WIDE), slots)
    rest, near = div_mod(rest, pairs)
    near_low, near_high = strip_range(near, n, TILE)
    near_slots = tiles_along(near_high - near_low, TILE.value.POSITIONS)
    is_near = slot < near_slots
    strip = tl.where(is_near, near, tiles_along(n, TILE.value.LINES) - 1 - near)
    low, high = strip_range(strip, n, TILE)
    first = low + tl.where(is_near, slot, slot - near_slots) * TILE.value.POSITIONS
    return rest, strip, first, (first < high) & (is_near | (strip != near))
