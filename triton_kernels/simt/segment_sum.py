"""The gradients of `feeds_repeat` and `gather_rows`: a sum of each segment of rows that repeats to the bit.

A segment is one *unit* of work for each of its rows and one for writing its sum. Programs take equal chunks of the
units, so neither long segments nor many empty ones unbalance them. The tile fixes the order of the additions, so the
launcher chooses it, and nothing is tuned. Here WORDS adjacent numbers make 16 aligned bytes, or WORDS is 1.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.counts import block_start, clamped, find_block
from tilemove.triton_kernels.simt.sums import narrow, widen
from tilemove.triton_kernels.simt.tiles import offsets
from tilemove.triton_kernels.tuning import jit


@triton.jit
def _sum_rows(
    x: tl.tensor, order_ptr: tl.tensor, columns: tl.tensor, stride: tl.tensor, first: tl.tensor, stop: tl.tensor,
    FLOAT: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr,
) -> tl.tensor:
    """Add up rows `first` to `stop`. A sum across rows makes warps wait for each other, so it comes once, last."""
    total = tl.zeros((ROWS, x.numel), tl.float64 if FLOAT == "float64" else tl.float32)
    for start in range(first, stop, ROWS):
        row = start + tl.arange(0, ROWS)[:, None].to(tl.int64)
        source = row if order_ptr is None else tl.load(order_ptr + row, row < stop, 0)
        total += widen(tl.load(x + source * stride * WORDS, (row < stop) & columns, 0), FLOAT)
    return tl.sum(total, 0)


@triton.jit
def _sum_short_segments(
    x: tl.tensor, order_ptr: tl.tensor, columns: tl.tensor, stride: tl.tensor, firsts: tl.tensor, counts: tl.tensor,
    FLOAT: tl.constexpr, WORDS: tl.constexpr, STEPS: tl.constexpr,
) -> tl.tensor:
    """Sum a block's segments side by side: a step adds the next STEPS rows of every segment that is so long."""
    longest, firsts, counts = tl.max(counts, 0), firsts[:, None], counts[:, None]
    if STEPS > 1:
        firsts, counts = firsts[:, None] + tl.arange(0, STEPS)[:, None], counts[:, None] - tl.arange(0, STEPS)[:, None]
    totals = tl.zeros((x + firsts).shape, tl.float64 if FLOAT == "float64" else tl.float32)
    for done in range(0, longest, 2 * STEPS):
        for k in tl.static_range(0, 2 * STEPS, STEPS):  # two loads in flight
            row, present = firsts + (done + k), done + k < counts
            source = row if order_ptr is None else tl.load(order_ptr + row, present, 0)
            totals += widen(tl.load(x + source * stride * WORDS, present & columns, 0), FLOAT)
    return tl.sum(totals, 1) if STEPS > 1 else totals


