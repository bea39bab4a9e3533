package pool_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/hashicorp/go-multierror"
	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

const (
	subnet = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/prod/providers/Microsoft.Network/virtualNetworks/prod/subnets/nodes"
	sshKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"
)

// Create 50 nodes, then replace them with a new image. On Azure the backend comes from
// azure.New and the nodes from kube.New.
func Example() {
	ctx, sim := context.Background(), fake.New(nil)
	pools, _ := pool.New(sim, sim.Nodes(), nil)
	spec := pool.Spec{Name: "workers", Owner: "prod", ResourceGroup: "prod", Location: "westeurope", Replicas: new(int32(50)),
		Template: cloud.Template{Size: "Standard_D4s_v5", SubnetID: subnet, AdminUser: "azureuser", SSHPublicKeys: []string{sshKey}}}
	for _, image := range []cloud.Image{"Canonical:ubuntu-22_04-lts:server:latest", "Canonical:ubuntu-24_04-lts:server:latest"} {
		spec.Template.Image = image
		res, err := pools.Converge(ctx, spec, pool.Status{}, nil)
		fmt.Println(len(res.Members), "nodes on", res.Members[0].Image, err)
	}
	// Output:
	// 50 nodes on Canonical:ubuntu-22_04-lts:server:latest <nil>
	// 50 nodes on Canonical:ubuntu-24_04-lts:server:latest <nil>
}

func exampleSpec() pool.Spec {
	return pool.Spec{
		Name: "workers", Owner: "prod", ResourceGroup: "prod", Location: "westeurope", Replicas: new(int32(8)),
		Template: cloud.Template{
			Size: "Standard_D4s_v5", Image: "Canonical:ubuntu-24_04-lts:server:latest",
			SubnetID: subnet, AdminUser: "azureuser", SSHPublicKeys: []string{sshKey},
		},
	}
}

// examplePool returns a Manager whose pool of exampleSpec is running.
func examplePool(sim *fake.Cloud, nodes pool.Nodes) (*pool.Manager, pool.Status) {
	pools, err := pool.New(sim, nodes, nil)
	if err != nil {
		log.Fatal(err)
	}
	res, err := pools.Converge(context.Background(), exampleSpec(), pool.Status{}, nil)
	if err != nil {
		log.Fatal(err)
	}
	return pools, res.Status
}

// A controller calls Reconcile, stores the status and comes back later.
func ExampleManager_Reconcile() {
	sim := fake.New(nil)
	pools, status := examplePool(sim, sim.Nodes())
	spec := exampleSpec()
	spec.Replicas = new(int32(12))
	for done := false; !done; {
		res, err := pools.Reconcile(context.Background(), spec, status)
		if err != nil {
			fmt.Println(err)
		}
		status, done = res.Status, res.Done
		sim.Advance(res.RequeueAfter)
	}
	fmt.Println(status.Condition(pool.Ready).Message)
	// Output: 12 of 12 nodes are ready
}

func ExampleManager_Plan() {
	sim := fake.New(nil)
	pools, status := examplePool(sim, sim.Nodes())
	spec := exampleSpec()
	spec.Template.Size, spec.Template.Tags = "Standard_D8s_v5", cloud.Tags{"team": "search"}

	plan, err := pools.Plan(context.Background(), spec, status)
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range plan.Changes {
		fmt.Printf("%s: %q to %q (%s)\n", c.Field, c.From, c.To, c.Effect)
	}
	fmt.Println(plan.Forecast.Replace, "to replace, with at most", plan.Forecast.PeakVMs, "VMs")
	// Output:
	// template.size: "Standard_D4s_v5" to "Standard_D8s_v5" (replaces nodes)
	// template.tags[team]: "" to "search" (in place)
	// 8 to replace, with at most 10 VMs
}

func ExampleManager_Delete() {
	sim := fake.New(nil)
	pools, status := examplePool(sim, sim.Nodes())

	res, err := pools.Converge(context.Background(), exampleSpec(), status, &pool.ConvergeOptions{Pass: pools.Delete})
	fmt.Println(res.Status.Condition(pool.Deleting).Reason, err)
	fmt.Println(len(sim.Resources()), "resources are left")
	// Output:
	// Deleted <nil>
	// 0 resources are left
}

// A fleet without Kubernetes has nothing to drain, and judges health itself.
func ExampleNoDrain() {
	healthy := func(_ context.Context, vm cloud.VM) bool { return vm.AgentReady }
	_, status := examplePool(fake.New(nil), pool.NoDrain(healthy))
	fmt.Println(status.Counts.Ready, "machines are healthy")
	// Output: 8 machines are healthy
}

func ExampleSpec_Validate() {
	spec := exampleSpec()
	spec.Replicas, spec.Rollout.MaxSurge = nil, "150%"
	if all, ok := errors.AsType[*multierror.Error](spec.Validate()); ok {
		for _, fault := range all.Errors {
			fmt.Println(fault)
		}
	}
	// Output:
	// replicas: is required unless externalScaling is true
	// rollout.maxSurge: 150% is more than 100%
}

// An override sets an ARM field that the template lacks.
func ExampleSpec_overrides() {
	spec := exampleSpec()
	spec.Template.Overrides = []cloud.Override{{
		Patch:         []byte(`{"properties": {"virtualMachineProfile": {"licenseType": "UBUNTU_PRO"}}}`),
		ReplacesNodes: true,
	}}
	fmt.Println(spec.Validate())
	// Output: <nil>
}

func ExampleOptions() {
	backend := fake.New(nil)
	nodes := backend.Nodes()
	reader := sdkmetric.NewManualReader()
	pools, err := pool.New(backend, nodes, &pool.Options{
		Logger:         slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		TracerProvider: otel.GetTracerProvider(),
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
	})
	if err != nil {
		log.Fatal(err)
	}
	var collected metricdata.ResourceMetrics
	_, err = pools.Reconcile(context.Background(), exampleSpec(), pool.Status{})
	if err := errors.Join(err, reader.Collect(context.Background(), &collected)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(collected.ScopeMetrics[0].Metrics[0].Name)
	// Output: azpool.pool.actions
}
