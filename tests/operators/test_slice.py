import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.slice import call, check
from tests.strategies import check_anywhere, shapes
from tests.support import (
    DTYPES,
    LAYOUTS,
    PATHS,
    check_gradient,
    each_target,
    each_tiling,
    no_new_plans,
    on_both_paths,
    on_tilings,
    tensor,
    whole_numbers,
)
from tilemove import launch

pytestmark = on_both_paths


@each_tiling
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


@each_target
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


@each_tiling
@pytest.mark.parametrize("args", [
    ([2, 3], [30, 290], [0, 1], [1, 1]), ([290, 2], [3, 30], [1, 0], [-1, 3]), ([5], [5], [1], [1]),
])
def test_slices_fill_around_the_gradient(tiling, args):
    check_gradient(*call("strided_slice", *args), (33, 300))


@on_tilings(PATHS[-1:])
def test_the_gradient_of_a_box_is_one_launch(tiling):
    x = whole_numbers(5, 60, 600).requires_grad_()
    y = launch.slice_v3(x, (1, 20, 8), (3, 10, 590))
    with launch.explain() as launches:
        torch.autograd.grad(y, x, y)
    assert len(launches) == 1


@given(st.data(), shapes())
def test_random_boxes(data, shape):
    begin = [data.draw(st.integers(0, n // 2)) for n in shape]
    size = [data.draw(st.just(-1) | st.integers((n - b) // 2, n - b)) for n, b in zip(shape, begin, strict=True)]
    check_anywhere(data, *call("slice_v3", begin, size), shape)


@given(st.data(), shapes())
def test_random_ranges(data, shape):
    axes = data.draw(st.permutations(range(len(shape))))[:data.draw(st.integers(0, len(shape)))]
    steps = [data.draw(st.sampled_from([1, -1, 2, -2, 3, -7])) for _ in axes]
    bounds = [(data.draw(st.integers(-9, 2)), data.draw(st.integers(-2, 600))) for _ in axes]
    bounds = [(low, high) if step > 0 else (~low, ~high) for (low, high), step in zip(bounds, steps, strict=True)]
    starts, ends = [start for start, _ in bounds], [end for _, end in bounds]
    check_anywhere(data, *call("strided_slice", starts, ends, axes, steps), shape)


@each_target
@pytest.mark.parametrize(("shape", "step", "dtype"), [
    ((3, 5000), -1, torch.uint8), ((9, 301), 2, torch.half), ((2, 9001), -3, torch.int32), ((5, 77), 5, torch.int64),
    ((4, 230, 3), -1, torch.uint8), ((3, 61, 4), -2, torch.uint8), ((2, 40, 100), -1, torch.half),
], ids=str)
def test_steps_of_words_and_of_short_cells(tiling, shape, step, dtype):
    check("strided_slice", shape, ([1 if step > 0 else -2], [10**6 * step], [1], [step]), dtype, "offset", "offset")


@each_target
@pytest.mark.parametrize(("shape", "step"), [((3, 4500), 2), ((5, 100), -3), ((2, 50, 3), -2), ((2, 50, 3), 4)])
def test_a_stepped_gradient_is_zero_between_its_entries(tiling, shape, step):
    check_gradient(*call("strided_slice", [1 if step > 0 else -2], [10**6 * step], [1], [step]), shape, torch.half)


@each_target
def test_a_sliding_window_shares_plans_between_starts(tiling):
    def slide_to(*starts):
        for start in starts:
            check("slice_v3", (4, 512), ((start % 2, start), (3, 304)), torch.half)
            check("strided_slice", (4, 512), ([start + 100], [start], [1], [-2]), torch.half)

    slide_to(0, 1, 3, 16, 32, 8, 24, 2, 6, 199)
    with no_new_plans():
        slide_to(5, 48, 40, 10)
