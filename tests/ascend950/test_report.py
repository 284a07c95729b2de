"""`tilemove report` on a 950, which checks and times both folders of kernels."""

import contextlib
from types import SimpleNamespace

import pytest

from tests.ascend950 import standin
from tests.commands import run
from tilemove.launch._runtime import backends
from tilemove.perf import ops
from tilemove.perf.bench import device_checks, jobs, runner, sweep_results

MICROSECONDS = {("roll", "ascend"): 10, ("roll", "simt"): 5, ("slice_v3", "ascend"): 10, ("slice_v3", "simt"): 30}


@pytest.fixture
def report(monkeypatch, capsys, tmp_path):
    """Runs the command on two operators. A job's result follows from the kernels that are in force while it runs."""
    script = SimpleNamespace(crashes=None, is_wrong=None)

    def check(case, rank):
        job = case.op, backends.for_device(standin.NPU).kernels
        if job == script.crashes:
            raise RuntimeError("it crashed")
        yield {"correct": job != script.is_wrong}

    def measure(case, peers, limits):
        yield (verdict := next(check(case, 0)))
        if verdict["correct"]:
            time = MICROSECONDS[case.op, backends.for_device(standin.NPU).kernels]
            timing = dict.fromkeys(("device_us", "call_us"), dict.fromkeys(("p10", "median", "p90"), time))
            yield {"timings": dict.fromkeys(("ours", "copy", *peers[:1]), timing)}

    class Worker(contextlib.nullcontext):
        def __enter__(self):
            return self

        def run(self, job, *args, seconds):
            record = {}
            try:
                for update in job(*args):
                    record |= update
            except Exception as error:
                record["error"] = jobs.describe_error(error)
            return record

    def report(crashes=None, is_wrong=None, **host):
        script.crashes, script.is_wrong = crashes, is_wrong
        with standin.installed(**host):
            code, shown = run(capsys, "report", "--output", tmp_path / "report.json")
        return code, shown, sweep_results.load(tmp_path / "report.json")

    cases = [case for case in ops.FORWARD if case.demo and case.op in ("roll", "slice_v3")]
    for name, kept in {"FORWARD": cases, "BACKWARD": [], "AWKWARD": []}.items():
        monkeypatch.setattr(ops, name, kept)
    monkeypatch.setattr(backends, "default_device", lambda: standin.NPU)
    monkeypatch.setattr(runner, "Worker", Worker)
    monkeypatch.setattr(runner, "measure", measure)
    monkeypatch.setattr(device_checks, "run", check)
    return report


def correct(records):
    return {(record["op"], record["folder"]) for record in records if record.get("correct")}


@pytest.mark.parametrize("variable", ["", "simt"])
def test_both_folders_are_checked_and_timed_side_by_side(report, monkeypatch, variable):
    monkeypatch.setenv("TILEMOVE_KERNELS", variable)
    code, shown, results = report()
    assert code == 0 and correct(results["checks"]) == correct(results["cases"]) == set(MICROSECONDS)
    times = {(case["op"], case["folder"]): sweep_results.time_of(case, "ours") for case in results["cases"]}
    assert times == MICROSECONDS
    rows = [line for line in shown.splitlines() if line.startswith("| ")][2:]
    assert [("[ascend]" in row, "[simt]" in row) for row in rows] == [(True, False), (False, True)] * 2
    assert "roll: simt/ takes 0.50 times as long as ascend/, so simt/ is the quicker" in shown
    assert "slice_v3: simt/ takes 3.00 times as long as ascend/, so ascend/ is the quicker" in shown
    assert not any("modelled_us" in case for case in results["cases"])  # there is no model of this chip


@pytest.mark.parametrize("folder", ["ascend", "simt"])
@pytest.mark.parametrize(("failure", "message"), [("crashes", "RuntimeError: it crashed"), ("is_wrong", "WRONG")])
def test_a_kernel_that_fails_loses_only_itself(report, failure, message, folder):
    code, shown, results = report(**{failure: ("roll", folder)})
    assert correct(results["checks"]) == correct(results["cases"]) == set(MICROSECONDS) - {("roll", folder)}
    assert code == 1 and f"[{folder}]: {message}" in shown
    assert "slice_v3: simt/ takes" in shown and "roll: simt/ takes" not in shown


def test_a_release_without_the_mode_loses_only_simt(report):
    code, shown, results = report(release="with no modes")
    assert code == 1 and "has no SIMT mode" in shown
    assert correct(results["checks"]) == correct(results["cases"]) == {("roll", "ascend"), ("slice_v3", "ascend")}


def test_a_910b_has_one_folder(report):
    code, shown, results = report(chip="Ascend910B2")
    assert code == 0 and [case["op"] for case in results["cases"]] == ["roll", "slice_v3"]
    assert "[ascend]" not in shown and "simt" not in shown
