"""Random calls, on every tiling. `--hypothesis-profile=long` runs many more."""

import functools
import math

import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import decoding, oracles
from tests.support import DTYPES, check_move, forced_tiling, runnable, tensor
from tilemove import launch
from tilemove.triton_kernels import advance_step, feeds_repeat, triangle
from tilemove.triton_kernels.common import strided_copy

dtypes = st.sampled_from(DTYPES)
SIZES = st.integers(1, 6) | st.sampled_from([0, 2, 3, 8, 16, 33, 64, 200, 520])
ANY_INT64 = st.integers(-(2**63), 2**63 - 1)


def tilings(module):
    return st.sampled_from(runnable(module.TILINGS))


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


def check(data, module, ours, oracle, shape):
    out_layout = (lambda result: data.draw(layouts(result, writable=True))) if data.draw(st.booleans()) else None
    with forced_tiling(data.draw(tilings(module))):
        check_move(ours, oracle, shape, data.draw(dtypes), data.draw(layouts(shape)), out_layout)


def check_named(data, module, name, shape, **options):
    ours, oracle = (functools.partial(getattr(source, name), **options) for source in (launch, oracles))
    check(data, module, ours, oracle, shape)


@given(st.data(), shapes())
def test_roll(data, shape):
    dims = data.draw(st.lists(st.integers(-len(shape), len(shape) - 1), max_size=5)) if shape else []
    shifts = [data.draw(st.integers(-20, 20) | st.integers(-9000, 9000)) for _ in dims or [0]]
    ours = functools.partial(launch.roll, shifts=shifts, dims=dims)
    check(data, strided_copy, ours, lambda x: x.roll(shifts, dims), shape)


@given(st.data(), shapes())
def test_slice_v3(data, shape):
    begin = [data.draw(st.integers(0, n // 2)) for n in shape]
    size = [data.draw(st.just(-1) | st.integers((n - b) // 2, n - b)) for n, b in zip(shape, begin, strict=True)]
    check_named(data, strided_copy, "slice_v3", shape, begin=begin, size=size)


@given(st.data(), shapes())
def test_strided_slice(data, shape):
    axes = data.draw(st.permutations(range(len(shape))))[:data.draw(st.integers(0, len(shape)))]
    steps = [data.draw(st.sampled_from([1, -1, 2, -2, 3, -7])) for _ in axes]
    bounds = [(data.draw(st.integers(-9, 2)), data.draw(st.integers(-2, 600))) for _ in axes]
    bounds = [(low, high) if step > 0 else (~low, ~high) for (low, high), step in zip(bounds, steps, strict=True)]
    starts, ends = [start for start, _ in bounds], [end for _, end in bounds]
    check_named(data, strided_copy, "strided_slice", shape, starts=starts, ends=ends, axes=axes, steps=steps)


@given(st.data(), shapes(4, 300), st.integers(0, 150))
def test_feeds_repeat_with_any_counts(data, row, size):
    counts = data.draw(st.lists(st.integers(0, 4) | st.integers(-2, 40) | ANY_INT64, max_size=12))
    counts = [0] * data.draw(st.sampled_from([0, 0, 60, 250])) + counts

    def ours(x, **out):
        return launch.feeds_repeat(x, tensor(counts, dtype=torch.int64), size, check=False, **out)

    def oracle(x):
        return oracles.feeds_repeat(x, counts, size) if size else x[:0]

    check(data, feeds_repeat, ours, oracle, (len(counts), *row))


@given(st.data(), shapes(3, 8), st.integers(0, 12) | st.sampled_from([16, 33, 64, 100]), st.booleans())
def test_triangles(data, batch, n, packing):
    form = {
        "uplo": data.draw(st.sampled_from("UL")), "order": data.draw(st.sampled_from(["column", "row"])),
        "diagonal": data.draw(st.booleans()),
    }
    if packing:
        check_named(data, triangle, "trttp", (*batch, n, n), **form)
    else:
        check_named(data, triangle, "tpttr", (*batch, n * (n + 1) // 2), symmetric=data.draw(st.booleans()), **form)


@given(
    st.data(), st.integers(0, 70), st.integers(0, 5), st.sampled_from([1, 2, 3, 16, 48, 2**30, 2**40]),
    st.sampled_from([0, 0, 1, 3, 17]),
)
def test_advance_step_with_any_values(data, requests, width, block_size, drafts):
    queries = requests if drafts else data.draw(st.integers(0, requests))
    cores = None if drafts else data.draw(st.none() | st.integers(1, 50))
    tensors = decoding.values(requests, queries, width, block_size, drafts, flat=data.draw(st.booleans()))
    for source in tensors.values():
        for place, value in data.draw(st.lists(st.tuples(st.integers(0, 99), ANY_INT64), max_size=4)):
            source.view(-1)[place % max(source.numel(), 1):][:3] = value
    narrow = data.draw(st.sets(st.sampled_from(sorted(tensors))))
    layout = data.draw(st.sampled_from(["contiguous", "offset", "padded", "stepped", "transposed"]))
    with forced_tiling(data.draw(tilings(advance_step))):
        decoding.check_step(decoding.fenced(tensors, narrow, layout), block_size, cann_cores=cores, check=False)
