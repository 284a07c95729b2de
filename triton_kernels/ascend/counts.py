"""Running sums of repeat counts, kept for whole blocks of COUNTS counts only, and the search through them."""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import count_tiles, offset, own_share, take_tile
from tilemove.triton_kernels.ascend.checks import BAD_COUNT, report
from tilemove.triton_kernels.ascend.halves import joined, load_vector
from tilemove.triton_kernels.ascend.lanes import below, clamp, gather
from tilemove.triton_kernels.tuning import jit

# Sums saturate here. No output is this long, and a tile of such counts still sums within int64.
LARGEST = tl.constexpr(1 << 48)
# A tile of counts of this many bits sums within int32.
SMALL_COUNT_BITS = tl.constexpr(19)


@triton.jit
def count_at(counts_ptr: tl.tensor, stride: tl.tensor, index: tl.tensor, limit: tl.tensor) -> tl.tensor:
    return clamp(tl.load(counts_ptr + offset(index, stride)).to(tl.int64), limit)


@triton.jit
def block_start(ends_ptr: tl.tensor, block: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """Return the sum of the counts before a block. With no `ends`, there is only one."""
    start = tl.zeros((), tl.int64)
    if ends_ptr is not None:
        if block > 0:
            start = tl.minimum(tl.load(ends_ptr + (block - 1)), limit)
    return start


@triton.jit
def find_block(
    ends_ptr: tl.tensor, low: tl.tensor, blocks: tl.tensor, row: tl.tensor, limit: tl.tensor, EXTRA: tl.constexpr,
) -> tl.tensor:
    """Return the first block from `low` on that ends after `row`, or the last. Each counts as EXTRA rows longer."""
    if ends_ptr is not None:
        probe, high = low, low * 0 + (blocks - 1)  # a caller that walks forward usually wants the first
        while low < high:
            after = tl.minimum(tl.load(ends_ptr + probe), limit) + (probe + 1) * EXTRA > row
            low, high = tl.where(after, low, probe + 1), tl.where(after, probe, high)
            probe = (low + high) >> 1
    return low


@triton.jit
def sums_before(counts: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """Return the sum of the counts before each, saturating at a `limit` up to 2**30. `tl.cumsum` goes one by one."""
    index = tl.arange(0, counts.numel)
    sums = gather(counts, tl.maximum(index - 1, 0)) & below(0, index)
    for level in tl.static_range(10):
        if 1 << level < counts.numel:  # the first sum is 0, so a lane with none that far back adds it
            sums = tl.minimum(sums + gather(sums, tl.maximum(index - (1 << level), 0)), tl.cast(limit, tl.int32))
    return sums


@triton.jit
def _sums_of_blocks(counts: tl.tensor, before: tl.tensor, COUNTS: tl.constexpr, RUNNING: tl.constexpr) -> tuple:
    """Return a tile's int64 sums, and what the next tile's running sums start from."""
    if COUNTS > 1:
        counts = tl.sum(tl.reshape(counts, (counts.numel // COUNTS, COUNTS)), 1)
    if RUNNING:
        counts = tl.cumsum(counts, 0)
        sums, before = before + counts.to(tl.int64), tl.minimum(before + tl.max(counts, 0), LARGEST)
    else:
        sums = counts.to(tl.int64)
    return sums, before


@triton.jit
def _sums_of_any(
    counts: tl.tensor, before: tl.tensor, errors_ptr: tl.tensor, COUNTS: tl.constexpr, RUNNING: tl.constexpr,
    STRICT: tl.constexpr,
) -> tuple:
    """The same for int64 counts of any size, which go element by element."""
    report(tl.min(counts, 0) < 0, BAD_COUNT, errors_ptr)
    counts = tl.maximum(tl.minimum(counts, LARGEST), counts >> 63 & LARGEST if STRICT else 0)
    sums, before = _sums_of_blocks(counts, before, COUNTS, RUNNING)
    return tl.minimum(sums, LARGEST), before


@jit
def block_sums_kernel(
    counts_ptr: tl.tensor, sums_ptr: tl.tensor, n: tl.tensor, stride: tl.tensor, batch: tl.tensor,
    batch_stride: tl.tensor,
    COUNTS: tl.constexpr, SPAN: tl.constexpr, RUNNING: tl.constexpr, STRICT: tl.constexpr, HALVES: tl.constexpr,
    errors_ptr: tl.tensor = None,
) -> None:
    """Sum each COUNTS of a sample's `n` counts, SPAN at a time. A negative count adds 0 or, if STRICT, saturates.

    If each sum is RUNNING and includes those before it, a core takes whole samples. Unless HALVES is 0, contiguous
    counts arrive as that many int32 words, and a tile of small ones is summed in int32.
    """
    index, block = tl.arange(0, SPAN), tl.arange(0, SPAN // COUNTS)
    tiles, before = count_tiles(n, 0, SPAN), tl.zeros((), tl.int64)
    first, stop = own_share(batch if RUNNING else batch * tiles)
    for tile in range(first * tiles if RUNNING else first, stop * tiles if RUNNING else stop):
        sample, start, _, length = take_tile(tile, n, 0, SPAN)
        before = tl.where(start > 0, before, 0)
        if HALVES == 0:
            counts = tl.load(counts_ptr + (sample * batch_stride + (start + index) * stride), index < length, 0)
            sums, before = _sums_of_any(counts.to(tl.int64), before, errors_ptr, COUNTS, RUNNING, STRICT)
        else:
            low, high = load_vector(counts_ptr, sample * batch_stride + start, length, None, HALVES, SPAN)
            low, high = low & below(index, length), high & below(index, length)
            large = low >> SMALL_COUNT_BITS | high
            if (tl.min(large, 0) == 0) & (tl.max(large, 0) == 0) & (before < LARGEST - (1 << 31)):
                sums, before = _sums_of_blocks(low, before, COUNTS, RUNNING)
            else:
                sums, before = _sums_of_any(joined(low, high), before, errors_ptr, COUNTS, RUNNING, STRICT)
        at = sample * count_tiles(n, 0, COUNTS) + start // COUNTS
        tl.store(sums_ptr + at + block, sums, block < (length + (COUNTS - 1)) // COUNTS)
