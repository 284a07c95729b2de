"""Copy misaligned runs on a GPU with 128-bit accesses on both sides."""

import triton
import triton.language as tl


def most_runs(word: int) -> int:
    """The runs that a tile may hold before their edges crowd a thread's registers."""
    return 16 * min(word, 2)


@triton.jit
def _chunks(address: tl.tensor, first: tl.tensor, start: tl.tensor, stop: tl.tensor, LANES: tl.constexpr) -> tuple:
    """Pointers to LANES aligned chunks from number `first`, as pairs of words, and a mask for [start, stop).

    Chunk 0 holds `address`.
    """
    base = tl.multiple_of((address & -16).to(tl.pointer_type(tl.int64)), 16)
    word = first[:, None] * 2 + tl.arange(0, 2 * LANES)
    return base[:, None] + word, (word >= start[:, None] * 2) & (word < stop[:, None] * 2)


@triton.jit
def _load_chunks(address: tl.tensor, first: tl.tensor, start: tl.tensor, stop: tl.tensor, LANES: tl.constexpr) -> tuple:
    pointers, mask = _chunks(address, first, start, stop, LANES)
    return tl.split(tl.reshape(tl.load(pointers, mask), (first.numel, LANES, 2)))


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
def move_runs(
    source: tl.tensor, target: tl.tensor, count: tl.tensor, RUNS: tl.constexpr, LONGEST: tl.constexpr
) -> None:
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

    is_tail = tl.arange(0, 2) == 1
    edge_start = tl.where(is_tail, ((head + writable * 16) // WORD)[:, None], 0)
    edge_stop = tl.where(is_tail, count[:, None], tl.minimum(head // WORD, count)[:, None])
    edge_at = edge_start[:, :, None] + tl.arange(0, EDGE)
    on_edge = edge_at < edge_stop[:, :, None]
    edges = tl.load(source[:, None, None] + edge_at, on_edge)

    first = tl.arange(0, RUNS * WARPS) % WARPS * LANES
    body, skews = _per_warp(source_address + head, WARPS), _per_warp(skew, WARPS)
    loadable = _per_warp(readable, WARPS)
    word0, word1 = _load_chunks(body, first, first, loadable, LANES)
    if WARPS > 1:  # a warp's last lane has no neighbour, and loads one more chunk
        beyond2, beyond3 = _load_chunks(body, first + 1, first + LANES, tl.where(skews > 0, loadable, 0), LANES)
    lane = tl.arange(0, LANES)[None, :]
    next_lane = tl.broadcast_to(tl.minimum(lane + 1, LANES - 1), word0.shape)
    word2, word3 = tl.gather(word0, next_lane, 1), tl.gather(word1, next_lane, 1)
    if WARPS > 1:
        word2, word3 = tl.where(lane == LANES - 1, beyond2, word2), tl.where(lane == LANES - 1, beyond3, word3)

    far, bits = skews[:, None] >= 8, (skews[:, None] & 7).to(tl.int64) * 8
    low, middle, high = tl.where(far, word1, word0), tl.where(far, word2, word1), tl.where(far, word3, word2)
    shifted = tl.join(_funnel(low, middle, bits), _funnel(middle, high, bits))
    pointers, mask = _chunks(_per_warp(target_address + head, WARPS), first, first, _per_warp(writable, WARPS), LANES)
    tl.store(pointers, tl.reshape(shifted, pointers.shape), mask)
    tl.store(target[:, None, None] + edge_at, edges, on_edge)
