# Two of LLVM's Buildbot builders as Buildwright would run them, premerge builders for Linux and Windows, and a pipeline
# shaped like that of ROCm's TheRock.
# docs/configuration.md describes every key.
#
#   buildwright check                               validates this file, and needs no secret
#   buildwright plan ppc64le-lld-multistage-test    prints a builder's commands as a shell script

repositories:
  llvm:
    url: https://github.com/llvm/llvm-project.git
    poll: 2m
    # With a forge, pull requests are built and commented on, so name a repository of your own before you serve this.
    # Without one, breakages are shown only on the dashboard.
    forge:
      kind: github
      repo: llvm/llvm-project
      token: {env: GITHUB_TOKEN}
      webhook_secret: {env: GITHUB_WEBHOOK_SECRET}
  therock:
    url: https://github.com/ROCm/TheRock.git

# `buildwright-worker init` makes a host's token and prints its entry. The hashes below are placeholders that no token has.
workers:
  ppc64le-lld-multistage-test:
    token_sha256: "0000000000000000000000000000000000000000000000000000000000000001"
    builders: ppc64le-*

  rocm-worker-hw-02:
    token_sha256: "0000000000000000000000000000000000000000000000000000000000000002"
    builders: openmp-offload-*
    pull_requests: approved  # a scarce host: `/buildwright try` works here once a maintainer has read the commit
    vars: {jobs: 64}

  # Strangers' code runs on these two, so they must be machines that are thrown away: see docs/security.md.
  premerge-linux:
    token_sha256: "0000000000000000000000000000000000000000000000000000000000000007"
    builders: premerge-linux
    pull_requests: all
  premerge-windows:
    token_sha256: "0000000000000000000000000000000000000000000000000000000000000008"
    builders: premerge-windows
    pull_requests: all

  # Which builder goes to which of these follows from its `needs`, and from the system and GPUs that a host reports.
  therock-linux-cpu:
    token_sha256: "0000000000000000000000000000000000000000000000000000000000000003"
    builders: therock-compile-*
  therock-windows-cpu:
    token_sha256: "0000000000000000000000000000000000000000000000000000000000000004"
    builders: therock-compile-*
  therock-linux-gpus:
    token_sha256: "0000000000000000000000000000000000000000000000000000000000000005"
    builders: therock-test-*
    slots: 8
    health: rocminfo | grep -q gfx  # while this fails, the host gets no builds
  therock-windows-gpus:
    token_sha256: "0000000000000000000000000000000000000000000000000000000000000006"
    builders: therock-test-*

# Lines of output that mean the machine is at fault, and not the change.
rules:
  - pattern: Unable to open (/dev/kfd) read-write
    kind: infra
    message: the worker's user cannot open $1

templates:
  llvm-release:
    repository: llvm
    checkout: {dir: llvm-project}
    env:
      TERM: dumb
      NINJA_STATUS: "%e [%u/%r/%f] "
    cmake:
      source: llvm
      defines:
        CMAKE_BUILD_TYPE: Release
        LLVM_ENABLE_ASSERTIONS: ON
        LLVM_BUILD_TESTS: ON
        LLVM_OPTIMIZED_TABLEGEN: ON
        CLANG_BUILD_EXAMPLES: OFF
        CMAKE_C_COMPILER_LAUNCHER: ccache
        CMAKE_CXX_COMPILER_LAUNCHER: ccache

  # Each builder that extends this stands for seven: two systems by four families, less one.
  therock:
    repository: therock
    tags: [therock, "${{ matrix.os }}"]
    matrix:
      os: [linux, windows]
      gpu:
        - {family: gfx94X-dcgpu, arch: gfx942}
        - {family: gfx110X-all, arch: gfx1100}
        - {family: gfx1151, arch: gfx1151}
        - {family: gfx120X-all, arch: gfx1201}
      exclude:
        - {os: windows, gpu.family: gfx94X-dcgpu}
    needs:
      os: ${{ matrix.os }}

  premerge-linux:
    steps: [configure, {check: [check-llvm, check-clang, check-lld]}]

  premerge-windows:
    steps:
      - &msvc
        name: msvc
        run: call "%ProgramFiles%\Microsoft Visual Studio\2022\Community\VC\Auxiliary\Build\vcvars64.bat" && set
        export_env: true  # the later steps get the compiler's environment
      - configure
      - check: [check-llvm, check-clang, check-lld]

  therock-linux:
    steps:
      - {name: fetch, run: python3 build_tools/fetch_sources.py}
      - configure
      - build

  therock-windows:
    steps:
      - *msvc
      - {name: fetch, run: python build_tools/fetch_sources.py}
      - configure
      - build

