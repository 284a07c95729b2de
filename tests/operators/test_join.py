"""`cat`, `stack` and `split`."""

import math
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.join import both, cat, split, stack
from tests.strategies import layouts, shapes, tilings
from tests.support import (
    DTYPES,
    PATHS,
    Fenced,
    Passing,
    each_target,
    each_tiling,
    forced_tiling,
    half,
    on_both_paths,
    on_tilings,
    whole_numbers,
    without_plans,
)
from tilemove import launch
from tilemove.launch._runtime import variants

pytestmark = on_both_paths


def along(shape, dim, length):
    return *shape[:dim], length, *shape[dim + 1:]


def check_join(name, shapes, dim, dtype, layouts, out_layout="contiguous"):
    pieces = [Fenced(shape, dtype, layout, random=True) for shape, layout in zip(shapes, layouts, strict=True)]
    want = {"cat": cat, "stack": stack}[name]([piece.bytes() for piece in pieces], dim)
    shape = want.shape[:-1]
    out = Fenced(shape, dtype, out_layout(shape) if callable(out_layout) else out_layout)
    assert getattr(launch, name)([piece.tensor for piece in pieces], dim, out=out.tensor) is out.tensor
    assert torch.equal(out.bytes(), want) and out.fence_intact() and all(piece.unchanged() for piece in pieces)


def check_split(shapes, dim, dtype, layouts, layout="contiguous"):
    sizes = [shape[dim] for shape in shapes]
    shape = along(shapes[0], dim, sum(sizes))
    x = Fenced(shape, dtype, layout(shape) if callable(layout) else layout, random=True)
    outs = [Fenced(shape, dtype, own) for shape, own in zip(shapes, layouts, strict=True)]
    got = launch.split(x.tensor, sizes, dim, out=[out.tensor for out in outs])
    for part, out, want in zip(got, outs, x.bytes().split(sizes, dim), strict=True):
        assert part is out.tensor and torch.equal(out.bytes(), want) and out.fence_intact()
    assert x.unchanged()


def check_both_ways(shape, dim, lengths, dtype, layouts=("contiguous",), whole="contiguous"):
    pieces = [along(shape, dim, length) for length in lengths]
    for check, *name in ((check_join, "cat"), (check_split,)):
        check(*name, pieces, dim, dtype, (layouts * len(lengths))[:len(lengths)], whole)


@each_tiling
def test_every_tiling(tiling):
    check_both_ways((9, 0), 1, [301, 1290], torch.half)


@each_target
@pytest.mark.parametrize(("shape", "dim", "lengths", "dtype", "layouts", "whole"), [
    ((3, 0, 16), 1, [64, 0, 8], torch.bfloat16, ("contiguous",), "contiguous"),
    ((1500, 0), 1, [3, 1, 13], torch.half, ("contiguous",), "contiguous"),
    ((2, 3, 90, 0), 3, [32, 32], torch.half, ("contiguous", "padded", "channels_last"), "contiguous"),
    ((200, 0), 1, [2, 1, 1, 5, 3, 1, 1, 2, 4, 1], torch.uint8, ("contiguous", "transposed"), "offset"),
    ((2, 0, 70), 1, [1, 50], torch.float32, ("contiguous", "channels_last"), "contiguous"),
    ((2, 0, 32), 1, [16, 48], torch.half, ("contiguous", "channels_last"), "contiguous"),
    ((300, 0, 6), 1, [5, 2, 3], torch.half, ("contiguous", "channels_last", "transposed"), "contiguous"),
    ((0, 600), 0, [2, 3], torch.int16, ("stepped",), "contiguous"),
    ((2, 0, 2, 3, 2, 2), 1, [2, 3], torch.int64, ("padded", "transposed"), "padded"),
    ((2, 22, 9, 0), 3, [4, 4, 4], torch.float32, ("contiguous", "channels_last", "channels_last"), "contiguous"),
    ((0, 70), 0, [50, 45, 1], torch.uint8, ("contiguous", "transposed"), "contiguous"),
], ids=[
    "aligned", "short rows", "halves", "ten pieces", "class token", "aligned transpose", "small matrices", "steps",
    "six axes", "narrow and turned", "the largest is dense",
])
def test_forms(tiling, shape, dim, lengths, dtype, layouts, whole):
    check_both_ways(shape, dim, lengths, dtype, layouts, whole)


@each_target
@pytest.mark.parametrize("dim", [0, 2])
def test_stack(tiling, dim):
    check_join("stack", [(50, 12)] * 2, dim, torch.half, ["stepped", ([0, 1], 0)])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check_both_ways((3, 0), 1, [2, 5], dtype)


def test_0d_tensors_stack_and_empty_ones_join():
    check_join("stack", [()] * 3, 0, torch.int32, ["offset"] * 3)
    check_both_ways((0, 0), 1, [2, 3], torch.int32)
    check_both_ways((4, 0), 1, [0, 0], torch.int32)
    assert launch.split(whole_numbers(0), []) == ()


@pytest.mark.parametrize(("length", "size"), [(7, 3), (6, 3), (2, 5), (0, 2), (0, 0)])
def test_one_size_for_all_parts(length, size):
    x = whole_numbers(2, length)
    got = launch.split(x, size, -1)
    assert type(got) is tuple and all(part.is_contiguous() and part._base is None for part in got)
    assert [part.tolist() for part in got] == [part.tolist() for part in x.split(size, -1)]


