"""What the kernels that move whole rows share. Each says only which row of x goes with which of y.

A row has `width` elements along its `column_axes`. DOWN names the side that is contiguous down the rows: "x", "y" or
"both". Or it is "within": a row is then a matrix that x holds transposed, and `width` counts its whole patches.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.tiles import load_tile, offsets, once_per_row, store_tile, suited_columns
from tilemove.triton_kernels.tuning import Arguments

# A thread holds the indices of each of its rows, so narrow tiles are smaller.
CONFIGS = [
    *(triton.Config({"ROWS": 1024 // n, "COLUMNS": n}) for n in (1024, 512, 256, 128, 64, 32, 16, 8, 4, 2, 1)),
    *(triton.Config({"ROWS": 2048 // n, "COLUMNS": n}) for n in (512, 256, 128, 64, 32, 16, 8, 4)),
    *(triton.Config({"ROWS": 512 // n, "COLUMNS": n}) for n in (256, 128, 64, 32, 16, 8, 4, 2)),
]
# With 32-bit offsets, all sizes are well under this, so the sum of two indices cannot wrap.
FAR = tl.constexpr(1 << 30)
# The side of a square patch of a transposed row.
SIDE = tl.constexpr(16)


def suited_tile(args: Arguments) -> dict[str, int]:
    """Leave room for four rows, which then share the work of finding their sources."""
    pairs = 1 if args.get("value_x_ptr") is None else 2
    width = args["WORDS"] * args["width"] if pairs == 1 else args["WORDS"] * max(args["width"], args["value_width"])
    words = (1024 if args["WORDS"] > 1 else 2048) // pairs
    longest = 32 if args.get("DOWN") in ("x", "y", "both") else min(words // 4, 512)
    columns = 1 if width == 1 else suited_columns(width, args["size_class"], longest)
    return {"COLUMNS": columns, "ROWS": min(words // columns, 1024 if args["size_class"] else 256)}


@triton.jit
def as_index(values: tl.tensor, INDEX: tl.constexpr) -> tl.tensor:
    """Convert loaded values. In int32, those that are too far out stay so."""
    if INDEX == tl.int32:
        values = tl.maximum(tl.minimum(values, FAR), -FAR)
    return values.to(INDEX)


@triton.jit
def load_index(pointer: tl.tensor, at: tl.tensor, wanted: tl.tensor, INDEX: tl.constexpr) -> tl.tensor:
    """Return an index tensor's entries, or -1 where they are not `wanted`."""
    return as_index(tl.load(pointer + at, wanted, -1), INDEX)


@triton.jit
def in_row(
    column: tl.tensor, width: tl.tensor, column_axes: tl.tuple, DOWN: tl.constexpr, X_ORDER: tl.constexpr = False,
) -> tuple:
    """Return each lane's offsets within a row of x and of y, and whether the row has that lane."""
    if DOWN == "within":
        size0, x_stride0, y_stride0 = column_axes[0]
        size1, x_stride1, y_stride1 = column_axes[1]
        patch, across = column // (SIDE * SIDE), tl.cdiv(size0, SIDE)
        inner, outer = column % SIDE, column // SIDE % SIDE
        i = patch % across * SIDE + (outer if X_ORDER else inner)
        j = patch // across * SIDE + (inner if X_ORDER else outer)
        x, y, exists = i * x_stride0 + j * x_stride1, i * y_stride0 + j * y_stride1, (i < size0) & (j < size1)
    else:
        x, y = offsets(column, column_axes)
        exists = column < width
    return x, y, exists


@triton.jit
def copy_rows(
    x_ptr: tl.tensor, x_row: tl.tensor, found: tl.tensor, y_ptr: tl.tensor, y_row: tl.tensor, present: tl.tensor,
    column: tl.tensor, word: tl.tensor, width: tl.tensor, column_axes: tl.tuple, fill: tl.tensor,
    WORDS: tl.constexpr, DOWN: tl.constexpr,
) -> None:
    """Copy a tile's `column`s from the rows at `x_row` to those at `y_row`, for the rows that are `present`.

    A row that is not `found` gets the word `fill` or, if that is None, is left alone.
    """
    BOTH: tl.constexpr = DOWN == "both"
    TURNS: tl.constexpr = DOWN == "within" and column.numel >= SIDE * SIDE
    x_column, _, is_loaded = in_row(column, width, column_axes, DOWN, TURNS)
    _, y_column, is_stored = in_row(column, width, column_axes, DOWN)
    if column.numel > 1:
        x_row = once_per_row(tl.where(found & present, x_row, -1), WORDS)
        y_row = once_per_row(tl.where(present, y_row, -1), WORDS)
        found, present = x_row >= 0, y_row >= 0
    filling = None if fill is None else tl.cast(fill, y_ptr.dtype.element_ty)
    sources = x_ptr + ((x_row[:, None] + x_column) * WORDS + word)
    words = load_tile(sources, (found & present)[:, None] & is_loaded, filling, WORDS, (DOWN == "x") | BOTH)
    if TURNS:
        patches = tl.reshape(words, (words.numel // (SIDE * SIDE), SIDE, SIDE))
        words = tl.reshape(tl.permute(patches, 0, 2, 1), words.shape)
    mask = (found & present if fill is None else present)[:, None] & is_stored
    store_tile(y_ptr + ((y_row[:, None] + y_column) * WORDS + word), words, mask, WORDS, (DOWN == "y") | BOTH)
