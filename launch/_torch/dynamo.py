"""Keep a graph that Dynamo compiled from writing the wrong memory when its inputs lie elsewhere.

Torch passes one base in place of written inputs that interleave, and fixes their offsets in the graph without a guard.
A graph that was compiled for one layer's `cache[:, 0]` and `cache[:, 1]` would write that layer's on every call.
"""

import functools
import operator
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import torch

from tilemove.launch._plan.memory import first_overlap
from tilemove.launch._torch.views import RULES_VERSION

if TYPE_CHECKING:
    from torch._dynamo.output_graph import OutputGraph
    from torch._guards import Source

# What one call's written tensors may do: an operator checks its own targets, but the graph copies into `outs`.
Kind = Literal["targets", "overlapping targets", "outs"]


def note_write(tensors: Iterable[torch.Tensor | None], kind: Kind) -> None:
    """If Dynamo is tracing, have its graph guarded for a call that writes these fake tensors."""
    tracer = sys.modules.get("torch._dynamo.symbolic_convert")  # loading Dynamo takes seconds
    translator = getattr(getattr(tracer, "tls", None), "current_tx", None)
    if translator is None:
        return
    try:
        finalizers = translator.output.register_finalizer_fns
    except AttributeError as error:
        warnings.warn(f"pass a written buffer whole, since tilemove cannot guard its views here: {error}", stacklevel=1)
        return
    if not any(isinstance(finalizer, _Writes) for finalizer in finalizers):
        finalizers.append(_Writes(translator.output))
    writes = next(finalizer for finalizer in finalizers if isinstance(finalizer, _Writes))
    writes.calls.append((kind, {id(s): s for s in map(_storage, tensors) if s is not None}))


class _Writes:
    """The writes of one graph. Dynamo calls this with the graph just before it compiles it."""

    def __init__(self, output: "OutputGraph") -> None:
        self.output = output
        self.calls: list[tuple[Kind, dict[int, torch.UntypedStorage]]] = []

    def __call__(self, module: torch.fx.GraphModule) -> None:
        from torch._C._dynamo.guards import compute_overlapping_tensors

        inputs, places_in = self.output.graphargs, dict[int, list[int]]()
        for place, given in enumerate(inputs):
            if given.is_tensor and (storage := _storage(given.fake_tensor)) is not None:
                places_in.setdefault(id(storage), []).append(place)

        def example(place: int) -> torch.Tensor:
            return cast(torch.Tensor, inputs[place].example)

        interleaved: set[int] = set()
        for storage_id in {storage_id for _, storages in self.calls for storage_id in storages}:
            examples = [example(place) for place in places_in.get(storage_id, ())]
            if len(compute_overlapping_tensors(examples, symbolic=False)) > 1:
                interleaved.update(places_in[storage_id])
        fixed, separate = set(interleaved), []
        for kind, storages in self.calls:
            places = [place for storage_id in storages for place in places_in.get(storage_id, ())]
            examples = [example(place) for place in places]
            if kind == "overlapping targets" and len(places) > 1 and not any(x.storage_offset() for x in examples):
                fixed.update(places)  # torch's rule for whole tensors copies each back, so it must get no shifted views
            elif kind == "outs" and len(places) > 1 and not first_overlap(examples):
                separate.append(places)

        offsets = {place: int(example(place).storage_offset()) for place in sorted(fixed)}
        for place in offsets:
            _guard_offset(cast("Source", inputs[place].source))
        _add_to_cache_key(module, [RULES_VERSION, *offsets.values()])
        if interleaved or separate:
            check = functools.partial(_check_inputs, {place: offsets[place] for place in interleaved}, separate)
            assert self.output.compiler_fn is not None
            self.output.compiler_fn = _checking_first(self.output.compiler_fn, check)


def _storage(tensor: object) -> torch.UntypedStorage | None:
    is_plain = isinstance(tensor, torch.Tensor) and tensor.layout is torch.strided
    return tensor.untyped_storage() if is_plain else None  # type: ignore[attr-defined]


def _guard_offset(source: "Source") -> None:
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import TensorProperty, TensorPropertySource

    install_guard(TensorPropertySource(source, TensorProperty.STORAGE_OFFSET).make_guard(GuardBuilder.EQUALS_MATCH))


def _add_to_cache_key(module: torch.fx.GraphModule, numbers: Sequence[int]) -> None:
    """Write `numbers` into the graph's code, which is the key of torch's cache of compiled graphs."""
    with module.graph.inserting_before(*module.graph.find_nodes(op="output")):
        for number in numbers:
            module.graph.call_function(operator.add, (number, 0))
    module.recompile()


def _checking_first(backend: Callable[..., Any], check: Callable[..., None]) -> Callable[..., Any]:
    """Return a backend whose compiled graphs first `check` their inputs, since engines drop Dynamo's guards."""

    def compile_checked(*graph_and_examples: Any) -> Callable[..., Any]:
        compiled = backend(*graph_and_examples)

        def checked(*inputs: torch.Tensor) -> Any:
            check(inputs)
            return compiled(*inputs)

        return checked

    return compile_checked


def _check_inputs(offsets: dict[int, int], separate: Sequence[Sequence[int]], inputs: Sequence[torch.Tensor]) -> None:
    if any(inputs[place].storage_offset() != offset for place, offset in offsets.items()):
        raise ValueError(
            "this function writes views that interleave in one buffer, and was compiled for views at other offsets; "
            "pass the whole cache in, and split it inside the compiled function"
        )
    if any(first_overlap([inputs[place] for place in places]) for places in separate):
        raise ValueError("one out overlaps another in memory; a tensor that is written must share no element")
