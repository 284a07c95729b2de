"""Exact tests for shared memory, so that interleaved views of one buffer stay legal."""

from types import SimpleNamespace

import numpy

from tilemove.launch._plan.layout import Layout
from tilemove.launch._runtime.backends import planner

# The exact question is NP-complete; views made by slicing and permuting need a few steps.
MOST_STEPS = 1_000_000
_ORIGIN = 1 << 62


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
