"""The kernel behind `roll` and the slices: a strided copy in which any axis may be rotated."""

import math
from typing import Any

import triton
import triton.language as tl

from tilemove.triton_kernels.common.realign import SHORTEST_RUN, most_runs, move_runs
from tilemove.triton_kernels.common.tiles import (
    as_index,
    further_axis,
    lanes,
    load,
    multiple,
    offset,
    own_tiles,
    peel,
    store,
    store_zeros,
    wrap,
)
from tilemove.triton_kernels.common.tuning import (
    Arguments,
    Tiling,
    buffer_lanes,
    cdiv,
    even_step,
    power_of_two,
    snug_block,
    tile_shape,
    tuned,
    unspecialised,
    word_bytes,
)

TILE_AXES, ARGUMENT_AXES = 3, 6

TILINGS = [
    Tiling("ascend", 65536),
    Tiling("ascend", 32768),
    Tiling("ascend", 16384),
    Tiling("gpu", 8192, warps=4, realign=True),
    Tiling("gpu", 4096, warps=4, realign=True),
    Tiling("gpu", 8192, warps=4),
    Tiling("gpu", 4096, warps=4),
    Tiling("gpu", 16384, warps=8),
    Tiling("gpu", 32768, warps=8),
    Tiling("interpreter", 1 << 18),
]


