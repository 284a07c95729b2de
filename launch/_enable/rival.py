"""Torch's own kernel as a rival: a kind of call is ours only where this device has timed ours as the quicker."""

import functools
import hashlib
import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import triton

from tilemove import triton_kernels
from tilemove.launch._runtime import first_call, winners
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.tuning import is_out_of_memory
from tilemove.triton_kernels.common.tuning import time_briefly

# The verdicts, and the first word of their keys.
OURS, TORCHS, HEADING = "tilemove", "torch", "rival"
Call = Callable[[], torch.Tensor]


def key_of(device: str, operator: str, size_bucket: int, kind: str) -> str:
    return json.dumps([HEADING, device, operator, size_bucket, kind, versions()])


@functools.cache
def versions() -> dict[str, str]:
    """What decides the two times. Several of our kernels may serve a kind, so all their source counts."""
    folder = Path(triton_kernels.__file__).parent
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))).hexdigest()
    found = {"torch": str(torch.__version__), "Triton": triton.__version__, "kernels": source[:16]}
    return found | ({"torch_npu": npu.__version__} if (npu := sys.modules.get("torch_npu")) else {})


def verdict(backend: Backend, key: str, ours: Call, torchs: Call) -> str | None:
    """The stored one, or else a new one; or None if the two cannot be timed now."""
    with first_call.LOCK, backend.entered():
        if (stored := winners.recall(key)) or winners.forbid_tuning() or backend.capturing():
            return stored
        strides = torchs().stride()  # its errors are the caller's
        try:
            # Our first call compiles and tunes. We predict torch's strides, and a device's torch may choose others.
            is_alike = ours().stride() == strides
            times = {TORCHS: _microseconds(torchs), OURS: _microseconds(ours)} if is_alike else {}
        except ValueError:  # a refusal of these tensors, such as a private format, says nothing of their kind
            raise
        except Exception as error:  # nor does a full device or a missing tool
            if not is_out_of_memory(error):
                warnings.warn(
                    f"could not time tilemove's kernel beside torch's, so torch keeps such calls: "
                    f"{type(error).__name__}: {str(error).strip()[:200]}", stacklevel=2,
                )
            return None
        winner = OURS if is_alike and times[OURS] < times[TORCHS] else TORCHS
        winners.remember(key, winner, dict(times))
        return winner


def _microseconds(call: Callable[[], object]) -> float:
    return 1e3 * time_briefly(call, (0.5, 0.2, 0.8))[0]  # type: ignore[arg-type]
