package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// This file keeps groups that hold the model: one, or more while a successor takes over.

// dateSlack covers a time of Azure's that is cut to seconds.
const dateSlack = 2 * time.Second

// keepModel makes the current group, keeps its model and every group's tags right, and reports whether new
// machines may be made.
func (d *Decision) keepModel() (ready bool) {
	g := d.snap.Current
	switch {
	case d.cfg.Goal == ToDelete || d.isAboutToRollBack() || g == nil && d.blueprintHasHalted() && len(d.snap.Groups) > 0:
		d.tagGroups()
		return d.cfg.Goal == ToDelete
	// A model that has the change already is as good as any for new machines.
	case d.refusesToReimage() && (g == nil || d.modelDiffers(g, d.blueprint)):
		return false
	case g == nil:
		return d.createModelGroup() && d.in.Rehearsal
	}

	d.freeModels(g)
	usable := d.writeModel(g)
	if d.in.Rehearsal && usable {
		return true
	}
	// The write of a model carries the group's tags.
	if !usable && slices.ContainsFunc(d.Steps, func(s Step) bool { return s.Verb == UpdateGroup }) {
		return d.in.Rehearsal
	}
	if d.tagGroups(); !usable {
		return false
	}
	if op := d.State.Operation; g.State == cloud.Deleting || !g.State.Settled() && op != nil && op.Adds == 0 && !d.DueOrRequeue(op.Started.Add(PreemptAfter)) {
		d.WaitWhileBusy(g)
		return false
	}
	if w := d.awaitsRoles(g); w != (Wait{}) {
		d.Add(w)
		d.restrict(rollout.Holding)
	}
	return d.hasNoUnseenPredecessor(g) && d.autoscalerIsAway() && d.hasFirstCount(g)
}

// holdsModel reports whether a group has the blueprint's model, bootstrap data included.
func (d *Decision) holdsModel(g *inventory.Group) bool {
	return d.blueprint.unwritable || !d.modelDiffers(g, d.blueprint) && revision.Read(g.Tags).Model == d.blueprint.Model
}

// writeModel adds the write if one is due, and reports whether machines may be made from the model that the group has now.
func (d *Decision) writeModel(g *inventory.Group) (usable bool) {
	reapply, item := d.State.Witnessed.Reapply, ModelOf(g.ID, d.blueprint)
	if d.blueprint.unwritable || d.holdsModel(g) && !reapply && !d.identitiesAreSpent(g) {
		return true
	}
	// Such a write may add machines, so it waits until it is of use.
	waits := d.mayReturn(g) > 0 && (!d.cfg.ExternalScaling && d.askPlanner(nil).Missing+d.count(isRebuilding) == 0 || !d.hasRoomToReturn(g))
	if d.isHeld(item) || waits {
		d.modelWaits = true
	} else {
		d.updateModel(g)
	}
	otherRevision := d.modelDiffers(g, d.blueprint)
	switch {
	case isForModels(d.holdOn(item)):
		// The stand-ins that free a model can only be of the present one.
		if otherRevision {
			d.restrict(rollout.Holding)
		}
		return d.makesDoWithModel(g)
	case otherRevision || reapply:
		return false
	}
	// New machines wait for new bootstrap data, unless Azure will not take it.
	return !d.modelWaits || d.holdOn(item).Failures > 0 || d.holdsModel(g)
}

// modelDiffers reports whether a group's model is of another revision, or has a size or an image that someone else changed.
func (d *Decision) modelDiffers(g *inventory.Group, b *Blueprint) bool {
	have, want := &g.Shape.Template, &b.Template
	drifted := have.Size != "" && d.cfg.Ref.Owns(g.Tags) && (!strings.EqualFold(have.Size, want.Size) || !have.Image.Equal(want.Image))
	return drifted || g.Tags.Get(revision.TagRevision) != b.Revision
}

func (d *Decision) changesSince(g *inventory.Group) []revision.Change {
	return revision.Changes(revision.Read(g.Tags), g.Shape, d.blueprint.Shape)
}

