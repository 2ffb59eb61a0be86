"""Gives Buildbot and Buildwright the same work, one after the other, and prints a table and draws a plot.

It builds the release programs first, and needs an idle Linux machine and about 8 minutes, nearly all for Buildbot.
It exits 1 if a build went wrong or a log came back changed. A missed goal only shows in the table.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from devtools.common import ROOT, TARGET, SetupError, say

from . import buildbot, buildwright, plot
from .buildbot import PLAIN, POSTGRES, SQLITE
from .rows import ROWS, compare, table
from .system import Builders, System
from .trials import TRIALS, Figures, Sizes, Stage

Setup = Callable[[Path, Builders], AbstractContextManager[System]]

THEIRS, OURS = SYSTEMS = "buildbot", "buildwright"
QUICK = Sizes(triggers=3, steps=5, long_builds=1, builds=6, workers=2, megabytes=2, first_lines=1, repeats=2)
# Where PostgreSQL is not Buildbot's best. Of several, the better figure counts.
ENGINES = {"log": [POSTGRES, SQLITE], "memory": [PLAIN]}
# Our side of these is over in seconds, and varies from run to run. Buildbot's takes far longer, and is steady.
REPEATED = {(OURS, "builds"), (OURS, "log")}


def setups(system: str, trial: str, programs: Path) -> dict[str, Setup]:
    if system == OURS:
        return {"SQLite": partial(buildwright.running, programs)}
    return {engine: partial(buildbot.running, engine) for engine in ENGINES.get(trial, [POSTGRES])}


def measure(system: str, trial: str, programs: Path, sizes: Sizes, folder: Path) -> Figures:
    def once(engine: str, setup: Setup) -> Figures:
        farm = Path(tempfile.mkdtemp(dir=folder, prefix=f"{system}-{trial}-"))
        load, figures = os.getloadavg()[0], TRIALS[trial](Stage(partial(setup, farm), sizes, folder))
        for key, figure in figures.items():
            say(f"{system} with {engine}, at load {load:.1f}: {ROWS[key].title}: {ROWS[key].show(figure)}")
        return figures

    medians = []
    for engine, setup in setups(system, trial, programs).items():
        runs = [once(engine, setup) for _ in range(sizes.repeats if (system, trial) in REPEATED else 1)]
        medians.append({key: median(figures[key] for figures in runs) for key in runs[0]})
    return {key: ROWS[key].best(figures[key] for figures in medians) for key in medians[0]}


@contextlib.contextmanager
def record(file: Path | None, sizes: Sizes) -> Iterator[dict[str, Any]]:
    """Each system's figures. What was measured is kept even if a later trial fails."""
    kept: dict[str, Any] = {"sizes": asdict(sizes), THEIRS: {}, OURS: {}}
    if file and file.exists():
        try:
            kept |= json.loads(file.read_text())
        except (OSError, TypeError, ValueError) as error:
            raise SetupError(f"cannot read figures from {file}: {error}") from error
        if kept["sizes"] != asdict(sizes):
            raise SetupError(f"the figures in {file} are for work of another size")
    try:
        yield kept
    finally:
        if file:
            file.write_text(json.dumps(kept, indent=2) + "\n")


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    TARGET.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=TARGET, prefix="versus-"))
    try:
        yield folder
    except SetupError:
        say(f"the logs are in {folder}")
        raise
    except BaseException:
        shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)


def release_programs() -> Path:
    build = ["cargo", "build", "--release", "--locked", "-p", "buildwright", "-p", "buildwright-worker"]
    if subprocess.run(build, cwd=ROOT, check=False).returncode != 0:
        raise SetupError("the programs did not build")
    return TARGET / "release"


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add, names = parser.add_argument, [*SYSTEMS, *TRIALS]
    add("--only", nargs="+", default=[], choices=names, metavar="NAME", help=f"some of: {', '.join(names)}")
    add("--programs", type=Path, metavar="DIR", help="has `buildwright` and `buildwright-worker`, already built")
    add("--figures", type=Path, metavar="FILE", help="JSON that keeps the figures, and gives those left out by --only")
    add("--plot", type=Path, metavar="FILE", default=TARGET / "buildbot.svg", help="default: target/buildbot.svg")
    add("--quick", action="store_true", help="tiny sizes, which only show that the benchmark works")
    return parser.parse_args()


def main() -> int:
    arguments = options()
    systems, trials = ([it for it in names if it in arguments.only] or list(names) for names in (SYSTEMS, TRIALS))
    programs = (arguments.programs or (release_programs() if OURS in systems else TARGET)).resolve()
    sizes = QUICK if arguments.quick else Sizes()
    with record(arguments.figures, sizes) as kept, scratch() as folder:
        for trial in trials:
            for system in systems:
                kept[system] |= measure(system, trial, programs, sizes, folder)
    if comparisons := compare(kept[THEIRS], kept[OURS]):
        print(table(comparisons))
        arguments.plot.write_text(plot.svg(comparisons))
        say(f"the plot is in {arguments.plot}")
    return 0
