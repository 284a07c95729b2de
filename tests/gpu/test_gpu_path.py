"""The whole GPU path in the emulator: tuning, Triton's launcher, the direct relaunch, and real models."""

import collections
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.oracles import advance_step as decoding
from tests.samples import each_call
from tilemove import launch
from tilemove.launch._runtime import winners

ROOT = Path(__file__).parents[2]

INSTALLS = """
import torch
from tests.gpu import emulator
from tilemove import launch
x, out = torch.arange(256, dtype=torch.int32), torch.zeros(256, dtype=torch.int32)
for execute in (False, True, False):
    launches = emulator.install(execute=execute)
    for _ in range(2):
        launch.roll(x, 8, out=out.zero_())
    print(torch.equal(out, x.roll(8)), [(c.instructions > 0, c.load_sectors, c.store_sectors) for c in launches])
"""


@pytest.mark.usefixtures("launches")  # for its skip
def test_install_with_and_without_execution():
    done = subprocess.run([sys.executable, "-c", INSTALLS], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["False []", f"True {[(True, 32, 32)] * 2}", "False []"], done.stderr


@pytest.fixture
def tuning(monkeypatch):
    monkeypatch.delenv("TILEMOVE_AUTOTUNE")
    monkeypatch.setattr(winners, "recall", lambda key: winners._known.get(key))
    monkeypatch.setattr(winners, "_known", {})


def test_tuning_then_tritons_launcher_then_the_direct_relaunch(tuning, launches):
    for _ in range(3):
        x = torch.randn(256, 1024)
        assert torch.equal(launch.roll(x, 8, 1), x.roll(8, 1))
    timed = [counts.instructions for counts in launches[:-3]]
    assert len(timed) == 3 and [counts.instructions for counts in launches[-3:]] == [min(timed)] * 3


@each_call
def test_a_relaunch_takes_new_tensors(launches, ours, oracle):
    for x in torch.randn(3, 8, 8)[:, :6, :6]:
        assert torch.equal(ours(x), oracle(x))
    assert len(launches) >= 3


@each_call
@pytest.mark.long
def test_the_gradients_of_offsets_past_32_bits(launches, ours, oracle):
    x = torch.empty_strided((6, 6), (2**29 + 1, 1), dtype=torch.half).requires_grad_()
    result = ours(x)
    (gradient,) = torch.autograd.grad(result, x, torch.ones_like(result))
    reference = x.detach().contiguous().requires_grad_()
    assert torch.equal(gradient, torch.autograd.grad(oracle(reference), reference, torch.ones_like(result))[0])


@pytest.mark.parametrize(("shape", "options"), [({}, {}), ({}, {"cann_cores": 5}), ({"drafts": 2}, {})])
def test_a_table_with_no_columns(launches, shape, options):
    fences = decoding.fenced(decoding.values(9, width=0, **shape), layout="stepped")
    decoding.check_step(fences, 3, check=False, **options)


def name(counts):
    return counts.kernel.removesuffix("_kernel")


def example(file, capsys):
    runpy.run_path(str(ROOT / "examples" / file), run_name="__main__")
    return capsys.readouterr().out.splitlines()


@pytest.mark.long
def test_a_swin_training_step(launches, capsys):
    *_, before, after, enabled, fused = example("swin.py", capsys)
    assert enabled.endswith("True") and fused.endswith("True")
    assert all(float(after.split()[k]) < float(before.split()[k]) for k in (-4, -2))
    # Forward and backward: each stage shifts one block there and back, and each of eight blocks has windows.
    assert collections.Counter(name(c) for c in launches) == {"roll": 16, "window_partition": 16, "window_merge": 16}
    stages = [(63, 96), (35, 192), (21, 384), (14, 768)]  # padded sides, and channels
    rolled = sum(counts.store_sectors for counts in launches if name(counts) == "roll")
    assert rolled * 32 == 4 * sum(side * side * channels * 4 for side, channels in stages)


@pytest.mark.long
@pytest.mark.parametrize(("file", "kernels"), [
    ("length_regulator.py", {"feeds_repeat", "segment_sum"}),
    ("recommender.py", {"jagged_to_padded", "padded_to_jagged"}),
])
def test_the_other_models(launches, capsys, file, kernels):
    assert all(line.endswith("True") for line in example(file, capsys)[-2:])
    assert kernels <= set(map(name, launches))
