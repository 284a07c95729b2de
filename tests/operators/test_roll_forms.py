"""`roll` with a fill, within segments, and by a tensor of shifts."""

import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.roll_forms import call, filled, rolled, source_of, with_fill
from tests.segments import (
    EXTREMES,
    FORMS,
    any_index,
    any_offsets,
    assert_one_holder,
    each_form,
    offsets_of,
)
from tests.strategies import check_anywhere, shapes, tilings
from tests.support import (
    LAYOUTS,
    Fenced,
    assert_same_bits,
    check_gradient,
    check_move,
    device,
    each_target,
    each_tiling,
    forced_tiling,
    on_both_paths,
    tensor,
    whole_numbers,
)
from tilemove import launch

pytestmark = on_both_paths


@each_tiling
@pytest.mark.parametrize(("shape", "shifts", "dims", "dtype", "layout"), [
    ((3, 14, 14, 96), (-3, 3), (1, 2), torch.float16, "contiguous"), ((7, 1021), (-3,), (1,), torch.float16, "offset"),
    ((5, 9, 301), -4000, None, torch.int16, "padded"),
])
def test_a_fill_on_every_tiling(tiling, shape, shifts, dims, dtype, layout):
    check_move(*with_fill(shifts, dims), shape, dtype, layout)


@each_tiling
@pytest.mark.parametrize("fill", [None, 0])
@pytest.mark.parametrize("shape", [(5, 1024), (5, 1301, 3), (5, 2, 1100)])
def test_long_groups_of_narrow_rows_each_take_their_own_shift(tiling, shape, fill):
    check_move(*call([1, -7, 2**40 + 3, -1030, 0], shape.index(max(shape)), fill), shape, torch.uint8)


@each_target
def test_a_fill_in_every_direction(tiling):
    for shifts in itertools.product((-1, 1), (-2, 0, 3)):
        check_move(*with_fill(shifts, (0, 1)), (2, 3), layout="padded")
    for shift in range(-7, 8):
        check_move(*with_fill(shift, None), (2, 3), layout="transposed")
    check_move(*with_fill((1, -1) * 4, range(8)), (2, 2, 3, 2, 2, 3, 2, 3), layout="padded")


@pytest.mark.parametrize(("shape", "shifts", "dims"), [
    ((), 1, None), ((), 0, None), ((4, 0), (1,), (1,)), ((3, 4), (4, -3), (1, -1)), ((1, 4), (1,), (0,)),
    ((3, 4), (10**30, -(10**30)), (0, 0)), ((3, 4), -5, None),
])
def test_shifts_with_a_fill_add_up_and_are_not_reduced(shape, shifts, dims):
    check_move(*with_fill(shifts, dims), shape, out_layout=None)


@each_target
@pytest.mark.parametrize(("fill", "dtype"), [(-100, torch.int64), (-math.inf, torch.half), (1 - 2j, torch.complex128)])
def test_fills(tiling, fill, dtype):
    x = torch.arange(48).view(3, 16).to(dtype)
    assert_same_bits(launch.roll(x.to(device()), (1, -8), (0, 1), fill=fill), filled(x, (1, -8), (0, 1), fill))
    assert_same_bits(launch.roll(x.to(device()), tensor([1, -8, 0]), 1, fill=fill), rolled(x, [1, -8, 0], 1, fill))


@each_tiling
@pytest.mark.parametrize(("shape", "shift", "dim", "fill", "lengths", "dtype"), [
    ((1, 3000), -1, 1, 0, [1500, 0, 1, 2, 700], torch.int64), ((3, 5001), [1237, -1, 0], 1, None, None, torch.float32),
    ((2, 90, 256), 35, 1, None, [40, 7, 7, 30], torch.half),
    ((500, 5), [*range(-250, 250)], 1, None, [2, 2], torch.uint8),
])
def test_every_tiling(tiling, shape, shift, dim, fill, lengths, dtype):
    check_move(*call(shift, dim, fill, lengths and offsets_of(lengths, 1)), shape, dtype)


@each_target
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_input_and_as_out(tiling, layout):
    check_move(*call([1, -2], 2, offsets=[0, 3, 5]), (2, 3, 5, 4), layout=layout)
    check_move(*call(2, -1, as_tensor=True), (2, 3, 5), out_layout=layout)


