"""The kernels of `advance_step`: one for plain decoding, and one for speculative.

Tensors arrive as int32 words. HALVES says for each pointer, in their order, whether its elements take one or two.
CANN 8.5's compiler rejects a mix of contiguous and strided vectors, so either all their strides are None, or none is.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import Config, count_tiles, offset, own_share
from tilemove.triton_kernels.ascend.checks import BAD_BLOCK, BAD_COUNT, BAD_PLACE, BAD_SAMPLE, OVERFLOW, any_of, report
from tilemove.triton_kernels.ascend.halves import add, load_tile, load_vector, store_tile, store_vector
from tilemove.triton_kernels.ascend.lanes import divide, divide_by, less
from tilemove.triton_kernels.ascend.slots import as_position, entries_of_short_rows, slots_in, table_entries
from tilemove.triton_kernels.sizes import cdiv, power_of_two
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit

STEP_CONFIGS = [Config({"ROWS": rows}) for rows in (256, 128, 64, 32, 16, 8)]
SPECULATIVE_CONFIGS = [
    Config({"ROWS": lanes // columns, "COLUMNS": columns})
    for columns in (8, 16, 32) for lanes in (256, 128, 64, 32)
]
STATE = ["tokens_ptr", "positions_ptr", "lengths_ptr", "slots_ptr"]
CORES = 40  # about as many as any chip has


def _suited_tile(args: Arguments) -> dict[str, int]:
    """Longer tiles repay their instructions, but leave cores idle. Each strided word is a store of its own."""
    least = 64 if args["tokens_stride"] is None else 16
    return {"ROWS": max(power_of_two(cdiv(args["requests"], CORES), 256), least)}


def _suited_speculative_tile(args: Arguments) -> dict[str, int]:
    columns = max(power_of_two(args["entries"], 32), 8)  # the buffer pads shorter rows to eight words anyway
    lanes = max(power_of_two(cdiv(args["requests"], CORES) * columns, 256), 64)
    return {"COLUMNS": columns, "ROWS": max(lanes // columns // (1 if args["tokens_stride"] is None else 2), 1)}


@triton.jit
def _slots(
    table_ptr: tl.tensor, low: tl.tensor, high: tl.tensor, first_row: tl.tensor, down: tl.tensor, present: tl.tensor,
    height: tl.tensor, width: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor, extent: tl.tensor,
    errors_ptr: tl.tensor, CANN: tl.constexpr, PAGE_SIZE: tl.constexpr, TABLE_HALVES: tl.constexpr,
    SLOTS_HALVES: tl.constexpr, WIDE: tl.constexpr, SHORT_ROWS: tl.constexpr = False,
) -> tuple:
    """Return the slots of positions (low, high), so far `down` from the table's `first_row`.

    They are -1 where there is none, which is reported.
    """
    first_row = first_row if WIDE else first_row.to(tl.int32)
    row = first_row + down
    position, in_table = as_position(low, high, WIDE)
    column, within = divide_by(position, PAGE_SIZE)
    in_table = present & in_table & less(column, tl.cast(width, column.dtype) * (height if CANN else 1))
    if not CANN:
        at = row * row_stride + offset(column, column_stride)
    elif row_stride is None:  # CANN reads the table as one row, which it is here
        at = offset(column, column_stride)
    else:
        flat_row, column = divide(column, tl.maximum(width, 1))
        at = flat_row * row_stride + offset(column, column_stride)
    block_low, block_high = low, high
    if SHORT_ROWS:
        first = first_row * row_stride
        block_low, block_high = entries_of_short_rows(table_ptr, at, in_table, first, extent, TABLE_HALVES)
    elif table_ptr is not None:
        GATHERS: tl.constexpr = (extent is not None) & (len(at.shape) > 1)
        block_low, block_high = table_entries(table_ptr, at, in_table, extent, TABLE_HALVES, GATHERS)
    if CANN:  # it adds the request's place in the table to the block
        lead, was_negative = row * width, block_high >> 31 != 0
        block_low, block_high = add(block_low, block_high, lead.to(tl.int32), (lead >> 32).to(tl.int32) if WIDE else 0)
        is_block = in_table & (was_negative | (block_high >> 31 == 0))
    else:
        is_block = in_table & (block_high >> 31 == 0)
    IS_INT32: tl.constexpr = (TABLE_HALVES == 1) & (not CANN)
    low, high, found = slots_in(block_low, block_high, within, is_block, IS_INT32, PAGE_SIZE, SLOTS_HALVES, WIDE)
    if errors_ptr is not None:
        if any_of(present ^ found):
            report(is_block ^ found, OVERFLOW, errors_ptr)
            report(in_table ^ is_block, BAD_BLOCK, errors_ptr)
            report(present ^ in_table, BAD_PLACE, errors_ptr)
    return low, high


@triton.jit
def _check_fit(
    low: tl.tensor, high: tl.tensor, present: tl.tensor, errors_ptr: tl.tensor, MAY_OVERFLOW: tl.constexpr,
) -> None:
    if MAY_OVERFLOW:
        report(tl.where(present, high - (low >> 31), 0) != 0, OVERFLOW, errors_ptr)


@triton.jit
def _reset(
    pointer: tl.tensor, value: tl.tensor, origin: tl.tensor, stride: tl.tensor, first: tl.tensor, count: tl.tensor,
    padding_stride: tl.tensor, HALVES: tl.constexpr, ROWS: tl.constexpr,
) -> None:
    """Fill padding rows with 0 or -1, whose halves are alike."""
    words = tl.zeros((ROWS,), tl.int32) + value
    pointer += offset(tl.cast(origin, tl.int64), stride) * HALVES
    store_vector(pointer, words, words, first, count, padding_stride, HALVES)


@autotune(STEP_CONFIGS, restore_value=STATE, **closest_to(_suited_tile))
@jit
def advance_step_kernel(
    tokens_ptr: tl.tensor, positions_ptr: tl.tensor, lengths_ptr: tl.tensor, slots_ptr: tl.tensor,
    sampled_ptr: tl.tensor, table_ptr: tl.tensor,
    tokens_stride: tl.tensor, positions_stride: tl.tensor, lengths_stride: tl.tensor, slots_stride: tl.tensor,
    sampled_stride: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor,
    tokens_padding_stride: tl.tensor, positions_padding_stride: tl.tensor, slots_padding_stride: tl.tensor,
    requests: tl.tensor, queries: tl.tensor, advancing: tl.tensor, padding: tl.tensor, width: tl.tensor,
    extent: tl.tensor,
    PAGE_SIZE: tl.constexpr, HALVES: tl.constexpr, CANN: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """For each of the first `advancing` requests: token = sampled, position = length, length += 1, and its slot.

    From request `queries` on, so many `padding` ones get the token 0, the position 0 and the slot -1. The table has
    `width` pages of PAGE_SIZE slots for each request, and spans `extent` words. CANN repeats that library's kernel.
    """
    TOKENS: tl.constexpr = HALVES.value[0]
    POSITIONS: tl.constexpr = HALVES.value[1]
    LENGTHS: tl.constexpr = HALVES.value[2]
    SLOTS: tl.constexpr = HALVES.value[3]
    first_tile, last_tile = own_share(count_tiles(tl.maximum(advancing, padding), 0, ROWS))
    for tile in range(first_tile, last_tile):
        first, lane = tl.cast(tile, tl.int64) * ROWS, tl.arange(0, ROWS)
        if first < advancing:
            count = tl.minimum(advancing - first, ROWS).to(tl.int32)
            token_low, token_high = load_vector(sampled_ptr, first, count, sampled_stride, HALVES.value[4], ROWS)
            low, high = load_vector(lengths_ptr, first, count, lengths_stride, LENGTHS, ROWS)
            present = less(lane, count)
            slot_low, slot_high = _slots(
                table_ptr, low, high, first, lane, present, requests, width, table_row_stride, table_stride, extent,
                errors_ptr, CANN, PAGE_SIZE, HALVES.value[5], SLOTS, WIDE,
            )
            next_low, next_high = add(low, high, 1, 0)
            store_vector(tokens_ptr, token_low, token_high, first, count, tokens_stride, TOKENS)
            store_vector(positions_ptr, low, high, first, count, positions_stride, POSITIONS)
            store_vector(lengths_ptr, next_low, next_high, first, count, lengths_stride, LENGTHS)
            store_vector(slots_ptr, slot_low, slot_high, first, count, slots_stride, SLOTS)
            _check_fit(token_low, token_high, present, errors_ptr, TOKENS < HALVES.value[4])
            _check_fit(low, high, present, errors_ptr, WIDE & (POSITIONS == 1))
            _check_fit(next_low, next_high, present, errors_ptr, WIDE & (LENGTHS == 1))
        if first < padding:
            idle = tl.minimum(padding - first, ROWS).to(tl.int32)
            _reset(tokens_ptr, 0, queries, tokens_stride, first, idle, tokens_padding_stride, TOKENS, ROWS)
            _reset(positions_ptr, 0, queries, positions_stride, first, idle, positions_padding_stride, POSITIONS, ROWS)
            _reset(slots_ptr, -1, queries, slots_stride, first, idle, slots_padding_stride, SLOTS, ROWS)


@triton.jit
def _last_samples(
    sampled_ptr: tl.tensor, row: tl.tensor, rows: tl.tensor, row_stride: tl.tensor, stride: tl.tensor,
    entries: tl.tensor, HALVES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> tuple:
    """Return each row's last sample before a negative one."""
    index = tl.arange(0, COLUMNS)[None, :]
    token_low, token_high = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.int32)
    samples = tl.zeros((ROWS,), tl.int32) + entries
    for start in range(0, entries, COLUMNS):
        column, columns = tl.cast(start, tl.int64), tl.minimum(entries - start, COLUMNS)
        low, high = load_tile(sampled_ptr, row, rows, row_stride, column, columns, stride, HALVES, ROWS, COLUMNS)
        # These comparisons go element by element, but CANN 8.5's compiler rejects `less` here.
        samples = tl.minimum(samples, tl.min(tl.where(high < 0, start + index, entries), 1))
        # The best choice among the columns seen so far; a later pass may still replace it.
        choice = tl.minimum(tl.where(samples == 0, entries, samples) - start, columns) - 1
        chosen = index == choice[:, None]
        token_low = tl.where(choice < 0, token_low, tl.sum(tl.where(chosen, low, 0), 1))
        token_high = tl.where(choice < 0, token_high, tl.sum(tl.where(chosen, high, 0), 1))
    return token_low, token_high


