import re
import threading

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import run_and_get_code
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from tests.oracles import advance_step as decoding
from tests.samples import CALLS, PROGRAMS, each_call, each_call_with_out, oracles
from tests.samples import check_program as check
from tests.support import LONG, Program, device, tensor, whole_numbers
from tilemove import launch


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def floats(*shape):
    return torch.randint(-9, 10, shape).float().to(device()).requires_grad_()


class Recorder(TorchDispatchMode):
    """Keeps the arguments of each call of an operator."""

    def __init__(self, name):
        super().__init__()
        self.name, self.calls, self.differentiable = name, [], True

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.name() == self.name:
            self.calls.append((op, args, self.differentiable))
        return op(*args, **kwargs or {})


# Only compiled programs call these. Each scatters to column 1 of a matrix.
TO_A_COLUMN = "scatter_rows view:0:float32:1 tensor tensor False"
VIEW_WRITES = [
    lambda root, *others: torch.ops.tilemove._write_views(TO_A_COLUMN, [root], *others),
    lambda root, *others: torch.ops.tilemove._write_views_copy(TO_A_COLUMN, root, [], *others),
]


@pytest.mark.long
@pytest.mark.parametrize("name", sorted(name for name in torch._C._dispatch_get_all_op_names() if "tilemove::" in name))
def test_opcheck(name):
    with Recorder(name) as recorder:
        for ours, _ in CALLS.values():
            result = ours(floats(6, 6).mT)
            result.backward(torch.ones_like(result))
        for program in PROGRAMS.values():
            recorder.differentiable = program.differentiable
            program.ours(*program.inputs(3))
            torch.func.functionalize(program.ours)(*program.inputs(3))
        for write in VIEW_WRITES:
            write(whole_numbers(4, 3), [tensor([2, 0]), whole_numbers(2)], [3, 1, 4, 4, 3])
    assert recorder.calls, f"no sample in tests/operators reaches {name}"
    for op, (first, *others), differentiable in recorder.calls[:2] + recorder.calls[2:][-1:]:
        if isinstance(first, torch.Tensor):
            first = first.detach().requires_grad_(differentiable and first.is_floating_point())
        assert set(torch.library.opcheck(op, (first, *others)).values()) == {"SUCCESS"}


def model(x, counts):
    """Every differentiable operator, on a batch of any size."""
    spread = launch.feeds_repeat(x, counts, 2 * x.shape[0])
    mirrored = launch.strided_slice(spread, [-1], [-(2**40)], [-1], [-1])
    box = launch.slice_v3(launch.roll(mirrored, (1, 2), (0, 2)), (1, 0, 1), (-1, 4, 4))
    return launch.tpttr(launch.trttp(box, "L") * 2, "L", symmetric=True)


def reference(x, counts):
    spread = oracles.feeds_repeat(x, counts.tolist(), 2 * len(x))
    box = spread.flip(-1).roll((1, 2), (0, 2))[1:, :4, 1:5]
    return oracles.tpttr(oracles.trttp(box, "L") * 2, "L", symmetric=True)


@pytest.mark.parametrize(
    ("path", "backend"), [("kernels", "aot_eager"), ("kernels", "inductor"), ("torch", "aot_eager")], indirect=["path"]
)
@pytest.mark.long
def test_one_graph_serves_every_batch_size(backend):
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(model, backend=counter, fullgraph=True, dynamic=True)
    for batch in (3, 7, 12, 33):
        x, counts = floats(batch, 5, 6), torch.randint(3, (batch,)).to(device())
        got, want = compiled(x, counts), reference(x, counts)
        assert torch.equal(got, want)
        assert torch.equal(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (got, want)))
    assert counter.frame_count == 1


@pytest.mark.parametrize("strict", [True, False])
def test_export_with_a_dynamic_batch(strict):
    class Model(torch.nn.Module):
        def forward(self, x, counts):
            return model(x, counts)

    batch = torch.export.Dim("batch", min=2, max=1000)
    example = floats(3, 5, 6).detach(), tensor([1, 2, 0])
    program = torch.export.export(Model(), example, dynamic_shapes=({0: batch}, {0: batch}), strict=strict)
    assert "tilemove.roll" in str(program.graph)
    x, counts = floats(8, 5, 6).detach(), torch.randint(3, (8,)).to(device())
    assert torch.equal(program.module()(x, counts), reference(x, counts))


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)  # older torch needs telling
@pytest.mark.parametrize("axis", [
    1, pytest.param(0, marks=pytest.mark.skipif(torch.__version__ < "2.8", reason="torch 2.7 cannot slice that axis")),
])
def test_a_size_that_depends_on_the_counts_can_be_rolled_and_reversed(axis):
    def function(x, counts):
        spread = launch.roll(launch.feeds_repeat(x, counts), 1, 0)
        return launch.strided_slice(spread, -1, -(2**40), axis, -1)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    for counts in (tensor([2, 0, 1]), tensor([4, 4, 1])):
        x = floats(3, 4)
        assert torch.equal(compiled(x, counts), x.repeat_interleave(counts, 0).roll(1, 0).flip(axis))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize("drafts", [0, 2])
