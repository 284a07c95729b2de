"""Prefix sums of repeat counts, kept for whole blocks of counts only, and the search through them."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER
from tilemove.triton_kernels.common.tiles import offset, own_tiles, tile_axis
from tilemove.triton_kernels.common.tuning import unspecialised

TILE_COUNTS = {ASCEND: 1024, GPU: 4096, INTERPRETER: 16384}


@triton.jit
def clamped(counts: tl.tensor, limit: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(counts.to(tl.int64), 0), limit)


@triton.jit
def count_at(counts_ptr: tl.tensor, stride: tl.tensor, index: tl.tensor, limit: tl.tensor) -> tl.tensor:
    return clamped(tl.load(counts_ptr + offset(index, stride, 1)), limit)


@triton.jit
def block_start(ends_ptr: tl.tensor, block: tl.tensor, limit: tl.tensor) -> tl.tensor:
    start = tl.zeros((), tl.int64)
    if ends_ptr is not None:
        if block > 0:
            start = tl.minimum(tl.load(ends_ptr + (block - 1)), limit)
    return start


@triton.jit
def find_block(
    ends_ptr: tl.tensor, low: tl.tensor, blocks: tl.tensor, place: tl.tensor, limit: tl.tensor, EXTRA: tl.constexpr
) -> tl.tensor:
    """The first block from `low` on that ends after `place`, or the last; each block is EXTRA places longer."""
    if ends_ptr is not None:
        high = low * 0 + (blocks - 1)
        probe = low  # a caller that walks forward usually wants the next block
        while low < high:
            after = tl.minimum(tl.load(ends_ptr + probe), limit) + (probe + 1) * EXTRA > place
            low, high = tl.where(after, low, probe + 1), tl.where(after, probe, high)
            probe = (low + high) >> 1
    return low


@unspecialised
def block_sums(
    counts_ptr: tl.tensor, sums_ptr: tl.tensor, stride: tl.tensor, n: tl.tensor, limit: tl.tensor,
    negative: tl.tensor, tiles: tl.tensor,
    COUNTS: tl.constexpr, RUNNING: tl.constexpr, TARGET: tl.constexpr, BLOCK: tl.constexpr,
) -> None:
    """Sum each COUNTS counts, saturating at `limit`; a negative count adds `negative`.

    With RUNNING, which needs a grid of one program, each sum includes those before it.
    """
    SUMS: tl.constexpr = BLOCK // COUNTS
    lane, block = tl.arange(0, BLOCK), tl.arange(0, SUMS)
    before = tl.zeros((), tl.int64)
    first_tile, last_tile = own_tiles(tiles, RUNNING or TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        start, length, mask = tile_axis(tl.cast(tile, tl.int64), n, BLOCK, 0, False)
        counts = tl.load(counts_ptr + offset(start + lane, stride, 1), mask, 0).to(tl.int64)
        sums = tl.maximum(tl.minimum(counts, limit), (counts >> 63) & negative)
        if COUNTS > 1:
            sums = tl.minimum(tl.sum(tl.reshape(sums, (SUMS, COUNTS)), 1), limit)
        if RUNNING:
            sums = tl.minimum(before + tl.cumsum(sums, 0), limit)
            before = tl.max(sums, 0)
        tl.store(sums_ptr + start // COUNTS + block, sums, block < (length + (COUNTS - 1)) // COUNTS)
