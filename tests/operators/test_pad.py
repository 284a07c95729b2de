import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.pad import call, pad
from tests.strategies import check_anywhere, shapes
from tests.support import (
    DTYPES,
    Fenced,
    Passing,
    as_bytes,
    check_gradient,
    check_move,
    each_target,
    each_tiling,
    no_new_plans,
    on_both_paths,
    whole_numbers,
)
from tilemove import launch

pytestmark = on_both_paths


@each_tiling
@pytest.mark.parametrize(("shape", "widths", "dtype"), [
    ((3, 9, 700), (8, 16, 2, 0), torch.half), ((5, 30, 30), (1, 2, 3, -1), torch.float32),
], ids=["long rows", "short rows"])
def test_every_tiling(tiling, shape, widths, dtype):
    check_move(*call(widths), shape, dtype)


@each_target
@pytest.mark.parametrize(("shape", "widths", "dtype", "layout"), [
    ((2, 700, 2), (0, 1, 5, -3), torch.uint8, "contiguous"),
    ((2, 40, 400), (70, 0, -1, 2), torch.half, "transposed"),
    ((2, 2, 2, 2, 2, 3, 2), (1, 0, 0, 1) * 3 + (1, -1), torch.int32, "padded"),
    ((6, 11), (-1, -2, 0, -3), torch.int16, "offset"),
    ((3, 4), (-4, 9, 1, 0), torch.int16, "contiguous"),
    ((0, 4), (0, 0, 1, 2), torch.int16, "contiguous"),
], ids=["pixels", "transposed", "seven axes", "only crops", "all is cropped", "empty"])
def test_forms(tiling, shape, widths, dtype, layout):
    check_move(*call(widths), shape, dtype, layout)


def check_fill(shape, widths, dtype, fill):
    x = Fenced(shape, dtype, random=True)
    elements = torch.cat([as_bytes(torch.full((1,), fill, dtype=dtype)), x.bytes().flatten(0, -2)])
    picks = pad(torch.arange(1, len(elements)).view(shape), widths)
    assert torch.equal(as_bytes(launch.pad(x.tensor, widths, fill=fill)), elements[picks])


@each_tiling
def test_a_transposed_source_on_every_tiling(tiling):
    pair = lambda x, **out: launch.pad(x, (3, 2), **out), lambda x: torch.nn.functional.pad(x, (3, 2))
    check_move(*pair, (300, 400), torch.half, "transposed")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_with_a_fill(dtype):
    check_fill((3, 5), (2, 1, 0, 1), dtype, 1)


@each_target
@pytest.mark.parametrize(("shape", "dtype", "fill"), [
    ((40, 5), torch.int64, -(2**40) - 3), ((2, 400), torch.complex128, 1 - 2j), ((40, 6), torch.half, -0.0),
], ids=str)
def test_fills_of_several_words_and_of_half_a_word(tiling, shape, dtype, fill):
    check_fill(shape, (2, 4, 1, 1), dtype, fill)


def test_a_0d_tensor_has_no_axis_to_pad():
    check_move(*call(()), ())


@each_target
def test_the_gradient_crops_and_pads(tiling):
    check_gradient(*call((3, -2, -1, 4), fill=5), (7, 90))


def test_new_widths_share_plans():
    def pad_by(*widths):
        for width in widths:
            check_move(*call((0, 0, width, 40 - width)), (3, 33), torch.half)

    pad_by(1, 3, 17, 39)
    with no_new_plans():
        pad_by(5, 21, 33)


@pytest.mark.parametrize("route", [torch.no_grad, Passing])
@pytest.mark.parametrize(("widths", "fill", "error", "message"), [
    ((1, 2, 3), 0, ValueError, "widths must hold a pair for each padded axis, got 3"),
    ((1,) * 6, 0, ValueError, "3 pairs, but x has only 2 axes"),
    ((-3, -1), 0, ValueError, "crops 4 from axis 1, whose length is 3"),
    ((0, 0, -3, 9), 0, ValueError, "crops 3 from axis 0"),
    ((1, 2**63), 0, ValueError, "widths"),
    ((1, 1.5), 0, TypeError, "each of widths must be an integer"),
    ((1, 1), None, TypeError, "fill must be a number"),
    ((1, 1), 1j, ValueError, "fill is 1j"),
])
def test_refusals(route, widths, fill, error, message):
    with route(), pytest.raises(error, match=message):
        launch.pad(whole_numbers(2, 3), widths, fill=fill)


@given(st.data(), shapes(most_axes=4, most_elements=1500))
def test_random_pads(data, shape):
    padded = shape[::-1][:data.draw(st.integers(0, len(shape)))]
    widths = [data.draw(st.integers(-(n // 2), n // 4 + 1)) for n in padded for _ in range(2)]
    check_anywhere(data, *call(widths), shape)
