"""Rearranging on chip: load a dense span, and pick words from it.

On Ascend the indices are made with no division and no comparison, which its vector unit lacks for int32.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.tiles import lanes, offset, own_tiles
from tilemove.triton_kernels.common.tuning import unspecialised
from tilemove.triton_kernels.common.words import load_unfilled


@triton.jit
def quotient(lane: tl.tensor, reciprocal: tl.tensor) -> tl.tensor:
    """`lane // divisor` for lanes under 2**15, given `blocks.reciprocal(divisor)`."""
    return lane * (reciprocal >> 5) >> (reciprocal & 31)


@triton.jit
def below(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """All bits set where `a < b`, and none elsewhere."""
    return (a - b) >> 31


@triton.jit
def clamp(index: tl.tensor, last: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(index, 0), last)


@triton.jit
def pick(words: tl.tensor, index: tl.tensor, TARGET: tl.constexpr) -> tl.tensor:
    """The words at `index` in the flattened tile. Every index must be in range, used or not."""
    flat, places = tl.reshape(words, (words.numel,)), tl.reshape(index, (index.numel,))
    BITS: tl.constexpr = words.dtype.primitive_bitwidth
    if BITS > 8 and TARGET.value.gathers_floats:
        floats = flat.to(tl.float32 if BITS == 32 else tl.float16, bitcast=True)
        picked = tl.gather(floats, places, 0).to(words.dtype, bitcast=True)
    else:
        picked = tl.gather(flat, places, 0)
    return tl.reshape(picked, index.shape)


@triton.jit
def load_span(
    pointer: tl.tensor, row_stride: tl.tensor, rows: tl.tensor, reach: tl.tensor, ROWS: tl.constexpr, SPAN: tl.constexpr
) -> tl.tensor:
    """The first `reach` words of each of the rows that the mask `rows` keeps."""
    at = tl.arange(0, SPAN)
    mask = at < reach
    if ROWS > 1:
        at, mask = offset(lanes(ROWS, 1).to(tl.int64), row_stride, 1) + at, rows & mask
    return load_unfilled(pointer + at, mask, None)


@triton.jit
def load_picked(
    pointer: tl.tensor, row_stride: tl.tensor, rows: tl.tensor, reach: tl.tensor, places: tl.tensor, wanted: tl.tensor,
    TARGET: tl.constexpr, ROWS: tl.constexpr, SPAN: tl.constexpr,
) -> tl.tensor:
    """From each row, the words at `places`, of which the `wanted` ones are under `reach`. A GPU's cache is its span."""
    if TARGET.value.box_masks_only:
        index = clamp(places, SPAN - 1)
        if ROWS > 1:
            index += lanes(ROWS, 1) * SPAN
        words = pick(load_span(pointer, row_stride, rows, reach, ROWS, SPAN), index, TARGET)
    else:
        if ROWS > 1:
            pointer += offset(lanes(ROWS, 1).to(tl.int64), row_stride, 1)
        words = tl.load(pointer + places, rows & wanted)
    return words


@unspecialised
def reverse_by_picking(
    x_ptr: tl.tensor, y_ptr: tl.tensor, tiles: tl.tensor, TARGET: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """Reverse each block of words: the trial of whether a device's `pick` keeps every bit."""
    lane = tl.arange(0, BLOCK)
    first_tile, last_tile = own_tiles(tiles, TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        at = tile * BLOCK + lane
        tl.store(y_ptr + at, pick(tl.load(x_ptr + at), BLOCK - 1 - lane, TARGET))
