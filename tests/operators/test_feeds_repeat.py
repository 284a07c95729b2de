import contextlib

import numpy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.feeds_repeat import (
    batched,
    call,
    check,
)
from tests.segments import FORMS, any_index, drawn
from tests.strategies import ANY_INT64, check_anywhere, shapes
from tests.support import (
    DTYPES,
    LAYOUTS,
    Fenced,
    check_gradient,
    check_move,
    device,
    each_target,
    each_tiling,
    on_both_paths,
    tensor,
)
from tilemove import launch
from tilemove.launch._runtime import backends

pytestmark = on_both_paths
HUGE = (1 << 63) - 1


@each_tiling
@pytest.mark.parametrize(("n", "row", "dtype"), [
    (150, (256,), torch.float16), (300, (13,), torch.float32), (1100, (), torch.int64), (3, (9001,), torch.float32),
])
def test_every_tiling(tiling, n, row, dtype):
    counts = drawn(n, 5)
    check(counts, row, sum(counts) + n // 3, dtype)


@each_tiling
@pytest.mark.parametrize(("n", "row", "layout"), [
    (9, (70, 150), "padded"), (6, (5, 700), "transposed"), (12, (5, 700), "transposed"),
], ids=["lines", "single words", "staged"])
def test_long_rows_of_several_lines(tiling, n, row, layout):
    counts = [k % 4 for k in range(n - 1)] + [19]
    check(counts, row, sum(counts) + 2, torch.half, layout)


@each_tiling
@pytest.mark.parametrize(("down", "n", "row", "layouts"), [
    ("within", 4, (37, 18), ["channels_last", "contiguous"]), ("x", 70, (45,), ["transposed", "contiguous"]),
    ("y", 70, (45,), ["contiguous", "transposed"]), ("both", 70, (45,), ["transposed", "transposed"]),
])
def test_transposed_rows(tiling, explained, down, n, row, layouts):
    counts = [k % 3 for k in range(n)]
    check(counts, row, sum(counts) + 5, torch.int32, *layouts)
    assert backends.for_device(device()).kernels != "simt" or explained[-1].args["DOWN"] == down


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check([2, 0, 3, 1], (5,), 8, dtype, out_layout=None)


@each_target
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_input_and_as_out(tiling, layout):
    check([2, 0, 3, 1], (3, 2, 4), 8, layout=layout)
    check([2, 0, 3, 1], (3, 2, 4), 8, out_layout=layout)


@each_target
def test_rows_of_many_axes(tiling):
    check([1, 2], (2, 2, 2, 2, 3), 4, layout="padded")


@each_target
@pytest.mark.parametrize("make", [
    lambda block: [], lambda block: [0] * (block + 9), lambda block: [0] * (block + 9) + [3000] + [0] * block,
    lambda block: [5] + [0] * (3 * block) + [5], lambda block: [1] * block + [2],
], ids=["none", "all zero", "one among zeros", "far apart", "past a block"])
def test_skewed_counts(tiling, make):
    counts = make({"gpu": 256, "ascend": 64}.get(tiling.target, 1024))  # the counts in a block
    check(counts, (3,), sum(counts) + 7)
    check(counts, (3,), None)


def test_100_000_counts():
    check(drawn(100_000, 1), (), None, torch.uint8, counts_dtype=torch.int32)


def test_a_count_that_float32_cannot_hold():
    with contextlib.ExitStack() as stack:
        if backends.for_device(device()).interpret:  # which takes as long for a small tile as for a large one
            from triton import Config

            from tilemove.triton_kernels.simt.feeds_repeat import feeds_repeat_kernel

            stack.enter_context(launch.configs(feeds_repeat_kernel, [Config({"ROWS": 1 << 18, "COLUMNS": 1})]))
        result = launch.feeds_repeat(tensor([1, 2], dtype=torch.uint8), tensor([2**24 + 1, 1]), 2**24 + 3).cpu()
    assert bool((result[:2**24 + 1] == 1).all()) and result[2**24:].tolist() == [1, 2, 0]


@each_target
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


def check_sums(counts, row, size, *args):
    check_gradient(*call(counts, size, check=False), (len(counts), *row), *args)


@each_target
@pytest.mark.parametrize(("counts", "size"), [
    ([3, 0, 2500, 1, 0, 0, 70], 2700), ([0] * 300 + [5] + [0] * 900, 9), ([2, 5, 1] * 150, 1000),
    ([2**63 - 1, 4], 1100), ([-4, 3], 5), ([1, 2], 0), ([], 3),
], ids=["skewed", "mostly empty", "cut short", "huge", "negative", "no rows", "no feeds"])
def test_segment_sums(tiling, counts, size):
    check_sums(counts, (5,), size, torch.bfloat16)


@each_target
@pytest.mark.parametrize(("row", "layout"), [
    ((), "contiguous"), ((2100,), "contiguous"), ((256,), "transposed"), ((2, 2, 3), "padded"),
])
def test_segment_sums_of_any_row(tiling, row, layout):
    check_sums([3, 0, 150, 1], row, 160, torch.float16, layout)


def test_the_expanded_gradient_of_a_sum():
    x = tensor([[1.0, 2.0], [3.0, 4.0]]).requires_grad_()
    launch.feeds_repeat(x, tensor([3, 2]), 7).sum().backward()
    assert x.grad.tolist() == [[3, 3], [2, 2]]


def test_infinities_and_nans_reach_only_their_own_feed():
    x = torch.zeros(3, 2, dtype=torch.bfloat16).to(device()).requires_grad_()
    inf, nan = float("inf"), float("nan")
    grad = tensor([[inf, 1], [-inf, inf], [1, 2], [nan, nan]], dtype=torch.bfloat16)
    launch.feeds_repeat(x, tensor([2, 1, 0]), 4).backward(grad)
    assert x.grad.nan_to_num(7, 8).tolist() == [[7, 8], [1, 2], [0, 0]]


@given(st.data(), shapes(4, 300), st.integers(0, 150))
def test_random_calls_with_any_counts(data, row, size):
    counts = data.draw(st.lists(st.integers(0, 4) | st.integers(-2, 40) | ANY_INT64, max_size=12))
    if numpy.prod(row) <= 16:  # on Ascend each part of a row reads the counts again, which is slow to interpret
        counts = [0] * data.draw(st.sampled_from([0, 0, 60, 250])) + counts
    check_anywhere(data, *call(counts, size, check=False), (len(counts), *row))


@each_target
@pytest.mark.parametrize(("row", "dtype"), [((), torch.half), ((3,), torch.float32), ((13,), torch.bfloat16)])
def test_sums_of_short_segments_around_a_long_one(tiling, row, dtype):
    counts = [*drawn(700, 6), 900, *drawn(300, 24), 25]
    check_sums(counts, row, sum(counts) - 40, dtype)


@each_target
@pytest.mark.parametrize(("row", "dtype"), [((), torch.uint8), ((3,), torch.half), ((17,), torch.int32)])
def test_short_rows_with_gaps_in_the_counts(tiling, row, dtype):
    counts = [*drawn(300, 9), *[0] * 400, 700, *drawn(200, 1)]
    check(counts, row, sum(counts) + 5, dtype)


@each_tiling
@pytest.mark.parametrize(("members", "n", "row", "size"), [(5, 70, (256,), 220), (3, 300, (3,), 700), (50, 4, (), 9)])
def test_a_batch_on_every_tiling(tiling, members, n, row, size):
    """Some members are padded and some cut short, and none spills into the next."""
    counts = [drawn(n, 3 + member % 4) for member in range(members)]
    check_move(*batched(counts, size), (members, n, *row), torch.half)


@each_target
@pytest.mark.parametrize(("counts", "row", "layout", "form"), [
    ([[3, 0, 250, 1], [0] * 4, [HUGE, 1, -4, 1]], (256,), "contiguous", FORMS[1]),
    ([[2, 5, 1] * 50, [0, 1, 0] * 50], (3,), "contiguous", FORMS[2]), ([[3, 1], [0, 200]], (2, 3), "padded", FORMS[3]),
    ([[0] * 4200 + [2], [1, 1] + [0] * 4199], (), "transposed", FORMS[0]),
], ids=["long", "short", "strided", "many"])
def test_a_batch_and_its_gradient(tiling, counts, row, layout, form):
    shape = len(counts), len(counts[0]), *row
    check_move(*batched(counts, 300, form), shape, layout=layout, out_layout=layout)
    check_gradient(*batched(counts, 300, form), shape, torch.bfloat16, layout)


def test_a_batchs_sizes_and_refusals():
    feeds, counts = tensor([[7, 8], [5, 6]]), tensor([[1, 2], [0, 1]])
    assert launch.feeds_repeat(feeds, counts).tolist() == [[7, 8, 8], [6, 0, 0]]
    assert launch.feeds_repeat(feeds[:0], counts[:0]).shape == (0, 0)
    assert launch.feeds_repeat(feeds[:, :0], counts[:, :0], 2).tolist() == [[0, 0]] * 2
    for repeats, size, message in (
        (counts, 2, "sums to 3"), (counts - 1, 9, r"repeats\[1, 0\] is -1"), (counts[:, :1], 9, r"a batch, \(2, 2\)"),
    ):
        with pytest.raises(ValueError, match=message):
            launch.feeds_repeat(feeds, repeats, size, check=True)


@given(st.data(), shapes(3, 100), st.integers(1, 5), st.integers(1, 9), st.integers(0, 60))
def test_random_batches_with_any_counts(data, row, members, n, size):
    counts = [data.draw(st.lists(any_index(9), min_size=n, max_size=n)) for _ in range(members)]
    check_anywhere(data, *batched(counts, size, data.draw(st.sampled_from(FORMS))), (members, n, *row))