@triton.jit
def _any_negative(
    pointer: tl.tensor, first: tl.tensor, count: tl.tensor, stride: tl.tensor, HALVES: tl.constexpr,
) -> tl.tensor:
    """This reads the signs again as scalars, since CANN 8.5's compiler rejects one more reduction of those vectors."""
    signs = tl.zeros((), tl.int32)
    for k in range(count):
        signs |= tl.load(pointer + (offset(first + k, stride) * HALVES + (HALVES - 1)))
    return signs < 0


@autotune(SPECULATIVE_CONFIGS, restore_value=STATE, **closest_to(_suited_speculative_tile))
@jit
def advance_step_speculative_kernel(
    tokens_ptr: tl.tensor, positions_ptr: tl.tensor, lengths_ptr: tl.tensor, slots_ptr: tl.tensor,
    sampled_ptr: tl.tensor, table_ptr: tl.tensor, drafts_ptr: tl.tensor, accepted_ptr: tl.tensor,
    tokens_row_stride: tl.tensor, positions_row_stride: tl.tensor, lengths_row_stride: tl.tensor,
    slots_row_stride: tl.tensor, sampled_row_stride: tl.tensor, table_row_stride: tl.tensor,
    drafts_row_stride: tl.tensor,
    tokens_stride: tl.tensor, positions_stride: tl.tensor, lengths_stride: tl.tensor, slots_stride: tl.tensor,
    sampled_stride: tl.tensor, table_stride: tl.tensor, drafts_stride: tl.tensor, accepted_stride: tl.tensor,
    requests: tl.tensor, entries: tl.tensor, width: tl.tensor, extent: tl.tensor, PAGE_SIZE: tl.constexpr,
    HALVES: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, errors_ptr: tl.tensor = None,
    SHORT_ROWS: tl.constexpr = False, size_class: tl.tensor = 1,
) -> None:
    """Move each request's `entries` positions on by `accepted + 1`. Its tokens become its last valid sample, and then
    its drafts. Lengths and slots follow from the positions.

    SHORT_ROWS says that the table's rows are at most `slots.SHORT_ROW` words, which takes an `extent`.
    """
    TOKENS: tl.constexpr = HALVES.value[0]
    POSITIONS: tl.constexpr = HALVES.value[1]
    LENGTHS: tl.constexpr = HALVES.value[2]
    SLOTS: tl.constexpr = HALVES.value[3]
    each_row, index = tl.broadcast(tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :])
    first_tile, last_tile = own_share(count_tiles(requests, 0, ROWS))
    for tile in range(first_tile, last_tile):
        row = tl.cast(tile, tl.int64) * ROWS
        rows = tl.minimum(requests - row, ROWS).to(tl.int32)
        accepted_low, accepted_high = load_vector(accepted_ptr, row, rows, accepted_stride, HALVES.value[7], ROWS)
        step_low, step_high = add(accepted_low, accepted_high, 1, 0)
        token_low, token_high = _last_samples(
            sampled_ptr, row, rows, sampled_row_stride, sampled_stride, entries, HALVES.value[4], ROWS, COLUMNS
        )
        for start in range(0, entries, COLUMNS):
            column, columns = tl.cast(start, tl.int64), tl.minimum(entries - start, COLUMNS)
            drafts, present = tl.minimum(entries - 1 - start, COLUMNS), (each_row < rows) & (index < columns)
            draft_low, draft_high = load_tile(
                drafts_ptr, row, rows, drafts_row_stride, column, drafts, drafts_stride, HALVES.value[6], ROWS, COLUMNS
            )
            low, high = load_tile(
                positions_ptr, row, rows, positions_row_stride, column, columns, positions_stride,
                POSITIONS, ROWS, COLUMNS,
            )
            low, high = add(low, high, step_low[:, None], step_high[:, None])
            slot_low, slot_high = _slots(
                table_ptr, low, high, row, each_row, present, requests, width, table_row_stride, table_stride, extent,
                errors_ptr, False, PAGE_SIZE, HALVES.value[5], SLOTS, WIDE, SHORT_ROWS,
            )
            next_low, next_high = add(low, high, 1, 0)
            store_tile(
                tokens_ptr, draft_low, draft_high, row, rows, tokens_row_stride, column + 1, drafts, tokens_stride,
                TOKENS, ROWS, COLUMNS,
            )
            store_tile(
                positions_ptr, low, high, row, rows, positions_row_stride, column, columns, positions_stride,
                POSITIONS, ROWS, COLUMNS,
            )
            store_tile(
                lengths_ptr, next_low, next_high, row, rows, lengths_row_stride, column, columns, lengths_stride,
                LENGTHS, ROWS, COLUMNS,
            )
            store_tile(
                slots_ptr, slot_low, slot_high, row, rows, slots_row_stride, column, columns, slots_stride,
                SLOTS, ROWS, COLUMNS,
            )
            _check_fit(token_low[:, None], token_high[:, None], present, errors_ptr, TOKENS < HALVES.value[4])
            _check_fit(draft_low, draft_high, present & (index < drafts), errors_ptr, TOKENS < HALVES.value[6])
            _check_fit(low, high, present, errors_ptr, WIDE & (POSITIONS == 1))
            _check_fit(next_low, next_high, present, errors_ptr, WIDE & (LENGTHS == 1))
        store_vector(tokens_ptr, token_low, token_high, row, rows, tokens_row_stride, TOKENS)
        if errors_ptr is not None:
            report(_any_negative(accepted_ptr, row, rows, accepted_stride, HALVES.value[7]), BAD_COUNT, errors_ptr)
            report(_any_negative(sampled_ptr, row, rows, sampled_row_stride, HALVES.value[4]), BAD_SAMPLE, errors_ptr)
