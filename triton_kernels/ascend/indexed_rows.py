"""The kernels that move rows by an index. Those that scatter also serve `scatter_kv_cache` and `copy_rows`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import Config, load, load_if, load_run, offset, own_share
from tilemove.triton_kernels.ascend.checks import BAD_INDEX, BAD_SOURCE, report
from tilemove.triton_kernels.ascend.lanes import below, clamp, divide_by, in_range, narrowed
from tilemove.triton_kernels.ascend.runs import (
    RUN_CONFIGS,
    copy_run,
    down,
    own_stretches,
    row_block,
    stretch_rows,
    suited_rows,
)
from tilemove.triton_kernels.ascend.short_rows import (
    SHORT_CONFIGS,
    copy_short_rows,
    own_short_tiles,
    padded_order,
    padded_rows,
    row_words,
    suited_short_rows,
)
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit

# What `_index_at` gives for an index that names no row, and for one beyond the limit.
NONE, BEYOND = tl.constexpr(-1), tl.constexpr(-2)
PADDED_CONFIGS = [Config({"ROWS": rows}) for rows in (128, 64, 32, 16, 8, 4)]


def _suited_padded_rows(args: Arguments) -> dict[str, int]:
    """A tile loads all its rows even if it has fewer, so only cores that have many take tall ones."""
    return {"ROWS": min(4096 // max(args["PAD"], args.get("VALUE_PAD") or 1), 128 if args["rows"] > 80_000 else 32)}


@triton.jit
def _index_at(index_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, row: tl.tensor, stop: tl.tensor) -> tl.tensor:
    """Return the entry of `row`. With no index, each row stands for itself."""
    if index_ptr is None:
        index = row
    else:
        index = load_if(index_ptr, offset(row, stride), row < stop)
        index = tl.where(index < limit, tl.maximum(index, NONE), BEYOND)
    return index


@triton.jit
def _run_from(
    index: tl.tensor, index_ptr: tl.tensor, stride: tl.tensor, limit: tl.tensor, row: tl.tensor, stop: tl.tensor,
    longest: tl.tensor,
) -> tuple:
    """Return the end of the run that `index` starts at `row`, and the index there. Each entry is read once."""
    if index_ptr is None:
        end, index = row + longest, row + longest
    else:
        first, end = index, row
        while (end < tl.minimum(stop, row + longest)) & (index == tl.where(first < 0, first, first + (end - row))):
            end += 1
            index = _index_at(index_ptr, stride, limit, end, stop)
    return end, index


@autotune(RUN_CONFIGS, **closest_to(suited_rows))
@jit
def gather_rows_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, index_ptr: tl.tensor, index_stride: tl.tensor, rows: tl.tensor,
    limit: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, y_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor,
    y_line_stride: tl.tensor, blocks: tl.tensor,
    MORE: tl.constexpr, RUN: tl.constexpr, LINES: tl.constexpr, ROWS: tl.constexpr, DOWN: tl.constexpr = None,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """y[i] = x[index[i]], or zeros unless the index is in [0, limit)."""
    first, last, first_stretch, last_stretch = own_stretches(blocks, None, rows)
    for stretch in range(first_stretch, last_stretch):
        block, _, row, stop = stretch_rows(stretch, first, last, blocks, None, rows)
        x, y, mask, _ = row_block(
            x_ptr, y_ptr, block, width, x_step, y_step, lines, x_line_stride, y_line_stride, MORE, RUN, LINES
        )
        index = _index_at(index_ptr, index_stride, limit, row, stop)
        for _run in range(stop - row):
            report(index == BEYOND, BAD_INDEX, errors_ptr)
            end, following = _run_from(index, index_ptr, index_stride, limit, row, stop, ROWS)
            x_at, y_at = offset(index, x_stride), offset(row, y_stride)
            copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, 0, index >= 0, end - row, ROWS, DOWN)
            row, index = end, following


@autotune(SHORT_CONFIGS, **closest_to(suited_short_rows))
@jit
def gather_short_rows_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, index_ptr: tl.tensor, rows: tl.tensor, limit: tl.tensor, x_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, extent: tl.tensor,
    LANES: tl.constexpr, SPAN: tl.constexpr, PAD: tl.constexpr, ROWS: tl.constexpr, errors_ptr: tl.tensor = None,
    size_class: tl.tensor = 1,
) -> None:
    """As `gather_rows_kernel`."""
    start, stop, step = own_short_tiles(rows, ROWS)
    for first in range(start, stop, step):
        count = tl.minimum(stop - first, step)
        index = narrowed(load_run(index_ptr + first, count, ROWS)) | below(count - 1, tl.arange(0, ROWS))
        copy_short_rows(
            x_ptr, offset(index, x_stride), in_range(index, 0, limit), y_ptr, first, count, None,
            width, x_step, lines, x_line_stride, extent, LANES, SPAN, PAD,
        )
        report(tl.max(index, 0) >= limit, BAD_INDEX, errors_ptr)


@triton.jit
def _page_and_row(index: tl.tensor, PAGE_SIZE: tl.constexpr) -> tuple:
    if PAGE_SIZE is None:
        page, row = index * 0, index
    else:
        page, row = divide_by(tl.maximum(index, 0), PAGE_SIZE)
    return page, row


@triton.jit
def _store_run(
    y: tl.tensor, y_at: tl.tensor, y_stride: tl.tensor, words: tl.tensor, mask: tl.tensor, start: tl.tensor,
    stop: tl.tensor,
) -> None:
    """Store rows `start` to `stop` of a tile, the first of them at `y_at`."""
    row = down(y, words.shape[0])
    targets = y + (y_at - offset(start, y_stride) + offset(row.to(tl.int64), y_stride))
    tl.store(targets, words, (row >= start.to(tl.int32)) & (row < stop.to(tl.int32)) & mask)


@triton.jit
def _store_runs(
    index: tl.tensor, row: tl.tensor, first: tl.tensor, past: tl.tensor, stop: tl.tensor, gap: tl.tensor,
    index_ptr: tl.tensor, index_stride: tl.tensor, limit: tl.tensor, sources_ptr: tl.tensor, sources_stride: tl.tensor,
    source_limit: tl.tensor,
    y: tl.tensor, y_page_stride: tl.tensor, y_stride: tl.tensor, words: tl.tensor, mask: tl.tensor, has_keys: tl.tensor,
    value_y: tl.tensor, value_y_page_stride: tl.tensor, value_y_stride: tl.tensor, value_words: tl.tensor,
    value_mask: tl.tensor, has_values: tl.tensor, errors_ptr: tl.tensor, PAGE_SIZE: tl.constexpr,
) -> tl.tensor:
    """Store a loaded tile of rows `first` to `past` from `row` on, a run at a time. Return the index that follows.

    `index` is that of `row`. `gap` is the next row that has no source, or under `row` if it has yet to be found.
    """
    while row < past:
        report(index == BEYOND, BAD_INDEX, errors_ptr)
        page, in_page = _page_and_row(index, PAGE_SIZE)
        found, longest = index >= 0, past - row if PAGE_SIZE is None else tl.minimum(PAGE_SIZE - in_page, past - row)
        if sources_ptr is not None:
            if gap < row:
                gap, source = row, _index_at(sources_ptr, sources_stride, source_limit, row, past)
                while source >= 0:
                    gap += 1
                    source = _index_at(sources_ptr, sources_stride, source_limit, gap, past)
                report(source == BEYOND, BAD_SOURCE, errors_ptr)
            found, longest = found & (row < gap), tl.maximum(gap - row, 1)
        end, following = _run_from(index, index_ptr, index_stride, limit, row, stop, longest)
        if found & has_keys:
            y_at = offset(page, y_page_stride) + offset(in_page, y_stride)
            _store_run(y, y_at, y_stride, words, mask, row - first, end - first)
        if value_y is not None:
            if found & has_values:
                value_at = offset(page, value_y_page_stride) + offset(in_page, value_y_stride)
                _store_run(value_y, value_at, value_y_stride, value_words, value_mask, row - first, end - first)
        row, index = end, following
    return index


@triton.jit
def _load_tile(
    x: tl.tensor, row: tl.tensor, x_stride: tl.tensor, mask: tl.tensor, count: tl.tensor, ROWS: tl.constexpr,
) -> tl.tensor:
    return load(x + offset(row + down(x, ROWS), x_stride), (down(x, ROWS) < count.to(tl.int32)) & mask)


@autotune(RUN_CONFIGS, **closest_to(suited_rows))
@jit
def scatter_rows_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, index_ptr: tl.tensor, index_stride: tl.tensor, rows: tl.tensor,
    limit: tl.tensor, sources_ptr: tl.tensor, sources_stride: tl.tensor, source_limit: tl.tensor,
    x_stride: tl.tensor, y_page_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor, x_step: tl.tensor,
    y_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, y_line_stride: tl.tensor, blocks: tl.tensor,
    PAGE_SIZE: tl.constexpr, STAGED: tl.constexpr, MORE: tl.constexpr, RUN: tl.constexpr, LINES: tl.constexpr,
    ROWS: tl.constexpr,
    value_x_ptr: tl.tensor = None, value_y_ptr: tl.tensor = None, value_x_stride: tl.tensor = None,
    value_y_page_stride: tl.tensor = None, value_y_stride: tl.tensor = None, value_width: tl.tensor = None,
    value_x_step: tl.tensor = None, value_y_step: tl.tensor = None, value_lines: tl.tensor = None,
    value_x_line_stride: tl.tensor = None, value_y_line_stride: tl.tensor = None,
    VALUE_MORE: tl.constexpr = None, VALUE_RUN: tl.constexpr = None, VALUE_LINES: tl.constexpr = None,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """y[index[i]] = x[sources[i]] where both are within their limits; likewise for the values, if there are any.

    An absent index stands for i. Given a PAGE_SIZE, an index is a slot, and y's rows lie in pages. If STAGED, the
    sources were read before: row i of x is the one for i. One load takes a tile, and one store each run in it.
    """
    IN_ORDER: tl.constexpr = (sources_ptr is None) | STAGED  # a masked load takes consecutive rows only
    first, last, first_stretch, last_stretch = own_stretches(blocks, None, rows)
    for stretch in range(first_stretch, last_stretch):
        block, _, row, stop = stretch_rows(stretch, first, last, blocks, None, rows)
        x, y, mask, has_keys = row_block(
            x_ptr, y_ptr, block, width, x_step, y_step, lines, x_line_stride, y_line_stride, MORE, RUN, LINES
        )
        if value_x_ptr is not None:
            value_x, value_y, value_mask, has_values = row_block(
                value_x_ptr, value_y_ptr, block, value_width, value_x_step, value_y_step, value_lines,
                value_x_line_stride, value_y_line_stride, VALUE_MORE, VALUE_RUN, VALUE_LINES,
            )
        index = _index_at(index_ptr, index_stride, limit, row, stop)
        for start in range(row, stop, ROWS if IN_ORDER else 1):
            top = tl.cast(start, tl.int64)
            run, past = top, tl.minimum(top + (ROWS if IN_ORDER else 1), stop)
            if sources_ptr is None:
                if index == NONE:  # a tile of padding is not read
                    run, index = _run_from(index, index_ptr, index_stride, limit, run, stop, past - run)
            source, count, gap = top, tl.where(run < past, past - top, 0), top - 1
            if not IN_ORDER:
                source = _index_at(sources_ptr, sources_stride, source_limit, top, past)
                count, gap = tl.where(source < 0, 0, count), tl.where(source < 0, gap, past)
            words = _load_tile(x, source, x_stride, mask, tl.where(has_keys, count, 0), ROWS)
            if value_x_ptr is None:
                index = _store_runs(
                    index, run, top, past, stop, gap, index_ptr, index_stride, limit,
                    sources_ptr, sources_stride, source_limit, y, y_page_stride, y_stride, words, mask, has_keys,
                    None, None, None, None, None, None, errors_ptr, PAGE_SIZE,
                )
            else:
                values = _load_tile(value_x, source, value_x_stride, value_mask, tl.where(has_values, count, 0), ROWS)
                index = _store_runs(
                    index, run, top, past, stop, gap, index_ptr, index_stride, limit,
                    sources_ptr, sources_stride, source_limit, y, y_page_stride, y_stride, words, mask, has_keys,
                    value_y, value_y_page_stride, value_y_stride, values, value_mask, has_values, errors_ptr, PAGE_SIZE,
                )


@autotune(PADDED_CONFIGS, **closest_to(_suited_padded_rows))
@jit
def copy_short_rows_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, index_ptr: tl.tensor, rows: tl.tensor, limit: tl.tensor, sources_ptr: tl.tensor,
    source_limit: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, x_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, extent: tl.tensor,
    PAD: tl.constexpr, ROWS: tl.constexpr,
    value_x_ptr: tl.tensor = None, value_y_ptr: tl.tensor = None, value_x_stride: tl.tensor = None,
    value_y_stride: tl.tensor = None, value_width: tl.tensor = None, value_x_step: tl.tensor = None,
    value_lines: tl.tensor = None, value_x_line_stride: tl.tensor = None, value_extent: tl.tensor = None,
    VALUE_PAD: tl.constexpr = None,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """As `scatter_rows_kernel` with sources, for rows that are dense in y. A tile is loaded as `padded_rows`."""
    first, stop = own_share(rows)
    index, lane = _index_at(index_ptr, None, limit, first, stop), tl.arange(0, ROWS)
    y, mask = y_ptr + tl.arange(0, PAD), tl.arange(0, PAD) < row_words(width, lines)
    order = padded_order(width, x_step, lines, x_line_stride, PAD)
    if value_x_ptr is not None:
        value_order = padded_order(value_width, value_x_step, value_lines, value_x_line_stride, VALUE_PAD)
    for start in range(first, stop, ROWS):
        top = tl.cast(start, tl.int64)
        past = tl.minimum(top + ROWS, stop)
        source = narrowed(load_run(sources_ptr + top, past - top, ROWS)) & below(lane, (past - top).to(tl.int32))
        gap = tl.where((tl.min(source, 0) >= 0) & (tl.max(source, 0) < source_limit), past, top - 1)
        source = clamp(source, source_limit - 1)
        at = offset(source, x_stride)
        words = padded_rows(x_ptr, at, tl.max(at, 0), order, extent, (x_step is None) & (lines is None))
        if value_x_ptr is None:
            index = _store_runs(
                index, top, top, past, stop, gap, index_ptr, None, limit, sources_ptr, None, source_limit,
                y, None, y_stride, words, mask, True, None, None, None, None, None, None, errors_ptr, None,
            )
        else:
            at, column = offset(source, value_x_stride), tl.arange(0, VALUE_PAD)
            values = padded_rows(
                value_x_ptr, at, tl.max(at, 0), value_order, value_extent,
                (value_x_step is None) & (value_lines is None),
            )
            index = _store_runs(
                index, top, top, past, stop, gap, index_ptr, None, limit, sources_ptr, None, source_limit,
                y, None, y_stride, words, mask, True, value_y_ptr + column, None, value_y_stride, values,
                column < row_words(value_width, value_lines), True, errors_ptr, None,
            )
