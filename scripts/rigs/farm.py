"""What the rigs and the benchmarks share: the program, its processes, and a coordinator's API."""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devtools import http
from devtools.common import ROOT, TARGET, SetupError, run, say, tail, wait_for

WORKER = "rig-worker"
LONGEST_BUILD = 3600


@dataclass(frozen=True)
class Process:
    handle: subprocess.Popen[bytes]
    log: Path

    def must_be_running(self) -> None:
        if self.handle.poll() is not None:
            raise SetupError(f"the {self.log.stem} ended:\n{tail(self.log.read_text(errors='replace'))}")


@dataclass(frozen=True)
class Farm:
    url: str
    processes: list[Process]
    admin_token: str = ""

    def get(self, path: str) -> Any:
        for process in self.processes:
            process.must_be_running()
        return http.call(f"{self.url}/api/v1/{path}")

    def post(self, path: str, body: object) -> Any:
        return http.call(f"{self.url}/api/v1/{path}", body, f"Bearer {self.admin_token}")

    def is_up(self) -> bool:
        self.processes[0].must_be_running()
        return http.answers(f"{self.url}/healthz")

    def finished_build(self, commit: str) -> Any:
        """With its steps and failures."""

        def look() -> Any:
            builds = self.get(f"builds?commit={commit}")["builds"]
            return next((it for it in builds if it["state"] == "finished" and it["cause"] != "probe"), None)

        return self.get(f"builds/{wait_for(f'a build of {commit}', look, LONGEST_BUILD)['id']}")


def token_hash(token: str) -> str:
    """As `token_sha256` has it."""
    return hashlib.sha256(token.encode()).hexdigest()


def add_binary_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--binary", type=Path, help="the buildwright to run (default: build this checkout's)")


def copy_program(given: Path | None, folder: Path) -> Path:
    """A copy, so that a build in this checkout does not replace it during the run."""
    if given is None:
        say("building Buildwright")
        run("cargo", "build", "--locked", "--bin", "buildwright", "--target-dir", TARGET, cwd=ROOT)
    try:
        return Path(shutil.copy(given or TARGET / "debug/buildwright", folder / "buildwright"))
    except OSError as error:
        raise SetupError(f"cannot copy the program: {error}") from error


@contextlib.contextmanager
def started(command: list[str | Path], log: Path, variables: dict[str, str]) -> Iterator[Process]:
    environment = os.environ | variables | {"no_proxy": "127.0.0.1"}
    with log.open("w") as output:
        handle = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment)
    try:
        yield Process(handle, log)
    finally:
        # The first signal may only ask a worker to finish its build. The second has it kill the step.
        for stop, seconds in ((handle.terminate, 2), (handle.terminate, 20), (handle.kill, 20)):
            stop()
            with contextlib.suppress(subprocess.TimeoutExpired):
                handle.wait(seconds)
                break
