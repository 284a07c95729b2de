"""Every operator's samples under each of torch's tracers and transforms, beside the same program in plain torch."""

import contextlib
import functools
import io
import itertools
import pickle
from unittest import mock

import pytest
import torch
from torch.utils import checkpoint
from torch.utils._pytree import tree_map

from tests.samples import CALLS, PROGRAMS, each_call
from tests.samples import check_program as check
from tests.support import Program, device, on_both_paths, whole_numbers

each_program = pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
EVERYTHING = Program(
    lambda *inputs: [program.ours(*own) for program, own in zip(PROGRAMS.values(), inputs, strict=True)],
    lambda *inputs: [program.oracle(*own) for program, own in zip(PROGRAMS.values(), inputs, strict=True)],
    lambda batch: tuple(program.inputs(batch) for program in PROGRAMS.values()),
)


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()
    # That cache is keyed on the traced graph alone, so it would hide a change to our rules.
    with torch._functorch.config.patch(enable_autograd_cache=False):
        yield


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(*inputs)


def exported(function, inputs, strict=False):
    shapes = tree_map(lambda x: {0: torch.export.Dim.AUTO} if x.ndim else None, (inputs,))
    return torch.export.export(Module(function), (inputs,), dynamic_shapes=shapes, strict=strict)


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return unpacked(torch.export.load(file).module())


def unpacked(module):
    return lambda *inputs: module(inputs)


def jit_traced(function, inputs):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(function, inputs, check_trace=False), file)
    file.seek(0)
    return torch.jit.load(file)


def fx_traced(function, inputs):
    # The samples make their indices on x's device, and torch 2.7 takes no traced device there.
    real_device = mock.patch.object(torch.fx.Proxy, "device", device(), create=True)
    with real_device if torch.__version__ < "2.8" else contextlib.nullcontext():
        graph = torch.fx.symbolic_trace(lambda tensors: function(*(tensors[k] for k in range(len(inputs)))))
    return unpacked(pickle.loads(pickle.dumps(graph)))


def under_autocast(function, inputs):
    return torch.autocast(device().type, torch.bfloat16)(function)


TRACERS = {
    "compile": lambda function, inputs: torch.compile(function, backend="aot_eager"),
    "export": lambda function, inputs: saved_and_loaded(exported(function, inputs)),
    "strict export, decomposed": lambda f, inputs: unpacked(exported(f, inputs, True).run_decompositions().module()),
    "jit.trace": jit_traced,
    "fx.symbolic_trace": fx_traced,
    "functionalize": lambda function, inputs: torch.func.functionalize(function),
    "autocast": under_autocast,
}
TRACER_MARKS = {
    name: [pytest.mark.long, *[pytest.mark.extra] * ("strict" in name)]
    for name in TRACERS if "export" in name or name == "compile"
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit.*deprecated")
@pytest.mark.parametrize("path", ["torch"], indirect=True)
@each_program
@pytest.mark.parametrize("tracer", [
    pytest.param(tracer, id=name, marks=TRACER_MARKS.get(name, ()))
    for name, tracer in TRACERS.items()
])
def test_a_traced_program_serves_other_sizes_and_values(tracer, program):
    traced = tracer(program.ours, program.inputs(4))
    for batch in (4, 7):
        check(traced, program, batch, gradients=program.differentiable)
    check(tracer(program.ours, program.inputs(0)), program, 0)


@pytest.mark.long
@pytest.mark.parametrize("options", [
    pytest.param({}, id="default", marks=pytest.mark.extra),
    pytest.param({"dynamic": True, "fullgraph": True}, id="dynamic"),
])
def test_inductor(options):
    for program in [EVERYTHING] if options else PROGRAMS.values():
        torch.compiler.reset()
        compiled = torch.compile(program.ours, **options)
        for batch in (4, 7, 2, 0):
            check(compiled, program, batch)


@pytest.mark.long
def test_aot_inductor(tmp_path):
    program = exported(EVERYTHING.ours, EVERYTHING.inputs(4))
    package = torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "everything.pt2"))
    loaded = unpacked(torch._inductor.aoti_load_package(package))
    for batch in (4, 7):
        check(loaded, EVERYTHING, batch)


