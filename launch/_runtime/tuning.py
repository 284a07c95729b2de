"""Timing a kernel's configs with Triton's autotuner.

Left to itself, it times whole launches: heuristics, the binding of arguments and copies of restored tensors. Those
take longer than most of our kernels, so here it is given kernels that are compiled and bound already.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from triton.errors import TritonError
from triton.runtime import autotuner

from tilemove.triton_kernels.common.tuning import Config, time_briefly

Relaunch = Callable[[], None]


class _Relaunches:
    """Stands for the kernel under the autotuner."""

    arg_names = ()

    def __init__(self, kernel: Any, relaunches: dict[Config, Relaunch]) -> None:
        self.fn, self.is_timed = kernel, False
        self._by_options = {tuple(config.all_kwargs().values()): call for config, call in relaunches.items()}

    def run(self, **options: Any) -> None:
        if self.is_timed:  # the autotuner ends by running the winner, which is left to the plan
            self._by_options[tuple(options.values())]()


def tune(
    kernel: Any, configs: Sequence[Config], compile_config: Callable[[Config], Relaunch], state: Sequence[torch.Tensor]
) -> tuple[Config, dict[str, float | None]]:
    """The quickest config, and each one's microseconds, or None if it failed.

    `state` are the tensors that the kernel updates, which the timed runs must leave as they were.
    """
    relaunches, errors = {}, []
    for config in configs:
        try:
            relaunches[config] = compile_config(config)
        except Exception as error:  # each release of each compiler has its own kinds of error
            errors.append(error)
    if not relaunches:
        raise errors[0]
    saved, stand_in = [tensor.clone() for tensor in state], _Relaunches(kernel, relaunches)

    def timer(call: Relaunch, quantiles: Sequence[float]) -> Any:
        stand_in.is_timed = True
        try:
            return time_briefly(call, quantiles)
        except TritonError:
            return [math.inf] * len(quantiles)
        finally:
            stand_in.is_timed = False
            for tensor, before in zip(state, saved, strict=True):
                tensor.copy_(before)

    tuner = autotuner.autotune(list(relaunches), key=[], do_bench=timer)(stand_in)
    tuner.cache_results, tuner.configs_timings = False, {}  # it does not time a lone config
    tuner.run()
    medians = {config: 1e3 * tuner.configs_timings.get(config, [math.inf])[0] for config in configs}
    return tuner.best_config, {config.label: us if math.isfinite(us) else None for config, us in medians.items()}


def is_out_of_memory(error: Exception) -> bool:
    """Older releases of torch_npu raise a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "NPU out of memory" in str(error)
