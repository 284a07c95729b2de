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
    half,
    whole_numbers,
)
from tilemove import launch


def slot_of(place, owner, table, starts, blocks, block_size):
    if owner is None:
        return None
    position = (starts[owner[0]] if starts else 0) + place - owner[1]
    row = table[owner[0]]
    block = row[position // block_size] if 0 <= position < len(row) * block_size else -1
    return block * block_size + position % block_size if 0 <= block < blocks else None


def gather_kv_cache(key_cache, value_cache, table, offsets, size=None, starts=None):
    size = max(listed(offsets)[-1], 0) if size is None else size
    arguments = listed(table), listed(starts), *key_cache.shape[:2]
    slots = [slot_of(place, owner, *arguments) for place, owner in enumerate(owners(offsets, size))]
    return tuple(None if cache is None else taken(cache.flatten(0, 1), slots) for cache in (key_cache, value_cache))


def _inputs(batch):
    table, offsets = torch.randint(5, (batch + 1, 3), dtype=torch.int32), torch.tensor(offsets_of(drawn(batch, 4)))
    indices = table, offsets, torch.randint(3, (batch,))
    return whole_numbers(5, 2, 3), whole_numbers(5, 2).long(), *(index.to(device()) for index in indices)


PROGRAMS = {
    "gather_kv_cache to a size": Program(
        lambda k, v, table, cu, starts: launch.gather_kv_cache(k, v, table, cu, 4 * starts.shape[0], seq_starts=starts),
        lambda k, v, table, cu, starts: gather_kv_cache(k, v, table, cu, 4 * len(starts), starts),
        _inputs, differentiable=False,
    ),
    "gather_kv_cache of no fixed size": Program(
        lambda k, table, cu: launch.gather_kv_cache(k, None, table, cu)[0],
        lambda k, table, cu: gather_kv_cache(k, None, table, cu)[0],
        lambda batch: (whole_numbers(5, 2, 3), *_inputs(batch)[2:4]), differentiable=False,
    ),
}
_CACHES = half(2, 64, 16, 8, 128)
BATCHED = {
    "gather_kv_cache": lambda batch: launch.gather_kv_cache(
        *_CACHES, torch.zeros(batch, batch, dtype=torch.int32), torch.zeros(batch + 1, dtype=torch.int32), 40 * batch,
        check=False,
    ),
}


def batch(lengths, blocks, block_size):
    """A table, offsets with padding on both sides, a size and starts."""
    starts, offsets = drawn(len(lengths), 2 * block_size), offsets_of(lengths, 3)
    table = torch.randint(blocks, (len(lengths), max(lengths) // block_size + 4)).tolist()
    return table, offsets, offsets[-1] + 9, starts
