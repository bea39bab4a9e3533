apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - azpool.example.com_nodepools.yaml
  - account.yaml
  - role.yaml
  - deployment.yaml
