"""Autotuning results, kept in this process and in Triton's cache folder."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import triton
from triton.runtime.cache import get_cache_manager

from tilemove.launch._runtime import configs, stored

# Version 1 has no "rivals". In version 2 their times include the host's, and the gather's trial is "inexact" also
# where it could not run. Version 4 adds the verdicts of `enable`.
FORMAT_VERSION = 4
FILE_NAME = "tilemove-winner.json"
# An entry under this key says that the results were imported.
IMPORTED = json.dumps(["imported"])
# The verdicts of the gather's trial.
EXACT, INEXACT = "exact", "inexact"
# What the keys of the gather's trial, and of a verdict of `enable`, start with. Any other starts with a device.
TRIAL, VERDICT = "gather", "rival"
# In a key, in place of the digest of a kernel's own configs.
GIVEN = "given"
EXPORT = stored.Format("tilemove-winners", 2, "tilemove winners --export")  # 2 adds the verdicts of `enable`

Timings = dict[str, float | None]  # microseconds, or None for what failed


class _Required(TypedDict):
    version: int
    key: str
    tiling: str  # the winner's label


class Entry(_Required, total=False):
    rivals: Timings


TUNED_HERE: set[str] = set()
_known: dict[str, str] = {}


def tuning_key(device: str, kernel: Any, size_class: int, words: Sequence[str], timed: Sequence[str]) -> str:
    """Return the key of a class of calls: their size, their pointers' types, and the labels of the configs to time."""
    listed = GIVEN if kernel in configs.GIVEN else configs.digest(kernel.configs)
    source = configs.name_of(kernel), kernel.fn.cache_key, triton.__version__
    return json.dumps([device, *source, listed, str(size_class), *words, timed])


def verdict_key(device: str, operator: str, size_class: int, kind: str, versions: Mapping[str, str]) -> str:
    return json.dumps([VERDICT, device, operator, str(size_class), kind, versions])


def recall(key: str) -> str | None:
    """Return the label of what won for `key`."""
    if key not in _known:
        with contextlib.suppress(OSError, TypeError):  # there is no file, or no folder for it
            if entry := read(Path(get_cache_manager(_digest(key)).get_file(FILE_NAME))):
                _learn(entry)
    return _known.get(key)


def _learn(entry: Entry) -> None:
    if entry["version"] > 2 or entry["tiling"] != INEXACT:
        _known[entry["key"]] = entry["tiling"]


def read(path: Path) -> Entry | None:
    """An entry that cannot be read is no entry."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return validated(json.loads(path.read_bytes()))
    return None


def validated(entry: Entry) -> Entry:
    if entry["version"] not in range(1, FORMAT_VERSION + 1) or not isinstance(entry["tiling"], str):
        raise ValueError(f"an entry of version {entry['version']!r} names the config {entry['tiling']!r}")
    if not isinstance(entry["key"], str) or not isinstance(entry.get("rivals", {}), dict):
        raise ValueError(f"an entry has the key {entry['key']!r} and the rivals {entry.get('rivals')!r}")
    return entry


def remember(key: str, label: str, timings: Timings | None = None) -> None:
    _known[key] = label
    TUNED_HERE.add(key)
    with contextlib.suppress(OSError):
        store({"version": FORMAT_VERSION, "key": key, "tiling": label, "rivals": timings or {}})


def store(entry: Entry) -> None:
    """Triton renames a finished file into place, so ranks may race here."""
    get_cache_manager(_digest(entry["key"])).put(json.dumps(entry), FILE_NAME, binary=False)
    _learn(entry)


def export(entries: Sequence[Entry], path: Path) -> None:
    stored.save(EXPORT.new(winners=entries), path)


def load_export(path: Path, examine: Callable[[Entry], object]) -> list[Entry]:
    """Read what `export` wrote. `examine` uses each entry, so that damage shows here."""
    return EXPORT.load(path, lambda file: [examine(validated(entry)) for entry in file["winners"]])["winners"]


def take(entries: Sequence[Entry]) -> None:
    """Store imported entries, and note that nothing is to be tuned beside them."""
    for entry in [*entries, Entry(version=FORMAT_VERSION, key=IMPORTED, tiling="imported")]:
        store(entry)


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
    TUNED_HERE.clear()
    return len(removed)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
