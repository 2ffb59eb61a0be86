"""Builds a release's archives in target/dist, and has the worker in each run a build."""

from __future__ import annotations

import argparse
import hashlib
import os
import platform
import re
import shutil
import tempfile
from pathlib import Path

from devtools import cross, toolchains, wine
from devtools.common import ROOT, TARGET, SetupError, run, say

from . import trial
from .workspace import PROGRAMS, STORED, cargo, last_commit, packages, version_of

DIST = TARGET / "dist"
X86_64, PPC64LE, WINDOWS = TARGETS = ("linux-x86_64", "linux-ppc64le", "windows-x86_64")
COMPLETIONS = {"bash": "{}.bash", "zsh": "_{}", "fish": "{}.fish", "powershell": "_{}.ps1"}


def build_for_x86_64() -> Path:
    # One at a time, so that the worker gets none of the coordinator's features.
    for program in PROGRAMS:
        cargo("build", "--release", "--locked", "--package", program, "--target-dir", TARGET, cwd=ROOT)
    return TARGET / "release"


def programs_for(target: str, native: Path) -> list[Path]:
    if target == PPC64LE:
        return [cross.build_for_ppc64le(release=True)]
    if target == WINDOWS:
        return [cross.build_for_windows(release=True)]
    return [native / program for program in PROGRAMS]


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def glibc_of(programs: list[Path]) -> str:
    """The oldest that runs them."""
    needs = "".join(run("readelf", "--version-info", "--wide", program) for program in programs)
    return str(max(re.findall(r"Name: GLIBC_([\d.]+)", needs), key=numbers))


def needs_of(target: str, programs: list[Path]) -> str:
    if target == WINDOWS:
        return "Windows 10 or Server 2016"
    glibc = glibc_of(programs)
    if target == PPC64LE and numbers(glibc) > numbers(toolchains.OLD_GLIBC):
        raise SetupError(f"the worker for ppc64le needs glibc {glibc}, and should do with {toolchains.OLD_GLIBC}")
    return f"glibc {glibc}"


def manual() -> list[str]:
    """Its pages, and every file that they link to."""
    wanted = {"LICENSE", "README.md", "docs", "examples"}
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        links = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
        wanted.update(os.path.relpath(page.parent / link, ROOT) for link in links)
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *wanted, cwd=ROOT)
    return [name for name in listed.split("\0") if (ROOT / name).is_file()]


def fill(folder: Path, programs: list[Path], native: Path) -> None:
    (folder / "completions").mkdir(parents=True)
    for file in programs:
        shutil.copy(file, folder)
    for name in manual():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for name in (program.stem for program in programs):
        for shell, file_name in COMPLETIONS.items():
            (folder / "completions" / file_name.format(name)).write_text(run(native / name, "completions", shell))


def pack(folder: Path, target: str) -> Path:
    """Nothing in it tells who packed it, or when."""
    moment = int(last_commit("%ct"))
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        os.utime(path, (moment, moment))
    if target == WINDOWS:
        return Path(shutil.make_archive(str(folder), "zip", folder.parent, folder.name))
    archive = folder.with_name(f"{folder.name}.tar.gz")
    plain = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner"]
    run("tar", "--create", "--gzip", *plain, "--file", archive, folder.name, cwd=folder.parent)
    return archive


def try_out(archive: Path, target: str, native: Path, scratch: Path) -> None:
    shutil.unpack_archive(archive, scratch)
    (folder,) = scratch.iterdir()
    program, worker = PROGRAMS
    if target == X86_64:
        trial.run_a_build(folder / program, [folder / worker], scratch / "trial", ("linux", "x86_64"), {})
    elif target == PPC64LE:
        _, qemu = toolchains.ppc64le()
        trial.run_a_build(native / program, [qemu, folder / worker], scratch / "trial", ("linux", "ppc64le"), {})
    else:
        with wine.booted(scratch / "prefix") as windows:
            command = [windows.loader, folder / f"{worker}.exe"]
            trial.run_a_build(native / program, command, scratch / "trial", ("windows", "x86_64"), windows.variables)


def release(target: str, version: str, native: Path) -> str:
    """Returns a line for the release's notes."""
    programs = programs_for(target, native)
    needs = needs_of(target, programs)
    with tempfile.TemporaryDirectory(prefix="buildwright-release-") as scratch:
        folder = Path(scratch, f"{programs[0].stem}-{version}-{target}")
        fill(folder, programs, native)
        archive = pack(folder, target)
        try_out(archive, target, native, Path(scratch, "unpacked"))
        shutil.copy(archive, DIST)
    return f"{archive.name} needs {needs}"


def write_checksums(version: str) -> None:
    """Of all this version's archives, so that targets can be built one at a time."""
    archives = sorted(archive for target in TARGETS for archive in DIST.glob(f"*-{version}-{target}.*"))
    lines = (f"{hashlib.sha256(archive.read_bytes()).hexdigest()}  {archive.name}\n" for archive in archives)
    (DIST / "SHA256SUMS").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/release", description=__doc__)
    parser.add_argument("--target", action="append", choices=TARGETS, help="may be repeated (default: all)")
    parser.add_argument("--programs", type=Path, metavar="DIR", help="take both x86-64 programs from here, as built")
    options = parser.parse_args()
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SetupError("a release is built on Linux x86-64")
    version = next(package["version"] for package in packages(ROOT) if package["name"] == PROGRAMS[0])
    if not (STORED / version).is_dir():
        raise SetupError(f"tests/stored/{version} is missing: run scripts/store-data, and commit what it makes")
    if run("git", "status", "--porcelain", cwd=ROOT):
        say("warning: the archives will hold changes that are not committed")

    native = options.programs.resolve() if options.programs else build_for_x86_64()
    for program in PROGRAMS:
        if (found := version_of(native / program)) != version:
            raise SetupError(f"{native / program} is version {found}, and the checkout {version}")
    DIST.mkdir(parents=True, exist_ok=True)
    notes = []
    for target in options.target or TARGETS:
        notes.append(release(target, version, native))
        write_checksums(version)
    print(*notes, sep="\n")
