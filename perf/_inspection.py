"""`tilemove inspect`: what each case would launch on a device that need not be here."""

import collections
import math
from typing import Any
from unittest import mock

import torch
from triton.runtime import interpreter

from tilemove.perf import _assembly, _offline
from tilemove.perf._ascend import device as ascend
from tilemove.perf._cases import Case
from tilemove.perf._trace import Access, watching
from tilemove.perf._workload import Workload

TARGETS = ("ascend", *_offline.GPU_TARGETS)
# Pointers to what steers a kernel, as opposed to the payload.
STEERING = ("counts_ptr", "ends_ptr", "sums_ptr", "table_ptr", "partial_ptr")
SAMPLED_TILES = 23
# The emulator runs every byte, so larger cases are shrunk to this.
EMULATED_BYTES = 17 << 20


def report(case: Case, target: str) -> dict[str, Any]:
    heading = {"op": case.op, "case": case.name}
    with mock.patch.dict("os.environ", TILEMOVE_AUTOTUNE="0"):
        if target == "ascend":
            return heading | ascend_figures(emulate(case.shrunk(EMULATED_BYTES)))
        return heading | {"aligned": case.aligned} | _gpu_figures(case, target)


def _gpu_figures(case: Case, target: str) -> dict[str, Any]:
    launches: list[tuple[_offline.Launched, list[Access]]] = []
    with _offline.gpu(target, lambda launched: launches.append((launched, sample_payload(launched)))):
        workload = Workload(case, torch.device("cpu"), filled=False)
        call = workload.bind(workload.unchecked())
        launches.clear()
        call()
    return compiled_figures(launches)


def sample_payload(launched: _offline.Launched) -> list[Access]:
    """The payload accesses of tiles spread over the grid, from the interpreter."""
    payload = [tensor for name, tensor in launched.tensors().items() if name not in STEERING]
    accesses: list[Access] = []
    if not payload:
        launched.interpret()  # later kernels steer by its result
        return accesses

    def keep(access: Access) -> None:
        if access.nbytes and any(map(access.inside, payload)):
            accesses.append(access)

    # A prime stride keeps clear of the periods of the tiles.
    stride = max(launched.programs // SAMPLED_TILES, 1)
    while any(stride % factor == 0 for factor in range(2, math.isqrt(stride) + 1)):
        stride += 1
    builder = interpreter.interpreter_builder
    with (
        watching(keep),
        mock.patch.object(builder, "set_grid_idx", lambda x, y, z: setattr(builder, "grid_idx", (x * stride, y, z))),
    ):
        launched.interpret(programs=math.ceil(launched.programs / stride))
    return accesses


def compiled_figures(launches: list[tuple[_offline.Launched, list[Access]]]) -> dict[str, Any]:
    figures: dict[str, Any] = {"launches": len(launches)}
    for kind in ("load", "store"):
        by_width: collections.Counter[int] = collections.Counter()
        narrowest, useful, requested = [], 0, 0
        for launched, accesses in launches:
            widths = _assembly.access_widths(launched.compiled)
            weight = max(launched.programs // SAMPLED_TILES, 1)
            for access in (access for access in accesses if access.kind == kind):
                # A line whose instructions were merged with another's could have any width of its kind.
                bits = widths.get((kind, access.lines[0])) or set().union(*(widths[k] for k in widths if k[0] == kind))
                by_width[max(bits)] += access.nbytes * weight
                narrowest.append(min(bits))
                useful += access.nbytes * weight
                requested += _assembly.sector_bytes(launched.compiled, access) * weight
        figures[f"{kind}_bits"] = by_width.most_common(1)[0][0]
        figures[f"narrowest_{kind}_bits"] = min(narrowest)
        figures[f"{kind}_sector_use"] = round(min(useful / requested, 1), 2)
    compiled = [launched.compiled for launched, _ in launches]
    registers, spilled = zip(*map(_assembly.resources, compiled), strict=True)
    return figures | {
        "divisions": max(map(_assembly.divisions, compiled)), "registers": max(registers), "spill_bytes": sum(spilled),
    }


def emulate(case: Case) -> list[ascend.Run]:
    """Run a case on the emulated device, and check its result."""
    runs: list[ascend.Run] = []
    with ascend.emulated(runs.append):
        workload = Workload(case, torch.device("cpu"))
        call = workload.bind(workload.unchecked())
        runs.clear()
        if not workload.matches_torch(call):
            raise RuntimeError(f"{case.op}, {case.name}: the emulated result differs from torch's")
    return runs


def ascend_figures(runs: list[ascend.Run]) -> dict[str, Any]:
    regions = [(name, region) for run in runs for name, region in run.traffic.items()]
    payload = [region for name, region in regions if name not in STEERING]
    copies, moved = (
        [sum(getattr(region, field)[kind] for region in payload) for kind in range(3)] for field in ("copies", "moved")
    )
    main = max(runs, key=lambda run: sum(run.core_bytes))
    return {
        "launches": len(runs), "grid": main.launched.programs, "tile_bytes": _tile_bytes(main.launched),
        "payload_bytes": sum(moved),
        "bulk_copies": copies[ascend.BULK], "mean_bulk_bytes": moved[ascend.BULK] // max(copies[ascend.BULK], 1),
        "strided_copies": copies[ascend.STRIDED],
        "scalar_accesses": sum(region.copies[ascend.SCALAR] for _, region in regions),
        "bulk_share": round(moved[ascend.BULK] / sum(moved), 4),
        "strided_share": round(moved[ascend.STRIDED] / sum(moved), 4),
        "short_row_share": round(sum(region.short_rows for region in payload) / sum(moved), 4),
        # Launches follow one another, so each lasts as long as its own busiest core.
        "busiest_core": round(
            sum(max(run.core_bytes) for run in runs) * ascend.CORES / sum(sum(run.core_bytes) for run in runs), 3
        ),
    }


def _tile_bytes(launched: _offline.Launched) -> int:
    extents = ("BLOCK", "BLOCK0", "BLOCK1", "BLOCK2", "ROWS", "COLUMNS", "POSITIONS", "LINES", "MATRICES")
    lanes = math.prod(launched.source.constants.get(name, 1) for name in extents)
    pointer = next(name for name in launched.tensors() if name not in STEERING)
    return lanes * launched.source.constants.get("TOKENS_HALVES", 1) * launched.word_bytes(pointer)
