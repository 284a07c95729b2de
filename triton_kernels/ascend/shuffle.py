"""The copy, roll or pad of short, stepped or reversed runs: load dense spans of x, and gather y from them on chip.

A tile stores ROWS runs of y. A run is a stretch of `cells`, and a *cell* is up to three whole axes, such as a pixel's
channels. In the LINES spans of SPAN words that a tile loads, each axis has a stride of its own: its *place*.
The launcher chooses the tile, which must fit the buffer.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    count_outer,
    count_parts,
    count_tiles,
    offset,
    own_share,
    take_part,
    take_tile,
)
from tilemove.triton_kernels.ascend.lanes import below, clamp, fill_words, gather, load_spans, quotient
from tilemove.triton_kernels.tuning import jit


@triton.jit
def _lane_source(index: tl.tensor, inside: tl.tensor, size: tl.tensor, shift: tl.tensor, fill: tl.tensor) -> tuple:
    """Return the index in x along an axis that lies whole in the tile. `inside` loses the lanes that have none."""
    if shift is not None:
        index -= shift
        if fill is None:
            index += below(index, 0) & size
        else:
            inside = inside & below(-1, index) & below(index, size)
    return index, inside


@triton.jit
def _take_digit(
    lane: tl.tensor, places: tl.tensor, inside: tl.tensor, size: tl.tensor, shift: tl.tensor, place: tl.tensor,
    y_stride: tl.tensor, per_y_stride: tl.tensor, fill: tl.tensor, GAPS: tl.constexpr,
) -> tuple:
    """Take the outermost axis that is left off each `lane` of a run, and add its place to the lane's `places`."""
    if size is not None:
        if y_stride is None:
            index, lane = lane, tl.full((), 0, tl.int32)
        else:
            index = quotient(lane, per_y_stride)
            lane -= index * y_stride
        if GAPS:
            inside = inside & below(index, size)
        index, inside = _lane_source(index, inside, size, shift, fill)
        places = places + index * place
    return lane, places, inside


@triton.jit
def _count_blocks(size: tl.tensor, cut: tl.tensor, kept: tl.tensor, block: tl.tensor) -> tl.tensor:
    if size is None:
        count = tl.full((), 1, tl.int64)
    elif kept is None:
        count = count_tiles(size, 0 if cut is None else cut, block)
    else:
        count = count_parts(size, cut, kept, block)
    return count


@triton.jit
def _take_block(
    number: tl.tensor, copied: tl.tensor, size: tl.tensor, cut: tl.tensor, kept: tl.tensor, block: tl.tensor,
) -> tuple:
    """As `take_tile` or, given `kept`, as `take_part`. `copied` turns false for a block of the fill."""
    if size is None:
        x, y, length = 0, 0, 1
    elif kept is None:
        number, x, y, length = take_tile(number, size, 0 if cut is None else cut, block)
    else:
        number, x, y, length, inside = take_part(number, size, cut, kept, block)
        copied = copied & inside
    return number, copied, x, y, length


@triton.jit
def _extent(
    lowest: tl.tensor, reach: tl.tensor, moved: tl.tensor, length: tl.tensor, block: tl.tensor, x_stride: tl.tensor,
    place: tl.tensor,
) -> tuple:
    """Add an axis to a tile's lowest offset, to its last place, and to how far its origin lies from a full tile's."""
    lowest += tl.minimum(offset((length - 1).to(tl.int64), x_stride), 0)
    return lowest, reach + (length - 1) * tl.maximum(place, -place), moved + (block - length) * tl.minimum(place, 0)


