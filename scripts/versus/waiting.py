"""Waits for a system without keeping it busy."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from devtools.common import SetupError
from rigs.farm import Process

from .system import POLL, System

T = TypeVar("T")

LONGEST = 1800
# At rest, a system uses less than this share of a core, for this many seconds.
REST = 0.05, 0.5


def until(system: System, what: str, look: Callable[[], T | None], poll: float = POLL) -> T:
    """It is late by `poll` seconds at most, or by a hundredth of the wait if that is more."""
    start = time.monotonic()
    while not (found := look()):
        waited = time.monotonic() - start
        if waited > LONGEST:
            raise SetupError(f"waited {LONGEST} s in vain for {what}")
        for process in system.processes:
            process.must_be_running()
        time.sleep(max(poll, waited / 100))
    return found


def finish(system: System, build: int, expected: str = "passed") -> None:
    outcome = until(system, f"build {build}", lambda: system.outcome(build))
    if outcome != expected:
        raise SetupError(f"build {build} should have {expected}, but its outcome is `{outcome}`")


def rest(system: System) -> None:
    """Until it has done what it put off. Buildbot goes on packing a log long after its build."""
    share, seconds = REST

    def is_resting() -> bool:
        before = sum(map(cpu_seconds, system.processes))
        time.sleep(seconds)
        return sum(map(cpu_seconds, system.processes)) - before < share * seconds

    until(system, "the system to rest", is_resting)


def cpu_seconds(process: Process) -> float:
    user, kernel = Path(f"/proc/{process.handle.pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(kernel)) / os.sysconf("SC_CLK_TCK")
