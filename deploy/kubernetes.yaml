# All that `harness --sandbox kubernetes` needs of a cluster. Put your own users in the RoleBinding.
apiVersion: v1
kind: Namespace
metadata:
  name: harness
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harness
  namespace: harness
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch, delete]
  # A WebSocket is opened with `get`, and newer servers also ask for `create`.
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: harness
  namespace: harness
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: harness
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: harness-users
---
# A second wall, where the cluster enforces it. Workers deny the network themselves.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: harness-workers
  namespace: harness
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: harness-worker
  policyTypes: [Ingress, Egress]
