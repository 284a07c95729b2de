"""Triangles whose lines run across the matrix's rows, for a target that moves only boxes in bulk.

Both sides move as dense boxes, and `pick` transposes between them. Matrix rows are `row_stride` words apart.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, power_of_two, word_bytes
from tilemove.triton_kernels.common.lines import (
    TILE_NUMBERING,
    held,
    holds,
    mirrored_inside,
    packed_origin,
    place_tile,
    strip_range,
)
from tilemove.triton_kernels.common.picking import clamp, load_span, pick
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.targets import ASCEND
from tilemove.triton_kernels.common.tiles import (
    as_index,
    indices,
    lanes,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
    tile_axis,
    tiles_along,
)
from tilemove.triton_kernels.common.tuning import Config, autotune, together, unspecialised
from tilemove.triton_kernels.common.words import load, store_zeros

CONFIGS = [Config(ASCEND, 65536)]
# Unpacking loads each line of a strip with up to 105 words more than it needs, which a span of twice this holds.
STRIP_LINES, UNPACKED_POSITIONS = 16, 128


def _block_shape(args: Arguments) -> tuple[int, int, int]:
    if args["MODE"].startswith("unpack"):
        return UNPACKED_POSITIONS, STRIP_LINES, 1
    lanes = args["TILE_BYTES"] // STRIP_LINES // max(word_bytes(args["matrix_ptr"]), 4 if args["FLOAT"] else 2)
    # One store takes a line of several matrices, if there are enough of them to fill the tiles.
    matrices = min(max(power_of_two(args["batch"] or 1) // 8, 1), lanes // 128)
    return min(lanes // matrices, power_of_two(args["n"])), STRIP_LINES, matrices


@triton.jit
def _pack_strip(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor, matrix_at: tl.tensor, packed_at: tl.tensor, matrices: tl.tensor,
    block_at: tl.tensor, block_mask: tl.tensor, n: tl.tensor, row_stride: tl.tensor,
    first_line: tl.tensor, height: tl.tensor, first: tl.tensor,
    GROWING: tl.constexpr, SKIP: tl.constexpr, FLOAT: tl.constexpr, TARGET: tl.constexpr,
    POSITIONS: tl.constexpr, LINES: tl.constexpr, MATRICES: tl.constexpr,
) -> None:
    """Load a block once, then pick and store each line of it. With FLOAT, add the line's mirror image."""
    block = load(matrix_ptr, block_at, block_mask, "")
    lane = tl.arange(0, POSITIONS)
    down_a_line = tl.arange(0, MATRICES * POSITIONS) * LINES
    for k in range(height):
        line = first_line + k
        low, high = held(line, n, GROWING, SKIP)
        start = tl.maximum(first, low)
        mask = matrices & (lane < tl.maximum(tl.minimum(first + POSITIONS, high) - start, 0).to(tl.int32))
        at = packed_at + (packed_origin(line, n, GROWING, SKIP) + start) + lane
        index = tl.minimum(down_a_line + ((start - first) * LINES + k).to(tl.int32), block.numel - 1)
        words = tl.reshape(pick(block, index, TARGET), at.shape)
        if FLOAT != "":
            own = widen(words, FLOAT)
            mirror = widen(load(matrix_ptr, matrix_at + (line * row_stride + start) + lane, mask, ""), FLOAT)
            words = narrow(tl.where(lane == (line - start).to(tl.int32), own, own + mirror), FLOAT)
        tl.store(packed_ptr + at, words, mask)


@triton.jit
def _unpack_strip(
    packed: tl.tensor, n: tl.tensor, first_line: tl.tensor, height: tl.tensor, first: tl.tensor,
    low: tl.tensor, high: tl.tensor, SYMMETRIC: tl.constexpr, GROWING: tl.constexpr, SKIP: tl.constexpr,
    TARGET: tl.constexpr, POSITIONS: tl.constexpr, LINES: tl.constexpr,
) -> tl.tensor:
    """A [POSITIONS, LINES] tile from position `first`, of which the strip holds [low, high).

    Packed lines are unevenly spaced, so the box takes the least spacing, and each line lies a little further into it.
    """
    spacing = first_line + (1 - SKIP) if GROWING else n - first_line - height + (1 - SKIP)
    reach = (high - low).to(tl.int32) + ((height - 1) * (height - 2) >> 1)
    start, rows, row_stride = packed_origin(first_line, n, GROWING, SKIP) + low, height, spacing

    # Rows that overlap would be copied one at a time, so short lines come as one run, in whole rows of the span.
    SPAN: tl.constexpr = 2 * POSITIONS
    pitch, lead = height * 0 + SPAN, height * 0
    if spacing < reach:
        pitch = spacing.to(tl.int32)
        rows = tiles_along((height - 1) * pitch + reach, SPAN)
        lead = tl.maximum(start + rows * SPAN - (n * (n + (1 - 2 * SKIP)) >> 1), 0).to(tl.int32)  # to end in bounds
        start, row_stride, reach = start - lead, spacing * 0 + SPAN, reach * 0 + SPAN
    span = load_span(packed + start, row_stride, lanes(LINES, 1) < rows, reach, LINES, SPAN)

    # Both count from the strip's first line.
    line, position = tl.arange(0, LINES)[None, :], lanes(POSITIONS, 1) + (first - first_line).to(tl.int32)
    if SYMMETRIC:
        line, position = mirrored_inside(line, position, GROWING)
    skew = line * (line - 1 if GROWING else 2 * height - 3 - line) >> 1
    index = line * pitch + skew + (position + ((first_line - low).to(tl.int32) + lead))
    words = pick(span, clamp(index, span.numel - 1), TARGET)
    if SKIP == 1 or not SYMMETRIC:
        words &= holds(line, position, GROWING, SKIP).to(words.dtype)
    return words


