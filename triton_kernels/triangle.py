"""The kernel of `trttp` and `tpttr`. Small triangles, and transposing ones on Ascend, have forms in `common/`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import (
    Arguments,
    buffer_lanes,
    power_of_two,
    register_lanes,
    tile_shape,
    word_bytes,
)
from tilemove.triton_kernels.common.lines import TILE_NUMBERING, held, packed_origin, place_tile
from tilemove.triton_kernels.common.realign import move_runs
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER
from tilemove.triton_kernels.common.tiles import (
    as_index,
    indices,
    multiple,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
    tile_axis,
)
from tilemove.triton_kernels.common.tuning import Config, autotune, together, unspecialised
from tilemove.triton_kernels.common.words import load, signed, store, store_zeros

CONFIGS = [
    Config(ASCEND, 65536, REALIGN=False),
    Config(ASCEND, 16384, REALIGN=False),
    Config(GPU, 8192, warps=4, REALIGN=True),
    Config(GPU, 16384, warps=8, REALIGN=False),
    Config(GPU, 8192, warps=4, REALIGN=False),
    Config(GPU, 4096, warps=2, REALIGN=False),
    Config(GPU, 32768, warps=16, REALIGN=False),
    Config(INTERPRETER, 1 << 18, REALIGN=False),
]
# How many tiles each mode holds in Ascend's buffer at once.
BUFFERED_TILES = {"pack": 1, "unpack": 2, "unpack_symmetric": 2, "pack_sum": 4}


def _block_shape(args: Arguments) -> tuple[int, int, int]:
    target, word, side = args["TARGET"], word_bytes(args["matrix_ptr"]), power_of_two(max(args["n"], 2))
    runs = args["LAYOUT"] != "strided"
    if target.pads_buffer:
        lanes = buffer_lanes(args, word, side, runs) // BUFFERED_TILES[args["MODE"]]
        if args["MATRIX_SIGN"] or args["PACKED_SIGN"]:
            lanes //= 32  # a sign needs the offsets in the buffer too
        # Lines start at uneven packed offsets, so a bulk copy holds one line, of many matrices.
        positions, lines = min(side, lanes), 1
    else:
        lanes = register_lanes(args, word, args["REALIGN"])
        if runs and target.has_warps:
            positions, lines = tile_shape(lanes, [min(side, 2048 // word), side])
        else:
            positions, lines = tile_shape(lanes, [side, side], [0, 1])
    matrices = 1 if args["batch"] is None else lanes // (positions * lines)
    return positions, lines, matrices if target.compiles else min(matrices, power_of_two(args["batch"] or 1))


@triton.jit
def _positions(
    first: tl.tensor, low: tl.tensor, high: tl.tensor, rows: tl.tensor, POSITIONS: tl.constexpr, BOX: tl.constexpr
) -> tuple:
    """The tile's positions, masked to [low, high) and to its `rows`."""
    if BOX:
        start = tl.maximum(first, low)
        _, _, mask = tile_axis(0, tl.maximum(tl.minimum(first + POSITIONS, high) - start, 0), POSITIONS, 0, False)
        position = indices(start, POSITIONS, 0)
    else:
        position = indices(first, POSITIONS, 0)
        mask = (position >= low) & (position < high)
    return position, mask & rows


