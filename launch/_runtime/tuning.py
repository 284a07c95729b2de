"""Running a kernel's own autotuner, on launches that are compiled and bound already.

Left to itself, the tuner would time the binding of arguments and the copies of restored tensors too. Those take longer
than most of our kernels.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
import triton
from triton.errors import TritonError
from triton.runtime.autotuner import Autotuner

Call = Callable[[], None]
QUANTILES = 0.5, 0.2, 0.8


class _Relaunches:
    """Stands for the `triton.jit` function under the autotuner."""

    def __init__(self, function: Any, calls: Mapping[triton.Config, Call]) -> None:
        self.fn, self.is_timed = function, False
        self._calls = {tuple(config.all_kwargs().items()): call for config, call in calls.items()}

    def run(self, size_class: int, **settings: Any) -> None:
        if self.is_timed:  # the autotuner ends by running the winner, which is left to the plan
            self._calls[tuple(settings.items())]()


@contextlib.contextmanager
def _with_fields(kernel: Autotuner, **fields: Any) -> Iterator[None]:
    before = {name: getattr(kernel, name, None) for name in fields}
    vars(kernel).update(fields)
    try:
        yield
    finally:
        vars(kernel).update(before)


def microseconds(
    kernel: Autotuner, calls: Mapping[triton.Config, Call], size_class: int, state: Sequence[torch.Tensor]
) -> dict[triton.Config, float]:
    """Return the time of each config's call, or infinity if it fails. The caller holds `compiled.LOCK`.

    `state` are the tensors that the kernel updates, which are left as they were.
    """
    saved, stand_in, timer = [tensor.clone() for tensor in state], _Relaunches(kernel.fn, calls), kernel.do_bench

    def timed(call: Call, quantiles: Sequence[float]) -> Sequence[float]:
        stand_in.is_timed = True
        try:
            return timer(call, quantiles=quantiles)
        except TritonError:
            return [math.inf] * len(quantiles)
        finally:
            stand_in.is_timed = False
            for tensor, before in zip(state, saved, strict=True):
                tensor.copy_(before)

    def no_hook(*args: Any, **keywords: Any) -> None:
        """`timed` restores the state, once for each config."""

    if len(calls) == 1:  # the tuner times no lone config
        return {config: 1e3 * timed(call, QUANTILES)[0] for config, call in calls.items()}
    with _with_fields(
        kernel, fn=stand_in, configs=list(calls), early_config_prune=None, cache={}, cache_results=False,
        do_bench=timed, pre_hook=no_hook, post_hook=no_hook,
    ):
        kernel.run(size_class=size_class)
    return {config: 1e3 * kernel.configs_timings[config][0] for config in calls}
