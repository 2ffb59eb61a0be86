"""Measures the dashboard in Chromium, against a coordinator and a worker on this machine.

Exits 1 if a goal is missed: home under 150 kB, a line on the page within 100 ms, a large log open at its failure
within 300 ms, and no page that grows with a log or with history.
"""

from __future__ import annotations

import argparse
import random
import statistics
import time
from collections.abc import Iterator

from devtools.common import wait_for
from playwright.sync_api import Browser, Response, expect

from .browser import DESKTOP, chromium
from .stage import Stage, add_binary_option, staged

FLEET, BROKEN, HISTORY = 250, 20, 55
TICKS, OPENINGS = 200, 9
TICKER = f"""import time
for _ in range({TICKS}):
    time.sleep(0.1)
    print(time.time() * 1000, flush=True)
"""
#: Notes how old each new line's stamp is at the start of the frame that shows it.
WATCH = """() => {
  const seen = new Set([...document.querySelectorAll(".lines samp")].map((it) => it.textContent));
  window.delays = [];
  new MutationObserver(() => requestAnimationFrame(() => {
    for (const { textContent: stamp } of document.querySelectorAll(".lines samp")) {
      if (!seen.has(stamp) && Number(stamp) > 1e12) delays.push(Date.now() - Number(stamp));
      seen.add(stamp);
    }
  })).observe(document.querySelector(".lines"), { childList: true });
}"""
#: From the start of the navigation to the first frame with the failure in view.
OPENED = """new Promise(function look(done) {
  const place = document.querySelector(".lines .failure")?.getBoundingClientRect();
  if (place && place.top >= 0 && place.bottom <= innerHeight) done(performance.now());
  else requestAnimationFrame(() => look(done));
}).then((time) => (window.opened = time))"""

#: A figure in words, and whether it meets its goal.
Finding = tuple[str, bool]


def start(stage: Stage, megabytes: int) -> None:
    def step(command: object) -> dict[str, object]:
        return {"checkout": False, "needs": {"worker": "w"}, "steps": [{"run": command}]}

    def log(size: int) -> dict[str, object]:
        """The failure is seven tenths of the way in."""
        block, before = stage.folder / "megabyte", size * 7 // 10
        cat = f"for _ in $(seq {{}}); do cat {block}; done"
        return step(f"{cat.format(before)}; echo 'a.c:7:3: error: no luck'; {cat.format(size - before)}; exit 1")

    def member(number: int) -> dict[str, object]:
        error = f"lib/File{number}.cpp:1:1: error: no member named 'member{number}' in {'a::long::name' * 20}"
        needs = {"worker": "w" if number < BROKEN else f"worker-in-the-lab-{number}"}
        return {"triggers": {"push": "main"}, "needs": needs, "steps": [{"run": f'echo "{error}"; exit 1'}]}

    dice = random.Random(1)
    lines = (
        f"[{n}/9999] Building CXX object lib/CodeGen/{dice.getrandbits(96):x}.cpp.o".ljust(99) for n in range(10_000)
    )
    (stage.folder / "megabyte").write_text("".join(f"{line}\n" for line in lines))
    builders = {f"clang-multistage-on-some-machine-{number}": member(number) for number in range(FLEET)}
    builders |= {"ticker": step(["python3", "-c", TICKER]), "small": log(2), "large": log(megabytes)}
    stage.commit("Start", {})
    stage.serve({"w": {}} | {f"worker-in-the-lab-{number}": {} for number in range(FLEET)}, builders)
    stage.start_worker("w", {})
    stage.push()
    wait_for("the incidents", lambda: len(stage.get("incidents")["incidents"]) >= BROKEN, 600)


def weight(browser: Browser, url: str) -> int:
    """With all its assets, on a first visit, without compression."""
    responses: list[Response] = []
    with browser.new_page() as page:
        page.on("response", lambda response: responses.append(response))
        page.goto(url)
        return sum(len(it.body()) for it in responses if it.request.resource_type != "eventsource")


def sizes(browser: Browser, stage: Stage) -> Iterator[Finding]:
    home = weight(browser, stage.url)
    yield f"Home with its assets, {FLEET} builders and {BROKEN} incidents: {home / 1e3:.0f} kB", home < 150_000
    builder, weights = f"clang-multistage-on-some-machine-{FLEET - 1}", []
    for _ in range(2):
        for _ in range(HISTORY):
            stage.post("builds", {"builder": builder})
        weights.append(weight(browser, f"{stage.url}builders/{builder}"))
    few, many = weights
    figures = f"with {HISTORY} builds: {few / 1e3:.0f} kB; with twice as many: {many / 1e3:.0f} kB"
    yield f"A builder's page {figures}", many < few * 1.05


def latency(browser: Browser, stage: Stage) -> Iterator[Finding]:
    build = stage.post("builds", {"builder": "ticker"})["id"]
    running = wait_for(
        "its step", lambda: [it for it in stage.get(f"builds/{build}")["steps"] if it["name"] == "run"], 600
    )
    with browser.new_page(viewport=DESKTOP) as page:
        page.goto(f"{stage.url}builds/{build}/steps/{running[0]['number']}")
        page.evaluate(WATCH)
        page.wait_for_timeout(TICKS * 80)
        # The first lines were printed while the page loaded.
        delays = sorted(page.evaluate("delays")[10:])
    stage.finished(build)
    median, slow = statistics.median(delays), delays[len(delays) * 95 // 100]
    figures = f"median {median:.0f} ms, 95th percentile {slow:.0f} ms, slowest {delays[-1]:.0f} ms"
    yield f"From a step's print to the page, {len(delays)} lines: {figures}", slow < 100


def large_log(browser: Browser, stage: Stage, megabytes: int) -> Iterator[Finding]:
    builds = [stage.finished(stage.post("builds", {"builder": name})["id"]) for name in ("small", "large")]
    small, large = (f"{stage.url}builds/{build['id']}/steps/{build['failures'][0]['step']}" for build in builds)
    opened, answered = [], []
    with browser.new_page(viewport=DESKTOP) as page:
        page.add_init_script(OPENED)
        for _ in range(OPENINGS):
            page.goto(f"{stage.url}healthz")
            page.goto(large)
            opened.append(wait_for("the failure to show", lambda: page.evaluate("window.opened"), 60))
            answered.append(page.evaluate("performance.getEntriesByType('navigation')[0].responseEnd"))
        figures = f"median {statistics.median(opened):.0f} ms, of which the answer {statistics.median(answered):.0f} ms"
        yield f"Opening a log of {megabytes} MB at its failure: {figures}", statistics.median(opened) < 300

        began = time.monotonic()
        page.goto(f"{large}?find=no+luck")
        took = time.monotonic() - began
        expect(page.get_by_role("status")).to_be_visible()
        yield f"Searching it: {took:.1f} s. {page.get_by_role('status').inner_text()}", True
    few, many = weight(browser, small), weight(browser, large)
    yield f"The page of a 2 MB log: {few / 1e3:.0f} kB; of that one: {many / 1e3:.0f} kB", many < few * 1.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_binary_option(parser)
    parser.add_argument("--log", metavar="MB", type=int, default=1000, help="the large log's size (default: 1000)")
    options, all_met = parser.parse_args(), True
    with staged(options.binary) as stage, chromium() as browser:
        start(stage, options.log)
        for part in (sizes(browser, stage), latency(browser, stage), large_log(browser, stage, options.log)):
            for figure, is_met in part:
                print(figure if is_met else f"{figure} (MISSED)", flush=True)
                all_met &= is_met
    return 0 if all_met else 1
