"""The gradient of `feeds_repeat`: a deterministic sum of each feed's rows, which form its *segment*.

A feed takes one *place* for each of its rows and one for writing its sum, and programs take equal shares of the places,
so neither long segments nor many empty ones unbalance them. Nothing is tuned: the tiles fix the order of the additions.
"""

from typing import Any

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, cdiv, power_of_two, shares_of_a_member
from tilemove.triton_kernels.common.counts import block_start, clamped, count_at, find_block, load_narrow_counts
from tilemove.triton_kernels.common.short_segments import SHORT_SEGMENT, SPAN, sum_by_loading, sum_by_picking
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.targets import Target
from tilemove.triton_kernels.common.tiles import (
    indices,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
    take_member,
    tile_axis,
)
from tilemove.triton_kernels.common.tuning import unspecialised
from tilemove.triton_kernels.common.words import load, signed

# The programs that a large GPU keeps running at once.
RESIDENT_PROGRAMS = 1024


def tiling(
    target: Target, cores: int, width: int, contiguous: bool, vectorised: bool, picks: bool,
    n: int, rows: int, outer: int, members: int,
) -> dict[str, Any]:
    """Block sizes and shares, for `members` of `n` feeds and `rows` rows, each of `outer` runs of `width` words."""
    side, work, mean = power_of_two(max(width, 2)), n + rows, rows // n + 1
    if target.pads_buffer:
        columns = min(side, 1024 if contiguous else 128)
        depth = (4096 if picks else 16384) // (max(4 * columns, BUFFER_BLOCK) if contiguous else BUFFER_BLOCK * columns)
        counts = min(max(power_of_two(SPAN.value * 7 // 8 // (mean * width) + 1) // 2, 16), 512, 2048 // side)
        counts, shares = counts if picks else 16, min(cdiv(work, 16), shares_of_a_member(cores, members))
    else:
        lanes = 1 << 15 if not target.compiles else 2048 if vectorised else 1024
        columns = min(side, lanes // (8 if vectorised else 16))
        counts, depth = min(lanes // columns, 256), min(lanes // columns, 64)
        if mean > SHORT_SEGMENT.value:
            counts, places = min(counts, 16), 64  # a program reads a block's counts one by one
        else:
            places = max(counts * mean, 64)  # a block of short segments is never split between shares
        places = places if target.compiles else 1024
        shares = min(cdiv(work, places), cdiv(RESIDENT_PROGRAMS, cdiv(width, columns) * outer * members))
    return {
        "COUNTS": counts, "BLOCK_COLUMNS": columns, "BLOCK_ROWS": depth,
        "shares": shares, "tiles": shares * cdiv(width, columns) * outer * members,
    }


def joining(target: Target, width: int, members: int, first_pass: dict[str, Any]) -> dict[str, Any]:
    """The same for `join_segments`. One program adds all parts of a long segment, so a GPU's tiles are tall."""
    columns, depth, shares = (first_pass[name] for name in ("BLOCK_COLUMNS", "BLOCK_ROWS", "shares"))
    if target.has_warps:
        columns, depth = min(columns, 64), 64
    tiles = members * shares * cdiv(width, columns)
    return {"BLOCK_COLUMNS": columns, "BLOCK_ROWS": depth, "shares": shares, "tiles": tiles}


@triton.jit
def _sum_rows(
    pointer: tl.tensor, order_ptr: tl.tensor, column_at: tl.tensor, columns: tl.tensor, stride: tl.tensor,
    first: tl.tensor, stop: tl.tensor,
    FLOAT: tl.constexpr, SIGN: tl.constexpr, ALIGN: tl.constexpr, TARGET: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> tl.tensor:
    # A sum across rows makes a GPU's warps wait for each other, so it comes once, at the end.
    KEPT: tl.constexpr = ROWS if TARGET.value.has_warps else 1
    total = tl.zeros((KEPT, COLUMNS), tl.float64 if FLOAT == "float64" else tl.float32)
    if order_ptr is not None and TARGET.value.box_masks_only:  # rows from anywhere are no box
        for row in range(first, stop):
            at = offset(tl.load(order_ptr + row), stride, ALIGN) + column_at
            total += widen(load(pointer, at, columns, SIGN), FLOAT)[None, :]
    else:
        for row in range(first, stop, ROWS):
            _, _, rows = tile_axis(0, stop - row, ROWS, 1, False)
            source = indices(tl.cast(row, tl.int64), ROWS, 1)
            if order_ptr is not None:
                source = tl.load(order_ptr + source, rows, 0)
            at = offset(source, stride, ALIGN) + column_at
            numbers = widen(signed(tl.load(pointer + at, rows & columns, 0), at, SIGN), FLOAT)
            total += numbers if KEPT > 1 else tl.sum(numbers, 0)[None, :]
    return tl.sum(total, 0) if KEPT > 1 else tl.reshape(total, (COLUMNS,))


@unspecialised
def segment_sum(
    grad_ptr: tl.tensor, order_ptr: tl.tensor, counts_ptr: tl.tensor, halves_ptr: tl.tensor, ends_ptr: tl.tensor,
    partial_ptr: tl.tensor, notes_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, grad_row_stride: tl.tensor, out_row_stride: tl.tensor,
    size0: tl.tensor, grad_stride0: tl.tensor, out_stride0: tl.tensor, per_row: tl.tensor,
    outer_size: tl.tensor, grad_outer_stride: tl.tensor, out_outer_stride: tl.tensor, MORE_AXES: tl.constexpr,
    members: tl.tensor, counts_member_stride: tl.tensor, grad_member_stride: tl.tensor,
    HALVES: tl.constexpr, COUNTS: tl.constexpr, ALIGN: tl.constexpr, FLOAT: tl.constexpr, SIGN: tl.constexpr,
    TARGET: tl.constexpr, BLOCK_COLUMNS: tl.constexpr, BLOCK_ROWS: tl.constexpr, shares: tl.tensor, tiles: tl.tensor,
) -> None:
    """out[i] = the sum of the rows of `grad` that repeat feed i, unless they cross from one share to another.

    Such a segment leaves its parts in `partial`, which is laid out like `out`: row `share` has the end of an earlier
    segment, and row `shares + share` an open one. A share's two `notes` are the feed that it closes, or -1, and the
    share that opened it. `per_row`, the reciprocal of `size0`, is given where contiguous rows may be picked on chip;
    that reads the counts again, as int32 `halves`. Given an `order`, row k of the segments is row `order[k]` of `grad`.
    All that holds for each of a batch's `members`, unless that is None.
    """
    PARTIAL: tl.constexpr = "float64" if FLOAT == "float64" else "float32"
    BOX: tl.constexpr = TARGET.value.box_masks_only
    blocks = (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    length = (block_start(ends_ptr, blocks, rows) + n + shares - 1) // shares
    first_tile, last_tile = own_tiles(tiles, TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        rest, first_column, _, columns = take_axis(
            tl.cast(tile, tl.int64), size0, BLOCK_COLUMNS, 0, False, ALIGN, False
        )
        share, grad_at, out_at = outer_offsets(
            rest, outer_size, grad_outer_stride, out_outer_stride, MORE_AXES, ALIGN, ALIGN, True
        )
        member, share = take_member(share, shares, members)
        grad, own_counts, halves, ends = grad_ptr, counts_ptr, halves_ptr, ends_ptr + member * blocks
        partial = partial_ptr + offset(2 * member * shares, out_row_stride, ALIGN)
        notes = notes_ptr + 2 * member * shares
        out = out_ptr + offset(member * n, out_row_stride, ALIGN)
        if members is not None:
            grad += offset(member, grad_member_stride, ALIGN)
            own_counts += member * counts_member_stride
            halves += member * counts_member_stride * HALVES
            length = (block_start(ends, blocks, rows) + n + shares - 1) // shares
        takes_notes, column = out_at + first_column == 0, indices(first_column, BLOCK_COLUMNS, 0)
        grad_at, out_at = grad_at + offset(column, grad_stride0, ALIGN), out_at + offset(column, out_stride0, ALIGN)

        low, high = share * length, (share + 1) * length
        closed, opened = low * 0 - 1, low * 0
        first_block = find_block(ends, low * 0, blocks, low, rows, COUNTS, TARGET)
        last_block = find_block(ends, first_block, blocks, high - 1, rows, COUNTS, TARGET)
        for block in range(first_block, last_block + 1):
            first_feed = tl.cast(block, tl.int64) * COUNTS
            feeds, start = tl.minimum(n - first_feed, COUNTS), block_start(ends, tl.cast(block, tl.int64), rows)

            # A block of short segments is summed all at once, by the share that holds its first place.
            if per_row is not None or not BOX:
                if BOX:
                    counts = load_narrow_counts(halves, first_feed, feeds, SHORT_SEGMENT + 1, HALVES, COUNTS)
                else:
                    lane = tl.arange(0, COUNTS)
                    counts = tl.load(own_counts + offset(first_feed + lane, counts_stride, 1), lane < feeds, 0)
                    counts = clamped(counts, SHORT_SEGMENT + 1).to(tl.int32)
                longest, total_rows = tl.max(counts, 0), tl.sum(counts, 0)
                short = (longest <= SHORT_SEGMENT) & (start + total_rows <= rows)
                if BOX:
                    short &= total_rows * size0 <= SPAN
                if short & (start + first_feed >= low) & (start + first_feed < high):
                    sums = out + offset(first_feed, out_row_stride, ALIGN)
                    if BOX:
                        sum_by_picking(
                            grad + start * size0, sums, counts, longest, total_rows, feeds, size0, per_row,
                            FLOAT, TARGET, COUNTS, BLOCK_COLUMNS,
                        )
                    else:
                        sum_by_loading(
                            grad, order_ptr, start, grad_at, grad_row_stride, sums, out_at, out_row_stride, columns,
                            counts, longest, feeds, FLOAT, SIGN, ALIGN,
                        )
                feeds = tl.where(short, 0, feeds)

            for index in range(first_feed, first_feed + feeds):
                feed = tl.cast(index, tl.int64)
                end = tl.minimum(start + count_at(own_counts, counts_stride, feed, rows), rows)
                if (end + feed >= low) & (start + feed < high):
                    total = _sum_rows(
                        grad, order_ptr, grad_at, columns, grad_row_stride, tl.maximum(start, low - feed),
                        tl.minimum(end, high - feed), FLOAT, SIGN, ALIGN, TARGET, BLOCK_ROWS, BLOCK_COLUMNS,
                    )
                    if (end + feed < high) & (start + feed >= low):
                        feed_at = out_at + offset(feed, out_row_stride, ALIGN)
                        tl.store(out + feed_at, narrow(total, FLOAT), columns)
                    else:
                        closes = end + feed < high
                        part_at = out_at + offset(tl.where(closes, share, shares + share), out_row_stride, ALIGN)
                        tl.store(partial + part_at, narrow(total, PARTIAL), columns)
                        closed, opened = tl.where(closes, feed, closed), tl.where(closes, start + feed, opened)
                start = end
        if takes_notes:
            tl.store(notes + 2 * share, closed)
            tl.store(notes + 2 * share + 1, opened // length)


@unspecialised
def join_segments(
    partial_ptr: tl.tensor, notes_ptr: tl.tensor, out_ptr: tl.tensor, width: tl.tensor,
    members: tl.tensor, n: tl.tensor,
    ALIGN: tl.constexpr, FLOAT: tl.constexpr, TARGET: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr, BLOCK_ROWS: tl.constexpr, shares: tl.tensor, tiles: tl.tensor,
) -> None:
    """Add up the parts that `segment_sum` left, in contiguous rows of `width` words."""
    PARTIAL: tl.constexpr = "float64" if FLOAT == "float64" else "float32"
    first_tile, last_tile = own_tiles(tiles, TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        share, first_column, _, columns = take_axis(tile, width, BLOCK_COLUMNS, 0, False, ALIGN, False)
        notes, column = notes_ptr + 2 * share.to(tl.int64), indices(first_column.to(tl.int64), BLOCK_COLUMNS, 0)
        member, share = take_member(share.to(tl.int64), shares, members)
        partial = partial_ptr + offset(2 * member * shares, width, ALIGN)
        closed, opened = tl.load(notes), tl.load(notes + 1)
        if closed >= 0:
            total = _sum_rows(
                partial, None, column, columns, width, shares + opened, shares + share,
                PARTIAL, "", ALIGN, TARGET, BLOCK_ROWS, BLOCK_COLUMNS,
            )
            total += widen(load(partial, offset(share, width, ALIGN) + column, columns, ""), PARTIAL)
            tl.store(out_ptr + (offset(member * n + closed, width, ALIGN) + column), narrow(total, FLOAT), columns)
