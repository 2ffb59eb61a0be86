"""A real coordinator, real workers and a repository, for builds that only pretend to work."""

from __future__ import annotations

import argparse
import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from devtools import http
from devtools.common import TARGET, SetupError, free_port, wait_for
from rigs.farm import started, token_hash
from rigs.repository import git


def add_binary_option(parser: argparse.ArgumentParser) -> None:
    default = TARGET / "debug/buildwright"
    parser.add_argument("binary", nargs="?", type=Path, default=default, help="by default target/debug/buildwright")


class Stage:
    """A worker's token is its name, and the admin's is `admin`."""

    def __init__(self, binary: Path, folder: Path, stack: contextlib.ExitStack) -> None:
        if not binary.is_file():
            raise SetupError(f"there is no program at {binary}; `cargo build` makes one")
        # A copy, so that a build in this checkout does not replace it during the run.
        self.binary = Path(shutil.copy(binary, folder))
        self.folder, self.stack, self.tree = folder, stack, folder / "tree"
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}/"
        self.tree.mkdir()
        git(self.tree, "init", "--initial-branch=main")
        git(self.tree, "init", "--bare", "--initial-branch=main", str(folder / "llvm.git"))

    def commit(self, subject: str, files: Mapping[str, str], author: str = "Rig") -> str:
        for name, text in files.items():
            (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            (self.tree / name).write_text(text)
        git(self.tree, "add", "--all")
        git(self.tree, "commit", "--allow-empty", "--message", subject, "--author", f"{author} <rig@example.invalid>")
        return git(self.tree, "rev-parse", "HEAD")

    def push(self) -> None:
        """Returns once its builds are queued."""
        git(self.tree, "push", str(self.folder / "llvm.git"), "main")
        head = git(self.tree, "rev-parse", "HEAD")
        wait_for("a push to be seen", lambda: self.get(f"builds?commit={head}")["builds"], 120)

    def serve(self, workers: Mapping[str, Mapping[str, object]], builders: object) -> None:
        config = {
            "tokens": {"admin": {"role": "admin", "token_sha256": token_hash("admin")}},
            "repositories": {"llvm": {"url": str(self.folder / "llvm.git"), "poll": "500ms"}},
            "workers": {name: {"token_sha256": token_hash(name), **entry} for name, entry in workers.items()},
            "builders": builders,
        }
        (self.folder / "builders.yaml").write_text(json.dumps(config))
        paths: list[str | Path] = ["--config", self.folder / "builders.yaml", "--data", self.folder / "data"]
        command: list[str | Path] = [self.binary, "serve", "--listen", self.address, *paths]
        coordinator = self.stack.enter_context(started(command, self.folder / "coordinator.log", {}))

        def is_up() -> bool:
            coordinator.must_be_running()
            return http.answers(f"{self.url}healthz")

        wait_for("the coordinator to start", is_up, 60)

    def start_worker(self, name: str, variables: Mapping[str, str]) -> None:
        command: list[str | Path] = [self.binary, "worker", "run", "--coordinator", self.url, "--name", name]
        command += ["--dir", self.folder / name]
        environment = {"BUILDWRIGHT_WORKER_TOKEN": name, **variables}
        self.stack.enter_context(started(command, self.folder / f"{name}.log", environment))

    def get(self, route: str) -> Any:
        return http.call(f"{self.url}api/v1/{route}")

    def post(self, route: str, body: object) -> Any:
        return http.call(f"{self.url}api/v1/{route}", body, "Bearer admin")

    def finished(self, build: int) -> Any:
        wait_for(f"build {build}", lambda: self.get(f"builds/{build}")["state"] == "finished", 3600)
        return self.get(f"builds/{build}")


@contextlib.contextmanager
def staged(binary: Path) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="bw-") as folder, contextlib.ExitStack() as stack:
        yield Stage(binary, Path(folder), stack)
