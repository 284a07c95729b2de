"""The kernel of `slice_v3`, `strided_slice` and `copy`, for runs that are long enough to move as boxes.

A transposed x takes `transpose_kernel`, and short, stepped or reversed runs take `shuffle_kernel`.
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
def slice_v3_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor, width: tl.tensor,
    height: tl.tensor, x_stride1: tl.tensor, y_stride1: tl.tensor,
    size2: tl.tensor, x_stride2: tl.tensor, y_stride2: tl.tensor,
    size3: tl.tensor, x_stride3: tl.tensor, y_stride3: tl.tensor,
    MORE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """Copy matrices of `height` rows of `width` adjacent words, one for each index along the other axes.

    A slice's starts and steps are in x's offset and strides, which may be negative. A tile's rows hold COLUMNS bytes.
    """
    WIDTH: tl.constexpr = COLUMNS * 8 // y_ptr.dtype.element_ty.primitive_bitwidth
    matrices = count_outer(size3, MORE) * size2
    first, stop = own_share(count_tiles(width, 0, WIDTH) * count_tiles(height, 0, ROWS) * matrices)
    for tile in range(first, stop):
        rest, column, _, columns = take_tile(tile, width, 0, WIDTH)
        rest, row, _, rows = take_tile(rest, height, 0, ROWS)
        x, y = x_offset + row * x_stride1 + column, y_offset + row * y_stride1 + column
        rest, x, y = take_index(rest, x, y, size2, 0, x_stride2, y_stride2)
        rest, x, y = take_more(rest, x, y, MORE)
        _, x, y = take_index(rest, x, y, size3, 0, x_stride3, y_stride3)
        store_box(y_ptr + y, y_stride1, rows, columns, load_box(x_ptr + x, x_stride1, rows, columns, ROWS, WIDTH))
