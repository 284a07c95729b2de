"""A published measurement, and our stand-in for the kernel that was measured."""

from collections.abc import Callable
from typing import NamedTuple


class Replica(NamedTuple):
    name: str
    source: str
    measured_us: float
    modelled_us: Callable[[], float]
    outside: str = ""  # why the model misses it, if it does
    fitted: bool = True  # whether the model's constants were chosen with it in view


def factor(first: float, second: float) -> float:
    """How many times the smaller goes into the larger."""
    return max(first / second, second / first)
