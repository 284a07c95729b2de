"""From a position to a slot of a paged cache, in the halves of `halves.py`.

PAGE_SIZE is the cache's `block_size`, under another name since a BLOCK is a tile's length here. LOG2 is its logarithm,
given when shifts and int32 offsets suffice, and otherwise None.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.halves import joined


@triton.jit
def table_column(low: tl.tensor, high: tl.tensor, TILE: tl.constexpr) -> tuple:
    """A position's column in the block table, its row within that page, and whether the two are meaningful."""
    PAGE_SIZE: tl.constexpr = TILE.value.PAGE_SIZE
    if TILE.value.LOG2 is None:
        size = tl.full((), PAGE_SIZE, tl.int64)
        position = joined(low, high)
        column = position // size
        within, valid = position - column * size, high >= 0
    else:
        column, within, valid = low >> TILE.value.LOG2, low & (PAGE_SIZE - 1), (high == 0) & (low >= 0)
    return column, within, valid


@triton.jit
def _load_entry(entry: tl.tensor, valid: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    return tl.load(entry) if TILE.value.TARGET.box_masks_only else tl.load(entry, valid, 0)


@triton.jit
def table_entries(table_ptr: tl.tensor, at: tl.tensor, valid: tl.tensor, TILE: tl.constexpr) -> tuple:
    """Ascend ignores the mask of a gather, so elements that are not `valid` must still be `at` an entry."""
    entry = table_ptr + at * TILE.value.TABLE_HALVES
    low = _load_entry(entry, valid, TILE)
    return low, low >> 31 if TILE.value.TABLE_HALVES == 1 else _load_entry(entry + 1, valid, TILE)


@triton.jit
def slots_in(
    block_low: tl.tensor, block_high: tl.tensor, within: tl.tensor, valid: tl.tensor, TILE: tl.constexpr
) -> tuple:
    """`block * PAGE_SIZE + within`; -1 unless it is `valid` and fits SLOTS_HALVES halves."""
    PAGE_SIZE: tl.constexpr = TILE.value.PAGE_SIZE
    LOG2: tl.constexpr = TILE.value.LOG2
    if LOG2 is None:
        size = tl.full((), PAGE_SIZE, tl.int64)
        block = joined(block_low, block_high)
        slot = block * size + within
        quotient = slot // size
        valid = valid & (quotient - (slot - quotient * size < 0).to(tl.int64) == block)
        low, high = slot.to(tl.int32), (slot >> 32).to(tl.int32)
    else:
        low = block_low << LOG2 | within
        high = block_high << LOG2 | (block_low >> 1 >> (31 - LOG2)) & (PAGE_SIZE - 1)
        valid = valid & (high >> LOG2 == block_high)
    if TILE.value.SLOTS_HALVES == 1:
        valid = valid & (high == low >> 31)
    return tl.where(valid, low, -1), tl.where(valid, high, -1)
