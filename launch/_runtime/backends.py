"""The backends: which one runs a device's tensors. Only a backend that runs kernels imports Triton."""

import contextlib
import functools
import os
import re
import warnings
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from tilemove.launch._runtime import installation
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER, Target

# The storage formats in which an NPU tensor's strides describe its memory: NCHW, NHWC, ND and NCDHW.
PLAIN_NPU_FORMATS = (0, 1, 2, 30)
# The names of the chips in an Atlas A2 and A3. A bare "Ascend910B" is of the generation before.
ASCEND_CHIPS = r"Ascend910(B\d|_93)"

# Plans hold their backend, so forcing another clears these.
PLAN_CACHES: weakref.WeakSet[Any] = weakref.WeakSet()
_forced: "Backend | None" = None


@dataclass(frozen=True)
class Backend:
    name: str
    target: Target  # whose configs and kernel forms are used
    cores: int = 0  # the programs of a target that loops over tiles
    api: Any = None  # torch.npu or torch.cuda
    index: int = 0
    check_format: Callable[[torch.Tensor], None] | None = None  # refuses a tensor that the kernels would misread
    interpret: Callable[[Any, tuple[int], dict[str, Any]], None] | None = None  # (kernel, grid, arguments)
    tunes: bool = True
    prefers: str | None = None  # the label of a config to use, where it suits, in place of the default
    gathers: bool | None = None  # whether the forms that gather on chip are used; None leaves that to a trial

    def size_bucket(self, output_bytes: int) -> int:
        """Calls in a bucket share a tuning result. In bucket 0, launching takes longer than any config does.

        So it is not tuned, and gets few variants. A preferred config is being checked, and is planned as if large.
        """
        if output_bytes < 1 << 20 and not self.prefers:
            return 0
        return 1 if output_bytes < 32 << 20 else 2

    def may_tune(self) -> bool:
        return self.tunes and not self.interpret and os.environ.get("TILEMOVE_AUTOTUNE") != "0"

    def entered(self) -> contextlib.AbstractContextManager[Any]:
        """Triton launches on the current device, and on that device's current stream."""
        return self.api.device(self.index) if self.api else contextlib.nullcontext()

    def capturing(self) -> bool:
        with self.entered():
            return bool(self.api and self.api.is_current_stream_capturing())


# Runs each operator's reference, and no kernel.
TORCH = Backend("plain torch", Target("torch", compiles=False))


def for_device(device: torch.device) -> Backend:
    return _forced or _detect(device)


def default_device() -> torch.device:
    """The current accelerator, or the CPU where there is none."""
    for kind in ("npu", "cuda"):
        api = getattr(torch, kind, None)  # importing torch loads torch_npu, if it is installed
        if api is not None and api.is_available():
            return torch.device(kind, api.current_device())
    return torch.device("cpu")


@functools.cache
def _detect(device: torch.device) -> Backend:
    if device.type not in ("cpu", "cuda", "npu"):
        raise ValueError(f"tensors on {device} are not supported; the device must be npu, cuda or cpu")
    told_to_interpret = os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")
    if device.type == "cpu" and not told_to_interpret:
        return TORCH
    installation.require_triton()
    if told_to_interpret:
        return _interpreter(device)
    if device.type == "npu":
        return _ascend(device.index)
    return Backend(torch.cuda.get_device_name(device), GPU, api=torch.cuda, index=device.index)


def _interpreter(device: torch.device) -> Backend:
    installation.refuse_ascend_interpreter()
    if fault := installation.interpreter_fault():
        if device.type != "cpu":
            raise ValueError(fault)
        warnings.warn(f"{fault}; CPU tensors use plain torch", stacklevel=2)
        return TORCH
    return Backend("Triton interpreter", INTERPRETER, interpret=lambda kernel, grid, args: kernel[grid](**args))


def _ascend(index: int) -> Backend:
    import triton

    if not installation.has_ascend_backend():
        raise ValueError(
            f"the tensors are on npu:{index}, but the installed Triton {triton.__version__} has no Ascend backend. "
            + installation.ascend_remedy()
        )
    api = torch.get_device_module("npu")
    if not re.match(ASCEND_CHIPS, name := api.get_device_name(index)):
        warnings.warn(
            f"tilemove's kernels and configs are made for the Atlas A2 and A3 (Ascend 910B and 910_93), not {name}: "
            "they may be slow there, or may not compile. `tilemove report` checks them", stacklevel=2,
        )
    with api.device(index):
        cores = triton.runtime.driver.active.utils.get_device_properties(index)["num_vectorcore"]
    return Backend(name, ASCEND, cores, api, index, check_format=_check_npu_format)


def _check_npu_format(tensor: torch.Tensor) -> None:
    import torch_npu

    if (found := torch_npu.get_npu_format(tensor)) not in PLAIN_NPU_FORMATS:
        raise ValueError(
            f"a tensor of shape {tuple(tensor.shape)} is stored in the private NPU format {found}; "
            "convert it to ND with torch_npu.npu_format_cast(tensor, 2)"
        )


def force(backend: Backend | None) -> None:
    """Send every call to `backend`, whatever its device: how tests and `inspect` reach absent hardware."""
    global _forced
    _forced = backend
    for plans in list(PLAN_CACHES):
        plans.clear()


@contextlib.contextmanager
def forced(backend: Backend | None) -> Iterator[None]:
    previous = _forced
    force(backend)
    try:
        yield
    finally:
        force(previous)
