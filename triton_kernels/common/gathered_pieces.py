"""Pieces with short rows, on Ascend: a tile is whole rows of y, gathered on chip and stored as one run of ELEMENTS.

Each piece loads HELD words at a time. LOADING has two bits for each, which say how: as one dense span, as a span of
ROW_SPAN for each row, or as a span of COLUMN_SPAN for each column. If y's rows are not neighbours, they lie PITCH
apart in the tile.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.lanes import bit_length
from tilemove.triton_kernels.common.on_chip import clamp, gather, load_span, quotient
from tilemove.triton_kernels.common.tiles import arange_along, div_mod, first_of, offset


@triton.jit
def rows_and_columns(width: tl.tensor, TILE: tl.constexpr) -> tuple:
    """Of each lane, in a run of rows of `width`."""
    lane, width = tl.arange(0, TILE.value.ELEMENTS), tl.cast(width, tl.int32)
    shift = 15 + bit_length(width - 1)
    row = quotient(lane, ((tl.full((), 1, tl.int32) << shift) + width - 1) // width << 5 | shift)
    return row, lane - row * width


@triton.jit
def row_tiles(size1: tl.tensor, size2: tl.tensor, outer_size: tl.tensor, rows: tl.tensor) -> tl.tensor:
    return offset(offset((size1.to(tl.int64) + rows - 1) // rows, size2), outer_size)


@triton.jit
def take_rows(tile: tl.tensor, size1: tl.tensor, size2: tl.tensor, outer_size: tl.tensor, rows: tl.tensor) -> tuple:
    """A tile's first index along axis 1, those along the two outer axes, and how many of `rows` it has."""
    i2, number = div_mod(tl.cast(tile, tl.int64), (size1.to(tl.int64) + rows - 1) // rows, size2 is None)
    i3 = i2 * 0
    if outer_size is not None:
        i3, i2 = div_mod(i2, size2)
    return number * rows, i2, i3, tl.minimum(size1 - number * rows, rows).to(tl.int32)


@triton.jit
def piece_places(
    row: tl.tensor, column: tl.tensor, stride0: tl.tensor, stride1: tl.tensor, K: tl.constexpr, TILE: tl.constexpr
) -> tl.tensor:
    """Where `load_piece` puts an element."""
    LOADING: tl.constexpr = TILE.value.LOADING >> 2 * K & 3
    along_row = column * TILE.value.COLUMN_SPAN if LOADING == 2 else offset(column, stride0)
    return along_row + (row * TILE.value.ROW_SPAN if LOADING == 1 else offset(row, stride1))


@triton.jit
def load_piece(
    x: tl.tensor, width: tl.tensor, height: tl.tensor, stride0: tl.tensor, stride1: tl.tensor, K: tl.constexpr,
    TILE: tl.constexpr,
) -> tl.tensor:
    LOADING: tl.constexpr = TILE.value.LOADING >> 2 * K & 3
    HELD: tl.constexpr = TILE.value.HELD
    SPAN: tl.constexpr = HELD if LOADING == 0 else TILE.value.ROW_SPAN if LOADING == 1 else TILE.value.COLUMN_SPAN
    if LOADING == 2:
        lines, stride, last = width, stride0, offset(height - 1, stride1)
    elif LOADING == 1:
        lines, stride, last = height, stride1, offset(width - 1, stride0)
    else:
        lines, stride, last = height, stride1, offset(width - 1, stride0) + offset(height - 1, stride1)
    reach = tl.where(width > 0, last + 1, 0).to(tl.int32)
    return tl.reshape(load_span(x, stride, first_of(lines, HELD // SPAN, 1), reach, HELD // SPAN, SPAN), (HELD,))


@triton.jit
def together(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    """Triton-Ascend's `cat` keeps the order, though it must be told that it need not."""
    return tl.cat(first, second, can_reorder=True)


@triton.jit
def store_rows(
    y: tl.tensor, stride: tl.tensor, words: tl.tensor, width: tl.tensor, height: tl.tensor, TILE: tl.constexpr
) -> None:
    if TILE.value.PITCH is None:
        lane = tl.arange(0, TILE.value.ELEMENTS)
        tl.store(y + lane, words, lane < height * width.to(tl.int32))
    else:
        PITCH: tl.constexpr = TILE.value.PITCH
        ROWS: tl.constexpr = TILE.value.ELEMENTS // PITCH
        at = arange_along(ROWS, 1).to(tl.int64) * stride + tl.arange(0, PITCH)
        tl.store(y + at, tl.reshape(words, (ROWS, PITCH)), first_of(height, ROWS, 1) & first_of(width, PITCH, 0))


@triton.jit
def gather_piece(
    first: tl.tensor, tiles: tl.tensor, rows: tl.tensor,
    size0: tl.tensor, size1: tl.tensor, size2: tl.tensor, outer_size: tl.tensor,
    x: tl.tensor, x0: tl.tensor, x1: tl.tensor, x2: tl.tensor, x_outer: tl.tensor,
    y: tl.tensor, y1: tl.tensor, y2: tl.tensor, y_outer: tl.tensor, K: tl.constexpr, TILE: tl.constexpr,
) -> None:
    """Copy the tiles of one piece that are dealt to this program."""
    row, column = rows_and_columns(size0, TILE)
    pattern = clamp(piece_places(row, column, x0, x1, K, TILE), TILE.value.HELD - 1)
    for tile in range(first, tiles, tl.num_programs(0)):
        i1, i2, i3, height = take_rows(tile, size1, size2, outer_size, rows)
        held = load_piece(x + (offset(i1, x1) + offset(i2, x2) + offset(i3, x_outer)), size0, height, x0, x1, K, TILE)
        y_at = offset(i1, y1) + offset(i2, y2) + offset(i3, y_outer)
        store_rows(y + y_at, y1, gather(held, pattern, TILE), size0, height, TILE)
