"""The kernels of `ragged_range` and `slot_mapping`. A `*_HALVES` is 1 for int32 and 2 for int64, as in `halves.py`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, power_of_two
from tilemove.triton_kernels.common.halves import add, joined, load_vector, store_vector
from tilemove.triton_kernels.common.on_chip import below, clamp, gather
from tilemove.triton_kernels.common.runs import load_if
from tilemove.triton_kernels.common.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.common.slots import slots_in, table_column, table_entries
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER
from tilemove.triton_kernels.common.tiles import offset, own_tiles
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import load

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


def _tiling(args: Arguments) -> Arguments:
    block, tokens = args["TILE_BYTES"] // 8, args["tokens"]
    if not args["TARGET"].compiles:
        block = min(block, power_of_two(max(tokens, 2)))
    # Cores that take one segment after another all get a chunk, however short the batch.
    step = min(block, cdiv(tokens, args["cores"])) if args["TARGET"].loops_over_tiles else block
    return {"BLOCK": block, "step": step, "tiles": cdiv(tokens, step)}


@triton.jit
def _tile_tokens(tile: tl.tensor, step: tl.tensor, tokens: tl.tensor) -> tuple:
    first = tl.cast(tile, tl.int64) * step
    return first, tl.minimum(first + step, tokens)


@autotune(CONFIGS, key=[])
@heuristics(_tiling)
@unspecialised
def ragged_range(
    offsets_ptr: tl.tensor, starts_ptr: tl.tensor, out_ptr: tl.tensor, tokens: tl.tensor, segments: tl.tensor,
    offsets_stride: tl.tensor, starts_stride: tl.tensor, out_stride: tl.tensor, step: tl.tensor, tiles: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """out[t] = starts[s] + t - offsets[s] for token t of segment s, and 0 for padding."""
    BLOCK: tl.constexpr = TILE.value.BLOCK
    HALVES: tl.constexpr = TILE.value.OUT_HALVES
    if TILE.value.TARGET.box_masks_only:
        first_tile, last_tile = own_tiles(tiles, True)
        for tile in range(first_tile, last_tile):
            token, stop = _tile_tokens(tile, step, tokens)
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, tokens, token, stop)
            for entry in range(first_entry, last_entry):
                segment, origin, _high, inside, end = next_segment(
                    offsets_ptr, offsets_stride, tokens, entry, last_entry, token, stop
                )
                value = token - origin
                if starts_ptr is not None:
                    value += load_if(starts_ptr, offset(segment, starts_stride), inside)
                low, high = add(value.to(tl.int32), (value >> 32).to(tl.int32), tl.arange(0, BLOCK), 0)
                kept, count = tl.where(inside, -1, 0), (end - token).to(tl.int32)
                store_vector(out_ptr, low & kept, high & kept, token, count, out_stride, HALVES, BLOCK)
                token = end
    else:
        first, stop = _tile_tokens(tl.program_id(0), step, tokens)
        token = first + tl.arange(0, BLOCK)
        segment, origin, _high, inside = find_segments(offsets_ptr, offsets_stride, segments, tokens, token)
        value = token - origin
        if starts_ptr is not None:
            value += tl.load(starts_ptr + offset(segment, starts_stride), inside, 0).to(tl.int64)
        low, high, kept = value.to(tl.int32), (value >> 32).to(tl.int32), tl.where(inside, -1, 0)
        store_vector(out_ptr, low & kept, high & kept, first, (stop - first).to(tl.int32), out_stride, HALVES, BLOCK)


@triton.jit
def _on_this_rank(low: tl.tensor, high: tl.tensor, rank: tl.tensor, TILE: tl.constexpr) -> tuple:
    """A position among those that context parallelism deals to `rank`; negative if it is negative or another's."""
    RANKS: tl.constexpr = TILE.value.RANKS
    INTERLEAVE: tl.constexpr = TILE.value.INTERLEAVE
    if RANKS > 1:
        if TILE.value.LOG2 is None:
            position, interleave = joined(low, high), tl.full((), INTERLEAVE, tl.int64)
            turn = position // interleave
            own_turn = turn // tl.full((), RANKS, tl.int64)
            mine = (high >= 0) & (turn - own_turn * RANKS == rank)
            position += (own_turn - turn) * interleave
            low, high = position.to(tl.int32), (position >> 32).to(tl.int32)
        else:
            mine = (low >> TILE.value.INTERLEAVE_LOG2) & (RANKS - 1) == rank
            low = (low >> TILE.value.RANKS_LOG2) & -INTERLEAVE | low & (INTERLEAVE - 1)
        high = tl.where(mine, high, -1)
    return low, high


