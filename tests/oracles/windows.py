import itertools
import math

from tests.segments import taken
from tests.support import (
    Program,
    bound,
    half,
    whole_numbers,
)
from tilemove import launch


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
