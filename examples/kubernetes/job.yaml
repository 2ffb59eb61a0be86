# The Job of one worker. `start` puts the worker's name in the place of WORKER.
apiVersion: batch/v1
kind: Job
metadata:
  name: "WORKER"
spec:
  # The coordinator retries a build itself, with a new token.
  backoffLimit: 0
  # These two clear the Job away even if `stop` never comes.
  activeDeadlineSeconds: 14400
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      # A build has no business with the cluster.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          # An image of yours, with buildwright-worker, git, bash and your toolchain.
          image: registry.example.org/ci/worker:1
          command: [buildwright-worker, run, --once, --dir, worker]
          workingDir: /work
          env:
            - {name: HOME, value: /work}
          envFrom:
            - secretRef: {name: "WORKER"}
          resources:
            # For a GPU, add `nvidia.com/gpu: 1` or `amd.com/gpu: 1`.
            limits: {cpu: 8, memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
      volumes:
        - {name: work, emptyDir: {}}
