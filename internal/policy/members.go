package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/extension"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/rollout"
)

// member is a machine with the verdict on it, which only verdicts.go writes.
type member struct {
	rollout.Member
	vm       *inventory.Machine
	group    *inventory.Group
	snapshot *inventory.Member
	// vouched is the snapshot's. neverReady says that the machine is known not to have served yet.
	vouched, neverReady bool
	// named says that remove names the machine, whatever the planner is told.
	named bool
	// forced says that it counts as drained only because its drain has had its time.
	forced bool
	// announced is the interruption that its Node gives notice of, and imminent says that this is about to begin.
	announced cloud.NoticeKind
	imminent  bool
	// ailing says that its Node reports a fault, which still has time to pass.
	ailing bool
	// endingSoon is why it is drained now, with or without a stand-in.
	endingSoon string
	// reprieved says that it was drained on a notice that has cleared, and that the floor needs it back.
	reprieved bool
	// spared says that it stays though it is outdated, and kept that it stays though it has failed.
	spared, kept bool
	// counted says that its failure has been learned from.
	counted bool
	// standby says that it is none of the members. givenUp says that its rebuild has failed for good.
	standby, givenUp bool
	// unfit is why a machine of the current revision would be outdated as soon as made.
	unfit string
	// extension is what an unfinished machine needs next.
	extension extension.Step
}

// filter returns the members that are not deleting and pass the test.
func (d *Decision) filter(test func(*member) bool) (found []*member) {
	for _, m := range d.members {
		if !m.Deleting && test(m) {
			found = append(found, m)
		}
	}
	return found
}

// count is the length of what filter would return.
func (d *Decision) count(test func(*member) bool) (n int) {
	for _, m := range d.members {
		if !m.Deleting && test(m) {
			n++
		}
	}
	return n
}

// named returns the machine with a name, or nil.
func (d *Decision) named(name string) *member {
	if d.byName == nil {
		d.byName = make(map[string]*member, len(d.machines))
		for _, m := range d.machines {
			d.byName[m.Name] = m
		}
	}
	return d.byName[name]
}

// isLive passes every member that filter and count look at.
func isLive(*member) bool        { return true }
func isAvailable(m *member) bool { return m.Available() }
func isMissing(m *member) bool   { return m.vm.Missing }

// isDue reports whether a rollout is to replace the member.
func isDue(m *member) bool { return m.Outdated != "" && !m.Protected && !m.spared }

// absent reports whether a member is missing and nothing says that it exists, not even a list.
// It keeps its slot, as one that is being deleted does, and is replaced within the surge.
func (m *member) absent() bool {
	// A list may be older than a machine that has served, and only a spot machine is expected to vanish.
	return m.seemsAbsent() && (m.Drain != rollout.NotDraining || m.vm.Refuted || !m.vm.EverReady || m.vm.Spot)
}

func (m *member) seemsAbsent() bool {
	disputed := m.Ready && !m.Deleting && m.Drain == rollout.NotDraining
	return m.vm.Missing && !disputed && (m.Drain != rollout.NotDraining || m.vm.Unlisted && (!m.vm.Fresh || !m.Joining))
}

// isUnknown reports whether a member cannot be read, and has no Node to speak for it.
func (m *member) isUnknown() bool { return m.vm.Missing && !m.vm.MayBeGone() }

// neverJoined also holds of a machine that has no Node, and is older than the Manager that would have seen one.
func (m *member) neverJoined() bool { return m.neverReady || m.vm.Node == nil && !m.vm.EverReady }

// hasFailed reports whether Azure says so, of the VM or of an extension that it needs.
func (m *member) hasFailed() bool {
	return m.vm.Provisioning == cloud.Failed || m.extension.Failure != nil
}

func (m *member) failure() string { return cmp.Or(m.Dead, m.Broken) }

// interruptedAt is when the event that a member's Node announces may begin.
func (m *member) interruptedAt() time.Time { return m.vm.NoticedAt.Add(m.vm.Node.Notice.Lead) }

// label is the name by which people know a member.
func (m *member) label() string {
	if node := m.vm.Node; node != nil && node.Name != "" && node.Name != m.Name {
		return fmt.Sprintf("%s (Node %s)", m.Name, node.Name)
	}
	return m.Name
}

func namesOf(members []*member) []string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.Name
	}
	return names
}

// Member is a machine as callers see it.
type Member struct {
	Name, ProviderID, Node, Zone, Size string
	Image                              cloud.Image
	Phase                              Phase
	Outdated                           string
	Created                            time.Time
	UID, Revision, ImageVersion        string
	Provisioning                       cloud.ProvisioningState
	Power                              cloud.PowerState
	// FailureCode is Azure's, and Failure the message of Azure or of the pool.
	FailureCode, Failure string
	Addresses            []cloud.Address
}

// Phase is where a machine is in its life.
type Phase string

// The phases.
const (
	PhaseCreating Phase = "Creating"
	PhaseUnready  Phase = "Unready"
	PhaseReady    Phase = "Ready"
	PhaseFailed   Phase = "Failed"
	PhaseDraining Phase = "Draining"
	PhaseDeleting Phase = "Deleting"
	PhaseStandby  Phase = "Standby"
)

// Describe returns one of the snapshot's machines as callers see it.
func (d *Decision) Describe(vm *inventory.Machine) Member {
	return d.public(d.named(cmp.Or(vm.Name, string(vm.ID))))
}

func (d *Decision) public(m *member) Member {
	out := Member{Name: m.Name, ProviderID: m.vm.ProviderID, Zone: m.Zone, Size: m.vm.Size, Image: m.vm.Image, Outdated: m.Outdated, Created: m.vm.Born()}
	vm := m.vm
	out.UID, out.Revision, out.ImageVersion, out.Provisioning, out.Power = vm.UID, m.snapshot.Revision.Revision, vm.ImageVersion, vm.Provisioning, vm.Power
	if vm.Node != nil {
		out.Node, out.Addresses = vm.Node.Name, slices.Clone(vm.Node.Addresses)
	}
	switch {
	case m.Deleting:
		out.Provisioning = cloud.Deleting
	case m.extension.Failure != nil:
		out.FailureCode, out.Failure = m.extension.Failure.Code, Clip(d.scrubbed(m.extension.Failure).Message)
	case vm.Provisioning == cloud.Failed && vm.FailureCode != "":
		out.FailureCode, out.Failure = vm.FailureCode, Clip(d.scrubbed(&cloud.Error{Code: vm.FailureCode, Message: vm.FailureMessage}).Message)
	case !m.Ready:
		out.Failure = m.failure()
	// A Ready Node is why the VM has not been read since.
	case vm.Provisioning == cloud.Creating || vm.Provisioning == cloud.Succeeded:
		out.Provisioning, out.Power = cloud.Succeeded, cloud.PowerRunning
	}
	switch {
	case m.standby:
		out.Phase = PhaseStandby
	case m.Deleting:
		out.Phase = PhaseDeleting
	case m.Drain != rollout.NotDraining:
		out.Phase = PhaseDraining
	case m.Ready:
		out.Phase = PhaseReady
	case m.hasFailed():
		out.Phase = PhaseFailed
	case m.Joining:
		out.Phase = PhaseCreating
	default:
		out.Phase = PhaseUnready
	}
	return out
}
