
import torch

from tests.segments import (
    FORMS,
    drawn,
    indices,
    listed,
    offsets_of,
    owners,
    segments,
    taken,
)
from tests.support import (
    Program,
    half,
    tensor,
    whole_numbers,
)
from tilemove import launch


def jagged_to_padded(values, offsets, longest=None, fill=0, side="right"):
    bounds, sources = segments(offsets, len(values)), []
    longest = max([0, *(high - low for _, low, high in bounds)]) if longest is None else longest
    for _, low, high in bounds:
        rows = list(range(low, high))
        padding = [None] * (longest - len(rows))
        sources += (rows + padding)[:longest] if side == "right" else (padding + rows)[::-1][:longest][::-1]
    return taken(values, sources, fill).view(len(bounds), longest, *values.shape[1:])


def partner(place, owner, longest, side):
    column = -1 if owner is None else place - (owner[1] if side == "right" else owner[2] - longest)
    return owner[0] * longest + column if 0 <= column < longest else None


def padded_to_jagged(padded, offsets, size=None, side="right"):
    size = max(listed(offsets)[-1], 0) if size is None else size
    sources = [partner(place, owner, padded.shape[1], side) for place, owner in enumerate(owners(offsets, size))]
    return taken(padded.flatten(0, 1), sources)


def call(name, offsets, size, form=FORMS[2], check=False, **options):
    def ours(x, **out):
        return getattr(launch, name)(x, indices(offsets, x, form), size, check=check, **options, **out)

    return ours, lambda x: globals()[name](x, offsets, size, **options)


CALLS = {
    "jagged_to_padded": call("jagged_to_padded", [1, 5, 5, 6], 3, check=None, side="left"),
    "padded_to_jagged": call("padded_to_jagged", [0, 7, 7, 8, 10, 11, 11], 12, check=None),
}
PROGRAMS = {
    "jagged_to_padded with a fill": Program(
        lambda x, offsets: launch.jagged_to_padded(x, offsets, 2, fill=-1.5),
        lambda x, offsets: jagged_to_padded(x, offsets, 2, fill=-1.5),
        lambda batch: (whole_numbers(3 * batch, 2), tensor(offsets_of(drawn(batch, 3)))),
    ),
    "there and back with no sizes": Program(
        lambda x, offsets: launch.padded_to_jagged(launch.jagged_to_padded(x, offsets) * 2, offsets, side="left"),
        lambda x, offsets: padded_to_jagged(jagged_to_padded(x, offsets) * 2, offsets, side="left"),
        lambda batch: (whole_numbers(3 * batch, 2), tensor(offsets_of(drawn(batch, 3)))),
    ),
}
SHARDED = {
    "jagged_to_padded": (*call("jagged_to_padded", [0, 1, 5], 3), (5, 3), {1}),
    "jagged_to_padded with a fill": (*call("jagged_to_padded", [0, 1, 5], 3, fill=7), (5, 3), {1}),
    "padded_to_jagged": (*call("padded_to_jagged", [0, 1, 5], None), (2, 4, 3), {2}),
}
BATCHED = {
    "jagged_to_padded": lambda batch: launch.jagged_to_padded(
        half(9 * batch, 256), torch.zeros(batch + 1, dtype=torch.int32), batch, check=False
    ),
    "padded_to_jagged": lambda batch: launch.padded_to_jagged(
        half(batch, batch, 256), torch.zeros(batch + 1, dtype=torch.int32), 99 * batch, check=False
    ),
}
