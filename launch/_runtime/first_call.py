"""A launch in a new plan: choose a config, by tuning if need be, have Triton compile the kernel, and run it."""

import functools
import json
import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from triton.errors import TritonError
from triton.runtime.autotuner import Autotuner

from tilemove.launch._plan.layout import Layout
from tilemove.launch._plan.trace import Local, Trace
from tilemove.launch._runtime import winners
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.compiled import Relaunch, count_programs, relauncher
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._runtime.spare_cache import with_usable_cache
from tilemove.launch._runtime.tuning import is_out_of_memory, tune
from tilemove.triton_kernels.common.tuning import MOST_TIMED, Config, suitable

WORDS = {1: tl.int8, 2: tl.int16, 4: tl.int32, 8: tl.int64}
RETRIES = 2
# Triton compiles an integer argument as int32, int64 or uint64, by its value.
INTEGER_BOUNDS = (-(1 << 31), 1 << 31, 1 << 63)

# Triton's autotuner and its interpreter both keep the state of a run in shared objects.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK._at_fork_reinit)  # type: ignore[attr-defined]


def record(trace: Trace, backend: Backend, launch: Launch, tensors: Mapping[str, Local]) -> None:
    """Run `launch`, and have the plan do so. `tensors` are by their layouts' names."""
    pointers = {name: tensors[arg.name] for name, arg in launch.args.items() if isinstance(arg, Layout)}
    args = arguments(backend, launch, tensors)
    heuristics = launch.kernel.fn if isinstance(launch.kernel, Autotuner) else launch.kernel

    def prepared(config: Config | None, given: dict[str, Any]) -> list[Any]:
        """A relaunch, and its arguments."""
        bound = heuristics.bind(given | (config.all_kwargs() if config else {}))
        values = [pointers.get(name, bound[name]) for name in heuristics.fn.arg_names]
        programs = count_programs(backend, bound["tiles"])
        return [build(backend, heuristics.fn, _now(trace, bound)), programs, *values]

    def rival(config: Config) -> Callable[[], None]:
        return functools.partial(*trace.present(prepared(config, _now(trace, args))))

    with LOCK, backend.entered():
        config = _choose_config(backend, launch.kernel, args, rival) if heuristics is not launch.kernel else None
        relaunch, programs, *values = prepared(config, args)
    # Triton's variant depends on these too. Comparing them is what adds their guards to the plan.
    _ = [value < bound for value in values if hasattr(value, "__index__") for bound in INTEGER_BOUNDS]
    _ = [launch.args[name].misalignment == 0 for name in pointers]
    trace.call(relaunch, programs, *values)


def arguments(backend: Backend, launch: Launch, tensors: Mapping[str, Local]) -> dict[str, Any]:
    """As a call of the decorated kernel takes them."""
    args = launch.args | {"TARGET": backend.target, "cores": backend.cores}
    if backend.target.has_warps:
        args["enable_fp_fusion"] = False  # nothing here could fuse, and Triton 3.9 warns unless it is told
    return args | {
        name: triton.reinterpret(tensors[arg.name].value, WORDS[arg.word or arg.dtype.itemsize])
        for name, arg in args.items() if isinstance(arg, Layout)
    }


def _now(trace: Trace, args: dict[str, Any]) -> dict[str, Any]:
    """With each Variable's present value."""
    return {name: trace.present(value) for name, value in args.items()}


def build(backend: Backend, function: Any, args: dict[str, Any]) -> Relaunch:
    """The variant of a `triton.jit` function for `args`."""
    if backend.interpret:
        types = {name: arg.dtype for name, arg in args.items() if isinstance(arg, triton.TensorWrapper)}
        return functools.partial(_interpret, backend, function, types)

    def compile_and_load() -> Relaunch:
        variant = function.run(grid=(1,), warmup=True, **args)
        variant = variant.result() if hasattr(variant, "result") else variant  # under `triton.AsyncCompileMode`
        return relauncher(backend, variant)

    return _despite_crashes(lambda: with_usable_cache(compile_and_load))


def _interpret(backend: Any, function: Any, types: dict[str, Any], programs: int, *values: Any) -> None:
    args = dict(zip(function.arg_names, values, strict=True))
    with LOCK, backend.entered():
        backend.interpret(function, (programs,), args | {k: triton.reinterpret(args[k], t) for k, t in types.items()})


def _choose_config(
    backend: Backend, tuner: Any, args: dict[str, Any], rival: Callable[[Config], Callable[[], None]]
) -> Config:
    configs = suitable(tuner.configs, args)
    default = _labelled(configs, backend.prefers) or configs[0]
    if default.kwargs.get("ON_CHIP") and len(configs) > 1 and not _compiles(default, rival):
        configs = configs[1:]  # it nearly fills the buffer, which another compiler may plan differently
        default = configs[0]
    if not args["size_bucket"] or len(configs) == 1 or not backend.may_tune():
        return default
    key = _tuning_key(backend, tuner, args, configs)
    if stored := _labelled(configs, winners.recall(key)):
        return stored if _compiles(stored, rival) else configs[0]
    if winners.forbid_tuning() or backend.capturing():
        return default
    return _tuned(tuner, configs, rival, args, key) or default


def _labelled(configs: Sequence[Config], label: str | None) -> Config | None:
    return next((config for config in configs if config.label == label), None)


def _compiles(config: Config, compiled: Callable[[Config], Any]) -> bool:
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


def _tuning_key(backend: Backend, tuner: Any, args: dict[str, Any], configs: list[Config]) -> str:
    """The tuner's own key, and what else a stored result depends on."""
    kernel = tuner.fn.fn
    types = [value.dtype for value in args.values() if isinstance(value, triton.TensorWrapper)]
    return json.dumps([
        backend.name, kernel.__name__, kernel.cache_key, triton.__version__,
        *map(str, [*(args[name] for name in tuner.keys), *types]), [config.label for config in configs[:MOST_TIMED]],
    ])


def _tuned(
    tuner: Any, configs: Sequence[Config], relaunch: Callable[[Config], Callable[[], None]], args: dict[str, Any],
    key: str,
) -> Config | None:
    """The winner, or None if the device is too full for the buffer with which Triton's timer flushes the cache."""
    state = [args[name].base for name in tuner.restore_value]
    try:
        with torch.inference_mode():  # state made in that mode can be restored only in it
            winner, rivals = tune(tuner.fn, configs[:MOST_TIMED], relaunch, state)
    except RuntimeError as error:
        if is_out_of_memory(error):
            return None
        raise
    winners.remember(key, winner.label, rivals)
    return winner
