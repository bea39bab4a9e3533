package pool_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func TestEvictedNodesAreReplaced(t *testing.T) {
	t.Parallel()
	for _, policy := range []cloud.EvictionPolicy{cloud.EvictDelete, cloud.EvictDeallocate} {
		for _, evicted := range []int{2, 9} {
			t.Run(fmt.Sprintf("%s/%d", policy, evicted), func(t *testing.T) {
				onEveryKind.absent(t, 9, func(s scene) {
					s.Spec.Template.Spot, s.Spec.Repair.Disabled = &cloud.Spot{EvictionPolicy: policy}, true
					s.settle()
					s.Sim.Inject(fake.Evict(evicted))
					s.For(8 * time.Minute)
					s.equal("VMs, ready VMs and VMs made", []int{len(s.VMs()), s.count(vmIsReady), s.Made()}, []int{9, 9, 9 + evicted})
					s.Converge()
					s.nodesAreClean()
					s.Delete()
				})
			})
		}
	}
}

func TestSpotRolloutWithNoSpareCapacity(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 4, func(s scene) {
		s.Spec.Template.Spot, s.Spec.Zones = &cloud.Spot{}, nil
		s.settle()
		old := s.VMs()
		s.Sim.Inject(fake.Room(0))
		s.Spec.Template.Image = newImage
		s.For(21 * time.Minute)
		s.staysStalled(pool.ReasonNoCapacity, retryingRequests)
		s.untouched(old...)

		s.Spec.Rollout.MaxUnavailable = "1"
		s.within("minutes", int(s.Converge().Minutes()), 1, 60)
		s.Has(perImage{newImage: 4})
	})
}

func TestUnreadyNodeIsReplacedAfterItsGrace(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		vms := s.VMs()
		s.Spec.Repair.After = "20m"
		s.Sim.Inject(fake.Unready(vms[0].Name, 0))
		s.For(19 * time.Minute)
		s.equal("VMs made", s.Made(), 6)
		s.reports(pool.Ready, pool.False, pool.ReasonNodesUnready, "5 of 6")
		s.reports(pool.Degraded, pool.True, pool.ReasonNodesUnready, vms[0].Name)

		s.within("minutes after the grace", int(s.Converge().Minutes()), 1, 8)
		s.gone(vms[0])
		s.untouched(vms[1:]...)
		if s.Spec.Kind != pool.KindUniform { // where Azure picks the zone
			s.equal("VMs by zone", s.perZone(), []int{2, 2, 2})
		}
	})
}

func TestPassingTroubleReplacesNothing(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(vm string) fake.Fault{
		"briefly unready":            func(vm string) fake.Fault { return fake.Unready(vm, 9*time.Minute) },
		"briefly Failed":             func(vm string) fake.Fault { return fake.FailedButReady(vm, 2*time.Minute) },
		"Failed but Ready for hours": fake.ExtensionFails,
	} {
		t.Run(name, func(t *testing.T) {
			onEveryKind.running(t, 3, func(s scene) {
				s.Sim.Inject(fault(s.VMs()[0].Name))
				before := s.Sim.Counts()
				s.Restart()
				s.For(3 * time.Hour)
				s.equal("writes", s.Sim.WritesSince(before), 0)
				s.reports(pool.Ready, pool.True, pool.ReasonAsExpected, "3 of 3")
				s.reports(pool.Degraded, pool.False, pool.ReasonAsExpected)
			})
		})
	}
}

func TestDisabledRepairLeavesAnUnreadyNode(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		vms := s.VMs()
		s.Spec.Repair.Disabled = true
		s.Sim.Inject(fake.Unready(vms[0].Name, 0))
		s.says(s.Stall(pool.ReasonNodesUnready), vms[0].Name)
		s.staysStalled(pool.ReasonNodesUnready, idleRequests)
		s.untouched(vms...)
	})
}

func TestOutageDoesNotDeleteTheFleet(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int32{2, 10} {
		t.Run(fmt.Sprint(replicas), func(t *testing.T) {
			onEveryKind.running(t, replicas, func(s scene) {
				vms := s.VMs()
				s.Sim.Inject(fake.Outage(0))
				s.Stall(pool.ReasonOutage)
				s.staysStalled(pool.ReasonOutage, idleRequests)

				// The straggler's grace starts when the outage ends.
				s.Sim.ClearFaults()
				s.Sim.Inject(fake.Unready(vms[0].Name, 5*time.Minute))
				s.Converge()
				s.untouched(vms...)
				s.equal("VMs made", s.Made(), len(vms))
			})
		})
	}
}

func TestOutageKeepsTheOnlyNode(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 1, func(s scene) {
		only := s.VMs()[0]
		s.Sim.Inject(fake.Outage(3 * time.Hour))
		s.For(2 * time.Hour)
		s.untouched(only)
		s.Converge()
		s.equal("VMs", len(s.VMs()), 1)
	})
}

