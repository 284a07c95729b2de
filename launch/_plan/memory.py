"""Whether tensors have their memory, and have it to themselves. The tests are exact, so views may interleave."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy
import torch

from tilemove.launch._plan.layout import Layout
from tilemove.launch._plan.trace import Local, Trace

# The exact question is NP-complete; views made by slicing and permuting need a few steps.
MOST_STEPS = 1_000_000
_ORIGIN = 1 << 62

Geometry = tuple[Sequence[int], Sequence[int], int]  # a shape, strides and an element's bytes


def _outline(geometry: Geometry, address: int) -> numpy.ndarray:
    """An array that has the geometry. Its memory is never read."""
    *axes, item = geometry
    kept = [(int(size), int(stride) * item) for size, stride in zip(*axes, strict=True) if size != 1]
    shape, strides = zip(*kept, strict=True) if kept else ((), ())
    interface = {"version": 3, "data": (address, True), "shape": shape, "strides": strides, "typestr": f"|V{item}"}
    return numpy.asarray(SimpleNamespace(__array_interface__=interface))


def _meet(first: numpy.ndarray, second: numpy.ndarray) -> bool:
    try:
        return numpy.shares_memory(first, second, max_work=MOST_STEPS)  # type: ignore[arg-type]
    except RuntimeError:  # TooHardError
        return True


@functools.lru_cache(maxsize=1024)
def _share_memory(first: Geometry, second: Geometry, distance: int) -> bool:
    """Whether two tensors, the second `distance` bytes after the first, have a byte in common."""
    return _meet(_outline(first, _ORIGIN), _outline(second, _ORIGIN + distance))


def overlap(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether two tensors have a byte in common."""
    distance = second.data_ptr() - first.data_ptr()
    return -Layout.of(second).span < distance < Layout.of(first).span and _overlap_at(first, second, distance)


def _overlap_at(first: torch.Tensor, second: torch.Tensor, distance: int) -> bool:
    return _share_memory(
        (first.shape, first.stride(), first.itemsize), (second.shape, second.stride(), second.itemsize), distance
    )


def _check_overlap(name: str, tensor: torch.Tensor, other_name: str, other: torch.Tensor, distance: int) -> None:
    if _overlap_at(tensor, other, distance):
        raise ValueError(f"{name} overlaps {other_name} in memory; a tensor that is written must share no element")


def _axes_nest(layout: Layout) -> bool:
    """Whether each axis steps over all those inside it. Unlike the exact test, this leaves a plan's lengths free."""
    reach = 1
    for stride, size in sorted((b, a) for a, b in zip(layout.shape, layout.strides, strict=True) if a != 1):
        if stride < reach:
            return False
        reach += (size - 1) * stride
    return True


def check_self_overlap(layout: Layout) -> None:
    if layout.is_empty or _axes_nest(layout):
        return
    rest = _outline((layout.shape, layout.strides, layout.dtype.itemsize), _ORIGIN)
    while rest.ndim:
        # Two elements that coincide can be moved until one has index 0 on the first axis where they differ.
        if _meet(rest[:1], rest[1:]):
            raise ValueError(
                f"{layout.name} overlaps itself (shape {layout.shape}, strides {layout.strides}); "
                "a tensor that is written needs its own memory for each element"
            )
        rest = rest[0, ...]


def _check_storage(name: str, tensor: torch.Tensor, span: int) -> None:
    """A storage can be resized under its views, as FSDP does."""
    nbytes = tensor.untyped_storage().nbytes() if tensor.data_ptr() else 0
    if nbytes - tensor.storage_offset() * tensor.itemsize < span:
        fate = f"shrunk to {nbytes} bytes" if nbytes else "freed"
        raise ValueError(f"{name} has shape {tuple(tensor.shape)} but not its memory: its storage was {fate}")


def _pairs(
    tensors: Sequence[tuple[Layout, Any]], written: Sequence[str], sharing: Sequence[str]
) -> Iterator[tuple[Any, ...]]:
    """Check each written tensor alone, and give it with each tensor that it must not overlap."""
    others = {layout.name: (layout, tensor) for layout, tensor in tensors}
    for layout, tensor in [others[name] for name in written if name in others]:
        check_self_overlap(others.pop(layout.name)[0])
        yield from ((layout, tensor, *other) for name, other in others.items() if name not in sharing)


def check_memory(
    tensors: Mapping[str, torch.Tensor | None], written: Sequence[str] = (), sharing: Sequence[str] = ()
) -> None:
    """All of the above. A written tensor may overlap those in `sharing`."""
    given = [(Layout.of(t, name), t) for name, t in tensors.items() if t is not None and t.numel()]
    for layout, tensor in given:
        _check_storage(layout.name, tensor, layout.span)
    for layout, tensor, other_layout, other in _pairs(given, written, sharing):
        if -other_layout.span < (distance := other.data_ptr() - tensor.data_ptr()) < layout.span:
            _check_overlap(layout.name, tensor, other_layout.name, other, distance)


def record_checks(
    trace: Trace, tensors: Sequence[tuple[Layout, Local]], written: Sequence[str], sharing: Sequence[str] = ()
) -> None:
    """The same, now and on each call of the plan. The tensors' layouts are from `Layout.read`."""
    given = [(layout, local) for layout, local in tensors if not layout.is_empty]
    spans = {layout.name: layout.span for layout, _ in given}
    distinct = {local.name: (layout, local) for layout, local in reversed(given)}  # a tensor may be given twice
    for layout, local in reversed(distinct.values()):
        _check_storage(layout.name, local.value, trace.present(spans[layout.name]))
        needed = f"{local.name}.storage_offset() * {layout.dtype.itemsize} + {trace.source(spans[layout.name])}"
        trace.guard(f"{local.name}.untyped_storage().nbytes() < {needed}")
    if written:
        trace.steps += [f"{t}_end = {t}_at + {trace.source(spans[layout.name])}" for t, (layout, _) in distinct.items()]
    for layout, local, other_layout, other in _pairs(given, written, sharing):
        distance = Local(f"{other.name}_at - {local.name}_at", other.value.data_ptr() - local.value.data_ptr())
        near = f"({local.name}_at < {other.name}_end and {other.name}_at < {local.name}_end)"
        if -trace.present(spans[other_layout.name]) < distance.value < trace.present(spans[layout.name]):
            trace.call(_check_overlap, layout.name, local, other_layout.name, other, distance, only_if=near)
        else:
            trace.guard(near)