@triton.jit
def _rows_before(ends_ptr: tl.tensor, block: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """For any block but the first. With no `ends` there is only one, and it is taken to have all the rows."""
    return tl.cast(rows, tl.int64) if ends_ptr is None else block_start(ends_ptr, block, rows)


@jit
def segment_sum_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, partial_y_ptr: tl.tensor, notes_ptr: tl.tensor, order_ptr: tl.tensor,
    counts_ptr: tl.tensor, ends_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, counts_batch_stride: tl.tensor, x_batch_stride: tl.tensor,
    x_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple,
    short: tl.tensor, most_rows: tl.tensor, chunks: tl.tensor, FLOAT: tl.constexpr, PARTIAL: tl.constexpr,
    WORDS: tl.constexpr, COUNTS: tl.constexpr, STEPS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:
    """y[i] = the sum of the next `counts[i]` rows of x, taken in `order` if there is one. y is contiguous.

    A segment that crosses chunks leaves its parts in `partial_y`: row `chunk` has the end of an earlier segment, and
    row `chunks + chunk` an open one. A chunk's two `notes` are the segment that it closes, or -1, and the chunk that
    opened it. In a block of at most `most_rows` rows, the segments of up to `short` rows are summed at once.
    """
    program, across = tl.program_id(0).to(tl.int64), tl.cdiv(width, COLUMNS // WORDS)
    sample, chunk, lane = program // across // chunks, program // across % chunks, tl.arange(0, COLUMNS)
    column = program % across * (COLUMNS // WORDS) + lane // WORDS
    x_column, y_column = offsets(column, column_axes)
    columns = column < width
    x = x_ptr + ((sample * x_batch_stride + x_column) * WORDS + lane % WORDS)
    y = y_ptr + ((sample * n * width + y_column) * WORDS + lane % WORDS)
    partial = partial_y_ptr + ((2 * sample * chunks * width + y_column) * WORDS + lane % WORDS)
    counts, blocks = counts_ptr + sample * counts_batch_stride, tl.cdiv(tl.cast(n, tl.int64), COUNTS)
    ends = None if ends_ptr is None else ends_ptr + sample * blocks

    length = tl.cdiv(_rows_before(ends, blocks, rows) + n, chunks)
    low, high, index = chunk * length, (chunk + 1) * length, tl.arange(0, COUNTS)
    closed, opened = low * 0 - 1, low * 0
    first_block = find_block(ends, low * 0, blocks, low, rows, COUNTS)
    for block in range(first_block, find_block(ends, first_block, blocks, high - 1, rows, COUNTS) + 1):
        first = tl.cast(block, tl.int64) * COUNTS
        base, walks = block_start(ends, first // COUNTS, rows), tl.minimum(n - first, COUNTS).to(tl.int32)
        limit = tl.minimum(rows - base, most_rows)
        at_once = _rows_before(ends, first // COUNTS + 1, rows) - base <= most_rows
        sizes = clamped(tl.load(counts + (first + index) * counts_stride, index < walks, 0), limit)
        firsts = tl.minimum(tl.cumsum(sizes, 0) - sizes, limit)
        firsts, sizes = firsts.to(tl.int32), tl.minimum(sizes, limit - firsts).to(tl.int32)
        # The chunk's units, counted like the rows from the block's first.
        own_low = clamped(low - base - first, limit + COUNTS).to(tl.int32)
        own_high = clamped(high - base - first, limit + COUNTS).to(tl.int32)
        is_long = sizes > short
        walked = is_long & (firsts + index < own_high) & (firsts + index + sizes >= own_low)
        if at_once:
            if (own_low == 0) & (own_high > 0):  # all short ones go with the block's first unit
                totals = _sum_short_segments(
                    x, order_ptr, columns, x_stride, base + firsts, tl.where(is_long, 0, sizes), FLOAT, WORDS, STEPS
                )
                wanted = ((index < walks) & ~is_long)[:, None] & columns
                tl.store(y + (first + index)[:, None] * width * WORDS, narrow(totals, FLOAT), wanted)
            walks = tl.sum(walked.to(tl.int32), 0)

        segment, start = first - 1, base
        for _ in range(walks):
            segment += 1
            if at_once:  # skip to the next long one
                ahead = walked & (index >= (segment - first).to(tl.int32))
                segment = first + tl.min(tl.where(ahead, index, COUNTS), 0)
                start = base + tl.min(tl.where(ahead, firsts, 0x7FFFFFFF), 0)
            end = tl.minimum(start + clamped(tl.load(counts + segment * counts_stride), rows), rows)
            if (end + segment >= low) & (start + segment < high):
                own = tl.maximum(start, low - segment), tl.minimum(end, high - segment)
                total = _sum_rows(x, order_ptr, columns, x_stride, own[0], own[1], FLOAT, WORDS, ROWS)
                closes = end + segment < high
                if closes & (start + segment >= low):
                    tl.store(y + segment * width * WORDS, narrow(total, FLOAT), columns)
                else:
                    part = tl.where(closes, chunk, chunks + chunk)
                    tl.store(partial + part * width * WORDS, narrow(total, PARTIAL), columns)
                    closed, opened = tl.where(closes, segment, closed), tl.where(closes, start + segment, opened)
            start = end
    if program % across == 0:
        tl.store(notes_ptr + 2 * (sample * chunks + chunk), closed)
        tl.store(notes_ptr + 2 * (sample * chunks + chunk) + 1, opened // length)


@jit
def join_segments_kernel(
    partial_y_ptr: tl.tensor, notes_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, width: tl.tensor, chunks: tl.tensor,
    FLOAT: tl.constexpr, PARTIAL: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:
    """Add up the parts that `segment_sum_kernel` left."""
    program, across = tl.program_id(0).to(tl.int64), tl.cdiv(width, COLUMNS // WORDS)
    sample, chunk, lane = program // across // chunks, program // across % chunks, tl.arange(0, COLUMNS)
    column = program % across * (COLUMNS // WORDS) + lane // WORDS
    partial = partial_y_ptr + ((2 * sample * chunks * width + column) * WORDS + lane % WORDS)
    closed, opened = tl.load(notes_ptr + 2 * (program // across)), tl.load(notes_ptr + 2 * (program // across) + 1)
    if closed >= 0:
        total = _sum_rows(partial, None, column < width, width, chunks + opened, chunks + chunk, PARTIAL, WORDS, ROWS)
        total += widen(tl.load(partial + chunk * width * WORDS, column < width), PARTIAL)
        y = y_ptr + (((sample * n + closed) * width + column) * WORDS + lane % WORDS)
        tl.store(y, narrow(total, FLOAT), column < width)