@pytest.mark.parametrize("policy", ["MUST_SAVE", "MUST_RECOMPUTE"])
@each_call
def test_selective_checkpointing(ours, oracle, policy):
    def choose(context, op, *args, **kwargs):
        return checkpoint.CheckpointPolicy[policy if op.namespace == "tilemove" else "MUST_RECOMPUTE"]

    program = Program(lambda x: ours(x * x) * 3, lambda x: oracle(x * x) * 3, lambda batch: (whole_numbers(6, 6),))
    contexts = functools.partial(checkpoint.create_selective_checkpoint_contexts, choose)
    checkpointed = functools.partial(checkpoint.checkpoint, program.ours, use_reentrant=False, context_fn=contexts)
    check(checkpointed, program, 1, gradients=True)


def direction(x):
    return torch.arange(x.numel(), device=x.device).view(x.shape) % 5 - 2.0


TRANSFORMS = {
    "grad": lambda f: torch.func.grad(lambda x: (f(x) * direction(f(x))).sum()),
    "jvp": lambda f: lambda x: torch.func.jvp(f, (x,), (direction(x),))[1],
    "vmap": lambda f: lambda x: torch.vmap(f, 1)(torch.stack([x, 1 - x], 1)),
    "functionalize": torch.func.functionalize,
}


@pytest.mark.parametrize("path", ["torch"], indirect=True)
@each_call
@pytest.mark.parametrize("route", ["launcher", "exported"])
def test_pairs_of_transforms(ours, oracle, route):
    x = whole_numbers(6, 6)
    if route == "exported":
        ours = unpacked(torch.export.export(Module(ours), ((x,),)).module())
    pairs = list(itertools.product(TRANSFORMS.items(), repeat=2))[:-1]  # torch cannot functionalize twice
    for (outer_name, outer), (inner_name, inner) in pairs:
        got, want = (outer(inner(lambda x, f=f: f(x * x * x)))(x) for f in (ours, oracle))
        assert torch.equal(got, want), f"{outer_name} of {inner_name}"


@pytest.mark.parametrize("path", ["torch"], indirect=True)
@each_call
def test_jacobians_of_jacobians_and_a_batch_of_none(ours, oracle):
    x = whole_numbers(6, 6)
    for outer, inner in itertools.product([torch.func.jacfwd, torch.func.jacrev], repeat=2):
        assert torch.equal(*(outer(inner(lambda x, f=f: f(x * x * x)))(x) for f in (ours, oracle)))
    assert torch.vmap(ours)(whole_numbers(0, 6, 6)).shape == (0, *oracle(x).shape)


@pytest.mark.parametrize("transform", ["grad", "jvp", "vmap"])
@pytest.mark.long
def test_transforms_under_compile(transform):
    def everything(side):
        return lambda x: [TRANSFORMS[transform](lambda x, f=pair[side]: f(x * x))(x) for pair in CALLS.values()]

    x = whole_numbers(6, 6)
    compiled = torch.compile(everything(0), backend="aot_eager", fullgraph=True)
    assert all(map(torch.equal, compiled(x), everything(1)(x)))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_dual_tensors_under_compile(backend):
    def tangents(x, side):
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(x, direction(x))
            return [torch.autograd.forward_ad.unpack_dual(pair[side](dual)).tangent for pair in CALLS.values()]

    x = whole_numbers(6, 6)
    assert all(map(torch.equal, torch.compile(tangents, backend=backend)(x, 0), tangents(x, 1)))


@on_both_paths
@each_call
def test_the_special_tensors_that_autograd_makes(ours, oracle):
    """A user's backward function may pass any of these on to a launcher."""
    x = whole_numbers(6, 6).requires_grad_()
    zeros = torch._efficientzerotensor(7, 6, device=device())[1:]
    expanded = torch.ones((), device=device()).expand(6, 6)
    escaped = []
    torch.func.grad(lambda x: escaped.append(x) or x.sum())(x.detach())
    with torch.no_grad():
        for special, plain in ((zeros, torch.zeros_like(x)), (expanded, expanded), (escaped[0], x)):
            assert torch.equal(ours(special), oracle(plain))

    def batched_gradients(function):
        result = function(x)
        grads = torch.stack([direction(result), 1 - direction(result)])
        return torch.autograd.grad(result, x, grads, is_grads_batched=True)[0]

    assert torch.equal(batched_gradients(ours), batched_gradients(oracle))
    batch = whole_numbers(2, 6, 6)
    assert torch.equal(torch._vmap_internals._vmap(ours)(batch), torch.stack([oracle(member) for member in batch]))
    (gradient,) = torch.autograd.grad(ours(x).sgn().sum(), x)  # sgn's gradient is a zero tensor
    assert not gradient.any()
