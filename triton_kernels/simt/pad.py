"""The kernel of `pad`, of a `roll` with a fill, and of the zeros in a slice's gradient."""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.tiles import CONFIGS, load_tile, once_per_row, own_tile, store_tile, suited_tile
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@triton.jit
def _padded_offsets(number: tl.tensor, axes: tl.tuple) -> tuple:
    """Return where the `number`-th element of `axes` lies in x and in y, and whether x has it."""
    x, y, inside = 0, 0, True
    for k in tl.static_range(len(axes)):
        size, start, kept, x_stride, y_stride = axes[k]
        index = number if k == len(axes) - 1 else number % size
        inside = (index >= start) & (index - start < kept) & inside
        number, x, y = number // size, x + (index - start) * x_stride, y + index * y_stride
    return x, y, inside


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def pad_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor, height: tl.tensor, width: tl.tensor,
    row_axes: tl.tuple, column_axes: tl.tuple, fill: tl.tensor,
    INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    TRANSPOSED: tl.constexpr = False, size_class: tl.tensor = 1,
) -> None:
    """y[i] = x[i - start] where that is in [0, kept) along every axis, and otherwise the word `fill`.

    An axis is `(size, start, kept, x stride, y stride)`. With no x, all is `fill`.
    """
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)[:, None]
    x_row, y_row, has_row = _padded_offsets(row, row_axes)
    if len(row_axes) > 1:
        x_row, y_row = once_per_row(x_row, WORDS), once_per_row(y_row, WORDS)
        has_row = once_per_row(has_row.to(tl.int32), WORDS) != 0
    x_column, y_column, has_column = _padded_offsets(column, column_axes)
    mask = (row < height) & (column < width)
    filling = tl.cast(fill, y_ptr.dtype.element_ty)
    if x_ptr is None:
        words = tl.full((ROWS, COLUMNS), filling, filling.dtype)
    else:
        sources = x_ptr + ((x_offset + x_row + x_column) * WORDS + word)
        words = load_tile(sources, mask & has_row & has_column, filling, WORDS, TRANSPOSED)
    store_tile(y_ptr + ((y_offset + y_row + y_column) * WORDS + word), words, mask, WORDS)
