"""The gradients of `feeds_repeat` and `gather_rows`: a deterministic sum of each segment of rows.

A segment is one *unit* of work for each of its rows and one for writing its sum. Programs take equal chunks of the
units, so neither long segments nor many empty ones unbalance them. Nothing is tuned: tiles fix the order of additions.
"""

from typing import Any

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, cdiv, chunks_per_sample, power_of_four, power_of_two
from tilemove.triton_kernels.common.counts import (
    block_start,
    clamped,
    count_at,
    find_block,
    load_narrow_counts,
    sums_before,
)
from tilemove.triton_kernels.common.on_chip import below, clamp
from tilemove.triton_kernels.common.short_segments import SPAN, sum_by_gathering, sum_by_loading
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
from tilemove.triton_kernels.common.words import load, store_zeros

# The programs that a large GPU keeps running at once.
RESIDENT_PROGRAMS = 1024
# A GPU sums segments of up to this many rows one row a step. A segment is short up to so many more than twice the mean.
SHORT_SEGMENT = 24
# A program that walks every segment reads a block's counts one by one.
WALKED_COUNTS = 16
# Walking a segment costs Ascend as much as gathering this many words, and two more for each row. Setting out to
# gather costs as much as so many walks.
GATHERED_SEGMENT, WALKS_TO_GATHER = 512, 24
# A block with more rows than this is walked, since int32 could not count them.
BLOCK_ROWS = (1 << 30) - 1


