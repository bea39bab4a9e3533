package pool_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

// A pool without Nodes learns of its machines' health from Azure alone.

func TestNoDrainReplacesAnEvictedVMThoughListsOmitItsPower(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 2, fake.Switches{StatusListOmitsPower: true}, func(s scene) {
		s.Spec.Template.Spot = &cloud.Spot{EvictionPolicy: cloud.EvictDeallocate}
		s.withoutDrain(nil)
		vm := s.VMs()[0]
		s.Sim.Inject(fake.EvictVM(vm.UID))
		s.For(15 * time.Minute)
		s.gone(vm)
		s.equal("running VMs", s.count(func(vm fake.VM) bool { return vm.Running }), 2)
	})
}

// The first new machine only makes up for the sick one, so no healthy one may go for it.
func TestNoDrainSeesALossOfHealthBeforeItDeletes(t *testing.T) {
	t.Parallel()
	onEveryKind.switched(t, 4, fake.Switches{StatusListOmitsPower: true}, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		s.withoutDrain(nil)
		old := s.VMs()
		s.rollUntil(1, vmIsNew)
		s.Sim.Inject(fake.Unready(old[3].UID, 0))
		s.Until("deleting", func() bool { return s.count(func(vm fake.VM) bool { return vm.Deleting }) > 0 })
		s.untouched(old[:3]...)
		s.Converge()
		s.Has(perImage{newImage: 4})
	})
}

// One of two machines may be away. A list from before its delete shows it serving again.
func TestNoDrainDoesNotCountADeletingVMThatALaggingListBringsBack(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			onSingleVMs.absent(t, 2, func(s scene) {
				s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable = "0", "1"
				s.withoutDrain(nil)
				s.For(10 * time.Minute)
				first, second := s.VMs()[0], s.VMs()[1]
				s.Sim.Inject(fake.SlowDelete(3 * time.Minute))
				s.Spec.Remove = []string{first.UID}
				s.Until("deleting", func() bool { return s.latest(first).Deleting })
				if restart {
					s.Restart()
					s.Pass()
				}

				s.Sim.Advance(time.Second)
				s.Sim.Inject(fake.StaleLists(fake.Reads(), 5*time.Minute))
				s.Spec.Remove = []string{second.UID}
				s.Until("the first is gone", func() bool { return s.latest(first).Gone })
				s.untouched(second)
				s.Converge()
				s.gone(second)
			})
		})
	}
}

// The status of VMs outside a set takes two lists from one bucket. If the second had to wait for
// tokens that the first has just spent, every attempt would spend them again for nothing.
func TestNoDrainReadsItsVMsThoughTheListBucketIsNearlyEmpty(t *testing.T) {
	t.Parallel()
	s := scene{pooltest.New(t, pooltest.Spec(pool.KindMachines, 20), &fake.Options{PageSize: 1})}
	s.withoutDrain(nil)
	// Another client lists faster than the bucket refills, and then stops.
	for range 60 {
		for err := error(nil); err == nil; {
			_, err = s.Sim.ListVMs(t.Context(), cloud.VMQuery{Group: s.Spec.ResourceGroup})
		}
		s.Sim.Advance(time.Second)
	}
	s.Sim.Advance(15 * time.Second)

	s.overARM()
	s.scale(21)
	s.For(5 * time.Minute)
	s.equal("ready VMs", s.count(vmIsReady), 21)
}

func TestFailedMachineWhoseReadsOmitItsPowerIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 1, func(s scene) {
		s.Nodes, s.NoDrain = pool.NoDrain(nil), true
		s.mayOmit()
		s.Until("made", func() bool { return s.Made() == 1 })
		vm := s.VMs()[0]
		s.omit(omissions["power state"], replicating)
		s.Sim.Advance(2 * time.Minute)
		s.Sim.Inject(fake.FailedButReady(vm.UID, 5*time.Minute))
		s.For(10 * time.Minute)
		s.untouched(vm)
	})
}

// A deadline makes the batches of reads small, which must not make old reads last.
func TestNoDrainUnderADeadlineSeesALossOfHealthBeforeItDeletes(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 18, fake.Switches{StatusListOmitsPower: true}, func(s scene) {
		s.Spec.Rollout.MaxSurge = "1"
		s.withoutDrain(nil)
		old := s.VMs()
		s.Spec.Template.Image = newImage
		s.underDeadline(s.Manager.Reconcile, func() bool { return s.Made() == 21 })
		s.Sim.Inject(fake.Unready(old[17].UID, 0))
		s.underDeadline(s.Manager.Reconcile, func() bool { return s.Made() == 22 })
		s.untouched(old[2:17]...)
	})
}

func TestReplyWithoutAStateDoesNotBringADeletedVMBack(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 4, func(s scene) {
		s.editVMs(func(vm *cloud.VM) {
			if vm.Provisioning == cloud.Deleting {
				vm.Provisioning = ""
			}
		})
		s.withoutDrain(nil)
		s.Sim.Inject(fake.SlowDelete(10 * time.Minute))
		s.scale(3)
		s.For(8 * time.Minute)
		s.equal("ready and deleting", []int32{s.Status.Counts.Ready, s.Status.Counts.Deleting}, []int32{3, 1})
	})
}

func TestNoDrainRollsUnderADeadline(t *testing.T) {
	t.Parallel()
	for _, n := range []int32{12, 30} {
		onEveryKind.absent(t, n, func(s scene) {
			s.withoutDrain(nil)
			s.Spec.Template.Image = newImage
			s.underDeadline(s.Manager.Reconcile, func() bool { return s.Last.Done })
		})
	}
}
