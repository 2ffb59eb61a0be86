"""Runs examples/kubernetes against a real API server. No pod runs there, so the rig plays the kubelet."""

from __future__ import annotations

import argparse
import base64
import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from devtools.common import ROOT, SetupError, say, wait_for
from devtools.kubernetes import Kubernetes, cluster

from .example import PATIENCE, Check, Example, empty_folder, eventually, offer_client, report, search_path, served
from .farm import add_binary_option

RBAC = ROOT / "examples/kubernetes/rbac.yaml"
IN_NAMESPACE, ACCOUNT = "--namespace=buildwright-workers", "coordinator"


def objects(kubernetes: Kubernetes) -> list[Any]:
    """Jobs, and then Secrets."""
    return list(json.loads(kubernetes.run(IN_NAMESPACE, "get", "jobs,secrets", "--output=json"))["items"])


def launched(kubernetes: Kubernetes) -> list[Any]:
    return wait_for("a Job and a Secret", lambda: found if len(found := objects(kubernetes)) == 2 else None, PATIENCE)


def refusal(kubernetes: Kubernetes, *arguments: str | Path, user: str = "admin") -> str | None:
    try:
        kubernetes.run(*arguments, user=user)
    except SetupError as error:
        return str(error)
    return None


@contextlib.contextmanager
def pod(example: Example, kubernetes: Kubernetes, job: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Runs the Job's command with the variables that it asks for. A new folder stands in for its volume."""
    (container,) = job["spec"]["template"]["spec"]["containers"]
    with tempfile.TemporaryDirectory(dir=example.folder) as volume:
        variables = {it["name"]: it["value"].replace(container["workingDir"], volume) for it in container["env"]}
        for source in container["envFrom"]:
            secret = kubernetes.run(IN_NAMESPACE, "get", "secret", source["secretRef"]["name"], "--output=json")
            variables |= {name: base64.b64decode(value).decode() for name, value in json.loads(secret)["data"].items()}
        variables["PATH"] = search_path(example.folder)
        with subprocess.Popen(container["command"], cwd=volume, env=variables) as process:
            try:
                yield process
            finally:
                # The first signal only asks the worker to finish its build.
                for stop in (process.terminate, process.terminate, process.kill):
                    stop()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(5)


def one_build(example: Example, kubernetes: Kubernetes) -> Iterator[Check]:
    build, (job, secret) = example.pushed(), launched(kubernetes)
    yield "the service account creates a Job and a Secret", [job["kind"], secret["kind"]], ["Job", "Secret"]
    yield "the Job owns the Secret", secret["metadata"]["ownerReferences"][0]["uid"], job["metadata"]["uid"]
    file = example.folder / "pod.json"
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}}
    file.write_text(json.dumps(manifest | {"spec": job["spec"]["template"]["spec"]}))
    trial = refusal(kubernetes, IN_NAMESPACE, "create", "--dry-run=server", "--filename", file)
    yield "its pod would be admitted under the `restricted` policy", trial, None

    with pod(example, kubernetes, job) as worker:
        example.noted("pid", build)
        yield "no command line has the token", example.tokens_in(example.command_lines()), 0
        yield "nor has the Job", example.tokens_in(json.dumps(job)), 0
        yield "the build passes", example.release(build), "passed"
        yield "the worker exits with 0", worker.wait(PATIENCE), 0
    yield "`stop` deletes the Job and the Secret", eventually(lambda: not objects(kubernetes)), True


def cancelled_build(example: Example, kubernetes: Kubernetes) -> Iterator[Check]:
    build = example.start()
    launched(kubernetes)
    yield "a build is cancelled before its pod starts", example.cancel(build), "cancelled"
    yield "that deletes them too", eventually(lambda: not objects(kubernetes)), True


def rights(example: Example, kubernetes: Kubernetes) -> Iterator[Check]:
    listing = refusal(kubernetes, IN_NAMESPACE, "get", "secrets", user=ACCOUNT) or ""
    yield "the service account cannot list Secrets", "forbidden" in listing, True
    # With only `delete` on Secrets, `start` gets half way.
    patch = [{"op": "replace", "path": "/rules/1/verbs", "value": ["delete"]}]
    kubernetes.run(IN_NAMESPACE, "patch", "role", "launch", "--type=json", f"--patch={json.dumps(patch)}")
    build = example.start()
    yield "`waiting_for` says why kubectl fails", example.says(build, "secrets is forbidden"), True
    example.cancel(build)
    yield "the Job of a start that failed is deleted", eventually(lambda: not objects(kubernetes)), True


def rig(options: argparse.Namespace) -> None:
    folder = empty_folder("kubernetes")
    say("starting Kubernetes' API server")
    with cluster(folder / "cluster") as kubernetes:
        kubernetes.run("apply", "--filename", RBAC)
        # A controller would make the account that pods run as.
        kubernetes.run(IN_NAMESPACE, "create", "serviceaccount", "default")
        kubernetes.enrol(ACCOUNT, kubernetes.run(IN_NAMESPACE, "create", "token", ACCOUNT).strip())
        offer_client(folder, "kubectl", kubernetes.kubectl(ACCOUNT))
        with served(folder, options.binary) as example:
            for scenario in (one_build, cancelled_build, rights):
                report(folder, scenario(example, kubernetes))


def add_options(parser: argparse.ArgumentParser) -> None:
    add_binary_option(parser)
    parser.set_defaults(rig=rig)
