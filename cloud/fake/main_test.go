package fake_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	subscription = "00000000-0000-0000-0000-000000000000"
	oldImage     = "Canonical:ubuntu:server:1"
	newImage     = "Canonical:ubuntu:server:2"
	size         = "Standard_D4s_v5"
)

var (
	ctx    = context.Background()
	web    = cloud.PoolRef{Owner: "prod", Pool: "web"}
	setID  = id(cloud.TypeScaleSet, "web")
	subnet = id("Microsoft.Network/virtualNetworks/subnets", "net", "nodes")
)

func id(kind cloud.ResourceType, names ...string) cloud.ID {
	return cloud.NewID(subscription, "Shop", kind, names...)
}

func template() *cloud.Template {
	return &cloud.Template{Size: size, Image: oldImage, SubnetID: subnet, Tags: web.Tags()}
}

// rig drives a fake and ends the test at any error that it did not ask for.
type rig struct {
	*fake.Cloud
	t testing.TB
}

// newRig has constant durations: create 40 s, join 30 s, drain 20 s, delete 50 s.
func newRig(t testing.TB, switches fake.Switches) rig {
	constant := func(seconds time.Duration) fake.Distribution { return fake.Distribution{Median: seconds * time.Second} }
	return rig{fake.New(&fake.Options{
		Switches: switches, Durations: fake.Durations{Create: constant(40), Join: constant(30), Drain: constant(20), Delete: constant(50)},
	}), t}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func (r rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) equal(what string, got, want any) {
	r.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		r.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (r rig) refused(err error, kind cloud.ErrorKind, code string) {
	r.t.Helper()
	if !errors.Is(err, kind) || cloud.AsError(err).Code != code {
		r.t.Errorf("got %v, want %s with the code %q", err, kind, code)
	}
}

func (r rig) settle() { r.Advance(30 * time.Minute) }

// withSet makes a settled zonal Uniform set.
func (r rig) withSet(capacity int, t *cloud.Template) rig {
	must(r.CreateScaleSet(ctx, cloud.ScaleSet{ID: setID, Location: "westeurope", Zones: []string{"1", "2", "3"}, Tags: web.Tags(), Capacity: &capacity, Template: t}))
	r.settle()
	return r
}

func (r rig) set() cloud.ScaleSet   { return must(r.GetScaleSet(ctx, setID)) }
func (r rig) capacity() int         { return *r.set().Capacity }
func (r rig) instances() []cloud.VM { return must(r.ListInstances(ctx, setID)) }

func (r rig) scale(capacity int) (cloud.Operation, error) {
	return r.UpdateScaleSet(ctx, r.set(), cloud.ScaleSetChange{Capacity: &capacity})
}

func (r rig) remodel(change func(*cloud.Template)) (cloud.Operation, error) {
	set := r.set()
	change(set.Template)
	return r.UpdateScaleSet(ctx, set, cloud.ScaleSetChange{Capacity: set.Capacity, Template: set.Template})
}

func (r rig) remove(vm cloud.VM) (cloud.Operation, error) {
	return r.DeleteInstances(ctx, setID, []cloud.ID{vm.ID})
}

func (r rig) drain(vm cloud.VM) bool { return must(r.Nodes().Drain(ctx, web, vm)).Done }

func (r rig) node(vm cloud.VM) cloud.Node {
	return must(r.Nodes().Observe(ctx, web, []cloud.VM{vm}))[0]
}

// failure returns the code with which an operation failed, or "".
func (r rig) failure(op cloud.Operation) string {
	r.t.Helper()
	progress := must(r.Poll(ctx, op))
	if !progress.Done {
		r.t.Fatal("the operation still runs")
	}
	if progress.Failure == nil {
		return ""
	}
	return progress.Failure.Code
}

func (r rig) count(where func(fake.VM) bool) (n int) {
	for _, vm := range r.VMs() {
		if where(vm) {
			n++
		}
	}
	return n
}

func isReady(vm fake.VM) bool  { return vm.Ready }
func isFailed(vm fake.VM) bool { return vm.Failed }

func nicOf(name string) cloud.ID { return id(cloud.TypeNIC, name+"-nic") }

func (r rig) createNIC(name string, ip cloud.ID) (cloud.Operation, error) {
	return r.CreatePart(ctx, cloud.NewPart{ID: nicOf(name), Location: "westeurope", Tags: web.Tags(), Template: *template(), PublicIP: ip})
}

func newVM(name string) cloud.NewVM {
	return cloud.NewVM{ID: id(cloud.TypeVM, name), Location: "westeurope", NIC: nicOf(name), Template: *template()}
}

// withVM makes a settled VM and its NIC.
func (r rig) withVM(vm cloud.NewVM) cloud.VM {
	must(r.createNIC(vm.ID.Name(), ""))
	must(r.CreateVM(ctx, vm))
	r.settle()
	return must(r.GetVM(ctx, vm.ID))
}
