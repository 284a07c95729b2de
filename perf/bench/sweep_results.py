"""A sweep's results: the file and the table."""

import platform
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilemove.launch._runtime import installation, stored
from tilemove.perf.bench.jobs import Record
from tilemove.perf.bench.machine import kernel_backend
from tilemove.perf.bench.measuring import PEERS, is_installed

# Version 1 has no "planned", "missing_peers" or "by_size".
FORMAT = stored.Format("tilemove-sweep", 2, "tilemove sweep or tilemove report")
LARGE_BYTES = 256_000_000
MEANINGLESS = "These cases ran in Triton's interpreter: the times mean nothing."


def new(planned: dict[str, int], peers: Sequence[str], by_size: bool) -> Record:
    backend = kernel_backend()
    packages = ("tilemove", "torch", "triton", "triton-ascend", "torch_npu", "flag_gems", "vllm")
    versions = {name: version for name in packages if (version := installation.version(name))}
    return FORMAT.new(
        device=backend.name, interpreted=bool(backend.interpret),
        versions=versions | {"python": platform.python_version()}, planned=planned, by_size=by_size,
        missing_peers=[peer for peer in peers if not is_installed(peer)], checks=[], cases=[],
    )


def load(path: Path) -> Record:
    return FORMAT.load(path, table)


def caveats(results: Record) -> list[str]:
    """What a reader of any of its figures must know."""
    lines = [MEANINGLESS] * results["interpreted"]
    for kind in ("checks", "cases"):
        planned = results.get("planned", {}).get(kind, len(results[kind]))
        if (finished := sum(not record.get("skipped") for record in results[kind])) < planned:
            cause = "was interrupted" if len(results[kind]) < planned else "ran out of time"
            lines.append(f"This sweep is incomplete: it {cause}, and finished {finished} of {planned} {kind}.")
    return lines + [f"The peer {peer} is missing: it is not installed." for peer in results.get("missing_peers", ())]


def failures(results: Record) -> list[Record]:
    """What gave a wrong result, or failed before it gave any."""
    records = [*results["checks"], *results["cases"]]
    return [record for record in records if not record.get("correct", record.get("skipped"))]


def title(record: Record) -> str:
    return ", ".join(record[key] for key in ("op", "case", "tiling") if key in record)


def columns(rows: Sequence[Sequence[Any]]) -> str:
    """A Markdown table whose first row is the heading."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def time_of(case: Record, name: str, clock: str = "device_us", point: str = "median") -> float | None:
    return case.get("timings", {}).get(name, {}).get(clock, {}).get(point)


def _speedup(case: Record, peer: str, clock: str = "device_us") -> float | None:
    ours, theirs = time_of(case, "ours", clock), time_of(case, peer, clock)
    return theirs / ours if ours and theirs else None


def timed_peers(results: Record) -> list[str]:
    return [peer for peer in PEERS if any(peer in case.get("timings", ()) for case in results["cases"])]


def shape_of(case: Record) -> str:
    return "x".join(map(str, case["shape"]))


def table(results: Record) -> str:
    heading, peers = f"{results['device']}; speed-ups are in device time / whole-call time", timed_peers(results)
    rows = [["operator", "case", "shape", "device us (p10-p90)", "modelled us", "call us", "GB/s", "of copy"]]
    rows[0] += [f"vs {peer}" for peer in peers]
    notes = caveats(results)
    notes += {f"The modelled times are an {case['model']}'s." for case in results["cases"] if "model" in case}
    for case in results["cases"]:
        cells = ["-"] * (len(rows[0]) - 3)
        if median := time_of(case, "ours"):
            cells = [
                spread(case), case.get("modelled_us", "-"), f"{time_of(case, 'ours', 'call_us'):.1f}",
                f"{case['bytes'] / median / 1e3:.1f}", f"{_speedup(case, 'copy'):.0%}",
                *(f"{_speedup(case, p):.2f}x / {_speedup(case, p, 'call_us'):.2f}x" if _speedup(case, p) else "-"
                  for p in peers),
            ]
        rows.append([case["op"], case["case"], shape_of(case), *cells])
    for record in [*results["checks"], *results["cases"]]:
        problems = ["WRONG RESULT"] * (record.get("correct") is False) + [record.get("error")]
        problems += ["out of time"] * bool(record.get("skipped") and "tiling" not in record)
        problems += [f"{name}: {t['error']}" for name, t in record.get("timings", {}).items() if "error" in t]
        notes += [f"{title(record)}: {problem}" for problem in problems if problem]
    for kind in ("checks", "cases"):
        if total := results.get("planned", {}).get(kind, len(results[kind])):
            correct, skipped = (sum(bool(r.get(key)) for r in results[kind]) for key in ("correct", "skipped"))
            notes.append(f"{correct} of {total} {kind} correct" + f", {skipped} out of time" * bool(skipped))
    return "\n".join([heading, "", columns(rows), "", *notes, *([] if results["interpreted"] else _targets(results))])


def spread(case: Record) -> str:
    low, median, high = (time_of(case, "ours", point=point) for point in ("p10", "median", "p90"))
    return f"{median:.1f} ({low:.1f}-{high:.1f})"


def _targets(results: Record) -> list[str]:
    cases = [case for case in results["cases"] if time_of(case, "ours")]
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
                ours, theirs = time_of(case, "ours", clock, "p10"), time_of(case, peer, clock, "p90")
                if ours and theirs and ours > theirs:
                    lines.append(f"slower than {peer} beyond noise, in {clock}: {case['op']}, {case['case']}")
    return lines
