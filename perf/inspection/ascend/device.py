"""An emulated Ascend device: Triton-Ascend's own launch path and compiler, with a CPU behind the last stage."""

import contextlib
import ctypes
import functools
import hashlib
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from triton.backends import backends
from triton.backends.compiler import GPUTarget

from tilemove.launch._plan.layout import Layout
from tilemove.launch._runtime.backends import ASCEND, Backend
from tilemove.launch._runtime.chips import ASCEND_910B
from tilemove.perf.inspection import offline
from tilemove.perf.inspection.ascend import build, counting, model
from tilemove.perf.inspection.replacing import replaced

ARCH, CORES = "Ascend910B3", model.CORES
LARGEST_GRID = 65535
BULK, STRIDED, SCALAR = range(3)

_one_launch = threading.Lock()  # the runtime's state is global


class MemoryFault(RuntimeError):
    """A kernel left a buffer, asked for a copy of negative length, or had two programs write one element."""


class Region(ctypes.Structure):
    """One tensor's bounds and traffic; `copies` and `moved` (bytes) are indexed by BULK, STRIDED and SCALAR."""

    _fields_ = (
        ("base", ctypes.c_void_p), ("bytes", ctypes.c_int64), ("writer", ctypes.c_void_p),
        ("copies", ctypes.c_int64 * 3), ("moved", ctypes.c_int64 * 3), ("short_rows", ctypes.c_int64),
        ("is_shared", ctypes.c_int64),
    )


class Run(NamedTuple):
    launched: offline.Launched
    traffic: dict[str, Region]
    work: list[model.CoreWork]  # of each program

    @property
    def core_bytes(self) -> list[int]:
        return [work.moved for work in self.work]


@contextlib.contextmanager
def emulated(on_run: Callable[[Run], None], **fields: Any) -> Iterator[None]:
    """Take CPU tensors down the Ascend path."""
    if "ascend" not in backends or not all(map(shutil.which, build.TOOLS)):
        raise ValueError(
            "emulating Ascend needs triton-ascend in place of triton, and LLVM 19's tools "
            f"(apt-get install {build.PACKAGES}); see CONTRIBUTING.md"
        )
    from triton.backends.ascend.compiler import _parse_linalg_metadata as read_metadata

    compiler = backends["ascend"].compiler
    add_stages = compiler.add_stages

    def with_host_binary(self: Any, stages: dict[str, Any], options: Any) -> None:
        add_stages(self, stages, options)
        stages["npubin"] = lambda linalg, metadata: build.kernel_library(read_metadata(linalg, metadata)[0])

    # A target of its own keeps host binaries apart from a real device's in Triton's cache.
    sources = [Path(build.__file__).read_text(), Path(counting.__file__).read_text(), *model.CoreWork._fields]
    version = hashlib.sha256("".join(sources).encode()).hexdigest()[:8]
    driver = offline.Driver(GPUTarget("npu", f"{ARCH}-emulated-{version}", 0), lambda call: on_run(_execute(call)))
    backend = Backend(f"{ARCH}, emulated", ASCEND, CORES, buffer_bytes=ASCEND_910B.buffer_bytes, **fields)
    with (
        replaced(compiler, "add_stages", with_host_binary),
        offline.installed(driver, backend),
    ):
        yield


@functools.cache
def _load(library: bytes, mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    # The loader knows libraries by path, so the path must not come round again.
    with tempfile.NamedTemporaryFile(prefix=hashlib.sha256(library).hexdigest(), suffix=".so") as file:
        file.write(library)
        file.flush()
        return ctypes.CDLL(file.name, mode)


@functools.cache
def _runtime() -> ctypes.CDLL:
    runtime = _load(build.runtime_library(), ctypes.RTLD_GLOBAL)
    runtime.launch.restype = ctypes.c_char_p
    return runtime


@contextlib.contextmanager
def racing_writes() -> Iterator[None]:
    """Let two programs write one element, as a scatter that repeats an index does."""
    allowed = ctypes.c_int.in_dll(_runtime(), "writes_may_race")
    allowed.value = 1
    try:
        yield
    finally:
        allowed.value = 0


def _execute(launched: offline.Launched) -> Run:
    """A tensor's bounds are its first and last element; arguments that start together share the larger bounds."""
    if launched.programs > LARGEST_GRID:
        raise ValueError(f"a grid of {launched.programs} programs is more than Ascend launches")
    tensors = launched.tensors()
    spans: dict[int, int] = {}
    for tensor in tensors.values():
        spans[tensor.data_ptr()] = max(Layout.of(tensor).span, spans.get(tensor.data_ptr(), 0))
    writers = [numpy.zeros(span + 1, numpy.uint16) for span in spans.values()]  # untouched pages cost nothing
    regions = (Region * len(spans))(*map(Region, spans, spans.values(), [w.ctypes.data for w in writers]))
    if "errors_ptr" in tensors:  # any program may report
        regions[list(spans).index(tensors["errors_ptr"].data_ptr())].is_shared = 1

    def memref(address: int) -> list[int]:
        return [address, address, 0, 0, 1]  # allocation, base, offset, size, stride

    words = memref(0) + memref(0)  # a lock and a workspace
    for name, value in launched.args.items():
        if name not in launched.source.constants:
            words += memref(value.data_ptr()) if name in tensors else [value]
    work = numpy.zeros((launched.programs, len(model.CoreWork._fields)), numpy.int64)
    with _one_launch:
        fault = _runtime().launch(
            _load(launched.compiled.kernel).kernel, (ctypes.c_int64 * len(words))(*words), ctypes.c_int64(len(words)),
            regions, ctypes.c_int64(len(spans)), ctypes.c_int64(launched.programs),
            ctypes.c_void_p(work.ctypes.data), ctypes.c_int64(model.LEAST_BURST),
        )
    if fault:
        raise MemoryFault(f"{launched.name}: {fault.decode()}")
    by_address = dict(zip(spans, regions, strict=True))
    traffic = {name: by_address[tensor.data_ptr()] for name, tensor in tensors.items()}
    return Run(launched, traffic, [model.CoreWork(*row) for row in work.tolist()])
