"""Whether Ascend should join or split short rows on chip, and how each piece then lies there. All is in words."""

from collections.abc import Sequence
from typing import Any

from tilemove.launch._plan.gathered_tile import LONGEST_STEP, SPAN_WORDS
from tilemove.launch._plan.layout import Axis
from tilemove.launch._plan.strided_copy import GATHERED_FOR_A_STORE, SHORT_STORE, TILE_AXES
from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, power_of_four, power_of_two

Box = list[Axis]  # one piece's copy, innermost axis first
DENSE, BY_ROWS, BY_COLUMNS = range(3)
ELEMENTS, LONGEST_ROW = 4096, 1024


def gathered_pieces(
    boxes: Sequence[Box], word: int, along_rows: bool, splits: bool, large: bool
) -> dict[str, Any] | None:
    """The kernel's arguments, or None where boxes are as quick. `along_rows` says that axis 0 is the joined one."""
    widths, interleaves = [box[0].size for box in boxes], along_rows and not splits
    row = sum(widths) if along_rows else widths[0]
    if not 1 < len(boxes[0]) <= TILE_AXES + 1 or row > LONGEST_ROW:
        return None
    if any((box[0].y, box[1].y) != (1, row if interleaves else box[0].size) for box in boxes):
        return None
    # Rows of a block or more are stored together, if they are neighbours in y.
    short = sum(width * word < (SHORT_STORE if interleaves else BUFFER_BLOCK) for width in widths)
    is_stepped = any(box[0].x > 1 and box[1].x != 1 for box in boxes)
    if row >= GATHERED_FOR_A_STORE * short and not is_stepped:
        return None

    slots = power_of_two(len(boxes))
    held = SPAN_WORDS[word] // (slots if interleaves else 1)
    lines = [_lines(*box[:2], word, held, row) for box in boxes]
    if None in lines:
        return None
    grow = power_of_two if large else power_of_four  # a small call has fewer variants
    reaches = [_reach(box[0]) for box, kind in zip(boxes, lines, strict=True) if kind == BY_ROWS]
    columns = [box[0].size for box, kind in zip(boxes, lines, strict=True) if kind == BY_COLUMNS]
    row_span = grow(max([*reaches, BUFFER_BLOCK // word]), held)
    column_span = max(held // grow(max(columns, default=1), held), BUFFER_BLOCK // word)
    rows = min(ELEMENTS // (row if interleaves else min(widths)), *(
        held // row_span if kind == BY_ROWS
        else (column_span - 1 if kind == BY_COLUMNS else held - _reach(box[0])) // max(box[1].x, 1) + 1
        for box, kind in zip(boxes, lines, strict=True)
    ))
    lines += lines[:1] * (slots - len(boxes))
    return {
        "tile_rows": rows, "LOADING": sum(kind << 2 * k for k, kind in enumerate(lines) if kind), "HELD": held,
        "ROW_SPAN": row_span, "COLUMN_SPAN": column_span,
        "ELEMENTS": max(power_of_two(rows * (row if interleaves else max(widths)), ELEMENTS), LONGEST_ROW) if large else ELEMENTS,
    }


def _reach(axis: Axis) -> int:
    return (axis.size - 1) * axis.x + 1


def _lines(columns: Axis, rows: Axis, word: int, held: int, row: int) -> int | None:
    """How a piece is loaded. Each way leaves room for four rows."""
    step = LONGEST_STEP // word
    if columns.size == 1 or columns.x <= step:
        if 4 * max(_reach(columns), rows.x) <= held and rows.x <= max(step, 2 * _reach(columns), row):
            return DENSE
        if 4 * _reach(columns) <= held:
            return BY_ROWS
    return BY_COLUMNS if rows.x <= step and power_of_four(columns.size, held) * BUFFER_BLOCK <= held * word else None
