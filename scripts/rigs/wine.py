"""Runs the builders of wine.yaml on the Windows worker, under Wine, and checks what they report."""

from __future__ import annotations

import argparse
import json
import secrets
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devtools import cross, http, toolchains, wine
from devtools.common import TARGET, SetupError, free_port, run, say, wait_for

from .example import Check
from .farm import WORKER, Farm, add_binary_option, copy_program, started, token_hash
from .repository import git

HERE = Path(__file__).parent
FOLDER = TARGET / "rigs" / "wine"
# It has no `%`, because Wine 8, unlike Windows, expands a variable's value again.
WORKER_DIR = r"C:\work & play"
PATIENCE = 120


@dataclass(frozen=True)
class Rig:
    farm: Farm
    # Each `witness hold` connects to this.
    listener: socket.socket

    def start(self, builder: str) -> int:
        return int(self.farm.post("builds", {"builder": builder})["id"])

    def finished(self, build: int) -> Any:
        wait_for(f"build {build}", lambda: self.farm.get(f"builds/{build}")["state"] == "finished", PATIENCE)
        return self.farm.get(f"builds/{build}")

    def log(self, build: Any, name: str) -> str:
        """With a space between its lines."""
        number = next((step["number"] for step in build["steps"] if step["name"] == name), None)
        if number is None:
            return "(it did not run)"
        with http.WITHOUT_PROXY.open(f"{self.farm.url}/api/v1/builds/{build['id']}/steps/{number}/log") as answer:
            return " ".join(answer.read().decode(errors="replace").splitlines())

    def child(self) -> socket.socket:
        try:
            return self.listener.accept()[0]
        except TimeoutError as error:
            raise SetupError("the step's child never started") from error


def quoting(rig: Rig) -> list[Check]:
    build, workspace = rig.finished(rig.start("quoting")), rf"{WORKER_DIR}\quoting"
    logs = {
        "string": '[a b][c&d][e&f][say "hi"][100%][plain][]',
        "list": r'[a b][c&d][say "hi"][100%][%WORD%][C:\end\][][é€]',
        "variable": '[a&b "c" 100%]',
        "paths": rf"[{workspace}][-DX={workspace}\build\a b][{workspace}\build\c]",
        "folder": rf"[{workspace}\sub folder]",
        "lines": "[seen][continued] [1] [2]",
    }
    return [("outcome", build["outcome"], "passed"), *((name, rig.log(build, name), logs[name]) for name in logs)]


def facts(rig: Rig) -> list[Check]:
    found = wait_for("the worker's facts", lambda: rig.farm.get("workers")["workers"][0]["facts"], PATIENCE)
    return [("os", found["os"], "windows"), *((name, found[name] > 0, True) for name in ("memory", "disk"))]


def exports(rig: Rig) -> list[Check]:
    build = rig.finished(rig.start("exports"))
    return [
        ("inherited", rig.log(build, "inherited"), r"[C:\Program Files (x86)\a&b;C:\dir\][check-a check-b]"),
        ("substituted", rig.log(build, "substituted"), rf"[check-a check-b][{WORKER_DIR}\exports]"),
    ]


def statuses(rig: Rig) -> list[Check]:
    build = rig.finished(rig.start("statuses"))
    codes = {"program": 3, "shell": 300, "unknown": 9009, "crash": -1073741819, "lines": 7}
    return [
        ("outcome", build["outcome"], "failed"),
        ("exit codes", {step["name"]: step["exit_code"] for step in build["steps"]}, codes),
        ("output up to the failing line", [rig.log(build, "crash"), rig.log(build, "lines")], ["", "before"]),
    ]


def artifacts(rig: Rig) -> list[Check]:
    made = rig.finished(rig.start("make"))
    used = rig.finished(rig.start("use"))
    return [
        ("outcomes", [made["outcome"], used["outcome"]], ["passed", "passed"]),
        ("file", rig.log(used, "run"), "made"),
    ]


def fate(child: socket.socket) -> str:
    with child:
        child.settimeout(10)
        try:
            child.recv(1)
        except TimeoutError:
            return "alive"
        except ConnectionResetError:
            pass
    return "dead"


