"""The kernels that move rows by an index. `scatter_rows` also serves `scatter_kv_cache` and `copy_rows`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.gathered_rows import padded_rows
from tilemove.triton_kernels.common.lanes import divide_by, in_range, less, narrowed
from tilemove.triton_kernels.common.look_up import as_indices
from tilemove.triton_kernels.common.row_tiles import CONFIGS, row_tiling, scatter_tiling
from tilemove.triton_kernels.common.rows import across_threads, copy_rows, has_block, row_block, tile_rows
from tilemove.triton_kernels.common.runs import copy_run, line_rows, load_if, load_run, own_lines, store_run
from tilemove.triton_kernels.common.tiles import offset, own_tiles
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import load


@triton.jit
def _index_at(index_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, row: tl.tensor, stop: tl.tensor) -> tl.tensor:
    """A scalar, and -1 for none. With no index, each row stands for itself."""
    if index_ptr is None:
        index = row
    else:
        index = load_if(index_ptr, offset(row, stride), row < stop)
        index = tl.where(index < limit, tl.maximum(index, -1), -1)
    return index


@triton.jit
def _run_from(
    index: tl.tensor, index_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, row: tl.tensor, stop: tl.tensor,
    longest: tl.tensor,
) -> tuple:
    """The end of the run that `index` starts at `row`, and the index there. Each index is read once."""
    if index_ptr is None:
        end, index = row + longest, row + longest
    else:
        first, end = index, row
        while (end < tl.minimum(stop, row + longest)) & (index == tl.where(first < 0, -1, first + (end - row))):
            end += 1
            index = _index_at(index_ptr, stride, limit, end, stop)
    return end, index


@triton.jit
def _indices(
    index_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, row: tl.tensor, count: tl.tensor, TILE: tl.constexpr
) -> tuple:
    """A tile's indices, and which are in range. Those past the `count` may be anything."""
    if index_ptr is None:
        index = across_threads(row, TILE)
    else:
        index = as_indices(load(index_ptr + offset(row, stride), tl.arange(0, TILE.value.ROWS) < count), TILE)
    return index, in_range(index, 0, limit)


