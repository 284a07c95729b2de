"""The tile of a shuffle: which axes it takes, its shape, and where each axis lies in the spans that it loads.

All is counted in words, and axes come in y's order, innermost first.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilemove.launch._plan.layout import Axis
from tilemove.launch._tiling.ascend.boxes import BUFFER_BLOCK
from tilemove.triton_kernels.sizes import power_of_four, power_of_two, snug_block

CELL_AXES = 3
# In bytes: the longest step that costs less to load than to skip, and the shortest run that a tile aims for.
LONGEST_STEP, SHORTEST_RUN = 64, 256
# The words that a tile's spans may hold, for each width. The compilers widen bytes to gather them.
SPAN_WORDS = {1: 16384, 2: 16384, 4: 8192}
# A tile that transposes takes this many words along x's densest axis.
DEPTH = 32


class Tile(NamedTuple):
    axes: list[Axis]  # the cell's, that of the cells, that of the rows, and those outside
    cell_axes: int
    columns: int
    rows: int
    cells: int  # in a run
    places: list[int]  # of the axes along which the tile extends
    lines: int = 1
    span: int = 1
    line_stride: int | None = None


def tile_on_chip(axes: Sequence[Axis], run_axes: int, word: int, large: bool, masked: bool) -> Tile | None:
    """Return the tile with the largest cell whose spans fit. The first `run_axes` may be stored as one run."""
    lanes = 8192 if large and word < (2 if masked else 4) else 4096  # a mask of the lanes takes room too
    for cell_axes in reversed(range(min(run_axes, CELL_AXES + 1))):
        inner, outer = list(axes[:cell_axes + 1]), list(axes[cell_axes + 1:])
        if outer:
            outer.insert(0, outer.pop(_densest(outer, 0)))
        if tile := _shaped([*inner, *outer], cell_axes, lanes, word, large):
            return tile
    return None


def _densest(axes: Sequence[Axis], first: int) -> int:
    return min(range(first, len(axes)), key=lambda k: (axes[k].x == 0, abs(axes[k].x)))


def _shaped(axes: list[Axis], cell_axes: int, lanes: int, word: int, large: bool) -> Tile | None:
    cells, *outer = axes[cell_axes:]
    # The cell's first axis may be contiguous and still too short to load by itself.
    densest = _densest(axes, int(cell_axes > 0 and axes[0].x == 1 and axes[0].x_size * word < BUFFER_BLOCK))
    depth = 1
    if densest >= cell_axes and abs(axes[densest].x) * word <= LONGEST_STEP:
        depth = power_of_two(axes[densest].size, power_of_two(DEPTH // max(abs(axes[densest].x), 1)))
    least_rows = depth if densest > cell_axes else 1
    room = lanes // least_rows
    if cells.y * (4 if least_rows > 1 else max(depth, 4)) > room:
        return None

    run = cells.size * cells.y
    if not outer:
        columns = room
    elif cells.shift and run <= room:  # whole, so that its wrap takes no tile of its own
        columns = max(power_of_two(run), SHORTEST_RUN // word)
    else:
        columns = snug_block(run, max(SHORTEST_RUN // word, 4 * power_of_two(cells.y)), room)
        columns = max(columns, SHORTEST_RUN // 2 // word)
    if not large:  # a few shapes serve every size
        columns = min(power_of_four(columns, room), room)
    rows = lanes // columns if outer else 1
    if large and len(outer) > 1:  # the outermost axis, usually the batch, makes no new variant
        rows = power_of_two(outer[0].size, rows)
    while True:
        while 2 * rows * columns < lanes and columns < run:  # a small tile costs more than some padding
            columns *= 2
        if rows <= least_rows or _placed(axes, cell_axes, columns, rows, word):
            break
        rows //= 2
    while not (tile := _placed(axes, cell_axes, columns, rows, word)):
        columns //= 2
        if columns * word < SHORTEST_RUN or columns < cells.y:
            break
    return tile


def _placed(axes: list[Axis], cell_axes: int, columns: int, rows: int, word: int) -> Tile | None:
    """Return the tile, if its spans fit. In x's order, axes join the span while it stays dense; others make lines."""
    words, cells = SPAN_WORDS[word], columns // axes[cell_axes].y
    counts = [*(axis.x_size for axis in axes[:cell_axes]), cells, rows]
    order = sorted(range(cell_axes + (2 if rows > 1 else 1)), key=lambda k: abs(axes[k].x))
    for k in order[:-1]:
        counts[k] = min(counts[k], axes[k].x_size)
    reach, lines, line_stride, in_lines = 1, 1, 0, list[int]()
    for k in order:
        stride = abs(axes[k].x)
        further = reach + (counts[k] - 1) * stride
        if not in_lines and stride - reach <= max(LONGEST_STEP // word - 1, reach) and further <= words:
            reach = further
            continue
        line_stride = line_stride if in_lines else stride
        if stride < reach or stride % line_stride or stride > 4 * lines * line_stride:
            return None
        lines += (counts[k] - 1) * (stride // line_stride)
        in_lines.append(k)
    span = max(power_of_two(reach), BUFFER_BLOCK // word) if in_lines else words
    if lines * span > words:
        return None
    if lines * (coarse := power_of_four(span, words)) <= words:  # fewer variants
        span = coarse
    places = [axes[k].x // line_stride * span if k in in_lines else axes[k].x for k in range(len(order))]
    return Tile(axes, cell_axes, columns, rows, cells, places, words // span, span, line_stride if in_lines else None)
