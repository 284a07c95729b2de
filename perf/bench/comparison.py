"""`tilemove compare`: what changed between two sweeps."""

import json

from tilemove.perf.bench import sweep_results
from tilemove.perf.bench.sweep_results import shape_of, spread, time_of, title
from tilemove.perf.cases.records import Record, Results


def _by_call(results: Results) -> dict[str, Record]:
    """Cases are the same only if they ran the same shape: a quick sweep's are smaller."""
    return {json.dumps([case[key] for key in ("op", "case", "shape", "dtype")]): case for case in results["cases"]}


def _verdict(old: Record, new: Record, threshold: float) -> str:
    """A change must pass the threshold, and leave the spreads apart."""
    for word, quick, slow in (("SLOWER", old, new), ("faster", new, old)):
        if (time_of(slow, "ours") or 0) > (1 + threshold) * (time_of(quick, "ours") or 0):
            apart = (time_of(slow, "ours", point="p10") or 0) > (time_of(quick, "ours", point="p90") or 0)
            return word if apart else "within noise"
    return ""


def compare(old: Results, new: Results, threshold: float) -> tuple[str, bool]:
    """The report, and whether any case slowed or broke."""
    notes = [f"The devices differ: {old['device']} and {new['device']}."] * (old["device"] != new["device"])
    for name in sorted({*old.get("versions", ()), *new.get("versions", ())}):
        was, now = (results.get("versions", {}).get(name, "none") for results in (old, new))
        notes += [f"The versions of {name} differ: {was} and {now}."] * (was != now)
    for age, results in (("Old", old), ("New", new)):
        notes += [f"{age}: {line}" for line in sweep_results.caveats(results)]

    olds, news, broken = _by_call(old), _by_call(new), sweep_results.failures(new)
    rows = [["operator", "case", "shape", "old us (p10-p90)", "new us (p10-p90)", "change", "verdict"]]
    for key, case in (olds | news).items():
        before, after = (time_of(cases.get(key, {}), "ours") for cases in (olds, news))
        if before and after:
            change = spread(olds[key]), spread(case), f"{after / before - 1:+.1%}", _verdict(olds[key], case, threshold)
            rows.append([case["op"], case["case"], shape_of(case), *change])
        elif before or after:
            notes.append(f"Timed only in the {'old' if before else 'new'} file: {title(case)}, {shape_of(case)}")
    if len(rows) == 1 and not broken:
        raise ValueError("the two files timed no case in common, with the same shape and dtype")
    slower = sum(row[-1] == "SLOWER" for row in rows)
    notes += [f"WRONG or failed in the new file: {title(record)}" for record in broken]
    notes.append(f"{slower} of {len(rows) - 1} cases slowed by more than {100 * threshold:g}% and their noise")
    return "\n".join([sweep_results.columns(rows), "", *notes]), bool(slower or broken)
