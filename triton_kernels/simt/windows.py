"""The kernels of `window_partition` and `window_merge`. A row is one pixel's channels, and y's rows are in order.

`image_axes` has `(size, shift, x stride)` for each axis of the image, innermost first, and WINDOW its window. A shift
is less than its axis's size once that is padded to whole windows.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.rows import CONFIGS, copy_rows, suited_tile
from tilemove.triton_kernels.simt.tiles import own_tile
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@triton.jit
def _rolled(index: tl.tensor, shift: tl.tensor, padded: tl.tensor) -> tl.tensor:
    return tl.where(index + shift < padded, index + shift, index + shift - padded)


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def window_partition_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, rows: tl.tensor, image_axes: tl.tuple, x_batch_stride: tl.tensor,
    y_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple,
    WINDOW: tl.constexpr, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DOWN: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """Pixel i of window k is pixel `k * WINDOW + i + shift` of the padded image x, on each axis."""
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)
    window = row
    for k in tl.static_range(len(image_axes)):
        window //= WINDOW[k]
    pixel, x_row, inside = row, 0, True
    for k in tl.static_range(len(image_axes)):
        size, shift, x_stride = image_axes[k]
        windows = tl.cdiv(size, WINDOW[k])
        index = _rolled(window % windows * WINDOW[k] + pixel % WINDOW[k], shift, windows * WINDOW[k])
        window, pixel = window // windows, pixel // WINDOW[k]
        x_row, inside = x_row + index * x_stride, (index < size) & inside
    copy_rows(
        x_ptr, x_row + window * x_batch_stride, inside, y_ptr, row * y_stride, row < rows,
        column, word, width, column_axes, 0, WORDS, DOWN,
    )


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def window_merge_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, rows: tl.tensor, image_axes: tl.tuple, x_batch_stride: tl.tensor,
    y_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple,
    WINDOW: tl.constexpr, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DOWN: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """Pixel j of the image y is pixel `j + shift` of the windows x, laid side by side, on each axis."""
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)
    rest, x_row, window_stride = row, 0, tl.cast(x_batch_stride, INDEX)
    for k in tl.static_range(len(image_axes)):
        size, shift, x_stride = image_axes[k]
        windows = tl.cdiv(size, WINDOW[k])
        index = _rolled(rest % size, shift, windows * WINDOW[k])
        x_row = x_row + index // WINDOW[k] * window_stride + index % WINDOW[k] * x_stride
        rest, window_stride = rest // size, window_stride * windows
    copy_rows(
        x_ptr, x_row + rest * window_stride, row < rows, y_ptr, row * y_stride, row < rows,
        column, word, width, column_axes, None, WORDS, DOWN,
    )
