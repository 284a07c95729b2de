"""The kernels of `jagged_to_padded` and `padded_to_jagged`. With LEFT, a segment ends where its padded row does."""

import triton.language as tl

from tilemove.triton_kernels.simt.checks import check_offsets, is_spare
from tilemove.triton_kernels.simt.rows import CONFIGS, copy_rows, suited_tile
from tilemove.triton_kernels.simt.segments import find_segments, segment_bounds
from tilemove.triton_kernels.simt.tiles import own_tile
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def jagged_to_padded_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor, groups: tl.tensor,
    rows: tl.tensor, length: tl.tensor, fill: tl.tensor,
    x_stride: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple,
    LEFT: tl.constexpr, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DOWN: tl.constexpr = None,
    errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """y[s, j] = row j of segment s of x's `length` rows, or the word `fill`. y has `groups` of so many `rows`."""
    if is_spare(groups):
        check_offsets(offsets_ptr, offsets_stride, groups, length, errors_ptr, CHECK, INDEX)
        return
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    place = first + tl.arange(0, ROWS)
    segment, row = place // rows, place % rows
    low, high = segment_bounds(offsets_ptr, offsets_stride, groups, length, tl.minimum(segment, groups - 1))
    low, high = tl.minimum(low, length).to(INDEX), tl.maximum(high, 0).to(INDEX)
    source = (high - rows if LEFT else low) + row
    copy_rows(
        x_ptr, source * x_stride, (source >= low) & (source < high), y_ptr, segment * y_group_stride + row * y_stride,
        segment < groups, column, word, width, column_axes, fill, WORDS, DOWN,
    )


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def padded_to_jagged_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor,
    rows: tl.tensor, longest: tl.tensor,
    x_group_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple,
    LEFT: tl.constexpr, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DOWN: tl.constexpr = None,
    errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """Row j of segment s of y is x[s, j], for j under `longest`. Other rows are zeros."""
    if is_spare(segments):
        check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr, CHECK, INDEX)
        return
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)
    segment, low, high, inside = find_segments(
        offsets_ptr, offsets_stride, segments, rows, row, first, tl.minimum(first + ROWS, rows) - 1
    )
    source = row - (high - longest if LEFT else low)
    copy_rows(
        x_ptr, segment * x_group_stride + source * x_stride, inside & (source >= 0) & (source < longest),
        y_ptr, row * y_stride, row < rows, column, word, width, column_axes, 0, WORDS, DOWN,
    )
