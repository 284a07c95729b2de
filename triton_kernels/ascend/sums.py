"""Float32 sums for the gradients, on data that arrives as integer words. FLOAT is the name of its dtype."""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.lanes import less


@triton.jit
def widen(words: tl.tensor, FLOAT: tl.constexpr) -> tl.tensor:
    """Return the numbers that `words` hold."""
    if FLOAT == "bfloat16":
        numbers = (words.to(tl.int32) << 16).to(tl.float32, bitcast=True)
    elif FLOAT == "float16":
        numbers = words.to(tl.float16, bitcast=True).to(tl.float32)
    else:
        numbers = words.to(tl.float32, bitcast=True)
    return numbers


@triton.jit
def narrow(numbers: tl.tensor, FLOAT: tl.constexpr) -> tl.tensor:
    """Return `numbers` rounded to nearest even, as words."""
    if FLOAT == "bfloat16":
        bits = numbers.to(tl.int32, bitcast=True)
        rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        words = tl.where(less(bits & 0x7FFFFFFF, 0x7F800001), rounded, 0x7FC0).to(tl.int16)
    elif FLOAT == "float16":
        words = numbers.to(tl.float16).to(tl.int16, bitcast=True)
    else:
        words = numbers.to(tl.int32, bitcast=True)
    return words
