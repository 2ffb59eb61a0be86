"""Compilers and emulators for other systems, installed under target/tools."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from . import apt, conda
from .common import run

# The newest for which conda-forge has both libraries. It is the worker's `rust-version`.
RUST = "1.93.1"
PPC64LE = "powerpc64le-unknown-linux-gnu"
WINDOWS_MSVC = "x86_64-pc-windows-msvc"
WINDOWS_GNU = "x86_64-pc-windows-gnu"
# That of RHEL 7, and the oldest that Rust supports.
OLD_GLIBC = "2.17"


@dataclass(frozen=True)
class Compiler:
    cc: Path
    ar: Path


def rust() -> Path:
    """Returns the folder of its programs."""
    libraries = [f"rust-std-{PPC64LE}", f"rust-std-{WINDOWS_MSVC}", "rust-src"]
    return conda.install("rust", RUST, *(f"{library}={RUST}" for library in libraries))


def debian_ppc64le() -> apt.Unpacked:
    return apt.unpacked("ppc64le", "gcc-powerpc64le-linux-gnu", "libc6-dev-ppc64el-cross", "qemu-user")


def ppc64le() -> tuple[Compiler, Path]:
    """Also returns the emulator, which takes a program and its arguments."""
    tools = debian_ppc64le()
    libc = tools.find("usr/powerpc64le-linux-gnu/lib/libc.so").parents[1]
    compiler = Compiler(
        cc=tools.launcher("cc", "usr/bin/powerpc64le-linux-gnu-gcc", f"--sysroot={libc.parents[1]}"),
        ar=tools.launcher("ar", "usr/bin/powerpc64le-linux-gnu-ar"),
    )
    return compiler, tools.launcher("qemu", "usr/bin/qemu-ppc64le", "-L", libc)


def old_ppc64le() -> Compiler:
    """Links against OLD_GLIBC."""
    tools = debian_ppc64le()
    system = conda.install("sysroot_linux-ppc64le", OLD_GLIBC).parent / "powerpc64le-conda-linux-gnu/sysroot"
    first = [f"--sysroot={system}", f"-isystem{system}/usr/include", f"-B{system}/usr/lib64", f"-L{system}/usr/lib64"]
    # Debian's libgcc_s needs a newer glibc, but the worker will load its host's.
    cc = tools.launcher("cc-old", "usr/bin/powerpc64le-linux-gnu-gcc", *first, "-Wl,--allow-shlib-undefined")
    return Compiler(cc=cc, ar=ppc64le()[0].ar)


def mingw() -> apt.Unpacked:
    return apt.unpacked("mingw", "gcc-mingw-w64-x86-64-win32")


def windows() -> Compiler:
    tools = mingw()
    return Compiler(
        cc=tools.launcher("cc", "usr/bin/x86_64-w64-mingw32-gcc-win32"),
        ar=tools.launcher("ar", "usr/bin/x86_64-w64-mingw32-ar"),
    )


def add_windows_start_files() -> None:
    """Cargo can build the library for MinGW from its source, all but these two objects."""
    rustlib = rust().parent / "lib/rustlib"
    folder = rustlib / WINDOWS_GNU / "lib"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("rsbegin", "rsend"):
        source, made = rustlib / f"src/rust/library/rtstartup/{name}.rs", folder / f"{name}.o"
        if not made.exists():
            command = [f"--target={WINDOWS_GNU}", "--emit=obj", f"-o{made}"]
            run(rust() / "rustc", *command, source, env=os.environ | {"RUSTC_BOOTSTRAP": "1"})
