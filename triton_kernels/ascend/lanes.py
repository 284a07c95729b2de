"""Work on a vector of int32 indices.

The vector unit goes element by element through 64-bit arithmetic and through `<`. It divides integers as floats, which
is inexact, and gathers only floats and bytes.
"""

import inspect

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import div_mod, load_box, load_run

# Where a kernel has vectors of indices, all its sizes and offsets are well under this, so the sum of two fits int32.
FAR = tl.constexpr(1 << 30)
# Before it took an axis, `tl.cat` had to be allowed to reorder.
MUST_ALLOW_REORDERING = tl.constexpr("dim" not in inspect.signature(tl.cat).parameters)


@triton.jit
def below(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Return all bits set where `a < b`, and none elsewhere."""
    return (a - b) >> 31


@triton.jit
def less(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.minimum(a, b) != b


@triton.jit
def in_range(index: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return (tl.maximum(index, low) == index) & less(index, high)


@triton.jit
def clamp(index: tl.tensor, last: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(index, 0), last)


@triton.jit
def bit_length(scalar: tl.tensor) -> tl.tensor:
    """For a `for` loop's count, since the compiler plans its buffer poorly around a `while` that carries tiles."""
    bits = 0
    while scalar > 0:
        bits, scalar = bits + 1, scalar >> 1
    return bits


@triton.jit
def narrowed(values: tl.tensor) -> tl.tensor:
    """Return integers in int32. Those near FAR or beyond it, on either side, become about that bound."""
    if values.dtype == tl.int64:
        rounded = values.to(tl.float32)
        beyond = (rounded.to(tl.int32, bitcast=True) >> 31) * (2 * FAR - 1) + FAR
        narrow = tl.where(tl.abs(rounded) < FAR, values.to(tl.int32), beyond)
    else:
        narrow = tl.maximum(tl.minimum(values, FAR), 0 - FAR)
    return narrow


@triton.jit
def quotient(number: tl.tensor, reciprocal: tl.tensor) -> tl.tensor:
    """Return `number // divisor` for numbers under 2**15, given `sizes.reciprocal(divisor)`."""
    return number * (reciprocal >> 5) >> (reciprocal & 31)


@triton.jit
def divide(number: tl.tensor, divisor: tl.tensor) -> tuple:
    """Return `divmod` of numbers that are not negative, by a scalar under FAR."""
    if (number.numel > 1) & (number.dtype == tl.int32):
        # Exact however the floats round: an estimate, one of its error, and a correction by one.
        inverse = (tl.full((), 1 << 62, tl.int64) // divisor).to(tl.float32) * (1.0 / (1 << 62))
        whole = (number.to(tl.float32) * inverse).to(tl.int32)
        whole += ((number - whole * divisor).to(tl.float32) * inverse).to(tl.int32)
        rest = number - whole * divisor
        whole += (rest >> 31) - (divisor - 1 - rest >> 31)
        rest = number - whole * divisor
    else:
        whole, rest = div_mod(number, divisor)
    return whole, rest


@triton.jit
def divide_by(number: tl.tensor, DIVISOR: tl.constexpr) -> tuple:
    """Return `divmod` by a constant, which for int64 numbers may be any."""
    if DIVISOR & DIVISOR - 1 == 0:
        for bits in tl.static_range(63):
            if 1 << bits == DIVISOR:
                whole, rest = number >> bits, number & tl.full((), DIVISOR - 1, number.dtype)
    else:
        whole, rest = divide(number, tl.full((), DIVISOR, number.dtype))
    return whole, rest


@triton.jit
def gather(words: tl.tensor, places: tl.tensor) -> tl.tensor:
    """Return the words at `places` in the flattened tile. Every place must be in range, used or not."""
    flat, index = tl.reshape(words, (words.numel,)), tl.reshape(places, (places.numel,))
    BITS: tl.constexpr = words.dtype.primitive_bitwidth
    if BITS > 8:
        flat = flat.to(tl.float32 if BITS == 32 else tl.float16, bitcast=True)
    return tl.reshape(tl.gather(flat, index, 0).to(words.dtype, bitcast=True), places.shape)


@triton.jit
def together(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    """Return two equally long vectors as one. `tl.cat` promises no order, so the trial checks that it keeps it."""
    return tl.cat(first, second, can_reorder=MUST_ALLOW_REORDERING)


@triton.jit
def load_spans(
    pointer: tl.tensor, stride: tl.tensor, lines: tl.tensor, reach: tl.tensor, LINES: tl.constexpr, SPAN: tl.constexpr,
) -> tl.tensor:
    """Load the first `reach` words of so many `lines`, to gather from."""
    if LINES > 1:
        spans = load_box(pointer, stride, tl.minimum(lines, LINES).to(tl.int32), reach, LINES, SPAN)
    else:
        spans = load_run(pointer, reach, SPAN)
    return spans


@triton.jit
def fill_words(fill: tl.tensor, column: tl.tensor, pointer: tl.tensor) -> tl.tensor:
    """Return the word at each `column` of a row that repeats the eight bytes of `fill`. None stands for zeros."""
    words = tl.cast(0 if fill is None else fill, pointer.dtype.element_ty)
    if fill is not None:
        if pointer.dtype.element_ty == tl.int32:
            words ^= (words ^ (tl.cast(fill, tl.int64) >> 32).to(tl.int32)) & 0 - (column & 1)
    return words
