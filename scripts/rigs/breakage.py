"""Merges pull requests that break a real project, and checks the comments that they get."""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from devtools import gitea, servers
from devtools.common import TARGET, SetupError, free_port, say, tail, wait_for

from .farm import WORKER, Farm, add_binary_option, copy_program, started, token_hash
from .projects import Mistake, Project
from .repository import Merged, Repository, fetch

LONGEST_COMMENT = 2000
LONGEST_SEARCH = 1800
BATCH, CULPRITS_PLACE = 16, 10

#: Runs while main passes. Its last parameter is the rig's directory.
Scenario = Callable[[Farm, Repository, Path], None]


def add_options(parser: argparse.ArgumentParser, project: Project, premerge_scenario: Scenario | None = None) -> None:
    add_binary_option(parser)
    parser.add_argument("--warm", action="store_true", help="reuse the worker's workspace from the last run")
    parser.add_argument("--reproduce", action="store_true", help="also run each comment's commands in an empty folder")
    parser.add_argument("--keep", action="store_true", help="keep serving at the end, until Ctrl-C")
    if premerge_scenario:
        parser.add_argument("--premerge-only", action="store_true", help="run only the scenario of open pull requests")
    parser.set_defaults(premerge_only=False, rig=lambda options: rig(project, options, premerge_scenario))


def rig(project: Project, options: argparse.Namespace, premerge_scenario: Scenario | None) -> None:
    if missing := [program for program in project.programs if not shutil.which(program)]:
        raise SetupError(f"install these first, as they are not on PATH: {' '.join(missing)}")
    folder = TARGET / "rigs" / project.name
    folder.mkdir(parents=True, exist_ok=True)
    program = copy_program(options.binary, folder)
    tree = fetch(project, folder)
    port = prepare_workspace(folder, options.warm)

    with contextlib.ExitStack() as stack:
        forge = gitea.start(stack.enter_context(servers.temporary_folder()), detach=False, port=port)
        repository = Repository(forge, project.name, tree)
        farm = stack.enter_context(running(program, folder, project, repository))
        say(f"the dashboard is at {farm.url}, the repository at {repository.page}, and logs are in {folder}")
        try:
            if not options.premerge_only:
                break_and_fix(project, farm, repository, folder if options.reproduce else None)
            if premerge_scenario:
                premerge_scenario(farm, repository, folder)
        except SetupError as error:
            if not options.keep:
                raise
            say(str(error))
        if options.keep:
            say("still serving; Ctrl-C ends it")
            signal.pause()


def prepare_workspace(folder: Path, warm: bool) -> int:
    """Returns the port for Gitea. To the worker another port is another repository, which it builds from clean."""
    last_port = folder / "gitea-port"
    if not (warm and last_port.exists()):
        shutil.rmtree(folder / "worker", ignore_errors=True)
        last_port.write_text(str(free_port()))
    return int(last_port.read_text())


@contextlib.contextmanager
def running(program: Path, folder: Path, project: Project, repository: Repository) -> Iterator[Farm]:
    address, token, admin_token = f"127.0.0.1:{free_port()}", secrets.token_hex(16), secrets.token_hex(16)
    config, data, token_file = folder / "builders.yaml", folder / "coordinator", folder / "worker.token"
    config.write_text(json.dumps(configuration(project, repository, token, admin_token), indent=2))
    token_file.write_text(token)
    shutil.rmtree(data, ignore_errors=True)

    farm = Farm(f"http://{address}", [], admin_token)
    serve: list[str | Path] = [program, "serve", "--config", config, "--data", data, "--listen", address]
    work: list[str | Path] = [program, "worker", "run", "--dir", folder / "worker", "--coordinator", farm.url]
    work += ["--name", WORKER, "--token-file", token_file]
    with started(serve, folder / "coordinator.log", {"GITEA_TOKEN": repository.token}) as coordinator:
        farm.processes.append(coordinator)
        wait_for("the coordinator to start", farm.is_up, 60)
        with started(work, folder / "worker.log", {}) as worker:
            farm.processes.append(worker)
            yield farm


def configuration(project: Project, repository: Repository, worker_token: str, admin_token: str) -> dict[str, object]:
    forge = {
        "kind": "gitea",
        "repo": repository.full_name,
        "api_url": repository.api_url,
        "token": {"env": "GITEA_TOKEN"},
    }
    return {
        "include": str(project.example),
        "tokens": {"rig": {"token_sha256": token_hash(admin_token), "role": "admin"}},
        "repositories": {project.name: {"url": repository.url, "poll": "1s", "forge": forge}},
        "workers": {WORKER: {"token_sha256": token_hash(worker_token)}},
    }


def break_and_fix(project: Project, farm: Farm, repository: Repository, scratch: Path | None) -> None:
    print("## Upstream's source\n", flush=True)
    expect(farm, repository.first_commit, "passed")
    for mistake in project.mistakes:
        comment = plant(farm, repository, mistake)
        if scratch:
            reproduce(comment, mistake, scratch)
        revert_fault(farm, repository, mistake)
    hide_in_batch(project, farm, repository)
    revert_fault(farm, repository, project.mistakes[-1])


