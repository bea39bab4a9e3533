package pool_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/azure"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

// meddler is a backend with a hook between a pool's reads and its writes.
type meddler struct {
	*azure.Cloud
	// beforeUpdate runs once, before the next write to a set.
	beforeUpdate func()
	changes      []cloud.ScaleSetChange
	// lostModels is how many more model updates are to fail, and failure is how.
	lostModels int
	failure    *cloud.Error
	failed     cloud.Operation
}

func (s scene) withMeddler() *meddler {
	s.overARM()
	m := &meddler{Cloud: s.Backend.(*azure.Cloud)}
	s.Backend = m
	s.Restart()
	return m
}

func (m *meddler) UpdateScaleSet(ctx context.Context, current cloud.ScaleSet, change cloud.ScaleSetChange) (cloud.Operation, error) {
	if hook := m.beforeUpdate; hook != nil {
		m.beforeUpdate = nil
		hook()
	}
	m.changes, m.failed = append(m.changes, change), ""
	op, err := m.Cloud.UpdateScaleSet(ctx, current, change)
	if err == nil && change.Template != nil && m.lostModels > 0 {
		m.lostModels, m.failed = m.lostModels-1, op
	}
	return op, err
}

func (m *meddler) GetScaleSet(ctx context.Context, id cloud.ID) (cloud.ScaleSet, error) {
	set, err := m.Cloud.GetScaleSet(ctx, id)
	if m.failed != "" && set.Provisioning.Settled() {
		set.Provisioning = cloud.Failed
	}
	return set, err
}

func (m *meddler) Poll(ctx context.Context, op cloud.Operation) (cloud.Progress, error) {
	if op == m.failed {
		return cloud.Progress{Done: true, Failure: m.failure}, nil
	}
	return m.Cloud.Poll(ctx, op)
}

func TestFailedModelUpdateIsAppliedAgain(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]*cloud.Error{
		"failed":    {Kind: cloud.UnknownOutcome, Code: "InternalExecutionError"},
		"cancelled": {Kind: cloud.Conflict, Code: cloud.CodePreempted},
	} {
		t.Run(name, func(t *testing.T) {
			onUniform.running(t, 3, func(s scene) {
				m := s.withMeddler()
				m.lostModels, m.failure = 1, failure
				s.rollUntil(1, vmIsNew)
				var models []bool
				for _, change := range m.changes {
					models = append(models, change.Template != nil)
				}
				s.equal("which writes carried the model", models, []bool{true, true, false})
				s.Converge()
				s.Has(perImage{newImage: 3})
			})
		})
	}
}

func TestRejectedModelUpdateStallsAndDrainsNothing(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 3, func(s scene) {
		vms := s.VMs()
		s.Sim.Inject(fake.FailRequests(fake.Writes(), http.StatusForbidden, "RequestDisallowedByPolicy"))
		s.Spec.Rollout.MaxUnavailable, s.Spec.Template.Image = "1", newImage
		s.says(s.Stall(pool.ReasonRefused), "RequestDisallowedByPolicy")
		s.equal("the error is Denied", errors.Is(s.Err, cloud.Denied), true)
		s.staysStalled(pool.ReasonRefused, idleRequests)
		s.untouched(vms...)

		s.Sim.ClearFaults()
		s.Converge()
		s.Has(perImage{newImage: 3})
	})
}

func TestCapacityThatRoseAfterOurReadIsKept(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 3, func(s scene) {
		s.handToScaler()
		s.withMeddler().beforeUpdate = func() { s.scalerAdds(5) }
		s.Spec.Template.IPForwarding = true
		s.Until("past the model update", func() bool { return s.Made() > 8 || s.Last.Done })
		s.equal("deleted VMs", s.Made()-len(s.VMs()), 0)
		s.Converge()
		s.equal("VMs that forward", s.count(func(vm fake.VM) bool { return vm.Template.IPForwarding }), 8)
		s.equal("capacity", *s.set().Capacity, 8)
	})
}

