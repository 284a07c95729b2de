"""A copy whose inner axes are stepped, reversed or short. `roll` and the slices use it in place of their own kernels.

A *cell* is the innermost axis if that is short, such as a pixel's channels, and otherwise one word.
"""

import triton.language as tl

from tilemove.triton_kernels.common.blocks import (
    BUFFER_BLOCK,
    Arguments,
    cdiv,
    outer_tiles,
    power_of_two,
    snug_block,
    word_bytes,
)
from tilemove.triton_kernels.common.on_chip import below, load_gathered, quotient
from tilemove.triton_kernels.common.targets import ASCEND, GPU
from tilemove.triton_kernels.common.tiles import (
    as_index,
    div_mod,
    indices,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
)
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised

CONFIGS = [Config(ASCEND, 65536), Config(GPU, 8192, warps=4), Config(GPU, 4096, warps=4)]


def _tiling(args: Arguments) -> Arguments:
    word, period, on_chip = word_bytes(args["y_ptr"]), args["period"], args["TARGET"].box_masks_only
    # On chip, an element also needs three indices, and the span holds twice the elements.
    elements = args["TILE_BYTES"] // (16 if on_chip else 4)
    shortest = max(128 // word if on_chip else 32 * args["num_warps"], 4 * power_of_two(period))
    columns = max(snug_block(args["cells"] * period, shortest, elements), BUFFER_BLOCK // word)

    def span(columns: int) -> int:
        reach = (columns // period - 1) * abs(args["step"]) + (args["cell"] - 1) * abs(args["cell_stride"]) + 1
        return max(power_of_two(reach), BUFFER_BLOCK // word) if on_chip else 1

    while span(columns) > 2 * elements:
        columns //= 2
    rows = 1 if args["rows"] is None else min(elements // columns, 2 * elements // span(columns))
    tile_cells = columns // period
    across = cdiv(args["cells"], tile_cells)
    return {
        "COLUMNS": columns, "SPAN": span(columns), "ROWS": rows, "tile_cells": tile_cells, "across": across,
        "tiles": across * cdiv(args["rows"] or 1, rows) * outer_tiles(args),
    }


@autotune(CONFIGS, key=[])
@heuristics(_tiling)
@unspecialised
def gathered_copy(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor,
    cell: tl.tensor, cell_stride: tl.tensor, cell_shift: tl.tensor,
    cells: tl.tensor, step: tl.tensor, period: tl.tensor, per_period: tl.tensor,
    rows: tl.tensor, x_row_stride: tl.tensor, y_row_stride: tl.tensor,
    outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    tile_cells: tl.tensor, across: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[row, j * period + w] = x[row, j * step + (w - cell_shift) % cell * cell_stride], for j < cells and w < cell.

    With GAPS, a period is longer than a cell, and the words between cells become zero. `per_period` is its reciprocal.
    """
    LOOPS: tl.constexpr = TILE.value.TARGET.loops_over_tiles
    ROWS: tl.constexpr = TILE.value.ROWS
    column = tl.arange(0, TILE.value.COLUMNS)
    j = quotient(column, per_period)
    w = column - j * period
    in_cell = below(w, cell)
    if cell_shift is not None:
        w += (below(w, cell_shift) & cell) - cell_shift
    pattern = j * step + w * cell_stride

    first_tile, last_tile = own_tiles(tiles, LOOPS)
    for tile in range(first_tile, last_tile):
        rest, number = div_mod(as_index(tile, TILE.value.WIDE), across, rows is None)
        rest, row, _, present = take_axis(rest, rows, ROWS, 1, outer_size is None, 1, LOOPS)
        _, x_at, y_at = outer_offsets(rest, outer_size, x_outer_stride, y_outer_stride, TILE)
        first = number * tile_cells
        last = tl.minimum(cells - first, tile_cells).to(tl.int32) - 1
        columns = column < last * period + tl.where(first + tile_cells < cells, period, cell)

        along_cells, along_cell = last * step, (cell - 1) * cell_stride
        lowest = tl.minimum(along_cells, 0) + tl.minimum(along_cell, 0)
        reach = tl.maximum(along_cells, 0) + tl.maximum(along_cell, 0) - lowest + 1
        x_at += x_offset + offset(row, x_row_stride) + first * step + lowest
        words = load_gathered(x_ptr + x_at, x_row_stride, present, reach, pattern - lowest, columns, TILE)
        if TILE.value.GAPS:
            words &= in_cell.to(words.dtype)
        y_at = y_at + y_offset + first * period + offset(indices(row, ROWS, 1), y_row_stride) + column
        tl.store(y_ptr + y_at, words, present & columns)
