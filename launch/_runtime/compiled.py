"""A compiled kernel, called directly: past Triton's binding of arguments and its look-up of variants."""

from collections.abc import Callable
from typing import Any

import triton

from tilemove.launch._runtime.backends import Backend

# Since Triton 3.3 a compiled kernel is called with its compile-time arguments too; that release dropped this class.
TAKES_CONSTEXPRS = not hasattr(triton.backends.compiler, "AttrsDescriptor")


def grid_of(backend: Backend, args: dict[str, Any]) -> tuple[int]:
    tiles, most = args["tiles"], backend.target.largest_grid
    if backend.target.loops_over_tiles:
        return (min(tiles, backend.cores, most),)
    if tiles > most:
        raise ValueError(f"this layout needs {tiles} tiles, but one launch takes at most {most}; split the call")
    return (tiles,)


class Compiled:
    """A variant, and all that followed the tensors in the launch that compiled it."""

    def __init__(
        self, backend: Backend, kernel: Any, grid: tuple[int], args: dict[str, Any],
        count_tiles: Callable[[dict[str, Any]], int] | None,
    ) -> None:
        self.backend, self.kernel, self.grid, self.count_tiles = backend, kernel, grid, count_tiles
        self.args = {name: value for name, value in args.items() if not name.endswith("_ptr")}
        parameters = [parameter for parameter in kernel.src.fn.params if parameter.name in self.args]
        passed = [parameter.name for parameter in parameters if TAKES_CONSTEXPRS or not parameter.is_constexpr]
        self.places = {name: place for place, name in enumerate(passed)}
        self.scalars = [args[name] for name in passed]
        kernel[(*grid, 1, 1)]  # loads the binary and builds its launcher, which can fail as compiling can

    def relaunch(self, changes: dict[str, int] | None) -> Callable[..., None]:
        """A function of the tensors. `changes` are integers that select no other variant."""
        kernel, grid, scalars = self.kernel, self.grid, self.scalars
        if changes:
            scalars = scalars.copy()
            for name, value in changes.items():
                scalars[self.places[name]] = value
            if self.count_tiles:
                args = self.args | changes
                scalars[self.places["tiles"]] = args["tiles"] = self.count_tiles(args)
                grid = grid_of(self.backend, args)
        if not self.backend.target.has_warps:  # Triton-Ascend's launcher differs from release to release
            runner = kernel[(*grid, 1, 1)]
            return lambda *tensors: runner(*tensors, *scalars)

        (programs,), index, hooks = grid, self.backend.index, triton.knobs.runtime
        run, function, metadata = kernel.run, kernel.function, kernel.packed_metadata
        current_stream = triton.runtime.driver.active.get_current_stream

        def launch(*tensors: Any) -> None:
            if getattr(hooks.launch_enter_hook, "calls", True) or getattr(hooks.launch_exit_hook, "calls", True):
                kernel[programs, 1, 1](*tensors, *scalars)  # a profiler is listening
            else:
                run(programs, 1, 1, current_stream(index), function, metadata, None, None, None, *tensors, *scalars)

        return launch
