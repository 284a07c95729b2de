"""`tilemove overhead`: the host time of a launcher itself, with the kernel launch left out."""

import functools
import timeit
from collections.abc import Callable
from statistics import median
from typing import Any
from unittest import mock

import torch

from tilemove.launch._runtime import backends
from tilemove.launch._runtime.launch import Launch
from tilemove.perf._cases import Case
from tilemove.perf.bench.workload import Workload

CALLS, ROUNDS = 500, 30
# Past this, allocating on the CPU maps pages, which would flatter the ratio.
MOST_BYTES = 1 << 15


def _skip_the_launch(launch: Launch, args: dict[str, Any]) -> None:
    launch._direct = (lambda *args: None), [None] * len(launch.kernel.arg_names[len(launch.words):])


def measure(case: Case) -> tuple[float, float]:
    """The launcher's microseconds, and their ratio to `torch.empty_like`'s: medians of rounds that alternate."""
    device = backends.default_device()
    with backends.forced(backends.for_device(device)), mock.patch.object(Launch, "_first_call", _skip_the_launch):
        workload = Workload(case.shrunk(MOST_BYTES), device, filled=False)
        calls: list[Callable[[], Any]] = [
            workload.bind(workload.unchecked()), functools.partial(torch.empty_like, torch.empty(64, device=device)),
        ]
        rounds = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(ROUNDS)]
    return 1e6 * median(ours for ours, _ in rounds) / CALLS, median(ours / empty for ours, empty in rounds)
