"""The row mover's body ON_CHIP, for short runs on a target where a box for each would cost far more.

It takes a vector of source offsets, and writes consecutive rows of a dense y. `padded_rows` only loads them.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.lanes import divide, less
from tilemove.triton_kernels.common.look_up import bounds, load_rows, look_up, wanted_only
from tilemove.triton_kernels.common.on_chip import gather
from tilemove.triton_kernels.common.tiles import arange_along, offset
from tilemove.triton_kernels.common.words import fill_words


@triton.jit
def _within_row(column: tl.tensor, width: tl.tensor, x_outer_stride: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """Where in a row of x the words of a row of y lie."""
    if TILE.value.AXES == 1:
        at = offset(column, x_outer_stride)
    else:
        outer, inner = divide(column, width, TILE)
        at = offset(outer, x_outer_stride) + inner * TILE.value.X_STRIDE0
    return at


@triton.jit
def _fill(column: tl.tensor, y: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """A kernel with no FILL finds every row."""
    return tl.zeros((), y.dtype.element_ty) if TILE.value.FILL is None else fill_words(column, y, TILE)


@triton.jit
def _from_spans(
    x_ptr: tl.tensor, at: tl.tensor, y: tl.tensor, count: tl.tensor, words: tl.tensor,
    width: tl.tensor, x_outer_stride: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Gather ELEMENTS words at a time, and store them as one run."""
    ROWS: tl.constexpr = TILE.value.ROWS
    ELEMENTS: tl.constexpr = TILE.value.ELEMENTS
    element = tl.arange(0, ELEMENTS)
    row = element * ((1 << 19) // words + 1) >> 19  # exact, since `ELEMENTS * words` is under 2**19
    column, height = element - row * words, ELEMENTS // words
    within, fill = _within_row(column, width, x_outer_stride, TILE), _fill(column, y, TILE)
    for done in range(0, count, height):
        if TILE.value.IS_WORD:
            sources = at
        else:
            sources = gather(at, tl.minimum(row + done, ROWS - 1), TILE) + within
        mask = element < tl.minimum(count - done, height) * words
        tl.store(y + done * words + element, look_up(x_ptr, sources, fill, TILE.value.SPAN, TILE), mask)


@triton.jit
def padded_rows(
    x_ptr: tl.tensor, at: tl.tensor, width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor,
    extent: tl.tensor, TILE: tl.constexpr,
) -> tl.tensor:
    """A tile of x's rows `at`, each with its words in y's order at the start of PAD."""
    PAD: tl.constexpr = TILE.value.PAD
    rows, lead = load_rows(x_ptr, at, extent, PAD)
    if tl.max(at, 0) + PAD > extent * TILE.value.IS_DENSE:  # some row is not at the start of its words
        words = width if outer_size is None else width * outer_size
        within = _within_row(tl.minimum(tl.arange(0, PAD), words - 1), width, x_outer_stride, TILE)
        rows = gather(rows, (tl.arange(0, TILE.value.ROWS) * PAD + lead)[:, None] + within[None, :], TILE)
    return rows


@triton.jit
def _from_rows(
    x_ptr: tl.tensor, at: tl.tensor, highest: tl.tensor, y: tl.tensor, count: tl.tensor, words: tl.tensor,
    width: tl.tensor, x_outer_stride: tl.tensor, extent: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Load HEIGHT rows at a time, each PAD words long, and store them as a box."""
    HEIGHT: tl.constexpr = TILE.value.HEIGHT
    PAD: tl.constexpr = TILE.value.PAD
    row, column = tl.arange(0, HEIGHT), tl.arange(0, PAD)
    within = _within_row(tl.minimum(column, words - 1), width, x_outer_stride, TILE)
    for done in range(0, count, HEIGHT):
        sources = gather(at, row + done, TILE)
        rows, lead = load_rows(x_ptr, sources, extent, PAD)
        if highest + PAD > extent * TILE.value.IS_DENSE:  # some row is not at the start of its words
            rows = gather(rows, (row * PAD + lead)[:, None] + within[None, :], TILE)
        kept = (sources >> 31 ^ -1).to(rows.dtype)[:, None]
        fill = _fill(column, y, TILE)
        mask = (arange_along(HEIGHT, 1) < count - done) & (column < words)
        tl.store(y + done * words + (arange_along(HEIGHT, 1) * words + column), (rows ^ fill) & kept ^ fill, mask)


@triton.jit
def copy_gathered(
    x_ptr: tl.tensor, at: tl.tensor, found: tl.tensor, y_ptr: tl.tensor, first: tl.tensor, count: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, extent: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Write `count` rows of y from row `first` on: x's rows `at`, or FILL where not `found`. x spans `extent` words.

    Rows that lie under CLOSE words apart, on average, come from spans, and others one by one. Rows too long for the
    first have no ELEMENTS, and those too spread out for the second no PAD.
    """
    words = width if outer_size is None else width * outer_size
    at, y = wanted_only(at, less(tl.arange(0, TILE.value.ROWS), count) & found), y_ptr + first * words
    lowest, highest = bounds(at)
    if TILE.value.PAD is None:
        _from_spans(x_ptr, at, y, count, words, width, x_outer_stride, TILE)
    elif TILE.value.ELEMENTS is None:
        _from_rows(x_ptr, at, highest, y, count, words, width, x_outer_stride, extent, TILE)
    elif tl.maximum(highest, 0) - lowest < count * TILE.value.CLOSE:
        _from_spans(x_ptr, at, y, count, words, width, x_outer_stride, TILE)
    else:
        _from_rows(x_ptr, at, highest, y, count, words, width, x_outer_stride, extent, TILE)
