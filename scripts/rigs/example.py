"""Serves a copy of a cluster's example. Only its addresses change, and a token is added for the rig."""

from __future__ import annotations

import contextlib
import os
import secrets
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devtools.common import ROOT, TARGET, SetupError, free_port, run, wait_for

from .farm import Farm, copy_program, started, token_hash
from .repository import git

PATIENCE = 120
#: The project's one test. It notes what it was given, and waits until the rig lets it pass.
TEST = """#!/bin/sh
echo "${{CUDA_VISIBLE_DEVICES-}}" >{folder}/devices-$BUILDWRIGHT_BUILD_ID
echo "${{COORDINATORS_SECRET-}}" >{folder}/leak-$BUILDWRIGHT_BUILD_ID
echo $$ >{folder}/pid-$BUILDWRIGHT_BUILD_ID
until [ -e {folder}/pass-$BUILDWRIGHT_BUILD_ID ]; do sleep 0.1; done
"""

#: What is checked, what was seen, and what is right.
Check = tuple[str, object, object]


@dataclass(frozen=True)
class Example:
    folder: Path
    farm: Farm

    def build(self, build: int) -> Any:
        return self.farm.get(f"builds/{build}")

    def pushed(self) -> int:
        """The build that the first poll queues."""
        return int(wait_for("the first build", lambda: self.farm.get("builds")["builds"], PATIENCE)[-1]["id"])

    def start(self) -> int:
        return int(self.farm.post("builds", {"builder": self.build(self.pushed())["builder"]})["id"])

    def noted(self, what: str, build: int) -> str:
        """Waits for the build's test to start."""
        pid = self.folder / f"notes/pid-{build}"
        wait_for(f"the test of build {build}", lambda: pid.exists() and pid.read_text(), PATIENCE)
        return (self.folder / f"notes/{what}-{build}").read_text().strip()

    def outcome(self, build: int) -> str:
        return str(wait_for(f"build {build} to end", lambda: self.build(build)["outcome"], PATIENCE))

    def release(self, build: int) -> str:
        (self.folder / f"notes/pass-{build}").touch()
        return self.outcome(build)

    def cancel(self, build: int) -> str:
        self.farm.post(f"builds/{build}/cancel", {})
        return self.outcome(build)

    def says(self, build: int, words: str) -> bool:
        """Whether `waiting_for` comes to have these words."""
        return eventually(lambda: words in (self.build(build)["waiting_for"] or ""))

    def reconfigure(self, old: str, new: str) -> None:
        replace(self.folder / "example/builders.yaml", old, new)
        self.farm.post("reload", {})

    def tokens(self) -> list[str]:
        """Of the workers that have run so far."""
        return (self.folder / "notes/tokens").read_text().split()

    def tokens_in(self, text: str) -> int:
        return sum(token in text for token in self.tokens())

    def command_lines(self) -> str:
        """Of every process that runs now, and of each past call of the cluster's client."""
        lines = [(self.folder / "notes/calls").read_text()]
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                lines.append(file.read_text(errors="replace"))
        return "\n".join(lines)


def eventually(look: Callable[[], object]) -> bool:
    with contextlib.suppress(SetupError):
        return bool(wait_for("it", look, PATIENCE))
    return False


def replace(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    if old not in text:
        raise SetupError(f"{file} has no `{old}`")
    file.write_text(text.replace(old, new))


def write_script(file: Path, text: str) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)


def empty_folder(name: str) -> Path:
    folder = TARGET / "rigs" / name
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "notes").mkdir(parents=True)
    return folder


def offer_client(folder: Path, name: str, command: Iterable[str | Path]) -> None:
    """Puts `command` on the coordinator's PATH as `name`, and notes the arguments of each call."""
    calls, words = shlex.quote(str(folder / "notes/calls")), shlex.join(map(str, command))
    write_script(folder / "bin" / name, f'#!/bin/sh\necho "$@" >>{calls}\nexec {words} "$@"\n')


def offer_worker(folder: Path, program: Path) -> None:
    paths = (folder / "notes/tokens", folder / "workers.log", program)
    tokens, log, buildwright = (shlex.quote(str(path)) for path in paths)
    script = f'#!/bin/sh\necho "$BUILDWRIGHT_WORKER_TOKEN" >>{tokens}\nexec {buildwright} worker "$@" 2>>{log}\n'
    write_script(folder / "bin/buildwright-worker", script)


def make_project(folder: Path) -> Path:
    project = folder / "project"
    run("git", "init", "--initial-branch=main", project)
    write_script(project / "ci/test", TEST.format(folder=shlex.quote(str(folder / "notes"))))
    git(project, "add", ".")
    git(project, "commit", "--message=Start")
    return project


def search_path(folder: Path) -> str:
    return os.pathsep.join([str(folder / "bin"), os.environ["PATH"]])


@contextlib.contextmanager
def served(folder: Path, binary: Path | None) -> Iterator[Example]:
    """The example that has the folder's name."""
    program, address, token = copy_program(binary, folder), f"127.0.0.1:{free_port()}", secrets.token_hex(16)
    offer_worker(folder, program)
    config = shutil.copytree(ROOT / "examples" / folder.name, folder / "example") / "builders.yaml"
    replace(config, "https://ci.example.org", f"http://{address}")
    replace(config, "https://git.example.org/project.git", str(make_project(folder)))
    with config.open("a") as file:
        file.write(f"tokens:\n  rig: {{role: admin, token_sha256: {token_hash(token)}}}\n")

    serve: list[str | Path] = [program, "serve", "--config", config, "--data", folder / "data", "--listen", address]
    variables = {"PATH": search_path(folder), "COORDINATORS_SECRET": "leaked"}
    with started(serve, folder / "coordinator.log", variables) as coordinator:
        farm = Farm(f"http://{address}", [coordinator], token)
        wait_for("the coordinator to start", farm.is_up, PATIENCE)
        yield Example(folder, farm)


def report(folder: Path, checks: Iterable[Check]) -> None:
    """Ends at the first that fails, as each leaves the cluster ready for the next."""
    for what, seen, right in checks:
        if seen != right:
            raise SetupError(f"{what}: expected {right!r} but saw {seen!r}; the logs are in {folder}")
        print(f"{what}: ok", flush=True)
