"""`window_partition` and `window_merge`, each the other's adjoint."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilemove.launch._op import Op
from tilemove.launch._plan.arguments import same_shape
from tilemove.launch._plan.symbolic import is_far, modulo, surely
from tilemove.launch._torch.library import Operator

Ints = Sequence[int]


def count_axes(name: str, tensor: Any) -> int:
    if len(tensor.shape) not in (4, 5):
        raise ValueError(f"{name} must have rank 4 or 5, with the channels last, got shape {tuple(tensor.shape)}")
    return len(tensor.shape) - 2


def _wrapped(shift: Ints, size: Ints, window: Ints) -> Ints:
    if not len(shift) == len(size) == len(window):
        return shift  # the operator refuses it
    axes = zip(shift, size, window, strict=True)
    return [modulo(s, (n + w - 1) // w * w) if is_far(s) and w > 0 else s for s, n, w in axes]


def _grid(name: str, tensor: Any, size: Ints, window: Ints, shift: Ints) -> list[int]:
    """The number of windows along each axis."""
    axes = count_axes(name, tensor)
    for key, values in (("size", size), ("window", window), ("shift", shift)):
        if len(values) != axes:
            raise ValueError(f"{key} must be one integer, or one for each of {axes} axes, got {tuple(values)}")
    if any(surely(w < 1) for w in window):
        raise ValueError(f"window must be at least 1 on each axis, got {tuple(window)}")
    if any(surely(n < 0) for n in size):
        raise ValueError(f"size must not be negative, got {tuple(size)}")
    return [(n + w - 1) // w for n, w in zip(size, window, strict=True)]


def _windows_shape(x: Any, window: Ints, shift: Ints) -> Ints:
    return x.shape[0] * math.prod(_grid("x", x, x.shape[1:-1], window, shift)), *window, x.shape[-1]


def _image_shape(windows: Any, size: Ints, window: Ints, shift: Ints) -> Ints:
    each = math.prod(_grid("windows", windows, size, window, shift))
    batch = 0 if surely(each == 0) else windows.shape[0] // each
    if not same_shape(windows.shape[:-1], (batch * each, *window)):
        raise ValueError(
            f"windows must have shape [B * {each}, {', '.join(map(str, window))}, C] for size {tuple(size)}, "
            f"got {tuple(windows.shape)}"
        )
    return batch, *size, windows.shape[-1]


def padded_axes(size: Ints, window: Ints, shift: Ints) -> tuple[list[int], list[int]]:
    """The windows along each axis, and its shift within their length."""
    grid = [(n + w - 1) // w for n, w in zip(size, window, strict=True)]
    return grid, [s % (g * w) for s, g, w in zip(shift, grid, window, strict=True)]


def _partition(x: torch.Tensor, window: Ints, shift: Ints) -> torch.Tensor:
    grid, shift = padded_axes(x.shape[1:-1], window, shift)
    axes, tiled = range(1, len(grid) + 1), [length for pair in zip(grid, window, strict=True) for length in pair]
    padding = [end for k in reversed(range(len(grid))) for end in (0, grid[k] * window[k] - x.shape[k + 1])]
    padded = torch.nn.functional.pad(x, [0, 0, *padding]) if any(padding) else x
    rolled = padded.roll([-s for s in shift], list(axes)).reshape(len(x), *tiled, -1)
    return rolled.permute(0, *(2 * k - 1 for k in axes), *(2 * k for k in axes), -1).reshape(-1, *window, x.shape[-1])


def _merge(windows: torch.Tensor, size: Ints, window: Ints, shift: Ints) -> torch.Tensor:
    grid, shift = padded_axes(size, window, shift)
    axes, channels = range(1, len(grid) + 1), windows.shape[-1]
    tiled = windows.reshape(-1, *grid, *window, channels).permute(0, *(k + j for k in axes for j in (0, len(grid))), -1)
    padded = tiled.reshape(len(tiled), *(g * w for g, w in zip(grid, window, strict=True)), channels)
    return padded.roll(list(shift), list(axes))[(slice(None), *map(slice, size))]


def _vmap(
    shape: Callable[..., Ints], op: Operator, count: int, dims: Ints, x: torch.Tensor, *options: Ints
) -> tuple[torch.Tensor, int]:
    x = x.movedim(dims[0], 0)
    sample = shape(x.new_empty(x.shape[1:], device="meta"), *options)
    return op(x.flatten(0, 1), *options).view(count, *sample), 0


WINDOW_PARTITION: Op = Op(
    "window_partition(Tensor x, SymInt[] window, SymInt[] shift) -> Tensor",
    reference=_partition,
    within_int64=lambda x, window, shift: (x, window, _wrapped(shift, x.shape[1:-1], window)),
    shape=_windows_shape,
    # With an empty axis, a merge cannot tell the batch's size.
    adjoint=lambda grad, shape, window, shift: WINDOW_MERGE.dispatch(grad, shape[1:-1], window, shift).view(shape),
    vmap=functools.partial(_vmap, _windows_shape),
    moved_axes=lambda x, *options: range(x.ndim - 1),
)
WINDOW_MERGE: Op = Op(
    "window_merge(Tensor windows, SymInt[] size, SymInt[] window, SymInt[] shift) -> Tensor",
    reference=_merge,
    within_int64=lambda windows, size, window, shift: (windows, size, window, _wrapped(shift, size, window)),
    shape=_image_shape,
    adjoint=lambda grad, shape, size, window, shift: WINDOW_PARTITION.dispatch(grad, window, shift),
    vmap=functools.partial(_vmap, _image_shape),
    moved_axes=lambda windows, *options: range(windows.ndim - 1),
)
