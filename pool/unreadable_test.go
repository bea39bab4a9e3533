package pool_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func readsOfVM(vm fake.VM) fake.Requests {
	return fake.Requests{Match: func(r fake.Request) bool { return !r.IsWrite() && cloud.ID(r.Path).Equal(vm.ID) }}
}

// makeUnreadable has one machine's Node go unready, and every direct read of its VM fail.
func (s scene) makeUnreadable() fake.VM {
	vm := s.VMs()[1]
	s.Sim.Inject(fake.Unready(vm.UID, 0), fake.FailRequests(readsOfVM(vm), http.StatusInternalServerError, "InternalServerError"))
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
		reads := readsOfVM(vm)
		failing, isItsRead := true, reads.Match
		reads.Match = func(r fake.Request) bool { return failing && isItsRead(r) }
		s.Sim.Inject(fake.Unready(vm.UID, 0), fake.FailRequests(reads, http.StatusInternalServerError, "InternalServerError"))
		s.For(time.Hour)
		s.staysStalled(pool.ReasonAzureError, idleRequests)
		failing = false
		s.settle()
		s.gone(vm)
		s.serves(6, 7)
	})
}
