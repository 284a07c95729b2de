"""`roll` by integers, with and without a fill."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._op import Op
from tilemove.launch._plan.arguments import axis
from tilemove.launch._plan.fill import Fill, fill_tensor
from tilemove.launch._plan.symbolic import clamped_to_int64, is_far, modulo
from tilemove.launch._torch.library import Operator


def _shape(x: Any, shifts: Sequence[int], dims: Sequence[int], fill: Any = None) -> Sequence[int]:
    if not shifts:
        raise ValueError("shifts is empty; it must hold at least one integer")
    if len(shifts) != (len(dims) or 1):
        raise ValueError(
            f"shifts {tuple(shifts)} and dims {tuple(dims)} must be equally long, or one shift must come with no dims"
        )
    rank = len(x.shape)
    for dim in dims:
        if not -rank <= dim < rank and math.prod(x.shape):  # like torch, let an empty tensor pass
            axis("dims", dim, rank)
    return x.shape


def net_shifts(x: Any, shifts: Sequence[int], dims: Sequence[int]) -> list[tuple[int, int]]:
    """The shift and length of each axis or, with no dims, of the flattened tensor."""
    if not dims:
        return [(shifts[0], math.prod(x.shape))]
    pairs, rank = list(zip(shifts, dims, strict=True)), len(x.shape)
    return [(sum(shift for shift, dim in pairs if dim % rank == k), n) for k, n in enumerate(x.shape)]


def _reference(x: torch.Tensor, shifts: Sequence[int], dims: Sequence[int]) -> torch.Tensor:
    net = [shift % n for shift, n in net_shifts(x, shifts, dims)]
    moved = [dim for dim, shift in enumerate(net) if shift and dims]
    return x.roll([net[dim] for dim in moved] or net[:1], moved)


def _reference_with_fill(x: torch.Tensor, shifts: Sequence[int], dims: Sequence[int], fill: bytes) -> torch.Tensor:
    net = net_shifts(x, shifts, dims)
    y = x.new_empty([n for _, n in net]).copy_(fill_tensor(fill, x))
    if all(abs(shift) < n for shift, n in net):
        target = tuple(slice(shift, None) if shift >= 0 else slice(shift) for shift, _ in net)
        source = tuple(slice(-shift, None) if shift <= 0 else slice(-shift) for shift, _ in net)
        y[target] = x.reshape(y.shape)[source]
    return y.view(x.shape)


def _wrapped(x: torch.Tensor, shifts: Sequence[int], dims: Sequence[int]) -> Sequence[Any]:
    # Every axis length divides the number of elements.
    return x, [modulo(shift, x.numel()) if is_far(shift) else shift for shift in shifts], dims


def _clamped(x: torch.Tensor, shifts: Sequence[int], dims: Sequence[int], fill: Fill) -> Sequence[Any]:
    if dims and x.ndim and any(is_far(shift) for shift in shifts):  # they must add up before they are cut down
        _shape(x, shifts, dims)
        shifts, dims = [shift for shift, _ in net_shifts(x, shifts, dims)], list(range(x.ndim))
    return x, clamped_to_int64(shifts), dims, fill


def _vmap(
    op: Operator, count: int, batch_dims: Any, x: torch.Tensor, shifts: Sequence[int], dims: Sequence[int], *fill: Fill
) -> tuple[torch.Tensor, int]:
    x = x.movedim(batch_dims[0], 0)
    if not dims:
        return op(x.reshape(x.shape[0], math.prod(x.shape[1:])), shifts, [1], *fill).view(x.shape), 0
    return op(x, shifts, [axis("dims", dim, x.ndim - 1) + 1 for dim in dims] if x.numel() else dims, *fill), 0


ROLL: Op = Op(
    "roll(Tensor x, SymInt[] shifts, int[] dims) -> Tensor",
    shape=_shape,
    reference=_reference,
    within_int64=_wrapped,
    adjoint=lambda grad, shape, shifts, dims: ROLL.dispatch(grad, [-shift for shift in shifts], dims),
    vmap=_vmap,
    moved_axes=lambda x, shifts, dims: dims or range(x.ndim),
)
ROLL_WITH_FILL: Op = Op(
    "roll_with_fill(Tensor x, SymInt[] shifts, int[] dims, Scalar fill) -> Tensor",
    shape=_shape,
    reference=_reference_with_fill,
    within_int64=_clamped,
    adjoint=lambda grad, shape, shifts, dims, fill: ROLL_WITH_FILL.dispatch(grad, [-s for s in shifts], dims, 0),
    without_fill=lambda shifts, dims, fill: (shifts, dims, 0),
    vmap=_vmap,
    moved_axes=lambda x, shifts, dims, fill: dims or range(x.ndim),
    name="roll",
)
