"""Plans for the strided copy that `roll` and the slices share."""

import math
from collections.abc import Sequence
from typing import Any

from tilemove.launch._plan.layout import (
    VECTOR_BYTES,
    WIDEST_WORD,
    Axis,
    Layout,
    axis_arguments,
    base_word,
    further_arguments,
    needs_wide_offsets,
    run_alignment,
    vector_words,
    widened,
    word_axes,
)
from tilemove.launch._runtime import backends
from tilemove.launch._runtime.launch import Launch, size_class
from tilemove.triton_kernels.common.strided_copy import ARGUMENT_AXES, TILE_AXES, strided_copy

# Axes that hold fewer bytes than this would leave most of a tile idle.
SMALL_TILE = 2048


def plan_copy(
    x: Layout, y: Layout, axes: Sequence[Axis], x_offset: int = 0, y_offset: int = 0, flat_shift: int = 0
) -> Launch | None:
    """Copy along `axes`, outermost first and counted in elements; None if there is nothing to copy."""
    backend = backends.for_device(y.device)
    elements = math.prod(axis.size for axis in axes)
    if not elements:
        return None
    word = base_word(x, y)
    parts = y.dtype.itemsize // word
    x_offset, y_offset = x_offset * parts, y_offset * parts
    axes = word_axes(axes, parts, keep_order=flat_shift != 0)
    if flat_shift:
        axes = _with_digits(axes, flat_shift * parts)

    # Ascend's copies count bytes, so wider words gain nothing there.
    if backend.target != "ascend" and not x.sign and not y.sign:
        alignment = run_alignment(axes, word, (x_offset, y_offset), (x.phase, y.phase))
        # A lone run's length follows the batch size: half-way widths would each cost a compilation.
        if len(axes) > 1 or alignment * word == VECTOR_BYTES:
            factor = min(alignment, WIDEST_WORD // word)
            axes, word = widened(axes, factor), word * factor
            x_offset, y_offset = x_offset // factor, y_offset // factor
    axes = list(axes) or [Axis(1, 1, 1)]
    carry = flat_shift != 0 and len(axes) > 1
    if not carry:  # a borrow passes from each axis to the next, so a flat roll keeps their order
        _order_for_tiles(axes, word, transposing=backend.target != "ascend")

    args = _axis_arguments(axes, carry) | {
        "x_offset": x_offset, "y_offset": y_offset, "CARRY": carry, "X_SIGN": x.sign, "Y_SIGN": y.sign,
        "WIDE": needs_wide_offsets(word, x, y), "X_ALIGN": 1, "Y_ALIGN": 1, "ALIGN0": 1, "ALIGN1": 1,
    }
    if backend.target != "ascend":
        for side, layout, offset in (("x", x, x_offset), ("y", y, y_offset)):
            args |= _alignment_arguments(axes, side, word, layout.phase, offset, carry)
    return Launch(backend, strided_copy, (word, word), args, size_class(elements * y.dtype.itemsize))


def _order_for_tiles(axes: list[Axis], word: int, transposing: bool) -> None:
    """Move the axes that a tile should span to the front."""
    if transposing:
        nearest_in_x = min(range(len(axes)), key=lambda k: abs(axes[k].x) or math.inf)
        axes.insert(min(nearest_in_x, 1), axes.pop(nearest_in_x))
    if len(axes) > TILE_AXES and math.prod(axis.size for axis in axes[:TILE_AXES]) * word < SMALL_TILE:
        longest = max(range(TILE_AXES - 1, len(axes)), key=lambda k: axes[k].size)
        axes.insert(TILE_AXES - 1, axes.pop(longest))


def _with_digits(axes: Sequence[Axis], shift: int) -> list[Axis]:
    """A flat shift, written in the mixed radix of the axes."""
    digits = []
    for axis in axes:
        shift, digit = divmod(shift, axis.size)
        digits.append(axis._replace(shift=digit))
    return digits


def _axis_arguments(axes: list[Axis], carry: bool) -> dict[str, Any]:
    last = ARGUMENT_AXES - 1
    passed = axes[:last] + axes[last:][-1:]
    args: dict[str, Any] = further_arguments(axes[last:-1])
    for k in range(ARGUMENT_AXES):
        axis = passed[k] if k < len(passed) else None
        args |= axis_arguments(axis, f"n{k}", f"x{k}", f"y{k}")
        args[f"shift{k}"] = axis.shift if axis and (axis.shift or (carry and k > 0)) else None
    return args


def _alignment_arguments(
    axes: list[Axis], side: str, word: int, phase: int, offset: int, carry: bool
) -> dict[str, int]:
    """Tell the kernel if one side can move whole vectors along tile axis 0 or 1."""
    strides = [getattr(axis, side) for axis in axes]
    if 1 not in strides[:2]:
        return {}
    k = strides.index(1)
    # A borrow moves a shift by one.
    shift = 0 if side == "y" else 1 if carry and k > 0 else axes[k].shift
    words = vector_words(word, phase, offset, axes[k].size, shift, *strides[:k], *strides[k + 1:])
    return {f"{side.upper()}_ALIGN": words, f"ALIGN{k}": words} if words > 1 else {}
