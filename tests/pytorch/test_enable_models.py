"""Whole models from `transformers`, unchanged, under `launch.enable("all")`."""

# ruff: noqa: F811

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader

from tests.commands import python
from tests.enabling import assert_alike, ran, rows  # noqa: F401
from tests.support import EXTRA, HOME, LONG, device
from tilemove import launch
from tilemove.launch._runtime import backends
from tilemove.launch._runtime.eager_op import EagerOp

pytest.importorskip("transformers")
from examples.unchanged_models import llama, on_device, swin, training_step, vit

INTERPRETING = HOME.type == "cpu" and backends.for_device(HOME).interpret
pytestmark = [LONG, pytest.mark.skipif(not INTERPRETING, reason="only the interpreter takes calls of any size")]
each_model = pytest.mark.parametrize("build", [llama, vit, swin], ids=lambda build: build.__name__)


class Moved(TorchDispatchMode):
    """Counts the bytes that the operators which `enable` names give."""

    NAMED = ("roll", "flip", "clone", "cat", "stack", "constant_pad_nd", "slice_backward", "select_backward")
    nbytes = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        self.nbytes += result.nbytes if op._opname in self.NAMED else 0
        return result


@pytest.fixture
def check(ran, monkeypatch):
    """Compares a step under `enable` with one without. Its bytes are counted apart from the summary's."""
    written, run = [], EagerOp.run

    def counted(function, args):
        written.append((result := run(function, args)).nbytes)
        return result

    def compare(step, moved_bytes=None):
        want = step()
        if moved_bytes is None:
            with Moved() as moved:
                step()
            moved_bytes = moved.nbytes
        with launch.enable("all") as enabled:
            got = step()
        for ours, torchs in zip(got, want, strict=True):
            assert_alike(ours, torchs)
        assert len(ran) >= len(written) > 0
        assert sum(written) == sum(row[3] for row in rows(enabled) if row[1] == "tilemove")
        # A dispatch mode misses the copies that other operators make inside, and the summary has them.
        assert sum(written) >= 0.9 * max(moved_bytes, sum(row[3] for row in rows(enabled))), enabled.summary()

    monkeypatch.setattr(EagerOp, "run", counted)
    return compare


@each_model
@pytest.mark.parametrize("checkpointing", [False, True], ids=["plain", "checkpointed"])
def test_a_training_step(check, build, checkpointing):
    model, inputs = on_device(build, 2, device())
    if checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    check(lambda: training_step(model, inputs))


@each_model
def test_inference_mode(check, build):
    model, inputs = on_device(build, 2, device())
    with torch.no_grad(), Moved() as moved:  # in inference mode it would see `reshape`, and not the `clone` in it
        model.eval()(**inputs)
    with torch.inference_mode():
        check(lambda: [model(**inputs).logits], moved.nbytes)


@each_model
def test_a_compiled_step(check, build):
    """This backend runs ATen's operators. The first step compiles while they are enabled."""
    model, inputs = on_device(build, 2, device())
    compiled = torch.compile(model, backend="aot_eager")
    with launch.enable("all"), backends.forced(backends.TORCH):
        training_step(compiled, inputs)
    check(lambda: training_step(compiled, inputs), 0)


@EXTRA
def test_inductors_step_is_unaffected(ran):
    model, inputs = on_device(vit, 2, device())
    compiled = torch.compile(model)
    with launch.enable("all"):
        got = training_step(compiled, inputs)
    for ours, torchs in zip(got, training_step(compiled, inputs), strict=True):
        assert_alike(ours, torchs)


def collate(images):
    """In a worker. Gives a batch, and the summary of making it."""
    with launch.enable("all") as enabled:
        batch = torch.nn.functional.pad(torch.stack(images).movedim(-1, 1).contiguous(), (4, 4, 4, 4))
    return batch, {row[1] for row in rows(enabled)}


def test_dataloader_workers(ran):
    images = list(torch.randn(4, 40, 40, 3))
    wanted = [torch.nn.functional.pad(part.movedim(-1, 1), (4, 4, 4, 4)) for part in torch.stack(images).split(2)]
    with launch.enable("all"):
        images[0].mT.contiguous()  # so the workers inherit kernels that have run
        batches = list(DataLoader(images, 2, num_workers=2, collate_fn=collate, multiprocessing_context="fork"))
        assert torch.equal(next(iter(DataLoader(images, 4, num_workers=1))), torch.stack(images))
    for (batch, runners), want in zip(batches, wanted, strict=True):
        assert torch.equal(batch, want) and runners == {"tilemove"}


def test_the_example_prints_its_summaries():
    done = python("from examples.unchanged_models import main; main()", TRITON_INTERPRET="1")
    assert done.stdout.count("tilemove wrote") == 3, done.stderr
    assert done.stdout.endswith("identical outputs, gradients and strides: True\n")
