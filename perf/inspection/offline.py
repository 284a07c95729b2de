"""A Triton driver for a device that is not here: kernels compile for it, and launches go to a callback."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import triton
from triton.backends.compiler import GPUTarget

from tilemove.launch._plan.arguments import leaves
from tilemove.launch._runtime import backends
from tilemove.launch._runtime.compiled import TAKES_CONSTEXPRS
from tilemove.launch._runtime.variants import WORDS, map_leaves
from tilemove.perf.inspection import interpreting
from tilemove.perf.inspection.gpu import executor
from tilemove.perf.inspection.gpu.machine import Access, Counts
from tilemove.perf.inspection.gpu.parser import parse
from tilemove.perf.inspection.replacing import replaced

# Pointers to what steers a kernel, as opposed to the payload.
STEERING = (
    "counts_ptr", "halves_ptr", "ends_ptr", "sums_ptr", "table_ptr", "partial_ptr", "notes_ptr", "order_ptr",
    "index_ptr", "offsets_ptr", "starts_ptr", "pages_ptr", "shifts_ptr", "sources_ptr", "lengths_ptr",
    "partial_y_ptr", "errors_ptr",
)
GPU_TARGETS = {"sm90": GPUTarget("cuda", 90, 32), "gfx942": GPUTarget("hip", "gfx942", 64)}


class Launched(NamedTuple):
    source: Any  # Triton's ASTSource
    compiled: Any
    grid: tuple[int, int, int]
    args: dict[str, Any]  # as passed, with plain tensors for pointers

    @property
    def programs(self) -> int:
        return math.prod(self.grid)

    @property
    def name(self) -> str:
        return self.source.fn.__name__

    def tensors(self) -> dict[str, torch.Tensor]:
        """Return the pointers by name. Those in a tuple get their places added."""
        return {
            f"{name}[{place}]" if type(value) is tuple else name: leaf
            for name, value in self.args.items() for place, leaf in enumerate(leaves(value))
            if isinstance(leaf, torch.Tensor)
        }

    def payload(self) -> list[torch.Tensor]:
        return [tensor for name, tensor in self.tensors().items() if name not in STEERING]

    def word_bytes(self, pointer: str) -> int:
        return int(leaves(self.source.signature[pointer])[0].removeprefix("*i")) // 8

    def execute(
        self, programs: Sequence[int] | None = None, observe: Callable[[Access], None] | None = None
    ) -> Counts:
        """Run sm_90 code on the CPU. It needs no stand-in for libcuda, so it also works beside a real GPU."""
        kernel = parse(self.compiled.asm["ptx"])
        passed = [
            leaf for name, value in self.args.items() if name.islower()
            for leaf, kind in zip(leaves(value), leaves(self.source.signature[name]), strict=True)
            if kind != "constexpr"
        ]
        parameters = [value.data_ptr() if isinstance(value, torch.Tensor) else value for value in passed]
        parameters += [0] * (len(kernel.parameters) - len(parameters))  # Triton's scratch pointers
        memory, shared_bytes = executor.memory_of(passed), self.compiled.metadata.shared
        return executor.execute(kernel, self.grid, shared_bytes, parameters, memory, programs, observe)

    def interpret(self, programs: int | None = None) -> None:
        """Do in the interpreter what the compiled kernel would."""

        def as_words(name: str) -> Any:
            return map_leaves(lambda tensor: triton.reinterpret(tensor, WORDS[self.word_bytes(name)]), self.args[name])

        pointers = {name: as_words(name) for name in {name.partition("[")[0] for name in self.tensors()}}
        interpreting.run(self.source.fn, (programs or self.programs,), self.args | pointers)


class Driver:
    def __init__(self, target: GPUTarget, on_launch: Callable[[Launched], None]) -> None:
        self.target, self.on_launch = target, on_launch
        handles = (1, 1, 0, 0, 1024) if TAKES_CONSTEXPRS else (1, 1, 0, 0)
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 64 << 10},  # gfx942's, the smallest
            load_binary=lambda *args: handles,
            unload_module=lambda module: None,
        )

    def get_current_target(self) -> GPUTarget:
        return self.target

    def get_current_device(self) -> str:
        return str(self.target)  # Triton keeps compiled kernels by device

    def get_current_stream(self, device: str) -> int:
        return 0

    def get_benchmarker(self) -> Callable[..., list[float]]:
        def run_twice(call: Callable[[], None], **options: Any) -> list[float]:
            call()
            call()
            return [0.0] * 3  # there is nothing to time, so the default wins

        return run_twice

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        names = [p.name for p in source.fn.params if TAKES_CONSTEXPRS or not p.is_constexpr]

        def launch(x: int, y: int, z: int, *rest: Any) -> None:
            device = self.get_current_device()
            kernels = source.fn.device_caches[device][0] if TAKES_CONSTEXPRS else source.fn.cache[device]
            compiled = next(kernel for kernel in kernels.values() if kernel.src is source)
            values = map_leaves(lambda arg: arg.base if isinstance(arg, triton.TensorWrapper) else arg, rest[6:])
            # The kernel outlives this driver in Triton's cache, so ask for the one in force.
            triton.runtime.driver.active.on_launch(
                Launched(source, compiled, (x, y, z), dict(zip(names, values, strict=True)))
            )

        return launch


@contextlib.contextmanager
def installed(driver: Any, backend: backends.Backend) -> Iterator[None]:
    """Send CPU tensors down `backend`'s path, to `driver`."""
    drivers = triton.runtime.driver
    state = dict(vars(drivers))  # reading the active driver would fail where there is none
    drivers.set_active(driver)
    try:
        with backends.forced(backend):
            yield
    finally:
        vars(drivers).update(state)


def ignoring_launches() -> contextlib.AbstractContextManager[None]:
    """Plan and compile for the installed driver, but run nothing."""
    return replaced(triton.runtime.driver.active, "on_launch", lambda launched: None)


def gpu(target: str, on_launch: Callable[[Launched], None], **fields: Any) -> contextlib.AbstractContextManager[None]:
    backend = backends.Backend(f"{target}, offline", backends.SIMT, options=backends.GPU_OPTIONS, **fields)
    return installed(Driver(GPU_TARGETS[target], on_launch), backend)
