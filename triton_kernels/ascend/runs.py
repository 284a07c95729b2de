"""Moving whole rows as boxes. Every index here is a scalar.

A row has `width` words, `x_step` and `y_step` apart, in each of its `lines`, and perhaps MORE axes. A tile is ROWS rows
by one *block* of the row: LINES lines of RUN words. DOWN is "x" or "y" if that side is contiguous from row to row.

Each core takes an equal number of rows, as *stretches*: a range of one group's rows, and one block. A kernel cuts a
stretch into *runs*, which are in order on both sides. All loops are `for` loops, some of whose turns move nothing,
because the compiler double-buffers nothing inside a `while`.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    Config,
    div_mod,
    load,
    offset,
    own_share,
    take_more,
    take_tile,
)
from tilemove.triton_kernels.sizes import power_of_two, word_bytes
from tilemove.triton_kernels.tuning import Arguments

RUN_CONFIGS = [Config({"ROWS": 1 << n}) for n in range(16)]


def suited_rows(args: Arguments) -> dict[str, int]:
    """As many rows as fill 32 KiB of the buffer, with its padding."""
    nbytes = 0
    for pair in ("", "value_") if args.get("value_x_ptr") is not None else ("",):
        word, run, lines = word_bytes(args[f"{pair}y_ptr"]), args[f"{pair.upper()}RUN"], args[f"{pair.upper()}LINES"]
        strides = [args[f"{pair}{side}_{'step' if run > 1 else 'stride'}"] for side in "xy"]
        if args.get("DOWN"):  # the buffer holds the tile both ways round
            nbytes += 2 * run * max(word, 2)
        elif strides != [None, None]:
            nbytes += 32 * run * lines
        else:
            nbytes += max(run * word, 32 if run > 1 else 1) * lines
    return {"ROWS": max(32768 // power_of_two(nbytes), 1)}


@triton.jit
def own_stretches(blocks: tl.tensor, groups: tl.tensor, rows: tl.tensor) -> tuple:
    """Return this core's first row and its end, counted through all blocks and groups; then the same in stretches."""
    first, stop = own_share(offset(offset(tl.cast(rows, tl.int64), groups), blocks))
    return first, stop, first // rows, (stop + rows - 1) // rows


@triton.jit
def stretch_rows(
    stretch: tl.tensor, first: tl.tensor, stop: tl.tensor, blocks: tl.tensor, groups: tl.tensor, rows: tl.tensor,
) -> tuple:
    """Return a stretch's block, its group, and the range of its rows. `blocks` and `groups` are None for one."""
    stretch = tl.cast(stretch, tl.int64)
    if blocks is None:
        block, group = stretch * 0, stretch
    elif groups is None:
        block, group = stretch, stretch * 0
    else:
        block, group = div_mod(stretch, groups)
    return block, group, tl.maximum(first - stretch * rows, 0), tl.minimum(stop - stretch * rows, rows)


@triton.jit
def row_block(
    x_ptr: tl.tensor, y_ptr: tl.tensor, block: tl.tensor, width: tl.tensor, x_step: tl.tensor, y_step: tl.tensor,
    lines: tl.tensor, x_line_stride: tl.tensor, y_line_stride: tl.tensor, MORE: tl.constexpr, RUN: tl.constexpr,
    LINES: tl.constexpr,
) -> tuple:
    """Return pointers to a block in row 0 of x and of y, its mask, and whether a row has such a block at all."""
    if (lines is None) & (len(MORE.value) == 0):  # the usual row, whose block takes no division to find
        column = block * RUN
        rest, columns = (column >= width).to(tl.int64), tl.minimum(width - column, RUN).to(tl.int32)
    else:
        rest, column, _, columns = take_tile(block, width, 0, RUN)
    mask = True
    if RUN > 1:
        column, mask = column + tl.arange(0, RUN), tl.arange(0, RUN) < columns
    x, y = offset(column, x_step), offset(column, y_step)
    if lines is not None:
        rest, line, _, height = take_tile(rest, lines, 0, LINES)
        if LINES > 1:
            line, mask = line + tl.arange(0, LINES)[:, None], (tl.arange(0, LINES)[:, None] < height) & mask
        x, y = x + line * x_line_stride, y + line * y_line_stride
    rest, x_more, y_more = take_more(rest, rest * 0, rest * 0, MORE)
    return x_ptr + (x_more + x), y_ptr + (y_more + y), mask, rest == 0


@triton.jit
def down(block: tl.tensor, ROWS: tl.constexpr) -> tl.tensor:
    """Return the numbers of a tile's rows, laid across the pointers of a `row_block`."""
    row = tl.arange(0, ROWS)
    for _ in tl.static_range(len(block.shape)):
        row = tl.expand_dims(row, -1)
    return row


@triton.jit
def run_within(source: tl.tensor, low: tl.tensor, high: tl.tensor, row: tl.tensor, stop: tl.tensor) -> tuple:
    """Return whether `source`, which advances with `row`, is in [low, high); and the row up to which that holds."""
    found = (source >= low) & (source < high)
    end = tl.where(source < low, row + (low - source), tl.where(found, row + (high - source), stop))
    return found, tl.minimum(stop, end)


@triton.jit
def copy_run(
    x: tl.tensor, x_at: tl.tensor, x_stride: tl.tensor, y: tl.tensor, y_at: tl.tensor, y_stride: tl.tensor,
    mask: tl.tensor, fill: tl.tensor, found: tl.tensor, count: tl.tensor, ROWS: tl.constexpr, DOWN: tl.constexpr,
) -> None:
    """Copy a block of `count` rows from `x_at` to `y_at`. Unless `found`, they get the word `fill`, if there is one."""
    copied, row, across = tl.where(found, count, 0), down(x, ROWS), tl.arange(0, ROWS)[None, :]
    for start in range(0, copied, ROWS):
        done, height = tl.cast(start, tl.int64), tl.minimum(count - start, ROWS).to(tl.int32)
        if DOWN == "x":
            words = tl.trans(load(x[:, None] + (x_at + done + across), mask[:, None] & (across < height)))
        else:
            words = load(x + (x_at + offset(done + row, x_stride)), (row < height) & mask)
        if DOWN == "y":
            tl.store(y[:, None] + (y_at + done + across), tl.trans(words), mask[:, None] & (across < height))
        else:
            tl.store(y + (y_at + offset(done + row, y_stride)), words, (row < height) & mask)
    if fill is not None:
        fill_run(y, y_at, y_stride, mask, fill, copied, count, ROWS)


@triton.jit
def fill_run(
    y: tl.tensor, y_at: tl.tensor, y_stride: tl.tensor, mask: tl.tensor, fill: tl.tensor, first: tl.tensor,
    stop: tl.tensor, ROWS: tl.constexpr,
) -> None:
    """Store the word `fill` in a block of rows `first` to `stop`, where row 0 is at `y_at`."""
    row = down(y, ROWS)
    for start in range(first, stop, ROWS):
        targets = y + (y_at + offset(tl.cast(start, tl.int64) + row, y_stride))
        words = tl.broadcast(tl.cast(fill, y.dtype.element_ty), targets)[0]
        tl.store(targets, words, (row < tl.minimum(stop - start, ROWS).to(tl.int32)) & mask)
