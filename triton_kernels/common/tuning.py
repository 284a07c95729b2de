"""The decorators of a kernel: Triton's `autotune` over our configs, `heuristics` for block shapes, and `jit`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import triton
from triton.runtime import autotuner  # from 3.2.1, Triton-Ascend can replace `triton.autotune` with its own

from tilemove.triton_kernels.common.blocks import Arguments
from tilemove.triton_kernels.common.targets import Target

# Each config that a first call times must also be compiled.
MOST_TIMED = 4


class Config(triton.Config):
    """A config for one target. Stored results and reports name it by its `label`."""

    def __init__(self, target: Target, tile_bytes: int, warps: int = 4, **flags: bool) -> None:
        super().__init__({"TILE_BYTES": tile_bytes, **flags}, num_warps=warps, num_stages=1)
        self.target = target
        parts = [target.name, f"{tile_bytes}B", *[f"{warps}w"] * target.has_warps]
        self.label = "-".join([*parts, *(name.lower() for name, chosen in flags.items() if chosen)])

    def all_kwargs(self) -> dict[str, Any]:
        # Triton-Ascend prints a warning for each GPU option that it is given.
        return {**self.kwargs, "num_warps": self.num_warps, "num_stages": 1} if self.target.has_warps else self.kwargs


def autotune(configs: Sequence[Config], key: Sequence[str], **options: Any) -> Any:
    """Tune for each target, `size_bucket` and value of the arguments in `key`. Triton adds the pointers' types."""

    def decorate(kernel: Any) -> Any:
        tuner = autotuner.autotune(
            configs, ["TARGET", "size_bucket", *key], prune_configs_by={"early_config_prune": _worth_timing},
            do_bench=time_briefly, **options,
        )(kernel)
        tuner.cache_results = False  # Triton's file cannot hold a TARGET; the launcher stores the winners
        return tuner

    return decorate


def suitable(configs: Sequence[Config], args: Arguments) -> list[Config]:
    """The configs that can run a call, the default first. Only arguments in the key may decide that."""
    return [
        config for config in configs
        if config.target is args["TARGET"] and (not config.kwargs.get("REALIGN") or args["LAYOUT"] == "misaligned")
    ]


def _worth_timing(configs: Sequence[Config], positional: Arguments, **named: Any) -> list[Config]:
    args = {**positional, **named}
    return suitable(configs, args)[:MOST_TIMED if args["size_bucket"] else 1]


def time_briefly(call: Callable[[], None], quantiles: Sequence[float]) -> Any:
    return triton.runtime.driver.active.get_benchmarker()(call, warmup=2, rep=20, quantiles=quantiles)


def together(names: Sequence[str], choose: Callable[[Arguments], Sequence[Any]]) -> dict[str, Any]:
    """Heuristics for values that one function chooses together."""
    return {name: lambda args, place=place: choose(args)[place] for place, name in enumerate(names)}


def unspecialised(function: Callable[..., None]) -> Any:
    """`triton.jit` that compiles no variants for the values of integers; `*_ptr` arguments keep their alignment."""
    parameters = inspect.signature(function).parameters
    scalars = [name for name in parameters if name.islower() and not name.endswith("_ptr")]
    return triton.jit(function, do_not_specialize=scalars)
