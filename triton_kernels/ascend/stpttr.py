"""The kernel of `stpttr`, which unpacks a triangle, for lines that are contiguous in the matrix.

Lines that run across the matrix's rows, or are mirrored, take `square_tiles.py`, and sides of up to 128
`small_triangles.py`, unless they are contiguous and few. This kernel serves any call where those cannot.
"""

import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    BLOCK,
    count_tiles,
    div_mod,
    load,
    offset,
    own_share,
    store_zeros,
    take_tile,
)
from tilemove.triton_kernels.ascend.lines import (
    LINE_CONFIGS,
    count_matrix_tiles,
    even_height,
    held,
    line_box,
    packed_origin,
    suited_lines,
    take_matrices,
    within,
)
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@autotune(LINE_CONFIGS, **closest_to(lambda args: suited_lines(args, 2)))
@jit
def stpttr_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, line_stride: tl.tensor, position_stride: tl.tensor,
    packed_stride: tl.tensor,
    batch: tl.tensor, x_batch_stride: tl.tensor, y_batch_stride: tl.tensor, outer_size: tl.tensor,
    x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    GROWING: tl.constexpr, SKIP: tl.constexpr, SYMMETRIC: tl.constexpr, MORE: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """y[line, position] = x[packed_origin(line) + position]. The rest is zeros or, if SYMMETRIC, the mirror image.

    A tile is part of one line of ROWS matrices, and takes COLUMNS bytes of the buffer for each.
    """
    IS_DENSE: tl.constexpr = (position_stride is None) & (packed_stride is None) & (not SYMMETRIC)
    POSITIONS: tl.constexpr = COLUMNS * 8 // (y_ptr.dtype.element_ty.primitive_bitwidth if IS_DENSE else 8 * BLOCK)
    tiles = count_tiles(n, 0, POSITIONS) * n * count_matrix_tiles(batch, outer_size, MORE, ROWS)
    first_tile, last_tile = own_share(tiles)
    height = even_height(batch, ROWS)
    for tile in range(first_tile, last_tile):
        rest, first, _, _length = take_tile(tile, n, 0, POSITIONS)
        rest, turn = div_mod(rest, n)
        line = tl.where((turn & 1) == 0, turn >> 1, n - 1 - (turn >> 1))  # long and short in turn, to even the loads
        x_at, y_at, matrices = take_matrices(
            rest, batch, x_batch_stride, y_batch_stride, outer_size, x_outer_stride, y_outer_stride, MORE, height
        )
        x, y = x_ptr + (x_at + offset(packed_origin(line, n, GROWING, SKIP), packed_stride)), y_ptr + y_at
        along = y + offset(line, line_stride)
        low, high = held(line, n, GROWING, SKIP)
        start, count = within(first, low, high, POSITIONS)
        sources, mask = line_box(x, matrices, x_batch_stride, start, count, packed_stride, ROWS, POSITIONS)
        targets, _ = line_box(along, matrices, y_batch_stride, start, count, position_stride, ROWS, POSITIONS)
        tl.store(targets, load(sources, mask), mask)
        if SYMMETRIC:
            low, high = held(line, n, GROWING, 1)
            start, count = within(first, low, high, POSITIONS)
            across = y + offset(line, position_stride)
            sources, mask = line_box(x, matrices, x_batch_stride, start, count, packed_stride, ROWS, POSITIONS)
            targets, _ = line_box(across, matrices, y_batch_stride, start, count, line_stride, ROWS, POSITIONS)
            tl.store(targets, load(sources, mask), mask)
            start, count = within(first, line, line + SKIP, POSITIONS)
        else:
            start, count = within(first, high if GROWING else 0, n if GROWING else low, POSITIONS)
        targets, mask = line_box(along, matrices, y_batch_stride, start, count, position_stride, ROWS, POSITIONS)
        store_zeros(targets, mask)
