
import numpy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.roll import call, check
from tests.oracles.roll_forms import with_fill
from tests.strategies import check_anywhere, shapes
from tests.support import (
    DTYPES,
    LAYOUTS,
    check_move,
    device,
    each_target,
    each_tiling,
    each_word,
    no_new_plans,
    on_both_paths,
    second_config,
    tensor,
)
from tilemove import launch

pytestmark = on_both_paths


@each_tiling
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


@each_target
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shifts", "dims"), [((1, -2, 3), (0, 2, 3)), (77, None)], ids=["dims", "flat"])
def test_layouts_as_input_and_as_out(tiling, layout, shifts, dims):
    check((2, 4, 5, 8), shifts, dims, layout=layout)
    check((2, 4, 5, 8), shifts, dims, out_layout=layout)


@each_target
def test_every_flat_shift_between_strided_tensors(tiling):
    for shift in range(25):
        check((2, 3, 4), shift, None, layout="transposed", out_layout="padded")


@each_target
@pytest.mark.parametrize(("shape", "layout"), [((2, 3, 4), "transposed"), ((3, 32), "padded")])
def test_a_flat_shift_wraps_around_a_contiguous_result(tiling, shape, layout):
    for shift in (-24, -7, 1, 16, 23, 2**40):
        check(shape, shift, None, layout=layout)
        check_move(*with_fill(shift, None), shape, layout=layout)


@each_tiling
@pytest.mark.parametrize(("shape", "layout"), [((2, 150, 70), "transposed"), ((3, 100, 130), "padded")])
def test_a_flat_shift_wraps_inside_any_tile(tiling, shape, layout):
    for shift in (1, -70 * 131, 130 * 150 + 17, -20999):
        check(shape, shift, None, torch.float16, layout)
        check_move(*with_fill(shift, None), shape, torch.float16, layout)


@each_target
def test_a_large_flat_roll_of_short_strided_rows(tiling):
    check((3, 3000, 4), -34, None, torch.float16, "transposed")


@each_target
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32], ids=str)
def test_every_misalignment_of_long_runs(tiling, dtype):
    for shift in range(1, 17):
        check((3, 1100 + shift % 3), shift * 35, 1, dtype)


@each_target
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


@second_config
@each_word
@pytest.mark.parametrize("run_bytes", [256, 1040])
def test_every_pair_of_offsets_within_a_vector(tiling, dtype, run_bytes):
    """One axis steps through the source's offsets and the other through the target's."""
    phases = 16 // dtype.itemsize
    for k in range(3):
        n, shift = run_bytes // dtype.itemsize - k, 0 if run_bytes == 256 else (2 * k + 1) * (-1) ** k
        pitch = n // 16 * 16 + 32
        x, y = ([phases * pitch + 17, pitch, 1], k), ([phases * pitch + 32, pitch + 1, 1], 3 * k)
        check((phases, phases, n), shift, 2, dtype, x, y)


@given(st.data(), shapes())
def test_random_calls(data, shape):
    dims = data.draw(st.lists(st.integers(-len(shape), len(shape) - 1), max_size=5)) if shape else []
    shifts = [data.draw(st.integers(-20, 20) | st.integers(-9000, 9000)) for _ in dims or [0]]
    check_anywhere(data, *call(shifts, dims), shape)


@each_target
@pytest.mark.parametrize(("cell", "dtype"), [(3, torch.uint8), (2, torch.half), (4, torch.int32), (3, torch.int64)])
def test_a_short_last_axis(tiling, cell, dtype):
    check((700, cell), 1, 1, dtype)
    check((3, 50, cell), -1, 2, dtype, layout=([60 * cell, cell, 1], 1), out_layout=([70 * cell, cell, 1], 3))


@each_target
@pytest.mark.parametrize(("shape", "dims"), [((3, 300), 1), ((5, 40, 6), (0, 1)), ((7, 90), None)])
def test_a_ring_buffer_shares_plans_between_shifts(tiling, shape, dims):
    def roll_by(*shifts):
        for shift in shifts:
            check(shape, (shift, 2 * shift + 1) if isinstance(dims, tuple) else shift, dims, torch.half)

    roll_by(1, 3, 299, 16, 32, 0, 8, 24, 37, 2, 270)
    with no_new_plans():
        roll_by(11, 41, 176, 88, 22)
