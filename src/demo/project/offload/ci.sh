#!/bin/sh
# Builds and tests the offload runtime in the current folder.
# This is an annotated script, as for Buildbot: each BUILD_STEP line opens a step.
set -e

echo "@@@BUILD_STEP configure@@@"
cmake -G Ninja -S "$(dirname "$0")/.." -B . -DMINI_OFFLOAD=ON

echo "@@@BUILD_STEP build@@@"
ninja

echo "@@@BUILD_STEP check-all@@@"
echo "@@@STEP_TEXT@The device is simulated on the CPU.@@@"
ninja check-all
