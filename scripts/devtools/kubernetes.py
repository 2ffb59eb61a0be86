"""A throwaway Kubernetes API server and its etcd, on loopback. There is no node and no controller, so no pod runs."""

from __future__ import annotations

import contextlib
import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import conda, daemon, http
from .common import SetupError, free_port, run

VERSION = "1.34"


@dataclass(frozen=True)
class Kubernetes:
    programs: Path
    folder: Path
    port: int

    def enrol(self, user: str, token: str) -> None:
        authority = self.folder / "certificates/apiserver.crt"
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(authority)}
        kubeconfig = {
            "current-context": "rig",
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": user}}],
            "clusters": [{"name": "rig", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}}],
        }
        (self.folder / f"{user}.json").write_text(json.dumps(kubeconfig))

    def kubectl(self, user: str) -> list[str | Path]:
        """The command that reaches this cluster and no other."""
        options = [f"--kubeconfig={self.folder}/{user}.json", f"--cache-dir={self.folder}/cache"]
        return [self.programs / "kubectl", *options]

    def run(self, *arguments: str | Path, user: str = "admin") -> str:
        return run(*self.kubectl(user), *arguments)

    def is_ready(self) -> bool:
        with contextlib.suppress(SetupError):
            return self.run("get", "--raw=/readyz") == "ok"
        return False


def start_etcd(programs: Path, folder: Path) -> str:
    url, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    options = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", f"--listen-peer-urls={peers}"]
    options += [f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"]
    daemon.start(folder, "etcd", [programs / "etcd", *options], lambda: http.answers(f"{url}/health"), cwd=folder)
    return url


def start_api_server(kubernetes: Kubernetes, etcd: str) -> None:
    folder, token = kubernetes.folder, secrets.token_hex(16)
    run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    kubernetes.enrol("admin", token)
    options = {
        "etcd-servers": etcd,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": kubernetes.port,
        "endpoint-reconciler-type": "none",
        "cert-dir": "certificates",
        "token-auth-file": "tokens",
        "authorization-mode": "RBAC",
        "service-account-issuer": "rig",
        "service-account-key-file": "accounts.key",
        "service-account-signing-key-file": "accounts.key",
    }
    command = [str(kubernetes.programs / "kube-apiserver"), *(f"--{name}={value}" for name, value in options.items())]
    daemon.start(folder / "api", "kube-apiserver", command, kubernetes.is_ready, cwd=folder)


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[Kubernetes]:
    programs = conda.install("kubernetes-server", VERSION, f"kubernetes-client={VERSION}", "etcd")
    kubernetes = Kubernetes(programs, folder, free_port())
    (folder / "api").mkdir(parents=True)
    with contextlib.ExitStack() as stack:
        # The API server stops first, as it would wait long for an etcd that had gone.
        stack.callback(daemon.stop_all, folder)
        stack.callback(daemon.stop_all, folder / "api")
        start_api_server(kubernetes, start_etcd(programs, folder))
        yield kubernetes
