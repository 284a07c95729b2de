"""A planned kernel launch. After its first call, it calls the compiled kernel directly."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilemove.launch._runtime.backends import Backend


class Launch:
    """A kernel with everything bound but its tensors, which are its first arguments and are read as `words` bytes."""

    def __init__(
        self, backend: Backend, kernel: Any, words: Sequence[int], args: dict[str, Any], serial: bool = False
    ) -> None:
        self.backend, self.kernel, self.words, self.serial = backend, kernel, words, serial
        self.args = {**args, "TARGET": backend.target}
        self._compiled: Any = None

    def caller(self, changes: dict[str, int] | None = None) -> Callable[..., None]:
        """A function of the tensors. `changes` replace integers that select no other variant, such as a shift."""
        backend, admit, index = self.backend, self.backend.admit, self.backend.index
        current_device = backend.api.current_device if backend.api else None
        relaunch = self._compiled and self._compiled.relaunch(changes)

        def call(*tensors: torch.Tensor | None) -> None:
            nonlocal relaunch
            if admit:
                for tensor in tensors:
                    if tensor is not None:
                        admit(tensor)
            if relaunch is None:
                from tilemove.launch._runtime import first_call  # it needs Triton

                args = self.args | (changes or {})
                if compiled := first_call.run(backend, self.kernel, tensors, self.words, args, self.serial):
                    self._compiled, relaunch = compiled, compiled.relaunch(None)
            elif current_device is None or current_device() == index:
                relaunch(*tensors)
            else:
                with backend.entered():
                    relaunch(*tensors)

        return call
