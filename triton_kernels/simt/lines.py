"""The geometry of a packed triangle.

A *line* is a row or column of the triangle that lies in one piece in packed storage, and a *position* counts along it.
Lines are either GROWING (line j holds positions 0..j) or shrinking (j..n-1). A SKIP of 1 leaves the diagonal out.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.sizes import cdiv, power_of_two
from tilemove.triton_kernels.tuning import Arguments

CONFIGS = [triton.Config({"LINES": 2048 // n, "POSITIONS": n}) for n in (512, 256, 128, 64, 32)]
CONFIGS += [triton.Config({"LINES": n, "POSITIONS": n}) for n in (32, 16, 4)]
SMALL_CONFIGS = [
    triton.Config({"MATRICES": words // n, "ENTRIES": n}, num_warps=warps)
    for n, words, warps in ((128, 2048, 4), (256, 4096, 8), (64, 1024, 2), *((n, 2048, 4) for n in (32, 16, 8, 4)))
]


def suited_tile(args: Arguments) -> dict[str, int]:
    """Long where a line is contiguous in the matrix, and nearly square where the tile is transposed."""
    n, is_transposed = args["n"], args["TRANSPOSED"] or args.get("SYMMETRIC") or args.get("FLOAT")
    positions = 4 if n <= 4 else 16 if n <= 16 else 32 if n <= 128 else 64 if is_transposed or n <= 1024 else 128
    return {"POSITIONS": positions, "LINES": positions if n <= 128 else 2048 // positions}


def suited_small_tile(args: Arguments) -> dict[str, int]:
    if args["entries"] <= (32 if args["DOWN"] else 64):
        return {"ENTRIES": max(power_of_two(args["entries"]), 4)}
    return {"ENTRIES": 32 if args["DOWN"] else 128}


def count_tiles(n: int, lines: int, positions: int) -> int:
    """Return the programs that `own_tile` needs for one triangle."""
    strips = cdiv(n, lines)
    return (cdiv((strips + 1) * lines, positions) + (lines != positions)) * cdiv(strips, 2)


@triton.jit
def holds(line: tl.tensor, position: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tl.tensor:
    return (line - position if GROWING else position - line) >= SKIP


@triton.jit
def packed_index(
    line: tl.tensor, position: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr,
) -> tl.tensor:
    if GROWING:
        origin = line * (line + (1 - 2 * SKIP)) >> 1
    else:
        origin = (line * (n - line + n - (1 + 2 * SKIP)) >> 1) - SKIP
    return origin + position


@triton.jit
def packed_place(entry: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tuple:
    """Return the line and position of each packed entry, for sides of up to 64."""
    if not GROWING:  # they grow from the end
        entry = (n * (n + (1 - 2 * SKIP)) >> 1) - 1 - entry
    # The entry lies on the k-th shortest line if 2k + 1 is the greatest odd root of this.
    square, root = 8 * entry + 1, entry * 0 + 1
    for bit in tl.static_range(6, 0, -1):
        probe = root + (1 << bit)
        root = tl.where(square < probe * probe, root, probe)
    shorter, along = root >> 1, square - root * root >> 3
    return (shorter + SKIP, along) if GROWING else (n - (1 + SKIP) - shorter, n - 1 - along)


@triton.jit
def own_tile(
    n: tl.tensor, GROWING: tl.constexpr, INDEX: tl.constexpr, LINES: tl.constexpr, POSITIONS: tl.constexpr,
) -> tuple:
    """Return this program's place in the batch, its first line and position, and whether it has a tile at all.

    The k-th strip of LINES lines from each end form a pair. All pairs are equally wide, so the grid is a rectangle
    that covers just the triangle, and no square root is needed to find a tile.
    """
    program, strips = tl.program_id(0).to(INDEX), tl.cdiv(n, LINES)
    slots = tl.cdiv((strips + 1) * LINES, POSITIONS) + (LINES != POSITIONS)
    slot, near, rest = program % slots, program // slots % ((strips + 1) // 2), program // slots // ((strips + 1) // 2)
    near_slots = tl.cdiv(tl.minimum((near + 1) * LINES, n) if GROWING else n - near * LINES, POSITIONS)
    is_near = slot < near_slots
    strip = tl.where(is_near, near, strips - 1 - near)
    first = tl.where(is_near, slot, slot - near_slots) * POSITIONS + (0 if GROWING else strip * LINES)
    end = tl.minimum((strip + 1) * LINES, n) if GROWING else n
    return rest, strip * LINES, first, (first < end) & (is_near | (strip != near))
