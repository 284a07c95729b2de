"""Whether Ascend should join or split short rows on chip, and how each piece then lies there. All is in words."""

from collections.abc import Sequence
from typing import Any

from tilemove.launch._plan.gathered_tile import LONGEST_STEP, SPAN_WORDS
from tilemove.launch._plan.layout import GATHERED_WORD, Axis
from tilemove.launch._plan.strided_copy import GATHERED_FOR_A_STORE, SHORT_STORE, TILE_AXES
from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, power_of_four, power_of_two

Box = list[Axis]  # one piece's copy, innermost axis first
DENSE, BY_ROWS, BY_COLUMNS = range(3)
# Each piece's pattern of indices is worked out for the whole tile, so a small call takes a small one.
SMALL_TILE, LONGEST_ROW = 2048, 1024
# A tile that would hold fewer words is slower than a box, which spans a third axis.
FEWEST_WORDS = 256


def gathered_pieces(
    boxes: Sequence[Box], word: int, along_rows: bool, splits: bool, large: bool
) -> dict[str, Any] | None:
    """The kernel's arguments, or None where boxes are as quick. `along_rows` says that axis 0 is the joined one."""
    widths, interleaves = [box[0].size for box in boxes], along_rows and not splits
    row = sum(widths) if along_rows else widths[0]
    if not 1 < len(boxes[0]) <= TILE_AXES + 1 or row > LONGEST_ROW or any(box[0].y != 1 for box in boxes):
        return None
    is_dense = all(box[1].y == (row if interleaves else box[0].size) for box in boxes)
    # Rows of a block or more are stored together, if they are neighbours in y.
    short = sum(width * word < (SHORT_STORE if interleaves else BUFFER_BLOCK) for width in widths)
    is_stepped = any(box[0].x > 1 and box[1].x != 1 for box in boxes)
    if not (is_dense or interleaves) or (row >= GATHERED_FOR_A_STORE * short and not is_stepped):
        return None
    if len(boxes[0]) > 2 and row * sum(box[1].size for box in boxes) < FEWEST_WORDS * len(boxes):
        return None

    slots = power_of_two(len(boxes)) if interleaves else 1
    held = SPAN_WORDS[word] // slots
    loading = [_loading(box[0], box[1], word, held, row) for box in boxes]
    if None in loading:
        return None
    grow = power_of_two if large else power_of_four  # a small call has fewer variants
    pitch = None if is_dense else grow(max(row, BUFFER_BLOCK // word), LONGEST_ROW)
    reaches = [_reach(box[0]) for box, way in zip(boxes, loading, strict=True) if way == BY_ROWS]
    columns = grow(max([1, *(width for width, way in zip(widths, loading, strict=True) if way == BY_COLUMNS)]), held)
    row_span = grow(max([*reaches, BUFFER_BLOCK // word]), held)

    def rows_in(words: int) -> int:
        return min(
            words // row_span if way == BY_ROWS
            else (words // columns - 1 if way == BY_COLUMNS else words - _reach(box[0])) // max(box[1].x, 1) + 1
            for box, way in zip(boxes, loading, strict=True)
        )

    elements = (8192 if word < GATHERED_WORD else 4096) if large else SMALL_TILE
    rows = min(elements // (pitch or (row if interleaves else min(widths))), rows_in(held))
    if large:  # gathering, and putting pieces together, cost by the size of the tile
        elements = max(power_of_two(rows * (pitch or (row if interleaves else max(widths))), elements), LONGEST_ROW)
        while slots > 1 and rows_in(held // 2) >= rows and held * word // columns >= 2 * BUFFER_BLOCK:
            held //= 2
    loading += loading[:1] * (power_of_two(len(boxes)) - len(boxes))
    return {
        "tile_rows": rows, "LOADING": sum(way << 2 * k for k, way in enumerate(loading) if way), "HELD": held,
        "ROW_SPAN": row_span, "COLUMN_SPAN": held // columns, "ELEMENTS": elements, "PITCH": pitch,
    }


def _reach(axis: Axis) -> int:
    return (axis.size - 1) * axis.x + 1


def _loading(columns: Axis, rows: Axis, word: int, held: int, row: int) -> int | None:
    """How a piece is loaded. Each way leaves room for four rows."""
    step = LONGEST_STEP // word
    if columns.size == 1 or columns.x <= step:
        if 4 * max(_reach(columns), rows.x) <= held and rows.x <= max(step, 2 * _reach(columns), row):
            return DENSE
        if 4 * _reach(columns) <= held:
            return BY_ROWS
    return BY_COLUMNS if rows.x <= step and power_of_four(columns.size, held) * BUFFER_BLOCK <= held * word else None
