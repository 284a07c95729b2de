"""Bad values that kernels found on an NPU. Each operator has a word on the device, where its kernels store a code."""

import atexit
import os
import sys
import threading
import time
from typing import Any

import torch

from tilemove.launch._runtime.backends import Backend
from tilemove.triton_kernels import faults

OPERATORS = list(faults.MESSAGES)
SECONDS_BETWEEN_POLLS = 0.01


class Reports:
    def __init__(self, backend: Backend, device: torch.device) -> None:
        self._backend, self._lock, self._due = backend, threading.Lock(), 0.0
        self._copy: tuple[torch.Tensor, Any] | None = None  # one that is on its way to the host, and its event
        with torch.inference_mode(False):
            self._words = torch.empty(len(OPERATORS), dtype=torch.int32, device=device)
            if not backend.capturing():  # a graph would clear them again on each replay
                self._words.zero_()
            self.word_of = dict(zip(OPERATORS, self._words.split(1), strict=True))

    def poll(self) -> None:
        """Raise what the last copy of the words shows, and start another. This never waits for the device."""
        if time.monotonic() < self._due or self._backend.capturing():
            return
        with self._lock, self._backend.entered():
            self._due = time.monotonic() + SECONDS_BETWEEN_POLLS
            if self._words.is_cpu:  # an emulator's launches have ended
                return self._raise_from(self._words)
            if self._copy:
                words, arrival = self._copy
                if not arrival.query():
                    return
                self._copy = None
                self._raise_from(words)
            self._copy = self._words.to("cpu", non_blocking=True), self._backend.api.Event()
            self._copy[1].record()

    def raise_pending(self) -> None:
        """Wait for the device, and raise what its kernels have found."""
        with self._lock, self._backend.entered():
            if not self._words.is_cpu:
                self._backend.api.synchronize()
            self._copy = None
            self._raise_from(self._words.cpu())

    def _raise_from(self, words: torch.Tensor) -> None:
        found = {
            operator: faults.describe(operator, word - faults.REPORTED)
            for operator, word in zip(OPERATORS, words.tolist(), strict=True)
            if word - faults.REPORTED in faults.MESSAGES[operator]
        }
        for operator in found:
            self.word_of[operator].zero_()
        if found:
            raise ValueError(
                f"{'; '.join(found.values())}. An earlier call's kernel found this, so that call's result is not to be "
                "trusted. Pass check=True to have the call itself refuse the value"
            )


_by_device: dict[torch.device, Reports] = {}
os.register_at_fork(after_in_child=_by_device.clear)


def of_device(backend: Backend, device: torch.device) -> Reports:
    if device not in _by_device:
        _by_device[device] = Reports(backend, device)
    return _by_device[device]


def raise_pending(device: torch.device) -> None:
    if device in _by_device:
        _by_device[device].raise_pending()


@atexit.register
def _print_pending() -> None:
    for reports in _by_device.values():
        try:
            reports.raise_pending()
        except ValueError as error:
            print(f"tilemove: {error}", file=sys.stderr)
