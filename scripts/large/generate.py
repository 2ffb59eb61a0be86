"""Writes a repository with git fast-import. The same one comes out every time."""

from __future__ import annotations

import random
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from devtools.common import SetupError, run, say

COMMITS, FILES, TAGS, BRANCHES = 500_000, 150_000, 300, 1_000
#: Only the newest commits change files all over the tree. The rest edit notes, which is quicker to generate.
VARIED = 10_000
PROJECTS = ["llvm", "clang", "lld", "lldb", "mlir", "flang", "libc", "libcxx", "compiler-rt", "offload"]
#: Of each project: its kinds of folder, and how many folders there are and files in each.
LAYOUT = [("include", 40, 50), ("lib", 60, 50), ("test", 50, 140), ("test/CodeGen", 1, 2_990)]
NOTES = [f"{project}/docs/Note{number}.md" for project in PROJECTS for number in range(10)]
SOURCES = [
    f"{project}/{kind}/Area{area}/File{number}.cpp"
    for project in PROJECTS
    for kind, areas, files in LAYOUT
    for area in range(areas)
    for number in range(files)
]
FIRST_SECOND, SECONDS_APART = 1_000_000_000, 1_500


def commit(branch: str, number: int, paths: Iterable[str], parent: str = "") -> str:
    """Its mark is its number, which also gives its date."""
    author = f"Author {number % 997} <author{number % 997}@example.org> {FIRST_SECOND + number * SECONDS_APART} +0000"
    head = f"commit refs/heads/{branch}\nmark :{number}\ncommitter {author}\ndata <<.\nChange {number}\n.\n"
    edits = (f"M 644 inline {path}\ndata <<.\n// {path} as of {branch} {number}\n.\n" for path in paths)
    return "".join([head, f"from {parent}\n" if parent else "", *edits])


def some_sources(dice: random.Random) -> list[str]:
    """A few neighbouring files, and one elsewhere."""
    start = dice.randrange(len(SOURCES))
    return [*SOURCES[start : start + dice.randint(1, 4)], dice.choice(SOURCES)]


def history() -> Iterator[str]:
    dice = random.Random(1)
    yield commit("main", 1, NOTES + SOURCES)
    for number in range(2, COMMITS + 1):
        is_varied = number > COMMITS - VARIED
        yield commit("main", number, some_sources(dice) if is_varied else [NOTES[number // 50 % len(NOTES)]])
    # As in LLVM, releases are tagged beside the main line, and people keep branches of their own.
    for tag in range(TAGS):
        fork = 1 + tag * COMMITS // TAGS
        yield commit(f"release/{tag // 10}.x", fork + 1, [dice.choice(NOTES)], f":{fork}")
        yield f"reset refs/tags/release-{tag}\nfrom :{fork + 1}\n"
    for branch, fork in enumerate(range(COMMITS - BRANCHES * 50, COMMITS, 50)):
        yield commit(f"users/topic-{branch}", fork + 1, some_sources(dice), f":{fork}")


def fast_import(repository: Path, stream: Iterable[str]) -> None:
    command: list[str | Path] = ["nice", "-n1", "git", "-C", repository, "-c", "pack.compression=1", "fast-import"]
    with subprocess.Popen([*command, "--quiet", "--force"], stdin=subprocess.PIPE, text=True) as git:
        assert git.stdin
        git.stdin.writelines(stream)
    if git.returncode != 0:
        raise SetupError("git fast-import failed")


def generate(repository: Path) -> None:
    """Does nothing if it is there."""
    if repository.exists():
        return
    say(f"generating {COMMITS:,} commits and {FILES:,} files in {repository}, which takes some minutes")
    assert len(NOTES + SOURCES) == FILES
    partial = repository.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    run("git", "init", "--bare", "--initial-branch=main", partial)
    fast_import(partial, history())
    run("git", "-C", partial, "pack-refs", "--all")
    partial.rename(repository)
