"""A project's source as a git repository, and its copy on Gitea."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devtools import apt, http
from devtools.common import SetupError, run, say, wait_for

from .projects import Project

GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "Rig",
    "GIT_AUTHOR_EMAIL": "rig@example.invalid",
    "GIT_COMMITTER_NAME": "Rig",
    "GIT_COMMITTER_EMAIL": "rig@example.invalid",
    "no_proxy": "127.0.0.1",
}


@dataclass(frozen=True)
class Merged:
    number: int
    commit: str


def git(tree: Path, *arguments: str) -> str:
    return run("git", *arguments, cwd=tree, env=os.environ | GIT_ENVIRONMENT).strip()


def fetch(project: Project, folder: Path) -> Path:
    """A working tree at one commit of upstream's source. It is downloaded only once."""
    tree, stamp = folder / "source", folder / "source-is-complete"
    if not stamp.exists():
        say(f"fetching the source package {project.debian_source} with apt-get")
        archive = apt.download_source(project.debian_source, folder / "download")
        shutil.rmtree(tree, ignore_errors=True)
        tree.mkdir()
        project.unpack(archive, tree)
        git(tree, "init")
        git(tree, "add", "--force", ".")
        git(tree, "commit", "--message", f"Import {archive.name}")
        git(tree, "tag", "upstream")
        shutil.rmtree(archive.parent)
        stamp.touch()
    git(tree, "checkout", "--force", "--detach", "upstream")
    return tree


class Repository:
    """Made on Gitea, with `tree` as its branch main."""

    def __init__(self, gitea: dict[str, str], name: str, tree: Path) -> None:
        site, user, self.token = gitea["GITEA_URL"], gitea["GITEA_USER"], gitea["GITEA_TOKEN"]
        self.tree = tree
        self.full_name = f"{user}/{name}"
        self.page = f"{site}/{self.full_name}"
        self.url = f"{self.page}.git"
        self.api_url = f"{site}/api/v1"
        self.push_url = self.url.replace("://", f"://{user}:{self.token}@")
        http.call(f"{self.api_url}/user/repos", {"name": name, "default_branch": "main"}, f"token {self.token}")
        git(tree, "push", self.push_url, "HEAD:refs/heads/main")
        self.first_commit = git(tree, "rev-parse", "HEAD")

    def fetch_main(self) -> str:
        """Returns the commit at the tip of main."""
        git(self.tree, "fetch", self.url, "main")
        return git(self.tree, "rev-parse", "FETCH_HEAD")

    def open_pull_request(self, title: str, file: str, old: str, new: str) -> tuple[int, str]:
        """Returns the number and head of a pull request that replaces `old` in `file` with `new`.

        If `old` is empty it appends `new`, and creates `file` if necessary.
        """
        git(self.tree, "checkout", "--detach", self.fetch_main())
        path = self.tree / file
        text = path.read_bytes() if path.exists() else b""
        if old and text.count(old.encode()) != 1:
            raise SetupError(f"this release's {file} does not hold {old!r} exactly once")
        path.write_bytes(text.replace(old.encode(), new.encode()) if old else text + new.encode())
        git(self.tree, "add", file)
        git(self.tree, "commit", "--message", title)
        branch = f"change-{git(self.tree, 'rev-parse', '--short', 'HEAD')}"
        git(self.tree, "push", self.push_url, f"HEAD:refs/heads/{branch}")
        number = self.post_when_ready("pulls", {"head": branch, "base": "main", "title": title})["number"]
        return number, git(self.tree, "rev-parse", "HEAD")

    def merge(self, title: str, file: str, old: str, new: str) -> Merged:
        """Lands a pull request that replaces `old` in `file`, squashed as LLVM's are. With no `old` it appends."""
        number, _ = self.open_pull_request(title, file, old, new)
        self.post_when_ready(f"pulls/{number}/merge", {"Do": "squash"})
        return Merged(number, self.call(f"pulls/{number}")["merge_commit_sha"])

    def get_status(self, commit: str, context: str) -> Any:
        """The newest status of `commit` with this `context`, or None."""
        statuses = self.call(f"commits/{commit}/status")["statuses"] or []
        return next((status for status in statuses if status["context"] == context), None)

    def comments(self, pull_request: int) -> list[str]:
        return [comment["body"] for comment in self.call(f"issues/{pull_request}/comments")]

    def post_when_ready(self, path: str, body: object) -> Any:
        """Gitea takes in a push, and checks a pull request for conflicts, in the background."""

        def attempt() -> list[Any] | None:
            try:
                return [self.call(path, body)]
            except http.HttpError as error:
                if error.status in (404, 405):
                    return None
                raise

        return wait_for(f"Gitea to accept {path}", attempt, 300)[0]

    def call(self, path: str, body: object = None) -> Any:
        return http.call(f"{self.api_url}/repos/{self.full_name}/{path}", body, f"token {self.token}")
