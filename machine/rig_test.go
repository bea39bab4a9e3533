package machine_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/machine"
)

const (
	subscription = "00000000-0000-0000-0000-000000000000"
	marker       = "join-token-hunter2"
)

func id(kind cloud.ResourceType, names ...string) cloud.ID {
	return cloud.NewID(subscription, "Prod", kind, names...)
}

func newSpec() machine.Spec {
	return machine.Spec{
		Name: "web-1", ResourceGroup: "Prod", Location: "westeurope", Zone: "1",
		Pool: cloud.PoolRef{Owner: "prod", Pool: "web"},
		Template: cloud.Template{
			Size: "Standard_D4s_v5", Image: "Canonical:ubuntu-24_04-lts:server:latest",
			SubnetID:  id("Microsoft.Network/virtualNetworks/subnets", "prod", "nodes"),
			AdminUser: "azureuser", CustomData: marker,
			SSHPublicKeys: []string{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAID+PpNOcBbVV5q/iACqQldaPPsPXDpMrvBnGBzv0QhZP"},
		},
	}
}

// rig is a controller with one machine, on the fake.
type rig struct {
	*testing.T
	azure *fake.Cloud
	// backend is azure, unless a test wraps it.
	backend cloud.Cloud
	manager *machine.Manager
	spec    machine.Spec
	status  machine.Status
}

func newRig(t *testing.T, switches fake.Switches) *rig {
	azure := fake.New(&fake.Options{Switches: switches})
	r := &rig{T: t, azure: azure, backend: azure, spec: newSpec()}
	r.crash()
	return r
}

// another returns a rig for a second machine on the same cloud and Manager.
func (r *rig) another(name string) *rig {
	other := *r
	other.spec.Name, other.status = name, machine.Status{}
	return &other
}

// crash loses the Manager and the status.
func (r *rig) crash() {
	manager, err := machine.New(r.backend, nil)
	r.ok(err)
	r.manager, r.status = manager, machine.Status{}
}

type verb func(*machine.Manager, context.Context, machine.Spec, machine.Status) (machine.Result, error)

var create, remove verb = (*machine.Manager).Create, (*machine.Manager).Delete

// step runs one pass and stores the status through JSON.
func (r *rig) step(do verb) (machine.Result, error) {
	r.Helper()
	result, err := do(r.manager, r.Context(), r.spec, r.status)
	stored, jsonErr := json.Marshal(result.Status)
	r.ok(jsonErr)
	r.status = machine.Status{}
	r.ok(json.Unmarshal(stored, &r.status))
	if strings.Contains(string(stored), marker) || err != nil && strings.Contains(err.Error(), marker) {
		r.Fatalf("bootstrap data shows in %s or %v", stored, err)
	}
	if !result.Done && !machine.IsTerminal(err) && (result.RequeueAfter <= 0 || result.Waiting == "") {
		r.Fatalf("a wait without a delay or a reason: %+v, %v", result, err)
	}
	return result, err
}

// finish repeats a verb until it is done, and returns the errors on the way.
func (r *rig) finish(do verb) (errs []error) {
	r.Helper()
	for range 100 {
		result, err := r.step(do)
		if machine.IsTerminal(err) {
			r.Fatalf("terminal: %v", err)
		}
		if err != nil {
			errs = append(errs, err)
		}
		if result.Done {
			return errs
		}
		r.azure.Advance(result.RequeueAfter)
	}
	r.Fatalf("not done after 100 passes: %+v, %v", r.status, errs)
	return nil
}

// must finishes a verb without an error.
func (r *rig) must(do verb) {
	r.Helper()
	if errs := r.finish(do); len(errs) > 0 {
		r.Fatalf("errors on the way: %v", errs)
	}
}

// untilError repeats a verb until it fails.
func (r *rig) untilError(do verb) error {
	r.Helper()
	for range 100 {
		result, err := r.step(do)
		if err != nil {
			return err
		}
		if result.Done {
			break
		}
		r.azure.Advance(result.RequeueAfter)
	}
	r.Fatal("no error")
	return nil
}

func (r *rig) refresh() (err error) {
	r.status, err = r.manager.Refresh(r.Context(), r.spec, r.status)
	return err
}

// holds requires that exactly these resources exist.
func (r *rig) holds(names ...string) {
	r.Helper()
	r.equal("resources", slices.Sorted(slices.Values(names)), namesOf(r.azure.Resources()))
}

func namesOf(ids []cloud.ID) []string {
	var names []string
	for _, id := range ids {
		names = append(names, id.Name())
	}
	slices.Sort(names)
	return names
}

// plant makes a NIC, public IP or availability set directly.
func (r *rig) plant(kind cloud.ResourceType, name string, tags cloud.Tags) cloud.ID {
	r.Helper()
	_, err := r.azure.CreatePart(r.Context(), cloud.NewPart{ID: id(kind, name), Location: "westeurope", Tags: tags, Template: newSpec().Template, FaultDomains: 2})
	r.ok(err)
	r.azure.Advance(time.Minute)
	return id(kind, name)
}

// plantDisk leaves an unattached disk that someone else made.
func (r *rig) plantDisk(name string, tags cloud.Tags) cloud.ID {
	r.Helper()
	host, disk := r.another("host"), id(cloud.TypeDisk, name)
	host.spec = newSpec()
	host.spec.Name = "host"
	host.must(create)
	r.ok(r.azure.Outsider().AttachDisk("host", disk))
	host.must(remove)
	for key, value := range tags {
		r.ok(r.azure.Outsider().AddTag(disk, key, value))
	}
	return disk
}

func (r *rig) part(id cloud.ID) cloud.Part {
	r.Helper()
	part, err := r.azure.GetPart(r.Context(), id)
	r.ok(err)
	return part
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) that(holds bool, format string, args ...any) {
	r.Helper()
	if !holds {
		r.Errorf(format, args...)
	}
}

func (r *rig) equal(what string, want, got any) {
	r.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		r.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// requestsTo selects the requests with a method whose path holds some text.
func requestsTo(method, path string, times int) fake.Requests {
	return fake.Requests{Times: times, Match: func(r fake.Request) bool { return r.Method == method && strings.Contains(r.Path, path) }}
}

// doctored changes what a read of a VM returns, and records VM creates.
type doctored struct {
	*fake.Cloud
	change       func(*cloud.VM)
	beforeCreate func()
	created      *cloud.NewVM
}

func (d *doctored) GetVM(ctx context.Context, id cloud.ID) (cloud.VM, error) {
	vm, err := d.Cloud.GetVM(ctx, id)
	if err == nil && d.change != nil {
		d.change(&vm)
	}
	return vm, err
}

func (d *doctored) CreateVM(ctx context.Context, vm cloud.NewVM) (cloud.Operation, error) {
	if d.beforeCreate != nil {
		d.beforeCreate()
	}
	d.created = &vm
	return d.Cloud.CreateVM(ctx, vm)
}

func (r *rig) doctor() *doctored {
	d := &doctored{Cloud: r.azure}
	r.backend = d
	r.crash()
	return d
}
