"""The row mover's form for short contiguous rows, on a target where a box for each run would cost far more."""

from typing import Any

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, power_of_two, reciprocal
from tilemove.triton_kernels.common.on_chip import clamp, gather, load_span, quotient
from tilemove.triton_kernels.common.row_tiles import row_tiling
from tilemove.triton_kernels.common.targets import ASCEND
from tilemove.triton_kernels.common.tuning import Config
from tilemove.triton_kernels.common.words import fill_words

# The bytes are those of a tile's int32 indices.
GATHERED_CONFIGS = [Config(ASCEND, 8192), Config(ASCEND, 4096)]
# A span holds this many tiles.
SPAN_TILES = 4


def gathered_tiling(args: Arguments) -> dict[str, Any]:
    """A tile has ELEMENTS words, in GATHERED_ROWS rows. The rest is for tiles that must move as runs after all."""
    elements = args["TILE_BYTES"] // 4
    return {name: value for name, value in row_tiling(args).items() if name.isupper()} | {
        "ELEMENTS": elements, "SPAN": SPAN_TILES * elements, "GATHERED_ROWS": elements // power_of_two(args["width"]),
        "per_row": reciprocal(args["width"]),
    }


@triton.jit
def copy_gathered(
    x_ptr: tl.tensor, lowest: tl.tensor, reach: tl.tensor, sources: tl.tensor, y_ptr: tl.tensor, first: tl.tensor,
    count: tl.tensor, width: tl.tensor, per_row: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Write `count` rows of y from `first` on. `sources` count from x's row `lowest`, and are negative for the fill.

    They lie within `reach` rows, which must fit the SPAN. `per_row` is the reciprocal of the `width`.
    """
    SPAN: tl.constexpr = TILE.value.SPAN
    element = tl.arange(0, TILE.value.ELEMENTS)
    if TILE.value.GATHERED_ROWS < TILE.value.ELEMENTS:
        row = tl.minimum(quotient(element, per_row), sources.numel - 1)
        sources = gather(sources, row, TILE)
        index = (sources - row) * width + element
    else:
        index = sources
    span = load_span(x_ptr + lowest.to(tl.int64) * width, None, True, reach * width, 1, SPAN)
    words = gather(span, clamp(index, SPAN - 1), TILE)
    words ^= (words ^ fill_words(element, y_ptr, TILE)) & (sources >> 31).to(words.dtype)
    tl.store(y_ptr + first * width + element, words, element < count * width)
