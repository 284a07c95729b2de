"""`slice_v3` and `strided_slice`, and their gradient."""

from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._op import Op
from tilemove.launch._plan.arguments import axis, same_shape
from tilemove.launch._plan.symbolic import clamped_to_int64, has_value, if_negative, larger, smaller, surely
from tilemove.launch._torch.library import Operator

Ints = Sequence[int]
# The (first index, length, step) that an axis keeps.
Selection = tuple[int, int, int]
LONGEST_AXIS = 1 << 48  # that any memory holds


def select_box(shape: Ints, begin: Ints, size: Ints) -> list[Selection]:
    for name, values in (("begin", begin), ("size", size)):
        if len(values) != len(shape):
            raise ValueError(f"{name} must hold one integer for each of x's {len(shape)} axes, got {tuple(values)}")
    selections = []
    for dim, (n, first, length) in enumerate(zip(shape, begin, size, strict=True)):
        if surely(first < 0) or surely(first > n):
            raise ValueError(f"begin[{dim}] is {first}, but must be in [0, {n}]")
        if surely(length < -1) or surely(first + length > n):
            raise ValueError(
                f"size[{dim}] is {length}, but must be -1 or in [0, {n - first}]: axis {dim} has length {n} "
                f"and begin[{dim}] is {first}"
            )
        selections.append((first, larger(if_negative(length, n - first, length), 0), 1))
    return selections


def select_ranges(shape: Ints, starts: Ints, ends: Ints, axes: Ints, steps: Ints) -> list[Selection]:
    for name, values in (("ends", ends), ("axes", axes), ("steps", steps)):
        if len(values) != len(starts):
            raise ValueError(f"{name} {tuple(values)} must be as long as starts {tuple(starts)}")
    dims = [axis("axes", dim, len(shape)) for dim in axes]
    if len(set(dims)) != len(dims):
        raise ValueError(f"axes {tuple(axes)} names an axis twice; each may appear once")
    selections = [(0, n, 1) for n in shape]
    for dim, start, end, step in zip(dims, starts, ends, steps, strict=True):
        if step == 0:
            raise ValueError(f"steps {tuple(steps)} holds 0; a step must be positive or negative")
        # `slice.indices` would fix a symbolic length to its present value.
        n, lowest = shape[dim], 0 if step > 0 else -1
        first, stop = (
            if_negative(index, larger(index + n, lowest), smaller(index, n + lowest))
            for index in (start, end)
        )
        distance, stride = (stop - first, step) if step > 0 else (first - stop, -step)
        distance = larger(distance, 0)
        # Inductor multiplies the constants in a length, so one near 2^63 would overflow.
        is_one_step = surely(stride > LONGEST_AXIS) and (not has_value(n) or n <= stride)
        selections[dim] = first, smaller(distance, 1) if is_one_step else (distance + stride - 1) // stride, step
    return selections


def _lengths(selections: Sequence[Selection]) -> list[int]:
    return [length for _, length, _ in selections]


def _torch_view(x: torch.Tensor, selections: Sequence[Selection]) -> tuple[torch.Tensor, list[int]]:
    """The selected elements in ascending order, since torch has no negative strides, and the axes to flip."""
    kept = [range(first, first + length * step, step) for first, length, step in selections]
    box = tuple(slice(min(r[0], r[-1]), max(r[0], r[-1]) + 1, abs(r.step) if len(r) > 1 else 1) for r in kept)
    return x[box], [dim for dim, r in enumerate(kept) if r.step < 0]


def _copy(x: torch.Tensor, selections: Sequence[Selection]) -> torch.Tensor:
    view, flipped = _torch_view(x, selections)
    return view.flip(flipped) if flipped else view.clone(memory_format=torch.contiguous_format)


def _embedded_shape(grad: Any, sizes: Ints, starts: Ints, ends: Ints, axes: Ints, steps: Ints) -> list[int]:
    shape = list(grad.shape)
    for dim, size in zip(axes, sizes, strict=True):
        shape[axis("axes", dim, len(shape))] = size
    if not same_shape(expected := _lengths(select_ranges(shape, starts, ends, axes, steps)), grad.shape):
        raise ValueError(f"grad must have the slice's shape {tuple(expected)}, got {tuple(grad.shape)}")
    return shape


