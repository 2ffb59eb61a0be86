"""What cargo and git say of the checkout."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from devtools.common import ROOT, SetupError, run

PROGRAMS = ("buildwright", "buildwright-worker")
STORED = ROOT / "tests" / "stored"


def packages(checkout: Path) -> list[Any]:
    return list(json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1", cwd=checkout))["packages"])


def version_of(program: Path) -> str:
    return run(program, "--version").split()[-1]


def last_commit(field: str) -> str:
    """`field` is one of git's, such as `%H`."""
    return run("git", "log", "-1", "--no-show-signature", f"--format={field}", cwd=ROOT).strip()


def cargo(*arguments: str | Path, cwd: Path, **variables: str) -> None:
    """With its progress on the terminal."""
    if subprocess.run(["cargo", *arguments], check=False, cwd=cwd, env=os.environ | variables).returncode != 0:
        raise SetupError(f"`cargo {arguments[0]}` failed")
