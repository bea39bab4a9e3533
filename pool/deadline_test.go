package pool_test

import (
	"testing"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
)

func TestNoDrainReplacesEvictedMachinesUnderADeadline(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 28, func(s scene) {
		s.Spec.Rollout.MaxSurge, s.Spec.Template.Spot = "1", &cloud.Spot{EvictionPolicy: cloud.EvictDeallocate}
		s.withoutDrain(nil)
		s.Sim.Inject(fake.Evict(12))
		start := s.Sim.Now()
		s.underDeadline(s.Manager.Reconcile, func() bool { return s.Made() == 40 })
		s.within("minutes", int(s.Sim.Now().Sub(start).Minutes()), 1, 30)
	})
}

func TestManyEvictedMachinesAreGivenUpUnderADeadline(t *testing.T) {
	t.Parallel()
	onMachines.absent(t, 40, func(s scene) {
		s.Spec.Template.Spot = &cloud.Spot{EvictionPolicy: cloud.EvictDelete}
		s.withoutDrain(nil)
		s.Sim.Inject(fake.Evict(24))
		s.underDeadline(s.Manager.Reconcile, func() bool { return s.Made() == 64 })
	})
}

func TestWithoutNodesUnreadyMachinesAreReplacedUnderADeadline(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 18, func(s scene) {
		s.withoutDrain(nil)
		for _, vm := range s.VMs()[:5] {
			s.Sim.Inject(fake.Unready(vm.UID, 0))
		}
		s.Spec.Template.Image = newImage
		s.underDeadline(s.Manager.Reconcile, func() bool { return s.Last.Done })
		s.equal("new machines that serve", s.count(vmIsNewAndReady), 18)
	})
}
