"""`enable` and `disable`: tilemove's kernels behind `aten::roll` and `aten::flip`."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilemove.launch._contracts.roll import ROLL
from tilemove.launch._contracts.slice import STRIDED_SLICE
from tilemove.launch._plan.symbolic import FAR
from tilemove.launch._runtime.backends import TORCH, default_device, for_device
from tilemove.launch._slice import strided_slice
from tilemove.launch._torch import private
from tilemove.launch._torch.library import ATEN, hidden_from_dynamo
from tilemove.launch._torch.listeners import tell

# For others, and past this rank, whether torch has a kernel depends on the device.
DTYPES = {
    torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float16, torch.bfloat16,
    torch.float32, torch.float64, torch.complex64, torch.complex128,
}
HIGHEST_RANK = 25

_lock = threading.Lock()
_registered = _enabled = False


class Enabled(contextlib.AbstractContextManager["Enabled"]):
    """What `enable` returns. Leaving a `with` block restores the setting that `enable` found."""

    def __init__(self, was_enabled: bool) -> None:
        self._was_enabled = was_enabled

    def disable(self) -> None:
        disable()

    def __exit__(self, *exception: object) -> None:
        if not self._was_enabled:
            disable()


def enable() -> Enabled:
    """Run `torch.roll`, `torch.flip` and what is built on them in tilemove's kernels, in every thread.

    >>> with enable():
    ...     torch.arange(4).roll(1).tolist()
    [3, 0, 1, 2]
    """
    global _registered, _enabled
    for_device(default_device())  # a missing Triton is reported here, and not from inside a model
    with _lock:
        if not _registered:
            _register(torch.ops.aten.roll.default, _roll)
            _register(torch.ops.aten.flip.default, _flip)
        handle, _registered, _enabled = Enabled(_enabled), True, True
    return handle


def disable() -> None:
    """Undo `enable`.

    >>> disable()
    """
    global _enabled
    _enabled = False  # removing a kernel would free it under any thread that is about to run it


def _register(op: Any, ours: Callable[..., torch.Tensor | None]) -> None:
    """BackendSelect is the last key before a device's kernel, so torch's stays in place below ours."""
    below = private.keys_after(torch.DispatchKey.BackendSelect)

    def kernel(keys: Any, x: torch.Tensor, *args: Any) -> torch.Tensor:
        if _enabled and _takes(x):
            with contextlib.suppress(ValueError, IndexError):  # torch's kernel has its own words for bad arguments
                if (result := ours(x, *args)) is not None:
                    return result
        return op.redispatch(keys & below, x, *args)

    ATEN.impl(op, hidden_from_dynamo(kernel), "BackendSelect", with_keyset=True)


def _takes(x: torch.Tensor) -> bool:
    plain = type(x) in (torch.Tensor, torch.nn.Parameter) and x.layout is torch.strided and not x.is_nested
    fits = plain and x.dtype in DTYPES and 0 < x.ndim <= HIGHEST_RANK and x.numel() > 0
    return fits and x.device.type in ("cpu", "cuda", "npu") and for_device(x.device) is not TORCH


def _roll(x: torch.Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> torch.Tensor | None:
    if x.is_cpu and dims and x.ndim in (4, 5) and x.stride(1) <= x.stride(-1):
        return None  # on a CPU, torch's result could be channels-last
    result = ROLL.run([x, tuple(shifts), tuple(dims), None])
    tell(ROLL.overload, (x, shifts, dims), {})
    return result


def _flip(x: torch.Tensor, dims: Sequence[int]) -> torch.Tensor:
    out = torch.empty_like(x)  # torch keeps the input's order of axes
    backwards = (-1,) * len(dims)
    ranges = backwards, (-FAR,) * len(dims), tuple(dims), backwards
    STRIDED_SLICE.run([x, *ranges, out])
    tell(strided_slice, (x.detach(), *ranges), {"out": out})
    return out
