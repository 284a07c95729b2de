"""The kernels behind `advance_step`. Each tensor's `*_HALVES` is 1 for int32 and 2 for int64."""

from typing import Any

import triton
import triton.language as tl

from tilemove.triton_kernels.common.halves import (
    add,
    increment,
    joined,
    load_tile,
    load_vector,
    store_tile,
    store_vector,
)
from tilemove.triton_kernels.common.tiles import lanes, offset, own_tiles
from tilemove.triton_kernels.common.tuning import Arguments, Tiling, cdiv, power_of_two, tuned, unspecialised

# A tile's bytes count one int64 tensor's.
TILINGS = [
    Tiling("ascend", 512),
    Tiling("ascend", 2048),
    Tiling("gpu", 1024, warps=4),
    Tiling("gpu", 256, warps=1),
    Tiling("gpu", 4096, warps=8),
    Tiling("interpreter", 1 << 17),
]
STATE = ["tokens_ptr", "positions_ptr", "lengths_ptr", "slots_ptr"]


def _fit_plain(tiling: Tiling, args: Arguments) -> dict[str, Any]:
    longest = max(args["advancing"], args["padding"])
    block = tiling.tile_bytes // 8
    if tiling.target == "interpreter":
        block = min(block, power_of_two(longest))
    return {"BLOCK": block, "tiles": cdiv(longest, block)}