@each_target
@each_form
@pytest.mark.parametrize("fill", [None, 0])
def test_any_shift_and_its_opposite(tiling, form, fill):
    shifts = [shift for shift in [*EXTREMES, 6, 7, -7] if form[0] is torch.int64 or abs(shift) < 2**31]
    check_move(*call(shifts, 1, fill, form=form), (len(shifts), 7))
    check_gradient(*call(shifts, 1, fill, [1, 4, 6], form), (len(shifts), 7))


def test_which_tensors_are_shifts_for_each_row():
    x = whole_numbers(2, 3)
    assert torch.equal(launch.roll(x, torch.tensor([1, 2]), (0, 1)), x.roll((1, 2), (0, 1)))
    assert torch.equal(launch.roll(x, torch.tensor([[1]], dtype=torch.int16), 0), x.roll(1, 0))
    assert torch.equal(launch.roll(x, tensor([1]), 0), x.roll(1, 0))
    assert launch.roll(x[:0], tensor(1), 5).shape == (0, 3)


@pytest.mark.parametrize(("shifts", "dims", "offsets", "error", "message"), [
    (1, None, [0, 3], ValueError, r"with offsets, dims must name exactly one axis, got \(\)"),
    ((1, 1), (0, 1), [0, 3], ValueError, "exactly one axis"),
    ((1, 1), 1, [0, 3], ValueError, "one integer or a tensor"),
    (2**63, 1, [0, 3], ValueError, "must fit int64"), (1, 1, [0, 4], ValueError, r"must stay within \[0, 3\]"),
    (1, 2, [0, 3], IndexError, "dims holds 2"), (1, 1, [0.0], TypeError, "offsets must have dtype"),
    ([1, 2], 0, None, ValueError, "dims must name another axis"),
    ([1, 2, 3], 1, None, ValueError, r"for each row, \(2,\); got \(3,\)"),
])
def test_refusals_write_nothing(shifts, dims, offsets, error, message):
    out, shifts = Fenced((2, 3), torch.float32), tensor(shifts) if isinstance(shifts, list) else shifts
    with pytest.raises(error, match=message):
        launch.roll(whole_numbers(2, 3), shifts, dims, offsets=offsets and tensor(offsets), check=True, out=out.tensor)
    assert out.unchanged()


def test_an_accelerators_shifts_need_one_axis_and_the_same_device():
    shifts = torch.ones(2, dtype=torch.int64, device="meta")
    with pytest.raises(ValueError, match="with shifts in a tensor, dims must name exactly one axis"):
        launch.roll(torch.ones(2, 3, device="meta"), shifts, (0, 1))
    with pytest.raises(ValueError, match="shifts is on meta but x is on"):
        launch.roll(whole_numbers(2, 3), shifts, 1)


@given(st.data(), shapes(5, 3000))
def test_random_fills(data, shape):
    dims = data.draw(st.lists(st.integers(-len(shape), len(shape) - 1), max_size=4)) if shape else []
    shifts = [data.draw(st.integers(-3, 3) | st.integers(-600, 600)) for _ in dims or [0]]
    check_anywhere(data, *(with_fill(shifts, dims) if dims else with_fill(shifts[0], None)), shape)


@given(st.data(), shapes(4, 3000).filter(len), st.sampled_from([None, 0]), st.sampled_from(FORMS))
def test_random_calls_with_any_shifts_and_offsets(data, shape, fill, form):
    dim = data.draw(st.integers(0, len(shape) - 1))
    length, any_shift = shape[dim], any_index(shape[dim]) | st.integers(-9, 9)
    offsets, shift = data.draw(any_offsets(length)), data.draw(any_shift)
    per_row = dim > 0 and shape[0] < 40 and data.draw(st.booleans())
    shifts = [data.draw(any_shift) for _ in range(shape[0])] if per_row else shift
    rising = data.draw(st.sampled_from([None, sorted(offsets)]))
    check_anywhere(data, *call(shifts, dim, fill, rising, form, not rising or data.draw(st.booleans())), shape)
    with forced_tiling(data.draw(tilings())):
        got = call(shift, 0, fill, offsets, form)[0](torch.arange(1, length + 1).to(device())).tolist()

    def row_for(place, owner):
        source = source_of(place, owner, shift, fill is None)
        return 0 if source is None else source + 1

    assert_one_holder(got, offsets, length, row_for)