func TestBackendPoolAddedAfterOurReadReachesTheNewMachines(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 3, func(s scene) {
		backendPool := s.id("Microsoft.Network/loadBalancers/backendAddressPools", "kubernetes", "kubernetes")
		m := s.withMeddler()
		m.beforeUpdate = func() { s.ok(s.Sim.Outsider().AddBackendPool(s.Status.Resource, backendPool)) }
		s.scale(5)
		s.Converge()
		s.equal("a write carried the model", slices.ContainsFunc(m.changes, func(c cloud.ScaleSetChange) bool { return c.Template != nil }), false)
		s.equal("VMs in the backend pool", s.count(func(vm fake.VM) bool { return slices.ContainsFunc(vm.Template.BackendPoolIDs, backendPool.Equal) }), 2)
		s.equal("VMs made", s.Made(), 5)
	})
}

func TestFailedScaleUpDoesNotHoldADelete(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 2, func(s scene) {
		s.Sim.Inject(fake.FailCreates(1, "VMExtensionProvisioningError"))
		s.scale(3)
		s.Until("made", func() bool { return s.Made() == 3 })
		s.Sim.Advance(5 * time.Minute)
		s.Restart()
		s.Delete()
		s.equal("memo", s.Status.Memo, "")
	})
}

func TestExpiredOperationIsDropped(t *testing.T) {
	t.Parallel()
	for _, failures := range []int{0, 1} {
		t.Run(fmt.Sprint("failed VMs=", failures), func(t *testing.T) {
			onEveryKind.absent(t, 3, func(s scene) {
				s.overARM()
				s.Sim.Inject(fake.ExpireOperations(), fake.FailCreates(failures, "InternalExecutionError"))
				s.Until("made", func() bool { return s.Made() == 3 })
				s.Sim.Advance(24 * time.Hour)
				s.overARM()
				requests := s.requestsIn(func() { s.Converge(); s.StaysQuiet(time.Hour) })
				s.within("polls", len(slices.DeleteFunc(requests, func(e fake.Event) bool { return !strings.Contains(e.Path, "/operations/") })), 0, 1)
				s.equal("VMs and VMs made", []int{len(s.VMs()), s.Made()}, []int{3, 3 + failures})
			})
		})
	}
}

func TestPreemptedDeleteIsRepeated(t *testing.T) {
	t.Parallel()
	for name, switches := range map[string]fake.Switches{"by code": {}, "by message": {PreemptionOnlyInMessage: true}} {
		t.Run(name, func(t *testing.T) {
			s := scene{pooltest.New(t, pooltest.Spec(pool.KindUniform, 4), &fake.Options{Switches: switches})}
			s.overARM()
			s.settle()
			vms := s.VMs()
			s.Spec.Remove = []string{vms[2].Name}
			s.scale(3)
			s.Until("deleting", func() bool { return s.latest(vms[2]).Deleting })
			s.ok(s.Sim.Outsider().AddTag(s.Status.Resource, "touched", "yes"))
			s.equal("still deleting", s.latest(vms[2]).Deleting, false)

			s.within("minutes", int(s.Converge().Minutes()), 0, 5)
			s.gone(vms[2])
			s.untouched(vms[0], vms[1], vms[3])
			s.equal("capacity", *s.set().Capacity, 3)
		})
	}
}

func TestCreateWhoseReplyWasLostIsKept(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(scene){"going on": func(scene) {}, "crashing": scene.Crash} {
		t.Run(name, func(t *testing.T) {
			onEveryKind.running(t, 1, func(s scene) {
				s.Sim.Inject(fake.LoseReplies(fake.Requests{Times: 1, Match: func(r fake.Request) bool {
					return r.IsWrite() && strings.Contains(r.Path, "/virtualMachine")
				}}))
				s.scale(2)
				s.Until("made", func() bool { return s.Made() == 2 })
				restart(s)
				s.For(15 * time.Second)
				s.equal("creating", slices.ContainsFunc(s.Last.Members, func(m pool.Member) bool { return m.Phase == pool.PhaseCreating }), true)
				s.Converge()
				s.equal("VMs and VMs made", []int{len(s.VMs()), s.Made()}, []int{2, 2})
			})
		})
	}
}

