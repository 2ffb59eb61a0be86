# A real two-stage bootstrap that takes seconds: the Tiny C Compiler. Try it on a checkout of tinycc:
#
#   buildwright run tcc-bootstrap --config examples/tcc-bootstrap/builders.yaml --source ~/tinycc
#
# `scripts/rig bootstrap` includes the same builder, with a repository and a worker of its own.
include: bootstrap.yaml

repositories:
  tcc:
    url: https://repo.or.cz/tinycc.git
