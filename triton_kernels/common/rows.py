"""The row mover: copies rows from x to y, where a kernel says which row of one side goes with which of the other.

One side is walked in order: `groups` of `places` rows each. A program gets *lines*, each a range of one group's places
and one *part* of those rows' words. What `place` then is depends on the target:

- On a GPU it is a vector, the rows of one tile, and so is all that a kernel works out from it.
- Where only boxes move in bulk it is a scalar, and the kernel loops over *runs*: rows that are in order on both sides.

Kernels are written once for both. A loop over runs goes round once on a GPU, and a run that is empty moves nothing.
These are `for` loops because Ascend's compiler double-buffers nothing inside a `while`.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.row_tiles import choose_tiles, count_tiles
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER
from tilemove.triton_kernels.common.tiles import (
    along,
    indices,
    multiple,
    offset,
    outer_offsets,
    own_tiles,
    peel,
    take_axis,
    tile_axis,
    tiles_along,
)
from tilemove.triton_kernels.common.tuning import Config, together
from tilemove.triton_kernels.common.words import fill_words, load, store

CONFIGS = [
    Config(ASCEND, 32768),
    Config(ASCEND, 16384),
    Config(GPU, 8192, warps=4),
    Config(GPU, 4096, warps=4),
    Config(GPU, 16384, warps=4),
    Config(GPU, 16384, warps=8),
    Config(INTERPRETER, 1 << 18),
]
ONE_PAIR = {"TILE": lambda args: choose_tiles(args, args["ROW"])[0], "tiles": count_tiles}
TWO_PAIRS = {
    **together(("TILE", "VALUE_TILE"), lambda args: choose_tiles(args, args["ROW"], args["VALUE_ROW"])),
    "tiles": count_tiles,
}


@triton.jit
def own_lines(tiles: tl.tensor, places: tl.tensor, TARGET: tl.constexpr) -> tuple:
    first, stop = own_tiles(tiles, TARGET.value.loops_over_tiles)
    if TARGET.value.box_masks_only:
        first, stop = first // places, (stop + places - 1) // places
    return first, stop


@triton.jit
def line_rows(
    line: tl.tensor, tiles: tl.tensor, groups: tl.tensor, places: tl.tensor, TILE: tl.constexpr, TARGET: tl.constexpr
) -> tuple:
    """A line's part, group, first place and stop. Idle lanes get a real group, and a place from the stop on."""
    ROWS: tl.constexpr = TILE.value.rows
    if TARGET.value.box_masks_only:
        line = tl.cast(line, tl.int64)
        first, stop = own_tiles(tiles, True)
        if groups is None:
            part, group = line, line * 0
        else:
            part, group = peel(line, groups, False)
        place, stop = tl.maximum(first - line * places, 0), tl.minimum(stop - line * places, places)
    else:
        rest, part = peel(tl.cast(line, tl.int32), TILE.value.most_parts, False)
        lane, stop = tl.arange(0, ROWS), tl.cast(places, tl.int64)
        if TILE.value.spans_groups:
            per_tile, reciprocal = ROWS // places, ((1 << 30) - 1) // places + 1
            lane_group = (lane.to(tl.int64) * reciprocal >> 30).to(tl.int32)  # `lane // places`, with no division
            group = rest.to(tl.int64) * per_tile + lane_group
            place = tl.where((lane_group < per_tile) & (group < groups), lane - lane_group * places, stop)
            group = tl.minimum(group, groups - 1)
        else:
            group, number = peel(rest, tiles_along(places, ROWS), groups is None)
            group, place = group.to(tl.int64), number.to(tl.int64) * ROWS + lane
    return part, group, place, stop


@triton.jit
def run_until(end: tl.tensor, limit: tl.tensor, TARGET: tl.constexpr) -> tl.tensor:
    """A run's end, cut short at `limit`. A vector of places has no runs."""
    if TARGET.value.box_masks_only:
        end = tl.minimum(end, limit)
    return end


@triton.jit
def run_within(
    source: tl.tensor, low: tl.tensor, high: tl.tensor, place: tl.tensor, end: tl.tensor, TARGET: tl.constexpr
) -> tuple:
    """Whether `source`, which advances with `place`, is in [low, high); and the end of the run for which that holds."""
    found = (source >= low) & (source < high)
    limit = tl.where(source < low, place + (low - source), tl.where(found, place + (high - source), end))
    return found, run_until(end, limit, TARGET)


@triton.jit
def _axis_offset(
    index: tl.tensor, outer_stride: tl.tensor, STRIDE: tl.constexpr, OUTERMOST: tl.constexpr, ALIGN: tl.constexpr,
    TARGET: tl.constexpr,
) -> tl.tensor:
    if OUTERMOST:
        index = offset(index, outer_stride, ALIGN)
    elif STRIDE != 1 and TARGET.value.box_masks_only:
        # Hide the constant: Triton-Ascend refuses a stride of 0, and for one of 2 reads a word past the last.
        index = index * (tl.num_programs(1).to(tl.int64) + (STRIDE - 1))
    else:
        index = index * STRIDE
    return index


