package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// A managed group replaces and repairs its own machines, and runs one operation at a time. The pool keeps
// its settings and its count, and drains only the machines that the caller names or that were evicted, or all
// before a delete. For settings that it cannot change, managed_move.go takes the machines to another group.

// maxResumes is how often a group that calls its upgrade finished is written to for its old nodes.
const maxResumes = 2

func (d *Decision) decideManaged() {
	if !d.staysInRegion() {
		return
	}
	g := d.snap.Current
	d.dateNames(g != nil && d.snap.Unseen == 0 && !slices.ContainsFunc(d.snap.Groups, func(g *inventory.Group) bool { return !d.allListed(g) }))
	if d.markEvicted(); len(d.snap.Groups) > 1 && !d.cfg.Leaving() {
		d.decideMove()
		return
	}
	if g != nil {
		d.findUnreached(g)
		d.recallHalt(g)
	}
	// The budget binds named removals. The group keeps its own for the rest.
	d.budget, d.stage = d.cfg.Budget(d.managedReplicas(g)), rollout.Holding

	switch owned := g != nil && d.cfg.Ref.Owns(g.Tags); {
	case d.in.Wrote:
	case d.snap.HostGone:
		// The Nodes' own server is gone too as a rule, so they are not waited for.
		if d.doneAsItIs = true; !d.cfg.Paused && !d.cfg.observeOnly() {
			d.syncNodes()
		}
	case d.cfg.Paused:
		d.Wait(ReasonPaused, "the pool is paused")
		d.doneAsItIs = !d.cfg.Leaving() && owned && d.applied(g) && d.arrived(g)
	case d.cfg.Leaving() && d.cfg.observeOnly():
		d.leaveUntouched(owned)
	case d.cfg.Leaving() && g == nil:
		if tidy := d.syncNodes(); len(d.members) > 0 {
			d.Wait(ReasonDeleting, "the agent pool is gone; %s of it left", Several(len(d.members), "machine"))
		} else if tidy {
			d.add(Step{Verb: Finish, Last: true})
		}
	case d.cfg.Goal == ToDelete && !owned:
		// The pool may have had a group under its other name.
		if chores, _ := d.strayChores(); len(chores[ForgetNodes]) > 0 {
			d.add(Step{Verb: ForgetNodes, Chores: chores[ForgetNodes]})
		} else {
			d.add(Step{Verb: Finish})
		}
	case d.cfg.Leaving() && !owned:
		// Our last write may have released it and still be running. Beside an evicted machine it may never end.
		if d.State.Operation == nil || d.count(isUnwanted) > 0 || !d.isBusy(g) {
			d.add(Step{Verb: Finish})
		}
	case g == nil && d.cfg.Existing != nil && !d.cfg.MayBeAbsent:
		d.blockAbsent(d.cfg.Existing[0])
	case d.cfg.observeOnly():
		d.doneAsItIs = true
	case g == nil:
		d.createManaged()
	case !owned:
		d.adoptManaged(g)
	case d.cfg.Goal == ToRelease:
		if d.releaseNodes() && !d.waitsToLeave() && !d.isStopped(g) {
			d.write(g, Step{Reason: Released, Tags: revision.WithoutOurs(g.Tags), Settings: d.settingsAfterMove(g)})
		}
	case d.cfg.Goal == ToDelete:
		d.deleteManaged()
	default:
		d.reconcileManaged(g)
	}
}

// findUnreached looks for the machines that an unfinished upgrade has not reached. Another operation, such
// as deleting machines, can succeed after an upgrade has failed.
func (d *Decision) findUnreached(g *inventory.Group) {
	mayResume, minor := d.State.Witnessed.Resumes < maxResumes, g.Version[:max(0, strings.LastIndexByte(g.Version, '.'))]
	behind := func(m *member) bool { return m.vm.Node != nil && compareVersions(m.vm.Node.KubeletVersion, minor) < 0 }
	if g.State != cloud.Succeeded || d.State.Unfinished || mayResume && (d.count(behind) > 0 || d.keepsAReplacedImage(g)) {
		if d.markUnreached(g); !d.in.Wrote {
			d.State.Unfinished = g.State.Settled() && d.count(isDue) > 0 && mayResume && (g.State != cloud.Succeeded || d.upgradeIsOurs(g))
		}
	}
}

