"""The requests that both Data APIs get, and what must agree in their answers."""

from __future__ import annotations

import json
import re
import urllib.error
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from devtools import http

# Of these fields only the types must agree: they are times, ids that are each server's own, or wording.
OWN_VALUES = re.compile(
    r".*_at|last_active|(step|log|ss)id|steps\.number|num_lines|state_string|masters\.name|buildsets\.reason"
    r"|workerinfo\.\w+|changes\.(author|committer)"
)
# Buildbot's steps have its own housekeeping among them, and ours a cleaning.
STEPS = "&".join(f"name={name}" for name in ("checkout", "configure", "build", "lint", "check"))
LINT = "builds/1/steps/lint"

CLIENTS = {
    "The sanitizers' dashboard": ["builders/release/builds?limit=40&order=-number&property=reason"],
    "The sanitizers' boot script": ["workers/linux-1"],
    "The statistics importer": [
        "workers",
        "builders",
        "builds?buildid__gt=1&buildid__le=3",
        "buildsets?bsid__gt=1&bsid__le=9",
        "buildrequests?buildrequestid__gt=1&buildrequestid__le=9",
    ],
    "The log importer": ["builders", "builders/1/builds?number__gt=1&limit=2&order=number"],
}
ROUTES = f"""
    masters masters/1 masters/1/builders masters/1/workers builders/1/masters
    builders/1 builders/release workers/1 workers/1/builders builders/1/workers
    builds builds/2 builders/1/builds/2 builders/release/builds/3 workers/1/builds buildrequests/2/builds
    buildrequests/5/builds changes/3/builds
    builds/1/steps?{STEPS} builds/2/steps?{STEPS} builders/1/builds/3/steps?{STEPS}
    builders/release/builds/2/steps/check steps/{{stepid}} builds/1/steps/{{number}}
    {LINT}/logs {LINT}/logs/stdio steps/{{stepid}}/logs steps/{{stepid}}/logs/stdio logs/{{logid}}
    changes changes/2 builds/1/changes builds/2/changes builders/1/builds/2/changes?order=-changeid
    buildrequests buildrequests/5 builders/1/buildrequests buildsets buildsets/2
""".split()
QUERIES = f"""
    builds?order=-buildid builds?limit=2 builds?limit=2&offset=1 builds?offset=3 builds?limit=2&offset=9
    builds?order=results&order=-number builds?complete=true builds?complete=No builds?complete__ne=1&limit=1
    builds?results=2 builds?results__ne=0 builds?results__lt=2 builds?number=1&number=3 builds?number__ne=1&number__ne=3
    builds?number__in=2&number__in=4 builds?number__notin=2 builds?number__ge=2&number__le=3 builds?masterid=2
    builds?workerid=1&builderid=1 builds?buildrequestid=3 builds?started_at__gt=1&complete_at__lt=99999999999
    builds?complete_at__lt=1 builds?number__like=1 builds?nothing__gt=1 builds?field=number&field=results
    builds/2?field=results builds/2?limit=5 builds/2?property=nothing
    builds?property=buildername&property=buildnumber&property=workername&property=branch&property=got_revision
    builds/2?property=revision&property=project&property=repository&property=codebase&property=scheduler
    builders?tags__contains=linux builders?tags__contains=a&tags__contains=b builders?name__contains=lea
    builders?name__ne=release builders?field=name&order=name&limit=1 workers?paused=false workers?name=linux-1
    builds/2/steps?results=2 builds/2/steps?{STEPS}&order=-name&offset=1&limit=2 builds/2/steps?complete=false
    changes?order=-changeid&limit=1 changes?branch=main&project=project changes?comments__contains=harder
    changes?comments__contains=Start&comments__contains=Trade changes?when_timestamp__gt=1&branch=other
    buildrequests?claimed=false buildrequests?complete=true&order=-buildrequestid&limit=1 buildrequests?results=-1
    buildrequests?buildsetid=2 buildrequests?property=reason&property=scheduler buildsets?complete=false
""".split()
ERRORS = f"""
    nothing builds/first builds/99 builders/99 builders/nothing builders/1/builds/5 builders/nothing/builds
    builders/99/builds workers/nothing workers/99 changes/99 buildrequests/99 buildsets/99 masters/2 builds/99/steps
    builders/1/builds/99/steps builds/1/steps/99 builds/1/steps/nothing builds/1/steps/nothing/logs {LINT}/logs/nothing
    logs/99999 logs/99999/raw logs/99999/contents logs/{{logid}}/contents?offset=999 logs/{{logid}}/contents?limit=0
    builds?limit=many builds?offset=some builds?nothing=1 builds?order=nothing builds?field=nothing builds?number=one
    builds?complete=maybe builds?properties=1 builds?field=number&order=buildid builds?field=number&results=0
    builds/1?number=1
""".split()