def leftover(rig: Rig) -> list[Check]:
    build, child = rig.start("leftover"), rig.child()
    return [("outcome", rig.finished(build)["outcome"], "passed"), ("child", fate(child), "dead")]


def timeout(rig: Rig) -> list[Check]:
    build, child = rig.start("timeout"), rig.child()
    kinds = [failure["kind"] for failure in rig.finished(build)["failures"]]
    return [("failure", kinds, ["timeout"]), ("child", fate(child), "dead")]


def cancel(rig: Rig) -> list[Check]:
    build, child = rig.start("endless"), rig.child()
    rig.farm.post(f"builds/{build}/cancel", {})
    return [("outcome", rig.finished(build)["outcome"], "cancelled"), ("child", fate(child), "dead")]


def killed_worker(rig: Rig) -> list[Check]:
    rig.start("endless")
    child = rig.child()
    rig.farm.processes[-1].handle.kill()
    return [("child", fate(child), "dead")]


def check_all(rig: Rig) -> None:
    wrong = 0
    for scenario in (quoting, facts, exports, statuses, artifacts, leftover, timeout, cancel, killed_worker):
        for what, seen, right in scenario(rig):
            verdict = "ok" if seen == right else f"WRONG\n    expected {right!r}\n    but saw  {seen!r}"
            print(f"{scenario.__name__}: {what}: {verdict}", flush=True)
            wrong += seen != right
    if wrong:
        raise SetupError(f"{wrong} of the checks failed; the logs are in {FOLDER}")


def write_configuration(token: str) -> Path:
    """One token serves the worker and the operator."""
    repository, file = FOLDER / "repository", FOLDER / "builders.yaml"
    for stale in (repository, FOLDER / "coordinator"):
        shutil.rmtree(stale, ignore_errors=True)
    run("git", "init", "--initial-branch=main", repository)
    git(repository, "commit", "--allow-empty", "--message=Start")
    entry = {"token_sha256": token_hash(token)}
    configuration = {
        "include": str(HERE / "wine.yaml"),
        "repositories": {"empty": {"url": str(repository)}},
        "workers": {WORKER: entry},
        "tokens": {"rig": {"role": "operator", **entry}},
    }
    file.write_text(json.dumps(configuration, indent=2))
    return file


def furnish(drive_c: Path) -> None:
    shutil.rmtree(drive_c / WORKER_DIR.removeprefix("C:\\"), ignore_errors=True)
    tools = drive_c / "rig tools"
    tools.mkdir(exist_ok=True)
    run(toolchains.windows().cc, "-municode", HERE / "witness.c", "-lws2_32", "-o", tools / "witness.exe")


def rig(options: argparse.Namespace) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    program, worker = copy_program(options.binary, FOLDER), cross.build_for_windows(release=False)
    address, token = f"127.0.0.1:{free_port()}", secrets.token_hex(16)
    farm = Farm(f"http://{address}", [], token)
    serve: list[str | Path] = [program, "serve", "--config", write_configuration(token), "--listen", address]
    serve += ["--data", FOLDER / "coordinator"]

    say("starting Wine")
    with (
        wine.booted(FOLDER / "prefix") as windows,
        socket.create_server(("127.0.0.1", 0)) as listener,
        started(serve, FOLDER / "coordinator.log", {}) as coordinator,
    ):
        furnish(windows.drive_c)
        listener.settimeout(PATIENCE)
        farm.processes.append(coordinator)
        wait_for("the coordinator to start", farm.is_up, PATIENCE)
        work: list[str | Path] = [windows.loader, worker, "run", "--dir", WORKER_DIR]
        work += ["--coordinator", farm.url, "--name", WORKER]
        variables = {"BUILDWRIGHT_WORKER_TOKEN": token, "RIG_PORT": str(listener.getsockname()[1])}
        with started(work, FOLDER / "worker.log", windows.variables | variables) as process:
            farm.processes.append(process)
            check_all(Rig(farm, listener))


def add_options(parser: argparse.ArgumentParser) -> None:
    add_binary_option(parser)
    parser.set_defaults(rig=rig)
