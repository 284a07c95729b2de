"""Time one call, on the device and as its caller sees it, with a cold cache."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy
import torch

from tilemove.launch._runtime import backends
from tilemove.perf.cases.records import Spread, Timing

# Twice the largest last-level cache: 256 MB on an MI300X.
FLUSH_BYTES = 512 << 20
BUDGET_SECONDS, FEWEST_RUNS, MOST_RUNS = 0.05, 7, 40


def _spread(microseconds: list[float]) -> Spread:
    p10, median, p90 = numpy.percentile(microseconds, (10, 50, 90)).tolist()
    return Spread(p10=p10, median=median, p90=p90)


class Timer:
    def __init__(self, device: torch.device) -> None:
        self._api = backends.for_device(device).api
        if self._api:
            self._flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device=device).zero_
            self._flush_seconds = min(self._wall(self._flush)[1] for _ in range(3))

    def _wall(self, call: Callable[[], Any]) -> tuple[float, float]:
        """Seconds until `call` returns, and until the device is idle again."""
        wait = self._api.synchronize if self._api else lambda: None
        wait()
        start = time.perf_counter()
        call()
        returned = time.perf_counter()
        wait()
        return returned - start, time.perf_counter() - start

    def __call__(self, call: Callable[[], Any], prepare: Callable[[], None]) -> Timing:
        """`prepare` runs before each call, outside the timing."""
        prepare()
        host, whole = self._wall(call)
        if not self._api:
            times = [whole]
            while sum(times) < BUDGET_SECONDS and len(times) < MOST_RUNS:
                prepare()
                times.append(self._wall(call)[1])
            return {"device_us": _spread([1e6 * t for t in times]), "call_us": _spread([1e6 * t for t in times])}

        runs = min(max(int(BUDGET_SECONDS / whole), FEWEST_RUNS), MOST_RUNS)
        calls, events = [], []
        for _ in range(runs):
            prepare()
            self._flush()
            issued, finished = self._wall(call)
            host = min(host, issued)
            calls.append(finished * 1e6)
        # Keep the device busy while the host issues the call, or the events would time the host.
        flushes = min(math.ceil(2 * host / self._flush_seconds) + 1, 16)
        for _ in range(runs):
            start, end = (self._api.Event(enable_timing=True) for _ in range(2))
            prepare()
            for _ in range(flushes):
                self._flush()
            start.record()
            call()
            end.record()
            events.append((start, end))
        self._api.synchronize()
        on_device = [1e3 * start.elapsed_time(end) for start, end in events]
        return {"device_us": _spread(on_device), "call_us": _spread(calls)}
