"""`launch.enable()` on PyTorch's own samples and error inputs."""

import pytest
import torch

from tests.pytorch.test_enable import check_beside_torch, ran  # noqa: F401
from tests.support import device, opinfos
from tilemove import launch

OPS = opinfos("roll", "flip", "fliplr", "flipud", "rot90", "fft.fftshift", "fft.ifftshift")


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bool], ids=str)
def test_opinfo_samples(ran, op, dtype):  # noqa: F811
    for sample in op.reference_inputs(device(), dtype):
        for x in (sample.input, sample.noncontiguous().input):
            check_beside_torch(op, x, *sample.args, **sample.kwargs)
    assert ran


def test_opinfo_error_inputs(ran):  # noqa: F811
    errors = [(op, error) for op in OPS if op.error_inputs_func for error in op.error_inputs(device())]
    assert len(errors) >= 5
    for op, error in errors:
        with launch.enable(), pytest.raises(error.error_type, match=error.error_regex):
            op(error.sample_input.input, *error.sample_input.args, **error.sample_input.kwargs)
