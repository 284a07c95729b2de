"""Writing consecutive rows of a dense y from a vector of offsets in x, where a box for each run would cost far more.

A row has `width` words that lie `x_step` apart, in each of its `lines`; a single word has no `width`. x spans `extent`
words. Rows that lie close are gathered LANES words at a time from spans of SPAN, and others are loaded one by one, as
PAD words each. Rows that are too long for the first have no LANES, and those too spread out for the second no PAD.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import Config, count_tiles, offset, own_share, store_box
from tilemove.triton_kernels.ascend.lanes import divide, fill_words, gather, less
from tilemove.triton_kernels.ascend.look_up import bounds, load_rows, look_up, wanted_only
from tilemove.triton_kernels.tuning import Arguments

SHORT_CONFIGS = [Config({"ROWS": rows}) for rows in (2048, 1024, 512, 256)]
# So many rows are loaded one by one in the time that it takes to gather from one more span.
ROWS_FOR_A_SPAN = tl.constexpr(32)


def suited_short_rows(args: Arguments) -> dict[str, int]:
    """Half as many where finding their sources takes much of the buffer, and 2,048 would not fit."""
    look_ups = sum(args.get(name) is not None for name in ("offsets_ptr", "pages_ptr", "starts_ptr", "shifts_ptr"))
    is_crowded = look_ups > 1 or args.get("size2") is not None or ("counts_ptr" in args and args["width"] is not None)
    return {"ROWS": 1024 if is_crowded else 2048}


@triton.jit
def own_short_tiles(rows: tl.tensor, ROWS: tl.constexpr) -> tuple:
    """Return this core's range of `rows`, and a length that cuts it into equal tiles of at most ROWS."""
    first, stop = own_share(rows)
    step = (stop - first - 1) // tl.maximum(count_tiles(stop - first, 0, ROWS), 1) + 1
    return first.to(tl.int32), stop.to(tl.int32), tl.maximum(step, 1).to(tl.int32)


@triton.jit
def row_words(width: tl.tensor, lines: tl.tensor) -> tl.tensor:
    return offset(tl.cast(1 if width is None else width, tl.int32), lines)


@triton.jit
def _within_row(
    column: tl.tensor, width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor,
) -> tl.tensor:
    """Return where in a row of x the words of a row of y lie."""
    if lines is None:
        at = offset(column, x_step)
    else:
        line, in_line = divide(column, width)
        at = line * x_line_stride + offset(in_line, x_step)
    return at


@triton.jit
def _from_spans(
    x_ptr: tl.tensor, at: tl.tensor, y: tl.tensor, count: tl.tensor, width: tl.tensor, x_step: tl.tensor,
    lines: tl.tensor, x_line_stride: tl.tensor, fill: tl.tensor, LANES: tl.constexpr, SPAN: tl.constexpr,
) -> None:
    lane, words = tl.arange(0, at.numel if width is None else LANES), row_words(width, lines)
    row = lane * ((1 << 19) // words + 1) >> 19  # exact, since `LANES * words` is under 2**19
    column, height = lane - row * words, lane.numel // words
    within, filling = _within_row(column, width, x_step, lines, x_line_stride), fill_words(fill, column, y)
    for done in range(0, count, height):
        sources = at if width is None else gather(at, tl.minimum(row + done, at.numel - 1)) + within
        mask = lane < tl.minimum(count - done, height) * words
        tl.store(y + done * words + lane, look_up(x_ptr, sources, filling, SPAN), mask)


@triton.jit
def padded_order(
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, PAD: tl.constexpr,
) -> tl.tensor:
    """Return where each word of a row of y lies among the PAD that are loaded for it."""
    return _within_row(tl.minimum(tl.arange(0, PAD), row_words(width, lines) - 1), width, x_step, lines, x_line_stride)


@triton.jit
def padded_rows(
    x_ptr: tl.tensor, at: tl.tensor, highest: tl.tensor, order: tl.tensor, extent: tl.tensor, IS_DENSE: tl.constexpr,
) -> tl.tensor:
    """Load x's rows `at`, up to `highest`, each with its words first and in their `padded_order`."""
    PAD: tl.constexpr = order.numel
    rows, lead = load_rows(x_ptr, at, extent, PAD)
    if highest + PAD > extent * IS_DENSE:  # some row is not at the start of its words
        rows = gather(rows, (tl.arange(0, at.numel) * PAD + lead)[:, None] + order[None, :])
    return rows


@triton.jit
def _row_by_row(
    x_ptr: tl.tensor, at: tl.tensor, highest: tl.tensor, y: tl.tensor, count: tl.tensor, width: tl.tensor,
    x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, extent: tl.tensor, fill: tl.tensor,
    PAD: tl.constexpr,
) -> None:
    HEIGHT: tl.constexpr = 32 if PAD <= 128 else 4096 // PAD
    words, filling = row_words(width, lines), fill_words(fill, tl.arange(0, PAD), y)
    order = padded_order(width, x_step, lines, x_line_stride, PAD)
    for done in range(0, count, HEIGHT):
        sources = gather(at, tl.arange(0, HEIGHT) + done)
        rows = padded_rows(x_ptr, sources, highest, order, extent, (x_step is None) & (lines is None))
        kept = (sources >> 31 ^ -1).to(rows.dtype)[:, None]
        store_box(y + done * words, words, count - done, words, (rows ^ filling) & kept ^ filling)


@triton.jit
def copy_short_rows(
    x_ptr: tl.tensor, at: tl.tensor, found: tl.tensor, y_ptr: tl.tensor, first: tl.tensor, count: tl.tensor,
    fill: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, extent: tl.tensor,
    LANES: tl.constexpr, SPAN: tl.constexpr, PAD: tl.constexpr,
) -> None:
    """Write `count` rows of y from row `first` on: x's rows `at`, or else `fill` where they are not `found`."""
    tl.static_assert(at.numel >= 32, "ROWS must be at least 32, which are loaded together")
    at, y = wanted_only(at, less(tl.arange(0, at.numel), count) & found), y_ptr + first * row_words(width, lines)
    lowest, highest = bounds(at)
    if PAD is None:
        _from_spans(x_ptr, at, y, count, width, x_step, lines, x_line_stride, fill, LANES, SPAN)
    elif LANES is None:
        _row_by_row(x_ptr, at, highest, y, count, width, x_step, lines, x_line_stride, extent, fill, PAD)
    elif tl.maximum(highest, 0) - lowest < count * (SPAN // ROWS_FOR_A_SPAN):
        _from_spans(x_ptr, at, y, count, width, x_step, lines, x_line_stride, fill, LANES, SPAN)
    else:
        _row_by_row(x_ptr, at, highest, y, count, width, x_step, lines, x_line_stride, extent, fill, PAD)
