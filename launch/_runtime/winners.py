"""Autotuning results, kept in this process and in Triton's cache folder."""

import contextlib
import hashlib
import json
from pathlib import Path

from triton.runtime.cache import get_cache_manager

FORMAT_VERSION = 1
FILE_NAME = "tilemove-winner.json"

_known: dict[str, str] = {}


def recall(key: str) -> str | None:
    """The label of the tiling that won for `key`. An entry that cannot be read is no entry."""
    if key not in _known:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            entry = json.loads(Path(get_cache_manager(_digest(key)).get_file(FILE_NAME)).read_bytes())
            if entry["version"] == FORMAT_VERSION:
                _known[key] = entry["tiling"]
    return _known.get(key)


def remember(key: str, label: str) -> None:
    _known[key] = label
    entry = json.dumps({"version": FORMAT_VERSION, "key": key, "tiling": label})
    with contextlib.suppress(OSError):  # Triton renames a finished file into place, so ranks may race here
        get_cache_manager(_digest(key)).put(entry, FILE_NAME, binary=False)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
