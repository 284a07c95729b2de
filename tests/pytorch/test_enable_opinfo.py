"""`launch.enable` on PyTorch's own samples and error inputs."""

# ruff: noqa: F811

import pytest
import torch

from tests.enabling import check_beside_torch, ran  # noqa: F401
from tests.support import device, opinfos
from tilemove import launch

OPS = opinfos("roll", "flip", "fliplr", "flipud", "rot90", "fft.fftshift", "fft.ifftshift")
COPIES = opinfos("clone", "contiguous", "cat", "stack", "hstack", "constant_pad_nd")
COPIES += [op for op in opinfos("nn.functional.pad") if op.variant_test_name == "constant"]


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bool], ids=str)
def test_opinfo_samples(ran, op, dtype):
    for sample in op.reference_inputs(device(), dtype):
        for x in (sample.input, sample.noncontiguous().input):
            check_beside_torch(op, x, *sample.args, **sample.kwargs)
    assert ran


@pytest.mark.parametrize("op", COPIES, ids=lambda op: op.name)
def test_opinfo_samples_of_copies_joins_and_pads(ran, op):
    for sample in op.reference_inputs(device(), torch.bfloat16):
        for x in (sample.input, sample.noncontiguous().input):
            check_beside_torch(op, x, *sample.args, **sample.kwargs)
    assert ran


@pytest.mark.parametrize("op", opinfos("slice", "select"), ids=lambda op: op.name)
def test_opinfo_samples_gradients(ran, op):
    """Torch has no samples of `slice_backward` and `select_backward` themselves."""
    for sample in op.reference_inputs(device(), torch.float32, requires_grad=True):
        y = op(sample.input, *sample.args, **sample.kwargs)
        found = check_beside_torch(
            lambda *args: torch.autograd.grad(*args, retain_graph=True)[0], y, sample.input, torch.randn_like(y)
        )
        assert [row[:2] for row in found] == [(f"{op.name}_backward", "tilemove" if y.numel() and y.ndim else "torch")]
    assert ran


def test_opinfo_error_inputs(ran):
    errors = [(op, error) for op in OPS + COPIES if op.error_inputs_func for error in op.error_inputs(str(device()))]
    errors = [(op, error) for op, error in errors if "out" not in error.sample_input.kwargs]  # those never reach us
    assert {op.name for op, _ in errors} >= {"roll", "cat", "hstack"}
    for op, error in errors:
        with launch.enable("all"), pytest.raises(error.error_type, match=error.error_regex):
            op(error.sample_input.input, *error.sample_input.args, **error.sample_input.kwargs)
