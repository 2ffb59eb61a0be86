# Apply this once, as the cluster's administrator. Whoever can create a Job can read the Secrets of its namespace, so
# keep nothing else in this one.
apiVersion: v1
kind: Namespace
metadata:
  name: buildwright-workers
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: coordinator, namespace: buildwright-workers}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: launch, namespace: buildwright-workers}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: launch, namespace: buildwright-workers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: launch}
subjects:
  - {kind: ServiceAccount, name: coordinator, namespace: buildwright-workers}