func (d *Decision) reconcileManaged(g *inventory.Group) {
	tidy := d.syncNodes()
	// One that is running is taken for the one that the spec asks for, whose start may have been lost with Status.
	if g.State == cloud.UpgradingNodeImage && d.State.NodeImage == "" {
		d.State.NodeImage = Clip(d.target.NodeImageUpgrade)
	}
	if d.aborts(g) || d.isBusy(g) || d.awaitsLeftovers() || d.endsMove(g) || d.beginsMove(g) {
		return
	}
	applied := d.applied(g)
	if applied && d.arrived(g) && !d.State.Unfinished {
		d.State.NodeImage, d.State.Operation, d.State.Backoff, d.State.Witnessed.Repeats = "", nil, Backoff{}, 0
		// Names that have left remove go out of the tag, so that they can be given again.
		wanted := revision.ReadNotes(revision.WithNotes(g.Tags, nil, d.State.Named))
		tags, unrecorded := revision.RecordApplied(g.Tags, d.target.Shape)
		switch mayWrite := !d.cfg.Abort && !g.Stopped && !d.snap.UpdatesRefused; {
		case mayWrite && unrecorded:
			d.write(g, Step{Reason: "it records what the overrides set", Tags: tags})
		case mayWrite && !revision.ReadNotes(g.Tags).IsWithin(wanted):
			d.write(g, Step{Reason: "names have left remove", Tags: g.Tags})
		case tidy:
			d.add(Step{Verb: Finish, Last: true})
		}
		return
	}
	failed := g.State != cloud.Succeeded
	if d.heldByAbort() || d.isStopped(g) || applied && d.leavesFailedUpgrade(g) || failed && !d.mayRetry(g) {
		return
	}
	// Any write resumes a failed operation, so one of its own is needed only if no other is due.
	onlyFailed := (failed || d.State.Unfinished) && d.count(isUnwanted) == 0 && d.countHolds(g)
	evicted := d.count(func(m *member) bool { return m.Dead != "" && m.Drain != rollout.Blocked }) > 0
	if onlyFailed || !applied && !evicted && (failed || !d.growsFirst(g)) {
		if d.updateManaged(g) {
			return
		}
		// Settings that cannot be had do not keep a group from its count.
		if onlyFailed && failed {
			if !d.leavesFailedUpgrade(g) {
				d.resume(g)
			}
			return
		}
	}
	d.scaleManaged(g)
}

// aborts cancels the group's operation if that is called for, and reports whether it is.
func (d *Decision) aborts(g *inventory.Group) bool {
	switch {
	case g.State.Settled() || g.State == "" || g.State == cloud.Canceling || g.State == cloud.Deleting:
		return false
	case d.cfg.Abort && !d.cfg.Leaving():
		d.add(Step{Verb: AbortGroup, Group: g, Reason: "aks.abort is set"})
		return true
	}
	return d.freesFromDead(g)
}

// applied reports whether the group has the spec's settings and tags.
func (d *Decision) applied(g *inventory.Group) bool {
	_, retag := revision.ApplyTags(g.Tags, d.target.Template.Tags)
	return !retag && revision.Read(g.Tags).Model == d.target.Model && len(revision.Drift(g.Shape, d.target.Shape)) == 0
}

// arrived reports whether the group has finished, and just the wanted machines exist and serve.
func (d *Decision) arrived(g *inventory.Group) bool {
	serving := d.count(func(m *member) bool { return m.Available() && !m.Named && !m.vm.Missing })
	return g.State == cloud.Succeeded && d.countHolds(g) && d.allListed(g) && len(d.members) == d.budget.Replicas && serving == d.budget.Replicas
}

// isBusy reports, and says, that the group is running an operation.
func (d *Decision) isBusy(g *inventory.Group) bool {
	switch {
	case g.State.Settled():
		return false
	case g.State == "":
		d.Wait(ReasonInconsistentReads, "the %s shows no provisioning state", g.Noun)
	default:
		d.Wait(ReasonBusy, "the %s is %s", g.Noun, g.State)
	}
	d.Moving, d.awaitsOperation = true, true
	return true
}

// anyIsBusy is the same for all groups, since their host may take only one operation at a time.
func (d *Decision) anyIsBusy() bool { return slices.ContainsFunc(d.snap.Groups, d.isBusy) }

// waitsToLeave reports whether an operation keeps a Delete or Release waiting, and ends one that may hang.
func (d *Decision) waitsToLeave() bool {
	return slices.ContainsFunc(d.snap.Groups, d.aborts) || d.anyIsBusy()
}

// isStopped reports, and says, that the group's machines have been stopped.
func (d *Decision) isStopped(g *inventory.Group) bool {
	if g.Stopped {
		d.Block(ReasonRefused, "the %s is stopped; start it to go on", g.Noun)
	}
	return g.Stopped
}

