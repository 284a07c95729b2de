import functools

import numpy
import pytest
import torch

from tests.support import DTYPES, LAYOUTS, check_move, device, each_target, each_tiling, tensor
from tilemove import launch
from tilemove.triton_kernels.common import strided_copy


def check(shape, shifts, dims=None, *args, **options):
    roll = functools.partial(launch.roll, shifts=shifts, dims=dims)
    check_move(roll, lambda x: torch.roll(x, shifts, () if dims is None else dims), shape, *args, **options)


@each_tiling(strided_copy)
@pytest.mark.parametrize(("shape", "shifts", "dims", "dtype", "layout"), [
    ((3, 14, 14, 96), (-3, -3), (1, 2), torch.float16, "contiguous"),
    ((37, 1021), 3, 1, torch.float16, "offset"),
    ((70001,), 40003, 0, torch.uint8, "contiguous"),
    ((67, 133), (5, 70), (0, 1), torch.float32, "transposed"),
    ((5, 9, 301), 4000, None, torch.int16, "padded"),
])
def test_every_tiling(tiling, shape, shifts, dims, dtype, layout):
    check(shape, shifts, dims, dtype, layout)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check((5, 6, 7), (2, -3), (0, 2), dtype, out_layout=None)


@each_target(strided_copy)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shifts", "dims"), [((1, -2, 3), (0, 2, 3)), (77, None)], ids=["dims", "flat"])
def test_layouts_as_input_and_as_out(tiling, layout, shifts, dims):
    check((2, 4, 5, 8), shifts, dims, layout=layout)
    check((2, 4, 5, 8), shifts, dims, out_layout=layout)


@each_target(strided_copy)
def test_every_flat_shift_borrows_across_strided_axes(tiling):
    for shift in range(25):
        check((2, 3, 4), shift, None, layout="transposed", out_layout="padded")


@each_target(strided_copy)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32], ids=str)
def test_every_misalignment_of_long_runs(tiling, dtype):
    for shift in range(1, 17):
        check((3, 1100 + shift % 3), shift * 35, 1, dtype)


@each_target(strided_copy)
@pytest.mark.parametrize("dims", [tuple(range(9)), None], ids=["dims", "flat"])
def test_more_axes_than_the_kernel_has_arguments(tiling, dims):
    check((2, 2, 2, 3, 2, 2, 3, 4, 5), (1,) * 9 if dims else 1234, dims, layout="padded")


@pytest.mark.parametrize(("shape", "shifts", "dims"), [
    ((), 3, None), ((1,), 1, 0), ((4, 0, 3), 1, 1), ((0,), 1, 5), ((4, 5), 0, 1), ((4, 5), 2, []),
    ((4, 5), (1, 2, -7), (1, -1, 0)), ((1,) * 60 + (3, 2), 1, -2), ((70000, 3), 1, 1), ((70000, 3), (7, 2), (0, 1)),
])
def test_edges(shape, shifts, dims):
    check(shape, shifts, dims, out_layout=None)


def test_one_row_of_ten_million():
    x = torch.arange(10_000_000, dtype=torch.int32).view(1, -1)
    assert torch.equal(launch.roll(x.to(device()), 1_234_567, 1).cpu(), x.roll(1_234_567, 1))


def test_expanded_input():
    check((4, 5, 6), (1, 2), (0, 2), layout=([0, 1, 0], 2))
    check((4, 5, 6), 37, None, layout=([0, 1, 0], 2))


def test_integers_in_any_form():
    x = torch.arange(24).view(2, 3, 4).to(device())
    want = x.roll((1, 2), (1, 2))
    for form in (numpy.array([1, 2]), torch.Size([1, 2]), [numpy.int8(1), numpy.uint64(2)], range(1, 3)):
        assert torch.equal(launch.roll(x, form, form), want)
    assert torch.equal(launch.roll(x, numpy.int64(1), torch.tensor(2)), x.roll(1, 2))
    assert torch.equal(launch.roll(x, -(10**30) - 1, 1), x.roll((-(10**30) - 1) % 3, 1))


@pytest.mark.parametrize(("shifts", "dims", "error", "message"), [
    ((), None, ValueError, "shifts is empty"),
    ((1, 2), None, ValueError, r"shifts \(1, 2\)"),
    ((1,), (0, 1), ValueError, "equally long"),
    (1, 2, IndexError, r"dims holds 2.*\[-2, 2\)"),
    (1, -3, IndexError, "dims holds -3"),
    (1.0, 0, TypeError, "shifts must be an integer, got 1.0"),
    ([1, 2.5], [0, 1], TypeError, "shifts must be an integer, got 2.5"),
    (True, 0, TypeError, "got True"),
    (1, "0", TypeError, "dims must be an integer"),
])
def test_refusals(shifts, dims, error, message):
    with pytest.raises(error, match=message):
        launch.roll(tensor([[1, 2], [3, 4]]), shifts, dims)


def test_scalar_has_no_axis_to_roll():
    with pytest.raises(IndexError, match="rank 0"):
        launch.roll(tensor(1), 1, 0)
