"""The gradient of a small `gather_rows`, in one launch. A larger one sorts its index, and takes `segment_sum.py`."""

import triton.language as tl

from tilemove.triton_kernels.simt.counts import first_past
from tilemove.triton_kernels.simt.sums import narrow, widen
from tilemove.triton_kernels.simt.tiles import offsets, own_tile
from tilemove.triton_kernels.tuning import jit


@jit
def sum_by_index_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, index_ptr: tl.tensor, index_stride: tl.tensor, indices: tl.tensor,
    x_stride: tl.tensor, width: tl.tensor, column_axes: tl.tuple,
    FLOAT: tl.constexpr, INDICES: tl.constexpr, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """y[r] = the sum of x[i] for each i with index[i] = r. A program reads the whole index, for part of one row of y.

    The running count of the matches tells where the n-th of them lies, so that ROWS of them are loaded at a time.
    """
    row, column, word = own_tile(width, INDEX, WORDS, 1, COLUMNS)
    entry = tl.arange(0, INDICES)
    index = tl.load(index_ptr + entry.to(tl.int64) * index_stride, entry < indices, -1)
    ends = tl.cumsum((index == row).to(tl.int32), 0)
    x_column, y_column = offsets(column, column_axes)
    matches, totals = tl.max(ends, 0), widen(tl.zeros((ROWS, COLUMNS), x_ptr.dtype.element_ty), FLOAT)
    for done in range(0, matches, ROWS):
        match = done + tl.arange(0, ROWS)
        source = first_past(ends, match).to(INDEX)[:, None]
        mask = (match < matches)[:, None] & (column < width)
        totals += widen(tl.load(x_ptr + ((source * x_stride + x_column) * WORDS + word), mask, 0), FLOAT)
    words = narrow(tl.sum(totals, 0)[None, :], FLOAT)
    tl.store(y_ptr + ((row * width + y_column) * WORDS + word), words, column < width)
