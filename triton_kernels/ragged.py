"""The kernels of `ragged_range` and `slot_mapping`. A `*_HALVES` is 1 for int32 and 2 for int64, as in `halves.py`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import INDEX_SPAN, Arguments, cdiv, even_tiles, power_of_two
from tilemove.triton_kernels.common.halves import add, load_vector, store_vector
from tilemove.triton_kernels.common.lanes import divide_by, in_range, less
from tilemove.triton_kernels.common.look_up import load_halves, load_index
from tilemove.triton_kernels.common.runs import load_if
from tilemove.triton_kernels.common.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.common.slots import as_position, slots_in, table_entries
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER
from tilemove.triton_kernels.common.tiles import as_index, offset, own_tiles
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised

# A tile's bytes count one int64 tensor's.
CONFIGS = [
    Config(ASCEND, 16384),
    Config(ASCEND, 4096),
    Config(GPU, 8192, warps=4),
    Config(GPU, 2048, warps=1),
    Config(GPU, 4096, warps=4),
    Config(INTERPRETER, 1 << 17),
]
# Ascend's tile for a small call, and for one whose every token takes a row of its buffer. A GPU's small one is half.
SMALL_BLOCK = 256


def _tiling(args: Arguments) -> Arguments:
    target, block, tokens = args["TARGET"], args["TILE_BYTES"] // 8, args["tokens"]
    if not target.compiles:
        block = min(block, power_of_two(max(tokens, 2)))
    elif not target.loops_over_tiles:
        block = block if args["size_bucket"] else SMALL_BLOCK // 2
    elif not args["ON_CHIP"] or args.get("extent") or tokens <= SMALL_BLOCK * args["cores"]:
        block = SMALL_BLOCK
    elif args.get("starts_ptr") is not None or args.get("table_ptr") is not None:
        block //= 2  # the buffer also holds spans of those
    step = cdiv(tokens, even_tiles(tokens, block, args["cores"])) if target.loops_over_tiles else block
    as_runs = target.box_masks_only and not args["ON_CHIP"]
    return {"BLOCK": block, "AS_RUNS": as_runs, "INDEX_SPAN": INDEX_SPAN, "step": step, "tiles": cdiv(tokens, step)}


@triton.jit
def _tile_tokens(tile: tl.tensor, step: tl.tensor, tokens: tl.tensor, TILE: tl.constexpr) -> tuple:
    first = as_index(tile, TILE.value.WIDE) * step
    return first, tl.minimum(first + step, tokens)


@triton.jit
def _write_range(
    starts_ptr: tl.tensor, out_ptr: tl.tensor, first: tl.tensor, stop: tl.tensor,
    segment: tl.tensor, origin: tl.tensor, inside: tl.tensor, starts_stride: tl.tensor, out_stride: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """The positions of the tokens from `first` to `stop`. Their `segment`, its `origin` and `inside` may be scalars."""
    BLOCK: tl.constexpr = TILE.value.BLOCK
    lead, index = first - origin, tl.arange(0, BLOCK)
    if TILE.value.WIDE:
        low, high = add(lead.to(tl.int32), (lead >> 32).to(tl.int32), index, 0)
    else:
        low, high = lead + index, index * 0
    if starts_ptr is not None:
        at = offset(tl.where(inside, segment, 0), starts_stride)
        start_low, start_high = load_halves(starts_ptr, at, inside, TILE.value.STARTS_HALVES, TILE)
        low, high = add(low, high, start_low, start_high)
    kept, count = tl.where(inside, -1, 0), (stop - first).to(tl.int32)
    store_vector(out_ptr, low & kept, high & kept, first, count, out_stride, TILE.value.OUT_HALVES, BLOCK)


@autotune(CONFIGS, key=[])
@heuristics(_tiling)
@unspecialised
def ragged_range(
    offsets_ptr: tl.tensor, starts_ptr: tl.tensor, out_ptr: tl.tensor, tokens: tl.tensor, segments: tl.tensor,
    offsets_stride: tl.tensor, starts_stride: tl.tensor, out_stride: tl.tensor, step: tl.tensor, tiles: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """out[t] = starts[s] + t - offsets[s] for token t of segment s, and 0 for padding."""
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        first, stop = _tile_tokens(tile, step, tokens, TILE)
        if TILE.value.AS_RUNS:  # one segment after another
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, first, stop, TILE)
            for entry in range(first_entry, last_entry):
                segment, origin, _high, inside, end = next_segment(
                    offsets_ptr, offsets_stride, tokens, entry, last_entry, first, stop, TILE
                )
                _write_range(starts_ptr, out_ptr, first, end, segment, origin, inside, starts_stride, out_stride, TILE)
                first = end
        else:
            token = first + tl.arange(0, TILE.value.BLOCK)
            segment, origin, _high, inside = find_segments(
                offsets_ptr, offsets_stride, segments, tokens, token, first, stop - 1, TILE
            )
            _write_range(starts_ptr, out_ptr, first, stop, segment, origin, inside, starts_stride, out_stride, TILE)


@triton.jit
def _on_this_rank(position: tl.tensor, valid: tl.tensor, rank: tl.tensor, TILE: tl.constexpr) -> tuple:
    """A position among those that context parallelism deals to `rank`, and whether it is one of them."""
    if TILE.value.RANKS > 1:
        turn, within = divide_by(position, TILE.value.INTERLEAVE, TILE)
        own_turn, owner = divide_by(turn, TILE.value.RANKS, TILE)
        position = own_turn * tl.full((), TILE.value.INTERLEAVE, position.dtype) + within
        valid = valid & (owner == rank)
    return position, valid


@triton.jit
def _write_slots(
    positions_ptr: tl.tensor, table_ptr: tl.tensor, out_ptr: tl.tensor, first: tl.tensor, stop: tl.tensor,
    row: tl.tensor, inside: tl.tensor, width: tl.tensor, extent: tl.tensor, rank: tl.tensor,
    positions_stride: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor, out_stride: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """The slots of the tokens from `first` to `stop`. Their table `row`, and `inside`, may be scalars."""
    BLOCK: tl.constexpr = TILE.value.BLOCK
    count = (stop - first).to(tl.int32)
    low, high = load_vector(positions_ptr, first, count, positions_stride, TILE.value.POSITIONS_HALVES, BLOCK)
    position, valid = as_position(low, high, TILE)
    position, valid = _on_this_rank(position, valid, rank, TILE)
    column, within = divide_by(position, TILE.value.PAGE_SIZE, TILE)
    valid = valid & less(column, width) & less(tl.arange(0, BLOCK), tl.where(inside, count, 0))
    if table_ptr is not None:
        at = offset(as_index(row, TILE.value.WIDE), table_row_stride) + offset(column, table_stride)
        low, high = table_entries(table_ptr, at, valid, extent, TILE)
    low, high = slots_in(low, high, within, valid & (high >> 31 == 0), TILE.value.TABLE_HALVES == 1, TILE)
    store_vector(out_ptr, low, high, first, count, out_stride, TILE.value.SLOTS_HALVES, BLOCK)


@autotune(CONFIGS, key=[])
@heuristics(_tiling)
@unspecialised
def slot_mapping(
    positions_ptr: tl.tensor, table_ptr: tl.tensor, offsets_ptr: tl.tensor, index_ptr: tl.tensor, out_ptr: tl.tensor,
    tokens: tl.tensor, segments: tl.tensor, height: tl.tensor, width: tl.tensor, extent: tl.tensor, rank: tl.tensor,
    positions_stride: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor, offsets_stride: tl.tensor,
    index_stride: tl.tensor, out_stride: tl.tensor, step: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """The slot of each position, in the table row of its segment or in the one that `index` names; -1 for none."""
    first_tile, last_tile = own_tiles(tiles, TILE.value.TARGET.loops_over_tiles)
    for tile in range(first_tile, last_tile):
        first, stop = _tile_tokens(tile, step, tokens, TILE)
        if TILE.value.AS_RUNS:  # one segment after another
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, first, stop, TILE)
            for entry in range(first_entry, last_entry):
                row, _low, _high, inside, end = next_segment(
                    offsets_ptr, offsets_stride, tokens, entry, last_entry, first, stop, TILE
                )
                if index_ptr is not None:
                    row = load_if(index_ptr, offset(row, index_stride), inside)
                _write_slots(
                    positions_ptr, table_ptr, out_ptr, first, end, row, inside & in_range(row, 0, height), width,
                    extent, rank, positions_stride, table_row_stride, table_stride, out_stride, TILE,
                )
                first = end
        else:
            token = first + tl.arange(0, TILE.value.BLOCK)
            row, _low, _high, inside = find_segments(
                offsets_ptr, offsets_stride, segments, tokens, token, first, stop - 1, TILE
            )
            if index_ptr is not None:
                row = load_index(index_ptr, offset(row, index_stride), inside, TILE)
                inside = less(-1, row)
            _write_slots(
                positions_ptr, table_ptr, out_ptr, first, stop, row, inside & less(row, height), width,
                extent, rank, positions_stride, table_row_stride, table_stride, out_stride, TILE,
            )
