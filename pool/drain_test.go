package pool_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

func TestBlockedDrainDoesNotBlockTheRest(t *testing.T) {
	t.Parallel()
	for _, surge := range []rollout.Amount{"1", "3"} {
		t.Run("surge="+string(surge), func(t *testing.T) {
			onEveryKind.running(t, 6, func(s scene) {
				stuck := s.VMs()[0]
				s.Sim.Inject(fake.StuckDrainOf(stuck.Name))
				s.Spec.Rollout.MaxSurge, s.Spec.Template.Image = surge, newImage
				s.says(s.Stall(pool.ReasonDrainBlocked), stuck.Name, "disruption budget default/stuck")
				s.equal("old VMs", len(s.VMs())-s.count(vmIsNew), 1)
				s.staysStalled(pool.ReasonDrainBlocked, idleRequests)
				s.equal("the blocked VM runs", s.latest(stuck).Ready, true)

				s.Sim.ClearFaults()
				s.Converge()
				s.Has(perImage{newImage: 6})
				s.reports(pool.Degraded, pool.False, pool.ReasonAsExpected)
			})
		})
	}
}

func TestForceDeletesOnlyAfterTheDrainTimeout(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		stuck := s.VMs()[0]
		s.Sim.Inject(fake.StuckDrainOf(stuck.Name))
		s.Spec.Rollout = pool.Rollout{DrainTimeout: "30m", ForceAfterDrainTimeout: true}
		s.rollUntil(1, func(vm fake.VM) bool { return vm.UID == stuck.UID && vm.Draining })
		s.For(10 * time.Minute)
		s.Crash()
		s.Converge()
		s.Has(perImage{newImage: 3})
		stuck = s.latest(stuck)
		s.equal("minutes of drain", int(stuck.DeletingAt.Sub(stuck.DrainingAt).Minutes()), 30)
	})
}

func TestBlockedDrainHoldsADeleteUntilForced(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		stuck := s.VMs()[1]
		s.Sim.Inject(fake.StuckDrainOf(stuck.Name))
		s.Repeat(s.DeletePass, "stalled", func() bool { return s.Status.Is(pool.Stalled) })
		s.reports(pool.Stalled, pool.True, pool.ReasonDrainBlocked, stuck.Name)
		s.reports(pool.Deleting, pool.True, pool.ReasonDeleting)
		s.equal("VMs", len(s.VMs()), 1)

		s.Spec.Rollout.ForceAfterDrainTimeout = true
		s.Delete()
		s.reports(pool.Deleting, pool.True, pool.ReasonDeleted)
	})
}

func TestMachineThatVanishesWhileDrainingCountsAsDrained(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		s.Sim.Inject(fake.StuckDrain(1))
		s.rollUntil(1, vmIsDraining)
		victim := s.where(vmIsDraining)[0]
		s.ok(s.Sim.Outsider().DeleteVM(victim.Name))
		s.Sim.Advance(5 * time.Minute)
		s.Sim.Outsider().Do(func() {
			s.ok(s.Sim.Nodes().Forget(s.T.Context(), s.Ref(), cloud.Node{Name: victim.NodeName, VM: victim.ID}))
		})

		s.Spec.Template.Image = thirdImage
		s.Converge()
		s.Has(perImage{thirdImage: 3})
		s.nodesAreClean()
	})
}

func TestPoolWaitsWhileNodesAreUnreachable(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		s.rollUntil(1, vmIsDraining)
		s.Sim.Inject(fake.NodesUnreachable(0))
		before := s.Sim.Counts()
		s.Pass()
		s.reports(pool.Ready, pool.Unknown, pool.ReasonNodesUnreachable)
		s.Stall(pool.ReasonNodesUnreachable)
		s.staysStalled(pool.ReasonNodesUnreachable, idleRequests)
		s.equal("writes", s.Sim.WritesSince(before), 0)

		s.Sim.ClearFaults()
		s.Converge()
		s.Has(perImage{newImage: 6})
	})
}

func (s scene) withoutDrain(healthy func(context.Context, cloud.VM) bool) {
	s.Nodes, s.NoDrain = pool.NoDrain(healthy), true
	s.Restart()
	s.settle()
}

func TestNoDrainWaitsForTheGuestAgent(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 6, func(s scene) {
		s.withoutDrain(nil)
		old := s.VMs()
		s.rollUntil(2, vmIsNew)
		for _, vm := range s.where(vmIsNew) {
			s.Sim.Inject(fake.Unready(vm.Name, 11*time.Minute))
		}
		s.For(10 * time.Minute)
		s.untouched(old...)

		s.settle()
		s.Has(perImage{newImage: 6})
		s.equal("writes to Nodes", s.Sim.Counts().NodeWrites, 0)
		s.StaysQuiet(time.Hour)
		s.Delete()
	})
}

