"""The kernel behind `trttp` and `tpttr`.

A *line* is a row or column of the triangle that lies in one piece in packed storage; a *position* counts along
it. Lines either grow (line j holds positions 0..j) or shrink (j..n-1). A *strip* is the lines of one tile.
"""

import math
from typing import Any

import triton
import triton.language as tl

from tilemove.triton_kernels.common.realign import SHORTEST_RUN, move_runs
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.tiles import (
    as_index,
    lanes,
    load,
    multiple,
    offset,
    outer_offsets,
    own_tiles,
    peel,
    signed,
    store,
    store_zeros,
)
from tilemove.triton_kernels.common.tuning import (
    Arguments,
    Tiling,
    buffer_lanes,
    cdiv,
    even_step,
    power_of_two,
    tile_shape,
    tuned,
    unspecialised,
    word_bytes,
)

TILINGS = [
    Tiling("ascend", 65536),
    Tiling("ascend", 16384),
    Tiling("gpu", 8192, warps=4, realign=True),
    Tiling("gpu", 16384, warps=8),
    Tiling("gpu", 8192, warps=4),
    Tiling("gpu", 4096, warps=2),
    Tiling("gpu", 32768, warps=16),
    Tiling("interpreter", 1 << 18),
]


def _fit(tiling: Tiling, args: Arguments) -> dict[str, Any] | None:
    word, n, batch, mode = word_bytes(args["matrix_ptr"]), args["n"], args["batch"], args["MODE"]
    mirrored = mode in ("pack_sum", "unpack_symmetric")
    runs = args["position_stride"] is None and args["packed_stride"] is None and not mirrored
    plain = not args["MATRIX_SIGN"] and not args["PACKED_SIGN"]
    if tiling.realign and not (runs and plain and n * word >= 4 * SHORTEST_RUN):
        return None

    side, step = power_of_two(max(n, 2)), None
    if tiling.target == "ascend":
        # Lines start at uneven packed offsets, so a bulk copy holds one line, of many matrices.
        budget = buffer_lanes(tiling, word, side, runs) // (1 if plain else 32)
        budget //= {"pack": 1, "unpack": 2, "unpack_symmetric": 2, "pack_sum": 4}[mode]
        positions, lines = min(side, budget), 1
        matrices = budget // positions if batch is not None else 1
        step = even_step(batch or 1, matrices)
    else:
        budget = tiling.lanes(word, tiling.realign)
        longest = min(side, 2048 // word) if runs and tiling.target == "gpu" else side
        square = not runs or tiling.target == "interpreter"
        positions, lines = tile_shape(budget, [longest, side], [0, 1] if square else [0])
        matrices = budget // (positions * lines) if batch is not None else 1
        if tiling.target == "interpreter":
            matrices = min(matrices, power_of_two(batch or 1))

    strips = cdiv(n, lines)
    if strips == 1:
        slots = cdiv(n, positions)
    elif mode == "unpack":
        slots = 2 * cdiv(n, positions)
    else:
        slots = cdiv((strips + 1) * lines, positions) + (lines != positions)
    pairs, batch_tiles = cdiv(strips, 2), cdiv(batch or 1, step or matrices)
    return {
        "POSITIONS": positions, "LINES": lines, "MATRICES": matrices, "REALIGN": tiling.realign,
        "strips": strips, "slots": slots, "pairs": pairs, "batch_step": step,
        "batch_tiles": None if args["outer"] is None else batch_tiles,
        "tiles": math.prod((slots, pairs, batch_tiles, args["outer"] or 1, args["further_size"])),
    }


@triton.jit
def _held(line: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tuple:
    """The range of positions that a line holds; SKIP leaves the diagonal out."""
    if GROWING:
        low, high = 0, line + (1 - SKIP)
    else:
        low, high = line + SKIP, n
    return low, high


@triton.jit
def _packed_origin(line: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tl.tensor:
    """The packed index at which position 0 of a line is, or would be."""
    if GROWING:
        origin = line * (line + (1 - 2 * SKIP)) >> 1
    else:
        origin = (line * (n - line + n - (1 + 2 * SKIP)) >> 1) - SKIP
    return origin


@triton.jit
def _strip_range(
    strip: tl.tensor, n: tl.tensor, LINES: tl.constexpr, GROWING: tl.constexpr, WHOLE: tl.constexpr
) -> tuple:
    low, high = strip * 0, strip * 0 + n
    if not WHOLE:
        if GROWING:
            high = tl.minimum((strip + 1) * LINES, n)
        else:
            low = strip * LINES
    return low, high


@triton.jit
def _positions(
    first: tl.tensor, low: tl.tensor, high: tl.tensor, rows: tl.tensor,
    POSITIONS: tl.constexpr, BOX: tl.constexpr, ROW_MASK: tl.constexpr,
) -> tuple:
    """The tile's positions, masked to [low, high) and to its `rows`."""
    lane = tl.arange(0, POSITIONS)
    if BOX:
        start = tl.maximum(first, low)
        position = start + lane
        mask = lane < tl.maximum(tl.minimum(first + POSITIONS, high) - start, 0).to(tl.int32)
    else:
        position = first + lane
        mask = (position >= low) & (position < high)
    if ROW_MASK:
        mask = mask & rows
    return position, mask


@triton.jit
def _move(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor, matrix_at: tl.tensor, packed_at: tl.tensor,
    line: tl.tensor, first: tl.tensor, rows: tl.tensor, n: tl.tensor,
    line_stride: tl.tensor, position_stride: tl.tensor, packed_stride: tl.tensor,
    MODE: tl.constexpr, GROWING: tl.constexpr, SKIP: tl.constexpr, FLOAT: tl.constexpr, ALIGN: tl.constexpr,
    MATRIX_SIGN: tl.constexpr, PACKED_SIGN: tl.constexpr,
    POSITIONS: tl.constexpr, BOX: tl.constexpr, ROW_MASK: tl.constexpr, INTERIOR: tl.constexpr,
) -> None:
    """Move one tile of the triangle. An INTERIOR one needs no mask along its lines, so it vectorises."""
    if INTERIOR:
        position, mask = first + tl.arange(0, POSITIONS), rows
    else:
        low, high = _held(line, n, GROWING, SKIP)
        position, mask = _positions(first, low, high, rows, POSITIONS, BOX, ROW_MASK)
    origin = _packed_origin(line, n, GROWING, SKIP)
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
    else:
        words = load(packed_ptr, in_packed, mask, PACKED_SIGN)
        store(matrix_ptr, in_matrix, words, mask, MATRIX_SIGN)
        if MODE == "unpack_symmetric":
            if not INTERIOR:
                low, high = _held(line, n, GROWING, 1)
                position, mask = _positions(first, low, high, rows, POSITIONS, BOX, ROW_MASK)
                if BOX and SKIP == 0:  # a box cannot drop its first lane, so load again without the diagonal
                    words = load(packed_ptr, packed_at + offset(origin + position, packed_stride, 1), mask, PACKED_SIGN)
                    in_mirror = matrix_at + offset(line, position_stride, 1) + offset(position, line_stride, 1)
            store(matrix_ptr, in_mirror, words, mask, MATRIX_SIGN)


@tuned(TILINGS, _fit)
@unspecialised
def triangle(
    matrix_ptr: tl.tensor, packed_ptr: tl.tensor, n: tl.tensor,
    line_stride: tl.tensor, position_stride: tl.tensor, packed_stride: tl.tensor,
    batch: tl.tensor, matrix_batch_stride: tl.tensor, packed_batch_stride: tl.tensor,
    outer: tl.tensor, matrix_outer_stride: tl.tensor, packed_outer_stride: tl.tensor, further_size: tl.tensor,
    tiles: tl.tensor, strips: tl.tensor, slots: tl.tensor, pairs: tl.tensor,
    batch_tiles: tl.tensor, batch_step: tl.tensor,
    FURTHER: tl.constexpr, FURTHER_AXES: tl.constexpr,
    MODE: tl.constexpr, GROWING: tl.constexpr, SKIP: tl.constexpr, FLOAT: tl.constexpr, ALIGN: tl.constexpr,
    MATRIX_SIGN: tl.constexpr, PACKED_SIGN: tl.constexpr, WIDE: tl.constexpr, TARGET: tl.constexpr,
    POSITIONS: tl.constexpr, LINES: tl.constexpr, MATRICES: tl.constexpr, REALIGN: tl.constexpr,
) -> None:
    """Pack or unpack triangles. MODE is "pack", "unpack", "unpack_symmetric" or its adjoint, "pack_sum".

    The k-th strip from each end form a pair. All pairs are equally wide, so `slots` tiles cover any of them:
    the work is even, and a tile number is decoded with no square root. ALIGN divides n and the matrix strides.
    """
    BOX: tl.constexpr = TARGET == "ascend"
    WHOLE: tl.constexpr = MODE == "unpack"  # its tiles cover the other triangle too
    ROW_MASK: tl.constexpr = LINES * MATRICES > 1
    first_tile, last_tile = own_tiles(tiles, BOX)
    for tile in range(first_tile, last_tile):
        side = multiple(n, ALIGN)
        rest, slot = peel(as_index(tile, WIDE), slots)
        rest, near = peel(rest, pairs)
        rest, batch_tile = peel(rest, batch_tiles)
        _, matrix_base, packed_base = outer_offsets(
            rest, outer, matrix_outer_stride, packed_outer_stride, FURTHER, FURTHER_AXES, ALIGN, 1, WIDE
        )

        near_low, near_high = _strip_range(near, side, LINES, GROWING, WHOLE)
        near_slots = (near_high - near_low + (POSITIONS - 1)) // POSITIONS
        is_near = slot < near_slots
        strip = tl.where(is_near, near, strips - 1 - near)
        strip_low, strip_high = _strip_range(strip, side, LINES, GROWING, WHOLE)
        first = strip_low + tl.where(is_near, slot, slot - near_slots) * POSITIONS

        if (first < strip_high) & (is_near | (strip != near)):
            line, rows, matrix_at, packed_at = strip * LINES, True, matrix_base, packed_base
            if batch is not None:
                if batch_step is None:
                    matrix, present = batch_tile * MATRICES, tl.minimum(batch - batch_tile * MATRICES, MATRICES)
                else:
                    matrix, present = batch_tile * batch_step, tl.minimum(batch - batch_tile * batch_step, batch_step)
                if MATRICES > 1:
                    lane = lanes(MATRICES, 2 if LINES > 1 else 1)
                    matrix, rows = matrix + lane, lane < present.to(tl.int32)
                matrix_at += offset(matrix, matrix_batch_stride, ALIGN)
                packed_at += offset(matrix, packed_batch_stride, 1)
            if LINES > 1:
                line += lanes(LINES, 1)
                rows = rows & (line < side)
            low, high = _held(line, side, GROWING, SKIP)
            line_at = matrix_at + offset(line, line_stride, ALIGN)

            if REALIGN:
                start = tl.maximum(first, low)
                count = tl.where(rows, tl.minimum(first + POSITIONS, high) - start, 0).to(tl.int32)
                in_matrix = matrix_ptr + (line_at + start)
                in_packed = packed_ptr + (packed_at + _packed_origin(line, side, GROWING, SKIP) + start)
                if WHOLE:
                    move_runs(in_packed, in_matrix, count, LINES * MATRICES, POSITIONS)
                else:
                    move_runs(in_matrix, in_packed, count, LINES * MATRICES, POSITIONS)
            elif BOX:
                _move(
                    matrix_ptr, packed_ptr, matrix_at, packed_at, line, first, rows, side,
                    line_stride, position_stride, packed_stride, MODE, GROWING, SKIP, FLOAT, ALIGN,
                    MATRIX_SIGN, PACKED_SIGN, POSITIONS, BOX, ROW_MASK, False,
                )
            elif WHOLE:
                position, held = _positions(first, low, high, rows, POSITIONS, BOX, ROW_MASK)
                at = packed_at + offset(_packed_origin(line, side, GROWING, SKIP) + position, packed_stride, 1)
                words = tl.load(packed_ptr + at, held, 0)
                if PACKED_SIGN != "":
                    words = tl.where(held, signed(words, at, PACKED_SIGN), words)
                at = line_at + offset(position, position_stride, ALIGN)
                store(matrix_ptr, at, words, rows & (position < side), MATRIX_SIGN)
            else:
                if GROWING:
                    interior = first + POSITIONS <= strip * LINES
                else:
                    interior = (first >= (strip + 1) * LINES) & (first + POSITIONS <= side)
                if interior:
                    _move(
                        matrix_ptr, packed_ptr, matrix_at, packed_at, line, first, rows, side,
                        line_stride, position_stride, packed_stride, MODE, GROWING, SKIP, FLOAT, ALIGN,
                        MATRIX_SIGN, PACKED_SIGN, POSITIONS, BOX, ROW_MASK, True,
                    )
                else:
                    _move(
                        matrix_ptr, packed_ptr, matrix_at, packed_at, line, first, rows, side,
                        line_stride, position_stride, packed_stride, MODE, GROWING, SKIP, FLOAT, ALIGN,
                        MATRIX_SIGN, PACKED_SIGN, POSITIONS, BOX, ROW_MASK, False,
                    )

            # Zeros that the stores above left out: the rest of each line, or the diagonal.
            if (BOX or REALIGN) if WHOLE else (MODE == "unpack_symmetric" and SKIP == 1):
                if not WHOLE:
                    zero_low, zero_high = line, line + 1
                elif GROWING:
                    zero_low, zero_high = high, side
                else:
                    zero_low, zero_high = 0, low
                zero, mask = _positions(first, zero_low, zero_high, rows, POSITIONS, BOX, ROW_MASK)
                store_zeros(matrix_ptr, line_at + offset(zero, position_stride, ALIGN), mask, MATRIX_SIGN)
