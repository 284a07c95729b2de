"""Copy misaligned runs on a GPU with 128-bit accesses on both sides."""

import triton
import triton.language as tl

# Shorter runs are mostly edges, and would load over a tenth of their bytes twice.
SHORTEST_RUN = 192


def most_runs(word: int) -> int:
    """The runs that a tile may hold before their edges crowd a thread's registers."""
    return 16 * min(word, 2)


@triton.jit
def _chunk_words(address: tl.tensor, chunk: tl.tensor) -> tl.tensor:
    """Pointers to both halves of the 16-byte chunks counted from the one that holds `address`."""
    first = tl.multiple_of((address & -16).to(tl.pointer_type(tl.int64)), 16)
    return first[:, None, None] + chunk[:, :, None] * 2 + tl.arange(0, 2)


@triton.jit
def _per_run(values: tl.tensor, RUNS: tl.constexpr) -> tl.tensor:
    return tl.reshape(values + tl.zeros((1,), tl.int32), (RUNS,))  # the sum lifts a scalar to a tensor


@triton.jit
def _per_warp(per_run: tl.tensor, WARPS: tl.constexpr) -> tl.tensor:
    RUNS: tl.constexpr = per_run.numel
    return tl.reshape(tl.broadcast_to(per_run[:, None], (RUNS, WARPS)), (RUNS * WARPS,))


@triton.jit
def _funnel(low: tl.tensor, high: tl.tensor, bits: tl.tensor) -> tl.tensor:
    # Two shifts, because one by 64 is undefined.
    return (low.to(tl.uint64, bitcast=True) >> bits.to(tl.uint64)).to(tl.int64, bitcast=True) | high << 1 << (63 - bits)


@triton.jit
def move_runs(source: tl.tensor, target: tl.tensor, count: tl.tensor, RUNS: tl.constexpr, LONGEST: tl.constexpr) -> None:
    """Copy RUNS runs of `count <= LONGEST` words from `source` to `target`, touching nothing outside them.

    The body of a run is loaded as aligned chunks, each shifted together with its neighbour's, which comes from
    the next lane. Up to 31 bytes at each end move word by word.
    """
    WORD: tl.constexpr = source.dtype.element_ty.primitive_bitwidth // 8
    CHUNKS: tl.constexpr = LONGEST * WORD // 16
    LANES: tl.constexpr = CHUNKS if CHUNKS < 32 else 32
    WARPS: tl.constexpr = CHUNKS // LANES
    EDGE: tl.constexpr = 32 // WORD

    source, target, count = _per_run(source, RUNS), _per_run(target, RUNS), _per_run(count, RUNS)
    source_address, target_address = source.to(tl.int64), target.to(tl.int64)
    head = (0 - target_address.to(tl.int32)) & 15
    skew = (source_address.to(tl.int32) + head) & 15
    head += tl.where(skew > head, 16, 0)  # the first chunk must not start before the run
    readable = (count * WORD - head + skew) >> 4
    writable = tl.maximum(readable - tl.where(skew > 0, 1, 0), 0)

    edge = tl.arange(0, 2 * EDGE)[None, :]
    edge_at = tl.where(edge < EDGE, edge, edge - EDGE + ((head + writable * 16) // WORD)[:, None])
    on_edge = ((edge >= EDGE) | (edge < (head // WORD)[:, None])) & (edge_at < count[:, None])
    edges = tl.load(source[:, None] + edge_at, on_edge)

    lane = tl.arange(0, LANES)[None, :]
    chunk = (tl.arange(0, RUNS * WARPS) % WARPS * LANES)[:, None] + lane
    loadable = _per_warp(tl.where(writable > 0, readable, 0), WARPS)[:, None]
    skews = _per_warp(skew, WARPS)[:, None]
    aligned = _chunk_words(_per_warp(source_address + head, WARPS), chunk)
    word0, word1 = tl.split(tl.load(aligned, (chunk < loadable)[:, :, None]))
    if WARPS > 1:
        last = (lane == LANES - 1) & (skews > 0) & (chunk + 1 < loadable)
        beyond2, beyond3 = tl.split(tl.load(aligned + 2, last[:, :, None]))
    next_lane = tl.broadcast_to(tl.minimum(lane + 1, LANES - 1), word0.shape)
    word2, word3 = tl.gather(word0, next_lane, 1), tl.gather(word1, next_lane, 1)
    if WARPS > 1:
        word2, word3 = tl.where(last, beyond2, word2), tl.where(last, beyond3, word3)

    far, bits = skews >= 8, (skews & 7).to(tl.int64) * 8
    low, middle, high = tl.where(far, word1, word0), tl.where(far, word2, word1), tl.where(far, word3, word2)
    shifted = tl.join(_funnel(low, middle, bits), _funnel(middle, high, bits))
    in_body = chunk < _per_warp(writable, WARPS)[:, None]
    tl.store(_chunk_words(_per_warp(target_address + head, WARPS), chunk), shifted, in_body[:, :, None])
    tl.store(target[:, None] + edge_at, edges, on_edge)
