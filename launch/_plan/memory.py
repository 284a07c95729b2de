"""Whether tensors have their memory, and have it to themselves. The tests are exact, so views may interleave."""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import SimpleNamespace

import numpy
import torch

from tilemove.launch._plan.layout import Layout
from tilemove.launch._plan.result import on_meta
from tilemove.launch._plan.trace import Local, Trace

# The exact question is NP-complete; views made by slicing and permuting need a few steps.
MOST_STEPS = 1_000_000
_ORIGIN = 1 << 62
# A plan has a guard for each pair with a written tensor. For more written ones than this, it sorts them instead.
MOST_GUARDED = 8

Geometry = tuple[Sequence[int], Sequence[int], int]  # a shape, strides and an element's bytes
Placed = tuple[Layout, int]  # a tensor, and its address

_TORCHS_OWN = torch.DispatchKeySet(torch.DispatchKey.CPU)


def laid_out_like(tensor: torch.Tensor, memory_format: torch.memory_format = torch.preserve_format) -> torch.Tensor:
    """Return a meta tensor with the strides that `empty_like` gives on a CPU or a GPU.

    torch_npu's kernel ignores the format. Meta's is in Python, and gives other strides to axes of length 1.
    """
    return torch.ops.aten.empty_like.default.redispatch(_TORCHS_OWN, on_meta(tensor), memory_format=memory_format)


def _outline(geometry: Geometry, address: int) -> numpy.ndarray:
    """Return an array that has the geometry. Its memory is never read."""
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
        raise _overlap_error(name, other_name)


def _overlap_error(name: str, other_name: str) -> ValueError:
    return ValueError(f"{name} overlaps {other_name} in memory; a tensor that is written must share no element")


def _clusters(tensors: Sequence[Placed]) -> Iterator[list[Placed]]:
    """Give the groups of tensors whose ranges of addresses meet."""
    cluster: list[Placed] = []
    end = 0
    for layout, address in sorted(tensors, key=lambda placed: placed[1]):
        if cluster and address >= end:
            yield cluster
            cluster = []
        cluster.append((layout, address))
        end = max(end, address + layout.span)
    yield cluster


def _take_turns(tensors: Sequence[Placed]) -> bool:
    """Whether each tensor keeps to its own part of a common period, as the columns of one matrix do."""
    outermost = [max(_byte_axes(layout), default=(0, 1))[0] for layout, _ in tensors]
    if not (period := math.gcd(*outermost)):
        return False

    def reach(layout: Layout) -> int:
        return layout.dtype.itemsize + sum(step * (n - 1) for step, n in _byte_axes(layout) if step % period)

    parts = sorted((address % period, reach(layout)) for layout, address in tensors)
    starts = [start for start, _ in parts[1:]] + [parts[0][0] + period]
    return all(start + length <= following for (start, length), following in zip(parts, starts, strict=True))


def _byte_axes(layout: Layout) -> list[tuple[int, int]]:
    return [(step * layout.dtype.itemsize, n) for step, n in zip(layout.strides, layout.shape, strict=True) if n > 1]


def _overlapping(
    tensors: Sequence[Placed], written: Sequence[str], sharing: Collection[str] = ()
) -> Iterator[tuple[str, str]]:
    """Give the name of each written tensor with that of each tensor that it overlaps, but must not."""
    order = {name: place for place, name in enumerate(written)}
    for cluster in _clusters([placed for placed in tensors if not placed[0].is_empty]):
        targets = sorted((placed for placed in cluster if placed[0].name in order), key=lambda t: order[t[0].name])
        if len(cluster) < 2 or (len(targets) > 1 and _take_turns(cluster)):
            continue
        others = {layout.name: (layout, address) for layout, address in cluster if layout.name not in sharing}
        for layout, address in targets:
            others.pop(layout.name, None)
            for other, other_address in others.values():
                geometries = [(each.shape, each.strides, each.dtype.itemsize) for each in (layout, other)]
                distance = other_address - address
                if -other.span < distance < layout.span and _share_memory(*geometries, distance):
                    yield layout.name, other.name


def check_apart(tensors: Sequence[Placed], written: Sequence[str], sharing: Collection[str] = ()) -> None:
    """Refuse a written tensor that shares a byte with another, unless that one is in `sharing`."""
    for names in _overlapping(tensors, written, sharing):
        raise _overlap_error(*names)


