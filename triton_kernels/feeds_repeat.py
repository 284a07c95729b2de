"""The kernel of `feeds_repeat`. It writes the output, given the running sums of the blocks of counts."""

import math

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import (
    Arguments,
    buffer_elements,
    cdiv,
    chunks_per_sample,
    outer_tiles,
    power_of_four,
    power_of_two,
    register_elements,
    snug_block,
    tile_shape,
    word_bytes,
)
from tilemove.triton_kernels.common.counts import block_start, clamped, count_at, find_block
from tilemove.triton_kernels.common.segments import bisect_once
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER, VECTOR_BYTES, Target
from tilemove.triton_kernels.common.tiles import (
    along,
    arange_along,
    as_index,
    first_of,
    indices,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
    take_sample,
    tiles_along,
)
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import load, store_zeros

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
# Under this many copies of each row, on average, a block of counts would leave most of a tall tile idle.
FEW_COPIES = 4
# Tiles that a program writes, at most, after one search; small outputs keep enough programs to fill a GPU.
TILES_PER_CHUNK, FEWEST_CHUNKS = 4, 512


def counts_per_block(target: Target, row_bytes: int) -> int:
    """Enough counts that a block usually fills a tile, few enough that reading them costs little."""
    if not target.compiles:
        return 1024
    return 256 if row_bytes <= 16 and target.has_warps else 64


