"""The kernels of the backward passes."""

import pytest
import torch

from tests import oracles
from tests.operators.calls import each_call
from tests.support import Fenced, assert_same_bits, device, each_target, each_tiling, tensor
from tilemove import launch
from tilemove.triton_kernels import feeds_repeat, triangle
from tilemove.triton_kernels.common import strided_copy

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.complex64]


def check(ours, oracle, shape, dtype=torch.float32, layout="contiguous"):
    """Whole numbers add exactly in float32, so the gradient must be the exact one, rounded once."""
    wide = torch.complex128 if dtype.is_complex else torch.float64
    reference = torch.zeros(shape, dtype=wide, requires_grad=True)
    result = oracle(reference)
    grad = torch.randint(-250, 250, result.shape).to(wide) * (1 + 2j if dtype.is_complex else 1)
    (want,) = torch.autograd.grad(result, reference, grad)
    x = torch.zeros(shape, dtype=dtype).to(device()).requires_grad_()
    (got,) = torch.autograd.grad(ours(x), x, Fenced(grad.shape, dtype, layout).tensor.copy_(grad.to(dtype)))
    assert_same_bits(got + 0, want.to(dtype) + 0)  # the sum turns -0.0 into 0.0


def check_repeat(counts, row, size, *args):
    ours = lambda x: launch.feeds_repeat(x, tensor(counts, dtype=torch.int64), size, check=False)  # noqa: E731
    check(ours, lambda x: oracles.feeds_repeat(x, counts, size), (len(counts), *row), *args)


@each_target(strided_copy)
@each_call
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_operator(tiling, ours, oracle, dtype):
    check(ours, oracle, (6, 6), dtype)


@each_tiling(strided_copy)
@pytest.mark.parametrize("args", [
    ([2, 3], [30, 290], [0, 1], [1, 1]), ([290, 2], [3, 30], [1, 0], [-1, 3]), ([5], [5], [1], [1]),
])
def test_slices_fill_around_the_gradient(tiling, args):
    check(lambda x: launch.strided_slice(x, *args), lambda x: oracles.strided_slice(x, *args), (33, 300))


@each_tiling(triangle)
@pytest.mark.parametrize(("length", "form"), [
    (132 * 133 // 2, {"uplo": "U"}), (27 * 26 // 2, {"uplo": "U", "order": "row", "diagonal": False}),
])
def test_symmetric_entries_receive_both_mirrors(tiling, length, form):
    form = {**form, "symmetric": True}
    check(lambda x: launch.tpttr(x, **form), lambda x: oracles.tpttr(x, **form), (2, length), torch.bfloat16)


@each_target(feeds_repeat)
@pytest.mark.parametrize(("counts", "size"), [
    ([3, 0, 2500, 1, 0, 0, 70], 2700), ([0] * 300 + [5] + [0] * 900, 9), ([2, 5, 1] * 150, 1000),
    ([2**63 - 1, 4], 1100), ([-4, 3], 5), ([1, 2], 0), ([], 3),
], ids=["skewed", "mostly empty", "cut short", "huge", "negative", "no rows", "no feeds"])
def test_segment_sums(tiling, counts, size):
    check_repeat(counts, (5,), size, torch.bfloat16)


@each_target(feeds_repeat)
@pytest.mark.parametrize(("row", "layout"), [
    ((), "contiguous"), ((2100,), "contiguous"), ((256,), "transposed"), ((2, 2, 3), "padded"),
])
def test_segment_sums_of_any_row(tiling, row, layout):
    check_repeat([3, 0, 150, 1], row, 160, torch.float16, layout)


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


def test_an_empty_matrix_keeps_its_shape():
    a = torch.zeros(2, 0, 0).to(device()).requires_grad_()
    launch.trttp(a, diagonal=False).sum().backward()
    assert a.grad.shape == (2, 0, 0)
