"""The configs that the launchers try for a kernel: its own, or those that `launch.configs` gave it."""

import hashlib
from collections.abc import Sequence
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner

from tilemove.launch._runtime.launch import Arguments

GIVEN: dict[Autotuner, list[triton.Config]] = {}
_USUAL_OPTIONS = triton.Config({}).all_kwargs()


def function_of(kernel: Any) -> Any:
    """Return the `triton.jit` function of a kernel, tuned or not."""
    return kernel.fn if isinstance(kernel, Autotuner) else kernel


def name_of(kernel: Any) -> str:
    """Return a name such as "ascend.roll.roll_kernel"."""
    function = function_of(kernel).fn
    return f"{function.__module__.removeprefix('tilemove.triton_kernels.')}.{function.__name__}"


def settings(config: triton.Config) -> dict[str, Any]:
    """Return a config's constants, and those of its options that are not Triton's defaults."""
    return {name: value for name, value in config.all_kwargs().items() if _USUAL_OPTIONS.get(name, None) != value}


def label(config: triton.Config) -> str:
    return " ".join(f"{name}={value}" for name, value in settings(config).items())


def digest(configs: Sequence[triton.Config]) -> str:
    return hashlib.sha256("\n".join(map(label, configs)).encode()).hexdigest()[:12]


def ranked(kernel: Autotuner, args: Arguments) -> list[triton.Config]:
    """Return the kernel's configs, with the one that suits the call best first. Given ones keep their order."""
    named = {**dict.fromkeys(kernel.arg_names), **args}
    return GIVEN.get(kernel) or kernel.early_config_prune.ranked(kernel.configs, named)


def default_constants(kernel: Autotuner, args: Arguments) -> Arguments:
    return ranked(kernel, args)[0].kwargs


def validated(kernel: Any, configs: Sequence[triton.Config] | None) -> list[triton.Config] | None:
    """Refuse a kernel or a list that `launch.configs` cannot take. Of configs that are alike, keep the first."""
    if not hasattr(function_of(kernel), "arg_names") or not name_of(kernel).startswith(("ascend.", "simt.")):
        raise TypeError(f"kernel must be one of tilemove.triton_kernels', as `explain` gives it; got {kernel!r}")
    name = name_of(kernel)
    if not isinstance(kernel, Autotuner):
        sums = any(part in name for part in ("sum", "counts"))
        reason = "it fixes the order of a sum" if sums else "it must fit the chip's buffer with what it gathers from"
        raise ValueError(f"{name} takes no configs: the launcher chooses its tile, because {reason}")
    if configs is None:
        return None
    if not isinstance(configs, (list, tuple)) or not all(isinstance(config, triton.Config) for config in configs):
        raise TypeError(f"configs must be a list of triton.Config, or None; got {configs!r}")
    if not configs:
        raise ValueError("configs is empty; give at least one, or None to restore the kernel's own")
    constants = list(kernel.configs[0].kwargs)
    for config in configs:
        if missing := [constant for constant in constants if constant not in config.kwargs]:
            raise ValueError(f"the config {label(config)!r} lacks {', '.join(missing)}, which {name} needs")
        others = [key for key in config.kwargs if key not in constants]
        if taken := [key for key in others if key in kernel.arg_names or key.isupper()]:
            raise ValueError(f"the config {label(config)!r} sets {taken[0]}, but {name} tunes only {constants}")
        if config.pre_hook:
            raise ValueError(f"the config {label(config)!r} has a pre_hook, which the launchers would not call")
    return list({label(config): config for config in reversed(configs)}.values())[::-1]