@triton.jit
def _gather_tile(
    pointer: tl.tensor, line_stride: tl.tensor, last: tl.tensor, places: tl.tensor, moved: tl.tensor,
    REVERSED: tl.constexpr, LINES: tl.constexpr, SPAN: tl.constexpr,
) -> tl.tensor:
    """Load the spans as far as the place `last`, and gather from them."""
    spans = load_spans(pointer, line_stride, last // SPAN + 1, (last & SPAN - 1) + 1, LINES, SPAN)
    return gather(spans, tl.maximum(places + moved, 0) if REVERSED else places)


@jit
def shuffle_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor, fill: tl.tensor, origin: tl.tensor,
    cell_reach: tl.tensor, cell_words: tl.tensor, line_stride: tl.tensor,
    size0: tl.tensor, shift0: tl.tensor, place0: tl.tensor, y_stride0: tl.tensor, per_y_stride0: tl.tensor,
    size1: tl.tensor, shift1: tl.tensor, place1: tl.tensor, y_stride1: tl.tensor, per_y_stride1: tl.tensor,
    size2: tl.tensor, shift2: tl.tensor, place2: tl.tensor, y_stride2: tl.tensor, per_y_stride2: tl.tensor,
    cells: tl.tensor, cells_shift: tl.tensor, cells_place: tl.tensor, period: tl.tensor, per_period: tl.tensor,
    cells_cut: tl.tensor, cells_kept: tl.tensor, step: tl.tensor, tile_cells: tl.tensor,
    rows: tl.tensor, rows_shift: tl.tensor, rows_place: tl.tensor, rows_cut: tl.tensor, rows_kept: tl.tensor,
    x_row_stride: tl.tensor, y_row_stride: tl.tensor,
    outer_size: tl.tensor, outer_cut: tl.tensor, outer_kept: tl.tensor, x_outer_stride: tl.tensor,
    y_outer_stride: tl.tensor,
    MORE: tl.constexpr, GAPS: tl.constexpr, REVERSED: tl.constexpr, ZEROS: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr, LINES: tl.constexpr, SPAN: tl.constexpr,
) -> None:
    """As `roll_kernel` or, given a `fill`, as `pad_kernel`. The `per_*` are reciprocals.

    An axis that lies whole in a tile has a `*_shift`, and one that takes several is `*_cut` there. When padding, a
    cell's sizes are x's, and the other axes have x's as `*_kept`. With GAPS, the words of a run that no index reaches
    become zero. REVERSED says that x descends along the cells or the rows. `x_offset` is that of a cell's lowest word,
    and its highest is `cell_reach` places further. In a full tile, index 0 of every axis is at the place `origin`.
    An axis of MORE is `(size, cut, kept, x stride, y stride)`. ZEROS says that `fill` is 0, which saves a pass.
    """
    column, at, inside = tl.arange(0, COLUMNS), origin, tl.full((), -1, tl.int32)
    lane, at, inside = _take_digit(column, at, inside, cells, cells_shift, cells_place, period, per_period, fill, GAPS)
    lane, at, inside = _take_digit(lane, at, inside, size2, shift2, place2, y_stride2, per_y_stride2, fill, GAPS)
    lane, at, inside = _take_digit(lane, at, inside, size1, shift1, place1, y_stride1, per_y_stride1, fill, GAPS)
    lane, at, inside = _take_digit(lane, at, inside, size0, shift0, place0, y_stride0, per_y_stride0, fill, GAPS)
    from_x = (inside & below(lane, 1) if GAPS else inside).to(y_ptr.dtype.element_ty)
    if ROWS > 1:
        row, row_inside = _lane_source(tl.arange(0, ROWS), tl.full((ROWS,), -1, tl.int32), rows, rows_shift, fill)
        if fill is not None:  # the buffer has no room to narrow a mask of two axes
            from_x = from_x & row_inside.to(from_x.dtype)[:, None]
        at = at + (row * rows_place)[:, None]
    places = clamp(at, LINES * SPAN - 1)
    if fill is not None:
        filling = tl.broadcast(fill_words(None if ZEROS else fill, column, y_ptr), places)[0]
        margins = filling & ~from_x

    tiles = _count_blocks(cells, cells_cut, cells_kept, tile_cells) * _count_blocks(rows, rows_cut, rows_kept, ROWS)
    first, stop = own_share(tiles * count_outer(outer_size, MORE))
    for tile in range(first, stop):
        copied = tl.full((), 1, tl.int1)
        rest, copied, x_cell, y_cell, width = _take_block(tile, copied, cells, cells_cut, cells_kept, tile_cells)
        rest, copied, x_row, y_row, height = _take_block(rest, copied, rows, rows_cut, rows_kept, ROWS)
        x = x_offset + x_cell * step + offset(x_row, x_row_stride)
        y = y_offset + offset(y_cell, period) + offset(y_row, y_row_stride)
        for k in tl.static_range(len(MORE.value)):
            rest, copied, source, index, _ = _take_block(
                rest, copied, MORE.value[k][0], MORE.value[k][1], MORE.value[k][2], 1
            )
            x, y = x + source * MORE.value[k][3], y + index * MORE.value[k][4]
        _, copied, source, index, _ = _take_block(rest, copied, outer_size, outer_cut, outer_kept, 1)
        x, y = x + offset(source, x_outer_stride), y + offset(index, y_outer_stride)

        targets, mask = y_ptr + y + column, column < offset(width - 1, period) + cell_words
        x, last, moved = _extent(x, cell_reach, 0, width, tile_cells, step, cells_place)
        if ROWS > 1:
            down = tl.arange(0, ROWS)[:, None]
            targets, mask = targets + offset(down.to(tl.int64), y_row_stride), (down < height) & mask
            x, last, moved = _extent(x, last, moved, height, ROWS, x_row_stride, rows_place)
        if fill is None:
            words = _gather_tile(x_ptr + x, line_stride, last, places, moved, REVERSED, LINES, SPAN)
            tl.store(targets, words & from_x if GAPS else words, mask)
        elif copied:
            words = _gather_tile(x_ptr + x, line_stride, last, places, moved, REVERSED, LINES, SPAN)
            tl.store(targets, words & from_x | margins, mask)
        else:
            tl.store(targets, filling, mask)
