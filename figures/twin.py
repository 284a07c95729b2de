"""A published measurement, and our stand-in for the kernel that was measured."""

from collections.abc import Callable
from typing import NamedTuple


class Twin(NamedTuple):
    name: str
    source: str
    measured_us: float
    modelled_us: Callable[[], float]
    outside: str = ""  # why the model misses it, if it does


def factor(first: float, second: float) -> float:
    """How many times the smaller goes into the larger."""
    return max(first / second, second / first)
