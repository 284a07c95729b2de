"""Unpacking large triangles across the matrix's rows, for a target that moves only boxes in bulk.

A square tile of the triangle is loaded line by line and stored transposed; its mirror image gets the tile as it is, or
zeros. An element is PARTS words.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles, word_bytes
from tilemove.triton_kernels.common.lines import held, packed_origin
from tilemove.triton_kernels.common.on_chip import gather
from tilemove.triton_kernels.common.tiles import arange_along, div_mod, outer_offsets, own_tiles
from tilemove.triton_kernels.common.tuning import heuristics, unspecialised
from tilemove.triton_kernels.common.words import load, store_zeros

# Equal tiles are over half as wide as the buffer's, and rows of half this many bytes are still stored at full speed.
ROW_BYTES, LONGEST_SIDE = 256, 128
ZERO_ROWS = tl.constexpr(32)


def tile_side(element_bytes: int) -> int:
    return min(ROW_BYTES // element_bytes, LONGEST_SIDE)


def _tiling(args: Arguments) -> Arguments:
    element_bytes = word_bytes(args["matrix_ptr"]) * args["PARTS"]
    side = tile_side(element_bytes)
    across = cdiv(args["n"], side)
    each = across * (across + 1) // 2
    return {
        "SIDE": side, "ELEMENTS": side * side * args["PARTS"], "across": across, "each": each,
        "step": cdiv(args["n"], across) if side * element_bytes == ROW_BYTES else side,
        "tiles": each * outer_tiles(args),
    }


@triton.jit
def _transposed(words: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    SIDE: tl.constexpr = TILE.value.SIDE
    PARTS: tl.constexpr = TILE.value.PARTS
    if PARTS == 1:
        words = tl.trans(words)
    else:
        word = tl.arange(0, SIDE * PARTS)
        words = gather(words, arange_along(SIDE, 1) * PARTS + ((word & -PARTS) * SIDE + (word & PARTS - 1)), TILE)
    return words


@triton.jit
def _load_lines(
    packed_ptr: tl.tensor, at: tl.tensor, reach: tl.tensor, n: tl.tensor, first_line: tl.tensor, TILE: tl.constexpr
) -> tl.tensor:
    """SIDE elements of each line, where the first line's are `at` that word of the `reach` in all.

    The lines are unevenly spaced, so no mask holds. Only such a load has no barrier between its rows.
    """
    SIDE: tl.constexpr = TILE.value.SIDE
    PARTS: tl.constexpr = TILE.value.PARTS
    word, row = tl.arange(0, SIDE * PARTS), tl.arange(0, SIDE)
    spacing = (packed_origin(first_line + 1, n, TILE) - packed_origin(first_line, n, TILE)).to(tl.int32)
    growth = row * (row - 1) >> 1
    starts = (row * spacing + growth if TILE.value.GROWING else row * spacing - growth) * PARTS
    inside = tl.minimum(tl.maximum(at, 0), reach - SIDE * PARTS)
    room = tl.minimum(reach - SIDE * PARTS - inside, 1 << 30).to(tl.int32)
    starts = tl.minimum(tl.maximum(starts + (at - inside).to(tl.int32), 0), room)
    return tl.load(packed_ptr + inside + starts[:, None] + word[None, :])


@triton.jit
def _mend_ends(
    matrix: tl.tensor, packed_ptr: tl.tensor, packed_at: tl.tensor, reach: tl.tensor, n: tl.tensor,
    row_stride: tl.tensor, first_line: tl.tensor, lines: tl.tensor, first: tl.tensor, positions: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """Write those lines of a tile again whose loads were moved to stay within the tensor: a few, at its two ends."""
    SIDE: tl.constexpr = TILE.value.SIDE
    PARTS: tl.constexpr = TILE.value.PARTS
    lowest = packed_at + (packed_origin(first_line, n, TILE) + first) * PARTS
    highest = packed_at + (packed_origin(first_line + lines - 1, n, TILE) + first + SIDE) * PARTS
    for k in range(tl.where((lowest < 0) | (highest > reach), lines, 0)):
        line = first_line + k
        at = packed_at + (packed_origin(line, n, TILE) + first) * PARTS
        if (at < 0) | (at + SIDE * PARTS > reach):
            low, high = held(line, n, TILE.value.SKIP, TILE)
            low = tl.maximum(first, low)
            count = tl.maximum(tl.minimum(first + positions, high) - low, 0).to(tl.int32)
            position, mask = tl.arange(0, SIDE), tl.arange(0, SIDE) < count
            if PARTS > 1:
                position, part, mask = position[:, None], tl.arange(0, PARTS), mask[:, None]
            else:
                part = 0
            words = load(packed_ptr + (at + (low - first) * PARTS) + position * PARTS + part, mask)
            tl.store(matrix + (low * row_stride + line * PARTS) + position * row_stride + part, words, mask)
            if TILE.value.MODE == "unpack_symmetric":
                tl.store(matrix + (line * row_stride + low * PARTS) + position * PARTS + part, words, mask)


@heuristics(_tiling)
@unspecialised
def square_tiles(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor, n: tl.tensor, row_stride: tl.tensor, reach: tl.tensor,
    outer_size: tl.tensor, matrix_outer_stride: tl.tensor, packed_outer_stride: tl.tensor,
    step: tl.tensor, across: tl.tensor, each: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """As `triangle` unpacks, where a line is a column of the matrix. A symmetric matrix's columns are also its rows.

    A side is `across` tiles of `step` elements, and `each` matrix has so many. `packed` is `reach` words long.
    """
    SIDE: tl.constexpr = TILE.value.SIDE
    PARTS: tl.constexpr = TILE.value.PARTS
    SYMMETRIC: tl.constexpr = TILE.value.MODE == "unpack_symmetric"
    row, word = arange_along(SIDE, 1), tl.arange(0, SIDE * PARTS)
    row_stride = tl.cast(row_stride, tl.int64)
    first_tile, last_tile = own_tiles(tiles, True)
    for tile in range(first_tile, last_tile):
        rest, number = div_mod(tl.cast(tile, tl.int64), each)
        _, matrix_at, packed_at = outer_offsets(rest, outer_size, matrix_outer_stride, packed_outer_stride, TILE)
        # Each tile along the side goes with those up to half-way round from it.
        apart, one = div_mod(number, across)
        other = one + apart - tl.where(one + apart < across, 0, across)
        near, far = tl.minimum(one, other) * step, tl.maximum(one, other) * step
        first_line, first = (far if TILE.value.GROWING else near), (near if TILE.value.GROWING else far)
        lines, positions = tl.minimum(n - first_line, step).to(tl.int32), tl.minimum(n - first, step).to(tl.int32)

        at = packed_at + (packed_origin(first_line, n, TILE) + first) * PARTS
        words = _load_lines(packed_ptr, at, reach, n, first_line, TILE)
        matrix = matrix_ptr + matrix_at
        columns = matrix + (first * row_stride + first_line * PARTS) + row * row_stride + word
        in_columns = (row < positions) & (word < lines * PARTS)
        if apart == 0:  # in 16 bits, which take less of the buffer
            line, position = row.to(tl.int16), (word >> TILE.value.PART_BITS).to(tl.int16)[None, :]
            ahead = line - position if TILE.value.GROWING else position - line
            own = words & (TILE.value.SKIP - 1 - ahead >> 15).to(words.dtype)
            tl.store(columns, _transposed(own, TILE) | own if SYMMETRIC else _transposed(own, TILE), in_columns)
        else:
            tl.store(columns, _transposed(words, TILE), in_columns)
            mirror = matrix + (first_line * row_stride + first * PARTS) + word
            if SYMMETRIC:
                tl.store(mirror + row * row_stride, words, (row < lines) & (word < positions * PARTS))
            else:
                for done in range(0, lines, ZERO_ROWS):
                    some = arange_along(ZERO_ROWS, 1)
                    store_zeros(mirror + (done + some) * row_stride, (some < lines - done) & (word < positions * PARTS))
        _mend_ends(matrix, packed_ptr, packed_at, reach, n, row_stride, first_line, lines, first, positions, TILE)
