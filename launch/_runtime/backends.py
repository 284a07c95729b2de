"""The backends: which one runs a device's tensors, and its limits."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import torch
import triton
from triton.backends import backends as triton_backends
from triton.runtime import JITFunction

from tilemove.launch._runtime.installation import ascend_remedy
from tilemove.triton_kernels.common.tiles import peel

GRID_LIMITS = {"ascend": 65535, "gpu": (1 << 31) - 1, "interpreter": (1 << 31) - 1}
PLANS_KEPT = 1024
# The storage formats in which an NPU tensor's strides describe its memory: NCHW, NHWC, ND and NCDHW.
PLAIN_NPU_FORMATS = (0, 1, 2, 30)

Planner = TypeVar("Planner", bound=Callable[..., Any])
_planners: list[Any] = []
_forced: "Backend | None" = None


@dataclass(frozen=True)
class Backend:
    target: str  # whose tilings and kernel forms are used: "ascend", "gpu" or "interpreter"
    name: str
    programs: int  # the largest grid
    interpreted: bool = False
    api: Any = None  # torch.npu or torch.cuda
    index: int = 0
    admit: Callable[[torch.Tensor], None] | None = None  # refuses a tensor that the kernels would misread

    def entered(self) -> contextlib.AbstractContextManager[Any]:
        """Triton launches on the current device, and on that device's current stream."""
        return self.api.device(self.index) if self.api else contextlib.nullcontext()

    def capturing(self) -> bool:
        with self.entered():
            return bool(self.api and self.api.is_current_stream_capturing())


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
    told_to_interpret = not isinstance(peel, JITFunction)  # TRITON_INTERPRET=1
    if device.type == "npu" and not told_to_interpret:
        return _ascend(device.index)
    if device.type == "cuda" and not told_to_interpret:
        name = torch.cuda.get_device_name(device)
        return Backend("gpu", name, GRID_LIMITS["gpu"], api=torch.cuda, index=device.index)
    if device.type not in ("cpu", "cuda", "npu"):
        raise ValueError(f"tensors on {device} are not supported; the device must be npu, cuda or cpu")
    if not told_to_interpret and (accelerator := default_device()).type != "cpu":
        raise ValueError(
            f"the tensors are on the cpu, but this host has an accelerator: move them to {accelerator}, "
            "or set TRITON_INTERPRET=1 before Python starts to run them, slowly, in Triton's interpreter"
        )
    if "ascend" in triton_backends:
        raise ValueError(
            f"tensors on {device} need Triton's interpreter, and Triton-Ascend's writes out of bounds: "
            "use npu tensors without TRITON_INTERPRET, or an environment with triton in place of triton-ascend"
        )
    return Backend("interpreter", "Triton interpreter", GRID_LIMITS["interpreter"], interpreted=True)


def _ascend(index: int) -> Backend:
    if "ascend" not in triton_backends:
        raise ValueError(
            f"the tensors are on npu:{index}, but the installed Triton {triton.__version__} has no Ascend backend. "
            + ascend_remedy()
        )
    api = torch.get_device_module("npu")
    with api.device(index):
        cores = triton.runtime.driver.active.utils.get_device_properties(index)["num_vectorcore"]
    programs = min(cores, GRID_LIMITS["ascend"])
    return Backend("ascend", api.get_device_name(index), programs, api=api, index=index, admit=_refuse_private_format)


def _refuse_private_format(tensor: torch.Tensor) -> None:
    import torch_npu

    if (found := torch_npu.get_npu_format(tensor)) not in PLAIN_NPU_FORMATS:
        raise ValueError(
            f"a tensor of shape {tuple(tensor.shape)} is stored in the private NPU format {found}; "
            "convert it to ND with torch_npu.npu_format_cast(tensor, 2)"
        )


def planner(function: Planner) -> Planner:
    """Keep a planning function's most recent results."""
    _planners.append(functools.lru_cache(maxsize=PLANS_KEPT)(function))
    return cast(Planner, _planners[-1])


def force(backend: Backend | None) -> None:
    """Send every call to `backend`, whatever its device: how tests and `inspect` reach absent hardware."""
    global _forced
    _forced = backend
    for cached in _planners:
        cached.cache_clear()


@contextlib.contextmanager
def forced(backend: Backend | None) -> Iterator[None]:
    previous = _forced
    force(backend)
    try:
        yield
    finally:
        force(previous)
