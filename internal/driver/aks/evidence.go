package aks

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/observe"
	"github.com/azpool/azpool/internal/policy"
)

func (p *pool) Seek(ctx context.Context, need policy.Need) bool {
	switch need.Fact {
	case policy.GroupRead:
		return p.isAsKnown(ctx, p.named(need.Group.Name()))
	case policy.Census:
		return p.allAreListed(ctx, p.held()...)
	case policy.GroupAccountedFor:
		s := p.named(need.Group.Name())
		if !p.allAreListed(ctx, s) {
			return false
		}
		hidden := p.hiddenIn(s)
		if hidden > 0 {
			p.Wait(policy.ReasonInconsistentReads, "the agent pool's scale set counts %s that no read shows", policy.Several(hidden, "more machine"))
		}
		return hidden == 0
	case policy.NothingLeft:
		return p.nothingIsLeft(ctx)
	}
	return false
}

// isAsKnown reads the agent pool in this pass, and reports whether the lists of its machines still go with it.
// No action on it takes an ETag, so this read stands in for one.
func (p *pool) isAsKnown(ctx context.Context, s *slot) bool {
	before := s.agents
	if s.readIn != p.Inv.Pass && !p.Succeeded(ctx, p.readAgentPool(ctx, s)) {
		return false
	}
	now := s.agents
	if now == nil || now.Provisioning != before.Provisioning || !reflect.DeepEqual(now.Count, before.Count) ||
		now.Settings.Mode != before.Settings.Mode || !maps.Equal(now.Template.Tags, before.Template.Tags) {
		p.Wait(policy.ReasonBusy, "the agent pool changed since it was read")
		p.Stale = true
		p.RequeueWithin(policy.AtOnce)
		return false
	}
	return true
}

// allAreListed reports whether the machines of those agent pools are, by a fresh and consistent read, all there are.
func (p *pool) allAreListed(ctx context.Context, slots ...*slot) bool {
	inv := &p.Inv
	if !p.Succeeded(ctx, p.Relist(ctx)) {
		return false
	}
	whole := len(inv.MissingSets) == 0 && !inv.Any(func(m *inventory.Machine) bool { return m.MayBeGone() && !m.Deleting() })
	for _, s := range slots {
		sets := p.setsOf(s)
		for _, set := range sets {
			// A list that agrees with a capacity read earlier may be as old as that.
			read, err := p.ReadSet(ctx, set.ID)
			if !p.Succeeded(ctx, err) {
				return false
			}
			whole = read == set && p.instances().Compare(set) && whole
		}
		if len(sets) == 0 {
			// With no set to check against, the recorded count outranks a list for as long as one may lag.
			if listed := p.stayingIn(s); listed < s.leastMachines() && p.Now.Sub(p.State.QuietSince(inv.Began, inventory.Latest(s.writtenAt, s.busyAt))) > inventory.WorstLag {
				s.uncounted, s.countBefore, s.countAfter = *s.agents.Count-listed, *s.agents.Count, *s.agents.Count
			}
			whole = whole && s.leastMachines() <= p.stayingIn(s)
			// Only a pool whose creation failed may have no set.
			p.SetsDue = p.SetsDue || !s.singleVMs
			whole = whole && (s.singleVMs || s.agents.Provisioning != cloud.Succeeded)
		}
	}
	if !whole {
		p.Wait(policy.ReasonInconsistentReads, "the agent pool's machines are not all listed yet")
		p.RequeueWithin(observe.BusyInterval)
	}
	return whole
}

// leastMachines is how many an agent pool's count speaks for.
func (s *slot) leastMachines() int {
	switch count := s.agents.Count; {
	case count == nil:
		return 0
	case *count == s.countBefore || *count == s.countAfter && s.uncounted > 0:
		return s.countBefore - s.uncounted
	default:
		return *count
	}
}

// nothingIsLeft ends a Delete or Release of an agent pool that is gone, or does not have the pool's tags.
func (p *pool) nothingIsLeft(ctx context.Context) bool {
	inv := &p.Inv
	wasOurs := p.first().wasOurs || p.second().wasOurs
	if held := p.held(); len(held) > 0 {
		return !p.LeavesUnadopted("") && p.StaysAbsent(wasOurs || p.State.Refused || len(held[0].agents.Template.Tags) > 0)
	}
	if len(inv.Sets) > 0 {
		p.Wait(policy.ReasonDeleting, "the agent pool is gone; %s of it left", policy.Several(len(inv.Sets), "scale set"))
		return false
	}
	listed := slices.ContainsFunc(inv.MissingSets, func(id cloud.ID) bool { return inv.ListedSet(id) != nil })
	if listed && !p.NoSetIsMissing() || !wasOurs && p.Rereading && !p.HasNoSingleVMs(ctx, true) {
		return false
	}
	return p.StaysAbsent(wasOurs)
}
