# A pipeline that runs on one machine in seconds, and needs only git and cc. From a clone of Buildwright:
#
#   buildwright serve --with-worker --config examples/gpu-pipeline/builders.yaml
#
# Three builders compile reduce.c from the clone's last commit, and three more test what those installed.
# No GPU is used: the worker's labels stand in for two devices, and the test runs on the CPU.

repositories:
  buildwright:
    url: ../..
    poll: 5s

workers:
  local:
    # A placeholder: `serve --with-worker` gives its own worker a token.
    token_sha256: "0000000000000000000000000000000000000000000000000000000000000001"
    labels: {gpu_vendor: amd, gpus: 2}
    slots: 3

rules:
  - {pattern: no device was reserved, kind: infra}

templates:
  variants:
    matrix:
      gpu:
        - {arch: gfx90a, lanes: 64}
        - {arch: gfx1100, lanes: 32}
      level: [O0, O2]
      exclude:
        - {gpu.arch: gfx90a, level: O0}

builders:
  compile-${{ matrix.gpu.arch }}-${{ matrix.level }}:
    extends: variants
    triggers: {push: main, cancel_older: true}
    steps:
      - name: compile
        dir: install
        run: cc -${{ matrix.level }} -DLANES=${{ matrix.gpu.lanes }} -o reduce ${{ source }}/examples/gpu-pipeline/reduce.c
    artifacts: install

  test-${{ matrix.gpu.arch }}-${{ matrix.level }}:
    extends: variants
    after: compile-${{ matrix.gpu.arch }}-${{ matrix.level }}
    # With real devices, also ask for `gpu_arch: "${{ matrix.gpu.arch }}"`.
    needs: {gpu_vendor: amd, gpus: 1}
    checkout: false
    steps:
      - name: test
        run: install/reduce
        on_failure: continue
