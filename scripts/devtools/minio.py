"""A throwaway MinIO on loopback, with one empty bucket."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

from . import conda, daemon, http
from .common import free_port, say

VERSION = "2025.01.20.14.49.07"
BUCKET = "buildwright"


def start(folder: Path, detach: bool) -> dict[str, str]:
    program = conda.program("minio-server", VERSION, "minio")
    say(f"starting MinIO from {program.parent}")
    home = folder / "minio"
    (home / "data" / BUCKET).mkdir(parents=True)
    address, access_key, secret_key = f"127.0.0.1:{free_port()}", "buildwright", secrets.token_hex(16)
    # No proxy, no check for updates, and no console on a second port.
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "MINIO_ROOT_USER": access_key,
        "MINIO_ROOT_PASSWORD": secret_key,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }

    def ready() -> bool:
        return http.answers(f"http://{address}/minio/health/cluster")

    command: list[str | Path] = [program, "server", "--address", address, "data"]
    daemon.start(folder, "minio", command, ready, env=env, cwd=home, start_new_session=detach)
    return {
        "MINIO_ADDRESS": address,
        "MINIO_BUCKET": BUCKET,
        "MINIO_ACCESS_KEY": access_key,
        "MINIO_SECRET_KEY": secret_key,
    }
