"""Device helpers that every kernel shares: tile numbers, axes, and signed loads and stores.

Three conventions run through the kernels. An argument that is `None` is compiled out: a `None` stride is 1,
a `None` size is an absent axis. `BOX` selects the only form of access that Ascend bounds correctly, a scalar
base plus lanes with `lane < count` masks. `WIDE` selects 64-bit offsets.
"""

import inspect

import triton
import triton.language as tl

# Only Triton-Ascend 3.2 has this keyword.
CAN_SKIP_FILL = tl.constexpr("care_padding" in inspect.signature(tl.load).parameters)


@triton.jit
def as_index(value: tl.tensor, WIDE: tl.constexpr) -> tl.tensor:
    if WIDE:
        index = tl.cast(value, tl.int64)
    else:
        index = tl.cast(value, tl.int32)
    return index


@triton.jit
def own_tiles(tiles: tl.tensor, SEVERAL: tl.constexpr) -> tuple:
    """The range of this program's tiles. A GPU program has one: a real loop costs it many more registers."""
    program = tl.program_id(0)
    if SEVERAL:
        # A run of tiles: dealing them in turn would give one core all the ragged ones.
        first = program.to(tl.int64) * tiles // tl.num_programs(0)
        stop = (program + 1).to(tl.int64) * tiles // tl.num_programs(0)
    else:
        first, stop = program, program + 1
    return first, stop


@triton.jit
def peel(number: tl.tensor, radix: tl.tensor) -> tuple:
    """`divmod(number, radix)`; with no radix, the whole number is the remainder."""
    if radix is None:
        rest, digit = number * 0, number
    else:
        rest = number // radix
        digit = number - rest * radix  # Ascend documents int64 `%` only up to 2**24
    return rest, digit


@triton.jit
def along(vector: tl.tensor, DIM: tl.constexpr) -> tl.tensor:
    """`vector` laid along tile dimension DIM, counted from the innermost."""
    for _ in tl.static_range(DIM):
        vector = tl.expand_dims(vector, -1)
    return vector


@triton.jit
def lanes(BLOCK: tl.constexpr, DIM: tl.constexpr) -> tl.tensor:
    return along(tl.arange(0, BLOCK), DIM)


@triton.jit
def multiple(value: tl.tensor, OF: tl.constexpr) -> tl.tensor:
    """`value`, which the host found to be a multiple of OF, in a form from which the compiler can see it."""
    if OF > 1:
        value = value // OF * OF
    return value


@triton.jit
def offset(index: tl.tensor, stride: tl.tensor, ALIGN: tl.constexpr) -> tl.tensor:
    if stride is not None:
        index = index * multiple(stride, ALIGN)
    return index


@triton.jit
def wrap(index: tl.tensor, size: tl.tensor, shift: tl.tensor) -> tuple:
    """`(index - shift) % size` for a shift in [0, size], and whether it wrapped."""
    wrapped = index < shift
    return index - shift + wrapped.to(tl.int32) * size, wrapped.to(tl.int32)


@triton.jit
def outer_axis(
    rest: tl.tensor, x_at: tl.tensor, y_at: tl.tensor, size: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    X_ALIGN: tl.constexpr, Y_ALIGN: tl.constexpr,
) -> tuple:
    """Take one axis outside the tile off the tile number `rest`, and add its offsets."""
    if size is not None:
        rest, index = peel(rest, size)
        x_at += offset(index, x_stride, X_ALIGN)
        y_at += offset(index, y_stride, Y_ALIGN)
    return rest, x_at, y_at


@triton.jit
def further_axis(FURTHER: tl.constexpr, AXIS: tl.constexpr, WIDE: tl.constexpr) -> tuple:
    """The (size, x stride, y stride, shift) of an axis that `pack_axes` compiled in."""
    FIELDS: tl.constexpr = FURTHER >> (256 * AXIS)
    return _field(FIELDS, WIDE), _field(FIELDS >> 64, WIDE), _field(FIELDS >> 128, WIDE), _field(FIELDS >> 192, WIDE)


@triton.jit
def _field(FIELDS: tl.constexpr, WIDE: tl.constexpr) -> tl.tensor:
    return as_index(tl.full((), FIELDS % (1 << 64) - (1 << 63), tl.int64), WIDE)


@triton.jit
def outer_offsets(
    rest: tl.tensor, size: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    FURTHER: tl.constexpr, FURTHER_AXES: tl.constexpr, X_ALIGN: tl.constexpr, Y_ALIGN: tl.constexpr, WIDE: tl.constexpr,
) -> tuple:
    """Take all the axes outside the tile off `rest`: the compiled-in ones, then the outermost."""
    x_at, y_at = rest * 0, rest * 0
    for axis in tl.static_range(FURTHER_AXES):
        inner_size, inner_x, inner_y, _ = further_axis(FURTHER, axis, WIDE)
        rest, x_at, y_at = outer_axis(rest, x_at, y_at, inner_size, inner_x, inner_y, X_ALIGN, Y_ALIGN)
    return outer_axis(rest, x_at, y_at, size, x_stride, y_stride, X_ALIGN, Y_ALIGN)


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
