"""What the Ascend path must achieve: bulk, even and double-buffered moves, within the grid limit."""

import json

import pytest
import torch

from tests.ascend import emulator, hivm
from tests.operators import test_advance_step as decoding
from tests.support import TargetMissed, missed
from tilemove import launch
from tilemove.launch._runtime import backends, first_call, winners
from tilemove.perf import _cli
from tilemove.perf.bench import device_checks
from tilemove.perf.inspection import reporting
from tilemove.perf.ops import BACKWARD, FORWARD
from tilemove.triton_kernels.common.targets import ASCEND
from tilemove.triton_kernels.common.tuning import suitable

UNIFIED_BUFFER = 192 << 10
STEPPED = "a stepped or reversed inner axis moves as strided copies"
TRANSPOSED = "a transposing triangle moves one side as strided copies"
FIRST_TOKEN = "each request's first token is stored apart from its drafts, as a strided copy"
MISSES = {
    ("strided_slice", "GPT-J RoPE"): STEPPED,
    ("strided_slice", "GPT-J RoPE, gradient"): STEPPED,
    ("strided_slice", "image mirror"): STEPPED,
    ("feeds_repeat", "graph edges"): "each 8-byte row is read as a scalar, so no tile is loaded",
    ("trttp", "Shampoo, large"): TRANSPOSED,
    ("trttp", "Shampoo, large, gradient"): TRANSPOSED,
    ("tpttr", "Shampoo, large"): TRANSPOSED,
    ("tpttr", "Shampoo, large, gradient"): TRANSPOSED,
    ("advance_step", "CANN port"): "padding rows lie a core count apart, so every vector is strided",
    ("advance_step", "DeepSeek MTP"): FIRST_TOKEN,
    ("advance_step", "EAGLE"): FIRST_TOKEN,
}
JOBS = [
    pytest.param(case, label, id=f"{case.op}-{case.name}-{label}", marks=missed(MISSES.get((case.op, case.name))))
    for case, label in device_checks.jobs(FORWARD + BACKWARD, ASCEND)
]


def payload_read(run):
    first = run.launched.source.fn.arg_names[0]
    return sum(run.traffic[first].moved) if first in run.traffic and first not in reporting.STEERING else 0


@pytest.mark.parametrize(("case", "label"), JOBS)
def test_case(case, label):
    case = case.shrunk(reporting.EMULATED_BYTES)
    runs = reporting.emulate(case, label)  # compares the result with torch's
    figures = reporting.ascend_figures(runs)
    assert figures["grid"] <= 40 and 2 * figures["tile_bytes"] <= UNIFIED_BUFFER
    if case.output_bytes() >= 16_000_000:
        assert figures["busiest_core"] <= 1.15
    for run in runs:
        hivm.check(run)

    # Only a table look-up may go element by element, once for each half of an int64 entry.
    main = max(reversed(runs), key=payload_read)
    loops = hivm.element_loops(hivm.of(main))
    assert all("address_space<gm>" in body for body in loops) and bool(loops) == ("table_ptr" in main.traffic)
    assert len(loops) <= 2
    if figures["bulk_share"] + figures["strided_share"] >= 0.99:
        assert all(hivm.double_buffered(hivm.of(main, version)) for version in hivm.VERSIONS)
    else:
        assert figures["bulk_share"] >= 0.9
    if figures["bulk_share"] < 0.99:
        raise TargetMissed(f"bulk share {figures['bulk_share']}")


def test_the_grid_is_the_core_count_at_any_size(monkeypatch):
    grids = []

    def plan_only(backend, kernel, tensors, words, args, serial):
        args = first_call.pointers(kernel, tensors, words) | args
        for config in suitable(getattr(kernel, "configs", []), args):
            grids.append(first_call.grid_of(backend, first_call.configured(kernel, config, args)[1]))

    monkeypatch.setattr(first_call, "run", plan_only)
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


def test_without_the_emulator_cpu_tensors_use_torch_and_never_the_interpreter(monkeypatch, capsys):
    with backends.forced(None):
        assert launch.roll(torch.arange(3), 1).tolist() == [2, 0, 1]
        assert _cli.main(["demo"]) == 0 and "no kernel can run here: Triton-Ascend's" in capsys.readouterr().out
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(ValueError, match="Triton-Ascend's interpreter writes out of bounds"):
        backends._detect.__wrapped__(torch.device("cpu"))


def test_float64_sums_are_refused():
    x = torch.ones(3, dtype=torch.float64, requires_grad=True)
    for result in (launch.tpttr(x, symmetric=True), launch.feeds_repeat(x, torch.tensor([1, 0, 2]))):
        with pytest.raises(TypeError, match="Ascend has no float64 arithmetic"):
            result.sum().backward()
