"""The kernel of a `roll` that flattens a strided x. It is a strided copy whose offsets in y wrap around."""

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
def flat_roll_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor, height: tl.tensor, width: tl.tensor,
    row_axes: tl.tuple, column_axes: tl.tuple, fill: tl.tensor,
    INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    TRANSPOSED: tl.constexpr = False, size_class: tl.tensor = 1,
) -> None:
    """As `slice_v3_kernel`, for a contiguous y. `y_offset` is the shift, which is at most y's size either way.

    What leaves y comes in at its other end: as the word `fill`, unless that is None.
    """
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)[:, None]
    x_row, y_row = row_offsets(row, row_axes, WORDS)
    x_column, y_column = offsets(column, column_axes)
    mask, size = (row < height) & (column < width), tl.cast(height, INDEX) * width
    words = load_tile(x_ptr + ((x_offset + x_row + x_column) * WORDS + word), mask, None, WORDS, TRANSPOSED)
    place = y_offset + y_row + y_column
    wraps = (place < 0) | (place >= size)
    if fill is not None:
        words = tl.where(wraps, tl.cast(fill, words.dtype), words)
    place = tl.where(wraps, place + tl.where(y_offset < 0, size, -size), place)
    store_tile(y_ptr + (place * WORDS + word), words, mask, WORDS)