def _fit(tiling: Tiling, args: Arguments) -> dict[str, Any] | None:
    word = word_bytes(args["y_ptr"])
    sizes = [max(args[f"n{axis}"], 2) for axis in range(TILE_AXES) if args[f"n{axis}"] is not None]
    runs = args["x0"] is None and args["y0"] is None
    plain = not args["X_SIGN"] and not args["Y_SIGN"]
    aligned = min(args["X_ALIGN"], args["Y_ALIGN"]) * word == 16
    run_bytes = sizes[0] * word // (1 if args["shift0"] is None else 2)
    if tiling.realign and (aligned or not (runs and plain and args["x_ptr"]) or run_bytes < SHORTEST_RUN):
        return None

    shared = [0]
    if tiling.target == "ascend":
        # A sign needs the offsets in the buffer too.
        budget = buffer_lanes(tiling, word, sizes[0], runs) // (1 if plain else 32)
        limits = [power_of_two(size) for size in sizes]
    else:
        budget = tiling.lanes(word, tiling.realign or aligned)
        limits = [snug_block(sizes[0], 1024 // word), *(snug_block(size, 4) for size in sizes[1:])]
        for side in "xy":
            strides = [abs(1 if (stride := args[f"{side}{a}"]) is None else stride) for a in range(len(sizes))]
            shared.append(min(range(len(sizes)), key=lambda axis: strides[axis] or math.inf))
        if tiling.realign:
            budget = min(budget, limits[0] * most_runs(word))
    shared = sorted(set(shared))
    blocks = tile_shape(budget, limits, shared)
    if tiling.target != "interpreter":
        # The outermost axis, usually the batch, takes the rest: its length then makes no new variant.
        blocks[-1] *= max(budget // math.prod(blocks), 1)

    values: dict[str, Any] = {"REALIGN": tiling.realign}
    tiles = math.prod(args[f"n{axis}"] or 1 for axis in range(TILE_AXES, ARGUMENT_AXES)) * args["further_size"]
    for axis in range(TILE_AXES):
        size, block = (args[f"n{axis}"], blocks[axis]) if axis < len(sizes) else (1, 1)
        step = even_step(size, block) if tiling.target == "ascend" else None
        count = cdiv(size, step or block)
        outermost = args[f"n{axis + 1}"] is None
        values |= {f"BLOCK{axis}": block, f"step{axis}": step, f"tiles{axis}": None if outermost else count}
        tiles *= count
    return values | {"tiles": tiles}


@triton.jit
def _span(
    number: tl.tensor, size: tl.tensor, step: tl.tensor, BLOCK: tl.constexpr, ALIGN: tl.constexpr
) -> tuple:
    """Where tile `number` of an axis starts and stops."""
    if size is None:
        start, stop = 0, 1
    elif step is None:
        start = number * BLOCK
        stop = start + tl.minimum(multiple(size, ALIGN) - start, BLOCK)
    else:
        start = number * step
        stop = start + tl.minimum(size - start, step)
    return start, stop


@triton.jit
def _pieces(start: tl.tensor, stop: tl.tensor, shift: tl.tensor, borrow: tl.tensor, SPLIT: tl.constexpr) -> tl.tensor:
    """Into how many contiguous pieces the rotation cuts a span."""
    pieces = 1
    if SPLIT:
        if shift is not None:
            pieces += ((start < shift + borrow) & (shift + borrow < stop)).to(tl.int32)
    return pieces


@triton.jit
def _cut(
    start: tl.tensor, stop: tl.tensor, shift: tl.tensor, borrow: tl.tensor, piece: tl.tensor, SPLIT: tl.constexpr
) -> tuple:
    if SPLIT:
        if shift is not None:
            cut = shift + borrow
            stop = tl.where((piece == 0) & (start < cut), tl.minimum(stop, cut), stop)
            start = tl.where(piece == 0, start, cut)
    return start, stop


@triton.jit
def _source(
    index: tl.tensor, size: tl.tensor, shift: tl.tensor, borrow: tl.tensor, CARRY: tl.constexpr, ALIGN: tl.constexpr
) -> tuple:
    """The index that `index` copies from, and what it borrows from the next axis in a flat roll."""
    if shift is not None:
        if CARRY:
            index, borrow = wrap(index, multiple(size, ALIGN), multiple(shift, ALIGN) + borrow)
        else:
            index, _ = wrap(index, multiple(size, ALIGN), multiple(shift, ALIGN))
    return index, borrow


@triton.jit
def _tile_axis(
    x_at: tl.tensor, y_at: tl.tensor, mask: tl.tensor, borrow: tl.tensor,
    start: tl.tensor, stop: tl.tensor, piece: tl.tensor,
    size: tl.tensor, shift: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    BLOCK: tl.constexpr, DIM: tl.constexpr, SPLIT: tl.constexpr, CARRY: tl.constexpr,
    X_ALIGN: tl.constexpr, Y_ALIGN: tl.constexpr,
) -> tuple:
    """Add one axis of the tile to the offsets and the mask."""
    if size is not None:
        start, stop = _cut(start, stop, shift, borrow, piece, SPLIT)
        if BLOCK == 1:
            lane = 0
        else:
            lane = lanes(BLOCK, DIM)
            if DIM == 0:
                mask = lane < (stop - start).to(tl.int32)
            else:
                mask = mask & (lane < (stop - start).to(tl.int32))
        if SPLIT:
            source, borrow = _source(start, size, shift, borrow, CARRY, 1)
            source += lane
        else:
            source, borrow = _source(start + lane, size, shift, borrow, CARRY, X_ALIGN if x_stride is None else 1)
        x_at += offset(source, x_stride, X_ALIGN)
        y_at += offset(start + lane, y_stride, Y_ALIGN)
    return x_at, y_at, mask, borrow


@triton.jit
def _outer_axis(
    rest: tl.tensor, x_at: tl.tensor, y_at: tl.tensor, borrow: tl.tensor,
    size: tl.tensor, shift: tl.tensor, x_stride: tl.tensor, y_stride: tl.tensor,
    CARRY: tl.constexpr, X_ALIGN: tl.constexpr, Y_ALIGN: tl.constexpr,
) -> tuple:
    if size is not None:
        rest, index = peel(rest, size)
        source, borrow = _source(index, size, shift, borrow, CARRY, 1)
        x_at += offset(source, x_stride, X_ALIGN)
        y_at += offset(index, y_stride, Y_ALIGN)
    return rest, x_at, y_at, borrow


@triton.jit
def _flat(tile: tl.tensor, FLAT: tl.constexpr) -> tl.tensor:
    if FLAT:
        tile = tl.reshape(tile, (tile.numel,))
    return tile


@tuned(TILINGS, _fit)
@unspecialised
def strided_copy(
    x_ptr: tl.tensor, y_ptr: tl.tensor, x_offset: tl.tensor, y_offset: tl.tensor,
    n0: tl.tensor, shift0: tl.tensor, x0: tl.tensor, y0: tl.tensor,
    n1: tl.tensor, shift1: tl.tensor, x1: tl.tensor, y1: tl.tensor,
    n2: tl.tensor, shift2: tl.tensor, x2: tl.tensor, y2: tl.tensor,
    n3: tl.tensor, shift3: tl.tensor, x3: tl.tensor, y3: tl.tensor,
    n4: tl.tensor, shift4: tl.tensor, x4: tl.tensor, y4: tl.tensor,
    n5: tl.tensor, shift5: tl.tensor, x5: tl.tensor, y5: tl.tensor,
    further_size: tl.tensor, tiles: tl.tensor, tiles0: tl.tensor, tiles1: tl.tensor, tiles2: tl.tensor,
    step0: tl.tensor, step1: tl.tensor, step2: tl.tensor,
    FURTHER: tl.constexpr, FURTHER_AXES: tl.constexpr, CARRY: tl.constexpr,
    X_ALIGN: tl.constexpr, Y_ALIGN: tl.constexpr, ALIGN0: tl.constexpr, ALIGN1: tl.constexpr,
    X_SIGN: tl.constexpr, Y_SIGN: tl.constexpr, WIDE: tl.constexpr, TARGET: tl.constexpr,
    BLOCK0: tl.constexpr, BLOCK1: tl.constexpr, BLOCK2: tl.constexpr, REALIGN: tl.constexpr,
) -> None:
    """y[i0, i1, ...] = x[(i0 - shift0) % n0, (i1 - shift1) % n1, ...], or zeros where there is no x.

    Axis k has length nk and strides xk and yk. Axes 0 to 2 span the tile. With CARRY, the shifts are the digits
    of one flat shift, and an index that wraps borrows from the next axis. X_ALIGN divides x's offset, its strides
    and the length and shift of its unit-stride axis; Y_ALIGN y's offset and strides; ALIGNk the length of axis k.
    """
    BOX: tl.constexpr = TARGET == "ascend"
    SPLIT0: tl.constexpr = BOX or REALIGN
    # Triton 3.6 lays threads along the outermost axis of a tile that has no unit stride; a flat tile keeps our order.
    X_FLAT: tl.constexpr = (x0 is not None and x1 is not None) and not BOX
    Y_FLAT: tl.constexpr = (y0 is not None and y1 is not None) and not BOX
    first, last = own_tiles(tiles, BOX)
    for tile in range(first, last):
        rest, number0 = peel(as_index(tile, WIDE), tiles0)
        rest, number1 = peel(rest, tiles1)
        rest, number2 = peel(rest, tiles2)
        start0, stop0 = _span(number0, n0, step0, BLOCK0, ALIGN0)
        start1, stop1 = _span(number1, n1, step1, BLOCK1, ALIGN1)
        start2, stop2 = _span(number2, n2, step2, BLOCK2, 1)
        for piece0 in range(_pieces(start0, stop0, shift0, 0, SPLIT0)):
            x_at0, y_at0, mask0, borrow0 = _tile_axis(
                multiple(x_offset, X_ALIGN), multiple(y_offset, Y_ALIGN), True, 0, start0, stop0, piece0,
                n0, shift0, x0, y0, 1 if REALIGN else BLOCK0, 0, SPLIT0, CARRY, X_ALIGN, Y_ALIGN,
            )
            for piece1 in range(_pieces(start1, stop1, shift1, borrow0, BOX)):
                x_at1, y_at1, mask1, borrow1 = _tile_axis(
                    x_at0, y_at0, mask0, borrow0, start1, stop1, piece1,
                    n1, shift1, x1, y1, BLOCK1, 1, BOX, CARRY, X_ALIGN, Y_ALIGN,
                )
                for piece2 in range(_pieces(start2, stop2, shift2, borrow1, BOX)):
                    x_at, y_at, mask, borrow = _tile_axis(
                        x_at1, y_at1, mask1, borrow1, start2, stop2, piece2,
                        n2, shift2, x2, y2, BLOCK2, 2, BOX, CARRY, X_ALIGN, Y_ALIGN,
                    )
                    outer, x_at, y_at, borrow = _outer_axis(
                        rest, x_at, y_at, borrow, n3, shift3, x3, y3, CARRY, X_ALIGN, Y_ALIGN
                    )
                    outer, x_at, y_at, borrow = _outer_axis(
                        outer, x_at, y_at, borrow, n4, shift4, x4, y4, CARRY, X_ALIGN, Y_ALIGN
                    )
                    for axis in tl.static_range(FURTHER_AXES):
                        size, x_stride, y_stride, shift = further_axis(FURTHER, axis, WIDE)
                        outer, x_at, y_at, borrow = _outer_axis(
                            outer, x_at, y_at, borrow, size, shift, x_stride, y_stride, CARRY, X_ALIGN, Y_ALIGN
                        )
                    outer, x_at, y_at, borrow = _outer_axis(
                        outer, x_at, y_at, borrow, n5, shift5, x5, y5, CARRY, X_ALIGN, Y_ALIGN
                    )
                    if x_ptr is None:
                        store_zeros(y_ptr, y_at, mask, Y_SIGN)
                    elif REALIGN:
                        begin, end = _cut(start0, stop0, shift0, 0, piece0, True)
                        count = tl.where(mask, end - begin, 0).to(tl.int32)
                        move_runs(x_ptr + x_at, y_ptr + y_at, count, BLOCK1 * BLOCK2, BLOCK0)
                    else:
                        words = load(x_ptr, _flat(x_at, X_FLAT), _flat(mask, X_FLAT), X_SIGN)
                        if X_FLAT != Y_FLAT:
                            words = tl.reshape(words, _flat(y_at, Y_FLAT).shape)
                        store(y_ptr, _flat(y_at, Y_FLAT), words, _flat(mask, Y_FLAT), Y_SIGN)
