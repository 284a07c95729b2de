import functools

import torch

from tests.support import (
    Program,
    bound,
    check_move,
    half,
    whole_numbers,
)
from tilemove import launch


def roll(x, shifts, dims=None):
    return torch.roll(x, shifts, () if dims is None else dims)


call = functools.partial(bound, launch.roll, roll)
CALLS = {"roll": call((1, -2), (0, 1)), "flat roll": call(8)}
PROGRAMS = {
    "roll by a size": Program(
        lambda x: launch.roll(x, (x.shape[0] // 2,), (0,)), lambda x: x.roll(len(x) // 2, 0),
        lambda batch: (whole_numbers(batch, 3),),
    ),
    "roll by a value": Program(
        lambda x, k: launch.roll(x, [k, 1], [0, 1]), lambda x, k: x.roll([int(k), 1], [0, 1]),
        lambda batch: (whole_numbers(batch, 3), torch.tensor(batch - 5)),
    ),
    "roll by extremes": Program(
        lambda x: launch.roll(x, (-(2**63), 10**30 + 1), (0, 1)),
        lambda x: x.roll((-(2**63) % max(len(x), 1), (10**30 + 1) % 3), (0, 1)),
        lambda batch: (whole_numbers(batch, 3),),
    ),
    "roll into out": Program(
        lambda x, out: launch.roll(x, 1, 0, out=out[:, ::2]) * 2, lambda x, out: out[:, ::2].copy_(x.roll(1, 0)) * 2,
        lambda batch: (whole_numbers(batch, 3).long(), whole_numbers(batch, 6).long()),
    ),
}
SHARDED = {
    "roll": (*call(2, -2), (5, 4, 3), {0, 2}),
    "flat roll": (*call(7), (5, 3), set()),
    "roll with an empty shard": (*call(1, 1), (1, 3), {0}),
}
BATCHED = {
    "roll": lambda batch: launch.roll(half(batch, 56, 56, 96), (-3, -3), (1, 2)),
    "roll of large samples": lambda batch: launch.roll(half(batch, 96, 96, 192), (-6, -6), (1, 2)),
    "flat roll of odd rows": lambda batch: launch.roll(half(batch, 50257), 8),
}


def check(shape, shifts, dims=None, *args, **options):
    check_move(*call(shifts, dims), shape, *args, **options)
