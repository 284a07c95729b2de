"""The kernel of `strttp`, which packs a triangle, for lines that are contiguous in the matrix.

Lines that run across the matrix's rows take `transposed_triangles.py`, and sides of up to 128 `small_triangles.py`,
unless they are contiguous and few. This kernel serves any call where those cannot.
"""

import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import BLOCK, load, offset, own_share
from tilemove.triton_kernels.ascend.lines import (
    LINE_CONFIGS,
    count_matrix_tiles,
    even_height,
    held,
    line_box,
    packed_origin,
    pair_tiles,
    suited_lines,
    take_matrices,
    take_strip,
    within,
)
from tilemove.triton_kernels.ascend.sums import narrow, widen
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit


def _suited_tile(args: Arguments) -> dict[str, int]:
    return suited_lines(args, 4 if args.get("FLOAT") else 1)


@autotune(LINE_CONFIGS, **closest_to(_suited_tile))
@jit
def strttp_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, line_stride: tl.tensor, position_stride: tl.tensor,
    packed_stride: tl.tensor,
    batch: tl.tensor, x_batch_stride: tl.tensor, y_batch_stride: tl.tensor, outer_size: tl.tensor,
    x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    GROWING: tl.constexpr, SKIP: tl.constexpr, MORE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    FLOAT: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """y[packed_origin(line) + position] = x[line, position]. Given a FLOAT, its mirror image is added to each entry.

    Lines start at uneven packed offsets, so a box holds one line, of ROWS matrices.
    Each takes COLUMNS bytes of the buffer.
    """
    IS_DENSE: tl.constexpr = (position_stride is None) & (packed_stride is None) & (FLOAT is None)
    POSITIONS: tl.constexpr = COLUMNS * 8 // (y_ptr.dtype.element_ty.primitive_bitwidth if IS_DENSE else 8 * BLOCK)
    slots, pairs = pair_tiles(n, 1, POSITIONS)
    first_tile, last_tile = own_share(slots * pairs * count_matrix_tiles(batch, outer_size, MORE, ROWS))
    height = even_height(batch, ROWS)
    for tile in range(first_tile, last_tile):
        rest, line, first, exists = take_strip(tile, n, GROWING, 1, POSITIONS)
        if exists:
            x_at, y_at, matrices = take_matrices(
                rest, batch, x_batch_stride, y_batch_stride, outer_size, x_outer_stride, y_outer_stride, MORE, height
            )
            low, high = held(line, n, GROWING, SKIP)
            start, count = within(first, low, high, POSITIONS)
            x, y = x_ptr + x_at, y_ptr + (y_at + offset(packed_origin(line, n, GROWING, SKIP), packed_stride))
            sources, mask = line_box(
                x + offset(line, line_stride), matrices, x_batch_stride, start, count, position_stride, ROWS, POSITIONS
            )
            words = load(sources, mask)
            if FLOAT is not None:
                mirror, _ = line_box(
                    x + offset(line, position_stride), matrices, x_batch_stride, start, count, line_stride,
                    ROWS, POSITIONS,
                )
                own, on_diagonal = widen(words, FLOAT), tl.arange(0, POSITIONS) == (line - start).to(tl.int32)
                words = narrow(tl.where(on_diagonal, own, own + widen(load(mirror, mask), FLOAT)), FLOAT)
            targets, _ = line_box(y, matrices, y_batch_stride, start, count, packed_stride, ROWS, POSITIONS)
            tl.store(targets, words, mask)
