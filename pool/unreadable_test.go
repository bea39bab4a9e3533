package pool_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

func readsOfVM(vm fake.VM) fake.Requests {
	return fake.Requests{Match: func(r fake.Request) bool { return !r.IsWrite() && cloud.ID(r.Path).Equal(vm.ID) }}
}

// failReadsOf has every direct read of a VM fail until heal is called.
func (s scene) failReadsOf(vm fake.VM) (heal func()) {
	failing, isItsRead := true, readsOfVM(vm).Match
	s.Sim.Inject(fake.FailRequests(fake.Requests{Match: func(r fake.Request) bool { return failing && isItsRead(r) }}, http.StatusInternalServerError, "InternalServerError"))
	return func() { failing = false }
}

// makeUnreadable has one machine's Node go unready, and its reads fail.
func (s scene) makeUnreadable() fake.VM {
	vm := s.VMs()[1]
	s.failReadsOf(vm)
	s.Sim.Inject(fake.Unready(vm.UID, 0))
	return vm
}

func TestAPoolRepairsAndGrowsThoughOneMachineCannotBeRead(t *testing.T) {
	t.Parallel()
	for _, c := range []controller{runsOn, restarts} {
		t.Run(string(c), func(t *testing.T) {
			onEveryKind.running(t, 12, func(s scene) {
				unreadable, sick := s.makeUnreadable(), s.VMs()[5]
				s.Sim.Inject(fake.Unready(sick.UID, 0))
				s.scale(16)
				c.takesOver(s).For(time.Hour)
				s.equal("VMs that serve", s.count(vmServes), 16)
				s.gone(sick)
				s.untouched(unreadable)
				s.reports(pool.Stalled, pool.True, pool.ReasonAzureError, unreadable.Name, "InternalServerError")
			})
		})
	}
}

func TestAScalersPoolRepairsAfterARestartThoughOneMachineCannotBeRead(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 12, func(s scene) {
		s.handToScaler()
		s.makeUnreadable()
		s.Restart()
		s.For(30 * time.Minute)
		s.Sim.Inject(fake.Unready(s.VMs()[5].UID, 0))
		s.servesWithin(time.Hour, 12)
	})
}

func TestAMachineThatCanBeReadAgainIsRepaired(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		vm := s.VMs()[1]
		heal := s.failReadsOf(vm)
		s.Sim.Inject(fake.Unready(vm.UID, 0))
		s.For(time.Hour)
		s.staysStalled(pool.ReasonAzureError, idleRequests)
		heal()
		s.settle()
		s.gone(vm)
		s.serves(6, 7)
	})
}

func TestOne404DoesNotCostAnInstanceItsNodeAfterItWasUnreadable(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 12, func(s scene) {
		vm := s.VMs()[1]
		heal := s.failReadsOf(vm)
		s.Sim.Inject(fake.Unready(vm.UID, 0))
		s.For(30 * time.Minute)
		s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[5].UID))
		s.For(time.Hour)
		heal()
		once := readsOfVM(vm)
		once.Times = 1
		s.Sim.Inject(fake.FailRequests(once, http.StatusNotFound, "NotFound"))
		s.Converge()
		s.equal("violations", len(s.Sim.Violations()), 0)
		s.serves(12, 14)
	})
}

func TestNoDrainRepairsThoughAHealthyMachineCannotBeRead(t *testing.T) {
	t.Parallel()
	for _, surge := range []rollout.Amount{"1", "3"} {
		onEveryKind.running(t, 12, func(s scene) {
			s.Spec.Rollout.MaxSurge = surge
			s.withoutDrain(nil)
			s.failReadsOf(s.VMs()[1])
			for i := range 5 {
				s.Sim.Inject(fake.DeallocateVM(s.VMs()[3+i].UID))
				s.For(2 * time.Hour)
			}
			s.within("VMs that serve", s.count(vmServes), 12, 15)
		})
	}
}

func TestDeleteRemovesAllButTheMachineThatCannotBeRead(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		vm := s.makeUnreadable()
		s.For(30 * time.Minute)
		s.equal("done", s.isDoneWithin(time.Hour, s.DeletePass), false)
		s.equal("VMs", uidsOf(s.Rig), []string{vm.UID})
	})
}

func TestAnAgentPoolGrowsThoughOneMachineCannotBeRead(t *testing.T) {
	t.Parallel()
	s := scene{aksRunning(t, 5)}
	s.makeUnreadable()
	s.For(time.Hour)
	s.scale(7)
	s.For(time.Hour)
	s.equal("VMs", len(s.VMs()), 7)
}

func TestAPoolGrowsThoughAMachineThatCannotBeReadHasGone(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 12, func(s scene) {
		vm := s.makeUnreadable()
		s.For(30 * time.Minute)
		s.ok(s.Sim.Outsider().DeleteVM(vm.UID))
		s.For(time.Hour)
		s.scale(16)
		s.servesWithin(time.Hour, 16)
	})
}

func TestAPoolThatIsDoneStaysReadyThoughAMachineCannotBeRead(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 6, func(s scene) {
		s.failReadsOf(s.VMs()[1])
		tags := s.Spec.Template.Tags
		s.retag()
		s.For(time.Hour)
		s.Spec.Template.Tags = tags
		s.For(time.Hour)
		s.throughout(time.Hour, func() { s.reports(pool.Ready, pool.True, pool.ReasonAsExpected) })
	})
}

func TestAStandbyThatCannotBeReadIsNamed(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 4, func(s scene) {
		standby := s.withStandbys(2)[0]
		s.failReadsOf(standby)
		s.For(3 * time.Hour)
		s.reports(pool.Stalled, pool.True, pool.ReasonAzureError, standby.Name)
	})
}
