package aks

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/driver"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/observe"
	"github.com/azpool/azpool/internal/policy"
)

// This file finds the machines in the node resource group, and tells whose they are.

func (p *pool) Covers(tags cloud.Tags, _ cloud.ID) bool {
	s := p.named(driver.AgentPoolOf(tags))
	// What an agent pool leaves behind has its tags.
	return s != nil && (p.concerns(s) || s.agents == nil && (s == p.first() || s.wasOurs || p.Config.Ref.Owns(tags)))
}

// slotOfSet is nil for a set that no read or list has shown with its tags.
func (p *pool) slotOfSet(id cloud.ID) *slot {
	if set := p.Inv.FindSet(id); set != nil {
		return p.named(driver.AgentPoolOf(set.Tags))
	} else if listed := p.Inv.ListedSet(id); listed != nil {
		return p.named(driver.AgentPoolOf(listed.Tags))
	}
	return nil
}

// slotOf is nil for a machine that may be of either.
func (p *pool) slotOf(m *inventory.Machine) (s *slot) {
	if m.IsInstance() {
		s = p.slotOfSet(m.ID.Parent())
	} else {
		s = p.named(driver.AgentPoolOf(m.Tags))
	}
	if held := p.held(); s == nil && len(held) == 1 {
		return held[0]
	}
	return s
}

func (p *pool) setsOf(s *slot) []*inventory.Set {
	return slices.DeleteFunc(slices.Clone(p.Inv.Sets), func(set *inventory.Set) bool { return p.named(driver.AgentPoolOf(set.Tags)) != s })
}

func (p *pool) machinesIn(s *slot) int {
	return p.countIn(s, func(*inventory.Machine) bool { return true })
}

// stayingIn leaves out the machines that are on their way out, each of which may hide its successor in a count.
func (p *pool) stayingIn(s *slot) int {
	return p.countIn(s, func(m *inventory.Machine) bool { return !m.Deleting() })
}

func (p *pool) countIn(s *slot, test func(*inventory.Machine) bool) (n int) {
	for _, m := range p.Inv.All() {
		if p.slotOf(m) == s && test(m) {
			n++
		}
	}
	return n
}

// hiddenIn is the machines that an agent pool's sets count and no read has shown.
func (p *pool) hiddenIn(s *slot) (n int) {
	for _, set := range p.setsOf(s) {
		n += p.Inv.Hidden(set)
	}
	return n
}

func (p *pool) readMachines(ctx context.Context) error {
	p.dropOthers()
	l := p.lister()
	if l.sets {
		if err := p.ReadSets(ctx, policy.IdleInterval, func() []cloud.ID { return nil }); err != nil {
			return err
		}
		p.noteDrivenSets()
		if err := p.instances().Read(ctx); err != nil {
			return err
		}
	}
	if p.SetsDue = p.SetsDue && l.sets; l.vms {
		if err := (observe.SingleVMs{Observer: p.Observer}).Read(ctx); err != nil {
			return err
		}
	}
	p.dropLeftovers()
	return nil
}

// noteDrivenSets records whether AKS may be deleting instances: in an operation, or of an agent pool that is not found.
func (p *pool) noteDrivenSets() {
	held := p.held()
	p.Inv.SetsAreDriven = len(held) == 0 || slices.ContainsFunc(held, func(s *slot) bool { return !s.agents.Provisioning.Settled() }) ||
		slices.ContainsFunc(p.Inv.Sets, func(set *inventory.Set) bool { return !slices.Contains(held, p.slotOfSet(set.ID)) })
}

// dropOthers forgets the machines of an agent pool that has ceased to be the pool's, while the other still is.
func (p *pool) dropOthers() {
	for i := range p.mem.slots {
		s := &p.mem.slots[i]
		if s.agents == nil || p.concerns(s) {
			continue
		}
		for _, set := range p.setsOf(s) {
			p.Inv.GiveUpSet(set.ID, false, p.Now)
		}
		for _, m := range p.Inv.All() {
			if p.slotOf(m) == s {
				p.Inv.Disown(m)
				p.Inv.Foreign[m.Key] = m.ID
			}
		}
	}
}

