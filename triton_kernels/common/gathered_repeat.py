"""`feeds_repeat` ON_CHIP: the row mover's body for short runs, behind a search of the counts."""

import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, chunks_per_sample
from tilemove.triton_kernels.common.counts import block_start, find_block, running_sums
from tilemove.triton_kernels.common.gathered_rows import copy_gathered
from tilemove.triton_kernels.common.lanes import narrowed
from tilemove.triton_kernels.common.on_chip import below, clamp, load_span
from tilemove.triton_kernels.common.row_tiles import CONFIGS, GATHERED_ROWS, row_tiling
from tilemove.triton_kernels.common.segments import bisect
from tilemove.triton_kernels.common.tiles import even_share, offset, own_tiles, take_sample, tiles_along
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import store_zeros


def _tiling(args: Arguments) -> Arguments:
    rows, cores, batch = args["rows"], args["cores"], args["batch"] or 1
    # Only idle cores are worth chunks that are shorter than a tile.
    chunks = min(rows, chunks_per_sample(cores, batch), max(cdiv(rows, GATHERED_ROWS), cores // batch))
    constants = {name: value for name, value in row_tiling(args).items() if name.isupper()}
    return constants | {"chunks": chunks, "tiles": chunks * batch}


@autotune([config for config in CONFIGS if config.kwargs.get("ON_CHIP")], key=["layout"])
@heuristics(_tiling)
@unspecialised
def repeat_short_rows(
    x_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, rows: tl.tensor,
    batch: tl.tensor, counts_batch_stride: tl.tensor, x_batch_stride: tl.tensor, x_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, extent: tl.tensor,
    chunks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """As `feeds_repeat`, in equal `chunks` of each sample's rows."""
    COUNTS: tl.constexpr = TILE.value.COUNTS
    ROWS: tl.constexpr = TILE.value.ROWS
    blocks, words = tiles_along(tl.cast(n, tl.int64), COUNTS), width if outer_size is None else width * outer_size
    first_tile, last_tile = own_tiles(tiles, True)
    for tile in range(first_tile, last_tile):
        sample, chunk = take_sample(tile, chunks, batch)
        row, stop = even_share(chunk, chunks, rows)
        stop, counts_at, x_at = row + stop, sample, row * 0
        if batch is not None:
            counts_at, x_at = sample * counts_batch_stride, offset(sample.to(tl.int32), x_batch_stride)
        y, sums = y_ptr + sample * rows * words, None if ends_ptr is None else ends_ptr + sample * blocks
        first_block = find_block(sums, sample * 0, blocks, row, rows, 0, TILE)
        last_block = find_block(sums, first_block, blocks, stop - 1, rows, 0, TILE)
        for block in range(first_block, last_block + 1):
            origin = tl.cast(block, tl.int32) * COUNTS
            counts = narrowed(load_span(counts_ptr + (counts_at + origin), None, True, n - origin, 1, COUNTS))
            counts = clamp(counts, rows) & below(tl.arange(0, COUNTS), n - origin)
            ends = block_start(sums, tl.cast(block, tl.int64), rows).to(tl.int32) + running_sums(counts, rows, TILE)
            end = tl.maximum(tl.minimum(tl.max(ends, 0), stop), row)
            for first in range(row, end, ROWS):
                count = tl.minimum(end - first, ROWS)
                low, high = tl.sum(below(ends, first + 1), 0), tl.sum(below(ends, first + count), 0)
                source = bisect(ends, None, -1 - low, 0 - high, first + tl.arange(0, ROWS), TILE) + (origin + 1)
                at = x_at + offset(source, x_stride)
                copy_gathered(x_ptr, at, True, y, first, count, width, outer_size, x_outer_stride, extent, TILE)
            row = end
        for word in range(row * words, stop * words, ROWS):
            element = tl.arange(0, ROWS)
            store_zeros(y + (word + element), element < stop * words - word)
