"""Autotuning results, kept in this process and in Triton's cache folder."""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from triton.runtime.cache import get_cache_manager

# Version 1 has no "rivals". In version 2 their times include the host's, and the gather's trial is "inexact" also
# where it could not run. Version 4 adds the verdicts of `rival.py`.
FORMAT_VERSION = 4
FILE_NAME = "tilemove-winner.json"
# An entry under this key says that the results were imported.
IMPORTED = json.dumps(["imported"])
# The verdicts of the gather's trial.
EXACT, INEXACT = "exact", "inexact"

_known: dict[str, str] = {}


def recall(key: str) -> str | None:
    """The label of the tiling that won for `key`."""
    if key not in _known:
        with contextlib.suppress(OSError, TypeError):  # there is no file, or no folder for it
            if entry := read(Path(get_cache_manager(_digest(key)).get_file(FILE_NAME))):
                _learn(entry)
    return _known.get(key)


def _learn(entry: dict[str, Any]) -> None:
    if entry["version"] > 2 or entry["tiling"] != INEXACT:
        _known[entry["key"]] = entry["tiling"]


def read(path: Path) -> dict[str, Any] | None:
    """An entry that cannot be read is no entry."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return validated(json.loads(path.read_bytes()))
    return None


def validated(entry: dict[str, Any]) -> dict[str, Any]:
    if entry["version"] not in range(1, FORMAT_VERSION + 1) or not isinstance(entry["tiling"], str):
        raise ValueError(f"an entry of version {entry['version']!r} names the config {entry['tiling']!r}")
    if not isinstance(entry["key"], str) or not isinstance(entry.get("rivals", {}), dict):
        raise ValueError(f"an entry has the key {entry['key']!r} and the rivals {entry.get('rivals')!r}")
    return entry


def remember(key: str, label: str, rivals: dict[str, float | None] | None = None) -> None:
    """`rivals` are the microseconds of each config that was timed, or None for one that failed."""
    _known[key] = label
    with contextlib.suppress(OSError):
        store({"version": FORMAT_VERSION, "key": key, "tiling": label, "rivals": rivals or {}})


def store(entry: dict[str, Any]) -> None:
    """Triton renames a finished file into place, so ranks may race here."""
    get_cache_manager(_digest(entry["key"])).put(json.dumps(entry), FILE_NAME, binary=False)
    _learn(entry)


def forbid_tuning() -> bool:
    """Where results were imported, a kind of call that has none takes the default config."""
    return os.environ.get("TILEMOVE_AUTOTUNE") != "1" and recall(IMPORTED) is not None


def files() -> list[Path]:
    own_folder = Path(get_cache_manager(_digest(IMPORTED)).cache_dir)
    with contextlib.suppress(OSError):
        own_folder.rmdir()  # asking made it, unless it holds an entry
    return sorted(own_folder.parent.glob(f"*/{FILE_NAME}"))


def clear() -> int:
    """Gives the number of files removed."""
    removed = files()
    for path in removed:
        path.unlink()
    _known.clear()
    return len(removed)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