func TestCrashAfterACreateKeepsTheMachineDespiteNewBootstrapData(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 1, func(s scene) {
		s.Spec.Template.BootstrapRevision, s.Spec.Template.CustomData = "1", "first token"
		s.Sim.Inject(fake.StaleLists(fake.Reads(), 30*time.Second))
		s.Until("made", func() bool { return s.Made() == 1 })
		s.Crash()
		s.Spec.Template.CustomData = "second token"
		s.Until("done", func() bool { s.ok(s.Err); return s.Last.Done })
		s.equal("VMs made and NICs", []int{s.Made(), len(s.resources(cloud.TypeNIC))}, []int{1, 1})
	})
}

func TestCancelledContextMakesNoRequest(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 3, func(s scene) {
		s.overARM()
		ctx, cancel := context.WithCancel(s.T.Context())
		cancel()
		_, err := s.Manager.Reconcile(ctx, s.Spec, s.Status)
		s.equal("the error is the context's", errors.Is(err, context.Canceled), true)
		s.equal("requests", s.Sim.Counts().Requests, 0)
	})
}

func TestDeleteOutwaitsANICsReservation(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 1, func(s scene) {
		s.Sim.SetQuota(cloud.QuotaCores, 0)
		s.Sim.Inject(fake.FailRequests(requestsTo("/usages"), http.StatusForbidden, "AuthorizationFailed"))
		s.Until("refused", func() bool { return len(s.resources(cloud.TypeNIC)) == 1 })
		start := s.Sim.Now()
		s.Repeat(s.DeletePass, "a minute on", func() bool { return s.Sim.Now().Sub(start) >= time.Minute })
		s.equal("done", s.Last.Done, false)
		s.Crash()
		s.Delete()
		s.within("seconds", int(s.Sim.Now().Sub(start).Seconds()), 180+300, 300+300) // and five minutes to be sure
	})
}

func TestFailedCreateLeavesNoDiskInTheWay(t *testing.T) {
	t.Parallel()
	for _, kind := range onSingleVMs {
		t.Run(string(kind), func(t *testing.T) {
			s := scene{pooltest.New(t, pooltest.Spec(kind, 1), &fake.Options{Switches: fake.Switches{CascadeSkipped: true}})}
			s.Sim.Inject(fake.FailCreates(1, "InternalExecutionError"))
			s.Converge()
			s.equal("VMs made, VMs, disks and NICs",
				[]int{s.Made(), len(s.VMs()), len(s.resources(cloud.TypeDisk)), len(s.resources(cloud.TypeNIC))}, []int{2, 1, 1, 1})
		})
	}
}

func TestNoCapacityIsWrittenOverRunningCreates(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 3, fake.Switches{PreemptedCreateFails: true, FailedInstancesUncounted: true}, func(s scene) {
		s.settle()
		s.scale(5)
		s.Until("creating", func() bool { return s.Made() == 5 })
		s.scale(7)
		s.equal("peak", s.measure().peak, 7)
		s.equal("VMs made", s.Made(), 7)
	})
}

func TestSetThatVanishesDuringAModelUpdateIsMadeAgain(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 3, func(s scene) {
		s.Spec.Template.Image = newImage
		s.Pass()
		s.Sim.Outsider().Do(func() {
			if _, err := s.Sim.DeleteScaleSet(t.Context(), s.Status.Resource); err != nil {
				t.Error(err)
			}
		})
		s.Converge()
		s.Has(perImage{newImage: 3})
	})
}
