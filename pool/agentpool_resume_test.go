package pool_test

import (
	"testing"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
)

func (s scene) untilTheAgentPoolFails() {
	s.T.Helper()
	s.Until("failed", func() bool { return aksPool(s.Rig).Provisioning == cloud.Failed })
}

// AKS gives up at the first stand-in that fails, and leaves the slower one to fail in its own time.
// That one fills the count, so no scale-up is due that would resume the operation.
func TestNamedRemovalResumesAnAgentPoolWhoseStandInFailed(t *testing.T) {
	t.Parallel()
	s := scene{aksRunning(t, 6)}
	named, spared := s.VMs()[0], s.VMs()[1]
	s.Sim.Inject(fake.FailCreates(1, "AllocationFailed"), fake.FailCreates(1, "OSProvisioningTimedOut"))
	s.Spec.Remove = []string{named.UID, spared.UID}
	s.untilTheAgentPoolFails()
	s.idleUntil(1, func(vm fake.VM) bool { return vmFailedToStart(vm) && !vm.Deleting })

	s.Spec.Remove = []string{named.UID}
	s.endsWithReadyVMs(6)
	s.gone(named)
}

// Deleting the machine that held an upgrade up leaves the agent pool Succeeded, with old nodes.
// Its count is right too, so no other write is due that would resume the upgrade.
func TestFailedUpgradeIsFinishedAfterANamedRemovalSucceeds(t *testing.T) {
	t.Parallel()
	s := scene{aksRig(t, 3, fake.Switches{DeleteMachinesKeepsCount: true})}
	s.Converge()
	old := s.VMs()
	s.Sim.Inject(fake.StuckDrainOf(old[0].UID))
	s.Spec.AKS.KubernetesVersion = "1.33"
	s.untilTheAgentPoolFails()
	s.untouched(old[1:]...)

	s.Sim.ClearFaults()
	s.Spec.Remove = []string{old[0].UID}
	s.endsWithReadyVMs(3)
	s.gone(old[0])
	alike(s.Rig, "reimages", 2, reimages(s.Rig))
}

func TestFailedImageUpgradeIsFinishedAfterANamedRemovalSucceeds(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"VirtualMachineScaleSets", "VirtualMachines"} {
		t.Run(kind, func(t *testing.T) {
			s := scene{aksRig(t, 3, fake.Switches{})}
			s.Spec.AKS.Type = kind
			s.Converge()
			old := s.VMs()
			s.Sim.Inject(fake.SizeFull(oldSize))
			s.Spec.AKS.NodeImageUpgrade = "now"
			s.untilTheAgentPoolFails()
			s.Until("resumed", func() bool { return aksPool(s.Rig).Provisioning != cloud.Failed })
			s.untilTheAgentPoolFails()
			s.untouched(old[1:]...)

			s.Sim.ClearFaults()
			s.Spec.Remove = []string{old[0].UID}
			s.scale(2)
			s.endsWithReadyVMs(2)
			alike(s.Rig, "reimages", 2, reimages(s.Rig))
		})
	}
}
