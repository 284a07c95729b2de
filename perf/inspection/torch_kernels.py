"""Note the kernels of torch's own that a call would launch on a device. No emulator sees them."""

from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

ON_THE_HOST = ("empty", "new_empty", "_unsafe_view", "_reinterpret_tensor")  # the starts of their names


class TorchKernel(NamedTuple):
    name: str
    dtype: torch.dtype  # of its first tensor
    length: int  # of that tensor's last axis: what is sorted, or searched
    elements: int  # of its first result
    nbytes: int  # read and written

    @property
    def bisections(self) -> int:
        return max(self.length - 1, 1).bit_length()


class Noting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.kernels: list[TorchKernel] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace == "tilemove":
            with self:  # a mode is off inside the operators that it sees
                return func.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **kwargs or {})
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        inputs, outputs = (
            [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)] for tree in (args, result)
        )
        if outputs and outputs[0].numel() and not func.is_view and not name.startswith(ON_THE_HOST):
            first, nbytes = (inputs or outputs)[0], sum(tensor.nbytes for tensor in inputs + outputs)
            self.kernels.append(TorchKernel(name, first.dtype, (1, *first.shape)[-1], outputs[0].numel(), nbytes))
        return result
