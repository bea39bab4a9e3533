package pool_test

import (
	"testing"
	"time"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func TestAStallOverOneMachineOutlastsTheRepairOfOthers(t *testing.T) {
	t.Parallel()
	for reason, cause := range map[pool.Reason]func(s scene){
		pool.ReasonDeleting: func(s scene) {
			s.Sim.Inject(fake.HangDeletes(1))
			s.Spec.Remove = []string{s.VMs()[0].UID}
		},
		pool.ReasonDrainBlocked: func(s scene) {
			s.Sim.Inject(fake.StuckDrainOf(s.VMs()[0].UID))
			s.Spec.Template.Image = newImage
		},
	} {
		t.Run(string(reason), func(t *testing.T) {
			onEveryKind.running(t, 8, func(s scene) {
				cause(s)
				s.For(90 * time.Minute)
				for range 3 {
					serving := s.where(vmServes)
					s.ok(s.Sim.Outsider().DeleteVM(serving[len(serving)-1].UID))
					s.staysStalled(reason, retryingRequests)
					s.equal("VMs that serve", s.count(vmServes), 8)
				}
			})
		})
	}
}

func TestAHungAKSOperationStallsThoughTheCountKeepsChanging(t *testing.T) {
	t.Parallel()
	s := scene{aksRunning(t, 3)}
	s.Sim.Inject(fake.HangDeletes(1))
	s.Spec.Remove = uidsOf(s.Rig)[:1]
	s.For(5 * time.Minute)
	for i := range int32(3) {
		s.scale(6 + i)
		s.For(30 * time.Minute)
	}
	s.reports(pool.Stalled, pool.True, pool.ReasonBusy)
}

func TestAStallEndsOnceBlockedDrainsGoThrough(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 8, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		s.Sim.Inject(fake.StuckDrain(100))
		s.Spec.Template.Image = newImage
		s.Stall(pool.ReasonDrainBlocked)
		s.For(2 * time.Hour)
		s.Sim.ClearFaults()
		s.Until("two have gone", func() bool { return len(s.VMs())-s.count(vmIsNew) <= 6 })
		s.reports(pool.Stalled, pool.False, pool.ReasonAsExpected)
	})
}
