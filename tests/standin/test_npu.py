"""What differs on an NPU: the layouts of results, and how a kernel's report of a bad value reaches the caller."""

# ruff: noqa: F811

import sys
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import pad

from tests.enabling import check_beside_torch, ran  # noqa: F401
from tests.support import tensor, whole_numbers
from tilemove import launch
from tilemove.launch._runtime import reports

pytestmark = pytest.mark.skipif("tests.standin.plugin" not in sys.modules, reason="needs -p tests.standin.plugin")
CONTIGUOUS, CHANNELS_LAST = (60, 20, 5, 1), (60, 1, 15, 3)


def image():
    return whole_numbers(2, 4, 5, 3).permute(0, 3, 1, 2)


def test_the_stand_in_lays_results_out_as_torch_npu_does():
    x = image()
    with pytest.raises(RuntimeError, match="Only c10::MemoryFormat::Contiguous"):
        torch.empty(x.shape, device="npu", memory_format=torch.channels_last)
    assert x.stride() == x.clone().stride() == x.new_empty_strided(x.shape, CHANNELS_LAST).stride() == CHANNELS_LAST
    for y in (
        torch.empty_like(x), torch.empty_like(x, memory_format=torch.channels_last), x.flip(0), x.roll(1, 0),
        x.clone(memory_format=torch.channels_last), torch.cat(x.split(1)), torch.stack(x.unbind()), pad(x, (1, -1)),
    ):
        assert y.stride() == CONTIGUOUS


@pytest.mark.parametrize("memory_format", [torch.channels_last, torch.channels_last_3d, torch.preserve_format], ids=str)
@pytest.mark.parametrize("needs_gradient", [False, True], ids=["direct", "dispatched"])
def test_copy_keeps_its_memory_format(memory_format, needs_gradient):
    for x in (image(), image().contiguous(), image()[:, :, ::2]):
        x = (x[..., None] if memory_format is torch.channels_last_3d else x).requires_grad_(needs_gradient)
        got = launch.copy(x, memory_format=memory_format)
        on_a_cpu = torch.empty_strided(x.shape, x.stride()).copy_(x)
        want = on_a_cpu.clone(memory_format=memory_format)
        assert got.stride() == want.stride() and torch.equal(got.cpu(), want)


def test_an_enabled_flip_is_contiguous(ran):
    x = tensor([[1, 2, 3], [4, 5, 6]])
    with launch.enable():
        assert x.T.flip(0).view(-1).tolist() == [3, 6, 2, 5, 1, 4]
    assert len(ran) == 1


@pytest.mark.parametrize("call", [
    lambda x: torch.cat([x, x], 1), lambda x: torch.stack([x, x]), lambda x: pad(x, (1, 2)), lambda x: pad(x, (0, -1)),
    torch.clone, lambda x: x[:, :, ::2].clone(), lambda x: x.clone(memory_format=torch.channels_last),
], ids=["cat", "stack", "pad", "crop", "clone", "clone with gaps", "clone in a format"])
def test_enabled_operators_take_channels_last_tensors(ran, call):
    assert [row[1] for row in check_beside_torch(call, image())] == ["tilemove"]


@pytest.fixture
def npu(monkeypatch):
    """The device's state, and how often the host has waited for it or has started a copy. Every call may poll."""
    state = SimpleNamespace(capturing=False, has_arrived=True, waits=0, copies=0)

    def count(name):
        return lambda *args: setattr(state, name, getattr(state, name) + 1)

    monkeypatch.setattr(reports, "SECONDS_BETWEEN_POLLS", 0)
    monkeypatch.setattr(torch.npu, "is_current_stream_capturing", lambda: state.capturing)
    monkeypatch.setattr(torch.npu, "synchronize", count("waits"))
    monkeypatch.setattr(torch.npu.Event, "record", count("copies"))
    monkeypatch.setattr(torch.npu.Event, "query", lambda event: state.has_arrived)
    for kept in reports._by_device.values():
        monkeypatch.setattr(kept, "_due", 0.0)
    return state


BEYOND = "gather_rows: index names a row beyond x.*check=True"


def gather(index, **options):
    return launch.gather_rows(tensor([7, 8]), tensor([index]), **options).tolist()


def later_calls():
    """Of another operator. The first may find a copy from before the fault, and a later one reads the next copy."""
    for _ in range(3):
        launch.roll(tensor([1, 2]), 1)


def test_a_later_call_raises_once_and_nothing_waits(npu):
    assert gather(2) == [0]
    with pytest.raises(ValueError, match=BEYOND):
        later_calls()
    later_calls()
    assert gather(1) == [8] and npu.waits == 0


def test_a_copy_that_has_not_arrived_is_neither_read_nor_started_again(npu):
    gather(2), launch.roll(tensor([1, 2]), 1)
    npu.has_arrived, copies = False, npu.copies
    later_calls()
    assert (npu.copies, npu.waits) == (copies, 0)
    npu.has_arrived = True
    with pytest.raises(ValueError, match=BEYOND):
        later_calls()


def test_a_capture_copies_nothing_and_raises_nothing(npu):
    gather(2), launch.roll(tensor([1, 2]), 1)
    npu.capturing, copies = True, npu.copies
    gather(2), later_calls()
    assert (npu.copies, npu.waits) == (copies, 0)
    npu.capturing = False
    with pytest.raises(ValueError, match=BEYOND):
        later_calls()


def test_synchronize_waits_and_raises_once(npu):
    gather(2)
    with pytest.raises(ValueError, match=BEYOND):
        launch.synchronize()
    assert npu.waits
    launch.synchronize(), later_calls()


def test_a_compiled_call_reports_too(npu):
    compiled = torch.compile(launch.gather_rows, backend="aot_eager", fullgraph=True)
    compiled(tensor([7, 8]), tensor([2]))
    with pytest.raises(ValueError, match=BEYOND):
        later_calls()


def test_other_settings_of_check_leave_nothing_pending(npu):
    assert gather(2, check=False) == [0]
    with pytest.raises(ValueError, match="index"):
        gather(2, check=True)
    later_calls(), launch.synchronize()