@triton.jit
def _staged_entries(
    row_ptr: tl.tensor, column: tl.tensor, valid: tl.tensor, width: tl.tensor, TILE: tl.constexpr
) -> tuple:
    """Entries of one contiguous row of the table, gathered from as many spans of it as the `valid` columns meet."""
    HALVES: tl.constexpr = TILE.value.TABLE_HALVES
    low, high, index = tl.zeros_like(column), tl.zeros_like(column), tl.arange(0, STAGED_ENTRIES * HALVES)
    lowest, highest = tl.min(tl.where(valid, column, width), 0), tl.max(tl.where(valid, column, -1), 0)
    for start in range(lowest, highest + 1, STAGED_ENTRIES):
        span = load(row_ptr + start * HALVES + index, index < (highest + 1 - start) * HALVES)
        at, earlier = clamp(column - start, STAGED_ENTRIES - 1) * HALVES, below(column, start)
        low = low & earlier | gather(span, at, TILE) & (earlier ^ -1)
        if HALVES == 2:
            high = high & earlier | gather(span, at + 1, TILE) & (earlier ^ -1)
    if HALVES == 1:
        high = low >> 31
    return low, high


@triton.jit
def _write_slots(
    positions_ptr: tl.tensor, table_ptr: tl.tensor, out_ptr: tl.tensor, first: tl.tensor, stop: tl.tensor,
    row: tl.tensor, inside: tl.tensor, height: tl.tensor, width: tl.tensor, rank: tl.tensor,
    positions_stride: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor, out_stride: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """The slots of the tokens from `first` to `stop`. The table `row`, and `inside`, are broadcast over them."""
    BLOCK: tl.constexpr = TILE.value.BLOCK
    count, inside = (stop - first).to(tl.int32), inside & (row >= 0) & (row < height)
    low, high = load_vector(positions_ptr, first, count, positions_stride, TILE.value.POSITIONS_HALVES, BLOCK)
    low, high = _on_this_rank(low, high, rank, TILE)
    column, within, valid = table_column(low, high, TILE)
    valid = valid & (column < width) & (tl.arange(0, BLOCK) < tl.where(inside, count, 0))
    row_at = offset(tl.where(inside, row, 0), table_row_stride)
    if table_ptr is None:
        block_low, block_high = low, high
    elif TILE.value.STAGES_TABLE:
        row_ptr = table_ptr + row_at * TILE.value.TABLE_HALVES
        block_low, block_high = _staged_entries(row_ptr, column, valid, width, TILE)
    else:
        at = row_at.to(column.dtype) + offset(tl.where(valid, column, 0), table_stride)
        block_low, block_high = table_entries(table_ptr, at, valid, TILE)
    low, high = slots_in(block_low, block_high, within, valid & (block_high >= 0), TILE)
    store_vector(out_ptr, low, high, first, count, out_stride, TILE.value.SLOTS_HALVES, BLOCK)


@autotune(CONFIGS, key=[])
@heuristics(_tiling)
@unspecialised
def slot_mapping(
    positions_ptr: tl.tensor, table_ptr: tl.tensor, offsets_ptr: tl.tensor, index_ptr: tl.tensor, out_ptr: tl.tensor,
    tokens: tl.tensor, segments: tl.tensor, height: tl.tensor, width: tl.tensor, rank: tl.tensor,
    positions_stride: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor, offsets_stride: tl.tensor,
    index_stride: tl.tensor, out_stride: tl.tensor, step: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """The slot of each position, in the table row of its segment or in the one that `index` names; -1 for none.

    Given a LOG2, RANKS and INTERLEAVE are powers of two as well. An empty table is None.
    """
    if TILE.value.TARGET.box_masks_only:
        first_tile, last_tile = own_tiles(tiles, True)
        for tile in range(first_tile, last_tile):
            token, stop = _tile_tokens(tile, step, tokens)
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, tokens, token, stop)
            for entry in range(first_entry, last_entry):
                row, _low, _high, inside, end = next_segment(
                    offsets_ptr, offsets_stride, tokens, entry, last_entry, token, stop
                )
                if index_ptr is not None:
                    row = load_if(index_ptr, offset(row, index_stride), inside)
                _write_slots(
                    positions_ptr, table_ptr, out_ptr, token, end, row, inside, height, width, rank,
                    positions_stride, table_row_stride, table_stride, out_stride, TILE,
                )
                token = end
    else:
        first, stop = _tile_tokens(tl.program_id(0), step, tokens)
        token = first + tl.arange(0, TILE.value.BLOCK)
        row, _low, _high, inside = find_segments(offsets_ptr, offsets_stride, segments, tokens, token)
        if index_ptr is not None:
            row = tl.load(index_ptr + offset(row, index_stride), inside, -1).to(tl.int64)
        _write_slots(
            positions_ptr, table_ptr, out_ptr, first, stop, row, inside, height, width, rank,
            positions_stride, table_row_stride, table_stride, out_stride, TILE,
        )
