// Rollout creates a pool of 50 nodes, changes its image and replaces every node
// without losing capacity. It runs the real Azure client against the simulator,
// in virtual time, so it needs no account and takes a moment.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/azure"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/examples/internal/timeline"
	"github.com/azpool/azpool/pool"
)

const (
	replicas = 50
	oldImage = "Canonical:ubuntu-24_04-lts:server:24.04.202608010"
	newImage = "Canonical:ubuntu-24_04-lts:server:24.04.202609010"
)

func main() {
	if err := run(context.Background(), fake.New(&fake.Options{Seed: 1}), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, sim *fake.Cloud, out io.Writer) error {
	// On Azure, pass your own credential and no options, and kube's Nodes.
	arm := armsim.New(sim, nil)
	backend, err := azure.New(sim.Subscription(), arm.Credential(), &azure.Options{Client: arm.ClientOptions(), Clock: sim.Clock()})
	if err != nil {
		return err
	}
	pools, err := pool.New(backend, sim.Nodes(), nil)
	if err != nil {
		return err
	}

	spec := pool.Spec{
		Name: "workers", Owner: "demo-cluster", ResourceGroup: "demo", Location: "westeurope",
		Replicas: new(int32(replicas)),
		Zones:    []string{"1", "2", "3"},
		Template: cloud.Template{
			Size:          "Standard_D4s_v5",
			Image:         oldImage,
			SubnetID:      cloud.NewID(sim.Subscription(), "demo", "Microsoft.Network/virtualNetworks/subnets", "demo", "nodes"),
			AdminUser:     "azureuser",
			SSHPublicKeys: []string{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILaST5N+E2EfOoELeZJ4L3aYDseBxPvjgPmUiuchSGnK example"},
		},
	}
	budget, err := spec.Budget(replicas)
	if err != nil {
		return err
	}
	// From here on the simulator checks each write against azpool's promises.
	sim.Expect(fake.Budget{Pool: cloud.PoolRef{Owner: spec.Owner, Pool: spec.Name}, Replicas: replicas, MaxSurge: budget.MaxSurge})

	var res pool.Result
	converge := func(title string) error {
		_, _ = fmt.Fprintln(out, title)
		progress := timeline.NewProgress(out, sim.Now, time.Minute)
		res, err = pools.Converge(ctx, spec, res.Status, &pool.ConvergeOptions{OnPass: progress.OnPass})
		return err
	}
	if err := converge("Creating the pool"); err != nil {
		return err
	}

	change := len(sim.Events())
	sim.RecordChange()
	spec.Template.Image = newImage
	if err := converge("Changing its image"); err != nil {
		return err
	}
	rolled := timeline.New(sim.Events(), change, sim.AllVMs())
	rolled.Title, rolled.Outcome, rolled.Budget = "The rollout", "done", &budget
	_, _ = fmt.Fprint(out, "\n", rolled.Text())

	// A controller goes on calling Reconcile. At rest that must write nothing.
	atRest := sim.Counts()
	for end := sim.Now().Add(time.Hour); sim.Now().Before(end); sim.Advance(res.RequeueAfter) {
		if res, err = pools.Reconcile(ctx, spec, res.Status); err != nil {
			return err
		}
	}
	if err := verify(sim, atRest); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, "\nEach node was drained before it was deleted, and the next hour saw no write.")
	return err
}

func verify(sim *fake.Cloud, atRest fake.Counts) error {
	var broken []error
	if writes := sim.WritesSince(atRest); writes > 0 {
		broken = append(broken, fmt.Errorf("%d writes in the hour after the rollout", writes))
	}
	for _, violation := range sim.Violations() {
		broken = append(broken, fmt.Errorf("broken promise: %s", violation))
	}
	return errors.Join(broken...)
}
