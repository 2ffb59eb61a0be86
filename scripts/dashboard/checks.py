"""Visits a running coordinator in Chromium. tests/e2e/chromium.rs sets the scene, and describes it in JSON."""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path
from typing import Any

from devtools.common import SetupError
from playwright.sync_api import Browser, Page, expect

from .browser import DESKTOP, PHONE, accessibility_faults, chromium, install

#: Only a test that is failing waits this long, in milliseconds.
PATIENCE = 60_000


class Visitor:
    """A browser's window, and all that went wrong in it."""

    def __init__(self, browser: Browser, url: str, script: bool = True) -> None:
        self.url = url
        self.faults: list[str] = []
        context = browser.new_context(base_url=url, viewport=DESKTOP, java_script_enabled=script)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.set_default_timeout(PATIENCE)
        self.page = page = context.new_page()
        page.on("console", lambda said: self.expect(said.type not in ("error", "warning"), f"console: {said.text}"))
        page.on("pageerror", lambda error: self.expect(False, f"the script failed: {error}"))
        page.on("dialog", lambda dialog: self.expect(False, f"a dialog says {dialog.message}"))
        page.on("request", lambda sent: self.expect(sent.url.startswith(url), f"it asks for {sent.url}"))

    def expect(self, holds: object, fault: str) -> None:
        if not holds:
            self.faults.append(f"{self.page.url}: {fault}")

    def sign_in(self, token: str) -> None:
        """From the page that it is on, and back to it."""
        here = self.page.url
        self.page.get_by_role("link", name="Sign in").click()
        self.page.get_by_label("token").fill(token)
        self.page.keyboard.press("Enter")
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        expect(self.page).to_have_url(here)


def pages(browser: Browser, scene: Any) -> list[str]:
    """`pages` says of each address whether it shows the `hostile` text. `refused` gives a status and its reason."""
    visitor, plain = Visitor(browser, scene["url"]), Visitor(browser, scene["url"], script=False)
    page, links = visitor.page, set[str]()
    page.goto("sign-in")
    inspect(visitor, "")
    # Only an admin is shown every form.
    page.goto("")
    visitor.sign_in("admin")
    plain.page.context.add_cookies(page.context.cookies())  # type: ignore[arg-type]

    for path, is_hostile in scene["pages"].items():
        for each in (plain, visitor):
            response = each.page.goto(path)
            each.expect(response and response.ok, f"it answers {response and response.status}")
            text = each.page.locator("main").text_content() or ""
            each.expect(each.page.get_by_role("heading", level=1).is_visible(), "it has no heading")
            each.expect(not is_hostile or scene["hostile"] in text, "the hostile text is missing, or is not text")
        inspect(visitor, scene["hostile"])
        links.update(
            page.locator("a[href]:not(.lines a)").evaluate_all("all => all.map(it => it.href.baseVal ?? it.href)")
        )
        if folder := scene.get("pictures"):
            page.screenshot(path=Path(folder, re.sub(r"\W+", "-", path)[:40] + ".png"), full_page=True)

    for link in sorted({link.partition("#")[0] for link in links if link.startswith(scene["url"])}):
        visitor.expect((status := page.request.get(link).status) == 200, f"the link {link} answers {status}")

    faults = visitor.faults + plain.faults
    for path, (status, reason) in scene["refused"].items():
        visitor.faults = []
        response = page.goto(path)
        visitor.expect(response and response.status == status, f"it answers {response and response.status}")
        visitor.expect(reason in page.locator("main").inner_text(), f"it does not say {reason!r}")
        visitor.expect(not page.locator("main :is(script, img)").count(), "text became markup")
        # The browser itself notes the status.
        faults += [fault for fault in visitor.faults if f"status of {status}" not in fault]
    visitor.faults = []
    inspect(visitor, "")
    return faults + visitor.faults


def inspect(visitor: Visitor, hostile: str) -> None:
    """Looks at a page in light at a desk, and then in the dark on a phone."""
    page = visitor.page
    live = page.locator("body :is(script, style, iframe, [style], [onerror], [href^=javascript], img:not(.brand *))")
    visitor.expect(not live.count(), f"{hostile} became markup, or a style is inline")
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    faults = accessibility_faults(page)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    faults += accessibility_faults(page, "color-contrast", "scrollable-region-focusable")
    visitor.expect(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "it is wider than a phone")
    visitor.expect(not faults, "\n    ".join(faults))
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(DESKTOP)


def journeys(browser: Browser, scene: Any) -> list[str]:
    visitor, plain = Visitor(browser, scene["url"]), Visitor(browser, scene["url"], script=False)
    for each in (plain, visitor):
        from_comment_to_cause(each.page, scene)
        search(each.page, scene)
    by_keyboard(visitor.page, scene)
    start_and_follow(visitor, scene)
    return visitor.faults + plain.faults


