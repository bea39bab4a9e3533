package pool_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func TestOtherWritersAdditionsSurviveARollout(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 3, func(s scene) {
		s.overARM()
		other, id := s.Sim.Outsider(), s.Status.Resource
		backendPool := s.id("Microsoft.Network/loadBalancers/backendAddressPools", "kubernetes", "kubernetes")
		identity := s.id("Microsoft.ManagedIdentity/userAssignedIdentities", "monitor")
		s.ok(errors.Join(other.AddTag(id, "cost-centre", "42"), other.AddExtension(id, "monitor"), other.AddBackendPool(id, backendPool), other.AddIdentity(id, identity)))
		s.settle()
		s.StaysQuiet(time.Hour)
		s.equal("VMs made", s.Made(), 3)

		s.Spec.Template.Image = newImage
		s.Converge()
		s.equal("the tag", s.set().Tags["cost-centre"], "42")
		s.equal("VMs with the backend pool and the identity", s.count(func(vm fake.VM) bool {
			return slices.ContainsFunc(vm.Template.BackendPoolIDs, backendPool.Equal) && slices.ContainsFunc(vm.Template.Identity.UserAssignedIDs, identity.Equal)
		}), 3)
	})
}

func TestOurOwnBackendPoolCanBeRemoved(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 2, func(s scene) {
		s.Spec.ResourceGroup = "capi"
		api, ingress := s.id("Microsoft.Network/loadBalancers/backendAddressPools", "api", "nodes"), s.id("Microsoft.Network/loadBalancers/backendAddressPools", "ingress", "nodes")
		s.Spec.Template.BackendPoolIDs = []cloud.ID{api, ingress}
		s.settle()
		s.Spec.Template.BackendPoolIDs = []cloud.ID{api}
		s.Converge()
		for _, vm := range s.VMs() {
			s.equal("backend pools", vm.Template.BackendPoolIDs, []cloud.ID{api})
		}
	})
}

func TestPolicyAndLetterCaseCauseNoChurn(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 4, func(s scene) {
		s.overARM()
		s.Sim.Inject(fake.PolicyTags(), fake.UpperCase())
		s.settle()
		s.Spec.Template.Image = newImage
		s.settle()
		s.Crash()
		s.Converge()
		s.StaysQuiet(2 * time.Hour)
		s.Has(perImage{newImage: 4})
		s.equal("changes", s.Plan().Changes, []pool.Change(nil))
		s.Delete()
	})
}

func TestTagsChangeInPlace(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 3, func(s scene) {
		s.Options.Tags = cloud.Tags{"cluster": "prod", "team": "platform"}
		s.Restart()
		s.Spec.Template.Tags = cloud.Tags{"team": "web", "stage": "beta"}
		s.settle()
		tagged := s.VMs()[0].ID
		read := func() cloud.Tags {
			vm, err := s.Sim.GetVM(s.T.Context(), tagged)
			s.ok(err)
			return vm.Tags
		}
		if s.Spec.Kind == pool.KindUniform {
			tagged, read = s.Status.Resource, func() cloud.Tags { return s.set().Tags }
		}
		visible := func() cloud.Tags {
			return read().Without(func(key string) bool { return strings.HasPrefix(key, cloud.TagPrefix) })
		}
		s.equal("tags", visible(), cloud.Tags{"cluster": "prod", "team": "web", "stage": "beta"})

		s.ok(s.Sim.Outsider().AddTag(tagged, "audit", "due"))
		s.Spec.Template.Tags = nil
		s.Converge()
		s.equal("tags", visible(), cloud.Tags{"cluster": "prod", "team": "platform", "audit": "due"})
		s.equal("VMs made", s.Made(), 3)
	})
}

func TestAttachedDiskSurvivesAFailedMachinesDelete(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 1, func(s scene) {
		s.Spec.Template.DataDisks = []cloud.DataDisk{{LUN: 0, SizeGB: 32}}
		s.settle()
		vm, volume := s.VMs()[0], s.id(cloud.TypeDisk, "pvc-1")
		s.ok(s.Sim.Outsider().AttachDisk(vm.Name, volume))
		updates := fake.Requests{Match: func(r fake.Request) bool { return r.Method == http.MethodPut || r.Method == http.MethodPatch }}
		s.Sim.Inject(fake.ExtensionFails(vm.Name), fake.FailRequests(updates, http.StatusConflict, "OperationNotAllowed"))
		s.Delete()
		s.equal("what is left", s.Sim.Resources(), []cloud.ID{volume})
	})
}

func TestPoolsWithSimilarNamesLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 2, func(s scene) {
		longer, stranger := s.neighbour("workers2"), s.neighbour("workers")
		stranger.Spec.Owner = "another-cluster"
		longer.Converge()
		stranger.Converge()
		s.Spec.Template.Image = newImage
		s.Converge()
		s.Delete()
		s.untouched(slices.Concat(longer.VMs(), stranger.VMs())...)
		s.equal("VMs", len(s.Sim.VMs()), 4)
	})
}

func TestSomeoneElsesCordonOutlastsOurRelease(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		vm := s.VMs()[2]
		s.ok(s.Sim.Outsider().Cordon(vm.Name, true))
		s.Sim.Inject(fake.StuckDrainOf(vm.Name))
		s.rollUntil(1, func(other fake.VM) bool { return other.UID == vm.UID && other.Draining })
		s.Spec.Protect = []string{vm.Name}
		s.Converge()
		s.nodesAreClean()
		s.equal("still cordoned", slices.ContainsFunc(s.Sim.Nodes().All(), func(n cloud.Node) bool { return n.VM.Equal(vm.ID) && n.Cordoned }), true)
	})
}

func TestMachineIsKeptWhileItsDeleteWouldTakeSomeoneElsesDisk(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 2, func(s scene) {
		vm, volume, deletedWithVM := s.VMs()[0], s.id(cloud.TypeDisk, "pvc-1"), true
		s.ok(s.Sim.Outsider().AttachDisk(vm.Name, volume))
		s.editVMs(func(vm *cloud.VM) {
			vm.DataDisks = slices.Clone(vm.DataDisks)
			for i := range vm.DataDisks {
				vm.DataDisks[i].DeletedWithVM = deletedWithVM
			}
		})
		s.Spec.Template.Image = newImage
		s.says(s.Stall(pool.ReasonDrainBlocked), vm.Name, "pvc-1")
		s.For(time.Hour)
		s.staysStalled(pool.ReasonDrainBlocked, retryingRequests)
		s.Has(perImage{oldImage: 1, newImage: 2})

		deletedWithVM = false
		s.Converge()
		s.gone(vm)
	})
}
