"""The row mover: copies rows from x to y, where a kernel says which row of one side goes with which of the other.

One side is walked in order, as `groups` of `rows` rows each. A row has `width` words and, if those do not lie evenly,
an outer axis too. A kernel branches once, at its top:

- AS_RUNS, it loops over *runs* of rows, in scalars: see `runs.py`. That is for a target that moves only boxes in bulk.
- Otherwise a tile's rows are a vector: `tile_rows`, then `copy_rows`. Such a target does that ON_CHIP, for short runs.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.gathered_rows import copy_gathered
from tilemove.triton_kernels.common.lanes import divide
from tilemove.triton_kernels.common.tiles import (
    along,
    as_index,
    div_mod,
    even_share,
    indices,
    multiple,
    offset,
    outer_offsets,
    tile_axis,
    tiles_along,
)
from tilemove.triton_kernels.common.words import fill_words, load


@triton.jit
def _axis_offset(
    index: tl.tensor, outer_stride: tl.tensor, STRIDE: tl.constexpr, OUTERMOST: tl.constexpr, TILE: tl.constexpr
) -> tl.tensor:
    if OUTERMOST:
        index = offset(index, outer_stride, TILE.value.ALIGN)
    elif STRIDE != 1 and TILE.value.TARGET.box_masks_only:
        # Hide the constant: Triton-Ascend refuses a stride of 0, and for one of 2 reads a word past the last.
        index = index * (tl.num_programs(1).to(tl.int64) + (STRIDE - 1))
    else:
        index = index * STRIDE
    return index


@triton.jit
def row_block(
    x_ptr: tl.tensor, y_ptr: tl.tensor, block: tl.tensor, width: tl.tensor, outer_size: tl.tensor,
    x_outer_stride: tl.tensor, y_outer_stride: tl.tensor, TILE: tl.constexpr,
) -> tuple:
    """One block of columns: pointers to it in row 0 of x and of y, its mask, and its words in a row of FILL."""
    AXES: tl.constexpr = TILE.value.AXES
    ALIGN: tl.constexpr = TILE.value.ALIGN
    BLOCK0: tl.constexpr = TILE.value.BLOCK0
    BLOCK1: tl.constexpr = TILE.value.BLOCK1
    width = multiple(width, ALIGN)
    rest, number0 = div_mod(block, tiles_along(width, BLOCK0), AXES == 1)
    start0, _, columns = tile_axis(as_index(number0, TILE.value.WIDE), width, BLOCK0, 0)
    index0 = indices(start0, BLOCK0, 0)
    x_at = _axis_offset(index0, x_outer_stride, TILE.value.X_STRIDE0, AXES == 1, TILE)
    y_at = _axis_offset(index0, y_outer_stride, TILE.value.Y_STRIDE0, AXES == 1, TILE)
    if AXES > 1:
        size1 = outer_size if AXES == 2 else as_index(tl.full((), TILE.value.SIZE1, tl.int64), TILE.value.WIDE)
        rest, number1 = div_mod(rest, tiles_along(size1, BLOCK1), AXES == 2)
        start1, _, mask1 = tile_axis(as_index(number1, TILE.value.WIDE), size1, BLOCK1, 1)
        index1, columns = indices(start1, BLOCK1, 1), columns & mask1
        x_at = x_at + _axis_offset(index1, x_outer_stride, TILE.value.X_STRIDE1, AXES == 2, TILE)
        y_at = y_at + _axis_offset(index1, y_outer_stride, TILE.value.Y_STRIDE1, AXES == 2, TILE)
    if AXES > 2:
        _, x_outer, y_outer = outer_offsets(rest, outer_size, x_outer_stride, y_outer_stride, TILE, ALIGN, ALIGN)
        x_at, y_at = x_at + x_outer, y_at + y_outer
    fill = 0 if TILE.value.FILL is None else fill_words(indices(start0.to(tl.int32), BLOCK0, 0), y_ptr, TILE)
    return x_ptr + x_at, y_ptr + y_at, columns, fill


@triton.jit
def has_block(block: tl.tensor, own_blocks: tl.tensor) -> tl.tensor:
    """Keys and values may differ in width. If they have equally many blocks, `own_blocks` is None."""
    return block >= 0 if own_blocks is None else block < own_blocks


@triton.jit
def tile_rows(
    tile: tl.tensor, tiles: tl.tensor, blocks: tl.tensor, groups: tl.tensor, rows: tl.tensor, TILE: tl.constexpr
) -> tuple:
    """A tile's block of columns, and each of its rows' group and number, of which the group always exists.

    Then the first's place among the rows of all groups, and the `count` of those that exist.
    """
    ROWS: tl.constexpr = TILE.value.ROWS
    rest, index = tl.cast(tile, tl.int32), tl.arange(0, ROWS)
    if blocks is None:
        block = rest * 0
    else:
        rest, block = div_mod(rest, blocks)
    rest, rows = as_index(rest, TILE.value.WIDE), as_index(rows, TILE.value.WIDE)
    if TILE.value.ON_CHIP:
        first, count = even_share(rest, tiles, rows if groups is None else groups * rows)
        if groups is None:
            group, row = block, first + index
        else:
            group, row = divide(first + index, rows, TILE)
            group = tl.minimum(group, groups - 1)
    elif TILE.value.SPANS_GROUPS:
        per_tile, reciprocal = ROWS // rows, ((1 << 30) - 1) // rows + 1
        within = (index.to(tl.int64) * reciprocal >> 30).to(tl.int32)  # `index // rows`, with no division
        group, row = tl.minimum(rest * per_tile + within, groups - 1), index - within * rows
        first, count = rest * per_tile * rows, tl.minimum(groups - rest * per_tile, per_tile) * rows
    else:
        group, number = div_mod(rest, tiles_along(rows, ROWS), groups is None)
        row = number * ROWS + index
        first, count = group * rows + number * ROWS, tl.minimum(rows - number * ROWS, ROWS)
    return block, group, row, first, count.to(tl.int32)


@triton.jit
def across_threads(row: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """Hide that rows are consecutive. A GPU thread would take four adjacent words, and move each alone."""
    if TILE.value.TARGET.has_warps:
        row *= tl.num_programs(1)  # 1, but not to the compiler
    return row


@triton.jit
def copy_rows(
    x_ptr: tl.tensor, x_at: tl.tensor, found: tl.tensor, y_ptr: tl.tensor, y_at: tl.tensor,
    block: tl.tensor, first: tl.tensor, count: tl.tensor, width: tl.tensor, outer_size: tl.tensor,
    x_outer_stride: tl.tensor, y_outer_stride: tl.tensor, extent: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Copy what `tile_rows` gave from `x_at` to `y_at`. Rows that are not `found` get FILL, if there is one."""
    DIM: tl.constexpr = TILE.value.ROW_DIM
    ROWS: tl.constexpr = TILE.value.ROWS
    if TILE.value.ON_CHIP:
        copy_gathered(x_ptr, x_at, found, y_ptr, first, count, width, outer_size, x_outer_stride, extent, TILE)
    else:
        x, y, columns, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
        present = tl.arange(0, ROWS) < count
        mask = along(found & present, DIM) & columns
        if TILE.value.TRANSPOSED:  # flat, so that neighbouring threads take neighbouring rows
            pointers, loaded = x[:, None] + x_at[None, :], columns[:, None] & (found & present)[None, :]
            words = load(tl.reshape(pointers, (mask.numel,)), tl.reshape(loaded, (mask.numel,)))
            words = tl.trans(tl.reshape(words, pointers.shape))
        else:
            words = load(x + along(multiple(x_at, TILE.value.ALIGN), DIM), mask)
        if TILE.value.FILL is not None:
            words, mask = tl.where(mask, words, fill), along(present, DIM) & columns
        if TILE.value.Y_TRANSPOSED:
            pointers, stored = tl.reshape(y[:, None] + y_at[None, :], (mask.numel,)), tl.trans(mask)
            tl.store(pointers, tl.reshape(tl.trans(words), (mask.numel,)), tl.reshape(stored, (mask.numel,)))
        else:
            tl.store(y + along(multiple(y_at, TILE.value.ALIGN), DIM), words, mask)