def _block_shape(args: Arguments) -> list[int]:
    target, word = args["TARGET"], word_bytes(args["out_ptr"])
    sizes = [args["size0"] or 1, args["size1"] or 1]
    if target.compiles and not args["size_bucket"]:
        sizes = [power_of_four(size, args["TILE_BYTES"] // word // 4) for size in sizes]
    if target.pads_buffer:
        strides = ["out_row_stride"] if args["size0"] is None else ["feeds_stride0", "out_stride0"]
        elements = buffer_elements(args, word, sizes[0], all(args[name] is None for name in strides))
        blocks = tile_shape(elements, [power_of_two(size, elements) for size in sizes])
    else:
        elements = register_elements(args, word, args["ALIGN"] * word == VECTOR_BYTES and sizes[0] * word > STAGED_ROW)
        limits = [snug_block(sizes[0], 512 // word, elements // 4), snug_block(sizes[1], 4, elements // 4)]
        # Leave room for several rows, which then share one look-up.
        blocks = tile_shape(elements // 4, limits, [0] if args["feeds_stride0"] is None else [0, 1])
    rows = elements // math.prod(blocks)
    if target.has_warps and args["rows"] < FEW_COPIES * args["n"]:
        rows = min(rows, 2 * args["COUNTS"])  # a tile ends with its block of counts
    return [*blocks, rows if target.compiles else min(rows, power_of_two(max(args["rows"], 2)))]


def _count_chunks(args: Arguments, block_rows: int, column_tiles: int) -> int:
    target, rows = args["TARGET"], args["rows"]
    if target.loops_over_tiles:
        return min(rows, chunks_per_sample(args["cores"], args["batch"] or 1))
    row_tiles = cdiv(rows, block_rows)
    chunks = cdiv(row_tiles, TILES_PER_CHUNK)
    if not target.has_warps:
        return chunks
    # Fill the device, and spread sparse counts out, but keep a chunk long beside the counts that it reads.
    filling = min(cdiv(FEWEST_CHUNKS, column_tiles), cdiv(row_tiles, 2))
    return max(chunks, filling, min(args["n"] // (2 * args["COUNTS"]), rows))


def _tiling(args: Arguments) -> Arguments:
    block0, block1, rows = _block_shape(args)
    in_tile = cdiv(args["size0"] or 1, block0) * cdiv(args["size1"] or 1, block1)
    column_tiles = in_tile * outer_tiles(args) * (args["batch"] or 1)
    chunks = _count_chunks(args, rows, column_tiles)
    return {
        "BLOCK0": block0, "BLOCK1": block1, "ROWS": rows, "ROW_DIM": 2 if block1 > 1 else int(block0 > 1),
        "STAGED": block0 * block1 * word_bytes(args["out_ptr"]) <= STAGED_ROW,
        "chunks": chunks, "chunk_rows": cdiv(args["rows"], chunks), "tiles": chunks * column_tiles,
    }


@triton.jit
def _rows(
    first: tl.tensor, stop: tl.tensor, stride: tl.tensor, column_at: tl.tensor, columns: tl.tensor, TILE: tl.constexpr
) -> tuple:
    """Offsets and mask of a tile of rows from `first`, short of `stop`."""
    row = indices(as_index(first, TILE.value.WIDE), TILE.value.ROWS, TILE.value.ROW_DIM)
    mask = first_of(stop - first, TILE.value.ROWS, TILE.value.ROW_DIM) & columns
    return offset(row, stride, TILE.value.ALIGN) + column_at, mask


@triton.jit
def _repeat_as_boxes(
    feeds_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, feeds_row_stride: tl.tensor, out_row_stride: tl.tensor,
    row: tl.tensor, stop: tl.tensor, feeds_at: tl.tensor, out_at: tl.tensor, columns: tl.tensor, TILE: tl.constexpr,
) -> tl.tensor:
    """Write from `row` until `stop` or the last copy, and return the row reached.

    A tile of different rows is no bulk copy, so load one row and store it as a box. These are `for` loops because
    Ascend's compiler double-buffers nothing inside a `while`.
    """
    COUNTS: tl.constexpr = TILE.value.COUNTS
    blocks = (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    first_block = find_block(ends_ptr, tl.zeros((), tl.int64), blocks, row, rows, 0, TILE)
    last_block = find_block(ends_ptr, first_block, blocks, stop - 1, rows, 0, TILE)
    for block in range(first_block, last_block + 1):
        end = block_start(ends_ptr, tl.cast(block, tl.int64), rows)
        first_source = tl.cast(block, tl.int64) * COUNTS
        sources = tl.minimum(n - first_source, COUNTS)
        if ends_ptr is not None:
            sources *= (tl.load(ends_ptr + block) > row).to(tl.int64)
        for k in range(sources):
            end = tl.minimum(end + count_at(counts_ptr, counts_stride, first_source + k, rows), stop)
            if end > row:
                at = feeds_at + offset(first_source + k, feeds_row_stride)
                words = load(feeds_ptr + at, None if TILE.value.ROW_DIM == 0 else columns)
                for first in range(row, end, TILE.value.ROWS):
                    to, mask = _rows(first, end, out_row_stride, out_at, columns, TILE)
                    tl.store(out_ptr + to, tl.broadcast(words, to)[0], mask)
            row = tl.maximum(row, end)
    return row


@triton.jit
def _repeat_by_search(
    feeds_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, feeds_row_stride: tl.tensor, out_row_stride: tl.tensor,
    row: tl.tensor, stop: tl.tensor, feeds_at: tl.tensor, out_at: tl.tensor, columns: tl.tensor, TILE: tl.constexpr,
) -> tl.tensor:
    """As `_repeat_as_boxes`, but each row of a tile searches a block of counts for its source."""
    COUNTS: tl.constexpr = TILE.value.COUNTS
    ROWS: tl.constexpr = TILE.value.ROWS
    DIM: tl.constexpr = TILE.value.ROW_DIM
    WIDTH: tl.constexpr = TILE.value.BLOCK0 * TILE.value.BLOCK1
    block, blocks = tl.zeros((), tl.int64), (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    while (row < stop) & (block < blocks):
        block = find_block(ends_ptr, block, blocks, row, rows, 0, TILE)
        index, first_source = block * COUNTS + tl.arange(0, COUNTS), as_index(block * COUNTS, TILE.value.WIDE)
        counts = clamped(tl.load(counts_ptr + offset(index, counts_stride), index < n, 0), rows)
        sums = block_start(ends_ptr, block, rows) + tl.cumsum(counts, 0)
        end = tl.maximum(tl.minimum(tl.max(sums, 0), stop), row)
        ends = clamped(sums - row, end - row).to(tl.int32)
        if TILE.value.STAGED:
            used = ends > clamped(sums - counts - row, end - row)
            at = feeds_at + offset(first_source + arange_along(COUNTS, DIM), feeds_row_stride, TILE.value.ALIGN)
            staged = tl.reshape(load(feeds_ptr + at, columns & along(used, DIM)), (COUNTS * WIDTH,))
        for done in range(0, (end - row).to(tl.int32), ROWS):
            to, mask = _rows(row + done, end, out_row_stride, out_at, columns, TILE)
            source = tl.full((ROWS,), -1, tl.int32)
            for level in tl.static_range(1, 11):  # unrolled, since a block's rows meet most of its counts
                if COUNTS >> level > 0:
                    source = bisect_once(ends, None, source, COUNTS >> level, done + tl.arange(0, ROWS), TILE)
            source += 1
            if TILE.value.STAGED:
                if WIDTH > 1:  # a broadcast would make every element of a row repeat the search
                    element = tl.arange(0, ROWS * WIDTH)
                    source = tl.gather(source, element // WIDTH, 0) * WIDTH + element % WIDTH
                words = tl.reshape(tl.gather(staged, source, 0), to.shape)
            else:
                source_at = feeds_at + offset(first_source + along(source, DIM), feeds_row_stride, TILE.value.ALIGN)
                words = load(feeds_ptr + source_at, mask)
            tl.store(out_ptr + to, words, mask)
        row = end
        block += 1
    return row


@autotune(CONFIGS, key=["layout"])
@heuristics(_tiling)
@unspecialised
def feeds_repeat(
    feeds_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, feeds_row_stride: tl.tensor, out_row_stride: tl.tensor,
    size0: tl.tensor, feeds_stride0: tl.tensor, out_stride0: tl.tensor,
    size1: tl.tensor, feeds_stride1: tl.tensor, out_stride1: tl.tensor,
    outer_size: tl.tensor, feeds_outer_stride: tl.tensor, out_outer_stride: tl.tensor,
    batch: tl.tensor, counts_batch_stride: tl.tensor, feeds_batch_stride: tl.tensor, out_batch_stride: tl.tensor,
    chunks: tl.tensor, chunk_rows: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Write `rows` rows: each of the `n` rows of `feeds` as often as its count says, then zeros.

    Programs take equal chunks of the *output*, so skewed counts cost nothing. `ends_ptr` holds the running sum
    after each block of COUNTS counts, and is None for a single block. Axes 0 and 1 are a row's. All that holds for
    each sample of a `batch`, unless that is None.
    """
    LOOPS: tl.constexpr = TILE.value.TARGET.loops_over_tiles
    ALIGN: tl.constexpr = TILE.value.ALIGN
    WIDE: tl.constexpr = TILE.value.WIDE
    first_tile, last_tile = own_tiles(tiles, LOOPS)
    for tile in range(first_tile, last_tile):
        rest, start0, _, mask0 = take_axis(as_index(tile, WIDE), size0, TILE.value.BLOCK0, 0, False, ALIGN, LOOPS)
        rest, start1, _, mask1 = take_axis(rest, size1, TILE.value.BLOCK1, 1, False, 1, False)
        rest, feeds_at, out_at = outer_offsets(
            rest, outer_size, feeds_outer_stride, out_outer_stride, TILE, ALIGN, ALIGN
        )
        i0, i1, columns = indices(start0, TILE.value.BLOCK0, 0), indices(start1, TILE.value.BLOCK1, 1), mask0 & mask1
        feeds_at = feeds_at + offset(i0, feeds_stride0, ALIGN) + offset(i1, feeds_stride1, ALIGN)
        out_at = out_at + offset(i0, out_stride0, ALIGN) + offset(i1, out_stride1, ALIGN)

        sample, chunk = take_sample(rest, chunks, batch)
        chunk, counts, ends_at = chunk.to(tl.int64), counts_ptr, sample * tiles_along(n, TILE.value.COUNTS)
        if batch is not None:
            counts += sample * counts_batch_stride
            feeds_at += offset(as_index(sample, WIDE), feeds_batch_stride, ALIGN)
            out_at += offset(as_index(sample, WIDE), out_batch_stride, ALIGN)
        if TILE.value.TARGET.box_masks_only:
            row, stop = chunk * rows // chunks, (chunk + 1) * rows // chunks
            row = _repeat_as_boxes(
                feeds_ptr, counts, None if ends_ptr is None else ends_ptr + ends_at, out_ptr,
                n, rows, counts_stride, feeds_row_stride, out_row_stride, row, stop, feeds_at, out_at, columns, TILE,
            )
        else:
            row, stop = chunk * chunk_rows, tl.minimum((chunk + 1) * chunk_rows, rows)
            row = _repeat_by_search(
                feeds_ptr, counts, None if ends_ptr is None else ends_ptr + ends_at, out_ptr,
                n, rows, counts_stride, feeds_row_stride, out_row_stride, row, stop, feeds_at, out_at, columns, TILE,
            )
        for padding in range(row, stop, TILE.value.ROWS):
            zero_at, zero_mask = _rows(padding, stop, out_row_stride, out_at, columns, TILE)
            store_zeros(out_ptr + zero_at, zero_mask)
