"""The kernels of `ragged_range` and `slot_mapping`. A `*_HALVES` is 1 for int32 and 2 for int64, as in `halves.py`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, power_of_two
from tilemove.triton_kernels.common.halves import add, joined, load_vector, store_vector
from tilemove.triton_kernels.common.picking import below, clamp, pick
from tilemove.triton_kernels.common.segments import own_segments, read, segment_at
from tilemove.triton_kernels.common.slots import slots_in, table_column, table_entries
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER
from tilemove.triton_kernels.common.tiles import offset, own_tiles
from tilemove.triton_kernels.common.tuning import Config, autotune, unspecialised
from tilemove.triton_kernels.common.words import load_unfilled

# A tile's bytes count one int64 tensor's.
CONFIGS = [
    Config(ASCEND, 2048),
    Config(ASCEND, 512),
    Config(GPU, 1024, warps=4),
    Config(GPU, 256, warps=1),
    Config(GPU, 4096, warps=8),
    Config(INTERPRETER, 1 << 17),
]
# The entries of a table's row that are staged at a time.
STAGED_ENTRIES = tl.constexpr(1024)


def _block(args: Arguments) -> int:
    most = args["TILE_BYTES"] // 8
    return most if args["TARGET"].compiles else min(most, power_of_two(max(args["places"], 2)))


TILES = {
    "BLOCK": _block,
    # Cores that take one segment after another all get a share, however short the batch.
    "step": lambda args: min(args["BLOCK"], cdiv(args["places"], args["cores"] or 1)),
    "tiles": lambda args: cdiv(args["places"], args["step"]),
}


@triton.jit
def _tile_places(
    tile: tl.tensor, step: tl.tensor, places: tl.tensor, BLOCK: tl.constexpr, TARGET: tl.constexpr
) -> tuple:
    """A tile's first place, its `place` as the segment search takes it, and its stop."""
    first = tl.cast(tile, tl.int64) * step
    if TARGET.value.box_masks_only:
        place = first
    else:
        place = first + tl.arange(0, BLOCK)
    return first, place, tl.minimum(first + step, places)


@autotune(CONFIGS, key=[])
@triton.heuristics(TILES)
@unspecialised
def ragged_range(
    offsets_ptr: tl.tensor, starts_ptr: tl.tensor, out_ptr: tl.tensor, places: tl.tensor, segments: tl.tensor,
    offsets_stride: tl.tensor, starts_stride: tl.tensor, out_stride: tl.tensor, OUT_HALVES: tl.constexpr,
    TARGET: tl.constexpr, cores: tl.tensor, size_bucket: tl.tensor, TILE_BYTES: tl.constexpr,
    BLOCK: tl.constexpr, step: tl.tensor, tiles: tl.tensor,
) -> None:
    """out[t] = starts[s] + t - offsets[s] for place t of segment s, and 0 for padding."""
    BOX: tl.constexpr = TARGET.value.box_masks_only
    first_tile, last_tile = own_tiles(tiles, TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        first, place, stop = _tile_places(tile, step, places, BLOCK, TARGET)
        first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, places, place, stop, TARGET)
        for entry in range(first_entry, last_entry):
            segment, origin, _high, inside, end = segment_at(
                offsets_ptr, offsets_stride, segments, places, entry, last_entry, place, stop, TARGET
            )
            value = place - origin
            if starts_ptr is not None:
                value += read(starts_ptr, offset(segment, starts_stride, 1), inside, TARGET)
            low, high = value.to(tl.int32), (value >> 32).to(tl.int32)
            if BOX:
                low, high = add(low, high, tl.arange(0, BLOCK), 0)
                first, place = place, end
            kept = tl.where(inside, -1, 0)
            count = (end - first).to(tl.int32)
            store_vector(out_ptr, low & kept, high & kept, first, count, out_stride, OUT_HALVES, BLOCK)


