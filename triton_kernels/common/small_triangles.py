"""Batches of small triangles. Each element works out its offset once, and then moves that entry of many matrices."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, Arguments, cdiv, outer_tiles, power_of_two, word_bytes
from tilemove.triton_kernels.common.lines import held, holds, mirrored_inside, packed_origin
from tilemove.triton_kernels.common.on_chip import below, load_gathered, quotient
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.targets import ASCEND, GPU
from tilemove.triton_kernels.common.tiles import as_index, indices, offset, outer_offsets, own_tiles, take_axis
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised

CONFIGS = [Config(ASCEND, 65536), Config(GPU, 8192, warps=4), Config(GPU, 16384, warps=8), Config(GPU, 4096, warps=2)]
LONGEST_SIDE = 64


def _block_shape(args: Arguments) -> tuple[int, int, int]:
    if args["TARGET"].has_warps:
        entries = min(32 * args["num_warps"], power_of_two(args["entries"]))
        return entries, 1, args["TILE_BYTES"] // 4 // entries
    # An element also needs its indices, and a sum two of everything.
    elements = args["TILE_BYTES"] // (32 if args["FLOAT"] else 16)
    shortest = BUFFER_BLOCK // word_bytes(args["target_ptr"])
    entries, span = (max(power_of_two(args[name]), shortest) for name in ("entries", "reach"))
    entries = min(entries, elements // 2)
    return entries, span, max(min(elements // entries, 2 * elements // span), 1)


def _tiling(args: Arguments) -> Arguments:
    entries, span, matrices = _block_shape(args)
    return {
        "ENTRIES": entries, "SPAN": span, "ROWS": matrices, "WHOLE": span > 1 and args["entries"] <= entries,
        "tiles": cdiv(args["entries"], entries) * cdiv(args["batch"], matrices) * outer_tiles(args),
    }


@triton.jit
def _line_of(entry: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """The line that holds a packed entry: a binary search of LONGEST_SIDE lines."""
    line = entry * 0
    for level in tl.static_range(6):
        probe = tl.minimum(line + (32 >> level), n - 1)
        low, _ = held(probe, n, TILE.value.SKIP, TILE)
        line += (probe - line) & below(packed_origin(probe, n, TILE) + low - 1, entry)
    return line


@autotune(CONFIGS, key=["MODE"])
@heuristics(_tiling)
@unspecialised
def small_triangles(
    source_ptr: tl.tensor, target_ptr: tl.tensor, n: tl.tensor, per_side: tl.tensor, entries: tl.tensor,
    reach: tl.tensor, line_stride: tl.tensor, position_stride: tl.tensor,
    batch: tl.tensor, source_batch_stride: tl.tensor, target_batch_stride: tl.tensor,
    outer_size: tl.tensor, source_outer_stride: tl.tensor, target_outer_stride: tl.tensor,
    tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Write the `entries` adjacent words of each target from the first `reach` of its source, in `triangle`'s MODE.

    Packed storage is contiguous. `per_side` is the reciprocal of n. A tile has ROWS matrices. If it takes them
    WHOLE, all tiles share their offsets.
    """
    LOOPS: tl.constexpr = TILE.value.TARGET.loops_over_tiles
    MODE: tl.constexpr = TILE.value.MODE
    FLOAT: tl.constexpr = TILE.value.FLOAT
    ENTRIES: tl.constexpr = TILE.value.ENTRIES
    ROWS: tl.constexpr = TILE.value.ROWS
    first_tile, last_tile = own_tiles(tiles, LOOPS)
    for tile in range(first_tile, last_tile):
        rest = as_index(tile, TILE.value.WIDE)
        if TILE.value.WHOLE:
            first, entry = 0, tl.arange(0, ENTRIES)
            wanted = entry < entries
        else:
            rest, first, _, wanted = take_axis(rest, entries, ENTRIES, 0, False, 1, False)
            entry = indices(first.to(tl.int32), ENTRIES, 0)
        rest, matrix, _, matrices = take_axis(rest, batch, ROWS, 1, outer_size is None, 1, LOOPS)
        _, source_at, target_at = outer_offsets(rest, outer_size, source_outer_stride, target_outer_stride, TILE)
        source = source_ptr + (source_at + offset(matrix, source_batch_stride))

        if MODE == "pack" or MODE == "pack_sum":
            line = _line_of(entry, n, TILE)
            position = entry - packed_origin(line, n, TILE)
            at = offset(line, line_stride) + offset(position, position_stride)
        else:
            major = quotient(entry, per_side)
            line, position = major, entry - major * n
            if line_stride is None:
                line, position = position, line
            if MODE == "unpack_symmetric":
                line, position = mirrored_inside(line, position, TILE)
            inside = holds(line, position, TILE)
            at = (packed_origin(line, n, TILE) + position) & inside
        words = load_gathered(source, source_batch_stride, matrices, reach, at, wanted, TILE)
        if MODE == "pack_sum":
            at = offset(position, line_stride) + offset(line, position_stride)
            mirror = load_gathered(source, source_batch_stride, matrices, reach, at, wanted, TILE)
            own = widen(words, FLOAT)
            words = narrow(tl.where(position == line, own, own + widen(mirror, FLOAT)), FLOAT)
        elif MODE != "pack":
            words &= inside.to(words.dtype)

        to = target_at + first + offset(indices(matrix, ROWS, 1), target_batch_stride)
        tl.store(target_ptr + (to + tl.arange(0, ENTRIES)), words, matrices & wanted)
