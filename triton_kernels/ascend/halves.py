"""64-bit integers as (low, high) pairs of int32.

The vector unit has no 64-bit arithmetic: the compiler turns each such operation into a loop over elements.
Tensors arrive as int32 words, with HALVES words in an element; strides count elements.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import load, offset
from tilemove.triton_kernels.ascend.lanes import bit_length


@triton.jit
def add(low: tl.tensor, high: tl.tensor, other_low: tl.tensor, other_high: tl.tensor) -> tuple:
    total = low + other_low
    carries = (low & other_low) | ((low | other_low) & (total ^ -1))
    return total, high + other_high - (carries >> 31)


@triton.jit
def joined(low: tl.tensor, high: tl.tensor) -> tl.tensor:
    # CANN's compilers widen a uint32 with its sign, but they keep a mask.
    return high.to(tl.int64) << 32 | low.to(tl.int64) & tl.full((), 0xFFFFFFFF, tl.int64)


@triton.jit
def saturated(low: tl.tensor, high: tl.tensor) -> tl.tensor:
    """Return the numbers in int32, or the nearest that it holds."""
    return tl.where(high == low >> 31, low, high >> 31 ^ 0x7FFFFFFF)


@triton.jit
def remainder(low: tl.tensor, high: tl.tensor, divisor: tl.tensor) -> tl.tensor:
    """Python's `%` by divisors under 2**30, by long division. It takes a step for each bit of the longest number."""
    sign = high >> 31
    low, high = low ^ sign, high ^ sign  # a negative number's remainder follows from its complement's
    longest = low & 0x7FFFFFFF | (high | 0 - high | low) >> 31 & 0x7FFFFFFF
    if longest.numel > 1:
        longest = tl.max(longest, 0)
    bits = tl.where(longest == 0x7FFFFFFF, 63, bit_length(longest))
    rest = low * 0 + divisor * 0
    for done in range(bits):
        bit = bits - 1 - done
        word = low ^ (low ^ high) & 0 - (bit >> 5)  # CANN 9.0's compiler rejects `tl.where` on a scalar here
        rest += rest + (word >> (bit & 31) & 1)
        rest -= divisor & (divisor - 1 - rest) >> 31
    return (rest ^ sign) + (divisor & sign)


@triton.jit
def _words(
    pointer: tl.tensor, row: tl.tensor, rows: tl.tensor, row_stride: tl.tensor, column: tl.tensor, columns: tl.tensor,
    column_stride: tl.tensor, HALVES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, WORDS: tl.constexpr,
) -> tuple:
    """Return the pointers and mask of a tile: to every word if WORDS is HALVES, and to the low ones if it is 1."""
    index = tl.arange(0, COLUMNS * WORDS)
    if WORDS == HALVES:
        at = offset(column * HALVES + index, column_stride)
    else:
        at = offset(column + index, column_stride) * HALVES
    mask = index < columns * WORDS
    if ROWS > 0:
        row_index = tl.arange(0, ROWS)[:, None]
        at, mask = at + offset(row + row_index, row_stride) * HALVES, mask & (row_index < rows)
    return pointer + at, mask


@triton.jit
def load_tile(
    pointer: tl.tensor, row: tl.tensor, rows: tl.tensor, row_stride: tl.tensor, column: tl.tensor, columns: tl.tensor,
    column_stride: tl.tensor, HALVES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> tuple:
    """Load a tile, or a vector if ROWS is 0, of which `rows` by `columns` exist. The rest is undefined."""
    WORDS: tl.constexpr = HALVES if column_stride is None else 1
    at, mask = _words(pointer, row, rows, row_stride, column, columns, column_stride, HALVES, ROWS, COLUMNS, WORDS)
    low = load(at, mask)
    if HALVES == 1:
        high = low >> 31
    elif WORDS == 1:
        high = load(at + 1, mask)
    elif ROWS > 0:
        low, high = tl.split(tl.reshape(low, (ROWS, COLUMNS, 2)))
    else:
        low, high = tl.split(tl.reshape(low, (COLUMNS, 2)))
    return low, high


@triton.jit
def store_tile(
    pointer: tl.tensor, low: tl.tensor, high: tl.tensor, row: tl.tensor, rows: tl.tensor, row_stride: tl.tensor,
    column: tl.tensor, columns: tl.tensor, column_stride: tl.tensor, HALVES: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    WORDS: tl.constexpr = HALVES if column_stride is None else 1
    at, mask = _words(pointer, row, rows, row_stride, column, columns, column_stride, HALVES, ROWS, COLUMNS, WORDS)
    if WORDS == 2:
        tl.store(at, tl.reshape(tl.join(low, high), at.shape), mask)
    else:
        tl.store(at, low, mask)
        if HALVES == 2:
            tl.store(at + 1, high, mask)


@triton.jit
def load_vector(
    pointer: tl.tensor, first: tl.tensor, count: tl.tensor, stride: tl.tensor, HALVES: tl.constexpr,
    LANES: tl.constexpr,
) -> tuple:
    return load_tile(pointer, None, None, None, first, count, stride, HALVES, 0, LANES)


@triton.jit
def store_vector(
    pointer: tl.tensor, low: tl.tensor, high: tl.tensor, first: tl.tensor, count: tl.tensor, stride: tl.tensor,
    HALVES: tl.constexpr,
) -> None:
    store_tile(pointer, low, high, None, None, None, first, count, stride, HALVES, 0, low.numel)
