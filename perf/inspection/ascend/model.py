"""The cost model of an Ascend 910B: device time from the emulator's counts. No NPU has checked it.

The fitted constants are fitted to the published times in the checkout's `figures/replicas_ascend.py`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch

from tilemove.perf.inspection.pricing import TORCH, Price, Times
from tilemove.perf.inspection.torch_kernels import TorchKernel

CORES = 40  # published: a 910B3's vector cores
GHZ = 1.85  # published: Triton-Ascend's own cost model, third_party/ascend/costmodel/configs/ascend_910b.json
HBM_GB_S = 1600  # published: the same
LAUNCH_US = 1.4  # published: FlagGems#6014
PROGRAM_NS = 25  # assumed: each program of a launch. FlagGems-vllm's times fit 83, and FlagGems#5741 allows at most 8

# Copies. The first four are fitted to one core's rates for 1 to 32 KiB, in Ascend/mskpp, resource910b.cpp.
LOAD_NS = 120  # fitted: a load that the next waits for, behind a barrier
STORE_NS = 80  # fitted: the same for a store. Triton-Ascend 3.2 puts a barrier after each
LOAD_GB_S = 110  # fitted
STORE_GB_S = 160  # fitted
FREE_LOAD_NS = 25  # fitted: a load in a loop with no barrier
SHORT_LOAD_NS = 5  # fitted, to CANN's slice of 64-byte rows: each burst of a strided load that is under 256 bytes
SHORT_STORE_NS = 20  # fitted: each burst of a strided store that is under LEAST_BURST
COPIED_BY_A_PROGRAM = 32 << 10  # assumed: a plain copy starts a program for so many bytes, up to one a core
LEAST_BURST = 128  # assumed: a contiguous run is thought to cost at least 32 to 128 bytes; this is the worse

# The vector unit.
GATHERED_A_CYCLE = 5.3  # fitted: to mskpp's tables
LANES_A_CYCLE = 64  # fitted: to mskpp's tables
VECTOR_NS = 17  # published: 13 to 21 in msopmodeling's tables, to issue one instruction. The scalar unit waits too
ELEMENT_NS = 1  # fitted, loosely: a lane of an operation that goes element by element

# The scalar unit.
SCALAR_CYCLES = 1  # assumed: any arithmetic but a division; one by a constant power of two is a shift
DIVISION_NS = 35  # assumed: also each lane of a 64-bit vector division
ACCESS_NS = 10  # assumed: a read or write of global memory
MISS_NS = 120  # assumed: more for a read that misses the cache, which runtime.c takes to have 256 lines of 64 bytes

# torch's own kernels.
AI_CPU_STEP_NS = 5  # assumed: one comparison and move in a sort of integers, which runs on the AI CPU


class CoreWork(NamedTuple):
    """What one core did in one launch; runtime.c has the same fields. Bytes count a burst as LEAST_BURST or more."""

    loads: int = 0
    load_bytes: int = 0
    stores: int = 0
    store_bytes: int = 0
    scalars: int = 0  # accesses to global memory
    gathered: int = 0  # lanes
    lanes: int = 0  # of all other vector instructions
    vector_instructions: int = 0
    elements: int = 0  # lanes that go element by element
    arithmetic: int = 0  # scalar operations
    divisions: int = 0
    read_misses: int = 0  # of `scalars`
    free_loads: int = 0  # of `loads`, those with no barrier
    short_loads: int = 0  # bursts
    short_stores: int = 0
    moved: int = 0  # bytes, as they are


def launch(programs: Sequence[CoreWork], scale: float = 1, cores: int = CORES) -> Price:
    """Programs are dealt to the cores in turn, and the busiest core or HBM sets the time.

    `scale` is for a case that was shrunk.
    """
    dealt = [CoreWork(*map(sum, zip(*programs[k::cores], strict=True))) for k in range(min(cores, len(programs)))]
    each = list(map(_nanoseconds, dealt))
    times = {name: max(core[name] for core in each) for name in each[0]}
    times["HBM"] = sum(work.moved for work in dealt) / HBM_GB_S
    # Loads overlap the rest, since the tests hold the kernels to double buffering.
    slowest = max(
        max(core["loads"], core["stores"] + core["vector"], core["scalar"] + work.vector_instructions * VECTOR_NS)
        for core, work in zip(each, dealt, strict=True)
    )
    resources = {name: scale * ns / 1e3 for name, ns in times.items()}
    starting_us = len(programs) * PROGRAM_NS / 1e3
    return Price(starting_us + scale * max(slowest, times["HBM"]) / 1e3, resources | {"starting": starting_us})


def copy_us(nbytes: float) -> float:
    """Return the time of a plain copy that reads and writes `nbytes` in all, without its launch."""
    programs = min(math.ceil(nbytes / COPIED_BY_A_PROGRAM), CORES)
    return (programs * PROGRAM_NS + nbytes / HBM_GB_S) / 1e3


def _nanoseconds(work: CoreWork) -> Times:
    free = min(work.free_loads, work.loads)  # an empty copy is no load
    cycles = work.gathered / GATHERED_A_CYCLE + work.lanes / LANES_A_CYCLE
    return {
        "loads": (work.loads - free) * LOAD_NS + free * FREE_LOAD_NS + work.short_loads * SHORT_LOAD_NS
        + work.load_bytes / LOAD_GB_S,
        "stores": work.stores * STORE_NS + work.short_stores * SHORT_STORE_NS + work.store_bytes / STORE_GB_S,
        "vector": work.vector_instructions * VECTOR_NS + cycles / GHZ + work.elements * ELEMENT_NS,
        "scalar": work.scalars * ACCESS_NS + work.read_misses * MISS_NS + work.divisions * DIVISION_NS
        + work.arithmetic * SCALAR_CYCLES / GHZ,
    }


def torch_kernel(kernel: TorchKernel, scale: float = 1) -> Price:
    """All assumed: one pass over its tensors, or its steps if they take longer."""
    steps = kernel.elements * kernel.bisections
    if kernel.name == "sort":  # floats are merged on one vector core, at the rate of a gather
        busy = steps * (1 / GATHERED_A_CYCLE / GHZ if kernel.dtype.is_floating_point else AI_CPU_STEP_NS)
    elif kernel.name == "searchsorted":
        busy = steps * ELEMENT_NS / CORES
    else:
        busy = kernel.elements * (ELEMENT_NS if kernel.dtype == torch.int64 else 1 / LANES_A_CYCLE / GHZ) / CORES
    us = scale * max(busy, kernel.nbytes / HBM_GB_S) / 1e3
    return Price(us, {TORCH: us})
