package pool_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func TestThrottledSweepIsNotACleanOne(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 2, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.settle()
		s.Sim.Inject(fake.ThrottleRequests(requestsTo("/disks"), time.Minute))
		s.Repeat(s.DeletePass, "stalled or done", func() bool { return s.Last.Done || s.Status.Is(pool.Stalled) })
		s.equal("disks", len(s.resources(cloud.TypeDisk)), 2)
		s.reports(pool.Deleting, pool.True, pool.ReasonDeleting)
		s.says(s.Status.Condition(pool.Stalled).Message, "throttled")

		s.Sim.ClearFaults()
		s.Delete()
	})
}

func TestSweepsOfSeveralPoolsShareTheirLists(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 1, func(s scene) {
		pools := []scene{s, s.neighbour("second"), s.neighbour("third"), s.neighbour("fourth")}
		for _, p := range pools {
			p.settle()
		}
		listsAfterARestart := func(pools []scene) int {
			s.Restart()
			requests := s.requestsIn(func() {
				for range 12 {
					for _, p := range pools {
						p.Manager = s.Manager
						p.Pass()
					}
					s.Sim.Advance(15 * time.Second)
				}
			})
			return len(slices.DeleteFunc(requests, func(e fake.Event) bool { return !strings.HasSuffix(e.Path, "/disks") }))
		}
		alone := listsAfterARestart(pools[:1])
		s.within("lists of disks for one pool", alone, 1, 2)
		s.equal("lists of disks for four pools", listsAfterARestart(pools), alone)
	})
}

func TestDeleteEndsThoughStatusIsNeverKept(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		start := s.Sim.Now()
		s.Repeat(func() pool.Result { s.Status = pool.Status{}; return s.DeletePass() }, "deleted", func() bool { return s.Last.Done })
		s.within("minutes", int(s.Sim.Now().Sub(start).Minutes()), 1, 10)
		s.equal("what is left", len(s.Sim.Resources()), 0)
	})
}

// No machine is left to show that the lists have caught up.
func TestEmptyPoolFindsLeftoversOnceALaggingListShowsThem(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 2, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.Sim.Inject(fake.StaleLists(fake.Requests{}, 20*time.Minute))
		s.Until("made", func() bool { return s.Made() == 2 })
		s.scale(0)
		s.Until("deleting", func() bool { return s.count(func(vm fake.VM) bool { return !vm.Deleting }) == 0 })
		s.Sim.Advance(5 * time.Minute)
		s.Crash()
		s.For(time.Hour)
		s.equal("disks", len(s.resources(cloud.TypeDisk)), 0)
	})
}

func TestALongSweepAfterARestartLeavesThePoolAtRest(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 130, func(s scene) {
		s.Spec.Template.PublicIP, s.Spec.Template.ComputerNamePrefix = true, "node"
		s.Converge()
		s.For(time.Hour)
		s.Restart()
		s.Sim.Inject(fake.StaleLists(requestsTo("/publicIPAddresses"), 3*time.Hour))
		for range 5 {
			s.equal("done", s.Pass().Done, true)
			s.Sim.Advance(s.Last.RequeueAfter)
		}
	})
}

func TestDeleteFindsPartsFarPastTheNumbersOfAnOldStatus(t *testing.T) {
	t.Parallel()
	onMachines.switched(t, 1, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.lagLists(time.Hour)
		s.Converge()
		old := s.Status
		s.scale(14)
		s.Converge()
		for _, vm := range s.VMs() {
			s.ok(s.Sim.Outsider().DeleteVM(vm.UID))
		}
		s.Sim.Advance(5 * time.Minute)
		for _, node := range s.Sim.Nodes().All() {
			s.ok(s.Sim.Nodes().Forget(s.T.Context(), s.Ref(), node))
		}
		s.Status = old
		s.Restart()
		s.Delete()
	})
}

func TestALeftoverThatTheFirstRoundFoundOutlastsADenialInTheSecond(t *testing.T) {
	t.Parallel()
	onMachines.switched(t, 2, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.lagLists(time.Hour)
		s.Converge()
		s.Sim.Inject(fake.FailRequests(writesOf(cloud.TypeNIC), http.StatusInternalServerError, "InternalServerError"))
		s.scale(1)
		s.Restart()
		s.Until("a delete has failed", func() bool { return s.Err != nil })
		s.Sim.ClearFaults()
		s.Sim.Advance(5 * time.Minute)
		s.Sim.Inject(fake.MissingReads(readsOf(cloud.TypeNIC), time.Minute))
		s.For(30 * time.Minute)
		s.equal("NICs", len(s.resources(cloud.TypeNIC)), 1)
	})
}
