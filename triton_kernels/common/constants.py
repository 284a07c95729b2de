"""Compile-time arguments that hold several fields. This needs no Triton."""

import dataclasses
import re
from typing import Any


class Constant(dict[str, Any]):
    """The base of a frozen dataclass that is a kernel's `constexpr` argument.

    It is also a dict of its fields, because Triton writes such arguments as JSON whenever a compile hook is set.
    """

    def __post_init__(self) -> None:
        self.update(vars(self))

    @property
    def value(self) -> Any:
        """Kernels write `TARGET.value.has_warps`: Triton-Ascend must unwrap a constexpr; the interpreter has none."""
        return self

    def __repr__(self) -> str:
        """Part of the names of compiled functions, and of the keys of stored results."""
        return re.sub(r"\W+", "_", str(dataclasses.astuple(self)))  # type: ignore[call-overload]
