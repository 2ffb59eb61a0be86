"""Buildwright as it comes: SQLite in its data folder, with every sync."""

from __future__ import annotations

import contextlib
import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from devtools.common import SetupError, free_port, wait_for
from rigs.farm import Farm, Process, started, token_hash

from .client import Client
from .system import POLL, Builders, System, workers_of


@dataclass(frozen=True)
class Buildwright:
    client: Client
    processes: Sequence[Process]
    log_poll: float = POLL

    def trigger(self, builder: str) -> int:
        return int(self.client.json("builds", {"builder": builder})["id"])

    def outcome(self, build: int) -> str | None:
        outcome: str | None = self.client.json(f"builds/{build}")["outcome"]
        return outcome

    def log(self, build: int) -> bytes:
        return self.client.fetch_if_there(f"builds/{build}/steps/1/log")

    def output(self, log: bytes) -> bytes:
        return log

    def check_diagnosis(self, build: int, failed_tests: Sequence[str]) -> None:
        found = {failure["subject"] for failure in self.client.json(f"builds/{build}")["failures"]}
        if wrong := found ^ set(failed_tests):
            raise SetupError(f"the diagnosis and the log differ in {len(wrong)} tests, such as {wrong.pop()}")


@contextlib.contextmanager
def running(programs: Path, folder: Path, builders: Builders) -> Iterator[System]:
    address = f"127.0.0.1:{free_port()}"
    tokens = {name: secrets.token_hex(16) for name in ["bench", *workers_of(builders)]}
    config = folder / "builders.yaml"
    config.write_text(json.dumps(configuration(builders, tokens)))
    farm = Farm(f"http://{address}", [])

    with contextlib.ExitStack() as stack:
        serve: list[str | Path] = [programs / "buildwright", "serve", "--config", config, "--listen", address]
        serve += ["--data", folder / "coordinator"]
        farm.processes.append(stack.enter_context(started(serve, folder / "coordinator.log", {})))
        wait_for("the coordinator to start", farm.is_up, 60)
        for name in workers_of(builders):
            token_file = folder / f"{name}.token"
            token_file.write_text(tokens[name])
            work: list[str | Path] = [programs / "buildwright-worker", "run", "--dir", folder / name]
            work += ["--coordinator", farm.url, "--name", name, "--token-file", token_file]
            farm.processes.append(stack.enter_context(started(work, folder / f"{name}.log", {})))
        wait_for("the workers", lambda: all(it["state"] == "online" for it in farm.get("workers")["workers"]), 120)
        client = Client(f"{farm.url}/api/v1", {"Authorization": f"Bearer {tokens['bench']}"})
        yield Buildwright(stack.enter_context(contextlib.closing(client)), farm.processes)


def configuration(builders: Builders, tokens: dict[str, str]) -> dict[str, object]:
    hashed = {name: {"token_sha256": token_hash(token)} for name, token in tokens.items()}
    return {
        "tokens": {"bench": hashed["bench"] | {"role": "operator"}},
        "workers": {name: hashed[name] for name in workers_of(builders)},
        "builders": {
            name: {"checkout": False, "needs": {"worker": it.worker}, "steps": [{"run": step} for step in it.steps]}
            for name, it in builders.items()
        },
    }
