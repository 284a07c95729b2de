"""The cost models: device time, without the launch, from an emulator's counts. No device has checked either."""

import collections
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

Times = dict[str, float]  # the microseconds that each resource would need alone


@dataclass(frozen=True)
class Ascend910B:
    # Triton-Ascend's own cost model, third_party/ascend/costmodel/configs/ascend_910b.json.
    ghz: float = 1.85
    hbm_gb_s: float = 1600
    scalar_ns: float = 108  # HBM's latency. No source says that a scalar access is cached, so none is
    # Fitted to one core's rates for copies of 1 to 32 KiB, in Ascend/mskpp, csrc/prof_data/resource910b.cpp.
    load_ns: float = 120
    store_ns: float = 80
    load_gb_s: float = 110
    store_gb_s: float = 160
    gathered_a_cycle: float = 5.3
    lanes_a_cycle: float = 64
    # A guess. A contiguous run is thought to cost at least 32 to 128 bytes; this is the worse.
    least_burst: int = 128


@dataclass(frozen=True)
class H100:
    # NVIDIA's H100 SXM data sheet and Hopper tuning guide. The clock is a usual one under load.
    sms: int = 132
    ghz: float = 1.7
    issues_a_cycle: int = 4
    warps: int = 64
    programs: int = 32
    registers: int = 65536
    shared_bytes: int = 228 << 10
    # Published microbenchmarks: a plain copy, at 90% of the data sheet's 3,350 GB/s, and hits in L2.
    dram_gb_s: float = 3000
    l2_gb_s: float = 5500
    l2_cycles: int = 260


ASCEND, SM90 = Ascend910B(), H100()


class CoreWork(NamedTuple):
    """What one Ascend core did in one launch. Bytes count each burst as at least `least_burst`."""

    loads: int
    load_bytes: int
    stores: int
    store_bytes: int
    scalars: int
    gathered: int
    lanes: int


def ascend_launch(cores: Iterable[CoreWork], moved_bytes: int) -> Times:
    """Loads overlap the rest, since the tests hold the kernels to double buffering."""
    chip, times = ASCEND, {"HBM": moved_bytes / ASCEND.hbm_gb_s}
    for work in cores:
        vector = (work.gathered / chip.gathered_a_cycle + work.lanes / chip.lanes_a_cycle) / chip.ghz
        for name, time in {
            "loads": work.loads * chip.load_ns + work.load_bytes / chip.load_gb_s,
            "stores and vector": work.stores * chip.store_ns + work.store_bytes / chip.store_gb_s + vector,
            "scalar accesses": work.scalars * chip.scalar_ns,
        }.items():
            times[name] = max(time, times.get(name, 0))
    return {name: nanoseconds / 1e3 for name, nanoseconds in times.items()}


class GpuWork(NamedTuple):
    """One whole launch, in the terms of the GPU emulator's `Counts`."""

    programs: int
    warps: int  # of a program
    registers: int
    shared_bytes: int
    machine_instructions: float
    shared_cycles: float
    l2_bytes: float  # with a perfect L1 cache
    depth: int
    total_depth: float


def sm90_launch(work: GpuWork) -> Times:
    chip = SM90
    resident = min(
        chip.programs, chip.warps // work.warps, chip.registers // (-(-work.registers // 8) * 8 * 32 * work.warps),
        chip.shared_bytes // (work.shared_bytes + 1024),
    )
    cycles_a_us = min(work.programs, chip.sms) * chip.ghz * 1e3
    return {
        "issue": work.machine_instructions / chip.issues_a_cycle / cycles_a_us,
        "shared memory": work.shared_cycles / cycles_a_us,
        "L2": work.l2_bytes / chip.l2_gb_s / 1e3,
        "load waits": max(work.depth, work.total_depth / (chip.sms * resident)) * chip.l2_cycles / chip.ghz / 1e3,
    }


def verdict(launches: Iterable[Times], copy_us: float, memory: str) -> dict[str, Any]:
    """Each launch lasts as long as its slowest resource, and a call at least as long as `memory` needs for a copy."""
    limited: Times = collections.defaultdict(float)
    for times in launches:
        slowest = max(times, key=times.__getitem__)
        limited[slowest] += times[slowest]
    total = sum(limited.values())
    limit = max(limited, key=limited.__getitem__) if total > copy_us else memory
    return {"modelled_us": _rounded(max(total, copy_us)), "copy_us": _rounded(copy_us), "limit": limit}


def _rounded(microseconds: float) -> float:
    return float(f"{microseconds:.4g}")
