"""A copy whose inner axes are short, stepped or reversed. It takes the place of the strided copy's kernels.

A tile stores ROWS runs of y. A run is a stretch of `cells`, and a *cell* is up to three whole axes, such as a pixel's
channels. On Ascend the tile is gathered from SPANS dense spans of x, where each axis has a stride of its own, its
*place*. A GPU's cache holds the spans, so there the places are x's strides.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles, padded_tiles
from tilemove.triton_kernels.common.on_chip import below, clamp, gather, load_span, quotient
from tilemove.triton_kernels.common.targets import ASCEND, GPU
from tilemove.triton_kernels.common.tiles import (
    as_index,
    div_mod,
    first_of,
    indices,
    offset,
    own_tiles,
    packed_axis,
    packed_kept,
    take_part,
)
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import fill_words

# The launcher shapes the tile, since that decides which axes it can take.
CONFIGS = [Config(ASCEND, 65536), Config(GPU, 8192, warps=4), Config(GPU, 8192, warps=8)]


def _tiling(args: Arguments) -> Arguments:
    def count(name: str, block: int) -> int:
        size, shift = args[name], args[f"{name}_cut"]
        if (kept := args[f"{name}_kept"]) is not None:
            return padded_tiles(size, shift, kept, block)
        wrap = 0 if shift is None else shift % size
        return cdiv(wrap, block) + cdiv(size - wrap, block)

    across = count("cells", args["tile_cells"])
    down = None if args["rows"] is None else count("rows", args["ROWS"])
    return {"across": across, "down": down, "tiles": across * (1 if down is None else down) * outer_tiles(args)}


@triton.jit
def _lane_source(index: tl.tensor, inside: tl.tensor, size: tl.tensor, shift: tl.tensor, TILE: tl.constexpr) -> tuple:
    """The index in x along an axis that lies whole in the tile. `inside` loses the lanes that have none."""
    if shift is not None:
        index -= shift
        if TILE.value.FILL is None:
            index += below(index, 0) & size
        else:
            inside = inside & below(-1, index) & below(index, size)
    return index, inside


@triton.jit
def _take_digit(
    lane: tl.tensor, pattern: tl.tensor, inside: tl.tensor, size: tl.tensor, shift: tl.tensor, place: tl.tensor,
    y_stride: tl.tensor, per_y_stride: tl.tensor, TILE: tl.constexpr,
) -> tuple:
    """Take the outermost axis that is left off a `lane` of the run, and add its place to the `pattern`."""
    if size is not None:
        if y_stride is None:
            index, lane = lane, tl.full((), 0, tl.int32)
        else:
            index = quotient(lane, per_y_stride)
            lane -= index * y_stride
        if TILE.value.GAPS:
            inside = inside & below(index, size)
        index, inside = _lane_source(index, inside, size, shift, TILE)
        pattern = pattern + index * place
    return lane, pattern, inside


@triton.jit
def _take_block(
    rest: tl.tensor, kept: tl.tensor, size: tl.tensor, shift: tl.tensor, x_size: tl.tensor, block: tl.tensor,
    blocks: tl.tensor, LAST: tl.constexpr,
) -> tuple:
    """Take an axis off the tile number; gives the rest, `kept`, the start in x and in y, and the length.

    No block crosses the wrap, or an end of a padded x. `kept` turns false where a fill would take the block's place.
    """
    if size is None:
        source, start, length = 0, 0, 1
    elif x_size is not None:
        rest, inside, number, origin, extent = take_part(rest, size, shift, x_size, block, LAST)
        source, kept = number * block, kept & inside
        start, length = origin + source, tl.minimum(extent - source, block).to(tl.int32)
    else:
        rest, number = div_mod(rest, blocks, LAST)
        start = number * block
        if shift is None:
            source, left = start, size - start
        else:
            wrap = tl.where(shift < 0, shift + size, shift)
            wrapped = start < wrap
            source = tl.where(wrapped, start + (size - wrap), (blocks - 1 - number) * block)
            start = tl.where(wrapped, start, source + wrap)
            left, kept = tl.where(wrapped, wrap, size) - start, kept & (wrapped == (shift < 0))
        length = tl.minimum(left, block).to(tl.int32)
    return rest, kept, source, start, length


@autotune(CONFIGS, key=[])
@heuristics(_tiling)
@unspecialised
def gathered_copy(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor,
    size0: tl.tensor, shift0: tl.tensor, place0: tl.tensor, y_stride0: tl.tensor, per_y_stride0: tl.tensor,
    size1: tl.tensor, shift1: tl.tensor, place1: tl.tensor, y_stride1: tl.tensor, per_y_stride1: tl.tensor,
    size2: tl.tensor, shift2: tl.tensor, place2: tl.tensor, y_stride2: tl.tensor, per_y_stride2: tl.tensor,
    cells: tl.tensor, cells_shift: tl.tensor, cells_place: tl.tensor, period: tl.tensor, per_period: tl.tensor,
    cells_cut: tl.tensor, cells_kept: tl.tensor, step: tl.tensor, tile_cells: tl.tensor, cell_words: tl.tensor,
    rows: tl.tensor, rows_shift: tl.tensor, rows_place: tl.tensor, rows_cut: tl.tensor, rows_kept: tl.tensor,
    x_row_stride: tl.tensor, y_row_stride: tl.tensor,
    outer_size: tl.tensor, outer_shift: tl.tensor, outer_kept: tl.tensor,
    x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    origin: tl.tensor, cell_reach: tl.tensor, line_stride: tl.tensor,
    across: tl.tensor, down: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[i0, i1, ...] = x[(i0 - shift0) % size0, (i1 - shift1) % size1, ...]. `per_*` are reciprocals.

    An axis that takes several tiles has its shift as `*_cut`. With FILL, shifts have a sign, and what they move out
    becomes FILL. With GAPS, the words of a run that no index reaches become zero; a GPU has none.
    If PADDED, x is shorter than y: a cell's sizes are x's, and the other axes have x's as `*_kept`.

    On Ascend `x_offset` is that of a cell's lowest word, and its highest is `cell_reach` places further. In a full
    tile, index 0 of every axis is at the place `origin`.
    """
    ON_CHIP: tl.constexpr = TILE.value.TARGET.box_masks_only
    ROWS: tl.constexpr = TILE.value.ROWS
    column = tl.arange(0, TILE.value.COLUMNS)
    pattern, inside = tl.full((), 0, tl.int32), tl.full((), -1, tl.int32)
    lane, pattern, inside = _take_digit(
        column, pattern, inside, cells, cells_shift, cells_place, period, per_period, TILE
    )
    lane, pattern, inside = _take_digit(lane, pattern, inside, size2, shift2, place2, y_stride2, per_y_stride2, TILE)
    lane, pattern, inside = _take_digit(lane, pattern, inside, size1, shift1, place1, y_stride1, per_y_stride1, TILE)
    lane, pattern, inside = _take_digit(lane, pattern, inside, size0, shift0, place0, y_stride0, per_y_stride0, TILE)
    if TILE.value.GAPS:
        inside = inside & below(lane, 1)
    copied = inside.to(y_ptr.dtype.element_ty)
    if ON_CHIP:
        pattern += origin
    if ROWS > 1:
        row, row_inside = _lane_source(tl.arange(0, ROWS), tl.full((ROWS,), -1, tl.int32), rows, rows_shift, TILE)
        if TILE.value.FILL is not None:  # Ascend's buffer has no room to narrow a mask of two axes
            copied = copied & row_inside.to(copied.dtype)[:, None]
        if not ON_CHIP:
            row = as_index(row, TILE.value.WIDE)
        pattern = pattern + (row * rows_place)[:, None]
    if ON_CHIP:
        pattern = clamp(pattern, TILE.value.SPANS * TILE.value.SPAN - 1)
    if TILE.value.FILL is not None:
        fill = tl.broadcast(fill_words(column, y_ptr, TILE), pattern)[0]
        margins = fill & ~copied

    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        rest, kept = as_index(tile, TILE.value.WIDE), tl.full((), 1, tl.int1)
        rest, kept, x_cell, y_cell, width = _take_block(
            rest, kept, cells, cells_cut, cells_kept, tile_cells, across, rows is None
        )
        rest, kept, x_row, y_row, height = _take_block(
            rest, kept, rows, rows_cut, rows_kept, ROWS, down, outer_size is None
        )
        x_at = x_offset + x_cell * step + offset(x_row, x_row_stride)
        y_at = y_offset + offset(y_cell, period)
        for axis in tl.static_range(TILE.value.MORE_AXES % 256):
            size, x_stride, y_stride, shift = packed_axis(axis, TILE)
            if TILE.value.PADDED:
                x_size = packed_kept(axis, TILE)
            else:
                x_size = None
            rest, kept, source, index, _ = _take_block(rest, kept, size, shift, x_size, 1, size, False)
            x_at, y_at = x_at + source * x_stride, y_at + index * y_stride
        _, kept, source, index, _ = _take_block(rest, kept, outer_size, outer_shift, outer_kept, 1, outer_size, True)
        x_at, y_at = x_at + offset(source, x_outer_stride), y_at + offset(index, y_outer_stride)

        mask = column < offset(width - 1, period) + cell_words
        if ROWS > 1:
            mask = first_of(height, ROWS, 1) & mask
        targets = y_ptr + (y_at + offset(indices(y_row, ROWS, 1), y_row_stride)) + column
        if ON_CHIP:
            lowest, reach, moved = _extent(x_at, cell_reach, 0, width, tile_cells, step, cells_place)
            if ROWS > 1:
                lowest, reach, moved = _extent(lowest, reach, moved, height, ROWS, x_row_stride, rows_place)
            if TILE.value.FILL is None:
                words = _gather_tile(x_ptr + lowest, line_stride, reach, pattern, moved, TILE)
                tl.store(targets, words & copied if TILE.value.GAPS else words, mask)
            elif kept:
                words = _gather_tile(x_ptr + lowest, line_stride, reach, pattern, moved, TILE)
                tl.store(targets, words & copied | margins, mask)
            else:
                tl.store(targets, fill, mask)
        elif TILE.value.FILL is None:
            tl.store(targets, tl.load(x_ptr + (x_at + pattern), mask), mask)
        else:
            tl.store(targets, tl.load(x_ptr + (x_at + pattern), mask & (copied != 0) & kept, fill), mask)


