"""`install()` takes every launcher in this process down the Ascend path, on CPU tensors.

Plans, grids, configs and Triton-Ascend's launch code are the real ones, and its compiler lowers each kernel. A CPU
then runs the result and checks each global-memory access against the tensor's first and last element.
"""

import contextlib

from tilemove.perf.inspection.ascend.device import MemoryFault, emulated

__all__ = ["MemoryFault", "install", "observers", "recording"]

# Each is called with the `Run` of every launch.
observers = []
_installed = []


def install():
    if not _installed:
        context = emulated(lambda run: [observe(run) for observe in observers])
        context.__enter__()
        _installed.append(context)


@contextlib.contextmanager
def recording():
    runs = []
    observers.append(runs.append)
    try:
        yield runs
    finally:
        observers.pop()
