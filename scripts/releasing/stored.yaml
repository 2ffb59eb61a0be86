# Kept in the stored data, so it also stands for the configurations that must stay valid.

server: {url: "https://ci.example.org"}

tokens:
  admin: {role: admin, token_sha256: $ADMIN}

repositories:
  project: {url: project.git, poll: 200ms}

workers:
  linux-1: {token_sha256: $WORKER, owners: lab@example.org, labels: {site: lab}}
  away: {token_sha256: $AWAY}

builders:
  compile:
    triggers: {push: main}
    artifacts: install
    stages:
      - name: stage1
        steps:
          - name: bytes
            run: |
              printf 'caf\303\251, \377 and \000\r\n\033[31mred\033[0m\n'
              yes 'Enough of this fills several frames.' | head -n 60000
              printf 'no newline'
          - {name: lint, run: exit 3, on_failure: warn}
          - {name: build, run: sh build.sh}
          - {name: install, run: "mkdir -p ../install && cp build.sh ../install/"}

  test:
    after: compile
    steps:
      - name: suite
        annotated: sh ../src/test.sh
        results: build/results.xml

  # The coordinator stops between the first line and the second.
  unsent:
    checkout: false
    steps:
      - name: first
        run: echo sent; cat ../../gate; printf 'unsent \377\n'
      - name: second
        run: |
          echo '<testsuite><testcase classname="late" name="one"><failure message="no"/></testcase></testsuite>' >a.xml
          echo 'late.c:3:1: error: found while the coordinator was away'
          exit 1
        results: a.xml
