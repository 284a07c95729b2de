"""A sweep's results: the file and the table."""

import platform
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from tilemove.launch._runtime import installation, stored
from tilemove.perf.bench import rows
from tilemove.perf.bench.machine import kernel_backend
from tilemove.perf.bench.measuring import OUT_OF_TIME, PEERS, WRONG, is_installed
from tilemove.perf.cases.records import Record, Results, Timing

# Version 1 has no "planned", "missing_peers" or "by_size". Up to version 2 a case has no "arguments", its peers'
# results were not checked, and its "modelled_us" has no "model_version" and leaves the launch out.
FORMAT = stored.Format("tilemove-sweep", 3, "tilemove sweep or tilemove report")
LARGE_BYTES = 256_000_000
NUMBER = int | float
MEANINGLESS = "These cases ran in Triton's interpreter: the times mean nothing."


def new(planned: dict[str, int], peers: Sequence[str], by_size: bool) -> Results:
    backend = kernel_backend()
    packages = ("tilemove", "torch", "triton", "triton-ascend", "torch_npu", "flag_gems", "vllm")
    versions = {name: version for name in packages if (version := installation.version(name))}
    return cast(Results, FORMAT.new(
        device=backend.name, interpreted=bool(backend.interpret),
        versions=versions | {"python": platform.python_version()}, planned=planned, by_size=by_size,
        missing_peers=[peer for peer in peers if not is_installed(peer)], checks=[], cases=[],
    ))


def load(path: Path) -> Results:
    return cast(Results, FORMAT.load(path, lambda results: _examine(cast(Results, results))))


def save(results: Results, path: Path) -> None:
    """Write the file or, if `path` ends in .csv, the rows that `perf.measure` would give."""
    if path.suffix.lower() == ".csv":
        rows.write_csv(flat_rows(results), path)
    else:
        stored.save(dict(results), path)


def flat_rows(results: Results) -> Iterator[dict[str, object]]:
    for case in results["cases"]:
        timings = case.get("timings", {})
        labels = {"case": case["case"], "shape": shape_of(case), "dtype": case["dtype"]}
        ours = rows.OURS, case.get("kernels", []), timings.get("ours"), case.get("correct")
        peers: list[Any] = [(name, [], timings[name], _is_correct(timings[name])) for name in PEERS if name in timings]
        for provider, kernels, timing, correct in (ours, *peers):
            yield {**labels, **rows.row(
                provider, case["op"], kernels, timing, timings.get("copy"), case["bytes"], "measured",
                results["device"], correct,
            )}


def _is_correct(timing: Timing) -> bool | None:
    return {None: True, WRONG: False}.get(timing.get("error"))


def _examine(results: Results) -> None:
    """Reach for all that the table, the plots or a comparison will, and as they will."""
    _require(results, device=str, cases=list)
    for case in results["cases"]:
        _require(case, op=str, case=str, shape=list, dtype=str, bytes=NUMBER, output_bytes=NUMBER)
        if "modelled_us" in case:
            _require(case, model=str, **({"model_version": int} if results["version"] > 2 else {}))
        if timings := case.get("timings"):
            _require(case, correct=bool)
            _require(timings, ours=dict, copy=dict)
            for timing in (timing for timing in timings.values() if "error" not in timing):
                for spread in (timing["device_us"], timing["call_us"]):
                    _require(spread, p10=NUMBER, median=NUMBER, p90=NUMBER)
    _require(results, interpreted=bool, checks=list, versions=dict)
    for check in results["checks"]:
        _require(check, op=str, case=str, tiling=str)
    table(results)


def _require(record: Mapping[str, object], /, **kinds: Any) -> None:
    for name, kind in kinds.items():
        if not isinstance(record[name], kind):
            raise TypeError(f"{name} is {record[name]!r}")


def caveats(results: Results) -> list[str]:
    """What a reader of any of its figures must know."""
    lines = [MEANINGLESS] * results["interpreted"]
    for kind in ("checks", "cases"):
        planned = results.get("planned", {}).get(kind, len(results[kind]))
        if (finished := sum(not record.get("skipped") for record in results[kind])) < planned:
            cause = "was interrupted" if len(results[kind]) < planned else "ran out of time"
            lines.append(f"This sweep is incomplete: it {cause}, and finished {finished} of {planned} {kind}.")
    return lines + [f"The peer {peer} is missing: it is not installed." for peer in results.get("missing_peers", ())]


def failures(results: Results) -> list[Record]:
    """What gave a wrong result, or failed before it gave any."""
    records = [*results["checks"], *results["cases"]]
    return [record for record in records if not record.get("correct", record.get("skipped"))]


def title(record: Record) -> str:
    return ", ".join(record[key] for key in ("op", "case", "tiling") if key in record)


