"""PyTorch's own samples and error inputs for the operators that ours stand in for."""

import pytest
import torch

from tests.support import assert_same_bits, device, on_both_paths, opinfos
from tilemove import launch

pytestmark = on_both_paths
OPS = {op.name: op for op in opinfos("roll", "repeat_interleave")}
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool], ids=str)


def repeat_interleave(x, repeats, dim=None, output_size=None):
    """`torch.repeat_interleave` in terms of `feeds_repeat`."""
    rows = x.reshape(-1) if dim is None else x.movedim(dim, 0)
    counts = torch.as_tensor(repeats, device=x.device)
    counts = counts.reshape(1).expand(len(rows)) if counts.numel() == 1 else counts
    return launch.feeds_repeat(rows, counts, output_size, check=True).movedim(0, dim or 0)


OURS = {"roll": launch.roll, "repeat_interleave": repeat_interleave}


@each_dtype
@pytest.mark.parametrize("name", OURS)
def test_samples(name, dtype):
    samples = list(OPS[name].reference_inputs(device(), dtype))
    assert len(samples) >= 4
    for sample in samples:
        for x in (sample.input, sample.noncontiguous().input):
            assert_same_bits(OURS[name](x, *sample.args, **sample.kwargs), OPS[name](x, *sample.args, **sample.kwargs))


def test_error_inputs():
    """torch lists some for roll, and so far none for repeat_interleave."""
    errors = [(name, e) for name, op in OPS.items() if op.error_inputs_func for e in op.error_inputs(device())]
    assert len(errors) >= 3
    for name, error in errors:
        sample = error.sample_input
        with pytest.raises(IndexError if error.error_type is IndexError else ValueError):
            OURS[name](sample.input, *sample.args, **sample.kwargs)
