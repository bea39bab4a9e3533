// Command vmo keeps a Flexible scale set for each of two pools, changes their fault
// domain count, and deletes them. It runs on the fake cloud, in virtual time.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/vmo"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

type step func(context.Context, vmo.Spec, vmo.Dependencies) (vmo.Result, error)

func run(ctx context.Context) error {
	azure := fake.New(nil) // For Azure itself, use package cloud/azure.
	sets, err := vmo.New(azure, nil)
	if err != nil {
		return err
	}
	spec := vmo.Spec{
		Owner: "prod-cluster", ResourceGroup: "prod", Location: "westeurope",
		RegionFaultDomains: map[string]int{"westeurope": 2},
		Pools:              []vmo.Pool{{Name: "web"}, {Name: "batch", Zones: []string{"1", "2"}}},
	}

	var stored vmo.Dependencies
	// finish stands in for a controller's work queue.
	finish := func(title string, steps ...step) error {
		for len(steps) > 0 {
			result, err := steps[0](ctx, spec, stored)
			stored = result.Dependencies // Store it, even with an error.
			if err != nil {
				return err
			}
			if result.Done {
				steps = steps[1:]
			}
			azure.Advance(result.RequeueAfter)
		}
		fmt.Printf("%s; sets in Azure: %d\n", title, len(azure.Resources()))
		for _, entry := range stored {
			fmt.Printf("  %-6s %s\n", entry.PoolName, entry.Name)
		}
		return nil
	}

	if err := finish("Created", sets.Reconcile); err != nil {
		return err
	}
	stored = nil
	if err := finish("Rebuilt a lost list", sets.Reconcile); err != nil {
		return err
	}
	spec.RegionFaultDomains["westeurope"] = 3
	if err := finish("Moved to three fault domains", sets.Reconcile, sets.Cleanup); err != nil {
		return err
	}
	return finish("Deleted", sets.Delete)
}