@autotune(CONFIGS, key=["MODE"])
@triton.heuristics(together(("BLOCK_POSITIONS", "BLOCK_LINES", "BLOCK_MATRICES"), _block_shape) | TILE_NUMBERING)
@unspecialised
def transposed_triangles(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor, n: tl.tensor, row_stride: tl.tensor,
    batch: tl.tensor, matrix_batch_stride: tl.tensor, packed_batch_stride: tl.tensor,
    outer_size: tl.tensor, matrix_outer_stride: tl.tensor, packed_outer_stride: tl.tensor, MORE_AXES: tl.constexpr,
    MODE: tl.constexpr, GROWING: tl.constexpr, SKIP: tl.constexpr, FLOAT: tl.constexpr, WIDE: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, TILE_BYTES: tl.constexpr,
    BLOCK_POSITIONS: tl.constexpr, BLOCK_LINES: tl.constexpr, BLOCK_MATRICES: tl.constexpr,
    slots: tl.tensor, pairs: tl.tensor, tiles: tl.tensor,
) -> None:
    """As `triangle`, where a line is a column of the matrix. A symmetric matrix's columns are also its rows."""
    WHOLE: tl.constexpr = MODE == "unpack"
    first_tile, last_tile = own_tiles(tiles, True)
    for tile in range(first_tile, last_tile):
        rest, strip, first, exists = place_tile(
            as_index(tile, WIDE), n, slots, pairs, BLOCK_POSITIONS, BLOCK_LINES, GROWING, WHOLE
        )
        if exists:
            rest, matrix, count, matrices = take_axis(rest, batch, BLOCK_MATRICES, 1, outer_size is None, 1, True)
            _, matrix_at, packed_at = outer_offsets(
                rest, outer_size, matrix_outer_stride, packed_outer_stride, MORE_AXES, 1, 1, WIDE
            )
            first_line, height, lines = tile_axis(strip, n, BLOCK_LINES, 0, False)
            _, end = strip_range(strip, n, BLOCK_LINES, GROWING, WHOLE)
            _, width, positions = tile_axis(0, end - first, BLOCK_POSITIONS, 1, False)
            at = matrix_at + offset(indices(matrix, BLOCK_MATRICES, 2), matrix_batch_stride, 1)
            at = at + indices(first, BLOCK_POSITIONS, 1) * row_stride + indices(first_line, BLOCK_LINES, 0)
            mask = positions & lines
            if BLOCK_MATRICES > 1:
                mask = (lanes(BLOCK_MATRICES, 2) < count) & mask
            matrix_at = matrix_at + offset(indices(matrix, BLOCK_MATRICES, 1), matrix_batch_stride, 1)
            packed_at = packed_at + offset(indices(matrix, BLOCK_MATRICES, 1), packed_batch_stride, 1)

            if MODE == "pack" or MODE == "pack_sum":
                _pack_strip(
                    matrix_ptr, packed_ptr, matrix_at, packed_at, matrices, at, mask, n, row_stride,
                    first_line, height, first, GROWING, SKIP, FLOAT, TARGET,
                    BLOCK_POSITIONS, BLOCK_LINES, BLOCK_MATRICES,
                )
            else:
                low, high = held(first_line + (height - 1 if GROWING else 0), n, GROWING, SKIP)  # the longest line
                low, high = tl.maximum(first, low), tl.minimum(first + width, high)
                if low < high:
                    words = _unpack_strip(
                        packed_ptr + packed_at, n, first_line, height, first, low, high,
                        MODE == "unpack_symmetric", GROWING, SKIP, TARGET, BLOCK_POSITIONS, BLOCK_LINES,
                    )
                    tl.store(matrix_ptr + at, words, mask)
                    if MODE == "unpack_symmetric":
                        rows_at = matrix_at + indices(first_line, BLOCK_LINES, 1) * row_stride
                        mirror_at = rows_at + indices(first, BLOCK_POSITIONS, 0)
                        mirror_mask = (lanes(BLOCK_LINES, 1) < height) & (tl.arange(0, BLOCK_POSITIONS) < width)
                        tl.store(matrix_ptr + mirror_at, tl.trans(words), mirror_mask)
                else:
                    store_zeros(matrix_ptr, at, mask, "")
