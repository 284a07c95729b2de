"""What each file in tests/oracles gives the tests that all operators share. A file may leave any of it out."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.support import Program, assert_same_bits, whole_numbers
from tilemove import launch

LAUNCHERS = sorted(set(launch.__all__) - {"enable", "disable", "record", "explain", "configs", "synchronize"})
FILES = [
    importlib.import_module(f"tests.oracles.{path.stem}")
    for path in sorted(Path(__file__).with_name("oracles").glob("[a-z]*.py"))
]


def _merged(table):
    return {name: entry for file in FILES for name, entry in getattr(file, table, {}).items()}


# Each operator's contract in plain Python and torch indexing, under the operator's name.
oracles = SimpleNamespace(**{name: vars(file)[name] for file in FILES for name in LAUNCHERS if name in vars(file)})
# (ours, oracle) for a [6, 6] tensor, of operators that have a gradient.
CALLS_WITH_OUT = _merged("CALLS")
CALLS = CALLS_WITH_OUT | _merged("WITHOUT_OUT")
# `Program`s, with sizes taken from shapes or from data, extreme integers, and tensors that are written.
PROGRAMS = _merged("PROGRAMS") | {
    name: Program(ours, oracle, lambda batch: (whole_numbers(6, 6),)) for name, (ours, oracle) in CALLS.items()
}
# (ours, oracle, the input's shape, the axes on which a DTensor's shard must stay where it is).
SHARDED = _merged("SHARDED")
# Functions of a batch size, for counting compiled variants.
BATCHED = _merged("BATCHED")

each_call = pytest.mark.parametrize(("ours", "oracle"), CALLS.values(), ids=CALLS)
each_call_with_out = pytest.mark.parametrize(("ours", "oracle"), CALLS_WITH_OUT.values(), ids=CALLS_WITH_OUT)


def check_program(function, program, batch, gradients=False):
    """The results, all the memory under the inputs and, if asked for, the gradients."""
    outcomes = []
    for run in (function, program.oracle):
        torch.manual_seed(batch)
        inputs = program.inputs(batch)
        leaves = [x.requires_grad_() for x in tree_leaves(inputs) if gradients and x.is_floating_point()]
        results = [result for result in tree_leaves(run(*inputs)) if result is not None]
        loss = sum(result.square().sum() for result in results if result.requires_grad)
        slopes = torch.autograd.grad(loss, leaves, materialize_grads=True) if leaves else ()
        memory = [x.new_empty(0).set_(x.untyped_storage()) for x in tree_leaves(inputs)]
        outcomes.append([*results, *memory, *(slope + 0 for slope in slopes)])  # the sum turns -0.0 into 0.0
    for got, want in zip(*outcomes, strict=True):
        assert_same_bits(got, want)