@dataclass(frozen=True)
class DataApi:
    url: str

    def get(self, path: str) -> tuple[int, str]:
        """`path` may name fields of the step LINT and of its log."""
        if "{" in path:
            path = path.format(**(self.json(LINT)["steps"][0] | self.json(f"{LINT}/logs")["logs"][0]))
        try:
            with http.WITHOUT_PROXY.open(f"{self.url}/{path}", timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def json(self, path: str) -> Any:
        return json.loads(self.get(path)[1])


def compare(theirs: DataApi, ours: DataApi) -> int:
    """Prints a line for each group of requests, and returns how many got different answers."""
    groups = {"Routes": ROUTES, "Filters, order, paging and selection": QUERIES, "Errors": ERRORS, **CLIENTS}
    checks: list[tuple[str, list[str], Callable[[DataApi, str], Any]]] = [
        *((name, paths, answer) for name, paths in groups.items()),
        ("Logs' lines", [f"{LINT}/logs/stdio", "logs/{logid}", "builders/1/builds/1/steps/lint/logs/stdio"], output),
    ]
    differing = 0
    for name, paths, look in checks:
        found = {path: list(differences("", look(theirs, path), look(ours, path))) for path in paths}
        agreeing = sum(not lines for lines in found.values())
        differing += len(paths) - agreeing
        print(f"{name}: {agreeing} of {len(paths)} agree", flush=True)
        for path, lines in found.items():
            for line in dict.fromkeys(lines):
                print(f"  {path}: {line}")
    return differing


def answer(api: DataApi, path: str) -> Any:
    status, text = api.get(path)
    body = json.loads(text)
    if status != 200:
        return {"status": status, "keys": sorted(body)}
    body["meta"].pop("waiting_number", None)
    return {"status": status, "body": body}


def output(api: DataApi, log: str) -> Any:
    """What the step printed, read in each way. Buildbot's logs also have header lines, which differ."""
    whole = api.json(f"{log}/contents")
    lines = whole["logchunks"][0]["content"].splitlines(keepends=True)
    printed = [line for line in lines if not line.startswith("h")]
    second = lines.index(printed[1])
    part = api.json(f"{log}/contents?offset={second}&limit=2")
    part["logchunks"][0]["firstline"] -= second
    raw = api.get(f"{log}/raw")[1]
    return {
        "printed": printed,
        "part": part,
        "counts its lines": api.json(log)["logs"][0]["num_lines"] == len(lines),
        "heading": raw.splitlines()[:3],
        "raw has the same lines": raw.splitlines()[3:] == [line[1:-1] for line in lines],
        "inline is the same": api.get(f"{log}/raw_inline")[1] == raw,
    }


def differences(place: str, theirs: Any, ours: Any) -> Iterator[str]:
    has_own_value = any(OWN_VALUES.fullmatch(".".join(place.split(".")[-depth:])) for depth in (1, 2))
    if type(theirs) is not type(ours):
        yield f"{place} is {theirs!r} there and {ours!r} here"
    elif isinstance(theirs, dict):
        if odd := set(theirs) ^ set(ours):
            yield f"{place} has {sorted(odd)} on one side only"
        for key in sorted(set(theirs) & set(ours)):
            yield from differences(f"{place}.{key}", theirs[key], ours[key])
    elif isinstance(theirs, list) and len(theirs) == len(ours):
        for one, other in zip(theirs, ours):
            yield from differences(place, one, other)
    elif theirs != ours and not has_own_value:
        yield f"{place} is {theirs!r} there and {ours!r} here"
