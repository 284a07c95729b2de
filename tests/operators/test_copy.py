import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.copy import FORMATS, copy
from tests.strategies import check_anywhere, shapes
from tests.support import (
    DTYPES,
    LAYOUTS,
    Fenced,
    Passing,
    assert_same_bits,
    check_move,
    each_target,
    half,
    on_both_paths,
    whole_numbers,
)
from tilemove import launch

pytestmark = on_both_paths


def of_view(view):
    return lambda x, **out: launch.copy(view(x), **out), lambda x: copy(view(x))


@each_target
@pytest.mark.parametrize(("shape", "view", "dtype"), [
    ((2, 37, 3, 32), lambda x: x.transpose(1, 2), torch.bfloat16),
    ((2, 9, 40), lambda x: x[:, :, None].expand(2, 9, 4, 40), torch.half),
    ((70, 130), torch.t, torch.float8_e4m3fn),
    ((2, 3, 9, 30), lambda x: x.permute(0, 2, 3, 1), torch.uint8),
    ((3, 2, 2, 5, 24), lambda x: x.permute(0, 3, 1, 4, 2), torch.float32),
    ((200,), lambda x: x.unfold(0, 16, 5), torch.int64),
], ids=["heads", "repeat_kv", "transpose", "channels-last", "pixel shuffle", "overlapping frames"])
def test_views(tiling, shape, view, dtype):
    check_move(*of_view(view), shape, dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check_move(launch.copy, copy, (5, 9), dtype, "transposed", None)


@pytest.mark.parametrize("layout", [*LAYOUTS, "expanded"])
def test_strides_are_those_of_clone(layout):
    for shape, memory_format in itertools.product([(2, 3, 4, 5), (2, 1, 4, 1), (2, 3, 1, 2, 2), (0, 2, 1, 3)], FORMATS):
        if len(shape) == {torch.channels_last: 4, torch.channels_last_3d: 5}.get(memory_format, len(shape)):
            strides = ([0, 1, 3, 0, 0][:len(shape)], 0) if layout == "expanded" else layout
            x = Fenced(shape, torch.float32, strides, random=True).tensor
            on_cpu = torch.empty_strided(x.shape, x.stride())  # an NPU's own `clone` drops the format
            want, strides = copy(x, memory_format), copy(on_cpu, memory_format).stride()
            for given_x in (x, x.detach().requires_grad_()):
                got = launch.copy(given_x, memory_format=memory_format)
                assert_same_bits(got, want)
                assert got.stride() == strides and got._base is None
                assert not x.numel() or got.data_ptr() != x.data_ptr()


def test_a_format_under_vmap_is_each_samples():
    x = whole_numbers(2, 3, 4, 5, 6)
    got = torch.vmap(lambda sample: launch.copy(sample, memory_format=torch.channels_last), 1)(x)
    assert torch.equal(got, x.transpose(0, 1)) and got[0].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("route", [torch.no_grad, Passing])
@pytest.mark.parametrize(("keywords", "error", "message"), [
    ({"memory_format": torch.channels_last_3d}, ValueError, "channels_last_3d, which needs 5 axes, but x has 4"),
    ({"memory_format": "channels_last"}, TypeError, "memory_format must be one of torch's"),
    ({"memory_format": torch.preserve_format, "out": half(1, 2, 3, 4)}, ValueError, "out's strides give the layout"),
])
def test_refusals(route, keywords, error, message):
    with route(), pytest.raises(error, match=message):
        launch.copy(whole_numbers(1, 2, 3, 4), **keywords)


@given(st.data(), shapes())
def test_random_copies(data, shape):
    check_anywhere(data, launch.copy, copy, shape)