def revert_fault(farm: Farm, repository: Repository, mistake: Mistake) -> None:
    title = f'Revert "{mistake.title}"'
    fix = repository.merge(title, mistake.file, mistake.wrong, mistake.right)
    print(f"## #{fix.number}: {title}\n", flush=True)
    expect(farm, fix.commit, "passed")
    if comments := repository.comments(fix.number):
        raise SetupError(f"the fix got a comment: {comments}")


def hide_in_batch(project: Project, farm: Farm, repository: Repository) -> None:
    """Merges the last mistake among innocent pull requests while the worker is paused, so that one build has all."""
    mistake, merged = project.mistakes[-1], []
    print(f"## One breaking commit among {BATCH}\n", flush=True)
    farm.post(f"workers/{WORKER}/pause", {})
    for place in range(BATCH):
        file = project.bystanders[place % len(project.bystanders)]
        edit = (mistake.title, mistake.file, mistake.right, mistake.wrong)
        merged.append(repository.merge(*(edit if place == CULPRITS_PLACE else (f"Space out {file}", file, "", "\n"))))
    wait_for("the batch", lambda: farm.get(f"builds?commit={merged[-1].commit}")["builds"], 60)
    farm.post(f"workers/{WORKER}/resume", {})
    start = time.monotonic()
    expect(farm, merged[-1].commit, "failed")
    culprit = merged.pop(CULPRITS_PLACE)
    await_comment(farm, repository, culprit, mistake, start)
    incident = farm.get(f"incidents/{farm.get('incidents')['incidents'][0]['id']}")
    probes = [f"{probe['commit'][:7]} {probe['showing']} in {duration(probe)}" for probe in incident["probes"]]
    print(f"It is #{culprit.number}. {len(probes)} probes found it: {', '.join(probes)}\n", flush=True)
    if innocent := [it.number for it in merged if repository.comments(it.number)]:
        raise SetupError(f"innocent pull requests got a comment: {innocent}")


def plant(farm: Farm, repository: Repository, mistake: Mistake) -> str:
    merged = repository.merge(mistake.title, mistake.file, mistake.right, mistake.wrong)
    start = time.monotonic()
    print(f"## #{merged.number}: {mistake.title}\n", flush=True)
    expect(farm, merged.commit, "failed")
    return await_comment(farm, repository, merged, mistake, start)


def await_comment(farm: Farm, repository: Repository, merged: Merged, mistake: Mistake, start: float) -> str:
    try:
        comments = wait_for("a comment", lambda: repository.comments(merged.number), LONGEST_SEARCH)
    except SetupError as error:
        raise SetupError(f"{error}; the coordinator has {farm.get('reports')}") from error
    comment, size = comments[0], len(comments[0].encode())
    print(f"A comment of {size} bytes came after {time.monotonic() - start:.1f} s:\n\n{comment}\n", flush=True)
    if len(comments) > 1 or size >= LONGEST_COMMENT or mistake.cause not in comment:
        raise SetupError(f"expected one comment, under {LONGEST_COMMENT} bytes, that holds {mistake.cause!r}")
    return comment


def expect(farm: Farm, commit: str, outcome: str) -> None:
    build = farm.finished_build(commit)
    ran = [step for step in build["steps"] if step["outcome"] != "skipped"]
    print(f"Build {build['id']} {build['outcome']} in {duration(build)}: {', '.join(map(summary, ran))}\n", flush=True)
    if build["outcome"] != outcome:
        raise SetupError(f"it should have {outcome}: {build['reason'] or build['failures']}")


def summary(step: Any) -> str:
    name = " ".join(filter(None, [step["stage"], step["name"]]))
    counts = " ({passed} passed, {failed} failed)".format(**step["counts"]) if step["counts"] else ""
    return f"{name} {duration(step)}{counts}"


def duration(record: Any) -> str:
    def moment(text: str) -> float:
        whole, _, fraction = text.removesuffix("Z").partition(".")
        return datetime.fromisoformat(f"{whole}+00:00").timestamp() + float(f"0.{fraction}0")

    return f"{moment(record['finished_at']) - moment(record['started_at']):.1f} s"


def reproduce(comment: str, mistake: Mistake, scratch: Path) -> None:
    """Does what a reader would: pastes the comment's commands into a shell."""
    script = re.search(r"In an empty folder:\n(`{3,})\n(.*?)\n\1\n", comment, re.DOTALL)
    if not script:
        raise SetupError("the comment has no commands that start from an empty folder")
    start = time.monotonic()
    with tempfile.TemporaryDirectory(dir=scratch) as empty:
        done = subprocess.run(
            ["sh", "-ec", script[2]], cwd=empty, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    output = done.stdout.decode(errors="replace")
    if done.returncode == 0 or mistake.cause not in output:
        raise SetupError(f"the comment's commands did not fail with {mistake.cause!r}:\n{tail(output)}")
    print(f"Its commands showed the same failure in {time.monotonic() - start:.1f} s.\n", flush=True)
