"""Runs Buildwright on real input, which it fetches into target/rigs. docs/rigs.md describes each rig."""

from __future__ import annotations

import argparse

from . import breakage, buildbot, kubernetes, premerge, projects, slurm, wine


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/rig", description=__doc__)
    rigs = parser.add_subparsers(required=True, metavar="RIG")
    llvm = rigs.add_parser("llvm", help="break LLVM's build and its tests, on main and in pull requests")
    breakage.add_options(llvm, projects.LLVM, premerge.check_pull_request_statuses)
    breakage.add_options(rigs.add_parser("bootstrap", help="break each stage of tcc's bootstrap"), projects.TCC)
    wine.add_options(rigs.add_parser("wine", help="run builds on the Windows worker, under Wine"))
    slurm.add_options(rigs.add_parser("slurm", help="run examples/slurm on a one-node cluster"))
    kubernetes.add_options(rigs.add_parser("kubernetes", help="run examples/kubernetes against an API server"))
    buildbot.add_options(rigs.add_parser("buildbot", help="compare the Data API with a real Buildbot's"))
    options = parser.parse_args()
    options.rig(options)
