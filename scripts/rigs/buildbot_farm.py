"""A real Buildbot master and workers, on loopback."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devtools import http
from devtools.common import TOOLS, free_port, run, wait_for

from .farm import Process, started

PASSWORD = "password"

# Follows the caller's text, so that nothing in that can listen beyond loopback or report usage.
CONFINEMENT = """
BuildmasterConfig["buildbotNetUsageData"] = None
BuildmasterConfig["buildbotURL"] = "http://127.0.0.1:{web_port}/"
BuildmasterConfig["protocols"] = {{"pb": {{"port": "tcp:{worker_port}:interface=127.0.0.1"}}}}
BuildmasterConfig["www"] = {{"port": "tcp:{web_port}:interface=127.0.0.1", **{www!r}}}
BuildmasterConfig["db"] = {{"db_url": {database!r}}}
"""

# Follows the first worker's buildbot.tac.
OTHER_WORKERS = """
for name, folder in {folders!r}.items():
    os.mkdir(folder)
    Worker(buildmaster_host, port, name, passwd, folder, keepalive).setServiceParent(application)
"""


@dataclass(frozen=True)
class Settings:
    # It has requirements/buildbot.txt.
    venv: Path = TOOLS / "venv"
    database: str = "sqlite:///state.sqlite"
    change_hook: bool = False


@dataclass(frozen=True)
class Buildbot:
    url: str
    # The master, and then the one that all workers share.
    processes: list[Process]
    master_log: Path

    def get(self, path: str) -> Any:
        for process in self.processes:
            process.must_be_running()
        return http.call(f"{self.url}/api/v2/{path}")

    def act(self, path: str, method: str, **params: object) -> Any:
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.call(f"{self.url}/api/v2/{path}", call)["result"]

    def connected(self) -> int:
        return sum(bool(worker["connected_to"]) for worker in self.get("workers")["workers"])


@contextlib.contextmanager
def running(folder: Path, master_cfg: str, workers: Sequence[str], settings: Settings) -> Iterator[Buildbot]:
    """`master_cfg` defines `BuildmasterConfig`, in which `workers` have PASSWORD. `folder` is emptied first."""
    shutil.rmtree(folder, ignore_errors=True)
    master_dir = folder / "master"
    master_dir.mkdir(parents=True)
    web_port, worker_port = free_port(), free_port()
    programs, database = settings.venv / "bin", settings.database
    # The log is read while it grows, so it must not be rotated.
    run(programs / "buildbot", "create-master", "--db", database, "--log-size", str(10**10), master_dir)
    www = {"change_hook_dialects": {"base": True}} if settings.change_hook else {}
    confinement = CONFINEMENT.format(web_port=web_port, worker_port=worker_port, database=database, www=www)
    (master_dir / "master.cfg").write_text(master_cfg + confinement)

    log = master_dir / "twistd.log"
    buildbot = Buildbot(f"http://127.0.0.1:{web_port}", [], log)
    with contextlib.ExitStack() as stack:

        def start(program: str, name: str) -> None:
            process = started([programs / program, "start", "--nodaemon", folder / name], folder / f"{name}.log", {})
            buildbot.processes.append(stack.enter_context(process))

        # By its log, because a request that comes while it starts can make the start fail.
        def is_up() -> bool:
            buildbot.processes[0].must_be_running()
            return log.exists() and "BuildMaster is running" in log.read_text()

        start("buildbot", "master")
        wait_for(f"Buildbot to start (see {log})", is_up, 180)
        first, *others = workers
        run(programs / "buildbot-worker", "create-worker", folder / first, f"127.0.0.1:{worker_port}", first, PASSWORD)
        with (folder / first / "buildbot.tac").open("a") as tac:
            tac.write(OTHER_WORKERS.format(folders={name: str(folder / name) for name in others}))
        start("buildbot-worker", first)
        wait_for("Buildbot's workers", lambda: buildbot.connected() == len(workers), 120)
        yield buildbot
