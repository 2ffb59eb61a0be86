# Real LLVM, cut down to what two cores can build in minutes. Try it on a checkout of llvm-project:
#
#   buildwright run llvm-filecheck --config examples/llvm-slice/builders.yaml --source ~/llvm-project
#
# `scripts/rig llvm` includes the same builder, with a repository and a worker of its own.
include: filecheck.yaml

repositories:
  llvm:
    url: https://github.com/llvm/llvm-project.git
