package fake_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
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
