"""The gradient of `feeds_repeat`: a deterministic sum of each run of rows."""

from typing import Any

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, cdiv, power_of_two
from tilemove.triton_kernels.common.counts import block_start, count_at, find_block
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.targets import Target
from tilemove.triton_kernels.common.tiles import indices, offset, outer_offsets, own_tiles, take_axis, tile_axis
from tilemove.triton_kernels.common.tuning import unspecialised
from tilemove.triton_kernels.common.words import load, signed

COUNTS_PER_BLOCK = 16


def tiling(
    target: Target, cores: int, word: int, width: int, contiguous: bool, work: int, outer: int, finish: bool
) -> dict[str, Any]:
    """Block sizes and shares. They are not tuned, since they fix the order of the additions."""
    width = max(width, 2)
    if target.pads_buffer:
        columns = min(power_of_two(width), 1024 if contiguous else 128)
        rows = 16384 // (max(4 * columns, BUFFER_BLOCK) if contiguous else BUFFER_BLOCK * columns)
        shares, options = min(cdiv(work, 16), cores), {}
    elif target.has_warps:
        # With one warp, the sum over rows stays in registers. Finishing a long run is serial, so it takes more.
        columns = min(power_of_two(width), 1024 // word)
        rows = min(8192 // columns, 128) if finish else min(8192 // (columns * word), 32)
        shares = min(cdiv(work, 64), cdiv(2048, cdiv(width, columns) * outer))
        options = {"num_warps": 8 if finish else 1, "num_stages": 1}
    else:
        columns, rows, shares, options = min(power_of_two(width), 2048), 32, cdiv(work, 1024), {}
    tiles = shares * cdiv(width, columns) * outer
    return {"BLOCK_COLUMNS": columns, "BLOCK_ROWS": rows, "shares": shares, "tiles": tiles, **options}


@triton.jit
def _sum_rows(
    pointer: tl.tensor, column_at: tl.tensor, columns: tl.tensor, stride: tl.tensor, first: tl.tensor, stop: tl.tensor,
    FLOAT: tl.constexpr, SIGN: tl.constexpr, ALIGN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> tl.tensor:
    total = tl.zeros((COLUMNS,), tl.float64 if FLOAT == "float64" else tl.float32)
    for row in range(first, stop, ROWS):
        _, _, rows = tile_axis(0, stop - row, ROWS, 1, False)
        at = offset(indices(tl.cast(row, tl.int64), ROWS, 1), stride, ALIGN) + column_at
        total += tl.sum(widen(signed(tl.load(pointer + at, rows & columns, 0), at, SIGN), FLOAT), 0)
    return total


@unspecialised
def segment_sum(
    grad_ptr: tl.tensor, counts_ptr: tl.tensor, ends_ptr: tl.tensor, partial_ptr: tl.tensor, out_ptr: tl.tensor,
    n: tl.tensor, rows: tl.tensor, counts_stride: tl.tensor, grad_row_stride: tl.tensor, out_row_stride: tl.tensor,
    size0: tl.tensor, grad_stride0: tl.tensor, out_stride0: tl.tensor,
    outer_size: tl.tensor, grad_outer_stride: tl.tensor, out_outer_stride: tl.tensor, MORE_AXES: tl.constexpr,
    COUNTS: tl.constexpr, ALIGN: tl.constexpr, FLOAT: tl.constexpr, SIGN: tl.constexpr, FINISH: tl.constexpr,
    TARGET: tl.constexpr, BLOCK_COLUMNS: tl.constexpr, BLOCK_ROWS: tl.constexpr, shares: tl.tensor, tiles: tl.tensor,
) -> None:
    """out[i] = the sum of the rows of `grad` that repeat feed i. Run it twice, the second time with FINISH.

    Each feed takes one *place* for each of its rows and one for writing its sum, and programs take equal shares
    of the places, so neither long runs nor many empty ones unbalance them. A run that crosses shares leaves its
    parts in `partial`: per share, the end of an earlier run in the first half and an open run in the second.
    """
    PARTIAL: tl.constexpr = "float64" if FLOAT == "float64" else "float32"
    blocks = (tl.cast(n, tl.int64) + (COUNTS - 1)) // COUNTS
    length = (block_start(ends_ptr, blocks, rows) + n + shares - 1) // shares
    first_tile, last_tile = own_tiles(tiles, TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        rest, first_column, _, columns = take_axis(
            tl.cast(tile, tl.int64), size0, BLOCK_COLUMNS, 0, False, ALIGN, False
        )
        share, grad_at, out_at = outer_offsets(
            rest, outer_size, grad_outer_stride, out_outer_stride, MORE_AXES, ALIGN, ALIGN, True
        )
        column = indices(first_column, BLOCK_COLUMNS, 0)
        grad_at, out_at = grad_at + offset(column, grad_stride0, ALIGN), out_at + offset(column, out_stride0, ALIGN)
        # `partial` is laid out like `out`, with one row for each half of each share.
        closing_at = out_at + offset(share, out_row_stride, ALIGN)
        open_at = out_at + offset(shares + share, out_row_stride, ALIGN)

        low = share * length
        high = low + length
        block = find_block(ends_ptr, tl.zeros((), tl.int64), blocks, low, rows, COUNTS)
        last_block = block if FINISH else find_block(ends_ptr, block, blocks, high - 1, rows, COUNTS)
        start = block_start(ends_ptr, block, rows)
        for index in range(block * COUNTS, tl.minimum((last_block + 1) * COUNTS, n)):
            feed = tl.cast(index, tl.int64)
            end = tl.minimum(start + count_at(counts_ptr, counts_stride, feed, rows), rows)
            feed_at = out_at + offset(feed, out_row_stride, ALIGN)
            if (end + feed >= low) & (start + feed < (low if FINISH else high)):
                if FINISH:
                    if end + feed < high:
                        opened = shares + (start + feed) // length
                        total = _sum_rows(
                            partial_ptr, out_at, columns, out_row_stride, opened, shares + share,
                            PARTIAL, "", ALIGN, BLOCK_ROWS, BLOCK_COLUMNS,
                        )
                        total += widen(load(partial_ptr, closing_at, columns, ""), PARTIAL)
                        tl.store(out_ptr + feed_at, narrow(total, FLOAT), columns)
                else:
                    total = _sum_rows(
                        grad_ptr, grad_at, columns, grad_row_stride, tl.maximum(start, low - feed),
                        tl.minimum(end, high - feed), FLOAT, SIGN, ALIGN, BLOCK_ROWS, BLOCK_COLUMNS,
                    )
                    if end + feed >= high:
                        tl.store(partial_ptr + open_at, narrow(total, PARTIAL), columns)
                    elif start + feed < low:
                        tl.store(partial_ptr + closing_at, narrow(total, PARTIAL), columns)
                    else:
                        tl.store(out_ptr + feed_at, narrow(total, FLOAT), columns)
            start = end
