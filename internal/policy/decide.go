package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/supply"
	"github.com/azpool/azpool/internal/template"
	"github.com/azpool/azpool/rollout"
)

// Input is all that a decision rests on.
type Input struct {
	Config *Config
	// Target is what machines are judged against. The snapshot was made for new machines of the Detour, if there is one, or else of Target.
	Target   *Blueprint
	Detour   *Detour
	Snapshot *inventory.Snapshot
	State    State
	Prior    Prior
	Evidence *Evidence
	// Bans are the offerings that have failed lately.
	Bans  supply.Bans
	Holds Holds
	// Wanted is another pool's latest want of the quota that this one's standbys hold.
	Wanted supply.Want
	// Batch, if it is set, is the most machines that a step can take on within the caller's deadline.
	Batch int
	// Wrote says that this pass has already sent a write to a group.
	Wrote bool
	// Rehearsal says that no step will be carried out, so that those on machines must not wait for those on groups.
	Rehearsal bool
}

// Prior is what the last Status says of the pool, apart from its conditions.
type Prior struct {
	// Rolling says that a rollout was under way, or the revision another.
	Rolling bool
	// Read says that the pool had been read, and HadGroup that it had a group.
	Read, HadGroup bool
	// Machines is how many it had that were not deleting.
	Machines int
}

// Decision is what to do about one snapshot. To decide again from its State, and without
// the snapshot's Departed, gives the same steps.
type Decision struct {
	// Needs is evidence without which the decision is not final. Its steps are then void.
	Needs []Need
	// Order is what a need for [Supply] asks about, and NewNodes the same for [WorkloadsStart].
	Order    Order
	NewNodes []cloud.Node
	// HeldAnyway says that the answer to [WorkloadsStart] is only for the report, so that a failure to get it is no trouble.
	HeldAnyway bool
	// Retarget says that the snapshot must be made again: for Detour, or else since a halt has been dropped.
	// A new halt changes the target only with the next pass.
	Retarget bool
	Detour   *Detour
	Steps    []Step
	Lesson
	// Report holds for as long as the decision does.
	Report

	cfg *Config
	// target is what machines are judged against, and blueprint what new ones are made from.
	target, blueprint *Blueprint
	snap              *inventory.Snapshot
	can               inventory.Abilities
	evidence          *Evidence
	in                Input

	// machines are the members and the standbys. Those that are called are about to be members.
	machines, members []*member
	standbys, called  []*member
	// standbysWait says that they are not yet as the spec asks, and standbysMove that some are on their way.
	standbysWait, standbysMove bool
	byName                     map[string]*member
	budget                     rollout.Budget
	stage                      rollout.Stage
	// plan is the planner's last answer, if it is to be explained.
	plan *rollout.Plan
	// outage says that too many nodes are unready for the fault to be theirs.
	outage bool
	// awaitsWorkloads says that the rollout is held until displaced pods are known to start.
	awaitsWorkloads bool
	// awaitsOperation says that a group which rolls itself is busy, and so takes no change of the spec.
	awaitsOperation bool
	// steering says that the pass got as far as judging the rollout, and doneAsItIs that it has nothing to do or prove.
	steering, doneAsItIs bool
	// undecided says that the reads were too doubtful to judge the pool by.
	undecided bool
	// vouched says that the State's trial is this Manager's own, or has been held against Azure.
	vouched bool
	// modelWaits says that a group's model is to be written later, and tagsWait the same of a machine's tags.
	modelWaits, tagsWait bool
	// autoscalerAway is worked out once, and awaitsAutoscaler says that the rollout is held only until that is so.
	autoscalerAway   *bool
	awaitsAutoscaler bool
	// awaited is worked out once, by isAwaited.
	awaited map[string]bool
	// move is set while the machines of a group that rolls itself go to another.
	move *move
	// lastTrouble is named only if there is no other.
	lastTrouble Wait
}

