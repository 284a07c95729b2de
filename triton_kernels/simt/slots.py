"""From a position to a slot of a paged cache. PAGE_SIZE is the cache's `block_size`."""

import triton
import triton.language as tl


@triton.jit
def fits(values: tl.tensor, pointer: tl.tensor) -> tl.tensor:
    """Whether the tensor at `pointer` can hold these int64 values."""
    return values.to(pointer.dtype.element_ty) == values


@triton.jit
def split_position(position: tl.tensor, PAGE_SIZE: tl.constexpr, INDEX: tl.constexpr) -> tuple:
    """Return a position's entry in its row of a block table, its place in that page, and whether INDEX holds it."""
    narrow = position.to(INDEX)
    valid = (position >= 0) & (narrow == position)
    narrow = tl.where(valid, narrow, 0)
    return narrow // PAGE_SIZE, narrow % PAGE_SIZE, valid


@triton.jit
def slot_in(block: tl.tensor, within: tl.tensor, slots_ptr: tl.tensor, PAGE_SIZE: tl.constexpr) -> tuple:
    """Return `block * PAGE_SIZE + within`, and whether that neither wraps nor outgrows the slots' dtype."""
    slot = block.to(tl.int64) * PAGE_SIZE + within
    MOST: tl.constexpr = ((1 << 63) - 1) // PAGE_SIZE
    LEAST: tl.constexpr = -(1 << 63) // PAGE_SIZE
    in_range = (block.to(tl.int64) >= LEAST) & (block.to(tl.int64) <= MOST) & ((slot < 0) == (block < 0))
    return slot, in_range & fits(slot, slots_ptr)
