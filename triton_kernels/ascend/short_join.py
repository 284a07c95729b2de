"""`join_kernel` for pieces with short rows: a tile is whole rows of y, gathered on chip and stored as one run.

A row is the first ROW_AXES axes, one or two. A tile has `tile_rows` of them in its LANES; if they are not neighbours in
y, they lie PITCH apart there. A piece loads HELD words at a time, and its entry of LOADING says how: `(axis, span)` is
a span of so many words for each index along that axis, and the axis -1 means one dense span.
The launcher chooses the tile, which must fit the buffer.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import count_tiles, div_mod, own_share, store_box, take_tile
from tilemove.triton_kernels.ascend.join import first_own, nth
from tilemove.triton_kernels.ascend.lanes import below, bit_length, clamp, gather, load_spans, quotient, together
from tilemove.triton_kernels.tuning import jit


@triton.jit
def _lane_divmod(lane: tl.tensor, divisor: tl.tensor) -> tuple:
    divisor = tl.cast(divisor, tl.int32)
    shift = 15 + bit_length(divisor - 1)
    whole = quotient(lane, ((tl.full((), 1, tl.int32) << shift) + divisor - 1) // divisor << 5 | shift)
    return whole, lane - whole * divisor


@triton.jit
def _lane_indices(
    size0: tl.tensor, size1: tl.tensor, ROW_AXES: tl.constexpr, PITCH: tl.constexpr, LANES: tl.constexpr,
) -> tuple:
    """Return the words of a row, and each lane's index in the tile along axes 0 to 2."""
    row_words = (size0 if ROW_AXES == 1 else size0 * size1).to(tl.int32)
    row, in_row = _lane_divmod(tl.arange(0, LANES), row_words if PITCH is None else PITCH)
    if ROW_AXES == 1:
        i0, i1, i2 = in_row, row, 0
    else:
        i1, i0 = _lane_divmod(in_row, size0)
        i2 = row
    return row_words, i0, i1, i2


@triton.jit
def _count_row_tiles(
    size1: tl.tensor, size2: tl.tensor, size3: tl.tensor, rows: tl.tensor, ROW_AXES: tl.constexpr,
) -> tl.tensor:
    return (count_tiles(size1, 0, rows) * size2 if ROW_AXES == 1 else count_tiles(size2, 0, rows)) * size3


@triton.jit
def _take_rows(tile: tl.tensor, size1: tl.tensor, size2: tl.tensor, rows: tl.tensor, ROW_AXES: tl.constexpr) -> tuple:
    """Return a tile's first indices along axes 1 to 3, and how many of `rows` it has."""
    rest, first, _, height = take_tile(tile, size1 if ROW_AXES == 1 else size2, 0, rows)
    if ROW_AXES == 1:
        i1 = first
        i3, i2 = div_mod(rest, size2)
    else:
        i1, i2, i3 = first * 0, first, rest
    return i1, i2, i3, height


@triton.jit
def _places(
    i0: tl.tensor, i1: tl.tensor, i2: tl.tensor, x0: tl.tensor, x1: tl.tensor, x2: tl.tensor, AXIS: tl.constexpr,
    SPAN: tl.constexpr,
) -> tl.tensor:
    """Return where `_load_piece` puts an element."""
    places = i0 * (SPAN if AXIS == 0 else tl.cast(x0, tl.int32)) + i1 * (SPAN if AXIS == 1 else tl.cast(x1, tl.int32))
    return places + i2 * (SPAN if AXIS == 2 else tl.cast(x2, tl.int32))


