"""The Ascend chips that the kernels know, and the compiler options that each needs."""

import dataclasses
import re
from collections.abc import Mapping
from typing import NamedTuple

from tilemove.launch._runtime import installation

# With this value, the compiler leaves out `loop-restructure-arange-optimization`, which can drop stores.
WITHOUT_MISCOMPILING_PASS = 101


class Chip(NamedTuple):
    names: str  # a pattern for the start of the device's name
    buffer_bytes: int  # of the unified buffer, as far as a kernel of `ascend/` may use it
    options: Mapping[str, object]  # for those kernels


# The Atlas A2 and A3. A bare "Ascend910B" is of the generation before.
ASCEND_910B = Chip(r"Ascend910(B\d|_93)", 192 << 10, {})
ASCEND_950 = Chip(r"Ascend(950|910_95)", 216 << 10, {"multibuffer": True})


def named(name: str) -> Chip | None:
    return next((chip for chip in (ASCEND_910B, ASCEND_950) if re.match(chip.names, name)), None)


def simt_options(name: str) -> dict[str, object]:
    """Return the options that run `simt/` on the chip `name`, as the installed Triton-Ascend calls them."""
    import triton
    from triton.backends.ascend.compiler import NPUOptions

    if named(name) is not ASCEND_950:
        raise ValueError(f"TILEMOVE_KERNELS=simt needs an Ascend 950, but this chip is {name}; unset it")
    # Later releases still list the options that they have retired, but ignore them.
    known = {field.name for field in dataclasses.fields(NPUOptions) if field.init}

    def first_known(purpose: str, **spellings: object) -> dict[str, object]:
        for option, value in spellings.items():
            if option in known:
                return {option: value}
        raise ValueError(
            f"TILEMOVE_KERNELS=simt is set, but this Triton-Ascend ({triton.__version__}) {purpose}: "
            f"it takes neither {' nor '.join(spellings)}. Upgrade it, or unset the variable"
        )

    options = first_known("has no SIMT mode", compile_mode="simt_only", force_simt_only=True) | first_known(
        "cannot turn off a compiler pass that drops stores", simt_optimization_mode=WITHOUT_MISCOMPILING_PASS,
        enable_bishengir_simt_optimization=WITHOUT_MISCOMPILING_PASS,
    )
    if not installation.has_tuples():
        raise ValueError(
            f"TILEMOVE_KERNELS=simt is set, but this Triton-Ascend ({triton.__version__}) takes no tuples as a "
            "kernel's arguments, which its SIMT mode would need. Upgrade it to 3.6, or unset the variable"
        )
    return options


# The chips whose compiler has rejected a kernel in this process. Their new plans take no form that gathers.
WITHOUT_GATHERS: set[str] = set()
