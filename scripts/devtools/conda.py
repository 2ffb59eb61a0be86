"""Installs a conda-forge package under target/tools, with the user's micromamba."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .common import ROOT, TOOLS, SetupError, run, say


def install(package: str, version: str, *companions: str) -> Path:
    """Returns the folder of its programs. A companion is another `name=version` that goes beside it."""
    prefix = TOOLS / f"{package}-{version}"
    # The programs hold absolute paths, so a checkout that has moved needs them afresh.
    stamp, made = prefix / "made-at", " ".join([str(prefix), *companions])
    if stamp.exists() and stamp.read_text() == made:
        return prefix / "bin"
    if not shutil.which("micromamba"):
        raise SetupError("micromamba is not on PATH")
    say(f"installing {package} {version} into {prefix.relative_to(ROOT)}")
    shutil.rmtree(prefix, ignore_errors=True)
    state = TOOLS / "mamba"
    private = {
        "MAMBA_ROOT_PREFIX": str(state),
        "CONDA_PKGS_DIRS": str(state / "pkgs"),
        "XDG_CACHE_HOME": str(state / "cache"),
        "HOME": str(state),
    }
    # Its own home keeps it from writing to the user's, whose mirrors and proxies must still apply.
    files = {"CONDARC": Path.home() / ".condarc", "MAMBARC": Path.home() / ".mambarc"}
    settings = {name: str(file) for name, file in files.items() if file.exists()}
    state.mkdir(parents=True, exist_ok=True)
    create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    run(*create, "--prefix", prefix, f"{package}={version}", *companions, env={**settings, **os.environ, **private})
    stamp.write_text(made)
    return prefix / "bin"


def program(package: str, version: str, name: str) -> Path:
    """A program that is a single file: the package's, or failing that the one on PATH."""
    try:
        return install(package, version) / name
    except SetupError as reason:
        if found := shutil.which(name):
            return Path(found)
        advice = f"put it (a single file; we test with {version}) or micromamba on PATH"
        raise SetupError(f"found no `{name}`: {advice}\n- {reason}") from reason
