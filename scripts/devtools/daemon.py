"""A server process that a later script can find and stop.

The server inherits a lock on its pid file. So the lock tells whether it still runs, and a pid that another
process has since been given is never signalled.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .common import SetupError, tail, wait_for


def start(folder: Path, name: str, command: Sequence[str | Path], ready: Callable[[], bool], **options: Any) -> None:
    log_file = folder / f"{name}.log"
    with (folder / f"{name}.pid").open("w") as pid_file, log_file.open("w") as log:
        fcntl.flock(pid_file, fcntl.LOCK_EX)
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[pid_file.fileno()], **options
        )
        pid_file.write(str(process.pid))

    def look() -> bool:
        if process.poll() is not None:
            raise SetupError(f"{name} ended as it started:\n{tail(log_file.read_text(errors='replace'))}")
        return ready()

    wait_for(f"{name} to start", look, 120)


def is_running(pid_file: Path) -> bool:
    with pid_file.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def stop_all(folder: Path) -> None:
    running = [pid_file for pid_file in folder.glob("*.pid") if is_running(pid_file)]
    for pid_file in running:
        # On SIGTERM, PostgreSQL would wait for its clients to leave.
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid_file.read_text()), signal.SIGINT)
    wait_for(f"the servers in {folder} to stop", lambda: not any(map(is_running, running)), 60)
