"""The 910B's cost model: what it counts, against published times, and on named and drawn cases."""

import pytest
import torch
import triton
import triton.language as tl

from figures import replicas_ascend
from tests import modelled
from tests.ascend import emulator, hivm
from tilemove.perf.inspection import reporting, torch_kernels
from tilemove.perf.inspection.ascend import model
from tilemove.perf.ops import KINDS

unpriced_poison = modelled.unpriced_poison


@modelled.each_replica(replicas_ascend.REPLICAS)
def test_published_time(replica):
    assert sum(bool(each.outside) for each in replicas_ascend.REPLICAS) <= replicas_ascend.MOST_OUTSIDE
    modelled.check_replica(replica, "ascend", replicas_ascend.TOLERANCE)


@modelled.small_draw("ascend")
def test_drawn_case(stored):
    modelled.check_drawn(stored, "ascend")


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(emulator, "observers", [])

    def launch(kernel, *args):
        with emulator.recording() as runs:
            kernel[1,](*args)
        return runs[0]

    return launch


@triton.jit
def compute(x, s, OP: tl.constexpr):
    words = tl.load(x + tl.arange(0, 64))
    if OP == "add":
        words += s
    elif OP == "and":
        words &= s
    elif OP == "less":
        words = tl.where(words < s, words, 0)
    elif OP == "divide":
        words //= s
    else:
        words = tl.cumsum(words, 0)
    tl.store(x + tl.arange(0, 64), words)


@pytest.mark.parametrize(("op", "dtype"), [
    ("add", torch.int32), ("add", torch.int64), ("and", torch.int64), ("less", torch.int32), ("divide", torch.int64),
    ("cumsum", torch.int32),
])
def test_lanes_are_priced_one_by_one_where_a_compiler_loops_over_them(run, op, dtype):
    result = run(compute, torch.arange(64, dtype=dtype), 5, op)
    loops, (work,) = any(hivm.element_loops(hivm.of(result, version)) for version in hivm.VERSIONS), result.work
    assert (work.elements, work.divisions) == ((0, 64) if op == "divide" else (64 * loops, 0))
    assert work.vector_instructions == 1 + (op == "less")


@triton.jit
def spread(x, index, y, stride):
    rows, columns = tl.arange(0, 16), tl.arange(0, 8)[None, :]
    tl.store(y + rows[:, None] * stride + columns, tl.load(x + tl.load(index + rows)[:, None] * 8 + columns))


@pytest.mark.parametrize(("stride", "short_stores"), [(8, 0), (24, 16)])
def test_loads_with_no_barrier_and_short_strided_stores(run, stride, short_stores):
    (work,) = run(spread, torch.zeros(16, 8), torch.randperm(16).int(), torch.zeros(16, stride), stride).work
    assert (work.free_loads, work.stores, work.short_stores) == (16, 1, short_stores)


@triton.jit
def add_up(x, n, s):
    total = 0
    for k in range(n):
        total += tl.load(x + k) // s
    tl.store(x, total)


def test_scalar_work(run):
    (work,) = run(add_up, torch.arange(64, dtype=torch.int32), 64, 3).work
    assert (work.scalars, work.read_misses, work.divisions) == (65, 4, 64) and 64 <= work.arithmetic <= 200


def test_torchs_kernels_in_a_gradient_are_priced():
    case = KINDS["gather_rows"]("", (4096, 8), torch.float32, {"copies": 2}, backward=True)
    (sort,) = [kernel for kernel in reporting.emulate(case).torch_kernels if kernel.name == "sort"]
    assert (sort.length, sort.elements) == (8192, 8192)
    assert reporting.report(case, "ascend")["resources"]["torch's kernels"] > model.torch_kernel(sort).us


def test_integers_are_sorted_on_the_slower_ai_cpu():
    with torch_kernels.Noting() as noted:
        for keys in (torch.empty(8192), torch.empty(8192, dtype=torch.int32)):
            keys.view(-1).sort()
    floats, integers = (model.torch_kernel(kernel).us for kernel in noted.kernels)
    assert integers > 10 * floats
