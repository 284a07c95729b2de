"""The rules that hold for every operator."""

import contextlib
import inspect
import threading

import pytest
import torch

from tests.samples import CALLS, CALLS_WITH_OUT, LAUNCHERS, PROGRAMS, each_call, each_call_with_out
from tests.support import (
    EXTRA,
    HOME,
    Fenced,
    Passing,
    assert_same_bits,
    device,
    each_target,
    on_both_paths,
    tensor,
    without_plans,
)
from tilemove import launch

pytestmark = on_both_paths
VIEWS = {
    "conjugate": (torch.complex64, torch.conj),
    "wide conjugate": (torch.complex128, torch.conj),
    "narrow conjugate": (torch.complex32, torch.conj),
    "imaginary part of a conjugate": (torch.complex64, lambda x: x.conj().imag),
    "negative conjugate": (torch.complex64, lambda x: torch._neg_view(x.conj())),
    "negative integer": (torch.int16, torch._neg_view),
}


@each_call
@pytest.mark.parametrize(("dtype", "view"), VIEWS.values(), ids=VIEWS)
def test_views_read_and_write_their_logical_values(ours, oracle, dtype, view):
    values = (100 * torch.randn(6, 6, dtype=torch.complex64 if dtype.is_complex else None)).to(dtype)
    logical = view(values).resolve_conj().resolve_neg()
    want = oracle(logical.to(torch.complex64)).to(dtype) if dtype is torch.complex32 else oracle(logical)
    x = view(values.to(device()))
    assert_same_bits(ours(x), want)
    if (ours, oracle) in CALLS_WITH_OUT.values():
        out = view(torch.ones(want.shape, dtype=dtype).to(device()))
        exact = torch.complex128 if dtype.is_complex else dtype  # torch's own negation may lose the sign of a zero
        assert torch.equal(ours(x, out=out).cpu().to(exact), want.to(exact))


@each_call
@pytest.mark.parametrize("view", [torch.conj, torch._neg_view], ids=["conjugate", "negative"])
def test_a_gradient_that_arrives_as_a_view(ours, oracle, view):
    x = torch.zeros(6, 6, dtype=torch.complex64, requires_grad=True)
    grad = torch.randint(-9, 10, oracle(x).shape) * (1 + 2j)
    (got,) = torch.autograd.grad(ours(x.to(device())), x, view(grad.to(device())))
    assert torch.equal(got, torch.autograd.grad(oracle(x), x, view(grad).resolve_conj().resolve_neg())[0])


@each_call_with_out
@pytest.mark.parametrize(("make", "error", "message"), [
    (lambda y: y.double(), TypeError, "out must have the result's dtype torch.float32, got torch.float64"),
    (lambda y: y[None], ValueError, "out must have the result's shape"),
    (lambda y: y.view(-1)[0].expand(y.shape), ValueError, "out overlaps itself"),
    (lambda y: y.tolist(), TypeError, "out must be a tensor, got list"),
    (lambda y: y.to("meta"), ValueError, "out is on meta"),
], ids=["dtype", "shape", "expanded", "list", "device"])
def test_unfit_out(ours, oracle, make, error, message):
    x = torch.randn(6, 6)
    with pytest.raises(error, match=message):
        ours(x.to(device()), out=make(oracle(x).contiguous().to(device())))


@each_call_with_out
def test_out_may_interleave_with_the_input_but_not_overlap_it(ours, oracle):
    buffer = torch.randn(200, 2).to(device())
    x, before = buffer[:36, 0].view(6, 6), buffer.clone()
    want = oracle(x.cpu())
    with pytest.raises(ValueError, match="out overlaps"):
        ours(x, out=buffer[35:35 + want.numel(), 0].view(want.shape))
    assert torch.equal(buffer, before)
    assert torch.equal(ours(x, out=buffer[:want.numel(), 1].view(want.shape)).cpu(), want)


def test_self_overlap_is_decided_exactly():
    x = torch.arange(6.0).view(2, 3).to(device())
    out = torch.zeros(20).to(device())
    assert torch.equal(launch.roll(x, 1, 1, out=out.as_strided((2, 3), (3, 2))), x.roll(1, 1))
    with pytest.raises(ValueError, match="out overlaps itself"):
        launch.roll(x, 1, 1, out=out.as_strided((2, 3), (4, 2)))


@pytest.mark.parametrize("name", LAUNCHERS)
def test_inputs_that_are_not_dense(name):
    parameters = inspect.signature(getattr(launch, name)).parameters.values()
    required = [p for p in parameters if p.default is p.empty]
    sparse = torch.eye(6).to_sparse()
    args = [[sparse] if p.name == "tensors" else sparse if "Tensor" in str(p) else 1 for p in required]
    with pytest.raises(TypeError, match="must be a dense tensor"):
        getattr(launch, name)(*args)


each_route = pytest.mark.parametrize("route", [contextlib.nullcontext, Passing], ids=["direct", "dispatcher"])


