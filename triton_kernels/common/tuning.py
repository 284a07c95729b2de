"""The decorators of a kernel: Triton's `autotune` over our configs, `heuristics` for block shapes, and `jit`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import triton
from triton.runtime import autotuner  # from 3.2.1, Triton-Ascend can replace `triton.autotune` with its own

from tilemove.triton_kernels.common.blocks import Arguments
from tilemove.triton_kernels.common.constants import Constants
from tilemove.triton_kernels.common.targets import Target

# Each config that a first call times must also be compiled.
MOST_TIMED = 4
# Arguments that only the tuner and the heuristics read, so that no kernel declares them.
HOST_ONLY = ("size_bucket", "layout", "cores", "row_shape", "value_row_shape")
# A config with such a flag suits only this `layout`.
FORM_LAYOUTS = {"REALIGN": "misaligned", "ON_CHIP": "gathered"}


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
        keys = ["TARGET", "size_bucket", *key]
        kernel.arg_names = [*kernel.arg_names, *keys]  # the heuristics take these, though the kernel may not
        tuner = autotuner.autotune(
            configs, keys, prune_configs_by={"early_config_prune": _worth_timing}, do_bench=time_briefly, **options
        )(kernel)
        tuner.cache_results = False  # Triton's file cannot hold a TARGET; the launcher stores the winners
        return tuner

    return decorate


def suitable(configs: Sequence[Config], args: Arguments) -> list[Config]:
    """The configs that can run a call, the default first. Only arguments in the key may decide that."""
    return [
        config for config in configs if config.target is args["TARGET"]
        and all(args["layout"] == layout for flag, layout in FORM_LAYOUTS.items() if config.kwargs.get(flag))
    ]


def _worth_timing(configs: Sequence[Config], positional: Arguments, **named: Any) -> list[Config]:
    args = {**positional, **named}
    return suitable(configs, args)[:MOST_TIMED if args["size_bucket"] else 1]


def time_briefly(call: Callable[[], None], quantiles: Sequence[float]) -> Any:
    return triton.runtime.driver.active.get_benchmarker()(call, warmup=2, rep=20, quantiles=quantiles)


class Heuristics(autotuner.Heuristics):
    """Adds what `choose` gives to the arguments, and passes all with upper-case names as the one constant TILE."""

    def __init__(self, fn: Any, choose: Callable[[Arguments], Arguments]) -> None:
        super().__init__(fn, fn.arg_names, {})
        self.choose = choose

    def bind(self, given: Arguments) -> dict[str, Any]:
        """The kernel's own arguments, and Triton's options. One that is not given is None."""
        args = {**dict.fromkeys(self.fn.arg_names), **given}
        args.update(self.choose(args))
        tile = Constants({name: value for name, value in args.items() if name.isupper() and name != "TILE"})
        return {name: args[name] for name in args if name.islower() and name not in HOST_ONLY} | {"TILE": tile}

    def run(self, *args: Any, **named: Any) -> Any:
        return self.fn.run(**self.bind(dict(zip(self.arg_names, args, strict=False)) | named))


def heuristics(choose: Callable[[Arguments], Arguments] = lambda args: {}) -> Any:
    """`choose` gives a kernel's block shapes, and `tiles`, from which the grid follows."""
    return lambda kernel: Heuristics(kernel, choose)


def unspecialised(function: Callable[..., None]) -> Any:
    """`triton.jit` that compiles no variants for the values of integers; `*_ptr` arguments keep their alignment."""
    parameters = inspect.signature(function).parameters
    scalars = [name for name in parameters if name.islower() and not name.endswith("_ptr")]
    return triton.jit(function, do_not_specialize=scalars)
