"""The kernel of `gather_segments` and `scatter_segments`. A row of their table is a *page* here, of `longest` rows."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.lanes import in_range, less
from tilemove.triton_kernels.common.look_up import load_index
from tilemove.triton_kernels.common.row_tiles import CONFIGS, row_tiling
from tilemove.triton_kernels.common.rows import across_threads, copy_rows, row_block, tile_rows
from tilemove.triton_kernels.common.runs import copy_run, fill_run, line_rows, load_if, own_lines
from tilemove.triton_kernels.common.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.common.tiles import offset, own_tiles
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised


@triton.jit
def _between(value: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value, low), high)


@triton.jit
def _offsets(
    row: tl.tensor, page: tl.tensor, position: tl.tensor, page_stride: tl.tensor, x_stride: tl.tensor,
    y_stride: tl.tensor, TILE: tl.constexpr,
) -> tuple:
    """Where a packed row and its partner lie in x and in y."""
    if TILE.value.SCATTERS:
        x_at, y_at = offset(row, x_stride), offset(page, page_stride) + offset(position, y_stride)
    else:
        x_at, y_at = offset(page, page_stride) + offset(position, x_stride), offset(row, y_stride)
    return x_at, y_at


@autotune(CONFIGS, key=["layout", "SCATTERS"])
@heuristics(row_tiling)
@unspecialised
def move_segments(
    x_ptr: tl.tensor, y_ptr: tl.tensor,
    offsets_ptr: tl.tensor, pages_ptr: tl.tensor, starts_ptr: tl.tensor, lengths_ptr: tl.tensor,
    offsets_stride: tl.tensor, pages_stride: tl.tensor, starts_stride: tl.tensor, lengths_stride: tl.tensor,
    rows: tl.tensor, segments: tl.tensor, limit: tl.tensor, longest: tl.tensor, flat: tl.tensor,
    page_stride: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    extent: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Row j of segment s has the partner table[pages[s], starts[s] + j], if that exists and j is under lengths[s].

    If it SCATTERS, the table is y. Otherwise the table is x, and a row with no partner is zeros.
    AS_RUNS, x and y may have their rows' elements as rows, `flat` of them for each.
    """
    if TILE.value.AS_RUNS:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, _, row, stop = line_rows(line, tiles, blocks, None, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, row, stop, TILE)
            for entry in range(first_entry, last_entry):
                page, low, _high, inside, end = next_segment(
                    offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop, TILE
                )
                origin, past = low, end  # the packed row that goes with position 0, and the end of those that are kept
                if starts_ptr is not None:
                    origin -= _between(load_if(starts_ptr, offset(page, starts_stride), inside), 0 - rows, longest)
                if lengths_ptr is not None:
                    past = low + _between(load_if(lengths_ptr, offset(page, lengths_stride), inside), 0, end - low)
                if pages_ptr is not None:
                    page = load_if(pages_ptr, offset(page, pages_stride), inside)
                first = _between(origin, row, end)
                found = inside & (page >= 0) & (page < limit)
                past = tl.where(found, tl.maximum(tl.minimum(origin + longest, past), first), first)
                position, first, past = offset(first - origin, flat), offset(first, flat), offset(past, flat)
                x_at, y_at = _offsets(first, page, position, page_stride, x_stride, y_stride, TILE)
                copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, past - first, TILE)
                if TILE.value.FILL is not None:
                    fill_run(y, 0, y_stride, mask, fill, offset(row, flat), first, TILE)
                    fill_run(y, 0, y_stride, mask, fill, past, offset(end, flat), TILE)
                row = end
    else:
        first_tile, last_tile = own_tiles(tiles, TILE.value.ON_CHIP)
        for tile in range(first_tile, last_tile):
            block, _, row, first, count = tile_rows(tile, tiles, blocks, None, rows, TILE)
            segment, low, _high, inside = find_segments(
                offsets_ptr, offsets_stride, segments, rows, row, first, first + count - 1, TILE
            )
            page, position, found = segment, row - low, inside
            if lengths_ptr is not None:
                found &= less(position, load_index(lengths_ptr, offset(segment, lengths_stride), inside, TILE))
            if starts_ptr is not None:
                position += load_index(starts_ptr, offset(segment, starts_stride), inside, TILE)
            if pages_ptr is not None:
                page = load_index(pages_ptr, offset(segment, pages_stride), inside, TILE)
            found &= in_range(page, 0, limit) & in_range(position, 0, longest)
            x_at, y_at = _offsets(across_threads(row, TILE), page, position, page_stride, x_stride, y_stride, TILE)
            copy_rows(
                x_ptr, x_at, found, y_ptr, y_at, block, first, count,
                width, outer_size, x_outer_stride, y_outer_stride, extent, TILE,
            )
