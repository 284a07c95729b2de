"""Loads and stores of words: the integers that carry an element's bits."""

import inspect

import triton
import triton.language as tl

# Only Triton-Ascend 3.2 has this keyword.
CAN_SKIP_FILL = tl.constexpr("care_padding" in inspect.signature(tl.load).parameters)


@triton.jit
def load(pointers: tl.tensor, mask: tl.tensor, OTHER: tl.constexpr = None) -> tl.tensor:
    """A load whose masked elements may hold anything; where Triton takes no such hint, they hold OTHER.

    Ascend fills a partial tile before it loads. On CANN 9 that waits for all earlier stores, so nothing overlaps.
    """
    if CAN_SKIP_FILL:
        words = tl.load(pointers, mask, care_padding=False)
    else:
        words = tl.load(pointers, mask, OTHER)
    return words


@triton.jit
def store_zeros(pointers: tl.tensor, mask: tl.tensor) -> None:
    tl.store(pointers, tl.zeros(pointers.shape, pointers.dtype.element_ty), mask)


@triton.jit
def fill_words(column: tl.tensor, pointer: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """The word of `pointer`'s type at each int32 `column`, where the FILL_WORDS words in FILL repeat."""
    BITS: tl.constexpr = TILE.value.FILL
    WORDS: tl.constexpr = TILE.value.FILL_WORDS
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
