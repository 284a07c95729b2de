"""What `ascend/model.py` and `gpu/model.py` share: the price of a launch, and of a call."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

Times = dict[str, float]  # the microseconds that each resource would need alone
TORCH = "torch's kernels"


class Price(NamedTuple):
    """One launch, without the cost of launching it."""

    us: float
    resources: Times


def verdict(prices: Sequence[Price], launch_us: float, copy_us: float) -> dict[str, Any]:
    """Launches follow one another, and no call beats a copy, which needs `copy_us` after its own launch."""
    resources: Times = collections.defaultdict(float)
    bounds: Times = collections.defaultdict(float, launch=launch_us * len(prices))
    for price in prices:
        bounds[max(price.resources, key=price.resources.__getitem__)] += price.us
        for name, time in price.resources.items():
            resources[name] += time
    copy_us += launch_us
    return {
        "modelled_us": rounded(max(sum(bounds.values()), copy_us)), "copy_us": rounded(copy_us),
        "limit": max(bounds, key=bounds.__getitem__), "priced_launches": len(prices),
        "resources": {name: rounded(time) for name, time in resources.items()},
    }


def rounded(microseconds: float) -> float:
    return float(f"{microseconds:.4g}")
