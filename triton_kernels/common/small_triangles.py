"""Batches of small triangles on a GPU. A thread works out its offset once, and moves that entry of many matrices."""

import triton.language as tl

from tilemove.triton_kernels.common.blocks import Arguments, cdiv, outer_tiles, power_of_two
from tilemove.triton_kernels.common.lines import packed_place, packed_source
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.targets import GPU
from tilemove.triton_kernels.common.tiles import (
    arange_along,
    as_index,
    indices,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
)
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised

CONFIGS = [Config(GPU, 8192, warps=4), Config(GPU, 16384, warps=8), Config(GPU, 4096, warps=2)]
LONGEST_SIDE = 64


def _tiling(args: Arguments) -> Arguments:
    entries = min(32 * args["num_warps"], power_of_two(args["entries"]))
    matrices = args["TILE_BYTES"] // 4 // entries
    return {
        "ENTRIES": entries, "ROWS": matrices,
        "tiles": cdiv(args["entries"], entries) * cdiv(args["batch"], matrices) * outer_tiles(args),
    }


@autotune(CONFIGS, key=["MODE"])
@heuristics(_tiling)
@unspecialised
def small_triangles(
    source_ptr: tl.tensor, target_ptr: tl.tensor, n: tl.tensor, per_side: tl.tensor, entries: tl.tensor,
    line_stride: tl.tensor, position_stride: tl.tensor,
    batch: tl.tensor, source_batch_stride: tl.tensor, target_batch_stride: tl.tensor,
    outer_size: tl.tensor, source_outer_stride: tl.tensor, target_outer_stride: tl.tensor,
    tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Write the `entries` adjacent words of each target, in `triangle`'s MODE. A tile has ROWS matrices.

    Packed storage is contiguous. `per_side` is the reciprocal of n.
    """
    MODE: tl.constexpr = TILE.value.MODE
    FLOAT: tl.constexpr = TILE.value.FLOAT
    ENTRIES: tl.constexpr = TILE.value.ENTRIES
    ROWS: tl.constexpr = TILE.value.ROWS
    tile, _ = own_tiles(tiles, False)
    rest, first, _, wanted = take_axis(as_index(tile, TILE.value.WIDE), entries, ENTRIES, 0, False, 1, False)
    rest, matrix, _, matrices = take_axis(rest, batch, ROWS, 1, outer_size is None, 1, False)
    _, source_at, target_at = outer_offsets(rest, outer_size, source_outer_stride, target_outer_stride, TILE)
    entry, mask = indices(first.to(tl.int32), ENTRIES, 0), matrices & wanted
    source = source_ptr + (source_at + offset(matrix, source_batch_stride))
    source += offset(arange_along(ROWS, 1).to(tl.int64), source_batch_stride)

    if MODE == "pack" or MODE == "pack_sum":
        line, position = packed_place(entry, n, TILE)
        words = tl.load(source + (offset(line, line_stride) + offset(position, position_stride)), mask)
        if MODE == "pack_sum":
            mirror = tl.load(source + (offset(position, line_stride) + offset(line, position_stride)), mask)
            own = widen(words, FLOAT)
            words = narrow(tl.where(position == line, own, own + widen(mirror, FLOAT)), FLOAT)
    else:
        at, inside = packed_source(entry, n, per_side, TILE)
        words = tl.load(source + at, mask)
        words &= inside.to(words.dtype)

    to = target_at + first + offset(indices(matrix, ROWS, 1), target_batch_stride)
    tl.store(target_ptr + (to + tl.arange(0, ENTRIES)), words, mask)
