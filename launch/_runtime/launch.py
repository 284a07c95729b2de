"""A planned kernel launch: choose a config, compile once, then call the compiled kernel directly."""

import json
import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from triton.runtime import Autotuner

from tilemove.launch._runtime import winners
from tilemove.launch._runtime.backends import Backend
from tilemove.triton_kernels.common.tuning import MOST_TIMED

WORDS = {1: tl.int8, 2: tl.int16, 4: tl.int32, 8: tl.int64}
# Since Triton 3.3 a compiled kernel is called with its compile-time arguments too; that release dropped this class.
TAKES_CONSTEXPRS = not hasattr(triton.backends.compiler, "AttrsDescriptor")

# Triton's autotuner and its interpreter both keep the state of a run in shared objects.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def size_class(output_bytes: int) -> str | None:
    """The bucket that shares a tuning result. Under a megabyte, launching takes longer than any config does."""
    if output_bytes < 1 << 20:
        return None
    return "medium" if output_bytes < 32 << 20 else "large"


class _Pointer(triton.TensorWrapper):
    """What `triton.reinterpret` returns, plus `size`: under the NPU profiler, Ascend's launcher crashes without it."""

    def size(self) -> torch.Size:
        return self.shape


class Launch:
    """A kernel with everything bound but its tensors, which are its first arguments and are read as `words` bytes."""

    def __init__(
        self, backend: Backend, kernel: Any, words: Sequence[int], args: dict[str, Any],
        bucket: str | None = None, serial: bool = False,
    ) -> None:
        self.backend, self.words, self.bucket = backend, words, bucket
        self.tuner = kernel if isinstance(kernel, Autotuner) else None
        self.kernel = kernel.fn if self.tuner else kernel
        self.args = {**args, "TARGET": backend.target}
        if backend.target == "gpu":
            self.args["enable_fp_fusion"] = False  # nothing here could fuse, and Triton 3.9 warns unless it is told
        self._serial = serial
        self._direct: tuple[Callable[..., None], list[Any]] | None = None

    def __call__(self, *tensors: torch.Tensor | None) -> None:
        backend = self.backend
        if backend.admit:
            for tensor in tensors:
                if tensor is not None:
                    backend.admit(tensor)
        if self._direct is None:
            with _lock, backend.entered():
                self._first_call(self.bound(tensors))
            return
        run, scalars = self._direct
        if backend.api is None or backend.api.current_device() == backend.index:
            run(*tensors, *scalars)
        else:
            with backend.entered():
                run(*tensors, *scalars)

    def bound(self, tensors: Sequence[torch.Tensor | None]) -> dict[str, Any]:
        """The kernel's arguments, short of a config's."""
        pointers = {
            name: None if tensor is None else _Pointer(tensor, WORDS[word])
            for name, tensor, word in zip(self.kernel.arg_names, tensors, self.words, strict=False)
        }
        return pointers | self.args

    def configs(self, args: dict[str, Any], most: int = MOST_TIMED) -> list[Any]:
        """The configs that suit this call, the default first."""
        return self.tuner.early_config_prune(self.tuner.configs, args, most) if self.tuner else []

    def grid(self, args: dict[str, Any]) -> tuple[int]:
        """Ascend's programs, and a serial one, loop over tiles; any other program takes one."""
        tiles, most = args["tiles"], self.backend.programs
        if tiles > most and self.backend.target != "ascend":
            raise ValueError(f"this layout needs {tiles} tiles, but one launch takes at most {most}; split the call")
        return (1 if self._serial else min(tiles, most),)

    def _first_call(self, args: dict[str, Any]) -> None:
        tuning = self.bucket and not self.backend.interpreted and os.environ.get("TILEMOVE_AUTOTUNE") != "0"
        configs = self.configs(args, MOST_TIMED if tuning else 1)
        if self.backend.interpreted:
            from tilemove.launch._runtime import interpreting

            args |= configs[0].kwargs if configs else {}
            interpreting.run(self.kernel, self.grid(args), args)
            return

        config, settled = configs[0] if configs else None, True
        if len(configs) > 1:
            key = self._tuning_key(args, configs)
            label = winners.recall(key)
            if winner := next((candidate for candidate in configs if candidate.label == label), None):
                config = winner
            elif self.backend.capturing():
                settled = False  # a later call, outside the capture, may tune
            else:
                try:
                    winners.remember(key, _with_usable_cache(lambda: self._tune_and_run(args)))
                    return
                except RuntimeError as error:
                    # The timer needs a buffer to flush the cache with; a full device keeps the default.
                    if not _is_out_of_memory(error):
                        raise

        args |= config.all_kwargs() if config else {}
        grid = self.grid(args)
        compiled = _with_usable_cache(lambda: self.kernel[grid](**args))
        if settled:
            parameters = self.kernel.params[len(self.words):]
            scalars = [args[p.name] for p in parameters if TAKES_CONSTEXPRS or not p.is_constexpr]
            self._direct = compiled[(*grid, 1, 1)], scalars

    def _tune_and_run(self, args: dict[str, Any]) -> str:
        assert self.tuner is not None
        self.tuner.cache.clear()
        self.tuner.cache_results = False
        with torch.inference_mode():  # state made in that mode can be restored only in it
            self.tuner[self.grid](**args)
        return self.tuner.best_config.label

    def _tuning_key(self, args: dict[str, Any], configs: list[Any]) -> str:
        """Names everything that selects a compiled variant, and the size bucket, but no exact shape."""

        def variant(values: dict[str, Any]) -> list[Any]:
            return [value if name.isupper() else value is None for name, value in sorted(values.items())]

        choices = [(config.label, variant(config.kwargs)) for config in configs]
        kernel = [self.kernel.__name__, self.kernel.cache_key, triton.__version__]
        return json.dumps([self.backend.name, *kernel, self.bucket, self.words, variant(args), choices])


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Older releases of torch_npu raise a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "NPU out of memory" in str(error)


def _with_usable_cache(compile_and_run: Callable[[], Any]) -> Any:
    """Triton cannot compile at all with a read-only or damaged cache, so move to a fresh folder and try once more."""
    try:
        return compile_and_run()
    except (OSError, json.JSONDecodeError, UnicodeDecodeError) as error:
        folder = os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp(prefix="triton-cache-")
        warnings.warn(f"Triton's cache is unusable ({error!r}); this process now uses {folder}", stacklevel=2)
        return compile_and_run()
