"""The kernels of `ragged_range` and `slot_mapping`. A `*_HALVES` is 1 for int32 and 2 for int64, as in `halves.py`.

Each has a kernel that searches for a vector of tokens on chip. The other walks one segment after another: it is for
strided vectors, for offsets that are WIDE, and for a device whose gather is not exact.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import Config, load_if, offset, own_share
from tilemove.triton_kernels.ascend.checks import (
    BAD_BLOCK,
    BAD_INDEX,
    BAD_PLACE,
    OVERFLOW,
    any_of,
    check_offsets,
    report,
)
from tilemove.triton_kernels.ascend.halves import add, load_vector, store_vector
from tilemove.triton_kernels.ascend.lanes import below, divide_by, in_range, less
from tilemove.triton_kernels.ascend.look_up import load_halves, load_index
from tilemove.triton_kernels.ascend.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.ascend.short_rows import own_short_tiles
from tilemove.triton_kernels.ascend.slots import as_position, slots_in, table_entries
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit

RAGGED_CONFIGS = [Config({"ROWS": rows}) for rows in (2048, 1024, 512, 256, 128)]
WALKING_CONFIGS = [Config({"ROWS": rows}) for rows in (256, 128, 64)]


def _suited_tile(args: Arguments) -> dict[str, int]:
    """Small where each core has few tokens, or each token takes a row of the buffer. Spans of a table take room too."""
    if args["rows"] <= 256 * 40 or args.get("extent") is not None:
        return {"ROWS": 128 if args["rows"] <= 128 * 40 else 256}
    return {"ROWS": 2048 if args.get("starts_ptr") is None and args.get("table_ptr") is None else 1024}


@triton.jit
def _write_range(
    out_ptr: tl.tensor, out_stride: tl.tensor, first: tl.tensor, count: tl.tensor, segment: tl.tensor,
    origin: tl.tensor, inside: tl.tensor, starts_ptr: tl.tensor, starts_stride: tl.tensor, errors_ptr: tl.tensor,
    STARTS_HALVES: tl.constexpr, OUT_HALVES: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr,
) -> None:
    """Store the positions of `count` tokens from `first`. Their `segment`, its `origin` and `inside` may be scalars."""
    lead, lane = first - origin, tl.arange(0, ROWS)
    if WIDE:
        low, high = add(lead.to(tl.int32), (lead >> 32).to(tl.int32), lane, 0)
    else:
        low, high = lead.to(tl.int32) + lane, lane * 0
    kept, start_high = tl.where(inside, -1, 0), 0
    if starts_ptr is not None:
        at = offset(tl.where(inside, segment, 0), starts_stride)
        start_low, start_high = load_halves(starts_ptr, at, inside, STARTS_HALVES, at.numel > 1)
        low, high = add(low, high, start_low, start_high)
    low, high = low & kept, high & kept
    store_vector(out_ptr, low, high, first, count, out_stride, OUT_HALVES)
    if WIDE | (starts_ptr is not None) & ((OUT_HALVES == 1) | (STARTS_HALVES == 2)):
        if OUT_HALVES == 1:
            lost = high ^ low >> 31
            wrapped = lost | 0 - lost
        else:
            wrapped = high & (start_high ^ -1)
        if inside.numel == 1:  # the lanes run on past the segment's end
            wrapped &= below(lane, count)
        report(tl.min(wrapped, 0) < 0, OVERFLOW, errors_ptr)


@autotune(RAGGED_CONFIGS, **closest_to(_suited_tile))
@jit
def ragged_range_kernel(
    out_ptr: tl.tensor, offsets_ptr: tl.tensor, segments: tl.tensor, rows: tl.tensor, starts_ptr: tl.tensor,
    STARTS_HALVES: tl.constexpr, OUT_HALVES: tl.constexpr, ROWS: tl.constexpr, errors_ptr: tl.tensor = None,
    size_class: tl.tensor = 1,
) -> None:
    """out[t] = starts[s] + t - offsets[s] for token t of segment s, and 0 for padding."""
    check_offsets(offsets_ptr, None, segments, rows, errors_ptr)
    start, stop, step = own_short_tiles(rows, ROWS)
    for first in range(start, stop, step):
        row, count = first + tl.arange(0, ROWS), tl.minimum(stop - first, step)
        segment, origin, _high, inside = find_segments(offsets_ptr, segments, rows, row, first, first + count - 1)
        _write_range(
            out_ptr, None, first, count, segment, origin, inside, starts_ptr, None, errors_ptr,
            STARTS_HALVES, OUT_HALVES, False, ROWS,
        )


@autotune(WALKING_CONFIGS, **closest_to(lambda args: {"ROWS": 256}))
@jit
def walking_ragged_range_kernel(
    out_ptr: tl.tensor, out_stride: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor,
    rows: tl.tensor, starts_ptr: tl.tensor, starts_stride: tl.tensor,
    STARTS_HALVES: tl.constexpr, OUT_HALVES: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """As `ragged_range_kernel`."""
    check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr)
    start, stop = own_share(rows)
    for tile in range(start, stop, ROWS):
        first, past = tl.cast(tile, tl.int64), tl.minimum(tile + ROWS, stop)
        first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, first, past)
        for entry in range(first_entry, last_entry):
            segment, origin, _high, inside, end = next_segment(
                offsets_ptr, offsets_stride, rows, entry, last_entry, first, past
            )
            _write_range(
                out_ptr, out_stride, first, (end - first).to(tl.int32), segment, origin, inside, starts_ptr,
                starts_stride, errors_ptr, STARTS_HALVES, OUT_HALVES, WIDE, ROWS,
            )
            first = end


@triton.jit
def _write_slots(
    out_ptr: tl.tensor, out_stride: tl.tensor, positions_ptr: tl.tensor, positions_stride: tl.tensor, first: tl.tensor,
    count: tl.tensor, request: tl.tensor, inside: tl.tensor,
    table_ptr: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor, width: tl.tensor, extent: tl.tensor,
    rank: tl.tensor, errors_ptr: tl.tensor,
    PAGE_SIZE: tl.constexpr, RANKS: tl.constexpr, INTERLEAVE: tl.constexpr, HALVES: tl.constexpr, WIDE: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Store the slots of `count` tokens from `first`. Their `request`, and `inside`, may be scalars."""
    low, high = load_vector(positions_ptr, first, count, positions_stride, HALVES.value[1], ROWS)
    position, in_table = as_position(low, high, WIDE)
    wanted = less(tl.arange(0, ROWS), tl.where(inside, count, 0))
    if RANKS > 1:
        turn, within = divide_by(position, INTERLEAVE)
        own_turn, owner = divide_by(turn, RANKS)
        position = own_turn * tl.full((), INTERLEAVE, position.dtype) + within
        wanted &= tl.where(in_table, owner, rank) == rank
    column, within = divide_by(position, PAGE_SIZE)
    in_table = in_table & less(column, width) & wanted
    if table_ptr is not None:
        at = (request if WIDE else request.to(tl.int32)) * table_row_stride + offset(column, table_stride)
        low, high = table_entries(table_ptr, at, in_table, extent, HALVES.value[2], request.numel > 1)
    is_block = in_table & (high >> 31 == 0)
    TABLE: tl.constexpr = HALVES.value[2]
    low, high, found = slots_in(low, high, within, is_block, TABLE == 1, PAGE_SIZE, HALVES.value[0], WIDE)
    store_vector(out_ptr, low, high, first, count, out_stride, HALVES.value[0])
    if errors_ptr is not None:
        if any_of(wanted ^ found):
            report(in_table ^ found, BAD_BLOCK, errors_ptr)
            report(wanted ^ in_table, BAD_PLACE, errors_ptr)


