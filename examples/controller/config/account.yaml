apiVersion: v1
kind: Namespace
metadata:
  name: azpool-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: azpool-controller
  namespace: azpool-system
  annotations:
    # The client ID of a managed identity that is federated with this account.
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: azpool-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: azpool-controller}
subjects:
  - {kind: ServiceAccount, name: azpool-controller, namespace: azpool-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: azpool-controller
  namespace: azpool-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: azpool-controller}
subjects:
  - {kind: ServiceAccount, name: azpool-controller, namespace: azpool-system}
