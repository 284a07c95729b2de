"""`tilemove overhead`: the host time of a launcher itself, with the kernel launch left out."""

import functools
import timeit
from collections.abc import Callable
from statistics import median
from typing import Any

import torch

from tilemove.launch._runtime import backends
from tilemove.perf.bench.case import Case
from tilemove.perf.bench.machine import kernel_backend
from tilemove.perf.bench.workload import Workload
from tilemove.perf.inspection.replacing import replaced

CALLS, ROUNDS = 500, 30
# Past this, allocating on the CPU maps pages, which would flatter the ratio.
MOST_BYTES = 1 << 15


def _skip_the_launch(backend: Any, kernel: Any, tensors: Any, *rest: Any) -> tuple[Callable[..., None], list[None]]:
    return (lambda *args: None), [None] * (len(kernel.arg_names) - len(tensors))


def measure(case: Case) -> tuple[float, float]:
    """The launcher's microseconds, and their ratio to `torch.empty_like`'s: medians of rounds that alternate."""
    device, backend = backends.default_device(), kernel_backend()
    from tilemove.launch._runtime import first_call

    with backends.forced(backend), replaced(first_call, "run", _skip_the_launch):
        workload = Workload(case.shrunk(MOST_BYTES), device, filled=False)
        calls: list[Callable[[], Any]] = [
            workload.bind(workload.unchecked()), functools.partial(torch.empty_like, torch.empty(64, device=device)),
        ]
        rounds = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(ROUNDS)]
    return 1e6 * median(ours for ours, _ in rounds) / CALLS, median(ours / empty for ours, empty in rounds)