// dropLeftovers takes a predecessor's going for the second witness to its sets and machines that reads do not find.
// False 404s come in spells, so the cluster must have ceased to name it too.
func (p *pool) dropLeftovers() {
	held := p.held()
	if len(held) != 1 || p.other(held[0]).agents != nil || p.clusterNames(p.other(held[0])) {
		return
	}
	gone := p.other(held[0])
	for _, id := range slices.Clone(p.Inv.MissingSets) {
		_, missed := p.Inv.Absences[inventory.SetKey(id)]
		serves := p.Inv.Any(func(m *inventory.Machine) bool {
			return m.IsInstance() && m.ID.Parent().Equal(id) && m.Node != nil && m.Node.Ready && m.DrainStarted.IsZero()
		})
		// A list may still show the set of an earlier agent pool of the same name. The present one has all its machines without it.
		spare := (held[0].singleVMs || len(p.setsOf(held[0])) > 0) && p.Inv.FindSet(id) == nil && held[0].agents.Count != nil &&
			held[0].leastMachines() <= p.machinesIn(held[0]) && !p.Inv.Any(func(m *inventory.Machine) bool { return m.Missing })
		if missed && !serves && (spare || p.slotOfSet(id) == gone) {
			p.Inv.GiveUpSet(id, true, p.Now)
		}
	}
	for _, m := range p.Inv.All() {
		if !m.IsInstance() && p.slotOf(m) == gone {
			m.Refuted, m.Doubtful = m.Missing, !m.Missing && p.Now.Sub(m.ProbedAt) >= observe.BusyInterval
		}
	}
}

func (p *pool) instances() observe.Instances { return observe.Instances{Observer: p.Observer} }

// Numberings include those of plain VMs, whose names AKS also ends in a number.
func (p *pool) Numberings() []inventory.Numbering {
	all := p.instances().Numberings()
	for _, m := range p.Inv.All() {
		if m.IsInstance() {
			continue
		}
		if n := inventory.Numbering(p.ID(cloud.TypeVM, strings.ToLower(strings.TrimRight(m.ID.Name(), "0123456789")))); !slices.Contains(all, n) {
			all = append(all, n)
		}
	}
	return all
}

func (*pool) Joined(inventory.Joined) {}

func (p *pool) Lister() observe.Lister { return p.lister() }

// lister lists scale sets, plain VMs or, in a move from one type to the other, both.
type lister struct {
	*observe.Observer
	sets, vms bool
}

func (p *pool) lister() lister {
	l, held := lister{Observer: p.Observer}, p.held()
	for _, s := range held {
		l.sets, l.vms = l.sets || !s.singleVMs, l.vms || s.singleVMs
	}
	if len(held) == 0 {
		l.vms = p.first().singleVMs || p.second().singleVMs
	}
	l.vms = l.vms || p.Inv.Any(func(m *inventory.Machine) bool { return !m.IsInstance() })
	l.sets = l.sets || !l.vms || len(p.Inv.Sets)+len(p.Inv.MissingSets) > 0
	return l
}

func (l lister) parts() (all []observe.Lister) {
	if l.sets {
		all = append(all, observe.Instances{Observer: l.Observer})
	}
	if l.vms {
		all = append(all, observe.SingleVMs{Observer: l.Observer})
	}
	return all
}

func (l lister) List(ctx context.Context) error {
	for _, part := range l.parts() {
		if err := part.List(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (l lister) Cost() (requests int) {
	for _, part := range l.parts() {
		requests += part.Cost()
	}
	return requests
}

func (l lister) At() time.Time {
	return slices.MinFunc(l.parts(), func(a, b observe.Lister) int { return a.At().Compare(b.At()) }).At()
}
