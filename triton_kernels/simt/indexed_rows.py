"""The kernels that move rows by an index. `scatter_rows_kernel` also serves `scatter_kv_cache` and `copy_rows`."""

import triton.language as tl

from tilemove.triton_kernels.simt.checks import BAD_INDEX, BAD_SOURCE, require
from tilemove.triton_kernels.simt.rows import CONFIGS, copy_rows, load_index, suited_tile
from tilemove.triton_kernels.simt.tiles import own_tile
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def gather_rows_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, index_ptr: tl.tensor, index_stride: tl.tensor, rows: tl.tensor,
    limit: tl.tensor,
    x_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple,
    INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DOWN: tl.constexpr = None,
    errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """y[i] = x[index[i]], or zeros unless the index is in [0, limit)."""
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)
    index = load_index(index_ptr, row * index_stride, row < rows, INDEX)
    found = (index >= 0) & (index < limit)
    copy_rows(
        x_ptr, index * x_stride, found, y_ptr, row * y_stride, row < rows, column, word, width, column_axes, 0,
        WORDS, DOWN,
    )
    require(index < limit, BAD_INDEX, errors_ptr, CHECK)


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def scatter_rows_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, index_ptr: tl.tensor, index_stride: tl.tensor, rows: tl.tensor,
    limit: tl.tensor,
    sources_ptr: tl.tensor, sources_stride: tl.tensor, source_limit: tl.tensor,
    x_stride: tl.tensor, y_page_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple,
    PAGE_SIZE: tl.constexpr, STAGED: tl.constexpr, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr, DOWN: tl.constexpr = None,
    value_x_ptr: tl.tensor = None, value_y_ptr: tl.tensor = None, value_x_stride: tl.tensor = None,
    value_y_page_stride: tl.tensor = None, value_y_stride: tl.tensor = None, value_width: tl.tensor = None,
    value_column_axes: tl.tuple = None,
    errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """y[index[i]] = x[sources[i]] where both are within their limits; likewise for the values, if there are any.

    An absent index stands for i. Given a PAGE_SIZE, an index is a slot, and y's rows lie in pages. If STAGED, the
    sources were read before: row i of x is the one for i.
    """
    widest = width if value_x_ptr is None else tl.maximum(width, value_width)
    first, column, word = own_tile(widest, INDEX, WORDS, ROWS, COLUMNS)
    row = first + tl.arange(0, ROWS)
    present, index, source = row < rows, row, row
    if index_ptr is not None:
        index = load_index(index_ptr, row * index_stride, present, INDEX)
        require(index < limit, BAD_INDEX, errors_ptr, CHECK)
    if sources_ptr is not None:
        source = load_index(sources_ptr, row * sources_stride, present, INDEX)
        require(source < source_limit, BAD_SOURCE, errors_ptr, CHECK)
        present &= (source >= 0) & (source < source_limit)
    found, source = (index >= 0) & (index < limit), row if STAGED else source
    page, in_page = (0, index) if PAGE_SIZE is None else (index // PAGE_SIZE, index % PAGE_SIZE)
    copy_rows(
        x_ptr, source * x_stride, found, y_ptr, page * y_page_stride + in_page * y_stride, present,
        column, word, width, column_axes, None, WORDS, DOWN,
    )
    if value_x_ptr is not None:
        copy_rows(
            value_x_ptr, source * value_x_stride, found,
            value_y_ptr, page * value_y_page_stride + in_page * value_y_stride, present,
            column, word, value_width, value_column_axes, None, WORDS, DOWN,
        )
