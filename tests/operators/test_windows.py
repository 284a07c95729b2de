
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.windows import merge, partition, places
from tests.strategies import ANY_INT64, layouts, tilings
from tests.support import (
    DTYPES,
    LAYOUTS,
    check_gradient,
    check_move,
    device,
    each_target,
    each_tiling,
    forced_tiling,
    on_both_paths,
    whole_numbers,
)
from tilemove import launch
from tilemove.launch._runtime import backends

pytestmark = on_both_paths


def check_both(shape, window, shift, dtype=torch.float32, layout="contiguous"):
    windows = *places(shape[0], shape[1:-1], window, shift)[1], shape[-1]
    for functions, source in ((partition(window, shift), shape), (merge(shape[1:-1], window, shift), windows)):
        check_move(*functions, source, dtype, layout(source) if callable(layout) else layout, out_layout=None)


@each_tiling
@pytest.mark.parametrize(("shape", "window", "shift", "dtype"), [
    ((2, 9, 40, 96), 7, 3, torch.half), ((2, 3, 5, 7, 13), (2, 4, 3), (1, -2, 5), torch.float32),
    ((1, 3, 700, 1), (2, 300), (0, 250), torch.uint8),
])
def test_every_tiling(tiling, shape, window, shift, dtype):
    check_both(shape, window, shift, dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check_both((2, 3, 4, 5), 2, 1, dtype)


@each_target
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tiling, layout):
    check_both((2, 3, 4, 5), 2, 1, layout=layout)


@each_target
@pytest.mark.parametrize(("window", "on_ascend"), [(7, 2), (16, 1)])
def test_ascend_copies_a_channels_first_image_first_if_its_windows_are_narrow(tiling, monkeypatch, window, on_ascend):
    monkeypatch.setattr("tilemove.launch._tiling.ascend.rows.STAGED_WORDS", 1 << 10)
    x = torch.randint(1000, (1, 96, window, 2 * window), dtype=torch.int16).to(device()).permute(0, 2, 3, 1)
    ours, oracle = partition(window, 3)
    with launch.explain() as launches:
        assert torch.equal(ours(x).cpu(), oracle(x.cpu()))
    assert len(launches) == (on_ascend if backends.for_device(device()).kernels == "ascend" else 1)


@each_target
def test_every_shift_of_a_window_longer_than_its_axis(tiling):
    for shift in range(-5, 6):
        check_both((1, 3, 2, 2), 5, (shift, 1 - shift))


@pytest.mark.parametrize("shape", [(0, 3, 4, 2), (2, 3, 4, 0), (2, 0, 4, 2), (2, 3, 4, 0, 2)])
def test_empty_tensors(shape):
    check_both(shape, 2, 1)
    check_gradient(*partition(2, 1), shape)


def test_the_swin_authors_formulation_on_a_grid_that_is_not_square():
    x = whole_numbers(2, 4, 6, 3)
    windows = x.roll((-1, -1), (1, 2)).view(2, 2, 2, 3, 2, 3).permute(0, 1, 3, 2, 4, 5).reshape(-1, 2, 2, 3)
    assert torch.equal(launch.window_partition(x, 2, 1), windows)
    assert torch.equal(launch.window_merge(windows, (4, 6), 2, 1), x)


@pytest.mark.parametrize(("call", "error", "message"), [
    (lambda x: launch.window_partition(x[0], 2), ValueError, "x must have rank 4 or 5"),
    (lambda x: launch.window_partition(x, [2]), ValueError, r"window must be one integer, or one for each of 2 axes"),
    (lambda x: launch.window_partition(x, 2, (1, 1, 1)), ValueError, "shift must be one integer, or"),
    (lambda x: launch.window_partition(x, (2, 0)), ValueError, "window must be at least 1"),
    (lambda x: launch.window_partition(x, 2.0), TypeError, "window must be an integer"),
    (lambda x: launch.window_merge(x, (2, -1), 2), ValueError, "size must not be negative"),
    (lambda x: launch.window_merge(x, (2, 4), 2), ValueError, r"windows must have shape \[B \* 2, 2, 2, C\]"),
    (lambda x: launch.window_merge(x, (2, 0), 2), ValueError, "windows must have shape"),
    (lambda x: launch.window_merge(x, (3, 3), 3), ValueError, "windows must have shape"),
])
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(whole_numbers(3, 2, 2, 1))


@given(st.data(), st.lists(st.integers(0, 6), min_size=2, max_size=3), st.sampled_from([1, 3, 8, 40]))
def test_random_calls(data, size, channels):
    window = [data.draw(st.sampled_from([1, 2, 3, 7])) for _ in size]
    shift = [data.draw(st.integers(-9, 9) | ANY_INT64) for _ in size]
    with forced_tiling(data.draw(tilings())):
        shape, dtype = (data.draw(st.integers(1, 2)), *size, channels), data.draw(st.sampled_from(DTYPES))
        check_both(shape, window, shift, dtype, lambda source: data.draw(layouts(source)))
