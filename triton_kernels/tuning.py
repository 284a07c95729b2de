"""What every kernel's decorators share: `triton.autotune` with one ranking of configs, and `triton.jit`."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton
from triton.runtime.autotuner import autotune  # `triton.autotune`, which Triton-Ascend 3.2.1 may replace with its own

__all__ = ["TIMED", "Arguments", "autotune", "closest_to", "jit", "time_briefly"]

Arguments = Mapping[str, Any]
# Each config that is timed must also be compiled.
TIMED = 3


class ClosestFirst:
    """Ranks configs by how near their constants come to those that suit a call. The first is the call's default."""

    def __init__(self, suited: Callable[[Arguments], Mapping[str, int]]) -> None:
        self.suited = suited

    def ranked(self, configs: Sequence[triton.Config], args: Arguments) -> list[triton.Config]:
        wanted = self.suited(args)

        def distance(config: triton.Config) -> tuple[bool, list[tuple[bool, int]]]:
            """The first constant counts most. One that is too large comes last, since it may not fit the chip."""
            tile = config.kwargs
            splits_an_element = tile.get("COLUMNS", 2) < args.get("WORDS", 1)
            return splits_an_element, [(tile[name] > value, abs(tile[name] - value)) for name, value in wanted.items()]

        return sorted(configs, key=distance)

    def __call__(self, configs: Sequence[triton.Config], positional: Arguments, **named: Any) -> list[triton.Config]:
        return self.ranked(configs, {"size_class": 1, **positional, **named})[:TIMED]


def closest_to(suited: Callable[[Arguments], Mapping[str, int]]) -> dict[str, Any]:
    """Return the options of `autotune` for a kernel whose tile should be near `suited(arguments)`.

    The tuner keeps one result for each `size_class`: an argument that the kernel itself never reads. Class 0 is for
    calls too small to tune, which share a few tiles so that few variants are compiled.
    """
    pruning = {"early_config_prune": ClosestFirst(suited)}
    return {"key": ["size_class"], "prune_configs_by": pruning, "do_bench": time_briefly}


def time_briefly(call: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
    """Return `call`'s milliseconds at each quantile, by Triton's own timer."""
    if hasattr(triton, "knobs") and triton.knobs.runtime.interpret:  # nothing can be timed, so the default config wins
        return [0.0] * len(quantiles)
    method = os.environ.pop("TRITON_BENCH_METHOD", None)  # with "npu", Triton-Ascend 3.2.0 gives microseconds
    try:
        return triton.runtime.driver.active.get_benchmarker()(call, warmup=2, rep=20, quantiles=quantiles)
    finally:
        if method is not None:
            os.environ["TRITON_BENCH_METHOD"] = method


def jit(kernel: Callable[..., None]) -> Any:
    """`triton.jit` that compiles no variant for the value of an integer, or for the alignment of an index tensor."""
    names = [name for name in inspect.signature(kernel).parameters if name.islower()]
    return triton.jit(kernel, do_not_specialize=[name for name in names if not _holds_data(name)])


def _holds_data(name: str) -> bool:
    return name.split("_")[-2:] in (["x", "ptr"], ["y", "ptr"])
