"""Chromium, which can reach only loopback."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from devtools import apt
from playwright.sync_api import Browser, Page, ViewportSize, sync_playwright

DESKTOP: ViewportSize = {"width": 1280, "height": 800}
PHONE: ViewportSize = {"width": 375, "height": 740}
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def install() -> tuple[Path, dict[str, str]]:
    """Returns the program and its variables: the one on PATH, or else Debian's, unpacked under target/tools."""
    if found := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome"):
        return Path(found), {}
    tools = apt.unpacked("chromium", "chromium", "chromium-common", "fonts-dejavu-core")
    libraries = [*tools.root.glob("usr/lib/*-linux-gnu"), *tools.root.glob("usr/lib/*-linux-gnu/pulseaudio")]
    libraries += tools.root.glob("lib/*-linux-gnu")
    variables = {
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        "XDG_DATA_HOME": str(tools.root / "usr/share"),
    }
    if (fonts := tools.root / "etc/fonts/fonts.conf").exists():
        variables["FONTCONFIG_FILE"] = str(fonts)
    return tools.find("usr/lib/chromium/chromium"), variables


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    program, variables = install()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS, env={**os.environ, **variables})
        with contextlib.closing(browser):
            yield browser


def accessibility_faults(page: Page, *only: str) -> list[str]:
    """What axe-core finds against WCAG's levels A and AA and its own best practice, or by these rules alone."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((resources.files("axe_playwright_python") / "axe.min.js").read_text(encoding="utf-8"))
    options = {"preload": False, "resultTypes": ["violations"]} | ({"runOnly": list(only)} if only else {})
    violations = page.evaluate("options => axe.run(options).then(result => result.violations)", options)
    return [f"{it['id']}: {it['nodes'][0]['html'][:200]}: {it['nodes'][0]['failureSummary']}" for it in violations]
