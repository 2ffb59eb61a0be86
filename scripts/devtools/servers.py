"""Throwaway PostgreSQL, Gitea and MinIO servers on free loopback ports, installed under target/ if need be.

eval "$(scripts/servers start)"     start them, or find them running, and set the variables that tests read
scripts/servers stop                stop those, and delete their data
scripts/servers run -- COMMAND...   run a command with servers of its own
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import daemon, gitea, minio, postgres
from .common import TARGET, SetupError

FOLDERS = TARGET / "servers"
KEPT = FOLDERS / "kept"


def start_all(folder: Path, detach: bool) -> dict[str, str]:
    return postgres.start(folder, detach) | gitea.start(folder, detach) | minio.start(folder, detach)


def stop(folder: Path) -> None:
    daemon.stop_all(folder)
    for link in filter(Path.is_symlink, folder.glob("*")):
        shutil.rmtree(link.resolve(), ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    """The servers that are started in it stop at the end."""
    FOLDERS.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=FOLDERS))
    try:
        yield folder
    finally:
        stop(folder)


def keep() -> str:
    """Returns the shell's lines that export their variables."""
    exports = KEPT / "exports"
    if not (exports.exists() and all(map(daemon.is_running, KEPT.glob("*.pid")))):
        stop(KEPT)
        KEPT.mkdir(parents=True, mode=0o700)
        try:
            variables = start_all(KEPT, detach=True)
        except BaseException:
            stop(KEPT)
            raise
        exports.write_text("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()))
    return exports.read_text()


def run_with_servers(command: list[str]) -> int:
    with temporary_folder() as folder:
        variables = start_all(folder, detach=False)
        try:
            return subprocess.run(command, check=False, env=os.environ | variables).returncode
        except OSError as error:
            raise SetupError(f"cannot run {command[0]}: {error.strerror}") from error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("start")
    actions.add_parser("stop")
    actions.add_parser("run").add_argument("command", nargs="+")
    arguments = parser.parse_args()
    if arguments.action == "run":
        return run_with_servers(arguments.command)
    if arguments.action == "start":
        print(keep())
    else:
        stop(KEPT)
    return 0
