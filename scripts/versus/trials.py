"""The work that both systems are given, how it is timed, and how it is checked. Each trial has a new farm."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from devtools.common import ROOT, SetupError, run
from rigs.farm import Process

from .system import Builder, Builders, Command, System
from .waiting import finish, rest, until

Figures = dict[str, float]

NOTHING = ["true"]
# Seconds after a trigger in which nobody asks the system anything.
UNDISTURBED = 0.5


@dataclass(frozen=True)
class Sizes:
    triggers: int = 30
    steps: int = 50
    long_builds: int = 3
    builds: int = 300
    workers: int = 10
    megabytes: int = 100
    first_lines: int = 5
    repeats: int = 5


@dataclass(frozen=True)
class Stage:
    start: Callable[[Builders], AbstractContextManager[System]]
    sizes: Sizes
    # Shared by all trials.
    folder: Path

    @contextlib.contextmanager
    def farm(self, builders: Builders) -> Iterator[System]:
        """At rest, after a build on each worker that is not measured."""
        warm_up = {f"warm-{it.worker}": Builder(it.worker, [NOTHING]) for it in builders.values()}
        with self.start({**builders, **warm_up}) as system:
            for build in [system.trigger(name) for name in warm_up]:
                finish(system, build)
            rest(system)
            yield system

    def one_builder(self, *steps: Command) -> AbstractContextManager[System]:
        """It is called `only`."""
        return self.farm({"only": Builder("worker", steps)})


def trigger(stage: Stage) -> Figures:
    delays = []
    with stage.one_builder(["date", "+%s.%N"]) as system:
        for _ in range(stage.sizes.triggers):
            asked = time.time()
            build = system.trigger("only")
            time.sleep(UNDISTURBED)
            finish(system, build)
            delays.append(float(system.output(system.log(build))) - asked)
    return {"trigger": median(delays) * 1000}


def step(stage: Stage) -> Figures:
    with stage.one_builder(*[NOTHING] * stage.sizes.steps) as system:
        times = [timed_build(system)[1] for _ in range(stage.sizes.long_builds)]
    return {"step": median(times) / stage.sizes.steps * 1000}


def builds(stage: Stage) -> Figures:
    names = [f"builder-{number}" for number in range(stage.sizes.workers)]
    with stage.farm({name: Builder(f"worker-of-{name}", [NOTHING] * 5) for name in names}) as system:
        start = time.monotonic()
        asked = [system.trigger(names[number % len(names)]) for number in range(stage.sizes.builds)]
        # A builder takes its builds in order, though Buildbot may swap those of the same second.
        for last in asked[-3 * len(names) :]:
            finish(system, last)
        took = time.monotonic() - start
        if others := [build for build in asked if system.outcome(build) != "passed"]:
            raise SetupError(f"{len(others)} builds have not passed, such as {others[0]}")
    return {"builds": len(asked) / took}


def log(stage: Stage) -> Figures:
    file = stage.folder / "big.log"
    if not file.exists():
        run(sys.executable, ROOT / "scripts/make-big-log", file, str(stage.sizes.megabytes))
        # Or the first sync that is measured would pay for this file.
        os.sync()
    printed = file.read_bytes()
    # It fails, as lit would with such a log.
    with stage.one_builder(["sh", "-c", 'cat "$0"; exit 1', str(file)]) as system:
        build, ingestion = timed_build(system, "failed")
        system.check_diagnosis(build, [name.decode() for name in re.findall(rb"\nFAIL: (.*) \(\d+ of", printed)])
        rest(system)
        start = time.monotonic()
        served = system.log(build)
        download = time.monotonic() - start
        if hashlib.sha256(system.output(served)).digest() != hashlib.sha256(printed).digest():
            raise SetupError("the log that was served is not the one that was printed")
    return {"ingestion": len(printed) / 1e6 / ingestion, "download": download}


def output(stage: Stage) -> Figures:
    gate = stage.folder / "gate"
    if not gate.exists():
        os.mkfifo(gate)
    # The step runs on until its line has been seen, because a step's end flushes its output.
    with stage.one_builder(["sh", "-c", 'echo seen; cat "$0"', str(gate)]) as system:

        def watch() -> float:
            start = time.monotonic()
            build = system.trigger("only")
            until(system, "the first line", lambda: system.output(system.log(build)) == b"seen\n", system.log_poll)
            took = time.monotonic() - start
            gate.write_bytes(b"")
            finish(system, build)
            return took

        delays = [watch() for _ in range(stage.sizes.first_lines)]
    return {"output": median(delays) * 1000}


def memory(stage: Stage) -> Figures:
    # With the one that warms up, that makes four.
    with stage.farm({f"builder-{number}": Builder("worker", [NOTHING]) for number in range(3)}) as system:
        coordinator, worker = map(resident_mib, system.processes)
    return {"coordinator": coordinator, "worker": worker}


def timed_build(system: System, expected: str = "passed") -> tuple[int, float]:
    start = time.monotonic()
    build = system.trigger("only")
    finish(system, build, expected)
    return build, time.monotonic() - start


def resident_mib(process: Process) -> float:
    pages = Path(f"/proc/{process.handle.pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20


TRIALS = {trial.__name__: trial for trial in (trigger, step, builds, log, output, memory)}