def suits_gathering(cores: int, width: int, n: int, rows: int, batch: int) -> bool:
    enough = n >= WALKS_TO_GATHER and n * batch >= WALKS_TO_GATHER * cores
    return enough and (rows // n + 4) * max(4 * (width - 2), 1) <= 4 * GATHERED_SEGMENT


def tiling(
    target: Target, cores: int, width: int, contiguous: bool, vectorised: bool, gathers: bool,
    n: int, rows: int, outer: int, batch: int,
) -> dict[str, Any]:
    """Block sizes and chunks, for a `batch` of `n` segments and `rows` rows, each of `outer` runs of `width` words."""
    side, work, mean = power_of_two(max(width, 2)), n + rows, rows // n + 1
    counts, steps, lanes, short = WALKED_COUNTS, 0, 0, 2 * mean + SHORT_SEGMENT
    if target.pads_buffer:
        columns = min(side, 4096 if contiguous else 128)
        row_bytes = max(4 * columns, BUFFER_BLOCK) if contiguous else BUFFER_BLOCK * columns
        tile_bytes = 32768 if contiguous and mean * row_bytes >= 16384 else 16384
        if gathers:  # enough lanes for their rows to nearly fill a span
            lanes = max(power_of_two(SPAN.value * n // (rows + n // 2 + 1) + 1, 2048) // 2, side, 8)
            counts, steps, tile_bytes = 512, (2048 if mean > 1 else 1024) // lanes, 16384
        depth = tile_bytes // row_bytes
        chunks = min(cdiv(work, 16), chunks_per_sample(cores, batch))
    else:
        elements = 1 << 15 if not target.compiles else 2048 if vectorised else 1024
        columns = min(side, elements // (8 if vectorised else 16))
        together, depth, units = min(elements // columns, 256), min(elements // columns, 64), 64
        steps = power_of_four(cdiv(mean, SHORT_SEGMENT), together)
        if 4 * steps <= together:
            counts = together // steps
            units = max(counts * mean, 64)  # a block's short segments are never split between chunks
        else:
            counts, steps, short = min(together, counts), 1, SHORT_SEGMENT
        units = units if target.compiles else 1024
        chunks = min(cdiv(work, units), cdiv(RESIDENT_PROGRAMS, cdiv(width, columns) * outer * batch))
    return {
        "COUNTS": counts, "COLUMNS": columns, "ROWS": depth, "STEPS": steps, "LANES": lanes, "short": short,
        "most_rows": BLOCK_ROWS, "chunks": chunks, "tiles": chunks * cdiv(width, columns) * outer * batch,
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


@triton.jit
def _rows_before(ends_ptr: tl.tensor, block: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """For any block but the first. With no `ends` there is only one, and it is taken to have all the rows."""
    return tl.cast(rows, tl.int64) if ends_ptr is None else block_start(ends_ptr, tl.cast(block, tl.int64), rows)


@heuristics()
@unspecialised
def segment_sum(
    grad_ptr: tl.tensor, order_ptr: tl.tensor, counts_ptr: tl.tensor, halves_ptr: tl.tensor, ends_ptr: tl.tensor,
    partial_ptr: tl.tensor, notes_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, grad_row_stride: tl.tensor, out_row_stride: tl.tensor,
    size0: tl.tensor, grad_stride0: tl.tensor, out_stride0: tl.tensor, per_row: tl.tensor,
    outer_size: tl.tensor, grad_outer_stride: tl.tensor, out_outer_stride: tl.tensor,
    batch: tl.tensor, counts_batch_stride: tl.tensor, grad_batch_stride: tl.tensor,
    short: tl.tensor, most_rows: tl.tensor, chunks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """out[i] = the sum of the next `counts[i]` rows of `grad`, unless they cross from one chunk to another.

    Such a segment leaves its parts in `partial`, which is laid out like `out`: row `chunk` has the end of an earlier
    segment, and row `chunks + chunk` an open one. A chunk's two `notes` are the segment that it closes, or -1, and the
    chunk that opened it. `per_row`, the reciprocal of `size0`, is given where contiguous rows may be gathered on chip;
    that reads the counts again, as int32 `halves`. Given an `order`, row k of the segments is row `order[k]` of `grad`.
    All that holds for each sample of a `batch`, unless that is None. A single block of counts needs no `ends`.

    Unless STEPS is 0, a block's segments of up to `short` rows are summed at once, and only the others are walked.
    That takes a block of at most `most_rows` rows.
    """
    COUNTS: tl.constexpr = TILE.value.COUNTS
    COLUMNS: tl.constexpr = TILE.value.COLUMNS
    ALIGN: tl.constexpr = TILE.value.ALIGN
    blocks = (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    length = (_rows_before(ends_ptr, blocks, rows) + n + chunks - 1) // chunks
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        rest, first_column, _, columns = take_axis(tl.cast(tile, tl.int64), size0, COLUMNS, 0, False, ALIGN, False)
        rest, grad_at, out_at = outer_offsets(rest, outer_size, grad_outer_stride, out_outer_stride, TILE, ALIGN, ALIGN)
        sample, chunk = take_sample(rest, chunks, batch)
        grad, counts, halves = grad_ptr, counts_ptr, halves_ptr
        ends = None if ends_ptr is None else ends_ptr + sample * blocks
        partial = partial_ptr + offset(2 * sample * chunks, out_row_stride, ALIGN)
        notes, out = notes_ptr + 2 * sample * chunks, out_ptr + offset(sample * n, out_row_stride, ALIGN)
        if batch is not None:
            grad += offset(sample, grad_batch_stride, ALIGN)
            counts += sample * counts_batch_stride
            halves += sample * counts_batch_stride * TILE.value.HALVES
            length = (_rows_before(ends, blocks, rows) + n + chunks - 1) // chunks
        takes_notes, column = out_at + first_column == 0, indices(first_column, COLUMNS, 0)
        grad_at, out_at = grad_at + offset(column, grad_stride0, ALIGN), out_at + offset(column, out_stride0, ALIGN)

        low, high = chunk * length, (chunk + 1) * length
        closed, opened = low * 0 - 1, low * 0
        first_block = find_block(ends, low * 0, blocks, low, rows, COUNTS, TILE)
        last_block = find_block(ends, first_block, blocks, high - 1, rows, COUNTS, TILE)
        for block in range(first_block, last_block + 1):
            first = tl.cast(block, tl.int64) * COUNTS
            segments, start = tl.minimum(n - first, COUNTS), block_start(ends, tl.cast(block, tl.int64), rows)

            walks, segment = segments.to(tl.int32), first - 1
            if TILE.value.STEPS > 0:
                index, base = tl.arange(0, COUNTS), start
                limit, at_once = tl.minimum(rows - start, most_rows).to(tl.int32), rows - start <= most_rows
                if rows - start > most_rows:
                    at_once = _rows_before(ends, block + 1, rows) - start <= most_rows
                if per_row is None:
                    sizes = clamped(tl.load(counts + offset(first + index, counts_stride), index < walks, 0), limit)
                    firsts, sizes = tl.minimum(tl.cumsum(sizes, 0) - sizes, limit).to(tl.int32), sizes.to(tl.int32)
                else:
                    sizes = load_narrow_counts(halves, first, segments, limit, TILE.value.HALVES, COUNTS)
                    firsts = sums_before(sizes, limit, TILE)
                sizes = tl.minimum(sizes, limit - firsts)
                # The chunk's units, counted like the rows from the block's first.
                own_low = clamp(low - start - first, limit + COUNTS).to(tl.int32)
                own_high = clamp(high - start - first, limit + COUNTS).to(tl.int32)
                is_long, unit = below(tl.minimum(short, limit).to(tl.int32), sizes), firsts + index
                walked = is_long & below(unit, own_high) & below(own_low - 1, unit + sizes)
                if at_once:
                    sizes, sums = sizes & (is_long ^ -1), out + offset(first, out_row_stride, ALIGN)
                    if per_row is not None:
                        # Each segment goes with its first unit. A long one's sum is written again, later.
                        sum_by_gathering(
                            grad + start * size0, sums, firsts, firsts + sizes, -tl.sum(below(unit, own_low), 0),
                            tl.minimum(-tl.sum(below(unit, own_high), 0), walks), size0, per_row, TILE,
                        )
                    elif (own_low == 0) & (own_high > 0):  # all go with the block's first unit
                        sum_by_loading(
                            grad, order_ptr, sums, start, firsts, sizes, (index < walks) & (is_long == 0),
                            grad_row_stride, out_row_stride, grad_at, out_at, columns, TILE,
                        )
                    walks = -tl.sum(walked, 0)

            for _walk in range(walks):
                segment += 1
                if TILE.value.STEPS > 0:
                    if at_once:  # skip to the next long one
                        passed = below(index, (segment - first).to(tl.int32)) | walked ^ -1
                        segment = first + tl.min(index | passed & COUNTS, 0)
                        start = base + tl.min(firsts | passed & 0x7FFFFFFF, 0)
                end = tl.minimum(start + count_at(counts, counts_stride, segment, rows), rows)
                is_mine = (end + segment >= low) & (start + segment < high)
                if TILE.value.TARGET.box_masks_only:  # rounding a sum of nothing would take longer than storing it
                    if is_mine & (end == start):
                        store_zeros(out + (out_at + offset(segment, out_row_stride, ALIGN)), columns)
                    is_mine &= end > start
                if is_mine:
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
