"""The kernel of `roll`, `fftshift` and `ifftshift`.

Three kinds of roll take another: `pad.py` with a fill, `roll_rows.py` with a tensor of shifts or offsets, and
`flat_roll.py` with no axes named, where x is strided.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.tiles import CONFIGS, load_tile, once_per_row, own_tile, store_tile, suited_tile
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@triton.jit
def _rolled_offsets(number: tl.tensor, axes: tl.tuple) -> tuple:
    """Return where the `number`-th element of `axes` lies in y, and where it comes from in x."""
    x, y = 0, 0
    for k in tl.static_range(len(axes)):
        size, shift, x_stride, y_stride = axes[k]
        index = number if k == len(axes) - 1 else number % size
        source = tl.where(index < shift, index - shift + size, index - shift)
        number, x, y = number // size, x + source * x_stride, y + index * y_stride
    return x, y


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def roll_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor, height: tl.tensor, width: tl.tensor,
    row_axes: tl.tuple, column_axes: tl.tuple,
    INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    TRANSPOSED: tl.constexpr = False, size_class: tl.tensor = 1,
) -> None:
    """y[i] = x[(i - shift) % size] along every axis, for `height` rows of `width` elements.

    An axis is `(size, shift, x stride, y stride)`, with its shift in [0, size). TRANSPOSED says that x is contiguous
    down the rows.
    """
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)[:, None]
    x_row, y_row = _rolled_offsets(row, row_axes)
    if len(row_axes) > 1:  # the threads share the divisions
        x_row, y_row = once_per_row(x_row, WORDS), once_per_row(y_row, WORDS)
    x_column, y_column = _rolled_offsets(column, column_axes)
    mask = (row < height) & (column < width)
    words = load_tile(x_ptr + ((x_offset + x_row + x_column) * WORDS + word), mask, None, WORDS, TRANSPOSED)
    # The same mask in other words, or ptxas would hold it in registers while a transposed tile is turned.
    mask = (height - row > 0) & (column < width)
    store_tile(y_ptr + ((y_offset + y_row + y_column) * WORDS + word), words, mask, WORDS)
