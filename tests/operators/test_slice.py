import functools
import itertools

import pytest
import torch

from tests import oracles
from tests.support import DTYPES, LAYOUTS, check_move, each_target, each_tiling, tensor
from tilemove import launch
from tilemove.triton_kernels.common import strided_copy


def check(name, shape, args, *more, **options):
    def call(function, x, **out):
        return function(x, *args, **out)

    ours, oracle = (functools.partial(call, getattr(module, name)) for module in (launch, oracles))
    check_move(ours, oracle, shape, *more, **options)


@each_tiling(strided_copy)
@pytest.mark.parametrize(("name", "shape", "args", "dtype"), [
    ("slice_v3", (70, 3, 192), ((0, 0, 128), (-1, -1, 64)), torch.bfloat16),
    ("slice_v3", (5, 40, 256), ((0, 3, 19), (-1, 35, 224)), torch.uint8),
    ("strided_slice", (150, 64), ([1], [64], [1], [2]), torch.float16),
    ("strided_slice", (41, 224), ([-1, 39], [-225, 2], [1, 0], [-1, -2]), torch.float16),
])
def test_every_tiling(tiling, name, shape, args, dtype):
    check(name, shape, args, dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check("strided_slice", (5, 9), ([4, 8], [0, 0], None, [-1, -3]), dtype, out_layout=None)


@each_target(strided_copy)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_unequal_axes_in_every_layout(tiling, layout):
    args = (1, 2, 0, 3), (2, 3, -1, 4)
    check("slice_v3", (3, 6, 5, 8), args, layout=layout)
    check("slice_v3", (3, 6, 5, 8), args, out_layout=layout)


def test_clamps_exactly_as_python_does():
    values = list(range(4))
    x, bounds = tensor(values), [-(10**20), -5, -4, -1, 0, 2, 4, 10**20]
    for start, end, step in itertools.product(bounds, bounds, [-(10**20), -2, -1, 1, 3]):
        assert launch.strided_slice(x, start, end, 0, step).tolist() == values[start:end:step]


@pytest.mark.parametrize(("name", "shape", "args"), [
    ("slice_v3", (), ((), ())),
    ("slice_v3", (3, 4), ((3, 0), (0, -1))),
    ("slice_v3", (3, 4), ((3, 4), (-1, -1))),
    ("slice_v3", (3, 4), ((2, 3), (1, 1))),
    ("strided_slice", (), ((), ())),
    ("strided_slice", (3, 4), ([1], [3])),
    ("strided_slice", (3, 0), ([-1], [-9], [-1], [-1])),
    ("strided_slice", (3,) * 8, ([2] * 8, [-9] * 8, None, [-2] * 8)),
])
def test_edges(name, shape, args):
    check(name, shape, args, out_layout=None)


def test_a_whole_slice_is_still_a_copy():
    x = tensor([1, 2, 3])
    launch.slice_v3(x, 0, -1).zero_()
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("name", "args", "error", "message"), [
    ("slice_v3", ([0], [1, 1]), ValueError, "begin must hold one integer for each of x's 2 axes"),
    ("slice_v3", ([0, 0], [1]), ValueError, "size must hold"),
    ("slice_v3", ([-1, 0], [1, 1]), ValueError, r"begin\[0\] is -1, but must be in \[0, 2\]"),
    ("slice_v3", ([0, 4], [1, 0]), ValueError, r"begin\[1\] is 4"),
    ("slice_v3", ([0, 0], [-2, 1]), ValueError, r"size\[0\] is -2"),
    ("slice_v3", ([0, 2], [1, 2]), ValueError, r"size\[1\] is 2, but must be -1 or in \[0, 1\]"),
    ("slice_v3", ([0, 0.0], [1, 1]), TypeError, "begin must be an integer"),
    ("strided_slice", ([0], [1, 1]), ValueError, "ends .* must be as long as starts"),
    ("strided_slice", ([0] * 3, [1] * 3), ValueError, "more entries than x has axes"),
    ("strided_slice", ([0], [1], [0], [0]), ValueError, "steps .* holds 0"),
    ("strided_slice", ([0, 0], [1, 1], [1, -1]), ValueError, "names an axis twice"),
    ("strided_slice", ([0], [1], [2]), IndexError, "axes holds 2"),
])
def test_refusals(name, args, error, message):
    with pytest.raises(error, match=message):
        getattr(launch, name)(tensor([[1, 2, 3], [4, 5, 6]]), *args)
