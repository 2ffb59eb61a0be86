"""Installs PowerShell, and prints the directory of `pwsh`."""

from __future__ import annotations

from . import conda


def main() -> int:
    print(conda.program("powershell", "7.6.6", "pwsh").parent)
    return 0
