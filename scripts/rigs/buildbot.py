"""Runs the same builds on a real Buildbot and on Buildwright, and compares what their Data APIs say of them."""

from __future__ import annotations

import argparse
import contextlib
import re
import secrets
import shutil
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

from devtools import http
from devtools.common import ROOT, TARGET, SetupError, free_port, run, say, wait_for

from . import buildbot_farm
from .buildbot_answers import DataApi, compare
from .buildbot_farm import Buildbot
from .farm import Farm, add_binary_option, copy_program, started, token_hash
from .repository import git

GUIDE = ROOT / "docs/from-buildbot.md"
# These three are the guide's.
BUILDER, WORKER, ADDRESS = "release", "linux-1", "https://git.example.org/project.git"
LONGEST_BUILD = 300

PROJECT = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(tiny NONE)\n"
    "add_custom_target(check sh ${CMAKE_SOURCE_DIR}/check.sh)\n",
    "lint.sh": "printf 'one\\n\\ntwo \"größer\"\\nthree'\n",
    "check.sh": "true\n",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add_binary_option(parser)
    parser.set_defaults(rig=rig)


def rig(options: argparse.Namespace) -> None:
    folder = TARGET / "rigs/buildbot"
    shutil.rmtree(folder, ignore_errors=True)
    project = Project(folder)
    program = copy_program(options.binary, folder)
    first = project.commit("Start", PROJECT)
    project.push()

    master_cfg = example("python", project).replace("pollInterval=60", "pollInterval=1")
    # On a busy machine Buildbot takes seconds over each commit of a push, and would build them apart.
    master_cfg = master_cfg.replace("treeStableTimer=1", "treeStableTimer=5")
    with contextlib.ExitStack() as stack:
        say(f"starting both, with logs in {folder}")
        settings = buildbot_farm.Settings(change_hook=True)
        buildbot = stack.enter_context(buildbot_farm.running(folder / "buildbot", master_cfg, [WORKER], settings))
        farm = stack.enter_context(buildwright(program, folder, project))
        both = DataApi(f"{buildbot.url}/api/v2"), DataApi(f"{farm.url}/buildbot/api/v2")
        announce(buildbot, project, first)
        make_history(buildbot, farm, project, both)
        differences = compare(*both)
    if differences:
        raise SetupError(f"the answers to {differences} requests differ")


def make_history(buildbot: Buildbot, farm: Farm, project: Project, both: tuple[DataApi, DataApi]) -> None:
    """A pass, a failure that took in two commits, a pass with warnings, a forced build, and a request that waits."""

    def until(what: str, path: str, total: int) -> None:
        say(f"waiting for {what}")
        wait_for(what, lambda: all(api.json(path)["meta"]["total"] == total for api in both), LONGEST_BUILD)

    def force() -> None:
        source = {"project": "project", "repository": project.url, "revision": project.git("rev-parse", "HEAD")}
        buildbot.act("forceschedulers/manual", "force", branch="main", **source)
        farm.post("builds", {"builder": BUILDER})

    until("a pass", "buildsets?complete=true", 1)
    project.commit("Say what it is", {"README": "Tiny.\n"})
    project.commit("Check harder", {"check.sh": "exit 1\n"})
    project.push()
    until("a failure", "buildsets?complete=true", 2)
    project.commit("Trade a failure for a warning", {"check.sh": "true\n", "lint.sh": "exit 1\n"})
    project.push()
    until("a pass with warnings", "buildsets?complete=true", 3)
    force()
    until("a forced build", "buildsets?complete=true", 4)
    buildbot.act(f"workers/{WORKER}", "pause", reason="Away")
    farm.post(f"workers/{WORKER}/pause", {"reason": "Away"})
    until("the worker to pause", "workers?paused=true", 1)
    force()


class Project:
    def __init__(self, folder: Path) -> None:
        self.tree, self.url = folder / "project", str(folder / "project.git")
        run("git", "init", "--initial-branch=main", self.tree)
        run("git", "init", "--initial-branch=main", "--bare", self.url)

    def git(self, *words: str) -> str:
        return git(self.tree, *words)

    def commit(self, message: str, files: dict[str, str]) -> str:
        for name, text in files.items():
            (self.tree / name).write_text(text, encoding="utf-8")
        self.git("add", "--all")
        self.git("commit", "--message", message)
        return self.git("rev-parse", "HEAD")

    def push(self) -> None:
        self.git("push", self.url, "main")


def example(language: str, project: Project) -> str:
    """The guide's first block in that language, for this project."""
    return GUIDE.read_text().split(f"```{language}\n")[1].split("```")[0].replace(ADDRESS, project.url)


def announce(buildbot: Buildbot, project: Project, commit: str) -> None:
    """We build the head of a branch that we first see. Buildbot's poller does not, so it has to be told."""
    change = {"revision": commit, "branch": "main", "repository": project.url, "project": "project"}
    change |= {"author": "Rig", "committer": "Rig", "comments": "Start"}
    change["when"] = project.git("log", "-1", "--format=%ct")
    http.WITHOUT_PROXY.open(f"{buildbot.url}/change_hook/base", urllib.parse.urlencode(change).encode(), 60).close()


@contextlib.contextmanager
def buildwright(program: Path, folder: Path, project: Project) -> Iterator[Farm]:
    address, token, admin_token = f"127.0.0.1:{free_port()}", secrets.token_hex(16), secrets.token_hex(16)
    worker_hash, admin_hash = (token_hash(it) for it in (token, admin_token))
    config, token_file = folder / "builders.yaml", folder / "worker.token"
    yaml = re.sub("[0-9a-f]{64}", f"'{worker_hash}', owners: '@rig'", example("yaml", project))
    yaml = yaml.replace("poll: 60s", "poll: 1s")
    # The guide's builder comes last. With Buildbot's id, the same requests serve for both.
    yaml += "    buildbot: {id: 1, last_build: 0}\n    probes: false\n"
    config.write_text(f"{yaml}tokens: {{rig: {{role: admin, token_sha256: '{admin_hash}'}}}}\n")
    token_file.write_text(token)

    farm = Farm(f"http://{address}", [], admin_token)
    serve: list[str | Path] = [program, "serve", "--config", config, "--data", folder / "data", "--listen", address]
    work: list[str | Path] = [program, "worker", "run", "--dir", folder / "worker", "--coordinator", farm.url]
    with started(serve, folder / "coordinator.log", {}) as coordinator:
        farm.processes.append(coordinator)
        wait_for("the coordinator to start", farm.is_up, 60)
        with started([*work, "--name", WORKER, "--token-file", token_file], folder / "worker.log", {}):
            yield farm
