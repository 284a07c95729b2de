"""The kernels of `strttp`, which packs a triangle. Given a FLOAT, they add each entry's mirror image to it.

A batch of sides up to 64 takes `small_strttp_kernel`, and any other call `strttp_kernel`. Strides count words.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.lines import (
    CONFIGS,
    SMALL_CONFIGS,
    holds,
    own_tile,
    packed_index,
    packed_place,
    suited_small_tile,
    suited_tile,
)
from tilemove.triton_kernels.simt.sums import narrow, widen
from tilemove.triton_kernels.simt.tiles import load_tile, offsets, store_tile
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@triton.jit
def _with_mirror(words: tl.tensor, mirror: tl.tensor, on_diagonal: tl.tensor, FLOAT: tl.constexpr) -> tl.tensor:
    own = widen(words, FLOAT)
    return narrow(tl.where(on_diagonal, own, own + widen(mirror, FLOAT)), FLOAT)


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def strttp_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, line_stride: tl.tensor, position_stride: tl.tensor,
    packed_stride: tl.tensor, batch_axes: tl.tuple,
    GROWING: tl.constexpr, SKIP: tl.constexpr, TRANSPOSED: tl.constexpr, INDEX: tl.constexpr, LINES: tl.constexpr,
    POSITIONS: tl.constexpr, FLOAT: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """y[packed_index(line, position)] = x[line, position], for each n x n matrix along `batch_axes`.

    TRANSPOSED says that x is contiguous from line to line, as a row-major matrix is for LAPACK's columns.
    """
    matrix, first_line, first, exists = own_tile(n, GROWING, INDEX, LINES, POSITIONS)
    if exists:
        x_matrix, y_matrix = offsets(matrix, batch_axes)
        line, position = first_line + tl.arange(0, LINES)[:, None], first + tl.arange(0, POSITIONS)[None, :]
        mask = holds(line, position, GROWING, SKIP) & (line < n) & (position < n)
        x = x_ptr + x_matrix
        words = load_tile(x + (line * line_stride + position * position_stride), mask, None, 1, TRANSPOSED)
        if FLOAT is not None:
            mirror = load_tile(x + (line * position_stride + position * line_stride), mask, None, 1, not TRANSPOSED)
            words = _with_mirror(words, mirror, line == position, FLOAT)
        store_tile(y_ptr + (y_matrix + packed_index(line, position, n, GROWING, SKIP) * packed_stride), words, mask, 1)


@autotune(SMALL_CONFIGS, **closest_to(suited_small_tile))
@jit
def small_strttp_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, entries: tl.tensor, line_stride: tl.tensor,
    position_stride: tl.tensor, packed_stride: tl.tensor, batch: tl.tensor, x_batch_stride: tl.tensor,
    y_batch_stride: tl.tensor, batch_axes: tl.tuple,
    GROWING: tl.constexpr, SKIP: tl.constexpr, DOWN: tl.constexpr, INDEX: tl.constexpr, MATRICES: tl.constexpr,
    ENTRIES: tl.constexpr, FLOAT: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """Pack `batch` triangles of so many `entries`. A thread finds its entry once, for many matrices.

    DOWN says that x is contiguous from matrix to matrix.
    """
    program, across, down = tl.program_id(0).to(INDEX), tl.cdiv(entries, ENTRIES), tl.cdiv(batch, MATRICES)
    entry = (program % across * ENTRIES).to(tl.int32) + tl.arange(0, ENTRIES)[None, :]
    matrix = program // across % down * MATRICES + tl.arange(0, MATRICES)[:, None]
    x_outer, y_outer = offsets(program // across // down, batch_axes)
    line, position = packed_place(entry, n, GROWING, SKIP)
    line, position = line.to(INDEX), position.to(INDEX)
    x_matrix, mask = x_outer + matrix * x_batch_stride, (matrix < batch) & (entry < entries)
    words = load_tile(x_ptr + (x_matrix + (line * line_stride + position * position_stride)), mask, None, 1, DOWN)
    if FLOAT is not None:
        mirror = load_tile(x_ptr + (x_matrix + (line * position_stride + position * line_stride)), mask, None, 1, DOWN)
        words = _with_mirror(words, mirror, line == position, FLOAT)
    store_tile(y_ptr + (y_outer + matrix * y_batch_stride + entry.to(INDEX) * packed_stride), words, mask, 1)
