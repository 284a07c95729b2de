"""What the tests of `launch.enable` share."""

import re

import pytest

from tests.support import assert_same_bits, without_plans
from tilemove import launch
from tilemove.launch._runtime import variants


@pytest.fixture
def ran(monkeypatch):
    """The names of the kernels that ran."""
    names, build = [], variants.build

    def counted(backend, kernel, *others):
        relaunch = build(backend, kernel, *others)
        return lambda *values: (names.append(kernel.__name__.removesuffix("_kernel")), relaunch(*values))

    monkeypatch.setattr(variants, "build", counted)
    with without_plans():
        yield names


def assert_alike(got, want):
    assert_same_bits(got, want)
    assert got.stride() == want.stride() and got._is_view() == want._is_view()


def check_beside_torch(function, *args, **kwargs):
    """Gives the summary's rows."""
    want = function(*args, **kwargs)
    with launch.enable("all") as enabled:
        got = function(*args, **kwargs)
    assert_alike(got, want)
    return rows(enabled)


def rows(enabled):
    """A summary's operator, runner, calls, bytes and reason."""
    found = re.findall(r"^(\w+) +(tilemove|torch) +([\d,]+) +([\d,]+)  (.+)$", enabled.summary(), re.MULTILINE)
    return [(op, who, int(n.replace(",", "")), int(size.replace(",", "")), why) for op, who, n, size, why in found]