// updateModel writes the blueprint's model, and with it the watermark that tells the machines made before from those made after.
func (d *Decision) updateModel(g *inventory.Group) {
	if g.Unlisted > 0 || g.Hidden > 0 && g.ReadAt.IsZero() {
		d.Wait(ReasonBusy, "the model of %s changes once all its new instances are listed", g.Name())
		d.modelWaits = true
		return
	}
	// Both times are Azure's. The group's covers a machine that a list lacked.
	var watermark time.Time
	if !g.ReadAt.IsZero() {
		watermark = g.ReadAt.Add(-dateSlack)
	}
	created := make([]time.Time, len(d.members))
	for i, m := range d.members {
		created[i], watermark = m.vm.Created, latest(watermark, m.vm.Created)
	}
	d.raiseBarrier(g, watermark)
	history := revision.ParseHistory(g.Tags.Get(revision.TagHistory))
	if !g.Disagrees {
		history = history.Pruned(created, watermark.Add(-inventory.Lag))
	}
	if history == nil {
		history = revision.History{{Revision: cmp.Or(g.Tags.Get(revision.TagRevision), d.blueprint.Revision)}}
	}
	tags := d.withNotes(d.wantedTags(g).With(d.blueprint.SetTags()), g.Name())
	tags[revision.TagHistory] = history.Then(d.blueprint.Revision, watermark).String()

	count, surge := g.Count, Surge{}
	if n := d.mayReturn(g); n > 0 && count != nil {
		if count, surge = new(*count+n), d.groupSurge(n); d.cfg.ExternalScaling {
			tags[revision.TagSurge] = surge.String()
		}
	}

	reason := "the model is not the spec's"
	if d.in.Detour != nil {
		reason = "new machines are to be of the last revision that worked, " + d.blueprint.Revision
	} else if fields := pathsOf(d.changesSince(g), revision.NewMachinesOnly); len(fields) > 0 {
		reason = "the spec changed " + strings.Join(fields, ", ")
	} else if d.identitiesAreSpent(g) {
		reason = "the last machine that used its old identity is gone"
	}
	d.add(Step{Verb: UpdateGroup, Group: g, Reason: reason, Tags: tags, Count: count, Surge: surge, Template: &d.blueprint.Template, KeepIdentities: d.mayHoldOld(g)})
}

// identitiesAreSpent reports whether a group has identities that no machine needs any more. An identity
// belongs to the group and not to its model, so taking it away takes it from them all.
func (d *Decision) identitiesAreSpent(g *inventory.Group) bool {
	return g.StaleIdentities && !d.mayHoldOld(g)
}

func (d *Decision) mayHoldOld(g *inventory.Group) bool {
	return g.Unlisted+g.Hidden > 0 || slices.ContainsFunc(d.members, func(m *member) bool {
		return m.group == g && (m.Outdated != "" || d.in.Detour != nil || m.vm.Created.IsZero() && m.vm.Missing)
	})
}

// wantedTags are a group's tags as they should be now, apart from its stamp.
func (d *Decision) wantedTags(g *inventory.Group) cloud.Tags {
	tags := revision.RestoreAutoscaler(g.Tags)
	if d.cfg.Goal != ToDelete {
		tags, _ = revision.ApplyTags(withHaltRecord(tags, d.haltRecord()), d.target.Template.Tags)
		tags, _ = revision.RecordApplied(tags, d.target.Shape)
	}
	tags = d.withSurge(g, tags)
	tags = d.withAutoscalerAway(g, tags)
	if since, off := g.Tags.Lookup(revision.TagAutoscalerOff); off && tags.Get(revision.TagAutoscalerOff) != "" {
		tags = tags.With(cloud.Tags{revision.TagAutoscalerOff: since})
	}
	return d.withNotes(tags, g.Name())
}

// withNotes returns the tags of the group with that name, with what must outlive Status. Each group names
// the others, so that one direct read leads to them all though a list lacks them.
func (d *Decision) withNotes(tags cloud.Tags, name string) cloud.Tags {
	if d.cfg.Goal == ToDelete {
		return tags
	}
	var siblings []string
	add := func(other string) {
		if other = strings.ToLower(other); !strings.EqualFold(other, name) && !slices.Contains(siblings, other) {
			siblings = append(siblings, other)
		}
	}
	for _, g := range d.snap.Groups {
		add(g.Name())
	}
	for _, g := range d.snap.MissingGroups {
		add(g.Name)
	}
	if d.cfg.AllowSuccessor && d.snap.Current == nil && !d.blueprintHasHalted() {
		add(d.snap.NextGroup)
	}
	// The successor is tried again between detours.
	if d.in.Detour != nil && d.stage != rollout.Halted {
		for _, other := range revision.ReadNotes(tags).Siblings {
			add(other)
		}
	}
	return revision.WithNotes(tags, siblings, d.State.Named)
}

func (d *Decision) tagGroups() {
	for _, g := range d.snap.Groups {
		tags := d.wantedTags(g)
		// A change of tags may make one more model, so at the limit the spec's wait for the write that Azure refuses.
		if spec, _ := revision.ApplyTags(g.Tags, d.target.Template.Tags); maps.Equal(tags, spec) && !d.holdsModel(g) && isForModels(d.holdOn(ModelOf(g.ID, d.blueprint))) {
			continue
		}
		if maps.Equal(tags, g.Tags) {
			continue
		}
		reason := tagsChanged
		switch differs := func(key string) bool { return tags.Get(key) != g.Tags.Get(key) }; {
		case differs(revision.TagAutoscalerOff) && tags.Get(revision.TagAutoscalerOff) != "":
			reason = "cluster-autoscaler must leave the set alone for now"
		case differs(revision.TagAutoscalerOff):
			reason = "cluster-autoscaler may have the set back"
		case differs(revision.TagHalted):
			reason = "it records whether the rollout has halted"
		case differs(revision.TagSurge):
			reason = "it tells our surge from the scaler's count"
		case differs(revision.TagModel):
			reason = "it records the pool's other sets, and when each name in remove was given"
		}
		d.add(Step{Verb: TagGroup, Group: g, Reason: reason, Tags: tags})
	}
}
