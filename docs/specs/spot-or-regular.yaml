# flexible.yaml on a newer image, with regular VMs where there are no spot VMs.
name: batch
owner: demo-cluster
resourceGroup: demo
location: westeurope
kind: Flexible
replicas: 9
zones: ["1", "2", "3"]
template:
  size: Standard_D4s_v5
  image: Canonical:ubuntu-24_04-lts:server:24.04.202609010
  subnetID: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/demo/providers/Microsoft.Network/virtualNetworks/demo/subnets/nodes
  adminUser: azureuser
  sshPublicKeys:
    - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILaST5N+E2EfOoELeZJ4L3aYDseBxPvjgPmUiuchSGnK example
  fallbackSizes: [Standard_D4as_v5]
  spot: {fallbackToRegular: true}
  tags:
    team: data
