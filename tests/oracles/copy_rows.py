
import torch

from tests.segments import listed
from tests.support import (
    Program,
    device,
    half,
    whole_numbers,
)
from tilemove import launch


def copy_rows(target, target_index, source, source_index):
    targets, sources = (side if isinstance(side, tuple | list) else [side] for side in (target, source))
    count = len(source_index if target_index is None else target_index)
    written, read = (range(count) if index is None else listed(index) for index in (target_index, source_index))
    for to, row in zip(written, read, strict=True):
        if 0 <= to < min(map(len, targets)) and 0 <= row < min(map(len, sources)):
            for y, x in zip(targets, sources, strict=True):
                y[to] = x[row]


def apart(count, among):
    """Rows to write, and others to read, of which one may be none."""
    order = (torch.randperm(among + 1) - 1).to(device())
    return order[:count].clone(), order[count:][torch.randint(among + 1 - count, (count,))]


def _program(step, inputs):
    return Program(
        lambda *args: (step(launch.copy_rows, *args), args[0] * 2)[1],
        lambda *args: step(copy_rows, *args) or args[0] * 2, inputs, differentiable=False,
    )


PROGRAMS = {
    "copy_rows within a cache": _program(
        lambda copy, cache, to, read: copy(cache, to, cache, read),
        lambda batch: (whole_numbers(14, 3), *apart(batch, 14)),
    ),
    "copy_rows from a pair": _program(
        lambda copy, key, value, keys, values, read: copy((key, value), None, (keys, values), read),
        lambda batch: (
            whole_numbers(batch + 2, 3), whole_numbers(batch + 2).long(), whole_numbers(14, 3),
            whole_numbers(15).long(), apart(batch, 14)[1],
        ),
    ),
}
_CACHES = half(2, 600, 16, 8, 128).unbind()
BATCHED = {
    "copy_rows": lambda n: launch.copy_rows(_CACHES, torch.arange(n), _CACHES, torch.arange(n), check=False),
}


def paged_views(pool, page=4):
    """As `transformers` holds a layer's keys and values: the pool, and the pool from one page on."""
    return pool, pool[page:]
