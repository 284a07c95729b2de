"""Under `launch.enable`, torch's kernel keeps a copy, join or pad unless ours is timed as quicker."""

# ruff: noqa: F811

import json
import warnings

import pytest
import torch
from torch.nn.functional import pad

from tests.commands import FORMATS, run
from tests.enabling import assert_alike, check_beside_torch, ran, rows  # noqa: F401
from tests.gpu.processes import new_process
from tilemove import launch
from tilemove.launch._enable import aten, baseline, interception
from tilemove.launch._enable.kind import kind_of
from tilemove.launch._runtime import choice, tuning, variants, winners
from tilemove.perf.inspection import offline

CALLS = {
    "clone": lambda x: x[:, :512].contiguous(),
    "cat": lambda x: torch.cat([x[:, :256], x[:, 512:768]], 1),
    "stack": lambda x: torch.stack([x[:256, :512], x[256:, :512]]),
    "constant_pad_nd": lambda x: pad(x[:, :504], (4, 4)),
    "slice_backward": lambda x: torch.ops.aten.slice_backward(x[:, :256], (512, 512), 1, 256, 512, 1),
    "select_backward": lambda x: torch.ops.aten.select_backward(x[:, :256], (512, 2, 256), 1, 1),
}


@pytest.fixture
def timer(gpu, ran, monkeypatch):
    """`gpu`, whose timer gives `ours_ms` for a call that launches a kernel of ours, and `torch_ms` for any other."""

    def scripted(call, **options):
        before = len(gpu.launches)
        call()
        gpu.timed += 1
        return [gpu.ours_ms if len(gpu.launches) > before else gpu.torch_ms] * 3

    gpu.executing, gpu.ours_ms, gpu.torch_ms = False, 0.5, 1.0
    monkeypatch.setattr(choice, "TIMED", 1)  # configs are not under test, and each takes a compilation
    monkeypatch.setattr(tuning, "microseconds", lambda kernel, calls, *others: dict.fromkeys(calls, 1.0))
    monkeypatch.setattr(offline.Driver, "get_benchmarker", lambda self: scripted)
    return gpu


def outcome(gpu, height=512, width=512, call=None):
    """Who ran a copy and why, and how many calls were timed for it."""
    x, gpu.timed, launches, stored = torch.empty(height, 1024), 0, len(gpu.launches), winners.files()
    with launch.enable("all") as enabled:
        call(x) if call else x[:, :width].contiguous()
    ((_, runner, _, _, reason),) = rows(enabled)
    if winners.files() == stored:  # otherwise our kernel also ran for the verdict
        assert (len(gpu.launches) > launches) == (runner == "tilemove")
    return runner, reason, gpu.timed


OURS = "tilemove", "timed as quicker, with 50 us on the host"
TORCHS = "torch", "ours was not quicker, with 50 us on the host"
TOO_QUICK = "torch", "torch's kernel takes less than our 50 us on the host"
UNTIMED = "torch", "no tuning result", 0


@pytest.mark.parametrize("operator", CALLS)
@pytest.mark.parametrize(("ours_ms", "verdict"), [(0.5, OURS), (0.96, TORCHS)], ids=["quicker", "by too little"])
def test_the_first_call_times_both_and_the_verdict_outlives_the_process(timer, operator, ours_ms, verdict):
    timer.ours_ms = ours_ms
    assert outcome(timer, call=CALLS[operator]) == (*verdict, 2)
    timer.ours_ms = 1.5 - ours_ms
    assert outcome(timer, call=CALLS[operator]) == (*verdict, 0)
    new_process(timer)
    assert outcome(timer, call=CALLS[operator]) == (*verdict, 0)
    (entry,) = (entry for entry in map(winners.read, winners.files()) if f"aten::{operator}" in entry["key"])
    assert entry["rivals"] == {"torch": 1000, "tilemove": 1000 * ours_ms, "our host time": 50}


@pytest.mark.parametrize(("ours_ms", "launches"), [(0.5, 1), (2.0, 0)], ids=["ours", "torch's"])
def test_the_call_that_was_timed_gives_torchs_result(timer, ours_ms, launches):
    x, timer.ours_ms = torch.randn(512, 1024), ours_ms
    with launch.enable("all"):
        got = CALLS["clone"](x)
    assert len(timer.launches) == 2 + launches  # the first compiles, and the second is timed
    for launched in timer.launches[2:]:
        launched.execute()
    assert_alike(got, CALLS["clone"](x))