builders:
  # The host's compiler builds clang and lld, which then build themselves. Only there is a warning fatal.
  ppc64le-lld-multistage-test:
    description: Two-stage bootstrap of clang and lld on 64-bit little-endian PowerPC
    extends: llvm-release
    tags: [lld, ppc, ppc64le]
    triggers:
      push: main
      paths: [llvm/**, clang/**, lld/**]
    needs: {arch: ppc64le}
    cmake:
      defines:
        LLVM_ENABLE_PROJECTS: clang;llvm;lld
        LLVM_LIT_ARGS: -svj 256
    stages:
      - name: stage1
        cmake:
          defines:
            LLVM_ENABLE_WERROR: OFF
        steps: [configure, build, {check: check-all}, install]
      - name: stage2
        compiler: stage1  # the clang that stage1 installed, so this stage always starts clean
        cmake:
          defines:
            LLVM_ENABLE_WERROR: ON
            LLVM_ENABLE_LLD: ON
        steps: [configure, build, {check: check-all}, install]

  # The recipe is a script in llvm-project, which runs unchanged. Its @@@BUILD_STEP lines become steps here.
  openmp-offload-amdgpu-runtime-2:
    description: OpenMP offloading and the C library on an AMD GPU
    repository: llvm
    tags: openmp
    triggers:
      push: main
      paths:
        - llvm/**
        - clang/**
        - lld/**
        - offload/**
        - openmp/**
        - compiler-rt/**
        - libunwind/**
        - libcxx/**
        - libcxxabi/**
        - libc/**
    needs: {gpu_vendor: amd, gpus: 1}
    checkout: {dir: llvm.src}
    steps:
      - annotated: python ../llvm.src/offload/ci/openmp-offload-amdgpu-libc-runtime.py --workdir=.

  # Each pull request, merged into main. Building main too gives the results that excuse a failure as already broken.
  # These are a sketch of LLVM's premerge checks: they have not been run on LLVM itself.
  premerge-${{ matrix.os }}:
    extends: [llvm-release, "premerge-${{ matrix.os }}"]
    matrix:
      os: [linux, windows]
    tags: [premerge, "${{ matrix.os }}"]
    triggers:
      pull_request: [main, release/*]
      push: main
      paths: [llvm/**, clang/**, lld/**, cmake/**, third-party/**]
      ignore_paths: ["*/docs/**", llvm/utils/gn/**]
    needs:
      os: ${{ matrix.os }}
    clean: always
    timeout: 3h
    probes: {max_runs: 10, max_time: 4h}  # what one push may cost in reruns and builds of its base
    cmake:
      defines:
        LLVM_ENABLE_PROJECTS: clang;lld
        CMAKE_C_COMPILER_LAUNCHER: sccache
        CMAKE_CXX_COMPILER_LAUNCHER: sccache
    # Only trusted commits get this, and with it a shared cache. For the others it is unset, and sccache uses the disk.
    secrets:
      SCCACHE_REDIS: {env: LLVM_CACHE_URL}

  # Hosts without a GPU compile for each family. This pipeline is a sketch: it has not been run on TheRock itself.
  therock-compile-${{ matrix.os }}-${{ matrix.gpu.family }}:
    extends: [therock, "therock-${{ matrix.os }}"]
    triggers:
      push: main
      ignore_paths: [docs/**, "**/*.md"]
      cancel_older: true  # a newer push also cancels the older one's GPU tests
    needs: {cpus: 32, disk: 200GB}
    cmake:
      defines:
        THEROCK_AMDGPU_FAMILIES: ${{ matrix.gpu.family }}
    artifacts: build/dist/rocm

  # The scarce hosts only test. Each build gets the files above at the same paths, and one GPU to itself.
  therock-test-${{ matrix.os }}-${{ matrix.gpu.family }}:
    extends: therock
    after: therock-compile-${{ matrix.os }}-${{ matrix.gpu.family }}
    needs:
      gpu_arch: ${{ matrix.gpu.arch }}
      gpus: 1
    env:
      THEROCK_BIN_DIR: ${{ build }}/dist/rocm/bin
    steps:
      - name: sanity
        run: pytest tests/test_rocm_sanity.py --junitxml=${{ build }}/sanity.xml
        results: ${{ build }}/sanity.xml
        on_failure: continue
