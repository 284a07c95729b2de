"""`install()` takes every launcher in this process down the GPU path, on CPU tensors.

Plans, tuning, Triton's launcher and the direct relaunch are the real ones. A CPU then executes the sm_90 PTX, and
checks each access for alignment, bounds and races.
"""

import contextlib

from tilemove.perf.inspection.gpu.device import emulated
from tilemove.perf.inspection.gpu.memory import Fault

__all__ = ["Fault", "install", "running"]

_installed = contextlib.ExitStack()


def install(execute=True):
    """Returns a list that gains each launch's `Counts`. Unless `execute`, launches return at once, uncounted."""
    _installed.close()
    return _installed.enter_context(running(execute))


@contextlib.contextmanager
def running(execute=True):
    """`install`, for one block."""
    launches = []
    with emulated(launches, execute):
        yield launches
