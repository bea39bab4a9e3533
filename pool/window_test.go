package pool_test

import (
	"testing"
	"time"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

// The world starts at midnight UTC on Tuesday 1 January 2030, when Tokyo is nine hours ahead.
var tokyoEvening = pool.Window{Start: "0 21 * * *", Duration: "2h", TimeZone: "Asia/Tokyo"}

func TestRolloutWaitsForItsWindow(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		old := s.VMs()
		s.Spec.Rollout.Windows, s.Spec.Template.Image = []pool.Window{tokyoEvening}, newImage
		s.For(time.Hour)
		s.within("requests in ten hours", len(s.requestsIn(func() { s.StaysQuiet(10 * time.Hour) })), 1, 10*idleRequests/2)
		s.equal("VMs made", s.Made(), 6)
		s.untouched(old...)
		s.reports(pool.Progressing, pool.False, pool.ReasonWindowClosed, "2030-01-01T21:00:00+09:00")
		s.reports(pool.Stalled, pool.False, pool.ReasonAsExpected)

		s.Converge()
		s.Has(perImage{newImage: 6})
		s.equal("the first create", s.Sim.AllVMs()[6].CreatedAt.Format("15:04"), "12:00")
	})
}

func TestNoDrainBeginsOutsideAWindow(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 9, func(s scene) {
		s.Spec.Rollout = pool.Rollout{MaxSurge: "1", Windows: []pool.Window{{Start: "0 * * * *", Duration: "7m"}}}
		s.Spec.Template.Image = newImage
		s.Until("done", func() bool {
			s.reports(pool.Stalled, pool.False, pool.ReasonAsExpected)
			return s.Last.Done || s.T.Failed()
		})
		s.Has(perImage{newImage: 9})
		for _, vm := range s.Sim.AllVMs() {
			if vm.Gone {
				s.within("the minute at which "+vm.Name+" began to drain", vm.DrainingAt.Minute(), 0, 6)
				s.within("minutes from its drain to its end", int(vm.GoneAt.Sub(vm.DrainingAt).Minutes()), 0, 12)
			}
		}
	})
}

func TestRepairsGrowthAndRemovalsGoOnOutsideAWindow(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		vms := s.VMs()
		s.Spec.Rollout.Windows, s.Spec.Template.Image = []pool.Window{tokyoEvening}, newImage
		s.Sim.Inject(fake.Unready(vms[0].Name, 0))
		s.Spec.Remove = []string{vms[1].Name}
		s.scale(7)
		s.For(time.Hour)
		s.gone(vms[:2]...)
		s.untouched(vms[2:]...)
		s.Has(perImage{oldImage: 4, newImage: 3})
	})
}

func TestScaleInWaitsForAWindowAndDeleteDoesNot(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		vms := s.VMs()
		s.Spec.Rollout.Windows = []pool.Window{tokyoEvening}
		s.scale(2)
		s.For(time.Hour)
		s.untouched(vms...)
		s.Delete()
		s.equal("the hour", s.Sim.Now().Hour(), 1)
	})
}

func TestWindowFollowsSummerTime(t *testing.T) {
	t.Parallel()
	s := scene{pooltest.New(t, pooltest.Spec(pool.KindMachines, 1), &fake.Options{Start: time.Date(2030, time.July, 5, 12, 0, 0, 0, time.UTC)})}
	s.settle()
	s.Spec.Rollout.Windows = []pool.Window{{Start: "0 4 * * SUN", Duration: "1h"}, {Start: "0 2 * * SAT", Duration: "1h", TimeZone: "Europe/Berlin"}}
	s.rollUntil(1, vmIsNew)
	s.equal("the start", s.Sim.Now().Format("Mon 15:04 MST"), "Sat 00:00 UTC")
}
