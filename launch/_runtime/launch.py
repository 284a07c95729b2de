"""What a planner gives: a kernel, its grid and its arguments."""

from collections.abc import Callable, Mapping
from typing import Any

Arguments = Mapping[str, Any]
# The number of tiles, or a function that finds it from the arguments and a config's constants.
Tiles = int | Callable[[Arguments], int]


class Launch:
    """A pointer is a `Layout`. One whose name is no argument or result of the call is allocated as scratch.

    A parameter of the kernel that is left out gets its default, or else None. Ascend's kernels count their own tiles,
    so there `tiles` only has to say how many cores are worth starting.
    """

    def __init__(self, kernel: Any, tiles: Tiles, /, **args: Any) -> None:
        self.kernel, self.tiles, self.args = kernel, tiles, args
        # Plans the same work for another kernel. That serves if this one does not compile.
        self.alternative: Callable[[], Launch] | None = None
        # Whether the model has the two so close that the tuner should time both.
        self.is_close = False


class PlanAgain(Exception):
    """A launch did not compile, and the planners will now choose another form."""
