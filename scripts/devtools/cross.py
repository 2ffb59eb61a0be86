"""Builds the worker for other systems, with toolchains that are installed under target/ if need be.

scripts/cross ppc64le [--release]   build it for ppc64le Linux (a release for glibc 2.17), and print the program's path
scripts/cross check                 lint it for Windows, and check that it links none of the coordinator's libraries
scripts/cross run -- COMMAND...     build it for ppc64le, and run a command with the variables that tests read
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
from pathlib import Path

from . import toolchains
from .common import ROOT, TARGET, SetupError, run, say
from .toolchains import PPC64LE, WINDOWS_GNU, WINDOWS_MSVC, Compiler

WORKER = "buildwright-worker"
FOLDER = TARGET / "cross"
# They would make the worker large, and hard to build for rare machines.
NOT_FOR_WORKERS = re.compile(r"^(?:sqlx|git2|libgit2-sys|octocrab)\b\S*", re.MULTILINE)


def cargo(action: str, target: str, arguments: list[str], variables: dict[str, str]) -> None:
    rust = toolchains.rust()
    command = [str(rust / "cargo"), action, "--locked", f"--package={WORKER}", f"--target={target}", *arguments]
    variables = {
        "PATH": f"{rust}{os.pathsep}{os.environ['PATH']}",
        "RUSTC": str(rust / "rustc"),
        "CARGO_TARGET_DIR": str(FOLDER),
        "CARGO_PROFILE_DEV_DEBUG": "false",
    } | variables
    if subprocess.run(command, check=False, cwd=ROOT, env=os.environ | variables).returncode != 0:
        raise SetupError(f"`cargo {action}` failed for {target}")


def using(compiler: Compiler, target: str) -> dict[str, str]:
    name = target.replace("-", "_")
    return {
        f"CC_{name}": str(compiler.cc),
        f"AR_{name}": str(compiler.ar),
        f"CARGO_TARGET_{name.upper()}_LINKER": str(compiler.cc),
    }


def unoptimised() -> list[str]:
    """Tests send little output through these workers, so optimising would cost more than it saves."""
    crates = re.findall(r"^([\w-]+)\.opt-level", (ROOT / "Cargo.toml").read_text(), re.MULTILINE)
    return [f"--config=profile.dev.package.{crate}.opt-level=0" for crate in crates]


def profile(release: bool) -> list[str]:
    return ["--release"] if release else unoptimised()


def build_for_ppc64le(release: bool) -> Path:
    compiler = toolchains.old_ppc64le() if release else toolchains.ppc64le()[0]
    cargo("build", PPC64LE, profile(release), using(compiler, PPC64LE))
    return FOLDER / PPC64LE / ("release" if release else "debug") / WORKER


def build_for_windows(release: bool) -> Path:
    """conda-forge has no Rust library for MinGW, so this builds one, which is an unstable feature of cargo."""
    toolchains.add_windows_start_files()
    # Unstable features change how macros are built, so sharing a folder would rebuild them at every turn.
    folder = TARGET / "cross-wine"
    variables = using(toolchains.windows(), WINDOWS_GNU) | {"RUSTC_BOOTSTRAP": "1", "CARGO_TARGET_DIR": str(folder)}
    dlltool = toolchains.mingw().find("usr/bin/x86_64-w64-mingw32-dlltool")
    variables["CARGO_ENCODED_RUSTFLAGS"] = f"-Cdlltool={dlltool}"
    cargo("build", WINDOWS_GNU, ["-Zbuild-std=std,panic_unwind", *profile(release)], variables)
    return folder / WINDOWS_GNU / ("release" if release else "debug") / f"{WORKER}.exe"


def check() -> None:
    tree = ["cargo", "tree", "--locked", f"--package={WORKER}", "--target=all", "--edges=normal", "--prefix=none"]
    crates = run(*tree, cwd=ROOT)
    if unwanted := set(NOT_FOR_WORKERS.findall(crates)):
        raise SetupError(f"the worker must not depend on {', '.join(sorted(unwanted))}")
    say("clippy for Windows")
    # An override of a native library skips its build script, which would need Microsoft's compiler.
    ring = [f"ring_core_{'_'.join(version)}_" for version in re.findall(r"(?m)^ring v(\d+)\.(\d+)\.(\d+)", crates)]
    skipped = [f"--config=target.{WINDOWS_MSVC}.{library}.rustc-cfg=[]" for library in {"zstd", *ring}]
    cargo("clippy", WINDOWS_MSVC, [*skipped, *unoptimised(), "--", "--deny=warnings"], {})


def run_with_ppc64le(command: list[str]) -> None:
    compiler, qemu = toolchains.ppc64le()
    variables = {
        "BUILDWRIGHT_TEST_PPC64LE_WORKER": str(build_for_ppc64le(release=False)),
        "BUILDWRIGHT_TEST_PPC64LE_CC": str(compiler.cc),
        "BUILDWRIGHT_TEST_PPC64LE_QEMU": str(qemu),
    }
    try:
        os.execvpe(command[0], command, os.environ | variables)
    except OSError as error:
        raise SetupError(f"cannot run {command[0]}: {error.strerror}") from error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("ppc64le").add_argument("--release", action="store_true")
    actions.add_parser("check")
    actions.add_parser("run").add_argument("command", nargs="+")
    arguments = parser.parse_args()
    if arguments.action == "ppc64le":
        print(build_for_ppc64le(arguments.release))
    elif arguments.action == "check":
        check()
    else:
        run_with_ppc64le(arguments.command)
