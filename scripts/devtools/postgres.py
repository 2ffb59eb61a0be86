"""A throwaway PostgreSQL on loopback."""

from __future__ import annotations

import os
import pwd
import secrets
import shutil
import tempfile
from pathlib import Path
from typing import Any

from . import apt, conda, daemon
from .common import TOOLS, SetupError, free_port, run, say

VERSION = "17"
UNPACKED = TOOLS / "postgresql-debian"


def start(folder: Path, detach: bool, durable: bool = False, sockets: Path | None = None) -> dict[str, str]:
    """With `sockets`, a private folder with a short path, the address is of a Unix socket that asks for no password."""
    programs = find()
    home = make_home(folder)
    data, port, password = home / "data", free_port(), secrets.token_hex(16)
    options = process_options(programs)
    settings = ["--username=test", "--encoding=UTF8", "--locale=C", "--no-sync"]
    settings += ["--auth-host=scram-sha-256", "--auth-local=trust"]
    if sockets and "user" in options:
        shutil.chown(sockets, options["user"])
    (home / "password").write_text(password)
    (home / "password").chmod(0o644)
    run(programs / "initdb", *settings, f"--pwfile={home / 'password'}", data, **options)

    def ready() -> bool:
        status = data / "postmaster.pid"
        return status.exists() and "ready" in status.read_text().split()

    # Room for every test to have a pool of its own. Only a benchmark needs fsync.
    flags = ["-h", "127.0.0.1", "-p", str(port), "-k", str(sockets or ""), "-N", "500", f"--fsync={durable}"]
    command: list[str | Path] = [programs / "postgres", "-D", data, *flags]
    daemon.start(folder, "postgres", command, ready, start_new_session=detach, **options)
    address = f"test@/postgres?host={sockets}&port={port}" if sockets else f"test:{password}@127.0.0.1:{port}/postgres"
    variables = {"BUILDWRIGHT_TEST_POSTGRES": f"postgres://{address}"}
    if libraries := options["env"].get("LD_LIBRARY_PATH"):
        # Some tests start a server of their own from the same programs.
        variables["BUILDWRIGHT_TEST_POSTGRES_LIBRARIES"] = libraries
    return variables


def make_home(folder: Path) -> Path:
    home = folder / "postgres"
    if os.geteuid() == 0:
        # `nobody` may be unable to enter root's checkout.
        home.symlink_to(tempfile.mkdtemp(prefix="buildwright-postgres-"))
        shutil.chown(home, "nobody")
    else:
        home.mkdir(mode=0o700)
    return home.resolve()


def process_options(programs: Path) -> dict[str, Any]:
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}}
    if programs.is_relative_to(UNPACKED):
        options["env"]["LD_LIBRARY_PATH"] = ":".join(map(str, UNPACKED.glob("**/lib/*-linux-gnu*")))
    if os.geteuid() == 0:
        # PostgreSQL refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
    return options


def find() -> Path:
    """The folder of the first PostgreSQL that works."""
    reasons = []
    for source in (from_conda, installed, from_apt):
        try:
            programs = source()
            version = run(programs / "postgres", "--version", **process_options(programs))
        except SetupError as reason:
            reasons.append(f"\n- {reason}")
        else:
            say(f"starting PostgreSQL {version.split()[2]} from {programs}")
            return programs
    raise SetupError("found no PostgreSQL: put its `initdb` or micromamba on PATH" + "".join(reasons))


def from_conda() -> Path:
    return conda.install("postgresql", VERSION)


def installed() -> Path:
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    return newest_under(Path("/"))


def from_apt() -> Path:
    return newest_under(apt.unpacked(UNPACKED.name, "postgresql").root)


def newest_under(root: Path) -> Path:
    versions = root / "usr/lib/postgresql"
    found = [initdb.parent for initdb in versions.glob("[0-9]*/bin/initdb")]
    if not found:
        raise SetupError(f"there is none in {versions}")
    return max(found, key=lambda programs: float(programs.parent.name))
