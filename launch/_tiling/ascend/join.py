"""Planning a join or a split: as boxes, or on chip where the pieces' rows are short."""

from typing import Any

from tilemove.launch._plan.layout import GATHERED_WORD, base_word, volume
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.launch._runtime.launch import Arguments, Launch
from tilemove.launch._tiling.ascend.boxes import BUFFER_BLOCK, SHORT_STORE, count_boxes, more_axes
from tilemove.launch._tiling.ascend.short_pieces import short_pieces
from tilemove.launch._tiling.moves import padded_to
from tilemove.launch._tiling.pieces import Box, Join, Shared, SharedAxes
from tilemove.triton_kernels.ascend.join import join_kernel
from tilemove.triton_kernels.ascend.short_join import interleave_kernel, short_join_kernel
from tilemove.triton_kernels.sizes import cdiv, power_of_two

PIECE_NAMES = "abcdefgh"
# A stepped run of at least so many words is gathered as a column of rows.
LONG_STEPPED = 256


def join(backend: Backend, call: Join) -> Launch:
    size_class = backend.size_class(call.nbytes)
    plan = call.in_words(min(base_word(*call.layouts), GATHERED_WORD))
    return _on_chip(backend, call, plan, size_class) or _as_boxes(call, size_class)


def _on_chip(backend: Backend, call: Join, plan: SharedAxes, size_class: int) -> Launch | None:
    plan = plan.widest(GATHERED_WORD if size_class else plan.word, call.layouts)
    is_stepped = any(box[0].x > 1 and box[0].size > 1 and all(axis.x != 1 for axis in box) for box in plan.boxes())
    if is_stepped and max(plan.axes[0].sizes) >= LONG_STEPPED:
        plan = plan.with_unit_axis()
    boxes = plan.boxes()
    tile = short_pieces(boxes, plan.word, plan.joined, call.splits, size_class > 0)
    if not tile or not can_gather(backend, call.whole.device):
        return None
    args, row_axes = _arguments(call, plan) | tile, tile["ROW_AXES"]

    def tiles(box: Box, rows: int) -> int:
        return cdiv(box[row_axes].size, rows) * volume(box[row_axes + 1:])

    if plan.joined < row_axes and not call.splits:
        del args["whole0"]
        return Launch(interleave_kernel, tiles(boxes[0], tile["tile_rows"]), **args)
    # A tile holds fewer rows of a wider piece.
    each = [tiles(box, min(tile["LANES"] // volume(box[:row_axes]), tile["tile_rows"])) for box in boxes]
    return Launch(short_join_kernel, sum(each), **args, SPLITS=call.splits)


def _as_boxes(call: Join, size_class: int) -> Launch:
    elements = call.in_words(base_word(*call.layouts))
    plan = _turned(call, elements.without_single_axes()) or _as_runs(call.in_words(1))
    plan = plan._replace(axes=[*plan.axes[:2], *sorted(plan.axes[2:], key=lambda axis: axis.is_joined)])
    boxes = plan.boxes()
    in_buffer = plan.word if plan.word <= GATHERED_WORD else BUFFER_BLOCK

    def tiles(tile: Arguments) -> int:
        return sum(count_boxes(padded_to(2, box), tile["COLUMNS"] // in_buffer, tile["ROWS"]) for box in boxes)

    return Launch(
        join_kernel, tiles, **_arguments(call, plan), pieces=len(boxes), SPLITS=call.splits,
        MORE=tuple(more_axes(boxes[k][3:-1]) for k in _slots(call)),
        TURNED=tuple(boxes[k][0].x != 1 for k in _slots(call)), size_class=size_class,
    )


def _turned(call: Join, plan: SharedAxes) -> SharedAxes | None:
    """Return the axes in an order in which each source is contiguous along the first or the second, if there is one."""
    strided = [box for box in plan.boxes() if box[0].x != 1]
    if not strided or plan.word != call.whole.dtype.itemsize or any(box[0].y != 1 for box in plan.boxes()):
        return None
    dense = next((k for k in range(1, len(plan.axes)) if all(box[k].x == 1 and box[0].x for box in strided)), None)
    return None if dense is None else plan.with_second(dense)


def _as_runs(plan: SharedAxes) -> SharedAxes:
    """Return the axes with a run first. Then come a box's rows: the longest axis, unless the run is short."""
    if any((box[0].x, box[0].y) != (1, 1) for box in plan.boxes()):
        plan = plan.with_unit_axis()
    longer = [k for k in range(1, len(plan.axes)) if max(plan.axes[k].sizes) > 1]
    if len(longer) > 1 and plan.axes[0].mean_size >= SHORT_STORE:
        return plan.with_second(max(longer, key=lambda k: plan.axes[k].mean_size))
    return plan.with_second(longer[0]) if longer else plan


def _slots(call: Join) -> list[int]:
    """Return the piece in each of a kernel's slots. A spare one repeats the first, with no length."""
    return [*range(len(call.pieces)), *[0] * (power_of_two(len(call.pieces)) - len(call.pieces))]


def _arguments(call: Join, plan: SharedAxes) -> dict[str, Any]:
    count = len(call.pieces)
    passed = [*plan.axes[:3], *plan.axes[3:][-1:]]
    passed += [Shared([1] * count, [0] * count, 0)] * (4 - len(passed))
    joined = [axis.is_joined for axis in passed].index(True)
    args: dict[str, Any] = {"whole_ptr": call.whole.as_words(plan.word), "whole_offset": plan.offset, "JOINED": joined}
    for n, axis in enumerate(passed):
        args |= {f"size{n}": sum(axis.sizes) if axis.is_joined else axis.sizes[0], f"whole{n}": axis.whole}
    for slot, k in enumerate(_slots(call)):
        name = PIECE_NAMES[slot]
        args |= {f"{name}{n}": axis.strides[k] for n, axis in enumerate(passed)}
        args[f"{name}_ptr"] = call.pieces[k].as_words(plan.word)
        args[f"{name}_length"] = passed[joined].sizes[k] if slot == k else 0
    return args
