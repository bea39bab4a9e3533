package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
)

// This file says which group is to hold a model, and makes another where none can.

// Holder returns the group that can hold a blueprint's model, or nil. Azure refuses some changes only for certain
// values, so two may seem to fit, and then it is the one that has the model or else the newer.
func Holder(cfg *Config, groups []*inventory.Group, b *Blueprint, holds Holds, state *State) *inventory.Group {
	mayMove := cfg.detourMayMove(b)
	if b.Revision == cfg.Target(*state).Revision {
		// A revision that has halted gets no successor.
		mayMove = cfg.AllowSuccessor && (state.Trial.Halted == "" || cfg.Previous != nil)
	}
	outOfModels := mayMove && (state.Witnessed.NoModelToFree || hasSuccessorOfADetour(groups, b))
	best, alike := bestHolder(cfg, groups, b, holds, outOfModels)
	// Unless another can be made, a group that is out of models still makes machines from the one that it has.
	if best == nil && outOfModels && (alike > 1 && cfg.GroupName == "" || cfg.nameIsTaken(groups)) {
		best, _ = bestHolder(cfg, groups, b, holds, false)
	}
	return best
}

// hasSuccessorOfADetour reports whether the newest group could hold a blueprint that an older one has. It was made since no model could be freed.
func hasSuccessorOfADetour(groups []*inventory.Group, b *Blueprint) bool {
	if len(groups) < 2 {
		return false
	}
	newest := revision.Read(slices.MaxFunc(groups, func(x, y *inventory.Group) int { return x.Created.Compare(y.Created) }).Tags)
	return newest.Fixed == b.Fixed && newest.Revision != b.Revision &&
		slices.ContainsFunc(groups, func(g *inventory.Group) bool { return g.Tags.Get(revision.TagRevision) == b.Revision })
}

// detourMayMove reports whether a successor can be made from a detour's blueprint with no step of the caller's.
// An outside scaler would go on asking the group that it knows.
func (c *Config) detourMayMove(b *Blueprint) bool {
	return c.AllowSuccessor && !c.ExternalScaling && !b.unwritable && !b.Template.Identity.SystemAssigned && b.Template.ComputerNamePrefix == ""
}

// nameIsTaken reports whether one of the groups has the name that the caller gives to the next.
func (c *Config) nameIsTaken(groups []*inventory.Group) bool {
	return slices.ContainsFunc(groups, func(g *inventory.Group) bool { return strings.EqualFold(g.Name(), c.GroupName) })
}

func bestHolder(cfg *Config, groups []*inventory.Group, b *Blueprint, holds Holds, outOfModels bool) (best *inventory.Group, alike int) {
	rank := func(g *inventory.Group) (n int) {
		stamp := revision.Read(g.Tags)
		for _, good := range []bool{g.State != cloud.Deleting, stamp.Revision == b.Revision, stamp.Model == b.Model} {
			if n *= 2; good {
				n++
			}
		}
		return n
	}
	for _, g := range groups {
		if !cfg.Ref.Owns(g.Tags) {
			return g, 1
		} else if revision.Read(g.Tags).Fixed != b.Fixed {
			continue
		}
		if alike++; !refusesForGood(g, b, holds, outOfModels) && (best == nil || cmp.Or(cmp.Compare(rank(g), rank(best)), g.Created.Compare(best.Created)) > 0) {
			best = g
		}
	}
	return best, alike
}

func refusesForGood(g *inventory.Group, b *Blueprint, holds Holds, outOfModels bool) bool {
	if len(holds) == 0 || revision.Read(g.Tags).Model == b.Model && !g.StaleIdentities {
		return false
	}
	h := holds[ModelOf(g.ID, b)]
	return h.Problem == cloud.Unchangeable || isForModels(h) && outOfModels
}

func (d *Decision) holderOf(b *Blueprint) *inventory.Group {
	if !d.can.HoldsModel {
		return nil
	}
	return Holder(d.cfg, d.snap.Groups, b, d.in.Holds, &d.State)
}

// createModelGroup makes the group empty, so that a successor's identity can be given its roles before any
// machine needs them. It reports whether it may.
func (d *Decision) createModelGroup() bool {
	reason, count := "the pool has no scale set", 0
	switch {
	case d.isHeld(GroupOf(d.blueprint)) || d.blueprint.unwritable:
		return false
	case len(d.snap.Groups) > 0:
		if obstacle := d.successorObstacle(); obstacle != (Wait{}) {
			d.Add(obstacle)
			return false
		}
		if reason = d.whySuccessor(); !d.hasNoUnseenPredecessor(d.snap.Groups[0]) || !d.announceSuccessor() {
			return false
		}
	case d.snap.LostPredecessor != "":
		d.WaitForNewerList(d.snap.LostPredecessor)
		return false
	case d.cfg.ExternalScaling && d.cfg.Replicas != nil:
		count = *d.cfg.Replicas
	}

	b := d.blueprint
	tags, _ := revision.ApplyTags(nil, d.target.Template.Tags)
	tags = withHaltRecord(tags, d.haltRecord()).With(d.cfg.Ref.Tags()).With(b.SetTags())
	tags[revision.TagHistory] = revision.History{{Revision: b.Revision}}.String()
	owed := count > 0 && d.cfg.AllowSuccessor
	if owed {
		tags[revision.TagSurge], count = owedSurge(count).String(), 0
	}
	if revision.Autoscaled(tags) && (owed || d.needsAutoscalerAway()) {
		// cluster-autoscaler has never had this set, so it needs no time to let go.
		tags = revision.SuspendAutoscaler(tags, d.snap.Azure.Add(-autoscalerLag))
	}
	d.add(Step{Verb: CreateGroup, Reason: reason, Count: &count, Template: &b.Template, Tags: d.withNotes(tags, d.snap.NextGroup)})
	return true
}

