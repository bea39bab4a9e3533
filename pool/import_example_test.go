package pool_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

// A scale set that kOps made is imported, observed, adopted and released.
func ExampleManager_Import() {
	ctx, sim := context.Background(), fake.New(nil)
	id := cloud.NewID(sim.Subscription(), "prod", cloud.TypeScaleSet, "nodes.prod.k8s.local")
	_, err := sim.CreateScaleSet(ctx, cloud.ScaleSet{
		ID: id, Location: "westeurope", Capacity: new(3),
		Tags: cloud.Tags{"KubernetesCluster": "prod.k8s.local", "kops.k8s.io_instancegroup": "nodes"},
		Template: &cloud.Template{
			Size: "Standard_D4s_v5", Image: "Canonical:ubuntu-24_04-lts:server:24.04.202608010",
			ComputerNamePrefix: "nodes", AdminUser: "azureuser",
			SSHPublicKeys: []string{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"},
			SubnetID:      cloud.NewID(sim.Subscription(), "prod", "Microsoft.Network/virtualNetworks/subnets", "prod", "nodes"),
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	sim.Advance(time.Hour)

	pools, err := pool.New(sim, sim.Nodes(), nil)
	if err != nil {
		log.Fatal(err)
	}
	imported, err := pools.Import(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	spec := imported.Spec
	run := func(what string, pass pool.Pass) {
		var res pool.Result
		for writes := sim.Counts().Writes; !res.Done; sim.Advance(res.RequeueAfter) {
			if res, err = pass(ctx, spec, res.Status); err != nil {
				log.Fatal(err)
			}
			if res.Done {
				fmt.Printf("%s %s/%s: %d writes, %d VMs ever made\n", what, spec.Owner, spec.Name, sim.Counts().Writes-writes, len(sim.AllVMs()))
			}
		}
	}
	run("observed", pools.Reconcile)
	spec.Existing.Adopt = true
	run("adopted", pools.Reconcile)
	run("released", pools.Release)
	// Output:
	// observed prod.k8s.local/nodes: 0 writes, 3 VMs ever made
	// adopted prod.k8s.local/nodes: 1 writes, 3 VMs ever made
	// released prod.k8s.local/nodes: 1 writes, 3 VMs ever made
}
