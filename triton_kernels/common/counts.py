"""Prefix sums of repeat counts, kept for whole blocks of counts only, and the search through them."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.halves import joined, load_vector
from tilemove.triton_kernels.common.on_chip import below, clamp, gather
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER
from tilemove.triton_kernels.common.tiles import offset, own_tiles, take_sample, tile_axis, tiles_along
from tilemove.triton_kernels.common.tuning import heuristics, unspecialised

TILE_COUNTS = {ASCEND: 4096, GPU: 1024, INTERPRETER: 16384}
# A tile of counts of this many bits sums within int32.
SMALL_COUNT_BITS = tl.constexpr(19)


@triton.jit
def clamped(counts: tl.tensor, limit: tl.tensor) -> tl.tensor:
    return clamp(counts.to(tl.int64), limit)


@triton.jit
def count_at(counts_ptr: tl.tensor, stride: tl.tensor, index: tl.tensor, limit: tl.tensor) -> tl.tensor:
    return clamped(tl.load(counts_ptr + offset(index, stride)), limit)


@triton.jit
def block_start(ends_ptr: tl.tensor, block: tl.tensor, limit: tl.tensor) -> tl.tensor:
    start = tl.zeros((), tl.int64)
    if ends_ptr is not None:
        if block > 0:
            start = tl.minimum(tl.load(ends_ptr + (block - 1)), limit)
    return start


@triton.jit
def load_narrow_counts(
    halves_ptr: tl.tensor, first: tl.tensor, present: tl.tensor, limit: tl.tensor,
    HALVES: tl.constexpr, COUNTS: tl.constexpr,
) -> tl.tensor:
    """A block of contiguous counts, clamped with no 64-bit arithmetic. Those past the `present` ones are 0."""
    low, high = load_vector(halves_ptr, first, present.to(tl.int32), None, HALVES, COUNTS)
    beyond_int32 = below(0, high) | low >> 31
    counts = tl.minimum((low | beyond_int32) & 0x7FFFFFFF, tl.cast(limit, tl.int32))
    return counts & (high >> 31 ^ -1) & below(tl.arange(0, COUNTS), present.to(tl.int32))


@triton.jit
def sums_before(counts: tl.tensor, limit: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """The sum of the counts before each, saturating at a `limit` under 2**30. Ascend's `tl.cumsum` goes one by one."""
    index = tl.arange(0, TILE.value.COUNTS)
    sums = gather(counts, tl.maximum(index - 1, 0), TILE) & below(0, index)
    for level in tl.static_range(10):
        if 1 << level < TILE.value.COUNTS:  # the first sum is 0, so a lane with none that far back adds it
            sums = tl.minimum(sums + gather(sums, tl.maximum(index - (1 << level), 0), TILE), tl.cast(limit, tl.int32))
    return sums