def test_torch_keeps_small_calls_and_a_verdict_serves_only_its_kind(timer):
    assert outcome(timer, 511) == ("torch", "under 1 MiB", 0) and not timer.launches
    assert outcome(timer) == (*OURS, 2)
    timer.ours_ms = 2.0
    assert outcome(timer, 700, 768) == (*OURS, 0)
    assert outcome(timer, 1024, 256) == outcome(timer, 32 * 512) == (*TORCHS, 2)


@pytest.mark.parametrize("operator", CALLS)
def test_nothing_is_compiled_where_torchs_kernel_is_within_our_host_time(timer, monkeypatch, operator):
    timer.torch_ms = 0.049
    monkeypatch.setattr(variants, "build", lambda *args: pytest.fail("a kernel was compiled"))
    assert outcome(timer, call=CALLS[operator]) == (*TOO_QUICK, 1)
    new_process(timer)
    assert outcome(timer, call=CALLS[operator]) == (*TOO_QUICK, 0) and not timer.launches


def test_a_call_that_is_too_quick_does_not_speak_for_one_four_times_as_large(timer):
    timer.torch_ms = 0.049
    assert outcome(timer) == (*TOO_QUICK, 1)
    timer.torch_ms, timer.ours_ms = 0.2, 0.1
    assert outcome(timer, 4 * 512) == (*OURS, 2)


@pytest.mark.parametrize("operator", ["clone", "cat"])
@pytest.mark.parametrize("ours_ms", [0.5, 2.0], ids=["ours", "torch's"])
def test_a_verdict_never_holds_two_results_at_once(timer, operator, ours_ms):
    x, timer.ours_ms, held = torch.empty(512, 1024), ours_ms, [0]
    timer.launches = Forgetful()  # a noted launch would keep its result alive
    with launch.enable("all"), torch.autograd.profiler.profile(profile_memory=True) as profile:
        result = CALLS[operator](x)
    for event in sorted(profile.kineto_results.events(), key=lambda event: event.start_ns()):
        held.append(held[-1] + event.nbytes() * (event.name() == "[memory]"))
    assert timer.timed == 2 and result.nbytes <= max(held) < 1.5 * result.nbytes


class Forgetful(list):
    def append(self, launched):
        super().append(None)


def test_torch_keeps_a_call_for_which_ours_finds_no_memory(timer, monkeypatch):
    def full(redirect):
        raise torch.OutOfMemoryError

    assert outcome(timer) == (*OURS, 2)
    monkeypatch.setattr(aten.Redirect, "run", full)
    x = torch.randn(512, 1024)
    assert [row[1::3] for row in check_beside_torch(CALLS["clone"], x)] == [("torch", "no memory for ours")]


def test_a_verdict_does_not_reach_a_conjugate_view_or_a_sparse_tensor(timer, monkeypatch):
    monkeypatch.delattr(torch.library, "get_kernel")  # so that sparse tensors come to us
    assert outcome(timer, call=lambda x: x.view(torch.complex64).clone())[:2] == OURS
    assert outcome(timer, call=lambda x: x.view(torch.complex64).conj().clone())[1] == "a conjugate or negative view"
    sparse = torch.eye(512).to_sparse()
    assert outcome(timer, call=lambda x: sparse.clone())[1] == "not a plain dense tensor"


def test_roll_has_no_baseline(timer):
    timer.ours_ms = 2.0
    for height in (2, 512):
        assert outcome(timer, height, call=lambda x: x.roll(1, 0)) == ("tilemove", "not timed: always ours", 0)


def test_a_capture_times_nothing_and_uses_a_stored_verdict(timer):
    timer.api.capturing = True
    assert outcome(timer) == UNTIMED and not timer.launches
    timer.api.capturing = False
    assert outcome(timer) == (*OURS, 2)
    new_process(timer)
    timer.api.capturing = True
    assert outcome(timer) == (*OURS, 0)


def test_with_tuning_off_torch_keeps_every_call(timer, monkeypatch):
    outcome(timer)
    monkeypatch.setenv("TILEMOVE_AUTOTUNE", "0")  # the config that won would not be used
    assert outcome(timer) == outcome(timer, 1024, 256) == UNTIMED


