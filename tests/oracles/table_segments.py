import torch

from tests.segments import (
    drawn,
    listed,
    offsets_of,
    owners,
    taken,
)
from tests.support import (
    Program,
    device,
    whole_numbers,
)
from tilemove import launch


def partner(shape, place, owner, rows=None, starts=None, lengths=None):
    if owner is None:
        return None
    segment, low, _ = owner
    row = segment if rows is None else rows[segment]
    column = place - low + (0 if starts is None else starts[segment])
    kept = lengths is None or place - low < lengths[segment]
    return (row, column) if kept and 0 <= row < shape[0] and 0 <= column < shape[1] else None


def partners(shape, offsets, size, keywords):
    lists = {name: listed(values) for name, values in keywords.items()}
    return [partner(shape, place, owner, **lists) for place, owner in enumerate(owners(offsets, size))]


def gather_segments(table, offsets, size=None, **keywords):
    found = partners(table.shape, offsets, max(listed(offsets)[-1], 0) if size is None else size, keywords)
    return taken(table.flatten(0, 1), [at and at[0] * table.shape[1] + at[1] for at in found])


def scatter_segments(table, offsets, values, **keywords):
    for place, at in enumerate(partners(table.shape, offsets, len(values), keywords)):
        if at:
            table[at] = values[place]


def _inputs(batch):
    indexes = torch.tensor(offsets_of(drawn(batch, 3))), torch.randperm(12)[:batch] - 1, torch.randint(3, (batch,))
    return whole_numbers(11, 5, 2), *(index.to(device()) for index in indexes)


def _append(scatter):
    def program(table, offsets, rows, starts, values, lengths):
        scatter(table, offsets, values, rows=rows, starts=starts, lengths=lengths)
        return table * 2

    return program


PROGRAMS = {
    "gather_segments": Program(
        lambda table, offsets, rows, starts: launch.gather_segments(table, offsets, rows=rows, starts=starts),
        lambda table, offsets, rows, starts: gather_segments(table, offsets, rows=rows, starts=starts),
        _inputs, differentiable=False,
    ),
    "scatter_segments": Program(
        _append(launch.scatter_segments), _append(scatter_segments),
        lambda batch: (*_inputs(batch), whole_numbers(3 * batch, 2), torch.randint(4, (batch,)).to(device())),
        differentiable=False,
    ),
}


def _both_ways(batch):
    """The table's width changes too."""
    table, offsets = torch.empty(300, 7 * batch, dtype=torch.int32), torch.zeros(batch + 1, dtype=torch.int32)
    values = launch.gather_segments(table, offsets, 40 * batch, rows=offsets[:-1], check=False)
    launch.scatter_segments(table, offsets, values, rows=offsets[:-1], check=False)


BATCHED = {"segments of a table": _both_ways}
