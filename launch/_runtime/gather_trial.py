"""Whether a device's gather keeps every bit. Ascend's takes words as floats, which no emulator can vouch for."""

import functools
import json
import os
import shutil
import warnings

import torch

from tilemove.launch._plan.layout import Layout
from tilemove.launch._runtime import chips
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.eager_op import EagerOp
from tilemove.launch._runtime.launch import Launch

BLOCK = 2048
# What the trial covers. A verdict that knew less of it is not used.
TRIED = "gather", "cat", "divide"
# Trials that the compiler refused. Only a new process asks it again.
_refused: set[str] = set()


def can_gather(backend: Backend, device: torch.device) -> bool:
    """Return the stored verdict. With none, the trial runs now, unless a graph is being captured."""
    if backend.name in chips.WITHOUT_GATHERS:
        return False
    if backend.gathers is not None:
        return backend.gathers
    from triton.errors import TritonError

    from tilemove.launch._runtime import winners

    key = json.dumps([winners.TRIAL, backend.name, *_compilers(), *TRIED])
    verdict = winners.recall(key)
    if verdict is None and not backend.capturing() and key not in _refused:
        try:
            verdict = winners.EXACT if _keeps_every_bit(device) else winners.INEXACT
        except Exception as error:  # a missing tool or a full device says nothing of the gather, so nothing is stored
            warnings.warn(
                f"could not try the gather of {backend.name}, so some calls are slower: "
                f"{type(error).__name__}: {str(error).strip()[:200]}", stacklevel=2,
            )
            if isinstance(error, TritonError):
                _refused.add(key)
            return False
        winners.remember(key, verdict)
    return verdict == winners.EXACT


@functools.cache
def _compilers() -> list[str]:
    import triton

    cann = shutil.which("bishengir-compile")
    return [triton.__version__, *([os.path.realpath(cann), str(os.path.getmtime(cann))] if cann else [])]


_REVERSE = EagerOp("reverse_blocks(Tensor x) -> Tensor", shape=lambda x: x.shape, is_explained=False)


@_REVERSE.launches
def _build_launch(backend: Backend, y: Layout, x: Layout) -> Launch:
    from tilemove.triton_kernels.ascend.trial import trial_kernel

    return Launch(trial_kernel, x.numel // BLOCK, x_ptr=x, y_ptr=y, blocks=x.numel // BLOCK, LANES=BLOCK)


def _keeps_every_bit(device: torch.device) -> bool:
    # Every 8-bit and 16-bit pattern; and every float32 sign and exponent, with low bits that make NaNs and subnormals.
    halves = torch.arange(1 << 16, dtype=torch.int32, device="cpu")
    for words in (halves.to(torch.int8), halves.to(torch.int16), halves << 16 | (halves * 40503 + 1) & 0xFFFF):
        y = _REVERSE.run([words.to(device), None])
        if not torch.equal(y.cpu().view(-1, BLOCK), words.view(-1, BLOCK).flip(1)):
            return False
    return True
