"""Stages a fleet, and takes a picture of each page in light, in dark and at a phone's width, into target/screenshots.

The coordinator, the workers, the commits and the searches are real. The steps only print what LLVM's would, and
afterwards the database's times are stretched, so that a second looks like a quarter of an hour.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import signal
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from devtools.common import TARGET, say, wait_for

from .browser import DESKTOP, PHONE, chromium
from .stage import Stage, add_binary_option, staged

STRETCH = 900
TIMES = {
    "builds": ["queued_at", "waiting_since", "started_at", "finished_at"],
    "steps": ["started_at", "finished_at"],
    "incidents": ["opened_at", "closed_at"],
    "events": ["at"],
    "reports": ["updated_at"],
}
#: Each builder's tag and worker.
BUILDERS = {
    "clang-x86_64-debian": ("linux", "x86-builder-1"),
    "llvm-x86_64-expensive-checks": ("linux", "x86-builder-1"),
    "clang-aarch64-sve": ("linux", "graviton-3"),
    "clang-ppc64le-multistage": ("power", "power9-1"),
    "lld-ppc64le": ("power", "power9-1"),
    "offload-amdgpu-runtime": ("gpu", "mi210-1"),
    "offload-cuda-h100": ("gpu", "h100-1"),
}
SUBJECTS = [
    "[InstCombine] Fold a select of two equal shifts",
    "[clang][Sema] Diagnose a lambda in an unevaluated operand",
    "[AMDGPU] Add tests for packed conversions",
    "[lld][ELF] Sort thunks by address",
    "[libc++] Mark the ranges papers as done",
    "[AArch64] Lower fixed-length gathers with SVE",
    "[mlir][gpu] Verify the size of a cluster",
    "[LoopVectorize] Keep debug locations of reductions",
    "[docs] Mend the links in the release notes",
    "[Offload] Free pinned memory on shutdown",
    "[RISCV] Remove a duplicate pattern",
    "[flang] Accept an empty namelist group",
    "[DAGCombiner] Narrow a load that feeds an extract",
]
SPLIT = "llvm/lib/Transforms/Utils/SplitModule.cpp"


def builder(name: str, tag: str, worker: str) -> dict[str, object]:
    steps = [{"name": step, "run": f"sh ci/step.sh {step}"} for step in ("configure", "build")]
    steps.append({"name": "check-all", "run": "sh ci/step.sh check", "on_failure": "continue"})
    stages = [{"name": "stage1", "steps": steps[:2]}, {"name": "stage2", "steps": steps}]
    recipe = {"stages": stages} if "multistage" in name else {"steps": steps}
    return {"triggers": {"push": "main"}, "tags": [tag], "needs": {"worker": worker}, **recipe}


def start_fleet(stage: Stage) -> None:
    workers: dict[str, dict[str, object]] = {worker: {} for _, worker in BUILDERS.values()}
    workers["mi210-2"] = {"health": "echo 'rocminfo: no GPU agent was found'; exit 1"}
    workers["power9-2"] = {}
    stage.serve(workers, {name: builder(name, *rest) for name, rest in BUILDERS.items()})
    tools = stage.folder / "bin"
    tools.mkdir()
    cards = "".join(f"echo '{index}, NVIDIA H100, 9.0, 81559, 570.144'\n" for index in range(2))
    (tools / "nvidia-smi").write_text(f"#!/bin/sh\n{cards}")
    (tools / "nvidia-smi").chmod(0o755)
    for name in list(workers)[:-1]:
        gpus = {"PATH": f"{tools}:/usr/bin:/bin"} if name == "h100-1" else {}
        stage.start_worker(name, {"STAGE": str(stage.folder), **gpus})


def play(stage: Stage) -> None:
    """Ends with one culprit found, a search under way, and builds that run and wait."""
    ordinary = zip(itertools.cycle(SUBJECTS), itertools.count())

    def commit(count: int) -> None:
        for subject, number in itertools.islice(ordinary, count):
            stage.commit(subject, {f"clang/{number}.cpp": ""}, f"contributor-{number % 7 + 1}")

    def land() -> None:
        stage.push()
        wait_for("the builds to finish", lambda: is_settled(stage), 600)

    stage.commit("Start", {"ci/step.sh": Path(__file__).with_name("pretend.sh").read_text()})
    start_fleet(stage)
    for turn in range(12):
        if turn in (2, 6, 9):
            (stage.folder / "flake-offload-amdgpu-runtime").touch()
        if turn == 4:
            stage.commit("[Utils] Split modules by category", {SPLIT: "1", "faults/compile": "x86_64"}, "contributor-3")
        elif turn == 5:
            stage.commit(
                'Revert "[Utils] Split modules by category"', {SPLIT: "", "faults/compile": ""}, "contributor-3"
            )
        else:
            commit(turn % 3 + 1)
        land()

    commit(8)
    stage.commit("[DAGCombiner] Merge shuffles across a bitcast", {"faults/test": "ppc64le"}, "contributor-5")
    commit(5)
    land()

    commit(2)
    stage.commit("[Utils] Return the module by value", {"faults/compile": "aarch64|cuda"}, "contributor-2")
    commit(9)
    stage.push()
    wait_for("a second search", lambda: any(is_well_under_way(it) for it in stage.get("incidents")["incidents"]), 600)
    (stage.folder / "hold").touch()
    commit(1)
    stage.push()
    # So that the running builds are part of the way through.
    time.sleep(0.8)


def is_well_under_way(incident: Any) -> bool:
    return bool(incident["failure"]["kind"] == "compile" and incident["suspect_count"] > 1 < incident["probe_count"])


def is_settled(stage: Stage) -> bool:
    builds = stage.get("builds?limit=30")["builds"]
    failures = (
        it for build in builds if build["first_failure"] for it in stage.get(f"builds/{build['id']}")["failures"]
    )
    return (
        all(build["state"] == "finished" for build in builds)
        and all(failure["verdict"] != "pending" for failure in failures)
        and all(incident["state"] != "searching" for incident in stage.get("incidents")["incidents"])
    )


def stretch_time(stage: Stage) -> None:
    now = int(time.time() * 1000)
    with contextlib.closing(sqlite3.connect(stage.folder / "data/buildwright.sqlite")) as database, database:
        for table, columns in TIMES.items():
            for column in columns:
                database.execute(f"UPDATE {table} SET {column} = ? - (? - {column}) * ?", (now, now, STRETCH))
        database.execute("UPDATE builders SET usual = usual * ?", (STRETCH,))


def views(stage: Stage) -> Iterator[tuple[str, str]]:
    incidents = stage.get("incidents?open=true")["incidents"]
    found = next(it for it in reversed(incidents) if it["culprit"])
    newest, build = incidents[0], f"builds/{found['first_build']}"
    yield from {
        "home": "",
        "incident": f"incidents/{found['id']}",
        "incident-searching": f"incidents/{newest['id']}",
        "build": build,
        "log": f"builds/{newest['first_build']}/steps/{newest['failure']['step']}",
        "log-search": f"builds/{newest['first_build']}/steps/{newest['failure']['step']}?find=vectorize",
        "builder": "builders/clang-ppc64le-multistage",
        "commit": f"commits/llvm/{found['culprit']}",
        "worker": "workers/h100-1",
        "test": f"tests/history?name={quote('libomptarget :: amdgcn-amd-amdhsa :: offloading/atomics.c')}",
        "search": "search?q=expected",
    }.items()
    yield from ((name, name) for name in ("console", "incidents", "queue", "builders", "workers", "tests", "sign-in"))


def photograph(stage: Stage, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with chromium() as browser:
        page = browser.new_page(base_url=stage.url)
        for name, path in views(stage):
            for look, size in (("light", DESKTOP), ("dark", DESKTOP), ("phone", PHONE)):
                page.emulate_media(color_scheme="dark" if look == "dark" else "light")
                page.set_viewport_size(size)
                page.goto(path)
                page.screenshot(path=folder / f"{name}-{look}.png", full_page=name != "log")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_binary_option(parser)
    parser.add_argument("--keep", action="store_true", help="keep serving at the end, until Ctrl-C")
    options = parser.parse_args()
    with staged(options.binary) as stage:
        say(f"the dashboard is at {stage.url}, and its token is `admin`")
        play(stage)
        stretch_time(stage)
        photograph(stage, TARGET / "screenshots")
        say("the pictures are in target/screenshots")
        if options.keep:
            signal.pause()
    return 0
