package pool_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

func (s scene) perSize() map[string]int {
	return pooltest.CountBy(s.VMs(), func(vm fake.VM) string { return vm.Size })
}

func TestFallbackSizeStandsInAndIsNotOutdated(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 6, func(s scene) {
		s.Spec.Template.FallbackSizes = []string{"Standard_D4as_v5", "Standard_E4s_v5"}
		s.Sim.Inject(fake.SizeFull("Standard_D4s_v5"))
		s.Converge()
		s.equal("VMs by size", s.perSize(), map[string]int{"Standard_D4as_v5": 6})
		s.equal("VMs by zone", s.perZone(), []int{2, 2, 2})

		s.Sim.ClearFaults()
		s.Crash()
		s.Converge()
		s.StaysQuiet(time.Hour)
		s.equal("outdated", s.Status.Counts.Outdated, int32(0))
		s.equal("changes", s.Plan().Changes, []pool.Change(nil))

		s.scale(7)
		s.Converge()
		s.equal("VMs by size", s.perSize(), map[string]int{"Standard_D4as_v5": 6, "Standard_D4s_v5": 1})
	})
}

func TestOtherZonesStandInForAFullOne(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 6, func(s scene) {
		s.Sim.Inject(fake.ZoneFull("2"))
		s.Spec.Template.Image = newImage
		s.Converge()
		s.Has(perImage{newImage: 6})
		s.equal("VMs by zone", s.perZone(), []int{3, 3})
		s.StaysQuiet(time.Hour)
	})
}

func TestSpotFallsBackToRegularOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 3, func(s scene) {
		s.Spec.Template.Spot = &cloud.Spot{}
		s.Sim.Inject(fake.SpotFull())
		s.says(s.Stall(pool.ReasonNoCapacity), "spot Standard_D4s_v5")
		s.staysStalled(pool.ReasonNoCapacity, retryingRequests)
		s.equal("ready VMs", s.count(vmIsReady), 0)

		s.Spec.Template.Spot.FallbackToRegular = true
		s.Converge()
		s.equal("regular VMs", s.count(func(vm fake.VM) bool { return !vm.Spot }), 3)
		s.Sim.ClearFaults()
		s.StaysQuiet(time.Hour)
	})
}

func TestFailedOfferingIsRememberedAcrossPoolsForAWhile(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 3, func(s scene) {
		s.Spec.Template.FallbackSizes = []string{"Standard_D4as_v5"}
		s.Sim.Inject(fake.SizeFull("Standard_D4s_v5"))
		s.Converge()

		soon := s.neighbour("soon")
		soon.Converge()
		s.equal("VMs that the second pool tried", soon.Made(), 3)

		s.Sim.ClearFaults()
		s.Sim.Advance(10 * time.Minute)
		later := s.neighbour("later")
		later.Converge()
		s.equal("the third pool's VMs by size", later.perSize(), map[string]int{"Standard_D4s_v5": 3})
	})
}

func TestFamilyQuotaSkipsTheSiblingSize(t *testing.T) {
	t.Parallel()
	for _, readable := range []bool{true, false} {
		t.Run(fmt.Sprint("quota readable=", readable), func(t *testing.T) {
			onSingleVMs.absent(t, 1, func(s scene) {
				for name, family := range map[string]string{"Standard_D64s_v5": "first", "Standard_D64ds_v5": "first", "Standard_E64s_v5": "second"} {
					s.Sim.SetSize(cloud.Size{Name: name, Family: family, Cores: 64, Zones: s.Spec.Zones})
				}
				s.Sim.SetQuota("first", 44)
				if !readable {
					s.Sim.Inject(fake.FailRequests(requestsTo("/usages"), http.StatusForbidden, "AuthorizationFailed"))
				}
				s.Spec.Template.Size, s.Spec.Template.FallbackSizes = "Standard_D64s_v5", []string{"Standard_D64ds_v5", "Standard_E64s_v5"}
				refused := slices.DeleteFunc(s.requestsIn(func() { s.Converge() }), func(e fake.Event) bool { return e.Status != http.StatusConflict })
				s.within("refused creates", len(refused), 0, 1)
				s.equal("VMs by size", s.perSize(), map[string]int{"Standard_E64s_v5": 1})
			})
		})
	}
}

func TestFullZoneDoesNotFailACanary(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.Sim.Inject(fake.ZoneFull("1"))
		s.Spec.Rollout.Canary, s.Spec.Template.Image = 1, newImage
		s.Converge()
		s.Has(perImage{newImage: 3})
	})
}

func TestUniformPoolRefusesFallbacks(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 3, func(s scene) {
		s.Spec.Template.FallbackSizes, s.Spec.Template.Spot = []string{"Standard_D4as_v5"}, &cloud.Spot{FallbackToRegular: true}
		s.equal("requests", len(s.requestsIn(func() { s.Pass() })), 0)
		s.reports(pool.Stalled, pool.True, pool.ReasonInvalidSpec, "template.fallbackSizes", "template.spot.fallbackToRegular")
	})
}

func TestUniformRolloutWaitsForAFullZone(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 6, func(s scene) {
		s.Sim.Inject(fake.ZoneFull("2"))
		s.Spec.Template.Image = newImage
		s.For(3 * time.Hour)
		s.reports(pool.Ready, pool.True, pool.ReasonAsExpected)
		s.reports(pool.Stalled, pool.True, pool.ReasonNoCapacity, "zone 2")
		s.staysStalled(pool.ReasonNoCapacity, retryingRequests)
		s.Sim.ClearFaults()
		s.Converge()
		s.Has(perImage{newImage: 6})
	})
}
