"""The kernel of `trttp` and `tpttr`. Small triangles, and transposing ones on Ascend, have forms in `common/`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.blocks import (
    Arguments,
    buffer_elements,
    power_of_two,
    register_elements,
    tile_shape,
    word_bytes,
)
from tilemove.triton_kernels.common.lines import held, locate_tile, number_tiles, packed_origin
from tilemove.triton_kernels.common.realign import move_runs
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER
from tilemove.triton_kernels.common.tiles import (
    first_of,
    indices,
    multiple,
    offset,
    outer_offsets,
    own_tiles,
    take_axis,
    tile_axis,
)
from tilemove.triton_kernels.common.tuning import Config, autotune, heuristics, unspecialised
from tilemove.triton_kernels.common.words import load, store_zeros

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


def _tiling(args: Arguments) -> Arguments:
    target, word, side = args["TARGET"], word_bytes(args["matrix_ptr"]), power_of_two(max(args["n"], 2))
    runs = args["layout"] != "strided"
    if target.pads_buffer:
        elements = buffer_elements(args, word, side, runs) // BUFFERED_TILES[args["MODE"]]
        # Lines start at uneven packed offsets, so a bulk copy holds one line, of many matrices.
        positions, lines = min(side, elements), 1
    else:
        elements = register_elements(args, word, args["REALIGN"])
        if runs and target.has_warps:
            positions, lines = tile_shape(elements, [min(side, 2048 // word), side])
        else:
            positions, lines = tile_shape(elements, [side, side], [0, 1])
    matrices = 1 if args["batch"] is None else elements // (positions * lines)
    if not target.compiles:
        matrices = min(matrices, power_of_two(args["batch"] or 1))
    return number_tiles(args, positions, lines, matrices)


@triton.jit
def _positions(first: tl.tensor, low: tl.tensor, high: tl.tensor, rows: tl.tensor, TILE: tl.constexpr) -> tuple:
    """The tile's positions, masked to [low, high) and to its `rows`."""
    POSITIONS: tl.constexpr = TILE.value.POSITIONS
    if TILE.value.TARGET.box_masks_only:  # a box cannot leave out its first elements, so it starts later
        start = tl.maximum(first, low)
        position = indices(start, POSITIONS, 0)
        mask = first_of(tl.maximum(tl.minimum(first + POSITIONS, high) - start, 0), POSITIONS, 0)
    else:
        position = indices(first, POSITIONS, 0)
        mask = (position >= low) & (position < high)
    return position, mask & rows


