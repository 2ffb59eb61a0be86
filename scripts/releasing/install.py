"""Installs both programs from the last commit, as users will, and tries them outside the checkout."""

from __future__ import annotations

import argparse
import json
import platform
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from devtools import cross
from devtools.common import ROOT, TARGET, SetupError, run, say

from . import trial
from .workspace import PROGRAMS, cargo, last_commit, packages

# Shared by all installs, so that dependencies compile once.
BUILD = TARGET / "check-install"
IN_EVERY_PACKAGE = ("LICENSE", "README.md")
# One for each program.
PAGES_THAT_INSTALL = ("README.md", "docs/workers.md")


def install(into: Path, *arguments: str | Path, cwd: Path | None = None) -> None:
    quick = ["--debug", "--config=profile.dev.debug=false", *cross.unoptimised(), f"--target-dir={BUILD}"]
    cargo("install", "--root", into, *quick, *arguments, cwd=cwd or into.parent, CARGO_INCREMENTAL="0")


def documented_arguments(page: Path) -> list[str]:
    """Those of its `cargo install` line."""
    lines = re.findall(r"^cargo install (.*)", page.read_text(), re.MULTILINE)
    if len(lines) != 1:
        raise SetupError(f"{page.name} should have one `cargo install` line, and has {len(lines)}")
    return shlex.split(lines[0], comments=True)


def from_checkout(into: Path) -> None:
    with tempfile.TemporaryDirectory(dir=into.parent) as clone:
        run("git", "clone", "--quiet", ROOT, clone)
        for page in PAGES_THAT_INSTALL:
            install(into, *documented_arguments(Path(clone, page)), cwd=Path(clone))


def unpack_packages(into: Path) -> dict[str, Path]:
    """Returns each package's folder."""
    clone = into / "clone"
    run("git", "clone", "--quiet", ROOT, clone)
    cargo("package", "--workspace", "--locked", "--no-verify", "--target-dir", clone / "target", cwd=clone)
    published = {it["name"]: f"{it['name']}-{it['version']}" for it in packages(clone) if it["publish"] != []}
    for folder in published.values():
        # A package's files are all dated 2006, so cargo would take an earlier check's output for fresh.
        run("tar", "--extract", "--touch", "--file", clone / f"target/package/{folder}.crate", cwd=into)
        if missing := [name for name in IN_EVERY_PACKAGE if not (into / folder / name).is_file()]:
            raise SetupError(f"{folder} has no {' and no '.join(missing)}")
    shutil.rmtree(clone)
    return {name: into / folder for name, folder in published.items()}


def from_packages(into: Path) -> None:
    with tempfile.TemporaryDirectory(dir=into.parent) as sources:
        folders = unpack_packages(Path(sources))
        # In place of the registry, which does not have this version yet.
        patches = Path(sources, "patches.toml")
        lines = (f"patch.crates-io.{name}.path = {json.dumps(str(path))}\n" for name, path in folders.items())
        patches.write_text("".join(line for line in lines if ".buildwright.path" not in line))
        for program in PROGRAMS:
            # This changes only our own packages' entries in the lock file.
            cargo("update", "--workspace", "--quiet", "--config", patches, cwd=folders[program])
            install(into, "--locked", "--config", patches, "--path", folders[program])


def from_git(into: Path) -> None:
    install(into, "--locked", "--git", ROOT.as_uri(), "--rev", last_commit("%H"), *PROGRAMS)


def try_out(installed: Path) -> None:
    program, worker = (installed / "bin" / name for name in PROGRAMS)
    comments = run(program, "demo", "--exit", "--listen", "127.0.0.1:0", cwd=installed)
    if "This change broke `ppc64le-multistage`" not in comments:
        raise SetupError(f"the demo found no culprit:\n{comments}")
    trial.run_a_build(program, [worker], installed / "trial", ("linux", platform.machine()), {})
    with trial.serving(program, installed / "trial", "") as farm:
        for page in ("builds/1", "assets/style.css", "assets/script.js", "assets/icon.svg"):
            if not trial.download(farm, page):
                raise SetupError(f"/{page} is empty")


WAYS = {"checkout": from_checkout, "packages": from_packages, "git": from_git}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/check-install", description=__doc__)
    parser.add_argument("--from", dest="way", choices=WAYS, help="check only this way (default: all)")
    chosen = parser.parse_args().way
    for way in [chosen] if chosen else WAYS:
        with tempfile.TemporaryDirectory(prefix="buildwright-install-") as outside:
            installed = Path(outside, "installed")
            WAYS[way](installed)
            try_out(installed)
        say(f"from {way}: the demo works, the dashboard is served, and the worker ran a build")
