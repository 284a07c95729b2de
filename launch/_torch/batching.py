"""`vmap` rules. Each takes the operator, the batch's size, the batch axis of each argument, and the arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilemove.launch._private import parameters_of, schema_of
from tilemove.launch._torch.library import Operator, written

Rule = Callable[..., tuple[Any, Any]]


def each_sample(op: Operator, count: int, dims: Sequence[Any], *args: Any) -> tuple[Any, Any]:
    """Batch an operator by calling it once for each sample."""
    dims = [dim if isinstance(dim, int) else None for dim in dims]  # a list of integers has a list of None
    for parameter, writes, arg, dim in zip(parameters_of(op), written(op), args, dims, strict=True):
        if writes and arg is not None and dim is None:
            raise ValueError(f"{parameter.name} is written, so under vmap it must be batched too")

    def sample(arg: Any, dim: int | None, index: int) -> Any:
        if dim is None:
            return arg
        # With no samples only the result's shape is needed.
        return arg.select(dim, index) if count else arg.new_zeros(arg.movedim(dim, 0).shape[1:])

    if not count and "check" in parameters_of(op)[-1].name:
        args = *args[:-1], False
    results = [op(*map(sample, args, dims, [index] * len(args))) for index in range(max(count, 1))]
    if not schema_of(op).returns:
        return None, None
    if isinstance(results[0], list):
        return [_stack(samples)[:count] for samples in zip(*results, strict=True)], [0] * len(results[0])
    return _stack(results)[:count], 0


def _stack(samples: Sequence[torch.Tensor]) -> torch.Tensor:
    if any(sample.shape != samples[0].shape for sample in samples):
        raise ValueError("a size is None, but under vmap each sample has its own; give the size")
    return torch.stack(list(samples))


def batch_in_rows(leading: int, leading_in_result: int) -> Rule:
    """Return a rule that makes a batch of the first argument alone one more axis of its rows, after `leading` axes."""

    def rule(op: Operator, count: int, dims: Sequence[Any], x: torch.Tensor, *others: Any) -> tuple[Any, Any]:
        if any(isinstance(dim, int) for dim in dims[1:]) or x.ndim <= leading:
            return each_sample(op, count, dims, x, *others)
        return op(x.movedim(dims[0], leading), *others), leading_in_result

    return rule
