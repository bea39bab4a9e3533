package vmo_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/vmo"
)

// underWrongReadings plays a scenario for each way in which reads mislead, on a pool
// whose set is new and on one whose set is old.
func underWrongReadings(t *testing.T, play func(c *controller, mislead func())) {
	missing, partial := fake.MissingReads(fake.Requests{}, 2*time.Minute), fake.PartialReads(fake.Requests{}, 2*time.Minute)
	lag := fake.StaleLists(fake.Requests{}, time.Hour)
	for name, faults := range map[string][]fake.Fault{
		"missing": {missing}, "left out": {partial}, "lag": {lag}, "missing and lag": {missing, lag}, "left out and lag": {partial, lag},
	} {
		for _, age := range []time.Duration{0, 2 * time.Hour} {
			t.Run(name+"/"+age.String(), func(t *testing.T) {
				c := newController(t, "web")
				c.complete(reconcile)
				c.azure.Advance(age)
				play(c, func() { c.azure.Inject(faults...) })
			})
		}
	}
}

func TestDeleteIsDoneOnlyWhenTheSetsAreGoneWhateverReadsSay(t *testing.T) {
	underWrongReadings(t, func(c *controller, mislead func()) {
		mislead()
		c.complete(deleteAll)
		c.sets()
	})
}

func TestDeleteFindsSetsThatNeitherListNames(t *testing.T) {
	for _, lost := range []bool{false, true} {
		c := newController(t, "web")
		c.azure.Inject(fake.StaleLists(fake.Requests{}, time.Hour))
		c.complete(reconcile)
		c.spec.Pools[0].Zones = []string{"1", "3"}
		if c.complete(reconcile); lost {
			c.list = nil
		}
		c.complete(deleteAll)
		c.sets()
	}
}

func TestEntryOfAnOccupiedSetStaysWhateverReadsSay(t *testing.T) {
	underWrongReadings(t, func(c *controller, mislead func()) {
		c.occupy(c.list[0].ID)
		stored := c.list
		mislead()
		c.spec.Pools = nil
		if result, _ := c.settle(cleanup); result.Done {
			c.Error("done, with the set in use")
		}
		c.same("list", stored, c.list)
		c.sets(nameOf("web"))
	})
}

func TestPoolKeepsItsOneSetWhateverReadsSay(t *testing.T) {
	underWrongReadings(t, func(c *controller, mislead func()) {
		stored := c.list
		mislead()
		for range 20 {
			_, _ = c.pass(reconcile) // Either may fail while it cannot read.
			_, _ = c.pass(cleanup)
			c.same("list", stored, c.list)
			c.sets(nameOf("web"))
		}
		c.complete(reconcile, cleanup)
	})
}

// zoneless leaves the zones out of every list of sets.
type zoneless struct{ *fake.Cloud }

func (z zoneless) ListScaleSets(ctx context.Context, group string) ([]cloud.ScaleSet, error) {
	sets, err := z.Cloud.ListScaleSets(ctx, group)
	for i := range sets {
		sets[i].Zones = nil
	}
	return sets, err
}

func TestListWithoutZonesMakesNoSecondSet(t *testing.T) {
	c := newController(t, "web")
	c.spec.Pools[0].Zones = []string{"1"}
	legacy := cloud.ScaleSet{
		ID: c.id(cloud.TypeScaleSet, "legacy"), Location: "westeurope", Orchestration: cloud.Flexible, FaultDomains: 1, Zones: []string{"1"}, Tags: tagsOf("prod", "web"),
	}
	c.accepted(c.azure.CreateScaleSet(t.Context(), legacy))
	c.complete(reconcile)
	c.manager, _ = vmo.New(zoneless{c.azure.Cloud}, nil)
	c.complete(reconcile, cleanup)
	c.sets("legacy")
}

func TestSetWithoutZonesGivesWayOnceThePoolHasThem(t *testing.T) {
	c := newController(t, "web")
	c.spec.RegionFaultDomains = nil
	c.accepted(c.azure.CreateScaleSet(t.Context(), cloud.ScaleSet{
		ID: c.id(cloud.TypeScaleSet, "legacy"), Location: "westeurope", Orchestration: cloud.Flexible, FaultDomains: 1, Tags: tagsOf("prod", "web"),
	}))
	c.complete(reconcile)
	c.spec.Pools[0].Zones = []string{"1"}
	c.complete(reconcile, cleanup)
	c.sets(vmo.Name("prod", "web", 1, []string{"1"}))
}

func TestRemovalTellsOfAListedSetThatItMayNotDelete(t *testing.T) {
	for _, tags := range []cloud.Tags{nil, tagsOf("staging", "web")} {
		for _, do := range []method{cleanup, deleteAll} {
			c := newController(t)
			stored := vmo.Dependencies{c.plant("legacy", tags)}
			c.list = stored
			if result, err := c.pass(do); result.Done || err == nil || !strings.Contains(err.Error(), "legacy") || cloud.AsError(err).Code != "OwnedByOther" {
				t.Errorf("got %+v, %v", result, err)
			}
			c.same("list", stored, c.list)
			c.list = c.list.Remove("web")
			c.complete(do)
			c.sets("legacy")
		}
	}
}

// ahead is a controller's clock that is fast.
type ahead struct{ cloud.Clock }

func (a ahead) Now() time.Time { return a.Clock.Now().Add(11 * time.Minute) }

// dated shows when Azure made each set, as it does for some.
type dated struct {
	*fake.Cloud
	made time.Time
}

func (d dated) ListScaleSets(ctx context.Context, group string) ([]cloud.ScaleSet, error) {
	sets, err := d.Cloud.ListScaleSets(ctx, group)
	for i := range sets {
		sets[i].Created = d.made
	}
	return sets, err
}

func TestGraceIsMeasuredOnOneClock(t *testing.T) {
	c := newController(t, "new")
	c.manager, _ = vmo.New(dated{c.azure.Cloud, c.azure.Now()}, &vmo.Options{Clock: ahead{c.azure.Clock()}})
	c.complete(reconcile)
	c.list, c.spec.Pools = nil, nil
	before := c.azure.Counts()
	_, _ = c.pass(cleanup) // The writes tell.
	c.same("writes", 0, c.azure.WritesSince(before))
}

func TestDeleteOfManyPoolsStaysWithinAzuresLimits(t *testing.T) {
	c := newController(t)
	for i := range 40 {
		c.spec.Pools = append(c.spec.Pools, vmo.Pool{Name: fmt.Sprint("pool", i)})
	}
	c.complete(reconcile, deleteAll, deleteAll)
	c.sets()
}
