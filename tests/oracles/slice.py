
import torch

from tests.support import (
    Program,
    bound,
    check_move,
    half,
    whole_numbers,
)
from tilemove import launch


def strided_slice(x, starts, ends, axes=None, steps=None):
    axes = range(len(starts)) if axes is None else axes
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(starts), strict=True):
        kept = list(range(x.shape[axis]))[start:end:step]
        x = x.index_select(axis, torch.tensor(kept, dtype=torch.int64, device=x.device))
    return x


def slice_v3(x, begin, size):
    return x[tuple(slice(first, None if n == -1 else first + n) for first, n in zip(begin, size, strict=True))]


def call(name, *args):
    return bound(getattr(launch, name), globals()[name], *args)


CALLS = {
    "slice_v3": call("slice_v3", (1, 2), (-1, 3)),
    "strided_slice": call("strided_slice", (1, -1), (5, -9), (0, 1), (1, -2)),
}
PROGRAMS = {
    "steps near 2**63": Program(
        lambda x: [launch.strided_slice(x, [1], [end], [0], [end]) + 0 for end in (2**63 - 1, -(2**63))],
        lambda x: [x[1:2] + 0, x[min(len(x) - 1, 1):][:1] + 0], lambda batch: (whole_numbers(batch, 2),),
    ),
    "slice_v3 by a size": Program(
        lambda x: launch.slice_v3(x, (x.shape[0] // 2, 1), (-1, 2)), lambda x: x[len(x) // 2:, 1:3],
        lambda batch: (whole_numbers(batch, 4),),
    ),
    "slice_v3 by values": Program(
        lambda x, k, n: launch.slice_v3(x, [0, k], [n, 2]), lambda x, k, n: x[:n if n >= 0 else None, k:k + 2],
        lambda batch: (whole_numbers(batch, 6), torch.tensor(batch % 5), torch.tensor(2 if batch % 2 else -1)),
    ),
    "strided_slice by a value": Program(
        lambda x, k: launch.strided_slice(x, [k], [k + 2], [1]), lambda x, k: x[:, int(k):int(k) + 2],
        lambda batch: (whole_numbers(batch, 6), torch.tensor(batch - 6)),
    ),
    "strided_slice by extremes": Program(
        lambda x: launch.strided_slice(x, [2**63 - 1, -(10**30)], [-(2**63), 10**30], [0, 1], [-1, 2**63 - 1]),
        lambda x: x.flip(0)[:, :1], lambda batch: (whole_numbers(batch, 3),),
    ),
}
SHARDED = {
    "slice_v3": (*call("slice_v3", (0, 1, 0), (5, 2, -1)), (5, 4, 3), {0, 2}),
    "strided_slice": (*call("strided_slice", [-1], [-9], [1], [-2]), (3, 5), {0}),
}
BATCHED = {
    "slice_v3": lambda batch: launch.slice_v3(half(batch, 6144), (0, 4096), (-1, 1024)),
    "strided_slice": lambda batch: launch.strided_slice(half(batch, 3, 224, 224), -1, -225, 3, -1),
}


def check(name, shape, args, *more, **options):
    check_move(*call(name, *args), shape, *more, **options)
