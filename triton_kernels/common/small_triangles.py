"""Batches of small triangles. Each lane finds its place once, and then moves that entry of many matrices."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, Arguments, cdiv, outer_tiles, power_of_two, word_bytes
from tilemove.triton_kernels.common.lines import held, holds, mirrored_inside, packed_origin
from tilemove.triton_kernels.common.picking import below, load_picked, quotient
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.targets import ASCEND, GPU
from tilemove.triton_kernels.common.tiles import as_index, indices, offset, outer_offsets, own_tiles, take_axis
from tilemove.triton_kernels.common.tuning import Config, autotune, together, unspecialised

CONFIGS = [Config(ASCEND, 65536), Config(GPU, 8192, warps=4), Config(GPU, 16384, warps=8), Config(GPU, 4096, warps=2)]
LONGEST_SIDE = 64


def _block_shape(args: Arguments) -> tuple[int, int, int]:
    if args["TARGET"].has_warps:
        entries = min(32 * args["num_warps"], power_of_two(args["entries"]))
        return entries, 1, args["TILE_BYTES"] // 4 // entries
    # A lane also needs its indices, and a sum two of everything.
    lanes = args["TILE_BYTES"] // (32 if args["FLOAT"] else 16)
    shortest = BUFFER_BLOCK // word_bytes(args["target_ptr"])
    entries, span = (max(power_of_two(args[name]), shortest) for name in ("entries", "reach"))
    entries = min(entries, lanes // 2)
    return entries, span, max(min(lanes // entries, 2 * lanes // span), 1)


@triton.jit
def _line_of(entry: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tl.tensor:
    """The line that holds a packed entry: a binary search of LONGEST_SIDE lines."""
    line = entry * 0
    for level in tl.static_range(6):
        probe = tl.minimum(line + (32 >> level), n - 1)
        low, _ = held(probe, n, GROWING, SKIP)
        line += (probe - line) & below(packed_origin(probe, n, GROWING, SKIP) + low - 1, entry)
    return line


@autotune(CONFIGS, key=["MODE"])
@triton.heuristics({
    **together(("BLOCK_ENTRIES", "SPAN", "BLOCK_MATRICES"), _block_shape),
    "WHOLE": lambda args: args["SPAN"] > 1 and args["entries"] <= args["BLOCK_ENTRIES"],
    "tiles": lambda args: (
        cdiv(args["entries"], args["BLOCK_ENTRIES"]) * cdiv(args["batch"], args["BLOCK_MATRICES"]) * outer_tiles(args)
    ),
})
@unspecialised
def small_triangles(
    source_ptr: tl.tensor, target_ptr: tl.tensor, n: tl.tensor, per_side: tl.tensor, entries: tl.tensor,
    reach: tl.tensor, line_stride: tl.tensor, position_stride: tl.tensor,
    batch: tl.tensor, source_batch_stride: tl.tensor, target_batch_stride: tl.tensor,
    outer_size: tl.tensor, source_outer_stride: tl.tensor, target_outer_stride: tl.tensor, MORE_AXES: tl.constexpr,
    MODE: tl.constexpr, GROWING: tl.constexpr, SKIP: tl.constexpr, FLOAT: tl.constexpr, WIDE: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, TILE_BYTES: tl.constexpr,
    BLOCK_ENTRIES: tl.constexpr, SPAN: tl.constexpr, BLOCK_MATRICES: tl.constexpr, WHOLE: tl.constexpr,
    tiles: tl.tensor,
) -> None:
    """Write the `entries` adjacent words of each target from the first `reach` of its source, in `triangle`'s MODE.

    Packed storage is contiguous. `per_side` is the reciprocal of n. Tiles of WHOLE matrices share their places.
    """
    LOOPS: tl.constexpr = TARGET.value.loops_over_tiles
    first_tile, last_tile = own_tiles(tiles, LOOPS)
    for tile in range(first_tile, last_tile):
        if WHOLE:
            rest, first, entry = as_index(tile, WIDE), 0, tl.arange(0, BLOCK_ENTRIES)
            wanted = entry < entries
        else:
            rest, first, _, wanted = take_axis(as_index(tile, WIDE), entries, BLOCK_ENTRIES, 0, False, 1, False)
            entry = indices(first.to(tl.int32), BLOCK_ENTRIES, 0)
        rest, matrix, _, matrices = take_axis(rest, batch, BLOCK_MATRICES, 1, outer_size is None, 1, LOOPS)
        _, source_at, target_at = outer_offsets(
            rest, outer_size, source_outer_stride, target_outer_stride, MORE_AXES, 1, 1, WIDE
        )
        source = source_ptr + (source_at + offset(matrix, source_batch_stride, 1))

        if MODE == "pack" or MODE == "pack_sum":
            line = _line_of(entry, n, GROWING, SKIP)
            position = entry - packed_origin(line, n, GROWING, SKIP)
            places = offset(line, line_stride, 1) + offset(position, position_stride, 1)
        else:
            major = quotient(entry, per_side)
            line, position = major, entry - major * n
            if line_stride is None:
                line, position = position, line
            if MODE == "unpack_symmetric":
                line, position = mirrored_inside(line, position, GROWING)
            inside = holds(line, position, GROWING, SKIP)
            places = (packed_origin(line, n, GROWING, SKIP) + position) & inside
        words = load_picked(source, source_batch_stride, matrices, reach, places, wanted, TARGET, BLOCK_MATRICES, SPAN)
        if MODE == "pack_sum":
            places = offset(position, line_stride, 1) + offset(line, position_stride, 1)
            mirror = load_picked(
                source, source_batch_stride, matrices, reach, places, wanted, TARGET, BLOCK_MATRICES, SPAN
            )
            own = widen(words, FLOAT)
            words = narrow(tl.where(position == line, own, own + widen(mirror, FLOAT)), FLOAT)
        elif MODE != "pack":
            words &= inside.to(words.dtype)

        at = target_at + first + offset(indices(matrix, BLOCK_MATRICES, 1), target_batch_stride, 1)
        tl.store(target_ptr + (at + tl.arange(0, BLOCK_ENTRIES)), words, matrices & wanted)