def columns(lines: Sequence[Sequence[Any]]) -> str:
    """A Markdown table whose first row is the heading."""
    cells = [[" ".join(str(cell).splitlines()).replace("|", r"\|") for cell in row] for row in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def time_of(case: Record, name: str, clock: str = "device_us", point: str = "median") -> float | None:
    timing: Mapping[str, Any] = case.get("timings", {}).get(name, {})
    return timing.get(clock, {}).get(point)


def _speedup(case: Record, peer: str, clock: str = "device_us") -> float | None:
    ours, theirs = time_of(case, "ours", clock), time_of(case, peer, clock)
    return theirs / ours if ours and theirs else None


def timed_peers(results: Results) -> list[str]:
    return [peer for peer in PEERS if any(peer in case.get("timings", ()) for case in results["cases"])]


def shape_of(case: Record) -> str:
    return "x".join(map(str, case["shape"]))


def table(results: Results) -> str:
    operators = list(dict.fromkeys(case["op"] for case in results["cases"]))
    cases = sorted(results["cases"], key=lambda case: operators.index(case["op"]))
    if results["interpreted"]:  # its times say nothing, so none is set beside another
        heading, names = results["device"], ["result", "interpreter us"]
        cells = [[_state(case), f"{time_of(case, 'ours'):.0f}" if time_of(case, "ours") else "-"] for case in cases]
    else:
        heading, peers = f"{results['device']}; speed-ups are in device time / whole-call time", timed_peers(results)
        names = ["device us (p10-p90)", "modelled us", "call us", "GB/s", "of copy", *(f"vs {peer}" for peer in peers)]
        cells = [_times(case, peers) for case in cases]
    lines = [[case["op"], case["case"], shape_of(case), *own] for case, own in zip(cases, cells, strict=True)]
    notes = [*caveats(results), *_models(cases), *_problems(results), *_totals(results)]
    notes += [] if results["interpreted"] else _targets(results)
    notes += _folders(results)
    return "\n".join([heading, "", columns([["operator", "case", "shape", *names], *lines]), "", *notes])


def _state(case: Record) -> str:
    if "correct" in case and (not case["correct"] or "timings" in case):
        return "correct" if case["correct"] else "WRONG"
    return OUT_OF_TIME if case.get("skipped") else "failed"


def _times(case: Record, peers: Sequence[str]) -> list[Any]:
    if not (median := time_of(case, "ours")):
        return [_state(case), *["-"] * (4 + len(peers))]
    return [
        spread(case), case.get("modelled_us", "-"), f"{time_of(case, 'ours', 'call_us'):.1f}",
        f"{case['bytes'] / median / 1e3:.1f}", f"{_speedup(case, 'copy'):.0%}",
        *(_versus(case, peer) for peer in peers),
    ]


def _versus(case: Record, peer: str) -> str:
    if _speedup(case, peer):
        return f"{_speedup(case, peer):.2f}x / {_speedup(case, peer, 'call_us'):.2f}x"
    if error := case["timings"].get(peer, {}).get("error"):
        return {WRONG: "wrong", OUT_OF_TIME: OUT_OF_TIME}.get(error, "failed")
    # Up to version 2, a peer for which there was no time is absent from the case's list.
    return OUT_OF_TIME if case.get("skipped") or peer not in case.get("peers", [peer]) else "-"


def _models(cases: Sequence[Record]) -> list[str]:
    lines = []
    for name, version in sorted({(case["model"], case.get("model_version", 1)) for case in cases if "model" in case}):
        age = ", an earlier one, which left the launch out" if version == 1 else ""
        lines.append(f"The modelled times are an {name}'s, by version {version} of the model{age}.")
    return lines


def _problems(results: Results) -> list[str]:
    lines = []
    for record in [*results["checks"], *results["cases"]]:
        problems = ["WRONG RESULT"] * (record.get("correct") is False) + [record.get("error")]
        problems += [OUT_OF_TIME] * bool(record.get("skipped") and "tiling" not in record)
        problems += [f"{name}: {t['error']}" for name, t in record.get("timings", {}).items() if "error" in t]
        lines += [f"{title(record)}: {problem}" for problem in problems if problem]
    return lines


def _totals(results: Results) -> list[str]:
    lines = []
    for kind in ("checks", "cases"):
        if total := results.get("planned", {}).get(kind, len(results[kind])):
            correct, skipped = (sum(bool(r.get(key)) for r in results[kind]) for key in ("correct", "skipped"))
            lines.append(f"{correct} of {total} {kind} correct" + f", {skipped} out of time" * bool(skipped))
        reached = {record["op"] for record in results[kind] if "correct" in record or not record.get("skipped")}
        if lost := sorted({record["op"] for record in results[kind]} - reached):
            lines.append(f"There was time for none of the {kind} of {', '.join(lost)}.")
    return lines


def spread(case: Record) -> str:
    low, median, high = (time_of(case, "ours", point=point) for point in ("p10", "median", "p90"))
    return f"{median:.1f} ({low:.1f}-{high:.1f})"


def _targets(results: Results) -> list[str]:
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


def _folders(results: Results) -> list[str]:
    """Where both folders of kernels were timed, say for each operator which was the quicker."""
    ratios: dict[str, list[float]] = {}
    by_folder = {(case.get("folder"), case["op"], case.get("arguments")): case for case in results["cases"]}
    for (folder, op, arguments), case in by_folder.items():
        other = time_of(by_folder.get(("ascend", op, arguments), {}), "ours")
        if folder == "simt" and other and (own := time_of(case, "ours")):
            ratios.setdefault(case["op"], []).append(own / other)
    means = {op: statistics.geometric_mean(each) for op, each in ratios.items()}
    return [
        f"{op}: simt/ takes {mean:.2f} times as long as ascend/, so {'simt/' if mean < 1 else 'ascend/'} is the quicker"
        for op, mean in means.items()
    ]
