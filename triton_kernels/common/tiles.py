"""Which tile is mine: from a program id to indices, masks and offsets.

A kernel numbers its tiles in a mixed radix, innermost axis first, and each helper takes one digit off the number.
An argument that is `None` is compiled out. WIDE selects 64-bit offsets.
"""

import triton
import triton.language as tl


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
def even_share(tile: tl.tensor, tiles: tl.tensor, count: tl.tensor) -> tuple:
    """The first and the number of a tile's share of an int32 `count`."""
    first = (tl.cast(tile, tl.int64) * count // tiles).to(tl.int32)
    return first, (tl.cast(tile + 1, tl.int64) * count // tiles).to(tl.int32) - first


@triton.jit
def as_index(value: tl.tensor, WIDE: tl.constexpr) -> tl.tensor:
    if WIDE:
        index = tl.cast(value, tl.int64)
    else:
        index = tl.cast(value, tl.int32)
    return index


@triton.jit
def multiple(value: tl.tensor, OF: tl.constexpr) -> tl.tensor:
    """`value`, which the host found to be a multiple of the power of two OF, in a form that tells the compiler."""
    if OF > 1:
        value = (value & -OF) // OF * OF  # one instruction: the mask makes the division exact
    return value


@triton.jit
def tiles_along(size: tl.tensor, BLOCK: tl.constexpr) -> tl.tensor:
    """`cdiv` by a power of two, with no overflow."""
    if BLOCK > 1:
        size = ((size - 1) & -BLOCK) // BLOCK + 1
    return size


@triton.jit
def div_mod(number: tl.tensor, radix: tl.tensor, LAST: tl.constexpr = False) -> tuple:
    """`divmod(number, radix)`. The LAST digit needs no division."""
    if LAST:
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
def arange_along(BLOCK: tl.constexpr, DIM: tl.constexpr) -> tl.tensor:
    return along(tl.arange(0, BLOCK), DIM)


@triton.jit
def indices(start: tl.tensor, BLOCK: tl.constexpr, DIM: tl.constexpr) -> tl.tensor:
    """BLOCK indices from `start`. A single one stays a scalar, and so adds no dimension to the tile."""
    if BLOCK > 1:
        start += arange_along(BLOCK, DIM)
    return start


@triton.jit
def tile_axis(
    number: tl.tensor, size: tl.tensor, BLOCK: tl.constexpr, DIM: tl.constexpr, EVEN: tl.constexpr = False
) -> tuple:
    """The start, length and box mask of tile `number` along an axis of `size`.

    EVEN keeps the number of tiles but makes them equally long, so that cores which loop over them get equal work.
    """
    if EVEN and BLOCK > 1:
        GRANULE: tl.constexpr = (BLOCK + 31) // 32  # keeps the starts aligned
        step = tiles_along((size - 1) // tl.maximum(tiles_along(size, BLOCK), 1) + 1, GRANULE) * GRANULE
        start = number * step
        length = tl.maximum(tl.minimum(size - start, step), 0).to(tl.int32)
    else:
        start = number * BLOCK
        length = tl.minimum(size - start, BLOCK).to(tl.int32)
    if BLOCK > 1:
        mask = arange_along(BLOCK, DIM) < length
    else:
        mask = True
    return start, length, mask


@triton.jit
def first_of(count: tl.tensor, BLOCK: tl.constexpr, DIM: tl.constexpr) -> tl.tensor:
    """The box mask of the first `count` indices along dimension DIM."""
    _, _, mask = tile_axis(0, count, BLOCK, DIM)
    return mask


@triton.jit
def take_axis(
    rest: tl.tensor, size: tl.tensor, BLOCK: tl.constexpr, DIM: tl.constexpr,
    LAST: tl.constexpr, ALIGN: tl.constexpr, EVEN: tl.constexpr,
) -> tuple:
    """Take an axis off the tile number `rest`; gives what remains, then as `tile_axis`. ALIGN divides `size`."""
    if size is None:
        start, length, mask = rest * 0, 1, True
    else:
        size = multiple(size, ALIGN)
        rest, number = div_mod(rest, tiles_along(size, BLOCK), LAST)
        start, length, mask = tile_axis(number, size, BLOCK, DIM, EVEN)
    return rest, start, length, mask


@triton.jit
def take_part(
    rest: tl.tensor, size: tl.tensor, start: tl.tensor, kept: tl.tensor, block: tl.tensor, LAST: tl.constexpr
) -> tuple:
    """Take a padded axis off `rest`, where the `kept` indices from `start` and the two margins share no tile.

    Gives what remains, whether the tile is in the kept part, its number in its part, and that part's start and length.
    """
    before = (start + block - 1) // block
    through = before + (kept + block - 1) // block
    rest, number = div_mod(rest, through + (size - start - kept + block - 1) // block, LAST)
    early, late = number < before, number >= through
    inside = (number >= before) & (number < through)
    first = tl.where(early, 0, tl.where(late, start + kept, start))
    length = tl.where(early, start, tl.where(late, size - first, kept))
    number -= tl.where(early, 0, tl.where(late, through, before))
    return rest, inside, number, first, length


@triton.jit
def offset(index: tl.tensor, stride: tl.tensor, ALIGN: tl.constexpr = 1) -> tl.tensor:
    """`index * stride`, where ALIGN divides the stride. A UNIT_STRIDE is None, so that the compiler knows it."""
    if stride is not None:
        index = index * multiple(stride, ALIGN)
    return index


@triton.jit
def take_sample(number: tl.tensor, each: tl.tensor, batch: tl.tensor) -> tuple:
    """The batch index, and `number` within that sample, where a sample has `each`. Without a batch, `batch` is None."""
    if batch is None:
        sample = number * 0
    else:
        sample, number = div_mod(number, each)
    return tl.cast(sample, tl.int64), number


@triton.jit
def packed_axis(AXIS: tl.constexpr, TILE: tl.constexpr) -> tuple:
    """The (size, x stride, y stride, shift) of one of the `MORE_AXES % 256` axes that `pack_axes` compiled in."""
    FIELDS: tl.constexpr = TILE.value.MORE_AXES >> (8 + 320 * AXIS)
    WIDE: tl.constexpr = TILE.value.WIDE
    return _field(FIELDS, WIDE), _field(FIELDS >> 64, WIDE), _field(FIELDS >> 128, WIDE), _field(FIELDS >> 192, WIDE)


@triton.jit
def packed_kept(AXIS: tl.constexpr, TILE: tl.constexpr) -> tl.tensor:
    """x's size along such an axis."""
    return _field(TILE.value.MORE_AXES >> (8 + 320 * AXIS + 256), TILE.value.WIDE)


@triton.jit
def _field(FIELDS: tl.constexpr, WIDE: tl.constexpr) -> tl.tensor:
    return as_index(tl.full((), FIELDS % (1 << 64) - (1 << 63), tl.int64), WIDE)


@triton.jit
def outer_offsets(
    rest: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    TILE: tl.constexpr, X_ALIGN: tl.constexpr = 1, Y_ALIGN: tl.constexpr = 1, GROUP: tl.constexpr = 0,
) -> tuple:
    """Take the compiled-in axes and then the outermost off `rest`; gives what remains, and the offsets in x and y."""
    x_at, y_at = rest * 0, rest * 0
    for axis in tl.static_range(TILE.value.MORE_AXES % 256):
        size, x_stride, y_stride, _ = packed_axis(GROUP * (TILE.value.MORE_AXES % 256) + axis, TILE)
        rest, index = div_mod(rest, size)
        x_at, y_at = x_at + offset(index, x_stride, X_ALIGN), y_at + offset(index, y_stride, Y_ALIGN)
    if outer_size is not None:
        rest, outer = div_mod(rest, outer_size)
        x_at, y_at = x_at + offset(outer, x_outer_stride, X_ALIGN), y_at + offset(outer, y_outer_stride, Y_ALIGN)
    return rest, x_at, y_at
