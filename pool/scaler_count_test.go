package pool_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

func TestAGapThatNoListShowsStillCountsOnceItsMachinesAreGivenUp(t *testing.T) {
	t.Parallel()
	eachSeed(t, 12, pooltest.Spec(pool.KindMachines, 8), fake.Switches{}, func(s scene, seed uint64) {
		s.handToScaler()
		s.Sim.Advance(2 * time.Hour)
		s.lagLists(time.Hour)
		s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable, s.Spec.Template.Image = "0", "2", newImage
		s.Until("a stand-in is made", func() bool { return s.Made() > 8 })
		s.Sim.Advance(time.Duration(seed) * 20 * time.Second)
		s.Restart()
		s.Converge()
		s.Has(perImage{newImage: 8})
	})
}

func TestUnseenMachinesDoNotRaiseTheRecordOfAScalersCount(t *testing.T) {
	t.Parallel()
	eachSeed(t, 4, pooltest.Spec(pool.KindUniform, 6), fake.Switches{}, func(s scene, _ uint64) {
		s.Spec.Rollout.MaxSurge, s.Spec.Rollout.AllowSuccessor = "1", true
		s.withoutDrain(nil)
		s.handToScaler()
		old := string(s.Status.Resource)
		s.Spec.Template.ComputerNamePrefix = "other"
		s.Until("two are made", func() bool { return s.Made() == 8 })
		s.Sim.Inject(fake.StaleLists(fake.Requests{Match: func(r fake.Request) bool {
			return strings.EqualFold(r.Path, old+"/virtualMachines")
		}}, 3*time.Hour))
		s.Crash()
		s.For(10 * time.Minute)
		s.Sim.ClearFaults()
		s.Converge()
		s.serves(6, 12)
	})
}

func TestAScalersFirstCountOutlastsAMachineThatShowsAsFailedBeforeItJoins(t *testing.T) {
	t.Parallel()
	eachSeed(t, 6, pooltest.Spec(pool.KindUniform, 5), fake.Switches{}, func(s scene, _ uint64) {
		s.Spec.ExternalScaling, s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable = true, "0", "2"
		s.Until("made", func() bool { return s.Made() == 5 })
		s.Until("all run", func() bool { return s.count(func(vm fake.VM) bool { return vm.Running }) == 5 })
		s.Crash()
		s.For(5 * time.Second)
		for _, vm := range s.where(func(vm fake.VM) bool { return !vm.Ready }) {
			s.Sim.Inject(fake.FailedButReady(vm.UID, 2*time.Minute))
		}
		s.Spec.Template.Image = newImage
		s.Crash()
		s.endsWithReadyVMs(5)
	})
}

func TestAScalersGrowthOutlastsTheDeleteOfNewMachinesFromABusySet(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 6, func(s scene) {
		s.handToScaler()
		s.Sim.Inject(fake.HangCreates(1))
		s.Spec.Rollout.Canary, s.Spec.Rollout.MaxSurge, s.Spec.Rollout.ReadyTimeout, s.Spec.Template.Image = 2, "100%", "6m", newImage
		s.For(8 * time.Minute)
		s.scalerAdds(2)
		s.For(time.Hour)
		s.equal("serving", s.count(vmServes), 8)
	})
}

func TestARestartInAnOutageDoesNotEmptyAScalersYoungPoolWithoutNodes(t *testing.T) {
	t.Parallel()
	for _, surge := range []rollout.Amount{"0", "1"} {
		onEveryKind.absent(t, 6, func(s scene) {
			well := true
			s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable, s.Spec.Rollout.ReadyTimeout = surge, "2", "6m"
			s.withoutDrain(func(context.Context, cloud.VM) bool { return well })
			s.handToScaler()
			well = false
			s.For(3 * time.Minute)
			s.Crash()
			s.For(30 * time.Minute)
			well = true
			s.Converge()
			s.equal("VMs", len(s.VMs()), 6)
		})
	}
}

func TestAScalersRemovalThatAListStillShowsIsNotMadeGoodAfterARestart(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 2, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		s.handToScaler()
		s.For(time.Hour)
		s.lagLists(20 * time.Minute)
		s.Count--
		s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[0].UID))
		s.For(10 * time.Minute)
		s.Spec.Remove = []string{s.VMs()[0].UID}
		s.Crash()
		s.For(40 * time.Minute)
		s.serves(1, 3)
	})
}

func TestAScalersOnlyVMIsReplacedThoughItsFirstStandInFails(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 1, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		s.handToScaler()
		s.Sim.Inject(fake.Unready(s.VMs()[0].UID, 0), fake.BadImage(oldImage))
		s.Until("a stand-in is made", func() bool { return s.Made() == 2 })
		s.Sim.Inject(fake.SlowDelete(30 * time.Minute))
		s.Spec.Template.Image = newImage
		s.Until("the first is going", func() bool { return s.count(func(vm fake.VM) bool { return vm.Deleting }) > 0 })
		s.For(25 * time.Minute)
		s.Sim.ClearFaults()
		s.endsWithReadyVMs(1)
	})
}

func TestASurgeMachineThatFailedUnseenDoesNotPassForTheScalers(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 2, fake.Switches{FailedInstancesUncounted: true}, func(s scene) {
		s.withoutDrain(nil)
		s.handToScaler()
		s.lagLists(2 * time.Minute)
		s.Sim.Inject(fake.FailCreates(1, "VMExtensionProvisioningError"))
		s.Spec.Template.Image = newImage
		s.For(time.Minute + 10*time.Second)
		s.Restart()
		s.Converge()
		s.equal("VMs", len(s.VMs()), 2)
	})
}

func TestAScaleInJustBeforeARolloutOfSingleVMsIsNotUndone(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		s.handToScaler()
		s.For(10 * time.Minute)
		s.lagLists(30 * time.Second)
		s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[2].UID))
		s.Count--
		s.Spec.Template.Image = newImage
		s.Converge()
		s.equal("VMs", len(s.VMs()), 2)
	})
}

func TestOurDeleteThatAReplyHidesAfterARestartIsNoScaleIn(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 4, func(s scene) {
		s.withoutDrain(nil)
		s.deleteFirst()
		s.handToScaler()
		s.rollUntil(1, vmIsDeleting)
		s.lagLists(30 * time.Second)
		hidden := s.Sim.Now().Add(5 * time.Second)
		s.editVMs(func(vm *cloud.VM) {
			if vm.Provisioning == cloud.Deleting && s.Sim.Now().Before(hidden) {
				vm.Provisioning = ""
			}
		})
		s.Converge()
		s.equal("VMs", len(s.VMs()), 4)
	})
}

func TestAFalse404OnAVMThatStillDrainsDoesNotLowerAScalersCount(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 6, func(s scene) {
		s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable = "1", "1"
		s.handToScaler()
		s.Sim.Inject(fake.StuckDrain(1), fake.FailRequests(fake.Requests{Match: fake.Request.IsWrite}, http.StatusServiceUnavailable, "ServiceUnavailable"))
		s.rollUntil(1, vmIsDraining)
		s.Sim.Inject(fake.MissingReads(readsOfVM(s.where(vmIsDraining)[0]), 2*time.Minute))
		for range 12 {
			s.For(10 * time.Second)
			s.equal("the count", s.Status.Counts.Desired, int32(6))
		}
	})
}
