import math

import numpy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.jagged import call, partner
from tests.segments import (
    EXTREMES,
    FORMS,
    any_offsets,
    assert_one_holder,
    drawn,
    each_form,
    offsets_of,
    rising_offsets,
)
from tests.strategies import check_anywhere, shapes, tilings
from tests.support import (
    DTYPES,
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
)
from tilemove import launch

pytestmark = on_both_paths
each_side = pytest.mark.parametrize("side", ["right", "left"])


def check_both(lengths, longest, row, *args, side="right", form=FORMS[2], **options):
    """With padding before the first segment and after the last."""
    offsets = offsets_of(lengths, 2)
    size = offsets[-1] + 3
    check_move(*call("jagged_to_padded", offsets, longest, form, side=side), (size, *row), *args, **options)
    padded = len(lengths), longest, *row
    check_move(*call("padded_to_jagged", offsets, size, form, side=side), padded, *args, **options)


@each_tiling
@pytest.mark.parametrize(("lengths", "longest", "row", "dtype", "side"), [
    ([70, 0, 0, 1, 133], 100, (256,), torch.bfloat16, "right"), ([3, 40, 0, 21] * 70, 21, (), torch.int64, "left"),
    ([2, 1, 5] * 50, 3, (13,), torch.float32, "right"), ([2, 1], 2, (9001,), torch.float32, "left"),
])
def test_every_tiling(tiling, lengths, longest, row, dtype, side):
    check_both(lengths, longest, row, dtype, side=side, form=FORMS[0])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check_both([4, 0, 2], 3, (5,), dtype, out_layout=None)


@each_target
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_input_and_as_out(tiling, layout):
    check_both([4, 0, 2], 3, (3, 4), layout=layout)
    check_both([4, 0, 2], 3, (3, 4), out_layout=layout, side="left")


@each_target
@each_side
def test_short_rows_around_a_segment_too_long_for_a_span(tiling, side):
    check_both([*drawn(200, 6), 9000, *drawn(200, 6)], 5, (3,), torch.half, side=side)


@each_target
@pytest.mark.parametrize(("fill", "dtype", "row"), [
    (2**63 - 1, torch.int64, ()), (-0.0, torch.half, (64,)), (math.nan, torch.float8_e4m3fn, (3,)),
    (1 - 2j, torch.complex128, (5,)), (numpy.float32(-math.inf), torch.bfloat16, (8,)), (True, torch.bool, (300,)),
])
def test_fills_are_those_of_torch_full(tiling, fill, dtype, row):
    values = torch.ones(3, *row).to(dtype)
    want = torch.full((2, 3, *row), fill if type(fill) is not numpy.float32 else -math.inf, dtype=dtype)
    want[0, :1], want[1, :2] = values[:1], values[1:]
    assert_same_bits(launch.jagged_to_padded(values.to(device()), tensor([0, 1, 3]), 3, fill=fill), want)


def test_a_fill_of_0_is_not_one_of_minus_0_and_a_view_gets_the_logical_fill():
    values, offsets = torch.ones(1).to(device()), tensor([0, 1])
    assert [launch.jagged_to_padded(values, offsets, 2, fill=f)[0, 1].signbit() for f in (0.0, -0.0)] == [False, True]
    out = torch.zeros(1, 2, dtype=torch.complex64).to(device()).conj()
    assert launch.jagged_to_padded(values * 1j, offsets, 2, fill=2j, out=out).tolist() == [[1j, 2j]]


@each_target
@each_form
@each_side
def test_unchecked_offsets_are_clamped_and_a_reversed_segment_is_empty(tiling, form, side):
    for offsets in ([-3, 2, 1, 4, 2**31 - 1, 3, 9], [3, *EXTREMES, 1, 4]):
        check_move(*call("jagged_to_padded", offsets, 3, form, side=side), (7, 2))
    check_move(*call("jagged_to_padded", [5, -3, 2, 1], None, form, side=side), (7, 2))


@pytest.mark.parametrize(("lengths", "longest", "row"), [([], 2, ()), ([1, 2], 0, (2,)), ([1], 2, (0,))])
def test_empty_tensors(lengths, longest, row):
    check_both(lengths, longest, row, out_layout=None)
    check_move(*call("jagged_to_padded", [0] * (len(lengths) + 1), longest), (0, *row))


@each_side
def test_rows_that_were_cut_get_no_gradient(side):
    check_gradient(*call("jagged_to_padded", [1, 6, 7], 3, side=side, fill=9), (8, 2))
    check_gradient(*call("padded_to_jagged", [1, 6, 7], 8, side=side), (2, 3, 2))


@pytest.mark.parametrize(("name", "x", "offsets", "options", "error", "message"), [
    ("jagged_to_padded", [1, 2], [0, 3], {}, ValueError, r"offsets runs from 0 to 3, but must stay within \[0, 2\]"),
    ("jagged_to_padded", [1, 2], [1, 0], {}, ValueError, "offsets decreases from 1 to 0"),
    ("jagged_to_padded", 1, [0, 1], {}, ValueError, "0-d"),
    ("jagged_to_padded", [1, 2], [0, 1], {"max_length": -1}, ValueError, "max_length must be None or in"),
    ("jagged_to_padded", [1, 2], [0, 1], {"side": "both"}, ValueError, "side must be one of"),
    ("jagged_to_padded", [1, 2], [0, 1], {"fill": 2**64}, ValueError, "which torch.int64 cannot hold"),
    ("jagged_to_padded", [1, 2], [0, 1], {"fill": 1j}, ValueError, "fill is 1j"),
    ("jagged_to_padded", [1, 2], [0, 1], {"fill": "0"}, TypeError, "fill must be a number"),
    ("padded_to_jagged", [1, 2], [0, 1, 2], {}, ValueError, r"padded must have shape \[S = 2, L, ...\]"),
    ("padded_to_jagged", [[1, 2]], [0, 1, 2], {}, ValueError, "padded must have shape"),
    ("padded_to_jagged", [[1, 2]], [0, 2], {"output_size": 1}, ValueError, "runs from 0 to 2"),
])
def test_refusals_write_nothing(name, x, offsets, options, error, message):
    out = Fenced((1, 1), torch.int64)
    with pytest.raises(error, match=message):
        getattr(launch, name)(tensor(x), tensor(offsets), check=True, out=out.tensor, **options)
    assert out.unchanged()


@given(st.data(), shapes(3, 200), st.integers(0, 60), st.integers(0, 40), st.sampled_from(["right", "left"]))
def test_random_calls_with_any_offsets(data, row, size, longest, side):
    form, offsets = data.draw(st.sampled_from(FORMS)), data.draw(any_offsets(size) | rising_offsets(size, 20))
    check_anywhere(data, *call("jagged_to_padded", offsets, longest, form, side=side), (size, *row))
    shape = len(offsets) - 1, longest, *row[:2]
    check_anywhere(data, *call("padded_to_jagged", sorted(offsets), size, form, side=side), shape)
    with forced_tiling(data.draw(tilings())):
        numbered = torch.arange(1, shape[0] * longest + 1).view(shape[:2]).to(device())
        got = call("padded_to_jagged", offsets, size, form, side=side)[0](numbered).tolist()

    def row_for(place, owner):
        source = partner(place, owner, longest, side)
        return 0 if source is None else source + 1

    assert_one_holder(got, offsets, size, row_for)