@autotune(CONFIGS, key=["layout"])
@heuristics(row_tiling)
@unspecialised
def gather_rows(
    x_ptr: tl.tensor, index_ptr: tl.tensor, y_ptr: tl.tensor,
    rows: tl.tensor, index_stride: tl.tensor, limit: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    extent: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[i] = x[index[i]], or zeros unless the index is in [0, limit)."""
    if TILE.value.AS_RUNS:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, _, row, stop = line_rows(line, tiles, blocks, None, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            index = _index_at(index_ptr, index_stride, limit, row, stop)
            for _run in range(stop - row):
                end, following = _run_from(index, index_ptr, index_stride, limit, row, stop, TILE.value.ROWS)
                x_at, y_at = offset(index, x_stride), offset(row, y_stride)
                copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, index >= 0, end - row, TILE)
                row, index = end, following
    else:
        first_tile, last_tile = own_tiles(tiles, TILE.value.ON_CHIP)
        for tile in range(first_tile, last_tile):
            block, _, row, first, count = tile_rows(tile, tiles, blocks, None, rows, TILE)
            index, found = _indices(index_ptr, index_stride, limit, row, count, TILE)
            y_at = offset(across_threads(row, TILE), y_stride)
            copy_rows(
                x_ptr, offset(index, x_stride), found, y_ptr, y_at, block, first, count,
                width, outer_size, x_outer_stride, y_outer_stride, extent, TILE,
            )


@triton.jit
def _page_and_row(index: tl.tensor, TILE: tl.constexpr) -> tuple:
    if TILE.value.PAGE_SIZE is None:
        page, row = index * 0, index
    else:
        page, row = divide_by(tl.maximum(index, 0), TILE.value.PAGE_SIZE, TILE)
    return page, row


@triton.jit
def _sources(
    sources_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, first: tl.tensor, past: tl.tensor, TILE: tl.constexpr
) -> tuple:
    """A tile's first row in x or, given a PAD, each of its rows. Then the `gap`: the first row that has no source.

    That is `past` if all have one, and under `first` if it has yet to be found.
    """
    if sources_ptr is None:
        source, gap = first, past
    elif TILE.value.PAD is None:
        source = _index_at(sources_ptr, stride, limit, first, past)
        gap = tl.where(source < 0, first, past)
    else:
        row, count = tl.arange(0, TILE.value.ROWS), (past - first).to(tl.int32)
        source = tl.where(less(row, count), narrowed(load(sources_ptr + first + row, row < count)), 0)
        gap = tl.where((tl.min(source, 0) >= 0) & (tl.max(source, 0) < limit), past, first - 1)
        source = tl.minimum(tl.maximum(source, 0), limit - 1)
    return source, gap


@triton.jit
def _next_gap(
    sources_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, row: tl.tensor, past: tl.tensor
) -> tl.tensor:
    source = _index_at(sources_ptr, stride, limit, row, past)
    while source >= 0:
        row += 1
        source = _index_at(sources_ptr, stride, limit, row, past)
    return row


@triton.jit
def _scattered_block(
    x_ptr: tl.tensor, y_ptr: tl.tensor, block: tl.tensor, width: tl.tensor, outer_size: tl.tensor,
    x_outer_stride: tl.tensor, y_outer_stride: tl.tensor, TILE: tl.constexpr,
) -> tuple:
    """As `row_block`, with no fill. Given a PAD, the block is a whole row, which is dense in y."""
    if TILE.value.PAD is None:
        x, y, mask, _fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
    else:
        column = tl.arange(0, TILE.value.PAD)
        x, y, mask = x_ptr, y_ptr + column, column < (width if outer_size is None else width * outer_size)
    return x, y, mask


@triton.jit
def _load_tile(
    x: tl.tensor, source: tl.tensor, x_stride: tl.tensor, columns: tl.tensor, count: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, extent: tl.tensor, TILE: tl.constexpr,
) -> tl.tensor:
    if TILE.value.PAD is None:
        words = load_run(x, source, x_stride, columns, count, TILE)
    else:
        words = padded_rows(x, offset(source, x_stride), width, outer_size, x_outer_stride, extent, TILE)
    return words


@autotune(CONFIGS, key=["layout"])
@heuristics(scatter_tiling)
@unspecialised
def scatter_rows(
    y_ptr: tl.tensor, value_y_ptr: tl.tensor, x_ptr: tl.tensor, value_x_ptr: tl.tensor,
    index_ptr: tl.tensor, sources_ptr: tl.tensor,
    rows: tl.tensor, index_stride: tl.tensor, limit: tl.tensor, sources_stride: tl.tensor, source_limit: tl.tensor,
    x_stride: tl.tensor, y_page_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    value_x_stride: tl.tensor, value_y_page_stride: tl.tensor, value_y_stride: tl.tensor, value_width: tl.tensor,
    value_outer_size: tl.tensor, value_x_outer_stride: tl.tensor, value_y_outer_stride: tl.tensor,
    extent: tl.tensor, value_extent: tl.tensor,
    key_blocks: tl.tensor, value_blocks: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """y[index[i]] = x[sources[i]] where both are within their limits, and likewise for the value pair, if there is one.

    An absent index stands for i. Given a PAGE_SIZE, an index is a slot: y's rows lie in pages, and a run ends with one.
    """
    PAGE_SIZE: tl.constexpr = TILE.value.PAGE_SIZE
    if TILE.value.AS_RUNS:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, _, row, stop = line_rows(line, tiles, blocks, None, rows)
            x, y, mask = _scattered_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            if value_x_ptr is not None:
                value_x, value_y, value_mask = _scattered_block(
                    value_x_ptr, value_y_ptr, block, value_width, value_outer_size,
                    value_x_outer_stride, value_y_outer_stride, TILE.value.VALUE,
                )
            index = _index_at(index_ptr, index_stride, limit, row, stop)
            for start in range(row, stop, TILE.value.STEP):  # one load for a tile, and a store for each run in it
                first = tl.cast(start, tl.int64)
                run, past = first, tl.minimum(first + TILE.value.STEP, stop)
                if index < 0:  # a tile of padding is not read
                    run, index = _run_from(index, index_ptr, index_stride, limit, run, stop, past - run)
                has_key = has_block(block, key_blocks) & (run < past)
                has_value = has_block(block, value_blocks) & (run < past)
                source, gap = _sources(sources_ptr, sources_stride, source_limit, first, past, TILE)
                count = tl.where(has_key, gap - first, 0)
                words = _load_tile(x, source, x_stride, mask, count, width, outer_size, x_outer_stride, extent, TILE)
                if value_x_ptr is not None:
                    value_words = _load_tile(
                        value_x, source, value_x_stride, value_mask, tl.where(has_value, gap - first, 0),
                        value_width, value_outer_size, value_x_outer_stride, value_extent, TILE.value.VALUE,
                    )
                while run < past:
                    page, in_page = _page_and_row(index, TILE)
                    longest = past - run if PAGE_SIZE is None else tl.minimum(PAGE_SIZE - in_page, past - run)
                    found = index >= 0
                    if sources_ptr is not None:
                        if gap < run:
                            gap = _next_gap(sources_ptr, sources_stride, source_limit, run, past)
                        found, longest = found & (run < gap), tl.maximum(gap - run, 1)
                    end, following = _run_from(index, index_ptr, index_stride, limit, run, stop, longest)
                    if found & has_key:
                        y_at = offset(page, y_page_stride) + offset(in_page, y_stride)
                        store_run(y, y_at, y_stride, words, mask, run - first, end - first, TILE)
                    if value_x_ptr is not None:
                        if found & has_value:
                            store_run(
                                value_y, offset(page, value_y_page_stride) + offset(in_page, value_y_stride),
                                value_y_stride, value_words, value_mask, run - first, end - first, TILE.value.VALUE,
                            )
                    run, index = end, following
    else:
        block, _, row, first, count = tile_rows(tl.program_id(0), tiles, blocks, None, rows, TILE)
        index, found = _indices(index_ptr, index_stride, limit, row, count, TILE)
        if sources_ptr is not None:
            row, has_source = _indices(sources_ptr, sources_stride, source_limit, row, count, TILE)
            found &= has_source
        page, in_page = _page_and_row(index, TILE)
        if value_x_ptr is not None:
            if has_block(block, value_blocks):
                copy_rows(
                    value_x_ptr, offset(row, value_x_stride), found,
                    value_y_ptr, offset(page, value_y_page_stride) + offset(in_page, value_y_stride),
                    block, first, count, value_width, value_outer_size, value_x_outer_stride, value_y_outer_stride,
                    None, TILE.value.VALUE,
                )
        if has_block(block, key_blocks):
            y_at = offset(page, y_page_stride) + offset(in_page, y_stride)
            copy_rows(
                x_ptr, offset(row, x_stride), found, y_ptr, y_at, block, first, count,
                width, outer_size, x_outer_stride, y_outer_stride, None, TILE,
            )
