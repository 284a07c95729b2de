"""The manual's tables of figures. In a checkout, `python -m tilemove.perf.inspection.tables KIND...` renews them.

A kind is sm90 or ascend, which are modelled, or host or cpu, which are measured. Each is stored as JSON, and the tables
are written from those files.
"""

import json
import re
import statistics
import sys
from pathlib import Path
from typing import Any

import torch

from tilemove.launch._runtime import installation
from tilemove.perf import ops
from tilemove.perf.bench import host_time, modelled, sweep_results, torch_forms
from tilemove.perf.bench.case import Case

ROOT = Path(__file__).resolve().parents[2]
MEASURED = ROOT / "docs" / "measured.json"
CASES = ops.FORWARD + ops.BACKWARD
# Under this, a copy is no yardstick.
SMALLEST_BYTES = 1 << 20


def _renew_model(target: str) -> None:
    import triton

    from tilemove.perf.inspection import reporting

    reports = {case.title: reporting.report(case, target) for case in CASES}
    times = {key: {title: report[field] for title, report in reports.items()} for key, field in modelled.FIELDS.items()}
    modelled.path(target).write_text(json.dumps({"triton": triton.__version__, **times}, indent=1) + "\n")


def _renew_measured(kind: str) -> None:
    if kind == "host":
        with host_time.launching():
            ratios = {case.title: host_time.measure(case)[0][1] for case in ops.FORWARD}
    else:
        times = {case.title: torch_forms.measure(case) for case in torch_forms.large(CASES)}
        ratios = {title: ours / theirs for title, (ours, theirs) in times.items()}
    versions = f"torch {torch.__version__.partition('+')[0]}, Triton {installation.version('triton')}"
    measured = json.loads(MEASURED.read_bytes())
    measured[kind] = {"versions": versions, "ratios": {title: round(ratio, 2) for title, ratio in ratios.items()}}
    MEASURED.write_text(json.dumps(measured, indent=1) + "\n")


def _span(values: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.2f}" for value in (min(values), max(values)))) if values else "-"


def _ratios(target: str, cases: list[Case]) -> list[float]:
    stored = modelled.stored(target)
    return [stored["us"][c.title] / stored["copy_us"][c.title] for c in cases if c.output_bytes() >= SMALLEST_BYTES]


def _markdown(rows: list[list[Any]]) -> str:
    return re.sub(r"-{4,}", "---", re.sub(" +", " ", sweep_results.columns(rows)))


def _operators() -> str:
    measured = json.loads(MEASURED.read_bytes())
    rows: list[list[Any]] = [[
        "Operator", "Cases", "910B, modelled: x a copy", "H100, modelled: x a copy", "Host, measured: x a bare launch",
        "CPU, measured: x torch",
    ]]
    for op in sorted(ops.KINDS):
        cases = [case for case in CASES if case.op == op]
        rows.append([f"`{op}`", len(cases)])
        for target in modelled.MODELS:
            longest = max(modelled.stored(target)["us"][case.title] for case in cases)
            rows[-1].append(_span(ratios) if (ratios := _ratios(target, cases)) else f"at most {longest:.1f} µs")
        for kind, timed in (("host", [c for c in cases if not c.backward]), ("cpu", torch_forms.large(cases))):
            rows[-1].append(_span([measured[kind]["ratios"][case.title] for case in timed]))
    return f"{_markdown(rows)}\n\nMeasured with {measured['host']['versions']}."


def _missed(target: str) -> list[Case]:
    stored = modelled.stored(target)
    return [c for c in CASES if stored["us"][c.title] > modelled.limit_us(c, target, stored["copy_us"][c.title])]


def _misses() -> str:
    rows: list[list[Any]] = [["Model", "Operator", "Case", "Modelled µs", "Limit µs"]]
    for target, model in modelled.MODELS.items():
        for case in _missed(target):
            us, copy_us = (modelled.stored(target)[field][case.title] for field in modelled.FIELDS)
            limit = modelled.limit_us(case, target, copy_us)
            rows.append([model, f"`{case.op}`", case.name, f"{us:.1f}", f"{limit:.1f}"])
    return _markdown(rows)


def _headlines() -> str:
    rows: list[list[Any]] = [["Figure", "Value", "How"]]
    for target, model in modelled.MODELS.items():
        ratios = _ratios(target, CASES)
        value = f"{statistics.geometric_mean(ratios):.2f} x a plain copy's; the worst is {max(ratios):.1f} x"
        rows.append([f"{model}: device time, geometric mean of {len(ratios)} cases from 1 MiB", value, "modelled"])
    host = json.loads(MEASURED.read_bytes())["host"]["ratios"]
    for case in (case for case in ops.FORWARD if case.name.endswith("decode, small")):
        value = f"{host[case.title]:.2f} x a bare Triton launch"
        rows.append([f"`{case.op}`: host time in a decode step", value, "measured"])
    several = sorted(f"`{op}`" for op, kind in ops.KINDS.items() if kind.most_launches > 1)
    rows.append(["Launches for a forward call", f"1, but for {', '.join(several)}", "counted"])
    return _markdown(rows)


TABLES = {"README.md": {"headlines": _headlines}, "docs/performance.md": {"operators": _operators, "misses": _misses}}


def rewritten(page: str) -> str:
    """The page, with its tables as the stored figures give them."""
    text = (ROOT / page).read_text(encoding="utf-8")
    for name, table in TABLES[page].items():
        start, end = f"<!-- table: {name} -->\n", f"<!-- end of table: {name} -->"
        text = f"{text[:text.index(start)]}{start}{table()}\n{text[text.index(end):]}"
    return text


def main(*kinds: str) -> None:
    if unknown := set(kinds) - {*modelled.MODELS, "host", "cpu"}:
        sys.exit(f"the kinds are sm90, ascend, host and cpu, not {', '.join(unknown)}")
    for kind in kinds:
        (_renew_model if kind in modelled.MODELS else _renew_measured)(kind)
    for page in TABLES:
        try:
            (ROOT / page).write_text(rewritten(page), encoding="utf-8")
        except KeyError as title:
            sys.exit(f"{title} has no figure yet: renew the other kinds too")


if __name__ == "__main__":
    main(*sys.argv[1:])
