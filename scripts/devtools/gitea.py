"""A throwaway Gitea on loopback, with one administrator."""

from __future__ import annotations

import os
import pwd
import secrets
from pathlib import Path
from string import Template

from . import conda, daemon, http
from .common import free_port, run, say

VERSION = "1.25.5"
USER = "ci-admin"


def start(folder: Path, detach: bool, port: int | None = None) -> dict[str, str]:
    program = conda.program("gitea", VERSION, "gitea")
    say(f"starting Gitea from {program.parent}")
    home = folder / "gitea"
    (home / "data").mkdir(parents=True)
    port, password, account = port or free_port(), secrets.token_hex(16), pwd.getpwuid(os.geteuid()).pw_name
    url = f"http://127.0.0.1:{port}"
    template = Template(Path(__file__).with_name("gitea.ini").read_text())
    settings = template.substitute(
        account=account, as_root=os.geteuid() == 0, home=home, port=port, secret=secrets.token_hex(16)
    )
    (home / "app.ini").write_text(settings)

    gitea: list[str | Path] = [program, "--work-path", home, "--config", home / "app.ini"]
    # No proxy, and none of the caller's git configuration.
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "USER": account}
    run(*gitea, "migrate", env=env, cwd=home)
    identity = [f"--username={USER}", f"--password={password}", f"--email={USER}@example.invalid"]
    run(*gitea, "admin", "user", "create", "--admin", "--must-change-password=false", *identity, env=env, cwd=home)
    scopes = [f"--username={USER}", "--scopes=all", "--raw"]
    token = run(*gitea, "admin", "user", "generate-access-token", *scopes, env=env, cwd=home).split()[-1]

    def ready() -> bool:
        return http.answers(f"{url}/api/healthz")

    daemon.start(folder, "gitea", [*gitea, "web"], ready, env=env, cwd=home, start_new_session=detach)
    return {"GITEA_URL": url, "GITEA_USER": USER, "GITEA_PASSWORD": password, "GITEA_TOKEN": token}
