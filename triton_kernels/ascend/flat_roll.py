"""The kernel of a `roll` that flattens a strided x. It is a strided copy whose offsets in y wrap around."""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    count_outer,
    count_tiles,
    offset,
    own_share,
    store_box,
    suited_box,
    take_index,
    take_more,
    take_tile,
)
from tilemove.triton_kernels.ascend.lanes import clamp
from tilemove.triton_kernels.ascend.pad import PAD_CONFIGS, suited_short_runs
from tilemove.triton_kernels.ascend.transpose import load_either, suited_turned
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit


def _suited_tile(args: Arguments) -> dict[str, int]:
    if args["x_step"] is None:
        return suited_short_runs(args) or suited_box(args)
    # Each column of a low tile is a short load, so all cores should take some.
    return {"COLUMNS": 64, "ROWS": 512} if args["height"] < 8 else suited_turned(args)


@triton.jit
def _part(part: tl.tensor, rows: tl.tensor, columns: tl.tensor, rows_before: tl.tensor, head: tl.tensor) -> tuple:
    """Return the first row and column of one of a tile's four boxes, and its height and width.

    They are the rows before the wrap, the `head` of the row that wraps, the rest of that row, and the rows after it.
    """
    is_cut = tl.minimum(head, 1)
    row = tl.where(part == 0, 0, tl.where(part == 3, rows_before + is_cut, rows_before))
    past_row = tl.where(part == 0, rows_before, tl.where(part == 3, rows, rows_before + is_cut))
    column = tl.where(part == 2, head, 0)
    return row, column, (past_row - row).to(tl.int32), (tl.where(part == 1, head, columns) - column).to(tl.int32)


@autotune(PAD_CONFIGS, **closest_to(_suited_tile))
@jit
def flat_roll_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor, fill: tl.tensor, width: tl.tensor,
    x_step: tl.tensor, height: tl.tensor, x_stride1: tl.tensor, y_stride1: tl.tensor,
    size2: tl.tensor, x_stride2: tl.tensor, y_stride2: tl.tensor,
    size3: tl.tensor, x_stride3: tl.tensor, y_stride3: tl.tensor,
    MORE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """As `slice_v3_kernel`, for a contiguous y. `y_offset` is the shift, which is at most y's size either way.

    What leaves y comes in at its other end: as the word `fill`, unless that is None. Given an `x_step` along axis 0,
    x is contiguous along axis 1.
    """
    WIDTH: tl.constexpr = COLUMNS * 8 // y_ptr.dtype.element_ty.primitive_bitwidth
    matrices = count_outer(size3, MORE) * size2
    size = matrices * height * width
    wrap = tl.where(y_offset < 0, 0, size) - y_offset  # the word of the flattened x that goes to the start of y
    first, stop = own_share(count_tiles(width, 0, WIDTH) * count_tiles(height, 0, ROWS) * matrices)
    for tile in range(first, stop):
        rest, column, _, columns = take_tile(tile, width, 0, WIDTH)
        rest, row, _, rows = take_tile(rest, height, 0, ROWS)
        x, y = x_offset + row * x_stride1 + offset(column, x_step), row * y_stride1 + column
        rest, x, y = take_index(rest, x, y, size2, 0, x_stride2, y_stride2)
        rest, x, y = take_more(rest, x, y, MORE)
        _, x, y = take_index(rest, x, y, size3, 0, x_stride3, y_stride3)
        rows_before = clamp((wrap - y - columns + y_stride1) // y_stride1, rows)
        head = tl.where(rows_before < rows, tl.maximum(wrap - y - rows_before * y_stride1, 0), 0)
        for part in range(4):
            down, across, box_height, box_width = _part(part, rows, columns, rows_before, head)
            source = x_ptr + (x + down * x_stride1 + offset(across, x_step))
            target = y_ptr + (y + down * y_stride1 + across - wrap + tl.where(part < 2, size, 0))
            is_copied = box_height > 0
            if fill is not None:
                is_copied &= (part < 2) == (y_offset >= 0)
                if (box_height > 0) & ~is_copied:
                    filling = tl.cast(fill, y_ptr.dtype.element_ty)
                    store_box(target, y_stride1, box_height, box_width, tl.full((ROWS, WIDTH), filling, filling.dtype))
            if is_copied:
                words = load_either(source, x_step, x_stride1, box_height, box_width, ROWS, WIDTH)
                store_box(target, y_stride1, box_height, box_width, words)