// Decide is the whole policy.
func Decide(in Input) *Decision {
	d := &Decision{cfg: in.Config, target: in.Target, snap: in.Snapshot, can: in.Snapshot.Can, evidence: in.Evidence, in: in}
	if d.blueprint = in.Target; in.Detour != nil {
		d.blueprint = in.Detour.Blueprint
	}
	d.State, d.Now, d.Once.Now = in.State, in.Snapshot.Ours, in.Snapshot.Ours
	d.countScaledIn()
	d.classify()
	if d.can.RollsItself {
		d.decideManaged()
	} else {
		d.decideRolled()
	}
	d.State.Witnessed.CanWait = d.canWait()
	if d.vouched {
		d.State.Witnessed.Trial = d.State.Trial
	}
	return d
}

// canWait reports whether the pool is rolling or leaving, and is neither short of machines nor in need of a repair.
func (d *Decision) canWait() bool {
	if d.cfg.Leaving() || d.State.Trial.Key == "" {
		return d.cfg.Leaving()
	}
	sound := d.count(func(m *member) bool { return m.failure() == "" && (isStanding(m) || isRebuilding(m)) })
	return sound+d.snap.Unseen >= d.budget.Floor() && d.count(func(m *member) bool { return m.Broken != "" && isStanding(m) }) == 0 &&
		len(d.members)+d.snap.Unseen >= d.budget.Replicas-min(d.budget.MaxUnavailable, d.count(isDue))
}

// decideRolled is for a pool whose machines our own planner replaces.
func (d *Decision) decideRolled() {
	d.budget = d.cfg.Budget(d.replicas())
	if !d.followOperation() || !d.reviewTrial() || !d.staysInRegion() {
		return
	}
	allSeen := d.snap.Unseen == 0 && len(d.snap.MissingGroups) == 0 && !slices.ContainsFunc(d.snap.Groups, func(g *inventory.Group) bool { return g.Disagrees })
	d.dateNames(allSeen)
	defer d.reportUnprotected(allSeen)
	d.reviewExtensions()
	d.diagnose()
	d.diagnoseStandbys()
	d.heedNotices()
	d.reprieve()

	switch {
	case d.cfg.Paused:
		d.Wait(ReasonPaused, "the pool is paused")
		d.doneAsItIs = !d.cfg.Leaving() && d.settled(d.askPlanner(nil)) && d.standbysAreParked()
	case d.cfg.Leaving() && d.cfg.observeOnly():
		d.leaveUntouched(len(d.snap.Groups)+len(d.machines) > 0)
	case d.cfg.Goal == ToRelease:
		d.release()
	case !d.adopt():
	case d.cfg.observeOnly():
		d.doneAsItIs = true
	default:
		d.extend()
		d.reconcile()
	}
}

// reconcile takes the pool toward its spec or, for Delete, toward no machines and no group.
func (d *Decision) reconcile() {
	d.steering = true
	// Where a scaler's count is that of the machines, none may be unknown.
	countsMachines := d.cfg.ExternalScaling && !d.can.HoldsModel && !d.cfg.Leaving()
	if !d.readsAgree() || countsMachines && (!d.knows(Need{Fact: Census}) || !d.hasReadWhatCounts()) {
		d.stage, d.undecided = rollout.Holding, true
		d.plan = new(d.askPlanner(new(0)))
		d.continueDrains(d.plan.Continue)
		return
	}
	d.stage = d.judgeTrial()
	d.recordFailures()
	d.restrict(d.windowGate())
	if !d.workloadGate() || !d.considerDetour() {
		return
	}
	d.keepOneFailed()
	d.lowerBarrier()
	ready := d.keepGroups()
	// A halt is recorded before anything else is done, and a rollback begins with the next pass.
	if d.awaitsHaltRecord() || d.isAboutToRollBack() {
		d.Wait(ReasonBusy, "the rollout is halting")
		d.Moving = true
		d.RequeueWithin(NodeInterval)
		return
	}
	// A missing machine may not be there to take the place of one that would go.
	if d.undecided = d.count(func(m *member) bool { return m.vm.Missing && !m.isUnknown() && !d.forPlanner(m).Deleting }) > 0; !ready || d.undecided {
		d.restrict(rollout.Holding)
	}

	d.giveUpRebuilds()
	d.callStandbys()
	plan, create := d.planWithinSupply(ready)
	tidy := d.syncNodes()
	aside := d.keepStandbys(&plan, &create, ready)
	rebuilds := d.rebuild(&plan, &aside, ready)
	d.addFor(SetAside, aside)
	d.drain(plan)
	d.addFor(RecordRebuilds, rebuilds[RecordRebuilds])
	if len(create.Offerings) > 0 {
		d.add(create)
	}
	d.delete(plan)
	d.sendRebuilds(rebuilds)
	d.getPastHungDeletes()
	d.plan = &plan

	settled := d.settled(plan) && !d.standbysMove && (d.in.Detour == nil || d.stage == rollout.Halted)
	if cleared := d.clearAway(settled || d.stage == rollout.Halted && plan.Leaving+plan.Missing == d.count(isKept)); cleared && settled && tidy && ready && !d.modelWaits && !d.tagsWait {
		d.add(Step{Verb: Finish, Last: true})
	}
}

