
import torch

from tests.segments import listed
from tests.support import (
    Program,
    device,
    half,
    whole_numbers,
)
from tilemove import launch


def scatter_rows(target, index, rows):
    for row, place in enumerate(listed(index)):
        if 0 <= place < len(target):
            target[place] = rows[row]


def scatter_kv_cache(key, value, key_cache, value_cache, slots):
    for rows, cache in ((key, key_cache), (value, value_cache)):
        for row, slot in enumerate(listed(slots) if cache is not None else ()):
            if 0 <= slot < len(cache) * cache.shape[1]:
                cache[divmod(slot, cache.shape[1])] = rows[row]


def distinct(count, among):
    return (torch.randperm(among)[:count] - 1).to(device())


def _cache_program(views, caches, **traits):
    def run(scatter):
        def program(qkv, slots, *buffers):
            scatter(qkv[:, 1], qkv[:, 2], *views(*buffers), slots)
            return buffers[0] * 2

        return program

    def inputs(batch):
        return whole_numbers(batch + 2, 3, 2), distinct(batch, 12), *caches()

    return Program(run(launch.scatter_kv_cache), run(scatter_kv_cache), inputs, differentiable=False, **traits)


PROGRAMS = {
    "scatter_rows": Program(
        lambda target, index, rows: (launch.scatter_rows(target, index, rows), target * 2)[1],
        lambda target, index, rows: scatter_rows(target, index, rows) or target * 2,
        lambda batch: (whole_numbers(batch + 11, 3)[2:], distinct(batch, 9), whole_numbers(batch, 3)),
        differentiable=False,
    ),
    "two caches": _cache_program(lambda *caches: caches, lambda: [whole_numbers(3, 4, 2) for _ in "kv"]),
    "caches in one buffer": _cache_program(lambda *caches: caches, lambda: whole_numbers(2, 3, 4, 2).unbind()),
    "halves of one cache": _cache_program(
        lambda cache: (cache[..., :2], cache[..., 2:]), lambda: [whole_numbers(3, 4, 4)]
    ),
    "one layer's caches": _cache_program(
        lambda layer: (layer[0], layer[1]), lambda: [whole_numbers(3, 2, 3, 4, 2)[1]], writes_views=True
    ),
    "keys alone": Program(
        lambda key, cache, slots: (launch.scatter_kv_cache(key, None, cache, None, slots), cache * 2)[1],
        lambda key, cache, slots: scatter_kv_cache(key, None, cache, None, slots) or cache * 2,
        lambda batch: (whole_numbers(batch, 2), whole_numbers(3, 4, 2), distinct(batch, 12)), differentiable=False,
    ),
}
_CACHES = half(2, 512, 16, 8, 128)
BATCHED = {
    "scatter_kv_cache": lambda batch: launch.scatter_kv_cache(
        *half(2, 8, 16 * batch, 128).transpose(1, 2), *_CACHES, torch.zeros(16 * batch, dtype=torch.int64), check=False
    ),
}
