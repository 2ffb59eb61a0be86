# The demo's configuration. The demo fills in the repository's path and the tokens' hashes.

repositories:
  mini:
    url: $REPOSITORY
    poll: 500ms

# Both are this machine. Only their labels say otherwise.
workers:
  ppc64le-stand-in:
    token_sha256: $ppc64le-stand-in
    labels: {arch: ppc64le}
  gpu-stand-in:
    token_sha256: $gpu-stand-in
    labels: {gpu_vendor: amd}
    pull_requests: trusted

builders:
  ppc64le-multistage:
    description: Builds minicc, then builds it again with itself and -Werror
    triggers:
      push: main
      ignore_paths: offload/**
    needs: {arch: ppc64le}
    stages:
      - name: stage1
        steps: [configure, build, {check: check-all}, install]
      - name: stage2
        compiler: {stage: stage1, c: bin/minicc, cxx: bin/minicc}
        cmake:
          defines: {MINI_WERROR: ON}
        steps: [configure, build, {check: check-all}]

  offload-amdgpu:
    description: Tests the offload runtime with an annotated script
    triggers: {push: main, pull_request: main}
    needs: {gpu_vendor: amd, gpus: 1}
    steps:
      - name: offload/ci.sh
        annotated: sh ../src/offload/ci.sh
