"""Modelled time over a copy's against run length, as SVG. It is plain text, so a test can tell when it is stale."""

import math
from collections.abc import Sequence

from figures.results import Result

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 760, 400, 64, 736, 62, 348
BLUE, ORANGE = "#0072B2", "#D55E00"  # Okabe and Ito's, which colour-blind readers can tell apart
RUNS = {1: "1 B", 32: "32 B", 512: "512 B", 1 << 15: "32 KiB", 1 << 20: "1 MiB", 1 << 25: "32 MiB"}
RATIOS = [digit * 10**power for power in range(6) for digit in (1, 2, 5)]


def svg(title: str, results: Sequence[Result]) -> str:
    highest = next(ratio for ratio in RATIOS[1:] if ratio >= max(result.ratio for result in results))

    def x(run_bytes: float) -> float:
        return round(LEFT + 12 + (RIGHT - LEFT - 12) * math.log(run_bytes, max(RUNS)), 1)

    def y(ratio: float) -> float:
        return round(BOTTOM - 10 - (BOTTOM - TOP - 10) * math.log(ratio, highest), 1)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>', _text(LEFT, 22, title, 'font-weight="bold"')]
    for run, label in RUNS.items():
        parts += [_rule(f"M{x(run)} {TOP}V{BOTTOM}"), _text(x(run), BOTTOM + 16, label, 'text-anchor="middle"')]
    for ratio in RATIOS[:RATIOS.index(highest) + 1]:
        at = y(ratio)
        parts += [_rule(f"M{LEFT} {at}H{RIGHT}"), _text(LEFT - 8, at + 4, f"{ratio:,}", 'text-anchor="end"')]
    parts += [
        _text((LEFT + RIGHT) / 2, HEIGHT - 12, "mean run, contiguous on both sides", 'text-anchor="middle"'),
        _text(-(TOP + BOTTOM) / 2, 18, "modelled time over a copy's", 'text-anchor="middle" transform="rotate(-90)"'),
    ]
    for place, (large, within) in enumerate([(True, True), (True, False), (False, True), (False, False)]):
        label, at = f"{'from' if large else 'under'} 1 MiB, {'within' if within else 'over'} limit", LEFT + 172 * place
        parts += [_point(at + 4, 42, large, within, label), _text(at + 14, 46, label)]
    parts += [_point(x(r.run_bytes), y(r.ratio), r.large, r.within, r.title) for r in results]
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" font-family="sans-serif"'
    return "\n".join([f'{opening} font-size="12">', *parts, "</svg>\n"])


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{text}</text>'


def _rule(path: str) -> str:
    return f'<path d="{path}" stroke="#ddd"/>'


def _point(x: float, y: float, large: bool, within: bool, title: str) -> str:
    colour = BLUE if within else ORANGE
    style = f'stroke="{colour}" fill="{colour if large else "none"}" fill-opacity="0.6"'
    return f'<circle cx="{x}" cy="{y}" r="3.5" {style}><title>{title}</title></circle>'
