"""`tilemove winners`: list, export, import or clear the stored tuning results."""

import argparse
import functools
import importlib
import json
import pkgutil
from typing import TYPE_CHECKING, Any

from tilemove import triton_kernels
from tilemove.launch._runtime import installation
from tilemove.perf.bench import sweep_results

if TYPE_CHECKING:
    from tilemove.launch._runtime.winners import Entry

SIZES = {"0": "small", "1": "medium", "2": "large"}
CURRENT = "current"


def winners(options: argparse.Namespace) -> int:
    """list, export, import or clear the stored tuning results"""
    installation.require_triton()
    from tilemove.launch._runtime import winners as results

    if options.clear:
        print(f"removed {results.clear()} entries; compiled kernels stay")
        return 0
    if options.imported:
        results.take(entries := results.load_export(options.imported, _row))
        stale = sum(not _row(entry)[-1].startswith(CURRENT) for entry in entries)
        print(f"imported {len(entries)} entries" + f", of which {stale} are stale and unused" * bool(stale))
        print("Nothing tunes here now: a call with no entry takes the default config.")
        return 0
    entries = [e for e in map(results.read, results.files()) if e and e["key"] != results.IMPORTED and _is_listable(e)]
    if options.export:
        results.export(entries, options.export)
        print(f"wrote {len(entries)} entries to {options.export}")
        return 0
    heading = ["device", "kernel", "size", "kind", "config", "us of each config", "state"]
    print(sweep_results.columns([heading, *sorted(map(_row, entries))]) if entries else "nothing has been tuned")
    if results.forbid_tuning():
        print("\nThese were imported, so nothing tunes here. Run `tilemove winners --clear` to undo that.")
    return 0


def _is_listable(entry: "Entry") -> bool:
    try:
        return bool(_row(entry))
    except (ValueError, TypeError, LookupError):
        return False


def _row(entry: "Entry") -> list[str]:
    import triton

    from tilemove.launch._enable import baseline
    from tilemove.launch._runtime import configs, gather_trial
    from tilemove.launch._runtime import winners as results

    key = json.loads(entry["key"])
    times = [f"{name} {us:.1f}" if us is not None else f"{name} failed" for name, us in entry.get("rivals", {}).items()]
    if key[0] == results.VERDICT:
        device, operator, size, kind = map(str, key[1:5])
        changed = [f"{name} {was}" for name, was in dict(key[5]).items() if baseline.versions().get(name) != was]
        state = f"stale: for {', '.join(changed)}" if changed else CURRENT
        timed = ", ".join(times) or "not timed: torch's strides differ"
        return [device, operator, SIZES[size], kind, entry["tiling"], timed, state]
    if key[0] == results.TRIAL:
        state = (
            CURRENT if tuple(key[-len(gather_trial.TRIED) :]) == gather_trial.TRIED else "stale: the trial has changed"
        )
        state = state if key[2] == triton.__version__ else f"stale: for Triton {key[2]}"
        return [str(key[1]), "trial of the gather", "-", "-", entry["tiling"], "-", state]
    device, name, source, version, listed, *rest = map(str, key)
    # The first two versions of the file have the size's name in place of `listed`.
    size, kind = (SIZES[rest[0]], " ".join(rest[1:-1])) if rest[0] in SIZES else (listed, "-")
    kernel = _tuned_kernels().get(name)
    if version != triton.__version__:
        state = f"stale: for Triton {version}"
    elif kernel is None or kernel.fn.cache_key != source:
        state = "stale: the kernel has changed"
    elif listed == results.GIVEN:
        state = f"{CURRENT}, for these given configs"
    else:
        state = CURRENT if listed == configs.digest(kernel.configs) else "stale: the configs have changed"
    return [device, name, size, kind or "-", entry["tiling"], ", ".join(times) or "not kept", state]


@functools.cache
def _tuned_kernels() -> dict[str, Any]:
    """Return the kernels of the folders that this Triton can import, by name."""
    from triton.runtime.autotuner import Autotuner

    from tilemove.launch._runtime import configs, installation

    names = [module.name for module in pkgutil.walk_packages(triton_kernels.__path__, f"{triton_kernels.__name__}.")]
    modules = [importlib.import_module(name) for name in names if installation.has_tuples() or ".simt." not in name]
    values = [value for module in modules for value in vars(module).values()]
    return {configs.name_of(kernel): kernel for kernel in values if isinstance(kernel, Autotuner)}
