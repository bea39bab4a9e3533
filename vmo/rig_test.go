package vmo_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/vmo"
)

// terse leaves the fault domain count out of every set once it is told to.
type terse struct {
	*fake.Cloud
	on bool
}

func (c *terse) ListScaleSets(ctx context.Context, group string) ([]cloud.ScaleSet, error) {
	sets, err := c.Cloud.ListScaleSets(ctx, group)
	for i := range sets {
		if c.on {
			sets[i].FaultDomains = 0
		}
	}
	return sets, err
}

// controller stores the list after every pass, as Gardener does.
type controller struct {
	*testing.T
	azure   *terse
	manager *vmo.Manager
	spec    vmo.Spec
	list    vmo.Dependencies
}

func newController(t *testing.T, pools ...string) *controller {
	c := &controller{T: t, azure: &terse{Cloud: fake.New(nil)}}
	c.spec = vmo.Spec{Owner: "prod", ResourceGroup: "Prod", Location: "westeurope", RegionFaultDomains: map[string]int{"West Europe": 2}}
	for _, name := range pools {
		c.spec.Pools = append(c.spec.Pools, vmo.Pool{Name: name})
	}
	var err error
	if c.manager, err = vmo.New(c.azure, nil); err != nil {
		t.Fatal(err)
	}
	return c
}

type method func(*vmo.Manager, context.Context, vmo.Spec, vmo.Dependencies) (vmo.Result, error)

var reconcile, cleanup, deleteAll method = (*vmo.Manager).Reconcile, (*vmo.Manager).Cleanup, (*vmo.Manager).Delete

func (c *controller) pass(do method) (vmo.Result, error) {
	c.Helper()
	before := c.list.Clone()
	result, err := do(c.manager, c.Context(), c.spec, c.list)
	c.same("the caller's list", before, c.list)
	c.list = result.Dependencies
	c.azure.Advance(result.RequeueAfter)
	return result, err
}

// settle runs enough passes for all that can finish, and returns the last.
func (c *controller) settle(do method) (result vmo.Result, err error) {
	c.Helper()
	for i := 0; i < 40 && !result.Done; i++ {
		result, err = c.pass(do)
	}
	return result, err
}

func (c *controller) complete(methods ...method) {
	c.Helper()
	for _, do := range methods {
		if result, err := c.settle(do); !result.Done || err != nil {
			c.Fatalf("not done: %+v, %v", result, err)
		}
	}
}

// sets requires that exactly these scale sets exist.
func (c *controller) sets(names ...string) {
	c.Helper()
	var got []string
	for _, id := range c.azure.Resources() {
		if id.Is(cloud.TypeScaleSet) {
			got = append(got, id.Name())
		}
	}
	c.same("sets", slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(got)))
}

func (c *controller) same(what string, want, got any) {
	c.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		c.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (c *controller) id(kind cloud.ResourceType, names ...string) cloud.ID {
	return cloud.NewID(c.azure.Subscription(), "Prod", kind, names...)
}

func (c *controller) accepted(_ cloud.Operation, err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
	c.azure.Advance(10 * time.Minute)
}

func (c *controller) plant(name string, tags cloud.Tags) vmo.Dependency {
	set := cloud.ScaleSet{ID: c.id(cloud.TypeScaleSet, name), Location: "westeurope", Orchestration: cloud.Flexible, FaultDomains: 2, Tags: tags}
	c.accepted(c.azure.CreateScaleSet(c.Context(), set))
	return vmo.Dependency{ID: set.ID, Name: name, PoolName: "web"}
}

// occupy puts a VM into a set.
func (c *controller) occupy(set cloud.ID) cloud.ID {
	template := cloud.Template{
		Size: "Standard_D2s_v5", Image: "a:b:c:d", AdminUser: "azureuser", SubnetID: c.id("Microsoft.Network/virtualNetworks/subnets", "prod", "nodes"),
		SSHPublicKeys: []string{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAID+PpNOcBbVV5q/iACqQldaPPsPXDpMrvBnGBzv0QhZP"},
	}
	vm := cloud.NewVM{ID: c.id(cloud.TypeVM, "vm"), Location: "westeurope", ComputerName: "vm", NIC: c.id(cloud.TypeNIC, "nic"), ScaleSetID: set, Template: template}
	c.accepted(c.azure.CreatePart(c.Context(), cloud.NewPart{ID: vm.NIC, Location: "westeurope", Template: template}))
	c.accepted(c.azure.CreateVM(c.Context(), vm))
	return vm.ID
}

// forbid refuses the writes whose path holds some text.
func (c *controller) forbid(path string) {
	match := func(r fake.Request) bool { return r.IsWrite() && strings.Contains(r.Path, path) }
	c.azure.Inject(fake.FailRequests(fake.Requests{Match: match}, http.StatusForbidden, "AuthorizationFailed"))
}

func nameOf(pool string) string { return vmo.Name("prod", pool, 2, nil) }

func tagsOf(owner, pool string) cloud.Tags { return cloud.PoolRef{Owner: owner, Pool: pool}.Tags() }
