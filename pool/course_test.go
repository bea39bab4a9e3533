package pool_test

import (
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

func TestChangingCourseInMidRollout(t *testing.T) {
	t.Parallel()
	moments := map[string]func(s scene){
		"creating": func(s scene) { s.rollUntil(1, vmIsNew) },
		"draining": func(s scene) { s.rollUntil(1, vmIsDraining) },
		"deleting": func(s scene) { s.rollUntil(1, func(vm fake.VM) bool { return vm.Deleting }) },
		"late":     func(s scene) { s.rollUntil(7, vmIsNewAndReady) },
	}
	for name, c := range map[string]struct {
		replicas int32
		image    cloud.Image
	}{
		"grow": {15, newImage}, "shrink": {3, newImage}, "third template": {9, thirdImage}, "back to the first": {9, oldImage},
	} {
		for moment, reach := range moments {
			t.Run(name+"/"+moment, func(t *testing.T) {
				onEveryKind.running(t, 9, func(s scene) {
					reach(s)
					s.scale(c.replicas)
					s.Spec.Template.Image = c.image
					s.Converge()
					s.Has(perImage{c.image: int(c.replicas)})
					s.equal("VMs by zone", s.perZone(), slices.Repeat([]int{int(c.replicas) / 3}, 3))
					s.nodesAreClean()
					s.StaysQuiet(10 * time.Minute)
				})
			})
		}
	}
}

func TestGoingBackKeepsTheNodesOfTheFirstTemplate(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*cloud.Template){
		"a field that instances show": func(t *cloud.Template) { t.Image = newImage },
		"a field that they hide":      func(t *cloud.Template) { t.BootstrapRevision = "2" },
	} {
		t.Run(name, func(t *testing.T) {
			onEveryKind.running(t, 6, func(s scene) {
				old, first := s.VMs(), s.Spec.Template
				s.Sim.Inject(fake.StuckDrain(2))
				change(&s.Spec.Template)
				s.Until("draining", func() bool { return s.count(vmIsDraining) == 2 })

				s.Spec.Template = first
				s.Crash()
				s.Converge()
				uids := func(vms []fake.VM) map[string]int {
					return pooltest.CountBy(vms, func(vm fake.VM) string { return vm.UID })
				}
				s.equal("VMs", uids(s.VMs()), uids(old))
				s.nodesAreClean()
			})
		})
	}
}

func TestPauseStopsEveryWriteAndResumeFinishes(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		s.rollUntil(1, vmIsDraining)
		s.Spec.Paused = true
		before := s.Sim.Counts()
		s.For(10 * time.Minute)
		s.within("requests in an hour", len(s.requestsIn(func() { s.For(time.Hour) })), 1, idleRequests)
		s.equal("writes", s.Sim.WritesSince(before), 0)
		s.equal("total", int(s.Status.Counts.Total), len(s.VMs()))
		s.reports(pool.Progressing, pool.False, pool.ReasonPaused)
		s.reports(pool.Stalled, pool.False, pool.ReasonAsExpected)

		s.Spec.Paused = false
		s.Until("done", func() bool {
			s.reports(pool.Stalled, pool.False, pool.ReasonAsExpected)
			return s.Last.Done || s.T.Failed()
		})
		s.Has(perImage{newImage: 6})
	})
}

func TestPauseHoldsADelete(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		s.Spec.Paused = true
		before := s.Sim.Counts()
		s.equal("done", s.DeletePass().Done, false)
		s.equal("writes", s.Sim.WritesSince(before), 0)
	})
}

func TestDeleteInMidRolloutMakesNoMoreMachines(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		s.rollUntil(1, vmIsNew)
		made := s.Made()
		s.Delete()
		s.equal("VMs made", s.Made(), made)
	})
}

func TestEmptyPoolRollsNothing(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 0, func(s scene) {
		s.Spec.Template.Image = newImage
		s.Converge()
		s.equal("VMs made", s.Made(), 0)
		s.scale(1)
		s.Converge()
		s.Has(perImage{newImage: 1})
	})
}

func TestHealthyRolloutIsReadyAndNeverDegraded(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 9, func(s scene) {
		s.Spec.Template.Image = newImage
		s.Until("done", func() bool {
			s.reports(pool.Ready, pool.True, pool.ReasonAsExpected)
			s.reports(pool.Degraded, pool.False, pool.ReasonAsExpected)
			if !s.Last.Done {
				s.reports(pool.Progressing, pool.True, pool.ReasonRollingOut)
				s.within("actions and waits", len(s.Last.Actions)+len(s.Last.Waits), 1, 20)
			}
			return s.Last.Done || s.T.Failed()
		})
	})
}
