"""Draws each ratio as a bar on a logarithmic scale, with its goal."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .rows import Comparison, rounded

WIDTH, LEFT, RIGHT, TOP, LINE, BOTTOM = 760, 230, 690, 64, 42, 36
MET, MISSED, INK, FAINT, GRID = "#2f6fb3", "#c2571a", "#1f2328", "#59636e", "#d8dee4"


def svg(comparisons: Sequence[Comparison]) -> str:
    ratios = [value for it in comparisons for value in (it.ratio, it.needed)]
    first, last = math.floor(math.log10(min(1, *ratios))), math.ceil(math.log10(max(10, *ratios)))
    foot = TOP + LINE * len(comparisons)

    def place(ratio: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * (math.log10(ratio) - first) / (last - first))

    parts = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(16, 26, "How many times better than Buildbot", 'font-size="16" font-weight="600"'),
        text(16, 45, "Logarithmic. A black mark is the goal.", f'fill="{FAINT}"'),
    ]
    for power in range(first, last + 1):
        x = place(10**power)
        parts.append(f'<path d="M{x} {TOP}V{foot}" stroke="{GRID}"/>')
        parts.append(text(x, foot + 18, f"{10**power:,}×", f'fill="{FAINT}" text-anchor="middle"'))
    for number, it in enumerate(comparisons):
        y, end, goal = TOP + LINE * number + LINE // 2, place(it.ratio), place(it.needed)
        figures = f"{it.row.show(it.ours)} against {it.row.show(it.theirs)}"
        ratio = f"{rounded(it.ratio)}×{'' if it.is_met else ', short of the goal'}"
        parts += [
            text(16, y - 2, it.row.title, 'font-weight="600"'),
            text(16, y + 13, figures, f'fill="{FAINT}" font-size="12"'),
            f'<path d="M{place(1)} {y}H{end}" stroke="{MET if it.is_met else MISSED}" stroke-width="18"/>',
            f'<path d="M{goal} {y - 14}v28" stroke="{INK}" stroke-width="2"/>',
            text(max(end, goal) + 8, y + 5, ratio, 'font-weight="600"'),
        ]
    size = f'width="{WIDTH}" height="{foot + BOTTOM}" viewBox="0 0 {WIDTH} {foot + BOTTOM}"'
    style = f'font-family="system-ui, sans-serif" font-size="13" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"])


def text(x: int, y: int, words: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{words}</text>'
