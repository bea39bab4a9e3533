package pool_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func vmIsStandby(vm fake.VM) bool { return vm.Standby }
func vmIsParked(vm fake.VM) bool  { return vm.Standby && vm.Deallocated }

func posts(action string) fake.Requests {
	return fake.Requests{Match: func(r fake.Request) bool { return r.Method == http.MethodPost && strings.HasSuffix(r.Path, "/"+action) }}
}

// withStandbys returns them once they are parked.
func (s scene) withStandbys(n int32) []fake.VM {
	s.T.Helper()
	s.Spec.Standby = n
	s.Converge()
	s.equal("parked", s.count(vmIsParked), int(n))
	return s.where(vmIsParked)
}

func (s scene) untilServing(n int) time.Duration {
	s.T.Helper()
	start := s.Sim.Now()
	s.Until(fmt.Sprint(n, " serve"), func() bool { return s.count(vmServes) == n })
	return s.Sim.Now().Sub(start)
}

func TestStandbysJoinOnceTakeNoPodsAndRestInEveryZone(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 3, func(s scene) {
		s.overARM()
		standbys := s.withStandbys(3)
		zones := map[string]bool{}
		for _, vm := range standbys {
			zones[vm.Zone] = true
			s.equal("it joined, cordoned", !vm.ReadyAt.IsZero() && vm.DrainingAt.Before(vm.ReadyAt), true)
		}
		s.equal("zones", len(zones), 3)
		s.equal("counts", *s.Status.Counts, pool.Counts{Desired: 3, Total: 3, Ready: 3, Updated: 3, Standby: 3})
		s.equal("provider IDs", len(s.Last.ProviderIDs()), 3)
		s.equal("the last member", s.Last.Members[5].Phase, pool.PhaseStandby)
		parked := slices.DeleteFunc(s.Sim.Nodes().All(), func(n cloud.Node) bool { return n.Marks != cloud.Marks{Shielded: true, Parked: true} })
		s.equal("Nodes that tell an autoscaler", len(parked), 3)

		s.For(5 * time.Minute)
		s.StaysQuiet(2 * time.Hour)
		s.Restart()
		s.StaysQuiet(time.Hour)
		s.Delete()
	})
}

func TestGrowthStartsStandbysBeforeItCreatesAndThenMakesNewOnes(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.Spec.Rollout.Step = 1
		standbys := s.withStandbys(2)
		s.scale(6)
		plan := s.Plan().Forecast
		s.equal("forecast", []int{plan.Add, plan.Start, plan.Standbys, plan.NewStandbys, plan.PeakVMs, plan.Cores.Extra}, []int{3, 2, 2, 2, 8, 12})
		s.Pass()
		s.equal("made", s.Made(), 6)
		s.untilServing(6)
		for _, vm := range standbys {
			s.equal("it serves", vmServes(s.latest(vm)), true)
		}
		s.Converge()
		s.equal("parked and made", []int{s.count(vmIsParked), s.Made()}, []int{2, 8})
	})
}

func TestRepairStartsAStandbyUnlessAZoneWouldBeLeftEmpty(t *testing.T) {
	t.Parallel()
	for replicas, starts := range map[int32]bool{6: true, 3: false} {
		onSingleVMs.running(t, replicas, func(s scene) {
			standby := s.withStandbys(1)[0]
			broken := s.where(func(vm fake.VM) bool { return vm.Zone != standby.Zone })[0]
			s.Sim.Inject(fake.Unready(broken.UID, 0))
			s.Until("repaired", func() bool { return s.latest(broken).Gone })
			s.equal("the standby serves", vmServes(s.latest(standby)), starts)
			s.equal("the zone has a node", s.count(func(vm fake.VM) bool { return vmServes(vm) && vm.Zone == broken.Zone }), 1)
		})
	}
}

