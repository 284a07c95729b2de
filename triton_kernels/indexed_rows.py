"""The kernels that move rows by an index: `gather_rows`, and `scatter_rows`, which also serves `scatter_kv_cache`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import cdiv
from tilemove.triton_kernels.common.halves import load_vector
from tilemove.triton_kernels.common.picked_rows import PICKED_CONFIGS, PICKED_TILE, fits, move_picked
from tilemove.triton_kernels.common.picking import below
from tilemove.triton_kernels.common.rows import CONFIGS, ONE_PAIR, TWO_PAIRS, line_rows, move_rows, own_lines
from tilemove.triton_kernels.common.segments import read
from tilemove.triton_kernels.common.tiles import offset, own_tiles, peel, tile_axis
from tilemove.triton_kernels.common.tuning import autotune, unspecialised


@triton.jit
def _index_at(
    index_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, place: tl.tensor, stop: tl.tensor, TARGET: tl.constexpr
) -> tl.tensor:
    """-1 for none."""
    index = read(index_ptr, offset(place, stride, 1), place < stop, TARGET)
    return tl.where(index < limit, tl.maximum(index, -1), -1)


@triton.jit
def _run_from(
    index: tl.tensor, index_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, place: tl.tensor, stop: tl.tensor,
    longest: tl.tensor, TARGET: tl.constexpr,
) -> tuple:
    """The end of the run that `index` starts at `place`, and the index there. Each index is read once."""
    if TARGET.value.box_masks_only:
        first, end = index, place
        while (end < tl.minimum(stop, place + longest)) & (index == tl.where(first < 0, -1, first + (end - place))):
            end += 1
            index = _index_at(index_ptr, stride, limit, end, stop, TARGET)
    else:
        end = stop
    return end, index


@triton.jit
def _gather(
    x_ptr: tl.tensor, index_ptr: tl.tensor, y_ptr: tl.tensor, index_stride: tl.tensor, limit: tl.tensor,
    x_stride: tl.tensor, x_outer_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor,
    part: tl.tensor, place: tl.tensor, stop: tl.tensor, TILE: tl.constexpr, TARGET: tl.constexpr,
) -> None:
    index = _index_at(index_ptr, index_stride, limit, place, stop, TARGET)
    for _run in range(stop - place if TARGET.value.box_masks_only else 1):
        end, following = _run_from(index, index_ptr, index_stride, limit, place, stop, TILE.value.rows, TARGET)
        place = move_rows(
            x_ptr, offset(index, x_stride, 1), x_stride, x_outer_stride,
            y_ptr, offset(place, y_stride, 1), y_stride, y_outer_stride, index >= 0, part, place, end, TILE, TARGET,
        )
        index = following


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics(ONE_PAIR)
@unspecialised
def gather_rows(
    x_ptr: tl.tensor, index_ptr: tl.tensor, y_ptr: tl.tensor, places: tl.tensor, index_stride: tl.tensor,
    limit: tl.tensor, x_stride: tl.tensor, x_outer_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor,
    ROW: tl.constexpr, TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    TILE: tl.constexpr, tiles: tl.tensor,
) -> None:
    """y[i] = x[index[i]], or zeros unless the index is in [0, limit)."""
    first_line, last_line = own_lines(tiles, places, TARGET)
    for line in range(first_line, last_line):
        part, _, place, stop = line_rows(line, tiles, None, places, TILE, TARGET)
        _gather(
            x_ptr, index_ptr, y_ptr, index_stride, limit, x_stride, x_outer_stride, y_stride, y_outer_stride,
            part, place, stop, TILE, TARGET,
        )


@autotune(PICKED_CONFIGS, key=[])
@triton.heuristics({**PICKED_TILE, "tiles": lambda args: cdiv(args["places"], args["ROWS"])})
@unspecialised
def picked_gather(
    x_ptr: tl.tensor, index_ptr: tl.tensor, halves_ptr: tl.tensor, y_ptr: tl.tensor, places: tl.tensor,
    limit: tl.tensor, x_stride: tl.tensor, x_outer_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor,
    HALVES: tl.constexpr, ROW: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    TILE: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr, tiles: tl.tensor,
) -> None:
    """`gather_rows` of short contiguous rows. A tile whose indices lie close together is picked from one span."""
    first_tile, last_tile = own_tiles(tiles, True)
    for tile in range(first_tile, last_tile):
        place, count, _ = tile_axis(tl.cast(tile, tl.int64), places, ROWS, 0, True)
        low, high = load_vector(halves_ptr, place, count, None, HALVES, ROWS)
        found = below(low, limit) & below(tl.arange(0, ROWS), count) & ((low | high | 0 - high) >> 31 ^ -1)
        lowest, highest = tl.min(low & found | limit & (found ^ -1), 0), tl.max(low & found, 0)
        reach = tl.maximum(highest + 1 - lowest, 0)
        if fits(reach, TILE, BLOCK):
            move_picked(x_ptr, lowest, reach, (low - lowest) | found ^ -1, y_ptr, place, count, TILE, BLOCK, TARGET)
        else:
            _gather(
                x_ptr, index_ptr, y_ptr, None, limit, x_stride, x_outer_stride, y_stride, y_outer_stride,
                place * 0, place, place + count, TILE, TARGET,
            )


@autotune(CONFIGS, key=["LAYOUT"])
@triton.heuristics(TWO_PAIRS)
@unspecialised
def scatter_rows(
    y_ptr: tl.tensor, value_y_ptr: tl.tensor, x_ptr: tl.tensor, value_x_ptr: tl.tensor, index_ptr: tl.tensor,
    places: tl.tensor, index_stride: tl.tensor, limit: tl.tensor,
    x_stride: tl.tensor, x_outer_stride: tl.tensor,
    y_page_stride: tl.tensor, y_stride: tl.tensor, y_outer_stride: tl.tensor,
    value_x_stride: tl.tensor, value_x_outer_stride: tl.tensor,
    value_y_page_stride: tl.tensor, value_y_stride: tl.tensor, value_y_outer_stride: tl.tensor,
    PAGE_SIZE: tl.constexpr, ROW: tl.constexpr, VALUE_ROW: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr,
    TILE: tl.constexpr, VALUE_TILE: tl.constexpr, tiles: tl.tensor,
) -> None:
    """y[index[i]] = x[i] where the index is in [0, limit), and likewise for the value pair, if there is one.

    Given a PAGE_SIZE, an index is a slot: y's rows lie in pages, and a run ends with its page.
    """
    first_line, last_line = own_lines(tiles, places, TARGET)
    for line in range(first_line, last_line):
        part, _, place, stop = line_rows(line, tiles, None, places, TILE, TARGET)
        index = _index_at(index_ptr, index_stride, limit, place, stop, TARGET)
        for _run in range(stop - place if TARGET.value.box_masks_only else 1):
            if PAGE_SIZE is None:
                page, row, longest = index * 0, index, TILE.value.rows
            else:
                page, row = peel(tl.maximum(index, 0), tl.full((), PAGE_SIZE, tl.int64), False)
                longest = tl.minimum(PAGE_SIZE - row, TILE.value.rows)
            end, following = _run_from(index, index_ptr, index_stride, limit, place, stop, longest, TARGET)
            if value_x_ptr is not None:
                to = offset(page, value_y_page_stride, 1) + offset(row, value_y_stride, 1)
                move_rows(
                    value_x_ptr, offset(place, value_x_stride, 1), value_x_stride, value_x_outer_stride,
                    value_y_ptr, to, value_y_stride, value_y_outer_stride,
                    index >= 0, part, place, end, VALUE_TILE, TARGET,
                )
            place = move_rows(
                x_ptr, offset(place, x_stride, 1), x_stride, x_outer_stride,
                y_ptr, offset(page, y_page_stride, 1) + offset(row, y_stride, 1), y_stride, y_outer_stride,
                index >= 0, part, place, end, TILE, TARGET,
            )
            index = following
