"""A compiled kernel, called directly: past Triton's binding of arguments and its look-up of variants."""

import operator
import os
import threading
from collections.abc import Callable
from typing import Any

import triton

from tilemove.launch._runtime import installation
from tilemove.launch._runtime.backends import Backend

# Takes the number of programs, and then all of the kernel's arguments, with tensors for its pointers.
Relaunch = Callable[..., None]
# Since Triton 3.3 a compiled kernel is called with its compile-time arguments too.
TAKES_CONSTEXPRS = installation.has_tuples()
LARGEST_GRID = (1 << 31) - 1

# Triton's autotuner and its interpreter both keep the state of a run in shared objects.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK._at_fork_reinit)  # type: ignore[attr-defined]


def count_programs(backend: Backend, tiles: int) -> int:
    if backend.is_ascend:
        return min(tiles, backend.cores)
    if tiles > LARGEST_GRID:
        raise ValueError(f"this layout needs {tiles} tiles, but a launch takes at most {LARGEST_GRID}; split the call")
    return tiles


def relauncher(backend: Backend, function: Any, kernel: Any) -> Relaunch:
    """Return a launch of `kernel`, which is a compiled variant of the `triton.jit` function."""
    kernel[1, 1, 1]  # loads the binary and builds its launcher, which can fail as compiling can
    index, current_device = backend.index, backend.api.current_device if backend.api else lambda: backend.index
    passed = operator.itemgetter(*(p.num for p in function.params if TAKES_CONSTEXPRS or not p.is_constexpr))

    def through_triton(programs: int, *args: Any) -> None:
        if current_device() == index:
            kernel[programs, 1, 1](*passed(args))
        else:
            with backend.entered():
                kernel[programs, 1, 1](*passed(args))

    if backend.is_npu:  # Triton-Ascend's launcher differs from release to release
        return through_triton
    run, handle, metadata, hooks = kernel.run, kernel.function, kernel.packed_metadata, triton.knobs.runtime
    current_stream = triton.runtime.driver.active.get_current_stream

    def directly(programs: int, *args: Any) -> None:
        profiled = getattr(hooks.launch_enter_hook, "calls", True) or getattr(hooks.launch_exit_hook, "calls", True)
        if profiled or current_device() != index:
            through_triton(programs, *args)
        else:
            run(programs, 1, 1, current_stream(index), handle, metadata, None, None, None, *args)

    return directly
