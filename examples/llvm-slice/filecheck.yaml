builders:
  llvm-filecheck:
    description: Builds FileCheck and runs its lit tests
    triggers:
      push: main
      paths: [llvm/**, cmake/**, third-party/**]
    needs: {os: linux}
    checkout: {dir: llvm-project}
    cmake:
      source: llvm
      defines:
        CMAKE_BUILD_TYPE: Release
        CMAKE_CXX_FLAGS_RELEASE: -O0
        LLVM_TARGETS_TO_BUILD: ""
    steps:
      - configure
      # The target check-llvm-filecheck would build all of LLVM's tools. These are the ones that the tests run.
      - build: [FileCheck, count, not, llvm-config]
      - lit: llvm/test/FileCheck
