"""A planned kernel launch. After its first call, it calls the compiled kernel directly."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilemove.launch._runtime.backends import Backend

# A compiled kernel bound to its grid, and the arguments that follow its tensors.
Relaunch = tuple[Callable[..., None], list[Any]]


def size_bucket(output_bytes: int) -> int:
    """Calls in a bucket share a tuning result. Bucket 0 is not tuned: launching takes longer than any config does."""
    if output_bytes < 1 << 20:
        return 0
    return 1 if output_bytes < 32 << 20 else 2


class Launch:
    """A kernel with everything bound but its tensors, which are its first arguments and are read as `words` bytes."""

    def __init__(
        self, backend: Backend, kernel: Any, words: Sequence[int], args: dict[str, Any], serial: bool = False
    ) -> None:
        self.backend, self.kernel, self.words, self.serial = backend, kernel, words, serial
        self.args = {**args, "TARGET": backend.target}
        self._relaunch: Relaunch | None = None

    def __call__(self, *tensors: torch.Tensor | None) -> None:
        backend = self.backend
        if backend.admit:
            for tensor in tensors:
                if tensor is not None:
                    backend.admit(tensor)
        if self._relaunch is None:
            from tilemove.launch._runtime import first_call  # it needs Triton

            self._relaunch = first_call.run(backend, self.kernel, tensors, self.words, self.args, self.serial)
            return
        run, scalars = self._relaunch
        if backend.api is None or backend.api.current_device() == backend.index:
            run(*tensors, *scalars)
        else:
            with backend.entered():
                run(*tensors, *scalars)
