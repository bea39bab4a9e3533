//go:build controlplane

package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/examples/capi/api/v1alpha1"
	"github.com/azpool/azpool/pool"
)

// loses has something done to one VM, and checks that just that one goes.
func (s *site) loses(vm fake.VM, replicas int, do func()) {
	s.t.Helper()
	want := slices.Sorted(slices.Values(append(s.deleted(), vm.UID)))
	s.expect(replicas, 1)
	do()
	s.until(vm.Name+" is deleted", func() bool { return slices.Contains(s.deleted(), vm.UID) })
	s.settle(replicas, oldVersion)
	equal(s.t, "deleted VMs", want, s.deleted())
}

// unlikely returns the newest VM, which a scale-down would take last.
func (s *site) unlikely() fake.VM {
	vms := s.sim.VMs()
	return vms[len(vms)-1]
}

func TestJustTheChosenMachineGoes(t *testing.T) {
	t.Parallel()
	for _, kind := range []pool.Kind{pool.KindUniform, pool.KindFlexible} {
		t.Run(string(kind), func(t *testing.T) {
			s := newSite(t, "chosen-"+strings.ToLower(string(kind)))
			p := s.bringUp(kind, 3, s.inOneZone)
			s.deploy(1, 1)
			busy := s.busyVM()
			s.loses(busy, 3, func() { s.remove(s.machineOf(busy)) })

			// As the autoscaler does it.
			chosen := s.unlikely()
			s.annotate(s.machineOf(chosen), clusterv1.DeleteMachineAnnotation, `"now"`)
			p.idle(10 * time.Minute)
			equal(t, "VMs in all, and deleted ones, after the annotation alone", []int{4, 1}, []int{len(s.sim.AllVMs()), len(s.deleted())})
			s.loses(chosen, 2, func() { s.scale(2) })
			equal(t, "VMs in all", 4, len(s.sim.AllVMs()))
		})
	}
}

func TestTheAnnotatedMachineGoesInMidRollout(t *testing.T) {
	const hook = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/test"
	s := newSite(t, "mid-rollout")
	p := s.bringUp(pool.KindUniform, 4, s.inOneZone)
	old := s.machines()
	for _, m := range old {
		s.annotate(&m, hook, `""`)
	}
	s.upgrade()
	s.until("two old Machines wait for the hook", func() bool {
		return count(s.machines(), func(m clusterv1.Machine) bool { return m.DeletionTimestamp != nil }) == 2
	})

	// Left to itself, the pool would shed an old one.
	chosen := s.unlikely()
	equal(t, "version of the chosen VM", newVersion, versionOf(chosen))
	s.annotate(s.machineOf(chosen), clusterv1.DeleteMachineAnnotation, `"now"`)
	s.scale(3)
	s.until("a VM is deleted", func() bool { return len(s.deleted()) > 0 })
	p.idle(10 * time.Minute)
	equal(t, "deleted VMs", []string{chosen.UID}, s.deleted())
	equal(t, "Machines that are being deleted, but for the chosen one", 2, count(s.machines(), func(m clusterv1.Machine) bool {
		return m.DeletionTimestamp != nil && m.Spec.ProviderID != chosen.ID.ProviderID()
	}))

	for _, m := range old {
		s.annotate(&m, hook, "null")
	}
	s.settle(3, newVersion)
	equal(t, "VMs in all", 8, len(s.sim.AllVMs()))
}

func TestAMachineGoesByAHealthCheckOrWithItsVM(t *testing.T) {
	s := newSite(t, "health")
	s.bringUp(pool.KindMachines, 2)
	s.apply(`
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata: {name: workers}
spec:
  clusterName: prod
  selector: {matchLabels: {cluster.x-k8s.io/pool-name: prod-workers}}
  checks: {nodeStartupTimeoutSeconds: 0, unhealthyNodeConditions: [{type: KernelDeadlock, status: "True", timeoutSeconds: 0}]}`)
	sick := s.unlikely()
	s.loses(sick, 2, func() { s.setNodeConditions(sick, corev1.ConditionTrue, "KernelDeadlock") })

	s.undrained = true
	lost := s.sim.VMs()[0]
	s.loses(lost, 2, func() { must(t, s.sim.Outsider().DeleteVM(lost.UID)) })
}

func TestDeletingAnAzpoolMachineDrainsItsNodeAllTheSame(t *testing.T) {
	s := newSite(t, "direct")
	s.bringUp(pool.KindUniform, 2)
	s.deploy(1, 1)
	busy := s.busyVM()
	s.loses(busy, 2, func() { s.remove(read(s, s.machineOf(busy).Spec.InfrastructureRef.Name, &v1alpha1.AzpoolMachine{})) })
	equal(t, "VMs that were checked as they went", 1, len(s.deleting))
}

func TestAFalse404CostsNoMachineThoughItsNodeIsUnready(t *testing.T) {
	s := newSite(t, "denied")
	p := s.bringUp(pool.KindMachines, 2)
	p.stop()
	unready := s.sim.VMs()[1]
	machine := s.machineOf(unready).UID
	s.setNodeConditions(unready, corev1.ConditionFalse, corev1.NodeReady)
	itsReads := fake.Requests{Match: func(r fake.Request) bool { return strings.EqualFold(r.Path, string(unready.ID)) }}
	s.sim.Inject(fake.StaleLists(fake.Requests{}, 1000*time.Hour), fake.MissingReads(itsReads, 1000*time.Hour))
	s.restartWithoutStatus(p)
	isDenied := func() bool {
		return slices.ContainsFunc(list(s, &v1alpha1.AzpoolMachineList{}).Items, func(am v1alpha1.AzpoolMachine) bool { return am.Annotations[deniedAnnotation] != "" })
	}
	s.until("a read has denied the VM", isDenied)
	s.setNodeConditions(unready, corev1.ConditionTrue, corev1.NodeReady)
	s.until("the Ready Node has ended the doubt", func() bool { return !isDenied() })
	s.sim.ClearFaults()
	s.settle(2, oldVersion)
	equal(t, "its Machine", machine, s.machineOf(unready).UID)
}
