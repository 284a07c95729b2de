"""Loads at a vector of offsets, on a target that moves only boxes in bulk. The offsets are int32, and under FAR."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.lanes import FAR, less, narrowed
from tilemove.triton_kernels.common.on_chip import clamp, gather, load_span


@triton.jit
def wanted_only(at: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """The other offsets become so negative that they stay so when one within a row is added."""
    return tl.where(wanted, at, 0 - FAR)


@triton.jit
def bounds(at: tl.tensor) -> tuple:
    """The lowest and the highest wanted offset. With none, the first is the greater."""
    return tl.min(at & 0x7FFFFFFF, 0), tl.max(at, 0)


@triton.jit
def look_up(pointer: tl.tensor, at: tl.tensor, other: tl.tensor, SPAN: tl.constexpr, TILE: tl.constexpr) -> tl.tensor:
    """The words `at`, or `other` for those not wanted, from as many spans as they meet. int64 words are `narrowed`."""
    lowest, highest = bounds(at)
    words = tl.broadcast(other, at)[0]
    for _span in range(lowest, highest + 1, SPAN):
        if lowest <= highest:
            span = load_span(pointer + lowest, None, True, highest + 1 - lowest, 1, SPAN)
            if span.dtype == tl.int64:
                span = narrowed(span)
            index = at - lowest
            ahead = tl.maximum(index, 0)  # a later span overwrites the words that lie past this one
            words = tl.where(ahead == index, gather(span, tl.minimum(ahead, SPAN - 1), TILE), words)
            lowest += SPAN
            if highest - lowest >= SPAN:  # skip what no offset meets
                lowest = tl.min(tl.where(less(at, lowest), FAR, at), 0)
    return words


@triton.jit
def load_rows(pointer: tl.tensor, at: tl.tensor, extent: tl.tensor, PAD: tl.constexpr) -> tuple:
    """PAD words for each offset, with no barrier between the copies; and where the offset lies among its words.

    That takes a load with no mask, and rows of whole 32 bytes. So a row that would end past the tensor's `extent`
    starts earlier, and one that is not wanted starts at 0.
    """
    start = clamp(at, extent - PAD)
    return tl.load(pointer + start[:, None] + tl.arange(0, PAD)[None, :]), tl.maximum(at - start, 0)


@triton.jit
def load_index(pointer: tl.tensor, at: tl.tensor, wanted: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """On any target, an index tensor's entries, or -1 where not `wanted`. Unless WIDE, they are int32, within FAR."""
    if TILE.value.TARGET.box_masks_only:
        index = look_up(pointer, wanted_only(at, wanted), tl.zeros_like(at) - 1, TILE.value.INDEX_SPAN, TILE)
        if pointer.dtype.element_ty == tl.int32:
            index = narrowed(index)
    else:
        index = as_indices(tl.load(pointer + at, wanted, -1), TILE)
    return index


@triton.jit
def as_indices(values: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """Loaded values in the kernel's type of index."""
    if TILE.value.WIDE:
        index = values.to(tl.int64)
    elif TILE.value.TARGET.box_masks_only:
        index = narrowed(values)
    else:
        index = tl.maximum(tl.minimum(values, FAR), 0 - FAR).to(tl.int32)
    return index


@triton.jit
def load_halves(
    pointer: tl.tensor, at: tl.tensor, wanted: tl.tensor, HALVES: tl.constexpr, TILE: tl.constexpr
) -> tuple:
    """The same exactly, as in `halves.py`, or 0 where not `wanted`.

    Unless ON_CHIP, Ascend ignores the mask, so even those must be `at` an entry.
    """
    low = _load_half(pointer, at * HALVES, wanted, TILE)
    return low, low >> 31 if HALVES == 1 else _load_half(pointer, at * 2 + 1, wanted, TILE)


@triton.jit
def _load_half(pointer: tl.tensor, at: tl.tensor, wanted: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    if TILE.value.ON_CHIP:
        words = look_up(pointer, wanted_only(at, wanted), tl.zeros_like(at), TILE.value.INDEX_SPAN, TILE)
    elif TILE.value.TARGET.box_masks_only:
        words = tl.load(pointer + at)
    else:
        words = tl.load(pointer + at, wanted, 0)
    return words
