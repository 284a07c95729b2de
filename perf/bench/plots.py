"""Pictures of a sweep. They need matplotlib."""

import io
import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilemove.launch._runtime import stored
from tilemove.perf.bench import sweep_results
from tilemove.perf.bench.measuring import PEERS
from tilemove.perf.bench.rows import OURS
from tilemove.perf.bench.sweep_results import time_of
from tilemove.perf.cases.records import Record, Results

# Okabe and Ito's colours, which colour-blind readers can tell apart. A peer has the same one in every picture.
COLOURS = dict(zip(("ours", *PEERS), ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9"), strict=True))
LABELS = {"ours": "tilemove", "eager": "torch eager", "compile": "torch.compile", "flaggems": "FlagGems"}
CASES_A_COLUMN = 26


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    cases = [case for case in results["cases"] if time_of(case, "ours")]
    if not cases:
        raise ValueError("there is nothing to plot: no case was timed")
    names = [name for name in COLOURS if any(time_of(case, name) for case in cases)]
    figure = Figure(layout="constrained")
    (_by_size if results.get("by_size") else _by_operator)(figure, cases, names)
    lines = [textwrap.fill(" ".join(sweep_results.caveats(results)), int(12 * figure.get_figwidth()))]
    figure.suptitle(as_typed("\n".join(filter(None, [results["device"], *lines]))), fontsize=10)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    _save(figure, path)


def draw_configs(rows: Sequence[Mapping[str, Any]], name: str, label: str, path: Path) -> None:
    """Draw the rows of `perf.measure` over their `label`: the quickest configs in colour, and the others in grey."""
    from matplotlib.figure import Figure

    lines: dict[str, dict[int, Mapping[str, Any]]] = {}
    for row in (row for row in rows if row["us"]):
        lines.setdefault(row["config"] or row["kernel"] or row["provider"], {})[row[label]] = row
    ours = [key for key, line in lines.items() if next(iter(line.values()))["provider"] == OURS]
    quickest = sorted(ours, key=lambda key: (-len(lines[key]), sum(math.log(row["us"]) for row in lines[key].values())))
    colours = dict(zip(quickest[:3], ("#0072B2", "#009E73", "#CC79A7"), strict=False))
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for key in [*quickest, *(key for key in lines if key not in ours)]:
        is_grey = key in ours and key not in colours
        legend = key if not is_grey else f"{len(ours) - 3} other configs" if key == quickest[3] else None
        axes.loglog(
            list(lines[key]), [row["us"] for row in lines[key].values()], marker="o", markersize=2 if is_grey else 4,
            color="#BBBBBB" if is_grey else colours.get(key, "#E69F00"), zorder=1 if is_grey else 3,
            label=legend and as_typed(legend),
        )
    copies = {row[label]: row["us"] / row["over_copy"] for row in rows if row["over_copy"]}
    axes.loglog(list(copies), list(copies.values()), color="black", linestyle="--", label="plain copy", zorder=4)
    how = "modelled for an {}; nothing ran on a device" if rows[0]["source"] == "modelled" else "measured on {}"
    axes.set(xlabel=label, ylabel="microseconds", title=as_typed(f"{name}, {how.format(rows[0]['device'])}"))
    axes.set_xticks(list(copies), list(map(str, copies)))
    axes.set_xticks([], minor=True)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    _save(figure, path)


def _save(figure: Any, path: Path) -> None:
    picture = io.BytesIO()  # some of matplotlib's writers seek, which a pipe cannot
    figure.savefig(picture, format=path.suffix[1:] or "png", dpi=110)
    stored.write(path, picture.getvalue())


def as_typed(text: str) -> str:
    """Escape what matplotlib would take for a formula."""
    return text.replace("$", r"\$")


def _share(case: Record, name: str) -> float:
    return 100 * (time_of(case, "copy") or 0) / (time_of(case, name) or float("inf"))


def _by_operator(figure: Any, cases: list[Record], names: list[str]) -> None:
    """A panel for each operator, in as many columns as keep the picture legible."""
    panels = [(op, list(own)) for op, own in itertools.groupby(sorted(cases, key=_op), _op)]
    columns: list[list[Any]] = [[] for _ in range(min(-(-len(cases) // CASES_A_COLUMN), len(panels)))]
    for panel in sorted(panels, key=lambda panel: -len(panel[1])):
        min(columns, key=_height).append(panel)
    figure.set_size_inches(6.5 * len(columns), 1.5 + max(map(_height, columns)) * (0.12 + 0.07 * len(names)))
    widest = min(max(110, *(1.1 * _share(case, name) for case in cases for name in names)), 200)
    for part, column in zip(figure.subfigures(1, len(columns), squeeze=False)[0], columns, strict=True):
        stack = part.subplots(len(column), sharex=True, squeeze=False, height_ratios=[len(own) for _, own in column])
        for axes, (op, own) in zip(stack[:, 0], column, strict=True):
            height = 0.8 / len(names)
            for place, name in enumerate(names):
                rows = [row - 0.4 + (place + 0.5) * height for row in range(len(own))]
                shares = [_share(case, name) for case in own]
                bars = axes.barh(rows, shares, height, color=COLOURS[name], label=LABELS.get(name, name))
                if name == "ours":
                    axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=7)
            axes.axvline(100, color="black", linewidth=0.8, label="plain copy")
            axes.set_title(as_typed(op), loc="left", fontsize=9, fontweight="bold", pad=2)
            axes.set_yticks(range(len(own)), [as_typed(case["case"]) for case in own], fontsize=8)
            axes.set(ylim=(len(own) - 0.5, -0.5), xlim=(0, widest))
            axes.spines[["top", "right"]].set_visible(False)
        stack[-1, 0].set_xlabel("bandwidth, % of a plain copy of the same bytes")


def _op(case: Record) -> str:
    return case["op"]


def _height(column: list[Any]) -> float:
    """In rows, with one and a bit for each title."""
    return sum(len(own) + 1.3 for _, own in column)


def _by_size(figure: Any, cases: list[Record], names: list[str]) -> None:
    from matplotlib.ticker import EngFormatter

    figure.set_size_inches(8, 5)
    axes = figure.subplots()
    for name in ("copy", *names):
        timed = [case for case in cases if time_of(case, name)]
        rates = [case["bytes"] / (time_of(case, name) or 1) / 1e3 for case in timed]
        style = {"color": COLOURS[name], "marker": "o"} if name in COLOURS else {"color": "black", "linestyle": "--"}
        label = "plain copy" if name == "copy" else LABELS.get(name, name)
        axes.loglog([case["output_bytes"] for case in timed], rates, label=label, markersize=4, **style)
    axes.set(xlabel="bytes written", ylabel="GB/s, read and written", title=as_typed(sweep_results.title(cases[0])))
    axes.xaxis.set_major_formatter(EngFormatter("B"))
    axes.grid(alpha=0.3)
