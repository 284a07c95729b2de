"""Under Inductor, `_write_views_copy` writes its roots in place if nothing needs their old values.

Inductor's own rule for mutating operators copies all but one of the tensors in a storage, and such a copy loses a
tensor's storage offset. Its test for other readers also misses a view with another dtype.
"""

import operator
from collections.abc import Iterator
from typing import Any, cast

import torch
from torch._guards import TracingContext
from torch._inductor import ir
from torch._inductor.fx_passes.reinplace import META_ONLY_OPS, InplaceableOp, inplaceable_ops
from torch._ops import HigherOrderOperator
from torch.fx import Node

from tilemove.launch._torch.views import WRITE_VIEWS, WRITE_VIEWS_COPY, Call

aten = torch.ops.aten


def _viewed(node: Node) -> Node | None:
    """Return the node of which `node` is a view, if it is one."""
    source = node.args[0] if node.args else None
    if not isinstance(source, Node):
        return None
    if node.target is operator.getitem:
        return source if _viewed(source) else None
    return source if getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default else None


def _with_views(node: Node) -> Iterator[Node]:
    yield node
    for user in node.users:
        if _viewed(user) is node:
            yield from _with_views(user)


def _roots(write: Node) -> list[Node]:
    return [write.args[1], *write.args[2]]  # type: ignore[misc, list-item]


def _overwritten(node: Node) -> list[Node]:
    """Return the nodes whose memory `node` may take over, if Inductor computes it in place."""
    if node.target is operator.getitem and isinstance(source := node.args[0], Node):
        if source.target in (WRITE_VIEWS_COPY, _write_in_place):
            return [_roots(source)[node.args[1]]]  # type: ignore[index]
        return source.all_input_nodes if isinstance(source.target, HigherOrderOperator) else []
    if node.target in (WRITE_VIEWS_COPY, _write_in_place) or node.target is aten.copy_.default:
        return []
    writes = getattr(getattr(node.target, "_schema", None), "is_mutable", False)
    return node.all_input_nodes[:1] if writes or node.target in inplaceable_ops or "scatter" in str(node.target) else []


def _later_contents(start: Node) -> set[Node]:
    """Return `start`, and each later node that may lie in its memory."""
    found = {start}
    for node in start.graph.nodes:
        if _viewed(node) in found or not found.isdisjoint(_overwritten(node)):
            found.add(node)
    return found


def _is_copy_into(node: Node, target: Node) -> bool:
    return node.target is aten.copy_.default and node.args[0] is target


def _ending(root: Node) -> Node | None:
    """Return the copy with which the program gives an input its final values."""
    return next((user for user in root.users if _is_copy_into(user, root)), None)


def _old_values_are_dead(root: Node, write: Node) -> bool:
    if _viewed(root):  # no root was traced as a view, so Inductor has dropped a copy that made it
        return False
    if root.op in ("placeholder", "get_attr") and not _ending(root):  # the program leaves this input as it was
        return False
    readers = [user for view in _with_views(root) for user in view.users if not _viewed(user)]
    return all(
        user <= write or _is_copy_into(user, root) or user.target in META_ONLY_OPS
        or (user.op == "output" and _ending(root))
        for user in readers
    )


def _outlives_the_input(place: int, given: Node, result: Node) -> bool:
    """Whether a write's `result`, if it lay in the program's input `given`, would be needed apart from that input.

    Inductor drops clones. So a clone that the program returns, or copies elsewhere, is that very memory.
    """
    ending, contents = _ending(given), _later_contents(result)
    if ending is None:
        return False
    final = cast(Node, ending.args[1])
    if final in contents and _viewed(final):  # the input would be copied onto itself in another order
        return True
    if any(user is not ending and user.target is aten.copy_.default for node in contents for user in node.users):
        return True
    (output,) = result.graph.find_nodes(op="output")
    metadata = getattr(TracingContext.try_get(), "fw_metadata", None)
    aliases = [
        info for info in getattr(metadata, "output_info", ())
        if info.output_type.name in ("is_input", "alias_of_input") and info.base_idx == place
    ]
    return sum(node in contents for node in output.args[0] if isinstance(node, Node)) > len(aliases)


def _earlier_contents(node: Node) -> set[Node]:
    """Return `node`, and each earlier node in whose memory it may lie."""
    found, waiting = set(), [node]
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += [source] if (source := _viewed(node)) else _overwritten(node)
    return found


def _can_write_in_place(write: Node) -> bool:
    roots, tensors = _roots(write), cast(list[Node], write.args[3])
    if len(set(roots)) < len(roots):  # two clones of one tensor become that tensor
        return False
    if any(view in tensors for root in roots for view in _with_views(root)):  # Inductor has dropped a clone
        return False
    places = {given: place for place, given in enumerate(write.graph.find_nodes(op="placeholder"))}
    for result in write.users:
        for given in _earlier_contents(result) & places.keys():
            if _outlives_the_input(places[given], given, result):
                return False
    return all(_old_values_are_dead(root, write) for root in roots)


def _write_in_place(
    words: str, first: ir.TensorBox, others: list[ir.TensorBox], tensors: list[ir.TensorBox], integers: list[Any]
) -> list[ir.TensorBox]:
    call = Call(words, [first, *others], tensors, integers)
    for root in call.roots:
        root.realize()
    op, args = (WRITE_VIEWS, call) if call.has_views() else call.decoded()
    ir.FallbackKernel.create(op, *args)
    return call.roots


_write_in_place._inductor_lowering_function = True  # type: ignore[attr-defined]
inplaceable_ops[WRITE_VIEWS_COPY] = InplaceableOp(_write_in_place, 1, _can_write_in_place)
