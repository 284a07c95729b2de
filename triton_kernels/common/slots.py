"""From a position to a slot of a paged cache, in the halves of `halves.py`.

PAGE_SIZE is the cache's `block_size`, under another name since a BLOCK is a tile's length here. Unless WIDE, it is
under 2**15, and positions in the table and offsets into it are int32.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.halves import joined
from tilemove.triton_kernels.common.look_up import load_halves, load_rows


@triton.jit
def as_position(low: tl.tensor, high: tl.tensor, TILE: tl.constexpr) -> tuple:
    """A position as an index that is not negative, and whether that is its value."""
    if TILE.value.WIDE:
        position, valid = tl.maximum(joined(low, high), 0), high >= 0
    else:
        position, valid = low & 0x7FFFFFFF, (high | low >> 31) == 0
    return position, valid


@triton.jit
def table_entries(
    table_ptr: tl.tensor, at: tl.tensor, valid: tl.tensor, extent: tl.tensor, TILE: tl.constexpr
) -> tuple:
    """Given the table's `extent` in words, each entry is loaded in a row of its own. That suits those far apart."""
    HALVES: tl.constexpr = TILE.value.TABLE_HALVES
    at = tl.where(valid, at, 0)
    if extent is None:
        low, high = load_halves(table_ptr, at, valid, HALVES, TILE)
    else:
        rows, lead = load_rows(table_ptr, at * HALVES, extent, 8)
        distance = tl.arange(0, 8)[None, :] - lead[:, None]
        low = tl.sum(tl.where(distance == 0, rows, 0), 1)
        high = low >> 31 if HALVES == 1 else tl.sum(tl.where(distance == 1, rows, 0), 1)
    return low, high


@triton.jit
def _times_page_size(word: tl.tensor, carried: tl.tensor, SIGNED: tl.constexpr, TILE: tl.constexpr) -> tuple:
    """`word * PAGE_SIZE + carried`, as its low 32 bits and what they carry. Limbs of 16 bits cannot overflow."""
    lower = (word & 0xFFFF) * TILE.value.PAGE_SIZE + carried
    upper = (word >> 16 if SIGNED else word >> 16 & 0xFFFF) * TILE.value.PAGE_SIZE + (lower >> 16)
    return upper << 16 | lower & 0xFFFF, upper >> 16


@triton.jit
def slots_in(
    block_low: tl.tensor, block_high: tl.tensor, within: tl.tensor, valid: tl.tensor, IS_INT32: tl.constexpr,
    TILE: tl.constexpr,
) -> tuple:
    """`block * PAGE_SIZE + within`; -1 unless it is `valid` and fits SLOTS_HALVES halves."""
    if TILE.value.WIDE:
        size = tl.full((), TILE.value.PAGE_SIZE, tl.int64)
        block = joined(block_low, block_high)
        slot = block * size + within
        quotient = slot // size
        valid = valid & (quotient - (slot - quotient * size < 0).to(tl.int64) == block)
        low, high = slot.to(tl.int32), (slot >> 32).to(tl.int32)
    else:
        low, high = _times_page_size(block_low, within, IS_INT32, TILE)
        if not IS_INT32:
            high, beyond = _times_page_size(block_high, high, True, TILE)
            valid = valid & (beyond == high >> 31)
    if TILE.value.SLOTS_HALVES == 1:
        valid = valid & (high == low >> 31)
    return tl.where(valid, low, -1), tl.where(valid, high, -1)
