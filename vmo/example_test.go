package vmo_test

import (
	"context"
	"fmt"
	"log"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/vmo"
)

func Example() {
	azure := fake.New(nil)
	sets, err := vmo.New(azure, nil)
	if err != nil {
		log.Fatal(err)
	}
	spec := vmo.Spec{Owner: "prod", ResourceGroup: "prod", Location: "westeurope", Pools: []vmo.Pool{{Name: "web", FaultDomains: 2}}}

	var result vmo.Result
	for !result.Done {
		if result, err = sets.Reconcile(context.Background(), spec, result.Dependencies); err != nil {
			log.Fatal(err)
		}
		azure.Advance(result.RequeueAfter) // A controller requeues instead.
	}
	fmt.Println(result.Dependencies[0].Name)
	// Output: vmo-web-9dcd83b8
}

func ExampleManager_Reconcile() {
	ctx, backend := context.Background(), fake.New(nil)
	var stored vmo.Dependencies
	sets, err := vmo.New(backend, nil)
	if err != nil {
		log.Fatal(err)
	}
	spec := vmo.Spec{
		Owner: "prod-cluster", ResourceGroup: "prod", Location: "westeurope",
		RegionFaultDomains: map[string]int{"westeurope": 3},
		Pools:              []vmo.Pool{{Name: "web"}, {Name: "batch", Zones: []string{"1", "2"}}},
	}
	result, err := sets.Reconcile(ctx, spec, stored)
	stored = result.Dependencies
	fmt.Println(len(backend.Resources()), "sets were begun;", len(stored), "are ready and recorded;", err)
	// Output: 2 sets were begun; 0 are ready and recorded; <nil>
}