@triton.jit
def _move(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor, matrix_at: tl.tensor, packed_at: tl.tensor,
    line: tl.tensor, first: tl.tensor, rows: tl.tensor, n: tl.tensor,
    line_stride: tl.tensor, position_stride: tl.tensor, packed_stride: tl.tensor,
    MODE: tl.constexpr, GROWING: tl.constexpr, SKIP: tl.constexpr, FLOAT: tl.constexpr, ALIGN: tl.constexpr,
    MATRIX_SIGN: tl.constexpr, PACKED_SIGN: tl.constexpr,
    POSITIONS: tl.constexpr, BOX: tl.constexpr, INTERIOR: tl.constexpr,
) -> None:
    """Move one tile of the triangle. An INTERIOR one needs no mask along its lines, so it vectorises."""
    low, high = held(line, n, GROWING, SKIP)
    if INTERIOR:
        position, mask = indices(first, POSITIONS, 0), rows
    else:
        position, mask = _positions(first, low, high, rows, POSITIONS, BOX)
    origin = packed_origin(line, n, GROWING, SKIP)
    in_packed = packed_at + offset(origin + position, packed_stride, 1)
    in_matrix = matrix_at + offset(line, line_stride, ALIGN) + offset(position, position_stride, ALIGN)
    in_mirror = matrix_at + offset(line, position_stride, ALIGN) + offset(position, line_stride, ALIGN)

    if MODE == "pack":
        store(packed_ptr, in_packed, load(matrix_ptr, in_matrix, mask, MATRIX_SIGN), mask, PACKED_SIGN)
    elif MODE == "pack_sum":
        own = widen(load(matrix_ptr, in_matrix, mask, MATRIX_SIGN), FLOAT)
        mirror = widen(load(matrix_ptr, in_mirror, mask, MATRIX_SIGN), FLOAT)
        total = tl.where(position.to(tl.int32) == line.to(tl.int32), own, own + mirror)
        store(packed_ptr, in_packed, narrow(total, FLOAT), mask, PACKED_SIGN)
    elif MODE == "unpack" and not BOX:  # masked lanes load zeros, so one store covers both triangles
        words = tl.load(packed_ptr + in_packed, mask, 0)
        if PACKED_SIGN != "":
            words = tl.where(mask, signed(words, in_packed, PACKED_SIGN), words)
        store(matrix_ptr, in_matrix, words, rows & (position < n), MATRIX_SIGN)
    else:
        words = load(packed_ptr, in_packed, mask, PACKED_SIGN)
        store(matrix_ptr, in_matrix, words, mask, MATRIX_SIGN)
        if MODE == "unpack_symmetric":
            if not INTERIOR:
                low, high = held(line, n, GROWING, 1)
                position, mask = _positions(first, low, high, rows, POSITIONS, BOX)
                if BOX and SKIP == 0:  # a box cannot drop its first lane, so load again without the diagonal
                    words = load(packed_ptr, packed_at + offset(origin + position, packed_stride, 1), mask, PACKED_SIGN)
                    in_mirror = matrix_at + offset(line, position_stride, 1) + offset(position, line_stride, 1)
            store(matrix_ptr, in_mirror, words, mask, MATRIX_SIGN)


@triton.jit
def _move_realigned(
    matrix_lines: tl.tensor, packed: tl.tensor, line: tl.tensor, first: tl.tensor, rows: tl.tensor, n: tl.tensor,
    MODE: tl.constexpr, GROWING: tl.constexpr, SKIP: tl.constexpr, ROWS: tl.constexpr, POSITIONS: tl.constexpr,
) -> None:
    """Move one tile as runs, where lines are contiguous on both sides."""
    low, high = held(line, n, GROWING, SKIP)
    start = tl.maximum(first, low)
    count = tl.where(rows, tl.minimum(first + POSITIONS, high) - start, 0).to(tl.int32)
    in_matrix, in_packed = matrix_lines + start, packed + (packed_origin(line, n, GROWING, SKIP) + start)
    if MODE == "pack":
        move_runs(in_matrix, in_packed, count, ROWS, POSITIONS)
    else:
        move_runs(in_packed, in_matrix, count, ROWS, POSITIONS)


