"""Runs the load benchmark (bench/) on each database with 100,000 and with 1,000,000 stored builds, and prints tables.

It builds the release programs first, and needs an idle machine, about 25 minutes and 10 GB under target/.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from devtools import postgres, servers
from devtools.common import ROOT, TARGET, SetupError, say

ENGINES = ["SQLite", "PostgreSQL"]
SIZES = [100_000, 1_000_000]

Figures = dict[str, Any]
Runs = dict[tuple[str, int], Figures]


def measure(programs: Path, engine: str, builds: int, requests: int) -> Figures:
    say(f"{engine}, {builds:,} builds")
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=TARGET, prefix="load-"))
        command = [programs / "load", programs / "buildwright", folder, f"--builds={builds}"]
        command.append(f"--requests={requests}")
        if engine == "PostgreSQL":
            variables = postgres.start(stack.enter_context(servers.temporary_folder()), detach=False, durable=True)
            command.append(f"--postgres={variables['BUILDWRIGHT_TEST_POSTGRES']}")
        done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise SetupError("the benchmark failed")
    figures: Figures = json.loads(done.stdout)
    return figures


def slowest(figures: Figures) -> str:
    route, times = max(figures["routes"].items(), key=lambda item: item[1]["p99"])
    return f"{times['p99']:.0f} ms (`/{route}`)"


def quick_routes(figures: Figures) -> str:
    routes = figures["routes"].values()
    return f"{sum(times['p99'] < 50 for times in routes)} of {len(routes)}"


def slowed(small: Figures, large: Figures) -> Iterator[str]:
    """What the longer history has made more than twice as slow, by medians and mean passes."""
    pairs = {f"/{route}": (times["p50"], large["routes"][route]["p50"]) for route, times in small["routes"].items()}
    pairs |= {loop: (mean, large["loops"].get(loop, 0)) for loop, mean in small["loops"].items()}
    return (f"`{name}`, {few:.1f} to {many:.1f} ms" for name, (few, many) in pairs.items() if many > 2 * few)


SUMMARY: dict[str, Callable[[Figures], str]] = {
    "Routes whose p99 is under 50 ms": quick_routes,
    "Slowest route, p99": slowest,
    "Output meanwhile": lambda it: f"{it['output'] / 1e6:.2f} MB/s",
    "Peak memory": lambda it: f"{max(it['memory'], it['memory_after_restart']) >> 20} MiB",
    "The fleet's cost, in cores": lambda it: f"{it['cores']:.2f}",
    "Builds finished a second": lambda it: f"{it['builds_a_second']:.1f}",
    "Restart after `kill -9`": lambda it: f"{it['restart']:.0f} ms",
    "All workers back": lambda it: f"{it['reconnection']:.0f} ms",
    "Builds that went on, logs intact": lambda it: f"{it['survivors']} of {it['streaming']}",
}


def table(title: str, runs: Runs, rows: Iterable[str], cell: Callable[[Figures, str], str]) -> None:
    print(f"| {title} |", " | ".join(f"{engine}, {builds:,}" for engine, builds in runs), "|")
    print("|---" * (len(runs) + 1) + "|")
    for row in rows:
        print(f"| {row} |", " | ".join(cell(figures, row) for figures in runs.values()), "|")
    print()


def report(runs: Runs) -> None:
    first = next(iter(runs.values()))
    table("", runs, SUMMARY, lambda it, row: SUMMARY[row](it))
    times = "{p50:.1f} / {p99:.1f}"
    table("Median / p99, ms", runs, first["routes"], lambda it, row: times.format(**it["routes"][row]))
    table("Mean pass, ms", runs, first["loops"], lambda it, row: f"{it['loops'].get(row, float('nan')):.2f}")
    for engine in dict.fromkeys(engine for engine, _ in runs):
        offenders = slowed(*(runs[engine, builds] for builds in SIZES))
        print(f"Over twice as slow on {engine}:", "; ".join(offenders) or "nothing")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--engine", choices=ENGINES, help="only this one")
    parser.add_argument("--programs", type=Path, metavar="DIR", help="has `buildwright` and `load`, already built")
    parser.add_argument("--requests", type=int, default=200, metavar="N", help="for each route; by default 200")
    arguments = parser.parse_args()
    if arguments.programs is None:
        build = ["cargo", "build", "--release", "--locked", "-p", "buildwright", "-p", "buildwright-bench"]
        if subprocess.run(build, cwd=ROOT, check=False).returncode != 0:
            return 1
    programs = arguments.programs or TARGET / "release"
    engines = [arguments.engine] if arguments.engine else ENGINES
    cases = [(engine, builds) for engine in engines for builds in SIZES]
    report({case: measure(programs, *case, arguments.requests) for case in cases})
    return 0
