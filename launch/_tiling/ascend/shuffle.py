"""Planning `shuffle_kernel`, which loads dense spans and rearranges them on chip where a box would be too short."""

from collections.abc import Sequence
from typing import Any

from tilemove.launch._plan.fill import fill_pattern, fill_period
from tilemove.launch._plan.layout import GATHERED_WORD, Axis, base_word, stride_argument
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling.ascend.boxes import (
    BUFFER_BLOCK,
    GATHERED_FOR_A_STORE,
    SHORT_STORE,
    SMALL_BOX,
    box_rows,
    count_boxes,
)
from tilemove.launch._tiling.ascend.shuffle_tile import LONGEST_STEP, Tile, tile_on_chip
from tilemove.launch._tiling.moves import Move, padded_to
from tilemove.triton_kernels.ascend.shuffle import shuffle_kernel
from tilemove.triton_kernels.sizes import cdiv, reciprocal

# In words. Past these, gathering costs more than storing runs apart, and than loading singly those that descend or
# repeat.
LONGEST_GAP, LONGEST_DESCENDING = 128, 1024


def shuffle(backend: Backend, move: Move) -> Launch | None:
    """Return the launch, or None where boxes are as quick."""
    words, is_large = move.in_words(min(base_word(*move.layouts), GATHERED_WORD)), backend.size_class(move.nbytes) > 0
    if not words.axes or _suits_boxes(words.axes, words.word, move.zero_gaps):
        return None
    # A gather costs by the word. Each width costs a compilation, which a small call does not repay.
    word, axes, offsets = words.widest(GATHERED_WORD, move.layouts) if is_large else words
    run_axes, dense_axes = _run_axes(axes, move.zero_gaps), _run_axes(axes, False)
    tile = tile_on_chip(axes, run_axes, word, is_large, bool(move.fill) or dense_axes < run_axes)
    if not tile or (move.fill and fill_period(move.fill) > word and not tile.cell_axes):
        return None
    if not can_gather(backend, move.y.device):
        return None
    x, y = (layout.as_words(word) for layout in move.layouts)
    fill = fill_pattern(move.fill)
    return Launch(
        shuffle_kernel, count_boxes(padded_to(2, tile.axes[tile.cell_axes:]), tile.cells, tile.rows), x_ptr=x, y_ptr=y,
        y_offset=offsets["y_offset"], **_arguments(tile, offsets["x_offset"]), fill=fill, ZEROS=fill == 0,
        GAPS=tile.cell_axes >= dense_axes,
    )


def _suits_boxes(axes: Sequence[Axis], word: int, zero_gaps: bool) -> bool:
    """Whether Ascend's plain or transposing tiles would load and store long enough runs."""
    run, *outer = axes
    if run.y != 1:
        return not zero_gaps
    stores_apart = run.size * word >= SHORT_STORE * (2 if run.shift else 1)
    if run.kept:
        parts = run.shift, run.kept, run.size - run.shift - run.kept
        stores_apart = run.size >= GATHERED_FOR_A_STORE * sum(0 < part * word < SHORT_STORE for part in parts)
    if run.x == 1:
        if not outer:
            return True
        rows = outer[box_rows(run, outer, word)]
        if (rows.x <= 0 and run.size <= LONGEST_DESCENDING) or stores_apart:
            return rows.x > 0 or run.size > LONGEST_DESCENDING
    elif not (dense := [axis for axis in outer if axis.x == 1 and axis.size * word >= BUFFER_BLOCK]):
        return stores_apart and all(abs(axis.x) * word > LONGEST_STEP for axis in axes)
    else:
        rows = dense[0]
        if run.x < 0:
            return False
    stores_together = not (run.shift or run.kept) and rows.y == run.size and run.size * word >= BUFFER_BLOCK
    is_whole = run.x == 1 and len(outer) == 1
    return (stores_apart or stores_together) and (is_whole or run.size * rows.size * word >= SMALL_BOX)


def _run_axes(axes: Sequence[Axis], zero_gaps: bool) -> int:
    """How many of the axes make one run of y."""
    words = 1
    for count, axis in enumerate(axes):
        if axis.y != words and not (zero_gaps and words < axis.y <= words + LONGEST_GAP):
            return count
        words += (axis.size - 1) * axis.y
    return len(axes)


def _arguments(tile: Tile, x_offset: int) -> dict[str, Any]:
    cell, (cells, *outer) = tile.axes[:tile.cell_axes], tile.axes[tile.cell_axes:]
    # Even tiles leave no short run at the end.
    tile_cells = cdiv(cells.x_size, cdiv(cells.x_size, tile.cells)) if tile.rows > 1 else tile.cells
    counts = [*(axis.x_size for axis in cell), tile_cells, tile.rows]
    ends = [(count - 1) * place for count, place in zip(counts, tile.places, strict=False)]
    args: dict[str, Any] = {
        "x_offset": x_offset + sum((axis.x_size - 1) * min(axis.x, 0) for axis in cell),
        "origin": -sum(end for end, place in zip(ends, tile.places, strict=True) if place < 0),
        "cell_reach": sum(map(abs, ends[:len(cell)])), "cell_words": 1 + sum((axis.size - 1) * axis.y for axis in cell),
        "cells": cells.size, "step": cells.x, "cells_place": tile.places[len(cell)], "tile_cells": tile_cells,
        **_y_stride(cells, "period"), **_shift(cells, "cells", tile.cells), "line_stride": tile.line_stride,
        "MORE": tuple((axis.size, axis.shift, axis.kept, axis.x, axis.y) for axis in outer[1:-1]),
        "REVERSED": any(place < 0 for place in tile.places[len(cell):]),
        "ROWS": tile.rows, "COLUMNS": tile.columns, "LINES": tile.lines, "SPAN": tile.span,
    }
    for k, axis in enumerate(cell):
        args |= {f"size{k}": axis.x_size, f"shift{k}": _passed_shift(axis), f"place{k}": tile.places[k]}
        args |= _y_stride(axis, f"y_stride{k}")
    if outer:
        args |= {"rows": outer[0].size, "rows_place": tile.places[-1] if tile.rows > 1 else None}
        args |= {"x_row_stride": stride_argument(outer[0].x), "y_row_stride": stride_argument(outer[0].y)}
        args |= _shift(outer[0], "rows", tile.rows)
    if outer[1:]:
        args |= {"outer_size": outer[-1].size, "outer_cut": _passed_shift(outer[-1]), "outer_kept": outer[-1].kept}
        args |= {"x_outer_stride": outer[-1].x, "y_outer_stride": outer[-1].y}
    return args


def _y_stride(axis: Axis, name: str) -> dict[str, int | None]:
    return {name: stride_argument(axis.y), f"per_{name}": None if axis.y == 1 else reciprocal(axis.y)}


def _passed_shift(axis: Axis) -> int | None:
    return axis.shift if axis.shift or axis.kept else None


def _shift(axis: Axis, name: str, block: int) -> dict[str, int]:
    """An axis that fits one tile turns in the gather; a longer one is cut at its wrap, and a padded one at x's ends."""
    if axis.kept:
        return {f"{name}_cut": axis.shift, f"{name}_kept": axis.kept}
    return {f"{name}_{'shift' if axis.size <= block else 'cut'}": axis.shift} if axis.shift else {}