def from_comment_to_cause(page: Page, scene: Any) -> None:
    page.goto(scene["log_link"])
    expect(page.locator(".lines .failure")).to_contain_text(scene["cause"])
    expect(page.locator(".lines .failure")).to_be_in_viewport()
    page.goto(scene["evidence_link"])
    expect(page.locator("mark").first).to_contain_text(scene["cause"])
    expect(page.locator("mark").first).to_be_in_viewport()
    expect(page.locator(".culprit")).to_contain_text(scene["culprit"][:7])
    expect(page.locator("svg .probe.failed").first).to_be_visible()
    expect(page.locator("svg .probe.passed").first).to_be_visible()


def search(page: Page, scene: Any) -> None:
    page.goto(scene["log_link"])
    page.get_by_label("Search the whole log").fill("LINE 1")
    page.keyboard.press("Enter")
    # Of the lines 1 to 3000, those that start with a 1.
    expect(page.get_by_role("status")).to_have_text("1111 lines match. These are the first 100.")
    page.get_by_role("link", name="Search on").click()
    expect(page.get_by_role("status")).to_contain_text("1011 lines match after line")
    page.locator(".lines a").first.click()
    expect(page.locator(":target samp")).to_have_text("line 189")
    expect(page.locator(":target .found")).to_be_in_viewport()

    page.get_by_label("Search for a commit").fill(scene["culprit"][:9])
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(f"/commits/project/{scene['culprit']}"))


def by_keyboard(page: Page, scene: Any) -> None:
    page.goto(scene["build"])
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    page.keyboard.press("f")
    expect(page.locator("#failure-1")).to_be_focused()
    page.get_by_role("button", name="Copy").first.press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("git clone ")
    page.keyboard.press("/")
    page.keyboard.type("no luck")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text(scene["cause"])


def start_and_follow(visitor: Visitor, scene: Any) -> None:
    """The builder `live` prints, waits at the gate, and so on."""
    page, gate = visitor.page, Path(scene["gate"])
    home = page.context.new_page()
    home.goto("")
    expect(home.locator("#activity")).to_contain_text("Nothing runs")

    page.goto("builders/live")
    expect(page.get_by_role("button", name="Start a build")).to_have_count(0)
    visitor.sign_in("operator")
    page.get_by_role("button", name="Start a build").click()
    expect(home.locator("#activity")).to_contain_text("live #1")
    page.get_by_role("link", name="talk").click()

    rows = page.locator(".lines samp")
    expect(rows).to_have_text(["first", "half"])
    page.evaluate("window.sameDocument = true")
    gate.write_text("\n")
    expect(rows).to_have_text(["first", "half and whole", scene["hostile"]])
    expect(rows.last.locator(".red")).to_be_visible()
    gate.write_text("\n")
    expect(rows.last).to_have_text("5000")
    expect(rows.last).to_be_in_viewport()
    expect(page.get_by_role("link", name="Earlier lines")).to_be_visible()
    numbers = [int(number) for number in page.locator(".lines a").all_text_contents()]
    assert numbers == list(range(numbers[0], 5004)) and len(numbers) <= 1000, numbers
    gate.write_text("\n")
    expect(page.get_by_role("heading", level=1)).to_contain_text("failed")
    expect(page.locator(".lines .failure")).to_be_in_viewport()
    assert page.evaluate("window.sameDocument")
    expect(home.locator("#broken")).to_contain_text("the last straw")


def old_links(browser: Browser, scene: Any) -> list[str]:
    """The dashboard is private, so the first link goes by way of the sign-in."""
    visitor = Visitor(browser, scene["url"])
    page = visitor.page
    for index, (link, place) in enumerate(scene["links"]):
        page.goto(link, wait_until="commit")
        if index == 0:
            page.wait_for_url(re.compile(r"sign-in\?next=buildbot%2Flink"))
            page.get_by_label("token").fill("viewer")
            page.keyboard.press("Enter")
        expect(page).to_have_url(scene["url"] + place)
    return visitor.faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/chromium", description=__doc__)
    parser.add_argument("check", choices=["install", "pages", "journeys", "old_links"])
    parser.add_argument("scene", nargs="?", type=json.loads)
    arguments = parser.parse_args()
    if arguments.check == "install":
        install()
        return 0
    expect.set_options(timeout=PATIENCE)
    with chromium() as browser:
        checks = {"pages": pages, "journeys": journeys, "old_links": old_links}
        if faults := checks[arguments.check](browser, arguments.scene):
            raise SetupError("\n".join(faults))
    return 0
