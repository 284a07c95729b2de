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
from tilemove.triton_kernels.common.slots import slots_in, table_column, table_entries
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER
from tilemove.triton_kernels.common.tiles import lanes, offset, own_tiles, tile_axis
from tilemove.triton_kernels.common.tuning import Config, autotune, unspecialised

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
    if args["TARGET"].pads_buffer and columns > 1 and args["tokens_stride"] is not None:
        most //= 2  # each strided word takes a whole block of the buffer
    return most if args["TARGET"].compiles else min(most, power_of_two(max(rows, 2)))


def _block_columns(args: Arguments) -> int:
    shortest = 8 if args["TARGET"].pads_buffer else 2  # the buffer pads shorter rows to eight words anyway
    return min(power_of_two(max(args["entries"], shortest)), args["TILE_BYTES"] // 16)


@triton.jit
def _slots(
    table_ptr: tl.tensor, low: tl.tensor, high: tl.tensor, row: tl.tensor, present: tl.tensor,
    height: tl.tensor, width: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    PAGE_SIZE: tl.constexpr, LOG2: tl.constexpr, CANN: tl.constexpr,
    TABLE_HALVES: tl.constexpr, SLOT_HALVES: tl.constexpr, BOX: tl.constexpr,
) -> tuple:
    """The slots of positions (low, high) in table rows `row`; -1 outside the table or the slot's dtype.

    A negative entry names no block, and gives -1 too, unless CANN.
    """
    if LOG2 is not None:
        row = row.to(tl.int32)
    column, within, valid = table_column(low, high, PAGE_SIZE, LOG2)
    valid = present & valid & (column < tl.cast(width, column.dtype) * (height if CANN else 1))

    column = tl.where(valid, column, 0)
    if not CANN:
        at = offset(tl.where(valid, row, 0), row_stride, 1) + offset(column, column_stride, 1)
    elif row_stride is None:  # the table is one flat run
        at = offset(column, column_stride, 1)
    else:
        flat_row = column.to(tl.int64) // width
        at = flat_row * row_stride + offset(column - flat_row * width, column_stride, 1)
    block_low, block_high = table_entries(table_ptr, at, valid, TABLE_HALVES, BOX)
    if CANN:
        lead = row * width
        lead_high = (lead >> 32).to(tl.int32) if LOG2 is None else 0
        was_negative = block_high < 0
        block_low, block_high = add(block_low, block_high, lead.to(tl.int32), lead_high)
        valid = valid & (was_negative | (block_high >= 0))
    else:
        valid = valid & (block_high >= 0)
    return slots_in(block_low, block_high, within, valid, PAGE_SIZE, LOG2, SLOT_HALVES)


@triton.jit
def _pad(
    pointer: tl.tensor, value: tl.tensor, origin: tl.tensor, stride: tl.tensor,
    first: tl.tensor, count: tl.tensor, padding_stride: tl.tensor, HALVES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:
    """Fill padding rows with 0 or -1, whose halves are alike."""
    words = tl.zeros((BLOCK,), tl.int32) + value
    pointer += offset(tl.cast(origin, tl.int64), stride, 1) * HALVES
    store_vector(pointer, words, words, first, count, padding_stride, HALVES, BLOCK)


@autotune(CONFIGS, key=["CANN"], restore_value=STATE)
@triton.heuristics({
    "BLOCK": lambda args: _block_rows(args, max(args["advancing"], args["padding"])),
    "tiles": lambda args: cdiv(max(args["advancing"], args["padding"]), args["BLOCK"]),
})
@unspecialised
def advance_step(
    tokens_ptr: tl.tensor, positions_ptr: tl.tensor, lengths_ptr: tl.tensor, slots_ptr: tl.tensor,
    sampled_ptr: tl.tensor, table_ptr: tl.tensor,
    tokens_stride: tl.tensor, positions_stride: tl.tensor, lengths_stride: tl.tensor, slots_stride: tl.tensor,
    sampled_stride: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor,
    tokens_padding_stride: tl.tensor, positions_padding_stride: tl.tensor, slots_padding_stride: tl.tensor,
    requests: tl.tensor, width: tl.tensor, advancing: tl.tensor, queries: tl.tensor, padding: tl.tensor,
    TOKENS_HALVES: tl.constexpr, POSITIONS_HALVES: tl.constexpr, LENGTHS_HALVES: tl.constexpr,
    SLOTS_HALVES: tl.constexpr, SAMPLED_HALVES: tl.constexpr, TABLE_HALVES: tl.constexpr,
    PAGE_SIZE: tl.constexpr, LOG2: tl.constexpr, CANN: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, TILE_BYTES: tl.constexpr, BLOCK: tl.constexpr, tiles: tl.tensor,
) -> None:
    """Advance the first `advancing` rows, and reset `padding` rows from row `queries` on."""
    BOX: tl.constexpr = TARGET.value.box_masks_only
    first_tile, last_tile = own_tiles(tiles, TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        first, count, present = tile_axis(tl.cast(tile, tl.int64), advancing, BLOCK, 0, False)
        if first < advancing:
            token_low, token_high = load_vector(sampled_ptr, first, count, sampled_stride, SAMPLED_HALVES, BLOCK)
            low, high = load_vector(lengths_ptr, first, count, lengths_stride, LENGTHS_HALVES, BLOCK)
            lane = tl.arange(0, BLOCK)
            if table_ptr is None:
                slot_low, slot_high = lane * 0 - 1, lane * 0 - 1
            else:
                slot_low, slot_high = _slots(
                    table_ptr, low, high, (first if LOG2 is None else first.to(tl.int32)) + lane, present,
                    requests, width, table_row_stride, table_stride,
                    PAGE_SIZE, LOG2, CANN, TABLE_HALVES, SLOTS_HALVES, BOX,
                )
            next_low, next_high = increment(low, high)
            if TARGET.value.has_warps:
                tl.debug_barrier()  # threads may read lengths that others write
            store_vector(tokens_ptr, token_low, token_high, first, count, tokens_stride, TOKENS_HALVES, BLOCK)
            store_vector(positions_ptr, low, high, first, count, positions_stride, POSITIONS_HALVES, BLOCK)
            store_vector(lengths_ptr, next_low, next_high, first, count, lengths_stride, LENGTHS_HALVES, BLOCK)
            store_vector(slots_ptr, slot_low, slot_high, first, count, slots_stride, SLOTS_HALVES, BLOCK)
        if first < padding:
            _, idle, _ = tile_axis(tl.cast(tile, tl.int64), padding, BLOCK, 0, False)
            _pad(tokens_ptr, 0, queries, tokens_stride, first, idle, tokens_padding_stride, TOKENS_HALVES, BLOCK)
            _pad(
                positions_ptr, 0, queries, positions_stride, first, idle, positions_padding_stride,
                POSITIONS_HALVES, BLOCK,
            )
            _pad(slots_ptr, -1, queries, slots_stride, first, idle, slots_padding_stride, SLOTS_HALVES, BLOCK)


@autotune(CONFIGS, key=["entries"], restore_value=STATE)
@triton.heuristics({
    "BLOCK_COLUMNS": _block_columns,
    "BLOCK_ROWS": lambda args: _block_rows(args, args["requests"], args["BLOCK_COLUMNS"]),
    "tiles": lambda args: cdiv(args["requests"], args["BLOCK_ROWS"]),
})
@unspecialised
def advance_step_speculative(
    tokens_ptr: tl.tensor, positions_ptr: tl.tensor, lengths_ptr: tl.tensor, slots_ptr: tl.tensor,
    sampled_ptr: tl.tensor, table_ptr: tl.tensor, drafts_ptr: tl.tensor, accepted_ptr: tl.tensor,
    tokens_row_stride: tl.tensor, positions_row_stride: tl.tensor, lengths_row_stride: tl.tensor,
    slots_row_stride: tl.tensor, sampled_row_stride: tl.tensor, table_row_stride: tl.tensor,
    drafts_row_stride: tl.tensor,
    tokens_stride: tl.tensor, positions_stride: tl.tensor, lengths_stride: tl.tensor, slots_stride: tl.tensor,
    sampled_stride: tl.tensor, table_stride: tl.tensor, drafts_stride: tl.tensor, accepted_stride: tl.tensor,
    requests: tl.tensor, width: tl.tensor, entries: tl.tensor,
    TOKENS_HALVES: tl.constexpr, POSITIONS_HALVES: tl.constexpr, LENGTHS_HALVES: tl.constexpr,
    SLOTS_HALVES: tl.constexpr, SAMPLED_HALVES: tl.constexpr, TABLE_HALVES: tl.constexpr,
    DRAFTS_HALVES: tl.constexpr, ACCEPTED_HALVES: tl.constexpr,
    PAGE_SIZE: tl.constexpr, LOG2: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, TILE_BYTES: tl.constexpr,
    BLOCK_ROWS: tl.constexpr, BLOCK_COLUMNS: tl.constexpr, tiles: tl.tensor,
) -> None:
    """Advance `entries` positions of each request; its tokens become the last valid sample, then the drafts."""
    BOX: tl.constexpr = TARGET.value.box_masks_only
    row_lane, lane = lanes(BLOCK_ROWS, 1), tl.arange(0, BLOCK_COLUMNS)[None, :]
    first_tile, last_tile = own_tiles(tiles, TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        row, rows, _ = tile_axis(tl.cast(tile, tl.int64), requests, BLOCK_ROWS, 1, False)
        step_low, step_high = load_vector(accepted_ptr, row, rows, accepted_stride, ACCEPTED_HALVES, BLOCK_ROWS)
        step_low, step_high = increment(step_low, step_high)
        token_low, token_high = tl.zeros((BLOCK_ROWS,), tl.int32), tl.zeros((BLOCK_ROWS,), tl.int32)
        valid_samples = tl.zeros((BLOCK_ROWS,), tl.int32) + entries
        for start in range(0, entries, BLOCK_COLUMNS):
            column, columns = tl.cast(start, tl.int64), tl.minimum(entries - start, BLOCK_COLUMNS)
            low, high = load_tile(
                sampled_ptr, row, rows, sampled_row_stride, column, columns, sampled_stride,
                SAMPLED_HALVES, BLOCK_ROWS, BLOCK_COLUMNS,
            )
            valid_samples = tl.minimum(valid_samples, tl.min(tl.where(high < 0, start + lane, entries), 1))
            # The best choice among the columns seen so far; a later pass may still replace it.
            choice = tl.minimum(tl.where(valid_samples == 0, entries, valid_samples) - start, columns) - 1
            chosen = lane == choice[:, None]
            token_low = tl.where(choice < 0, token_low, tl.sum(tl.where(chosen, low, 0), 1))
            token_high = tl.where(choice < 0, token_high, tl.sum(tl.where(chosen, high, 0), 1))

            drafts = tl.minimum(entries - 1 - start, BLOCK_COLUMNS)
            draft_low, draft_high = load_tile(
                drafts_ptr, row, rows, drafts_row_stride, column, drafts, drafts_stride,
                DRAFTS_HALVES, BLOCK_ROWS, BLOCK_COLUMNS,
            )
            low, high = load_tile(
                positions_ptr, row, rows, positions_row_stride, column, columns, positions_stride,
                POSITIONS_HALVES, BLOCK_ROWS, BLOCK_COLUMNS,
            )
            low, high = add(low, high, step_low[:, None], step_high[:, None])
            if table_ptr is None:
                slot_low, slot_high = low * 0 - 1, low * 0 - 1
            else:
                table_row = (row if LOG2 is None else row.to(tl.int32)) + tl.broadcast_to(row_lane, low.shape)
                present = (tl.broadcast_to(row_lane, low.shape) < rows) & (tl.broadcast_to(lane, low.shape) < columns)
                slot_low, slot_high = _slots(
                    table_ptr, low, high, table_row, present, requests, width, table_row_stride, table_stride,
                    PAGE_SIZE, LOG2, False, TABLE_HALVES, SLOTS_HALVES, BOX,
                )
            next_low, next_high = increment(low, high)
            if TARGET.value.has_warps:
                tl.debug_barrier()  # threads may read positions that others write
            store_tile(
                tokens_ptr, draft_low, draft_high, row, rows, tokens_row_stride, column + 1, drafts, tokens_stride,
                TOKENS_HALVES, BLOCK_ROWS, BLOCK_COLUMNS,
            )
            store_tile(
                positions_ptr, low, high, row, rows, positions_row_stride, column, columns, positions_stride,
                POSITIONS_HALVES, BLOCK_ROWS, BLOCK_COLUMNS,
            )
            store_tile(
                lengths_ptr, next_low, next_high, row, rows, lengths_row_stride, column, columns, lengths_stride,
                LENGTHS_HALVES, BLOCK_ROWS, BLOCK_COLUMNS,
            )
            store_tile(
                slots_ptr, slot_low, slot_high, row, rows, slots_row_stride, column, columns, slots_stride,
                SLOTS_HALVES, BLOCK_ROWS, BLOCK_COLUMNS,
            )
        store_vector(tokens_ptr, token_low, token_high, row, rows, tokens_row_stride, TOKENS_HALVES, BLOCK_ROWS)
