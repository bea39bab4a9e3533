package armsim_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v5"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/fake"
)

// The real SDK reads a scale set that was made through the fake.
func Example() {
	ctx := context.Background()
	sim := fake.New(nil)
	_, err := sim.CreateScaleSet(ctx, cloud.ScaleSet{
		ID: cloud.NewID(sim.Subscription(), "rg", cloud.TypeScaleSet, "web"), Location: "eastus", Capacity: new(3),
		Template: &cloud.Template{
			Size: "Standard_D2s_v5", Image: "Canonical:ubuntu-24_04-lts:server:latest",
			ComputerNamePrefix: "web", AdminUser: "core", SSHPublicKeys: []string{"ssh-ed25519 AAAA"},
			SubnetID: cloud.NewID(sim.Subscription(), "rg", "Microsoft.Network/virtualNetworks/subnets", "net", "nodes"),
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	server := armsim.New(sim, nil)
	client, err := armcompute.NewVirtualMachineScaleSetsClient(sim.Subscription(), server.Credential(), server.ClientOptions())
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		set, err := client.Get(ctx, "rg", "web", nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(*set.Name, *set.SKU.Capacity, *set.Properties.ProvisioningState)
		sim.Advance(10 * time.Minute)
	}
	// Output:
	// web 3 Creating
	// web 3 Succeeded
}
