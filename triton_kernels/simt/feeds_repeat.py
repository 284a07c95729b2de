"""The kernel of `feeds_repeat`. With more than COUNTS counts, `counts.block_sums_kernel` runs first."""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.checks import BAD_COUNT, BAD_TOTAL, require
from tilemove.triton_kernels.simt.counts import LARGEST, block_start, clamped, find_block, first_past
from tilemove.triton_kernels.simt.rows import copy_rows, in_row
from tilemove.triton_kernels.simt.tiles import store_tile, suited_columns
from tilemove.triton_kernels.sizes import power_of_two
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit

CONFIGS = [
    *(triton.Config({"ROWS": 1024 // n, "COLUMNS": n}) for n in (256, 128, 64, 32, 16, 8, 4, 2, 1)),
    *(triton.Config({"ROWS": 2048 // n, "COLUMNS": n}) for n in (512, 256, 128, 64, 32, 16, 8, 4, 2)),
    *(triton.Config({"ROWS": 512 // n, "COLUMNS": n}) for n in (4, 2, 1)),
]
# Under this many copies of each row, on average, a block of counts would leave most of a tall tile idle.
FEW_COPIES = 4


def _suited_tile(args: Arguments) -> dict[str, int]:
    width, words = args["width"] * args["WORDS"], 1024 if args["WORDS"] > 1 else 2048
    longest = 32 if args.get("DOWN") in ("x", "y", "both") else words // 4
    shortest = 128 if args["WORDS"] > 1 else 32  # single words are bound by instructions, which idle lanes take too
    columns = 1 if width == 1 else suited_columns(width, args["size_class"], longest, shortest)
    if args["size_class"] and args["rows"] < args["n"]:  # a block of counts then has few rows, so the tile grows wider
        in_block = power_of_two(args["COUNTS"] * args["rows"] // args["n"])
        columns = max(columns, power_of_two(width, words // max(in_block, 4)))
    tallest = 2 * args["COUNTS"] if args["rows"] < FEW_COPIES * args["n"] else 1024
    return {"COLUMNS": columns, "ROWS": min(words // columns, tallest)}


@autotune(CONFIGS, **closest_to(_suited_tile))
@jit
def feeds_repeat_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, n: tl.tensor, rows: tl.tensor,
    chunk_rows: tl.tensor, counts_stride: tl.tensor,
    x_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple, counts_batch_stride: tl.tensor,
    x_batch_stride: tl.tensor, y_batch_stride: tl.tensor,
    COUNTS: tl.constexpr, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DOWN: tl.constexpr = None, errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """Write `rows` rows of y: each of the `n` rows of x as often as its count says, and then zeros.

    A program takes `chunk_rows` rows of the *output*, so skewed counts cost nothing. `ends_ptr` holds the running sum
    after each block of COUNTS counts, and is None for a single block. Programs beyond one sample's take the next.
    DOWN is for a transposed x, as `rows.py` says.
    """
    program, across = tl.program_id(0).to(INDEX), tl.cdiv(width, COLUMNS // WORDS)
    chunks, blocks = tl.cdiv(rows, chunk_rows), tl.cdiv(tl.cast(n, tl.int64), COUNTS)
    sample, row = program // across // chunks, (program // across % chunks).to(tl.int64) * chunk_rows
    lane, stop = tl.arange(0, COLUMNS)[None, :], tl.minimum(row + chunk_rows, rows)
    column, word = program % across * (COLUMNS // WORDS) + lane // WORDS, lane % WORDS
    x_ptr, y_ptr = x_ptr + sample * x_batch_stride * WORDS, y_ptr + sample * y_batch_stride * WORDS
    ends = None if ends_ptr is None else ends_ptr + sample * blocks
    if ends_ptr is not None:
        if stop == rows:
            require(tl.load(ends + blocks - 1) <= rows, BAD_TOTAL, errors_ptr, CHECK)

    block, down = tl.zeros((), tl.int64), tl.arange(0, ROWS)
    while (row < stop) & (block < blocks):
        block = find_block(ends, block, blocks, row, rows, 0)
        index = block * COUNTS + tl.arange(0, COUNTS)
        counts = tl.load(counts_ptr + (sample.to(tl.int64) * counts_batch_stride + index * counts_stride), index < n, 0)
        sums = block_start(ends, block, rows) + tl.cumsum(clamped(counts, LARGEST), 0)
        if ends_ptr is None:
            require(counts >= 0, BAD_COUNT, errors_ptr, CHECK)
            require(sums <= rows, BAD_TOTAL, errors_ptr, CHECK)
        end = tl.maximum(tl.minimum(tl.max(sums, 0), stop), row)
        own_ends, length = clamped(sums - row, end - row).to(tl.int32), (end - row).to(tl.int32)
        for done in range(0, length, ROWS):
            source = (block * COUNTS).to(INDEX) + first_past(own_ends, done + down)
            target = row.to(INDEX) + done + down
            copy_rows(
                x_ptr, source * x_stride, True, y_ptr, target * y_stride, done + down < length, column, word, width,
                column_axes, None, WORDS, DOWN,
            )
        row, block = end, block + 1
    _, y_column, exists = in_row(column, width, column_axes, DOWN)
    for padding in range(row, stop, ROWS):
        target = tl.cast(padding, INDEX) + down[:, None]
        zeros = tl.zeros((ROWS, COLUMNS), y_ptr.dtype.element_ty)
        store_tile(y_ptr + ((target * y_stride + y_column) * WORDS + word), zeros, (target < stop) & exists, WORDS)
