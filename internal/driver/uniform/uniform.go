// Package uniform drives a pool of Uniform scale sets: one, or more while a successor takes over.
package uniform

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/driver"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/observe"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

type pool struct {
	driver.Base
	instances observe.Instances
}

// New returns the driver for one pass.
func New(o *observe.Observer) driver.Driver {
	return pool{driver.Base{Observer: o}, observe.Instances{Observer: o}}
}

// setIDs are the two that a blueprint's set may have. The second is for a successor to the first, when Azure
// has refused a change that it takes with other values.
func (p pool) setIDs(of *policy.Blueprint) [2]cloud.ID {
	other := *of
	// No set can go from a marketplace image to any other, or back.
	image, _ := of.Template.Image.Parse()
	other.Fixed += fmt.Sprint("+", image.Publisher != "")
	return [2]cloud.ID{p.ID(cloud.TypeScaleSet, p.SetName(of)), p.ID(cloud.TypeScaleSet, p.SetName(&other))}
}

// setID is that of the set that would be made for a blueprint, or "" if no name is free.
func (p pool) setID(of *policy.Blueprint) cloud.ID {
	ids := p.setIDs(of)
	if given := p.GivenSetID(); given != "" {
		ids = [2]cloud.ID{given, given}
	}
	for _, id := range ids {
		if p.Inv.FindSet(id) == nil {
			return id
		}
	}
	return ""
}

// expectedSets are those that a list may not show yet. Each set names the others, so one that is known will do for the second name.
func (p pool) expectedSets() (ids []cloud.ID) {
	if given := p.GivenSetID(); given != "" {
		ids = append(ids, given)
	}
	for _, b := range []*policy.Blueprint{&p.Config.Wanted, p.Config.Previous} {
		if b == nil {
			continue
		}
		both := p.setIDs(b)
		if ids = append(ids, both[0]); len(p.Inv.Sets) == 0 && (p.Config.AllowSuccessor || p.Config.Leaving()) {
			ids = append(ids, both[1])
		}
	}
	return ids
}

func (p pool) Read(ctx context.Context) error {
	p.ExpireIfStale()
	err := p.ReadSets(ctx, policy.IdleInterval, p.expectedSets)
	if err == nil {
		err = p.instances.Read(ctx)
	}
	// A model is freed once its last instance has gone, so the next attempt follows that at once.
	for item, h := range p.Items {
		if h.Problem == cloud.TooManyModels && p.Inv.Any(func(m *inventory.Machine) bool { return m.Deleting() && !m.DeletePreempted }) {
			h.Until = time.Time{}
			p.Items[item] = h
		}
	}
	return err
}

func (p pool) Lister() observe.Lister { return p.instances }

func (p pool) Covers(tags cloud.Tags, id cloud.ID) bool { return p.OwnedOrPointedAt(tags, id) }

func (p pool) Numberings() []inventory.Numbering {
	all := p.instances.Numberings()
	if len(p.Inv.Sets) == 0 {
		// The spec's kind may be wrong.
		all = append(all, inventory.InstancesOf(p.setID(p.Blueprint)), p.VMNumbering())
	}
	return all
}

// Joined follows a Node to its set, which nothing else may lead to while the list shows none of the pool's.
func (p pool) Joined(inventory.Joined) {
	if slices.ContainsFunc(p.Inv.Sets, func(set *inventory.Set) bool { return p.Inv.ListedSet(set.ID) != nil }) {
		return
	}
	for _, m := range p.Inv.All() {
		if m.IsInstance() && m.Missing {
			p.Inv.ExpectSet(m.ID.Parent())
		}
	}
}

func (p pool) Snapshot() *inventory.Snapshot {
	disagreement := ""
	for _, set := range p.Inv.Sets {
		// The Nodes may have shown more since the set was read.
		if !set.Disagrees.IsZero() && !p.instances.Compare(set) && disagreement == "" {
			disagreement = p.disagreement(set)
		}
	}
	s := p.Observer.Snapshot(inventory.Abilities{NeedsGroup: true, HoldsModel: true})
	p.AddSets(s, "scale set", func() cloud.ID { return p.setID(p.Blueprint) })
	s.Disagreement, s.AwaitsListing = disagreement, p.awaitsListing()
	for i, set := range p.Inv.Sets {
		_, s.Groups[i].StaleIdentities = p.staleIdentities(set)
	}
	if s.Current = policy.Holder(p.Config, s.Groups, p.Blueprint, p.Items, &p.State); s.Current == nil {
		s.NextGroup, s.LostPredecessor = p.setID(p.Blueprint).Name(), p.lostPredecessor()
	}

	for i, set := range p.Inv.Sets {
		g, held := s.Groups[i], p.addInstances(s, set, s.Groups[i])
		// A capacity is absolute, so the set that we scale cannot be given an unseen instance twice.
		if s.Unseen += g.Unlisted; g != s.Current || p.Config.ExternalScaling || p.Config.Leaving() {
			s.Unseen += g.Hidden
		}
		s.MayHide = s.MayHide || set.OwesInstances
		if !p.Config.Ref.Owns(set.Tags) {
			_, g.AdoptionTags = revision.KeepLinks(set.ScaleSet, p.Blueprint.Template)
			g.Objections = p.ObjectionsTo(set)
		}
		if set.Orchestration == cloud.Flexible {
			s.WrongKind = "the Flexible scale set " + set.ID.Name()
		}
		if g == s.Current {
			s.Room = driver.RoomIn(set, held)
		}
		// No instance is left to report on our write to a set that is to go.
		if held == 0 && (g != s.Current || p.Config.Goal == policy.ToDelete) {
			set.Running = inventory.NotOurs
		}
	}
	s.Room.Held += s.Unseen
	if i := slices.IndexFunc(s.Members, func(m inventory.Member) bool { return !m.Missing && !m.IsInstance() }); i >= 0 && s.WrongKind == "" {
		s.WrongKind = "single VMs, such as " + s.Members[i].Name
	}
	return s
}

