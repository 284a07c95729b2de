"""The cost model of an H100 SXM: device time from the emulator's counts. No GPU has checked it.

The fitted constants are fitted to the published times in the checkout's `figures/replicas_sm90.py`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilemove.perf.inspection import pricing
from tilemove.perf.inspection.pricing import TORCH, Price
from tilemove.perf.inspection.torch_kernels import TorchKernel

SMS = 132  # published: NVIDIA's data sheet and Hopper tuning guide, as are the next five
ISSUES_A_CYCLE = 4  # published
WARPS = 64  # published: an SM holds at most this many, and at most the next three
PROGRAMS = 32  # published
REGISTERS = 65536  # published
SHARED_BYTES = 228 << 10  # published
GHZ = 1.7  # assumed: a usual clock under load
DRAM_GB_S = 3000  # published: a plain copy, at 90% of the data sheet's 3,350
L2_GB_S = 5500  # published: microbenchmarks
LAUNCH_US = 1.3  # published: a small kernel in a CUDA graph on an H200, in RRZE-HPC/gpu-benches

# A program holds its place on an SM while it waits, so programs that move few bytes cannot fill DRAM.
FIRST_LOAD_US = 0.78  # fitted: the life of a program that loads once; RRZE-HPC/gpu-benches has 0.40 for the miss alone
NO_LOAD_US = 0.23  # assumed: that of a program that only stores
NEXT_LOAD_US = 0.153  # assumed: each further load in turn hits L2, which takes a published 260 cycles
LOAD_LINE_CYCLES = 1  # assumed: L1 serves a warp's load one 128-byte line at a time
STORE_LINE_US = 16.8e-6  # fitted, to the naive transpose alone: each 128-byte line of each warp's store

# torch's own kernels.
SORTED_IN_ONE_LAUNCH = 4096  # assumed: longer rows take a launch for each byte of the key, as a radix sort


class GpuWork(NamedTuple):
    """One whole launch, in the terms of the GPU emulator's `Counts`."""

    programs: int
    warps: int  # of a program
    registers: int
    shared_bytes: int
    machine_instructions: float
    shared_cycles: float
    l2_bytes: float  # with a perfect L1 cache
    dram_bytes: float  # with a perfect L2 cache, which is cold when the launch starts
    load_lines: float
    store_lines: float
    depth: int
    total_depth: float


def call(launches: Sequence[GpuWork], kernels: Sequence[TorchKernel], copy_bytes: float) -> dict[str, Any]:
    """Each pass over the data pays DRAM again, and together they pay at least what a copy does."""
    passes = [work.dram_bytes for work in launches]
    if passes:  # a sample only estimates the largest, and the copy's bytes are exact
        main = passes.index(max(passes))
        others = sum(passes) - passes[main] + sum(kernel.nbytes for kernel in kernels)
        passes[main] = max(min(passes[main], copy_bytes), copy_bytes - others)
    prices = [*map(launch, launches, passes), *(price for kernel in kernels for price in torch_kernel(kernel))]
    return pricing.verdict(prices, LAUNCH_US, copy_bytes / DRAM_GB_S / 1e3)


def launch(work: GpuWork, dram_bytes: float) -> Price:
    """The slowest resource sets the time. Waits for loads overlap it in part, so they add in quadrature (fitted)."""
    resident = min(
        PROGRAMS, WARPS // work.warps, REGISTERS // (-(-work.registers // 8) * 8 * 32 * work.warps),
        SHARED_BYTES // (work.shared_bytes + 1024),
    )
    depth, cycles_a_us = work.total_depth / work.programs, min(work.programs, SMS) * GHZ * 1e3
    life = NO_LOAD_US + (FIRST_LOAD_US - NO_LOAD_US) * min(depth, 1) + NEXT_LOAD_US * max(depth - 1, 0)
    waits = max(work.programs / (SMS * resident) * life, NEXT_LOAD_US * work.depth)
    times = {
        "DRAM": dram_bytes / DRAM_GB_S / 1e3,
        "L2": work.l2_bytes / L2_GB_S / 1e3,
        "load lines": work.load_lines * LOAD_LINE_CYCLES / cycles_a_us,
        "store lines": work.store_lines * STORE_LINE_US,
        "issue": work.machine_instructions / ISSUES_A_CYCLE / cycles_a_us,
        "shared memory": work.shared_cycles / cycles_a_us,
    }
    return Price(math.hypot(max(times.values()), waits), times | {"load waits": waits})


def torch_kernel(kernel: TorchKernel) -> list[Price]:
    """All assumed: a pass over its tensors in each launch, and a wait for each step of a search or a small sort."""
    passes, steps = 1, 1
    if kernel.name == "sort" and kernel.length > SORTED_IN_ONE_LAUNCH:
        passes = kernel.dtype.itemsize + 1  # the first counts the digits
    elif kernel.name in ("sort", "searchsorted"):
        steps = kernel.bisections * math.ceil(kernel.elements / (SMS * WARPS * 32))
    us = math.hypot(kernel.nbytes / DRAM_GB_S / 1e3, steps * NEXT_LOAD_US)
    return [Price(us, {TORCH: us})] * passes
