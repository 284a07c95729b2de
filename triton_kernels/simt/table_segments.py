"""The kernel of `gather_segments` and `scatter_segments`. A row of their table is a *page* here, of `longest` rows."""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.checks import BAD_INDEX, BAD_PLACE, check_offsets, is_spare, require
from tilemove.triton_kernels.simt.rows import CONFIGS, as_index, copy_rows, suited_tile
from tilemove.triton_kernels.simt.segments import find_segments
from tilemove.triton_kernels.simt.tiles import own_tile
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@triton.jit
def _entry(
    pointer: tl.tensor, segment: tl.tensor, stride: tl.tensor, inside: tl.tensor, default: tl.tensor,
) -> tl.tensor:
    """Return each segment's entry of a vector, or the `default` if there is no such vector."""
    return default if pointer is None else tl.load(pointer + segment * stride, inside, 0)


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def table_segments_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor,
    rows: tl.tensor, limit: tl.tensor, longest: tl.tensor,
    pages_ptr: tl.tensor, pages_stride: tl.tensor, starts_ptr: tl.tensor, starts_stride: tl.tensor,
    lengths_ptr: tl.tensor, lengths_stride: tl.tensor,
    page_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple,
    SCATTERS: tl.constexpr, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DOWN: tl.constexpr = None,
    errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """Row j of segment s has the partner table[pages[s], starts[s] + j], if that exists and j is under lengths[s].

    If it SCATTERS, the table is y. Otherwise the table is x, and a row with no partner is zeros.
    """
    if is_spare(segments):
        check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr, CHECK, INDEX)
        return
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)
    segment, low, _, inside = find_segments(
        offsets_ptr, offsets_stride, segments, rows, row, first, tl.minimum(first + ROWS, rows) - 1
    )
    # All three loads are in flight before any is used.
    length = _entry(lengths_ptr, segment, lengths_stride, inside, rows)
    start = _entry(starts_ptr, segment, starts_stride, inside, row * 0)
    page = _entry(pages_ptr, segment, pages_stride, inside, segment)
    page, position = as_index(page, INDEX), row - low + as_index(start, INDEX)
    wanted = inside & (row - low < length) & (page >= 0)
    in_page = (position >= 0) & (position < longest)
    found = wanted & (page < limit) & in_page
    if SCATTERS:
        x_row, y_row = row * x_stride, page * page_stride + position * y_stride
    else:
        x_row, y_row = page * page_stride + position * x_stride, row * y_stride
    copy_rows(
        x_ptr, x_row, found, y_ptr, y_row, row < rows, column, word, width, column_axes, None if SCATTERS else 0,
        WORDS, DOWN,
    )
    require((page < limit) | ~wanted, BAD_INDEX, errors_ptr, CHECK)
    require(in_page | ~wanted, BAD_PLACE, errors_ptr, CHECK)
