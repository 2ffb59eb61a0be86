"""Has a real coordinator and worker write tests/stored/VERSION, which every later version must open whole."""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import json
import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import Any

from devtools import http
from devtools.common import ROOT, TARGET, SetupError, run, say, wait_for
from rigs.farm import Farm, Process, started, token_hash

from . import trial
from .trial import PATIENCE
from .workspace import STORED, version_of

# scripts/store-data gives us mounts and a host name of our own, so that the data names nothing of this machine.
SITE, HOST = Path("/srv/ci"), "ci"
TOKENS = {"ADMIN": "admin", "WORKER": "token-of-linux-1", "AWAY": "token-of-away"}
WORKER = SITE / "worker"
OWN = WORKER / ".buildwright"
# Workspaces and the worker's mirrors are caches, and name their own absolute paths.
KEPT = ["builders.yaml", "project.git", "buildwright-data"]
KEPT += [f"worker/.buildwright/{name}" for name in ("token", "worker.json", "journals", "workspaces")]
CAUSE = ("step", "kind", "subject", "file", "line", "message")

SUITE = """echo '@@@BUILD_STEP unit@@@'
echo '@@@STEP_LINK@report@https://example.org/report@@@'
echo '<testsuite><testcase classname="unit" name="sum">{}</testcase></testsuite>' >results.xml
exit {}
"""
COMMITS = [
    ("Start", {"build.sh": "echo built\n", "test.sh": SUITE.format("", 0)}),
    ("Add in another order", {"test.sh": SUITE.format('<failure message="sum is 3, not 4"/>', 1)}),
    ("Rename a variable", {"build.sh": "echo \"sum.c:7:3: error: 'total' undeclared\"; exit 1\n"}),
]


def land(subject: str, files: dict[str, str]) -> str:
    clone = SITE / "clone"
    for name, text in files.items():
        (clone / name).write_text(text)
    run("git", "add", ".", cwd=clone)
    run("git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org", "commit", "--message", subject, cwd=clone)
    run("git", "push", "../project.git", "main", cwd=clone)
    return run("git", "rev-parse", "HEAD", cwd=clone).strip()


def furnish(program: Path) -> None:
    OWN.mkdir(parents=True)
    hashes = {name: token_hash(token) for name, token in TOKENS.items()}
    (SITE / "builders.yaml").write_text(Template(Path(__file__).with_suffix(".yaml").read_text()).substitute(hashes))
    (OWN / "token").write_text(TOKENS["WORKER"])
    run(program, "worker", "init", "--coordinator=https://ci.example.org", "--name=linux-1", "--dir", WORKER)
    run("git", "init", "--initial-branch=main", "--template=", "--bare", SITE / "project.git")
    run("git", "init", "--initial-branch=main", SITE / "clone")
    os.mkfifo(SITE / "gate")


def working(program: Path, farm: Farm) -> contextlib.AbstractContextManager[Process]:
    return started([program, "worker", "run", "--dir", WORKER, "--coordinator", farm.url], SITE / "worker.log", {})


def is_settled(farm: Farm) -> bool:
    builds = [farm.get(f"builds/{build['id']}") for build in farm.get("builds")["builds"]]
    return (
        all(build["state"] == "finished" for build in builds)
        and all(failure["verdict"] != "pending" for build in builds for failure in build["failures"])
        and all(incident["state"] != "searching" for incident in farm.get("incidents")["incidents"])
    )


def live_a_history(farm: Farm) -> None:
    def settle(commit: str) -> None:
        route = f"builds?builder=test&commit={commit}"
        wait_for(f"the builds of {commit}", lambda: farm.get(route)["builds"] and is_settled(farm), PATIENCE)

    for subject, files in COMMITS:
        settle(land(subject, files))
    farm.post("workers/away/pause", {"reason": "New disks"})


def routes_of(farm: Farm, build: int) -> Iterator[str]:
    route, found = f"api/v1/builds/{build}", farm.get(f"builds/{build}")
    yield route
    yield from (f"{route}/steps/{step['number']}/log" for step in found["steps"])
    if found["artifacts"]:
        yield f"{route}/artifacts"


def answers(farm: Farm, routes: list[str]) -> dict[str, Any]:
    found = {}
    for route in routes:
        if route.endswith(("/log", "/artifacts")):
            body = trial.download(farm, route)
            found[route] = {"bytes": len(body), "sha256": hashlib.sha256(body).hexdigest()}
        else:
            found[route] = http.call(f"{farm.url}/{route}", authorization=f"Bearer {farm.admin_token}")
    return found


