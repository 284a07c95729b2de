"""`cat`, `stack` and `split` with many tensors. Work is counted in lines of Python, and never timed."""

import random
import sys

import pytest
import torch

from tests.support import device, no_new_plans, on_both_paths, whole_numbers, without_plans
from tilemove import launch

on_torch = pytest.mark.parametrize("path", ["torch"], indirect=True)


def work(call):
    """Return the lines that `call` runs, and the length of the plans that it runs, whose lines may be very long."""
    lines, plans = 0, set()

    def count(frame, event, arg):
        nonlocal lines
        lines += 1
        if frame.f_code.co_name == "plan":
            plans.add(frame.f_code)
        return count

    previous = sys.gettrace()
    sys.settrace(count)
    try:
        call()
    finally:
        sys.settrace(previous)
    return lines, sum(len(code.co_code) for code in plans)


def joining(count):
    parts = [torch.full((1 + k % 3, 2), k) for k in range(count)]
    return lambda: [launch.cat(parts)], [torch.cat(parts)]


def splitting(outs_for, dim):
    def prepare(count):
        x = torch.arange(2 * count).view(count, 2).movedim(0, dim)
        outs = outs_for(x)
        return lambda: launch.split(x, 1, dim, out=outs), x.split(1, dim)

    return prepare


LISTS = {
    "cat": joining,
    "split into separate tensors": splitting(lambda x: [x.new_zeros(1, 2) for _ in x], 0),
    "split into columns": splitting(lambda x: x.new_zeros(x.shape).split(1, 1), 1),
}


@on_torch
@pytest.mark.parametrize("prepare", LISTS.values(), ids=LISTS)
def test_ten_times_the_tensors_take_ten_times_the_work(prepare):
    def first_and_repeated(count):
        call, want = prepare(count)
        with without_plans():
            counts = *work(call), *work(call)
            assert all(torch.equal(*pair) for pair in zip(call(), want, strict=True))
        return counts

    for few, many in zip(first_and_repeated(30), first_and_repeated(300), strict=True):
        assert 0 < many < 12 * few


@on_torch
@pytest.mark.parametrize("count", [2, 40])
def test_an_overlap_among_outs_is_refused_by_a_plan_too(count):
    x, matrix = torch.arange(2 * count).view(2, count), torch.zeros(2, count, dtype=torch.int64)
    outs = list(matrix.split(1, 1))
    launch.split(x, 1, 1, out=outs)
    assert torch.equal(matrix, x)
    with pytest.raises(ValueError, match=r"out\[\d+\] overlaps out\[\d+\]"):
        launch.split(x + 1, 1, 1, out=[*outs[:-1], matrix[:, :1]])
    assert torch.equal(matrix, x)


@on_torch
def test_lengths_that_are_equal_by_chance_are_not_guarded():
    def check(lengths):
        parts = [torch.full((length, 4), k) for k, length in enumerate(lengths)]
        assert torch.equal(launch.cat(parts), torch.cat(parts))

    rng = random.Random(0)
    with without_plans():
        check([20] * 128), check([30] * 128)  # so every length is known to vary
        with no_new_plans():
            for _ in range(5):
                check([rng.randint(2, 9) for _ in range(128)])


@on_both_paths
@pytest.mark.parametrize("name", ["cat", "stack"])
def test_the_gradients_of_a_join_are_views_of_the_results(name, explained):
    parts = [whole_numbers(2, 3).requires_grad_() for _ in range(3)]
    result = getattr(launch, name)(parts, 1)
    grad, launched = whole_numbers(*result.shape), len(explained)
    wanted = torch.autograd.grad(getattr(torch, name)(parts, 1), parts, grad)
    for got, want in zip(torch.autograd.grad(result, parts, grad), wanted, strict=True):
        assert torch.equal(got, want) and got.untyped_storage() is grad.untyped_storage()
    assert len(explained) == launched


@on_both_paths
@pytest.mark.parametrize("needs_gradient", [False, True], ids=["direct", "dispatched"])
def test_axes_of_length_one_get_the_strides_of_a_new_tensor(needs_gradient):
    pixel = whole_numbers(6).as_strided((2, 3, 1, 1), (3, 1, 3, 3)).requires_grad_(needs_gradient)
    joined = launch.cat([pixel, pixel], 1)
    assert joined.stride() == (6, 1, 1, 1) and joined.view(torch.uint8).shape == (2, 6, 1, 4)
    assert torch.equal(joined, torch.cat([pixel, pixel], 1))
    for y in (launch.stack([pixel, pixel]), *launch.split(pixel, 1, 1), launch.copy(pixel), launch.roll(pixel, 1, 1)):
        assert y.stride() == torch.empty(y.shape).stride()


@on_both_paths
@pytest.mark.parametrize("where", ["real", "meta"])
@pytest.mark.parametrize("call", [
    lambda x: launch.cat([x, x]), lambda x: launch.cat([x] * 5), lambda x: launch.stack([x, x]),
    lambda x: launch.stack([x] * 5, 1), lambda x: launch.pad(x[None], (0, 0, 1, 0)),
], ids=["cat", "cat of five", "stack", "stack of five", "pad"])
def test_a_result_beyond_int64_is_refused(call, where):
    zero = torch.zeros(1, dtype=torch.uint8, device="meta" if where == "meta" else device())
    with pytest.raises(ValueError, match="more than int64 can count"):
        call(zero.expand(2**62))
