"""The launches of an `explain` block. Its calls get plans of their own, so that no other call pays for the notes."""

import contextlib
import textwrap
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tilemove.launch._runtime.backends import PLAN_CACHES
from tilemove.launch._runtime.plans import Plans

COLUMNS = 120


class Entry(NamedTuple):
    """One launch. Where plain torch ran, there is no kernel."""

    op: str
    kernel: Any = None
    name: str = "plain torch"
    grid: tuple[int, ...] = ()
    config: Any = None
    origin: str = "default"
    args: dict[str, Any] = {}  # noqa: RUF012  (a NamedTuple's default)

    @property
    def config_text(self) -> str:
        if self.config is None:
            return ""
        from tilemove.launch._runtime.configs import label  # it needs Triton

        return label(self.config)

    def __repr__(self) -> str:
        return f"<{self.op}: {self.name}, grid {self.grid}, config {self.config_text or None} ({self.origin})>"


class Launches(list[Entry]):
    """The launches of a block, in their order. It prints as a table."""

    def __str__(self) -> str:
        if not self:
            return "no launches"
        rows = [("op", "kernel", "grid", "origin", "config")]
        rows += [(e.op, e.name, "x".join(map(str, e.grid)) or "-", e.origin, e.config_text or "-") for e in self]
        widths = [max(len(row[k]) for row in rows) + 2 for k in range(4)]
        lines = []
        for *cells, config in rows:
            start = "".join(map(str.ljust, cells, widths))
            lines.append(textwrap.fill(config, COLUMNS, initial_indent=start, subsequent_indent=" " * len(start)))
        return "\n".join(lines)


# While a block is open, each is told of an `EagerOp` and its arguments before that writes anything.
WATCHERS: list[Callable[[Any, Sequence[Any]], None]] = []
_open: dict[int, Launches] = {}
_lock = threading.Lock()


def is_open() -> bool:
    return bool(_open)


def note(entry: Entry) -> None:
    for launches in list(_open.values()):
        launches.append(entry)


def note_call(operator: Any, *args: Any) -> None:
    for watch in WATCHERS:
        watch(operator, args)


def _plans() -> list[Plans]:
    return [cache for cache in PLAN_CACHES if isinstance(cache, Plans)]


@contextlib.contextmanager
def opened() -> Iterator[Launches]:
    launches = Launches()
    with _lock:
        is_first, _open[id(launches)] = not _open, launches
        for plans in _plans() * is_first:
            plans.set_aside()
    try:
        yield launches
    finally:
        with _lock:
            del _open[id(launches)]
            for plans in _plans() * (not _open):
                plans.take_back()
