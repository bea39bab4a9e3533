package pool

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/rollout"
)

// member is a machine together with its Node.
type member struct {
	rollout.Member
	vm *inventory.Machine
	// node is nil until the machine has joined.
	node *cloud.Node
	// started is when the machine's time to become Ready began.
	started time.Time
	// since is when Ready last changed, as far as is known.
	since time.Time
	// neverReady says that the machine is known not to have served yet.
	neverReady bool
	// named says that Remove names the machine, whatever the planner is told.
	named bool
	// unfit is why a machine of the current revision would be outdated as soon as made.
	unfit string
}

// assess works out a member's health and how far its drain has come.
func (p *pass) assess(ctx context.Context, m *member) {
	vm, node := m.vm, m.node
	m.Name, m.Zone, m.Created, m.Deleting = cmp.Or(vm.Name, string(vm.ID)), vm.Zone, vm.Born(), vm.Deleting()
	m.Ready = node != nil && node.Ready && !poweredOff(vm.Power) && !m.inheritedDrain()
	if node != nil && node.FromVM {
		node, m.node = nil, nil
	}
	m.Running = m.Ready || node != nil || vm.Provisioning.Settled()
	m.Cordoned = node != nil && node.Cordoned

	if m.Ready && !vm.EverReady && !vm.Since.IsZero() {
		p.telemetry.joined(ctx, p.cfg.ref, p.now.Sub(cmp.Or(vm.Started, vm.FirstSeen)))
	}
	p.timeEvents(m)
	vm.Untouched = vm.Untouched || m.Ready && !m.Deleting && (node != nil || vm.Confirmed)
	if !vm.EverReady {
		seenFromBirth := vm.FirstSeen.Sub(m.started) < 2*p.cfg.readyTimeout
		if m.neverReady = seenFromBirth; node != nil && !node.Since.IsZero() {
			m.neverReady = node.Since.Sub(node.Created) < 2*clockSlack
		}
		// A list may show a machine that served and is long gone.
		unconfirmed := node == nil && !vm.Confirmed && !vm.Missing
		m.Joining = !m.Deleting && (p.now.Sub(m.started) < p.cfg.readyTimeout || m.neverReady && unconfirmed)
	}

	if marked := node != nil && !node.DrainStarted.IsZero() && !m.inheritedDrain(); !marked && vm.Drain.Done && !m.Deleting && (node != nil || p.mem.fromVM) {
		// Nothing keeps an unmarked machine out of service, so the planner must choose it anew.
		m.forgetDrain()
	}
	switch {
	case vm.DrainStarted.IsZero():
	case vm.Drain.Done || p.forced(m):
		m.Drain = rollout.Drained
	case p.now.Sub(vm.DrainStarted) >= p.cfg.drainTimeout && !p.mayForce(m):
		m.Drain = rollout.Blocked
	default:
		m.Drain = rollout.Draining
	}
}

// absent reports whether a member is missing and nothing says that it exists, not even a list.
// It keeps its slot, as one that is being deleted does, and is replaced within the surge.
func (m *member) absent() bool {
	return m.vm.Missing && !m.disputed() && (m.Drain != rollout.NotDraining || m.vm.Unlisted && (!m.vm.Fresh || !m.Joining))
}

// disputed reports whether a member is missing though it was last known to serve.
func (m *member) disputed() bool {
	return m.vm.Missing && m.Ready && !m.Deleting && m.Drain == rollout.NotDraining
}

// inheritedDrain reports whether the Node bears the mark of a drain that was its predecessor's.
func (m *member) inheritedDrain() bool {
	return m.node != nil && !m.node.DrainStarted.IsZero() && m.node.DrainStarted.Before(m.vm.Created.Add(-clockSlack)) &&
		m.node.Created.Before(m.vm.Created.Add(-clockSlack))
}

// mayForce reports whether a drain will be forced in time, which takes a Node that is cordoned.
func (p *pass) mayForce(m *member) bool {
	return p.cfg.Rollout.ForceAfterDrainTimeout && m.node != nil && !m.node.DrainStarted.IsZero()
}

// forced reports whether a drain has had its time. That takes attempts that went on lately: a
// pause or a dead controller evicts nothing.
func (p *pass) forced(m *member) bool {
	vm := m.vm
	return p.mayForce(m) && p.now.Sub(vm.DrainStarted) >= p.cfg.drainTimeout+2*clockSlack && p.now.Sub(vm.DrainStepped) <= drainGap &&
		vm.DrainStepped.Sub(vm.DrainResumed) >= min(p.cfg.drainTimeout/2, drainGap) && !p.clockWasSet(p.mem)
}

// drainGap is the longest that a drain under way goes without a step.
const drainGap = 3 * time.Minute

func poweredOff(power cloud.PowerState) bool {
	return power == cloud.PowerStopping || power == cloud.PowerStopped || power == cloud.PowerDeallocating || power == cloud.PowerDeallocated
}

// classify works out whether a member is wanted.
func (p *pass) classify(m *member, target rollout.Target, evidence rollout.Evidence) {
	if p.leaving() {
		return
	}
	evidence.Node = m.node
	m.Outdated = target.Outdated(evidence)
	if m.Outdated != "" && evidence.Revision == target.Revision && p.onTrial(m) {
		m.Outdated, m.unfit = "", m.Outdated
	}
	m.Deferred = slices.Contains(p.memo.Deferred, m.Name)
	m.Protected = m.vm.Protected
	if len(p.cfg.named) == 0 && len(p.cfg.protected) == 0 {
		return
	}
	for _, name := range m.aliases() {
		m.Protected = m.Protected || p.cfg.protected[name]
		m.Named = m.Named || p.cfg.named[name] && p.stillMeans(name, m)
	}
	m.named = m.Named
	// An unready machine that went with no stand-in would read as a lower count.
	if m.Named && !m.Ready && p.cfg.ExternalScaling && p.cfg.Kind != KindAKS {
		m.Named, m.Protected, m.Broken = false, false, "named for removal"
	}
}

func (m *member) public() Member {
	out := Member{
		Name: m.Name, ProviderID: m.vm.ProviderID, Zone: m.Zone, Size: m.vm.Size, Image: m.vm.Image,
		Outdated: m.Outdated, Created: m.Created,
	}
	if m.node != nil {
		out.Node = m.node.Name
	}
	switch {
	case m.vm.Deleting():
		out.Phase = PhaseDeleting
	case m.Drain != rollout.NotDraining:
		out.Phase = PhaseDraining
	case m.Ready:
		out.Phase = PhaseReady
	case m.vm.Provisioning == cloud.Failed:
		out.Phase = PhaseFailed
	case m.Joining:
		out.Phase = PhaseCreating
	default:
		out.Phase = PhaseUnready
	}
	return out
}

func providerIDs(members []Member) []string {
	ids := make([]string, len(members))
	for i, m := range members {
		ids[i] = m.ProviderID
	}
	slices.Sort(ids)
	return ids
}

// those returns the members that are not deleting and pass the test.
func (p *pass) those(test func(*member) bool) (found []*member) {
	for _, m := range p.members {
		if !m.vm.Deleting() && test(m) {
			found = append(found, m)
		}
	}
	return found
}

func (p *pass) count(test func(*member) bool) (n int) {
	for _, m := range p.members {
		if !m.vm.Deleting() && test(m) {
			n++
		}
	}
	return n
}

func always(*member) bool { return true }

// isDue reports whether a rollout is to replace the member.
func isDue(m *member) bool { return m.Outdated != "" && !m.Protected }

func namesOf(members []*member) []string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.Name
	}
	return names
}