@triton.jit
def _extent(
    lowest: tl.tensor, reach: tl.tensor, moved: tl.tensor, length: tl.tensor, block: tl.tensor, x_stride: tl.tensor,
    place: tl.tensor,
) -> tuple:
    """Add an axis to a tile's lowest offset, to its last place, and to how far its origin lies from a full tile's."""
    lowest += tl.minimum(offset((length - 1).to(lowest.dtype), x_stride), 0)
    return lowest, reach + (length - 1) * tl.maximum(place, -place), moved + (block - length) * tl.minimum(place, 0)


@triton.jit
def _gather_tile(
    pointer: tl.tensor, line_stride: tl.tensor, last: tl.tensor, pattern: tl.tensor, moved: tl.tensor,
    TILE: tl.constexpr,
) -> tl.tensor:
    """Load the spans as far as the place `last`, and gather from them."""
    SPANS: tl.constexpr = TILE.value.SPANS
    SPAN: tl.constexpr = TILE.value.SPAN
    lines = first_of((last >> TILE.value.SPAN_BITS) + 1, SPANS, 1)
    spans = load_span(pointer, line_stride, lines, (last & SPAN - 1) + 1, SPANS, SPAN)
    if TILE.value.REVERSED:
        pattern = tl.maximum(pattern + moved, 0)
    return gather(spans, pattern, TILE)