def test_advance_step_mutates_its_state(backend, drafts):
    def step(tensors):
        requests = tensors["block_tables"].shape[0]
        launch.advance_step(**tensors, num_seqs=requests, num_queries=requests, block_size=4)
        return tensors["seq_lens"] * 2

    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(step, backend=counter, fullgraph=True, dynamic=True)
    for requests in (5, 9, 20):
        tensors = {name: value.to(device()) for name, value in decoding.values(requests, drafts=drafts).items()}
        want = oracles.advance_step(tensors, requests, requests, 4)
        assert compiled(tensors).tolist() == [2 * length for length in want["seq_lens"]]
        assert {name: tensors[name].tolist() for name in decoding.STATE} == want
    assert counter.frame_count == 1


def scattered(index, **options):
    target = torch.tensor([1, 2, 3])
    launch.scatter_rows(target, index, torch.tensor([8, 9]), **options)
    return target


def cached(slots, **options):
    new, (keys, values) = torch.tensor([8, 9]).view(2, 1, 1), torch.zeros(2, 2, 2, 1, 1, dtype=torch.int64)
    launch.scatter_kv_cache(new, new, keys, values, slots, **options)
    return keys.flatten()


# A call, values that it refuses, and its result for those with `check=False`.
BAD_VALUES = {
    "negative": (lambda n, **check: launch.feeds_repeat(torch.tensor([7, 8]), n, 3, **check), [-1, 2], [8, 8, 0]),
    "too many repeats": (lambda n, **check: launch.feeds_repeat(torch.tensor([7, 8]), n, 2, **check), [2, 1], [7, 7]),
    "beyond the rows": (lambda k, **check: launch.gather_rows(torch.tensor([7, 8]), k, **check), [1, 2], [8, 0]),
    "beyond the cache": (cached, [1, 4], [0, 8, 0, 0]),
    "a repeated target": (scattered, [1, 1], None),
}


@pytest.mark.parametrize("path", ["torch"], indirect=True)
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=LONG)])
@pytest.mark.parametrize(("call", "values", "unchecked"), BAD_VALUES.values(), ids=BAD_VALUES)
def test_compiled_cpu_calls_check_values_by_default(call, values, unchecked, backend):
    compiled, values = torch.compile(call, backend=backend, fullgraph=True), torch.tensor(values)
    with pytest.raises(ValueError) as eager:
        call(values)
    with pytest.raises(ValueError, match=re.escape(str(eager.value))):
        compiled(values)
    if unchecked:
        assert compiled(values, check=False).tolist() == unchecked


def test_a_compiled_call_is_refused_on_any_device_on_request():
    compiled = torch.compile(launch.feeds_repeat, backend="aot_eager", fullgraph=True)
    with pytest.raises(ValueError, match="must not be negative"):
        compiled(tensor([7, 8]), tensor([-1, 2]), 3, check=True)


@each_call_with_out
def test_out_under_compile(ours, oracle):
    x = floats(6, 6).detach()
    out = torch.zeros_like(oracle(x))
    torch.compile(lambda x, out: ours(x, out=out), backend="aot_eager", fullgraph=True)(x, out)
    assert torch.equal(out, oracle(x))


@each_call
def test_meta_and_fake_tensors(ours, oracle):
    shape = oracle(torch.zeros(6, 6)).shape
    result = ours(torch.empty(6, 6, dtype=torch.half, device="meta").mT)
    assert (result.shape, result.dtype, result.is_meta, result.is_contiguous()) == (shape, torch.half, True, True)
    with FakeTensorMode():
        assert ours(torch.empty(6, 6)).shape == shape


def test_func_grad_under_compile():
    x = floats(5).detach()
    gradient = torch.func.grad(lambda x: (launch.roll(x, 2) * x).sum())
    assert torch.equal(torch.compile(gradient, backend="aot_eager", fullgraph=True)(x), x.roll(2) + x.roll(-2))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_conjugate_views_under_compile(backend):
    x = torch.randn(5, dtype=torch.complex64).to(device())
    compiled = torch.compile(lambda x: launch.roll(x.conj(), 2), backend=backend, fullgraph=True)
    assert torch.equal(compiled(x), x.conj().roll(2))


def test_a_plain_eager_call_skips_the_dispatcher():
    def dispatched(x):
        with torch.autograd.profiler.profile() as profile:
            launch.roll(x, 1)
        return any(event.name == "tilemove::roll" for event in profile.function_events)

    assert dispatched(floats(4)) and not dispatched(floats(4).detach())


