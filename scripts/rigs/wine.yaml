# The builders of `scripts/rig wine`. There is no git for Wine, so none has a checkout.
templates:
  windows:
    needs: {os: windows, arch: x86_64}
    checkout: false
    env:
      PATH: C:\rig tools;${{ env.PATH }}

builders:
  quoting:
    extends: windows
    env: {ODD: 'a&b "c" 100%', WORD: plain}
    steps:
      - name: string
        run: witness args "a b" "c&d" e^&f "say \"hi\"" 100%% %WORD% ""
      - name: list
        run: [witness, args, a b, c&d, 'say "hi"', 100%, '%WORD%', 'C:\end\', '', é€]
      - name: variable
        run: witness env ODD
      - name: paths
        run: witness args ${{ workspace }} "-DX=${{ build }}\a b" ${{ build }}\c
      - name: folder
        dir: sub folder
        run: witness args "%CD%"
      - name: lines
        run: |
          rem Neither a comment nor a false condition hides the lines after it.
          set LATER=seen
          if exist nothing witness args never
          witness args %LATER% ^
            continued
          for %%n in (1 2) do (
            witness args %%n
          )

  exports:
    extends: windows
    steps:
      - export_env: true
        run: |
          set "INCLUDE=C:\Program Files (x86)\a&b;C:\dir\"
          set "Targets=check-a check-b"
          set
      - name: inherited
        run: witness env INCLUDE targets
      - name: substituted
        run: [witness, args, '${{ env.TARGETS }}', '${{ workspace }}']

  statuses:
    extends: windows
    steps:
      - {name: program, run: [witness, exit, 3], on_failure: continue}
      - {name: shell, run: exit /b 300, on_failure: continue}
      - {name: unknown, run: no-such-program, on_failure: continue}
      - name: crash
        on_failure: continue
        run: |
          witness exit -1073741819
          echo after
      - name: lines
        run: |
          echo before
          witness exit 7
          echo after

  make:
    extends: windows
    artifacts: [out/**/*.txt]
    steps:
      - {dir: out/a b, run: echo made>file.txt}

  use:
    extends: windows
    after: make
    steps:
      - run: type "out\a b\file.txt"

  leftover:
    extends: windows
    steps:
      - run: witness leave %RIG_PORT%

  timeout:
    extends: windows
    steps:
      - {run: witness stay %RIG_PORT%, timeout: 15s}

  endless:
    extends: windows
    steps:
      - run: witness stay %RIG_PORT%
