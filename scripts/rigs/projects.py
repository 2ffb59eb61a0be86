"""The real projects, and the mistakes that we plant in them."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from devtools.common import ROOT, run


@dataclass(frozen=True)
class Mistake:
    title: str
    file: str
    right: str
    wrong: str
    #: What the comment must say, and what its commands must print.
    cause: str


@dataclass(frozen=True)
class Project:
    name: str
    #: Its builder, which the rig includes unchanged.
    example: Path
    programs: tuple[str, ...]
    debian_source: str
    unpack: Callable[[Path, Path], None]
    mistakes: tuple[Mistake, ...]
    #: The files that a batch's innocent commits add a line to.
    bystanders: tuple[str, ...]


def unpack_llvm(archive: Path, into: Path) -> None:
    only = ["--wildcards", "--no-wildcards-match-slash", "*/llvm", "*/cmake", "*/third-party"]
    run("tar", "--extract", "--no-same-owner", "--file", archive, "--strip-components=1", *only, cwd=into)
    # The suites that we do not run are four fifths of the tree.
    for suite in (into / "llvm/test").iterdir():
        if suite.is_dir() and suite.name not in ("FileCheck", "Unit"):
            shutil.rmtree(suite)


def unpack_tcc(archive: Path, into: Path) -> None:
    run("tar", "--extract", "--no-same-owner", "--file", archive, cwd=into)
    # Some releases have a top folder, and some do not.
    for configure in list(into.glob("*/configure")):
        shutil.copytree(configure.parent, into, dirs_exist_ok=True)
        shutil.rmtree(configure.parent)


LLVM = Project(
    name="llvm",
    example=ROOT / "examples/llvm-slice/filecheck.yaml",
    programs=("c++", "tar", "xz"),
    debian_source="llvm-toolchain-19",
    unpack=unpack_llvm,
    mistakes=(
        Mistake(
            title="[count] Tidy the comparison",
            file="llvm/utils/count/count.c",
            right="if (Count != NumLines)",
            wrong="if (Count != NumLine)",
            cause="NumLine",
        ),
        Mistake(
            title="[FileCheck] Reword a diagnostic",
            file="llvm/lib/FileCheck/FileCheck.cpp",
            right="is not on the line after the previous match",
            wrong="is not on a line after the previous match",
            cause="FileCheck/numeric-expression.txt",
        ),
    ),
    # The last is the very test that will fail, so the likeliest suspects are innocent.
    bystanders=(
        "llvm/README.txt",
        "llvm/utils/count/count.c",
        "llvm/docs/CommandGuide/FileCheck.rst",
        "llvm/utils/not/not.cpp",
        "llvm/test/FileCheck/numeric-expression.txt",
    ),
)

TCC = Project(
    name="tcc",
    example=ROOT / "examples/tcc-bootstrap/bootstrap.yaml",
    programs=("gcc", "make", "tar", "bzip2"),
    debian_source="tcc",
    unpack=unpack_tcc,
    mistakes=(
        Mistake(
            title="tccpp: Rename a parameter",
            file="tccpp.c",
            right="static void cstr_realloc(CString *cstr, int new_size)",
            wrong="static void cstr_realloc(CString *cstr, int needed)",
            cause="new_size",
        ),
        # gcc has this type and tcc has not, so stage 1 builds, and what it compiles of itself fails.
        Mistake(
            title="tccpp: Keep a string's size from overflowing",
            file="tccpp.c",
            right="int new_size)\n{\n    int size;",
            wrong="int new_size)\n{\n    unsigned __int128 size;",
            cause='expected (got "size")',
        ),
    ),
    bystanders=("README", "tccgen.c", "tccpp.c"),
)
