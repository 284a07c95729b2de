"""Finding the backend, against stand-ins for the devices and packages that are not here."""

import contextlib
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
import triton

from tilemove import launch
from tilemove.launch._runtime import backends

detect = backends._detect.__wrapped__
NPU = SimpleNamespace(type="npu", index=1)


@pytest.fixture
def npu(monkeypatch):
    entered = []

    @contextlib.contextmanager
    def device(index):
        entered.append(index)
        yield

    api = SimpleNamespace(
        device=device, get_device_name=lambda index: "Ascend910B2", is_available=lambda: True, current_device=lambda: 0
    )
    properties = SimpleNamespace(get_device_properties=lambda index: {"num_aicore": 24, "num_vectorcore": 48})
    monkeypatch.setattr(torch, "get_device_module", {"npu": api}.get)
    monkeypatch.setattr(triton.runtime, "driver", SimpleNamespace(active=SimpleNamespace(utils=properties)))
    monkeypatch.setattr(triton.backends, "backends", {"ascend": None})
    monkeypatch.setattr(backends, "_npu_format_getter", lambda: lambda tensor: 2)
    return entered


def test_an_npu_gets_one_program_for_each_vector_core(npu):
    backend = detect(NPU)
    assert (backend.kernels, backend.name, backend.cores, backend.index, npu) == ("ascend", "Ascend910B2", 48, 1, [1])


@pytest.mark.parametrize(("chip", "known"), [
    ("Ascend910B4-1", True), ("Ascend910_9382", True), ("Ascend310P3", False), ("Ascend950PR_9579", True),
    ("Ascend910B", False),
])
def test_other_ascend_chips_get_a_warning(npu, recwarn, chip, known):
    torch.get_device_module("npu").get_device_name = lambda index: chip
    assert detect(NPU).name == chip
    assert [f"not {chip}" in str(warning.message) for warning in recwarn] == [True] * (not known)


@pytest.mark.parametrize("code", [3, 4, 29])
def test_private_npu_formats_are_refused_on_every_call(npu, monkeypatch, code):
    formats, bindings = [2], []
    monkeypatch.setattr(backends, "_npu_format_getter", lambda: bindings.append(1) or (lambda tensor: formats[-1]))
    monkeypatch.setattr("tilemove.launch._runtime.first_call.plan_launch", lambda *args: True)
    torch.get_device_module("npu").is_current_stream_capturing = lambda: False
    x = torch.ones(16, 16)
    with backends.forced(detect(NPU)):
        launch.roll(x, 1)
        formats.append(code)
        with pytest.raises(ValueError, match=f"private NPU format {code}.*npu_format_cast"):
            launch.roll(x, 1)
    assert len(bindings) == 1


def test_an_npu_with_the_wrong_triton(monkeypatch):
    monkeypatch.setattr(triton.backends, "backends", {"nvidia": None})
    with pytest.raises(ValueError, match=r"has no Ascend backend.*pip install triton-ascend=="):
        detect(NPU)


def test_other_devices():
    with pytest.raises(ValueError, match="tensors on mps are not supported"):
        detect(torch.device("mps"))


REPLACED_AUTOTUNE = """
import triton
triton.autotune = triton.runtime.autotune = None  # importing triton.backends.ascend.runtime puts its own tuner here
from tilemove.triton_kernels.ascend.roll import roll_kernel
print(type(roll_kernel) is triton.runtime.autotuner.Autotuner)
"""


def test_the_kernels_keep_tritons_tuner_when_triton_ascend_replaces_it():
    done = subprocess.run([sys.executable, "-c", REPLACED_AUTOTUNE], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr
