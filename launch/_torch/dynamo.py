"""What Dynamo is told of a write. Only a traced call imports this, since loading Dynamo takes seconds."""

import operator
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from tilemove.launch._torch.out import write_out
from tilemove.launch._torch.registry import WRITES

torch.compiler.allow_in_graph(write_out)


@torch.compiler.assume_constant_result  # so it is run, and not traced
def guard_interleaved_inputs() -> None:
    """Have Dynamo compile again when inputs that interleave, and that we write, lie elsewhere in their storage.

    Torch passes one base in place of such inputs, and fixes their offsets in the graph without a guard. A graph that
    was compiled for one layer's `cache[:, 0]` and `cache[:, 1]` would write that layer's on every call.
    """
    try:
        from torch._C._dynamo.guards import compute_overlapping_tensors
        from torch._dynamo.guards import GuardBuilder, install_guard
        from torch._dynamo.source import TensorProperty, TensorPropertySource
        from torch._dynamo.symbolic_convert import InstructionTranslator

        output: Any = InstructionTranslator.current_tx().output
        finalizers = output.register_finalizer_fns
    except (ImportError, AttributeError) as error:
        warnings.warn(f"pass a written buffer whole, since tilemove cannot guard its views here: {error}", stacklevel=1)
        return

    def inputs_in(storage: torch.UntypedStorage | None) -> list[Any]:
        return [arg for arg in output.graphargs if arg.is_tensor and _storage(arg.fake_tensor) is storage]

    def fix_offsets(module: torch.fx.GraphModule, inputs: list[Any]) -> None:
        for arg in inputs:
            offset = TensorPropertySource(arg.source, TensorProperty.STORAGE_OFFSET)
            install_guard(offset.make_guard(GuardBuilder.EQUALS_MATCH))
            _add_to_cache_key(module, arg.example.storage_offset())

    def guard(module: torch.fx.GraphModule) -> None:
        for storage in _written_storages(module.graph):
            inputs = inputs_in(storage)
            if len(compute_overlapping_tensors([arg.example for arg in inputs], symbolic=False)) > 1:
                fix_offsets(module, inputs)
        for storages in _targets_that_may_overlap(module.graph):
            inputs = [arg for storage in storages for arg in inputs_in(storage)]
            if len(inputs) > 1 and not any(arg.example.storage_offset() for arg in inputs):
                fix_offsets(module, inputs)

    if not any(getattr(finalizer, "__code__", None) is guard.__code__ for finalizer in finalizers):
        finalizers.append(guard)


def _storage(tensor: Any) -> torch.UntypedStorage | None:
    return tensor.untyped_storage() if isinstance(tensor, torch.Tensor) and tensor.layout is torch.strided else None


def _written_storages(graph: torch.fx.Graph) -> list[torch.UntypedStorage]:
    targets: list[Any] = []
    for node in graph.nodes:
        if node.target is write_out:
            targets += node.args[0]
        elif node.target in WRITES:
            targets += [node.kwargs.get(name) for name in WRITES[node.target].targets]
    storages = [_storage(target.meta.get("example_value")) for target in targets if target is not None]
    return list({id(storage): storage for storage in storages if storage is not None}.values())


def _targets_that_may_overlap(graph: torch.fx.Graph) -> Iterator[list[torch.UntypedStorage | None]]:
    """Each such call's storages. Torch's rule for whole tensors copies each back, so it must not get shifted views."""
    for node in graph.nodes:
        if node.target in WRITES and WRITES[node.target].may_overlap:
            targets: list[Any] = [node.kwargs.get(name) for name in WRITES[node.target].targets]
            yield [_storage(target.meta.get("example_value")) for target in targets if target is not None]


def _add_to_cache_key(module: torch.fx.GraphModule, number: int) -> None:
    """Torch's cache of compiled graphs leaves offsets out too. Its key is the graph's code."""
    with module.graph.inserting_before(*module.graph.find_nodes(op="output")):
        module.graph.call_function(operator.add, (number, 0))
    module.recompile()
