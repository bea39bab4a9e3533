package pool_test

import (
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

func TestALossInAnOutageIsNotLaidOnAnInstanceThatReadsDeny(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 4, func(s scene) {
		s.Spec.Template.Spot = &cloud.Spot{}
		s.Converge()
		s.Sim.Advance(2 * time.Hour)
		s.lagLists(time.Hour)
		s.Spec.Replicas = new(int32(5))
		s.Converge()
		s.Sim.Inject(fake.Outage(time.Hour))
		s.For(3 * time.Minute)
		vms := s.VMs()
		denied := vms[4]
		s.Sim.Inject(fake.MissingReads(requestsTo("/"+denied.ID.Name()), 4*time.Minute))
		s.Spec.Template.Tags = cloud.Tags{"team": "web"}
		s.Pass()
		s.Sim.Inject(fake.EvictVM(vms[0].UID))
		s.For(3 * time.Minute)
		s.equal("Nodes of the instance that reads deny", len(slices.DeleteFunc(s.Sim.Nodes().All(), func(n cloud.Node) bool { return !n.VM.Equal(denied.ID) })), 1)
	})
}

func TestAListIsStillBehindOnceTheVMThatItLacksIsBeingDeleted(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 1, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		s.Sim.Advance(2 * time.Hour)
		s.lagLists(time.Hour)
		s.Spec.Replicas = new(int32(4))
		s.Until("grown", func() bool { return len(s.VMs()) == 4 })
		s.Spec.Remove = []string{s.VMs()[3].Name}
		s.Sim.Inject(fake.MissingReads(requestsTo("-1"), time.Minute), fake.MissingReads(requestsTo("-2"), time.Minute))
		s.Crash()
		s.Converge()
		s.equal("made", s.Made(), 5)
	})
}

func TestAScalersHungCreateThatIsOlderThanTheManagerIsDeleted(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 4, func(s scene) {
		s.handToScaler()
		s.Sim.Inject(fake.HangCreates(1))
		s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 5))
		s.Sim.Advance(2 * time.Hour)
		s.Restart()
		s.For(30 * time.Minute)
		s.equal("VMs that do not serve", len(s.VMs())-s.count(vmServes), 0)
	})
}

func TestAReplyThatOmitsAUIDDoesNotLiftItsProtection(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		s := scene{pooltest.New(t, pooltest.Spec(pool.KindFlexible, 3), &fake.Options{Seed: seed})}
		s.lagLists(time.Hour)
		s.Converge()
		protected := s.VMs()[0]
		s.Spec.Protect, s.Spec.Replicas = []string{protected.UID}, new(int32(0))
		s.mayOmit()
		s.Sim.Inject(fake.PartialReads(fake.Reads(), time.Minute))
		s.Restart()
		s.For(time.Minute)
		s.untouched(protected)
	}
}

func TestTheSetThatVouchesForADiskOutlastsASweepThatFails(t *testing.T) {
	t.Parallel()
	onFlexible.switched(t, 1, allDisksStay, func(s scene) {
		s.loseBeforeTheClaim()
		s.Crash()
		s.Sim.Inject(fake.FailRequests(requestsTo("/disks"), http.StatusInternalServerError, "InternalServerError"))
		s.deleteFor(10 * time.Minute)
		s.Sim.ClearFaults()
		s.Crash()
		s.Delete()
	})
}

func TestANICThatNeverGotItsVMVouchesForADisk(t *testing.T) {
	t.Parallel()
	onMachines.switched(t, 2, imageDisksStay, func(s scene) {
		s.Sim.Inject(fake.ImageWithDisks(oldImage, 0), fake.FailRequests(fake.Requests{Match: func(r fake.Request) bool {
			return r.IsWrite() && strings.HasSuffix(r.Path, "-1")
		}}, http.StatusTooManyRequests, "OperationNotAllowed"))
		s.Until("made", func() bool { return s.Made() == 1 })
		s.Sim.Advance(20 * time.Second)
		s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[0].UID))
		s.Sim.Advance(10 * time.Minute)
		s.Sim.ClearFaults()
		s.Crash()
		s.settle()
		s.Delete()
	})
}

func TestAnEvictionDoesNotBearOutAFalse404OnAnotherInstance(t *testing.T) {
	t.Parallel()
	for _, lead := range []time.Duration{0, 11 * time.Minute} {
		onUniform.absent(t, 4, func(s scene) {
			s.Spec.Template.Spot = &cloud.Spot{EvictionPolicy: cloud.EvictDelete}
			s.skewClock(lead)
			s.settle()
			s.For(time.Minute)
			unready, evicted := s.VMs()[0], s.VMs()[1]
			// Each is read directly while it is unready.
			s.Sim.Inject(fake.Outage(2 * time.Minute))
			s.For(4 * time.Minute)
			s.lagLists(2 * time.Minute)
			s.Sim.Inject(fake.MissingReads(readsOfVM(unready), 2*time.Minute), fake.Unready(unready.UID, 3*time.Minute), fake.EvictVM(evicted.UID))
			s.For(2 * time.Minute)
			s.equal("its Node is there", slices.ContainsFunc(s.Sim.Nodes().All(), func(n cloud.Node) bool { return n.VM.Equal(unready.ID) }), true)
		})
	}
}

func TestOneWrongCapacityDoesNotBearOutAFalse404(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 1, func(s scene) {
		vm := s.VMs()[0]
		s.For(5 * time.Minute)
		s.Sim.Inject(fake.MissingReads(readsOfVM(vm), 2*time.Minute), fake.WrongCapacity(0), fake.Outage(3*time.Minute))
		s.For(2 * time.Minute)
		s.equal("Nodes", len(s.Sim.Nodes().All()), 1)
	})
}

func TestAMachineThatTheListBeforeADrainLacksDoesNotCountTowardTheFloor(t *testing.T) {
	t.Parallel()
	for lead := 40 * time.Second; lead <= 80*time.Second; lead += 10 * time.Second {
		onSingleVMs.running(t, 4, func(s scene) {
			s.Spec.Rollout.Canary, s.Spec.Rollout.Soak = 1, "90s"
			s.Restart()
			s.rollUntil(1, vmIsNewAndReady)
			s.For(90*time.Second - lead)
			s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[3].UID))
			s.Converge()
			s.equal("new machines", s.count(vmIsNewAndReady), 4)
		})
	}
}
