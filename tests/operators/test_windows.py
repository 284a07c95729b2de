import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.segments import taken
from tests.strategies import ANY_INT64, layouts, tilings
from tests.support import (
    DTYPES,
    LAYOUTS,
    Program,
    bound,
    check_gradient,
    check_move,
    each_target,
    each_tiling,
    forced_tiling,
    half,
    on_both_paths,
    whole_numbers,
)
from tilemove import launch

pytestmark = on_both_paths


def places(batch, size, window, shift):
    """For each place of each window, the number of its pixel among all the images', or None for padding."""
    window, shift = ([value] * len(size) if isinstance(value, int) else value for value in (window, shift))
    grid, pixels = [math.ceil(n / w) for n, w in zip(size, window, strict=True)], []
    for image, *numbers in itertools.product(range(batch), *map(range, grid), *map(range, window)):
        pixel = image
        for n, w, s, g, k, i in zip(size, window, shift, grid, numbers[:len(size)], numbers[len(size):], strict=True):
            place = (k * w + i + s) % (g * w)
            pixel = pixel * n + place if pixel is not None and place < n else None
        pixels.append(pixel)
    return pixels, (batch * math.prod(grid), *window)


def window_partition(x, window, shift=0):
    pixels, shape = places(len(x), x.shape[1:-1], window, shift)
    return taken(x.flatten(0, -2), pixels).view(*shape, x.shape[-1])


def window_merge(windows, size, window, shift=0):
    each = places(1, size, window, shift)[1][0]
    batch = len(windows) // each if each else 0
    pixels = places(batch, size, window, shift)[0]
    found = sorted((pixel, place) for place, pixel in enumerate(pixels) if pixel is not None)
    return taken(windows.flatten(0, -2), [place for _, place in found]).view(batch, *size, windows.shape[-1])


def partition(window, shift):
    return bound(launch.window_partition, window_partition, window, shift)


def merge(size, window, shift):
    return bound(launch.window_merge, window_merge, size, window, shift)


WITHOUT_OUT = {
    "window_partition": [lambda x, f=f: f(x[None, :5, :, None]) for f in partition((3, 4), (1, -2))],
    "window_merge": [lambda x, f=f: f(x.view(6, 2, 3, 1)) for f in merge((3, 8), (2, 3), 1)],
}
PROGRAMS = {
    "windows there and back": Program(
        lambda x: launch.window_merge(launch.window_partition(x, 2, (1, 10**30, -1)) * 2, x.shape[1:-1], 2, 1),
        lambda x: window_merge(window_partition(x, 2, (1, 10**30, -1)) * 2, x.shape[1:-1], 2, 1),
        lambda batch: (whole_numbers(batch, 3, 5, 2, 2),),
    ),
}
SHARDED = {
    "window_partition": (*partition(2, 1), (2, 3, 4, 3), {3}),
    "window_merge": (*merge((3, 4), 2, 1), (8, 2, 2, 3), {3}),
}
BATCHED = {
    "window_partition": lambda batch: launch.window_partition(half(batch, 20 + batch % 9, 30 + batch % 7, 96), 7, 3),
    "window_merge": lambda batch: launch.window_merge(half(batch * batch, 7, 7, 96), (7, 7 * batch - 3), 7, 3),
}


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
