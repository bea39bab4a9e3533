apiVersion: v1
kind: Secret
metadata:
  name: workers-1
  namespace: azpool-system
stringData:
  customData: |
    #cloud-config
    runcmd:
      - kubeadm join 10.0.0.4:6443 --token JOIN-TOKEN --discovery-token-ca-cert-hash CA-HASH
---
apiVersion: azpool.example.com/v1alpha1
kind: NodePool
metadata:
  name: workers
spec:
  name: workers
  owner: prod-cluster
  resourceGroup: prod
  location: westeurope
  replicas: 12
  zones: ["1", "2", "3"]
  bootstrapSecret: workers-1
  template:
    size: Standard_D4s_v5
    image: Canonical:ubuntu-24_04-lts:server:24.04.202608010
    subnetID: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/prod/providers/Microsoft.Network/virtualNetworks/prod/subnets/nodes
    adminUser: azureuser
    sshPublicKeys:
      - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAID+PpNOcBbVV5q/iACqQldaPPsPXDpMrvBnGBzv0QhZP example
    bootstrapRevision: "1"
  rollout:
    maxSurge: 25%
    maxUnavailable: 0
