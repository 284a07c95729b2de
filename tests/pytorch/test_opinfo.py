"""PyTorch's own samples and error inputs for the operators that ours stand in for."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.support import assert_same_bits, device, on_both_paths, opinfos
from tilemove import launch

pytestmark = on_both_paths
NAMES = "roll", "repeat_interleave", "clone", "cat", "stack", "split_with_sizes", "split", "constant_pad_nd"
OPS = {op.name: op for op in opinfos(*NAMES)}
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool], ids=str)


def repeat_interleave(x, repeats, dim=None, output_size=None):
    """`torch.repeat_interleave` in terms of `feeds_repeat`."""
    rows = x.reshape(-1) if dim is None else x.movedim(dim, 0)
    counts = torch.as_tensor(repeats, device=x.device)
    counts = counts.reshape(1).expand(len(rows)) if counts.numel() == 1 else counts
    return launch.feeds_repeat(rows, counts, output_size, check=True).movedim(0, dim or 0)


OURS = {
    "roll": launch.roll, "repeat_interleave": repeat_interleave, "cat": launch.cat, "stack": launch.stack,
    "clone": lambda x, memory_format=torch.preserve_format: launch.copy(x, memory_format=memory_format),
    "split": launch.split, "split_with_sizes": launch.split,
    "constant_pad_nd": lambda x, widths, fill=0: launch.pad(x, widths, fill=fill),
}


@each_dtype
@pytest.mark.parametrize("name", OURS)
def test_samples(name, dtype):
    samples = list(OPS[name].reference_inputs(device(), dtype))
    assert len(samples) >= 2
    for sample in samples:
        for x in (sample.input, sample.noncontiguous().input):
            if len({(tensor.dtype, tensor.ndim) for tensor in tree_leaves(x)}) > 1:  # torch promotes, or skips an empty
                with pytest.raises((TypeError, ValueError), match=r"nothing is promoted|same rank"):
                    OURS[name](x, *sample.args, **sample.kwargs)
                continue
            got, want = (tree_leaves(op(x, *sample.args, **sample.kwargs)) for op in (OURS[name], OPS[name]))
            for ours, torchs in zip(got, want, strict=True):
                assert_same_bits(ours, torchs)
            if name == "clone":  # torch_npu's own drops formats, so the strides to have are a CPU's
                on_a_cpu = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)
                assert got[0].stride() == on_a_cpu.clone(*sample.args, **sample.kwargs).stride()


def test_error_inputs():
    """torch lists some for roll and cat, and so far none for the others."""
    listing = {name: op for name, op in OPS.items() if op.error_inputs_func}
    errors = [(name, error) for name, op in listing.items() for error in op.error_inputs(str(device()))]
    assert len(errors) >= 10
    for name, error in errors:
        sample = error.sample_input
        with pytest.raises(IndexError if error.error_type is IndexError else (ValueError, TypeError)):
            OURS[name](sample.input, *sample.args, **sample.kwargs)
