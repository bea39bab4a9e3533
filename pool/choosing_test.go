package pool_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

func TestNamedNodeGoesAndIsReplaced(t *testing.T) {
	t.Parallel()
	for spelling, name := range map[string]func(fake.VM) string{
		"VM name":     func(vm fake.VM) string { return strings.ToUpper(vm.Name) },
		"Node name":   func(vm fake.VM) string { return vm.NodeName },
		"provider ID": func(vm fake.VM) string { return vm.ID.ProviderID() },
		"UID":         func(vm fake.VM) string { return vm.UID },
	} {
		t.Run(spelling, func(t *testing.T) {
			onEveryKind.running(t, 3, func(s scene) {
				vms := s.VMs()
				s.Spec.Remove = []string{name(vms[2]), "no-such-node"}
				s.Converge()
				s.gone(vms[2])
				s.untouched(vms[:2]...)
				s.StaysQuiet(time.Hour)

				s.Crash()
				s.settle()
				s.equal("VMs and VMs made", []int{len(s.VMs()), s.Made()}, []int{3, 4})
			})
		})
	}
}

func TestNamingANodeAndShrinkingTakesOnlyThatNode(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		vms := s.VMs()
		s.Spec.Remove = []string{vms[2].Name}
		s.scale(2)
		s.Converge()
		s.gone(vms[2])
		s.untouched(vms[:2]...)
		s.equal("VMs made", s.Made(), 3)
	})
}

func TestAskingAgainDuringASlowDeleteChangesNothing(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		vms, before := s.VMs(), s.Sim.Counts()
		s.Sim.Inject(fake.SlowDelete(20 * time.Minute))
		s.Spec.Remove = []string{vms[1].Name}
		s.scale(2)
		s.For(10 * time.Minute)
		s.Spec.Remove = []string{vms[1].Name, vms[1].ID.ProviderID()}
		s.Crash()
		s.Converge()
		s.gone(vms[1])
		s.untouched(vms[0], vms[2])
		// A set records each name as it is given.
		s.equal("writes", s.Sim.Counts().Writes-before.Writes, map[bool]int{true: 3, false: 1}[s.Spec.Kind == pool.KindUniform])
	})
}

func TestSuccessorToARemovedNameIsSafe(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 3, fake.Switches{InstanceIDsReused: true}, func(s scene) {
		s.removeAndGrowBack(func(vm fake.VM) string { return vm.Name })
		s.equal("the new VM's name", s.VMs()[2].Name, s.Spec.Remove[0])
		s.StaysQuiet(time.Hour)
	})
}

// removeAndGrowBack names the last of three VMs, and makes another once it has gone.
func (s scene) removeAndGrowBack(name func(fake.VM) string) {
	s.T.Helper()
	s.settle()
	s.Spec.Remove = []string{name(s.VMs()[2])}
	s.scale(2)
	s.settle()
	s.scale(3)
	s.settle()
}

func TestNameInRemoveTakesNoLaterMachineAfterStatusIsLost(t *testing.T) {
	t.Parallel()
	for form, c := range map[string]struct {
		kinds sceneKinds
		name  func(fake.VM) string
	}{
		"provider ID": {onSingleVMs, func(vm fake.VM) string { return vm.ID.ProviderID() }},
		"Node name":   {onSingleVMs, func(vm fake.VM) string { return vm.NodeName }},
		"UID":         {onEveryKind, func(vm fake.VM) string { return vm.UID }},
	} {
		t.Run(form, func(t *testing.T) {
			c.kinds.switched(t, 3, fake.Switches{InstanceIDsReused: true}, func(s scene) {
				s.removeAndGrowBack(c.name)
				vms := s.VMs()
				s.Crash()
				s.For(10 * time.Minute)
				s.untouched(vms...)
			})
		})
	}
}

func TestProtectedNodeOutlastsRolloutScaleInAndRepair(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		kept := s.VMs()[0]
		s.Spec.Protect, s.Spec.Template.Image = []string{kept.NodeName}, newImage
		s.Converge()
		s.Has(perImage{oldImage: 1, newImage: 5})
		s.says(fmt.Sprint(s.Last.Waits), "protected", kept.Name)
		s.StaysQuiet(time.Hour)

		s.Sim.Inject(fake.Unready(kept.Name, time.Hour))
		s.For(2 * time.Hour)
		s.scale(1)
		s.Converge()
		s.untouched(kept)

		s.Spec.Protect = nil
		s.Converge()
		s.Has(perImage{newImage: 1})
	})
}

func TestAzuresOwnScaleInProtectionIsHonoured(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 3, func(s scene) {
		kept := s.VMs()[0]
		s.ok(s.Sim.Outsider().Protect(kept.Name, true))
		s.scale(1)
		s.Converge()
		s.untouched(kept)
	})
}

func TestOrderPicksTheOldestOrTheNewest(t *testing.T) {
	t.Parallel()
	for order, want := range map[rollout.Order][]int{"": {0, 1, 2}, rollout.Oldest: {0, 1, 2}, rollout.Newest: {3, 2, 1}} {
		t.Run(string(order), func(t *testing.T) {
			onEveryKind.absent(t, 0, func(s scene) {
				s.Spec.Zones, s.Spec.Rollout = nil, pool.Rollout{Order: order, MaxSurge: "1"}
				for n := range int32(4) {
					s.scale(n + 1)
					s.settle()
				}
				vms := s.VMs()
				s.scale(3)
				s.Converge()
				s.Spec.Template.Image = newImage
				s.Converge()

				slices.SortFunc(vms, func(a, b fake.VM) int { return s.latest(a).DrainingAt.Compare(s.latest(b).DrainingAt) })
				s.equal("the first victims", []int{vms[0].Ordinal, vms[1].Ordinal, vms[2].Ordinal}, want)
			})
		})
	}
}

func TestScaleInPrefersUnreadyThenCordonedNodes(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		vms := s.VMs()
		s.Sim.Inject(fake.Unready(vms[5].Name, 0))
		s.ok(s.Sim.Outsider().Cordon(vms[4].Name, true))
		s.scale(4)
		s.Converge()
		s.gone(vms[4:]...)
		s.untouched(vms[:4]...)
	})
}

func TestProtectSaysWhichNamesMatchNoMachine(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 2, func(s scene) {
		s.Spec.Protect = []string{s.VMs()[0].Name, "mistyped"}
		s.Pass()
		s.reports(pool.Degraded, pool.True, pool.ReasonProtected, "names no machine by mistyped")
		s.Spec.Protect = s.Spec.Protect[:1]
		s.Pass()
		s.equal("Degraded", s.Status.Is(pool.Degraded), false)
	})
}
