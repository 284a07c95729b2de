"""What the Ascend path must achieve: bulk, even and double-buffered moves, within the grid limit."""

import dataclasses
import json
import statistics

import pytest
import torch

from tests import modelled
from tests.ascend import emulator, hivm
from tests.oracles import advance_step as decoding
from tests.support import TargetMissed, missed
from tilemove import launch
from tilemove.launch._runtime import backends, first_call, winners
from tilemove.launch._runtime.compiled import count_programs
from tilemove.perf import _cli
from tilemove.perf.bench import device_checks
from tilemove.perf.inspection import reporting
from tilemove.perf.ops import BACKWARD, FORWARD
from tilemove.triton_kernels.common.targets import ASCEND
from tilemove.triton_kernels.common.tuning import suitable

unpriced_poison = modelled.unpriced_poison

UNIFIED_BUFFER = 192 << 10
FIRST_TOKEN = "each request's first token is stored apart from its drafts, as a strided copy"
FEW_SEGMENTS = "cores get equal shares of the result, and one that has only padding to write reads nothing"
STRIDED_OR_UNEVEN = {
    ("trttp", "covariance pooling"): "two of its nine pairs of strips are light, and each core gets only a few",
    ("jagged_to_padded", "HSTU, large"): FEW_SEGMENTS,
    ("padded_to_jagged", "HSTU, large, gradient"): FEW_SEGMENTS,
    ("advance_step", "CANN port"): "padding rows lie a core count apart, so every vector is strided",
    ("advance_step", "DeepSeek MTP"): FIRST_TOKEN,
    ("advance_step", "EAGLE"): FIRST_TOKEN,
}
CASES = FORWARD + BACKWARD


def parameters(case, misses, *more):
    mark = missed(misses.get((case.op, case.name)))
    return pytest.param(case, *more, id="-".join([case.op, case.name, *more]), marks=mark)


JOBS = [parameters(case, STRIDED_OR_UNEVEN, label) for case, label in device_checks.jobs(CASES, ASCEND)]


def payload_read(run):
    first = run.launched.source.fn.arg_names[0]
    return sum(run.traffic[first].moved) if first in run.traffic and first not in reporting.STEERING else 0


@pytest.mark.parametrize(("case", "label"), JOBS)
def test_case(case, label):
    case = case.shrunk(reporting.EMULATED_BYTES)
    runs = reporting.emulate(case, label).runs  # compares the result with torch's
    figures = reporting.ascend_figures(runs)
    assert figures["grid"] <= 40 and 2 * figures["tile_bytes"] <= UNIFIED_BUFFER
    for run in runs:
        hivm.check(run)

    # Only a table look-up for drafts may go element by element, once for each half of an int64 entry.
    main = max(reversed(runs), key=payload_read)
    loops = hivm.element_loops(hivm.of(main))
    assert all("address_space<gm>" in body for body in loops) and bool(loops) == bool(case.options.get("drafts"))
    assert len(loops) <= 2
    assert figures["bulk_share"] + figures["strided_share"] >= 0.99
    assert all(hivm.double_buffered(hivm.of(main, version)) for version in hivm.VERSIONS)
    if figures["bulk_share"] < 0.99:
        raise TargetMissed(f"bulk share {figures['bulk_share']}")
    if case.output_bytes() >= 16_000_000 and figures["busiest_core"] > 1.15:
        raise TargetMissed(f"the busiest core moves {figures['busiest_core']} of the mean")


def test_the_grid_is_the_core_count_at_any_size(monkeypatch):
    grids = []

    def plan_only(trace, backend, launch, tensors):
        args = first_call.arguments(backend, launch, tensors)
        for config in suitable(getattr(launch.kernel, "configs", []), args):
            grids.append(count_programs(backend, launch.kernel.fn.bind(args | config.all_kwargs())["tiles"]))

    monkeypatch.setattr(first_call, "record", plan_only)
    x = torch.zeros(1, dtype=torch.uint8).expand(1 << 17, 1 << 8, 1 << 8)
    with backends.forced(backends.for_device(None)):
        launch.roll(x, (1, 1), (1, 2))
        launch.trttp(x)
        launch.slice_v3(x, (0, 1, 1), (-1, -1, -1))
        launch.feeds_repeat(x, torch.ones(1, dtype=torch.int64).expand(1 << 17), 1 << 17, check=False)
    assert len(grids) >= 6 and set(grids) == {40}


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
    assert report["modelled_us"] == pytest.approx(1.425 + 0.120 + 16384 / 110e3, abs=0.2) and report["limit"] == "launch"
    assert report["resources"]["loads"] == pytest.approx(0.120 + 16384 / 110e3, rel=1e-3)


def test_inspect_takes_a_cache_of_float8(capsys):
    case = ["--op", "gather_kv_cache", "--shape", "256,64,132", "--dtype", "float8_e4m3fn"]
    assert _cli.main(["inspect", "--target", "ascend", *case]) == 0
    assert "gather_kv_cache, 256x64x132" in capsys.readouterr().out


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


@pytest.mark.parametrize(("slots", "copies"), [([*range(16, 32)], 1), ([10, 11, 100, 13], 3), ([14, 15, 16, 17], 2)])
def test_consecutive_slots_of_a_block_move_as_one_copy(slots, copies):
    key, cache = torch.randn(len(slots), 64), torch.zeros(8, 17, 64)[:, :16]
    with backends.forced(dataclasses.replace(backends.for_device(None), cores=1)), emulator.recording() as runs:
        launch.scatter_kv_cache(key, None, cache, None, torch.tensor(slots))
    assert torch.equal(cache.flatten(0, 1)[slots], key) and sum(runs[0].traffic["y_ptr"].copies) == copies


def test_one_long_segment_among_short_ones_uses_every_core():
    offsets = torch.tensor([0, *[2] * 20, 8000, *[1] * 20]).cumsum(0)
    rows, table = torch.zeros(8060, 64), torch.zeros(41, 500, dtype=torch.int32)
    with emulator.recording() as runs:
        launch.roll(rows, 1, 0, offsets=offsets)
        launch.padded_to_jagged(torch.zeros(1, 1, 64).expand(41, 8000, 64), offsets)
        launch.gather_kv_cache(torch.zeros(1, 16, 64), None, table, offsets)
        launch.ragged_range(offsets)
    assert len(runs) == 4 and all(len(run.core_bytes) == 40 for run in runs)
    assert all(max(run.core_bytes) <= 1.3 * statistics.mean(run.core_bytes) for run in runs)
