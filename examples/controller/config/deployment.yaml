apiVersion: apps/v1
kind: Deployment
metadata:
  name: azpool-controller
  namespace: azpool-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: azpool-controller}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: azpool-controller
        azure.workload.identity/use: "true"
    spec:
      serviceAccountName: azpool-controller
      priorityClassName: system-cluster-critical
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: azpool-controller}
      containers:
        - name: controller
          # Build it from the Dockerfile beside this folder.
          image: example.com/azpool-controller:dev
          env:
            - {name: AZURE_SUBSCRIPTION_ID, value: 00000000-0000-0000-0000-000000000000}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: azpool-controller
  namespace: azpool-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: azpool-controller}