@triton.jit
def _columns(
    part: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor, TILE: tl.constexpr, TARGET: tl.constexpr
) -> tuple:
    """A part of a row: its offsets in x and in y, its mask, and its indices along axis 0."""
    ALIGN: tl.constexpr = TILE.value.align
    AXES: tl.constexpr = TILE.value.axes
    size0, size1 = tl.full((), TILE.value.size0, tl.int64), tl.full((), TILE.value.size1, tl.int64)
    rest, start0, _, mask0 = take_axis(tl.cast(part, tl.int64), size0, TILE.value.block0, 0, False, ALIGN, False)
    rest, start1, _, mask1 = take_axis(rest, size1, TILE.value.block1, 1, False, 1, False)
    index0, index1 = indices(start0, TILE.value.block0, 0), indices(start1, TILE.value.block1, 1)
    x_at = _axis_offset(index0, x_outer_stride, TILE.value.x_stride0, AXES == 1, ALIGN, TARGET)
    y_at = _axis_offset(index0, y_outer_stride, TILE.value.y_stride0, AXES == 1, ALIGN, TARGET)
    if AXES > 1:
        x_at = x_at + _axis_offset(index1, x_outer_stride, TILE.value.x_stride1, AXES == 2, ALIGN, TARGET)
        y_at = y_at + _axis_offset(index1, y_outer_stride, TILE.value.y_stride1, AXES == 2, ALIGN, TARGET)
    if AXES > 2:
        outer_size = tl.full((), TILE.value.outer_size, tl.int64)
        _, x_outer, y_outer = outer_offsets(
            rest, outer_size, x_outer_stride, y_outer_stride, TILE.value.more_axes, ALIGN, ALIGN, True
        )
        x_at, y_at = x_at + x_outer, y_at + y_outer
    return x_at, y_at, mask0 & mask1, indices(start0.to(tl.int32), TILE.value.block0, 0)


@triton.jit
def move_rows(
    x_ptr: tl.tensor, x_at: tl.tensor, x_stride: tl.tensor, x_outer_stride: tl.tensor,
    y_ptr: tl.tensor, y_at: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor,
    found: tl.tensor, part: tl.tensor, place: tl.tensor, end: tl.tensor, TILE: tl.constexpr, TARGET: tl.constexpr,
) -> tl.tensor:
    """Move a part of the rows from `place` to `end`, which start at `x_at` and `y_at`. Gives the next place.

    Rows that are not `found` get the tile's fill, if it has one. `x_stride` and `y_stride` step through a run.
    """
    ROWS: tl.constexpr = TILE.value.rows
    DIM: tl.constexpr = TILE.value.row_dim
    X_SIGN: tl.constexpr = TILE.value.x_sign
    Y_SIGN: tl.constexpr = TILE.value.y_sign
    FILL: tl.constexpr = TILE.value.fill
    x_columns, y_columns, columns, column = _columns(part, x_outer_stride, y_outer_stride, TILE, TARGET)
    if TARGET.value.box_masks_only:
        count = tl.where(part < TILE.value.parts, end - place, 0)
        copied = tl.where(found, count, 0)
        for done in range(0, copied, ROWS):
            row, mask = indices(tl.cast(done, tl.int64), ROWS, DIM), tile_axis(0, count - done, ROWS, DIM, False)[2]
            words = load(x_ptr, x_at + offset(row, x_stride, 1) + x_columns, mask & columns, X_SIGN)
            store(y_ptr, y_at + offset(row, y_stride, 1) + y_columns, words, mask & columns, Y_SIGN)
        if FILL is not None:
            for done in range(copied, count, ROWS):
                row, mask = indices(tl.cast(done, tl.int64), ROWS, DIM), tile_axis(0, count - done, ROWS, DIM, False)[2]
                to = y_at + offset(row, y_stride, 1) + y_columns
                fill = fill_words(column, FILL, TILE.value.fill_words, y_ptr)
                store(y_ptr, to, tl.broadcast(fill, to)[0], mask & columns, Y_SIGN)
        place = end
    elif part < TILE.value.parts:
        present = along(place < end, DIM) & columns
        mask = along(found & (place < end), DIM) & columns
        words = load(x_ptr, along(multiple(x_at, TILE.value.align), DIM) + x_columns, mask, X_SIGN)
        if FILL is not None:
            words = tl.where(mask, words, fill_words(column, FILL, TILE.value.fill_words, y_ptr))
            mask = present
        store(y_ptr, along(multiple(y_at, TILE.value.align), DIM) + y_columns, words, mask, Y_SIGN)
    return place
