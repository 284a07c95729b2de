"""A plan must give what the traced code would have, or miss."""

import itertools
import math
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilemove.launch._plan.symbolic import isqrt
from tilemove.launch._plan.trace import MISS, Trace

STEPS = [
    operator.add, operator.sub, operator.mul, operator.or_, operator.and_, operator.lt, operator.le, operator.gt,
    operator.ge, operator.eq, operator.ne, min, max,
    lambda a, b: a // b if b else a, lambda a, b: a % b if b else a, lambda a, b: abs(a) - b, lambda a, b: a and b,
    lambda a, b: (a << 3) + (b >> 1), lambda a, b: a.bit_length() + b, lambda a, b: a.bit_count() * b,
    lambda a, b: isqrt(abs(a)), lambda a, b: math.gcd(a, b), lambda a, b: len({a, b}), lambda a, b: len(str(a)),
]
SMALL = st.integers(-6, 6)


def planned(function, *calls):
    """The plan of the last of `calls`."""
    history = {}
    for numbers in calls:
        trace = Trace(history)
        read = trace.read(trace.parameter("numbers", numbers).name, numbers)
        plan = trace.plan(function(*read))
    return plan


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(STEPS), SMALL, SMALL), max_size=6), SMALL, SMALL, SMALL)
def test_random_programs(program, constant, a, b):
    def run(*inputs):
        values = [constant, *inputs]
        for step, left, right in program:
            values.append(step(values[left % len(values)], values[right % len(values)]))
        return values

    plan = planned(run, (99, 99), (a, b))
    assert plan((a, b)) == run(a, b)
    for numbers in itertools.product(range(-7, 8), repeat=2):
        assert plan(numbers) in (MISS, run(*numbers))


def test_a_plan_serves_every_value_that_decides_alike():
    plan = planned(lambda n, width: -(-n * width // 64) if 2 * n + 1 < 100 else None, (3, 8), (5, 8))
    assert [plan((n, 8)) for n in (-1000, 0, 49, 50)] == [-125, 0, 7, MISS]
    assert plan((5, 9)) is MISS  # the width had never changed


@pytest.mark.parametrize("other", [None, (1,), (1, 2, 3), (None, 2), 5])
def test_arguments_of_another_kind_miss(other):
    assert planned(lambda a, b: 0, (0, 0), (1, 2))(other) is MISS
