
import torch

from tests.support import (
    Program,
    half,
    whole_numbers,
)
from tilemove import launch


def cat(tensors, dim=0):
    return torch.cat(tensors, dim).contiguous()


def stack(tensors, dim=0):
    return torch.stack(tensors, dim).contiguous()


def split(x, sizes, dim=0):
    return tuple(part.clone(memory_format=torch.contiguous_format) for part in x.split(sizes, dim))


def both(name, call):
    """`call` takes the launcher or its oracle first."""
    return [lambda *args, f=f, **out: call(f, *args, **out) for f in (getattr(launch, name), globals()[name])]


CALLS = {"cat": tuple(both("cat", lambda f, x, **out: f([x, x], 1, **out)))}
WITHOUT_OUT = {
    "stack": tuple(both("stack", lambda f, x: f([x, x], -2))),
    "split": tuple(both("split", lambda f, x: f(x, [1, 4, 1], 1)[1])),
}
PROGRAMS = {
    "cat and stack of two": Program(
        lambda x, y: launch.stack([launch.cat([x, y]), launch.cat((y, x), -2)], 1),
        lambda x, y: stack([cat([x, y]), cat((y, x))], 1),
        lambda batch: (whole_numbers(batch, 3), whole_numbers(batch + 2, 3)),
    ),
    "split by a size": Program(
        *both("split", lambda f, x: (f(x, [2, x.shape[0] - 2]), f(x, 2, -1))),
        lambda batch: (whole_numbers(batch + 2, 3),),
    ),
}
SHARDED = {
    "cat": (*both("cat", lambda f, x: f([x, 2 * x], -2)), (3, 4, 5), {0, 2}),
    "stack": (*both("stack", lambda f, x: f([x, 2 * x], 1)), (3, 5), {0, 1}),
    "split": (*both("split", lambda f, x: torch.sub(*f(x, 2, 1))), (3, 4), {0}),
}
BATCHED = {
    "cat": lambda batch: launch.cat([half(batch, 640, 64), half(batch, 320, 64)], 1),
    "split": lambda batch: launch.split(half(batch, 6144), [4096, 1024, 1024], 1),
}
