"""What each file in tests/oracles gives the tests that all operators share. A file may leave any of it out."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import Program, whole_numbers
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
