package azure_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/azure"
	"github.com/azpool/azpool/cloud/fake"
)

// The simulator stands in for Azure here. For the real one, pass a credential
// from azidentity and nil options.
func Example() {
	ctx := context.Background()
	sim := fake.New(nil)
	server := armsim.New(sim, nil)
	backend, err := azure.New(sim.Subscription(), server.Credential(), &azure.Options{Client: server.ClientOptions(), Clock: sim.Clock()})
	if err != nil {
		log.Fatal(err)
	}

	set := cloud.ScaleSet{
		ID:       cloud.NewID(backend.Subscription(), "prod", cloud.TypeScaleSet, "web"),
		Location: "westeurope", Orchestration: cloud.Flexible,
	}
	if _, err := backend.CreateScaleSet(ctx, set); err != nil {
		log.Fatal(err)
	}
	_, err = backend.CreateScaleSet(ctx, set)
	fmt.Println("a second create is a conflict:", errors.Is(err, cloud.Conflict))
	// Output: a second create is a conflict: true
}
