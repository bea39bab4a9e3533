package pool_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

// stairs returns the groups in which VMs were made, after the first skip.
func (s scene) stairs(skip int) (steps [][]fake.VM) {
	for _, vm := range s.Sim.AllVMs()[skip:] {
		if n := len(steps); n == 0 || vm.CreatedAt.After(steps[n-1][0].CreatedAt) {
			steps = append(steps, nil)
		}
		steps[len(steps)-1] = append(steps[len(steps)-1], vm)
	}
	return steps
}

func TestStaircaseTakesAStepOnceTheLastOneRuns(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 13, func(s scene) {
		s.Spec.Zones = nil
		s.settle()
		s.Spec.Rollout, s.Spec.Template.Image = pool.Rollout{MaxSurge: "100%", Step: 5}, newImage
		s.Converge()
		s.Has(perImage{newImage: 13})
		var heights []int
		var running time.Time
		for _, step := range s.stairs(13) {
			heights = append(heights, len(step))
			s.equal("a step began before the last one ran", step[0].CreatedAt.Before(running), false)
			running = slices.MaxFunc(step, func(a, b fake.VM) int { return a.ProvisionedAt.Compare(b.ProvisionedAt) }).ProvisionedAt
		}
		s.equal("steps", heights, []int{5, 5, 3})
	})
}

// A Uniform set takes one write at a time, so there each step waits for the last to end.
func TestSpotStaircaseDoesNotWaitForMachinesToRun(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 6, func(s scene) {
		s.Spec.Template.Spot, s.Spec.Rollout.Step = &cloud.Spot{}, 2
		s.Until("all made", func() bool { return s.Made() == 6 })
		s.equal("steps", len(s.stairs(0)), 3)
		s.within("running VMs", s.count(func(vm fake.VM) bool { return vm.Running }), 0, 0)
	})
}

func TestSpotStaircaseGoesOnPastMachinesThatNeverRun(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 6, func(s scene) {
		s.Spec.Template.Spot, s.Spec.Rollout.Step = &cloud.Spot{}, 2
		s.Sim.Inject(fake.FailCreates(2, "AllocationFailed"))
		s.within("minutes", int(s.Converge().Minutes()), 1, 10)
		s.equal("ready VMs", s.count(vmIsReady), 6)
	})
}

func TestSurgeIsCountedFromReplicasNotFromOldNodes(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 10, func(s scene) {
		s.Spec.Protect = []string{s.VMs()[0].Name, s.VMs()[1].Name, s.VMs()[2].Name}
		s.Spec.Template.Image = newImage
		s.Converge()
		s.Spec.Protect = nil
		e := s.measure()
		s.equal("peak and fewest serving", []int{e.peak, e.fewestServing}, []int{13, 10})
		s.Has(perImage{newImage: 10})
	})
}

func (s scene) withNodeTest(test rollout.NodeTest) {
	s.Options.NodeTests = func(pool.Spec) []rollout.NodeTest { return []rollout.NodeTest{test} }
	s.Restart()
}

func TestNodeTestReplacesOnlyTheNodesThatFailIt(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 6, func(s scene) {
		s.Spec.Zones = nil
		s.settle()
		vms := s.VMs()
		s.withNodeTest(func(node cloud.Node) string {
			if node.Labels["cgroups"] == "v1" {
				return "it runs cgroups v1"
			}
			return ""
		})
		s.ok(errors.Join(s.Sim.Outsider().Label(vms[0].Name, "cgroups", "v1"), s.Sim.Outsider().Label(vms[1].Name, "cgroups", "v2")))
		s.equal("why", s.Plan().Forecast.Why, map[string]int{"it runs cgroups v1": 1})
		s.Converge()
		s.gone(vms[0])
		s.untouched(vms[1:]...)
	})
}

func TestNodeTestThatNewNodesFailTooDoesNotGrowThePoolForEver(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 4, func(s scene) {
		s.withNodeTest(func(node cloud.Node) string { return "the kubelet is " + node.KubeletVersion })
		s.says(s.Stall(pool.ReasonHalted), "outdated as well", "the kubelet is v1.33.5")
		s.For(10 * time.Minute)
		s.staysStalled(pool.ReasonHalted, idleRequests)
		s.equal("VMs and VMs made", []int{len(s.VMs()), s.Made()}, []int{4, 5})
	})
}

func TestOldMachineThatNeverJoinedIsNoReplacement(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		s.Sim.Inject(fake.FailCreates(1, "VMExtensionProvisioningError"))
		s.scale(4)
		s.For(3 * time.Minute)
		s.Spec.Template.BootstrapRevision = "2"
		vms := s.VMs()
		s.Converge()
		s.gone(vms...)
		s.equal("ready VMs", s.count(vmIsReady), 4)
	})
}

func TestSurgeIsCappedByWhatASetHolds(t *testing.T) {
	t.Parallel()
	for kind, most := range map[pool.Kind]int32{pool.KindUniform: 1000, pool.KindMachines: 200} {
		sceneKinds{kind}.absent(t, most-2, func(s scene) {
			s.Spec.Zones = nil
			s.Converge()
			s.rollUntil(1, vmIsNew)
			s.For(20 * time.Second)
			s.equal("VMs", len(s.VMs()), int(most))
			s.ok(s.Err)
			s.says(fmt.Sprint(s.Last.Waits), fmt.Sprint("holds at most ", most))
			s.reports(pool.Stalled, pool.False, pool.ReasonAsExpected)
		})
	}
}

func TestZonalRolloutWithASlotForEachZoneMakesNoExtraMachine(t *testing.T) {
	t.Parallel()
	for replicas, surge := range map[int]rollout.Amount{6: "3", 9: "4", 12: "3", 14: "6"} {
		t.Run(fmt.Sprint(replicas, "+", surge), func(t *testing.T) {
			onUniform.running(t, int32(replicas), func(s scene) {
				s.Spec.Rollout.MaxSurge, s.Spec.Template.Image = surge, newImage
				s.Converge()
				s.equal("VMs made", s.Made(), 2*replicas)
				zonesAreBalanced(s.Rig)
			})
		})
	}
}

func TestRolloutEndsWithAConditionIfAzureLeavesTheZonesUneven(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 6, func(s scene) {
		// Every new instance shows in the first zone.
		s.editVMs(func(vm *cloud.VM) {
			if vm.Image == newImage {
				vm.Zone = "1"
			}
		})
		s.Spec.Template.Image = newImage
		s.settle()
		s.Has(perImage{newImage: 6})
		s.reports(pool.Degraded, pool.True, pool.ReasonZonesUnbalanced, "after 3 tries", "from 0 to 6")
		s.within("VMs made to even out the zones", s.Made()-12, 3, 8)
		s.StaysQuiet(time.Hour)
	})
}
