"""The forms that gather wait for a trial on the device."""

import dataclasses
import json

import pytest
import torch
from triton.errors import TritonError

from tests.ascend import emulator
from tests.support import without_plans
from tilemove import launch
from tilemove.launch._runtime import backends, chips, gather_trial, variants, winners

TRIAL = ["trial_kernel"] * 3


@pytest.fixture(autouse=True)
def untried_device(monkeypatch, tmp_path):
    monkeypatch.delenv("TILEMOVE_AUTOTUNE")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(winners, "_known", {})
    with backends.forced(dataclasses.replace(backends.for_device(None), gathers=None)):
        yield


def mirror(rows):
    """The names of the kernels that run."""
    x = torch.randn(rows, 256)
    with without_plans(), emulator.recording() as runs:
        assert torch.equal(launch.strided_slice(x, -1, -257, 1, -1), x.flip(1))
    return [run.launched.name for run in runs]


def test_a_first_small_call_runs_the_trial_once_and_its_verdict_outlives_the_process():
    assert mirror(8) == [*TRIAL, "shuffle_kernel"]
    winners._known.clear()
    assert mirror(9) == mirror(1025) == ["shuffle_kernel"]


def test_with_tuning_off_the_trial_runs_too(monkeypatch):
    monkeypatch.setenv("TILEMOVE_AUTOTUNE", "0")
    assert mirror(1024) == [*TRIAL, "shuffle_kernel"]


def test_a_device_whose_cat_reorders_keeps_the_plain_forms(monkeypatch):
    def swap_halves(run):
        if run.launched.name == TRIAL[0]:
            words = run.launched.args["y_ptr"].view(-1, 2, gather_trial.BLOCK // 2)
            words.copy_(words.flip(1))

    monkeypatch.setattr(emulator, "observers", [swap_halves])
    assert mirror(8) == [*TRIAL[:2], "slice_v3_kernel"]


def test_a_device_that_quiets_nans_keeps_the_plain_forms(monkeypatch):
    def quiet_nans(run):
        if run.launched.name == TRIAL[0] and (words := run.launched.args["y_ptr"]).dtype == torch.int32:
            words[words.view(torch.float32).isnan()] |= 1 << 22

    monkeypatch.setattr(emulator, "observers", [quiet_nans])
    assert set(mirror(1024)) == {TRIAL[0], "slice_v3_kernel"} and set(mirror(1025)) == {"slice_v3_kernel"}


@pytest.mark.parametrize(("error", "asked_again"), [(FileNotFoundError("g++"), True), (TritonError("no"), False)])
@pytest.mark.loses_configs
def test_a_trial_that_cannot_run_warns_and_stores_no_verdict(monkeypatch, error, asked_again):
    build = variants.build

    def fail(backend, kernel, *rest):
        if kernel.__name__ == TRIAL[0]:
            raise error
        return build(backend, kernel, *rest)

    with monkeypatch.context() as scope, pytest.warns(UserWarning, match="could not try the gather"):
        scope.setattr(variants, "build", fail)
        assert set(mirror(1024)) == {"slice_v3_kernel"}
    if not asked_again:
        assert set(mirror(1025)) == {"slice_v3_kernel"}
        gather_trial._refused.clear()  # as in a new process
    assert mirror(1026) == [*TRIAL, "shuffle_kernel"]


def test_an_earlier_releases_inexact_may_be_a_trial_that_never_ran():
    mirror(1024)
    (file,) = winners.files()
    for version, launches in ((2, [*TRIAL, "shuffle_kernel"]), (3, ["slice_v3_kernel"])):
        file.write_text(json.dumps(winners.read(file) | {"version": version, "tiling": "inexact"}))
        winners._known.clear()
        assert list(dict.fromkeys(mirror(1024 + version))) == list(dict.fromkeys(launches))


@pytest.mark.loses_configs
def test_a_950_whose_compiler_rejects_a_gather_takes_the_plain_form(monkeypatch):
    build = variants.build

    def rejecting(*args, **options):
        if any(getattr(arg, "__name__", None) == "shuffle_kernel" for arg in args):
            raise TritonError("Vector Layout Analysis Failure")
        return build(*args, **options)

    monkeypatch.setattr(variants, "build", rejecting)
    monkeypatch.setattr(chips, "WITHOUT_GATHERS", set())
    with backends.forced(dataclasses.replace(backends.for_device(None), name="Ascend950PR_9579", gathers=True)):
        with pytest.warns(UserWarning, match="did not compile for Ascend950PR_9579"):
            assert mirror(8) == ["slice_v3_kernel"]
        assert mirror(9) == ["slice_v3_kernel"]
