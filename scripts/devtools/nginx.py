"""Becomes Debian's nginx, with this program's arguments."""

from __future__ import annotations

import os
import sys

from . import apt


def main() -> int:
    root = apt.unpacked("nginx", "nginx").root
    libraries = os.pathsep.join(map(str, root.glob("**/lib/*-linux-gnu")))
    os.execve(root / "usr/sbin/nginx", ["nginx", *sys.argv[1:]], os.environ | {"LD_LIBRARY_PATH": libraries})