@triton.jit
def _load_piece(
    x: tl.tensor, size0: tl.tensor, size1: tl.tensor, height: tl.tensor, x0: tl.tensor, x1: tl.tensor, x2: tl.tensor,
    ROW_AXES: tl.constexpr, AXIS: tl.constexpr, SPAN: tl.constexpr, HELD: tl.constexpr,
) -> tl.tensor:
    """Load `height` rows of a piece whose strides are x0 to x2. A spare piece loads nothing."""
    n1, n2 = height if ROW_AXES == 1 else size1, 1 if ROW_AXES == 1 else height
    last = _places(size0 - 1, n1 - 1, n2 - 1, x0, x1, x2, AXIS, 0)
    reach = tl.where((size0 > 0) & (n1 > 0), last + 1, 0).to(tl.int32)
    stride, lines = x0 if AXIS == 0 else x1 if AXIS == 1 else x2, size0 if AXIS == 0 else n1 if AXIS == 1 else n2
    return tl.reshape(load_spans(x, stride, lines, reach, HELD // SPAN, SPAN), (HELD,))


@triton.jit
def _store_rows(
    y: tl.tensor, stride: tl.tensor, words: tl.tensor, width: tl.tensor, height: tl.tensor, PITCH: tl.constexpr,
) -> None:
    if PITCH is None:
        tl.store(y + tl.arange(0, words.numel), words, tl.arange(0, words.numel) < height * width)
    else:
        store_box(y, stride, height, width, tl.reshape(words, (words.numel // PITCH, PITCH)))


@jit
def interleave_kernel(
    whole_ptr: tl.tensor, whole_offset: tl.tensor, whole1: tl.tensor, whole2: tl.tensor, whole3: tl.tensor,
    size0: tl.tensor, size1: tl.tensor, size2: tl.tensor, size3: tl.tensor, tile_rows: tl.tensor,
    a_ptr: tl.tensor, a_length: tl.tensor, a0: tl.tensor, a1: tl.tensor, a2: tl.tensor, a3: tl.tensor,
    b_ptr: tl.tensor, b_length: tl.tensor, b0: tl.tensor, b1: tl.tensor, b2: tl.tensor, b3: tl.tensor,
    c_ptr: tl.tensor, c_length: tl.tensor, c0: tl.tensor, c1: tl.tensor, c2: tl.tensor, c3: tl.tensor,
    d_ptr: tl.tensor, d_length: tl.tensor, d0: tl.tensor, d1: tl.tensor, d2: tl.tensor, d3: tl.tensor,
    e_ptr: tl.tensor, e_length: tl.tensor, e0: tl.tensor, e1: tl.tensor, e2: tl.tensor, e3: tl.tensor,
    f_ptr: tl.tensor, f_length: tl.tensor, f0: tl.tensor, f1: tl.tensor, f2: tl.tensor, f3: tl.tensor,
    g_ptr: tl.tensor, g_length: tl.tensor, g0: tl.tensor, g1: tl.tensor, g2: tl.tensor, g3: tl.tensor,
    h_ptr: tl.tensor, h_length: tl.tensor, h0: tl.tensor, h1: tl.tensor, h2: tl.tensor, h3: tl.tensor,
    JOINED: tl.constexpr, LOADING: tl.constexpr, ROW_AXES: tl.constexpr, PITCH: tl.constexpr, LANES: tl.constexpr,
    HELD: tl.constexpr,
) -> None:
    """Join pieces along an axis of the row: each row of the whole is put together from all of them."""
    PIECES: tl.constexpr = len(LOADING.value)
    row_words, lane0, lane1, lane2 = _lane_indices(size0, size1, ROW_AXES, PITCH, LANES)
    for K in tl.static_range(PIECES):
        x0, x1 = nth(K, a0, b0, c0, d0, e0, f0, g0, h0), nth(K, a1, b1, c1, d1, e1, f1, g1, h1)
        x2 = nth(K, a2, b2, c2, d2, e2, f2, g2, h2)
        own = _places(lane0, lane1, lane2, x0, x1, x2, LOADING.value[K][0], LOADING.value[K][1]) + K * HELD
        if K == 0:
            places = own
        else:  # a lane that lies before this piece keeps its place
            places = own + (below(lane0 if JOINED == 0 else lane1, 0) & places - own)
        length = nth(K, a_length, b_length, c_length, d_length, e_length, f_length, g_length, h_length)
        lane0, lane1 = lane0 - length if JOINED == 0 else lane0, lane1 - length if JOINED == 1 else lane1
    places = clamp(places, PIECES * HELD - 1)

    first, stop = own_share(_count_row_tiles(size1, size2, size3, tile_rows, ROW_AXES))
    for tile in range(first, stop):
        i1, i2, i3, height = _take_rows(tile, size1, size2, tile_rows, ROW_AXES)
        for K in tl.static_range(PIECES):
            x0, x1 = nth(K, a0, b0, c0, d0, e0, f0, g0, h0), nth(K, a1, b1, c1, d1, e1, f1, g1, h1)
            x2, x3 = nth(K, a2, b2, c2, d2, e2, f2, g2, h2), nth(K, a3, b3, c3, d3, e3, f3, g3, h3)
            x = nth(K, a_ptr, b_ptr, c_ptr, d_ptr, e_ptr, f_ptr, g_ptr, h_ptr) + (i1 * x1 + i2 * x2 + i3 * x3)
            length = nth(K, a_length, b_length, c_length, d_length, e_length, f_length, g_length, h_length)
            n0, n1 = length if JOINED == 0 else size0, length if JOINED == 1 else size1
            held = _load_piece(x, n0, n1, height, x0, x1, x2, ROW_AXES, LOADING.value[K][0], LOADING.value[K][1], HELD)
            if K % 2 == 0:  # only equal lengths can be put together
                one = held
            elif K % 4 == 1:
                two = together(one, held)
            elif K == 3:
                four = together(two, together(one, held))
            else:
                eight = together(four, together(two, together(one, held)))
        words = gather(two if PIECES == 2 else four if PIECES == 4 else eight, places)
        y = whole_ptr + (whole_offset + i1 * whole1 + i2 * whole2 + i3 * whole3)
        _store_rows(y, whole1 if ROW_AXES == 1 else whole2, words, row_words, height, PITCH)


@triton.jit
def _gather_piece(
    dealt: tl.tensor, tile_rows: tl.tensor, size0: tl.tensor, size1: tl.tensor, size2: tl.tensor, size3: tl.tensor,
    x_ptr: tl.tensor, x0: tl.tensor, x1: tl.tensor, x2: tl.tensor, x3: tl.tensor, y_ptr: tl.tensor, y1: tl.tensor,
    y2: tl.tensor, y3: tl.tensor,
    AXIS: tl.constexpr, SPAN: tl.constexpr, ROW_AXES: tl.constexpr, PITCH: tl.constexpr, LANES: tl.constexpr,
    HELD: tl.constexpr,
) -> tl.tensor:
    """Copy this core's share of a piece, after so many tiles were `dealt`. Return how many that makes."""
    rows = tl.minimum(LANES // tl.maximum(size0 if ROW_AXES == 1 else size0 * size1, 1), tile_rows)
    tiles = tl.where((size0 > 0) & (size1 > 0), _count_row_tiles(size1, size2, size3, rows, ROW_AXES), 0)
    own = first_own(dealt)
    if own < tiles:
        row_words, lane0, lane1, lane2 = _lane_indices(size0, size1, ROW_AXES, PITCH, LANES)
        places = clamp(_places(lane0, lane1, lane2, x0, x1, x2, AXIS, SPAN), HELD - 1)
        for tile in range(own, tiles, tl.num_programs(0)):
            i1, i2, i3, height = _take_rows(tile, size1, size2, rows, ROW_AXES)
            x, y = x_ptr + (i1 * x1 + i2 * x2 + i3 * x3), y_ptr + (i1 * y1 + i2 * y2 + i3 * y3)
            words = gather(_load_piece(x, size0, size1, height, x0, x1, x2, ROW_AXES, AXIS, SPAN, HELD), places)
            _store_rows(y, y1 if ROW_AXES == 1 else y2, words, row_words, height, PITCH)
    return dealt + tiles


@jit
def short_join_kernel(
    whole_ptr: tl.tensor, whole_offset: tl.tensor, whole0: tl.tensor, whole1: tl.tensor, whole2: tl.tensor,
    whole3: tl.tensor, size0: tl.tensor, size1: tl.tensor, size2: tl.tensor, size3: tl.tensor, tile_rows: tl.tensor,
    a_ptr: tl.tensor, a_length: tl.tensor, a0: tl.tensor, a1: tl.tensor, a2: tl.tensor, a3: tl.tensor,
    b_ptr: tl.tensor, b_length: tl.tensor, b0: tl.tensor, b1: tl.tensor, b2: tl.tensor, b3: tl.tensor,
    c_ptr: tl.tensor, c_length: tl.tensor, c0: tl.tensor, c1: tl.tensor, c2: tl.tensor, c3: tl.tensor,
    d_ptr: tl.tensor, d_length: tl.tensor, d0: tl.tensor, d1: tl.tensor, d2: tl.tensor, d3: tl.tensor,
    e_ptr: tl.tensor, e_length: tl.tensor, e0: tl.tensor, e1: tl.tensor, e2: tl.tensor, e3: tl.tensor,
    f_ptr: tl.tensor, f_length: tl.tensor, f0: tl.tensor, f1: tl.tensor, f2: tl.tensor, f3: tl.tensor,
    g_ptr: tl.tensor, g_length: tl.tensor, g0: tl.tensor, g1: tl.tensor, g2: tl.tensor, g3: tl.tensor,
    h_ptr: tl.tensor, h_length: tl.tensor, h0: tl.tensor, h1: tl.tensor, h2: tl.tensor, h3: tl.tensor,
    JOINED: tl.constexpr, SPLITS: tl.constexpr, LOADING: tl.constexpr, ROW_AXES: tl.constexpr, PITCH: tl.constexpr,
    LANES: tl.constexpr, HELD: tl.constexpr,
) -> None:
    """Split, or join along an axis outside the row: each piece is gathered by itself."""
    at, dealt = tl.cast(whole_offset, tl.int64), tl.zeros((), tl.int64)
    for K in tl.static_range(len(LOADING.value)):
        piece = nth(K, a_ptr, b_ptr, c_ptr, d_ptr, e_ptr, f_ptr, g_ptr, h_ptr)
        length = nth(K, a_length, b_length, c_length, d_length, e_length, f_length, g_length, h_length)
        s0, s1 = nth(K, a0, b0, c0, d0, e0, f0, g0, h0), nth(K, a1, b1, c1, d1, e1, f1, g1, h1)
        s2, s3 = nth(K, a2, b2, c2, d2, e2, f2, g2, h2), nth(K, a3, b3, c3, d3, e3, f3, g3, h3)
        n0, n1 = length if JOINED == 0 else size0, length if JOINED == 1 else size1
        n2, n3 = length if JOINED == 2 else size2, length if JOINED == 3 else size3
        if SPLITS:
            dealt = _gather_piece(
                dealt, tile_rows, n0, n1, n2, n3, whole_ptr + at, whole0, whole1, whole2, whole3, piece, s1, s2, s3,
                LOADING.value[K][0], LOADING.value[K][1], ROW_AXES, PITCH, LANES, HELD,
            )
        else:
            dealt = _gather_piece(
                dealt, tile_rows, n0, n1, n2, n3, piece, s0, s1, s2, s3, whole_ptr + at, whole1, whole2, whole3,
                LOADING.value[K][0], LOADING.value[K][1], ROW_AXES, PITCH, LANES, HELD,
            )
        stride = whole0 if JOINED == 0 else whole1 if JOINED == 1 else whole2 if JOINED == 2 else whole3
        at += tl.cast(length, tl.int64) * stride
