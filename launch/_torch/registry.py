"""The operators as `torch.ops.tilemove.*`. One registration holds all that torch needs to know of each."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tilemove.launch._torch.batching import Rule, each_member
from tilemove.launch._torch.derivatives import refuse_derivatives, register_derivatives
from tilemove.launch._torch.functional import register_twin
from tilemove.launch._torch.library import LIBRARY, NAMES, Operator, define, written


class Moves(NamedTuple):
    """How an operator with results treats DTensors. Each function takes the operator's arguments."""

    data: int  # the first so many arguments are moved, each to a result; the others are gathered
    moved_axes: Callable[..., Sequence[int]]  # where a shard must be gathered
    for_shards: Callable[..., Sequence[Any]] | None = None  # the arguments after the data, if a shard needs others
    without_fill: Callable[..., Sequence[Any]] | None = None  # of the arguments after the first: those with a fill of 0


class Writes(NamedTuple):
    """The same for one that works in place."""

    targets: tuple[str, ...]  # the parameters that it writes
    validate: Callable[..., None]
    sources: dict[str, str]  # for a written argument, the one whose rows it receives


MOVES: dict[Operator, Moves] = {}
WRITES: dict[Operator, Writes] = {}


def register_linear(
    schema: str, run: Callable[..., torch.Tensor], shape: Callable[..., Sequence[int]], vmap: Rule,
    adjoint: Callable[..., torch.Tensor], moved_axes: Callable[..., Sequence[int]],
    for_shards: Callable[..., Sequence[Any]] | None = None, without_fill: Callable[..., Sequence[Any]] | None = None,
) -> Operator:
    """An operator that is linear in its first argument, but for a fill. `shape` also validates the arguments."""
    op = _define(schema, run, lambda x, *args: x.new_empty(shape(x, *args)), vmap)
    register_derivatives(op, adjoint, without_fill)
    MOVES[op] = Moves(1, moved_axes, for_shards, without_fill)
    return op


def register_without_gradient(
    schema: str, run: Callable[..., Any], fake: Callable[..., Any], data: int = 0,
    moved_axes: Callable[..., Sequence[int]] = lambda *args: (),
) -> Operator:
    op = _define(schema, run, fake, each_member)
    refuse_derivatives(op)
    MOVES[op] = Moves(data, moved_axes)
    return op


def register_in_place(
    schema: str, run: Callable[..., None], validate: Callable[..., None], sources: dict[str, str] | None = None
) -> Operator:
    """An operator with no result and no gradient. Its schema marks the arguments that it writes."""
    op = _define(schema, run, validate, each_member)
    refuse_derivatives(op)
    refuse_derivatives(register_twin(op, validate))
    WRITES[op] = Writes(tuple(itertools.compress(NAMES[op], written(op))), validate, sources or {})
    return op


def _define(schema: str, run: Callable[..., Any], fake: Callable[..., Any], vmap: Rule) -> Operator:
    op = define(schema, run, fake)
    torch.library.register_vmap(op, lambda info, dims, *args: vmap(op, info.batch_size, dims, *args), lib=LIBRARY)
    return op
