"""A tensor as the matrix that a kernel of `simt/` tiles: which axes make its columns, its words, and its grid."""

from collections.abc import Sequence
from typing import Any

import triton.language as tl

from tilemove.launch._plan.layout import NARROW_LIMIT, WIDEST_WORD, Axis, Layout, fits_int32, volume
from tilemove.launch._runtime.launch import Arguments
from tilemove.launch._tiling.moves import padded_to
from tilemove.triton_kernels.sizes import cdiv

# Inner axes join the columns until a row has so many elements, or there would be too few rows.
LONG_ROW, PERMUTED_ROW, FEW_ROWS = 1024, 32, 16
CLOSE_COLUMNS = 8  # bytes
HALF_WARP = 16


def _nearness_in_x(axis: Axis) -> tuple[bool, int]:
    return axis.x == 0, abs(axis.x)


def columns_and_rows(axes: Sequence[Axis], size_class: int) -> tuple[list[int], list[int]]:
    """Return the numbers of the axes that make the columns, in y's order, and of those that make the rows, in x's."""
    in_x = sorted(range(len(axes)), key=lambda k: _nearness_in_x(axes[k]))
    moving = [k for k in in_x if axes[k].x]
    split, long_enough = 1, LONG_ROW if moving == sorted(moving) else PERMUTED_ROW
    fewest_rows = FEW_ROWS if size_class else 2  # one plan then serves small batches of any size
    while volume(axes[:split]) < long_enough and volume(axes[split + 1:]) >= fewest_rows:
        if moving[:1] == [split] and volume(axes[:split]) >= HALF_WARP and axes[split].size >= HALF_WARP:
            break  # x's contiguous axis is better left to the rows, down which the threads then load
        split += 1
    return list(range(min(split, len(axes)))), [k for k in in_x if k >= split]


def is_transposed(columns: Sequence[Axis], rows: Sequence[Axis], element: int) -> bool:
    """Whether neighbouring threads should load down the rows. Vectors have no such choice.

    Columns that lie close share their lines of the cache anyway, and turning a tile takes instructions.
    """
    across = min(abs(axis.x) for axis in columns)
    return bool(rows) and element <= WIDEST_WORD and 0 < abs(rows[0].x) < across and across * element > CLOSE_COLUMNS


def as_tuples(axes: Sequence[Axis]) -> tuple[tuple[int, ...], ...]:
    return tuple((axis.size, axis.x, axis.y) for axis in padded_to(1, axes))


def in_words(layout: Layout, element: int) -> Layout:
    """Return `layout` as the words that carry elements of so many bytes."""
    return layout.as_words(min(element, WIDEST_WORD))


def words_in(element: int) -> int:
    return cdiv(element, WIDEST_WORD)


def index_type(layouts: Sequence[Layout], *reaches: int) -> Any:
    """Return int32 if it holds the sum of any two offsets, and each of `reaches`. The 950 divides no larger one."""
    offsets_fit = all(fits_int32(layout.word_bytes, layout) for layout in layouts)
    return tl.int32 if offsets_fit and all(2 * reach < NARROW_LIMIT for reach in reaches) else tl.int64


def tiles_across(width: int, tile: Arguments) -> int:
    if tile["COLUMNS"] < tile["WORDS"]:
        raise ValueError(f"COLUMNS must be at least the {tile['WORDS']} words of an element")
    return cdiv(width, tile["COLUMNS"] // tile["WORDS"])


def count_tiles(height: int, width: int, tile: Arguments) -> int:
    return cdiv(height, tile["ROWS"]) * tiles_across(width, tile)
