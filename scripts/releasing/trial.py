"""Shows that a worker's program works, by having it run a build for a coordinator."""

from __future__ import annotations

import contextlib
import json
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from devtools import http
from devtools.common import SetupError, free_port, wait_for
from rigs.farm import Farm, started, token_hash

PATIENCE = 180


@contextlib.contextmanager
def serving(program: Path, folder: Path, token: str) -> Iterator[Farm]:
    """Serves the folder's builders.yaml, in which `token` is an admin's."""
    address = f"127.0.0.1:{free_port()}"
    serve: list[str | Path] = [program, "serve", "--config", folder / "builders.yaml", "--listen", address]
    with started([*serve, "--data", folder / "buildwright-data"], folder / "coordinator.log", {}) as coordinator:
        farm = Farm(f"http://{address}", [coordinator], token)
        wait_for("the coordinator to start", farm.is_up, PATIENCE)
        yield farm


def finished(farm: Farm, build: int) -> Any:
    wait_for(f"build {build}", lambda: farm.get(f"builds/{build}")["state"] == "finished", PATIENCE)
    return farm.get(f"builds/{build}")


def download(farm: Farm, path: str) -> bytes:
    with http.WITHOUT_PROXY.open(f"{farm.url}/{path}") as answer:
        return bytes(answer.read())


def run_a_build(
    coordinator: Path, worker: Sequence[str | Path], folder: Path, system: tuple[str, str], variables: dict[str, str]
) -> None:
    """`system` is the `os` and the `arch` that the worker must report. The folder is made."""
    token = secrets.token_hex(16)
    entry = {"token_sha256": token_hash(token)}
    configuration = {
        "tokens": {"trial": {"role": "admin", **entry}},
        "workers": {"trial": entry},
        "builders": {"trial": {"checkout": False, "steps": {"run": "echo it works"}}},
    }
    folder.mkdir(parents=True)
    (folder / "builders.yaml").write_text(json.dumps(configuration))
    with serving(coordinator, folder, token) as farm:
        work = [*worker, "run", "--dir", folder / "worker", "--coordinator", farm.url, "--name", "trial"]
        with started(work, folder / "worker.log", variables | {"BUILDWRIGHT_WORKER_TOKEN": token}) as process:
            farm.processes.append(process)
            build = finished(farm, farm.post("builds", {"builder": "trial"})["id"])
            if build["outcome"] != "passed":
                raise SetupError(f"{worker[-1]} did not pass its build: {build}")
            log = download(farm, f"api/v1/builds/{build['id']}/steps/{build['steps'][-1]['number']}/log")
            facts = farm.get("workers")["workers"][0]["facts"]
    if log.strip() != b"it works" or (facts["os"], facts["arch"]) != system:
        raise SetupError(f"{worker[-1]} printed {log!r} on {facts['os']} {facts['arch']}")
