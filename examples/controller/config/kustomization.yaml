apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - example.azpool.dev_nodepools.yaml
  - account.yaml
  - role.yaml
  - deployment.yaml
