"""The kernels of `feeds_repeat`. With more than COUNTS counts, `counts.block_sums_kernel` runs first.

Short rows with few copies each take `repeat_short_rows_kernel`, and any other call `feeds_repeat_kernel`. Both cut each
sample's *output* into equal `chunks`, so skewed counts cost nothing. `ends_ptr` holds the running sum after each block
of COUNTS counts, and is None for a single block.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    BLOCK,
    count_outer,
    count_tiles,
    div_mod,
    load,
    load_run,
    offset,
    own_share,
    store_zeros,
    suited_row,
    tiles_of,
)
from tilemove.triton_kernels.ascend.checks import BAD_COUNT, BAD_TOTAL, report
from tilemove.triton_kernels.ascend.counts import LARGEST, block_start, find_block, sums_before
from tilemove.triton_kernels.ascend.lanes import below, clamp, narrowed
from tilemove.triton_kernels.ascend.runs import down, fill_run, row_block
from tilemove.triton_kernels.ascend.segments import bisect
from tilemove.triton_kernels.ascend.short_rows import SHORT_CONFIGS, copy_short_rows, row_words, suited_short_rows
from tilemove.triton_kernels.sizes import word_bytes
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit

REPEAT_CONFIGS = [*tiles_of(16384, [32 << n for n in range(9)]), *tiles_of(32768, [32 << n for n in range(10)])]


def _suited_tile(args: Arguments) -> dict[str, int]:
    is_strided = args["x_step"] is not None or args["y_step"] is not None
    row_bytes = 1 if args["width"] is None else args["width"] * (32 if is_strided else word_bytes(args["y_ptr"]))
    columns = suited_row(row_bytes, args["size_class"], 16384)
    return {"COLUMNS": columns, "ROWS": max(16384 // columns, 2)}


@triton.jit
def _check_total(
    ends_ptr: tl.tensor, blocks: tl.tensor, stop: tl.tensor, rows: tl.tensor, errors_ptr: tl.tensor,
) -> None:
    if ends_ptr is not None:
        if errors_ptr is not None:
            if stop == rows:
                report(tl.load(ends_ptr + (blocks - 1)) > rows, BAD_TOTAL, errors_ptr)


@autotune(REPEAT_CONFIGS, **closest_to(_suited_tile))
@jit
def feeds_repeat_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, n: tl.tensor, rows: tl.tensor,
    chunks: tl.tensor, counts_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, y_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor,
    y_line_stride: tl.tensor,
    batch: tl.tensor, counts_batch_stride: tl.tensor, x_batch_stride: tl.tensor, y_batch_stride: tl.tensor,
    COUNTS: tl.constexpr, MORE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, errors_ptr: tl.tensor = None,
    MOST_LINES: tl.constexpr = 1, size_class: tl.tensor = 1,
) -> None:
    """Write `rows` rows of y: each of the `n` rows of x as often as its count says, and then zeros.

    A tile of different rows is no box, so each row is loaded once and stored as boxes. Its axes are as in `runs.py`,
    and a single word has no `width`. A tile's rows take COLUMNS bytes of the buffer. If a row has several
    `lines`, a tile takes up to MOST_LINES of them, and so many times fewer copies.
    """
    IS_DENSE: tl.constexpr = (y_stride is None) if width is None else (x_step is None) & (y_step is None)
    WIDTH: tl.constexpr = COLUMNS * 8 // (y_ptr.dtype.element_ty.primitive_bitwidth if IS_DENSE else 8 * BLOCK)
    RUN: tl.constexpr = 1 if width is None else WIDTH
    LINES: tl.constexpr = MOST_LINES if MOST_LINES < ROWS else ROWS
    HEIGHT: tl.constexpr = ROWS * WIDTH // RUN // LINES
    run, blocks = 1 if width is None else width, count_tiles(n, 0, COUNTS)
    row_blocks = count_outer(count_tiles(run, 0, RUN) * count_tiles(1 if lines is None else lines, 0, LINES), MORE)
    first_tile, last_tile = own_share(row_blocks * chunks * batch)
    for tile in range(first_tile, last_tile):
        rest, part = div_mod(tile, row_blocks)
        sample, chunk = div_mod(rest, chunks)
        x, y, mask, _ = row_block(
            x_ptr + sample * x_batch_stride, y_ptr + sample * y_batch_stride, part, run, x_step, y_step, lines,
            x_line_stride, y_line_stride, MORE, RUN, LINES,
        )
        counts = counts_ptr + sample * counts_batch_stride
        ends = None if ends_ptr is None else ends_ptr + sample * blocks
        row, stop = chunk * rows // chunks, (chunk + 1) * rows // chunks
        _check_total(ends, blocks, stop, rows, errors_ptr)
        first_block = find_block(ends, row * 0, blocks, row, rows, 0)
        for block in range(first_block, find_block(ends, first_block, blocks, stop - 1, rows, 0) + 1):
            end, first = block_start(ends, tl.cast(block, tl.int64), rows), tl.cast(block, tl.int64) * COUNTS
            sources = tl.minimum(n - first, COUNTS)
            if ends_ptr is not None:
                sources *= (tl.load(ends_ptr + sample * blocks + block) > row).to(tl.int64)
            for k in range(sources):
                count = tl.load(counts + offset(first + k, counts_stride)).to(tl.int64)
                end += clamp(count, LARGEST)
                past = tl.minimum(end, stop)
                if ends_ptr is None:
                    report(count < 0, BAD_COUNT, errors_ptr)
                if past > row:
                    words = load(x + offset(first + k, x_stride), None if RUN == 1 else mask)
                    for start in range(row, past, HEIGHT):
                        targets = y + offset(tl.cast(start, tl.int64) + down(y, HEIGHT), y_stride)
                        height = tl.minimum(past - start, HEIGHT).to(tl.int32)
                        tl.store(targets, tl.broadcast(words, targets)[0], (down(y, HEIGHT) < height) & mask)
                row = tl.maximum(row, past)
            if ends_ptr is None:
                report(end > rows, BAD_TOTAL, errors_ptr)
        fill_run(y, 0, y_stride, mask, 0, row, stop, HEIGHT)


@autotune(SHORT_CONFIGS, **closest_to(suited_short_rows))
@jit
def repeat_short_rows_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, n: tl.tensor, rows: tl.tensor,
    chunks: tl.tensor, x_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, extent: tl.tensor,
    batch: tl.tensor, counts_batch_stride: tl.tensor, x_batch_stride: tl.tensor,
    COUNTS: tl.constexpr, LANES: tl.constexpr, SPAN: tl.constexpr, PAD: tl.constexpr, ROWS: tl.constexpr,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """As `feeds_repeat_kernel`. Each row of a tile searches a block's running sums on chip for its source."""
    blocks, words, lane = count_tiles(n, 0, COUNTS), row_words(width, lines), tl.arange(0, ROWS)
    first_tile, last_tile = own_share(chunks * batch)
    for tile in range(first_tile, last_tile):
        sample, chunk = div_mod(tile, chunks)
        row, stop = (chunk * rows // chunks).to(tl.int32), ((chunk + 1) * rows // chunks).to(tl.int32)
        y, sums = y_ptr + sample * rows * words, None if ends_ptr is None else ends_ptr + sample * blocks
        _check_total(sums, blocks, stop, rows, errors_ptr)
        first_block = find_block(sums, sample * 0, blocks, row, rows, 0)
        for block in range(first_block, find_block(sums, first_block, blocks, stop - 1, rows, 0) + 1):
            origin = tl.cast(block, tl.int32) * COUNTS
            counts = narrowed(load_run(counts_ptr + (sample * counts_batch_stride + origin), n - origin, COUNTS))
            counts &= below(tl.arange(0, COUNTS), n - origin)
            if ends_ptr is None:
                report(tl.min(counts, 0) < 0, BAD_COUNT, errors_ptr)
            counts = clamp(counts, rows + 1)
            ends = tl.minimum(sums_before(counts, rows + 1) + counts, rows + 1)
            ends += block_start(sums, tl.cast(block, tl.int64), rows).to(tl.int32)
            if ends_ptr is None:
                report(tl.max(ends, 0) > rows, BAD_TOTAL, errors_ptr)
            end = tl.maximum(tl.minimum(tl.max(ends, 0), stop), row)
            for first in range(row, end, ROWS):
                count = tl.minimum(end - first, ROWS)
                low, high = tl.sum(below(ends, first + 1), 0), tl.sum(below(ends, first + count), 0)
                source = bisect(ends, -1 - low, 0 - high, first + lane) + (origin + 1)
                at = offset(sample.to(tl.int32), x_batch_stride) + offset(source, x_stride)
                copy_short_rows(
                    x_ptr, at, True, y, first, count, None, width, x_step, lines, x_line_stride, extent,
                    LANES, SPAN, PAD,
                )
            row = end
        for word in range(row * words, stop * words, ROWS):
            store_zeros(y + (word + lane), lane < stop * words - word)
