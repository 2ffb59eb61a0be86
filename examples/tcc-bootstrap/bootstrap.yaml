builders:
  tcc-bootstrap:
    description: Builds tcc with the host's compiler, then with that tcc, and tests both
    triggers: {push: [main, mob]}
    needs: {os: linux}
    stages:
      - name: stage1
        steps:
          # tcc has no CMake files, so these are `run` steps.
          - name: configure
            dir: build/stage1
            run: ${{ source }}/configure --prefix=${{ install }} --extra-cflags=-O0
          - {name: build, dir: build/stage1, run: make}
          - {name: install, dir: build/stage1, run: make install}
          - {name: test, dir: build/stage1, run: make test, on_failure: continue}

      - name: stage2
        compiler: {stage: stage1, c: bin/tcc, cxx: bin/tcc}
        steps:
          # `compiler` sets CC, which this configure script would ignore without --cc.
          - name: configure
            dir: build/stage2
            run: ${{ source }}/configure --prefix=${{ install }} --extra-cflags=-O0 --cc="$CC"
          - {name: build, dir: build/stage2, run: make}
          - {name: install, dir: build/stage2, run: make install}
          - {name: test, dir: build/stage2, run: make test, on_failure: continue}
