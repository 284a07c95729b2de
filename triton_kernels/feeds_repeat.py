"""The kernel of `feeds_repeat`. It writes the output, given the running sums of the blocks of counts."""

import math

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import (
    Arguments,
    buffer_lanes,
    cdiv,
    outer_tiles,
    power_of_two,
    register_lanes,
    shares_of_a_member,
    snug_block,
    tile_shape,
    word_bytes,
)
from tilemove.triton_kernels.common.counts import block_start, clamped, count_at, find_block, rank
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER, VECTOR_BYTES, Target
from tilemove.triton_kernels.common.tiles import (
    along,
    as_index,
    indices,
    lanes,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
    take_member,
    tile_axis,
    tiles_along,
)
from tilemove.triton_kernels.common.tuning import Config, autotune, together, unspecialised
from tilemove.triton_kernels.common.words import load, store, store_zeros

CONFIGS = [
    Config(ASCEND, 16384),
    Config(ASCEND, 32768),
    Config(GPU, 8192, warps=4),
    Config(GPU, 16384, warps=4),
    Config(GPU, 16384, warps=8),
    Config(INTERPRETER, 1 << 18),
]
# Rows up to this many bytes are loaded once and repeated on chip.
STAGED_ROW = 128
# Tiles that a program writes, at most, after one search; small outputs keep enough programs to fill a GPU.
TILES_PER_SHARE, FEWEST_SHARES = 4, 512


def counts_per_block(target: Target, row_bytes: int) -> int:
    """Enough counts that a block usually fills a tile, few enough that reading them costs little."""
    if not target.compiles:
        return 1024
    return 256 if row_bytes <= 16 else 64


