# Each build runs in a Slurm job of its own, on the GPU that Slurm grants. See docs/clusters.md.

server:
  # The compute nodes must reach this address.
  url: https://ci.example.org

repositories:
  project:
    url: https://git.example.org/project.git

workers:
  slurm-gpu:
    launch:
      # The options are sbatch's. Add your --partition and --account.
      start: ./start --gres=gpu:1 --cpus-per-task=4 --time=4:00:00
      stop: ./stop
      max: 8
      # This includes the wait in Slurm's queue.
      timeout: 2h
    # What such a job will have, so that we know which builds to start one for.
    labels: {os: linux, gpu_vendor: nvidia, gpus: 1}

builders:
  gpu-tests:
    triggers: {push: main}
    needs: {gpu_vendor: nvidia, gpus: 1}
    # Less than the job's --time, so that a slow build is reported as such and not as a lost worker.
    timeout: 3h
    steps:
      - run: ci/test
