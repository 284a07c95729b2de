"""Pieces with short rows, on Ascend: a tile is whole rows of y, gathered on chip and stored as one run of ELEMENTS.

A row is the first ROW_AXES axes, one or two. If y's rows are not neighbours, they lie PITCH apart in the tile.

Each piece loads HELD words at a time, and LOADING has two bits for each that say how. With 0 they are one dense span.
With k + 1 they are a span of SPANk words for each index along axis k.
"""

import inspect

import triton
import triton.language as tl

from tilemove.triton_kernels.common.lanes import bit_length
from tilemove.triton_kernels.common.on_chip import clamp, gather, load_span, quotient
from tilemove.triton_kernels.common.tiles import arange_along, div_mod, first_of, offset

# Before it took an axis, `cat` had to be allowed to reorder. Triton-Ascend's never does.
MUST_ALLOW_REORDERING = tl.constexpr("dim" not in inspect.signature(tl.cat).parameters)


@triton.jit
def together(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    return tl.cat(first, second, can_reorder=MUST_ALLOW_REORDERING)


@triton.jit
def _lane_divmod(lane: tl.tensor, divisor: tl.tensor) -> tuple:
    divisor = tl.cast(divisor, tl.int32)
    shift = 15 + bit_length(divisor - 1)
    whole = quotient(lane, ((tl.full((), 1, tl.int32) << shift) + divisor - 1) // divisor << 5 | shift)
    return whole, lane - whole * divisor


@triton.jit
def row_words(size0: tl.tensor, size1: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    return (size0 if TILE.value.ROW_AXES == 1 else size0 * size1).to(tl.int32)


@triton.jit
def lane_indices(size0: tl.tensor, size1: tl.tensor, TILE: tl.constexpr) -> tuple:
    """Each lane's index in the tile, along axes 0 to 2."""
    period = row_words(size0, size1, TILE) if TILE.value.PITCH is None else TILE.value.PITCH
    row, in_row = _lane_divmod(tl.arange(0, TILE.value.ELEMENTS), period)
    if TILE.value.ROW_AXES == 1:
        i0, i1, i2 = in_row, row, 0
    else:
        i1, i0 = _lane_divmod(in_row, size0)
        i2 = row
    return i0, i1, i2


@triton.jit
def row_tiles(
    size1: tl.tensor, size2: tl.tensor, outer_size: tl.tensor, rows: tl.tensor, TILE: tl.constexpr
) -> tl.tensor:
    """How many tiles of `rows` there are."""
    if TILE.value.ROW_AXES == 1:
        tiles = offset((size1.to(tl.int64) + rows - 1) // rows, size2)
    else:
        tiles = (size2.to(tl.int64) + rows - 1) // rows
    return offset(tiles, outer_size)


@triton.jit
def take_rows(
    tile: tl.tensor, size1: tl.tensor, size2: tl.tensor, outer_size: tl.tensor, rows: tl.tensor, TILE: tl.constexpr
) -> tuple:
    """A tile's first indices along axes 1 and 2 and the outer one, and how many of `rows` it has."""
    size = (size1 if TILE.value.ROW_AXES == 1 else size2).to(tl.int64)
    LAST: tl.constexpr = size2 is None if TILE.value.ROW_AXES == 1 else outer_size is None
    rest, number = div_mod(tl.cast(tile, tl.int64), (size + rows - 1) // rows, LAST)
    if TILE.value.ROW_AXES == 1:
        i1 = number * rows
        i3, i2 = div_mod(rest, size2, outer_size is None)
    else:
        i1, i2, i3 = number * 0, number * rows, rest
    return i1, i2, i3, tl.minimum(size - number * rows, rows).to(tl.int32)


@triton.jit
def piece_places(
    i0: tl.tensor, i1: tl.tensor, i2: tl.tensor, x0: tl.tensor, x1: tl.tensor, x2: tl.tensor, K: tl.constexpr,
    TILE: tl.constexpr,
) -> tl.tensor:
    """Where `load_piece` puts an element."""
    WAY: tl.constexpr = TILE.value.LOADING >> 2 * K & 3
    places = i0 * TILE.value.SPAN0 if WAY == 1 else offset(i0, x0)
    places += i1 * TILE.value.SPAN1 if WAY == 2 else offset(i1, x1)
    if TILE.value.ROW_AXES == 2:
        places += i2 * TILE.value.SPAN2 if WAY == 3 else offset(i2, x2)
    return places.to(tl.int32)


@triton.jit
def load_piece(
    x: tl.tensor, size0: tl.tensor, size1: tl.tensor, height: tl.tensor, x0: tl.tensor, x1: tl.tensor, x2: tl.tensor,
    K: tl.constexpr, TILE: tl.constexpr,
) -> tl.tensor:
    """`height` rows of piece K, whose strides are x0 to x2. A spare piece loads nothing."""
    WAY: tl.constexpr = TILE.value.LOADING >> 2 * K & 3
    HELD: tl.constexpr = TILE.value.HELD
    n1 = height if TILE.value.ROW_AXES == 1 else size1
    last = height * 0
    if WAY != 1:
        last += offset(size0 - 1, x0).to(tl.int32)
    if WAY != 2:
        last += offset(n1 - 1, x1).to(tl.int32)
    if WAY != 3 and TILE.value.ROW_AXES == 2:
        last += offset(height - 1, x2).to(tl.int32)
    reach = tl.where((size0 > 0) & (n1 > 0), last + 1, 0)
    if WAY == 0:
        held = load_span(x, None, True, reach, 1, HELD)
    else:
        SPAN: tl.constexpr = TILE.value.SPAN0 if WAY == 1 else TILE.value.SPAN1 if WAY == 2 else TILE.value.SPAN2
        lines = first_of(size0 if WAY == 1 else n1 if WAY == 2 else height, HELD // SPAN, 1)
        held = load_span(x, x0 if WAY == 1 else x1 if WAY == 2 else x2, lines, reach, HELD // SPAN, SPAN)
    return tl.reshape(held, (HELD,))


@triton.jit
def store_rows(
    y: tl.tensor, y1: tl.tensor, y2: tl.tensor, words: tl.tensor, width: tl.tensor, height: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    if TILE.value.PITCH is None:
        lane = tl.arange(0, TILE.value.ELEMENTS)
        tl.store(y + lane, words, lane < height * width)
    else:
        PITCH: tl.constexpr = TILE.value.PITCH
        ROWS: tl.constexpr = TILE.value.ELEMENTS // PITCH
        at = offset(arange_along(ROWS, 1).to(tl.int64), y1 if TILE.value.ROW_AXES == 1 else y2) + tl.arange(0, PITCH)
        tl.store(y + at, tl.reshape(words, (ROWS, PITCH)), first_of(height, ROWS, 1) & first_of(width, PITCH, 0))


@triton.jit
def gather_piece(
    first: tl.tensor, tiles: tl.tensor, rows: tl.tensor,
    size0: tl.tensor, size1: tl.tensor, size2: tl.tensor, outer_size: tl.tensor,
    x: tl.tensor, x0: tl.tensor, x1: tl.tensor, x2: tl.tensor, x_outer: tl.tensor,
    y: tl.tensor, y1: tl.tensor, y2: tl.tensor, y_outer: tl.tensor, K: tl.constexpr, TILE: tl.constexpr,
) -> None:
    """Copy the tiles of one piece that are dealt to this program."""
    lane0, lane1, lane2 = lane_indices(size0, size1, TILE)
    pattern = clamp(piece_places(lane0, lane1, lane2, x0, x1, x2, K, TILE), TILE.value.HELD - 1)
    for tile in range(first, tiles, tl.num_programs(0)):
        i1, i2, i3, height = take_rows(tile, size1, size2, outer_size, rows, TILE)
        x_at = offset(i1, x1) + offset(i2, x2) + offset(i3, x_outer)
        words = gather(load_piece(x + x_at, size0, size1, height, x0, x1, x2, K, TILE), pattern, TILE)
        y_at = offset(i1, y1) + offset(i2, y2) + offset(i3, y_outer)
        store_rows(y + y_at, y1, y2, words, row_words(size0, size1, TILE), height, TILE)
