package pool_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

// In these scenarios a Uniform pool has instances that it has not counted, and is about to
// scale up. Each of them takes a slot of the surge.

// failuresUncounted is a world in which a set's capacity leaves out the instances that failed.
var failuresUncounted = fake.Switches{FailedInstancesUncounted: true, PreemptedCreateFails: true}

func vmFailedToStart(vm fake.VM) bool { return vm.Failed && vm.ReadyAt.IsZero() }

// idleUntil lets the world run with no pass, as while the controller is down, until n VMs pass the test.
func (s scene) idleUntil(n int, test func(fake.VM) bool) {
	s.T.Helper()
	for end := s.Sim.Now().Add(time.Hour); s.count(test) < n; s.Sim.Advance(time.Second) {
		if s.Sim.Now().After(end) {
			s.T.Fatalf("%d VMs got that far in an hour, want %d", s.count(test), n)
		}
	}
}

// endsWithReadyVMs converges, and checks that just n VMs are left, all Ready.
func (s scene) endsWithReadyVMs(n int) {
	s.T.Helper()
	s.Converge()
	s.equal("VMs", len(s.VMs()), n)
	s.equal("ready VMs", s.count(vmIsReady), n)
}

// The list shows three good instances and a failed one. The capacity is four as well, but its
// fourth is a newer instance.
func TestFailedInstanceDoesNotHideANewOneInTheCapacity(t *testing.T) {
	t.Parallel()
	deletes := fake.Requests{Match: func(r fake.Request) bool { return strings.HasSuffix(r.Path, "/delete") }}
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			onUniform.switched(t, 3, failuresUncounted, func(s scene) {
				s.Spec.Rollout.MaxSurge = "1"
				s.settle()
				s.Sim.Inject(fake.FailCreates(1, "AllocationFailed"), fake.FailRequests(deletes, http.StatusConflict, "Conflict"))
				s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 4))
				s.Sim.Advance(time.Hour)

				s.Sim.Inject(fake.StaleLists(fake.Reads(), 30*time.Minute))
				s.scale(4)
				s.Until("scaled up", func() bool { return s.Made() == 5 })
				if restart {
					s.Restart()
				}
				s.For(10 * time.Minute)
				s.equal("VMs made", s.Made(), 5)

				s.Sim.ClearFaults()
				s.endsWithReadyVMs(4)
			})
		})
	}
}

func TestFailedInstancesThatAListLacksAfterARestartTakeTheirSlots(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 3, failuresUncounted, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		s.settle()
		s.For(10 * time.Minute)
		s.Sim.Inject(fake.FailCreates(2, "AllocationFailed"))
		s.scale(5)
		s.Until("scaled up", func() bool { return s.Made() == 5 })
		s.idleUntil(2, vmFailedToStart)

		s.Sim.Inject(fake.StaleLists(fake.Reads(), 5*time.Minute))
		s.Restart()
		s.within("the most VMs", s.measure().peak, 5, 6)
		s.endsWithReadyVMs(5)
	})
}

// The other writer's instances come and fail between two reads of the set, while a write of the
// pool's own explains why the set is busy.
func TestFailedInstancesThatAnotherWriterLeftTakeTheirSlots(t *testing.T) {
	t.Parallel()
	for name, lists := range map[string]fake.Fault{"fresh lists": {}, "lagging lists": fake.StaleLists(fake.Reads(), 5*time.Minute)} {
		t.Run(name, func(t *testing.T) {
			slowCreates := fake.Durations{Create: fake.Distribution{Median: 90 * time.Second}}
			s := scene{pooltest.New(t, pooltest.Spec(pool.KindUniform, 1), &fake.Options{Switches: failuresUncounted, Durations: slowCreates})}
			s.Spec.Rollout.MaxSurge = "1"
			s.settle()
			s.For(10 * time.Minute)
			s.scale(2)
			s.Until("the new instance is listed", func() bool { return len(s.Last.Members) == 2 })
			s.Sim.Inject(lists)
			s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 4))
			s.ok(s.Sim.Outsider().AddTag(s.Status.Resource, "theirs", "1"))
			s.equal("the capacity once every create is preempted", *s.set().Capacity, 1)

			made := s.Made()
			s.Until("scaled up again", func() bool { return s.Made() > made })
			s.within("VMs", len(s.VMs()), 2, 3)
			s.endsWithReadyVMs(2)
		})
	}
}

