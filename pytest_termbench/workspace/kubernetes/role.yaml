# All that --bench-workspace=kubernetes needs, in the one namespace that it uses.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: termbench
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, delete]
  # The stream to the supervisor. A WebSocket is a `get`, and newer clusters want `create` for it too.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # Why a pod is not starting, and whether a node is being added for it.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # The lease, which removes the pods of a run that was killed.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, patch, delete]
  # Only where the namespace refuses NET_ADMIN, as Pod Security `baseline` does.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list]
