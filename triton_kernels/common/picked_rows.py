"""The row mover's form for short contiguous rows, on a target where a box for each run would cost far more."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import power_of_two
from tilemove.triton_kernels.common.picking import clamp, load_span, pick
from tilemove.triton_kernels.common.row_tiles import choose_tiles
from tilemove.triton_kernels.common.targets import ASCEND
from tilemove.triton_kernels.common.tuning import Config
from tilemove.triton_kernels.common.words import fill_words

# The bytes are those of a tile's int32 indices.
PICKED_CONFIGS = [Config(ASCEND, 8192), Config(ASCEND, 4096)]
PICKED_TILE = {
    "TILE": lambda args: choose_tiles(args, args["ROW"])[0],
    "BLOCK": lambda args: args["TILE_BYTES"] // 4,
    "ROWS": lambda args: args["BLOCK"] // power_of_two(args["TILE"].size0),
}
# A span holds this many tiles.
SPAN_TILES = tl.constexpr(4)


@triton.jit
def fits(reach: tl.tensor, TILE: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    """Whether a span holds `reach` rows."""
    WIDTH: tl.constexpr = TILE.value.size0
    return reach <= SPAN_TILES * BLOCK // WIDTH


@triton.jit
def move_picked(
    x_ptr: tl.tensor, lowest: tl.tensor, reach: tl.tensor, sources: tl.tensor, y_ptr: tl.tensor, first: tl.tensor,
    count: tl.tensor, TILE: tl.constexpr, BLOCK: tl.constexpr, TARGET: tl.constexpr,
) -> None:
    """Write `count` rows of y from `first` on. `sources` count from x's row `lowest`, and are negative for the fill."""
    WIDTH: tl.constexpr = TILE.value.size0
    lane = tl.arange(0, BLOCK)
    row = tl.minimum(lane * (((1 << 19) + WIDTH - 1) // WIDTH) >> 19, sources.numel - 1)  # lane // WIDTH
    if WIDTH > 1:
        sources = pick(sources, row, TARGET)
    span = load_span(x_ptr + lowest.to(tl.int64) * WIDTH, None, True, reach * WIDTH, 1, SPAN_TILES * BLOCK)
    words = pick(span, clamp((sources - row) * WIDTH + lane, SPAN_TILES * BLOCK - 1), TARGET)
    fill = fill_words(lane, TILE.value.fill, TILE.value.fill_words, y_ptr)
    words ^= (words ^ fill) & (sources >> 31).to(words.dtype)
    tl.store(y_ptr + first * WIDTH + lane, words, lane < count * WIDTH)
