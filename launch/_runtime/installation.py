"""Which Triton is installed, and how to repair it. `triton` and `triton-ascend` write to the same folder."""

import os
import re
from importlib import metadata
from importlib.util import find_spec


def version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def require_triton() -> None:
    spec = find_spec("triton")
    upstream, ascend = version("triton"), version("triton-ascend")
    if spec is None or spec.origin is None:  # uninstalling one of two Tritons leaves a folder with no __init__.py
        problem = "Triton is not installed"
    elif upstream and ascend and _release(ascend) < (3, 2, 1):  # later releases bring a triton, to lie over it
        problem = f"triton {upstream} and triton-ascend {ascend} are both installed, and overwrite each other's files"
    elif upstream and not ascend and _release(upstream) < (3, 6):
        problem = f"triton {upstream} is too old: tilemove needs 3.6 or newer, or triton-ascend"
    else:
        return
    on_ascend = ascend or version("torch_npu") or "ASCEND_HOME_PATH" in os.environ
    remedy = ascend_remedy() if on_ascend else 'Run `pip install "triton>=3.6"`.'
    raise ImportError(f"{problem}. {remedy}", name="triton")


def has_ascend_backend() -> bool:
    from triton.backends import backends

    return "ascend" in backends


def has_tuples() -> bool:
    """Return whether Triton is 3.3 or later, which dropped this class. Kernels take tuples as arguments since then."""
    from triton.backends import compiler

    return not hasattr(compiler, "AttrsDescriptor")


def refuse_ascend_interpreter() -> None:
    if has_ascend_backend():
        raise ValueError(
            "Triton-Ascend's interpreter writes out of bounds: run the kernels on an NPU without TRITON_INTERPRET, "
            'or in another environment, made with `pip install "triton>=3.6"`'
        )


def interpreter_fault() -> str | None:
    """Why TRITON_INTERPRET=1 cannot run our kernels in this process, if it cannot."""
    import numpy
    import triton

    if isinstance(triton.language.cdiv, triton.JITFunction):
        return "TRITON_INTERPRET must be set before Triton is imported"
    if _release(triton.__version__) < (3, 7) and _release(numpy.__version__) >= (2, 4):
        return f"the interpreter of Triton {triton.__version__} runs no loop under NumPy 2.4 or newer; upgrade Triton"
    return None


def ascend_remedy() -> str:
    """Always names a version: a bare `pip install triton-ascend` can take one that does not go with the host's CANN."""
    return (
        "On an Ascend host, run `pip uninstall -y triton triton-ascend && pip install "
        f"triton-ascend=={version('triton-ascend') or 'VERSION'}`. CANN 8.5 takes 3.2.0, CANN 9.0 takes 3.2.1, "
        "CANN 9.1 takes 3.2.2, and CANN 9.2 the 3.6.0 build that vllm-ascend pins. For all but the first, take "
        "the package index from Triton-Ascend's or vllm-ascend's installation guide."
    )


def _release(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))
