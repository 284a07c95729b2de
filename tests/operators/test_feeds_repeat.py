import functools

import numpy
import pytest
import torch

from tests import oracles
from tests.support import DTYPES, LAYOUTS, Fenced, check_move, device, each_target, each_tiling, tensor
from tilemove import launch
from tilemove.triton_kernels import feeds_repeat

HUGE = (1 << 63) - 1


def check(counts, row, size, *args, check=None, counts_dtype=torch.int64, **options):
    ours = functools.partial(
        launch.feeds_repeat, repeats=tensor(counts, dtype=counts_dtype), output_size=size, check=check
    )
    check_move(ours, lambda x: oracles.feeds_repeat(x, counts, size), (len(counts), *row), *args, **options)


def drawn(n, high):
    return torch.randint(high + 1, (n,)).tolist()


@each_tiling(feeds_repeat)
@pytest.mark.parametrize(("n", "row", "dtype"), [
    (150, (256,), torch.float16), (300, (13,), torch.float32), (1100, (), torch.int64), (3, (9001,), torch.float32),
])
def test_every_tiling(tiling, n, row, dtype):
    counts = drawn(n, 5)
    check(counts, row, sum(counts) + n // 3, dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check([2, 0, 3, 1], (5,), 8, dtype, out_layout=None)


@each_target(feeds_repeat)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_input_and_as_out(tiling, layout):
    check([2, 0, 3, 1], (3, 2, 4), 8, layout=layout)
    check([2, 0, 3, 1], (3, 2, 4), 8, out_layout=layout)


@each_target(feeds_repeat)
def test_rows_of_many_axes(tiling):
    check([1, 2], (2, 2, 2, 2, 3), 4, layout="padded")


@each_target(feeds_repeat)
@pytest.mark.parametrize("make", [
    lambda block: [], lambda block: [0] * (block + 9), lambda block: [0] * (block + 9) + [3000] + [0] * block,
    lambda block: [5] + [0] * (3 * block) + [5], lambda block: [1] * block + [2],
], ids=["none", "all zero", "one among zeros", "far apart", "past a block"])
def test_skewed_counts(tiling, make):
    counts = make(feeds_repeat.counts_per_block(tiling.target, 12))
    check(counts, (3,), sum(counts) + 7)
    check(counts, (3,), None)


def test_100_000_counts():
    check(drawn(100_000, 1), (), None, torch.uint8, counts_dtype=torch.int32)


def test_a_count_that_float32_cannot_hold():
    result = launch.feeds_repeat(tensor([1, 2], dtype=torch.uint8), tensor([2**24 + 1, 1]), 2**24 + 3).cpu()
    assert bool((result[:2**24 + 1] == 1).all()) and result[2**24:].tolist() == [1, 2, 0]


@each_target(feeds_repeat)
@pytest.mark.parametrize("counts", [
    [2, -5, 1], [4, 4, 4], [HUGE, HUGE, 1], [-HUGE - 1, 1, HUGE], [0] * 1030 + [HUGE] * 1030, [-1] * 1100 + [2],
], ids=["negative", "too many", "wrapping", "extremes", "wrapping blocks", "negative blocks"])
def test_unchecked_counts_are_clamped(tiling, counts):
    check(counts, (3,), 6, check=False)


def test_strided_counts_and_numpy_size():
    counts = tensor([[2, 9], [0, 9], [1, 9]], dtype=torch.int32)[:, 0]
    assert launch.feeds_repeat(tensor([7, 8, 9]), counts, numpy.int32(4)).tolist() == [7, 7, 9, 0]
    assert launch.feeds_repeat(tensor([7, 8]), tensor([2]).expand(2)).tolist() == [7, 7, 8, 8]


def test_empty_results():
    assert launch.feeds_repeat(tensor([7]), tensor([0]), 0).shape == (0,)
    assert launch.feeds_repeat(torch.ones(2, 0, device=device()), tensor([1 << 60, 3])).shape == ((1 << 60) + 3, 0)


def test_unchecked_sum_ignores_negatives():
    assert launch.feeds_repeat(tensor([7, 8]), tensor([-3, 2]), check=False).tolist() == [8, 8]


@pytest.mark.parametrize(("counts", "size", "message"), [
    ([1, -2, 1], 4, r"repeats\[1\] is -2"),
    ([1, -2, 1], None, r"repeats\[1\] is -2"),
    ([2, 2, 1], 4, "sums to 5, which is more than output_size 4"),
    ([HUGE, HUGE, 3], 4, f"sums to {2 * HUGE + 3}"),
    ([HUGE, HUGE, 3], None, "beyond int64"),
    ([1, 1, 1], -1, "output_size must be .* got -1"),
    ([1, 1], 4, r"repeats must have shape \(3,\)"),
    ([[1, 1, 1]], 4, "repeats must have shape"),
])
def test_refusals_write_nothing(counts, size, message):
    out = Fenced((4,), torch.int64)
    with pytest.raises(ValueError, match=message):
        launch.feeds_repeat(tensor([7, 8, 9]), tensor(counts), size, check=True, out=out.tensor)
    assert out.unchanged()


def test_the_default_checks_only_where_that_needs_no_wait():
    def call():
        return launch.feeds_repeat(tensor([7, 8]), tensor([-1, 2]), 3)

    if device().type == "cpu":
        with pytest.raises(ValueError, match="negative"):
            call()
    else:
        assert call().tolist() == [8, 8, 0]


def test_wrong_kinds():
    feeds, counts = tensor([7]), tensor([1])
    with pytest.raises(TypeError, match=r"repeats must have dtype int32 or int64, got torch\.float32"):
        launch.feeds_repeat(feeds, counts.float())
    with pytest.raises(TypeError, match="repeats must be a tensor, got list"):
        launch.feeds_repeat(feeds, [1])
    with pytest.raises(TypeError, match="output_size must be an integer"):
        launch.feeds_repeat(feeds, counts, 1.0)
    with pytest.raises(TypeError, match="check must be None, True or False"):
        launch.feeds_repeat(feeds, counts, check="yes")
    with pytest.raises(ValueError, match="0-d"):
        launch.feeds_repeat(tensor(7), counts)
    with pytest.raises(ValueError, match="out overlaps repeats"):
        launch.feeds_repeat(feeds, counts, 1, out=counts)
