"""The kernels that move rows by an index: `gather_rows`, and `scatter_rows`, which also serves `scatter_kv_cache`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv
from tilemove.triton_kernels.common.gathered_rows import GATHERED_CONFIGS, copy_gathered, gathered_tiling
from tilemove.triton_kernels.common.halves import load_vector
from tilemove.triton_kernels.common.on_chip import below
from tilemove.triton_kernels.common.row_tiles import CONFIGS, key_value_tiling, row_tiling
from tilemove.triton_kernels.common.rows import copy_rows, has_block, row_block, tile_rows
from tilemove.triton_kernels.common.runs import copy_run, line_rows, load_if, own_lines
from tilemove.triton_kernels.common.tiles import div_mod, offset, own_tiles, tile_axis
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised


@triton.jit
def _index_at(index_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, row: tl.tensor, stop: tl.tensor) -> tl.tensor:
    """A scalar, and -1 for none."""
    index = load_if(index_ptr, offset(row, stride), row < stop)
    return tl.where(index < limit, tl.maximum(index, -1), -1)


@triton.jit
def _run_from(
    index: tl.tensor, index_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, row: tl.tensor, stop: tl.tensor,
    longest: tl.tensor,
) -> tuple:
    """The end of the run that `index` starts at `row`, and the index there. Each index is read once."""
    first, end = index, row
    while (end < tl.minimum(stop, row + longest)) & (index == tl.where(first < 0, -1, first + (end - row))):
        end += 1
        index = _index_at(index_ptr, stride, limit, end, stop)
    return end, index


@triton.jit
def _gather_runs(
    x: tl.tensor, x_stride: tl.tensor, y: tl.tensor, y_stride: tl.tensor, mask: tl.tensor, fill: tl.tensor,
    index_ptr: tl.tensor, index_stride: tl.tensor, limit: tl.tensor, row: tl.tensor, stop: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    index = _index_at(index_ptr, index_stride, limit, row, stop)
    for _run in range(stop - row):
        end, following = _run_from(index, index_ptr, index_stride, limit, row, stop, TILE.value.ROWS)
        x_at, y_at = offset(index, x_stride), offset(row, y_stride)
        copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, index >= 0, end - row, TILE)
        row, index = end, following


@autotune(CONFIGS, key=["layout"])
@heuristics(row_tiling)
@unspecialised
def gather_rows(
    x_ptr: tl.tensor, index_ptr: tl.tensor, y_ptr: tl.tensor,
    rows: tl.tensor, index_stride: tl.tensor, limit: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[i] = x[index[i]], or zeros unless the index is in [0, limit)."""
    if TILE.value.TARGET.box_masks_only:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, _, row, stop = line_rows(line, tiles, blocks, None, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            _gather_runs(x, x_stride, y, y_stride, mask, fill, index_ptr, index_stride, limit, row, stop, TILE)
    else:
        block, _, row, present = tile_rows(blocks, None, rows, TILE)
        x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
        index = tl.load(index_ptr + offset(row, index_stride), present, -1).to(tl.int64)
        found = (index >= 0) & (index < limit)
        copy_rows(x, offset(index, x_stride), y, offset(row, y_stride), mask, fill, found, present, TILE)


def _short_tiling(args: Arguments) -> Arguments:
    tiling = gathered_tiling(args)
    return tiling | {"tiles": cdiv(args["rows"], tiling["GATHERED_ROWS"])}


@autotune(GATHERED_CONFIGS, key=[])
@heuristics(_short_tiling)
@unspecialised
def gather_short_rows(
    x_ptr: tl.tensor, index_ptr: tl.tensor, halves_ptr: tl.tensor, y_ptr: tl.tensor, rows: tl.tensor, limit: tl.tensor,
    x_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, per_row: tl.tensor, tiles: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """`gather_rows` of short contiguous rows. A tile whose indices lie close together is gathered from one span."""
    ROWS: tl.constexpr = TILE.value.GATHERED_ROWS
    first_tile, last_tile = own_tiles(tiles, True)
    for tile in range(first_tile, last_tile):
        row, count, _ = tile_axis(tl.cast(tile, tl.int64), rows, ROWS, 0, True)
        low, high = load_vector(halves_ptr, row, count, None, TILE.value.HALVES, ROWS)
        found = below(low, limit) & below(tl.arange(0, ROWS), count) & ((low | high | 0 - high) >> 31 ^ -1)
        lowest, highest = tl.min(low & found | limit & (found ^ -1), 0), tl.max(low & found, 0)
        reach = tl.maximum(highest + 1 - lowest, 0)
        if reach * width <= TILE.value.SPAN:
            copy_gathered(x_ptr, lowest, reach, (low - lowest) | found ^ -1, y_ptr, row, count, width, per_row, TILE)
        else:
            x, y, mask, fill = row_block(x_ptr, y_ptr, row * 0, width, None, None, None, TILE)
            _gather_runs(x, x_stride, y, y_stride, mask, fill, index_ptr, None, limit, row, row + count, TILE)


@triton.jit
def _page_and_row(index: tl.tensor, PAGE_SIZE: tl.constexpr) -> tuple:
    if PAGE_SIZE is None:
        page, row = index * 0, index
    else:
        page, row = div_mod(tl.maximum(index, 0), tl.full((), PAGE_SIZE, tl.int64))
    return page, row


@autotune(CONFIGS, key=["layout"])
@heuristics(key_value_tiling)
@unspecialised
def scatter_rows(
    y_ptr: tl.tensor, value_y_ptr: tl.tensor, x_ptr: tl.tensor, value_x_ptr: tl.tensor, index_ptr: tl.tensor,
    rows: tl.tensor, index_stride: tl.tensor, limit: tl.tensor,
    x_stride: tl.tensor, y_page_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    value_x_stride: tl.tensor, value_y_page_stride: tl.tensor, value_y_stride: tl.tensor, value_width: tl.tensor,
    value_outer_size: tl.tensor, value_x_outer_stride: tl.tensor, value_y_outer_stride: tl.tensor,
    key_blocks: tl.tensor, value_blocks: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[index[i]] = x[i] where the index is in [0, limit), and likewise for the value pair, if there is one.

    Given a PAGE_SIZE, an index is a slot: y's rows lie in pages, and a run ends with its page.
    """
    PAGE_SIZE: tl.constexpr = TILE.value.PAGE_SIZE
    if TILE.value.TARGET.box_masks_only:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, _, row, stop = line_rows(line, tiles, blocks, None, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            if value_x_ptr is not None:
                value_x, value_y, value_mask, fill = row_block(
                    value_x_ptr, value_y_ptr, block, value_width, value_outer_size,
                    value_x_outer_stride, value_y_outer_stride, TILE.value.VALUE,
                )
            index = _index_at(index_ptr, index_stride, limit, row, stop)
            for _run in range(stop - row):
                page, in_page = _page_and_row(index, PAGE_SIZE)
                longest = TILE.value.ROWS if PAGE_SIZE is None else tl.minimum(PAGE_SIZE - in_page, TILE.value.ROWS)
                end, following = _run_from(index, index_ptr, index_stride, limit, row, stop, longest)
                if value_x_ptr is not None:
                    copy_run(
                        value_x, offset(row, value_x_stride), value_x_stride,
                        value_y, offset(page, value_y_page_stride) + offset(in_page, value_y_stride), value_y_stride,
                        value_mask, fill, (index >= 0) & has_block(block, value_blocks), end - row, TILE.value.VALUE,
                    )
                x_at, y_at = offset(row, x_stride), offset(page, y_page_stride) + offset(in_page, y_stride)
                found = (index >= 0) & has_block(block, key_blocks)
                copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, end - row, TILE)
                row, index = end, following
    else:
        block, _, row, present = tile_rows(blocks, None, rows, TILE)
        index = tl.load(index_ptr + offset(row, index_stride), present, -1).to(tl.int64)
        found = (index >= 0) & (index < limit)
        page, in_page = _page_and_row(index, PAGE_SIZE)
        if value_x_ptr is not None:
            if has_block(block, value_blocks):
                value_x, value_y, value_mask, value_fill = row_block(
                    value_x_ptr, value_y_ptr, block, value_width, value_outer_size,
                    value_x_outer_stride, value_y_outer_stride, TILE.value.VALUE,
                )
                copy_rows(
                    value_x, offset(row, value_x_stride),
                    value_y, offset(page, value_y_page_stride) + offset(in_page, value_y_stride),
                    value_mask, value_fill, found, present, TILE.value.VALUE,
                )
        if has_block(block, key_blocks):
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            y_at = offset(page, y_page_stride) + offset(in_page, y_stride)
            copy_rows(x, offset(row, x_stride), y, y_at, mask, fill, found, present, TILE)