@autotune(RAGGED_CONFIGS, **closest_to(_suited_tile))
@jit
def slot_mapping_kernel(
    out_ptr: tl.tensor, positions_ptr: tl.tensor, offsets_ptr: tl.tensor, segments: tl.tensor, rows: tl.tensor,
    table_ptr: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor, height: tl.tensor, width: tl.tensor,
    extent: tl.tensor, index_ptr: tl.tensor, index_stride: tl.tensor, rank: tl.tensor,
    PAGE_SIZE: tl.constexpr, RANKS: tl.constexpr, INTERLEAVE: tl.constexpr, HALVES: tl.constexpr, ROWS: tl.constexpr,
    errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """The slot of each position, in the table row of its segment or in the one that `index` names; -1 for none.

    Context parallelism deals INTERLEAVE positions at a time to each of RANKS ranks, and only this `rank`'s get a slot.
    HALVES has those of the slots, the positions and the table.
    """
    check_offsets(offsets_ptr, None, segments, rows, errors_ptr)
    start, stop, step = own_short_tiles(rows, ROWS)
    for first in range(start, stop, step):
        row, count = first + tl.arange(0, ROWS), tl.minimum(stop - first, step)
        request, _low, _high, inside = find_segments(offsets_ptr, segments, rows, row, first, first + count - 1)
        if index_ptr is not None:
            request = load_index(index_ptr, offset(request, index_stride), inside)
            report(tl.max(request, 0) >= height, BAD_INDEX, errors_ptr)
            inside = in_range(request, 0, height)
        _write_slots(
            out_ptr, None, positions_ptr, None, first, count, request, inside, table_ptr, table_row_stride,
            table_stride, width, extent, rank, errors_ptr, PAGE_SIZE, RANKS, INTERLEAVE, HALVES, False, ROWS,
        )


@autotune(WALKING_CONFIGS, **closest_to(lambda args: {"ROWS": 256}))
@jit
def walking_slot_mapping_kernel(
    out_ptr: tl.tensor, out_stride: tl.tensor, positions_ptr: tl.tensor, positions_stride: tl.tensor,
    offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor, rows: tl.tensor,
    table_ptr: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor, height: tl.tensor, width: tl.tensor,
    extent: tl.tensor, index_ptr: tl.tensor, index_stride: tl.tensor, rank: tl.tensor,
    PAGE_SIZE: tl.constexpr, RANKS: tl.constexpr, INTERLEAVE: tl.constexpr, HALVES: tl.constexpr, WIDE: tl.constexpr,
    ROWS: tl.constexpr, errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """As `slot_mapping_kernel`."""
    check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr)
    start, stop = own_share(rows)
    for tile in range(start, stop, ROWS):
        first, past = tl.cast(tile, tl.int64), tl.minimum(tile + ROWS, stop)
        first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, first, past)
        for entry in range(first_entry, last_entry):
            request, _low, _high, inside, end = next_segment(
                offsets_ptr, offsets_stride, rows, entry, last_entry, first, past
            )
            if index_ptr is not None:
                request = load_if(index_ptr, offset(request, index_stride), inside)
                report(request >= height, BAD_INDEX, errors_ptr)
            _write_slots(
                out_ptr, out_stride, positions_ptr, positions_stride, first, (end - first).to(tl.int32), request,
                inside & in_range(request, 0, height), table_ptr, table_row_stride, table_stride, width, extent, rank,
                errors_ptr, PAGE_SIZE, RANKS, INTERLEAVE, HALVES, WIDE, ROWS,
            )
            first = end