def test_a_compile_in_another_thread_leaves_the_checks_on():
    compiling, checked = threading.Event(), threading.Event()

    def waiting(graph, inputs):
        compiling.set()
        checked.wait(60)
        return graph

    thread = threading.Thread(target=torch.compile(torch.sin, backend=waiting), args=(torch.ones(2),))
    thread.start()
    try:
        assert compiling.wait(60) and (torch.compiler.is_compiling() or torch.__version__ < "2.13")
        for needs_gradient in (False, True):
            with pytest.raises(ValueError, match="must not be negative"):
                launch.feeds_repeat(torch.ones(2, requires_grad=needs_gradient), torch.tensor([-1, 2]), 2)
    finally:
        checked.set()
        thread.join()


def test_a_graph_break_does_not_lead_dynamo_into_triton():
    x, counts = tensor([7, 8, 9]), tensor([2, 0, 1])
    assert torch.compile(lambda x, counts: launch.feeds_repeat(x, counts))(x, counts).tolist() == [7, 7, 9]
    with torch._dynamo.config.patch(recompile_limit=1):  # past it, each frame below is compiled alone
        compiled = torch.compile(lambda x, dim: launch.roll(x, 1, dim), backend="eager", dynamic=False)
        for shape in ((2, 3), (3, 4), (4, 5), (5, 6)):
            x = floats(*shape).detach()
            assert torch.equal(compiled(x, 1), x.roll(1, 1))


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_out_that_overlaps_itself_is_refused_under_compile(dynamic):
    compiled = torch.compile(lambda x, out: launch.roll(x, 1, 0, out=out), backend="aot_eager", dynamic=dynamic)
    x, buffer = floats(3, 4).detach(), torch.zeros(40).to(device())
    assert torch.equal(compiled(x, buffer.as_strided((3, 4), (9, 2))), x.roll(1, 0))
    with pytest.raises((ValueError, RuntimeError), match="out overlaps itself"):
        compiled(x, buffer.as_strided((3, 4), (4, 2)))


@pytest.mark.parametrize("backend", ["eager", "aot_eager", pytest.param("inductor", marks=LONG)])
@pytest.mark.parametrize("after_separate_outs", [False, True], ids=["at once", "after separate outs"])
@pytest.mark.parametrize("outs", [lambda y: [y[:2]] * 2, lambda y: [y[:2], y[1:3]]], ids=["one twice", "shifted"])
def test_outs_that_overlap_each_other_are_refused_under_compile(outs, after_separate_outs, backend):
    compiled = torch.compile(lambda x, outs: launch.split(x, 2, out=outs), backend=backend)
    x, buffer = tensor([1.0, 2, 3, 4]), tensor([0.0] * 4)
    if after_separate_outs:
        compiled(x, separate := [tensor([0.0] * 2) for _ in range(2)])
        assert [out.tolist() for out in separate] == [[1, 2], [3, 4]]
    with pytest.raises(ValueError, match="overlaps"):
        compiled(x, outs(buffer))
    assert not buffer.any()
    compiled(x, list(buffer.split(2)))
    assert torch.equal(buffer, x)


def test_inductor_writes_whole_tensors_in_place():
    def step(tensors):
        launch.advance_step(**tensors, num_seqs=3, num_queries=3, block_size=4)

    tensors = {name: value.to(device()) for name, value in decoding.values(3).items()}
    with torch._functorch.config.patch(enable_autograd_cache=False):
        _, (code,) = run_and_get_code(torch.compile(step, fullgraph=True), tensors)
    calls = re.findall(r"^ +(?:\w+ = )?([\w.]+)\(", code.partition("def call(")[2].partition("return")[0], re.MULTILINE)
    assert [name for name in calls if re.search("ops|empty|fused", name)] == ["torch.ops.tilemove.advance_step.default"]


UNBACKED = {
    "shifts from the rows": Program(
        lambda y: launch.roll(y, y[:, 0].long(), 1),
        lambda y: torch.stack([row.roll(int(row[0])) for row in y]), lambda batch: (whole_numbers(batch, 4),),
    ),
    "a column as out": Program(
        lambda x, index, y: launch.gather_rows(x, index, out=y[:, 1]),
        lambda x, index, y: y[:, 1].copy_(x[index]),
        lambda batch: (whole_numbers(5, 2), tensor([3] * batch), whole_numbers(batch, 3, 2)),
    ),
}


@pytest.mark.parametrize("path", ["torch"], indirect=True)
@pytest.mark.parametrize("name", [*UNBACKED, *(pytest.param(name, marks=LONG) for name in PROGRAMS)])
@pytest.mark.filterwarnings("ignore:a traced")
def test_a_batch_whose_size_cannot_be_guarded_on(name):
    program = (UNBACKED | PROGRAMS)[name]
    compiled = torch.compile(program.ours, backend="aot_eager", fullgraph=True)

    def unbacked(*inputs):
        for x in inputs:
            # Torch cannot tell whether such views of one buffer overlap.
            if x.ndim and sum(other.untyped_storage() is x.untyped_storage() for other in inputs) == 1:
                torch._dynamo.decorators.mark_unbacked(x, 0)
        return compiled(*inputs)

    check(unbacked, program, 4)
