"""Loads and stores of words: integers that carry an element's bits, with a conjugate or negative view applied."""

import inspect

import triton
import triton.language as tl

# Only Triton-Ascend 3.2 has this keyword.
CAN_SKIP_FILL = tl.constexpr("care_padding" in inspect.signature(tl.load).parameters)


@triton.jit
def signed(words: tl.tensor, at: tl.tensor, SIGN: tl.constexpr) -> tl.tensor:
    """Apply a conjugate or negative view. Complex parts are separate words, the real ones at even offsets."""
    if SIGN == "integer":
        words = tl.zeros_like(words) - words
    elif SIGN != "":
        BITS: tl.constexpr = words.dtype.primitive_bitwidth
        if SIGN == "both":
            words ^= tl.full((), -(1 << (BITS - 1)), words.dtype)
        else:
            # Shifted to the top, the offset's parity is the bit to flip. Ascend cannot select 64-bit words.
            words ^= (at + (1 if SIGN == "real" else 0)).to(words.dtype) << (BITS - 1)
    return words


@triton.jit
def load_unfilled(pointers: tl.tensor, mask: tl.tensor, OTHER: tl.constexpr) -> tl.tensor:
    """A load whose masked lanes may hold anything; where Triton takes no such hint, they hold OTHER.

    Ascend fills a partial tile before it loads. On CANN 9 that waits for all earlier stores, so nothing overlaps.
    """
    if CAN_SKIP_FILL:
        words = tl.load(pointers, mask, care_padding=False)
    else:
        words = tl.load(pointers, mask, OTHER)
    return words


@triton.jit
def load(pointer: tl.tensor, at: tl.tensor, mask: tl.tensor, SIGN: tl.constexpr) -> tl.tensor:
    return signed(load_unfilled(pointer + at, mask, None), at, SIGN)


@triton.jit
def store(pointer: tl.tensor, at: tl.tensor, words: tl.tensor, mask: tl.tensor, SIGN: tl.constexpr) -> None:
    tl.store(pointer + at, signed(words, at, SIGN), mask)


@triton.jit
def store_zeros(pointer: tl.tensor, at: tl.tensor, mask: tl.tensor, SIGN: tl.constexpr) -> None:
    store(pointer, at, tl.zeros(at.shape, pointer.dtype.element_ty), mask, SIGN)


@triton.jit
def fill_words(column: tl.tensor, BITS: tl.constexpr, WORDS: tl.constexpr, pointer: tl.tensor) -> tl.tensor:
    """The word of `pointer`'s type at each int32 `column`, where the WORDS words in BITS repeat."""
    words = _lowest_word(BITS, pointer)
    WIDTH: tl.constexpr = words.dtype.primitive_bitwidth
    for k in tl.static_range(1, WORDS):
        chosen = (((column ^ k) & (WORDS - 1)) - 1 >> 31).to(words.dtype)  # Ascend cannot select 64-bit words
        words = words ^ chosen & _lowest_word(BITS ^ BITS >> k * WIDTH, pointer)
    return words


@triton.jit
def _lowest_word(BITS: tl.constexpr, pointer: tl.tensor) -> tl.tensor:
    WIDTH: tl.constexpr = pointer.dtype.element_ty.primitive_bitwidth
    HALF: tl.constexpr = 1 << (WIDTH - 1)
    return tl.full((), (BITS + HALF) % (2 * HALF) - HALF, pointer.dtype.element_ty)