func TestNoDrainWaitsForTheCallersHealthCheck(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 6, func(s scene) {
		serving := false
		s.withoutDrain(func(_ context.Context, vm cloud.VM) bool { return vm.AgentReady && (serving || vm.Image == oldImage) })
		old := s.VMs()
		s.Spec.Template.Image = newImage
		s.For(10 * time.Minute)
		s.untouched(old...)

		serving = true
		s.Converge()
		s.Has(perImage{newImage: 6})
	})
}

func TestBlockedDrainsOfEveryNodeSettleIntoOneStall(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		for _, vm := range s.VMs() {
			s.Sim.Inject(fake.StuckDrainOf(vm.Name))
		}
		s.Spec.Template.Image = newImage
		s.For(time.Hour)
		s.staysStalled(pool.ReasonDrainBlocked, idleRequests)
		s.StaysQuiet(time.Hour)
		s.Has(perImage{oldImage: 3, newImage: 1})
	})
}

func TestBlockedScaleInTakesAnotherNodeOnceTheFirstIsProtected(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		s.Sim.Inject(fake.StuckDrain(1))
		s.scale(5)
		message := s.Stall(pool.ReasonDrainBlocked)
		stuck := s.where(vmIsDraining)[0]
		s.says(message, stuck.Name)

		s.Spec.Protect = []string{stuck.Name}
		s.Converge()
		s.equal("VMs", len(s.VMs()), 5)
		s.equal("the blocked VM is ready", s.latest(stuck).Ready, true)
		s.nodesAreClean()
	})
}

// unpatchable are Nodes that can be read but not cordoned.
type unpatchable struct{ pool.Nodes }

func (unpatchable) Drain(context.Context, cloud.PoolRef, cloud.VM) (cloud.DrainProgress, error) {
	return cloud.DrainProgress{}, errors.New("nodes is forbidden")
}

func TestForceSparesANodeThatWasNeverCordoned(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		old := s.VMs()
		s.Nodes = unpatchable{s.Nodes}
		s.Restart()
		s.Spec.Rollout, s.Spec.Template.Image = pool.Rollout{DrainTimeout: "5m", ForceAfterDrainTimeout: true}, newImage
		s.For(30 * time.Minute)
		s.untouched(old...)
		s.says(s.Status.Condition(pool.Stalled).Message, "nodes is forbidden")
	})
}

func TestForceTriesTheDrainAgainAfterAPause(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 1, func(s scene) {
		stuck := s.VMs()[0]
		s.Sim.Inject(fake.StuckDrainOf(stuck.Name))
		s.Spec.Rollout.ForceAfterDrainTimeout = true
		s.rollUntil(1, vmIsDraining)
		s.Spec.Paused = true
		s.For(20 * time.Minute)
		s.Spec.Paused = false
		resumed := s.Sim.Now()
		s.Converge()
		s.within("minutes of drain after the pause", int(s.latest(stuck).DeletingAt.Sub(resumed).Minutes()), 3, 4)
	})
}

func TestVictimThatJoinsBeforeItsDeleteIsNotCordonedBelowTheFloor(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		s.scale(4)
		s.Until("running", func() bool { return s.count(func(vm fake.VM) bool { return vm.Running }) == 4 })
		late := s.VMs()[3]
		s.Sim.Inject(fake.FailRequests(fake.Writes(), http.StatusForbidden, "AuthorizationFailed"))
		s.scale(3)
		s.Until("refused a delete", func() bool { return s.Err != nil })
		s.equal("the victim has joined", s.latest(late).Ready, false)

		s.Sim.ClearFaults()
		s.Sim.Advance(5 * time.Minute)
		s.Sim.Inject(fake.Unready(s.VMs()[0].UID, 0))
		s.Converge()
		s.untouched(late)
		s.equal("ready VMs", s.count(vmIsReady), 3)
	})
}

func TestNewNodesThatOthersCordonHoldARollout(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		cordon := func(cordoned bool) {
			for _, vm := range s.where(vmIsNewAndReady) {
				s.ok(s.Sim.Outsider().Cordon(vm.UID, cordoned))
			}
		}
		s.Spec.Template.Image = newImage
		s.Repeat(func() pool.Result { cordon(true); return s.Pass() }, "stalled", func() bool { return s.Status.Is(pool.Stalled) })
		s.Has(perImage{oldImage: 5, newImage: 3})
		s.reports(pool.Stalled, pool.True, pool.ReasonBudget, "someone else cordoned")
		s.reports(pool.Ready, pool.True, pool.ReasonAsExpected, "6 of 6")

		cordon(false)
		s.Converge()
		s.Has(perImage{newImage: 6})
	})
}
