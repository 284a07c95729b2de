"""What a user's call does with our operators: its launches, its useful bytes and the tensors that it writes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from tilemove import launch
from tilemove.launch._runtime import backends, launch_log
from tilemove.launch._runtime.eager_op import EagerOp
from tilemove.perf.cases.workload import same_bits, usual

# Their data is an index, which is read once and is not itself moved.
ON_INDICES = ("advance_step", "slot_mapping", "ragged_range")
ROW_SUMS = "segment_sum", "sum_by_index"


class Observed:
    """It runs `call` once on the references, and keeps the written tensors as they were before that."""

    def __init__(self, call: Callable[[], object]) -> None:
        self.call, self.nbytes, self.adds = call, 0, False
        self._state: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.device = torch.device("cpu")
        launch_log.WATCHERS.append(self._watch)
        try:
            with backends.forced(backends.TORCH), launch.explain() as launches:
                returned = call()
        finally:
            launch_log.WATCHERS.remove(self._watch)
        if not launches:
            raise ValueError("call reached no operator of tilemove with any work to do; it must call a launcher")
        self.want = self.kept(returned)
        if not self.want:
            raise ValueError("call must return its result, or write a tensor, so that it can be checked")

    def _watch(self, operator: EagerOp, args: Sequence[Any]) -> None:
        named, self.device = dict(zip(operator.types, args, strict=True)), args[0].device
        for tensor in (named[name] for name in (*operator.written, *operator.outs) if named[name] is not None):
            self._state.append((tensor, usual(tensor.detach()).clone()))
        self.nbytes += _useful_bytes(operator, named)
        self.adds |= operator.name in (*ROW_SUMS, "tpttr_symmetric_backward")

    def restore(self) -> None:
        with torch.inference_mode():  # a tensor may have been made in that mode
            for tensor, before in reversed(self._state):
                usual(tensor.detach()).copy_(before)

    def kept(self, returned: object) -> list[torch.Tensor]:
        """Return copies of the written tensors or, if there are none, of those that a call `returned`."""
        tensors = [leaf for leaf in tree_leaves(returned) if isinstance(leaf, torch.Tensor)]
        return [usual(t.detach()).clone().view(t.dtype) for t in [tensor for tensor, _ in self._state] or tensors]

    def results(self, call: Callable[[], object]) -> list[torch.Tensor]:
        """Return what `call` writes from the first state or, if ours writes nothing, what it returns."""
        self.restore()
        return self.kept(call())

    def agrees(self, got: Sequence[torch.Tensor]) -> bool:
        if [(t.shape, t.dtype) for t in got] != [(t.shape, t.dtype) for t in self.want]:
            return False
        return all(same_bits(a, b) or (self.adds and sums_agree(a, b)) for a, b in zip(got, self.want, strict=True))


def sums_agree(got: torch.Tensor, want: torch.Tensor) -> bool:
    """Another kernel may add a gradient's rows in another order or in half precision, or give -0.0 for no rows."""
    if not (want.is_floating_point() or want.is_complex()):
        return False
    theirs, ours = (each.cpu().to(torch.promote_types(want.dtype, torch.float32)) for each in (got, want))
    return bool((theirs - ours).norm() <= 16 * torch.finfo(want.dtype).eps * ours.norm())


def _useful_bytes(operator: EagerOp, named: dict[str, Any]) -> int:
    """Return what is written, the indices, and as much of the input as the result can hold."""
    tensors = {name: named[name] for name in operator.tensors if named[name] is not None and name not in operator.outs}
    if operator.name == "advance_step":  # of the table it reads one entry for each slot
        state = sum(tensors[name].nbytes for name in operator.written)
        return state + sum(t.nbytes for name, t in tensors.items() if name not in (*operator.written, "block_tables"))
    data = {name: tensors.pop(name) for name in dict.fromkeys(operator.data) if name in tensors}
    indices = sum(tensor.nbytes for tensor in tensors.values())
    if operator.written:
        sources = [data[name] for name in operator.sources.values() if name in data]
        lengths = [len(tensors[name]) for name in tensors if name.endswith(("index", "slot_mapping"))]
        return indices + 2 * sum(min([len(x), *lengths]) * math.prod(x.shape[1:]) * x.itemsize for x in sources)
    results = operator.results([named[name] for name in operator.operands]).values()
    written = sum(math.prod(shape) * dtype.itemsize for shape, dtype in results)
    read = sum(x.nbytes for x in data.values())
    if operator.name in ON_INDICES:
        return written + sum(tensor.nbytes for tensor in (data | tensors).values() if tensor.ndim == 1)
    return indices + written + (read if operator.name in ROW_SUMS else min(read, written))
