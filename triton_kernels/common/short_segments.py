"""Sum a whole block of short segments at once: step k adds row k of every segment that is so long."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.counts import running_sums
from tilemove.triton_kernels.common.picking import below, load_span, pick, quotient
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.tiles import lanes, offset
from tilemove.triton_kernels.common.words import signed

# The most rows in a short segment, and the most words of a block's rows that Ascend's buffer takes.
SHORT_SEGMENT, SPAN = tl.constexpr(24), tl.constexpr(8192)


@triton.jit
def sum_by_loading(
    grad_ptr: tl.tensor, order_ptr: tl.tensor, start: tl.tensor, grad_at: tl.tensor, grad_row_stride: tl.tensor,
    out: tl.tensor, out_at: tl.tensor, out_row_stride: tl.tensor, columns: tl.tensor,
    counts: tl.tensor, longest: tl.tensor, feeds: tl.tensor,
    FLOAT: tl.constexpr, SIGN: tl.constexpr, ALIGN: tl.constexpr,
) -> None:
    """The block's rows begin at row `start` and at `out`, and the `*_at` are the offsets of a row's `columns`."""
    firsts = (tl.cumsum(counts, 0) - counts).to(tl.int64)[:, None]
    grad, at = grad_ptr + offset(start, grad_row_stride, ALIGN), offset(firsts, grad_row_stride, ALIGN) + grad_at
    totals = tl.zeros(at.shape, tl.float64 if FLOAT == "float64" else tl.float32)
    for first in range(0, longest, 2):
        for k in tl.static_range(2):  # two loads in flight
            present = first + k < counts[:, None]
            if order_ptr is None:
                pointers = grad + offset(tl.cast(first + k, tl.int64), grad_row_stride, ALIGN) + at
            else:
                source = tl.load(order_ptr + (start + first + k) + firsts, present, 0)
                pointers = grad_ptr + (offset(source, grad_row_stride, ALIGN) + grad_at)
            totals += widen(signed(tl.load(pointers, present & columns, 0), at, SIGN), FLOAT)
    feed = lanes(counts.numel, 1)
    to = offset(feed.to(tl.int64), out_row_stride, ALIGN) + out_at
    tl.store(out + to, narrow(totals, FLOAT), (feed < feeds) & columns)


@triton.jit
def sum_by_picking(
    grad: tl.tensor, out: tl.tensor, counts: tl.tensor, longest: tl.tensor, rows: tl.tensor, feeds: tl.tensor,
    width: tl.tensor, per_row: tl.tensor,
    FLOAT: tl.constexpr, TARGET: tl.constexpr, COUNTS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:
    """The same for contiguous rows of `width <= COLUMNS` words, from one span of the block's `rows`, at `grad`."""
    span = load_span(grad, None, True, rows * width, 1, SPAN)
    lane = tl.arange(0, COUNTS * COLUMNS)
    feed = tl.minimum(quotient(lane, per_row), COUNTS - 1)
    # One pick gives each lane both its segment's first word and its count.
    both = pick((running_sums(counts, SPAN, COUNTS, TARGET) - counts) * width << 5 | counts, feed, TARGET)
    index, count = (both >> 5) + (lane - feed * width), both & 31
    totals = tl.zeros(lane.shape, tl.float32)
    for k in range(longest):
        words = pick(span, tl.minimum(index + k * width, SPAN - 1), TARGET)
        totals += widen(words & below(k, count).to(words.dtype), FLOAT)
    tl.store(out + lane, narrow(totals, FLOAT), lane < (feeds * width).to(tl.int32))
