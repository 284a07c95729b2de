"""The kernels of `advance_step`. Each tensor's `*_HALVES` is 1 for int32 and 2 for int64."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, power_of_two
from tilemove.triton_kernels.common.halves import (
    add,
    increment,
    load_tile,
    load_vector,
    store_tile,
    store_vector,
)
from tilemove.triton_kernels.common.lanes import divide, divide_by, less
from tilemove.triton_kernels.common.slots import as_position, slots_in, table_entries
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER
from tilemove.triton_kernels.common.tiles import arange_along, as_index, offset, own_tiles, tile_axis
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised

# A tile's bytes count one int64 tensor's.
CONFIGS = [
    Config(ASCEND, 512),
    Config(ASCEND, 2048),
    Config(GPU, 1024, warps=4),
    Config(GPU, 256, warps=1),
    Config(GPU, 4096, warps=8),
    Config(INTERPRETER, 1 << 17),
]
STATE = ["tokens_ptr", "positions_ptr", "lengths_ptr", "slots_ptr"]


def _block_rows(args: Arguments, rows: int, columns: int = 1) -> int:
    most = args["TILE_BYTES"] // 8 // columns
    if args["TARGET"].loops_over_tiles and args["size_bucket"] > 1:
        most = max(most, 256 // columns)  # every core has enough rows for tiles that repay their instructions
    if args["TARGET"].pads_buffer and columns > 1 and args["tokens_stride"] is not None:
        most //= 2  # each strided word takes a whole block of the buffer
    return most if args["TARGET"].compiles else min(most, power_of_two(max(rows, 2)))


def _tiling(args: Arguments) -> Arguments:
    rows = max(args["advancing"], args["padding"])
    block = _block_rows(args, rows)
    return {"BLOCK": block, "tiles": cdiv(rows, block)}


def _speculative_tiling(args: Arguments) -> Arguments:
    shortest = 8 if args["TARGET"].pads_buffer else 2  # the buffer pads shorter rows to eight words anyway
    columns = min(power_of_two(max(args["entries"], shortest)), args["TILE_BYTES"] // 16)
    rows = _block_rows(args, args["requests"], columns)
    return {"ROWS": rows, "COLUMNS": columns, "tiles": cdiv(args["requests"], rows)}


@triton.jit
def _slots(
    table_ptr: tl.tensor, low: tl.tensor, high: tl.tensor, row: tl.tensor, present: tl.tensor,
    height: tl.tensor, width: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor, extent: tl.tensor,
    TILE: tl.constexpr,
) -> tuple:
    """The slots of positions (low, high) in table rows `row`; -1 outside the table or the slot's dtype.

    A negative entry names no block, and gives -1 too, unless CANN.
    """
    CANN: tl.constexpr = TILE.value.CANN
    position, valid = as_position(low, high, TILE)
    column, within = divide_by(position, TILE.value.PAGE_SIZE, TILE)
    valid = present & valid & less(column, tl.cast(width, column.dtype) * (height if CANN else 1))
    if not CANN:
        at = offset(row, row_stride) + offset(column, column_stride)
    elif row_stride is None:  # the table is one flat run
        at = offset(column, column_stride)
    else:
        flat_row, column = divide(column, width, TILE)
        at = flat_row * row_stride + offset(column, column_stride)
    block_low, block_high = table_entries(table_ptr, at, valid, extent, TILE)
    if CANN:
        lead = row * width
        lead_high = (lead >> 32).to(tl.int32) if TILE.value.WIDE else 0
        was_negative = block_high >> 31 != 0
        block_low, block_high = add(block_low, block_high, lead.to(tl.int32), lead_high)
        valid = valid & (was_negative | (block_high >> 31 == 0))
    else:
        valid = valid & (block_high >> 31 == 0)
    return slots_in(block_low, block_high, within, valid, TILE.value.TABLE_HALVES == 1 and not CANN, TILE)


@triton.jit
def _pad(
    pointer: tl.tensor, value: tl.tensor, origin: tl.tensor, stride: tl.tensor,
    first: tl.tensor, count: tl.tensor, padding_stride: tl.tensor, HALVES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:
    """Fill padding rows with 0 or -1, whose halves are alike."""
    words = tl.zeros((BLOCK,), tl.int32) + value
    pointer += offset(tl.cast(origin, tl.int64), stride) * HALVES
    store_vector(pointer, words, words, first, count, padding_stride, HALVES, BLOCK)


@autotune(CONFIGS, key=["CANN"], restore_value=STATE)
@heuristics(_tiling)
@unspecialised
def advance_step(
    tokens_ptr: tl.tensor, positions_ptr: tl.tensor, lengths_ptr: tl.tensor, slots_ptr: tl.tensor,
    sampled_ptr: tl.tensor, table_ptr: tl.tensor,
    tokens_stride: tl.tensor, positions_stride: tl.tensor, lengths_stride: tl.tensor, slots_stride: tl.tensor,
    sampled_stride: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor,
    tokens_padding_stride: tl.tensor, positions_padding_stride: tl.tensor, slots_padding_stride: tl.tensor,
    requests: tl.tensor, width: tl.tensor, advancing: tl.tensor, queries: tl.tensor, padding: tl.tensor,
    extent: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Advance the first `advancing` rows, and reset `padding` rows from row `queries` on."""
    BLOCK: tl.constexpr = TILE.value.BLOCK
    TOKENS: tl.constexpr = TILE.value.TOKENS_HALVES
    POSITIONS: tl.constexpr = TILE.value.POSITIONS_HALVES
    LENGTHS: tl.constexpr = TILE.value.LENGTHS_HALVES
    SLOTS: tl.constexpr = TILE.value.SLOTS_HALVES
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        first, count, _present = tile_axis(tl.cast(tile, tl.int64), advancing, BLOCK, 0)
        if first < advancing:
            token_low, token_high = load_vector(
                sampled_ptr, first, count, sampled_stride, TILE.value.SAMPLED_HALVES, BLOCK
            )
            low, high = load_vector(lengths_ptr, first, count, lengths_stride, LENGTHS, BLOCK)
            index = tl.arange(0, BLOCK)
            if table_ptr is None:
                slot_low, slot_high = index * 0 - 1, index * 0 - 1
            else:
                row, present = as_index(first, TILE.value.WIDE) + index, less(index, count)
                slot_low, slot_high = _slots(
                    table_ptr, low, high, row, present, requests, width, table_row_stride, table_stride, extent, TILE
                )
            next_low, next_high = increment(low, high)
            if TILE.value.TARGET.has_warps:
                tl.debug_barrier()  # threads may read lengths that others write
            store_vector(tokens_ptr, token_low, token_high, first, count, tokens_stride, TOKENS, BLOCK)
            store_vector(positions_ptr, low, high, first, count, positions_stride, POSITIONS, BLOCK)
            store_vector(lengths_ptr, next_low, next_high, first, count, lengths_stride, LENGTHS, BLOCK)
            store_vector(slots_ptr, slot_low, slot_high, first, count, slots_stride, SLOTS, BLOCK)
        if first < padding:
            _, idle, _ = tile_axis(tl.cast(tile, tl.int64), padding, BLOCK, 0)
            _pad(tokens_ptr, 0, queries, tokens_stride, first, idle, tokens_padding_stride, TOKENS, BLOCK)
            _pad(positions_ptr, 0, queries, positions_stride, first, idle, positions_padding_stride, POSITIONS, BLOCK)
            _pad(slots_ptr, -1, queries, slots_stride, first, idle, slots_padding_stride, SLOTS, BLOCK)