// addInstances dates each of a set's instances against its history, and returns how many it has.
func (p pool) addInstances(s *inventory.Snapshot, set *inventory.Set, g *inventory.Group) (held int) {
	owned, history, tagged := p.Config.Ref.Owns(set.Tags), set.History(), set.Tags.Get(revision.TagRevision)
	for i := range s.Members {
		m := &s.Members[i]
		if !m.In(set) {
			continue
		}
		if m.Group, held = g, held+1; !owned {
			continue
		}
		epoch := history.At(m.Created)
		if epoch.Revision == "" && (len(history) <= 1 || tagged != p.Target.Revision) {
			epoch.Revision = tagged
		}
		// The age of an instance that has been rebuilt says nothing, and a list may show the image that it had before.
		if m.Rebuild.VM != "" {
			m.Revision = rollout.Evidence{Revision: m.Rebuild.Revision}
		} else if m.Revision = (rollout.Evidence{Revision: epoch.Revision}); !epoch.Adopted || epoch.Revision != p.Target.Revision {
			m.Revision.Size, m.Revision.Image = m.Size, m.Image
		}
	}
	return held
}

func (p pool) disagreement(set *inventory.Set) string {
	if set.Capacity == nil {
		return fmt.Sprintf("the scale set %s shows no capacity that two reads agree on; reading it again", set.ID.Name())
	}
	return fmt.Sprintf("the scale set %s has capacity %d but lists %d instances; reading it again", set.ID.Name(), *set.Capacity, p.Inv.Tally(set).Live)
}

// lostPredecessor names a listed set that was the pool's under another spec, if no read has found any. The
// list is then from before that went, and says nothing of what came after it.
func (p pool) lostPredecessor() string {
	if p.Inv.SawSet {
		return ""
	}
	ids := p.setIDs(p.Blueprint)
	for _, set := range p.Inv.ListedSets {
		if p.Config.Ref.Owns(set.Tags) && !p.Inv.IsForeign(set.ID) && !slices.ContainsFunc(ids[:], set.ID.Equal) && !set.ID.Equal(p.GivenSetID()) {
			return set.ID.Name()
		}
	}
	return ""
}

// awaitsListing reports whether the pool may have successors, knows of no machine, and has a set that is not yet listed.
func (p pool) awaitsListing() bool {
	return p.Config.AllowSuccessor && !p.Rehearsal && p.Inv.Arrivals() == 0 &&
		slices.ContainsFunc(p.Inv.Sets, func(set *inventory.Set) bool { return p.Inv.ListedSet(set.ID) == nil })
}

// staleIdentities returns those that an earlier spec put on a set and the target lacks.
func (p pool) staleIdentities(set *inventory.Set) (stale cloud.Identity, found bool) {
	if set.Template == nil || !set.Template.Identity.SystemAssigned && len(set.Template.Identity.UserAssignedIDs) == 0 {
		return stale, false
	}
	stale = revision.StaleIdentities(set.ScaleSet, p.Blueprint.Template)
	return stale, stale.SystemAssigned || len(stale.UserAssignedIDs) > 0
}

// Close has the sets listed again soon if the pool waits for that list to catch up.
func (p pool) Close(c *policy.Conclusion, _ *inventory.Hints) {
	if c.Done || c.Counts == nil || p.Config.Goal == policy.ToRelease || p.Config.Frozen() {
		return
	}
	pause := observe.BusyInterval
	if p.awaitsListing() && p.Inv.Sets[0].Provisioning.Settled() {
		pause = min(max(policy.NodeInterval, p.SetsAt.Sub(p.Inv.Began)/3), policy.IdleInterval)
	} else if len(p.Inv.Sets) > 0 || p.Config.Leaving() || p.lostPredecessor() == "" {
		return
	}
	if c.DueOrRequeue(p.SetsAt.Add(pause)) {
		p.SetsDue = true
		c.RequeueWithin(policy.AtOnce)
	}
}