func TestAStartThatFailsFallsBackToACreate(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fault  func(standby fake.VM) fake.Fault
		within time.Duration
	}{
		"no capacity": {func(vm fake.VM) fake.Fault { return fake.ZoneFull(vm.Zone) }, 4 * time.Minute},
		"no permission": {func(fake.VM) fake.Fault {
			return fake.FailRequests(posts("start"), http.StatusForbidden, "AuthorizationFailed")
		}, 3 * time.Minute},
		"server errors": {func(fake.VM) fake.Fault { return fake.FailRequests(posts("start"), http.StatusInternalServerError, "") }, 4 * time.Minute},
		"never rejoins": {func(vm fake.VM) fake.Fault { return fake.Unready(vm.UID, 0) }, 19 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			onSingleVMs.running(t, 3, func(s scene) {
				standby := s.withStandbys(1)[0]
				s.Sim.Inject(test.fault(standby))
				s.scale(4)
				s.within("seconds", int(s.untilServing(4).Seconds()), 1, int(test.within.Seconds()))
				s.Converge()
				s.equal("parked", s.count(vmIsParked), 1)
			})
		})
	}
}

func TestScaleInParksANodeWhereAStandbyIsMissing(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 6, func(s scene) {
		s.scale(3)
		s.withStandbys(2)
		s.equal("VMs and made", []int{len(s.VMs()), s.Made()}, []int{5, 6})
	})
}

func TestAStandbyNeverStartsOnAnOldRevisionOrPastItsAge(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(scene){
		"revision": func(s scene) { s.Spec.Template.Image = newImage },
		"age":      func(s scene) { s.Sim.Advance(7 * 24 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			onSingleVMs.running(t, 3, func(s scene) {
				old := s.withStandbys(2)
				change(s)
				s.scale(4)
				s.withStandbys(2)
				s.gone(old...)
				s.equal("started", s.latest(old[0]).BackAt.IsZero() && s.latest(old[1]).BackAt.IsZero(), true)
				s.Has(perImage{s.Spec.Template.Image: 6})
			})
		})
	}
}

func TestStandbysOutlastARolloutThatGoesBack(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		standbys := s.withStandbys(2)
		s.keepPrevious()
		s.Sim.Inject(fake.BadImage(newImage))
		s.Spec.Template.Image, s.Spec.Rollout.Canary = newImage, 1
		s.Stall(pool.ReasonRolledBack)
		s.equal("parked", s.where(vmIsParked), standbys)
	})
}

func TestStandbysGiveUpTheirQuotaToMachinesThatMustServe(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.withStandbys(2)
		s.Sim.Inject(fake.Quota(0))
		s.Spec.Template.Image = newImage
		s.Converge()
		s.Has(perImage{newImage: 5})

		other := s.neighbour("other")
		other.Spec.Standby = 0
		other.scale(1)
		other.Until("up", func() bool { s.Pass(); return other.Last.Done })
		s.Stall(pool.ReasonQuota)
		s.reports(pool.Ready, pool.True, pool.ReasonAsExpected)
		s.equal("parked", s.count(vmIsParked), 1)
	})
}

func TestStandbysThatCannotBeHadDoNotHoldGrowthBack(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.Sim.Inject(fake.SizeFull(s.Spec.Template.Size))
		s.Spec.Standby = 2
		s.Stall(pool.ReasonNoCapacity)
		s.For(time.Hour)
		s.within("tries", s.Made(), 5, 20)
		s.Until("a pause", func() bool { return s.count(vmIsStandby) == 0 })
		s.Sim.ClearFaults()
		s.scale(4)
		s.within("seconds", int(s.untilServing(4).Seconds()), 1, 180)
	})
}

func TestStandbysSurviveACrashAfterEveryWrite(t *testing.T) {
	t.Parallel()
	for _, switches := range []fake.Switches{{}, {StartWaitsForGuest: true}} {
		onSingleVMs.switched(t, 4, switches, func(s scene) {
			s.Spec.Standby = 2
			for _, step := range []struct {
				replicas int32
				made     int
			}{{4, 6}, {6, 8}, {2, 8}} {
				s.scale(step.replicas)
				s.convergeThroughCrashes()
				s.equal("serving, parked and made", []int{s.count(vmServes), s.count(vmIsParked), s.Made()}, []int{int(step.replicas), 2, step.made})
			}
		})
	}
}

