"""Triangles whose lines run across the matrix's rows, for a target that moves only boxes in bulk.

Both sides move as dense boxes, and `gather` transposes between them. Matrix rows are `row_stride` words apart.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, power_of_two, word_bytes
from tilemove.triton_kernels.common.lines import (
    held,
    holds,
    locate_tile,
    mirrored_inside,
    number_tiles,
    packed_origin,
    strip_range,
)
from tilemove.triton_kernels.common.on_chip import clamp, gather, load_span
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
    tiles_along,
)
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import load, store_zeros

CONFIGS = [Config(ASCEND, 65536)]
# Unpacking loads each line of a strip with up to 105 words more than it needs, which a span of twice this holds.
STRIP_LINES, UNPACKED_POSITIONS = 16, 128


def _tiling(args: Arguments) -> Arguments:
    if args["MODE"].startswith("unpack"):
        return number_tiles(args, UNPACKED_POSITIONS, STRIP_LINES, 1)
    elements = args["TILE_BYTES"] // STRIP_LINES // max(word_bytes(args["matrix_ptr"]), 4 if args["FLOAT"] else 2)
    # One store takes a line of several matrices, if there are enough of them to fill the tiles.
    matrices = min(max(power_of_two(args["batch"] or 1) // 8, 1), elements // 128)
    return number_tiles(args, min(elements // matrices, power_of_two(args["n"])), STRIP_LINES, matrices)


@triton.jit
def _pack_strip(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor, matrix_at: tl.tensor, packed_at: tl.tensor, matrices: tl.tensor,
    block_at: tl.tensor, block_mask: tl.tensor, n: tl.tensor, row_stride: tl.tensor,
    first_line: tl.tensor, height: tl.tensor, first: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Load a block once, then gather and store each line of it. With FLOAT, add the line's mirror image."""
    POSITIONS: tl.constexpr = TILE.value.POSITIONS
    LINES: tl.constexpr = TILE.value.LINES
    FLOAT: tl.constexpr = TILE.value.FLOAT
    block = load(matrix_ptr + block_at, block_mask)
    element = tl.arange(0, POSITIONS)
    down_a_line = tl.arange(0, TILE.value.MATRICES * POSITIONS) * LINES
    for k in range(height):
        line = first_line + k
        low, high = held(line, n, TILE.value.SKIP, TILE)
        start = tl.maximum(first, low)
        mask = matrices & (element < tl.maximum(tl.minimum(first + POSITIONS, high) - start, 0).to(tl.int32))
        at = packed_at + (packed_origin(line, n, TILE) + start) + element
        index = tl.minimum(down_a_line + ((start - first) * LINES + k).to(tl.int32), block.numel - 1)
        words = tl.reshape(gather(block, index, TILE), at.shape)
        if FLOAT != "":
            own = widen(words, FLOAT)
            mirror = widen(load(matrix_ptr + (matrix_at + (line * row_stride + start) + element), mask), FLOAT)
            words = narrow(tl.where(element == (line - start).to(tl.int32), own, own + mirror), FLOAT)
        tl.store(packed_ptr + at, words, mask)


@triton.jit
def _unpack_strip(
    packed: tl.tensor, n: tl.tensor, first_line: tl.tensor, height: tl.tensor, first: tl.tensor,
    low: tl.tensor, high: tl.tensor, TILE: tl.constexpr,
) -> tl.tensor:
    """A [POSITIONS, LINES] tile from position `first`, of which the strip holds [low, high).

    Packed lines are unevenly spaced, so the box takes the least spacing, and each line lies a little further into it.
    """
    POSITIONS: tl.constexpr = TILE.value.POSITIONS
    LINES: tl.constexpr = TILE.value.LINES
    GROWING: tl.constexpr = TILE.value.GROWING
    SKIP: tl.constexpr = TILE.value.SKIP
    SYMMETRIC: tl.constexpr = TILE.value.MODE == "unpack_symmetric"
    spacing = first_line + (1 - SKIP) if GROWING else n - first_line - height + (1 - SKIP)
    reach = (high - low).to(tl.int32) + ((height - 1) * (height - 2) >> 1)
    start, rows, row_stride = packed_origin(first_line, n, TILE) + low, height, spacing

    # Rows that overlap would be copied one at a time, so short lines come as one run, in whole rows of the span.
    SPAN: tl.constexpr = 2 * POSITIONS
    pitch, lead = height * 0 + SPAN, height * 0
    if spacing < reach:
        pitch = spacing.to(tl.int32)
        rows = tiles_along((height - 1) * pitch + reach, SPAN)
        lead = tl.maximum(start + rows * SPAN - (n * (n + (1 - 2 * SKIP)) >> 1), 0).to(tl.int32)  # to end in bounds
        start, row_stride, reach = start - lead, spacing * 0 + SPAN, reach * 0 + SPAN
    span = load_span(packed + start, row_stride, arange_along(LINES, 1) < rows, reach, LINES, SPAN)

    # Both count from the strip's first line.
    line, position = tl.arange(0, LINES)[None, :], arange_along(POSITIONS, 1) + (first - first_line).to(tl.int32)
    if SYMMETRIC:
        line, position = mirrored_inside(line, position, TILE)
    skew = line * (line - 1 if GROWING else 2 * height - 3 - line) >> 1
    index = line * pitch + skew + (position + ((first_line - low).to(tl.int32) + lead))
    words = gather(span, clamp(index, span.numel - 1), TILE)
    if SKIP == 1 or not SYMMETRIC:
        words &= holds(line, position, TILE).to(words.dtype)
    return words


