"""Sum many short segments at once: a step adds the next STEPS rows of every segment that is so long.

The segments are one block of COUNTS. Their rows are counted from the block's first, in int32.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.on_chip import clamp, gather, load_span, quotient
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.tiles import arange_along, offset

# The words of consecutive rows that Ascend's buffer takes at a time.
SPAN = tl.constexpr(8192)


@triton.jit
def sum_by_loading(
    grad_ptr: tl.tensor, order_ptr: tl.tensor, out: tl.tensor, start: tl.tensor, firsts: tl.tensor, counts: tl.tensor,
    wanted: tl.tensor, grad_row_stride: tl.tensor, out_row_stride: tl.tensor,
    grad_at: tl.tensor, out_at: tl.tensor, columns: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Sum the `wanted` segments of a block that begins at row `start`. The `*_at` are offsets of a row's `columns`."""
    FLOAT: tl.constexpr = TILE.value.FLOAT
    ALIGN: tl.constexpr = TILE.value.ALIGN
    STEPS: tl.constexpr = TILE.value.STEPS
    longest, firsts, counts = tl.max(counts, 0), firsts.to(tl.int64)[:, None], counts[:, None]
    if STEPS > 1:
        step = arange_along(STEPS, 1)
        firsts, counts = firsts[:, None] + step, counts[:, None] - step
    grad, at = grad_ptr + offset(start, grad_row_stride, ALIGN), offset(firsts, grad_row_stride, ALIGN) + grad_at
    totals = tl.zeros(at.shape, tl.float64 if FLOAT == "float64" else tl.float32)
    for done in range(0, longest, 2 * STEPS):
        for k in tl.static_range(0, 2 * STEPS, STEPS):  # two loads in flight
            present = done + k < counts
            if order_ptr is None:
                pointers = grad + offset(tl.cast(done + k, tl.int64), grad_row_stride, ALIGN) + at
            else:
                source = tl.load(order_ptr + (start + done + k) + firsts, present, 0)
                pointers = grad_ptr + (offset(source, grad_row_stride, ALIGN) + grad_at)
            totals += widen(tl.load(pointers, present & columns, 0), FLOAT)
    if STEPS > 1:
        totals = tl.sum(totals, 1)
    to = offset(arange_along(TILE.value.COUNTS, 1).to(tl.int64), out_row_stride, ALIGN) + out_at
    tl.store(out + to, narrow(totals, FLOAT), wanted[:, None] & columns)


@triton.jit
def sum_by_gathering(
    grad: tl.tensor, out: tl.tensor, firsts: tl.tensor, ends: tl.tensor, low: tl.tensor, high: tl.tensor,
    width: tl.tensor, per_row: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Sum segments `low` to `high` of contiguous rows: as many at a time as fill LANES, from one span after another."""
    LANES: tl.constexpr = TILE.value.LANES
    STEPS: tl.constexpr = TILE.value.STEPS
    lane, group, span_rows = tl.arange(0, LANES), tl.cast(LANES, tl.int32) // width, tl.cast(SPAN, tl.int32) // width
    member = quotient(lane, per_row)
    column = lane - member * width
    for segment in range(low, high, group):
        members = tl.minimum(high - segment, group)
        which = tl.minimum(member + segment, segment + members - 1)
        first, end = gather(firsts, which, TILE), gather(ends, which, TILE)
        totals, last_row = tl.zeros((LANES,), tl.float32), tl.max(end, 0)
        for row in range(tl.min(first, 0), last_row, span_rows):
            rows = tl.minimum(last_row - row, span_rows)
            span = load_span(grad + tl.cast(row, tl.int64) * width, None, True, rows * width, 1, SPAN)
            at, stop = clamp(first - row, rows) * width + column, clamp(end - row, rows) * width
            longest = tl.max(stop - at, 0)
            if STEPS > 1:
                at += arange_along(STEPS, 1) * width
            beyond = at - stop
            for done in range(0, longest, STEPS * width):
                present = beyond + done >> 31
                numbers = widen(gather(span, at + done & present, TILE), TILE.value.FLOAT)
                numbers = (numbers.to(tl.int32, bitcast=True) & present).to(tl.float32, bitcast=True)
                totals += tl.sum(numbers, 0) if STEPS > 1 else numbers
        tl.store(out + segment * width + lane, narrow(totals, TILE.value.FLOAT), lane < members * width)
