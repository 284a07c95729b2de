"""From a position to a slot of a paged cache, in the halves of `halves.py`.

PAGE_SIZE is the cache's `block_size`. Unless WIDE, it is under 2**15, and positions in the table and offsets into it
are int32.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import load_run
from tilemove.triton_kernels.ascend.halves import joined
from tilemove.triton_kernels.ascend.lanes import gather
from tilemove.triton_kernels.ascend.look_up import load_halves, load_rows

# In words: a short row of a table is no longer than this, and no further from the next.
SHORT_ROW = tl.constexpr(64)


@triton.jit
def as_position(low: tl.tensor, high: tl.tensor, WIDE: tl.constexpr) -> tuple:
    """Return a position as an index that is not negative, and whether that is its value."""
    if WIDE:
        position, valid = tl.maximum(joined(low, high), 0), high >= 0
    else:
        position, valid = low & 0x7FFFFFFF, (high | low >> 31) == 0
    return position, valid


@triton.jit
def table_entries(
    table_ptr: tl.tensor, at: tl.tensor, valid: tl.tensor, extent: tl.tensor, HALVES: tl.constexpr,
    GATHERS: tl.constexpr,
) -> tuple:
    """Given the table's `extent` in words, each entry is loaded in a row of its own. That suits those far apart."""
    at = tl.where(valid, at, 0)
    if extent is None:
        low, high = load_halves(table_ptr, at, valid, HALVES, GATHERS)
    else:
        rows, lead = load_rows(table_ptr, tl.reshape(at * HALVES, (at.numel,)), extent, 8)
        if GATHERS:
            places = tl.reshape(tl.arange(0, at.numel) * 8 + lead, at.shape)
            low = gather(rows, places)
            high = low >> 31 if HALVES == 1 else gather(rows, places + 1)
        else:  # for a vector only: CANN 8.5's compiler rejects a tile that is made of these sums
            distance = tl.arange(0, 8)[None, :] - lead[:, None]
            low = tl.sum(tl.where(distance == 0, rows, 0), 1)
            high = low >> 31 if HALVES == 1 else tl.sum(tl.where(distance == 1, rows, 0), 1)
    return low, high


@triton.jit
def entries_of_short_rows(
    table_ptr: tl.tensor, at: tl.tensor, valid: tl.tensor, first: tl.tensor, extent: tl.tensor, HALVES: tl.constexpr,
) -> tuple:
    """As `table_entries`, for a tile of consecutive rows from the entry `first`. One load has all those rows."""
    span = load_run(table_ptr + first * HALVES, extent - first * HALVES, at.shape[0] * SHORT_ROW)
    places = tl.where(valid, at - first, 0) * HALVES
    low = gather(span, places)
    return low, low >> 31 if HALVES == 1 else gather(span, places + 1)


@triton.jit
def _times_page_size(word: tl.tensor, carried: tl.tensor, SIGNED: tl.constexpr, PAGE_SIZE: tl.constexpr) -> tuple:
    """Return `word * PAGE_SIZE + carried`, as its low 32 bits and what they carry. Limbs of 16 bits cannot overflow."""
    lower = (word & 0xFFFF) * PAGE_SIZE + carried
    upper = (word >> 16 if SIGNED else word >> 16 & 0xFFFF) * PAGE_SIZE + (lower >> 16)
    return upper << 16 | lower & 0xFFFF, upper >> 16


@triton.jit
def slots_in(
    block_low: tl.tensor, block_high: tl.tensor, within: tl.tensor, valid: tl.tensor, IS_INT32: tl.constexpr,
    PAGE_SIZE: tl.constexpr, HALVES: tl.constexpr, WIDE: tl.constexpr,
) -> tuple:
    """Return `block * PAGE_SIZE + within`, or -1 unless it is `valid` and fits HALVES halves; and whether it is so."""
    if WIDE:
        size = tl.full((), PAGE_SIZE, tl.int64)
        block = joined(block_low, block_high)
        slot = block * size + within
        whole = slot // size
        valid = valid & (whole - (slot - whole * size < 0).to(tl.int64) == block)
        low, high = slot.to(tl.int32), (slot >> 32).to(tl.int32)
    else:
        low, high = _times_page_size(block_low, within, IS_INT32, PAGE_SIZE)
        if not IS_INT32:
            high, beyond = _times_page_size(block_high, high, True, PAGE_SIZE)
            valid = valid & (beyond == high >> 31)
    if HALVES == 1:
        valid = valid & (high == low >> 31)
    return tl.where(valid, low, -1), tl.where(valid, high, -1), valid