@autotune(CONFIGS, key=["entries"], restore_value=STATE)
@heuristics(_speculative_tiling)
@unspecialised
def advance_step_speculative(
    tokens_ptr: tl.tensor, positions_ptr: tl.tensor, lengths_ptr: tl.tensor, slots_ptr: tl.tensor,
    sampled_ptr: tl.tensor, table_ptr: tl.tensor, drafts_ptr: tl.tensor, accepted_ptr: tl.tensor,
    tokens_row_stride: tl.tensor, positions_row_stride: tl.tensor, lengths_row_stride: tl.tensor,
    slots_row_stride: tl.tensor, sampled_row_stride: tl.tensor, table_row_stride: tl.tensor,
    drafts_row_stride: tl.tensor,
    tokens_stride: tl.tensor, positions_stride: tl.tensor, lengths_stride: tl.tensor, slots_stride: tl.tensor,
    sampled_stride: tl.tensor, table_stride: tl.tensor, drafts_stride: tl.tensor, accepted_stride: tl.tensor,
    requests: tl.tensor, width: tl.tensor, entries: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Advance `entries` positions of each request; its tokens become the last valid sample, then the drafts."""
    ROWS: tl.constexpr = TILE.value.ROWS
    COLUMNS: tl.constexpr = TILE.value.COLUMNS
    row_index, index = arange_along(ROWS, 1), tl.arange(0, COLUMNS)[None, :]
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        row, rows, _ = tile_axis(tl.cast(tile, tl.int64), requests, ROWS, 1)
        step_low, step_high = load_vector(accepted_ptr, row, rows, accepted_stride, TILE.value.ACCEPTED_HALVES, ROWS)
        step_low, step_high = increment(step_low, step_high)
        token_low, token_high = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.int32)
        valid_samples = tl.zeros((ROWS,), tl.int32) + entries
        for start in range(0, entries, COLUMNS):
            column, columns = tl.cast(start, tl.int64), tl.minimum(entries - start, COLUMNS)
            low, high = load_tile(
                sampled_ptr, row, rows, sampled_row_stride, column, columns, sampled_stride,
                TILE.value.SAMPLED_HALVES, ROWS, COLUMNS,
            )
            # These comparisons go element by element on Ascend, but CANN 8.5's compiler rejects `less` here.
            valid_samples = tl.minimum(valid_samples, tl.min(tl.where(high < 0, start + index, entries), 1))
            # The best choice among the columns seen so far; a later pass may still replace it.
            choice = tl.minimum(tl.where(valid_samples == 0, entries, valid_samples) - start, columns) - 1
            chosen = index == choice[:, None]
            token_low = tl.where(choice < 0, token_low, tl.sum(tl.where(chosen, low, 0), 1))
            token_high = tl.where(choice < 0, token_high, tl.sum(tl.where(chosen, high, 0), 1))

            drafts = tl.minimum(entries - 1 - start, COLUMNS)
            draft_low, draft_high = load_tile(
                drafts_ptr, row, rows, drafts_row_stride, column, drafts, drafts_stride,
                TILE.value.DRAFTS_HALVES, ROWS, COLUMNS,
            )
            low, high = load_tile(
                positions_ptr, row, rows, positions_row_stride, column, columns, positions_stride,
                TILE.value.POSITIONS_HALVES, ROWS, COLUMNS,
            )
            low, high = add(low, high, step_low[:, None], step_high[:, None])
            if table_ptr is None:
                slot_low, slot_high = low * 0 - 1, low * 0 - 1
            else:
                each_row = tl.broadcast_to(row_index, low.shape)
                table_row = as_index(row, TILE.value.WIDE) + each_row
                present = (each_row < rows) & (tl.broadcast_to(index, low.shape) < columns)
                slot_low, slot_high = _slots(
                    table_ptr, low, high, table_row, present, requests, width, table_row_stride, table_stride,
                    None, TILE,
                )
            next_low, next_high = increment(low, high)
            if TILE.value.TARGET.has_warps:
                tl.debug_barrier()  # threads may read positions that others write
            store_tile(
                tokens_ptr, draft_low, draft_high, row, rows, tokens_row_stride, column + 1, drafts, tokens_stride,
                TILE.value.TOKENS_HALVES, ROWS, COLUMNS,
            )
            store_tile(
                positions_ptr, low, high, row, rows, positions_row_stride, column, columns, positions_stride,
                TILE.value.POSITIONS_HALVES, ROWS, COLUMNS,
            )
            store_tile(
                lengths_ptr, next_low, next_high, row, rows, lengths_row_stride, column, columns, lengths_stride,
                TILE.value.LENGTHS_HALVES, ROWS, COLUMNS,
            )
            store_tile(
                slots_ptr, slot_low, slot_high, row, rows, slots_row_stride, column, columns, slots_stride,
                TILE.value.SLOTS_HALVES, ROWS, COLUMNS,
            )
        store_vector(tokens_ptr, token_low, token_high, row, rows, tokens_row_stride, TILE.value.TOKENS_HALVES, ROWS)
