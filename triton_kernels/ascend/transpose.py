"""The copy or roll of a tensor that is contiguous along axis 1 in x, and along axis 0 in y."""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    BOX_CONFIGS,
    count_outer,
    count_tiles,
    load,
    load_box,
    own_share,
    store_box,
    suited_row,
    take_index,
    take_more,
    take_tile,
    tiles_of,
)
from tilemove.triton_kernels.sizes import power_of_two, word_bytes
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit

# The buffer holds each tile in both orders, and neither side may be under 32 bytes.
TURNED_CONFIGS = tiles_of(32768, [1024, 512, 256, 128, 64, 32]) + tiles_of(16384, [512, 256, 128])
# For a kernel that turns only some tiles. Each length of row has three that fit when turned, for the tuner to time.
EITHER_CONFIGS = [
    *BOX_CONFIGS, *tiles_of(16384, [1024, 512, 256, 128, 64, 32]), *tiles_of(8192, [1024, 512, 256, 128, 32]),
]


def suited_turned(args: Arguments) -> dict[str, int]:
    """The stored runs get the longer side, since short stores cost more than short loads. Idle rows are turned too."""
    rows = max(power_of_two(args["height"], 1024), 32) if args["size_class"] else 1024
    columns = suited_row(args["width"] * word_bytes(args["y_ptr"]), args["size_class"], 32768 // min(rows, 128))
    return {"COLUMNS": columns, "ROWS": min(rows, 32768 // columns)}


@triton.jit
def take_even_tile(number: tl.tensor, size: tl.tensor, shift: tl.tensor, BLOCK: tl.constexpr) -> tuple:
    """As `take_tile`, but a short last tile gets half of the one before it, since short runs are slow."""
    HALF: tl.constexpr = BLOCK // 2
    rest, x, y, length = take_tile(number, size, shift, BLOCK)
    first, left = tl.where(y < shift, 0, shift), tl.where(y < shift, shift, size) - y
    given = tl.where((left > BLOCK) & (left < BLOCK + HALF), HALF, 0)
    taken = tl.where((left < HALF) & (y > first), HALF, 0)
    return rest, x - taken, y - taken, length - given + taken


@triton.jit
def load_either(
    pointer: tl.tensor, step: tl.tensor, stride: tl.tensor, height: tl.tensor, width: tl.tensor, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """As `load_box`. Given a `step` along each row, the words are contiguous down the rows, and the box is turned."""
    if step is None:
        words = load_box(pointer, stride, height, width, ROWS, COLUMNS)
    elif pointer.dtype.element_ty != tl.int64:
        words = tl.trans(load_box(pointer, step, width, height, COLUMNS, ROWS))
    else:  # the vector unit turns no words of 8 bytes, so the load does
        row, column = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
        words = load(pointer + row + column.to(tl.int64) * step, (row < height) & (column < width))
    return words


@autotune(TURNED_CONFIGS, **closest_to(suited_turned))
@jit
def transpose_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor, width: tl.tensor, shift0: tl.tensor,
    x_stride0: tl.tensor,
    height: tl.tensor, shift1: tl.tensor, y_stride1: tl.tensor,
    size2: tl.tensor, shift2: tl.tensor, x_stride2: tl.tensor, y_stride2: tl.tensor,
    size3: tl.tensor, shift3: tl.tensor, x_stride3: tl.tensor, y_stride3: tl.tensor,
    MORE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """As `roll_kernel`, for words of up to four bytes. Each tile is loaded in x's order, and turned on chip."""
    WIDTH: tl.constexpr = COLUMNS * 8 // y_ptr.dtype.element_ty.primitive_bitwidth
    matrices = count_outer(size3, MORE) * size2
    first, stop = own_share(count_tiles(width, shift0, WIDTH) * count_tiles(height, shift1, ROWS) * matrices)
    for tile in range(first, stop):
        rest, x_column, y_column, columns = take_even_tile(tile, width, shift0, WIDTH)
        rest, x_row, y_row, rows = take_even_tile(rest, height, shift1, ROWS)
        x, y = x_offset + x_row + x_column * x_stride0, y_offset + y_row * y_stride1 + y_column
        rest, x, y = take_index(rest, x, y, size2, shift2, x_stride2, y_stride2)
        rest, x, y = take_more(rest, x, y, MORE)
        _, x, y = take_index(rest, x, y, size3, shift3, x_stride3, y_stride3)
        words = load_box(x_ptr + x, x_stride0, columns, rows, WIDTH, ROWS)
        store_box(y_ptr + y, y_stride1, rows, columns, tl.trans(words))
