"""Buildbot on its best settings."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from devtools import postgres, servers
from devtools.common import TOOLS
from rigs import buildbot_farm
from rigs.buildbot_farm import PASSWORD, Settings
from rigs.farm import Process

from .client import Client
from .system import Builders, System, workers_of

# The last is its smallest: it has neither zstandard, which it would load unasked, nor PostgreSQL's driver.
POSTGRES, SQLITE, PLAIN = "PostgreSQL", "SQLite on tmpfs", "SQLite on tmpfs and no extras"
TMPFS = "/dev/shm"
OUTCOMES = {0: "passed", 2: "failed"}

# Collapsed requests would not be the same work. `logEnviron` only saves Buildbot some.
MASTER_CFG = """
from buildbot.plugins import schedulers, steps, util, worker

builders = {builders!r}

def factory(commands):
    shell = lambda number, command: steps.ShellCommand(name=f"step-{{number}}", command=command, logEnviron=False)
    return util.BuildFactory([shell(*numbered) for numbered in enumerate(commands, 1)])

BuildmasterConfig = {{
    "workers": [worker.Worker(name, {password!r}) for name in {workers!r}],
    "builders": [util.BuilderConfig(name=name, workernames=[on], factory=factory(run)) for name, on, run in builders],
    "schedulers": [schedulers.ForceScheduler(name="force", builderNames=[name for name, _, _ in builders])],
    "collapseRequests": False,
    "logCompressionMethod": {compression!r},
}}
"""


@dataclass
class Backlog:
    """Counts unfinished builds by the master's log file, since each request would cost the master 5 ms."""

    master_log: BinaryIO
    builds: int = 0
    partial_line: bytes = b""

    def is_empty(self) -> bool:
        lines, _, self.partial_line = (self.partial_line + self.master_log.read()).rpartition(b"\n")
        self.builds -= lines.count(b">: build finished")
        return self.builds <= 0


@dataclass(frozen=True)
class Buildbot:
    """A build is known by its request's id."""

    client: Client
    processes: Sequence[Process]
    builder_ids: dict[str, int]
    backlog: Backlog
    build_ids: dict[int, int] = field(default_factory=dict)
    log_poll: float = 0.1

    def trigger(self, builder: str) -> int:
        call = {"jsonrpc": "2.0", "id": 1, "method": "force", "params": {"builderid": self.builder_ids[builder]}}
        _, requests = self.client.json("forceschedulers/force", call)["result"]
        self.backlog.builds += 1
        return int(requests.popitem()[1])

    def outcome(self, build: int) -> str | None:
        found = self.find(build) if self.backlog.is_empty() else None
        return OUTCOMES.get(found["results"], f"result {found['results']}") if found and found["complete"] else None

    def log(self, build: int) -> bytes:
        if build not in self.build_ids and not self.find(build):
            return b""
        return self.client.fetch_if_there(f"builds/{self.build_ids[build]}/steps/step-1/logs/stdio/raw")

    def output(self, log: bytes) -> bytes:
        # The worker's own lines come before and after.
        return log.partition(b" using PTY: False\n")[2].partition(b"program finished with exit code")[0]

    def check_diagnosis(self, build: int, failed_tests: Sequence[str]) -> None:
        """It makes none."""

    def find(self, request: int) -> Any:
        for build in self.client.json(f"buildrequests/{request}/builds")["builds"]:
            self.build_ids[request] = build["buildid"]
            return build
        return None


@contextlib.contextmanager
def running(engine: str, folder: Path, builders: Builders) -> Iterator[System]:
    listed, workers = [(name, it.worker, it.steps) for name, it in builders.items()], workers_of(builders)
    venv, compression = ("buildbot-plain", "gz") if engine == PLAIN else ("buildbot-tuned", "zstd")
    master_cfg = MASTER_CFG.format(builders=listed, workers=workers, password=PASSWORD, compression=compression)
    with (
        database(engine) as url,
        buildbot_farm.running(folder, master_cfg, workers, Settings(TOOLS / venv, url)) as farm,
        farm.master_log.open("rb") as master_log,
    ):
        ids = {it["name"]: it["builderid"] for it in farm.get("builders")["builders"]}
        with contextlib.closing(Client(f"{farm.url}/api/v2", {})) as client:
            yield Buildbot(client, farm.processes, ids, Backlog(master_log))


@contextlib.contextmanager
def database(engine: str) -> Iterator[str]:
    if engine != POSTGRES:
        with tempfile.TemporaryDirectory(dir=TMPFS, prefix="buildbot-") as memory:
            yield f"sqlite:///{memory}/state.sqlite"
    else:
        # Its pool reopens connections under load, and over TCP each would pay for a SCRAM exchange.
        with tempfile.TemporaryDirectory(prefix="buildbot-") as sockets, servers.temporary_folder() as folder:
            url = postgres.start(folder, detach=False, durable=True, sockets=Path(sockets))["BUILDWRIGHT_TEST_POSTGRES"]
            yield url.replace("postgres://", "postgresql+psycopg2://")
