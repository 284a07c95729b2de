"""Rearranging on chip: load a dense span, and gather words from it.

On Ascend the indices are made with no division and no comparison, which its vector unit lacks for int32.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.tiles import arange_along, offset, own_tiles
from tilemove.triton_kernels.common.tuning import heuristics, unspecialised
from tilemove.triton_kernels.common.words import load


@triton.jit
def quotient(number: tl.tensor, reciprocal: tl.tensor) -> tl.tensor:
    """`number // divisor` for numbers under 2**15, given `blocks.reciprocal(divisor)`."""
    return number * (reciprocal >> 5) >> (reciprocal & 31)


@triton.jit
def below(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """All bits set where `a < b`, and none elsewhere."""
    return (a - b) >> 31


@triton.jit
def clamp(index: tl.tensor, last: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(index, 0), last)


@triton.jit
def gather(words: tl.tensor, index: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """The words at `index` in the flattened tile. Every index must be in range, used or not."""
    flat, flat_index = tl.reshape(words, (words.numel,)), tl.reshape(index, (index.numel,))
    BITS: tl.constexpr = words.dtype.primitive_bitwidth
    if BITS > 8 and TILE.value.TARGET.gathers_floats:
        floats = flat.to(tl.float32 if BITS == 32 else tl.float16, bitcast=True)
        gathered = tl.gather(floats, flat_index, 0).to(words.dtype, bitcast=True)
    else:
        gathered = tl.gather(flat, flat_index, 0)
    return tl.reshape(gathered, index.shape)


@triton.jit
def load_span(
    pointer: tl.tensor, row_stride: tl.tensor, rows: tl.tensor, reach: tl.tensor, ROWS: tl.constexpr, SPAN: tl.constexpr
) -> tl.tensor:
    """The first `reach` words of each of the rows that the mask `rows` keeps."""
    at = tl.arange(0, SPAN)
    mask = at < reach
    if ROWS > 1:
        at, mask = offset(arange_along(ROWS, 1).to(tl.int64), row_stride) + at, rows & mask
    return load(pointer + at, mask)


@heuristics()
@unspecialised
def reverse_blocks(x_ptr: tl.tensor, y_ptr: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr) -> None:
    """Reverse each BLOCK words: the trial of whether a device's `gather` keeps every bit."""
    BLOCK: tl.constexpr = TILE.value.BLOCK
    index = tl.arange(0, BLOCK)
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        at = tile * BLOCK + index
        tl.store(y_ptr + at, gather(tl.load(x_ptr + at), BLOCK - 1 - index, TILE))
