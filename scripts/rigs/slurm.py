"""Runs examples/slurm on a real one-node cluster."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from devtools.common import say, wait_for
from devtools.slurm import PARTITION, Slurm, cluster

from .example import PATIENCE, Check, Example, empty_folder, eventually, offer_client, report, served, write_script
from .farm import add_binary_option

#: It lists both of the node's devices, as the real one does where Slurm hides none with cgroups.
NVIDIA_SMI = "#!/bin/sh\nprintf '%s, Pretend GPU, 9.0, 81920, 580.1\\n' 0 1\n"


def set_partition(slurm: Slurm, state: str) -> None:
    slurm.run("scontrol", "update", f"PartitionName={PARTITION}", f"State={state}")


def three_builds(example: Example, slurm: Slurm) -> Iterator[Check]:
    builds = [example.pushed(), example.start(), example.start()]

    def in_state(state: str) -> list[int]:
        return [build for build in builds if example.build(build)["state"] == state]

    wait_for("two builds to run", lambda: len(in_state("running")) == 2, PATIENCE)
    (first, second), (third,) = in_state("running"), in_state("queued")
    devices = [example.noted("devices", build) for build in (first, second)]
    yield "two builds run at once, on different devices", sorted(devices), ["0", "1"]
    wait_for("the third job", lambda: len(slurm.jobs()) == 3, PATIENCE)
    yield "the third waits in Slurm's queue", sorted(slurm.jobs().values()), ["PENDING", "RUNNING", "RUNNING"]
    yield "no command line has a token", example.tokens_in(example.command_lines()), 0
    yield "`scontrol show job` has none", example.tokens_in(slurm.run("scontrol", "--details", "show", "job")), 0
    yield "a job has none of the coordinator's other variables", example.noted("leak", first), ""

    # Device 1 is freed, since a worker that ignored its grant would take device 0.
    kept, freed = (first, second) if devices[1] == "1" else (second, first)
    test, job = Path("/proc", example.noted("pid", freed)), example.build(freed)["worker"]
    job_folder = next(it for it in (test / "cwd").resolve().parents if it.name.startswith("tmp."))
    yield "a build is cancelled", example.cancel(freed), "cancelled"
    yield "that ends its job and its test", eventually(lambda: job not in slurm.jobs() and not test.exists()), True
    yield "the third build gets the device that came free", example.noted("devices", third), "1"
    yield "the cancelled job's folder is gone", job_folder.exists(), False
    yield "the other two pass", [example.release(kept), example.release(third)], ["passed", "passed"]
    yield "no job is left", eventually(lambda: not slurm.jobs()), True


def refused_job(example: Example, slurm: Slurm) -> Iterator[Check]:
    set_partition(slurm, "INACTIVE")
    build = example.start()
    yield "`waiting_for` says why sbatch fails", example.says(build, "Required partition not available"), True
    set_partition(slurm, "UP")
    yield "the build passes once it works again", example.release(build), "passed"
    wait_for("its job to end", lambda: not slurm.jobs(), PATIENCE)


def job_that_never_starts(example: Example, slurm: Slurm) -> Iterator[Check]:
    example.reconfigure("timeout: 2h", "timeout: 5s")
    set_partition(slurm, "DOWN")
    build = example.start()
    (job,) = wait_for("its job", slurm.jobs, PATIENCE)
    wait_for("the timeout", lambda: job not in slurm.jobs(), PATIENCE)
    state = slurm.run("squeue", "--noheader", "--states=all", f"--name={job}", "--format=%T").strip()
    yield "a job that never starts is cancelled at `timeout`", state, "CANCELLED"
    yield "its build still waits", example.build(build)["state"], "queued"
    example.cancel(build)
    yield "no job is left", eventually(lambda: not slurm.jobs()), True


def rig(options: argparse.Namespace) -> None:
    folder = empty_folder("slurm")
    write_script(folder / "bin/nvidia-smi", NVIDIA_SMI)
    say("starting Slurm")
    with cluster(folder / "cluster") as slurm:
        variables = [f"{name}={value}" for name, value in slurm.variables.items()]
        for name in ("sbatch", "scancel"):
            offer_client(folder, name, ["env", *variables, slurm.program(name)])
        with served(folder, options.binary) as example:
            for scenario in (three_builds, refused_job, job_that_never_starts):
                report(folder, scenario(example, slurm))


def add_options(parser: argparse.ArgumentParser) -> None:
    add_binary_option(parser)
    parser.set_defaults(rig=rig)