// convergeThroughCrashes loses the Manager and Status as soon as any write has been served.
func (s scene) convergeThroughCrashes() {
	s.T.Helper()
	crash := func() {}
	s.Sim.Inject(fake.FailRequests(fake.Requests{Match: func(r fake.Request) bool {
		if r.IsWrite() {
			crash()
		}
		return false
	}}, http.StatusInternalServerError, ""))
	s.Repeat(func() pool.Result {
		ctx, cancel := context.WithCancel(s.T.Context())
		defer cancel()
		crash = cancel
		if s.PassWith(ctx); ctx.Err() != nil {
			s.Crash()
			s.Last.Done, s.Last.RequeueAfter = false, 2*time.Second
		}
		return s.Last
	}, "done", func() bool { return s.Last.Done })
}

func TestStandbysWorkWithoutNodes(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 2, func(s scene) {
		s.withoutDrain(nil)
		standby := s.withStandbys(1)[0]
		s.scale(3)
		s.withStandbys(1)
		s.equal("it serves", vmServes(s.latest(standby)), true)
		s.withStandbys(0)
		s.equal("VMs", len(s.VMs()), 3)
	})
}

func TestAListFromBeforeAStandbyWentIntoServiceIsNotBelieved(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		standbys := s.withStandbys(2)
		s.For(time.Hour)
		s.scale(5)
		s.untilServing(5)
		s.lagLists(30 * time.Minute)
		s.Crash()
		s.For(10 * time.Minute)
		for _, vm := range standbys {
			s.equal("it serves", vmServes(s.latest(vm)), true)
		}
		s.equal("serving", s.count(vmServes), 5)
	})
}

func TestAClosedWindowKeepsTheStandbysOfTheRevisionThatServes(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.withStandbys(2)
		s.keepPrevious()
		s.Sim.Inject(fake.BadImage(newImage))
		s.Spec.Rollout = pool.Rollout{Canary: 1, Windows: []pool.Window{{Start: "0 23 * * *", Duration: "1h"}}}
		s.Spec.Template.Image = newImage
		s.For(6 * time.Hour)
		s.equal("parked and made", []int{s.count(vmIsParked), s.Made()}, []int{2, 5})
	})
}

func TestPlanTellsOfTheStandbysThatItWillDelete(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.withStandbys(3)
		s.Spec.Standby = 0
		plan := s.Plan()
		s.equal("changes", plan.Changes, []pool.Change{{Field: "standby", Effect: pool.InPlace, From: "3", To: "0"}})
		s.equal("to delete", plan.Forecast.OldStandbys, 3)
	})
}

func TestAStandbyWhoseTagMayRemainStandsInForNobody(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 3, func(s scene) {
		s.withoutDrain(nil)
		s.Spec.Standby, s.Spec.Rollout.MaxSurge = 1, "1"
		s.settle()
		named := s.where(vmServes)[0]
		patches := fake.Requests{Match: func(r fake.Request) bool { return r.Method == http.MethodPatch }}
		s.Sim.Inject(fake.FailRequests(patches, http.StatusServiceUnavailable, "ServiceUnavailable"))
		s.Spec.Remove = []string{named.UID}
		s.For(2 * time.Minute)
		s.equal("VMs that serve", s.count(vmServes), 3)
		s.Sim.ClearFaults()
		s.Converge()
		s.gone(named)
	})
}

func TestAPoolOfOnlyStandbysGrowsFromTheirTemplateIfTheNextIsBad(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 0, func(s scene) {
		s.withStandbys(2)
		s.Crash()
		s.Converge()
		s.Sim.Inject(fake.BadImage(newImage))
		s.Spec.Template.Image = newImage
		s.For(5 * time.Minute)
		s.scale(1)
		s.servesWithin(80*time.Minute, 1)
	})
}

func TestAFailedStandbyThatIsProtectedKeepsNoOtherFromBeingMade(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 2, func(s scene) {
		s.Sim.Inject(fake.HangCreates(2))
		s.Spec.Standby = 2
		s.Until("both hang", func() bool { return s.count(vmIsStandby) == 2 })
		s.Spec.Protect = []string{s.where(vmIsStandby)[0].UID}
		s.Sim.Inject(fake.FailCreates(1, "InternalExecutionError"))
		s.For(2 * time.Hour)
		s.equal("parked", s.count(vmIsParked), 1)
	})
}
