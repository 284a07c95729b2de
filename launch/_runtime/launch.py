"""What a launcher gives: a kernel and its arguments."""

from typing import Any


class Launch:
    """A pointer is a `Layout`. One whose name is no argument or result of the call is allocated as scratch.

    Upper-case arguments are compiled in, and the kernel's own that are left out are None.
    """

    def __init__(self, kernel: Any, **args: Any) -> None:
        self.kernel, self.args = kernel, args
