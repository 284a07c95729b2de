"""With an empty cache of results and default settings, CANN's five are exact on their tuned paths."""

import contextlib
import dataclasses

import pytest
import torch

from tests.support import ASCEND_TRITON, EXTRA, HOME, LONG, device, forced_tiling, kernel_names
from tests.support import SMALL_ASCEND as ASCEND
from tests.support import SMALL_GPU as GPU
from tilemove import launch
from tilemove.launch._runtime import backends, winners
from tilemove.perf import ops
from tilemove.perf.cases.workload import Workload

FIVE = "advance_step", "trttp", "feeds_repeat", "slice_v3", "roll"
# The GPU emulator executes about a megabyte a second, and a tuned call runs four times.
MOST_BYTES = 32 << 20 if ASCEND_TRITON or HOME.type != "cpu" else 4 << 20
CASES = [case for case in ops.FORWARD if case.op in FIVE]


@pytest.fixture
def as_a_user_has_it(monkeypatch):
    monkeypatch.delenv("TILEMOVE_AUTOTUNE")
    monkeypatch.setattr(winners, "_known", {})
    monkeypatch.setattr(winners, "recall", lambda key: winners._known.get(key))
    monkeypatch.setattr(winners, "store", lambda entry: None)
    with contextlib.ExitStack() as stack:
        stack.enter_context(forced_tiling(ASCEND if ASCEND_TRITON else GPU))
        usual = dataclasses.replace(backends.for_device(HOME), tunes=True, gathers=None, as_device=True)
        stack.enter_context(backends.forced(usual))
        yield


def marks(case):
    """CI takes the smallest tuned case of each operator."""
    tuned = [each for each in CASES if each.op == case.op and (each.output_bytes() >= 1 << 20 or case.op == FIVE[0])]
    return [LONG] * (not ASCEND_TRITON) + [EXTRA] * (case is not min(tuned, key=lambda each: each.output_bytes()))


@pytest.mark.parametrize("case", [pytest.param(case, id=case.title, marks=marks(case)) for case in CASES])
def test_a_named_case(as_a_user_has_it, case):
    workload = Workload(case.shrunk(MOST_BYTES), device())
    with launch.explain() as launches:
        assert workload.matches_torch(workload.bind(workload.without_waiting()))
    launch.synchronize()
    main = launches[-1]
    assert main.origin == ("tuned" if main.config and main.args["size_class"] else "default")


def test_a_first_small_call_takes_the_kernel_for_small_triangles(as_a_user_has_it):
    packed = torch.randn(256, 378).half().to(device())
    with launch.explain() as launches:
        matrices = launch.tpttr(packed, "U", order="row")
    assert kernel_names(launches) == ["small_triangles" if ASCEND_TRITON else "small_stpttr"]
    assert torch.equal(matrices.cpu()[:, torch.ones(27, 27, dtype=torch.bool).triu()], packed.cpu())
