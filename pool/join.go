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

// stray is a Node that belongs to no member.
type stray struct {
	cloud.Node
	// gone says that the Node's VM is known not to exist. Otherwise it is someone else's, or
	// the Node names none.
	gone bool
}

// clockSlack is how far the clocks of Azure and the Nodes are expected to differ.
const clockSlack = 5 * time.Second

// meet joins the roster with the Nodes.
func (p *pass) meet(ctx context.Context, r reader) bool {
	p.noteDepartures()
	vms := p.mem.scratch[:0]
	for _, m := range p.mem.roster.All() {
		vms = append(vms, m.VM)
	}
	guesses := p.guesses(r)
	vms = append(append(vms, p.mem.departed...), guesses...)
	p.mem.scratch = vms
	nodes, err := p.nodes.Observe(ctx, p.cfg.ref, vms)
	if err != nil {
		p.observed = false
		p.wait(ReasonNodesUnreachable, "cannot see the Nodes: %v", err)
		p.soon(10 * time.Second)
		return false
	}
	known := p.mem.roster.Arrivals()
	joined := p.matchNodes(p.withoutEchoes(nodes, guesses))
	if len(guesses) > 0 {
		p.mem.nodesSearched = p.mem.roster.Arrivals() == known
	}

	target := rollout.Target{Revision: p.target.Revision, Image: p.target.Template.Image}
	target.Sizes = append([]string{p.target.Template.Size}, p.target.Template.FallbackSizes...)
	if p.opts.NodeTests != nil && p.cfg.Kind != KindAKS && !p.leaving() {
		target.Tests = p.opts.NodeTests(*p.mem.spec)
	}
	machines := p.mem.roster.All()
	all := make([]member, len(machines))
	p.members, p.byName, p.met = make([]*member, len(machines)), nil, p.mem.roster.Changes()
	for i, m := range machines {
		all[i].vm, all[i].node = m, joined[m]
		p.assess(ctx, &all[i])
		p.classify(&all[i], target, r.evidence(m))
		p.members[i] = &all[i]
	}
	return true
}

// matchNodes returns each machine's Node, lets go of the machines that are gone, and finds the strays.
func (p *pass) matchNodes(nodes []cloud.Node) map[*inventory.Machine]*cloud.Node {
	roster := &p.mem.roster
	p.strays = nil
	departed, hasNode := make(map[string]string, len(p.mem.departed)), map[string]bool{}
	for _, vm := range p.mem.departed {
		departed[vm.ID.Key()] = vm.UID
	}
	joined := make(map[*inventory.Machine]*cloud.Node, len(nodes))
	for i := range nodes {
		node := &nodes[i]
		p.mem.fromVM = node.FromVM
		m := roster.Find(node.VM)
		if m == nil && !node.FromVM {
			key := node.VM.Key()
			uid, left := departed[key]
			hasNode[key] = true
			m = p.adoptStray(node, left && isNodeOf(node, uid))
		}
		switch {
		case m == nil:
		case !p.isPredecessor(node, m):
			if other := joined[m]; other == nil || node.Created.After(other.Created) {
				joined[m] = node
			}
		case !m.Confirmed:
			m.Doubtful = true
		case !node.Ready || node.VMUID != "" && !node.DrainStarted.IsZero():
			p.strays = append(p.strays, stray{*node, true})
		}
	}
	p.mem.departed = slices.DeleteFunc(p.mem.departed, func(vm cloud.VM) bool { return !hasNode[vm.ID.Key()] })

	for _, m := range roster.All() {
		node := joined[m]
		if node != nil && node.FromVM {
			node = nil
		}
		if node != nil && node.VMUID != m.NodeUID {
			// The name may have passed to another VM since it was read.
			m.NodeUID, m.Doubtful = node.VMUID, m.Doubtful || m.UID != "" && !isNodeOf(node, m.UID)
		}
		if m.Missing && m.IsGone(p.mem.absences[m.Key], node != nil && node.Ready) {
			if roster.Gone(m.ID, p.now); node != nil && (m.UID != "" || m.Fresh || isMarked(node)) {
				m.UID, p.strays = node.VMUID, append(p.strays, stray{*node, true})
			}
		}
	}
	p.noteDepartures()
	return joined
}

// adoptStray deals with a Node whose VM is not in the roster. Unless that VM is known to be gone
// or someone else's, the Node speaks for a machine that a list lacked, which it returns.
func (p *pass) adoptStray(node *cloud.Node, gone bool) *inventory.Machine {
	// A pool of the same name in another group may share the cluster.
	here := strings.EqualFold(node.VM.Group(), p.group) && strings.EqualFold(node.VM.Subscription(), p.backend.Subscription())
	_, foreign := p.mem.foreign[node.VM.Key()]
	switch {
	case gone, node.VM == "", here && foreign && isMarked(node):
		p.strays = append(p.strays, stray{*node, gone})
	case !here || foreign:
	case node.Ready || isMarked(node):
		return p.mem.roster.Suspect(node.VM, node.Created, p.now)
	default:
		// It may be long dead, and not even ours. Its number is still worth a direct read.
		if index, ours := indexOf(node.VM.Name(), singles{p}.namePrefix()); ours {
			p.mem.vms.numbers = p.mem.vms.numbers.with(span{index, index + 1})
		}
	}
	return nil
}

func isMarked(node *cloud.Node) bool {
	return !node.DrainStarted.IsZero() || node.Marks != cloud.Marks{}
}

// isNodeOf reports whether a Node ran on the VM with that UID, and not on a later one of its name.
func isNodeOf(node *cloud.Node, uid string) bool {
	if node.VMUID == "" {
		return !node.Ready || !node.DrainStarted.IsZero()
	}
	return node.VMUID == uid || cloud.HardwareKey(node.VMUID) == cloud.HardwareKey(uid)
}

func (p *pass) noteDepartures() {
	for _, m := range p.mem.roster.TakeDeparted() {
		p.mem.departed = append(p.mem.departed, m.VM)
		p.mem.lastGone, p.mem.vms.litter = p.now, true
		delete(p.mem.absences, m.Key)
		if p.noteScaledIn(m); m.ID.Is(cloud.TypeVM) && p.cfg.Kind != KindAKS {
			singles{p}.noteOtherParts(m.VM)
			singles{p}.noteShortLived(m)
			p.mem.vms.readPartsAgain()
		}
	}
	// A VM that has taken the name answers for the Node from now on.
	p.mem.departed = slices.DeleteFunc(p.mem.departed, func(vm cloud.VM) bool { return p.mem.roster.Find(vm.ID) != nil })
}

// isPredecessor reports whether a Node is that of an earlier VM with the same ID.
func (p *pass) isPredecessor(node *cloud.Node, m *inventory.Machine) bool {
	born := m.Created
	if m.Fresh {
		born = cmp.Or(born, m.FirstSeen)
	}
	if node.Created.IsZero() || !node.Created.Before(born.Add(-clockSlack)) || node.VMUID != "" && isNodeOf(node, m.UID) {
		return false
	}
	// A Node whose kubelet is gone does not stay Ready, so this one has been taken over.
	return node.VMUID != "" || !node.Ready && !m.EverReady || m.Fresh && p.now.Sub(m.FirstSeen) < 3*time.Minute
}
