#!/bin/sh
# Prints what a step of an LLVM build might. The files in faults/ say what fails, and on which builders.
set -eu
step=$1

breaks() { [ -s "faults/$1" ] && echo "$BUILDWRIGHT_BUILDER" | grep -Eq "$(cat "faults/$1")"; }

objects() {
  for name in SelectionDAGBuilder LegalizeTypes MachineScheduler RegAllocGreedy LoopVectorize InstCombineCalls; do
    printf '[%s/6214] Building CXX object lib/CodeGen/CMakeFiles/LLVMCodeGen.dir/%s.cpp.o\n' "$((done += 1))" "$name"
  done
}

lit_fails() {
  rule='********************'
  printf "FAIL: %s (3 of 3)\n$rule TEST '%s' FAILED $rule\nExit Code: 1\n\nCommand Output (stderr):\n--\n" "$1" "$1"
  printf '%s\n\n--\n\n%s\n%s\nFailed Tests (1):\n  %s\n\n' "$2" "$rule" "$rule" "$1"
  printf 'Testing Time: 812.40s\n\nTotal Discovered Tests: 61204\n  Unsupported: 3108\n  Passed: 58095\n  Failed: 1\n'
  exit 1
}

while [ -e "$STAGE/hold" ] && [ "$step" = build ]; do sleep 1; done
case $step in
  configure)
    printf -- '-- The CXX compiler identification is Clang 19.1.7\n-- Configuring done\n-- Generating done\n'
    ;;
  build)
    sleep "0.$(($(od -An -N1 -tu1 /dev/urandom) % 3 + 3))"
    done=3100
    for _ in $(seq 40); do objects; done
    if breaks compile; then
      file=$PWD/llvm/lib/Transforms/Utils/SplitModule.cpp
      printf 'FAILED: lib/Transforms/Utils/CMakeFiles/LLVMTransformUtils.dir/SplitModule.cpp.o\nclang++ -O3 -Werror -c %s\n' "$file"
      printf '\033[1m%s:321:14: \033[1;31merror: \033[0;1mmoving a temporary object prevents copy elision [-Werror,-Wpessimizing-move]\033[0m\n' "$file"
      printf '  321 |     Callback(std::move(MD.releaseModule()));\n      | \033[1;32m             ^\033[0m\n1 error generated.\n'
      objects
      echo 'ninja: build stopped: subcommand failed.'
      exit 1
    fi
    ;;
  check)
    sleep 0.2
    shuffle='LLVM :: CodeGen/PowerPC/vec-shuffle.ll' atomics='libomptarget :: amdgcn-amd-amdhsa :: offloading/atomics.c'
    printf -- '-- Testing: 61204 tests, 64 workers --\nPASS: Clang :: SemaCXX/concepts.cpp (1 of 3)\n'
    if breaks test; then
      lit_fails "$shuffle" "RUN: at line 2: llc -mcpu=pwr9 < $PWD/llvm/test/CodeGen/PowerPC/vec-shuffle.ll | FileCheck $PWD/llvm/test/CodeGen/PowerPC/vec-shuffle.ll
$PWD/llvm/test/CodeGen/PowerPC/vec-shuffle.ll:48:15: error: CHECK-NEXT: expected string not found in input
; CHECK-NEXT: xxswapd 34, 34
              ^
<stdin>:71:10: note: possible intended match here
 xxpermdi 34, 34, 34, 2
 ^"
    fi
    echo "PASS: $shuffle (2 of 3)"
    if rm "$STAGE/flake-$BUILDWRIGHT_BUILDER" 2>/dev/null; then
      lit_fails "$atomics" "$PWD/offload/test/offloading/atomics.c:31:12: error: CHECK: expected string not found in input"
    fi
    printf 'PASS: %s (3 of 3)\n\nTesting Time: 809.11s\n\nTotal Discovered Tests: 61204\n  Unsupported: 3108\n  Passed: 58096\n' "$atomics"
    ;;
esac
