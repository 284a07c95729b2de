"""The operators as `torch.ops.tilemove.*`. One registration holds all that torch needs to know of each."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from tilemove.launch._torch import dynamo
from tilemove.launch._torch.batching import Rule, each_sample
from tilemove.launch._torch.derivatives import refuse_derivatives, register_derivatives, register_list_derivatives
from tilemove.launch._torch.functional import register_functional_variant
from tilemove.launch._torch.library import LIBRARY, NAMES, Operator, define, written


class ShardingRules(NamedTuple):
    """How an operator with results treats DTensors. Each function takes the operator's arguments."""

    data: int  # the first so many arguments are moved, each to a result; the others are gathered
    moved_axes: Callable[..., Sequence[int]]  # where a shard must be gathered
    for_shards: Callable[..., Sequence[Any]] | None = None  # the arguments after the data, if a shard needs others
    without_fill: Callable[..., Sequence[Any]] | None = None  # of the arguments after the first: those with a fill of 0


class Writes(NamedTuple):
    """How an operator that works in place treats DTensors."""

    targets: tuple[str, ...]  # the parameters that it writes
    validate: Callable[..., None]
    sources: Mapping[str, str]  # for a written argument, the one whose rows it receives


SHARDING_RULES: dict[Operator, ShardingRules] = {}
WRITES: dict[Operator, Writes] = {}


def register(
    schema: str, run: Callable[..., Any], fake: Callable[..., Any], vmap: Rule,
    adjoint: Callable[..., torch.Tensor] | None, moves: ShardingRules,
) -> Operator:
    op = _define(schema, run, fake, vmap)
    if adjoint:
        register_derivatives(op, adjoint, moves.without_fill)
    else:
        refuse_derivatives(op)
    SHARDING_RULES[op] = moves
    return op


def register_with_list(
    schema: str, run: Callable[..., Any], fake: Callable[..., Any], vmap: Rule,
    adjoint: Callable[..., Sequence[torch.Tensor]], moves: ShardingRules, reference: Callable[..., Any],
) -> Operator:
    """Register and return an operator whose first argument, or whose result, is a list."""
    op = _define(schema, run, fake, vmap)
    register_list_derivatives(op, adjoint)
    LIBRARY.impl(op, reference, "Batched")  # the older vmap of `is_grads_batched` has no fallback for lists
    SHARDING_RULES[op] = moves
    return op


def register_in_place(
    schema: str, run: Callable[..., None], validate: Callable[..., None], sources: Mapping[str, str],
    may_overlap: bool = False,
) -> Operator:
    """Register and return an operator with no result and no gradient. Its schema marks the arguments that it writes."""

    def fake(*args: Any) -> None:
        validate(*args)
        dynamo.note_write(itertools.compress(args, written(op)), "overlapping targets" if may_overlap else "targets")

    op = _define(schema, run, fake, each_sample)
    refuse_derivatives(op)
    refuse_derivatives(register_functional_variant(op, validate, [*sources.values()] if may_overlap else []))
    WRITES[op] = Writes(tuple(itertools.compress(NAMES[op], written(op))), validate, sources)
    return op


def _define(schema: str, run: Callable[..., Any], fake: Callable[..., Any], vmap: Rule) -> Operator:
    op = define(schema, run, fake)
    torch.library.register_vmap(op, lambda info, dims, *args: vmap(op, info.batch_size, dims, *args), lib=LIBRARY)
    return op