@triton.jit
def _on_this_rank(
    low: tl.tensor, high: tl.tensor, rank: tl.tensor,
    RANKS: tl.constexpr, INTERLEAVE: tl.constexpr, SHIFTS: tl.constexpr
) -> tuple:
    """A position among those that context parallelism deals to `rank`; negative if it is negative or another's."""
    if RANKS > 1:
        if SHIFTS is None:
            position, interleave = joined(low, high), tl.full((), INTERLEAVE, tl.int64)
            turn = position // interleave
            own_turn = turn // tl.full((), RANKS, tl.int64)
            mine = (high >= 0) & (turn - own_turn * RANKS == rank)
            position += (own_turn - turn) * interleave
            low, high = position.to(tl.int32), (position >> 32).to(tl.int32)
        else:
            mine = (low >> SHIFTS % 32) & (RANKS - 1) == rank
            low = (low >> SHIFTS // 32) & -INTERLEAVE | low & (INTERLEAVE - 1)
        high = tl.where(mine, high, -1)
    return low, high


@triton.jit
def _picked_entries(
    row_ptr: tl.tensor, column: tl.tensor, valid: tl.tensor, width: tl.tensor,
    HALVES: tl.constexpr, TARGET: tl.constexpr
) -> tuple:
    """Entries of one contiguous row of the table, from as many spans of it as the `valid` columns meet."""
    low, high, lane = tl.zeros_like(column), tl.zeros_like(column), tl.arange(0, STAGED_ENTRIES * HALVES)
    lowest, highest = tl.min(tl.where(valid, column, width), 0), tl.max(tl.where(valid, column, -1), 0)
    for start in range(lowest, highest + 1, STAGED_ENTRIES):
        span = load_unfilled(row_ptr + start * HALVES + lane, lane < (highest + 1 - start) * HALVES, None)
        at, earlier = clamp(column - start, STAGED_ENTRIES - 1) * HALVES, below(column, start)
        low = low & earlier | pick(span, at, TARGET) & (earlier ^ -1)
        if HALVES == 2:
            high = high & earlier | pick(span, at + 1, TARGET) & (earlier ^ -1)
    if HALVES == 1:
        high = low >> 31
    return low, high


@autotune(CONFIGS, key=[])
@triton.heuristics(TILES)
@unspecialised
def slot_mapping(
    positions_ptr: tl.tensor, table_ptr: tl.tensor, offsets_ptr: tl.tensor, index_ptr: tl.tensor, out_ptr: tl.tensor,
    places: tl.tensor, segments: tl.tensor, height: tl.tensor, width: tl.tensor, rank: tl.tensor,
    positions_stride: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor, offsets_stride: tl.tensor,
    index_stride: tl.tensor, out_stride: tl.tensor,
    POSITIONS_HALVES: tl.constexpr, TABLE_HALVES: tl.constexpr, OUT_HALVES: tl.constexpr,
    PAGE_SIZE: tl.constexpr, LOG2: tl.constexpr, RANKS: tl.constexpr, INTERLEAVE: tl.constexpr, SHIFTS: tl.constexpr,
    PICKS: tl.constexpr, TARGET: tl.constexpr, cores: tl.tensor, size_bucket: tl.tensor, TILE_BYTES: tl.constexpr,
    BLOCK: tl.constexpr, step: tl.tensor, tiles: tl.tensor,
) -> None:
    """The slot of each position, in the table row of its segment or in the one that `index` names; -1 for none.

    SHIFTS goes with LOG2: it is 32 times the logarithm of RANKS, plus that of INTERLEAVE. An empty table is None.
    """
    BOX: tl.constexpr = TARGET.value.box_masks_only
    first_tile, last_tile = own_tiles(tiles, TARGET.value.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        first, place, stop = _tile_places(tile, step, places, BLOCK, TARGET)
        first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, places, place, stop, TARGET)
        for entry in range(first_entry, last_entry):
            row, _low, _high, inside, end = segment_at(
                offsets_ptr, offsets_stride, segments, places, entry, last_entry, place, stop, TARGET
            )
            if index_ptr is not None:
                row = read(index_ptr, offset(row, index_stride, 1), inside, TARGET)
            inside = inside & (row >= 0) & (row < height)
            if BOX:
                first, place = place, end
            count = (end - first).to(tl.int32)
            low, high = load_vector(positions_ptr, first, count, positions_stride, POSITIONS_HALVES, BLOCK)
            low, high = _on_this_rank(low, high, rank, RANKS, INTERLEAVE, SHIFTS)
            column, within, valid = table_column(low, high, PAGE_SIZE, LOG2)
            valid = valid & (column < width) & (tl.arange(0, BLOCK) < tl.where(inside, count, 0))
            row_at = offset(tl.where(inside, row, 0), table_row_stride, 1)
            if table_ptr is None:
                block_low, block_high = low, high
            elif PICKS:
                block_low, block_high = _picked_entries(
                    table_ptr + row_at * TABLE_HALVES, column, valid, width, TABLE_HALVES, TARGET
                )
            else:
                at = row_at.to(column.dtype) + offset(tl.where(valid, column, 0), table_stride, 1)
                block_low, block_high = table_entries(table_ptr, at, valid, TABLE_HALVES, BOX)
            low, high = slots_in(block_low, block_high, within, valid & (block_high >= 0), PAGE_SIZE, LOG2, OUT_HALVES)
            store_vector(out_ptr, low, high, first, count, out_stride, OUT_HALVES, BLOCK)
