"""A throwaway one-node Slurm cluster on loopback, from Debian's packages unpacked under target/tools.

The node claims 8 CPUs and 2 GPUs. Its jobs run as the caller, and nothing confines them.
"""

from __future__ import annotations

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import apt, daemon
from .common import SetupError, free_port, run, wait_for

PARTITION = "rig"
CONFIGURATION = """ClusterName=rig
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
PluginDir={plugins}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/state/slurmctld
SlurmdPidFile={folder}/state/slurmd
SlurmdLogFile={folder}/steps.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=10
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr={address} CPUs=8 RealMemory=4096 Gres=gpu:2
PartitionName={partition} Nodes=node Default=YES
"""


@dataclass(frozen=True)
class Slurm:
    tools: apt.Unpacked
    #: With these its programs find their libraries, and this cluster and no other.
    variables: dict[str, str]

    def program(self, name: str) -> Path:
        return next(self.tools.root.glob(f"usr/*bin/{name}"))

    def run(self, name: str, *arguments: str | Path) -> str:
        return run(self.program(name), *arguments, env=self.variables)

    def jobs(self) -> dict[str, str]:
        """The state of each that has not ended, by its name."""
        lines = self.run("squeue", "--noheader", "--format=%j %T").splitlines()
        return {name: state for name, state in map(str.split, lines)}


def configure(folder: Path, plugins: Path) -> None:
    # Slurm listens either on every address or on that of the host's name.
    host = socket.gethostname()
    address = socket.gethostbyname(host)
    if not address.startswith("127."):
        raise SetupError(f"the host name {host} must resolve to loopback")
    # It goes unquoted into slurm.conf, and into the names of sockets.
    if not re.fullmatch(r"[\w/.-]{1,70}", str(folder), re.ASCII):
        raise SetupError(f"for Slurm, {folder} must be at most 70 of A-Z a-z 0-9 / . _ -")
    for name in ("state", "spool", "munge"):
        (folder / name).mkdir(parents=True)
    values = {"host": host.partition(".")[0], "address": address, "ports": [free_port(), free_port()]}
    text = CONFIGURATION.format(user=getpass.getuser(), folder=folder, plugins=plugins, partition=PARTITION, **values)
    (folder / "slurm.conf").write_text(text)
    # Any character device will do as a GPU.
    (folder / "gpu0").symlink_to("/dev/null")
    (folder / "gpu1").symlink_to("/dev/zero")
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")


def start(slurm: Slurm, folder: Path) -> None:
    key, munge = folder / "munge.key", folder / "munge.socket"
    slurm.run("mungekey", "--create", "--keyfile", key)
    # Without --force it wants a socket that every user can reach.
    munged = ["--foreground", "--force", "--origin=127.0.0.1", f"--socket={munge}", f"--key-file={key}"]
    munged += [f"--pid-file={folder}/state/munged", f"--seed-file={folder}/state/seed"]
    daemon.start(folder / "munge", "munged", [slurm.program("munged"), *munged], munge.exists, env=slurm.variables)
    daemon.start(folder, "slurmctld", [slurm.program("slurmctld"), "-D"], lambda: True, env=slurm.variables)

    def is_idle() -> bool:
        return slurm.run("sinfo", "--noheader", "--format=%t").strip() == "idle"

    slurmd: list[str | Path] = [slurm.program("slurmd"), "-D", "-N", "node", "-d", slurm.program("slurmstepd")]
    daemon.start(folder, "slurmd", slurmd, is_idle, env=slurm.variables)


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[Slurm]:
    tools = apt.unpacked("slurm", "slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge")
    # Debian 12 leaves the daemons' plain names to its installer. Under any other they ignore a node's GRES.
    for program in tools.root.glob("usr/sbin/*-wlm"):
        with contextlib.suppress(FileExistsError):
            program.with_name(program.name.removesuffix("-wlm")).symlink_to(program.name)
    plugins = next(tools.root.glob("usr/lib/*/slurm-wlm"))
    configure(folder, plugins)
    libraries = os.pathsep.join(map(str, [plugins, plugins.parent]))
    slurm = Slurm(tools, {"PATH": os.defpath, "LD_LIBRARY_PATH": libraries, "SLURM_CONF": str(folder / "slurm.conf")})
    with contextlib.ExitStack() as stack:
        stack.callback(daemon.stop_all, folder / "munge")
        stack.callback(daemon.stop_all, folder)
        start(slurm, folder)
        # Jobs outlive slurmd, so they go first.
        stack.callback(wait_for, "the last jobs to end", lambda: not slurm.jobs(), 60)
        stack.callback(slurm.run, "scancel", f"--partition={PARTITION}")
        yield slurm
