"""TILE, the one `constexpr` argument of a kernel."""

import functools
import hashlib
import json
import operator
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import triton.language as tl

from tilemove.triton_kernels.common.targets import Target


class Constants(dict[str, Any]):
    """Kernels read `TILE.value.BLOCK`, and the host `tile["BLOCK"]`.

    It is no named tuple because Triton-Ascend 3.2 takes none, and it is a dict because compile hooks get it as JSON.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        for name, value in sorted(values.items()):
            self[name] = value if value is None or isinstance(value, (bool, str, dict)) else operator.index(value)
            setattr(self, name, value if isinstance(value, Target) else tl.constexpr(self[name]))
        self._name = "tile_" + hashlib.sha256(json.dumps(self).encode()).hexdigest()[:24]

    @functools.cached_property
    def value(self) -> SimpleNamespace:
        """For the interpreter, which wraps nothing in a `constexpr`. To the compilers, `TILE.value` is this object."""
        return SimpleNamespace(**self)

    def __repr__(self) -> str:
        """Part of the names of compiled functions, and of the keys in Triton's cache."""
        return self._name

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self._name)
