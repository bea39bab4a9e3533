package pool_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

// inEveryWorldOfDisks plays a scenario under each reading of what Azure does with a VM's disks.
func inEveryWorldOfDisks(t *testing.T, play func(s scene)) {
	for _, untagged := range []bool{false, true} {
		for cascade, switches := range map[string]fake.Switches{"prompt": {}, "late": {CascadeLags: true}, "skipped": {CascadeSkipped: true}} {
			switches.DisksUntagged = untagged
			t.Run(fmt.Sprintf("untagged=%t/%s", untagged, cascade), func(t *testing.T) { onSingleVMs.switched(t, 3, switches, play) })
		}
	}
}

// releaseAndKeepDisks hands the pool to an owner who deletes its VMs and NICs, and returns the disks.
func (s scene) releaseAndKeepDisks() []cloud.ID {
	s.Repeat(s.ReleasePass, "released", func() bool { return s.Last.Done })
	s.Sim.ClearFaults()
	for _, vm := range s.Sim.VMs() {
		s.ok(s.Sim.Outsider().DeleteVM(vm.Name))
	}
	s.Sim.Advance(10 * time.Minute)
	s.Sim.Outsider().Do(func() {
		for _, nic := range s.resources(cloud.TypeNIC) {
			_, err := s.Sim.DeletePart(s.T.Context(), nic)
			s.ok(err)
		}
	})
	s.Sim.Advance(time.Minute)
	s.Crash()
	return s.resources(cloud.TypeDisk)
}

func TestDeleteLeavesAndNamesTheDisksOfAReleasedPool(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 2, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.settle()
		disks := s.releaseAndKeepDisks()
		s.Delete()
		s.equal("disks", s.resources(cloud.TypeDisk), disks)
		s.reports(pool.Degraded, pool.True, pool.ReasonNotOurs, disks[0].Name(), disks[1].Name())
	})
}

func TestNewPoolOfAReleasedOnesNameLeavesItsDisks(t *testing.T) {
	t.Parallel()
	sceneKinds{pool.KindMachines}.switched(t, 2, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.settle()
		disks := s.releaseAndKeepDisks()
		s.settle()
		s.Delete()
		s.equal("disks", s.resources(cloud.TypeDisk), disks)
	})
}

func TestReleaseReachesDisksThatAListLacks(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 2, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.settle()
		s.Backend = listsNoDisks{s.Sim}
		s.Restart()
		disks := s.releaseAndKeepDisks()
		s.Backend = s.Sim
		s.Restart()
		s.Delete()
		s.equal("disks", s.resources(cloud.TypeDisk), disks)
	})
}

func TestDisksOfAnImageDoNotLeak(t *testing.T) {
	t.Parallel()
	inEveryWorldOfDisks(t, func(s scene) {
		if s.Spec.Kind == pool.KindFlexible {
			s.overARM()
		}
		s.Sim.Inject(fake.ImageWithDisks(oldImage, 0, 1), fake.FailCreates(1, "OSProvisioningTimedOut"))
		s.settle()
		s.Spec.Template.Image = newImage
		s.settle()
		s.equal("disks after the rollout", len(s.resources(cloud.TypeDisk)), 3)
		s.Delete()
	})
}

func TestDisksOfMachinesThatVanishDoNotLeak(t *testing.T) {
	t.Parallel()
	inEveryWorldOfDisks(t, func(s scene) {
		s.Spec.Template.Spot = &cloud.Spot{EvictionPolicy: cloud.EvictDelete}
		s.Sim.Inject(fake.ImageWithDisks(oldImage))
		s.Until("running", func() bool { return s.count(func(vm fake.VM) bool { return vm.Running }) > 0 })
		s.Sim.Inject(fake.Evict(1))
		s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[0].Name))
		s.Sim.Advance(10 * time.Minute)
		s.Crash()
		s.settle()
		s.Delete()
	})
}

