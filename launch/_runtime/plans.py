"""One operator's plans, and the search for the one that fits a call."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilemove.launch._plan.trace import MISS, Plan, Trace
from tilemove.launch._runtime.backends import PLAN_CACHES

PLANS_KEPT, SHAPES_KEPT = 256, 4096


class Plans:
    def __init__(self, make: Callable[[Trace, Sequence[Any]], tuple[Plan | None, Any]], ties_equals: bool) -> None:
        """`make` runs a call under a trace. It gives a plan to keep, or None, and the call's result."""
        self._make, self._ties_equals = make, ties_equals
        self.clear()
        PLAN_CACHES.add(self)

    def clear(self) -> None:
        # Threads share these with no lock. A race can lose a plan, but every plan checks its own guards.
        self._recent: list[Plan] = [lambda *args: MISS]
        self._by_shape: dict[Any, Plan] = {}
        self._histories: dict[Any, dict[str, Any]] = {}
        self._aside: tuple[list[Plan], dict[Any, Plan]] | None = None

    def set_aside(self) -> None:
        """Plan every call anew, until `take_back`."""
        self._aside, self._recent, self._by_shape = (self._recent, self._by_shape), [lambda *args: MISS], {}

    def take_back(self) -> None:
        (self._recent, self._by_shape), self._aside = self._aside or ([lambda *args: MISS], {}), None

    def run(self, args: Sequence[Any]) -> Any:
        """Try the plan that last served the first tensor's shape or, for a new shape, the latest."""
        try:
            shape = args[0].shape
        except RuntimeError:  # a nested tensor, which planning will refuse
            shape = None
        result = self._by_shape.get(shape, self._recent[0])(*args)
        return self._search(shape, args) if result is MISS else result

    def _search(self, shape: Any, args: Sequence[Any]) -> Any:
        plan: Plan | None
        for plan in self._recent:
            if (result := plan(*args)) is not MISS:
                break
        else:
            kind = tuple((arg.dtype, arg.ndim) for arg in args if isinstance(arg, torch.Tensor))
            plan, result = self._make(Trace(self._histories.setdefault(kind, {}), self._ties_equals), args)
        if plan:
            self._keep(plan, shape)
        return result

    def _keep(self, plan: Plan, shape: Any) -> None:
        self._recent = [plan, *(other for other in self._recent if other is not plan)]
        if len(self._recent) > PLANS_KEPT or len(self._by_shape) >= SHAPES_KEPT:
            self._recent, self._by_shape = self._recent[:PLANS_KEPT], {}
        if len(self._histories) > PLANS_KEPT:
            self._histories = {}
        self._by_shape[shape] = plan
