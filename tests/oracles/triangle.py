import math

import torch

from tests.support import (
    Program,
    bound,
    half,
    whole_numbers,
)
from tilemove import launch


def triangle(n, uplo, order, diagonal):
    """The row and column of each packed entry."""
    places = [(i, j) if order == "row" else (j, i) for i in range(n) for j in range(n)]
    kept = [(i, j) for i, j in places if (i < j if uplo == "U" else i > j) or (diagonal and i == j)]
    return torch.tensor(kept, dtype=torch.int64).view(-1, 2).unbind(1)


def trttp(a, uplo="U", order="column", diagonal=True):
    rows, columns = triangle(a.shape[-1], uplo, order, diagonal)
    return a[..., rows, columns]


def tpttr(ap, uplo="U", order="column", diagonal=True, symmetric=False):
    n = math.isqrt(2 * ap.shape[-1]) + (not diagonal)
    rows, columns = triangle(n, uplo, order, diagonal)
    source = torch.zeros(n, n, dtype=torch.int64)
    source[rows, columns] = torch.arange(1, len(rows) + 1)
    if symmetric:
        source[columns, rows] = torch.arange(1, len(rows) + 1)
    return torch.cat([ap.new_zeros(*ap.shape[:-1], 1), ap], -1)[..., source]


def call(name, *args, **form):
    return bound(getattr(launch, name), globals()[name], *args, **form)


CALLS = {
    "trttp": call("trttp", "L", diagonal=False),
    "tpttr": call("tpttr", "U"),
    "symmetric tpttr": call("tpttr", "L", order="row", symmetric=True),
}
PROGRAMS = {
    "a batch of triangles": Program(
        lambda a: launch.tpttr(launch.trttp(a, "L"), "L"), torch.tril, lambda batch: (whole_numbers(batch, 3, 3),)
    ),
}
SHARDED = {
    "trttp": (*call("trttp", "L"), (3, 5, 5), {0}),
    "tpttr": (*call("tpttr", "U", symmetric=True), (3, 15), {0}),
}
BATCHED = {
    "trttp": lambda batch: launch.trttp(half(batch, 512, 512)),
    "tpttr": lambda batch: launch.tpttr(half(batch, 351), "L", order="row", diagonal=False),
}
