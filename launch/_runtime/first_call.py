"""A launch's first call: choose a config, by tuning if need be, and have Triton compile the kernel."""

import functools
import json
import os
import subprocess
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from triton.errors import TritonError
from triton.runtime.autotuner import Autotuner

from tilemove.launch._runtime import winners
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.compiled import Compiled, grid_of
from tilemove.launch._runtime.spare_cache import with_usable_cache
from tilemove.launch._runtime.tuning import tune_and_run
from tilemove.triton_kernels.common.tuning import MOST_TIMED, Config, suitable

WORDS = {1: tl.int8, 2: tl.int16, 4: tl.int32, 8: tl.int64}
RETRIES = 2

# Triton's autotuner and its interpreter both keep the state of a run in shared objects.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def run(
    backend: Backend, kernel: Any, tensors: Sequence[torch.Tensor | None], words: Sequence[int],
    args: dict[str, Any], serial: bool,
) -> Compiled | None:
    """Launch `kernel` once. Gives the compiled variant, unless the next call must come here again."""
    args = pointers(kernel, tensors, words) | args
    if backend.target.has_warps:
        args["enable_fp_fusion"] = False  # nothing here could fuse, and Triton 3.9 warns unless it is told

    def bound(config: Config | None) -> tuple[Any, tuple[int], dict[str, Any]]:
        function, all_args = configured(kernel, config, args) if config else (kernel, args)
        return function, (1,) if serial else grid_of(backend, all_args), all_args

    @functools.cache
    def compiled(config: Config | None) -> Compiled:
        function, grid, all_args = bound(config)
        count_tiles = kernel.fn.values.get("tiles") if config else None

        def compile_and_load() -> Compiled:
            variant = function.run(grid=grid, warmup=True, **all_args)
            variant = variant.result() if hasattr(variant, "result") else variant  # under `triton.AsyncCompileMode`
            return Compiled(backend, variant, grid, all_args, count_tiles)

        return _despite_crashes(lambda: with_usable_cache(compile_and_load))

    def relaunch(config: Config | None) -> Callable[[], None]:
        return functools.partial(compiled(config).relaunch(None), *tensors)

    with _lock, backend.entered():
        config, settled = None, True
        if isinstance(kernel, Autotuner):
            configs = suitable(kernel.configs, args)
            config = _labelled(configs, backend.prefers) or configs[0]
            if args["size_bucket"] and len(configs) > 1 and backend.may_tune():
                key = _tuning_key(backend, kernel, args, configs)
                if stored := _labelled(configs, winners.recall(key)):
                    config = stored if _compiles(stored, compiled) else configs[0]
                elif not winners.forbid_tuning():
                    settled = not backend.capturing()  # a later call, outside the capture, may tune
                    if settled and (winner := _tuned_and_ran(kernel, configs, relaunch, args, key)):
                        return compiled(winner)
        if backend.interpret:
            backend.interpret(*bound(config))
            return None
        relaunch(config)()
        return compiled(config) if settled else None


def _labelled(configs: Sequence[Config], label: str | None) -> Config | None:
    return next((config for config in configs if config.label == label), None)


def _compiles(config: Config, compiled: Callable[[Config], Compiled]) -> bool:
    """A stored winner serves a whole kind of call, and may not fit the chip for each of them."""
    try:
        compiled(config)
    except TritonError:
        return False
    return True


def _despite_crashes(compile_and_load: Callable[[], Any]) -> Any:
    """A pass of Triton-Ascend 3.2.0 reads freed memory, so its compiler now and then dies on code that it accepts."""
    for _ in range(RETRIES):
        try:
            return compile_and_load()
        except Exception as error:
            cause = error.__context__
            if not isinstance(cause, subprocess.CalledProcessError) or cause.returncode >= 0:
                raise
    return compile_and_load()


def pointers(kernel: Any, tensors: Sequence[torch.Tensor | None], words: Sequence[int]) -> dict[str, Any]:
    return {
        name: None if tensor is None else triton.reinterpret(tensor, WORDS[word])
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
    types = [value.dtype for value in args.values() if isinstance(value, triton.TensorWrapper)]
    return json.dumps([
        backend.name, kernel.__name__, kernel.cache_key, triton.__version__,
        *map(str, [*(args[name] for name in tuner.keys), *types]), [config.label for config in configs[:MOST_TIMED]],
    ])


def _tuned_and_ran(
    tuner: Any, configs: Sequence[Config], relaunch: Callable[[Config], Callable[[], None]], args: dict[str, Any],
    key: str,
) -> Config | None:
    """The winner, or None if the device is too full for the buffer with which Triton's timer flushes the cache."""
    state = [args[name].base for name in tuner.restore_value]
    try:
        with torch.inference_mode():  # state made in that mode can be restored only in it
            winner, rivals = tune_and_run(tuner.fn, configs[:MOST_TIMED], relaunch, state)
    except RuntimeError as error:
        # Older releases of torch_npu raise a plain RuntimeError.
        if isinstance(error, torch.OutOfMemoryError) or "NPU out of memory" in str(error):
            return None
        raise
    winners.remember(key, winner.label, rivals)
    return winner