@triton.jit
def running_sums(counts: tl.tensor, limit: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    return tl.minimum(sums_before(counts, limit, TILE) + counts, tl.cast(limit, tl.int32))


@triton.jit
def find_block(
    ends_ptr: tl.tensor, low: tl.tensor, blocks: tl.tensor, row: tl.tensor, limit: tl.tensor,
    EXTRA: tl.constexpr, TILE: tl.constexpr,
) -> tl.tensor:
    """The first block from `low` on that ends after `row`, or the last; each block counts as EXTRA rows longer.

    A caller that walks forward usually wants one of the next blocks, so those are tried first.
    """
    if ends_ptr is not None:
        high = low * 0 + (blocks - 1)
        if TILE.value.TARGET.has_warps:  # a warp tries 32 blocks in the time of one
            step = tl.where(low > 0, 1, (high + 31) >> 5)
            while low < high:
                probes = low + tl.arange(0, 32) * step
                ends = tl.minimum(tl.load(ends_ptr + probes, probes < high), limit) + (probes + 1) * EXTRA
                before = tl.sum(((probes < high) & (ends <= row)).to(tl.int32), 0)
                high = tl.where(before < 32, tl.minimum(high, low + before * step), high)
                low = tl.where(before > 0, low + (before - 1) * step + 1, low)
                step = (high - low + 31) >> 5
        else:
            probe = low
            while low < high:
                after = tl.minimum(tl.load(ends_ptr + probe), limit) + (probe + 1) * EXTRA > row
                low, high = tl.where(after, low, probe + 1), tl.where(after, probe, high)
                probe = (low + high) >> 1
    return low


@triton.jit
def _sums_of_blocks(
    counts: tl.tensor, before: tl.tensor, limit: tl.tensor, SATURATES: tl.constexpr, TILE: tl.constexpr
) -> tuple:
    """A tile's int64 sums, and what the next tile's running sums start from."""
    COUNTS: tl.constexpr = TILE.value.COUNTS
    if COUNTS > 1:
        counts = tl.sum(tl.reshape(counts, (TILE.value.BLOCK // COUNTS, COUNTS)), 1)
    if TILE.value.RUNNING:
        counts = tl.cumsum(counts, 0)
        sums, before = before + counts.to(tl.int64), tl.minimum(before + tl.max(counts, 0), limit)
    else:
        sums = counts.to(tl.int64)
    if SATURATES:
        sums = tl.minimum(sums, limit)
    return sums, before


@triton.jit
def _saturated(counts: tl.tensor, limit: tl.tensor, negative: tl.tensor) -> tl.tensor:
    return tl.maximum(tl.minimum(counts, limit), (counts >> 63) & negative)


@heuristics()
@unspecialised
def block_sums(
    counts_ptr: tl.tensor, sums_ptr: tl.tensor, stride: tl.tensor, n: tl.tensor, limit: tl.tensor,
    negative: tl.tensor, batch_stride: tl.tensor, sample_tiles: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Sum each COUNTS counts, saturating at `limit`; a negative count adds `negative`.

    A sample has `sample_tiles` tiles of BLOCK counts; without a batch, `batch_stride` is None. With RUNNING, each sum
    includes those before it in its sample. A program then takes whole samples, and `tiles` counts those.
    Unless HALVES is 0, contiguous counts arrive as that many int32 words, and a tile of small ones is summed in int32.
    """
    HALVES: tl.constexpr = TILE.value.HALVES
    BLOCK: tl.constexpr = TILE.value.BLOCK
    COUNTS: tl.constexpr = TILE.value.COUNTS
    index, block = tl.arange(0, BLOCK), tl.arange(0, BLOCK // COUNTS)
    before = tl.zeros((), tl.int64)
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    if TILE.value.RUNNING:
        first_tile, last_tile = first_tile.to(tl.int64) * sample_tiles, last_tile.to(tl.int64) * sample_tiles
    for tile in range(first_tile, last_tile):
        sample, number = take_sample(tl.cast(tile, tl.int64), sample_tiles, batch_stride)
        start, length, mask = tile_axis(number, n, BLOCK, 0)
        sample_at, sums_at = 0, start // COUNTS
        if batch_stride is not None:
            sample_at, sums_at = sample * batch_stride, sums_at + sample * tiles_along(n, COUNTS)
            before = tl.where(number > 0, before, 0)
        if HALVES == 0:
            counts = tl.load(counts_ptr + (offset(start + index, stride) + sample_at), mask, 0).to(tl.int64)
            sums, before = _sums_of_blocks(_saturated(counts, limit, negative), before, limit, True, TILE)
        else:
            low, high = load_vector(counts_ptr, sample_at + start, length, None, HALVES, BLOCK)
            present = below(index, length)
            low, high = low & present, high & present
            large = low >> SMALL_COUNT_BITS | high
            if (tl.min(large, 0) == 0) & (tl.max(large, 0) == 0) & (before < limit - (1 << 31)):
                sums, before = _sums_of_blocks(low, before, limit, False, TILE)
            else:
                counts = _saturated(joined(low, high), limit, negative)
                sums, before = _sums_of_blocks(counts, before, limit, True, TILE)
        tl.store(sums_ptr + sums_at + block, sums, block < (length + (COUNTS - 1)) // COUNTS)