// WaitForNewerList says that a list shows a group which is gone.
func (r *Report) WaitForNewerList(gone string) {
	r.Wait(ReasonInconsistentReads, "the list of scale sets still shows %s, and so may lack a newer one", gone)
}

func (d *Decision) whySuccessor() string {
	for _, g := range d.snap.Groups {
		if refusesForGood(g, d.blueprint, d.in.Holds, d.State.Witnessed.NoModelToFree) {
			return d.holdOn(ModelOf(g.ID, d.blueprint)).Wait.Message
		}
	}
	old := d.snap.Groups[0]
	fields := strings.Join(pathsOf(d.changesSince(old), revision.Successor), ", ")
	return fmt.Sprintf("Azure cannot update %s on the %s %s", cmp.Or(fields, "the changed fields"), old.Noun, old.Name())
}

// successorObstacle is why the pool may not make one, or zero.
func (d *Decision) successorObstacle() Wait {
	var remedy string
	switch prefix := d.blueprint.Template.ComputerNamePrefix; {
	case !d.cfg.AllowSuccessor:
		remedy = "; undo the change, or set rollout.allowSuccessor to move the nodes to a new set"
	case prefix != "" && slices.ContainsFunc(d.snap.Groups, func(g *inventory.Group) bool { return strings.EqualFold(g.Shape.Template.ComputerNamePrefix, prefix) }):
		remedy = ", and a successor would repeat its host names; change or remove template.computerNamePrefix too"
	case d.cfg.nameIsTaken(d.snap.Groups):
		remedy = ", and a successor needs a name of its own; change or remove scaleSetName too"
	case d.snap.NextGroup == "":
		remedy = ", and the pool has two such sets already; undo the change until the move between them has ended"
	default:
		return Wait{}
	}
	return Wait{Reason: ReasonNeedsSuccessor, Message: d.whySuccessor() + remedy, Overdue: true}
}

// holdsTheOnlyName reports whether an empty group keeps one that is out of models from having a successor.
func (d *Decision) holdsTheOnlyName(g *inventory.Group) bool {
	current := d.snap.Current
	if current == nil || g == current || !d.State.Witnessed.NoModelToFree || !d.cfg.AllowSuccessor || d.cfg.GroupName != "" || d.in.Detour != nil {
		return false
	}
	return revision.Read(g.Tags).Fixed == d.blueprint.Fixed && refusesForGood(current, d.blueprint, d.in.Holds, true) && g.Tags.Get(revision.TagSurge) == "" &&
		d.holderOf(d.blueprint) != g && !slices.ContainsFunc(d.members, func(m *member) bool { return m.group == g })
}

// holdersOfTheOtherName are the machines whose going would free a name for a group's successor, if they all can go.
func (d *Decision) holdersOfTheOtherName(g *inventory.Group) (all []*member) {
	for _, m := range d.members {
		if d.cfg.GroupName != "" || m.group == nil || m.group == g || revision.Read(m.group.Tags).Fixed != d.blueprint.Fixed {
			continue
		}
		if m.Protected || d.isStuck(m) {
			return nil
		}
		all = append(all, m)
	}
	return all
}

// announceSuccessor reports whether every group names the one that is about to be made, if it has room to.
func (d *Decision) announceSuccessor() bool {
	names := func(tags cloud.Tags) bool {
		return slices.Contains(revision.ReadNotes(tags).Siblings, d.snap.NextGroup)
	}
	if d.in.Rehearsal || d.snap.UpdatesRefused || !slices.ContainsFunc(d.snap.Groups, func(g *inventory.Group) bool { return !names(g.Tags) && names(d.wantedTags(g)) }) {
		return !d.in.Wrote
	}
	d.tagGroups()
	d.Wait(ReasonBusy, "the pool's scale sets are to name their successor %s first", d.snap.NextGroup)
	return false
}

// hasNoUnseenPredecessor keeps a pool's groups as they are, empty, until a list shows them. That list would
// also show the group of an earlier spec, whose name nothing else leads to once Status is lost.
func (d *Decision) hasNoUnseenPredecessor(g *inventory.Group) bool {
	if !d.snap.AwaitsListing || d.budget.Replicas == 0 && !d.cfg.Leaving() {
		return true
	}
	d.Wait(ReasonInconsistentReads, "the list of scale sets lacks %s, and so may lack an older set of the pool", g.Name())
	d.Moving = true
	return false
}

// awaitsRoles holds the move to a successor whose new identity has no roles yet. It is zero if there is none.
func (d *Decision) awaitsRoles(g *inventory.Group) Wait {
	if !d.blueprint.Template.Identity.SystemAssigned || d.State.Trial.Halted != "" && !d.rollingBack() || d.in.Detour != nil ||
		g.Principal != "" && strings.EqualFold(g.Principal, d.cfg.AcknowledgedPrincipal) ||
		d.count(func(m *member) bool {
			return m.group != nil && m.group != g && !m.vm.Missing && !m.group.Created.After(g.Created)
		}) == 0 || !g.State.Settled() && g.Principal == "" {
		return Wait{}
	}
	return Wait{Reason: ReasonNewPrincipal, Overdue: true, Message: fmt.Sprintf(
		"the %s %s has the new principal %s; give it its roles, then copy it to rollout.acknowledgedPrincipal", g.Noun, g.Name(), g.Principal)}
}
