"""Under Inductor, `_write_views_copy` writes its roots in place if nothing needs their old values.

Inductor's own rule for mutating operators copies all but one of the tensors in a storage, and such a copy loses a
tensor's storage offset. Its test for other readers also misses a view with another dtype.
"""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch._guards import TracingContext
from torch._inductor import ir
from torch._inductor.fx_passes.reinplace import META_ONLY_OPS, InplaceableOp, inplaceable_ops
from torch.fx import Node

from tilemove.launch._torch.views import WRITE_VIEWS, WRITE_VIEWS_COPY, Call

aten = torch.ops.aten


def _viewed(node: Node) -> Any:
    """The node of which this one is a view, if it is one."""
    source: Any = node.args[0] if node.args else None
    if node.target is operator.getitem:
        return source if _viewed(source) else None
    return source if getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default else None


def _with_views(node: Node) -> Iterator[Node]:
    yield node
    for user in node.users:
        if _viewed(user) is node:
            yield from _with_views(user)


def _is_copy_into(node: Node, target: Node) -> bool:
    return node.target is aten.copy_.default and node.args[0] is target


def _old_values_are_dead(root: Node, write: Node) -> bool:
    if _viewed(root):  # no root was traced as a view, so Inductor has dropped a copy that made it
        return False
    # An input may be written only if the program ends by writing it, and then holds its new values.
    ending = next((user for user in root.users if _is_copy_into(user, root)), None)
    if ending is None and root.op in ("placeholder", "get_attr"):
        return False
    readers = [user for view in _with_views(root) for user in view.users if not _viewed(user)]
    return all(user <= write or (ending and ending <= user) or user.target in META_ONLY_OPS for user in readers)


def _is_returned_as_a_copy(result: Node) -> bool:
    """Whether the program returns a clone of an input's new values. Inductor drops it, so it would alias the input."""
    inputs = result.graph.find_nodes(op="placeholder")
    written = [k for k, node in enumerate(inputs) if any(_is_copy_into(user, node) for user in result.users)]
    (output,), views = result.graph.find_nodes(op="output"), set(_with_views(result))
    metadata = getattr(TracingContext.try_get(), "fw_metadata", None)
    aliases = [
        info for info in getattr(metadata, "output_info", ())
        if info.output_type.name in ("is_input", "alias_of_input") and info.base_idx in written
    ]
    return bool(written) and sum(node in views for node in output.args[0] if isinstance(node, Node)) > len(aliases)


def _can_write_in_place(write: Node) -> bool:
    roots: list[Any] = [write.args[1], *write.args[2]]  # type: ignore[misc]
    distinct = len(set(roots)) == len(roots)  # two clones of one tensor become that tensor
    is_returned = any(map(_is_returned_as_a_copy, write.users))
    inputs: Any = write.args[3]
    if any(view in inputs for root in roots for view in _with_views(root)):  # Inductor has dropped a clone
        return False
    return distinct and not is_returned and all(_old_values_are_dead(root, write) for root in roots)


def _write_in_place(words: str, first: Any, others: list[Any], tensors: list[Any], integers: list[Any]) -> list[Any]:
    call = Call(words, [first, *others], tensors, integers)
    for root in call.roots:
        root.realize()
    op, args = (WRITE_VIEWS, call) if call.has_views() else call.decoded()
    ir.FallbackKernel.create(op, *args)
    return call.roots


_write_in_place._inductor_lowering_function = True  # type: ignore[attr-defined]
inplaceable_ops[WRITE_VIEWS_COPY] = InplaceableOp(_write_in_place, 1, _can_write_in_place)