// restrict lowers the stage to one that a window, a new principal or the like allows. The strictest wins.
func (d *Decision) restrict(stage rollout.Stage) { d.stage = max(d.stage, stage) }

func (d *Decision) batch() int { return cmp.Or(d.in.Batch, MaxBatch) }

func (d *Decision) add(step Step) { d.Steps = append(d.Steps, step) }

// readsAgree says so if they do not.
func (d *Decision) readsAgree() bool {
	if found := d.snap.WrongKind; found != "" {
		d.RejectKind(d.target, found)
		return false
	}
	// Machines that are made one by one do not depend on their group.
	if !d.noGroupMissing(d.can.HoldsModel) && d.can.HoldsModel {
		return false
	}
	if d.snap.Disagreement != "" {
		d.Wait(ReasonInconsistentReads, "%s", d.snap.Disagreement)
	}
	return d.snap.Disagreement == ""
}

// RejectKind refuses a spec whose kind cannot have what was found with the pool's tags.
func (r *Report) RejectKind(target *Blueprint, found string) {
	r.WrongKind = true
	r.Reject(&cloud.FieldError{Field: "kind", Cause: fmt.Sprintf("it is %s, but the pool has %s, and its kind cannot change", target.Container, found)})
}

// noGroupMissing says so if one is, apart from one that may be made again if the caller would.
func (d *Decision) noGroupMissing(wouldRemake bool) bool {
	for _, g := range d.snap.MissingGroups {
		if !wouldRemake || !g.Remakeable || d.cfg.Leaving() {
			d.WaitForGroup(g.Name)
			return false
		}
	}
	return true
}

// WaitForGroup says that a group is missing.
func (r *Report) WaitForGroup(name string) {
	r.Wait(ReasonInconsistentReads, "the scale set %s is not found, which may be a false reading; reading it again", name)
}

// staysInRegion refuses a spec that would move existing machines to another.
func (d *Decision) staysInRegion() bool {
	locations := make([]string, 0, len(d.snap.Groups)+1)
	for _, g := range d.snap.Groups {
		locations = append(locations, g.Location)
	}
	if len(d.members) > 0 {
		locations = append(locations, d.members[0].vm.Location)
	}
	for _, location := range locations {
		if location != "" && location != d.cfg.Location && template.NormalizeLocation(location) != d.cfg.Location && !d.cfg.Leaving() {
			d.Reject(&cloud.FieldError{Field: "location", Cause: fmt.Sprintf("the pool is in %s and cannot move to %s", location, d.cfg.Location)})
			return false
		}
	}
	return true
}

// replicas is how many machines the pool should have.
func (d *Decision) replicas() int {
	switch {
	case d.cfg.Goal == ToDelete:
		return 0
	case d.cfg.ExternalScaling || d.cfg.Replicas == nil:
		return d.scalersCount()
	}
	return *d.cfg.Replicas
}
