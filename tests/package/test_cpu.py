"""CPU tensors as a user has them: with nothing forced, and whatever Triton is or is not installed."""


import pytest
import torch

from tests.commands import python
from tests.samples import CALLS
from tests.support import ASCEND_TRITON
from tilemove import launch
from tilemove.launch._runtime import backends, installation

HIDE_TRITON = "import sys; sys.modules['triton'] = None\n"


def test_beside_an_accelerator(monkeypatch):
    monkeypatch.setattr(backends, "default_device", lambda: torch.device("cuda", 0))
    assert backends._detect.__wrapped__(torch.device("cpu")) is backends.TORCH


def test_a_default_device_does_not_reach_the_torch_forms():
    x = torch.randn(6, 6)
    want = [oracle(x) for _, oracle in CALLS.values()]
    with backends.forced(None), torch.device("meta"):
        got = [ours(x) for ours, _ in CALLS.values()]
    assert all(map(torch.equal, got, want))


def roll_a_batch(samples):
    return launch.roll(torch.stack(samples), 1, 1), backends.for_device(torch.device("cpu")).name


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_in_a_dataloader_worker(start):
    data = torch.arange(24).view(4, 6)
    with backends.forced(None):
        batches = list(torch.utils.data.DataLoader(
            data, 2, num_workers=1, collate_fn=roll_a_batch, multiprocessing_context=start
        ))
    assert torch.equal(torch.cat([batch for batch, _ in batches]), data.roll(1, 1))
    assert {name for _, name in batches} == {backends.TORCH.name}


LEAVES_NO_TRACE = """
import os, sys, torch
def state():
    return dict(os.environ), [dict(vars(owner)) for owner in (torch.Tensor, torch.nn.functional)]
before = state()
from tilemove import launch
print(launch.feeds_repeat(torch.tensor([7, 8]), torch.tensor([2, 1])).tolist())
print(state() == before, "tilemove.launch._runtime.first_call" in sys.modules)
"""


@pytest.mark.parametrize("prelude", ["", HIDE_TRITON], ids=["with Triton", "without"])
def test_a_call_runs_no_kernel_and_leaves_no_trace(prelude):
    done = python(prelude + LEAVES_NO_TRACE, TRITON_INTERPRET="0")
    assert done.stdout.splitlines() == ["[7, 7, 8]", "True False"], done.stderr


INTERPRETED = """
import torch
from tests.samples import CALLS
from tilemove.launch._runtime import backends
x = torch.randn(6, 6)
print(all(torch.equal(ours(x), oracle(x)) for ours, oracle in CALLS.values()), backends.for_device(x.device).name)
"""


def test_triton_interpret_runs_the_kernels():
    done = python(INTERPRETED, TRITON_INTERPRET="1")
    if ASCEND_TRITON:
        assert "Triton-Ascend's interpreter writes out of bounds" in done.stderr
    elif "runs no loop under NumPy" in done.stderr:
        assert installation.version("triton").startswith("3.6") and done.stdout == "True plain torch\n"
    else:
        assert done.stdout == "True Triton interpreter\n", done.stderr


@pytest.mark.skipif(ASCEND_TRITON, reason="Triton-Ascend's interpreter is refused in any case")
def test_triton_interpret_set_too_late(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.warns(UserWarning, match="must be set before Triton is imported"):
        assert backends._detect.__wrapped__(torch.device("cpu")) is backends.TORCH
    with pytest.raises(ValueError, match="must be set before Triton is imported"):
        backends._detect.__wrapped__(torch.device("cuda", 0))


def test_with_no_triton_the_demo_uses_the_torch_forms_and_the_sweep_says_why_it_cannot():
    script = "from tilemove.perf._cli import main; print(main(['demo']), main(['sweep', '--quick']))"
    done = python(HIDE_TRITON + script)
    heading, *lines, codes = done.stdout.splitlines()
    assert heading.startswith("backend: plain torch") and "Triton is not installed" in heading and "pip inst" in heading
    assert lines and all(line.endswith("identical to torch") for line in lines) and codes == "0 2"
    assert done.stderr.startswith("tilemove sweep: Triton is not installed")


IMPORTS_AGAIN = """
import sys, torch
for _ in range(3):
    for name in [name for name in sys.modules if name.partition(".")[0] == "tilemove"]:
        del sys.modules[name]
    from tilemove import launch
    x = torch.arange(3.0, requires_grad=True)
    with launch.enable():
        launch.roll(x, 1).backward(x.detach().flip(0))
    print(x.grad.tolist())
"""


def test_importing_again():
    done = python(IMPORTS_AGAIN)
    assert (done.stdout.splitlines(), done.stderr) == (["[1.0, 0.0, 2.0]"] * 3, "")


IMPORTS_AFTER_TRACING = """
import sys, torch
from torch._dispatch.python import enable_python_dispatcher  # as torch.compile does
for names in ("clone", "roll"):
    for name in [name for name in sys.modules if name.partition(".")[0] == "tilemove"]:
        del sys.modules[name]
    from tilemove import launch
    with launch.enable(names), enable_python_dispatcher():
        print(torch.arange(3).clone().tolist())
"""


def test_importing_again_leaves_torch_no_pointer_to_a_removed_kernel():
    done = python(IMPORTS_AFTER_TRACING, TRITON_INTERPRET="1")
    assert (done.returncode, done.stdout.splitlines()) == (0, ["[0, 1, 2]"] * 2), done.stderr


@pytest.mark.skipif(ASCEND_TRITON, reason="Triton-Ascend has no NVIDIA backend to compile for")
def test_interrupted_and_concurrent_calls_leave_triton_able_to_compile(tmp_path):
    done = python("from tests.package import users_kernel; users_kernel.main()", TRITON_CACHE_DIR=str(tmp_path))
    assert done.stdout == "compiled\n", done.stderr
