"""In a checkout, `python -m tilemove.perf.inspection.tables sm90` (or `ascend`) rewrites that target's figures.

They are its table in docs/performance.md, and the modelled times that `tilemove report` prints beside measured ones.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import triton

from tilemove.perf import ops
from tilemove.perf.bench import modelled, sweep_results
from tilemove.perf.inspection import reporting

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "performance.md"
COLUMNS = {
    "sm90": {
        "Load / store bits": "{load_bits} / {store_bits}", "Sector use": "{load_sector_use} / {store_sector_use}",
        "Instructions": "{instructions:,}",
    },
    "ascend": {
        "Bulk": "{bulk_share:.0%}", "Mean copy bytes": "{mean_bulk_bytes:,}", "Scalar accesses": "{scalar_accesses:,}",
    },
}


def table(reports: list[dict[str, Any]], target: str) -> str:
    rows = [["Operator", "Case", "Modelled µs", "x copy", "Limit", "Launches", *COLUMNS[target]]]
    for report in reports:
        # Under a microsecond, a copy is no yardstick.
        ratio = f"{report['modelled_us'] / report['copy_us']:.2f}" if report["copy_us"] >= 1 else ""
        rows.append([
            f"`{report['op']}`", report["case"], f"{report['modelled_us']:.1f}", ratio, report["limit"],
            report["launches"], *(cell.format(**report) for cell in COLUMNS[target].values()),
        ])
    return re.sub(r"-{4,}", "---", re.sub(" +", " ", sweep_results.columns(rows)))


def main(target: str) -> None:
    reports = [reporting.report(case, target) for case in ops.FORWARD + ops.BACKWARD]
    marks = f"<!-- {target} table -->\n", f"\n<!-- end of the {target} table -->"
    before, rest = MANUAL.read_text().split(marks[0])
    MANUAL.write_text(before + marks[0] + table(reports, target) + marks[1] + rest.split(marks[1])[1])
    times = {sweep_results.title(report): report["modelled_us"] for report in reports}
    modelled.path(target).write_text(json.dumps({"triton": triton.__version__, "us": times}, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
