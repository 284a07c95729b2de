"""Whether Ascend should join or split short rows on chip, and how each piece then lies there. All is in words."""

from collections.abc import Sequence
from typing import Any

from tilemove.launch._plan.layout import GATHERED_WORD, Axis, volume
from tilemove.launch._tiling.ascend.boxes import BUFFER_BLOCK, GATHERED_FOR_A_STORE, SHORT_STORE
from tilemove.launch._tiling.ascend.shuffle_tile import LONGEST_STEP, SPAN_WORDS
from tilemove.launch._tiling.pieces import Box
from tilemove.triton_kernels.sizes import power_of_four, power_of_two

MOST_AXES = 4  # those for which the kernels have arguments
DENSE = -1  # in place of the axis that makes a piece's spans
# Each piece's pattern of indices is worked out for the whole tile, so a small call takes a small one.
SMALL_TILE, LONGEST_ROW = 2048, 1024
# A tile that would hold fewer words is slower than a box.
FEWEST_WORDS = 256


def short_pieces(boxes: Sequence[Box], word: int, joined: int, splits: bool, large: bool) -> dict[str, Any] | None:
    """Return the arguments that describe the tile, or None where boxes are as quick."""
    for row_axes in (2, 1):
        if row_axes < len(boxes[0]) <= MOST_AXES and _gains(boxes, word, row_axes, joined, splits):
            tiles = [box[:row_axes + 1] for box in boxes]
            if form := _form(tiles, word, joined < row_axes, splits, large):
                return form
    return None


def _gains(boxes: Sequence[Box], word: int, row_axes: int, joined: int, splits: bool) -> bool:
    """Whether a row is one run of y, and would otherwise be stored in short runs or loaded word by word."""
    first_axis = sum(box[0].size for box in boxes) if joined == 0 else boxes[0][0].size
    interleaves = joined == 0 and not splits
    if first_axis > LONGEST_ROW or any(box[0].y != 1 for box in boxes):
        return False
    # Runs of a block or more are stored together, if they are neighbours in y.
    short = sum(box[0].size * word < (SHORT_STORE if interleaves else BUFFER_BLOCK) for box in boxes)
    has_short_runs = first_axis < GATHERED_FOR_A_STORE * short
    if row_axes == 2:
        is_run = all(box[1].y == (first_axis if interleaves else box[0].size) for box in boxes)
        return is_run and (has_short_runs or any(box[0].x > 1 for box in boxes))
    if len(boxes[0]) > 2 and first_axis * sum(box[1].size for box in boxes) < FEWEST_WORDS * len(boxes):
        return False
    return has_short_runs or any(box[0].x > 1 and box[1].x != 1 for box in boxes)


def _form(tiles: Sequence[Box], word: int, shares_rows: bool, splits: bool, large: bool) -> dict[str, Any] | None:
    """`tiles` have each piece's axes of a row, and then that of the rows. The pieces may share the whole's rows."""
    widths, interleaves = [volume(tile[:-1]) for tile in tiles], shares_rows and not splits
    row, row_axes = sum(widths) if shares_rows else widths[0], len(tiles[0]) - 1
    is_dense = all(tile[-1].y == (row if interleaves else width) for tile, width in zip(tiles, widths, strict=True))
    if row > LONGEST_ROW or not (is_dense or interleaves):
        return None
    slots = power_of_two(len(tiles))
    held = SPAN_WORDS[word] // (slots if interleaves else 1)
    ways = [_spanned_axis(tile, word, held, row) for tile in tiles]
    if None in ways:
        return None

    grow = power_of_two if large else power_of_four  # a small call has fewer variants
    along = [[tile for tile, way in zip(tiles, ways, strict=True) if way == k] for k in range(row_axes + 1)]
    lines = [grow(max([1, *(tile[k].size for tile in along[k])]), held) for k in range(row_axes)]
    row_span = grow(max([BUFFER_BLOCK // word, *(_reach(tile[:-1]) for tile in along[-1])]), held)

    def rows_in(words: int) -> int:
        def of_piece(tile: Box, way: Any) -> int:
            if way == row_axes:
                return words // row_span
            span = words if way == DENSE else words // lines[way]
            room = span - _reach([axis for k, axis in enumerate(tile[:-1]) if k != way])
            return room // max(tile[-1].x, 1) + 1 if span * word >= BUFFER_BLOCK else 0

        return min(map(of_piece, tiles, ways))

    pitch = None if is_dense else grow(max(row, BUFFER_BLOCK // word), LONGEST_ROW)
    has_room = word < GATHERED_WORD and (row_axes == 1 or len(tiles) == 2)  # each index takes 4 bytes of the buffer
    elements = (8192 if has_room else 4096) if large else SMALL_TILE
    if (rows := min(elements // (pitch or (row if interleaves else min(widths))), rows_in(held))) < 2:
        return None
    if large:  # gathering, and putting pieces together, cost by the size of the tile
        elements = max(power_of_two(rows * (pitch or (row if interleaves else max(widths))), elements), LONGEST_ROW)
        while interleaves and rows_in(held // 2) >= rows:
            held //= 2
    ways += ways[:1] * (slots - len(tiles))
    spans = [*(held // count for count in lines), row_span, held]  # for each way, where DENSE is the last
    return {
        "tile_rows": rows, "ROW_AXES": row_axes, "LANES": elements, "PITCH": pitch, "HELD": held,
        "LOADING": tuple((way, spans[way]) for way in ways if way is not None),
    }


def _reach(axes: Sequence[Axis]) -> int:
    return 1 + sum((axis.size - 1) * axis.x for axis in axes)


def _spanned_axis(tile: Box, word: int, held: int, row: int) -> int | None:
    """The axis that makes a piece's spans. The others must lie close in x, and leave room for four rows."""
    (*row_axes, rows), step = tile, LONGEST_STEP // word
    for way in (DENSE, len(row_axes), *range(len(row_axes))):
        inside = [axis for k, axis in enumerate(row_axes) if k != way]
        reach, in_row = _reach(inside), 0 <= way < len(row_axes)
        span = held // power_of_four(row_axes[way].size, held) if in_row else held
        if reach > max(step * volume(inside), row) or 4 * reach > span or span * word < BUFFER_BLOCK:
            continue
        if way == len(row_axes) or (rows.x <= max(step, 2 * reach, row * (way == DENSE)) and 4 * rows.x <= span):
            return way
    return None