@triton.jit
def _zero_range(line: tl.tensor, n: tl.tensor, MODE: tl.constexpr, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tuple:
    """The positions of a line that nothing is unpacked to: the other triangle or, if that is mirrored, the diagonal."""
    held_low, held_high = held(line, n, GROWING, SKIP)
    if MODE == "unpack_symmetric":
        low, high = line, line + 1
    elif GROWING:
        low, high = held_high, n
    else:
        low, high = 0, held_low
    return low, high


@autotune(CONFIGS, key=["MODE", "LAYOUT"])
@triton.heuristics(together(("BLOCK_POSITIONS", "BLOCK_LINES", "BLOCK_MATRICES"), _block_shape) | TILE_NUMBERING)
@unspecialised
def triangle(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor,
    n: tl.tensor, line_stride: tl.tensor, position_stride: tl.tensor, packed_stride: tl.tensor,
    batch: tl.tensor, matrix_batch_stride: tl.tensor, packed_batch_stride: tl.tensor,
    outer_size: tl.tensor, matrix_outer_stride: tl.tensor, packed_outer_stride: tl.tensor, MORE_AXES: tl.constexpr,
    MODE: tl.constexpr, GROWING: tl.constexpr, SKIP: tl.constexpr, FLOAT: tl.constexpr, ALIGN: tl.constexpr,
    MATRIX_SIGN: tl.constexpr, PACKED_SIGN: tl.constexpr, WIDE: tl.constexpr,
    TARGET: tl.constexpr, size_bucket: tl.tensor, LAYOUT: tl.constexpr, TILE_BYTES: tl.constexpr, REALIGN: tl.constexpr,
    BLOCK_POSITIONS: tl.constexpr, BLOCK_LINES: tl.constexpr, BLOCK_MATRICES: tl.constexpr,
    slots: tl.tensor, pairs: tl.tensor, tiles: tl.tensor,
) -> None:
    """Pack or unpack triangles. MODE is "pack", "unpack", "unpack_symmetric" or its adjoint, "pack_sum".

    ALIGN divides n and the matrix strides. LAYOUT is "strided" unless lines are contiguous on both sides and are not
    mirrored; then it is "misaligned" if they can be realigned, and otherwise "short runs".
    """
    BOX: tl.constexpr = TARGET.value.box_masks_only
    LOOPS: tl.constexpr = TARGET.value.loops_over_tiles
    WHOLE: tl.constexpr = MODE == "unpack"  # its tiles cover the other triangle too
    MATRIX_DIM: tl.constexpr = 2 if BLOCK_LINES > 1 else 1
    side = multiple(n, ALIGN)
    first_tile, last_tile = own_tiles(tiles, LOOPS)
    for tile in range(first_tile, last_tile):
        rest, strip, first, exists = place_tile(
            as_index(tile, WIDE), side, slots, pairs, BLOCK_POSITIONS, BLOCK_LINES, GROWING, WHOLE
        )
        if exists:
            first_line, _, lines = tile_axis(strip, side, BLOCK_LINES, 1, False)
            rest, first_matrix, _, matrices = take_axis(
                rest, batch, BLOCK_MATRICES, MATRIX_DIM, outer_size is None, 1, LOOPS
            )
            line, matrix = indices(first_line, BLOCK_LINES, 1), indices(first_matrix, BLOCK_MATRICES, MATRIX_DIM)
            rows = lines & matrices

            _, matrix_at, packed_at = outer_offsets(
                rest, outer_size, matrix_outer_stride, packed_outer_stride, MORE_AXES, ALIGN, 1, WIDE
            )
            matrix_at += offset(matrix, matrix_batch_stride, ALIGN)
            packed_at += offset(matrix, packed_batch_stride, 1)
            line_at = matrix_at + offset(line, line_stride, ALIGN)

            if BOX or WHOLE:
                interior: tl.constexpr = False
            elif GROWING:
                interior = first + BLOCK_POSITIONS <= first_line
            else:
                interior = (first >= first_line + BLOCK_LINES) & (first + BLOCK_POSITIONS <= side)
            if REALIGN:
                _move_realigned(
                    matrix_ptr + line_at, packed_ptr + packed_at, line, first, rows, side,
                    MODE, GROWING, SKIP, BLOCK_LINES * BLOCK_MATRICES, BLOCK_POSITIONS,
                )
            elif interior:
                _move(
                    matrix_ptr, packed_ptr, matrix_at, packed_at, line, first, rows, side,
                    line_stride, position_stride, packed_stride, MODE, GROWING, SKIP, FLOAT, ALIGN,
                    MATRIX_SIGN, PACKED_SIGN, BLOCK_POSITIONS, BOX, True,
                )
            else:
                _move(
                    matrix_ptr, packed_ptr, matrix_at, packed_at, line, first, rows, side,
                    line_stride, position_stride, packed_stride, MODE, GROWING, SKIP, FLOAT, ALIGN,
                    MATRIX_SIGN, PACKED_SIGN, BLOCK_POSITIONS, BOX, False,
                )

            if (BOX or REALIGN) if WHOLE else (MODE == "unpack_symmetric" and SKIP == 1):
                low, high = _zero_range(line, side, MODE, GROWING, SKIP)
                zero, mask = _positions(first, low, high, rows, BLOCK_POSITIONS, BOX)
                store_zeros(matrix_ptr, line_at + offset(zero, position_stride, ALIGN), mask, MATRIX_SIGN)
