"""The kernel that writes `feeds_repeat`'s output, given the running sums of its blocks of counts."""

import math
from typing import Any

import triton
import triton.language as tl

from tilemove.triton_kernels.common.counts import block_start, clamped, count_at, find_block
from tilemove.triton_kernels.common.tiles import (
    along,
    as_index,
    lanes,
    load,
    multiple,
    offset,
    outer_offsets,
    own_tiles,
    peel,
    store,
    store_zeros,
)
from tilemove.triton_kernels.common.tuning import (
    Arguments,
    Tiling,
    buffer_lanes,
    cdiv,
    even_step,
    power_of_two,
    snug_block,
    tile_shape,
    tuned,
    unspecialised,
    word_bytes,
)

TILINGS = [
    Tiling("ascend", 16384),
    Tiling("ascend", 32768),
    Tiling("gpu", 8192, warps=4),
    Tiling("gpu", 16384, warps=4),
    Tiling("gpu", 16384, warps=8),
    Tiling("interpreter", 1 << 18),
]
# Rows up to this many bytes are loaded once and repeated on chip.
STAGED_ROW = 128
# Shares of the output on Ascend: a multiple of 40 and of 48, the chips' core counts.
ASCEND_SHARES = 240
# Tiles that a program writes, at most, after one search; small outputs keep enough programs to fill a GPU.
TILES_PER_SHARE, FEWEST_SHARES = 4, 512


def counts_per_block(target: str, row_bytes: int) -> int:
    """Enough counts that a block usually fills a tile, few enough that reading them costs little."""
    if target == "interpreter":
        return 1024
    return 256 if target == "gpu" and row_bytes <= 16 else 64


