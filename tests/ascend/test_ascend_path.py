"""What the Ascend path must achieve: bulk, even and double-buffered moves, within the grid limit."""

import json

import pytest
import torch

from tests import decoding
from tests.ascend import emulator, hivm
from tilemove import launch
from tilemove.launch._runtime import backends, winners
from tilemove.launch._runtime.launch import Launch
from tilemove.perf import _cli
from tilemove.perf._cases import BACKWARD, FORWARD
from tilemove.perf.bench import device_checks
from tilemove.perf.inspection import reporting

JOBS = device_checks.jobs(FORWARD + BACKWARD, "ascend")
UNIFIED_BUFFER = 192 << 10


def is_strided(case):
    """Whether the inner axis is stepped or transposed on one side."""
    if case.op == "advance_step":  # padding rows a core count apart, or each request's first token
        return "cann_cores" in case.options or "drafts" in case.options
    return case.op == "strided_slice" or case.name.startswith("Shampoo")


def payload_read(run):
    first = run.launched.source.fn.arg_names[0]
    return sum(run.traffic[first].moved) if first in run.traffic and first not in reporting.STEERING else 0


@pytest.mark.parametrize(("case", "label"), JOBS, ids=[f"{case.op}-{case.name}-{label}" for case, label in JOBS])
def test_case(case, label):
    case = case.shrunk(reporting.EMULATED_BYTES)
    with device_checks.preferring(label, backends.for_device(None)):
        runs = reporting.emulate(case)  # compares the result with torch's
    figures = reporting.ascend_figures(runs)
    assert figures["grid"] <= 40 and 2 * figures["tile_bytes"] <= UNIFIED_BUFFER
    if case.name == "graph edges":  # each 8-byte row is read as a scalar, then stored in bulk for all its copies
        assert figures["bulk_share"] >= 0.9
    else:
        assert figures["bulk_share"] + figures["strided_share"] * is_strided(case) >= 0.99
    if case.output_bytes() >= 16_000_000:
        assert figures["busiest_core"] <= 1.15

    for run in runs:
        hivm.check(run)
    main = max(reversed(runs), key=payload_read)
    for version in hivm.VERSIONS:
        assert hivm.double_buffered(hivm.of(main, version)) or case.name == "graph edges"  # which loads no tile
    # Only advance_step's table look-up may go element by element.
    loops = hivm.element_loops(hivm.of(main))
    assert all("address_space<gm>" in body for body in loops) and bool(loops) == (case.op == "advance_step")
    assert len(loops) <= 2  # one for each half of an int64 entry


def test_the_grid_is_the_core_count_at_any_size(monkeypatch):
    grids = []

    def plan_only(self, args):
        grids.extend(self.grid(args | config.kwargs) for config in self.configs(args))

    monkeypatch.setattr(Launch, "_first_call", plan_only)
    x = torch.zeros(1, dtype=torch.uint8).expand(1 << 17, 1 << 8, 1 << 8)
    with backends.forced(backends.for_device(None)):
        launch.roll(x, (1, 1), (1, 2))
        launch.trttp(x)
        launch.feeds_repeat(x, torch.ones(1, dtype=torch.int64).expand(1 << 17), 1 << 17, check=False)
    assert len(grids) >= 6 and set(grids) == {(40,)}


@pytest.mark.parametrize("drafts", [0, 2])
def test_triton_ascends_autotuner_advances_the_state_once(monkeypatch, tmp_path, capsys, drafts):
    monkeypatch.delenv("TILEMOVE_AUTOTUNE")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(winners, "_known", {})
    fences = decoding.fenced(decoding.values(70, drafts=drafts))
    with backends.forced(backends.for_device(None)), emulator.recording() as runs:
        for _ in range(3):
            decoding.check_step(fences, check=False)
    assert len(runs) == 2 * 2 + 3 and len(list(tmp_path.rglob(winners.FILE_NAME))) == 1
    assert "WARNING" not in capsys.readouterr().out  # as it prints for options that only GPUs have


def test_inspect_command(capsys):
    assert _cli.main(["inspect", "--target", "ascend", "--case", "Llama-3-8B K", "--json"]) == 0
    (report,) = json.loads(capsys.readouterr().out)
    wanted = {"grid": 1, "tile_bytes": 65536, "bulk_copies": 2, "mean_bulk_bytes": 8 * 1024 * 2, "scalar_accesses": 0}
    assert wanted.items() <= report.items()


def test_cpu_tensors_are_refused_without_the_emulator():
    with backends.forced(None), pytest.raises(ValueError, match="Triton-Ascend's writes out of bounds"):
        launch.roll(torch.ones(3), 1)


def test_float64_sums_are_refused():
    x = torch.ones(3, dtype=torch.float64, requires_grad=True)
    for result in (launch.tpttr(x, symmetric=True), launch.feeds_repeat(x, torch.tensor([1, 0, 2]))):
        with pytest.raises(TypeError, match="Ascend has no float64 arithmetic"):
            result.sum().backward()
