"""The strided copy: the configs and block shape of a copy from x to y, and the move of one tile.

Axis k has `sizek`, `x_stridek` and `y_stridek`, innermost first. A tile spans axes 0 to 2. X_ALIGN divides x's offset,
its strides, and the size and shift of its contiguous axis; Y_ALIGN likewise for y. `layout` is "aligned" if both sides
move in vectors, "misaligned" for long runs that do not, and otherwise "short runs" or "strided". On Ascend it is
"transposed" if y is contiguous along axis 0 and x along axis 1, and "margin" for zeros in short runs.
"""

import math

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import (
    BUFFER_BLOCK,
    Arguments,
    buffer_elements,
    power_of_four,
    power_of_two,
    register_elements,
    snug_block,
    tile_shape,
    word_bytes,
)
from tilemove.triton_kernels.common.realign import most_runs, move_runs
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER, SECTOR
from tilemove.triton_kernels.common.tiles import (
    arange_along,
    as_index,
    first_of,
    indices,
    multiple,
    offset,
    outer_offsets,
    take_axis,
)
from tilemove.triton_kernels.common.tuning import Config
from tilemove.triton_kernels.common.words import load, store_zeros

CONFIGS = [
    Config(ASCEND, 65536, REALIGN=False),
    Config(ASCEND, 32768, REALIGN=False),
    Config(ASCEND, 16384, REALIGN=False),
    Config(GPU, 8192, warps=4, REALIGN=True),
    Config(GPU, 4096, warps=4, REALIGN=True),
    Config(GPU, 8192, warps=4, REALIGN=False),
    Config(GPU, 4096, warps=4, REALIGN=False),
    Config(GPU, 16384, warps=8, REALIGN=False),
    Config(GPU, 32768, warps=8, REALIGN=False),
    Config(INTERPRETER, 1 << 18, REALIGN=False),
]


