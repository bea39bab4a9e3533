package fake_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

// The checker catches a controller that deletes a node without draining it.
func Example() {
	ctx, sim := context.Background(), fake.New(nil)
	web := cloud.PoolRef{Owner: "prod", Pool: "web"}
	set := cloud.NewID(sim.Subscription(), "shop", cloud.TypeScaleSet, "web")
	sim.Expect(fake.Budget{Pool: web, Replicas: 3, MaxUnavailable: 1})

	if _, err := sim.CreateScaleSet(ctx, cloud.ScaleSet{
		ID: set, Location: "westeurope", Tags: web.Tags(), Capacity: new(3),
		Template: &cloud.Template{
			Size: "Standard_D4s_v5", Image: "Canonical:ubuntu-24_04-lts:server:latest",
			SubnetID: cloud.NewID(sim.Subscription(), "shop", "Microsoft.Network/virtualNetworks/subnets", "net", "nodes"),
		},
	}); err != nil {
		log.Fatal(err)
	}
	sim.Advance(time.Hour)

	if _, err := sim.DeleteInstances(ctx, set, []cloud.ID{sim.VMs()[0].ID}); err != nil {
		log.Fatal(err)
	}
	for _, violation := range sim.Violations() {
		fmt.Println(violation.Rule, violation.Pool)
	}
	// Output: undrained prod/web
}

// A controller is tested under faults, with the checker on.
func Example_controller() {
	ctx, spec := context.Background(), pool.Spec{
		Name: "web", Owner: "prod", ResourceGroup: "shop", Location: "westeurope", Replicas: new(int32(8)),
		Template: cloud.Template{
			Size: "Standard_D4s_v5", Image: "Canonical:ubuntu-24_04-lts:server:latest", AdminUser: "azureuser",
			SSHPublicKeys: []string{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"},
			SubnetID:      "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/shop/providers/Microsoft.Network/virtualNetworks/net/subnets/nodes",
		},
	}

	sim := fake.New(nil)
	pools, _ := pool.New(sim, sim.Nodes(), nil)
	sim.Expect(fake.Budget{Pool: cloud.PoolRef{Owner: spec.Owner, Pool: spec.Name}, Replicas: 8, MaxSurge: 2})
	sim.Inject(fake.Throttle(0.1), fake.LostReply(0.05))
	var res pool.Result
	for end := sim.Now().Add(time.Hour); sim.Now().Before(end); {
		res, _ = pools.Reconcile(ctx, spec, res.Status) // or your own controller
		sim.Advance(res.RequeueAfter)
	}
	fmt.Println(res.Done, len(sim.VMs()), "VMs; broken promises:", sim.Violations())
	// Output: true 8 VMs; broken promises: []
}
