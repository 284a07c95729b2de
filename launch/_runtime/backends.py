"""The backends: which one runs a device's tensors. Only a backend that runs kernels imports Triton."""

import contextlib
import dataclasses
import functools
import os
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from tilemove.launch._runtime import chips, installation

# The folders of `triton_kernels`.
ASCEND, SIMT = "ascend", "simt"
# The storage formats in which an NPU tensor's strides describe its memory: NCHW, NHWC, ND and NCDHW.
PLAIN_NPU_FORMATS = (0, 1, 2, 30)
# Nothing in our kernels could fuse, and Triton 3.9 warns unless it is told.
GPU_OPTIONS = {"enable_fp_fusion": False}

# Plans hold their backend and their configs, so changing either clears these.
PLAN_CACHES: weakref.WeakSet[Any] = weakref.WeakSet()
_forced: "Backend | None" = None


@dataclasses.dataclass(frozen=True)
class Backend:
    name: str
    kernels: str | None  # the folder that serves it
    cores: int = 0  # an NPU's vector cores
    api: Any = None  # torch.npu or torch.cuda
    index: int = 0
    options: Mapping[str, object] = dataclasses.field(default_factory=dict)  # for Triton's compiler
    buffer_bytes: int = 0  # what a tile of `ascend/` must fit
    check_format: Callable[[torch.Tensor], None] | None = None  # refuses a tensor that the kernels would misread
    interpret: Callable[[Any, tuple[int], dict[str, Any]], None] | None = None  # (kernel, grid, arguments)
    tunes: bool = True
    prefers: int | None = None  # the rank of the config to use for each call, where 0 is the default
    gathers: bool | None = None  # whether the kernels that gather on chip are used; None leaves that to a trial
    as_device: bool = False  # whether CPU tensors are treated as a device's are, so that the host reads no values

    @property
    def is_ascend(self) -> bool:
        return self.kernels == ASCEND

    @property
    def is_950(self) -> bool:
        return chips.named(self.name) is chips.ASCEND_950

    @property
    def is_npu(self) -> bool:
        """An Ascend 950 may run `simt/`, and is an NPU all the same."""
        return self.cores > 0

    def size_class(self, output_bytes: int) -> int:
        """Calls of one class share a tuning result. In class 0, launching takes longer than any config does.

        So it is not tuned, and gets few variants. A preferred config is being checked, and is planned as if large.
        """
        if output_bytes < 1 << 20 and self.prefers is None:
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
TORCH = Backend("plain torch", None)


def for_device(device: torch.device) -> Backend:
    return _forced or _detect(device)


def cpu_stands_for_device() -> bool:
    return _forced is not None and _forced.as_device


def is_out_of_memory(error: Exception) -> bool:
    """Older releases of torch_npu raise a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "NPU out of memory" in str(error)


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
        return npu(device.index, _chosen_folder() or ASCEND)
    if _chosen_folder() == ASCEND:
        raise ValueError(f"TILEMOVE_KERNELS=ascend is set, but {device} is a GPU; unset it")
    return Backend(torch.cuda.get_device_name(device), SIMT, api=torch.cuda, index=device.index, options=GPU_OPTIONS)


def _chosen_folder() -> str:
    if (folder := os.environ.get("TILEMOVE_KERNELS", "")) not in ("", ASCEND, SIMT):
        raise ValueError(f"TILEMOVE_KERNELS must be {ASCEND} or {SIMT}, got {folder!r}")
    return folder


def _interpreter(device: torch.device) -> Backend:
    installation.refuse_ascend_interpreter()
    if fault := installation.interpreter_fault():
        if device.type != "cpu":
            raise ValueError(fault)
        warnings.warn(f"{fault}; CPU tensors use plain torch", stacklevel=2)
        return TORCH
    return Backend("Triton interpreter", SIMT, interpret=_interpret)


def _interpret(kernel: Any, grid: tuple[int], args: dict[str, Any]) -> None:
    """The interpreter takes no options from a launch, and asserts only if its own say `debug`."""
    from triton.runtime.interpreter import interpreter_builder as builder

    usual, builder.options = builder.options, dataclasses.replace(builder.options, debug=True, sanitize_overflow=False)
    try:
        kernel[grid](**args)
    finally:
        builder.options = usual


def npu(index: int, folder: str) -> Backend:
    import triton

    if not installation.has_ascend_backend():
        raise ValueError(
            f"the tensors are on npu:{index}, but the installed Triton {triton.__version__} has no Ascend backend. "
            + installation.ascend_remedy()
        )
    api = torch.get_device_module("npu")
    name, check_format = api.get_device_name(index), functools.partial(_check_npu_format, _npu_format_getter())
    with api.device(index):
        cores = triton.runtime.driver.active.utils.get_device_properties(index)["num_vectorcore"]
    if folder == SIMT:
        return Backend(f"{name}, SIMT", SIMT, cores, api, index, chips.simt_options(name), check_format=check_format)
    if (chip := chips.named(name)) is None:
        warnings.warn(
            f"tilemove's kernels and configs are made for the Ascend 910B, 910_93 and 950, not {name}: "
            "they may be slow there, or may not compile. `tilemove report` checks them", stacklevel=2,
        )
        chip = chips.ASCEND_910B
    return Backend(name, ASCEND, cores, api, index, chip.options, chip.buffer_bytes, check_format)


def _npu_format_getter() -> Callable[[torch.Tensor], int]:
    """`torch_npu.get_npu_format` would look this overload up again for each tensor."""
    return torch.ops.npu.get_npu_format.default


def _check_npu_format(format_of: Callable[[torch.Tensor], int], tensor: torch.Tensor) -> None:
    if (found := format_of(tensor)) not in PLAIN_NPU_FORMATS:
        raise ValueError(
            f"a tensor of shape {tuple(tensor.shape)} is stored in the private NPU format {found}; "
            "convert it to ND with torch_npu.npu_format_cast(tensor, 2)"
        )


def force(backend: Backend | None) -> None:
    """Send every call to `backend`, whatever its device: how tests and `inspect` reach absent hardware."""
    global _forced
    _forced = backend
    forget_plans()


def forget_plans() -> None:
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
