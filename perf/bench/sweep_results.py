"""A sweep's results: the file, the table and the plot."""

import json
import platform
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilemove.launch._runtime import installation
from tilemove.perf.bench.jobs import Record
from tilemove.perf.bench.machine import kernel_backend
from tilemove.perf.bench.measuring import PEERS

FORMAT, FORMAT_VERSION = "tilemove-sweep", 1
LARGE_BYTES = 256_000_000
MEANINGLESS = "These cases ran in Triton's interpreter: the times mean nothing."


def new() -> Record:
    backend = kernel_backend()
    packages = ("tilemove", "torch", "triton", "triton-ascend", "torch_npu", "flag_gems")
    versions = {name: version for name in packages if (version := installation.version(name))}
    return {
        "format": FORMAT, "version": FORMAT_VERSION, "device": backend.name, "interpreted": bool(backend.interpret),
        "versions": versions | {"python": platform.python_version()}, "checks": [], "cases": [],
    }


def save(results: Record, path: Path) -> None:
    partial = path.with_name(path.name + ".part")
    partial.write_text(json.dumps(results, indent=1) + "\n")
    partial.replace(path)


def load(path: Path) -> Record:
    try:
        results = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(results, dict) or results.get("format") != FORMAT:
        raise ValueError(f"{path} was not written by tilemove sweep or tilemove report")
    if results.get("version") != FORMAT_VERSION:
        raise ValueError(f"{path} has format version {results.get('version')!r}; this release reads {FORMAT_VERSION}")
    if missing := [key for key in ("device", "interpreted", "checks", "cases") if key not in results]:
        raise ValueError(f"{path} lacks {', '.join(missing)}")
    return results


def failures(results: Record) -> list[Record]:
    """What gave a wrong result, or failed before it gave any."""
    records = [*results["checks"], *results["cases"]]
    return [record for record in records if not record.get("correct") and not record.get("skipped")]


def title(record: Record) -> str:
    return ", ".join(record[key] for key in ("op", "case", "tiling") if key in record)


def columns(rows: Sequence[Sequence[Any]]) -> str:
    """A Markdown table whose first row is the heading."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _time(case: Record, name: str, clock: str = "device_us", point: str = "median") -> float | None:
    return case.get("timings", {}).get(name, {}).get(clock, {}).get(point)


def _speedup(case: Record, peer: str, clock: str = "device_us") -> float | None:
    ours, theirs = _time(case, "ours", clock), _time(case, peer, clock)
    return theirs / ours if ours and theirs else None


def table(results: Record) -> str:
    rows = [["operator", "case", "device µs (p10-p90)", "modelled µs", "call µs", "GB/s", "of copy"]]
    rows[0] += [f"vs {peer}" for peer in PEERS]
    notes = [MEANINGLESS] * results["interpreted"]
    notes += {f"The modelled times are an {case['model']}'s." for case in results["cases"] if "model" in case}
    for case in results["cases"]:
        cells = ["-"] * (len(rows[0]) - 2)
        if median := _time(case, "ours"):
            low, high = (_time(case, "ours", point=point) for point in ("p10", "p90"))
            cells = [
                f"{median:.1f} ({low:.1f}-{high:.1f})", case.get("modelled_us", "-"),
                f"{_time(case, 'ours', 'call_us'):.1f}", f"{case['bytes'] / median / 1e3:.1f}",
                f"{_speedup(case, 'copy'):.0%}",
                *(f"{_speedup(case, p):.2f}x / {_speedup(case, p, 'call_us'):.2f}x" if _speedup(case, p) else "-"
                  for p in PEERS),
            ]
        rows.append([case["op"], case["case"], *cells])
    for record in [*results["checks"], *results["cases"]]:
        problems = ["WRONG RESULT"] * (record.get("correct") is False) + [record.get("error")]
        problems += [f"{name}: {t['error']}" for name, t in record.get("timings", {}).items() if "error" in t]
        notes += [f"{title(record)}: {problem}" for problem in problems if problem]
    for kind in ("checks", "cases"):
        if records := results[kind]:
            correct, skipped = (sum(bool(record.get(key)) for record in records) for key in ("correct", "skipped"))
            notes.append(f"{correct} of {len(records)} {kind} correct" + f", {skipped} out of time" * bool(skipped))
    heading = f"{results['device']}; speed-ups are in device time / whole-call time"
    return "\n".join([heading, "", columns(rows), "", *notes, *([] if results["interpreted"] else _targets(results))])


def _targets(results: Record) -> list[str]:
    cases = [case for case in results["cases"] if _time(case, "ours")]
    lines = []
    if shares := [_speedup(case, "copy") or 0 for case in cases if case["output_bytes"] >= LARGE_BYTES]:
        lines.append(
            f"large cases against the copy: least {min(shares):.0%} (target 90%), "
            f"geometric mean {statistics.geometric_mean(shares):.0%} (target 95%)"
        )
    if speedups := [speedup for case in cases if (speedup := _speedup(case, "eager"))]:
        lines.append(f"against torch eager: geometric mean {statistics.geometric_mean(speedups):.2f}x (target 2x)")
    for case in cases:
        for peer in PEERS:
            for clock in ("device_us", "call_us"):
                ours, theirs = _time(case, "ours", clock, "p10"), _time(case, peer, clock, "p90")
                if ours and theirs and ours > theirs:
                    lines.append(f"slower than {peer} beyond noise, in {clock}: {case['op']}, {case['case']}")
    return lines


def plot(results: Record, path: Path) -> None:
    from matplotlib.figure import Figure

    cases = [case for case in results["cases"] if _time(case, "ours")]
    names = [name for name in ("ours", *PEERS) if any(_time(case, name) for case in cases)]
    figure = Figure(figsize=(9, 1.8 + 0.34 * len(cases)), layout="constrained")
    axes = figure.subplots()
    for place, name in enumerate(names):
        shares = [100 * (_time(case, "copy") or 0) / (_time(case, name) or float("inf")) for case in cases]
        height = 0.8 / len(names)
        axes.barh([row - 0.4 + (place + 0.5) * height for row in range(len(cases))], shares, height, label=name)
    axes.axvline(100, color="black", linewidth=0.8, label="plain copy")
    axes.set_yticks(range(len(cases)), [f"{case['op']}: {case['case']}" for case in cases])
    axes.set_ylim(max(len(cases), 1) - 0.5, -0.5)
    axes.set_xlabel("bandwidth, % of a plain copy of the same bytes")
    figure.suptitle(MEANINGLESS if results["interpreted"] else results["device"])
    figure.legend(loc="outside lower center", ncols=len(names) + 1)
    figure.savefig(path, dpi=130)
