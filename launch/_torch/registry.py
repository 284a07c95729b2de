"""The operators as `torch.ops.tilemove.*`. One registration holds all that torch needs to know of each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tilemove.launch._torch.derivatives import register_derivatives
from tilemove.launch._torch.functional import register_twin
from tilemove.launch._torch.library import LIBRARY, Operator, define


class Linear(NamedTuple):
    """How a linear operator treats a DTensor. Each function takes the operator's arguments."""

    moved_axes: Callable[..., Sequence[int]]  # where shards must be gathered
    for_shards: Callable[..., Sequence[Any]] | None  # the arguments after the first, if a shard needs others


LINEAR: dict[Operator, Linear] = {}
IN_PLACE: list[Operator] = []


def register_linear(
    schema: str, run: Callable[..., torch.Tensor], shape: Callable[..., Sequence[int]], vmap: Callable[..., Any],
    adjoint: Callable[..., torch.Tensor], moved_axes: Callable[..., Sequence[int]],
    for_shards: Callable[..., Sequence[Any]] | None = None,
) -> Operator:
    """An operator that is linear in its first argument. `shape` validates the arguments, and gives the result's."""
    op = define(schema, run, lambda x, *args: x.new_empty(shape(x, *args)))
    torch.library.register_vmap(op, vmap, lib=LIBRARY)
    register_derivatives(op, adjoint)
    LINEAR[op] = Linear(moved_axes, for_shards)
    return op


def register_in_place(
    schema: str, run: Callable[..., None], validate: Callable[..., None], vmap: Callable[..., Any]
) -> Operator:
    """An operator with no result and no gradient. Its schema marks the arguments that it writes."""
    op = define(schema, run, validate)
    torch.library.register_vmap(op, vmap, lib=LIBRARY)
    register_twin(op, validate)
    IN_PLACE.append(op)
    return op


def batch_member(tensor: Any, dim: int | None, index: int) -> Any:
    """One member of a `vmap` batch."""
    return tensor if dim is None else tensor.select(dim, index)


def each_member(op: Operator, count: int, dims: Sequence[Any], args: Sequence[Any]) -> torch.Tensor:
    """A `vmap` of one call for each member."""
    if not count:  # only the result's shape is needed, and zeros are legal in any index tensor
        zeros = [a if d is None else a.new_zeros(a.movedim(d, 0).shape[1:]) for a, d in zip(args, dims, strict=True)]
        return op(*zeros)[None][:0]
    return torch.stack([op(*map(batch_member, args, dims, [index] * len(args))) for index in range(count)])
