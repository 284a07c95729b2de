"""The kernels of `stpttr`, which unpacks a triangle. The other triangle is zeros or, if SYMMETRIC, its mirror image.

A batch of sides up to 64 takes `small_stpttr_kernel`, and any other call `stpttr_kernel`. Strides count words.
"""

import triton.language as tl

from tilemove.triton_kernels.simt.lines import (
    CONFIGS,
    SMALL_CONFIGS,
    holds,
    own_tile,
    packed_index,
    suited_small_tile,
    suited_tile,
)
from tilemove.triton_kernels.simt.tiles import load_tile, offsets, once_per_row, store_tile
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def stpttr_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, line_stride: tl.tensor, position_stride: tl.tensor,
    packed_stride: tl.tensor, batch_axes: tl.tuple,
    GROWING: tl.constexpr, SKIP: tl.constexpr, SYMMETRIC: tl.constexpr, TRANSPOSED: tl.constexpr, INDEX: tl.constexpr,
    LINES: tl.constexpr, POSITIONS: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """y[line, position] = x[packed_index(line, position)]. A program writes a tile of the triangle, and its mirror.

    TRANSPOSED says that y is contiguous from line to line.
    """
    matrix, first_line, first, exists = own_tile(n, GROWING, INDEX, LINES, POSITIONS)
    if exists:
        x_matrix, y_matrix = offsets(matrix, batch_axes)
        line, position = first_line + tl.arange(0, LINES)[:, None], first + tl.arange(0, POSITIONS)[None, :]
        y, inside = y_ptr + y_matrix, (line < n) & (position < n)
        packed = x_ptr + (x_matrix + packed_index(line, position, n, GROWING, SKIP) * packed_stride)
        words = load_tile(packed, inside & holds(line, position, GROWING, SKIP), 0, 1)
        mask = inside & holds(line, position, GROWING, 0)
        store_tile(y + (line * line_stride + position * position_stride), words, mask, 1, TRANSPOSED)
        mirror, mask = words if SYMMETRIC else tl.zeros_like(words), inside & holds(line, position, GROWING, 1)
        store_tile(y + (line * position_stride + position * line_stride), mirror, mask, 1, not TRANSPOSED)


@autotune(SMALL_CONFIGS, **closest_to(suited_small_tile))
@jit
def small_stpttr_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, entries: tl.tensor, line_stride: tl.tensor,
    position_stride: tl.tensor, packed_stride: tl.tensor, batch: tl.tensor, x_batch_stride: tl.tensor,
    y_batch_stride: tl.tensor, batch_axes: tl.tuple,
    GROWING: tl.constexpr, SKIP: tl.constexpr, SYMMETRIC: tl.constexpr, TRANSPOSED: tl.constexpr, DOWN: tl.constexpr,
    INDEX: tl.constexpr, MATRICES: tl.constexpr, ENTRIES: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """Unpack `batch` matrices of so many `entries`. A thread finds its entry once, for many matrices.

    DOWN says that x is contiguous from matrix to matrix.
    """
    program, across, down = tl.program_id(0).to(INDEX), tl.cdiv(entries, ENTRIES), tl.cdiv(batch, MATRICES)
    entry = (program % across * ENTRIES).to(tl.int32) + tl.arange(0, ENTRIES)[None, :]
    matrix = program // across % down * MATRICES + tl.arange(0, MATRICES)[:, None]
    x_outer, y_outer = offsets(program // across // down, batch_axes)
    line, position = (entry % n, entry // n) if TRANSPOSED else (entry // n, entry % n)
    y_entry = y_outer + line.to(INDEX) * line_stride + position.to(INDEX) * position_stride
    if SYMMETRIC:
        near, far = tl.minimum(line, position), tl.maximum(line, position)
        line, position = (far, near) if GROWING else (near, far)
    x_entry = x_outer + packed_index(line, position, n, GROWING, SKIP).to(INDEX) * packed_stride
    is_held = (entry < entries) & holds(line, position, GROWING, SKIP)
    if DOWN:  # a thread then loads many entries, so the threads share the divisions
        x_entry = once_per_row(tl.where(is_held, x_entry, -1), 1)
        is_held = x_entry >= 0
    words = load_tile(x_ptr + (x_entry + matrix * x_batch_stride), (matrix < batch) & is_held, 0, 1, DOWN)
    mask = (matrix < batch) & (entry < entries)
    store_tile(y_ptr + (y_entry + matrix * y_batch_stride), words, mask, 1)
