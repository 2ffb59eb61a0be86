"""A throwaway Windows for Wine, which is unpacked under target/tools."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import apt, toolchains
from .common import SetupError, run

# Rust's library imports this function, which Wine 8 lacks.
RANDOM = """int SystemFunction036(void *, unsigned long);
__declspec(dllexport) int ProcessPrng(void *into, unsigned long long size) { return SystemFunction036(into, size); }
"""


@dataclass(frozen=True)
class Wine:
    loader: Path
    variables: dict[str, str]
    drive_c: Path


def install(system32: Path) -> tuple[Path, Path]:
    """Returns the loader and the server."""
    tools = apt.unpacked("wine", "wine64")
    server = tools.find("usr/lib/wine/wineserver64")
    # Debian's script looks for the server in /usr, and only its installer would hand zlib to Wine.
    script = tools.root / "usr/lib/wine/wineserver"
    script.unlink(missing_ok=True)
    script.symlink_to(server)
    system32.mkdir(parents=True, exist_ok=True)
    shutil.copy(tools.find("usr/x86_64-w64-mingw32/lib/zlib1.dll"), system32)
    if not (library := system32 / "bcryptprimitives.dll").exists():
        run(toolchains.windows().cc, "-shared", "-xc", "-", "-ladvapi32", "-o", library, input=RANDOM)
    return tools.launcher("wine", "usr/lib/wine/wine64"), server


@contextlib.contextmanager
def booted(prefix: Path) -> Iterator[Wine]:
    """At the end it stops the wineserver of this prefix, and with it every program there."""
    loader, server = install(prefix / "drive_c/windows/system32")
    variables = {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        # No offers to download .NET or a browser, and no entries in the user's menus.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
        "DISPLAY": "",
        "LC_ALL": "C.UTF-8",
    }
    wine, environment = Wine(loader, variables, prefix / "drive_c"), os.environ | variables
    try:
        # Wine's services would hold a pipe open.
        with (prefix.parent / "wineboot.log").open("w") as log:
            if subprocess.call([loader, "wineboot", "--init"], env=environment, stdout=log, stderr=log) != 0:
                raise SetupError(f"Wine did not start: see {log.name}")
        yield wine
    finally:
        for option in ("--kill", "--wait"):
            subprocess.run([server, option], check=False, env=environment)