@autotune(CONFIGS, key=["MODE"])
@heuristics(_tiling)
@unspecialised
def transposed_triangles(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor, n: tl.tensor, row_stride: tl.tensor,
    batch: tl.tensor, matrix_batch_stride: tl.tensor, packed_batch_stride: tl.tensor,
    outer_size: tl.tensor, matrix_outer_stride: tl.tensor, packed_outer_stride: tl.tensor,
    slots: tl.tensor, pairs: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """As `triangle`, where a line is a column of the matrix. A symmetric matrix's columns are also its rows."""
    MODE: tl.constexpr = TILE.value.MODE
    POSITIONS: tl.constexpr = TILE.value.POSITIONS
    LINES: tl.constexpr = TILE.value.LINES
    MATRICES: tl.constexpr = TILE.value.MATRICES
    first_tile, last_tile = own_tiles(tiles, True)
    for tile in range(first_tile, last_tile):
        rest, strip, first, exists = locate_tile(tile, n, slots, pairs, TILE)
        if exists:
            rest, matrix, count, matrices = take_axis(rest, batch, MATRICES, 1, outer_size is None, 1, True)
            _, matrix_at, packed_at = outer_offsets(rest, outer_size, matrix_outer_stride, packed_outer_stride, TILE)
            first_line, height, lines = tile_axis(strip, n, LINES, 0)
            _, end = strip_range(strip, n, TILE)
            _, width, positions = tile_axis(0, end - first, POSITIONS, 1)
            at = matrix_at + offset(indices(matrix, MATRICES, 2), matrix_batch_stride)
            at = at + indices(first, POSITIONS, 1) * row_stride + indices(first_line, LINES, 0)
            mask = positions & lines
            if MATRICES > 1:
                mask = (arange_along(MATRICES, 2) < count) & mask
            matrix_at = matrix_at + offset(indices(matrix, MATRICES, 1), matrix_batch_stride)
            packed_at = packed_at + offset(indices(matrix, MATRICES, 1), packed_batch_stride)

            if MODE == "pack" or MODE == "pack_sum":
                _pack_strip(
                    matrix_ptr, packed_ptr, matrix_at, packed_at, matrices, at, mask, n, row_stride,
                    first_line, height, first, TILE,
                )
            else:
                longest_line = first_line + (height - 1 if TILE.value.GROWING else 0)
                low, high = held(longest_line, n, TILE.value.SKIP, TILE)
                low, high = tl.maximum(first, low), tl.minimum(first + width, high)
                if low < high:
                    words = _unpack_strip(packed_ptr + packed_at, n, first_line, height, first, low, high, TILE)
                    tl.store(matrix_ptr + at, words, mask)
                    if MODE == "unpack_symmetric":
                        rows_at = matrix_at + indices(first_line, LINES, 1) * row_stride
                        mirror_at = rows_at + indices(first, POSITIONS, 0)
                        mirror_mask = (arange_along(LINES, 1) < height) & (tl.arange(0, POSITIONS) < width)
                        tl.store(matrix_ptr + mirror_at, tl.trans(words), mirror_mask)
                else:
                    store_zeros(matrix_ptr + at, mask)
