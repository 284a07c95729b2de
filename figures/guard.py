"""Hold a case's modelled times to its stored ones."""

from typing import Any

import triton

from figures.store import Figures

SHARE, NOISE_US = 0.05, 0.01
# Another release of Triton compiles other code. That may be quicker, but must not be much slower.
SHARE_ON_ANOTHER_TRITON = 0.25


def moved(report: dict[str, Any], us: float, resources: dict[str, float], figures: Figures) -> list[str]:
    """What differs from the stored figures. Many times sit on the copy's floor, so each resource counts."""
    now, then = report["resources"] | {"the call": report["modelled_us"]}, resources | {"the call": us}
    same_compiler, changes = figures["triton"] == triton.__version__, []
    for name in sorted(now.keys() | then.keys()):
        new, old = now.get(name, 0), then.get(name, 0)
        excess = abs(new - old) - SHARE * old if same_compiler else new - old - SHARE_ON_ANOTHER_TRITON * old
        if excess > NOISE_US:
            changes.append(f"{name}: {new} us, but {old} is stored, from Triton {figures['triton']}")
    return changes
