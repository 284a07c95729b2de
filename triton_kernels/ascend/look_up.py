"""Loads at a vector of offsets, which are int32 and under FAR. Only boxes move in bulk, so these gather on chip."""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import load_run
from tilemove.triton_kernels.ascend.lanes import FAR, clamp, gather, less, narrowed

# The entries of an index tensor that are loaded at a time.
INDEX_SPAN = tl.constexpr(2048)


@triton.jit
def wanted_only(at: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """The other offsets become so negative that they stay so when one within a row is added."""
    return tl.where(wanted, at, 0 - FAR)


@triton.jit
def bounds(at: tl.tensor) -> tuple:
    """Return the lowest and the highest wanted offset. With none, the first is the greater."""
    return tl.min(at & 0x7FFFFFFF, 0), tl.max(at, 0)


@triton.jit
def look_up(pointer: tl.tensor, at: tl.tensor, other: tl.tensor, SPAN: tl.constexpr) -> tl.tensor:
    """Return the words `at`, or `other` for those not wanted, from as many spans as they meet. int64 is `narrowed`."""
    lowest, highest = bounds(at)
    words = tl.broadcast(other, at)[0]
    for _span in range(lowest, highest + 1, SPAN):
        if lowest <= highest:
            span = load_run(pointer + lowest, highest + 1 - lowest, SPAN)
            if span.dtype == tl.int64:
                span = narrowed(span)
            index = at - lowest
            ahead = tl.maximum(index, 0)  # a later span overwrites the words that lie past this one
            words = tl.where(ahead == index, gather(span, tl.minimum(ahead, SPAN - 1)), words)
            lowest += SPAN
            if highest - lowest >= SPAN:  # skip what no offset meets
                lowest = tl.min(tl.where(less(at, lowest), FAR, at), 0)
    return words


@triton.jit
def load_rows(pointer: tl.tensor, at: tl.tensor, extent: tl.tensor, PAD: tl.constexpr) -> tuple:
    """Load PAD words for each offset, with no barrier between the copies. Return too where it lies among them.

    That takes a load with no mask, and rows of whole 32 bytes. So a row that would end past the tensor's `extent`
    starts earlier, and one that is not wanted starts at 0.
    """
    start = clamp(at, extent - PAD)
    return tl.load(pointer + start[:, None] + tl.arange(0, PAD)[None, :]), tl.maximum(at - start, 0)


@triton.jit
def load_index(pointer: tl.tensor, at: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """Return an index tensor's entries as int32 within FAR, or -1 where they are not `wanted`."""
    index = look_up(pointer, wanted_only(at, wanted), tl.zeros_like(at) - 1, INDEX_SPAN)
    return narrowed(index) if pointer.dtype.element_ty == tl.int32 else index


@triton.jit
def load_halves(
    pointer: tl.tensor, at: tl.tensor, wanted: tl.tensor, HALVES: tl.constexpr, GATHERS: tl.constexpr,
) -> tuple:
    """Return exact entries, as in `halves.py`. Unless it GATHERS, even those not `wanted` must be `at` an entry."""
    low = _load_half(pointer, at * HALVES, wanted, GATHERS)
    return low, low >> 31 if HALVES == 1 else _load_half(pointer, at * 2 + 1, wanted, GATHERS)


@triton.jit
def _load_half(pointer: tl.tensor, at: tl.tensor, wanted: tl.tensor, GATHERS: tl.constexpr) -> tl.tensor:
    if GATHERS:
        words = look_up(pointer, wanted_only(at, wanted), tl.zeros_like(at), INDEX_SPAN)
    else:
        words = tl.load(pointer + at)
    return words
