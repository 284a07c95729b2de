"""`feeds_repeat` of short contiguous rows, for a target that moves only boxes in bulk."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, power_of_two
from tilemove.triton_kernels.common.counts import block_start, find_block, load_narrow_counts, rank, running_sums
from tilemove.triton_kernels.common.picking import clamp, load_span, pick, quotient
from tilemove.triton_kernels.common.targets import ASCEND
from tilemove.triton_kernels.common.tiles import lanes, own_tiles
from tilemove.triton_kernels.common.tuning import Config, autotune, together, unspecialised
from tilemove.triton_kernels.common.words import store_zeros

CONFIGS = [Config(ASCEND, 16384), Config(ASCEND, 32768)]
# A block of feeds must fit the first. Past the second, a feed's copies take longer to pick than its own box does.
STAGED_WORDS, MOST_COPIED_WORDS = 8192, 512


def _block_shape(args: Arguments) -> tuple[int, int, int]:
    """A block's last tile is partly idle, so a tile takes under half of the rows that a block usually has."""
    side, usual = power_of_two(args["width"]), args["COUNTS"] * args["rows"] // args["n"]
    rows = min(max(power_of_two(usual) // 4, 128), max(args["TILE_BYTES"] // 8 // side, 32))
    return args["COUNTS"] * side, rows, rows * side


@autotune(CONFIGS, key=[])
@triton.heuristics(together(("SPAN", "ROWS", "BLOCK"), _block_shape))
@unspecialised
def picked_repeat(
    feeds_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, width: tl.tensor, per_row: tl.tensor, tiles: tl.tensor,
    HALVES: tl.constexpr, COUNTS: tl.constexpr, TARGET: tl.constexpr, size_bucket: tl.tensor, TILE_BYTES: tl.constexpr,
    SPAN: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:
    """As `feeds_repeat`, in `tiles` equal shares of under 2**30 rows. `per_row` is the reciprocal of their `width`."""
    SIDE: tl.constexpr = SPAN // COUNTS
    lane = tl.arange(0, BLOCK)
    lane_row = tl.minimum(quotient(lane, per_row), ROWS - 1)
    lane_column = tl.minimum(lane - lane_row * width, width - 1)
    blocks = (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    first_share, last_share = own_tiles(tiles, True)
    for share in range(first_share, last_share):
        row, stop = tl.cast(share, tl.int64) * rows // tiles, tl.cast(share + 1, tl.int64) * rows // tiles
        first_block = find_block(ends_ptr, row * 0, blocks, row, rows, 0, TARGET)
        last_block = find_block(ends_ptr, first_block, blocks, stop - 1, rows, 0, TARGET)
        for block in range(first_block, last_block + 1):
            first_feed = tl.cast(block, tl.int64) * COUNTS
            feeds = tl.minimum(n - first_feed, COUNTS)
            staged = load_span(feeds_ptr + first_feed * width, None, True, (feeds * width).to(tl.int32), 1, SPAN)
            counts = load_narrow_counts(counts_ptr, first_feed, feeds, rows, HALVES, COUNTS)
            start = (block_start(ends_ptr, tl.cast(block, tl.int64), rows) - row).to(tl.int32)
            ends = clamp(start + running_sums(counts, rows, COUNTS, TARGET), (stop - row).to(tl.int32))
            copies = tl.max(ends, 0)
            for done in range(0, copies, ROWS):
                sources = rank(ends, done, copies - 1, ROWS, COUNTS, TARGET)
                target, present = out_ptr + (row + done) * width, tl.minimum(copies - done, ROWS)
                if SIDE * out_ptr.dtype.element_ty.primitive_bitwidth >= 512:
                    # Rows this long are stored as a box, which saves spreading `sources` over the lanes.
                    column = tl.arange(0, SIDE)
                    words = pick(staged, (sources * width)[:, None] + tl.minimum(column, width - 1), TARGET)
                    mask = (lanes(ROWS, 1) < present) & (column < width)
                    tl.store(target + (lanes(ROWS, 1) * width + column), words, mask)
                else:
                    if SIDE == 1:
                        index = sources
                    elif SIDE == 2:
                        index = tl.reshape(tl.join(2 * sources, 2 * sources + 1), (BLOCK,))
                    else:
                        index = pick(sources * width, lane_row, TARGET) + lane_column
                    tl.store(target + lane, pick(staged, index, TARGET), lane < present * width)
            row += copies
        for word in range(row * width, stop * width, BLOCK):
            store_zeros(out_ptr, word + lane, lane < tl.minimum(stop * width - word, BLOCK).to(tl.int32), "")