// heldByAbort reports, and says, that the spec allows no new operation.
func (d *Decision) heldByAbort() bool {
	if d.cfg.Abort {
		d.Block(ReasonAborted, "aks.abort is set; unset it to go on")
	}
	return d.cfg.Abort
}

// mayRetry learns why our last operation failed, if it did, and reports whether the back-off is over.
func (d *Decision) mayRetry(g *inventory.Group) bool {
	if d.State.Operation != nil {
		if !d.knows(Need{Fact: OperationEnded}) {
			return false
		}
		d.State.Operation = nil
		if failure := d.scrubbed(d.evidence.Failure); failure != nil {
			d.managedOperationFailed(failure)
		} else if g != nil {
			d.managedOperationFailed(&cloud.Error{Kind: cloud.UnknownOutcome, Resource: g.ID, Message: fmt.Sprintf("the %s is %s", g.Noun, g.State)})
		}
	}
	b := d.State.Backoff
	if b.Failures == 0 || b.Revision != d.target.Revision {
		return true
	}
	if b.Reason != ReasonBusy {
		d.Trouble(b.Reason, "%s", b.Message)
	}
	if !d.DueOrRequeue(b.Until()) {
		d.Add(b.wait())
		return false
	}
	return true
}

func (d *Decision) managedOperationFailed(failure *cloud.Error) {
	d.FailedUpdates = append(d.FailedUpdates, failure)
	if d.backOff(d.target, &d.State.Backoff, failure, 0); failure.Problem == cloud.DrainFailed {
		d.State.Backoff.Reason = ReasonDrainBlocked
	} else if failure.Kind == cloud.Conflict {
		// Another group's operation superseded ours, which is no fault of this one.
		d.State.Backoff.Reason = ReasonBusy
	}
}

func (d *Decision) createManaged() {
	switch {
	case d.heldByAbort() || !d.mayRetry(nil):
	case d.snap.Misfit != nil:
		d.Reject(d.snap.Misfit)
	default:
		d.add(Step{
			Verb: CreateGroup, Reason: "the cluster has no such agent pool, and the spec wants " + Several(d.budget.Replicas, "machine"),
			Count: new(d.budget.Replicas), Template: &d.target.Template, Settings: &d.target.Settings, Tags: d.stampedTags(nil, d.target.Stamp, d.target.Shape),
		})
	}
}

// stampedTags are a group's tags with the spec's, and with a record of the items that are the pool's to remove.
func (d *Decision) stampedTags(have cloud.Tags, stamp revision.Stamp, ours revision.Shape) cloud.Tags {
	tags, _ := revision.ApplyTags(have, d.target.Template.Tags)
	return revision.RecordItems(tags.With(d.cfg.Ref.Tags()).With(stamp.SetTags()), ours)
}

// adoptManaged only tags a group. Settings that change in place follow in a write of their own.
func (d *Decision) adoptManaged(g *inventory.Group) {
	if d.cfg.Existing == nil {
		d.Block(ReasonNotOurs, "the %s %s exists and is not this pool's; adopt it or choose another name", g.Noun, d.cfg.Ref.Pool)
		return
	}
	if len(g.Objections) == 0 && (d.isBusy(g) || d.heldByAbort()) {
		d.State.Refused = false
		return
	}
	mismatches := d.mismatches(g)
	objections := slices.Concat(g.Objections, d.tagObjections(g), mismatchObjections(mismatches))
	if d.ownsCount() && g.State == cloud.Succeeded {
		objections = append(objections, d.countObjections()...)
	}
	if d.refuseAdoption(objections) {
		return
	}
	stamp, ours := d.target.Stamp, d.target.Shape
	if len(mismatches) > 0 || len(d.target.Template.Overrides) > 0 {
		// The labels and taints that it finds are taken over too, so that the next write makes them the spec's.
		stamp.Model, ours.Settings = unknownModel, g.Shape.Settings
	}
	d.write(g, Step{Reason: Adopted, Tags: d.stampedTags(revision.WithoutOurs(g.Tags), stamp, ours)})
}

