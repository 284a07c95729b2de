"""The gradients of `feeds_repeat` and `gather_rows`: a deterministic sum of each segment of rows.

A segment is one *unit* of work for each of its rows and one for writing its sum. Programs take equal chunks of the
units, so neither long segments nor many empty ones unbalance them. Nothing is tuned: tiles fix the order of additions.
"""

from typing import Any

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, cdiv, chunks_per_sample, power_of_two
from tilemove.triton_kernels.common.counts import block_start, count_at, find_block
from tilemove.triton_kernels.common.short_segments import SHORT_SEGMENT, SPAN, sum_by_gathering, sum_by_loading
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.targets import Target
from tilemove.triton_kernels.common.tiles import (
    first_of,
    indices,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
    take_sample,
)
from tilemove.triton_kernels.common.tuning import heuristics, unspecialised
from tilemove.triton_kernels.common.words import load

# The programs that a large GPU keeps running at once.
RESIDENT_PROGRAMS = 1024


def tiling(
    target: Target, cores: int, width: int, contiguous: bool, vectorised: bool, gathers: bool,
    n: int, rows: int, outer: int, batch: int,
) -> dict[str, Any]:
    """Block sizes and chunks, for a `batch` of `n` segments and `rows` rows, each of `outer` runs of `width` words."""
    side, work, mean = power_of_two(max(width, 2)), n + rows, rows // n + 1
    if target.pads_buffer:
        columns = min(side, 1024 if contiguous else 128)
        row_bytes = max(4 * columns, BUFFER_BLOCK) if contiguous else BUFFER_BLOCK * columns
        depth = (4096 if gathers else 16384) // row_bytes
        counts = min(max(power_of_two(SPAN.value * 7 // 8 // (mean * width) + 1) // 2, 16), 512, 2048 // side)
        counts, chunks = counts if gathers else 16, min(cdiv(work, 16), chunks_per_sample(cores, batch))
    else:
        elements = 1 << 15 if not target.compiles else 2048 if vectorised else 1024
        columns = min(side, elements // (8 if vectorised else 16))
        counts, depth = min(elements // columns, 256), min(elements // columns, 64)
        if mean > SHORT_SEGMENT.value:
            counts, units = min(counts, 16), 64  # a program reads a block's counts one by one
        else:
            units = max(counts * mean, 64)  # a block of short segments is never split between chunks
        units = units if target.compiles else 1024
        chunks = min(cdiv(work, units), cdiv(RESIDENT_PROGRAMS, cdiv(width, columns) * outer * batch))
    return {
        "COUNTS": counts, "COLUMNS": columns, "ROWS": depth,
        "chunks": chunks, "tiles": chunks * cdiv(width, columns) * outer * batch,
    }


def joining(target: Target, width: int, batch: int, first_pass: dict[str, Any]) -> dict[str, Any]:
    """The same for `join_segments`. One program adds all parts of a long segment, so a GPU's tiles are tall."""
    columns, depth, chunks = (first_pass[name] for name in ("COLUMNS", "ROWS", "chunks"))
    if target.has_warps:
        columns, depth = min(columns, 64), 64
    tiles = batch * chunks * cdiv(width, columns)
    return {"COLUMNS": columns, "ROWS": depth, "chunks": chunks, "tiles": tiles}


@triton.jit
def _sum_rows(
    pointer: tl.tensor, order_ptr: tl.tensor, column_at: tl.tensor, columns: tl.tensor, stride: tl.tensor,
    first: tl.tensor, stop: tl.tensor, FLOAT: tl.constexpr, TILE: tl.constexpr,
) -> tl.tensor:
    ROWS: tl.constexpr = TILE.value.ROWS
    # A sum across rows makes a GPU's warps wait for each other, so it comes once, at the end.
    KEPT: tl.constexpr = ROWS if TILE.value.TARGET.has_warps else 1
    total = tl.zeros((KEPT, TILE.value.COLUMNS), tl.float64 if FLOAT == "float64" else tl.float32)
    if order_ptr is not None and TILE.value.TARGET.box_masks_only:  # rows from anywhere are no box
        for row in range(first, stop):
            at = offset(tl.load(order_ptr + row), stride, TILE.value.ALIGN) + column_at
            total += widen(load(pointer + at, columns), FLOAT)[None, :]
    else:
        for row in range(first, stop, ROWS):
            source, rows = indices(tl.cast(row, tl.int64), ROWS, 1), first_of(stop - row, ROWS, 1)
            if order_ptr is not None:
                source = tl.load(order_ptr + source, rows, 0)
            at = offset(source, stride, TILE.value.ALIGN) + column_at
            numbers = widen(tl.load(pointer + at, rows & columns, 0), FLOAT)
            total += numbers if KEPT > 1 else tl.sum(numbers, 0)[None, :]
    return tl.sum(total, 0) if KEPT > 1 else tl.reshape(total, (TILE.value.COLUMNS,))


@heuristics()
@unspecialised
def segment_sum(
    grad_ptr: tl.tensor, order_ptr: tl.tensor, counts_ptr: tl.tensor, halves_ptr: tl.tensor, ends_ptr: tl.tensor,
    partial_ptr: tl.tensor, notes_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, grad_row_stride: tl.tensor, out_row_stride: tl.tensor,
    size0: tl.tensor, grad_stride0: tl.tensor, out_stride0: tl.tensor, per_row: tl.tensor,
    outer_size: tl.tensor, grad_outer_stride: tl.tensor, out_outer_stride: tl.tensor,
    batch: tl.tensor, counts_batch_stride: tl.tensor, grad_batch_stride: tl.tensor,
    chunks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """out[i] = the sum of the next `counts[i]` rows of `grad`, unless they cross from one chunk to another.

    Such a segment leaves its parts in `partial`, which is laid out like `out`: row `chunk` has the end of an earlier
    segment, and row `chunks + chunk` an open one. A chunk's two `notes` are the segment that it closes, or -1, and the
    chunk that opened it. `per_row`, the reciprocal of `size0`, is given where contiguous rows may be gathered on chip;
    that reads the counts again, as int32 `halves`. Given an `order`, row k of the segments is row `order[k]` of `grad`.
    All that holds for each sample of a `batch`, unless that is None.
    """
    COUNTS: tl.constexpr = TILE.value.COUNTS
    COLUMNS: tl.constexpr = TILE.value.COLUMNS
    ALIGN: tl.constexpr = TILE.value.ALIGN
    blocks = (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    length = (block_start(ends_ptr, blocks, rows) + n + chunks - 1) // chunks
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        rest, first_column, _, columns = take_axis(tl.cast(tile, tl.int64), size0, COLUMNS, 0, False, ALIGN, False)
        rest, grad_at, out_at = outer_offsets(rest, outer_size, grad_outer_stride, out_outer_stride, TILE, ALIGN, ALIGN)
        sample, chunk = take_sample(rest, chunks, batch)
        grad, counts, halves, ends = grad_ptr, counts_ptr, halves_ptr, ends_ptr + sample * blocks
        partial = partial_ptr + offset(2 * sample * chunks, out_row_stride, ALIGN)
        notes, out = notes_ptr + 2 * sample * chunks, out_ptr + offset(sample * n, out_row_stride, ALIGN)
        if batch is not None:
            grad += offset(sample, grad_batch_stride, ALIGN)
            counts += sample * counts_batch_stride
            halves += sample * counts_batch_stride * TILE.value.HALVES
            length = (block_start(ends, blocks, rows) + n + chunks - 1) // chunks
        takes_notes, column = out_at + first_column == 0, indices(first_column, COLUMNS, 0)
        grad_at, out_at = grad_at + offset(column, grad_stride0, ALIGN), out_at + offset(column, out_stride0, ALIGN)

        low, high = chunk * length, (chunk + 1) * length
        closed, opened = low * 0 - 1, low * 0
        first_block = find_block(ends, low * 0, blocks, low, rows, COUNTS, TILE)
        last_block = find_block(ends, first_block, blocks, high - 1, rows, COUNTS, TILE)
        for block in range(first_block, last_block + 1):
            first = tl.cast(block, tl.int64) * COUNTS
            segments, start = tl.minimum(n - first, COUNTS), block_start(ends, tl.cast(block, tl.int64), rows)

            # A block of short segments is summed all at once, by the chunk that holds its first unit.
            is_mine, sums = (start + first >= low) & (start + first < high), out + offset(first, out_row_stride, ALIGN)
            if TILE.value.TARGET.box_masks_only:
                done = False if per_row is None else sum_by_gathering(
                    grad, halves, sums, first, segments, start, rows, is_mine, size0, per_row, TILE
                )
            else:
                done = sum_by_loading(
                    grad, order_ptr, counts, sums, first, segments, start, rows, is_mine,
                    counts_stride, grad_row_stride, out_row_stride, grad_at, out_at, columns, TILE,
                )

            for index in range(first, first + tl.where(done, 0, segments)):
                segment = tl.cast(index, tl.int64)
                end = tl.minimum(start + count_at(counts, counts_stride, segment, rows), rows)
                if (end + segment >= low) & (start + segment < high):
                    total = _sum_rows(
                        grad, order_ptr, grad_at, columns, grad_row_stride, tl.maximum(start, low - segment),
                        tl.minimum(end, high - segment), TILE.value.FLOAT, TILE,
                    )
                    if (end + segment < high) & (start + segment >= low):
                        sum_at = out_at + offset(segment, out_row_stride, ALIGN)
                        tl.store(out + sum_at, narrow(total, TILE.value.FLOAT), columns)
                    else:
                        closes = end + segment < high
                        part_at = out_at + offset(tl.where(closes, chunk, chunks + chunk), out_row_stride, ALIGN)
                        tl.store(partial + part_at, narrow(total, TILE.value.PARTIAL), columns)
                        closed, opened = tl.where(closes, segment, closed), tl.where(closes, start + segment, opened)
                start = end
        if takes_notes:
            tl.store(notes + 2 * chunk, closed)
            tl.store(notes + 2 * chunk + 1, opened // length)


@heuristics()
@unspecialised
def join_segments(
    partial_ptr: tl.tensor, notes_ptr: tl.tensor, out_ptr: tl.tensor, width: tl.tensor,
    batch: tl.tensor, n: tl.tensor, chunks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Add up the parts that `segment_sum` left, in contiguous rows of `width` words of the float type PARTIAL."""
    COLUMNS: tl.constexpr = TILE.value.COLUMNS
    ALIGN: tl.constexpr = TILE.value.ALIGN
    PARTIAL: tl.constexpr = TILE.value.PARTIAL
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        rest, first_column, _, columns = take_axis(tile, width, COLUMNS, 0, False, ALIGN, False)
        notes, column = notes_ptr + 2 * rest.to(tl.int64), indices(first_column.to(tl.int64), COLUMNS, 0)
        sample, chunk = take_sample(rest.to(tl.int64), chunks, batch)
        partial = partial_ptr + offset(2 * sample * chunks, width, ALIGN)
        closed, opened = tl.load(notes), tl.load(notes + 1)
        if closed >= 0:
            total = _sum_rows(partial, None, column, columns, width, chunks + opened, chunks + chunk, PARTIAL, TILE)
            total += widen(load(partial + (offset(chunk, width, ALIGN) + column), columns), PARTIAL)
            at = offset(sample * n + closed, width, ALIGN) + column
            tl.store(out_ptr + at, narrow(total, TILE.value.FLOAT), columns)
