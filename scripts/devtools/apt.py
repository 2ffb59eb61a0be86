"""Downloads from the machine's own Debian sources without root, by giving apt private lists."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .common import ROOT, TOOLS, SetupError, run, say

SYSTEM = Path("/etc/apt")
STATE = TOOLS / "apt"


@dataclass(frozen=True)
class Unpacked:
    """Debian packages that are used where they were unpacked."""

    root: Path

    def find(self, path: str) -> Path:
        """What the machine already had was not unpacked."""
        return self.root / path if (self.root / path).exists() else Path("/", path)

    def launcher(self, name: str, program: str, *arguments: str | Path) -> Path:
        """Writes a script that runs `program` with the libraries that came with it."""
        libraries = os.pathsep.join(map(str, self.root.glob("usr/lib/*-linux-gnu")))
        command = shlex.join(map(str, [self.find(program), *arguments]))
        script = self.root / name
        script.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={shlex.quote(libraries)} exec {command} "$@"\n')
        script.chmod(0o755)
        return script


def unpacked(name: str, package: str, *companions: str) -> Unpacked:
    root = TOOLS / name
    stamp, packages = root / "packages", ", ".join([package, *companions])
    if not (stamp.exists() and stamp.read_text() == packages):
        say(f"unpacking {packages} into {root.relative_to(ROOT)}")
        shutil.rmtree(root, ignore_errors=True)
        unpack(package, root, *companions)
        stamp.write_text(packages)
    return Unpacked(root)


def download_source(package: str, into: Path) -> Path:
    """Returns upstream's own archive, which has none of Debian's patches."""
    apt_get = updated("deb-src")
    into.mkdir(parents=True, exist_ok=True)
    run(*apt_get, "source", "--download-only", package, cwd=into)
    for archive in into.glob(f"{package}_*.orig.tar.*"):
        if archive.suffix != ".asc":
            return archive
    raise SetupError(f"the source package {package} has no upstream archive")


def unpack(package: str, into: Path, *companions: str) -> None:
    """Unpacks a package and its companions, and those that they need and the machine lacks."""
    apt_get = updated("deb")
    simulated = run(*apt_get, "install", "--simulate", "--no-install-recommends", package, *companions)
    missing = re.findall(r"^Inst (\S+)", simulated, re.MULTILINE)
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=STATE) as downloads:
        run(*apt_get, "download", *{package, *companions, *missing}, cwd=downloads)
        for archive in Path(downloads).glob("*.deb"):
            run("dpkg", "--extract", archive, into)


def updated(kind: str) -> list[str]:
    """The apt-get command for fresh lists of `deb` or `deb-src` packages."""
    if not shutil.which("apt-get"):
        raise SetupError("apt-get is not on PATH")
    state = STATE / kind
    shutil.rmtree(state / "sources", ignore_errors=True)
    for folder in ("sources", "lists/partial", "cache/archives/partial"):
        (state / folder).mkdir(parents=True, exist_ok=True)
    for file in [*SYSTEM.glob("sources.list"), *SYSTEM.glob("sources.list.d/*")]:
        text = file.read_text()
        # Other vendors' repositories have nothing that we need.
        if re.search(r"debian|ubuntu", text):
            text = re.sub(r"^Types:.*$", f"Types: {kind}", text, flags=re.MULTILINE)
            text = re.sub(r"^deb(-src)?(?=\s)", kind, text, flags=re.MULTILINE)
            (state / "sources" / file.name).write_text(text)
    options = {
        "Dir::Etc::SourceList": "/dev/null",
        "Dir::Etc::SourceParts": state / "sources",
        "Dir::State::Lists": state / "lists",
        "Dir::Cache": state / "cache",
    }
    apt_get = ["apt-get", "--quiet", *(f"--option={name}={value}" for name, value in options.items())]
    run(*apt_get, "update")
    return apt_get