@triton.jit
def _zero_rest(
    matrix_ptr: tl.tensor, line_at: tl.tensor, line: tl.tensor, first: tl.tensor, rows: tl.tensor, n: tl.tensor,
    position_stride: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Zero what nothing is unpacked to: the other triangle or, if that is mirrored, a diagonal that is left out."""
    if TILE.value.WHOLE or (TILE.value.MODE == "unpack_symmetric" and TILE.value.SKIP == 1):
        held_low, held_high = held(line, n, TILE.value.SKIP, TILE)
        if TILE.value.MODE == "unpack_symmetric":
            low, high = line, line + 1
        elif TILE.value.GROWING:
            low, high = held_high, n
        else:
            low, high = 0, held_low
        position, mask = _positions(first, low, high, rows, TILE)
        store_zeros(matrix_ptr + (line_at + offset(position, position_stride, TILE.value.ALIGN)), mask)


@triton.jit
def _move(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor, matrix_at: tl.tensor, packed_at: tl.tensor,
    line: tl.tensor, first: tl.tensor, rows: tl.tensor, n: tl.tensor, line_stride: tl.tensor,
    position_stride: tl.tensor, packed_stride: tl.tensor, INTERIOR: tl.constexpr, TILE: tl.constexpr,
) -> None:
    """Move one tile of the triangle. An INTERIOR one needs no mask along its lines, so it vectorises."""
    MODE: tl.constexpr = TILE.value.MODE
    # Told of an alignment that the mask spoils, a thread would move its adjacent words one at a time.
    ALIGN: tl.constexpr = TILE.value.ALIGN if INTERIOR or MODE == "unpack" else 1
    FLOAT: tl.constexpr = TILE.value.FLOAT
    low, high = held(line, n, TILE.value.SKIP, TILE)
    if INTERIOR:
        position, mask = indices(first, TILE.value.POSITIONS, 0), rows
    else:
        position, mask = _positions(first, low, high, rows, TILE)
    origin, line_at = packed_origin(line, n, TILE), matrix_at + offset(line, line_stride, ALIGN)
    in_packed = packed_at + offset(origin + position, packed_stride)
    in_matrix = line_at + offset(position, position_stride, ALIGN)
    in_mirror = matrix_at + offset(line, position_stride, ALIGN) + offset(position, line_stride, ALIGN)

    if MODE == "pack":
        tl.store(packed_ptr + in_packed, load(matrix_ptr + in_matrix, mask), mask)
    elif MODE == "pack_sum":
        own = widen(load(matrix_ptr + in_matrix, mask), FLOAT)
        mirror = widen(load(matrix_ptr + in_mirror, mask), FLOAT)
        total = tl.where(position.to(tl.int32) == line.to(tl.int32), own, own + mirror)
        tl.store(packed_ptr + in_packed, narrow(total, FLOAT), mask)
    elif TILE.value.TARGET.box_masks_only:
        words = load(packed_ptr + in_packed, mask)
        tl.store(matrix_ptr + in_matrix, words, mask)
        if MODE == "unpack_symmetric":
            if TILE.value.SKIP == 0:  # load again, without the diagonal
                low, high = held(line, n, 1, TILE)
                position, mask = _positions(first, low, high, rows, TILE)
                words = load(packed_ptr + (packed_at + offset(origin + position, packed_stride)), mask)
                in_mirror = matrix_at + offset(line, position_stride) + offset(position, line_stride)
            tl.store(matrix_ptr + in_mirror, words, mask)
        _zero_rest(matrix_ptr, line_at, line, first, rows, n, position_stride, TILE)
    elif MODE == "unpack":  # masked elements load as zeros, so one store covers both triangles
        tl.store(matrix_ptr + in_matrix, tl.load(packed_ptr + in_packed, mask, 0), rows & (position < n))
    else:
        words = load(packed_ptr + in_packed, mask)
        tl.store(matrix_ptr + in_matrix, words, mask)
        if not INTERIOR:
            low, high = held(line, n, 1, TILE)
            position, mask = _positions(first, low, high, rows, TILE)
            _zero_rest(matrix_ptr, line_at, line, first, rows, n, position_stride, TILE)
        tl.store(matrix_ptr + in_mirror, words, mask)


@triton.jit
def _move_realigned(
    matrix_ptr: tl.tensor, line_at: tl.tensor, packed: tl.tensor, line: tl.tensor, first: tl.tensor, rows: tl.tensor,
    n: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Move one tile as runs, where lines are contiguous on both sides."""
    POSITIONS: tl.constexpr = TILE.value.POSITIONS
    RUNS: tl.constexpr = TILE.value.LINES * TILE.value.MATRICES
    low, high = held(line, n, TILE.value.SKIP, TILE)
    start = tl.maximum(first, low)
    count = tl.where(rows, tl.minimum(first + POSITIONS, high) - start, 0).to(tl.int32)
    in_matrix, in_packed = matrix_ptr + line_at + start, packed + (packed_origin(line, n, TILE) + start)
    if TILE.value.MODE == "pack":
        move_runs(in_matrix, in_packed, count, RUNS, POSITIONS)
    else:
        move_runs(in_packed, in_matrix, count, RUNS, POSITIONS)
        _zero_rest(matrix_ptr, line_at, line, first, rows, n, None, TILE)


@autotune(CONFIGS, key=["MODE", "layout"])
@heuristics(_tiling)
@unspecialised
def triangle(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor,
    n: tl.tensor, line_stride: tl.tensor, position_stride: tl.tensor, packed_stride: tl.tensor,
    batch: tl.tensor, matrix_batch_stride: tl.tensor, packed_batch_stride: tl.tensor,
    outer_size: tl.tensor, matrix_outer_stride: tl.tensor, packed_outer_stride: tl.tensor,
    slots: tl.tensor, pairs: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Pack or unpack triangles. MODE is "pack", "unpack", "unpack_symmetric" or its adjoint, "pack_sum".

    ALIGN divides n and the matrix strides. `layout` is "strided" unless lines are contiguous on both sides and are not
    mirrored; then it is "misaligned" if they can be realigned, and otherwise "short runs".
    """
    LOOPS: tl.constexpr = TILE.value.TARGET.loops_over_tiles
    ALIGN: tl.constexpr = TILE.value.ALIGN
    POSITIONS: tl.constexpr = TILE.value.POSITIONS
    LINES: tl.constexpr = TILE.value.LINES
    MATRICES: tl.constexpr = TILE.value.MATRICES
    MATRIX_DIM: tl.constexpr = 2 if LINES > 1 else 1
    side = multiple(n, ALIGN)
    first_tile, last_tile = own_tiles(tiles, LOOPS)
    for tile in range(first_tile, last_tile):
        rest, strip, first, exists = locate_tile(tile, side, slots, pairs, TILE)
        if exists:
            first_line, _, lines = tile_axis(strip, side, LINES, 1)
            rest, first_matrix, _, matrices = take_axis(rest, batch, MATRICES, MATRIX_DIM, outer_size is None, 1, LOOPS)
            line, matrix = indices(first_line, LINES, 1), indices(first_matrix, MATRICES, MATRIX_DIM)
            rows = lines & matrices

            _, matrix_at, packed_at = outer_offsets(
                rest, outer_size, matrix_outer_stride, packed_outer_stride, TILE, ALIGN
            )
            matrix_at += offset(matrix, matrix_batch_stride, ALIGN)
            packed_at += offset(matrix, packed_batch_stride)

            if TILE.value.WHOLE or TILE.value.TARGET.box_masks_only:
                interior: tl.constexpr = False
            elif TILE.value.GROWING:
                interior = first + POSITIONS <= first_line
            else:
                interior = (first >= first_line + LINES) & (first + POSITIONS <= side)
            if TILE.value.REALIGN:
                line_at = matrix_at + offset(line, line_stride, ALIGN)
                _move_realigned(matrix_ptr, line_at, packed_ptr + packed_at, line, first, rows, side, TILE)
            elif interior:
                _move(
                    matrix_ptr, packed_ptr, matrix_at, packed_at, line, first, rows, side,
                    line_stride, position_stride, packed_stride, True, TILE,
                )
            else:
                _move(
                    matrix_ptr, packed_ptr, matrix_at, packed_at, line, first, rows, side,
                    line_stride, position_stride, packed_stride, False, TILE,
                )
