// Command machine creates one VM with a public IP, loses its status halfway as in
// a crash, and deletes the VM again. It runs on the fake cloud, in virtual time.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/machine"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	azure := fake.New(nil) // For Azure itself, use package cloud/azure.
	machines, err := machine.New(azure, nil)
	if err != nil {
		return err
	}
	spec := machine.Spec{
		Name: "bastion", ResourceGroup: "prod", Location: "westeurope", Zone: "1",
		Pool: cloud.PoolRef{Owner: "prod-cluster"},
		Template: cloud.Template{
			Size:          "Standard_D2s_v5",
			Image:         "Canonical:ubuntu-24_04-lts:server:latest",
			SubnetID:      cloud.NewID(azure.Subscription(), "prod", "Microsoft.Network/virtualNetworks/subnets", "prod", "nodes"),
			PublicIP:      true,
			AdminUser:     "azureuser",
			SSHPublicKeys: []string{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAID+PpNOcBbVV5q/iACqQldaPPsPXDpMrvBnGBzv0QhZP"},
		},
	}

	fmt.Println("Starting a create, then dropping its status")
	if _, err := machines.Create(ctx, spec, machine.Status{}); err != nil {
		return err
	}
	status, err := finish(ctx, azure.Clock(), machines.Create, spec, machine.Status{})
	if err != nil {
		return err
	}
	if status, err = machines.Refresh(ctx, spec, status); err != nil {
		return err
	}
	fmt.Printf("%s is %s; VMs ever made: %d\n", spec.Name, status.State, len(azure.AllVMs()))
	for _, address := range status.Addresses {
		fmt.Printf("  %-12s %s\n", address.Type, address.Address)
	}

	fmt.Println("Deleting")
	if _, err := finish(ctx, azure.Clock(), machines.Delete, spec, status); err != nil {
		return err
	}
	fmt.Println("Resources left:", len(azure.Resources()))
	return nil
}

type step func(context.Context, machine.Spec, machine.Status) (machine.Result, error)

// finish stands in for a controller's work queue.
func finish(ctx context.Context, clock cloud.Clock, next step, spec machine.Spec, status machine.Status) (machine.Status, error) {
	for said := ""; ; {
		result, err := next(ctx, spec, status)
		status = result.Status // Store it, even with an error.
		switch {
		case result.Done || machine.IsTerminal(err):
			return status, err
		case result.Stalled:
			return status, fmt.Errorf("stalled: %s", result.Waiting)
		case result.Waiting != said:
			said = result.Waiting
			fmt.Println("  waiting:", said)
		}
		if err := clock.Sleep(ctx, result.RequeueAfter); err != nil {
			return status, err
		}
	}
}