def _block_shape(args: Arguments) -> list[int]:
    target, word = args["TARGET"], word_bytes(args["out_ptr"])
    sizes = [args["size0"] or 1, args["size1"] or 1]
    if target.pads_buffer:
        strides = ["out_row_stride"] if args["size0"] is None else ["feeds_stride0", "out_stride0"]
        lanes = buffer_lanes(args, word, sizes[0], all(args[name] is None for name in strides))
        if args["FEEDS_SIGN"] or args["OUT_SIGN"]:
            lanes //= 16  # a sign needs the offsets in the buffer too
        blocks = tile_shape(lanes, [power_of_two(size) for size in sizes])
    else:
        lanes = register_lanes(args, word, args["ALIGN"] * word == VECTOR_BYTES and sizes[0] * word > STAGED_ROW)
        limits = [snug_block(sizes[0], 512 // word), snug_block(sizes[1], 4)]
        # Leave room for several rows, which then share one look-up.
        blocks = tile_shape(lanes // 4, limits, [0] if args["feeds_stride0"] is None else [0, 1])
    rows = lanes // math.prod(blocks)
    return [*blocks, rows if target.compiles else min(rows, power_of_two(max(args["rows"], 2)))]


def _column_tiles(args: Arguments) -> int:
    """Of all the members."""
    in_tile = cdiv(args["size0"] or 1, args["BLOCK0"]) * cdiv(args["size1"] or 1, args["BLOCK1"])
    return in_tile * outer_tiles(args) * (args["members"] or 1)


def _count_shares(args: Arguments) -> int:
    target, rows = args["TARGET"], args["rows"]
    if target.loops_over_tiles:
        return min(rows, shares_of_a_member(args["cores"], args["members"] or 1))
    row_tiles = cdiv(rows, args["BLOCK_ROWS"])
    shares = cdiv(row_tiles, TILES_PER_SHARE)
    if not target.has_warps:
        return shares
    # Fill the device, and spread sparse counts out, but keep a share long beside the counts that it reads.
    filling = min(cdiv(FEWEST_SHARES, _column_tiles(args)), cdiv(row_tiles, 2))
    return max(shares, filling, min(args["n"] // (2 * args["COUNTS"]), rows))


@triton.jit
def _rows(
    first: tl.tensor, stop: tl.tensor, stride: tl.tensor, column_at: tl.tensor, columns: tl.tensor,
    ROWS: tl.constexpr, DIM: tl.constexpr, ALIGN: tl.constexpr, WIDE: tl.constexpr,
) -> tuple:
    """Offsets and mask of a tile of rows from `first`, short of `stop`."""
    _, _, mask = tile_axis(0, stop - first, ROWS, DIM, False)
    return offset(indices(as_index(first, WIDE), ROWS, DIM), stride, ALIGN) + column_at, mask & columns


@triton.jit
def _repeat_as_boxes(
    feeds_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, feeds_row_stride: tl.tensor, out_row_stride: tl.tensor,
    row: tl.tensor, stop: tl.tensor, feeds_at: tl.tensor, out_at: tl.tensor, columns: tl.tensor,
    COUNTS: tl.constexpr, FEEDS_SIGN: tl.constexpr, OUT_SIGN: tl.constexpr, WIDE: tl.constexpr, TARGET: tl.constexpr,
    ROWS: tl.constexpr, DIM: tl.constexpr,
) -> tl.tensor:
    """Write from `row` until `stop` or the last copy, and return the row reached.

    A tile of different rows is no bulk copy, so load one row and store it as a box. These are `for` loops because
    Ascend's compiler double-buffers nothing inside a `while`.
    """
    blocks = (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    first_block = find_block(ends_ptr, tl.zeros((), tl.int64), blocks, row, rows, 0, TARGET)
    last_block = find_block(ends_ptr, first_block, blocks, stop - 1, rows, 0, TARGET)
    for block in range(first_block, last_block + 1):
        end = block_start(ends_ptr, tl.cast(block, tl.int64), rows)
        first_feed = tl.cast(block, tl.int64) * COUNTS
        feeds = tl.minimum(n - first_feed, COUNTS)
        if ends_ptr is not None:
            feeds *= (tl.load(ends_ptr + block) > row).to(tl.int64)
        for k in range(feeds):
            end = tl.minimum(end + count_at(counts_ptr, counts_stride, first_feed + k, rows), stop)
            if end > row:
                at = feeds_at + offset(first_feed + k, feeds_row_stride, 1)
                if DIM == 0:
                    words = load(feeds_ptr, at, None, FEEDS_SIGN)
                else:
                    words = load(feeds_ptr, at, columns, FEEDS_SIGN)
                for first in range(row, end, ROWS):
                    to, mask = _rows(first, end, out_row_stride, out_at, columns, ROWS, DIM, 1, WIDE)
                    store(out_ptr, to, tl.broadcast(words, to)[0], mask, OUT_SIGN)
            row = tl.maximum(row, end)
    return row


@triton.jit
def _repeat_by_search(
    feeds_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, feeds_row_stride: tl.tensor, out_row_stride: tl.tensor,
    row: tl.tensor, stop: tl.tensor, feeds_at: tl.tensor, out_at: tl.tensor, columns: tl.tensor,
    COUNTS: tl.constexpr, FEEDS_SIGN: tl.constexpr, OUT_SIGN: tl.constexpr, WIDE: tl.constexpr, TARGET: tl.constexpr,
    ROWS: tl.constexpr, DIM: tl.constexpr, WIDTH: tl.constexpr, ALIGN: tl.constexpr, STAGED: tl.constexpr,
) -> tl.tensor:
    """As `_repeat_as_boxes`, but each row of a tile searches a block of counts for its feed."""
    block, blocks = tl.zeros((), tl.int64), (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    while (row < stop) & (block < blocks):
        block = find_block(ends_ptr, block, blocks, row, rows, 0, TARGET)
        feed = block * COUNTS
        index = feed + tl.arange(0, COUNTS)
        counts = clamped(tl.load(counts_ptr + offset(index, counts_stride, 1), index < n, 0), rows)
        sums = block_start(ends_ptr, block, rows) + tl.cumsum(counts, 0)
        end = tl.maximum(tl.minimum(tl.max(sums, 0), stop), row)
        ends = clamped(sums - row, end - row).to(tl.int32)
        if STAGED:
            used = ends > clamped(sums - counts - row, end - row)
            at = feeds_at + offset(as_index(feed, WIDE) + lanes(COUNTS, DIM), feeds_row_stride, ALIGN)
            staged = tl.reshape(load(feeds_ptr, at, columns & along(used, DIM), FEEDS_SIGN), (COUNTS * WIDTH,))
        for done in range(0, (end - row).to(tl.int32), ROWS):
            to, mask = _rows(row + done, end, out_row_stride, out_at, columns, ROWS, DIM, ALIGN, WIDE)
            source = rank(ends, done, (end - row - 1).to(tl.int32), ROWS, COUNTS, TARGET)
            if STAGED:
                if WIDTH > 1:  # a broadcast would make every lane of a row repeat the search
                    place = tl.arange(0, ROWS * WIDTH)
                    source = tl.gather(source, place // WIDTH, 0) * WIDTH + place % WIDTH
                words = tl.reshape(tl.gather(staged, source, 0), to.shape)
            else:
                picked = feeds_at + offset(as_index(feed, WIDE) + along(source, DIM), feeds_row_stride, ALIGN)
                words = load(feeds_ptr, picked, mask, FEEDS_SIGN)
            store(out_ptr, to, words, mask, OUT_SIGN)
        row = end
        block += 1
    return row


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics({
    **together(("BLOCK0", "BLOCK1", "BLOCK_ROWS"), _block_shape),
    "STAGED": lambda args: args["BLOCK0"] * args["BLOCK1"] * word_bytes(args["out_ptr"]) <= STAGED_ROW,
    "shares": _count_shares,
    "share_rows": lambda args: cdiv(args["rows"], args["shares"]),
    "tiles": lambda args: args["shares"] * _column_tiles(args),
})
@unspecialised
def feeds_repeat(
    feeds_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, feeds_row_stride: tl.tensor, out_row_stride: tl.tensor,
    size0: tl.tensor, feeds_stride0: tl.tensor, out_stride0: tl.tensor,
    size1: tl.tensor, feeds_stride1: tl.tensor, out_stride1: tl.tensor,
    outer_size: tl.tensor, feeds_outer_stride: tl.tensor, out_outer_stride: tl.tensor, MORE_AXES: tl.constexpr,
    members: tl.tensor, counts_member_stride: tl.tensor, feeds_member_stride: tl.tensor, out_member_stride: tl.tensor,
    COUNTS: tl.constexpr, ALIGN: tl.constexpr, FEEDS_SIGN: tl.constexpr, OUT_SIGN: tl.constexpr, WIDE: tl.constexpr,
    TARGET: tl.constexpr, cores: tl.tensor, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    BLOCK0: tl.constexpr, BLOCK1: tl.constexpr, BLOCK_ROWS: tl.constexpr, STAGED: tl.constexpr,
    shares: tl.tensor, share_rows: tl.tensor, tiles: tl.tensor,
) -> None:
    """Write `rows` rows: each of the `n` feeds as often as its count says, then zeros.

    Programs take equal shares of the *output*, so skewed counts cost nothing. `ends_ptr` holds the running sum
    after each block of COUNTS counts, and is None for a single block. Axes 0 and 1 are a row's. LAYOUT is
    "short rows", "aligned" or "unaligned". All that holds for each of a batch's `members`, unless that is None.
    """
    LOOPS: tl.constexpr = TARGET.value.loops_over_tiles
    ROW_DIM: tl.constexpr = 2 if BLOCK1 > 1 else (1 if BLOCK0 > 1 else 0)
    first_tile, last_tile = own_tiles(tiles, LOOPS)
    for tile in range(first_tile, last_tile):
        rest, start0, _, mask0 = take_axis(as_index(tile, WIDE), size0, BLOCK0, 0, False, ALIGN, LOOPS)
        rest, start1, _, mask1 = take_axis(rest, size1, BLOCK1, 1, False, 1, False)
        share, feeds_at, out_at = outer_offsets(
            rest, outer_size, feeds_outer_stride, out_outer_stride, MORE_AXES, ALIGN, ALIGN, WIDE
        )
        i0, i1, columns = indices(start0, BLOCK0, 0), indices(start1, BLOCK1, 1), mask0 & mask1
        feeds_at = feeds_at + offset(i0, feeds_stride0, ALIGN) + offset(i1, feeds_stride1, ALIGN)
        out_at = out_at + offset(i0, out_stride0, ALIGN) + offset(i1, out_stride1, ALIGN)

        member, share = take_member(share, shares, members)
        share, counts, ends_at = share.to(tl.int64), counts_ptr, member * tiles_along(n, COUNTS)
        if members is not None:
            counts += member * counts_member_stride
            feeds_at += offset(as_index(member, WIDE), feeds_member_stride, ALIGN)
            out_at += offset(as_index(member, WIDE), out_member_stride, ALIGN)
        if LOOPS:
            row, stop = share * rows // shares, (share + 1) * rows // shares
        else:
            row, stop = share * share_rows, tl.minimum((share + 1) * share_rows, rows)
        if TARGET.value.box_masks_only:
            row = _repeat_as_boxes(
                feeds_ptr, counts, None if ends_ptr is None else ends_ptr + ends_at, out_ptr,
                n, rows, counts_stride, feeds_row_stride, out_row_stride,
                row, stop, feeds_at, out_at, columns, COUNTS, FEEDS_SIGN, OUT_SIGN, WIDE, TARGET, BLOCK_ROWS, ROW_DIM,
            )
        else:
            row = _repeat_by_search(
                feeds_ptr, counts, None if ends_ptr is None else ends_ptr + ends_at, out_ptr,
                n, rows, counts_stride, feeds_row_stride, out_row_stride,
                row, stop, feeds_at, out_at, columns, COUNTS, FEEDS_SIGN, OUT_SIGN, WIDE, TARGET, BLOCK_ROWS, ROW_DIM,
                BLOCK0 * BLOCK1, ALIGN, STAGED,
            )
        for padding in range(row, stop, BLOCK_ROWS):
            zero_at, zero_mask = _rows(padding, stop, out_row_stride, out_at, columns, BLOCK_ROWS, ROW_DIM, ALIGN, WIDE)
            store_zeros(out_ptr, zero_at, zero_mask, OUT_SIGN)
