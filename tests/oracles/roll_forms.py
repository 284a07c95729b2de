
import torch

from tests.segments import (
    FORMS,
    drawn,
    indices,
    listed,
    offsets_of,
    owners,
    taken,
)
from tests.support import (
    Program,
    device,
    half,
    tensor,
    whole_numbers,
)
from tilemove import launch


def source_of(place, owner, shift, wraps):
    if owner is None:
        return place
    _, low, high = owner
    source = low + (place - low - shift) % (high - low) if wraps else place - shift
    return source if low <= source < high else None


def rolled(x, shift, dim, fill=None, offsets=None):
    """Along one axis, by an integer or by a list with one for each row."""
    if isinstance(shift, list):
        return torch.cat([x[:0], *(rolled(x[b:b + 1], one, dim, fill, offsets) for b, one in enumerate(shift))])
    length = x.shape[dim]
    holders = owners([0, length] if offsets is None else offsets, length)
    sources = [source_of(place, owner, shift, fill is None) for place, owner in enumerate(holders)]
    return taken(x.movedim(dim, 0), sources, fill or 0).movedim(0, dim)


def filled(x, shifts, dims, fill):
    if dims is None:
        return rolled(x.reshape(-1), shifts, 0, fill).view(x.shape)
    for axis in range(x.ndim):
        x = rolled(x, sum(s for s, dim in zip(shifts, dims, strict=True) if dim % x.ndim == axis), axis, fill)
    return x


def with_fill(shifts, dims, fill=0):
    return lambda x, **out: launch.roll(x, shifts, dims, fill=fill, **out), lambda x: filled(x, shifts, dims, fill)


def call(shift, dim, fill=None, offsets=None, form=FORMS[2], as_tensor=False):
    def ours(x, **out):
        shifts = indices(shift, x, form) if as_tensor or isinstance(shift, list) else shift
        return launch.roll(x, shifts, dim, fill=fill, offsets=indices(offsets, x, form), check=False, **out)

    return ours, lambda x: rolled(x, shift, dim, fill, offsets)


CALLS = {
    "roll with a fill": with_fill((1, -2), (0, 1)),
    "roll in segments": call(-1, 0, offsets=[1, 4, 6]),
    "roll by rows": call([1, -2, 9, 0, -(2**63), 3], 1, fill=0),
}
PROGRAMS = {
    "roll with a fill, by a size": Program(
        lambda x: launch.roll(x, (x.shape[0] // 2, 10**30, 1 - 10**30), (0, 1, -1), fill=-100)
        + launch.roll(x, -2, fill=1.5),
        lambda x: filled(x, (len(x) // 2, 1), (0, 1), -100) + filled(x, -2, None, 1.5),
        lambda batch: (whole_numbers(batch, 3),),
    ),
    "roll by rows, in segments, with a fill": Program(
        lambda x, shifts, offsets: launch.roll(x, shifts, -1, fill=7, offsets=offsets),
        lambda x, shifts, offsets: rolled(x, listed(shifts), -1, 7, offsets),
        lambda n: (whole_numbers(n, 9), torch.randint(-3, 4, (n,)).to(device()), tensor([1, 1, n + 1, 9])),
    ),
    "roll in segments by an extreme": Program(
        lambda x, offsets: launch.roll(x, -(2**63), 0, offsets=offsets),
        lambda x, offsets: rolled(x, -(2**63), 0, None, offsets),
        lambda batch: (whole_numbers(3 * batch, 2), tensor(offsets_of(drawn(batch, 3)))),
    ),
}
SHARDED = {
    "roll with a fill": (*with_fill([-1], [1], fill=5), (5, 4), {0}),
    "roll in segments": (*call(1, 1, offsets=[0, 3, 4]), (3, 4, 2), {0, 2}),
    "roll by rows": (*call([1, 2, 3], 2), (3, 2, 4), {1}),
}
BATCHED = {
    "roll by rows": lambda batch: launch.roll(half(batch, 3, 160 * batch), torch.ones(batch, dtype=torch.int64), 2),
    "roll in segments": lambda batch: launch.roll(
        half(batch, 99 * batch, 64), -1, 1, fill=0, offsets=torch.zeros(batch, dtype=torch.int32), check=False
    ),
}
