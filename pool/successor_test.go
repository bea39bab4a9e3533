package pool_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

func TestUniformPoolRefusesASuccessorUntilAllowed(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 6, func(s scene) {
		vms, first := s.VMs(), s.Status.Resource
		s.Spec.Template.AdminUser, s.Spec.Rollout.MaxUnavailable = "operator", "1"
		s.says(s.Stall(pool.ReasonNeedsSuccessor), "template.adminUser", "rollout.allowSuccessor")
		s.StaysQuiet(time.Hour)
		s.untouched(vms...)

		s.Spec.Rollout.AllowSuccessor = true
		s.Converge()
		s.gone(vms...)
		s.equal("sets", s.resources(cloud.TypeScaleSet), []cloud.ID{s.Status.Resource})
		s.equal("the set is the first", s.Status.Resource == first, false)
		s.equal("VMs by zone", s.perZone(), []int{2, 2, 2})
		s.Delete()
	})
}

func TestPoolThatNeedsASuccessorIsStillDeleted(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 2, func(s scene) {
		s.Spec.Zones = []string{"1"}
		s.Stall(pool.ReasonNeedsSuccessor)
		s.Delete()
	})
}

func TestNoNodeIsDrainedUntilTheNewPrincipalIsAcknowledged(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 3, func(s scene) {
		s.Spec.Template.Identity.SystemAssigned = true
		s.settle()
		vms, first := s.VMs(), s.Status.PrincipalID
		s.equal("the principal", first, s.set().PrincipalID)

		s.Spec.Template.AdminUser = "operator"
		s.Spec.Rollout = pool.Rollout{AllowSuccessor: true, MaxUnavailable: "1", AcknowledgedPrincipal: first}
		message := s.Stall(pool.ReasonNewPrincipal)
		s.says(message, s.Status.PrincipalID, "rollout.acknowledgedPrincipal")
		s.equal("the principal is new", s.Status.PrincipalID != "" && s.Status.PrincipalID != first, true)
		s.Crash()
		s.staysStalled(pool.ReasonNewPrincipal, idleRequests)
		s.untouched(vms...)

		s.Spec.Rollout.AcknowledgedPrincipal = s.Status.PrincipalID
		s.Converge()
		s.gone(vms...)
	})
}

func TestGoingBackFromASuccessorKeepsTheFirstSet(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 6, func(s scene) {
		first := s.Status.Resource
		s.keepPrevious()
		s.Spec.Template.AdminUser, s.Spec.Rollout.AllowSuccessor = "operator", true
		s.haltOnBadCanary(pool.ReasonRolledBack)
		s.Has(perImage{oldImage: 6})
		s.equal("sets", s.resources(cloud.TypeScaleSet), []cloud.ID{first})
	})
}

func TestNewFaultDomainCountMovesAFlexiblePool(t *testing.T) {
	t.Parallel()
	onFlexible.absent(t, 4, func(s scene) {
		s.Spec.Zones, s.Spec.FaultDomains = nil, 2
		s.settle()
		vms := s.VMs()
		s.Spec.FaultDomains = 3
		requests := s.requestsIn(func() {
			s.Until("draining", func() bool { return s.count(vmIsDraining) > 0 })
			s.equal("sets in mid-move", len(s.resources(cloud.TypeScaleSet)), 2)
			s.Crash()
			s.Converge()
		})
		s.gone(vms...)
		s.equal("sets", s.resources(cloud.TypeScaleSet), []cloud.ID{s.Status.Resource})
		s.equal("fault domains", s.set().FaultDomains, 3)
		s.equal("deletes of a set", len(slices.DeleteFunc(requests, func(e fake.Event) bool {
			return e.Method != http.MethodDelete || !cloud.ID(e.Path).Is(cloud.TypeScaleSet)
		})), 1)
	})
}

func TestNewFaultDomainCountIsReportedForAnAvailabilitySet(t *testing.T) {
	t.Parallel()
	sceneKinds{pool.KindMachines}.absent(t, 2, func(s scene) {
		s.Spec.Zones, s.Spec.FaultDomains = nil, 2
		s.settle()
		before := s.Sim.Counts()
		s.Spec.FaultDomains = 3
		s.For(time.Hour)
		s.equal("writes", s.Sim.WritesSince(before), 0)
		s.reports(pool.Stalled, pool.True, pool.ReasonInvalidSpec, "faultDomains", "availability set")

		// The way out that the message gives.
		for _, replicas := range []int32{0, 2} {
			s.scale(replicas)
			s.settle()
		}
		set, err := s.Sim.GetPart(s.T.Context(), s.resources(cloud.TypeAvailabilitySet)[0])
		s.ok(err)
		s.equal("fault domains", set.FaultDomains, 3)
	})
}

func TestNewZonesMoveThePool(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 4, func(s scene) {
		s.Spec.Zones, s.Spec.Rollout.AllowSuccessor = []string{"1", "3"}, s.Spec.Kind == pool.KindUniform
		s.Converge()
		s.equal("VMs by zone", pooltest.CountBy(s.VMs(), func(vm fake.VM) string { return vm.Zone }), map[string]int{"1": 2, "3": 2})
		s.Delete()
	})
}

func TestDroppingAZoneDoesNotStrandItsLastNode(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 6, func(s scene) {
		s.Spec.Zones, s.Spec.Rollout.AllowSuccessor = []string{"1", "2"}, true
		s.within("minutes", int(s.Converge().Minutes()), 1, 30)
		s.equal("VMs by zone", s.perZone(), []int{3, 3})
	})
}
