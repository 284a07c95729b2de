"""Random programs of writes, clones, views, copies and clears give the same compiled as in plain eager torch."""

import random
from types import SimpleNamespace

import pytest
import torch
import torch._functorch.config
import torch._inductor.config

from tests.support import EXTRA, assert_same_bits, device, tensor
from tilemove import launch

pytestmark = [pytest.mark.parametrize("path", ["torch"], indirect=True), pytest.mark.filterwarnings("ignore:a traced")]
SIDE, MOST_STEPS = 4, 9


def _copy_rows(targets, target_index, sources, source_index):
    pairs = zip(targets, sources, strict=True) if isinstance(targets, tuple) else [(targets, sources)]
    for target, source in pairs:
        target[target_index] = source if source_index is None else source[source_index]


PLAIN = SimpleNamespace(
    scatter_rows=lambda target, index, rows: target.index_put_((index,), rows), copy_rows=_copy_rows,
    roll=lambda x, shift, dim, out: out.copy_(x.roll(shift, dim)),
)


def arguments(start):
    """A pool, and a program's arguments. With a `start`, its two buffers are parts of that pool."""
    pool = torch.arange(1.0, 1 + 4 * SIDE * SIDE).view(4, SIDE, SIDE).to(device())
    a, b = (pool[start], pool[start + 1]) if start else (pool[0].clone(), pool[1].clone())
    rows = -torch.arange(1.0, 1 + 2 * MOST_STEPS * SIDE).view(-1, SIDE).to(device())
    return pool, {"a": a, "b": b, "index": tensor([2, 0, 1]), "rows": rows}


def drawn_step(rng, step, tensors):
    """Return a line of a program that has made `tensors`, or None if the drawn tensors do not suit the drawn step."""
    (x, first), (y, second) = (rng.choice([*tensors.items()]) for _ in range(2))
    are_apart = first.untyped_storage() is not second.untyped_storage()
    are_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    place = f"index[{step % 3}:{step % 3 + 1}]"
    row, other_row = (f"rows[{k}:{k + 1}, :{first.shape[1]}].view({first.dtype})" for k in (2 * step, 2 * step + 1))
    weight, line = zip(
        (6, f"ops.scatter_rows({x}, {place}, {row})"),
        (2, are_alike and f"ops.copy_rows({x}, index[:2], {y}, index[1:])"),
        (2, are_alike and are_apart and f"ops.copy_rows(({x}, {y}), {place}, ({row}, {other_row}), None)"),
        (1, are_alike and are_apart and f"ops.roll({y}, 1, 0, out={x})"),
        (6, f"t{step} = {x}.clone()"),
        (1, f"t{step} = {x} + 1"),
        (1, f"t{step} = {x}.mT"),
        (1, len(first) == SIDE and f"t{step} = {x}[1:]"),
        (1, f"t{step} = {x}.view({torch.int32 if first.is_floating_point() else torch.float32})"),
        (6, are_alike and are_apart and f"{x}.copy_({y})"),
        (3, f"{x}.zero_()"),
        (1, f"{x}.add_(1)"),
        (1, f"{x}[{place}] = {row}"),
        strict=True,
    )
    return rng.choices(line, weight)[0] or None


def drawn_source(seed):
    """Return a program's text. It is run while it is drawn, so that each step suits the tensors before it."""
    rng, lines = random.Random(seed), []
    scope, steps = arguments(0)[1], rng.randint(4, MOST_STEPS)
    while len(lines) < steps:
        tensors = {name: value for name, value in scope.items() if name not in ("index", "rows")}
        if line := drawn_step(rng, len(lines), tensors):
            exec(line, {"ops": PLAIN, "torch": torch}, scope)
            lines.append(line)
    if not any("ops." in line for line in lines[:-1]):
        return drawn_source(rng.random())
    results = [name for name in scope if name not in ("index", "rows") and rng.random() < (0.7 if name[1:] else 0.2)]
    return "\n    ".join(["def program(a, b, index, rows):", *lines, f"return [{', '.join(results)}]"])


def function_of(source, ops):
    scope = {"ops": ops, "torch": torch}
    exec(source, scope)
    return scope["program"]


# Neither cache knows of a change to our rules.
@torch._functorch.config.patch(enable_autograd_cache=False)
@torch._inductor.config.patch(fx_graph_cache=False)
def check_source(source, backend, starts, ops=launch):
    print(source)  # pytest shows it if the test fails
    torch.compiler.reset()
    compiled = torch.compile(function_of(source, ops), backend=backend, fullgraph=True)
    for start in starts:
        outcomes = []
        for program in (compiled, function_of(source, PLAIN)):
            pool, given = arguments(start)
            results = program(**given)
            seen = [x.clone() for x in (*results, pool, *given.values())]
            given["a"].fill_(77), given["b"].fill_(88)  # a result that is a copy must not follow
            outcomes.append(seen + results)
        for got, want in zip(*outcomes, strict=True):
            assert_same_bits(got, want)


# These go wrong in the same way with no operator of ours in them.
KNOWN = {("inductor", 84), ("inductor", 99)}
TORCHS_FAULT = pytest.mark.xfail(
    reason="after `a.copy_(b)` and any write to the input b, Inductor may give the input a the new values of b",
    raises=AssertionError, strict=True,
)


def seeds(backend, quick, in_all):
    return [
        pytest.param(backend, seed, marks=[EXTRA] * (seed >= quick) + [TORCHS_FAULT] * ((backend, seed) in KNOWN))
        for seed in range(in_all)
    ]


@pytest.mark.parametrize(("backend", "seed"), [*seeds("aot_eager", 16, 300), *seeds("inductor", 6, 100)])
def test_a_random_program(backend, seed):
    check_source(drawn_source(seed), backend, starts=(2, 1) if seed % 2 else (0,))


WRITE = "ops.scatter_rows({}, index[:1], rows[:1])"
LOST_COPIES = {
    "a clone before a clear": [WRITE.format("a"), "t = a.clone()", "a.zero_()", "return [t]"],
    "a copy before a clear": [WRITE.format("a"), "b.copy_(a)", "a.zero_()", "return []"],
    "a written clone": ["t = a.clone()", WRITE.format("t"), "a.zero_()", "return [t]"],
    "a swap": [WRITE.format("a"), "t = a.clone()", "a.copy_(b)", "b.copy_(t)", "return []"],
}


@pytest.mark.parametrize("lines", LOST_COPIES.values(), ids=LOST_COPIES)
def test_inductor_keeps_a_copy_of_a_written_tensor(lines):
    check_source("\n    ".join(["def program(a, b, index, rows):", *lines]), "inductor", starts=(0,))