func TestMaxUnhealthyCapsRepairs(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 10, func(s scene) {
		vms := s.VMs()
		s.Spec.Repair.MaxUnhealthy = "2"
		for _, vm := range vms[:3] {
			s.Sim.Inject(fake.Unready(vm.Name, 0))
		}
		s.For(time.Hour)
		s.untouched(vms...)
		s.reports(pool.Stalled, pool.True, pool.ReasonOutage, vms[0].Name)

		s.Spec.Repair.MaxUnhealthy = "3"
		s.Converge()
		s.gone(vms[:3]...)
		s.untouched(vms[3:]...)
	})
}

func TestReplacementsThatKeepFailingBackOff(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		s.Sim.Inject(fake.FailCreates(1000, "InternalExecutionError"))
		s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[0].Name))
		s.says(s.Stall(pool.ReasonMachinesFailed), "InternalExecutionError")
		s.staysStalled(pool.ReasonMachinesFailed, retryingRequests)
		s.within("tries in two hours", s.Made()-3, 5, 20)

		s.Sim.ClearFaults()
		s.Converge()
		s.equal("ready VMs", s.count(vmIsReady), 3)
		s.Delete()
	})
}

func TestFailedBootstrapCostsOnlyTheNewMachine(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 5, func(s scene) {
		healthy, set := s.VMs(), s.Status.Resource
		s.Sim.Inject(fake.FailCreates(1, "VMExtensionProvisioningError"))
		s.scale(6)
		s.Until("degraded", func() bool { return s.Status.Is(pool.Degraded) })
		s.says(s.Status.Condition(pool.Degraded).Message, "VMExtensionProvisioningError")
		s.Converge()
		s.untouched(healthy...)
		s.equal("ready VMs and VMs made", []int{s.count(vmIsReady), s.Made()}, []int{6, 7})
		s.equal("the set", s.Status.Resource, set)
	})
}

func TestPoolWhoseNodesNeverJoinedRecovers(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 4, func(s scene) {
		s.Sim.Inject(fake.BadImage(oldImage))
		s.For(time.Hour)
		s.equal("stalled", s.Status.Is(pool.Stalled), true)
		s.Sim.ClearFaults()
		s.Converge()
		s.equal("ready VMs", s.count(vmIsReady), 4)
	})
}

func TestNamedNodesAreReplacedDespiteAnOutage(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		vms := s.VMs()
		for _, vm := range vms {
			s.Sim.Inject(fake.Unready(vm.Name, 0))
		}
		s.Stall(pool.ReasonOutage)
		s.Spec.Remove = []string{vms[0].UID, vms[1].UID, vms[2].UID}
		s.Converge()
		s.gone(vms...)
	})
}

func TestRolloutInAnOutageDoesNotUseMaxUnavailable(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 4, func(s scene) {
		old := s.VMs()
		s.Sim.Inject(fake.Outage(0))
		s.For(time.Minute)
		s.Spec.Rollout.MaxUnavailable, s.Spec.Template.Image = "100%", newImage
		s.For(time.Hour)
		s.untouched(old...)
		s.reports(pool.Stalled, pool.True, pool.ReasonOutage)

		s.Sim.ClearFaults()
		s.Converge()
		s.Has(perImage{newImage: 4})
	})
}

func TestFailureThatEchoesBootstrapDataIsScrubbed(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 1, func(s scene) {
		s.Spec.Template.CustomData, s.Spec.Template.BootstrapRevision = secretMarker, "1"
		s.editVMs(func(vm *cloud.VM) {
			if vm.FailureCode != "" {
				vm.FailureMessage = "cannot run " + secretMarker
			}
		})
		s.Sim.Inject(fake.FailCreates(2, "OSProvisioningClientError"))
		var said strings.Builder
		s.Until("done", func() bool {
			fmt.Fprintf(&said, "%+v %v\n", s.Last, s.Err)
			return s.Last.Done
		})
		s.equal("the rest of the message is reported", strings.Contains(said.String(), "cannot run"), true)
		s.equal("the secret", secretIn(said.String()), "")
	})
}

func TestEvictionThatNoListShowsYetStillCountsAgainstTheFloor(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 4, func(s scene) {
		s.Spec.Template.Spot = &cloud.Spot{}
		s.settle()
		s.Sim.Inject(fake.StaleLists(fake.Reads(), 30*time.Second), fake.Evict(2))
		s.Spec.Rollout.MaxUnavailable, s.Spec.Template.Image = "1", newImage
		s.equal("fewest serving", s.measure().fewestServing, 2)
		s.Has(perImage{newImage: 4})
	})
}
