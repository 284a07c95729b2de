"""Whether tensors have their memory, and have it to themselves. The tests are exact, so views may interleave."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy
import torch

from tilemove.launch._plan.layout import Layout, describe
from tilemove.launch._runtime.backends import planner

# The exact question is NP-complete; views made by slicing and permuting need a few steps.
MOST_STEPS = 1_000_000
_ORIGIN = 1 << 62
_storage, _storage_bytes = torch.Tensor.untyped_storage, torch.UntypedStorage.nbytes


def _outline(layout: Layout, address: int) -> numpy.ndarray:
    """An array that has the layout's geometry. Its memory is never read."""
    item = layout.dtype.itemsize
    axes = [(size, stride * item) for size, stride in zip(layout.shape, layout.strides, strict=True) if size != 1]
    shape, strides = zip(*axes, strict=True) if axes else ((), ())
    interface = {"version": 3, "data": (address, True), "shape": shape, "strides": strides, "typestr": f"|V{item}"}
    return numpy.asarray(SimpleNamespace(__array_interface__=interface))


def _meet(first: numpy.ndarray, second: numpy.ndarray) -> bool:
    try:
        return numpy.shares_memory(first, second, max_work=MOST_STEPS)  # type: ignore[arg-type]
    except RuntimeError:  # TooHardError
        return True


@planner
def share_memory(first: Layout, second: Layout, distance: int) -> bool:
    """Whether two tensors, the second `distance` bytes after the first, have a byte in common."""
    if not first.numel or not second.numel or not -second.span < distance < first.span:
        return False
    return _meet(_outline(first, _ORIGIN), _outline(second, _ORIGIN + distance))


def refuse_self_overlap(name: str, layout: Layout) -> None:
    if not layout.numel:
        return
    rest = _outline(layout, _ORIGIN)
    while rest.ndim:
        # Two elements that coincide can be moved until one has index 0 on the first axis where they differ.
        if _meet(rest[:1], rest[1:]):
            raise ValueError(
                f"{name} overlaps itself (shape {layout.shape}, strides {layout.strides}); "
                "a tensor that is written needs its own memory for each element"
            )
        rest = rest[0, ...]


def refuse_overlap(name: str, layout: Layout, address: int, other_name: str, other: Layout, other_address: int) -> None:
    if share_memory(layout, other, other_address - address):
        raise ValueError(f"{name} overlaps {other_name} in memory; a tensor that is written must share no element")


def refuse_short_storage(name: str, tensor: torch.Tensor, span: int) -> None:
    """A storage can be resized under its views, as FSDP does."""
    nbytes = tensor.untyped_storage().nbytes()
    if nbytes - tensor.storage_offset() * tensor.itemsize < span and span:
        fate = f"shrunk to {nbytes} bytes" if nbytes else "freed"
        raise ValueError(f"{name} has shape {tuple(tensor.shape)} but not its memory: its storage was {fate}")


class Placement:
    """All of the above, for tensors of which the first few are `written`."""

    def __init__(self, layouts: dict[str, Layout], written: int) -> None:
        self._layouts, self._written = list(layouts.items()), written
        self._spans = [layout.span for layout in layouts.values()]
        self._admitted: list[int] = []
        for name, layout in self._layouts[:written]:
            refuse_self_overlap(name, layout)

    def admit(self, tensors: Sequence[torch.Tensor], addresses: list[int]) -> None:
        where = [*addresses, *map(_storage_bytes, map(_storage, tensors))]
        if where == self._admitted:  # a decoding loop passes the same tensors on each step
            return
        for (name, _), tensor, span in zip(self._layouts, tensors, self._spans, strict=True):
            refuse_short_storage(name, tensor, span)
        for first in range(self._written):
            start, span = addresses[first], self._spans[first]
            for second in range(first + 1, len(addresses)):
                if -self._spans[second] < addresses[second] - start < span:
                    refuse_overlap(*self._layouts[first], start, *self._layouts[second], addresses[second])
        self._admitted = where


def admit_written(tensors: dict[str, torch.Tensor], written: Sequence[str]) -> None:
    """`Placement`, for a caller that has no plan."""
    ordered = {name: tensors[name] for name in written} | tensors
    placement = Placement({name: Layout.of(name, describe(tensor)) for name, tensor in ordered.items()}, len(written))
    placement.admit(list(ordered.values()), [tensor.data_ptr() for tensor in ordered.values()])
