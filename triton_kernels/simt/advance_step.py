"""The kernels of `advance_step`: one for plain decoding, and one for speculative. Tensors are int32 or int64."""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.checks import BAD_BLOCK, BAD_COUNT, BAD_PLACE, BAD_SAMPLE, OVERFLOW, require
from tilemove.triton_kernels.simt.slots import fits, slot_in, split_position
from tilemove.triton_kernels.sizes import power_of_two
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit

CONFIGS = [triton.Config({"ROWS": rows}, num_warps=warps) for rows, warps in ((128, 4), (32, 1), (512, 8))]
SPECULATIVE_CONFIGS = [
    triton.Config({"ROWS": lanes // columns, "COLUMNS": columns}, num_warps=warps)
    for columns in (2, 4, 8, 32) for lanes, warps in ((128, 4), (32, 1), (512, 8))
]
STATE = ["tokens_ptr", "positions_ptr", "lengths_ptr", "slots_ptr"]


def _suited_speculative_tile(args: Arguments) -> dict[str, int]:
    columns = power_of_two(args["entries"], 32)
    return {"COLUMNS": 32 if columns > 8 else columns, "ROWS": 128 // (32 if columns > 8 else columns)}


@autotune(CONFIGS, restore_value=STATE, **closest_to(lambda args: {"ROWS": 128}))
@jit
def advance_step_kernel(
    tokens_ptr: tl.tensor, positions_ptr: tl.tensor, lengths_ptr: tl.tensor, slots_ptr: tl.tensor,
    sampled_ptr: tl.tensor, table_ptr: tl.tensor,
    tokens_stride: tl.tensor, positions_stride: tl.tensor, lengths_stride: tl.tensor, slots_stride: tl.tensor,
    sampled_stride: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor,
    requests: tl.tensor, queries: tl.tensor, width: tl.tensor, cann_cores: tl.tensor, PAGE_SIZE: tl.constexpr,
    INDEX: tl.constexpr, ROWS: tl.constexpr,
    errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """For each of the first `queries` requests: token = sampled, position = length, length += 1, and its slot.

    The other requests are padding, and get the token 0, the position 0 and the slot -1. The table has `width` pages
    of PAGE_SIZE slots for each request. Unless `cann_cores` is None, this repeats CANN's kernel on so many cores.
    """
    row = tl.program_id(0).to(INDEX) * ROWS + tl.arange(0, ROWS)
    advances, is_padding = row < queries, (row >= queries) & (row < requests)
    if cann_cores is not None:  # each core takes one request, and only the first resets any padding
        advances, is_padding = advances & (row < cann_cores), is_padding & ((row - queries) % cann_cores == 0)
    token = tl.load(sampled_ptr + row * sampled_stride, advances, 0).to(tl.int64)
    position = tl.load(lengths_ptr + row * lengths_stride, advances, 0).to(tl.int64)
    entry, within, in_table = split_position(position, PAGE_SIZE, INDEX)
    if cann_cores is None:
        in_table &= advances & (entry < width)
        block = tl.load(table_ptr + (row * table_row_stride + entry * table_stride), in_table, -1)
        is_block = block >= 0
    else:  # CANN reads the table as one row, and adds the request's place in it to the block
        in_table &= advances & (entry < tl.cast(requests, INDEX) * width)
        at = entry // tl.maximum(width, 1) * table_row_stride + entry % tl.maximum(width, 1) * table_stride
        named = tl.load(table_ptr + at, in_table, 0).to(tl.int64)
        block = named + row * width
        is_block = block >= named
    slot, is_exact = slot_in(block, within, slots_ptr, PAGE_SIZE)
    tl.debug_barrier()  # several threads may read a length that one of them writes
    tl.store(tokens_ptr + row * tokens_stride, token, advances | is_padding)
    tl.store(positions_ptr + row * positions_stride, position, advances | is_padding)
    tl.store(lengths_ptr + row * lengths_stride, position + 1, advances)
    tl.store(slots_ptr + row * slots_stride, tl.where(in_table & is_block & is_exact, slot, -1), advances | is_padding)
    require(in_table | ~advances, BAD_PLACE, errors_ptr, CHECK)
    require(is_block | ~in_table, BAD_BLOCK, errors_ptr, CHECK)
    all_fit = fits(token, tokens_ptr) & fits(position, positions_ptr) & fits(position + 1, lengths_ptr)
    require(all_fit & is_exact | ~(in_table & is_block), OVERFLOW, errors_ptr, CHECK)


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
    requests: tl.tensor, entries: tl.tensor, width: tl.tensor, PAGE_SIZE: tl.constexpr, INDEX: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """Move each request's `entries` positions on by `accepted + 1`. Its tokens become its last valid sample, and then
    its drafts. Lengths and slots follow from the positions.
    """
    row = tl.program_id(0).to(INDEX) * ROWS + tl.arange(0, ROWS)[:, None]
    accepted = tl.load(accepted_ptr + row * accepted_stride, row < requests, 0).to(tl.int64)
    samples = tl.zeros_like(row) + entries  # those before the first negative one
    for start in range(0, entries, COLUMNS):
        column = start + tl.arange(0, COLUMNS)[None, :].to(INDEX)
        mask = (row < requests) & (column < entries)
        sampled = tl.load(sampled_ptr + (row * sampled_row_stride + column * sampled_stride), mask, 0)
        samples = tl.minimum(samples, tl.min(tl.where(sampled < 0, column, entries), 1, keep_dims=True))
    last = tl.where(samples > 0, samples, entries) - 1
    sample = tl.load(sampled_ptr + (row * sampled_row_stride + last * sampled_stride), row < requests, 0)
    for start in range(0, entries, COLUMNS):
        column = start + tl.arange(0, COLUMNS)[None, :].to(INDEX)
        mask = (row < requests) & (column < entries)
        draft = tl.load(drafts_ptr + (row * drafts_row_stride + (column - 1) * drafts_stride), mask & (column > 0), 0)
        token = tl.where(column > 0, draft.to(tl.int64), sample.to(tl.int64))
        positions = positions_ptr + (row * positions_row_stride + column * positions_stride)
        position = tl.load(positions, mask, 0) + accepted + 1
        entry, within, in_table = split_position(position, PAGE_SIZE, INDEX)
        in_table &= mask & (entry < width)
        block = tl.load(table_ptr + (row * table_row_stride + entry * table_stride), in_table, -1)
        slot, is_exact = slot_in(block, within, slots_ptr, PAGE_SIZE)
        slot = tl.where((block >= 0) & is_exact, slot, -1)
        tl.debug_barrier()  # several threads may read a position that one of them writes
        tl.store(tokens_ptr + (row * tokens_row_stride + column * tokens_stride), token, mask)
        tl.store(positions, position, mask)
        tl.store(lengths_ptr + (row * lengths_row_stride + column * lengths_stride), position + 1, mask)
        tl.store(slots_ptr + (row * slots_row_stride + column * slots_stride), slot, mask)
        require(in_table | ~mask | (accepted < 0), BAD_PLACE, errors_ptr, CHECK)
        require((block >= 0) | ~in_table, BAD_BLOCK, errors_ptr, CHECK)
        all_fit = fits(token, tokens_ptr) & fits(position, positions_ptr) & fits(position + 1, lengths_ptr)
        require(all_fit & is_exact | (block < 0), OVERFLOW, errors_ptr, CHECK)
    require(accepted >= 0, BAD_COUNT, errors_ptr, CHECK)
    require(samples > 0, BAD_SAMPLE, errors_ptr, CHECK)
