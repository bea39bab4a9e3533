package machine_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/machine"
)

func Example() {
	ctx, azure := context.Background(), fake.New(nil)
	machines, err := machine.New(azure, nil)
	if err != nil {
		log.Fatal(err)
	}
	spec := newSpec() // A name, a place, an owner and a template.

	var result machine.Result
	for !result.Done {
		if result, err = machines.Create(ctx, spec, result.Status); machine.IsTerminal(err) {
			log.Fatal(err)
		}
		azure.Advance(result.RequeueAfter) // A controller requeues instead.
	}
	status, err := machines.Refresh(ctx, spec, result.Status)
	fmt.Println(status.State, status.Addresses[0], err)
	// Output: Running {Hostname web-1} <nil>
}

func ExampleManager_Sweep() {
	ctx, azure := context.Background(), fake.New(nil)
	machines, err := machine.New(azure, nil)
	if err != nil {
		log.Fatal(err)
	}
	azure.Inject(fake.Quota(0))
	_, err = machines.Create(ctx, newSpec(), machine.Status{})
	fmt.Println(cloud.AsError(err).Kind)
	azure.Advance(time.Hour) // Nobody came back for the NIC.

	result, err := machines.Sweep(ctx, machine.SweepOptions{Group: "Prod", Owner: "prod", MinAge: 30 * time.Minute})
	fmt.Println(result.Deleted[0].Name(), err)
	// Output:
	// over quota
	// web-1-nic <nil>
}

func ExampleStateOf() {
	fmt.Println(machine.StateOf(cloud.VM{Provisioning: cloud.Succeeded, Power: cloud.PowerDeallocated}))
	fmt.Println(machine.StateOf(cloud.VM{Provisioning: cloud.Failed, Power: cloud.PowerRunning}))
	// Output:
	// Deallocated
	// Failed
}

// One call starts the machine and returns without waiting for it.
func ExampleManager_Create() {
	ctx, backend, template := context.Background(), fake.New(nil), newSpec().Template
	var status machine.Status
	machines, err := machine.New(backend, nil)
	if err != nil {
		log.Fatal(err)
	}
	spec := machine.Spec{
		Name: "web-1", ResourceGroup: "prod", Location: "westeurope", Zone: "1",
		Pool:     cloud.PoolRef{Owner: "prod-cluster", Pool: "web"},
		Template: template,
	}
	result, err := machines.Create(ctx, spec, status)
	status = result.Status
	fmt.Println(status.State, result.Done, err)
	// Output: Creating false <nil>
}