// deleteManaged drains every node, by the spec's timeouts, and then deletes the groups one by one.
func (d *Decision) deleteManaged() {
	if d.syncNodes(); d.waitsToLeave() {
		return
	}
	// A failure from before the delete is no reason to hold it back.
	if op := d.State.Operation; op != nil && op.Started.Before(d.State.Leaving) {
		d.State.Operation = nil
	}
	g := d.snap.Current
	if g.State != cloud.Succeeded && !d.mayRetry(g) {
		return
	}
	// The autoscaler would replace the drained nodes. And the mode User is refused for a cluster's last
	// System pool just as the delete would be, but before any node is drained. Of two, the one that
	// serves more comes last, so that such a refusal leaves the cluster a System pool with nodes.
	for _, g := range slices.SortedStableFunc(slices.Values(d.snap.Groups), func(a, b *inventory.Group) int { return d.servingIn(a) - d.servingIn(b) }) {
		if settings := settingsOf(g); !g.Stopped && (settings.Mode == cloud.ModeSystem || settings.Autoscaling != nil) {
			settings.Mode, settings.Autoscaling = cloud.ModeUser, nil
			d.write(g, Step{Reason: "the pool is about to be drained and deleted", Tags: g.Tags, Settings: &settings})
			return
		}
	}

	d.stage = rollout.Rolling
	d.plan = new(d.askPlanner(nil))
	if d.drain(*d.plan); len(d.plan.Delete) == d.count(isLive) {
		d.deleteDrained(g)
	}
}

// deleteDrained deletes a group with the machines that it still has.
func (d *Decision) deleteDrained(g *inventory.Group) {
	live := d.count(func(m *member) bool { return m.group == g })
	forced := d.count(func(m *member) bool { return m.group == g && m.forced })
	d.add(Step{
		Verb: DeleteGroup, Group: g, Reason: fmt.Sprintf("%d of its %d nodes are drained, and no other is waited for", live-forced, live),
		// Without Nodes, the group's own drain is the one that has had its time.
		Force: forced > 0 || d.cfg.ForceDrains && d.State.Backoff.Reason == ReasonDrainBlocked,
	})
}

// settingsOf are a group's own, for a write that is not to name a version.
func settingsOf(g *inventory.Group) cloud.AgentPoolSettings {
	settings := g.Shape.Settings
	settings.KubernetesVersion = ""
	return settings
}

// updateManaged applies the spec's settings, which also resumes an operation that failed. It reports whether it may.
func (d *Decision) updateManaged(g *inventory.Group) bool {
	diff := d.diff(g)
	switch {
	case len(diff.refusals) > 0:
		d.Reject(diff.refusals...)
		return false
	case len(diff.fixed) > 0:
		// It is for beginsMove to say why there is no successor.
		return false
	case d.isHeld(ModelOf(g.ID, d.target)):
		return false
	// The tag that records an image upgrade is written once that has run.
	case diff.newImage && d.State.NodeImage != Clip(d.target.NodeImageUpgrade):
		if count := d.standingCount(g); g.Shape.Settings.Autoscaling == nil && count != d.recordedCount(g) {
			d.resize(g, countFirst, count, 0)
		} else if d.cfg.ExternalScaling && revision.ReadUpgrade(g.Tags).Count != count {
			d.write(g, Step{Reason: "it records the count before an upgrade", Tags: d.withUpgradeRecord(g, g.Tags, isLive)})
		} else {
			d.add(Step{Verb: RefreshImage, Group: g, Reason: "the spec changed " + revision.PathNodeImage})
		}
		return true
	}

	written := revision.KeepItems(g.Shape, d.target.Shape)
	// Naming no version, a write never undoes or repeats an automatic patch.
	if written.Settings.KubernetesVersion = ""; diff.newVersion {
		written.Settings.KubernetesVersion = d.target.Settings.KubernetesVersion
	}
	step := Step{
		Reason: "the pool lacks the spec's " + cmp.Or(strings.Join(pathsOf(diff.changes, revision.NewMachinesOnly), ", "), "tags or settings"),
		Tags:   d.stampedTags(g.Tags, d.target.Stamp, d.target.Shape), Template: &written.Template, Settings: &written.Settings,
	}
	if _, newOS := findChange(diff.changes, "aks.osSKU"); newOS && !strings.EqualFold(written.Settings.OSSKU, g.Shape.Settings.OSSKU) {
		step.Tags = d.withUpgradeRecord(g, step.Tags, isLive)
	} else if diff.newImage || diff.newVersion || d.upgradeIsOurs(g) {
		step.Tags = d.withUpgradeRecord(g, step.Tags, func(m *member) bool { return diff.newImage && m.snapshot.OldImage })
	}
	if d.applied(g) {
		step.Reason = "the last operation ended " + string(g.State) + " with work left to do"
	}
	if g.State == cloud.Succeeded && d.State.Unfinished {
		step.purpose = resumesUpgrade
	}
	d.write(g, step)
	return true
}
