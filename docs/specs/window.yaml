# uniform.yaml on a newer image, which rolls only from 03:00 to 05:00 in Berlin.
name: web
owner: demo-cluster
resourceGroup: demo
location: westeurope
kind: Uniform
replicas: 12
zones: ["1", "2", "3"]
template:
  size: Standard_D4s_v5
  image: Canonical:ubuntu-24_04-lts:server:24.04.202609010
  subnetID: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/demo/providers/Microsoft.Network/virtualNetworks/demo/subnets/nodes
  adminUser: azureuser
  sshPublicKeys:
    - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILaST5N+E2EfOoELeZJ4L3aYDseBxPvjgPmUiuchSGnK example
rollout:
  maxSurge: 25%
  maxUnavailable: 0
  windows:
    - {start: "0 3 * * *", duration: 2h, timeZone: Europe/Berlin}
