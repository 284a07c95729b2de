"""Run jobs in a worker process, so that a crash, a hang or a poisoned device costs one job and no more."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import torch

from tilemove.launch._runtime import backends
from tilemove.perf.bench.machine import kernel_backend
from tilemove.perf.cases.records import Record


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()[-400:]}"


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends this process
    device = backends.default_device()
    if (backend := kernel_backend()).interpret:
        backends.force(backend)
    while True:
        try:
            job, args = connection.recv()
        except EOFError:  # the parent was killed
            return
        try:
            for update in job(*args):
                connection.send(update)
        except Exception as error:
            connection.send({"error": describe_error(error)})
        torch.ones(1, device=device).item()  # after a fault on the device, this ends the worker
        connection.send(None)


class Worker:
    def __init__(self) -> None:
        self._process: Any = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *error: object) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._process = None

    def run(self, job: Callable[..., Iterator[Record]], *args: Any, seconds: float) -> Record:
        """Merge the updates that `job` yields. What arrived before a failure is kept, beside an "error"."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,))
            self._process.start()
            theirs.close()
        record: Record = {}
        deadline = time.monotonic() + seconds
        try:
            self._connection.send((job, args))
            while self._connection.poll(max(deadline - time.monotonic(), 0)):
                if (update := self._connection.recv()) is None:
                    return record
                record |= update
            record.setdefault("error", f"stopped after {seconds:.0f} s")
        except (EOFError, OSError):
            record.setdefault("error", "the worker process died")
        self.__exit__()
        return record
