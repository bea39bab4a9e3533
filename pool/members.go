package pool

import (
	"cmp"
	"context"
	"slices"
	"strings"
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
	// unfit is why a machine of the current revision would be outdated as soon as made.
	unfit string
}

// stray is a Node that belongs to no member.
type stray struct {
	cloud.Node
	// gone says that the Node's VM is known not to exist.
	gone bool
}

// clockSlack is how far the clocks of Azure, the Nodes and this process may differ.
const clockSlack = 5 * time.Second

// meet joins the roster with the Nodes.
func (p *pass) meet(ctx context.Context, r reader) bool {
	p.noteDepartures()
	machines := p.mem.roster.All()
	vms := p.mem.scratch[:0]
	for _, m := range machines {
		vms = append(vms, m.VM)
	}
	vms = append(vms, p.mem.departed...)
	p.mem.scratch = vms
	nodes, err := p.nodes.Observe(ctx, p.cfg.ref, vms)
	if err != nil {
		p.observed = false
		p.wait(ReasonNodesUnreachable, "cannot see the Nodes: %v", err)
		p.soon(10 * time.Second)
		return false
	}

	p.strays, p.byName = nil, nil
	departed, hasNode := make(map[string]string, len(p.mem.departed)), map[string]bool{}
	for _, vm := range p.mem.departed {
		departed[vm.ID.Key()] = vm.UID
	}
	joined := make(map[*inventory.Machine]*cloud.Node, len(nodes))
	for i := range nodes {
		node := &nodes[i]
		p.mem.fromVM = node.FromVM
		switch m := p.mem.roster.Find(node.VM); {
		case m == nil && node.FromVM:
		case m == nil:
			// A VM that no list has shown yet may have taken the ID.
			key := node.VM.Key()
			gone := node.VMUID != "" && cloud.HardwareKey(node.VMUID) == cloud.HardwareKey(departed[key])
			hasNode[key] = true
			p.strays = append(p.strays, stray{*node, gone})
		case !p.isPredecessor(node, m):
			if other := joined[m]; other == nil || node.Created.After(other.Created) {
				joined[m] = node
			}
		case m.UID == "":
			m.Doubtful = true
		case node.VMUID != "" || !node.Ready:
			p.strays = append(p.strays, stray{*node, true})
		}
	}
	p.mem.departed = slices.DeleteFunc(p.mem.departed, func(vm cloud.VM) bool { return !hasNode[vm.ID.Key()] })

	target := rollout.Target{Revision: p.target.Revision, Image: p.target.Template.Image}
	target.Sizes = append([]string{p.target.Template.Size}, p.target.Template.FallbackSizes...)
	if p.opts.NodeTests != nil && p.cfg.Kind != KindAKS && !p.leaving() {
		target.Tests = p.opts.NodeTests(*p.mem.spec)
	}
	all := make([]member, len(machines))
	p.members = make([]*member, len(machines))
	for i, m := range machines {
		all[i].vm, all[i].node = m, joined[m]
		p.assess(ctx, &all[i])
		p.classify(&all[i], target, r.evidence(m))
		p.members[i] = &all[i]
	}
	return true
}

func (p *pass) noteDepartures() {
	for _, m := range p.mem.roster.TakeDeparted() {
		p.mem.departed = append(p.mem.departed, m.VM)
		p.mem.lastGone, p.mem.vms.litter = p.now, true
		p.noteScaledIn(m)
	}
	// A VM that has taken the name answers for the Node from now on.
	p.mem.departed = slices.DeleteFunc(p.mem.departed, func(vm cloud.VM) bool { return p.mem.roster.Find(vm.ID) != nil })
}

