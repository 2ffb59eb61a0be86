# A builder whose script lives in a second repository, as LLVM's "annotated" builders keep theirs in llvm-zorg.

repositories:
  llvm:
    url: https://github.com/llvm/llvm-project.git
  zorg:
    url: https://github.com/llvm/llvm-zorg.git

builders:
  libc-x86_64-debian:
    description: LLVM's C library, built and tested by its script in llvm-zorg
    repository: llvm  # whose commits are tested
    triggers:
      push: main
      paths: [libc/**, llvm/**]
    needs: {os: linux, arch: x86_64}
    checkout:
      - dir: llvm-project  # the commit under test
      - repository: zorg   # the tip of its default branch; `ref` would name another branch, a tag or a hash
        dir: llvm-zorg
    steps:
      # It runs in `build`, beside the two checkouts. The script picks its settings by BUILDBOT_BUILDERNAME.
      - annotated: python ../llvm-zorg/zorg/buildbot/builders/annotated/libc-linux.py
