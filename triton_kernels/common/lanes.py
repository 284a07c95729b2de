"""Index arithmetic in int32 that is a few instructions on every target.

Ascend's vector unit goes element by element through 64-bit arithmetic and through `<`, and divides integers as floats,
which is inexact.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.tiles import div_mod

# Unless a kernel is WIDE, all its sizes and offsets are well under this, so the sum of two fits int32.
FAR = tl.constexpr(1 << 30)


@triton.jit
def less(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """`a < b`, which is what a GPU's compiler makes of it."""
    return tl.minimum(a, b) != b


@triton.jit
def in_range(index: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return (tl.maximum(index, low) == index) & less(index, high)


@triton.jit
def bit_length(scalar: tl.tensor) -> tl.tensor:
    """For a loop's count, since Ascend's compiler plans its buffer poorly around a `while` that carries tiles."""
    bits = 0
    while scalar > 0:
        bits, scalar = bits + 1, scalar >> 1
    return bits


@triton.jit
def narrowed(values: tl.tensor) -> tl.tensor:
    """Integers in int32. Those near FAR or beyond it, on either side, become about that bound."""
    if values.dtype == tl.int64:
        rounded = values.to(tl.float32)
        beyond = (rounded.to(tl.int32, bitcast=True) >> 31) * (2 * FAR - 1) + FAR
        narrow = tl.where(tl.abs(rounded) < FAR, values.to(tl.int32), beyond)
    else:
        narrow = tl.maximum(tl.minimum(values, FAR), 0 - FAR)
    return narrow


@triton.jit
def divide(number: tl.tensor, divisor: tl.tensor, TILE: tl.constexpr) -> tuple:
    """`divmod` of a number that is not negative, by a scalar under FAR."""
    if (number.numel > 1) & (number.dtype == tl.int32) & TILE.value.TARGET.box_masks_only:
        # Exact however the floats round: an estimate, one of its error, and a correction by one.
        inverse = (tl.full((), 1 << 62, tl.int64) // divisor).to(tl.float32) * (1.0 / (1 << 62))
        quotient = (number.to(tl.float32) * inverse).to(tl.int32)
        quotient += ((number - quotient * divisor).to(tl.float32) * inverse).to(tl.int32)
        rest = number - quotient * divisor
        quotient += (rest >> 31) - (divisor - 1 - rest >> 31)
        rest = number - quotient * divisor
    else:
        quotient, rest = div_mod(number, divisor)
    return quotient, rest


@triton.jit
def divide_by(number: tl.tensor, DIVISOR: tl.constexpr, TILE: tl.constexpr) -> tuple:
    """The same for a constant, which on int64 may be any."""
    if DIVISOR & DIVISOR - 1 == 0:
        for bits in tl.static_range(63):
            if 1 << bits == DIVISOR:
                quotient, rest = number >> bits, number & tl.full((), DIVISOR - 1, number.dtype)
    else:
        quotient, rest = divide(number, tl.full((), DIVISOR, number.dtype), TILE)
    return quotient, rest
