"""What is compared, the goals, and the table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .trials import Figures


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    # So many times better, or else a figure to stay under.
    times: float | None = None
    under: float | None = None
    more_is_better: bool = False

    def best(self, figures: Iterable[float]) -> float:
        return max(figures) if self.more_is_better else min(figures)

    def show(self, figure: float) -> str:
        return f"{rounded(figure)} {self.unit}".strip()


ROWS = {
    "trigger": Row("Trigger to first step", "ms", times=20),
    "step": Row("Cost of a step", "ms", times=25),
    "builds": Row("Builds a second", "", times=40, more_is_better=True),
    "ingestion": Row("Log ingestion", "MB/s", times=20, more_is_better=True),
    "download": Row("Downloading the log", "s", times=50),
    "output": Row("First output visible", "ms", under=100),
    "coordinator": Row("Idle memory, coordinator", "MiB", times=3),
    "worker": Row("Idle memory, worker", "MiB", times=4),
}


@dataclass(frozen=True)
class Comparison:
    row: Row
    theirs: float
    ours: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.row.more_is_better else self.theirs / self.ours

    @property
    def needed(self) -> float:
        """The ratio that meets the goal."""
        return self.theirs / self.row.under if self.row.under else self.row.times or 1

    @property
    def goal(self) -> str:
        return f"under {self.row.show(self.row.under)}" if self.row.under else f"{self.row.times}×"

    @property
    def is_met(self) -> bool:
        return self.ratio >= self.needed


def compare(theirs: Figures, ours: Figures) -> list[Comparison]:
    return [Comparison(row, theirs[key], ours[key]) for key, row in ROWS.items() if key in theirs and key in ours]


def table(comparisons: Iterable[Comparison]) -> str:
    lines = ["| | Buildbot | Buildwright | Better by | Goal |", "|---|---|---|---|---|"]
    for it in comparisons:
        figures = f"{it.row.show(it.theirs)} | {it.row.show(it.ours)} | {rounded(it.ratio)}×"
        lines.append(f"| {it.row.title} | {figures} | {it.goal}{'' if it.is_met else ', **missed**'} |")
    return "\n".join(lines)


def rounded(figure: float) -> str:
    return f"{figure:,.{0 if figure >= 100 else 1 if figure >= 1 else 3}f}"
