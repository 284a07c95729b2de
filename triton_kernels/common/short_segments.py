"""Sum a whole block of short segments at once: step k adds row k of every segment that is so long."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.counts import clamped, load_narrow_counts, running_sums
from tilemove.triton_kernels.common.on_chip import below, gather, load_span, quotient
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.tiles import arange_along, offset

# The most rows in a short segment, and the most words of a block's rows that Ascend's buffer takes.
SHORT_SEGMENT, SPAN = tl.constexpr(24), tl.constexpr(8192)


@triton.jit
def sum_by_loading(
    grad_ptr: tl.tensor, order_ptr: tl.tensor, counts_ptr: tl.tensor, out: tl.tensor,
    first: tl.tensor, segments: tl.tensor, start: tl.tensor, rows: tl.tensor, is_mine: tl.tensor,
    counts_stride: tl.tensor, grad_row_stride: tl.tensor, out_row_stride: tl.tensor,
    grad_at: tl.tensor, out_at: tl.tensor, columns: tl.tensor, TILE: tl.constexpr,
) -> tl.tensor:
    """Whether the `segments` from `first` on are all short. If so, and the block `is_mine`, sum them into `out`.

    Their rows begin at `start` of all `rows`, and the `*_at` are the offsets of a row's `columns`.
    """
    FLOAT: tl.constexpr = TILE.value.FLOAT
    ALIGN: tl.constexpr = TILE.value.ALIGN
    index = tl.arange(0, TILE.value.COUNTS)
    counts = tl.load(counts_ptr + offset(first + index, counts_stride), index < segments, 0)
    counts = clamped(counts, SHORT_SEGMENT + 1).to(tl.int32)
    longest = tl.max(counts, 0)
    are_short = (longest <= SHORT_SEGMENT) & (start + tl.sum(counts, 0) <= rows)
    if are_short & is_mine:
        firsts = (tl.cumsum(counts, 0) - counts).to(tl.int64)[:, None]
        grad, at = grad_ptr + offset(start, grad_row_stride, ALIGN), offset(firsts, grad_row_stride, ALIGN) + grad_at
        totals = tl.zeros(at.shape, tl.float64 if FLOAT == "float64" else tl.float32)
        for step in range(0, longest, 2):
            for k in tl.static_range(2):  # two loads in flight
                present = step + k < counts[:, None]
                if order_ptr is None:
                    pointers = grad + offset(tl.cast(step + k, tl.int64), grad_row_stride, ALIGN) + at
                else:
                    source = tl.load(order_ptr + (start + step + k) + firsts, present, 0)
                    pointers = grad_ptr + (offset(source, grad_row_stride, ALIGN) + grad_at)
                totals += widen(tl.load(pointers, present & columns, 0), FLOAT)
        segment = arange_along(TILE.value.COUNTS, 1)
        to = offset(segment.to(tl.int64), out_row_stride, ALIGN) + out_at
        tl.store(out + to, narrow(totals, FLOAT), (segment < segments) & columns)
    return are_short


@triton.jit
def sum_by_gathering(
    grad_ptr: tl.tensor, halves_ptr: tl.tensor, out: tl.tensor,
    first: tl.tensor, segments: tl.tensor, start: tl.tensor, rows: tl.tensor, is_mine: tl.tensor,
    width: tl.tensor, per_row: tl.tensor, TILE: tl.constexpr,
) -> tl.tensor:
    """The same for contiguous rows of `width <= COLUMNS` words, which must also fit one span."""
    COUNTS: tl.constexpr = TILE.value.COUNTS
    counts = load_narrow_counts(halves_ptr, first, segments, SHORT_SEGMENT + 1, TILE.value.HALVES, COUNTS)
    longest, own_rows = tl.max(counts, 0), tl.sum(counts, 0)
    are_short = (longest <= SHORT_SEGMENT) & (start + own_rows <= rows) & (own_rows * width <= SPAN)
    if are_short & is_mine:
        span = load_span(grad_ptr + start * width, None, True, own_rows * width, 1, SPAN)
        element = tl.arange(0, COUNTS * TILE.value.COLUMNS)
        segment = tl.minimum(quotient(element, per_row), COUNTS - 1)
        # One gather gives each element both its segment's first word and its count.
        both = gather((running_sums(counts, SPAN, TILE) - counts) * width << 5 | counts, segment, TILE)
        index, count = (both >> 5) + (element - segment * width), both & 31
        totals = tl.zeros(element.shape, tl.float32)
        for k in range(longest):
            words = gather(span, tl.minimum(index + k * width, SPAN - 1), TILE)
            totals += widen(words & below(k, count).to(words.dtype), TILE.value.FLOAT)
        tl.store(out + element, narrow(totals, TILE.value.FLOAT), element < (segments * width).to(tl.int32))
    return are_short
