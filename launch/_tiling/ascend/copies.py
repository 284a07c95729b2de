"""Planning a copy, a roll or a pad: as plain boxes, as boxes that are turned on chip, or as a shuffle."""

from typing import Any

from tilemove.launch._plan.fill import fill_pattern, fill_period
from tilemove.launch._plan.layout import GATHERED_WORD, Axis, base_word
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling.ascend.boxes import STAGED_BYTES, box_rows, count_boxes, more_axes
from tilemove.launch._tiling.ascend.shuffle import shuffle
from tilemove.launch._tiling.moves import NO_AXIS, Move, Words, padded_to
from tilemove.triton_kernels.ascend.flat_roll import flat_roll_kernel
from tilemove.triton_kernels.ascend.pad import pad_kernel
from tilemove.triton_kernels.ascend.roll import roll_kernel
from tilemove.triton_kernels.ascend.slice_v3 import slice_v3_kernel
from tilemove.triton_kernels.ascend.transpose import transpose_kernel


def strided_move(backend: Backend, move: Move, rolls: bool = False) -> Launch:
    if move.x and not move.wraps and (shuffled := shuffle(backend, move)):
        return shuffled
    turned = _turned(move)
    word, (run, rows, *outer), offsets = turned or _as_runs(move)
    axes = [run, rows, *padded_to(2, outer)]
    args: dict[str, Any] = offsets | {
        "x_ptr": move.x and move.x.as_words(word), "y_ptr": move.y.as_words(word), "width": run.size,
        "height": rows.size, "size2": axes[2].size, "size3": axes[-1].size,
        "size_class": backend.size_class(move.nbytes),
    }
    named = list(enumerate([*axes[:3], axes[-1]]))
    for k, axis in named[1:]:
        args |= {f"x_stride{k}": axis.x, f"y_stride{k}": axis.y}
    shifts = {f"shift{k}": axis.shift for k, axis in named} | {"MORE": more_axes(axes[3:-1])}
    if move.wraps:
        kernel = flat_roll_kernel
        args |= {"fill": fill_pattern(move.fill), "x_step": run.x if turned else None, "MORE": shifts["MORE"]}
    elif move.fill:
        kernel = pad_kernel
        args |= {f"start{k}": axis.shift for k, axis in named} | {f"kept{k}": axis.x_size for k, axis in named}
        args |= {"fill": fill_pattern(move.fill), "x_step": run.x if turned else None}
        args["MORE"] = tuple((axis.size, axis.shift, axis.x_size, axis.x, axis.y) for axis in axes[3:-1])
    elif turned:
        kernel, args = transpose_kernel, args | shifts | {"x_stride0": run.x}
        del args["x_stride1"]
    elif rolls:
        kernel, args = roll_kernel, args | shifts
    else:
        kernel, args = slice_v3_kernel, args | {"MORE": shifts["MORE"]}
    return Launch(kernel, lambda tile: count_boxes(axes, tile["COLUMNS"] // word, tile["ROWS"]), **args)


def is_slow_to_wrap(backend: Backend, move: Move) -> bool:
    """Whether a copy takes a shuffle, which cannot wrap, and is large enough to repay a launch of its own."""
    return move.nbytes >= STAGED_BYTES and shuffle(backend, move) is not None


def _turned(move: Move) -> Words | None:
    """Return the axes with y's contiguous one first and x's second, if those differ and a word can be turned."""
    if not move.x or (word := base_word(*move.layouts)) > GATHERED_WORD:
        return None
    words = move.in_words(word)
    run, *outer = words.axes or [NO_AXIS]
    dense = next((k for k, axis in enumerate(outer) if axis.x == 1), None)
    if dense is None or run.y != 1 or run.x in (0, 1):
        return None
    return words._replace(axes=[run, outer[dense], *outer[:dense], *outer[dense + 1:]])


def _as_runs(move: Move) -> Words:
    """Return the axes in bytes, or in the words of the fill. A strided element is then a short run."""
    words = move.in_words(fill_period(move.fill) if move.fill else 1)
    is_run = bool(words.axes) and words.axes[0].y == 1 and (words.axes[0].x == 1 or not move.x)
    run, *outer = words.axes if is_run else [Axis(1, 1, 1), *words.axes]
    rows = outer.pop(box_rows(run, outer, words.word)) if outer else NO_AXIS
    return words._replace(axes=[run, rows, *outer])
