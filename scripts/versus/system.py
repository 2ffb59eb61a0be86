"""What the benchmark needs of a CI system, so that one piece of code measures both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from rigs.farm import Process

Command = Sequence[str]

# Seconds between two looks at a build.
POLL = 0.005


@dataclass(frozen=True)
class Builder:
    """It has no checkout, and runs its commands without a shell."""

    worker: str
    steps: Sequence[Command]


Builders = Mapping[str, Builder]


def workers_of(builders: Builders) -> list[str]:
    return sorted({builder.worker for builder in builders.values()})


class System(Protocol):
    """A running coordinator, and its workers."""

    @property
    def processes(self) -> Sequence[Process]:
        """The coordinator, and then the workers' processes."""

    @property
    def log_poll(self) -> float:
        """Seconds between two looks at a log: so long that looking costs this system little."""

    def trigger(self, builder: str) -> int:
        """Returns what the other methods know the build by."""

    def outcome(self, build: int) -> str | None:
        """`passed`, `failed` or another word, once it has finished. Asking must cost the system little."""

    def log(self, build: int) -> bytes:
        """The first step's log so far, as it is served. Empty before that step starts."""

    def output(self, log: bytes) -> bytes:
        """The part of a log that the command printed."""

    def check_diagnosis(self, build: int, failed_tests: Sequence[str]) -> None:
        """Raises unless it found these, if it diagnoses at all."""
