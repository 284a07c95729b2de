"""Random calls, for the property tests. `--hypothesis-profile=long` draws many more."""

import math

from hypothesis import strategies as st

from tests.support import DTYPES, HOME, PATHS, REFERENCE, check_move, forced_tiling
from tilemove.launch._runtime import backends

SIZES = st.integers(1, 6) | st.sampled_from([0, 2, 3, 8, 16, 33, 64, 200, 520])
ANY_INT64 = st.integers(-(2**63), 2**63 - 1)


def tilings():
    """Any of a kernel's configs, unless the test is on the torch path."""
    return st.sampled_from([REFERENCE] if backends.for_device(HOME) is backends.TORCH else PATHS)


@st.composite
def shapes(draw, most_axes=6, most_elements=6000):
    shape = []
    for size in draw(st.lists(SIZES, max_size=most_axes)):
        shape.append(size if math.prod(max(n, 1) for n in shape) * size <= most_elements else 1)
    return tuple(shape)


@st.composite
def layouts(draw, shape, writable=False):
    """Strides in any order, with steps and gaps, and a storage offset. An input's may also be expanded."""
    natural = list(reversed(range(len(shape))))
    strides, stride = [0] * len(shape), draw(st.sampled_from([1, 1, 1, 2, 3]))
    for axis in draw(st.just(natural) | st.permutations(natural)):
        if writable or draw(st.integers(0, 9)) < 9:
            strides[axis] = stride
            stride = stride * max(shape[axis], 1) + draw(st.sampled_from([0, 0, 0, 1, 16]))
    return strides, draw(st.sampled_from([0, 0, 1, 3, 8, 16]))


def check_anywhere(data, ours, oracle, shape):
    """`check_move` with a drawn config, dtype and layouts."""
    out_layout = (lambda result: data.draw(layouts(result, writable=True))) if data.draw(st.booleans()) else None
    with forced_tiling(data.draw(tilings())):
        check_move(ours, oracle, shape, data.draw(st.sampled_from(DTYPES)), data.draw(layouts(shape)), out_layout)
