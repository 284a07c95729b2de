"""A launch's first call: choose a config, by tuning if need be, and have Triton compile the kernel."""

import json
import math
import os
import subprocess
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner

from tilemove.launch._runtime import winners
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.compiled import Compiled, grid_of
from tilemove.launch._runtime.spare_cache import with_usable_cache
from tilemove.triton_kernels.common.tuning import MOST_TIMED, Config, suitable

WORDS = {1: tl.int8, 2: tl.int16, 4: tl.int32, 8: tl.int64}
RETRIES = 2

# Triton's autotuner and its interpreter both keep the state of a run in shared objects.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class Pointer(triton.TensorWrapper):
    """What `triton.reinterpret` returns, plus `size`: under the NPU profiler, Ascend's launcher crashes without it."""

    def size(self) -> torch.Size:
        return self.shape


def run(
    backend: Backend, kernel: Any, tensors: Sequence[torch.Tensor | None], words: Sequence[int],
    args: dict[str, Any], serial: bool,
) -> Compiled | None:
    """Launch `kernel` once. Gives the compiled variant, unless the next call must come here again."""
    args = pointers(kernel, tensors, words) | args
    if backend.target.has_warps:
        args["enable_fp_fusion"] = False  # nothing here could fuse, and Triton 3.9 warns unless it is told
    settled, count_tiles = True, None
    with _lock, backend.entered():
        if isinstance(kernel, Autotuner):
            configs = suitable(kernel.configs, args)
            label = backend.prefers
            if args["size_bucket"] and len(configs) > 1 and backend.may_tune():
                key = _tuning_key(backend, kernel, args, configs)
                label = winners.recall(key)
                if not any(config.label == label for config in configs) and not winners.forbid_tuning():
                    if backend.capturing():
                        settled = False  # a later call, outside the capture, may tune
                    elif _tuned_and_ran(backend, kernel, args, key):
                        return None
            config = next((config for config in configs if config.label == label), configs[0])
            count_tiles = kernel.fn.values.get("tiles")
            kernel, args = configured(kernel, config, args)

        grid = (1,) if serial else grid_of(backend, args)
        if backend.interpret:
            backend.interpret(kernel, grid, args)
            return None
        compiled = _despite_crashes(lambda: with_usable_cache(lambda: kernel[grid](**args)))
    return Compiled(backend, compiled, grid, args, count_tiles) if settled else None


def _despite_crashes(compile_and_run: Callable[[], Any]) -> Any:
    """A pass of Triton-Ascend 3.2.0 reads freed memory, so its compiler now and then dies on code that it accepts."""
    for _ in range(RETRIES):
        try:
            return compile_and_run()
        except Exception as error:
            cause = error.__context__
            if not isinstance(cause, subprocess.CalledProcessError) or cause.returncode >= 0:
                raise
    return compile_and_run()


def pointers(kernel: Any, tensors: Sequence[torch.Tensor | None], words: Sequence[int]) -> dict[str, Any]:
    return {
        name: None if tensor is None else Pointer(tensor, WORDS[word])
        for name, tensor, word in zip(kernel.arg_names, tensors, words, strict=False)
    }


def configured(tuner: Any, config: Config, args: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The `triton.jit` function under `autotune` and `heuristics`, and the arguments that they would give it."""
    heuristics, args = tuner.fn, args | config.all_kwargs()
    for name, heuristic in heuristics.values.items():
        args[name] = heuristic(args)
    return heuristics.fn, args


def _tuning_key(backend: Backend, tuner: Any, args: dict[str, Any], configs: list[Config]) -> str:
    """The tuner's own key, and what else a stored result depends on."""
    kernel = tuner.fn.fn
    types = [value.dtype for value in args.values() if isinstance(value, Pointer)]
    return json.dumps([
        backend.name, kernel.__name__, kernel.cache_key, triton.__version__,
        *map(str, [*(args[name] for name in tuner.keys), *types]), [config.label for config in configs[:MOST_TIMED]],
    ])


def _tuned_and_ran(backend: Backend, tuner: Any, args: dict[str, Any], key: str) -> bool:
    """False if the device is too full for the buffer with which Triton's timer flushes the cache."""
    tuner.cache.clear()  # its entries do not name their device
    try:
        with torch.inference_mode():  # state made in that mode can be restored only in it
            with_usable_cache(lambda: tuner[lambda args: grid_of(backend, args)](**args))
    except RuntimeError as error:
        # Older releases of torch_npu raise a plain RuntimeError.
        if isinstance(error, torch.OutOfMemoryError) or "NPU out of memory" in str(error):
            return False
        raise
    medians = {config.label: 1e3 * times[0] for config, times in tuner.configs_timings.items()}
    winners.remember(key, tuner.best_config.label, {k: us if math.isfinite(us) else None for k, us in medians.items()})
    return True