@on_tilings(PATHS[-1:])
def test_eight_tensors_to_a_launch_and_few_variants(tiling):
    launches, compiled = [], set()

    def counted(backend, function, args, *others):
        constants = [value for name, value in args.items() if name.isupper()]
        compiled.add((function.__name__, len(args.get("x_ptrs", ())), *map(str, constants)))
        return lambda *values: launches.append(function)

    with mock.patch.object(variants, "build", counted), without_plans():
        for count in range(1, 41):
            launches.clear()
            pieces = [half(3 + (count * k) % 11, 700, device=whole_numbers(1).device) for k in range(count)]
            launch.split(launch.cat(pieces), [len(piece) for piece in pieces])
            assert len(launches) == 2 * math.ceil(count / 8)
    assert len(compiled) <= 2 * 4


def test_gradients_of_some_inputs_and_of_some_parts():
    x, constant = whole_numbers(2, 3).requires_grad_(), whole_numbers(2, 2)

    def gradient(cat, split):
        return torch.autograd.grad(split(cat([x, constant, x], 1), [2, 5, 1], 1)[1].square().sum(), x)[0]

    assert torch.equal(gradient(launch.cat, launch.split), gradient(cat, split))
    tangent = whole_numbers(2, 3)
    _, got = torch.func.jvp(lambda x: launch.cat([constant, x], 1), (x.detach(),), (tangent,))
    assert torch.equal(got, cat([0 * constant, tangent], 1))


@pytest.mark.parametrize("name", ["cat", "stack"])
def test_vmap_over_some_of_the_tensors(name):
    batch, shared = whole_numbers(2, 5, 3), whole_numbers(2, 3)
    ours, oracle = (torch.vmap(f, 1)(batch) for f in both(name, lambda f, x: f([shared, x], -1)))
    assert torch.equal(ours, oracle)


def zeros(*shape):
    return 0 * whole_numbers(*shape)


def overlapping_outs(x):
    buffer = zeros(9)
    return launch.split(x, 1, out=[buffer[:3].view(1, 3), buffer[2:5].view(1, 3)])


@pytest.mark.parametrize("route", [torch.no_grad, Passing])
@pytest.mark.parametrize(("call", "error", "message"), [
    (lambda x: launch.cat([]), ValueError, "tensors is empty"),
    (lambda x: launch.stack(x), TypeError, "tensors must be a list or tuple of tensors, got Tensor"),
    (lambda x: launch.cat([x, None]), TypeError, r"tensors\[1\] must be a tensor, got NoneType"),
    (lambda x: launch.cat([x, x, x.half()]), TypeError, r"tensors\[2\] is torch.float16 .* nothing is promoted"),
    (lambda x: launch.cat([x, zeros(0)]), ValueError, r"tensors\[1\] has shape \(0,\) .* same rank"),
    (lambda x: launch.cat([x, x, x.T]), ValueError, r"tensors\[2\] has shape \(3, 2\) .* only along axis 0"),
    (lambda x: launch.cat([x, x.to("meta")]), ValueError, r"tensors\[1\] is on meta"),
    (lambda x: launch.cat([x[0, 0]]), ValueError, "0-d"),
    (lambda x: launch.cat([x], 2), IndexError, "dim holds 2"),
    (lambda x: launch.cat([x], 1.0), TypeError, "dim must be an integer"),
    (lambda x: launch.cat([x[:1], zeros(1, 3)], out=x), ValueError, "out overlaps"),
    (lambda x: launch.stack([x, x[:1]]), ValueError, r"tensors\[1\] has shape \(1, 3\) .* one shape"),
    (lambda x: launch.stack([x], -4), IndexError, "dim holds -4"),
    (lambda x: launch.split(x, [3, -1]), ValueError, r"sizes\[1\] is -1"),
    (lambda x: launch.split(x, [1, 1], 1), ValueError, "add up to 2, but axis 1 of x has length 3"),
    (lambda x: launch.split(x, []), ValueError, "add up to 0"),
    (lambda x: launch.split(x, 0), ValueError, "sizes is 0"),
    (lambda x: launch.split(x, 1, out=zeros(2, 1, 3)), TypeError, "out must be a list or tuple"),
    (lambda x: launch.split(x, 1, out=[zeros(1, 3)]), ValueError, "each of the 2 parts, got 1"),
    (lambda x: launch.split(x, 1, out=[zeros(1, 3), None]), TypeError, r"out\[1\] must be a tensor"),
    (lambda x: launch.split(x, 1, out=[zeros(1, 3), zeros(3)]), ValueError, r"out\[1\] must have the result's shape"),
    (overlapping_outs, ValueError, r"out\[[01]\] overlaps out\[[01]\]"),
])
def test_refusals(route, call, error, message):
    x = whole_numbers(2, 3)
    before = x.clone()
    with route(), pytest.raises(error, match=message):
        call(x)
    assert torch.equal(x, before)


@given(st.data(), shapes(most_axes=5, most_elements=2000).filter(len), st.sampled_from(["cat", "stack", "split"]))
def test_random_joins(data, shape, name):
    dim = data.draw(st.integers(0, len(shape) - (name != "stack")))
    count = data.draw(st.sampled_from([1, 2, 2, 3, 4, 10]))
    pieces = [shape] * count
    if name != "stack":
        pieces = [along(shape, dim, data.draw(st.integers(0, shape[dim]))) for _ in pieces]
    own = [data.draw(layouts(piece, writable=name == "split")) for piece in pieces]
    dtype = data.draw(st.sampled_from(DTYPES))
    args = pieces, dim, dtype, own, lambda whole: data.draw(layouts(whole, writable=name != "split"))
    with forced_tiling(data.draw(tilings())):
        check_split(*args) if name == "split" else check_join(name, *args)


@each_tiling
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64], ids=str)
def test_long_transposed_pieces_whose_last_tiles_are_short(tiling, dtype):
    check_both_ways((1100, 1), 1, [326, 70, 1031], dtype, ("transposed", "contiguous", "transposed"))
    check_both_ways((1, 1100), 0, [326, 3], dtype, whole="transposed")
