"""Unpacking large triangles whose lines run across the matrix's rows, or are mirrored.

A square tile of the triangle is loaded line by line and stored transposed; its mirror image gets the tile as it is, or
zeros. An element is PARTS words. The launcher chooses the tile, which must fit the buffer.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import count_outer, count_tiles, div_mod, load, own_share, store_zeros
from tilemove.triton_kernels.ascend.lanes import FAR, clamp, divide_by, gather
from tilemove.triton_kernels.ascend.lines import held, packed_origin, take_matrices, within
from tilemove.triton_kernels.tuning import jit

ZERO_ROWS = tl.constexpr(32)


@triton.jit
def _transposed(words: tl.tensor, PARTS: tl.constexpr, SIDE: tl.constexpr) -> tl.tensor:
    if PARTS == 1:
        words = tl.trans(words)
    else:
        word = tl.arange(0, SIDE * PARTS)
        words = gather(words, tl.arange(0, SIDE)[:, None] * PARTS + ((word & -PARTS) * SIDE + (word & PARTS - 1)))
    return words


@triton.jit
def _load_lines(
    x_ptr: tl.tensor, at: tl.tensor, reach: tl.tensor, n: tl.tensor, first_line: tl.tensor, GROWING: tl.constexpr,
    SKIP: tl.constexpr, PARTS: tl.constexpr, SIDE: tl.constexpr,
) -> tl.tensor:
    """Load SIDE elements of each line, where the first line's are `at` that word of the `reach` in all.

    The lines are unevenly spaced, so no mask holds. Only such a load has no barrier between its rows.
    """
    word, row = tl.arange(0, SIDE * PARTS), tl.arange(0, SIDE)
    spacing = packed_origin(first_line + 1, n, GROWING, SKIP) - packed_origin(first_line, n, GROWING, SKIP)
    growth = row * (row - 1) >> 1
    starts = (row * spacing.to(tl.int32) + growth if GROWING else row * spacing.to(tl.int32) - growth) * PARTS
    inside = clamp(at, reach - SIDE * PARTS)
    starts = clamp(starts + (at - inside).to(tl.int32), tl.minimum(reach - SIDE * PARTS - inside, FAR).to(tl.int32))
    return tl.load(x_ptr + inside + starts[:, None] + word[None, :])


@triton.jit
def _mend_ends(
    x_ptr: tl.tensor, x_at: tl.tensor, y: tl.tensor, reach: tl.tensor, n: tl.tensor, row_stride: tl.tensor,
    first_line: tl.tensor, lines: tl.tensor, first: tl.tensor, positions: tl.tensor,
    GROWING: tl.constexpr, SKIP: tl.constexpr, SYMMETRIC: tl.constexpr, PARTS: tl.constexpr, SIDE: tl.constexpr,
) -> None:
    """Write those lines of a tile again whose loads were moved to stay within the tensor: a few, at its two ends."""
    lowest = x_at + (packed_origin(first_line, n, GROWING, SKIP) + first) * PARTS
    highest = x_at + (packed_origin(first_line + lines - 1, n, GROWING, SKIP) + first + SIDE) * PARTS
    for k in range(tl.where((lowest < 0) | (highest > reach), lines, 0)):
        line = first_line + k
        at = x_at + (packed_origin(line, n, GROWING, SKIP) + first) * PARTS
        if (at < 0) | (at + SIDE * PARTS > reach):
            low, high = held(line, n, GROWING, SKIP)
            start, count = within(first, low, tl.minimum(first + positions, high), SIDE)
            position, mask = tl.arange(0, SIDE), tl.arange(0, SIDE) < count
            if PARTS > 1:
                position, part, mask = position[:, None], tl.arange(0, PARTS), mask[:, None]
            else:
                part = 0
            words = load(x_ptr + (at + (start - first) * PARTS) + position * PARTS + part, mask)
            tl.store(y + (start * row_stride + line * PARTS) + position * row_stride + part, words, mask)
            if SYMMETRIC:
                tl.store(y + (line * row_stride + start * PARTS) + position * PARTS + part, words, mask)


@jit
def square_tiles_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, row_stride: tl.tensor, reach: tl.tensor, step: tl.tensor,
    outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    GROWING: tl.constexpr, SKIP: tl.constexpr, SYMMETRIC: tl.constexpr, PARTS: tl.constexpr, MORE: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    """As `stpttr_kernel`, where a line is a column of the matrix. A symmetric matrix's columns are also its rows.

    A tile covers `step` elements each way. x is `reach` words long.
    """
    row, word = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE * PARTS)
    row_stride, across = tl.cast(row_stride, tl.int64), count_tiles(n, 0, SIDE)
    each = across * (across + 1) >> 1
    first_tile, last_tile = own_share(each * count_outer(outer_size, MORE))
    for tile in range(first_tile, last_tile):
        rest, number = div_mod(tile, each)
        x_at, y_at, _ = take_matrices(rest, None, None, None, outer_size, x_outer_stride, y_outer_stride, MORE, 1)
        # Each tile along the side goes with those up to half-way round from it.
        apart, one = div_mod(number, across)
        other = one + apart - tl.where(one + apart < across, 0, across)
        near, far = tl.minimum(one, other) * step, tl.maximum(one, other) * step
        first_line, first = (far if GROWING else near), (near if GROWING else far)
        lines, positions = tl.minimum(n - first_line, step).to(tl.int32), tl.minimum(n - first, step).to(tl.int32)

        at, y = x_at + (packed_origin(first_line, n, GROWING, SKIP) + first) * PARTS, y_ptr + y_at
        words = _load_lines(x_ptr, at, reach, n, first_line, GROWING, SKIP, PARTS, SIDE)
        columns = y + (first * row_stride + first_line * PARTS) + row * row_stride + word
        in_columns = (row < positions) & (word < lines * PARTS)
        if apart == 0:  # in 16 bits, which take less of the buffer
            line, position = row.to(tl.int16), divide_by(word, PARTS)[0].to(tl.int16)[None, :]
            own = words & (SKIP - 1 - (line - position if GROWING else position - line) >> 15).to(words.dtype)
            turned = _transposed(own, PARTS, SIDE)
            tl.store(columns, turned | own if SYMMETRIC else turned, in_columns)
        else:
            tl.store(columns, _transposed(words, PARTS, SIDE), in_columns)
            mirror = y + (first_line * row_stride + first * PARTS) + word
            if SYMMETRIC:
                tl.store(mirror + row * row_stride, words, (row < lines) & (word < positions * PARTS))
            else:
                for done in range(0, lines, ZERO_ROWS):
                    some = tl.arange(0, ZERO_ROWS)[:, None]
                    store_zeros(mirror + (done + some) * row_stride, (some < lines - done) & (word < positions * PARTS))
        _mend_ends(
            x_ptr, x_at, y, reach, n, row_stride, first_line, lines, first, positions,
            GROWING, SKIP, SYMMETRIC, PARTS, SIDE,
        )
