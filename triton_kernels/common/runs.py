"""The row mover where only boxes move in bulk. Every index here is a scalar.

Each core takes an equal number of rows, as *lines*: each is a range of one group's rows, and one block of columns. A
kernel cuts a line into *runs*, which are in order on both sides, and copies each as boxes. All loops are `for` loops,
some of whose turns move nothing, because Ascend's compiler double-buffers nothing inside a `while`.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.tiles import arange_along, div_mod, first_of, indices, offset, own_tiles
from tilemove.triton_kernels.common.words import load


@triton.jit
def own_lines(tiles: tl.tensor, rows: tl.tensor) -> tuple:
    first, stop = own_tiles(tiles, True)
    return first // rows, (stop + rows - 1) // rows


@triton.jit
def line_rows(line: tl.tensor, tiles: tl.tensor, blocks: tl.tensor, groups: tl.tensor, rows: tl.tensor) -> tuple:
    """A line's block of columns, its group, and the range of its rows."""
    line = tl.cast(line, tl.int64)
    first, stop = own_tiles(tiles, True)
    if blocks is None:
        block, group = line * 0, line
    elif groups is None:
        block, group = line, line * 0
    else:
        block, group = div_mod(line, groups)
    return block, group, tl.maximum(first - line * rows, 0), tl.minimum(stop - line * rows, rows)


@triton.jit
def run_within(source: tl.tensor, low: tl.tensor, high: tl.tensor, row: tl.tensor, stop: tl.tensor) -> tuple:
    """Whether `source`, which advances with `row`, is in [low, high); and the end of the run for which that holds."""
    found = (source >= low) & (source < high)
    end = tl.where(source < low, row + (low - source), tl.where(found, row + (high - source), stop))
    return found, tl.minimum(stop, end)


@triton.jit
def load_if(pointer: tl.tensor, at: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """An index tensor's entry in int64, or -1 if it is not `wanted`. Ascend ignores the mask of a scalar load."""
    value = tl.full((), -1, tl.int64)
    if wanted:
        value = tl.load(pointer + at).to(tl.int64)
    return value


@triton.jit
def copy_run(
    x: tl.tensor, x_at: tl.tensor, x_stride: tl.tensor, y: tl.tensor, y_at: tl.tensor, y_stride: tl.tensor,
    columns: tl.tensor, fill: tl.tensor, found: tl.tensor, count: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Copy a `row_block` of `count` rows from `x_at` to `y_at`. Unless `found`, they get FILL, if there is one."""
    ROWS: tl.constexpr = TILE.value.ROWS
    DIM: tl.constexpr = TILE.value.ROW_DIM
    copied = tl.where(found, count, 0)
    for done in range(0, copied, ROWS):
        row, mask = indices(tl.cast(done, tl.int64), ROWS, DIM), first_of(count - done, ROWS, DIM) & columns
        if TILE.value.TRANSPOSED:
            pointers = x[:, None] + (x_at + indices(tl.cast(done, tl.int64), ROWS, 0))[None, :]
            words = tl.trans(load(pointers, columns[:, None] & first_of(count - done, ROWS, 0)[None, :]))
        else:
            words = load(x + (x_at + offset(row, x_stride)), mask)
        if TILE.value.Y_TRANSPOSED:
            pointers = y[:, None] + (y_at + indices(tl.cast(done, tl.int64), ROWS, 0))[None, :]
            tl.store(pointers, tl.trans(words), columns[:, None] & first_of(count - done, ROWS, 0)[None, :])
        else:
            tl.store(y + (y_at + offset(row, y_stride)), words, mask)
    if TILE.value.FILL is not None:
        fill_run(y, y_at, y_stride, columns, fill, copied, count, TILE)


@triton.jit
def fill_run(
    y: tl.tensor, y_at: tl.tensor, y_stride: tl.tensor, columns: tl.tensor, fill: tl.tensor,
    start: tl.tensor, stop: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Fill a `row_block` of rows `start` to `stop`, where row 0 is at `y_at`."""
    ROWS: tl.constexpr = TILE.value.ROWS
    DIM: tl.constexpr = TILE.value.ROW_DIM
    for done in range(start, stop, ROWS):
        row, mask = indices(tl.cast(done, tl.int64), ROWS, DIM), first_of(stop - done, ROWS, DIM) & columns
        pointers = y + (y_at + offset(row, y_stride))
        tl.store(pointers, tl.broadcast(fill, pointers)[0], mask)


@triton.jit
def load_run(
    x: tl.tensor, row: tl.tensor, x_stride: tl.tensor, columns: tl.tensor, count: tl.tensor, TILE: tl.constexpr
) -> tl.tensor:
    """A `row_block` of `count <= ROWS` rows from `row` on."""
    ROWS: tl.constexpr = TILE.value.ROWS
    DIM: tl.constexpr = TILE.value.ROW_DIM
    return load(x + offset(indices(row, ROWS, DIM), x_stride), first_of(count, ROWS, DIM) & columns)


@triton.jit
def store_run(
    y: tl.tensor, y_at: tl.tensor, y_stride: tl.tensor, words: tl.tensor, columns: tl.tensor,
    start: tl.tensor, stop: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Store rows `start` to `stop` of such a tile, the first of them at `y_at`."""
    row = arange_along(TILE.value.ROWS, TILE.value.ROW_DIM)
    at = y_at - offset(start, y_stride) + offset(row.to(tl.int64), y_stride)
    tl.store(y + at, words, (row >= start.to(tl.int32)) & (row < stop.to(tl.int32)) & columns)
