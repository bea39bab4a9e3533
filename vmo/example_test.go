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
