package pool_test

import (
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func TestDeleteFindsTheUnlistedPredecessorOfAnEmptySet(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 2, func(s scene) {
		s.Spec.Rollout.AllowSuccessor = true
		s.withoutDrain(nil)
		s.Spec.Template.AdminUser = "operator"
		s.lagLists(time.Hour)
		s.Crash()
		s.For(15 * time.Minute)
		s.equal("sets", len(s.resources(cloud.TypeScaleSet)), 2)
		s.equal("VMs made", s.Made(), 2)
		runsOn.takesOver(s).deleteAll()
	})
}

func TestProtectedNodeKeepsItsSetUntilTheProtectionIsLifted(t *testing.T) {
	t.Parallel()
	eachController(t, func(t *testing.T, c controller) {
		sceneKinds{pool.KindUniform, pool.KindFlexible}.absent(t, 3, func(s scene) {
			s.Spec.Zones, s.Spec.FaultDomains, s.Spec.Rollout.AllowSuccessor = nil, 2, s.Spec.Kind == pool.KindUniform
			s.settle()
			vms, first := s.VMs(), s.Status.Resource
			s.Spec.Protect, s.Spec.FaultDomains = []string{vms[0].Name}, 3
			h := c.takesOver(s)
			h.finish(s.Pass)
			s.untouched(vms[0])
			s.gone(vms[1:]...)
			s.serves(3, 5)
			s.equal("VMs in the first set", s.count(func(vm fake.VM) bool { return vm.ScaleSetID.Equal(first) }), 1)

			s.Spec.Protect = nil
			h.finish(s.Pass)
			s.gone(vms[0])
			s.serves(3, 6)
			s.equal("sets", s.resources(cloud.TypeScaleSet), []cloud.ID{s.Status.Resource})
			s.equal("fault domains", s.set().FaultDomains, 3)
		})
	})
}

// The successor has the spec's second name, and a list from before it shows only the set that had the first.
func TestSuccessorIsFoundThoughAListShowsOnlyItsDeletedPredecessor(t *testing.T) {
	t.Parallel()
	for name, goOn := range map[string]func(s scene){
		"Delete":    func(s scene) { s.Delete() },
		"Reconcile": func(s scene) { s.For(30 * time.Minute); s.equal("sets", len(s.resources(cloud.TypeScaleSet)), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			onUniform.running(t, 3, func(s scene) {
				s.For(time.Hour)
				s.Spec.Rollout.AllowSuccessor, s.Spec.Template.Image = true, customImage
				s.Converge()
				s.Sim.Inject(fake.StaleLists(fake.Requests{}, time.Hour))
				s.Crash()
				goOn(s)
			})
		})
	}
}

func TestTwoSetsOnOneKindOfImageLeaveANameForTheOtherKind(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 1, func(s scene) {
		s.Spec.Rollout.AllowSuccessor, s.Spec.Template.Image = true, customImage
		s.useTenModels()
		for _, vm := range s.VMs() {
			s.Spec.Protect = append(s.Spec.Protect, vm.UID)
		}
		s.Spec.Template.CustomData = "one more"
		s.scale(11)
		s.Until("in two sets", func() bool { return len(s.VMs()) == 11 && len(s.resources(cloud.TypeScaleSet)) == 2 })
		s.Spec.Protect, s.Spec.Template.Image = nil, newImage
		s.Converge()
		s.Has(perImage{newImage: 11})
	})
}

func TestTheNodeOfADeletedInstanceLeadsToASetThatNoListShows(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 2, func(s scene) {
		s.lagLists(time.Hour)
		s.Converge()
		s.Spec.Remove = []string{s.VMs()[0].UID}
		s.Until("deleting", func() bool { return s.count(vmIsDeleting) == 1 })
		s.Sim.Advance(3 * time.Minute)
		s.Spec.Rollout.AllowSuccessor, s.Spec.Template.OSDisk.Type = true, "StandardSSD_LRS"
		s.Crash()
		s.endsWithReadyVMs(2)
		s.equal("sets", len(s.resources(cloud.TypeScaleSet)), 1)
	})
}

func TestTwoEmptySetsAwaitAListAsOneDoes(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 3, func(s scene) {
		s.Spec.Rollout.AllowSuccessor = true
		s.settle()
		s.lagLists(time.Hour)
		// Each spec makes a set of its own, for want of a Status.
		var first pool.Status
		for i, disk := range []string{"StandardSSD_LRS", "Standard_LRS"} {
			s.Crash()
			s.Spec.Template.OSDisk.Type = disk
			if s.For(time.Minute); i == 0 {
				first = s.Status
			}
		}
		s.Restart()
		s.Status = first
		s.For(10 * time.Minute)
		s.equal("sets", len(s.resources(cloud.TypeScaleSet)), 3)
		s.equal("VMs", len(s.VMs()), 3)
		s.Sim.ClearFaults()
		s.Converge()
		s.equal("sets at the end", len(s.resources(cloud.TypeScaleSet)), 1)
	})
}