def _fit(tiling: Tiling, args: Arguments) -> dict[str, Any]:
    word, rows = word_bytes(args["out_ptr"]), args["rows"]
    sizes = [args["n0"] or 1, args["n1"] or 1]
    step = None
    if tiling.target == "ascend":
        plain = not args["FEEDS_SIGN"] and not args["OUT_SIGN"]
        runs = args["out_row_stride"] is None if args["n0"] is None else args["x0"] is None and args["y0"] is None
        budget = buffer_lanes(tiling, word, sizes[0], runs) // (1 if plain else 16)
        blocks = tile_shape(budget, [power_of_two(size) for size in sizes])
        step = even_step(sizes[0], blocks[0])
    else:
        budget = tiling.lanes(word, args["ALIGN"] * word == 16 and sizes[0] * word > STAGED_ROW)
        limits = [snug_block(sizes[0], 512 // word), snug_block(sizes[1], 4)]
        # Leave room for several rows, which then share one look-up.
        blocks = tile_shape(budget // 4, limits, [0] if args["x0"] is None else [0, 1])
    tile_rows = budget // math.prod(blocks)
    if tiling.target == "interpreter":
        tile_rows = min(tile_rows, power_of_two(rows))

    tiles0, tiles1 = cdiv(sizes[0], step or blocks[0]), cdiv(sizes[1], blocks[1])
    columns = tiles0 * tiles1 * (args["outer"] or 1) * args["further_size"]
    if tiling.target == "ascend":
        shares = min(rows, ASCEND_SHARES)
    else:
        row_tiles = cdiv(rows, tile_rows)
        shares = cdiv(row_tiles, TILES_PER_SHARE)
        if tiling.target == "gpu":
            # Fill the device, and spread sparse counts out, but keep a share long beside the counts that it reads.
            filling = min(cdiv(FEWEST_SHARES, columns), cdiv(row_tiles, 2))
            shares = max(shares, filling, min(args["n"] // (2 * args["COUNTS"]), rows))
    return {
        "BLOCK0": blocks[0], "BLOCK1": blocks[1], "ROWS": tile_rows, "STAGED": math.prod(blocks) * word <= STAGED_ROW,
        "step0": step, "tiles0": tiles0, "tiles1": tiles1, "shares": shares, "share_rows": cdiv(rows, shares),
        "tiles": shares * columns,
    }


@triton.jit
def _row_axis(
    x_at: tl.tensor, y_at: tl.tensor, mask: tl.tensor, number: tl.tensor, step: tl.tensor,
    size: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    BLOCK: tl.constexpr, DIM: tl.constexpr, ALIGN: tl.constexpr,
) -> tuple:
    """Add one axis of a row to the offsets and the mask."""
    if size is not None:
        if step is None:
            index = number * BLOCK
            present = tl.minimum(multiple(size, ALIGN if DIM == 0 else 1) - index, BLOCK)
        else:
            index = number * step
            present = tl.minimum(size - index, step)
        if BLOCK > 1:
            lane = lanes(BLOCK, DIM)
            index += lane
            if DIM == 0:
                mask = lane < present.to(tl.int32)
            else:
                mask = mask & (lane < present.to(tl.int32))
        x_at += offset(index, x_stride, ALIGN)
        y_at += offset(index, y_stride, ALIGN)
    return x_at, y_at, mask


@triton.jit
def _rows(
    first: tl.tensor, stop: tl.tensor, stride: tl.tensor, column_at: tl.tensor, columns: tl.tensor,
    ROWS: tl.constexpr, DIM: tl.constexpr, ALIGN: tl.constexpr, WIDE: tl.constexpr,
) -> tuple:
    """Offsets and mask of a tile of rows from `first`, short of `stop`."""
    lane = lanes(ROWS, DIM)
    mask = lane < tl.minimum(stop - first, ROWS).to(tl.int32)
    if DIM > 0:
        mask = mask & columns
    return offset(as_index(first, WIDE) + lane, stride, ALIGN) + column_at, mask


@triton.jit
def _rank(ends: tl.tensor, places: tl.tensor, COUNTS: tl.constexpr) -> tl.tensor:
    """For each place, how many of the sorted `ends` are not past it: a binary search on chip."""
    rank = tl.zeros_like(places)
    for level in tl.static_range(1, 11):
        if COUNTS >> level > 0:
            probe = rank + (COUNTS >> level)
            rank = tl.where(tl.gather(ends, probe - 1, 0) <= places, probe, rank)
    return rank


@tuned(TILINGS, _fit)
@unspecialised
def repeat_rows(
    feeds_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, feeds_row_stride: tl.tensor, out_row_stride: tl.tensor,
    n0: tl.tensor, x0: tl.tensor, y0: tl.tensor, n1: tl.tensor, x1: tl.tensor, y1: tl.tensor,
    outer: tl.tensor, feeds_outer_stride: tl.tensor, out_outer_stride: tl.tensor, further_size: tl.tensor,
    tiles: tl.tensor, tiles0: tl.tensor, tiles1: tl.tensor, shares: tl.tensor, share_rows: tl.tensor,
    step0: tl.tensor,
    FURTHER: tl.constexpr, FURTHER_AXES: tl.constexpr, COUNTS: tl.constexpr, ALIGN: tl.constexpr,
    FEEDS_SIGN: tl.constexpr, OUT_SIGN: tl.constexpr, WIDE: tl.constexpr, TARGET: tl.constexpr,
    BLOCK0: tl.constexpr, BLOCK1: tl.constexpr, ROWS: tl.constexpr, STAGED: tl.constexpr,
) -> None:
    """Write `rows` rows: each of the `n` feeds as often as its count says, then zeros.

    Programs take equal shares of the *output*, so skewed counts cost nothing. `ends_ptr` holds the running sum
    after each block of COUNTS counts, and is None for a single block. Axes 0 and 1 are a row's.
    """
    BOX: tl.constexpr = TARGET == "ascend"
    DIM: tl.constexpr = 2 if BLOCK1 > 1 else (1 if BLOCK0 > 1 else 0)
    blocks = (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    first_tile, last_tile = own_tiles(tiles, BOX)
    for tile in range(first_tile, last_tile):
        rest, number0 = peel(as_index(tile, WIDE), tiles0)
        rest, number1 = peel(rest, tiles1)
        share, x_at, y_at = outer_offsets(
            rest, outer, feeds_outer_stride, out_outer_stride, FURTHER, FURTHER_AXES, ALIGN, ALIGN, WIDE
        )
        x_at, y_at, columns = _row_axis(x_at, y_at, True, number0, step0, n0, x0, y0, BLOCK0, 0, ALIGN)
        x_at, y_at, columns = _row_axis(x_at, y_at, columns, number1, None, n1, x1, y1, BLOCK1, 1, ALIGN)

        share, block = share.to(tl.int64), tl.zeros((), tl.int64)
        if BOX:
            row, stop = share * rows // shares, (share + 1) * rows // shares
            # A tile of different rows is no bulk copy, so load one row and store it as a box. These are `for`
            # loops because the compiler double-buffers nothing inside a `while`.
            first_block = find_block(ends_ptr, block, blocks, row, rows, 0)
            last_block = find_block(ends_ptr, first_block, blocks, stop - 1, rows, 0)
            for visited in range(first_block, last_block + 1):
                end = block_start(ends_ptr, tl.cast(visited, tl.int64), rows)
                first_feed = tl.cast(visited, tl.int64) * COUNTS
                feeds = tl.minimum(n - first_feed, COUNTS)
                if ends_ptr is not None:
                    feeds *= (tl.load(ends_ptr + visited) > row).to(tl.int64)
                for k in range(feeds):
                    end = tl.minimum(end + count_at(counts_ptr, counts_stride, first_feed + k, rows), stop)
                    if end > row:
                        at = x_at + offset(first_feed + k, feeds_row_stride, 1)
                        if DIM == 0:
                            words = load(feeds_ptr, at, None, FEEDS_SIGN)
                        else:
                            words = load(feeds_ptr, at, columns, FEEDS_SIGN)
                        for first in range(row, end, ROWS):
                            to, mask = _rows(first, end, out_row_stride, y_at, columns, ROWS, DIM, 1, WIDE)
                            store(out_ptr, to, tl.broadcast(words, to)[0], mask, OUT_SIGN)
                    row = tl.maximum(row, end)
        else:
            row, stop = share * share_rows, tl.minimum((share + 1) * share_rows, rows)
            while (row < stop) & (block < blocks):
                block = find_block(ends_ptr, block, blocks, row, rows, 0)
                feed = block * COUNTS
                index = feed + tl.arange(0, COUNTS)
                counts = clamped(tl.load(counts_ptr + offset(index, counts_stride, 1), index < n, 0), rows)
                sums = block_start(ends_ptr, block, rows) + tl.cumsum(counts, 0)
                end = tl.maximum(tl.minimum(tl.max(sums, 0), stop), row)
                ends = clamped(sums - row, end - row).to(tl.int32)
                WIDTH: tl.constexpr = BLOCK0 * BLOCK1
                if STAGED:
                    used = ends > clamped(sums - counts - row, end - row)
                    at = x_at + offset(as_index(feed, WIDE) + lanes(COUNTS, DIM), feeds_row_stride, ALIGN)
                    staged = load(feeds_ptr, at, columns & along(used, DIM), FEEDS_SIGN)
                    staged = tl.reshape(staged, (COUNTS * WIDTH,))
                for done in range(0, (end - row).to(tl.int32), ROWS):
                    to, mask = _rows(row + done, end, out_row_stride, y_at, columns, ROWS, DIM, ALIGN, WIDE)
                    source = _rank(ends, done + tl.arange(0, ROWS), COUNTS)
                    if STAGED:
                        if WIDTH > 1:  # a broadcast would make every lane of a row repeat the search
                            place = tl.arange(0, ROWS * WIDTH)
                            source = tl.gather(source, place // WIDTH, 0) * WIDTH + place % WIDTH
                        words = tl.reshape(tl.gather(staged, source, 0), to.shape)
                    else:
                        picked = x_at + offset(as_index(feed, WIDE) + along(source, DIM), feeds_row_stride, ALIGN)
                        words = load(feeds_ptr, picked, mask, FEEDS_SIGN)
                    store(out_ptr, to, words, mask, OUT_SIGN)
                row = end
                block += 1
        for padding in range(row, stop, ROWS):
            zero_at, zero_mask = _rows(padding, stop, out_row_stride, y_at, columns, ROWS, DIM, ALIGN, WIDE)
            store_zeros(out_ptr, zero_at, zero_mask, OUT_SIGN)