def _transposing_shape(args: Arguments) -> list[int]:
    """The buffer holds the tile in both orders. The stored runs get the longer side, since short stores cost more."""
    word = word_bytes(args["y_ptr"])
    elements, least = args["TILE_BYTES"] // (2 * word), BUFFER_BLOCK // word
    grow = power_of_two if args["size_bucket"] else power_of_four
    columns = max(256 // word, elements // max(grow(args["size1"], elements), least))
    columns = min(max(grow(args["size0"], columns), least), columns, elements // least)
    rows = elements // columns
    if args["size_bucket"] and args["size2"] is not None:  # the outermost axis makes no new variant
        rows = max(power_of_two(args["size1"], rows), least)
    return [columns, rows, 1]


def _block_shape(args: Arguments) -> list[int]:
    target, word = args["TARGET"], word_bytes(args["y_ptr"])
    sizes = [max(size, 2) for size in (args["size0"], args["size1"], args["size2"]) if size is not None]
    # Where x and y are densest along different axes, a tile grows along both.
    shared = [0] if target.pads_buffer else sorted({0, *(_densest_axis(args, side, len(sizes)) for side in "xy")})
    if target.compiles and (len(sizes) - 1 not in shared or len(sizes) == 1):
        sizes[-1] = 1 << 30  # the outermost axis, usually the batch, takes the rest: its length makes no new variant
    if target.compiles and not args["size_bucket"]:
        # A small call is over in microseconds whatever its tiles, so a few shapes of them serve every size.
        coarse = 1 if args["layout"] == "aligned" else 3
        sizes[:coarse] = [next(block for block in (4, 32, 256, size) if size <= block) for size in sizes[:coarse]]
    if target.pads_buffer:
        elements = buffer_elements(args, word, sizes[0], args["x_stride0"] is None and args["y_stride0"] is None)
        if args.get("FILL_WORDS", 1) > 1:
            elements //= 32  # such a fill needs the offsets in the buffer too
        if args["layout"] == "margin":
            elements = min(elements, 32 * power_of_two(sizes[0]))  # each run is slow to store, so all cores take some
        blocks = tile_shape(elements, [power_of_two(size, elements) for size in sizes])
    else:
        elements = register_elements(args, word, args["REALIGN"] or args["layout"] == "aligned")
        shortest = 128 if args["layout"] == "strided" and sizes[0] > 256 else 1024 // word
        limits = [snug_block(sizes[0], shortest, elements)]
        room = elements // limits[0] if shared == [0] else elements
        for axis, size in enumerate(sizes[1:], 1):
            shortest = min(SECTOR // word, 16) if axis in shared else 4  # a dense axis is read in whole sectors
            limits.append(snug_block(size, 16 if room > 4 and size >= 64 else shortest, room))
        if args["REALIGN"]:
            elements = min(elements, limits[0] * most_runs(word))
        blocks = tile_shape(elements, limits, shared)
    if target.compiles:
        blocks[-1] *= max(elements // math.prod(blocks), 1)
    elif math.prod(blocks) < elements // 16:  # the interpreter pays for each program
        blocks[-1] = min(16 * blocks[-1], power_of_two(sizes[-1]))
    return [*blocks, 1, 1][:3]


def _densest_axis(args: Arguments, side: str, axes: int) -> int:
    strides = [1 if (stride := args[f"{side}_stride{axis}"]) is None else abs(stride) for axis in range(axes)]
    return min(range(axes), key=lambda axis: (strides[axis] == 0, strides[axis]))


def copy_tile(args: Arguments) -> dict[str, int]:
    """BLOCKk; ALIGNk, which divides `sizek`; whether the tile is TRANSPOSED; and whether a side's is FLAT."""
    transposed = args["layout"] == "transposed"
    blocks = _transposing_shape(args) if transposed else _block_shape(args)
    tile = {f"BLOCK{axis}": block for axis, block in enumerate(blocks)} | {"TRANSPOSED": transposed}
    for axis in range(2):
        dense_sides = [side for side in "XY" if args[f"{side.lower()}_stride{axis}"] is None]
        tile[f"ALIGN{axis}"] = max((args[f"{side}_ALIGN"] for side in dense_sides), default=1)
    for side in "XY":
        # Triton 3.6 lays threads along the outermost axis of a tile with no unit stride; a flat tile keeps our order.
        is_stepped = all(args[f"{side.lower()}_stride{axis}"] is not None for axis in range(2))
        tile[f"{side}_FLAT"] = is_stepped and not args["TARGET"].box_masks_only
    return tile


@triton.jit
def _flattened(tile: tl.tensor, FLAT: tl.constexpr) -> tl.tensor:
    if FLAT:
        tile = tl.reshape(tile, (tile.numel,))
    return tile


@triton.jit
def move_tile(
    x_ptr: tl.tensor, x_at: tl.tensor, y_ptr: tl.tensor, y_at: tl.tensor,
    length: tl.tensor, height: tl.tensor, x_stride0: tl.tensor, columns: tl.tensor, rows: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Copy the words at `x_at` to `y_at`, under the masks of axis 0 (`columns`) and of the other axes (`rows`).

    With REALIGN, the offsets are those of each row's first word, and a row has `length` words. If TRANSPOSED and x
    is strided, `x_at` is that of the first word alone, and there are `height` rows.
    """
    if TILE.value.REALIGN:
        ROWS: tl.constexpr = TILE.value.BLOCK1 * TILE.value.BLOCK2
        move_runs(x_ptr + x_at, y_ptr + y_at, tl.where(rows, length, 0), ROWS, TILE.value.BLOCK0)
    elif TILE.value.TRANSPOSED and x_stride0 is not None:
        along_x = tl.arange(0, TILE.value.BLOCK1)
        lines = x_ptr + x_at + arange_along(TILE.value.BLOCK0, 1).to(tl.int64) * x_stride0
        words = load(lines + along_x, first_of(length, TILE.value.BLOCK0, 1) & (along_x < height))
        tl.store(y_ptr + y_at, tl.trans(words), columns & rows)
    else:
        X_FLAT: tl.constexpr = TILE.value.X_FLAT
        Y_FLAT: tl.constexpr = TILE.value.Y_FLAT
        mask = columns & rows
        words = load(x_ptr + _flattened(x_at, X_FLAT), _flattened(mask, X_FLAT))
        if X_FLAT != Y_FLAT:
            words = tl.reshape(words, _flattened(y_at, Y_FLAT).shape)
        tl.store(y_ptr + _flattened(y_at, Y_FLAT), words, _flattened(mask, Y_FLAT))


@triton.jit
def copy_box(
    tile: tl.tensor, size0: tl.tensor, size1: tl.tensor, size2: tl.tensor, size3: tl.tensor, outer_size: tl.tensor,
    x_ptr: tl.tensor, x_offset: tl.tensor, x_stride0: tl.tensor, x_stride1: tl.tensor, x_stride2: tl.tensor,
    x_stride3: tl.tensor, x_outer_stride: tl.tensor,
    y_ptr: tl.tensor, y_offset: tl.tensor, y_stride0: tl.tensor, y_stride1: tl.tensor, y_stride2: tl.tensor,
    y_stride3: tl.tensor, y_outer_stride: tl.tensor, GROUP: tl.constexpr, TILE: tl.constexpr,
) -> None:
    """Copy one tile of a strided box, or zero it if there is no x. GROUP says which of MORE_AXES are the box's."""
    LOOPS: tl.constexpr = TILE.value.TARGET.loops_over_tiles
    X_ALIGN: tl.constexpr = TILE.value.X_ALIGN
    Y_ALIGN: tl.constexpr = TILE.value.Y_ALIGN
    rest = as_index(tile, TILE.value.WIDE)
    rest, start0, length, mask0 = take_axis(rest, size0, TILE.value.BLOCK0, 0, size1 is None, TILE.value.ALIGN0, LOOPS)
    rest, start1, height, mask1 = take_axis(rest, size1, TILE.value.BLOCK1, 1, size2 is None, TILE.value.ALIGN1, LOOPS)
    LAST: tl.constexpr = size3 is None and outer_size is None
    rest, start2, _, mask2 = take_axis(rest, size2, TILE.value.BLOCK2, 2, LAST, 1, LOOPS)
    rest, i3, _, _ = take_axis(rest, size3, 1, 3, outer_size is None, 1, LOOPS)
    i0 = indices(start0, 1 if TILE.value.REALIGN else TILE.value.BLOCK0, 0)
    i1, i2 = indices(start1, TILE.value.BLOCK1, 1), indices(start2, TILE.value.BLOCK2, 2)

    _, x_at, y_at = outer_offsets(rest, outer_size, x_outer_stride, y_outer_stride, TILE, X_ALIGN, Y_ALIGN, GROUP)
    x_at += multiple(x_offset, X_ALIGN) + offset(i3, x_stride3, X_ALIGN)
    y_at += multiple(y_offset, Y_ALIGN) + offset(i3, y_stride3, Y_ALIGN)
    y_at = y_at + offset(i0, y_stride0, Y_ALIGN) + offset(i1, y_stride1, Y_ALIGN) + offset(i2, y_stride2, Y_ALIGN)
    if TILE.value.TRANSPOSED and x_stride0 is not None:
        i0, i1 = start0, start1
    x_at = x_at + offset(i0, x_stride0, X_ALIGN) + offset(i1, x_stride1, X_ALIGN) + offset(i2, x_stride2, X_ALIGN)

    if x_ptr is None:
        store_zeros(y_ptr + y_at, mask0 & mask1 & mask2)
    else:
        move_tile(x_ptr, x_at, y_ptr, y_at, length, height, x_stride0, mask0, mask1 & mask2, TILE)
