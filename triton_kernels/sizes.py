"""Host arithmetic for the sizes of tiles. It needs no Triton.

A launcher passes integers that record each comparison, and a plan serves only the calls for which all come out the
same. So these ask no more of a size than decides their result.
"""

from typing import Any


def word_bytes(pointer: Any) -> int:
    """Return the width of the words at a pointer: a tensor, one from `triton.reinterpret`, or a planner's layout."""
    if hasattr(pointer.dtype, "primitive_bitwidth"):
        return pointer.dtype.primitive_bitwidth // 8
    return getattr(pointer, "word_bytes", pointer.dtype.itemsize)


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two(n: int, most: int | None = None) -> int:
    """Return the smallest power of two that is at least `n`, or the power of two `most` if that is smaller."""
    return most if most and 2 * n > most else 1 << max(n - 1, 0).bit_length()


def power_of_four(n: int, most: int) -> int:
    """Return the smallest power of four that is at least `n` or `most`. Small calls take these, to compile less."""
    block = 1
    while block < most and block < n:
        block *= 4
    return block


def snug_block(size: int, shortest: int, longest: int) -> int:
    """Return the longest power of two, from `shortest` to `longest`, that pads `size` by at most an eighth."""
    if size >= 8 * longest:
        return longest
    block = 1
    while block < longest and (size > block if block < shortest else -size % (2 * block) <= size // 8):
        block *= 2
    return block


def reciprocal(divisor: int) -> int:
    """Return a multiplier and, in the low five bits, a shift that divide numbers under 2**15 exactly."""
    shift = 15 + (divisor - 1).bit_length()
    return cdiv(1 << shift, divisor) << 5 | shift
