package pool_test

import (
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func TestVMThatCannotBeReadForItsTagsHoldsNothingElseBack(t *testing.T) {
	t.Parallel()
	for _, what := range []string{"remove", "grow", "repair"} {
		t.Run(what, func(t *testing.T) {
			onMachines.running(t, 4, func(s scene) {
				vms := s.VMs()
				s.failReadsOf(vms[0])
				s.retag()
				s.For(10 * time.Minute)
				switch what {
				case "remove":
					s.Spec.Remove = []string{vms[3].Name}
					s.For(time.Hour)
					s.gone(vms[3])
				case "grow":
					s.Restart()
					s.scale(6)
					s.For(time.Hour)
					s.equal("VMs", len(s.VMs()), 6)
				case "repair":
					s.Sim.Inject(fake.Unready(vms[2].Name, 24*time.Hour))
					s.For(2 * time.Hour)
					s.gone(vms[2])
				}
			})
		})
	}
}

func TestPassReadsOneBatchOfTheVMsThatAStaleListShowsMistagged(t *testing.T) {
	t.Parallel()
	onMachines.running(t, 400, func(s scene) {
		s.For(10 * time.Minute)
		s.retag()
		s.Converge()
		s.lagLists(9 * time.Minute)
		s.Restart()
		n := len(s.requestsIn(func() { s.Pass() }))
		s.within("requests in one pass", n, 0, 200)
	})
}

func TestPlanShowsTheStepsThatABusySetHoldsBack(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 3, func(s scene) {
		s.scale(5)
		s.Pass()
		s.Sim.Advance(10 * time.Second)
		s.Spec.Template.Image = newImage
		p := s.Plan()
		s.within("actions", len(p.Actions), 1, 99)
	})
}

func TestCapacityIsReadTwiceAfterSomeoneElsesWrite(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 2, func(s scene) {
		s.For(10 * time.Minute)
		s.lagLists(5 * time.Minute)
		s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 3))
		s.Sim.Advance(2 * time.Minute)
		vms := s.VMs()
		s.Sim.Inject(fake.WrongCapacity(2))
		s.Spec.Template.Image = newImage
		s.Pass()
		s.untouched(vms...)
	})
}

func TestFailedInstanceWithAReusedIDCountsTowardTheSurge(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 40, fake.Switches{InstanceIDsReused: true, FailedInstancesUncounted: true}, func(s scene) {
		s.settle()
		s.Spec.Remove = []string{s.VMs()[0].Name}
		s.scale(39)
		s.Converge()
		s.Spec.Remove = nil
		s.For(10 * time.Minute)

		s.lagLists(9 * time.Minute)
		s.Sim.Inject(fake.FailCreates(1, "InternalExecutionError"))
		s.Spec.Rollout.MaxSurge = "1"
		s.scale(40)
		s.Until("made", func() bool { return s.Made() == 41 })
		s.Sim.Advance(2 * time.Minute)
		s.Crash()
		s.Spec.Template.Image = newImage
		s.For(8 * time.Minute)
		s.within("VMs", len(s.VMs()), 39, 41)
	})
}

func TestNewManagerWithoutNodesCondemnsNoVMForAnOmittedPowerState(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 1, func(s scene) {
		s.Spec.Rollout.MaxUnavailable = "1"
		s.withoutDrain(nil)
		vms := s.VMs()
		s.Sim.Advance(20 * time.Minute)
		s.mayOmit()
		s.omit(omissions["power state"], 3*time.Minute)
		s.Sim.Inject(fake.StaleLists(fake.Reads(), time.Hour))
		s.For(10 * time.Minute)
		s.untouched(vms...)
		s.equal("VMs made", s.Made(), 1)
	})
}

func TestAddressOfALostAdoptedMachineGoesThoughListsShowItUntagged(t *testing.T) {
	t.Parallel()
	sceneKinds{pool.KindFlexible}.switched(t, 2, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.Spec.Template.PublicIP = true
		s.settle()
		lost := s.VMs()[0]
		s.handOver()
		s.Sim.Advance(time.Hour)
		s.Sim.Inject(fake.StaleLists(fake.Requests{Match: func(r fake.Request) bool { return strings.HasSuffix(r.Path, "/publicIPAddresses") }}, time.Hour))
		s.Converge()
		s.ok(s.Sim.Outsider().DeleteVM(lost.UID))
		s.For(20 * time.Minute)
		s.equal("public IPs", len(s.resources(cloud.TypePublicIP)), 2)
	})
}

func TestRolloutWithoutNodesTakesNoVMForUnreadyOverAnOmittedPowerState(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 4, func(s scene) {
		s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable = "0", "1"
		s.withoutDrain(nil)
		vms := s.VMs()
		s.Sim.Advance(40 * time.Minute)
		s.Sim.Inject(fake.Unready(vms[0].UID, 0))
		s.mayOmit()
		s.omit(omission{vm: func(vm *cloud.VM) {
			if vm.Name == vms[3].Name {
				vm.Power, vm.AgentReady = "", false
			}
		}}, 3*time.Minute)
		s.lagLists(time.Hour)
		s.Spec.Template.Image = newImage
		s.For(30 * time.Second)
		s.untouched(vms[3])
	})
}

func TestFailedInstanceOfAnOutsideWriteThatEndedWellCountsTowardTheSurge(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 3, failuresUncounted, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		s.settle()
		s.For(10 * time.Minute)
		s.lagLists(9 * time.Minute)
		s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 5))
		s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[3].UID))
		s.Sim.Advance(2 * time.Minute)
		s.Spec.Template.Image = newImage
		s.For(5 * time.Minute)
		s.within("VMs", len(s.VMs()), 3, 4)
	})
}
