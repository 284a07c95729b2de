"""One small call of each operator on a [6, 6] tensor, as (ours, oracle), for the rules that all of them share."""

import pytest
import torch

from tests import oracles
from tilemove import launch

COUNTS = [2, 0, 1, 3, 0, 1]


def _pair(name, *args, **keywords):
    ours, oracle = getattr(launch, name), getattr(oracles, name)
    return lambda x, **out: ours(x, *args, **keywords, **out), lambda x: oracle(x, *args, **keywords)


CALLS = {
    "roll": (lambda x, **out: launch.roll(x, (1, -2), (0, 1), **out), lambda x: x.roll((1, -2), (0, 1))),
    "flat roll": (lambda x, **out: launch.roll(x, 8, **out), lambda x: x.roll(8)),
    "slice_v3": _pair("slice_v3", (1, 2), (-1, 3)),
    "strided_slice": _pair("strided_slice", (1, -1), (5, -9), (0, 1), (1, -2)),
    "feeds_repeat": (
        lambda x, **out: launch.feeds_repeat(x, torch.tensor(COUNTS, device=x.device), 9, **out),
        lambda x: oracles.feeds_repeat(x, COUNTS, 9),
    ),
    "trttp": _pair("trttp", "L", diagonal=False),
    "tpttr": _pair("tpttr", "U"),
    "symmetric tpttr": _pair("tpttr", "L", order="row", symmetric=True),
}
each_call = pytest.mark.parametrize(("ours", "oracle"), CALLS.values(), ids=CALLS)