def _embed(grad: torch.Tensor, sizes: Ints, *ranges: Ints) -> torch.Tensor:
    """Zeros, `sizes` long on the sliced axes, with `grad` at the selected indices."""
    y = grad.new_zeros(_embedded_shape(grad, sizes, *ranges))
    if grad.numel():
        view, flipped = _torch_view(y, select_ranges(y.shape, *ranges))
        view.copy_(grad.flip(flipped) if flipped else grad)
    return y


def _clamped(x: torch.Tensor, starts: Ints, ends: Ints, axes: Ints, steps: Ints) -> Sequence[Any]:
    return x, clamped_to_int64(starts), clamped_to_int64(ends), axes, clamped_to_int64(steps)


def _as_ranges(shape: Ints, begin: Ints, size: Ints) -> tuple[list[int], ...]:
    """`slice_v3`'s arguments as `strided_slice`'s, without the axes that stay whole."""
    selections = select_box(shape, begin, size)
    axes = [dim for dim, (_, length, _) in enumerate(selections) if not surely(length == shape[dim])]
    starts = [selections[dim][0] for dim in axes]
    return starts, [selections[dim][0] + selections[dim][1] for dim in axes], axes, [1] * len(axes)


def _box_of_a_shard(x: torch.Tensor, begin: Ints, size: Ints) -> tuple[Ints, Ints]:
    """An axis that stays whole has another length on a shard."""
    sliced = _as_ranges(x.shape, begin, size)[2]
    return begin, [length if dim in sliced else -1 for dim, length in enumerate(size)]


def _slice_adjoint(grad: torch.Tensor, shape: Ints, starts: Ints, ends: Ints, axes: Ints, steps: Ints) -> torch.Tensor:
    return STRIDED_SLICE_BACKWARD.dispatch(grad, [shape[dim] for dim in axes], starts, ends, axes, steps)


def _vmap_ranges(op: Operator, count: int, dims: Ints, x: torch.Tensor, *options: Ints) -> tuple[torch.Tensor, int]:
    *ranges, axes, steps = options
    return op(x.movedim(dims[0], 0), *ranges, [axis("axes", dim, x.ndim - 1) + 1 for dim in axes], steps), 0


SLICE_V3: Op = Op(
    "slice_v3(Tensor x, SymInt[] begin, SymInt[] size) -> Tensor",
    reference=lambda x, *options: _copy(x, select_box(x.shape, *options)),
    shape=lambda x, *options: _lengths(select_box(x.shape, *options)),
    adjoint=lambda grad, shape, *options: _slice_adjoint(grad, shape, *_as_ranges(shape, *options)),
    vmap=lambda op, count, dims, x, begin, size: (op(x.movedim(dims[0], 0), [0, *begin], [-1, *size]), 0),
    moved_axes=lambda x, *options: _as_ranges(x.shape, *options)[2],
    for_shards=_box_of_a_shard,
)
STRIDED_SLICE: Op = Op(
    "strided_slice(Tensor x, SymInt[] starts, SymInt[] ends, int[] axes, SymInt[] steps) -> Tensor",
    reference=lambda x, *options: _copy(x, select_ranges(x.shape, *options)),
    within_int64=_clamped,
    shape=lambda x, *options: _lengths(select_ranges(x.shape, *options)),
    adjoint=_slice_adjoint,
    vmap=_vmap_ranges,
    moved_axes=lambda x, starts, ends, axes, steps: axes,
)
STRIDED_SLICE_BACKWARD: Op = Op(
    "_strided_slice_backward(Tensor grad, SymInt[] sizes, SymInt[] starts, SymInt[] ends, int[] axes, SymInt[] steps)"
    " -> Tensor",
    reference=_embed,
    shape=_embedded_shape,
    adjoint=lambda grad, shape, sizes, *options: STRIDED_SLICE.dispatch(grad, *options),
    vmap=_vmap_ranges,
    moved_axes=lambda grad, sizes, starts, ends, axes, steps: axes,
)