def _fit_speculative(tiling: Tiling, args: Arguments) -> dict[str, Any]:
    entries = tiling.tile_bytes // 8
    # Ascend pads shorter rows to eight words anyway.
    columns = min(power_of_two(max(args["entries"], 8 if tiling.target == "ascend" else 2)), entries // 2)
    rows = entries // columns
    if tiling.target == "interpreter":
        rows = min(rows, power_of_two(args["requests"]))
    return {"ROWS": rows, "COLUMNS": columns, "tiles": cdiv(args["requests"], rows)}


@triton.jit
def _slots(
    table_ptr: tl.tensor, low: tl.tensor, high: tl.tensor, row: tl.tensor, present: tl.tensor,
    height: tl.tensor, width: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    BLOCK_SIZE: tl.constexpr, LOG2: tl.constexpr, CANN: tl.constexpr,
    TABLE_HALVES: tl.constexpr, SLOT_HALVES: tl.constexpr, BOX: tl.constexpr,
) -> tuple:
    """The slots of positions (low, high) in table rows `row`; -1 outside the table or the slot's dtype.

    LOG2 is the logarithm of BLOCK_SIZE, given when shifts and int32 offsets suffice, and otherwise None.
    """
    if LOG2 is None:
        size = tl.full((), BLOCK_SIZE, tl.int64)
        position = joined(low, high)
        column = position // size
        within = position - column * size
    else:
        row = row.to(tl.int32)
        column, within = low >> LOG2, low & (BLOCK_SIZE - 1)
    reach = tl.cast(width, column.dtype) * (height if CANN else 1)
    valid = present & (high >= 0 if LOG2 is None else (high == 0) & (low >= 0)) & (column < reach)

    # Ascend ignores the mask of a gather, so lanes that want nothing read the table's first entry.
    column = tl.where(valid, column, 0)
    if not CANN:
        at = offset(tl.where(valid, row, 0), row_stride, 1) + offset(column, column_stride, 1)
    elif row_stride is None:  # the table is one flat run
        at = offset(column, column_stride, 1)
    else:
        flat_row = column.to(tl.int64) // width
        at = flat_row * row_stride + offset(column - flat_row * width, column_stride, 1)
    entry = table_ptr + at * TABLE_HALVES
    block_low = tl.load(entry) if BOX else tl.load(entry, valid, 0)
    if TABLE_HALVES == 1:
        block_high = block_low >> 31
    else:
        block_high = tl.load(entry + 1) if BOX else tl.load(entry + 1, valid, 0)
    if CANN:
        lead = row * width
        lead_high = (lead >> 32).to(tl.int32) if LOG2 is None else 0
        was_negative = block_high < 0
        block_low, block_high = add(block_low, block_high, lead.to(tl.int32), lead_high)
        valid = valid & (was_negative | (block_high >= 0))

    if LOG2 is None:
        block = joined(block_low, block_high)
        slot = block * size + within
        quotient = slot // size
        valid = valid & (quotient - (slot - quotient * size < 0).to(tl.int64) == block)
        slot_low, slot_high = slot.to(tl.int32), (slot >> 32).to(tl.int32)
    else:
        slot_low = block_low << LOG2 | within
        slot_high = block_high << LOG2 | (block_low >> 1 >> (31 - LOG2)) & (BLOCK_SIZE - 1)
        valid = valid & (slot_high >> LOG2 == block_high)
    if SLOT_HALVES == 1:
        valid = valid & (slot_high == slot_low >> 31)
    return tl.where(valid, slot_low, -1), tl.where(valid, slot_high, -1)


@triton.jit
def _pad(
    pointer: tl.tensor, value: tl.tensor, origin: tl.tensor, stride: tl.tensor,
    first: tl.tensor, count: tl.tensor, padding_stride: tl.tensor, HALVES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:
    """Fill padding rows with 0 or -1, whose halves are alike."""
    words = tl.zeros((BLOCK,), tl.int32) + value
    pointer += offset(tl.cast(origin, tl.int64), stride, 1) * HALVES
    store_vector(pointer, words, words, first, count, padding_stride, HALVES, BLOCK)


@tuned(TILINGS, _fit_plain, restore_value=STATE)
@unspecialised
def advance_plain(
    tokens_ptr: tl.tensor, positions_ptr: tl.tensor, lengths_ptr: tl.tensor, slots_ptr: tl.tensor,
    sampled_ptr: tl.tensor, table_ptr: tl.tensor,
    tokens_stride: tl.tensor, positions_stride: tl.tensor, lengths_stride: tl.tensor, slots_stride: tl.tensor,
    sampled_stride: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor,
    tokens_padding_stride: tl.tensor, positions_padding_stride: tl.tensor, slots_padding_stride: tl.tensor,
    requests: tl.tensor, width: tl.tensor, advancing: tl.tensor, queries: tl.tensor, padding: tl.tensor,
    tiles: tl.tensor,
    TOKENS_HALVES: tl.constexpr, POSITIONS_HALVES: tl.constexpr, LENGTHS_HALVES: tl.constexpr,
    SLOTS_HALVES: tl.constexpr, SAMPLED_HALVES: tl.constexpr, TABLE_HALVES: tl.constexpr,
    BLOCK_SIZE: tl.constexpr, LOG2: tl.constexpr, CANN: tl.constexpr, TARGET: tl.constexpr, BLOCK: tl.constexpr,
) -> None:
    """Advance the first `advancing` rows, and reset `padding` rows from row `queries` on."""
    BOX: tl.constexpr = TARGET == "ascend"
    first_tile, last_tile = own_tiles(tiles, BOX)
    for tile in range(first_tile, last_tile):
        first = tl.cast(tile, tl.int64) * BLOCK
        if first < advancing:
            count = tl.minimum(advancing - first, BLOCK).to(tl.int32)
            token_low, token_high = load_vector(sampled_ptr, first, count, sampled_stride, SAMPLED_HALVES, BLOCK)
            low, high = load_vector(lengths_ptr, first, count, lengths_stride, LENGTHS_HALVES, BLOCK)
            lane = tl.arange(0, BLOCK)
            if table_ptr is None:
                slot_low, slot_high = lane * 0 - 1, lane * 0 - 1
            else:
                slot_low, slot_high = _slots(
                    table_ptr, low, high, (first if LOG2 is None else first.to(tl.int32)) + lane, lane < count,
                    requests, width, table_row_stride, table_stride,
                    BLOCK_SIZE, LOG2, CANN, TABLE_HALVES, SLOTS_HALVES, BOX,
                )
            next_low, next_high = increment(low, high)
            if not BOX:
                tl.debug_barrier()  # threads may read lengths that others write
            store_vector(tokens_ptr, token_low, token_high, first, count, tokens_stride, TOKENS_HALVES, BLOCK)
            store_vector(positions_ptr, low, high, first, count, positions_stride, POSITIONS_HALVES, BLOCK)
            store_vector(lengths_ptr, next_low, next_high, first, count, lengths_stride, LENGTHS_HALVES, BLOCK)
            store_vector(slots_ptr, slot_low, slot_high, first, count, slots_stride, SLOTS_HALVES, BLOCK)
        if first < padding:
            idle = tl.minimum(padding - first, BLOCK).to(tl.int32)
            _pad(tokens_ptr, 0, queries, tokens_stride, first, idle, tokens_padding_stride, TOKENS_HALVES, BLOCK)
            _pad(
                positions_ptr, 0, queries, positions_stride, first, idle, positions_padding_stride,
                POSITIONS_HALVES, BLOCK,
            )
            _pad(slots_ptr, -1, queries, slots_stride, first, idle, slots_padding_stride, SLOTS_HALVES, BLOCK)


@tuned(TILINGS, _fit_speculative, restore_value=STATE)
@unspecialised
def advance_speculative(
    tokens_ptr: tl.tensor, positions_ptr: tl.tensor, lengths_ptr: tl.tensor, slots_ptr: tl.tensor,
    sampled_ptr: tl.tensor, table_ptr: tl.tensor, drafts_ptr: tl.tensor, accepted_ptr: tl.tensor,
    tokens_row_stride: tl.tensor, positions_row_stride: tl.tensor, lengths_row_stride: tl.tensor,
    slots_row_stride: tl.tensor, sampled_row_stride: tl.tensor, table_row_stride: tl.tensor,
    drafts_row_stride: tl.tensor,
    tokens_stride: tl.tensor, positions_stride: tl.tensor, lengths_stride: tl.tensor, slots_stride: tl.tensor,
    sampled_stride: tl.tensor, table_stride: tl.tensor, drafts_stride: tl.tensor, accepted_stride: tl.tensor,
    requests: tl.tensor, width: tl.tensor, entries: tl.tensor, tiles: tl.tensor,
    TOKENS_HALVES: tl.constexpr, POSITIONS_HALVES: tl.constexpr, LENGTHS_HALVES: tl.constexpr,
    SLOTS_HALVES: tl.constexpr, SAMPLED_HALVES: tl.constexpr, TABLE_HALVES: tl.constexpr,
    DRAFTS_HALVES: tl.constexpr, ACCEPTED_HALVES: tl.constexpr,
    BLOCK_SIZE: tl.constexpr, LOG2: tl.constexpr, TARGET: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:
    """Advance `entries` positions of each request; its tokens become the last valid sample, then the drafts."""
    BOX: tl.constexpr = TARGET == "ascend"
    row_lane, lane = lanes(ROWS, 1), tl.arange(0, COLUMNS)[None, :]
    first_tile, last_tile = own_tiles(tiles, BOX)
    for tile in range(first_tile, last_tile):
        row = tl.cast(tile, tl.int64) * ROWS
        rows = tl.minimum(requests - row, ROWS).to(tl.int32)
        step_low, step_high = load_vector(accepted_ptr, row, rows, accepted_stride, ACCEPTED_HALVES, ROWS)
        step_low, step_high = increment(step_low, step_high)
        token_low, token_high = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.int32)
        valid_samples = tl.zeros((ROWS,), tl.int32) + entries
        for start in range(0, entries, COLUMNS):
            column, columns = tl.cast(start, tl.int64), tl.minimum(entries - start, COLUMNS)
            low, high = load_tile(
                sampled_ptr, row, rows, sampled_row_stride, column, columns, sampled_stride,
                SAMPLED_HALVES, ROWS, COLUMNS,
            )
            valid_samples = tl.minimum(valid_samples, tl.min(tl.where(high < 0, start + lane, entries), 1))
            # The best choice among the columns seen so far; a later pass may still replace it.
            choice = tl.minimum(tl.where(valid_samples == 0, entries, valid_samples) - start, columns) - 1
            chosen = lane == choice[:, None]
            token_low = tl.where(choice < 0, token_low, tl.sum(tl.where(chosen, low, 0), 1))
            token_high = tl.where(choice < 0, token_high, tl.sum(tl.where(chosen, high, 0), 1))

            drafts = tl.minimum(entries - 1 - start, COLUMNS)
            draft_low, draft_high = load_tile(
                drafts_ptr, row, rows, drafts_row_stride, column, drafts, drafts_stride, DRAFTS_HALVES, ROWS, COLUMNS
            )
            low, high = load_tile(
                positions_ptr, row, rows, positions_row_stride, column, columns, positions_stride,
                POSITIONS_HALVES, ROWS, COLUMNS,
            )
            low, high = add(low, high, step_low[:, None], step_high[:, None])
            if table_ptr is None:
                slot_low, slot_high = low * 0 - 1, low * 0 - 1
            else:
                table_row = (row if LOG2 is None else row.to(tl.int32)) + tl.broadcast_to(row_lane, low.shape)
                present = (tl.broadcast_to(row_lane, low.shape) < rows) & (tl.broadcast_to(lane, low.shape) < columns)
                slot_low, slot_high = _slots(
                    table_ptr, low, high, table_row, present, requests, width, table_row_stride, table_stride,
                    BLOCK_SIZE, LOG2, False, TABLE_HALVES, SLOTS_HALVES, BOX,
                )
            next_low, next_high = increment(low, high)
            if not BOX:
                tl.debug_barrier()  # threads may read positions that others write
            store_tile(
                tokens_ptr, draft_low, draft_high, row, rows, tokens_row_stride, column + 1, drafts, tokens_stride,
                TOKENS_HALVES, ROWS, COLUMNS,
            )
            store_tile(
                positions_ptr, low, high, row, rows, positions_row_stride, column, columns, positions_stride,
                POSITIONS_HALVES, ROWS, COLUMNS,
            )
            store_tile(
                lengths_ptr, next_low, next_high, row, rows, lengths_row_stride, column, columns, lengths_stride,
                LENGTHS_HALVES, ROWS, COLUMNS,
            )
            store_tile(
                slots_ptr, slot_low, slot_high, row, rows, slots_row_stride, column, columns, slots_stride,
                SLOTS_HALVES, ROWS, COLUMNS,
            )
        store_vector(tokens_ptr, token_low, token_high, row, rows, tokens_row_stride, TOKENS_HALVES, ROWS)
