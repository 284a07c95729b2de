"""Torch's kernel as the baseline: a kind of call is ours only where this device has timed ours as the quicker."""

import functools
import hashlib
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import triton

from tilemove import triton_kernels
from tilemove.launch._runtime import winners
from tilemove.launch._runtime.backends import Backend, is_out_of_memory
from tilemove.launch._runtime.compiled import LOCK
from tilemove.triton_kernels.tuning import time_briefly

# The verdicts. With the last, nothing of ours was compiled.
OURS, TORCHS, TOO_QUICK = "tilemove", "torch", "torch, within our host time"
Call = Callable[[], torch.Tensor]


@functools.cache
def versions() -> dict[str, str]:
    """Return what decides the two times. Several of our kernels may serve a kind, so all their source counts."""
    folder = Path(triton_kernels.__file__).parent
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))).hexdigest()
    found = {"torch": str(torch.__version__), "Triton": triton.__version__, "kernels": source[:16]}
    return found | ({"torch_npu": npu.__version__} if (npu := sys.modules.get("torch_npu")) else {})


def verdict(backend: Backend, key: str, ours: Call, torchs: Call, host_us: float) -> str | None:
    """Return the stored verdict, or else a new one; or None if the two cannot be timed now.

    Ours must win by `host_us`, which is what a call costs the host more when we take it.
    """
    with LOCK, backend.entered():
        if (stored := winners.recall(key)) or winners.forbid_tuning() or backend.capturing():
            return stored
        strides = torchs().stride()  # its errors are the caller's
        try:
            winner, timings = _timed(ours, torchs, strides, host_us)
        except ValueError:  # a refusal of these tensors, such as a private format, says nothing of their kind
            raise
        except Exception as error:  # nor does a full device or a missing tool
            if not is_out_of_memory(error):
                warnings.warn(
                    f"could not time tilemove's kernel beside torch's, so torch keeps such calls: "
                    f"{type(error).__name__}: {str(error).strip()[:200]}", stacklevel=2,
                )
            return None
        winners.remember(key, winner, timings)
        return winner


def _timed(ours: Call, torchs: Call, strides: tuple[int, ...], host_us: float) -> tuple[str, winners.Timings]:
    torch_us = _microseconds(torchs)
    if torch_us <= host_us:
        return TOO_QUICK, {TORCHS: torch_us, "our host time": host_us}
    # Our first call compiles and tunes. We predict torch's strides, and a device's torch may choose others.
    if ours().stride() != strides:
        return TORCHS, {}
    our_us = _microseconds(ours)
    return OURS if our_us + host_us < torch_us else TORCHS, {TORCHS: torch_us, OURS: our_us, "our host time": host_us}


def _microseconds(call: Callable[[], object]) -> float:
    return 1e3 * time_briefly(call, (0.5, 0.2, 0.8))[0]
