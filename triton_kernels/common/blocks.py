"""Host arithmetic for block shapes, for the kernels' heuristics. It does not need Triton."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

Arguments = Mapping[str, Any]

# Ascend's unified buffer pads each row of a tile, and each strided element, to this many bytes.
BUFFER_BLOCK = 32
# A GPU thread needs a register and an address for each access that is not vectorised.
NARROW_ELEMENTS_PER_WARP = 32 * 16
# Shorter runs are not worth realigning: they are mostly edges, and would load over a tenth of their bytes twice.
SHORTEST_RUN = 192
# On Ascend: the entries of an index tensor that are loaded at a time; and the rows that can be loaded one by one in the
# time that it takes to gather from one more span.
INDEX_SPAN, ROWS_FOR_A_SPAN = 2048, 32
# A compiled-in axis is a size, two strides, a shift and x's size, of 64 bits each. The count of such axes comes first.
COUNT_BITS, FIELD_BITS, AXIS_BITS = 8, 64, 320
# The names of the pieces that one launch joins, in the kernel's arguments.
PIECES = "abcdefgh"


def word_bytes(pointer: Any) -> int:
    """Of a tensor, or of one that `triton.reinterpret` gave another type."""
    return pointer.dtype.itemsize if hasattr(pointer, "storage_offset") else pointer.dtype.primitive_bitwidth // 8


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two(n: int, most: int | None = None) -> int:
    """The smallest power of two that is at least `n`, or the power of two `most` if that is smaller."""
    return most if most and 2 * n > most else 1 << max(n - 1, 0).bit_length()


def power_of_four(n: int, most: int) -> int:
    """A block for a small call. That is over in microseconds whatever its tiles, so a few shapes serve every size."""
    block = 1
    while block < most and block < n:
        block *= 4
    return block


def reciprocal(divisor: int) -> int:
    """A multiplier and, in the low five bits, a shift, with which `on_chip.quotient` divides exactly."""
    shift = 15 + (divisor - 1).bit_length()
    return cdiv(1 << shift, divisor) << 5 | shift


def snug_block(size: int, shortest: int, longest: int) -> int:
    """The longest power-of-two block, from `shortest` to `longest`, that pads an axis by at most an eighth.

    It asks no more of `size` than decides the block, so that a plan serves all the sizes that get the same one.
    """
    block = 1
    while block < longest and (size > block if block < shortest else -size % (2 * block) <= size // 8):
        block *= 2
    return block


def tile_shape(elements: int, limits: Sequence[int], shared: Sequence[int] = (0,)) -> list[int]:
    """Deal `elements` out to axes, innermost first, up to `limits`; the `shared` axes grow first, and together."""
    blocks = [1] * len(limits)
    for group in (shared, *([axis] for axis in range(len(limits)))):
        while math.prod(blocks) < elements and (growing := [axis for axis in group if blocks[axis] < limits[axis]]):
            blocks[min(growing, key=blocks.__getitem__)] *= 2
    return blocks


def register_elements(args: Arguments, word: int, vectorised: bool) -> int:
    """Words in a tile of TILE_BYTES, or fewer if threads must move them one by one."""
    elements = args["TILE_BYTES"] // word
    if args["TARGET"].has_warps and not vectorised:
        return min(elements, args["num_warps"] * NARROW_ELEMENTS_PER_WARP)
    return elements


def buffer_elements(args: Arguments, word: int, row: int, contiguous: bool) -> int:
    """Words in a tile of TILE_BYTES with rows of `row` words, once the buffer's padding is paid for."""
    padded_word = max(word, BUFFER_BLOCK // power_of_two(row, BUFFER_BLOCK)) if contiguous else BUFFER_BLOCK
    return args["TILE_BYTES"] // padded_word


def pack_axes(*groups: Sequence[Sequence[int]]) -> int:
    """Axes for which a kernel has no arguments, as its one constant MORE_AXES: Triton-Ascend takes no tuples.

    Several groups, of equally many, follow one another.
    """
    return len(groups[0]) + sum(
        int(field) + (1 << FIELD_BITS - 1) << COUNT_BITS + AXIS_BITS * number + FIELD_BITS * k
        for number, axis in enumerate(itertools.chain(*groups)) for k, field in enumerate(axis)
    )


def outer_tiles(args: Arguments) -> int:
    """The product of the sizes of MORE_AXES and of the outermost axis."""
    count, axes = args["MORE_AXES"] % (1 << COUNT_BITS), args["MORE_AXES"] >> COUNT_BITS
    sizes = [(axes >> AXIS_BITS * axis) % (1 << FIELD_BITS - 1) for axis in range(count)]
    return math.prod(sizes) * (args["outer_size"] or 1)


def padded_tiles(size: int, start: int, kept: int, block: int) -> int:
    """Those of `take_part`."""
    return cdiv(start, block) + cdiv(kept, block) + cdiv(size - start - kept, block)


def even_tiles(count: int, block: int, cores: int) -> int:
    """Tiles of at most `block`, equally many for each core, however few the `count`."""
    return min(count, cores * cdiv(count, cores * block))


def chunks_per_sample(cores: int, batch: int) -> int:
    """The fewest that leave the cores under a tenth idle. Each chunk reads its sample's counts again."""
    return cores if batch == 1 else next(k for k in range(1, cores + 1) if 10 * (-batch * k % cores) <= batch * k)
