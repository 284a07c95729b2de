"""Running sums of repeat counts, kept for whole blocks of COUNTS counts only, and the search through them."""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.checks import BAD_COUNT, require
from tilemove.triton_kernels.tuning import jit

# Sums saturate here. No output is this long, and a tile of such counts still sums within int64.
LARGEST = tl.constexpr(1 << 48)


@triton.jit
def clamped(counts: tl.tensor, limit: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(counts.to(tl.int64), 0), limit)


@triton.jit
def first_past(ends: tl.tensor, row: tl.tensor) -> tl.tensor:
    """Return for each row the first of the rising `ends` that is past it, by bisection. There are up to 2,048."""
    found = tl.full(row.shape, -1, tl.int32)
    for level in tl.static_range(1, 12):
        if ends.numel >> level > 0:
            probe = found + (ends.numel >> level)
            found = tl.where(tl.gather(ends, probe, 0) <= row, probe, found)
    return found + 1


@triton.jit
def block_start(ends_ptr: tl.tensor, block: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """Return the sum of the counts before a block. With no `ends`, there is only one."""
    start = tl.zeros((), tl.int64)
    if ends_ptr is not None:
        start = tl.minimum(tl.load(ends_ptr + (block - 1), block > 0, 0), limit)
    return start


@triton.jit
def find_block(
    ends_ptr: tl.tensor, low: tl.tensor, blocks: tl.tensor, row: tl.tensor, limit: tl.tensor, EXTRA: tl.constexpr,
) -> tl.tensor:
    """Return the first block from `low` on that ends after `row`, or the last. Each counts as EXTRA rows longer.

    A warp tries 32 blocks in the time of one. A caller that walks forward usually wants one of the next 32.
    """
    if ends_ptr is not None:
        high = low * 0 + (blocks - 1)
        step = tl.where(low > 0, 1, (high + 31) >> 5)
        while low < high:
            probes = low + tl.arange(0, 32) * step
            ends = tl.minimum(tl.load(ends_ptr + probes, probes < high), limit) + (probes + 1) * EXTRA
            before = tl.sum(((probes < high) & (ends <= row)).to(tl.int32), 0)
            high = tl.where(before < 32, tl.minimum(high, low + before * step), high)
            low = tl.where(before > 0, low + (before - 1) * step + 1, low)
            step = (high - low + 31) >> 5
    return low


@jit
def block_sums_kernel(
    counts_ptr: tl.tensor, sums_ptr: tl.tensor, n: tl.tensor, stride: tl.tensor, batch_stride: tl.tensor,
    COUNTS: tl.constexpr, SPAN: tl.constexpr, RUNNING: tl.constexpr, STRICT: tl.constexpr, errors_ptr: tl.tensor = None,
    CHECK: tl.constexpr = None,
) -> None:
    """Sum each COUNTS of a sample's `n` counts. A negative count adds 0 or, if STRICT, saturates the sum.

    A program takes one SPAN of counts or, if each sum is RUNNING and includes those before it, a whole sample.
    """
    tiles, before = tl.cdiv(tl.cast(n, tl.int64), SPAN), tl.zeros((), tl.int64)
    program = tl.program_id(0).to(tl.int64)
    sample, first = (program, program * 0) if RUNNING else (program // tiles, program % tiles)
    for tile in range(first, tiles if RUNNING else first + 1):
        index = tile * SPAN + tl.arange(0, SPAN).to(tl.int64)
        counts = tl.load(counts_ptr + (sample * batch_stride + index * stride), index < n, 0)
        require(counts >= 0, BAD_COUNT, errors_ptr, CHECK)
        sums = tl.where(counts < 0, LARGEST if STRICT else 0, clamped(counts, LARGEST))
        sums = tl.sum(tl.reshape(sums, (SPAN // COUNTS, COUNTS)), 1)
        if RUNNING:
            sums = before + tl.cumsum(sums, 0)
            before = tl.minimum(tl.max(sums, 0), LARGEST)
        block, blocks = tile * (SPAN // COUNTS) + tl.arange(0, SPAN // COUNTS), tl.cdiv(tl.cast(n, tl.int64), COUNTS)
        tl.store(sums_ptr + (sample * blocks + block), tl.minimum(sums, LARGEST), block < blocks)
