"""The gradients of `feeds_repeat` and `gather_rows`: a sum of each segment of rows that repeats to the bit.

A segment is one *unit* of work for each of its rows and one for writing its sum. Programs take equal chunks of the
units, so neither long segments nor many empty ones unbalance them. The tile fixes the order of the additions, so the
launcher chooses it, and nothing is tuned.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    count_outer,
    count_tiles,
    div_mod,
    load,
    load_run,
    own_share,
    store_zeros,
    take_tile,
)
from tilemove.triton_kernels.ascend.counts import block_start, count_at, find_block, sums_before
from tilemove.triton_kernels.ascend.halves import load_vector
from tilemove.triton_kernels.ascend.lanes import below, clamp, gather, quotient
from tilemove.triton_kernels.ascend.runs import down, row_block
from tilemove.triton_kernels.ascend.sums import narrow, widen
from tilemove.triton_kernels.tuning import jit

# The words of consecutive rows that the buffer takes at a time.
SUMMED_SPAN = tl.constexpr(8192)


@triton.jit
def _sum_rows(
    x: tl.tensor, order_ptr: tl.tensor, mask: tl.tensor, stride: tl.tensor, first: tl.tensor, stop: tl.tensor,
    FLOAT: tl.constexpr, ROWS: tl.constexpr,
) -> tl.tensor:
    """Add up rows `first` to `stop`."""
    total = tl.zeros((1, x.numel), tl.float32)
    if order_ptr is not None:  # rows from anywhere are no box
        for row in range(first, stop):
            total += widen(load(x + tl.load(order_ptr + row) * stride, mask), FLOAT)[None, :]
    else:
        for row in range(first, stop, ROWS):
            rows = down(x, ROWS) < tl.minimum(stop - row, ROWS).to(tl.int32)
            words = tl.load(x + (tl.cast(row, tl.int64) + down(x, ROWS)) * stride, rows & mask, 0)
            total += tl.sum(widen(words, FLOAT), 0)[None, :]
    return tl.reshape(total, (x.numel,))


@triton.jit
def _sum_by_gathering(
    x: tl.tensor, y: tl.tensor, firsts: tl.tensor, ends: tl.tensor, low: tl.tensor, high: tl.tensor, width: tl.tensor,
    per_row: tl.tensor, FLOAT: tl.constexpr, LANES: tl.constexpr, STEPS: tl.constexpr,
) -> None:
    """Sum segments `low` to `high` of contiguous rows: as many at a time as fill LANES, STEPS rows of each a step."""
    lane, group, span_rows = tl.arange(0, LANES), tl.cast(LANES, tl.int32) // width, SUMMED_SPAN // width
    member = quotient(lane, per_row)
    column = lane - member * width
    for segment in range(low, high, group):
        members = tl.minimum(high - segment, group)
        which = tl.minimum(member + segment, segment + members - 1)
        first, end = gather(firsts, which), gather(ends, which)
        totals, last_row = tl.zeros((LANES,), tl.float32), tl.max(end, 0)
        for row in range(tl.min(first, 0), last_row, span_rows):
            rows = tl.minimum(last_row - row, span_rows)
            span = load_run(x + tl.cast(row, tl.int64) * width, rows * width, SUMMED_SPAN)
            at, stop = clamp(first - row, rows) * width + column, clamp(end - row, rows) * width
            longest = tl.max(stop - at, 0)
            if STEPS > 1:
                at += tl.arange(0, STEPS)[:, None] * width
            beyond = at - stop
            for done in range(0, longest, STEPS * width):
                present = beyond + done >> 31
                numbers = widen(gather(span, at + done & present), FLOAT)
                numbers = (numbers.to(tl.int32, bitcast=True) & present).to(tl.float32, bitcast=True)
                totals += tl.sum(numbers, 0) if STEPS > 1 else numbers
        tl.store(y + segment * width + lane, narrow(totals, FLOAT), lane < members * width)


@triton.jit
def _narrow_counts(
    halves_ptr: tl.tensor, first: tl.tensor, present: tl.tensor, limit: tl.tensor, HALVES: tl.constexpr,
    COUNTS: tl.constexpr,
) -> tl.tensor:
    """Return a block of contiguous counts, clamped with no 64-bit arithmetic. Those past the `present` ones are 0."""
    low, high = load_vector(halves_ptr, first, present, None, HALVES, COUNTS)
    beyond_int32 = below(0, high) | low >> 31
    counts = tl.minimum((low | beyond_int32) & 0x7FFFFFFF, limit)
    return counts & (high >> 31 ^ -1) & below(tl.arange(0, COUNTS), present)


@triton.jit
def _rows_before(ends_ptr: tl.tensor, block: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """For any block but the first. With no `ends` there is only one, and it is taken to have all the rows."""
    return tl.cast(rows, tl.int64) if ends_ptr is None else block_start(ends_ptr, tl.cast(block, tl.int64), rows)


@jit
def segment_sum_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, partial_ptr: tl.tensor, notes_ptr: tl.tensor, order_ptr: tl.tensor,
    counts_ptr: tl.tensor, halves_ptr: tl.tensor, ends_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, batch: tl.tensor, counts_batch_stride: tl.tensor,
    x_batch_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, y_line_stride: tl.tensor,
    per_row: tl.tensor, short: tl.tensor, most_rows: tl.tensor, chunks: tl.tensor,
    FLOAT: tl.constexpr, MORE: tl.constexpr, HALVES: tl.constexpr, COUNTS: tl.constexpr, LANES: tl.constexpr,
    STEPS: tl.constexpr, ROWS: tl.constexpr, RUN: tl.constexpr,
) -> None:
    """y[i] = the sum of the next `counts[i]` rows of x, taken in `order` if there is one. y is contiguous.

    A segment that crosses chunks leaves its parts in `partial`: row `chunk` has the end of an earlier segment, and row
    `chunks + chunk` an open one. A chunk's two `notes` are the segment that it closes, or -1, and the chunk that opened
    it. Given `per_row`, the reciprocal of `width`, a block of at most `most_rows` rows has its segments of up to
    `short` rows summed at once on chip. That reads the counts again, as int32 `halves`. The others are walked.
    """
    blocks, row_blocks = count_tiles(n, 0, COUNTS), count_tiles(width, 0, RUN) * count_outer(lines, MORE)
    first_tile, last_tile = own_share(row_blocks * chunks * batch)
    for tile in range(first_tile, last_tile):
        rest, part = div_mod(tile, row_blocks)
        sample, chunk = div_mod(rest, chunks)
        x_rows, y_rows = x_ptr + sample * x_batch_stride, y_ptr + sample * n * y_stride
        x, y, mask, _ = row_block(
            x_rows, y_rows, part, width, x_step, None, lines, x_line_stride, y_line_stride, MORE, RUN, 1
        )
        _x, partial, _mask, _ = row_block(
            x_rows, partial_ptr + 2 * sample * chunks * y_stride, part, width, x_step, None, lines, x_line_stride,
            y_line_stride, MORE, RUN, 1,
        )
        counts = counts_ptr + sample * counts_batch_stride
        ends = None if ends_ptr is None else ends_ptr + sample * blocks
        length = (_rows_before(ends, blocks, rows) + n + chunks - 1) // chunks
        low, high = chunk * length, (chunk + 1) * length
        closed, opened = low * 0 - 1, low * 0
        first_block = find_block(ends, low * 0, blocks, low, rows, COUNTS)
        for block in range(first_block, find_block(ends, first_block, blocks, high - 1, rows, COUNTS) + 1):
            first, start = tl.cast(block, tl.int64) * COUNTS, block_start(ends, tl.cast(block, tl.int64), rows)
            walks, segment = tl.minimum(n - first, COUNTS).to(tl.int32), first - 1
            if per_row is not None:
                index, base = tl.arange(0, COUNTS), start
                limit, at_once = tl.minimum(rows - start, most_rows).to(tl.int32), rows - start <= most_rows
                if rows - start > most_rows:
                    at_once = _rows_before(ends, block + 1, rows) - start <= most_rows
                sizes = _narrow_counts(halves_ptr, sample * counts_batch_stride + first, walks, limit, HALVES, COUNTS)
                firsts = sums_before(sizes, limit)
                sizes = tl.minimum(sizes, limit - firsts)
                # The chunk's units, counted like the rows from the block's first.
                own_low = clamp(low - start - first, limit + COUNTS).to(tl.int32)
                own_high = clamp(high - start - first, limit + COUNTS).to(tl.int32)
                is_long, unit = below(tl.minimum(short, limit).to(tl.int32), sizes), firsts + index
                walked = is_long & below(unit, own_high) & below(own_low - 1, unit + sizes)
                if at_once:  # each segment goes with its first unit. A long one's sum is written again, later
                    _sum_by_gathering(
                        x_rows + start * width, y_rows + first * width, firsts, firsts + (sizes & (is_long ^ -1)),
                        -tl.sum(below(unit, own_low), 0), tl.minimum(-tl.sum(below(unit, own_high), 0), walks),
                        width, per_row, FLOAT, LANES, STEPS,
                    )
                    walks = -tl.sum(walked, 0)

            for _walk in range(walks):
                segment += 1
                if per_row is not None:
                    if at_once:  # skip to the next long one
                        passed = below(index, (segment - first).to(tl.int32)) | walked ^ -1
                        segment = first + tl.min(index | passed & COUNTS, 0)
                        start = base + tl.min(firsts | passed & 0x7FFFFFFF, 0)
                end = tl.minimum(start + count_at(counts, counts_stride, segment, rows), rows)
                is_mine = (end + segment >= low) & (start + segment < high)
                if is_mine & (end == start):  # rounding a sum of nothing would take longer than storing it
                    store_zeros(y + segment * y_stride, mask)
                if is_mine & (end > start):
                    own_start, own_end = tl.maximum(start, low - segment), tl.minimum(end, high - segment)
                    total = _sum_rows(x, order_ptr, mask, x_stride, own_start, own_end, FLOAT, ROWS)
                    closes = end + segment < high
                    if closes & (start + segment >= low):
                        tl.store(y + segment * y_stride, narrow(total, FLOAT), mask)
                    else:
                        targets = partial + tl.where(closes, chunk, chunks + chunk) * y_stride
                        tl.store(targets, narrow(total, "float32"), mask)
                        closed, opened = tl.where(closes, segment, closed), tl.where(closes, start + segment, opened)
                start = end
        if part == 0:
            tl.store(notes_ptr + 2 * rest, closed)
            tl.store(notes_ptr + 2 * rest + 1, opened // length)


@jit
def join_segments_kernel(
    partial_ptr: tl.tensor, notes_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, width: tl.tensor, batch: tl.tensor,
    chunks: tl.tensor, FLOAT: tl.constexpr, ROWS: tl.constexpr, RUN: tl.constexpr,
) -> None:
    """Add up the parts that `segment_sum_kernel` left, in contiguous rows of `width` words."""
    first_tile, last_tile = own_share(count_tiles(width, 0, RUN) * chunks * batch)
    for tile in range(first_tile, last_tile):
        rest, first, _, columns = take_tile(tile, width, 0, RUN)
        sample, chunk = div_mod(rest, chunks)
        column, mask = first + tl.arange(0, RUN), tl.arange(0, RUN) < columns
        closed, opened = tl.load(notes_ptr + 2 * rest), tl.load(notes_ptr + 2 * rest + 1)
        if closed >= 0:
            partial = partial_ptr + (2 * sample * chunks * width + column)
            total = _sum_rows(partial, None, mask, width, chunks + opened, chunks + chunk, "float32", ROWS)
            total += widen(load(partial + chunk * width, mask), "float32")
            tl.store(y_ptr + ((sample * n + closed) * width + column), narrow(total, FLOAT), mask)
