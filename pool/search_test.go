package pool_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

func TestANodeThatIsReadyWhileReadsDenyItsVMMakesTheSearchPatient(t *testing.T) {
	t.Parallel()
	eachSeed(t, 6, pooltest.Spec(pool.KindMachines, 2), fake.Switches{}, func(s scene, _ uint64) {
		s.deleteFirst()
		s.lagLists(time.Hour)
		s.Until("one is Ready", func() bool { return s.count(vmIsReady) > 0 })
		s.Sim.Inject(fake.MissingReads(readsOf(cloud.TypeVM), 3*time.Minute))
		s.Crash()
		s.endsWithReadyVMs(2)
	})
}

// Under a deadline that the search just fills, each attempt would otherwise be cut at the same point.
func TestAScaleUpThatCameToNothingDoesNotRepeatTheSearchBeforeIt(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 1, func(s scene) {
		s.scale(2)
		s.Sim.Inject(fake.FailRequests(writesOf(cloud.TypeScaleSet), http.StatusGatewayTimeout, "GatewayTimeout"))
		s.Until("cut", func() bool { return s.Err != nil })
		s.Sim.ClearFaults()
		requests := s.requestsIn(func() { s.Until("asked for", func() bool { return s.Made() == 2 }) })
		s.equal("a read found nothing", slices.ContainsFunc(requests, func(e fake.Event) bool { return e.Status == http.StatusNotFound }), false)
	})
}

func TestAShortPoolFindsTheMachinesOfItsLastAttemptThoughManyFailedBefore(t *testing.T) {
	t.Parallel()
	eachSeed(t, 4, pooltest.Spec(pool.KindMachines, 2), fake.Switches{}, func(s scene, _ uint64) {
		s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable = "0", "1"
		s.settle()
		s.Sim.Advance(2 * time.Hour)
		s.lagLists(time.Hour)
		s.Sim.Inject(fake.FailCreates(18, "InternalExecutionError"))
		s.scale(8)
		s.Until("twenty more are made", func() bool { return s.Made() > 20 })
		s.Crash()
		s.endsWithReadyVMs(8)
	})
}

func TestAnAvailabilitySetLeadsToMachinesThatListsAndReadsDenied(t *testing.T) {
	t.Parallel()
	onMachines.absent(t, 3, func(s scene) {
		s.Spec.Zones, s.Spec.Template.PublicIP = nil, true
		s.lagLists(time.Hour)
		s.withoutDrain(nil)
		s.Spec.Template.Image = newImage
		s.Converge()
		s.Sim.Inject(fake.MissingReads(fake.Reads(), 4*time.Second))
		s.Crash()
		s.Converge()
		s.serves(3, 6)
	})
}

func TestAnOutsidersInstanceIsFoundThoughThePassThatSawTheCapacityFailed(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 1, func(s scene) {
		s.Spec.Rollout.Strategy, s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable = pool.Reimage, "0", "1"
		s.Spec.Template.Image = newImage
		s.Until("upgrading", func() bool { return strings.Contains(fmt.Sprint(s.Last.Actions), "it gets the model") })
		first := "/virtualMachines/" + s.VMs()[0].ID.Name()
		s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 2))
		s.Sim.Inject(fake.FailRequests(fake.Requests{Match: func(r fake.Request) bool {
			return !r.IsWrite() && strings.HasSuffix(r.Path, first)
		}}, http.StatusInternalServerError, "InternalServerError"))
		s.For(3 * time.Minute)
		s.Sim.ClearFaults()
		s.Converge()
		s.equal("VMs", len(s.VMs()), 1)
	})
}

func TestAMachineIsFoundThatIsNumberedFarBelowAGhostInTheList(t *testing.T) {
	t.Parallel()
	onMachines.running(t, 40, func(s scene) {
		vms := s.VMs()
		for _, vm := range vms[2:39] {
			s.Spec.Remove = append(s.Spec.Remove, vm.UID)
		}
		s.scale(3)
		s.settle()
		s.For(2 * time.Hour)
		s.lagLists(time.Hour)
		s.Spec.Remove = []string{vms[39].UID}
		s.scale(2)
		s.Converge()
		s.scale(3)
		s.Until("made", func() bool { return s.Made() == 41 })
		s.scale(6)
		losesStatus.takesOver(s).reconcileFor(30 * time.Minute)
		s.serves(6, 44)
	})
}
