"""Folders, commands and waiting."""

from __future__ import annotations

import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target"
TOOLS = TARGET / "tools"

T = TypeVar("T")


class SetupError(Exception):
    """Ends the script with this sentence, and no traceback."""


def say(message: str) -> None:
    print(f"{sys.argv[0]}: {message}", file=sys.stderr, flush=True)


def tail(text: str) -> str:
    return "\n".join(text.splitlines()[-20:])


def run(*command: str | Path, **options: Any) -> str:
    """Returns what the command printed on stdout."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, check=False, capture_output=True, text=True, errors="replace", **options)
    except OSError as error:
        raise SetupError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise SetupError(f"`{shlex.join(words)}` failed:\n{tail(done.stdout + done.stderr)}")
    return str(done.stdout)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_for(what: str, look: Callable[[], T | None], seconds: float) -> T:
    """Asks `look` until it answers, less often as time passes."""
    start = time.monotonic()
    while not (found := look()):
        waited = time.monotonic() - start
        if waited > seconds:
            raise SetupError(f"waited {seconds:.0f} s in vain for {what}")
        time.sleep(min(0.02 + waited / 200, 0.5))
    return found
