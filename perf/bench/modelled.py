"""The benchmark cases' modelled times, stored by `inspection/tables.py`: a device's host may lack the tools."""

import json
from pathlib import Path
from typing import Any

from tilemove.launch._runtime.backends import Backend
from tilemove.perf import ops
from tilemove.perf.bench.case import Case

MODELS = {"ascend": "Ascend 910B", "sm90": "H100"}
# Each table in a file, and the field of `tilemove inspect` that it holds.
FIELDS = {"us": "modelled_us", "copy_us": "copy_us"}


def path(target: str) -> Path:
    return Path(__file__).with_name(f"modelled-{target}.json")


def stored(target: str) -> dict[str, Any]:
    return json.loads(path(target).read_bytes())


def limit_us(case: Case, target: str, copy_us: float) -> float:
    """The target for a case's modelled time."""
    if target == "sm90":
        return max(1.1 * copy_us, 5)
    return max((6 if case.row_bytes() < 32 else 3) * copy_us, 20)


def beside(case: Case, backend: Backend) -> dict[str, Any]:
    """The fields that a measured case's record gains. There are none for a shrunk case, or a shape of one's own."""
    target = "ascend" if backend.target.loops_over_tiles else "sm90"
    time = stored(target)["us"].get(case.title)
    if backend.interpret or time is None or case not in ops.FORWARD + ops.BACKWARD:
        return {}
    return {"modelled_us": time, "model": MODELS[target]}