def history(farm: Farm) -> dict[str, Any]:
    builds = [build["id"] for build in farm.get("builds")["builds"] if build["state"] == "finished"]
    routes = [route for build in builds for route in routes_of(farm, build)]
    routes += [f"api/v1/incidents/{incident['id']}" for incident in farm.get("incidents")["incidents"]]
    routes += ["api/v1/incidents", "api/v1/reports", "api/v1/audit", "api/v1/workers/away"]
    return answers(farm, [*routes, "buildbot/api/v2/builds/1", "buildbot/api/v2/changes"])


def interrupt_a_build(program: Path) -> tuple[int, dict[str, Any]]:
    """Returns the build that only the journal has whole, and all that was served before."""
    with contextlib.ExitStack() as coordinator:
        farm = coordinator.enter_context(trial.serving(program, SITE, TOKENS["ADMIN"]))
        with working(program, farm) as worker:
            farm.processes.append(worker)
            live_a_history(farm)
            build = farm.post("builds", {"builder": "unsent"})["id"]
            steps = wait_for("its first step", lambda: farm.get(f"builds/{build}")["steps"], PATIENCE)
            log = f"api/v1/builds/{build}/steps/{steps[0]['number']}/log"
            wait_for("its first line", lambda: trial.download(farm, log), PATIENCE)
            served = history(farm)
            coordinator.close()
            (SITE / "gate").write_text("")
            (journal,) = (OWN / "journals").glob(f"{build}.*")
            wait_for("the build to end", lambda: b"build_finished" in journal.read_bytes(), PATIENCE)
    return build, served


def deliver(program: Path, build: int) -> dict[str, Any]:
    with trial.serving(program, SITE, TOKENS["ADMIN"]) as farm, working(program, farm):
        wait_for("the journal", lambda: is_settled(farm), PATIENCE)
        found = answers(farm, list(routes_of(farm, build)))
    # The rest is not the journal's: when it arrived, and what that day's coordinator made of it.
    arrived = found[f"api/v1/builds/{build}"]
    causes = [{key: failure[key] for key in CAUSE} for failure in arrived["failures"]]
    if len(causes) != 2:
        raise SetupError(f"the unsent build did not arrive whole: {arrived}")
    found[f"api/v1/builds/{build}"] = {key: arrived[key] for key in ("id", "outcome", "steps")} | {"failures": causes}
    return found


def pack() -> bytes:
    archive = SITE / "site.tar"
    run("tar", "--create", "--file", archive, "--exclude=*.sample", *KEPT, cwd=SITE)
    if str(ROOT).encode() in archive.read_bytes():
        raise SetupError("the data names the checkout")
    # Its window reaches across the pages that repeat in SQLite's write-ahead log.
    run("zstd", "-19", archive)
    return archive.with_suffix(".tar.zst").read_bytes()


def as_lines(recorded: dict[str, Any]) -> str:
    return "{\n" + ",\n".join(f"{json.dumps(route)}: {json.dumps(recorded[route])}" for route in recorded) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/store-data", description=__doc__)
    default = TARGET / "debug" / "buildwright"
    parser.add_argument("--binary", type=Path, default=default, help="default: target/debug/buildwright")
    parser.add_argument("--replace", action="store_true", help="only for a version that is not released")
    options = parser.parse_args()
    folder = STORED / version_of(options.binary)
    if folder.exists() and not options.replace:
        raise SetupError(f"{folder.relative_to(ROOT)} exists. Unless that version is released, give --replace")

    socket.sethostname(HOST)
    run("mount", "--types", "tmpfs", "none", SITE.parent)
    program = Path(shutil.copy(options.binary, SITE.parent))
    os.environ.clear()
    os.environ.update(PATH=f"/usr/local/bin{os.pathsep}{os.defpath}", HOME=str(SITE), GIT_CONFIG_NOSYSTEM="1")
    furnish(program)
    build, served = interrupt_a_build(program)
    archive = pack()
    delivered = deliver(program, build)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "site.tar.zst").write_bytes(archive)
    (folder / "served.json").write_text(as_lines(served))
    (folder / "delivered.json").write_text(as_lines(delivered))
    say(f"wrote {folder.relative_to(ROOT)}")
