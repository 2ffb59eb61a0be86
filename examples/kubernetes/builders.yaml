# Each build runs in a Kubernetes Job of its own. See docs/clusters.md.

server:
  # The pods must reach this address.
  url: https://ci.example.org

repositories:
  project:
    url: https://git.example.org/project.git

workers:
  kubernetes:
    launch:
      start: ./start job.yaml
      stop: ./stop
      max: 20
      # This includes the wait for a node, and the pull of the image.
      timeout: 15m
    # What a pod of job.yaml will have, so that we know which builds to start one for.
    labels: {os: linux, cpus: 8}

builders:
  tests:
    triggers: {push: main}
    needs: {os: linux}
    # Less than the Job's deadline, so that a slow build is reported as such and not as a lost worker.
    timeout: 3h
    steps:
      - run: ci/test