// The pool is busy with the successor alone, so nothing but the next scale-up makes it read the predecessor.
func TestInstanceThatAnotherWriterAddsToAPredecessorTakesItsSlot(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 2, func(s scene) {
		predecessor := s.Status.Resource
		s.Sim.Inject(fake.FailCreates(1, "OSProvisioningTimedOut"))
		s.Spec.Rollout.MaxSurge, s.Spec.Rollout.AllowSuccessor, s.Spec.Template.OSDisk.Type = "1", true, "StandardSSD_LRS"
		s.Until("deleting the failed instance", func() bool { return s.Made() == 3 && s.VMs()[2].Deleting })
		s.Sim.Advance(s.VMs()[2].DeleteTime)
		s.ok(s.Sim.Outsider().Scale(predecessor, 3))

		s.equal("the most VMs", s.measure().peak, 3)
		s.equal("VMs in the predecessor", s.count(func(vm fake.VM) bool { return vm.ScaleSetID.Equal(predecessor) }), 0)
		s.endsWithReadyVMs(2)
	})
}

func TestFailedInstanceIsFoundAboveThoseThatOnlyAStaleListShows(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 20, failuresUncounted, func(s scene) {
		s.Spec.Rollout.MaxSurge, s.Spec.Rollout.Order = "1", "Newest"
		s.settle()
		s.For(time.Hour)
		s.scale(2)
		s.Converge()
		s.Sim.Inject(fake.FailCreates(1, "InternalExecutionError"))
		s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 3))
		s.idleUntil(1, vmFailedToStart)

		s.lagLists(30 * time.Minute)
		s.Crash()
		s.Spec.Template.Image = newImage
		s.For(10 * time.Minute)
		s.within("VMs", len(s.VMs()), 2, 3)
	})
}

func TestCapacityDoesNotRefuteAnInstanceThatFailedUnseen(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 3, fake.Switches{FailedInstancesUncounted: true}, func(s scene) {
		s.withoutDrain(nil)
		s.deleteFirst()
		s.settle()
		s.Sim.Inject(fake.FailCreates(1, "VMExtensionProvisioningError"))
		s.rollUntil(1, vmIsNew)
		s.For(20 * time.Second)
		s.Sim.Inject(fake.MissingReads(readsOf(cloud.TypeInstance), 2*time.Minute))
		s.For(3 * time.Minute)
		s.within("VMs", len(s.VMs()), 2, 3)
		s.Converge()
		s.equal("VMs at the end", len(s.VMs()), 3)
	})
}

func TestCapacityDoesNotRefuteAnInstanceWhoseFailureALaterWriteHides(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 3, fake.Switches{FailedInstancesUncounted: true, PreemptedCreateFails: true}, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		s.settle()
		s.rollUntil(1, vmIsNew)
		s.Until("it is listed", func() bool { return len(s.Last.Members) == 4 })
		s.Sim.Inject(fake.MissingReads(readsOfVM(s.where(vmIsNew)[0]), 3*time.Minute), fake.StaleLists(fake.Requests{}, 3*time.Minute))
		s.ok(s.Sim.Outsider().AddTag(s.Status.Resource, "theirs", "1"))
		s.ok(s.Sim.Outsider().AddExtension(s.Status.Resource, "theirs"))
		s.For(3 * time.Minute)
		s.equal("VMs", len(s.VMs()), 4)
		s.Sim.ClearFaults()
		s.Converge()
	})
}

func TestFailedInstancesOfAnotherWriterAreFoundSoonThoughTheFirstListLacksThem(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 1, fake.Switches{FailedInstancesUncounted: true, PreemptedCreateFails: true}, func(s scene) {
		s.settle()
		s.For(10 * time.Minute)
		s.Sim.Advance(2 * time.Minute)
		s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 3))
		s.Sim.Advance(5 * time.Second)
		s.ok(s.Sim.Outsider().AddExtension(s.Status.Resource, "theirs"))
		s.Sim.Advance(5 * time.Second)
		s.Sim.Inject(fake.StaleLists(fake.Requests{Times: 1, Match: func(r fake.Request) bool { return strings.HasSuffix(r.Path, "/virtualMachines") }}, 30*time.Second))
		s.For(10 * time.Minute)
		s.equal("VMs", len(s.VMs()), 1)
	})
}
