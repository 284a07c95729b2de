"""Planning the strided copy that `copy`, `roll`, `pad` and the slices share."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilemove.launch._plan.layout import (
    WIDEST_WORD,
    Axis,
    Layout,
    base_word,
    inner_arguments,
    needs_wide_offsets,
    outer_arguments,
    run_alignment,
    vector_words,
    widened,
    word_axes,
)
from tilemove.launch._runtime.backends import Backend
from tilemove.triton_kernels.common.blocks import SHORTEST_RUN
from tilemove.triton_kernels.common.targets import VECTOR_BYTES

# A tile spans three axes, and the kernels number their arguments for four.
TILE_AXES, NUMBERED_AXES = 3, 4
# Axes that hold fewer bytes than this would leave most of a tile idle.
SMALL_TILE = 2048
# In bytes: Ascend is slow to store shorter runs apart, and to move a box that holds less than the second.
SHORT_STORE, SMALL_BOX = 128, 4096
# The words that it gathers in the time of one such store.
GATHERED_FOR_A_STORE = 160


class Copy(NamedTuple):
    """A copy as the kernels see it: counted in words, and innermost axis first."""

    word: int
    axes: list[Axis]
    x_offset: int
    y_offset: int
    flat: bool  # whether the shifts are the digits of one flat shift
    args: dict[str, Any]  # those that both kernels take


def plan_copy(
    backend: Backend, x: Layout, y: Layout, axes: Sequence[Axis], x_offset: int = 0, y_offset: int = 0,
    flat_shift: int = 0, realigns: bool = True,
) -> Copy:
    """`axes` come outermost first. They, the offsets and the shift count elements. Only a plain copy `realigns`."""
    target, word = backend.target, base_word(x, y)
    bucket = backend.size_bucket(math.prod(axis.size for axis in axes) * y.dtype.itemsize)
    parts = y.dtype.itemsize // word
    x_offset, y_offset = x_offset * parts, y_offset * parts
    axes = word_axes(axes, parts, keep_order=flat_shift != 0)
    if flat_shift:
        axes = _with_digits(axes, flat_shift * parts)

    if target.vectorises and axes:
        # Half-way widths each cost a compilation. Only many very short runs need them.
        takes_half_way = bucket > 0 and axes[0].size * word <= 2 * VECTOR_BYTES
        factor = min(run_alignment(axes, word, (x_offset, y_offset), (x, y), takes_half_way), WIDEST_WORD // word)
        axes, word = widened(axes, factor), word * factor
        x_offset, y_offset = x_offset // factor, y_offset // factor
    axes = list(axes) or [Axis(1, 1, 1)]
    flat = flat_shift != 0 and len(axes) > 1
    can_transpose = target.pads_buffer and word < WIDEST_WORD and axes[0].y == 1 and axes[0].x not in (0, 1)
    if not flat:  # a borrow passes from each axis to the next, so a flat roll keeps their order
        transposing = target.vectorises or (can_transpose and any(axis.x == 1 for axis in axes))
        _order_for_tiles(axes, word, transposing, cut_at_wraps=target.box_masks_only)

    x_align = y_align = 1
    if target.vectorises:
        # A borrow moves a shift by one.
        shifts = [1 if flat and k > 0 else axis.shift | (axis.kept or 0) for k, axis in enumerate(axes)]
        x_align = _alignment(axes, [axis.x for axis in axes], shifts, word, x, x_offset)
        y_align = _alignment(axes, [axis.y for axis in axes], [0] * len(axes), word, y, y_offset)
    layout = layout_class(axes[0], word, min(x_align, y_align), realigns and bucket > 0)
    if layout in ("misaligned", "short runs"):
        x_align = y_align = 1  # one side's alignment would only make more variants
    elif can_transpose and len(axes) > 1 and axes[1].x == 1:
        layout = "transposed"
    outer = [axis._replace(shift=axis.shift % axis.size) for axis in axes[NUMBERED_AXES:]]
    args = {
        **inner_arguments(axes, NUMBERED_AXES, "x", "y"), **outer_arguments(outer, "x", "y"),
        "X_ALIGN": x_align, "Y_ALIGN": y_align, "x_ptr": x.as_words(word), "y_ptr": y.as_words(word),
        "WIDE": needs_wide_offsets(word, x, y), "size_bucket": bucket, "layout": layout,
    }
    return Copy(word, axes, x_offset, y_offset, flat, args)


def named_axes(axes: Sequence[Axis]) -> dict[str, Axis]:
    """Those for which a kernel has arguments, by the pattern of their names."""
    numbered = {f"{{}}{k}": axis for k, axis in enumerate(axes[:NUMBERED_AXES])}
    return numbered | ({"outer_{}": axes[-1]} if len(axes) > NUMBERED_AXES else {})


def _with_digits(axes: Sequence[Axis], shift: int) -> list[Axis]:
    """A flat shift, written in the mixed radix of the axes."""
    digits = []
    for axis in axes:
        shift, digit = shift // axis.size, shift % axis.size
        digits.append(axis._replace(shift=digit))
    return digits


def _order_for_tiles(axes: list[Axis], word: int, transposing: bool, cut_at_wraps: bool) -> None:
    """Move the axes that a tile should span to the front."""
    if transposing:
        nearest_in_x = min(range(len(axes)), key=lambda k: (axes[k].x == 0, abs(axes[k].x)))
        axes.insert(min(nearest_in_x, 1), axes.pop(nearest_in_x))
    if len(axes) <= TILE_AXES:
        return
    pieces = math.prod(2 for axis in axes[:TILE_AXES] if cut_at_wraps and (axis.shift or axis.kept))
    is_long = cut_at_wraps and axes[0].size * word >= SHORT_STORE  # shorter runs must stay beside their neighbours in y
    if math.prod(axis.size for axis in axes[:TILE_AXES]) * word < (SMALL_BOX * pieces if is_long else SMALL_TILE):
        longest = max(range(TILE_AXES - 1, len(axes)), key=lambda k: axes[k].size)
        axes.insert(TILE_AXES - 1, axes.pop(longest))


def _alignment(axes: list[Axis], strides: list[int], shifts: list[int], word: int, side: Layout, offset: int) -> int:
    """Words in a vector, if one side can move whole vectors along tile axis 0 or 1, and otherwise 1."""
    if 1 not in strides[:2]:
        return 1
    k = strides.index(1)
    return vector_words(word, side, offset, axes[k].size, shifts[k], *strides[:k], *strides[k + 1:])


def layout_class(inner: Axis, word: int, align: int, realigns: bool) -> str:
    if align * word == VECTOR_BYTES:
        return "aligned"
    if (inner.x, inner.y) != (1, 1):
        return "strided"
    run_bytes = inner.size * word // (2 if inner.shift else 1)
    return "misaligned" if realigns and run_bytes >= SHORTEST_RUN else "short runs"
