"""The kernel of `slice_v3`, `strided_slice` and `copy`."""

import triton.language as tl

from tilemove.triton_kernels.simt.tiles import (
    CONFIGS,
    load_tile,
    offsets,
    own_tile,
    row_offsets,
    store_tile,
    suited_tile,
)
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def slice_v3_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor, height: tl.tensor, width: tl.tensor,
    row_axes: tl.tuple, column_axes: tl.tuple,
    INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    TRANSPOSED: tl.constexpr = False, size_class: tl.tensor = 1,
) -> None:
    """y[y_offset + i . y strides] = x[x_offset + i . x strides], for `height` rows of `width` elements.

    A slice's starts and steps are in x's offset and strides, which may be negative. TRANSPOSED says that x is
    contiguous down the rows.
    """
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)[:, None]
    x_row, y_row = row_offsets(row, row_axes, WORDS)
    x_column, y_column = offsets(column, column_axes)
    mask = (row < height) & (column < width)
    words = load_tile(x_ptr + ((x_offset + x_row + x_column) * WORDS + word), mask, None, WORDS, TRANSPOSED)
    store_tile(y_ptr + ((y_offset + y_row + y_column) * WORDS + word), words, mask, WORDS)
