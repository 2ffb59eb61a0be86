"""Opens pull requests against an LLVM whose main has one broken test, and checks their statuses."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devtools.common import SetupError, wait_for

from .breakage import expect, plant
from .farm import LONGEST_BUILD, WORKER, Farm
from .projects import LLVM, Mistake
from .repository import Repository

STATUS_CONTEXT = "buildwright/pr"
PUSH_TRIGGER = "      push: main\n"
#: One result may take several clean builds.
RESULT_TIMEOUT_SECONDS = 4 * LONGEST_BUILD

MAIN_BREAK = Mistake(
    title="[FileCheck] Reword the error for empty input",
    file="llvm/utils/FileCheck/FileCheck.cpp",
    right="' is empty.",
    wrong="' has no content.",
    cause="FileCheck/check-empty.txt",
)

#: Checks for a cache entry before it creates one, so only its first run in a build directory fails.
WARM_ONLY_TEST = """\
RUN: mkdir -p %t.{cache_name}
RUN: ls %t.{cache_name} > %t.listing
RUN: touch %t.{cache_name}/entry
RUN: FileCheck %s --allow-empty --input-file %t.listing
CHECK: entry
"""


@dataclass(frozen=True)
class Change:
    """Replaces `old_text` in `file` with `new_text`, or appends if `old_text` is empty."""

    title: str
    file: str
    old_text: str
    new_text: str
    expected_state: str


def check_pull_request_statuses(farm: Farm, repository: Repository, rig_directory: Path) -> None:
    """Requires that main has no broken test yet."""
    base_commit = break_main(farm, repository)
    enable_pull_request_builds(farm, rig_directory)

    heads: list[tuple[Change, int, str]] = []
    for change in list_changes(base_commit):
        number, head = repository.open_pull_request(change.title, change.file, change.old_text, change.new_text)
        print(f"## #{number}: {change.title}\n", flush=True)
        status = wait_for_final_status(farm, repository, head)
        print(f"{format_status(status)}\n", *repository.comments(number), sep="\n", flush=True)
        heads.append((change, number, head))

    # A later build can revise a verdict, so each status is read again.
    print("## Statuses\n", flush=True)
    mismatches = []
    for change, number, head in heads:
        status = wait_for_final_status(farm, repository, head)
        print(f"#{number} {change.title}: {format_status(status)}", flush=True)
        if status["status"] != change.expected_state:
            mismatches.append(f"#{number} has the status {status['status']}, expected {change.expected_state}")
    if mismatches:
        raise SetupError("; ".join(mismatches))


def list_changes(base_commit: str) -> list[Change]:
    """The innocent change is last, so it is built in the tree that the other two have used."""
    second_break = LLVM.mistakes[-1]
    # A workspace that `--warm` reuses must not already have the cache.
    warm_only_test = WARM_ONLY_TEST.format(cache_name=base_commit[:12])
    return [
        Change(second_break.title, second_break.file, second_break.right, second_break.wrong, "failure"),
        Change("[FileCheck] Test a cache", "llvm/test/FileCheck/warm-only.txt", "", warm_only_test, "failure"),
        Change("[docs] Add a line to the README", "llvm/README.txt", "", "\n", "success"),
    ]


def break_main(farm: Farm, repository: Repository) -> str:
    """Merges `MAIN_BREAK`, and returns the new tip of main."""
    expect(farm, repository.fetch_main(), "passed")
    plant(farm, repository, MAIN_BREAK)
    commit = repository.fetch_main()
    tests = {failure["subject"] for failure in farm.finished_build(commit)["failures"]}
    if len(tests) != 1:
        raise SetupError(f"expected one failed test on main, got {tests}")
    return commit


def enable_pull_request_builds(farm: Farm, rig_directory: Path) -> None:
    """Adds a `pull_request` trigger to the example's builder. Its recipe is unchanged, so main stays warm."""
    example = LLVM.example.read_text()
    if example.count(PUSH_TRIGGER) != 1:
        raise SetupError(f"{LLVM.example} does not contain {PUSH_TRIGGER!r} exactly once")
    builder_file, config_file = rig_directory / "premerge.yaml", rig_directory / "builders.yaml"
    builder_file.write_text(example.replace(PUSH_TRIGGER, PUSH_TRIGGER + PUSH_TRIGGER.replace("push", "pull_request")))
    config = json.loads(config_file.read_text())
    config["include"] = str(builder_file)
    config["workers"][WORKER]["pull_requests"] = "trusted"
    config_file.write_text(json.dumps(config, indent=2))
    farm.post("reload", {})
    # Pull requests that are open before the first poll of the forge are not built.
    log = farm.processes[0].log
    wait_for("the first poll of Gitea", lambda: "watching the pull requests of" in log.read_text(), 60)


def wait_for_final_status(farm: Farm, repository: Repository, head: str) -> Any:
    """Gitea's status of `head`, once it is not pending, every build has finished and every status is delivered."""

    def get_final_status() -> Any:
        if any(build["state"] != "finished" for build in farm.get("builds?limit=1000")["builds"]):
            return None
        if any(report["state"] == "due" for report in farm.get("reports?kind=status&limit=1000")["reports"]):
            return None
        status = repository.get_status(head, STATUS_CONTEXT)
        return status if status and status["status"] != "pending" else None

    return wait_for(f"the final status of {head}", get_final_status, RESULT_TIMEOUT_SECONDS)


def format_status(status: Any) -> str:
    return f"{status['status']} ({status['description']})"