@pytest.mark.loses_configs
def test_a_full_device_or_a_failed_compilation_leaves_the_call_to_torch_and_stores_no_verdict(timer, monkeypatch):
    def fail(*args):
        raise errors[-1]

    errors = [torch.OutOfMemoryError()]
    monkeypatch.setattr(variants, "build", fail)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert outcome(timer) == (*UNTIMED[:2], 1)  # torch's kernel is timed first
        errors.append(FileNotFoundError("gcc"))
        assert outcome(timer, 600) == UNTIMED  # it does not try again
    new_process(timer)
    with pytest.warns(UserWarning, match="torch keeps such calls: FileNotFoundError: gcc"):
        assert outcome(timer) == (*UNTIMED[:2], 1)
    assert not winners.files()


def test_a_device_whose_torch_gives_other_strides_keeps_the_kind(timer, capsys):
    def always_contiguous(x, memory_format=None):
        return x.new_empty(x.shape).copy_(x)

    interception.ATEN.impl("clone", always_contiguous, "CPU")
    assert outcome(timer, call=lambda x: x.T.clone()) == (*TORCHS, 1)
    assert "not timed: torch's strides differ" in run(capsys, "winners")[1]


def test_verdicts_are_listed_and_shipped(timer, capsys, tmp_path_factory, monkeypatch):
    file = tmp_path_factory.mktemp("shipped") / "winners.json"
    outcome(timer)
    timer.ours_ms = 2.0
    outcome(timer, 1024, 256)
    listed = [line.split("|")[1:-1] for line in run(capsys, "winners")[1].splitlines() if "aten::" in line]
    assert [[cell.strip() for cell in line] for line in listed] == [
        [
            "sm90, offline", "aten::clone", "medium", f"rows, runs of {n} B, aligned, 4 B words, from 1 MiB", winner,
            f"torch 1000.0, tilemove {us}, our host time 50.0", "current",
        ]
        for n, winner, us in ((1024, "torch", 2000.0), (2048, "tilemove", 500.0))
    ]
    run(capsys, "winners", "--export", file)

    timer.winners = tmp_path_factory.mktemp("another machine")
    assert "stale" not in run(capsys, "winners", "--import", file)[1]
    new_process(timer)
    assert [outcome(timer), outcome(timer, 1024, 256), outcome(timer, 2048, 128)] == [(*OURS, 0), (*TORCHS, 0), UNTIMED]

    upgraded = baseline.versions() | {"torch": "9.0"}
    monkeypatch.setattr(baseline, "versions", lambda: upgraded)
    new_process(timer)
    assert outcome(timer) == UNTIMED and f"stale: for torch {torch.__version__}" in run(capsys, "winners")[1]


def test_the_stored_samples_of_verdicts_are_read(gpu, capsys):
    entry = json.loads((FORMATS / "winner-v4.json").read_text())
    assert run(capsys, "winners", "--import", FORMATS / "winners-v2.json")[1].startswith("imported 3 entries")
    winners._known.clear()
    assert winners.recall(entry["key"]) == "tilemove" and run(capsys, "winners")[1].count("aten::clone") == 2


def copied(x):
    return [(x, y := torch.empty(x.shape, dtype=x.dtype))], y


def joined(x, count):
    y = torch.empty(len(x), count * x.shape[1])
    return [(x, part) for part in y.chunk(count, 1)], y


X = torch.empty(40, 96)


@pytest.mark.parametrize(("move", "kind"), [
    (copied(X), "dense, runs of 8192 B, aligned, 4 B words"),
    (copied(X[:, 1:65]), "rows, runs of 256 B, misaligned, 4 B words"),
    (copied(X.half().T), "transposed, runs of 64 B and 128 B, aligned, 2 B words"),
    (copied(X.view(-1, 3).T), "transposed, runs of 4096 B and 8 B, misaligned, 4 B words"),
    (copied(X[:, ::2]), "stepped, runs of 4096 B, misaligned, 4 B words"),
    (copied(X[:, None].expand(40, 4, 96)), "expanded, runs of 256 B, aligned, 4 B words"),
    (copied(X[:, :1].expand(40, 4)), "expanded elements, runs of 16 B, aligned, 4 B words"),
    (joined(X, 9), "rows, runs of 256 B, aligned, 4 B words, 8 parts"),
    ((joined(X, 5)[0][:1], joined(X, 5)[1]), "rows, runs of 256 B, aligned, 4 B words, grown 4 times"),
    (([(X.T, X.T)], X.T), "dense, runs of 8192 B, aligned, 4 B words, to a permuted result"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_kinds(move, kind):
    assert kind_of(*move) == kind
