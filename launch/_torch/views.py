"""An operator's writes to views, as one write to their *roots*: the tensors that a traced program has made them from.

`_write_views` makes each view again from its root when it runs. So a compiler has only whole tensors to write in place,
wherever they lie in their storage and whatever dtype the views have. `_write_views_copy` gives written copies.

Their `call` is the operator's name and a word for each argument. Compiled programs store it, so its form is fixed:

    tensor, integer            the next of `tensors`, or of `integers`
    None, True, False          itself
    root:K                     root K
    view:K:DTYPE:RANK          a view of root K. The next of `integers` are the root's strides, the bytes from its start
                               to the view's, and the view's shape and strides
"""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import torch

from tilemove.launch._plan.memory import overlap
from tilemove.launch._plan.symbolic import surely
from tilemove.launch._torch.library import Operator, define, name_of, written

if TYPE_CHECKING:
    from torch._subclasses.functional_tensor import FunctionalTensorMode

Mode: TypeAlias = "FunctionalTensorMode"
# Torch's caches of compiled graphs know nothing of our rules, so each graph with a write holds this number, as a spare
# integer. Raise it when a graph that earlier rules compiled must not run again.
RULES_VERSION = 3
CONSTANTS = {"None": None, "True": True, "False": False}


class Call(NamedTuple):
    """The arguments of `_write_views`."""

    words: str
    roots: list[Any]
    tensors: list[Any]
    integers: list[Any]

    def has_views(self) -> bool:
        return " view:" in self.words

    def decoded(self, view: Callable[..., Any] | None = None) -> tuple[Operator, list[Any]]:
        """Return the operator and its arguments. `view` takes a root's number, a dtype, and groups of integers."""
        name, *words = self.words.split()
        tensors, integers = iter(self.tensors), iter(self.integers)

        def argument(kind: str, root: str = "", dtype: str = "", rank: str = "") -> Any:
            if kind == "view" and view:
                counts = self.roots[int(root)].ndim, 1, int(rank), int(rank)
                return view(int(root), getattr(torch, dtype), *[list(itertools.islice(integers, n)) for n in counts])
            if kind == "root":
                return self.roots[int(root)]
            return CONSTANTS[kind] if kind in CONSTANTS else next(tensors if kind == "tensor" else integers)

        return getattr(torch.ops.tilemove, name).default, [argument(*word.split(":")) for word in words]


def encoded(mode: Mode, op: Operator, args: Sequence[Any]) -> Call | None:
    """Return a traced call as a `Call`, or None if some target is no plain view of a root that can be found.

    An input that lies in a target's root is given as a view too, so `tensors` are those that must stay apart.
    """
    words, call = [name_of(op)], Call("", [], [], [])
    roots = [_root(mode, arg) for arg in itertools.compress(args, written(op)) if arg is not None]
    for arg, writes in zip(args, written(op), strict=True):
        if arg is None or isinstance(arg, bool):
            words.append(str(arg))
        elif not isinstance(arg, torch.Tensor):
            words.append("integer")
            call.integers.append(arg)
        elif (writes or _lies_in(mode, arg, roots)) and (word := _encoded_view(arg, _root(mode, arg), call)):
            words.append(word)
        elif writes:
            return None
        else:
            words.append("tensor")
            call.tensors.append(arg)
    return call._replace(words=" ".join(words))


def _lies_in(mode: Mode, tensor: Any, roots: Sequence[Any]) -> bool:
    return hasattr(tensor, "from_functional") and any(_root(mode, tensor) is root for root in roots)


def _encoded_view(target: Any, root: Any, call: Call) -> str | None:
    if not root.is_base_tensor() or any(t.is_conj() or t.is_neg() for t in (root, target)):
        return None
    if not any(root is known for known in call.roots):
        call.roots.append(root)
    number = [root is known for known in call.roots].index(True)
    if target is root:
        return f"root:{number}"
    # After an earlier write, only the tensors inside agree on where the root starts.
    whole, view = root.from_functional(), target.from_functional()
    distance = view.storage_offset() * view.itemsize - whole.storage_offset() * whole.itemsize
    if view.untyped_storage() is not whole.untyped_storage() or not surely(distance % view.itemsize == 0):
        return None
    call.integers.extend([*whole.stride(), distance, *view.shape, *view.stride()])
    return f"view:{number}:{str(view.dtype).removeprefix('torch.')}:{view.ndim}"


def _root(mode: Mode, tensor: Any) -> Any:
    remembered = getattr(mode, "_tilemove_roots", {}).get(tensor.elem.untyped_storage())
    return next(root for root in (remembered, tensor._base, tensor._inference_mode_base, tensor) if root is not None)


def remember_root(mode: Mode, op: Operator, types: Sequence[type], args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
    """Make a view and note its root. This serves the views that autograd does not track, and so gives no `_base`."""
    with contextlib.suppress(AttributeError, RuntimeError):  # it is no functional tensor, or has no storage
        vars(mode).setdefault("_tilemove_roots", {})[args[0].elem.untyped_storage()] = _root(mode, args[0])
    return mode.__torch_dispatch__(op, types, args, kwargs)


def _copied(root: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    return root.new_empty_strided(root.shape, strides).copy_(root)


def _write(words: str, roots: list[torch.Tensor], tensors: list[torch.Tensor], integers: list[int]) -> None:
    restrided: dict[int, torch.Tensor] = {}

    def view(number: int, dtype: torch.dtype, traced: list[int], distance: list[int], *geometry: list[int]) -> Any:
        root = restrided.get(number, roots[number])
        if any(n > 1 and a != b for n, a, b in zip(root.shape, root.stride(), traced, strict=True)):
            root = restrided[number] = _copied(root, traced)  # a compiler may lay out its own tensors otherwise
        start = int(root.storage_offset()) * root.itemsize + distance[0]
        if dtype != root.dtype:
            word = max(dtype.itemsize, root.itemsize)
            whole_words = root.untyped_storage().nbytes() // word * word
            root = root.as_strided([whole_words // root.itemsize], [1], 0).view(dtype)
        return root.as_strided(geometry[0], geometry[1], start // dtype.itemsize)

    op, args = Call(words, roots, tensors, integers).decoded(view)
    op(*args)
    for number, root in restrided.items():
        roots[number].copy_(root)


def _write_copies(words: str, first: torch.Tensor, others: list[torch.Tensor], *rest: Any) -> list[torch.Tensor]:
    # Inductor makes two clones of one tensor that tensor; other roots that overlap were traced as lying apart.
    if any(a is not b and overlap(a, b) for a, b in itertools.combinations((first, *others), 2)):
        raise ValueError(
            f"{words.split()[0]} writes tensors that overlap in memory, but was compiled for separate ones, which it "
            "copies; pass their whole buffer in, and slice it inside the compiled function"
        )
    roots = [_copied(root, root.stride()) for root in (first, *others)]
    _write(words, roots, *rest)
    return roots


WRITE_VIEWS = define(
    "_write_views(str call, Tensor(a!)[] roots, Tensor[] tensors, SymInt[] integers) -> ()",
    run=_write, fake=lambda *args: None, wraps=True,
)
# Inductor must be told of one argument that may be written in place, so the first root stands apart.
WRITE_VIEWS_COPY = define(
    "_write_views_copy(str call, Tensor root, Tensor[] roots, Tensor[] tensors, SymInt[] integers) -> Tensor[]",
    run=_write_copies, wraps=True,
    fake=lambda words, first, others, *rest: [t.new_empty_strided(t.shape, t.stride()) for t in (first, *others)],
)