func TestUntaggedDisksOfAPoolThatNeverClaimedThemDoNotLeak(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 3, fake.Switches{CascadeSkipped: true, DisksUntagged: true}, func(s scene) {
		s.Spec.Template.DataDisks = []cloud.DataDisk{{SizeGB: 8}}
		s.Sim.Inject(fake.FailRequests(fake.Requests{Match: func(r fake.Request) bool { return r.Method == http.MethodPatch }}, http.StatusForbidden, "AuthorizationFailed"))
		s.settle()
		s.Sim.ClearFaults()
		s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[0].Name))
		s.Sim.Advance(time.Hour)
		s.Crash()
		s.Delete()
	})
}

func TestDataDiskThatSomeoneSetToDetachOutlivesThePool(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 1, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.Spec.Template.DataDisks = []cloud.DataDisk{{SizeGB: 8}}
		detached := false
		s.editVMs(func(vm *cloud.VM) {
			for i := range vm.DataDisks {
				vm.DataDisks[i].DeletedWithVM = !detached
			}
		})
		s.settle()
		disk := s.id(cloud.TypeDisk, cloud.DataDiskName(s.VMs()[0].Name, 0))
		detached = true
		s.Repeat(s.DeletePass, "deleted", func() bool { return s.Last.Done })
		s.equal("what is left", s.Sim.Resources(), []cloud.ID{disk})
	})
}

func TestDisksThatInheritTheirTagsCostNoRequestOfTheirOwn(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 6, func(s scene) {
		s.Spec.Template.DataDisks = []cloud.DataDisk{{SizeGB: 8}}
		requests := s.requestsIn(func() {
			s.settle()
			s.Spec.Template.Image = newImage
			s.settle()
		})
		s.equal("requests", len(slices.DeleteFunc(requests, func(e fake.Event) bool { return !strings.Contains(e.Path, "/disks/") })), 0)
	})
}

// listsNoDisks is a backend whose list of disks trails the whole life of a pool.
type listsNoDisks struct{ *fake.Cloud }

func (l listsNoDisks) ListParts(ctx context.Context, group string, kind cloud.ResourceType) ([]cloud.Part, error) {
	if kind == cloud.TypeDisk {
		return nil, nil
	}
	return l.Cloud.ListParts(ctx, group, kind)
}

func TestDiskSetToDetachOutlivesAVMThatItsOwnerDeletes(t *testing.T) {
	t.Parallel()
	for _, untagged := range []bool{false, true} {
		t.Run(fmt.Sprint("untagged=", untagged), func(t *testing.T) {
			onSingleVMs.switched(t, 2, fake.Switches{CascadeSkipped: true, DisksUntagged: untagged}, func(s scene) {
				s.Spec.Template.DataDisks = []cloud.DataDisk{{SizeGB: 8}}
				detached := false
				s.editVMs(func(vm *cloud.VM) {
					for i := range vm.DataDisks {
						vm.DataDisks[i].DeletedWithVM = !detached
					}
				})
				s.settle()
				s.For(time.Hour)
				vm := s.VMs()[0]
				detached = true
				s.For(time.Hour)
				s.ok(s.Sim.Outsider().DeleteVM(vm.Name))
				s.For(time.Hour)
				_, err := s.Sim.GetPart(s.T.Context(), s.id(cloud.TypeDisk, cloud.DataDiskName(vm.Name, 0)))
				s.ok(err)
			})
		})
	}
}

func TestDiskOfAMachineThatIsLostBeforeItsClaimIsSwept(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 1, fake.Switches{DisksUntagged: true, CascadeSkipped: true}, func(s scene) {
		// The NIC is then too old to vouch for the disk.
		s.Sim.Inject(fake.FailRequests(fake.Requests{Match: func(r fake.Request) bool { return r.IsWrite() && cloud.ID(r.Path).Is(cloud.TypeVM) }},
			http.StatusTooManyRequests, "OperationNotAllowed"))
		s.For(10 * time.Minute)
		s.Sim.ClearFaults()
		s.Sim.Inject(fake.FailRequests(readsOf(cloud.TypeDisk), http.StatusInternalServerError, "InternalServerError"))
		s.Until("Ready", func() bool { return s.count(vmIsReady) == 1 })
		s.scale(0)
		s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[0].UID))
		s.Sim.Advance(3 * time.Minute)
		s.Sim.ClearFaults()
		runsOn.takesOver(s).deleteAll()
	})
}
