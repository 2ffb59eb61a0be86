// Every page reads without this. It adds live updates, buttons that copy, and a few keys.

const main = document.querySelector("main");
const root = document.querySelector(".brand").href;
/** Lines that a followed log keeps on the page, and that one page of a log has. */
const [KEPT, PAGE] = [1000, 500];

const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/**
 * Holds an event stream open while `address()` gives one, and returns a function that asks it again.
 * A hidden tab holds none, since a browser allows only six connections to a host.
 */
function listen(address, handlers) {
  let [source, failures] = [null, 0];
  const close = () => {
    source?.close();
    source = null;
  };
  const review = () => {
    const url = !document.hidden && address();
    if (!url) return close();
    if (source) return;
    source = new EventSource(url);
    for (const [name, handle] of Object.entries(handlers)) source.addEventListener(name, handle);
    source.onopen = () => (failures = 0);
    source.onerror = () => {
      close();
      setTimeout(review, Math.min(2 ** failures++, 30) * (500 + 1000 * Math.random()));
    };
  };
  document.addEventListener("visibilitychange", review);
  review();
  return review;
}

/** This page as the server has it now, or nothing. */
async function fetchPage() {
  const response = await fetch(location.href, { redirect: "manual" }).catch(() => null);
  const html = response?.ok && (await response.text().catch(() => null));
  return html ? new DOMParser().parseFromString(html, "text/html") : null;
}

/** Changes only what differs, so that focus, scrolling, open folds and typed text stay. */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id || !old.attributes) return old.replaceWith(fresh);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, index) => (olds[index] ? patch(olds[index], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

const isTyping = () => document.activeElement?.matches("input, textarea, select");

function keepFresh() {
  let [stale, busy] = [false, false];
  const isInUse = () => (isTyping() && main.contains(document.activeElement)) || !getSelection().isCollapsed;
  const refresh = async () => {
    stale = true;
    if (busy) return;
    busy = true;
    while (stale && !document.hidden && main.hasAttribute("data-live")) {
      const started = performance.now();
      const page = !isInUse() && ((stale = false), await fetchPage());
      if (page) {
        document.title = page.title;
        patch(main, page.querySelector("main"));
      }
      // The slower the coordinator answers, the less often it is asked.
      await pause(Math.max(1000, 10 * (performance.now() - started)));
    }
    busy = false;
    review();
  };
  const review = listen(() => main.hasAttribute("data-live") && `${root}events`, { change: refresh });
  // Relative times age, and the coordinator may have no stream to spare.
  setInterval(refresh, 30_000);
}

/** Follows while the reader is at the end. One who scrolls up is left in peace until they come back. */
function follow(lines) {
  const numberOf = (row) => (row ? Number(row.id.slice(1)) : 0);
  const isAtEnd = () => innerHeight + scrollY > document.documentElement.scrollHeight - 120;
  const toEnd = () => scrollTo(0, document.documentElement.scrollHeight);
  let ended = false;

  const append = ({ data }) => {
    if (!isAtEnd()) return review();
    const rows = Object.assign(document.createElement("template"), { innerHTML: data }).content;
    const first = numberOf(rows.firstElementChild);
    if (!first) return;
    if (first > numberOf(lines.lastElementChild) + 1) lines.replaceChildren();
    while (numberOf(lines.lastElementChild) >= first) lines.lastElementChild.remove();
    lines.append(...rows.children);
    while (lines.childElementCount > KEPT) lines.firstElementChild.remove();

    const [from, to] = [lines.firstElementChild, lines.lastElementChild].map(numberOf);
    main.querySelector(".extent").textContent = `Lines ${from}–${to} of ${to}`;
    const earlier = main.querySelector("[rel=prev]");
    Object.assign(earlier, { hidden: from === 1, href: `?from=${Math.max(1, from - PAGE)}#L${from - 1}` });
    toEnd();
  };
  const end = async () => {
    ended = true;
    review();
    const page = await fetchPage();
    if (!page) return;
    patch(main, page.querySelector("main"));
    main.querySelector("[autofocus]")?.scrollIntoView();
  };
  const from = () => Math.max(1, numberOf(lines.lastElementChild));

  toEnd();
  const review = listen(() => !ended && isAtEnd() && `${lines.dataset.follow}?from=${from()}`, { lines: append, end });
  addEventListener("scroll", review, { passive: true });
}

async function copy(button) {
  const text = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from a page that came over plain HTTP.
    getSelection().selectAllChildren(text);
    button.textContent = "Selected";
  }
  await pause(1500);
  button.textContent = "Copy";
}

document.addEventListener("click", ({ target }) => target.matches(".copy") && copy(target));

// A key follows its link, or else goes to the next thing that has it.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || isTyping()) return;
  const all = [...document.querySelectorAll("[data-key]")].filter((it) => it.dataset.key === event.key);
  const next = all[(all.findIndex((it) => it.contains(document.activeElement)) + 1) % all.length];
  if (!next) return;
  event.preventDefault();
  next.href ? next.click() : next.focus();
});

/** Buildbot's links keep their path after the `#`. This is on every page, since one may first lead to the sign-in. */
function followOldLink() {
  if (!/^#(\/|builders\/)/.test(location.hash)) return;
  location.replace(`${root}buildbot/link?${new URLSearchParams({ to: location.hash.slice(1) })}`);
}
addEventListener("hashchange", followOldLink);
followOldLink();

const followed = main.querySelector("[data-follow]");
if (followed) follow(followed);
else if (main.hasAttribute("data-live")) keepFresh();
