"""`feeds_repeat` of short contiguous rows, for a target that moves only boxes in bulk."""

import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, power_of_two
from tilemove.triton_kernels.common.counts import (
    block_start,
    find_block,
    load_narrow_counts,
    running_sums,
    search_consecutive,
)
from tilemove.triton_kernels.common.on_chip import clamp, gather, load_span, quotient
from tilemove.triton_kernels.common.targets import ASCEND
from tilemove.triton_kernels.common.tiles import arange_along, own_tiles
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import store_zeros

CONFIGS = [Config(ASCEND, 16384), Config(ASCEND, 32768)]
# A block of source rows must fit the first. Past the second, a row's copies take longer to gather than its box does.
STAGED_WORDS, MOST_COPIED_WORDS = 8192, 512


def _tiling(args: Arguments) -> Arguments:
    """A block's last tile is partly idle, so a tile takes under half of the rows that a block usually has."""
    side, usual = power_of_two(args["width"]), args["COUNTS"] * args["rows"] // args["n"]
    rows = min(max(power_of_two(usual) // 4, 128), max(args["TILE_BYTES"] // 8 // side, 32))
    return {"SIDE": side, "ROWS": rows}


@autotune(CONFIGS, key=[])
@heuristics(_tiling)
@unspecialised
def repeat_short_rows(
    feeds_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, width: tl.tensor, per_row: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """As `feeds_repeat`, in `tiles` equal chunks of under 2**30 rows. `per_row` is the reciprocal of their `width`."""
    COUNTS: tl.constexpr = TILE.value.COUNTS
    ROWS: tl.constexpr = TILE.value.ROWS
    SIDE: tl.constexpr = TILE.value.SIDE
    BLOCK: tl.constexpr = ROWS * SIDE
    element = tl.arange(0, BLOCK)
    own_row = tl.minimum(quotient(element, per_row), ROWS - 1)
    own_column = tl.minimum(element - own_row * width, width - 1)
    blocks = (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    first_chunk, last_chunk = own_tiles(tiles, True)
    for chunk in range(first_chunk, last_chunk):
        row, stop = tl.cast(chunk, tl.int64) * rows // tiles, tl.cast(chunk + 1, tl.int64) * rows // tiles
        first_block = find_block(ends_ptr, row * 0, blocks, row, rows, 0, TILE)
        last_block = find_block(ends_ptr, first_block, blocks, stop - 1, rows, 0, TILE)
        for block in range(first_block, last_block + 1):
            first_source = tl.cast(block, tl.int64) * COUNTS
            counted = tl.minimum(n - first_source, COUNTS)
            reach = (counted * width).to(tl.int32)
            staged = load_span(feeds_ptr + first_source * width, None, True, reach, 1, COUNTS * SIDE)
            counts = load_narrow_counts(counts_ptr, first_source, counted, rows, TILE.value.HALVES, COUNTS)
            start = (block_start(ends_ptr, tl.cast(block, tl.int64), rows) - row).to(tl.int32)
            ends = clamp(start + running_sums(counts, rows, TILE), (stop - row).to(tl.int32))
            copies = tl.max(ends, 0)
            for done in range(0, copies, ROWS):
                sources = search_consecutive(ends, done, copies - 1, TILE)
                target, present = out_ptr + (row + done) * width, tl.minimum(copies - done, ROWS)
                if SIDE * out_ptr.dtype.element_ty.primitive_bitwidth >= 512:
                    # Rows this long are stored as a box, which saves spreading `sources` over the elements.
                    column = tl.arange(0, SIDE)
                    words = gather(staged, (sources * width)[:, None] + tl.minimum(column, width - 1), TILE)
                    mask = (arange_along(ROWS, 1) < present) & (column < width)
                    tl.store(target + (arange_along(ROWS, 1) * width + column), words, mask)
                else:
                    if SIDE == 1:
                        index = sources
                    elif SIDE == 2:
                        index = tl.reshape(tl.join(2 * sources, 2 * sources + 1), (BLOCK,))
                    else:
                        index = gather(sources * width, own_row, TILE) + own_column
                    tl.store(target + element, gather(staged, index, TILE), element < present * width)
            row += copies
        for word in range(row * width, stop * width, BLOCK):
            store_zeros(out_ptr + (word + element), element < tl.minimum(stop * width - word, BLOCK).to(tl.int32))
