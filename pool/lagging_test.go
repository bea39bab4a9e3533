package pool_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func eachLag(t *testing.T, test func(t *testing.T, lag time.Duration, c controller)) {
	t.Helper()
	for c, lag := range map[controller]time.Duration{runsOn: 5 * time.Minute, restarts: 2 * time.Minute, losesStatus: time.Hour} {
		t.Run(fmt.Sprint(lag, "/", c), func(t *testing.T) { test(t, lag, c) })
	}
}

func TestPoolThatNoListShowsYetIsDrainedAndDeleted(t *testing.T) {
	t.Parallel()
	for name, age := range map[string]func(s scene){
		"20 s old": func(s scene) { s.For(20 * time.Second) },
		"serving":  func(s scene) { s.Until("Ready", func() bool { return s.count(vmIsReady) == 12 }) },
	} {
		t.Run(name, func(t *testing.T) {
			eachLag(t, func(t *testing.T, lag time.Duration, c controller) {
				onEveryAndAKS.absent(t, 12, func(s scene) {
					s.lagLists(lag)
					age(s)
					c.takesOver(s).deleteAll()
				})
			})
		})
	}
}

func TestMachinesThatAScalerAddedSurviveAnEditWhileListsLag(t *testing.T) {
	t.Parallel()
	eachLag(t, func(t *testing.T, lag time.Duration, c controller) {
		sceneKinds{pool.KindUniform, pool.KindAKS}.absent(t, 12, func(s scene) {
			s.handToScaler()
			s.Sim.Advance(lag)
			s.lagLists(lag)
			// A scaler grows an agent pool through its backing set, and the count stays.
			s.ok(s.Sim.Outsider().Scale(s.VMs()[0].ScaleSetID, 20))
			s.Count = 20
			s.Sim.Advance(90 * time.Second)
			vms := s.VMs()
			if s.retag(); s.Spec.AKS != nil {
				s.Spec.AKS.Labels = map[string]string{"team": "web"}
			}
			c.takesOver(s).reconcileFor(lag + 10*time.Minute)
			s.untouched(vms...)
			s.serves(20, 20)
		})
	})
}

func TestAgentPoolKeepsACountThatAScalerRaisedWhileListsLag(t *testing.T) {
	t.Parallel()
	eachLag(t, func(t *testing.T, lag time.Duration, c controller) {
		onAKS.absent(t, 12, func(s scene) {
			s.handToScaler()
			s.Sim.Advance(lag)
			s.lagLists(lag)
			s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 20))
			s.Count = 20
			s.Sim.Advance(90 * time.Second)
			s.Spec.AKS.Labels = map[string]string{"team": "web"}
			c.takesOver(s).reconcileFor(lag + 10*time.Minute)
			s.serves(20, 20)
			s.equal("labels", aksPool(s.Rig).Settings.Labels, s.Spec.AKS.Labels)
		})
	})
}

func TestSuccessorCountsAPredecessorThatNoListShows(t *testing.T) {
	t.Parallel()
	for _, lag := range []time.Duration{30 * time.Second, time.Hour} {
		for _, c := range []controller{restarts, losesStatus} {
			t.Run(fmt.Sprint(lag, "/", c), func(t *testing.T) {
				sceneKinds{pool.KindUniform, pool.KindFlexible}.absent(t, 6, func(s scene) {
					s.Spec.Rollout = pool.Rollout{MaxSurge: "2", AllowSuccessor: true}
					s.lagLists(lag)
					s.Until("made", func() bool { return s.Made() == 6 })
					old := s.VMs()
					s.Spec.Zones = []string{"1", "2"}
					s.Until("in a second set", func() bool { return len(s.resources(cloud.TypeScaleSet)) == 2 })
					s.For(12 * time.Second)

					h, peak := c.takesOver(s), 0
					h.repeat(s.Pass, "done", func() bool { peak = max(peak, len(s.VMs())); return s.Last.Done })
					s.within("VMs at the peak", peak, 6, 8)
					s.gone(old...)
					h.reconcileFor(lag + 5*time.Minute)
					s.equal("sets", s.resources(cloud.TypeScaleSet), []cloud.ID{s.Status.Resource})
				})
			})
		}
	}
}

func TestSetThatOnlyALostStatusKnewIsFoundBeforeMachinesAreMade(t *testing.T) {
	t.Parallel()
	for _, scaled := range []bool{false, true} {
		t.Run(fmt.Sprint("scaler=", scaled), func(t *testing.T) {
			onUniform.absent(t, 4, func(s scene) {
				s.Spec.ExternalScaling, s.Count = scaled, 4
				s.lagLists(20 * time.Minute)
				s.Until("Ready", func() bool { return s.count(vmIsReady) == 4 })
				s.Crash()
				s.Spec.Zones, s.Spec.Rollout = []string{"1", "2"}, pool.Rollout{MaxSurge: "1", AllowSuccessor: true}
				peak := 0
				s.Until("done", func() bool { peak = max(peak, len(s.VMs())); return s.Last.Done })
				s.within("VMs at the peak", peak, 4, 5)
				s.serves(4, 8)
			})
		})
	}
}

func TestDeleteDrainsTheNodesThatAKSMadeSinceTheList(t *testing.T) {
	t.Parallel()
	for lag := time.Minute; lag <= 10*time.Minute; lag += time.Minute {
		t.Run(fmt.Sprint(lag), func(t *testing.T) {
			onAKS.running(t, 4, func(s scene) {
				s.upgrade()
				s.For(time.Minute)
				s.lagLists(lag)
				runsOn.takesOver(s).deleteAll()
			})
		})
	}
}

func TestFalse404sInABlipCostNoNodeThatIsYoungerThanTheLists(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 5, func(s scene) {
		s.lagLists(20 * time.Minute)
		s.settle()
		vms := s.VMs()
		s.Sim.Inject(fake.Unready(vms[0].UID, 2*time.Minute), fake.MissingReads(readsOfVM(vms[0]), 2*time.Minute))
		s.For(30 * time.Minute)
		s.untouched(vms...)
		s.serves(5, 5)
	})
}
