"""Packing large triangles whose lines run across the matrix's rows.

A block of LINES columns is loaded as one box, and each of them is stored as a line. An element is PARTS words. The
launcher chooses the tile, which must fit the buffer.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import load, own_share
from tilemove.triton_kernels.ascend.lanes import clamp, divide_by, gather
from tilemove.triton_kernels.ascend.lines import (
    count_matrix_tiles,
    held,
    line_box,
    packed_origin,
    pair_tiles,
    strip_range,
    take_matrices,
    take_strip,
    within,
)
from tilemove.triton_kernels.ascend.sums import narrow, widen
from tilemove.triton_kernels.tuning import jit


@triton.jit
def _store_gathered(
    block: tl.tensor, x: tl.tensor, y: tl.tensor, x_batch_stride: tl.tensor, y_batch_stride: tl.tensor,
    matrices: tl.tensor, n: tl.tensor, row_stride: tl.tensor, first_line: tl.tensor, height: tl.tensor,
    first: tl.tensor,
    GROWING: tl.constexpr, SKIP: tl.constexpr, FLOAT: tl.constexpr, PARTS: tl.constexpr, ROWS: tl.constexpr,
    LINES: tl.constexpr, POSITIONS: tl.constexpr,
) -> None:
    """Gather and store each line of a block. Given a FLOAT, add the line's mirror image."""
    lane = tl.arange(0, ROWS * POSITIONS * PARTS)
    if block.dtype == tl.int8:  # or each line's gather would widen the whole block
        block = block.to(tl.float16)
    down_a_line = (lane & -PARTS) * LINES + (lane & PARTS - 1)
    for k in range(height):
        line = first_line + k
        low, high = held(line, n, GROWING, SKIP)
        start, count = within(first, low, high, POSITIONS)
        targets, mask = line_box(
            y + packed_origin(line, n, GROWING, SKIP) * PARTS, matrices, y_batch_stride, start * PARTS, count * PARTS,
            None, ROWS, POSITIONS * PARTS,
        )
        index = tl.minimum(down_a_line + ((start - first) * LINES + k).to(tl.int32) * PARTS, block.numel - 1)
        words = tl.reshape(gather(block, index), targets.shape)
        if FLOAT is not None:
            mirror, _ = line_box(
                x + line * row_stride, matrices, x_batch_stride, start * PARTS, count * PARTS, None, ROWS,
                POSITIONS * PARTS,
            )
            position, _part = divide_by(tl.arange(0, POSITIONS * PARTS), PARTS)
            own, on_diagonal = widen(words, FLOAT), position == (line - start).to(tl.int32)
            words = narrow(tl.where(on_diagonal, own, own + widen(load(mirror, mask), FLOAT)), FLOAT)
        tl.store(targets, words.to(y.dtype.element_ty), mask)


@triton.jit
def _store_turned(
    block: tl.tensor, y: tl.tensor, batch_stride: tl.tensor, matrices: tl.tensor, n: tl.tensor, first_line: tl.tensor,
    height: tl.tensor, first: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr, ROWS: tl.constexpr,
    LINES: tl.constexpr, POSITIONS: tl.constexpr,
) -> None:
    """Transpose a block whose lines all hold its first position, and store each as a box of one row."""
    position, row = tl.arange(0, POSITIONS), tl.arange(0, LINES)[:, None]
    turned, each = tl.trans(tl.reshape(block, (ROWS * POSITIONS, LINES))), True
    if ROWS > 1:
        matrix, row = tl.arange(0, ROWS)[:, None], row[:, None]
        turned, each = tl.reshape(turned, (LINES, ROWS, POSITIONS)), matrix < matrices
    at = row * n + position
    if ROWS > 1:
        at += matrix.to(tl.int64) * batch_stride
    for k in range(height):
        line = first_line + k
        _, high = held(line, n, GROWING, SKIP)
        mask = (row >= k) & (row < k + 1) & (position < clamp(high - first, POSITIONS).to(tl.int32))
        tl.store(y + (packed_origin(line, n, GROWING, SKIP) + first - k * n) + at, turned, mask & each)


@jit
def transposed_triangles_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, row_stride: tl.tensor,
    batch: tl.tensor, x_batch_stride: tl.tensor, y_batch_stride: tl.tensor, outer_size: tl.tensor,
    x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    GROWING: tl.constexpr, SKIP: tl.constexpr, FLOAT: tl.constexpr, PARTS: tl.constexpr, MORE: tl.constexpr,
    ROWS: tl.constexpr, LINES: tl.constexpr, POSITIONS: tl.constexpr,
) -> None:
    """As `strttp_kernel`, where a line is a column of the matrix, whose rows are `row_stride` words apart."""
    slots, pairs = pair_tiles(n, LINES, POSITIONS)
    position, word = tl.arange(0, POSITIONS)[:, None], tl.arange(0, LINES * PARTS)
    first_tile, last_tile = own_share(slots * pairs * count_matrix_tiles(batch, outer_size, MORE, ROWS))
    for tile in range(first_tile, last_tile):
        rest, strip, first, exists = take_strip(tile, n, GROWING, LINES, POSITIONS)
        if exists:
            x_at, y_at, matrices = take_matrices(
                rest, batch, x_batch_stride, y_batch_stride, outer_size, x_outer_stride, y_outer_stride, MORE, ROWS
            )
            x, y, first_line = x_ptr + x_at, y_ptr + y_at, strip * LINES
            height, end = tl.minimum(n - first_line, LINES).to(tl.int32), strip_range(strip, n, GROWING, LINES)[1]
            sources = x + ((first + position) * row_stride + first_line * PARTS + word)
            mask = (position < tl.minimum(end - first, POSITIONS).to(tl.int32)) & (word < height * PARTS)
            if ROWS > 1:
                matrix = tl.arange(0, ROWS)[:, None, None]
                sources, mask = sources + matrix.to(tl.int64) * x_batch_stride, (matrix < matrices) & mask
            block, gathers = load(sources, mask), True
            if (PARTS == 1) & (FLOAT is None):
                # A store that starts within a block of the buffer would go one word at a time.
                gathers = False if GROWING else first_line + height + SKIP > first + 1
                if gathers == 0:
                    _store_turned(
                        block, y, y_batch_stride, matrices, n, first_line, height, first,
                        GROWING, SKIP, ROWS, LINES, POSITIONS,
                    )
            if gathers:
                _store_gathered(
                    block, x, y, x_batch_stride if ROWS > 1 else None, y_batch_stride if ROWS > 1 else None, matrices,
                    n, row_stride, first_line, height, first, GROWING, SKIP, FLOAT, PARTS, ROWS, LINES, POSITIONS,
                )
