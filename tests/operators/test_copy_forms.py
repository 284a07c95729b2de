"""The forms that `roll` and the slices take on Ascend, where a plain box would load or store short runs."""

import pytest
import torch

from tests.oracles import roll as rolls
from tests.oracles import slice as slices
from tests.support import Fenced, assert_same_bits, check_gradient, on_ascend
from tilemove import launch
from tilemove.launch import _slice

pytestmark = [on_ascend, pytest.mark.usefixtures("tiling")]


def forms(launches):
    """What each launch is: "gathered", "zeros", "transposed" or "boxes"."""

    def form(entry):
        if entry.args["x_ptr"] is None:
            return "zeros"
        is_turned = "transpose" in entry.name or entry.args.get("x_step")
        return "gathered" if "shuffle" in entry.name else "transposed" if is_turned else "boxes"

    return list(map(form, launches))


@pytest.mark.parametrize(("shape", "shifts", "dims", "dtype", "layout", "form"), [
    ((150, 300), (7, -100), (0, 1), torch.uint8, "transposed", "transposed"),
    ((70, 130), 1105, None, torch.half, "transposed", "transposed"),
    ((40, 150), (7, 100), (0, 1), torch.int64, "transposed", "gathered"),
    ((700, 2, 5, 3), (300, 1, 2, 1), (0, 1, 2, 3), torch.uint8, "contiguous", "gathered"),
    ((2, 5, 40, 11), (1, 2, 9, 4), (0, 1, 2, 3), torch.half, "channels_last", "gathered"),
    ((3, 2, 4, 9, 5), (1, 1, 3, 2), (0, 1, 2, 4), torch.int32, "padded", "gathered"),
], ids=str)
def test_rolls(explained, shape, shifts, dims, dtype, layout, form):
    rolls.check(shape, shifts, dims, dtype, layout)
    assert set(forms(explained)) == {form}


@pytest.mark.parametrize(("shape", "shifts", "dtype", "layout", "form"), [
    ((1, 40, 1, 130), (0, -3, 0, 70), torch.int32, "channels_last", "transposed"),
    ((3, 4, 300, 7), (-1, 1, -50, 2), torch.int8, "channels_last", "gathered"),
    ((2, 500, 2, 3), (0, 9, 1, -1), torch.int64, "contiguous", "gathered"),
], ids=str)
def test_rolls_with_a_fill(explained, shape, shifts, dtype, layout, form):
    x = Fenced(shape, dtype, layout, random=True).tensor
    ends = [end for shift in reversed(shifts) for end in (shift, -shift)]
    assert_same_bits(launch.roll(x, shifts, range(4), fill=77), torch.nn.functional.pad(x.cpu(), ends, value=77))
    assert set(forms(explained)) == {form}


@pytest.mark.parametrize(("shape", "steps", "dtype", "form"), [
    ((2, 70, 3, 50), (-1, 1, 1, 1), torch.half, "transposed"),
    ((2, 3, 30, 50), (1, 1, 1, 1), torch.uint8, "gathered"),
    ((2, 45, 37, 16), (1, -2, -1, 1), torch.half, "gathered"),
], ids=str)
def test_slices_of_channels_last(explained, shape, steps, dtype, form):
    starts, ends = [0 if step > 0 else -1 for step in steps], [999 * step for step in steps]
    slices.check("strided_slice", shape, (starts, ends, None, steps), dtype, "channels_last")
    assert set(forms(explained)) == {form}


@pytest.mark.parametrize(("shape", "args", "wanted"), [
    ((90, 9, 7), ([0, 7, 1], [90, 0, 6], None, [1, -2, 1]), ["zeros", "gathered"]),
    ((9, 600), ([1, 0], [9, 597], None, [3, 1]), ["zeros"] * 4 + ["boxes"]),
], ids=["short margins", "margins and gaps apart"])
def test_gradients(explained, monkeypatch, shape, args, wanted):
    monkeypatch.setattr(_slice, "LAUNCH_BYTES", 0)  # as if the call were large
    check_gradient(*slices.call("strided_slice", *args), shape, torch.half)
    assert forms(explained)[1:] == wanted
