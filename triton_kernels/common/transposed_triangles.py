"""Packing large triangles whose lines run across the matrix's rows, for a target that moves only boxes in bulk.

A block of a few columns is loaded as one box, and each of them is stored as a line. An element is PARTS words.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, Arguments, power_of_two, word_bytes
from tilemove.triton_kernels.common.lines import held, locate_tile, number_tiles, packed_origin, strip_range
from tilemove.triton_kernels.common.on_chip import clamp, gather
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.targets import ASCEND
from tilemove.triton_kernels.common.tiles import (
    arange_along,
    indices,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
    tile_axis,
)
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import load

CONFIGS = [Config(ASCEND, 65536)]
STRIP_WORDS = 16


def _tiling(args: Arguments) -> Arguments:
    word, parts = word_bytes(args["matrix_ptr"]), args["PARTS"]
    words = max(STRIP_WORDS, BUFFER_BLOCK // word, 2 * parts)
    turns = parts == 1 and not args["FLOAT"]  # and so holds the block twice
    elements = args["TILE_BYTES"] // words // max(word * (1 + turns), 4 if args["FLOAT"] else 2)
    # One store takes a line of several matrices, if there are enough of them to fill the tiles.
    matrices = min(max(power_of_two(args["batch"] or 1) // 8, 1), elements // 128)
    positions = min(elements // matrices, power_of_two(args["n"]))
    return {**number_tiles(args, positions, words // parts, matrices), "BYTES": word == 1, "TURNS": turns}


@triton.jit
def _store_gathered(
    block: tl.tensor, matrix_ptr: tl.tensor, packed_ptr: tl.tensor, matrix_at: tl.tensor, packed_at: tl.tensor,
    matrices: tl.tensor, n: tl.tensor, row_stride: tl.tensor, first_line: tl.tensor, height: tl.tensor,
    first: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Gather and store each line of a block. With FLOAT, add the line's mirror image."""
    POSITIONS: tl.constexpr = TILE.value.POSITIONS
    LINES: tl.constexpr = TILE.value.LINES
    PARTS: tl.constexpr = TILE.value.PARTS
    FLOAT: tl.constexpr = TILE.value.FLOAT
    word, lane = tl.arange(0, POSITIONS * PARTS), tl.arange(0, TILE.value.MATRICES * POSITIONS * PARTS)
    if TILE.value.BYTES:  # or each line's gather would widen the whole block
        block = block.to(tl.float16)
    down_a_line = (lane & -PARTS) * LINES + (lane & PARTS - 1)
    for k in range(height):
        line = first_line + k
        low, high = held(line, n, TILE.value.SKIP, TILE)
        start = tl.maximum(first, low)
        mask = matrices & (word < tl.maximum(tl.minimum(first + POSITIONS, high) - start, 0).to(tl.int32) * PARTS)
        at = packed_at + (packed_origin(line, n, TILE) + start) * PARTS + word
        index = tl.minimum(down_a_line + ((start - first) * LINES + k).to(tl.int32) * PARTS, block.numel - 1)
        words = tl.reshape(gather(block, index, TILE), at.shape)
        if FLOAT != "":
            own = widen(words, FLOAT)
            mirror = widen(load(matrix_ptr + (matrix_at + (line * row_stride + start * PARTS) + word), mask), FLOAT)
            on_diagonal = word >> TILE.value.PART_BITS == (line - start).to(tl.int32)
            words = narrow(tl.where(on_diagonal, own, own + mirror), FLOAT)
        tl.store(packed_ptr + at, words.to(packed_ptr.dtype.element_ty), mask)


@triton.jit
def _store_turned(
    block: tl.tensor, packed: tl.tensor, batch_stride: tl.tensor, matrices: tl.tensor, n: tl.tensor,
    first_line: tl.tensor, height: tl.tensor, first: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Transpose a block whose lines all hold its first position, and store each as a box of one row."""
    POSITIONS: tl.constexpr = TILE.value.POSITIONS
    LINES: tl.constexpr = TILE.value.LINES
    MATRICES: tl.constexpr = TILE.value.MATRICES
    position, row = tl.arange(0, POSITIONS), arange_along(LINES, 2 if MATRICES > 1 else 1)
    turned, at = tl.trans(tl.reshape(block, (MATRICES * POSITIONS, LINES))), row * n + position
    if MATRICES > 1:
        turned = tl.reshape(turned, (LINES, MATRICES, POSITIONS))
        at += offset(arange_along(MATRICES, 1).to(tl.int64), batch_stride)
    for k in range(height):
        line = first_line + k
        _, high = held(line, n, TILE.value.SKIP, TILE)
        mask = (row >= k) & (row < k + 1) & (position < clamp(high - first, POSITIONS).to(tl.int32))
        tl.store(packed + (packed_origin(line, n, TILE) + first - k * n) + at, turned, mask & matrices)


@autotune(CONFIGS, key=["MODE"])
@heuristics(_tiling)
@unspecialised
def transposed_triangles(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor, n: tl.tensor, row_stride: tl.tensor,
    batch: tl.tensor, matrix_batch_stride: tl.tensor, packed_batch_stride: tl.tensor,
    outer_size: tl.tensor, matrix_outer_stride: tl.tensor, packed_outer_stride: tl.tensor,
    slots: tl.tensor, pairs: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """As `triangle` packs, where a line is a column of the matrix, whose rows are `row_stride` words apart."""
    POSITIONS: tl.constexpr = TILE.value.POSITIONS
    LINES: tl.constexpr = TILE.value.LINES
    MATRICES: tl.constexpr = TILE.value.MATRICES
    PARTS: tl.constexpr = TILE.value.PARTS
    first_tile, last_tile = own_tiles(tiles, True)
    for tile in range(first_tile, last_tile):
        rest, strip, first, exists = locate_tile(tile, n, slots, pairs, TILE)
        if exists:
            rest, matrix, count, matrices = take_axis(rest, batch, MATRICES, 1, outer_size is None, 1, True)
            _, matrix_at, packed_at = outer_offsets(rest, outer_size, matrix_outer_stride, packed_outer_stride, TILE)
            first_line, height, _ = tile_axis(strip, n, LINES, 0)
            _, end = strip_range(strip, n, TILE)
            _, _, positions = tile_axis(0, end - first, POSITIONS, 1)
            at = matrix_at + offset(indices(matrix, MATRICES, 2), matrix_batch_stride)
            at = at + indices(first, POSITIONS, 1) * row_stride + indices(first_line * PARTS, LINES * PARTS, 0)
            mask = positions & (tl.arange(0, LINES * PARTS) < height * PARTS)
            if MATRICES > 1:
                mask = (arange_along(MATRICES, 2) < count) & mask
            block = load(matrix_ptr + at, mask)
            gathers = True
            if TILE.value.TURNS:
                # A store that starts within a block of the buffer would go one word at a time.
                gathers = False if TILE.value.GROWING else first_line + height + TILE.value.SKIP > first + 1
                if gathers == 0:
                    packed = packed_ptr + (packed_at + offset(matrix, packed_batch_stride))
                    _store_turned(block, packed, packed_batch_stride, matrices, n, first_line, height, first, TILE)
            if gathers:
                each = indices(matrix, MATRICES, 1)
                _store_gathered(
                    block, matrix_ptr, packed_ptr, matrix_at + offset(each, matrix_batch_stride),
                    packed_at + offset(each, packed_batch_stride), matrices, n, row_stride, first_line, height, first,
                    TILE,
                )
