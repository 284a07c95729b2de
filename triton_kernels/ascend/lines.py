"""The geometry of a packed triangle, and the numbering of its tiles.

A *line* is a row or column of the triangle that lies in one piece in packed storage, and a *position* counts along it.
Lines are either GROWING (line j holds positions 0..j) or shrinking (j..n-1). A SKIP of 1 leaves the diagonal out.
A *strip* is the lines of one tile.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    count_outer,
    count_tiles,
    div_mod,
    offset,
    suited_row,
    take_more,
    take_tile,
    tiles_of,
)
from tilemove.triton_kernels.sizes import word_bytes
from tilemove.triton_kernels.tuning import Arguments

LINE_CONFIGS = [config for nbytes in (65536, 32768, 16384) for config in tiles_of(nbytes, [64 << n for n in range(9)])]


def suited_lines(args: Arguments, buffered: int) -> dict[str, int]:
    """Return a tile of one line of many matrices, of which the buffer holds so many at once."""
    is_strided = args["position_stride"] is not None or args["packed_stride"] is not None
    word = 32 if is_strided or args.get("FLOAT") or args.get("SYMMETRIC") else word_bytes(args["y_ptr"])
    columns = max(suited_row(args["n"] * word, args["size_class"], 16384), 64)
    return {"COLUMNS": columns, "ROWS": 65536 // buffered // columns}


@triton.jit
def held(line: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tuple:
    """Return the range of positions that a line holds."""
    if GROWING:
        low, high = line * 0, line + (1 - SKIP)
    else:
        low, high = line + SKIP, line * 0 + n
    return low, high


@triton.jit
def within(first: tl.tensor, low: tl.tensor, high: tl.tensor, POSITIONS: tl.constexpr) -> tuple:
    """Return the start and length of what a tile has of [low, high). A box cannot leave out its first elements."""
    start = tl.maximum(first, low)
    return start, tl.maximum(tl.minimum(first + POSITIONS, high) - start, 0).to(tl.int32)


@triton.jit
def packed_origin(line: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tl.tensor:
    """Return the packed index at which position 0 of a line is, or would be."""
    if GROWING:
        origin = line * (line + (1 - 2 * SKIP)) >> 1
    else:
        origin = (line * (n - line + n - (1 + 2 * SKIP)) >> 1) - SKIP
    return origin


@triton.jit
def line_box(
    pointer: tl.tensor, matrices: tl.tensor, batch_stride: tl.tensor, start: tl.tensor, count: tl.tensor,
    stride: tl.tensor, ROWS: tl.constexpr, POSITIONS: tl.constexpr,
) -> tuple:
    """Return the pointers and mask of `count` positions from `start`, in one line of so many `matrices`."""
    pointers, mask = pointer + offset(start + tl.arange(0, POSITIONS), stride), tl.arange(0, POSITIONS) < count
    if batch_stride is not None:
        matrix = tl.arange(0, ROWS)[:, None]
        pointers, mask = pointers + matrix.to(tl.int64) * batch_stride, (matrix < matrices) & mask
    return pointers, mask


@triton.jit
def take_matrices(
    number: tl.tensor, batch: tl.tensor, x_batch_stride: tl.tensor, y_batch_stride: tl.tensor, outer_size: tl.tensor,
    x_outer_stride: tl.tensor, y_outer_stride: tl.tensor, MORE: tl.constexpr, most: tl.tensor,
) -> tuple:
    """Return the offsets in x and y of a tile's first matrix, and how many of `most` it has."""
    x, y, matrices = number * 0, number * 0, 1
    if batch is not None:
        number, first, _, matrices = take_tile(number, batch, 0, most)
        x, y = first * x_batch_stride, first * y_batch_stride
    number, x, y = take_more(number, x, y, MORE)
    if outer_size is not None:
        x, y = x + number * x_outer_stride, y + number * y_outer_stride
    return x, y, matrices


@triton.jit
def even_height(batch: tl.tensor, ROWS: tl.constexpr) -> tl.tensor:
    """Return the matrices of a tile. A nearly empty last tile would leave the cores that take it idle."""
    matrices = 1 if batch is None else batch
    return count_tiles(matrices, 0, count_tiles(matrices, 0, ROWS))


@triton.jit
def count_matrix_tiles(batch: tl.tensor, outer_size: tl.tensor, MORE: tl.constexpr, ROWS: tl.constexpr) -> tl.tensor:
    return count_tiles(1 if batch is None else batch, 0, ROWS) * count_outer(outer_size, MORE)


@triton.jit
def pair_tiles(n: tl.tensor, LINES: tl.constexpr, POSITIONS: tl.constexpr) -> tuple:
    """Return the tiles that cover any pair of strips, and the number of pairs.

    The k-th strip from each end form a pair. All pairs are equally wide, so the work is even, and no square root is
    needed to find a tile.
    """
    strips = count_tiles(n, 0, LINES)
    slots = tl.where(strips == 1, count_tiles(n, 0, POSITIONS), count_tiles((strips + 1) * LINES, 0, POSITIONS) + 1)
    return slots, (strips + 1) >> 1


@triton.jit
def strip_range(strip: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, LINES: tl.constexpr) -> tuple:
    """Return the range of positions that some line of a strip holds."""
    return strip * (0 if GROWING else LINES), tl.minimum((strip + 1) * LINES, n) if GROWING else strip * 0 + n


@triton.jit
def take_strip(
    tile: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, LINES: tl.constexpr, POSITIONS: tl.constexpr,
) -> tuple:
    """Take the triangle off a tile's number. Return what is left, the strip, the first position, and if it exists."""
    slots, pairs = pair_tiles(n, LINES, POSITIONS)
    rest, slot = div_mod(tile, slots)
    rest, near = div_mod(rest, pairs)
    near_low, near_high = strip_range(near, n, GROWING, LINES)
    near_slots = count_tiles(near_high - near_low, 0, POSITIONS)
    is_near = slot < near_slots
    strip = tl.where(is_near, near, count_tiles(n, 0, LINES) - 1 - near)
    low, high = strip_range(strip, n, GROWING, LINES)
    first = low + tl.where(is_near, slot, slot - near_slots) * POSITIONS
    return rest, strip, first, (first < high) & (is_near | (strip != near))