// isPredecessor reports whether a Node is that of an earlier VM with the same ID.
func (p *pass) isPredecessor(node *cloud.Node, m *inventory.Machine) bool {
	born := m.Created
	if m.UID == "" {
		born = m.Born()
	}
	if node.Created.IsZero() || !node.Created.Before(born.Add(-clockSlack)) ||
		node.VMUID != "" && cloud.HardwareKey(node.VMUID) == cloud.HardwareKey(m.UID) {
		return false
	}
	// A Node whose kubelet is gone does not stay Ready, so this one has been taken over.
	return node.VMUID != "" || !node.Ready && !m.EverReady || p.now.Sub(born) < 3*time.Minute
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

	if m.Ready != vm.Ready || vm.Since.IsZero() {
		if m.Ready && !vm.EverReady && !vm.Since.IsZero() {
			p.telemetry.joined(ctx, p.cfg.ref, p.now.Sub(m.Created))
		}
		vm.Ready, vm.Since, vm.EverReady = m.Ready, p.now, vm.EverReady || m.Ready
	}
	vm.Untouched = vm.Untouched || m.Ready && !m.Deleting && (node != nil || vm.ReadAt.Sub(vm.FirstSeen) >= inventory.Lag)
	m.since = vm.Since
	if node != nil && node.Ready == m.Ready && !node.Since.IsZero() {
		m.since = node.Since
	}
	// Timeouts run on this process's clock where they can, since Azure's may differ.
	if m.started = m.Created; vm.Fresh || vm.FirstSeen.Sub(p.mem.firstPass) > inventory.Lag {
		m.started = vm.FirstSeen
	}
	if !vm.EverReady {
		seenFromBirth := vm.FirstSeen.Sub(m.started) < 2*p.cfg.readyTimeout
		m.neverReady = node == nil && seenFromBirth || node != nil && node.Since.Sub(node.Created) < 2*clockSlack
		// One lagging list could show a machine that served and is long gone.
		unconfirmed := node == nil && vm.ReadAt.Sub(vm.FirstSeen) < inventory.Lag && p.goal != toPlan
		m.Joining = !m.Deleting && (p.now.Sub(m.started) < p.cfg.readyTimeout || m.neverReady && unconfirmed)
	}

	switch {
	case node != nil && !node.DrainStarted.IsZero() && !m.inheritedDrain():
		vm.DrainStarted = node.DrainStarted
	case vm.Drain.Done && !m.Deleting && (node != nil || p.mem.fromVM):
		// Nothing keeps an unmarked machine out of service, so the planner must choose it anew.
		m.forgetDrain()
	}
	switch {
	case vm.DrainStarted.IsZero():
	case vm.Drain.Done || p.forced(m):
		m.Drain = rollout.Drained
	case p.now.Sub(vm.DrainStarted) >= p.cfg.drainTimeout:
		m.Drain = rollout.Blocked
	default:
		m.Drain = rollout.Draining
	}
}

// inheritedDrain reports whether the Node bears the mark of a drain that was its predecessor's.
func (m *member) inheritedDrain() bool {
	return m.node != nil && !m.node.DrainStarted.IsZero() && m.node.DrainStarted.Before(m.vm.Created.Add(-clockSlack)) &&
		m.node.Created.Before(m.vm.Created.Add(-clockSlack))
}

// forced reports whether a drain has had its time. That takes a Node that is cordoned, and
// attempts that went on lately: a pause or a dead controller evicts nothing.
func (p *pass) forced(m *member) bool {
	vm := m.vm
	return p.cfg.Rollout.ForceAfterDrainTimeout && m.node != nil && !m.node.DrainStarted.IsZero() &&
		p.now.Sub(m.node.DrainStarted) >= p.cfg.drainTimeout && p.now.Sub(vm.DrainStepped) <= drainGap &&
		vm.DrainStepped.Sub(vm.DrainResumed) >= min(p.cfg.drainTimeout/2, drainGap)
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
		if seen, known := p.memo.Named[name]; p.cfg.named[name] && (!known || !m.Created.After(seen.Add(clockSlack)) || strings.EqualFold(name, m.vm.UID)) {
			m.Named = true
		}
	}
	// An unready machine that went with no stand-in would read as a lower count.
	if m.Named && !m.Ready && p.cfg.ExternalScaling && p.cfg.Kind != KindAKS {
		m.Named, m.Protected, m.Broken = false, false, "named for removal"
	}
}

// aliases are the names, in lower case, by which a caller may know a member.
func (m *member) aliases() []string {
	names := []string{m.Name, m.vm.ProviderID, string(m.vm.ID), m.vm.UID, m.vm.ComputerName}
	if m.node != nil {
		names = append(names, m.node.Name)
	}
	for i, name := range names {
		names[i] = strings.ToLower(name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// dateNames notes when each name in Remove was first seen, and forgets names that are gone.
func (p *pass) dateNames() {
	dated := make(map[string]time.Time, len(p.cfg.named))
	now := p.now
	for _, m := range p.members {
		now = latest(now, m.Created) // Azure's clock may be ahead
	}
	for name := range p.cfg.named {
		dated[name] = cmp.Or(p.memo.Named[name], now.UTC())
	}
	p.memo.Named = dated
	p.memo.Deferred = slices.DeleteFunc(p.memo.Deferred, func(name string) bool {
		return !slices.ContainsFunc(p.members, func(m *member) bool { return m.Name == name && !m.Deleting })
	})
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