@each_route
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
@pytest.mark.parametrize(("kept", "fate"), [(0, "freed"), (0.25, "shrunk")])
def test_a_storage_resized_under_any_argument(route, program, kept, fate):
    for place in range(len(program.inputs(8))):
        inputs = program.inputs(8)
        if inputs[place].ndim:  # a 0-d tensor is an integer, which torch reads
            program.ours(*inputs)  # a kept plan must not hide it
            storage = inputs[place].untyped_storage()
            storage.resize_(int(kept * inputs[place].nbytes))
            # A sample that takes a view of its input meets torch's own refusal first.
            with route(), pytest.raises((ValueError, RuntimeError), match=f"was {fate}|out of bounds for storage"):
                program.ours(*inputs)


@each_route
@each_call_with_out
def test_out_needs_its_own_memory_on_either_route(route, ours, oracle):
    x = torch.randn(6, 6).to(device())
    shape, buffer = oracle(x).shape, torch.zeros(400).to(device())
    tail = buffer[200:200 + shape.numel()].view(shape)
    with route():
        if len(shape) > 1:
            with pytest.raises(ValueError, match="out overlaps itself"):
                ours(x, out=buffer.as_strided(shape, [1] * len(shape)))
        with pytest.raises(ValueError, match="out overlaps"):
            ours(buffer[190:226].view(6, 6), out=tail)
        assert not buffer.any()
        buffer.untyped_storage().resize_(804)
        with pytest.raises(ValueError, match=r"out has shape .* shrunk to 804 bytes"):
            ours(x, out=tail)


def test_tensors_on_two_devices():
    with pytest.raises(ValueError, match="repeats is on meta but feeds is on"):
        launch.feeds_repeat(tensor([1.0]), torch.ones(1, dtype=torch.int64, device="meta"), 1)


@each_target
@each_call
@pytest.mark.parametrize("stride", [pytest.param(2**29 + 16, marks=[EXTRA] * (HOME.type == "cpu")), 2**31 + 16])
def test_offsets_past_32_bits(tiling, ours, oracle, stride):
    values = torch.randint(256, (6, 6), dtype=torch.uint8)
    want = oracle(values)
    if stride > 2**31 and device().type != "cpu":
        pytest.skip("on a device the bytes between the rows take up memory too: 10 GiB")

    def spread(shape):  # as far as six rows reach
        strides = (stride * 5 // max(shape[0] - 1, 5) // 16 * 16, *torch.empty(shape).stride()[1:])
        return torch.empty_strided(shape, strides, dtype=torch.uint8, device=device())

    assert torch.equal(ours(spread(values.shape).copy_(values)).cpu(), want)
    if (ours, oracle) in CALLS_WITH_OUT.values():
        assert torch.equal(ours(values.to(device()), out=spread(want.shape)).contiguous().cpu(), want)


@each_call
@pytest.mark.parametrize("name", ["float4_e2m1fn_x2", "uint4", "bits16"])
def test_dtypes_that_torch_can_neither_fill_nor_copy(ours, oracle, name):
    if not hasattr(torch, name):
        pytest.skip(f"this torch has no {name}")
    dtype = getattr(torch, name)
    words = torch.randint(1, 100, (6, 6)).to(torch.uint8 if dtype.itemsize == 1 else torch.int16)
    got = ours(words.to(device()).view(dtype))
    assert torch.equal(got.view(words.dtype).cpu(), oracle(words))
    if (ours, oracle) in CALLS_WITH_OUT.values():
        out = torch.ones_like(got.view(words.dtype))
        ours(words.to(device()).view(dtype), out=out.view(dtype))
        assert torch.equal(out.cpu(), oracle(words))


FAR_INTEGERS = {
    "max_length": lambda x, n: launch.jagged_to_padded(x, tensor([0, 6]), n),
    "output_size": lambda x, n: launch.feeds_repeat(x, tensor([1] * 6), n),
    "fill": lambda x, n: launch.roll(x, 1, fill=4 * n),
    "begin": lambda x, n: launch.slice_v3(x, (n, 0), (1, 1)),
    "dim": lambda x, n: launch.roll(x, 1, n),
    "axes": lambda x, n: launch.strided_slice(x, 0, 1, n),
    "size": lambda x, n: launch.window_merge(x.view(1, 6, 6, 1), n, 6),
    "block_size": lambda x, n: launch.slot_mapping(tensor([[1]]), tensor([0]), tensor([0, 1]), n),
}


@pytest.mark.parametrize("name", FAR_INTEGERS)
@pytest.mark.parametrize("far", [2**63, -(2**63)])
def test_an_integer_beyond_the_dispatchers_is_refused_as_in_a_direct_call(name, far):
    x = torch.ones(6, 6).to(device())
    with pytest.raises((ValueError, IndexError), match=name) as direct:
        FAR_INTEGERS[name](x, far)
    with Passing(), pytest.raises(direct.type, match=name):
        FAR_INTEGERS[name](x.requires_grad_(), far)


def test_eight_threads_on_first_use():
    source, gate, results = Fenced((6, 6), torch.int32, "padded", random=True), threading.Barrier(8), []

    def work():
        gate.wait()
        results.append([ours(source.tensor).cpu() for ours, _ in CALLS.values()])

    with without_plans():
        threads = [threading.Thread(target=work) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    want = [oracle(source.tensor.cpu()) for _, oracle in CALLS.values()]
    assert len(results) == 8 and all(all(map(torch.equal, result, want)) for result in results)