def first_overlap(tensors: Sequence[torch.Tensor]) -> tuple[str, str] | None:
    """Return the places, as text, of two of `tensors` that share a byte."""
    placed = [(Layout.of(tensor, str(place)), tensor.data_ptr()) for place, tensor in enumerate(tensors)]
    return next(_overlapping(placed, [layout.name for layout, _ in placed]), None)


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
    """Refuse a tensor whose storage has been shrunk or freed under it, as FSDP does."""
    nbytes = tensor.untyped_storage().nbytes() if tensor.data_ptr() else 0
    if nbytes - tensor.storage_offset() * tensor.itemsize < span:
        fate = f"shrunk to {nbytes} bytes" if nbytes else "freed"
        raise ValueError(f"{name} has shape {tuple(tensor.shape)} but not its memory: its storage was {fate}")


def check_memory(
    tensors: Mapping[str, torch.Tensor | None], written: Sequence[str] = (), sharing: Collection[str] = ()
) -> None:
    """Check each tensor's storage, and that a written one overlaps neither itself nor any outside `sharing`."""
    given = {name: (Layout.of(t, name), t) for name, t in tensors.items() if t is not None and t.numel()}
    for layout, tensor in given.values():
        _check_storage(layout.name, tensor, layout.span)
    for name in (name for name in written if name in given):
        check_self_overlap(given[name][0])
    if written:
        check_apart([(layout, tensor.data_ptr()) for layout, tensor in given.values()], written, sharing)


def record_checks(
    trace: Trace, tensors: Sequence[tuple[Layout, Local]], written: Sequence[str], sharing: Collection[str] = ()
) -> None:
    """Check storage sizes and overlaps now, and add those checks to the plan. The layouts are from `Layout.read`."""
    given = {layout.name: (layout, local) for layout, local in tensors if not layout.is_empty}
    if len(written) > MOST_GUARDED:
        names = tuple(given)

        def check_all(*values: torch.Tensor) -> None:
            check_memory(dict(zip(names, values, strict=True)), written, sharing)

        trace.call(check_all, *(local for _, local in given.values()))
        return
    spans = {name: layout.span for name, (layout, _) in given.items()}
    if written:  # each span is needed twice, and tensors often share one
        spans = {name: trace.computed_once(span) for name, span in spans.items()}
    distinct = {local.name: (layout, local) for layout, local in reversed(given.values())}  # one may be given twice
    for layout, local in reversed(distinct.values()):
        _check_storage(layout.name, local.value, trace.present(spans[layout.name]))
        needed = f"{local.name}.storage_offset() * {layout.dtype.itemsize} + {trace.source(spans[layout.name])}"
        trace.guard(f"{local.name}.untyped_storage().nbytes() < {needed}")
    if written:
        trace.steps += [f"{t}_end = {t}_at + {trace.source(spans[layout.name])}" for t, (layout, _) in distinct.items()]
    others, far_pairs = dict(given), []
    for layout, local in [given[name] for name in written if name in given]:
        check_self_overlap(others.pop(layout.name)[0])
        for other_layout, other in (pair for name, pair in others.items() if name not in sharing):
            if _are_near(trace, (layout, local), (other_layout, other)):
                distance = Local(f"{other.name}_at - {local.name}_at", other.value.data_ptr() - local.value.data_ptr())
                arguments = layout.name, local, other_layout.name, other, distance
                trace.call(_check_overlap, *arguments, only_if=_near(local, other))
            else:
                far_pairs.append(_near(local, other))
    _guard_far(trace, far_pairs, [local for _, local in distinct.values()])


def _guard_far(trace: Trace, pairs: Sequence[str], tensors: Sequence[Local]) -> None:
    """Require that none of the `pairs` is near. That is quicker to see while the tensors keep their order in memory."""
    any_near = " or ".join(pairs)
    if len(pairs) > len(tensors):
        names = [local.name for local in sorted(tensors, key=lambda local: local.value.data_ptr())]
        in_order = " and ".join(f"{low}_end <= {high}_at" for low, high in itertools.pairwise(names))
        any_near = f"(not ({in_order}) and ({any_near}))"
    if pairs:
        trace.guard(any_near)


def may_overlap(trace: Trace, first: tuple[Layout, Local], second: tuple[Layout, Local]) -> bool:
    """Whether two tensors' ranges of addresses meet. The plan, which has `record_checks`, then requires the same."""
    if first[0].is_empty or second[0].is_empty:
        return False
    are_near, near = _are_near(trace, first, second), _near(first[1], second[1])
    trace.guard(f"not {near}" if are_near else near)
    return are_near


def _are_near(trace: Trace, first: tuple[Layout, Local], second: tuple[Layout, Local]) -> bool:
    distance = second[1].value.data_ptr() - first[1].value.data_ptr()
    return -trace.present(second[0].span) < distance < trace.present(first[0].span)


def _near(first: Local, second: Local) -> str:
    return f"({first.name}_at < {second.name}_end and {second.name}_at < {first.name}_end)"
