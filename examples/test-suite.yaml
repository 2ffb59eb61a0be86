# Builds clang, and then builds and runs LLVM's test suite with it.

repositories:
  llvm:
    url: https://github.com/llvm/llvm-project.git
  test-suite:
    url: https://github.com/llvm/llvm-test-suite.git

builders:
  clang-test-suite:
    description: Whole programs, compiled by the clang under test
    repository: llvm
    triggers:
      push: main
      paths: [llvm/**, clang/**]
      ignore_paths: ["**/docs/**", "**/*.md"]
    needs: {os: linux, memory: 32GB}
    timeout: 6h
    checkout:
      - dir: llvm-project
      - repository: test-suite  # in the folder `test-suite`
    stages:
      - name: clang
        cmake:
          source: llvm
          defines:
            CMAKE_BUILD_TYPE: Release
            LLVM_ENABLE_ASSERTIONS: ON
            LLVM_ENABLE_PROJECTS: clang
            LLVM_TARGETS_TO_BUILD: host
        steps: [configure, build, install]

      - name: suite
        compiler: clang  # install/clang/bin/clang and clang++
        cmake:
          source: ${{ workspace }}/test-suite
          cache: ${{ workspace }}/test-suite/cmake/caches/O3.cmake
          defines:
            TEST_SUITE_LIT: ${{ stages.clang.build }}/bin/llvm-lit
            TEST_SUITE_COLLECT_CODE_SIZE: OFF
        steps:
          - configure
          - build
          - check: check
            idle_timeout: 1h  # some of the programs are benchmarks
