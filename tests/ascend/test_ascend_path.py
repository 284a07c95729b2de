"""What the Ascend path must achieve: bulk, even and double-buffered moves, within the grid limit."""

import dataclasses
import json
import statistics

import pytest
import torch

from tests import modelled
from tests.ascend import emulator, hivm
from tests.oracles import advance_step as decoding
from tests.support import EXTRA, TargetMissed, missed
from tilemove import launch
from tilemove.launch._plan import result
from tilemove.launch._runtime import backends, chips, variants, winners
from tilemove.perf import _cli
from tilemove.perf.inspection import reporting
from tilemove.perf.ops import BACKWARD, FORWARD

unpriced_poison = modelled.unpriced_poison

FIRST_TOKEN = "each request's first token is stored apart from its drafts, and its signs are checked word by word"
FEW_SEGMENTS = "cores get equal shares of the result, and one that has only padding to write reads nothing"
REJECTED = "the 950's compiler rejects this gather, so a 950 would take the plain form"
# The least share of bytes in bulk copies, and the most that the busiest core moves over the mean; then known misses.
IN_BULK, BUSIEST = 0.99, 1.15
STRIDED = {
    "advance_step, CANN port": (0, "padding rows lie a core count apart, so every vector is strided"),
    "advance_step, DeepSeek MTP": (0.84, FIRST_TOKEN), "advance_step, EAGLE": (0.9, FIRST_TOKEN),
}
UNEVEN = {
    "trttp, covariance pooling": (1.5, "two of its nine pairs of strips are light, and each core gets only a few"),
    "jagged_to_padded, HSTU, large": (1.5, FEW_SEGMENTS),
    "padded_to_jagged, HSTU, large, gradient": (1.5, FEW_SEGMENTS),
}
CASES = FORWARD + BACKWARD
# What Triton-Ascend passes to the compiler for a 950 with `multibuffer`.
ON_950 = (
    "--target=Ascend950PR_9579",
    f"--enable-auto-multi-buffer={str(chips.ASCEND_950.options['multibuffer']).lower()}",
)


def payload_read(run):
    first = run.launched.source.fn.arg_names[0]
    return sum(run.traffic[first].moved) if first in run.traffic and first not in reporting.STEERING else 0


def on_a_950(run):
    """Return the kernel as compiled for a 950, or None if it gathers and was rejected, as a launcher expects."""
    try:
        return hivm.of(run, options=ON_950)
    except hivm.Rejected:
        if "triton_gather" not in run.launched.compiled.asm["ttadapter"]:
            raise
    return None


def check_compiled(runs):
    """Return the launch that moves the data, once the 910B's compiler has taken every kernel."""
    for run in runs:
        hivm.check(run)
    return max(reversed(runs), key=payload_read)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.title)
def test_named_case(request, monkeypatch, case):
    """One emulation serves all that is asked of a case. It compares the result with torch's."""
    emulations, emulate = [], reporting.emulate
    monkeypatch.setattr(reporting, "emulate", lambda small: emulations.append(emulate(small)) or emulations[-1])
    report = reporting.report(case, "ascend")
    modelled.check_named(case, "ascend", report)
    if not (runs := emulations[0].runs):
        assert case.backward and case.op in ("cat", "stack")  # these give views
        return
    main = check_compiled(runs)
    # With drafts, the check of each request's signs reads single words.
    in_copies = 0.9 if case.options.get("drafts") else 0.99
    assert report["grid"] <= 40 and report["bulk_share"] + report["strided_share"] >= in_copies
    # Only the search for a request's last sample goes element by element.
    assert len(hivm.element_loops(hivm.of(main))) <= 2 * bool(case.options.get("drafts"))
    assert all(hivm.double_buffered(hivm.of(main, version)) for version in hivm.VERSIONS)
    for_950 = [(run, on_a_950(run)) for run in runs]
    rejected = any(code is None for _, code in for_950) and REJECTED
    assert all(hivm.double_buffered(code) for run, code in for_950 if run is main and code)
    busiest = report["busiest_core"] if case.output_bytes() >= 16_000_000 else 1
    (least, strided), (most, uneven) = STRIDED.get(case.title, (IN_BULK, "")), UNEVEN.get(case.title, (BUSIEST, ""))
    assert report["bulk_share"] >= least and busiest <= most
    request.applymarker(missed(strided or uneven or rejected))
    if rejected:
        raise TargetMissed(rejected)
    if report["bulk_share"] < IN_BULK or busiest > BUSIEST:
        raise TargetMissed(f"bulk share {report['bulk_share']}, and the busiest core moves {busiest} of the mean")


@EXTRA
@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.title)
def test_the_other_configs_that_are_timed(case, rank):
    runs = reporting.emulate(case.shrunk(1 << 21), rank).runs
    assert not runs or check_compiled(runs)


def test_without_multibuffer_a_950_has_single_buffers():
    (run,) = reporting.emulate(next(case for case in CASES if case.title == "roll, Swin-T").shrunk(1 << 21)).runs
    assert not hivm.double_buffered(hivm.of(run, options=(ON_950[0], "--enable-auto-multi-buffer=false")))


def test_the_grid_is_the_core_count_at_any_size(monkeypatch):
    grids = []
    monkeypatch.setattr(variants, "build", lambda *args: lambda programs, *values: grids.append(programs))
    monkeypatch.setattr(
        result, "allocate", lambda like, shape, strides, dtype: like.new_empty(1, dtype=dtype).expand(shape)
    )
    x = torch.zeros(1, dtype=torch.uint8).expand(1 << 17, 1 << 8, 1 << 8)
    with backends.forced(backends.for_device(None)):
        launch.roll(x, (1, 1), (1, 2))
        launch.trttp(x)
        launch.slice_v3(x, (0, 1, 1), (-1, -1, -1))
        launch.feeds_repeat(x, torch.ones(1, dtype=torch.int64).expand(1 << 17), 1 << 17, check=False)
    assert grids.count(40) >= 4 and max(grids) == 40


@pytest.mark.parametrize("drafts", [0, 2])
def test_triton_ascends_autotuner_advances_the_state_once(monkeypatch, tmp_path, capsys, drafts):
    monkeypatch.delenv("TILEMOVE_AUTOTUNE")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(winners, "_known", {})
    fences = decoding.fenced(decoding.values(70, drafts=drafts))
    with backends.forced(backends.for_device(None)), emulator.recording() as runs:
        for _ in range(3):
            decoding.check_step(fences, check=False)
    assert len(runs) == 2 * 3 + 3 and len(list(tmp_path.rglob(winners.FILE_NAME))) == 1
    assert "WARNING" not in capsys.readouterr().out  # as it prints for options that only GPUs have


def test_inspect_command(capsys):
    assert _cli.main(["inspect", "--target", "ascend", "--case", "Llama-3-8B K", "--json"]) == 0
    (report,) = json.loads(capsys.readouterr().out)
    wanted = {"grid": 1, "bulk_copies": 2, "mean_bulk_bytes": 8 * 1024 * 2, "scalar_accesses": 0}
    assert wanted.items() <= report.items()
    assert (
        report["modelled_us"] == pytest.approx(1.425 + 0.120 + 16384 / 110e3, abs=0.2) and report["limit"] == "launch"
    )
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
    for moved in (launch.tpttr(x, symmetric=True), launch.feeds_repeat(x, torch.tensor([1, 0, 2]))):
        with pytest.raises(TypeError, match="Ascend has no float64 arithmetic"):
            moved.sum().backward()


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
