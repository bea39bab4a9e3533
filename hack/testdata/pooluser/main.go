// A stranger's program that rolls a pool on the fake.
package main

import (
	"context"
	"log"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func main() {
	sim := fake.New(nil)
	pools, err := pool.New(sim, sim.Nodes(), &options)
	if err != nil {
		log.Fatal(err)
	}
	spec := pool.Spec{Name: "workers", Owner: "prod", ResourceGroup: "prod", Location: "westeurope", Replicas: new(int32(5))}
	spec.Template = cloud.Template{
		Size: "Standard_D4s_v5", AdminUser: "azureuser",
		SubnetID:      cloud.NewID(sim.Subscription(), "prod", "Microsoft.Network/virtualNetworks/subnets", "prod", "nodes"),
		SSHPublicKeys: []string{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"},
	}
	for _, spec.Template.Image = range []cloud.Image{"Canonical:ubuntu-22_04-lts:server:latest", "Canonical:ubuntu-24_04-lts:server:latest"} {
		if _, err := pools.Converge(context.Background(), spec, pool.Status{}, nil); err != nil {
			log.Fatal(err)
		}
	}
	if made, left := len(sim.AllVMs()), len(sim.VMs()); made != 10 || left != 5 {
		log.Fatalf("%d VMs were made and %d are left", made, left)
	}
}

var options pool.Options
