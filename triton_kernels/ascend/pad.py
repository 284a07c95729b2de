"""The kernel of `pad`, a `roll` with a fill, and the zeros in a slice's gradient. Short runs take `shuffle_kernel`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    count_outer,
    count_parts,
    div_mod,
    offset,
    own_share,
    store_box,
    suited_box,
    take_part,
    tiles_of,
)
from tilemove.triton_kernels.ascend.transpose import EITHER_CONFIGS, load_either, suited_turned
from tilemove.triton_kernels.sizes import word_bytes
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit

PAD_CONFIGS = [*EITHER_CONFIGS, *tiles_of(1024, [32]), *tiles_of(4096, [128])]


def suited_short_runs(args: Arguments) -> dict[str, int] | None:
    """Return a small tile if the runs are short. Those are slow, so all cores should take some."""
    row_bytes = args["width"] * word_bytes(args["y_ptr"])
    return {"COLUMNS": 32 if row_bytes <= 32 else 128, "ROWS": 32} if args["height"] > 1 and row_bytes < 128 else None


def _suited_tile(args: Arguments) -> dict[str, int]:
    if args["x_step"] is not None:
        return suited_turned(args)
    return (args["x_ptr"] is None and suited_short_runs(args)) or suited_box(args)


@triton.jit
def _take_padded(
    number: tl.tensor, x: tl.tensor, y: tl.tensor, inside: tl.tensor, size: tl.tensor, start: tl.tensor,
    kept: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
) -> tuple:
    """Take an axis that lies outside the tile off `number`. `inside` turns false in its margins."""
    if size is not None:
        number, index = div_mod(number, size)
        x, y = x + (index - start) * x_stride, y + index * y_stride
        inside = inside & (index >= start) & (index - start < kept)
    return number, x, y, inside


@autotune(PAD_CONFIGS, **closest_to(_suited_tile))
@jit
def pad_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor, fill: tl.tensor, width: tl.tensor,
    start0: tl.tensor, kept0: tl.tensor, x_step: tl.tensor,
    height: tl.tensor, start1: tl.tensor, kept1: tl.tensor, x_stride1: tl.tensor, y_stride1: tl.tensor,
    size2: tl.tensor, start2: tl.tensor, kept2: tl.tensor, x_stride2: tl.tensor, y_stride2: tl.tensor,
    size3: tl.tensor, start3: tl.tensor, kept3: tl.tensor, x_stride3: tl.tensor, y_stride3: tl.tensor,
    MORE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """y[i] = x[i - start] where that is in [0, kept) along every axis, and otherwise the word `fill`.

    Tiles end where x does, so each is copied or filled whole. With no x, all is `fill`. Given an `x_step` along axis 0,
    x is contiguous along axis 1. An axis of MORE is `(size, start, kept, x stride, y stride)`.
    """
    WIDTH: tl.constexpr = COLUMNS * 8 // y_ptr.dtype.element_ty.primitive_bitwidth
    tiles = count_parts(width, start0, kept0, WIDTH) * count_parts(height, start1, kept1, ROWS)
    first, stop = own_share(tiles * count_outer(size3, MORE) * size2)
    filling = tl.cast(fill, y_ptr.dtype.element_ty)
    for tile in range(first, stop):
        rest, x_column, y_column, columns, has_columns = take_part(tile, width, start0, kept0, WIDTH)
        rest, x_row, y_row, rows, has_rows = take_part(rest, height, start1, kept1, ROWS)
        x, y = x_offset + x_row * x_stride1 + offset(x_column, x_step), y_offset + y_row * y_stride1 + y_column
        inside = has_columns & has_rows
        rest, x, y, inside = _take_padded(rest, x, y, inside, size2, start2, kept2, x_stride2, y_stride2)
        for k in tl.static_range(len(MORE.value)):
            rest, x, y, inside = _take_padded(
                rest, x, y, inside, MORE.value[k][0], MORE.value[k][1], MORE.value[k][2], MORE.value[k][3],
                MORE.value[k][4],
            )
        _, x, y, inside = _take_padded(rest, x, y, inside, size3, start3, kept3, x_stride3, y_stride3)
        if x_ptr is None:
            store_box(y_ptr + y, y_stride1, rows, columns, tl.full((ROWS, WIDTH), filling, filling.dtype))
        elif inside:
            words = load_either(x_ptr + x, x_step, x_stride1, rows, columns, ROWS, WIDTH)
            store_box(y_ptr + y, y_stride1, rows, columns, words)
        else:
            store_box(y_ptr + y, y_stride1, rows, columns, tl.full((ROWS, WIDTH), filling, filling.dtype))
