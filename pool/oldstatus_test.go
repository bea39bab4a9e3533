package pool_test

import (
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func TestStatusOfAnOldHaltHaltsNothing(t *testing.T) {
	t.Parallel()
	for name, rollOut := range map[string]func(s scene){
		"after the rollout": func(s scene) { s.upgrade(); s.settle() },
		"in the rollout":    func(s scene) { s.rollUntil(2, vmIsNewAndReady) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, c := range []controller{runsOn, keepsNothing} {
				t.Run(string(c), func(t *testing.T) {
					onEveryKind.running(t, 4, func(s scene) {
						s.keepPrevious()
						s.haltOnBadCanary(pool.ReasonRolledBack)
						backup := s.Status
						s.Sim.ClearFaults()
						s.Spec.Template.Image = oldImage
						s.settle()
						rollOut(s)

						healthy := s.where(vmIsNew)
						s.Status = backup
						c.takesOver(s).reconcileFor(10 * time.Minute)
						s.untouched(healthy...)
						s.Has(perImage{newImage: 4})
					})
				})
			}
		})
	}
}

func TestNoEarlierStatusDisturbsAPoolAtRest(t *testing.T) {
	t.Parallel()
	onEveryAndAKS.absent(t, 3, func(s scene) {
		var backups []pool.Status
		backUp := func() bool {
			if len(s.Last.Actions) > 0 || s.Last.Done {
				backups = append(backups, s.Status)
			}
			return s.Last.Done
		}
		s.Until("made", backUp)
		if s.Spec.AKS == nil {
			s.keepPrevious()
			s.Sim.Inject(fake.BadImage(newImage))
			s.Spec.Rollout.Canary = 1
			s.upgrade()
			s.Until("rolled back", func() bool { backUp(); return s.Status.Condition(pool.Stalled).Reason == pool.ReasonRolledBack })
			s.Sim.ClearFaults()
			s.Spec.Template.Image = oldImage
			s.Until("back", backUp)
		}
		s.upgrade()
		s.Until("rolled out", backUp)
		s.For(time.Hour)

		vms, made := s.VMs(), s.Made()
		for _, c := range []controller{runsOn, restarts} {
			for _, s.Status = range backups {
				c.takesOver(s).reconcileFor(5 * time.Minute)
			}
		}
		s.untouched(vms...)
		s.serves(3, made)
	})
}

func TestNameInRemoveDoesNotPassToAMachineThatReusesIt(t *testing.T) {
	t.Parallel()
	for form, name := range map[string]func(fake.VM) string{
		"VM name":     func(vm fake.VM) string { return vm.Name },
		"Node name":   func(vm fake.VM) string { return vm.NodeName },
		"provider ID": func(vm fake.VM) string { return vm.ID.ProviderID() },
	} {
		for fate, forget := range map[string]func(s scene, early pool.Status){
			"lost":                 func(s scene, _ pool.Status) { s.Crash() },
			"from before the name": func(s scene, early pool.Status) { s.Restart(); s.Status = early },
			"lost as lists lag":    func(s scene, _ pool.Status) { s.Crash(); s.lagLists(5 * time.Minute) },
		} {
			t.Run(form+"/Status "+fate, func(t *testing.T) {
				sceneKinds{pool.KindUniform, pool.KindAKS}.switched(t, 3, fake.Switches{InstanceIDsReused: true}, func(s scene) {
					s.settle()
					early := s.Status
					s.removeAndGrowBack(name)
					vms := s.VMs()
					s.equal("the new machine's name", name(vms[2]), s.Spec.Remove[0])
					forget(s, early)
					s.For(30 * time.Minute)
					s.untouched(vms...)
					s.serves(3, 4)
				})
			})
		}
	}
}

func TestNameThatMatchedNobodyTakesNoLaterMachine(t *testing.T) {
	t.Parallel()
	eachController(t, func(t *testing.T, c controller) {
		onEveryAndAKS.switched(t, 3, fake.Switches{InstanceIDsReused: true}, func(s scene) {
			s.settle()
			before := s.VMs()
			s.scale(2)
			s.settle()
			for _, vm := range before {
				if s.latest(vm).Gone {
					s.Spec.Remove = []string{vm.Name}
				}
			}
			s.settle()
			s.scale(3)
			s.settle()
			c.takesOver(s).reconcileFor(20 * time.Minute)
			s.serves(3, 4)
		})
	})
}

func TestStatusOfAnOldHaltHaltsNothingInAnOutage(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 4, func(s scene) {
		s.keepPrevious()
		s.haltOnBadCanary(pool.ReasonRolledBack)
		backup := s.Status
		s.Sim.ClearFaults()
		s.Spec.Template.Image = oldImage
		s.settle()
		s.upgrade()
		s.settle()

		s.Sim.Inject(fake.Outage(2 * time.Minute))
		s.Sim.Advance(time.Minute)
		s.Restart()
		s.Status = backup
		s.For(time.Hour)
		s.Has(perImage{newImage: 4})
	})
}

func TestStatusOfAnOldRolloutEvensOutNoZones(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 6, func(s scene) {
		s.rollUntil(1, vmIsNewAndReady)
		backup := s.Status
		s.settle()
		for _, vm := range s.where(func(vm fake.VM) bool { return vm.Zone == "1" }) {
			s.Spec.Remove = append(s.Spec.Remove, vm.UID)
		}
		s.scale(4)
		s.settle()
		s.For(time.Hour)

		vms := s.VMs()
		s.Restart()
		s.Status = backup
		s.For(time.Hour)
		s.untouched(vms...)
	})
}

func TestAnOldStatusDoesNotBringBackTheWaitForAnAvailabilitySet(t *testing.T) {
	t.Parallel()
	onMachines.absent(t, 2, func(s scene) {
		s.Spec.Zones = nil
		s.dieAfterMaking(cloud.TypeNIC)
		s.dieAfterMaking(cloud.TypeAvailabilitySet)
		id := s.resources(cloud.TypeAvailabilitySet)[0]
		s.ok(s.Sim.Outsider().AddTag(id, "policy", "audited"))
		s.Sim.Inject(fake.MissingReads(readsOf(cloud.TypeAvailabilitySet), time.Minute))
		s.lagLists(20 * time.Minute)
		s.endsWithReadyVMs(2)
	})
}
