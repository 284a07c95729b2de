"""A compiled kernel, called directly: past Triton's binding of arguments and its look-up of variants."""

from collections.abc import Callable
from typing import Any

import triton

from tilemove.launch._runtime.backends import Backend

# Takes the number of programs, and then all of the kernel's arguments, with tensors for its pointers.
Relaunch = Callable[..., None]
# Since Triton 3.3 a compiled kernel is called with its compile-time arguments too; that release dropped this class.
TAKES_CONSTEXPRS = not hasattr(triton.backends.compiler, "AttrsDescriptor")


def count_programs(backend: Backend, tiles: int) -> int:
    most = backend.target.largest_grid
    if backend.target.loops_over_tiles:
        return min(tiles, backend.cores, most)
    if tiles > most:
        raise ValueError(f"this layout needs {tiles} tiles, but one launch takes at most {most}; split the call")
    return tiles


def relauncher(backend: Backend, kernel: Any) -> Relaunch:
    kernel[1, 1, 1]  # loads the binary and builds its launcher, which can fail as compiling can
    index, current_device = backend.index, backend.api.current_device if backend.api else lambda: backend.index
    passed = None if TAKES_CONSTEXPRS else -1

    def through_triton(programs: int, *args: Any) -> None:
        if current_device() == index:
            kernel[programs, 1, 1](*args[:passed])
        else:
            with backend.entered():
                kernel[programs, 1, 1](*args[:passed])

    if not backend.target.has_warps:  # Triton-Ascend's launcher differs from release to release
        return through_triton
    run, function, metadata, hooks = kernel.run, kernel.function, kernel.packed_metadata, triton.knobs.runtime
    current_stream = triton.runtime.driver.active.get_current_stream

    def directly(programs: int, *args: Any) -> None:
        profiled = getattr(hooks.launch_enter_hook, "calls", True) or getattr(hooks.launch_exit_hook, "calls", True)
        if profiled or current_device() != index:
            through_triton(programs, *args)
        else:
            run(programs, 1, 1, current_stream(index), function, metadata, None, None, None, *args)

    return directly
