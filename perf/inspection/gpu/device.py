"""An emulated GPU: Triton's own NVIDIA driver and C launcher over a stand-in for libcuda, with a CPU behind it."""

import contextlib
import ctypes
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher
from triton.runtime.cache import get_cache_manager

from tilemove.launch._runtime.backends import GPU_OPTIONS, SIMT, Backend
from tilemove.perf.inspection import offline
from tilemove.perf.inspection.gpu import executor
from tilemove.perf.inspection.gpu.machine import Counts
from tilemove.perf.inspection.gpu.memory import Fault
from tilemove.perf.inspection.gpu.parser import parse

Receiver = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_uint), ctypes.POINTER(ctypes.c_void_p))
# What the launchers use of `torch.cuda`.
ONE_DEVICE = SimpleNamespace(
    device=contextlib.nullcontext, current_device=lambda: 0, is_current_stream_capturing=lambda: False
)


def emulated(launches: list[Counts], execute: bool = True, **fields: Any) -> contextlib.AbstractContextManager[None]:
    """Take CPU tensors down the GPU path. Each launch joins `launches`; unless `execute`, none does anything."""
    # Winners are stored under the device's name, and those of launches that do nothing mean nothing.
    name = "sm_90, emulated" if execute else "sm_90, launches ignored"
    backend = Backend(name, SIMT, api=ONE_DEVICE, options=GPU_OPTIONS, **fields)
    return offline.installed(Driver(launches, execute), backend)


@functools.cache
def _libcuda() -> tuple[ctypes.CDLL, tempfile.TemporaryDirectory[str]]:
    """The loaded stand-in, and the folder that Triton links against for as long as this process lives."""
    if "libcuda.so" in Path("/proc/self/maps").read_text():
        raise ValueError("this process has loaded NVIDIA's own libcuda, which the GPU emulator cannot replace")
    folder = tempfile.TemporaryDirectory()
    library, source = Path(folder.name, "libcuda.so.1"), Path(__file__).with_name("libcuda.c")
    subprocess.run(["gcc", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", source, "-o", library], check=True)
    return ctypes.CDLL(str(library)), folder


@contextlib.contextmanager
def _linking_the_stand_in() -> Iterator[None]:
    flags = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)  # it lacks the functions that no launch calls
    try:
        with triton.knobs.nvidia.scope():
            triton.knobs.nvidia.libcuda_path = _libcuda()[1].name
            yield
    finally:
        sys.setdlopenflags(flags)


class Launcher(CudaLauncher):
    """Lets Triton pack the arguments, then executes the PTX on the very bytes that reach `cuLaunchKernelEx`."""

    def __init__(self, source: Any, metadata: Any) -> None:
        super().__init__(source, metadata)
        self.kernel = parse(Path(get_cache_manager(metadata.hash).get_file(f"{metadata.name}.ptx")).read_text())

    def __call__(self, *args: Any) -> None:
        received: list[tuple[list[int], list[int]]] = []

        @Receiver  # it only takes notes, because an exception cannot cross C
        def receive(config: Any, pointers: Any) -> None:
            values = [ctypes.string_at(pointers[k], size) for k, size in enumerate(self.kernel.parameters.values())]
            received.append((config[:7], [int.from_bytes(value, "little") for value in values]))

        libcuda, _ = _libcuda()
        libcuda.receive_launches(receive)
        try:
            super().__call__(*args)
        finally:
            libcuda.receive_launches(None)
        for config, parameters in received:
            grid, threads, shared_bytes = config[:3], config[3:6], config[6]
            if threads != [self.kernel.threads, 1, 1]:
                raise Fault(f"{self.kernel.name} needs {self.kernel.threads} threads, but was given {threads}")
            counts = executor.execute(self.kernel, grid, shared_bytes, parameters, executor.memory_of(args))
            triton.runtime.driver.active.launches.append(counts)  # the kernel outlives the driver that loaded it


class Driver(CudaDriver):
    def __init__(self, launches: list[Counts], execute: bool) -> None:
        with _linking_the_stand_in():
            super().__init__()
        self.launches, self.execute = launches, execute
        self.launcher_cls = Launcher if execute else CudaLauncher
        self.get_device_capability = lambda device: (9, 0)
        self.get_current_device = lambda: int(execute)  # Triton keeps kernels, with their launchers, by device
        self.get_current_stream = lambda device: 0

    def get_benchmarker(self) -> Callable[..., Sequence[float]]:
        def count_instructions(call: Callable[[], None], quantiles: Sequence[float], **options: Any) -> list[float]:
            call()
            return [self.launches[-1].instructions if self.execute else 0] * len(quantiles)

        return count_instructions
