"""`cat`, `stack` and `split`."""

from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._list_op import ListOp
from tilemove.launch._plan.arguments import axis, same_device, same_shape
from tilemove.launch._plan.symbolic import surely
from tilemove.launch._torch.library import Operator

Ints = Sequence[int]


def _common_shape(tensors: Sequence[Any], dim: int | None) -> list[int]:
    """The first tensor's. The others must have it too, except along `dim`."""
    if not tensors:
        raise ValueError("tensors is empty; it must hold at least one tensor")
    first = tensors[0]
    if dim is not None and not first.shape:
        raise ValueError("tensors[0] must have at least one axis, got a 0-d tensor")
    for k, tensor in enumerate(tensors):
        if tensor.dtype != first.dtype:
            raise TypeError(f"tensors[{k}] is {tensor.dtype} but tensors[0] is {first.dtype}; nothing is promoted")
        same_device(f"tensors[{k}]", tensor, "tensors[0]", first)
        if len(tensor.shape) != len(first.shape):
            raise ValueError(
                f"tensors[{k}] has shape {tuple(tensor.shape)} but tensors[0] has {tuple(first.shape)}; "
                "all must have the same rank, empty ones too"
            )
    free = None if dim is None else axis("dim", dim, len(first.shape))
    compared = [[n for k, n in enumerate(tensor.shape) if k != free] for tensor in tensors]
    for k, tensor in enumerate(tensors):
        if not same_shape(compared[k], compared[0]):
            rule = "all must have one shape" if dim is None else f"they may differ only along axis {free}"
            raise ValueError(
                f"tensors[{k}] has shape {tuple(tensor.shape)} but tensors[0] has {tuple(first.shape)}; {rule}"
            )
    return list(first.shape)


def _cat_shape(tensors: Sequence[Any], dim: int) -> Ints:
    shape = _common_shape(tensors, dim)
    shape[dim] = sum(tensor.shape[dim] for tensor in tensors)
    return shape


def _stack_shape(tensors: Sequence[Any], dim: int) -> Ints:
    shape = _common_shape(tensors, None)
    shape.insert(axis("dim", dim, len(shape) + 1), len(tensors))
    return shape


def split_shapes(x: Any, sizes: Ints, dim: int) -> list[Ints]:
    dim = axis("dim", dim, len(x.shape))
    for k, size in enumerate(sizes):
        if surely(size < 0):
            raise ValueError(f"sizes[{k}] is {size}, but no size may be negative")
    if surely(sum(sizes) != x.shape[dim]):
        raise ValueError(f"sizes {tuple(sizes)} add up to {sum(sizes)}, but axis {dim} of x has length {x.shape[dim]}")
    return [(*x.shape[:dim], size, *x.shape[dim + 1:]) for size in sizes]


def _batch_first(count: int, dims: Sequence[int | None], tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return [x.expand(count, *x.shape) if k is None else x.movedim(k, 0) for x, k in zip(tensors, dims, strict=True)]


def _vmap_join(op: Operator, count: int, dims: Any, tensors: Sequence[torch.Tensor], dim: int) -> tuple[Any, int]:
    tensors = _batch_first(count, dims[0], tensors)
    return op(tensors, axis("dim", dim, tensors[0].ndim - (op is CAT.overload)) + 1), 0


def _vmap_split(op: Operator, count: int, dims: Any, x: torch.Tensor, sizes: Ints, dim: int) -> tuple[Any, Ints]:
    return op(x.movedim(dims[0], 0), sizes, axis("dim", dim, x.ndim - 1) + 1), [0] * len(sizes)


def _unbound(grads: Sequence[torch.Tensor], shapes: Sequence[Ints], dim: int) -> list[torch.Tensor]:
    return list(grads[0].unbind(dim))


def _parts(x: torch.Tensor, sizes: Ints, dim: int) -> list[torch.Tensor]:
    return [part.clone(memory_format=torch.contiguous_format) for part in x.split(list(sizes), dim)]


CAT: ListOp = ListOp(
    "cat(Tensor[] tensors, int dim) -> Tensor",
    shape=_cat_shape,
    reference=torch.cat,
    adjoint=lambda grads, shapes, dim: grads[0].split_with_sizes([shape[dim] for shape in shapes], dim),
    vmap=_vmap_join,
    moved_axes=lambda first, dim: [dim],
)
STACK = ListOp(
    "stack(Tensor[] tensors, int dim) -> Tensor",
    shape=_stack_shape,
    reference=torch.stack,
    adjoint=_unbound,
    vmap=_vmap_join,
    moved_axes=lambda first, dim: [],
)
SPLIT: ListOp = ListOp(
    "split(Tensor x, SymInt[] sizes, int dim) -> Tensor[]",
    shape=split_shapes,
    reference=_parts,
    adjoint=lambda grads, shapes, sizes, dim: [CAT.dispatch(list(grads), dim)],
    vmap=_vmap_split,
    moved_axes=lambda x, sizes, dim: [dim],
)
