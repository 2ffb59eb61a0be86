"""Measures what a generated repository of 500,000 commits and 150,000 files costs a coordinator with 250 builders.

It needs Linux. The first run generates the repository under target/. That is fetched from a local path, so the CPU
times include the git that serves it. Exits 1 if a poll with nothing new, or a push of 100 commits, takes a second.
"""

from __future__ import annotations

import argparse
import hashlib
import hmac
import json
import os
import random
import re
import secrets
import shutil
import socket
import statistics
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from devtools import http
from devtools.common import TARGET, SetupError, free_port, run, say, wait_for
from rigs.farm import Farm, Process, started

from .generate import BRANCHES, COMMITS, FILES, PROJECTS, TAGS, commit, fast_import, generate, some_sources

FOLDER = TARGET / "bench-repository"
BUILDERS, PUSH, TRIES = 250, 100, 5
#: In seconds. The coordinator lets webhooks that come close together share a poll, and polls again after the last.
HOOKS_APART, SECOND_LOOK = 0.3, 3
PATIENCE = 3600


@dataclass(frozen=True)
class Cost:
    """In seconds."""

    wall: float
    cpu: float


@dataclass(frozen=True)
class Bench:
    farm: Farm
    coordinator: Process
    origin: Path
    #: For the API and for webhooks.
    token: str

    def cpu(self) -> float:
        """The coordinator's own, and that of the children that have ended."""
        fields = Path(f"/proc/{self.coordinator.handle.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    def memory(self, field: str) -> str:
        status = Path(f"/proc/{self.coordinator.handle.pid}/status").read_text()
        return f"{int(status.partition(f'{field}:')[2].split()[0]) / 1024:.0f} MiB"

    def polls(self) -> int:
        self.coordinator.must_be_running()
        log = self.coordinator.log.read_text()
        if problem := re.search("cannot (poll the repository|tidy).*", log):
            raise SetupError(problem[0])
        return log.count("polled large in")

    def hook(self) -> None:
        """Returns when the poll has ended, which is after it has queued its builds."""
        before, signature = self.polls(), hmac.new(self.token.encode(), b"{}", "sha256").hexdigest()
        headers = {"X-Gitea-Event": "push", "X-Gitea-Signature": signature}
        http.WITHOUT_PROXY.open(urllib.request.Request(f"{self.farm.url}/hooks/large", b"{}", headers)).close()
        wait_for("the poll", lambda: self.polls() > before, PATIENCE)

    def cost(self, act: Callable[[], object]) -> Cost:
        cpu, began = self.cpu(), time.monotonic()
        act()
        wall = time.monotonic() - began
        # What it set off in the background counts too.
        time.sleep(HOOKS_APART)
        return Cost(wall, self.cpu() - cpu)

    def page(self, path: str) -> Cost:
        return median([self.cost(lambda: http.WITHOUT_PROXY.open(self.farm.url + path).read()) for _ in range(TRIES)])

    def manual_build(self, ref: str) -> Cost:
        url, body = f"{self.farm.url}/api/v1/builds", {"builder": "builder-1", "ref": ref}
        return median([self.cost(lambda: http.call(url, body, f"Bearer {self.token}")) for _ in range(TRIES)])

    def git(self, *arguments: str) -> str:
        return run("git", "-C", self.origin, *arguments).strip()


def median(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(it.wall for it in costs), statistics.median(it.cpu for it in costs))


def make_origin(generated: Path, origin: Path) -> list[str]:
    """A copy that borrows its objects. Returns the heads of the pushes to come."""
    run("git", "clone", "--bare", "--shared", generated, origin)
    dice, numbers = random.Random(2), range(COMMITS + 1, COMMITS + 1 + TRIES * PUSH)
    commits = (commit("pushes", number, some_sources(dice)) for number in numbers)
    fast_import(origin, ["reset refs/heads/pushes\nfrom refs/heads/main\n", *commits])
    heads = run("git", "-C", origin, "rev-list", "main..pushes").split()[::PUSH]
    run("git", "-C", origin, "branch", "--delete", "--force", "pushes")
    return heads[::-1]


def builder(number: int) -> dict[str, object]:
    """One in 25 builds every commit."""
    paths = [f"{PROJECTS[(number + step) % len(PROJECTS)]}/**" for step in range(1 + number % 4)]
    triggers = {"push": "main", "git_tags": "release-*", "paths": paths, "ignore_paths": ["**/*.md", "*/docs/**"]}
    return {"triggers": triggers, "batch": number % 25 != 0, "steps": ["configure", "build"]}


def configuration(origin: Path, token: str, forge_port: int) -> dict[str, object]:
    secret, hashed = {"env": "BENCH_TOKEN"}, {"token_sha256": hashlib.sha256(token.encode()).hexdigest()}
    api_url = f"http://127.0.0.1:{forge_port}/api/v1"
    forge = {"kind": "gitea", "repo": "bench/large", "api_url": api_url, "token": secret, "webhook_secret": secret}
    return {
        "tokens": {"bench": {"role": "operator", **hashed}},
        "repositories": {"large": {"url": str(origin), "poll": "1h", "forge": forge}},
        "workers": {"absent": {"token_sha256": "1" * 64}},
        "builders": {f"builder-{number}": builder(number) for number in range(BUILDERS)},
    }


def push(bench: Bench, head: str) -> Cost:
    bench.git("update-ref", "refs/heads/main", head)
    cost = bench.cost(bench.hook)
    if not bench.farm.get(f"builds?commit={head}")["builds"]:
        raise SetupError(f"the push of {head} queued no build")
    return cost


def measure(bench: Bench, heads: list[str]) -> Iterator[tuple[str, Cost, float | None]]:
    """What was measured, its cost, and the goal in seconds if it has one."""
    yield "The first mirror", bench.cost(lambda: wait_for("the first poll", bench.polls, PATIENCE)), None
    yield "A poll with nothing new", median([bench.cost(bench.hook) for _ in range(TRIES)]), 1
    yield f"A push of {PUSH} commits, to the last build queued", median([push(bench, head) for head in heads]), 1
    time.sleep(SECOND_LOOK + 1)
    recent, old = (bench.git("rev-parse", f"main~{back}") for back in (PUSH // 2, 10_000))
    yield "A manual build of a branch, with its fetch", bench.manual_build("users/topic-1"), None
    yield "A manual build of a recent hash, with its fetch", bench.manual_build(recent[:12]), None
    yield "The console", bench.page("/console"), None
    yield "A recent commit's page", bench.page(f"/commits/large/{recent}"), None
    yield "The page of a commit 10,000 back", bench.page(f"/commits/large/{old}"), None
    yield "The page of the first commit", bench.page(f"/commits/large/{bench.git('rev-parse', 'release-0~')}"), None


def report(bench: Bench, heads: list[str]) -> bool:
    sizes = f"{COMMITS:,} commits, {FILES:,} files, {BRANCHES:,} branches, {TAGS} tags, {BUILDERS} builders"
    print(f"| {sizes} | Wall | CPU | Peak memory so far |\n|---|--:|--:|--:|")
    all_met = True
    for what, cost, goal in measure(bench, heads):
        is_met = goal is None or max(cost.wall, cost.cpu) < goal
        figures = f"{cost.wall:.2f} s | {cost.cpu:.2f} s | {bench.memory('VmHWM')}"
        print(f"| {what}{'' if is_met else ' (MISSED)'} | {figures} |", flush=True)
        all_met &= is_met
    print(f"\nMedians of {TRIES}, but for the first. Memory is the coordinator's, with the files that it maps.")
    print(f"At rest it holds {bench.memory('VmRSS')}.")
    return all_met


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-repository", description=__doc__)
    parser.add_argument("binary", type=Path, help="the buildwright to measure, best a release build")
    binary, generated, scratch = parser.parse_args().binary, FOLDER / "generated.git", FOLDER / "run"
    if not binary.is_file():
        parser.error(f"there is no file {binary}")
    generate(generated)
    shutil.rmtree(scratch, ignore_errors=True)
    origin, config = scratch / "origin.git", scratch / "builders.yaml"
    heads, address, token = make_origin(generated, origin), f"127.0.0.1:{free_port()}", secrets.token_hex(16)
    serve: list[str | Path] = [binary.resolve(), "serve", "--config", config, "--data", scratch / "data"]
    variables = {"BENCH_TOKEN": token, "RUST_LOG": "info,buildwright_master::intake::poll=debug"}

    # Only a repository with a forge takes webhooks. This port refuses every call to it.
    with socket.socket() as forge:
        forge.bind(("127.0.0.1", 0))
        config.write_text(json.dumps(configuration(origin, token, forge.getsockname()[1])))
        with started([*serve, "--listen", address], scratch / "coordinator.log", variables) as coordinator:
            farm = Farm(f"http://{address}", [coordinator])
            wait_for("the coordinator to start", farm.is_up, 60)
            say("making the first mirror")
            return 0 if report(Bench(farm, coordinator, origin, token), heads) else 1
