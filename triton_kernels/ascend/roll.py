"""The kernel of `roll`, `fftshift` and `ifftshift`, for runs that are long enough to move as boxes.

A transposed x takes `transpose_kernel`, and short or stepped runs take `shuffle_kernel`. With no axes named, a strided
x takes `flat_roll_kernel`.
"""

import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    BOX_CONFIGS,
    count_outer,
    count_tiles,
    load_box,
    own_share,
    store_box,
    suited_box,
    take_index,
    take_more,
    take_tile,
)
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@autotune(BOX_CONFIGS, **closest_to(suited_box))
@jit
def roll_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor, width: tl.tensor, shift0: tl.tensor,
    height: tl.tensor, shift1: tl.tensor, x_stride1: tl.tensor, y_stride1: tl.tensor,
    size2: tl.tensor, shift2: tl.tensor, x_stride2: tl.tensor, y_stride2: tl.tensor,
    size3: tl.tensor, shift3: tl.tensor, x_stride3: tl.tensor, y_stride3: tl.tensor,
    MORE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """y[..., j, i] = x[..., (j - shift1) % height, (i - shift0) % width], for shifts in [0, size).

    Tiles end at the wraps, so each is a box on both sides. A tile's rows hold COLUMNS bytes.
    """
    WIDTH: tl.constexpr = COLUMNS * 8 // y_ptr.dtype.element_ty.primitive_bitwidth
    matrices = count_outer(size3, MORE) * size2
    first, stop = own_share(count_tiles(width, shift0, WIDTH) * count_tiles(height, shift1, ROWS) * matrices)
    for tile in range(first, stop):
        rest, x_column, y_column, columns = take_tile(tile, width, shift0, WIDTH)
        rest, x_row, y_row, rows = take_tile(rest, height, shift1, ROWS)
        x, y = x_offset + x_row * x_stride1 + x_column, y_offset + y_row * y_stride1 + y_column
        rest, x, y = take_index(rest, x, y, size2, shift2, x_stride2, y_stride2)
        rest, x, y = take_more(rest, x, y, MORE)
        _, x, y = take_index(rest, x, y, size3, shift3, x_stride3, y_stride3)
        store_box(y_ptr + y, y_stride1, rows, columns, load_box(x_ptr + x, x_stride1, rows, columns, ROWS, WIDTH))
