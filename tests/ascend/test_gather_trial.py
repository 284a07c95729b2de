"""The forms that gather wait for a trial on the device."""

import dataclasses

import pytest
import torch

from tests.ascend import emulator
from tilemove import launch
from tilemove.launch._runtime import backends, first_call, winners

TRIAL = ["reverse_by_picking"] * 3


@pytest.fixture(autouse=True)
def untried_device(monkeypatch, tmp_path):
    monkeypatch.delenv("TILEMOVE_AUTOTUNE")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(winners, "_known", {})
    with backends.forced(dataclasses.replace(backends.for_device(None), picks=None)):
        yield


def mirror(rows):
    """The names of the kernels that run."""
    x = torch.randn(rows, 256)
    with emulator.recording() as runs:
        assert torch.equal(launch.strided_slice(x, -1, -257, 1, -1), x.flip(1))
    return [run.launched.name for run in runs]


def test_a_large_call_runs_the_trial_once_and_its_verdict_outlives_the_process():
    assert mirror(8) == ["strided_slice"]
    assert mirror(1024) == [*TRIAL, "picked_copy"]
    winners._known.clear()
    assert mirror(9) == mirror(1025) == ["picked_copy"]


def test_with_tuning_off_there_is_no_trial(monkeypatch):
    monkeypatch.setenv("TILEMOVE_AUTOTUNE", "0")
    assert mirror(1024) == ["strided_slice"]


def test_a_device_that_quiets_nans_keeps_the_plain_forms(monkeypatch):
    def quiet_nans(run):
        if run.launched.name == TRIAL[0] and (words := run.launched.args["y_ptr"]).dtype == torch.int32:
            words[words.view(torch.float32).isnan()] |= 1 << 22

    monkeypatch.setattr(emulator, "observers", [quiet_nans])
    assert set(mirror(1024)) == {TRIAL[0], "strided_slice"} and set(mirror(1025)) == {"strided_slice"}


def test_so_does_one_whose_compiler_refuses_the_gather(monkeypatch):
    run = first_call.run

    def refuse(backend, kernel, *rest):
        if getattr(kernel, "__name__", "") == TRIAL[0]:
            raise RuntimeError("unsupported operation")
        return run(backend, kernel, *rest)

    monkeypatch.setattr(first_call, "run", refuse)
    with pytest.warns(UserWarning, match="cannot gather"):
        assert set(mirror(1024)) == {"strided_slice"}
