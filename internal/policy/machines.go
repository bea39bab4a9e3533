package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/extension"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/window"
	"github.com/azpool/azpool/rollout"
)

const (
	// maxRebalances is how often a rollout tries to even out the zones at its end.
	maxRebalances = 3
	// A drain is stepped less often as it drags on, down to once in slowestDrain.
	slowestDrain = 20 * time.Second
	// diskRecheck is how often a drained machine is read whose delete would take someone else's disk.
	diskRecheck = time.Minute
)

// askPlanner returns the next moves. room, if not nil, is how many machines Azure would accept.
func (d *Decision) askPlanner(room *int) rollout.Plan { return d.planAt(d.stage, room) }

func (d *Decision) planAt(stage rollout.Stage, room *int) rollout.Plan {
	return rollout.Next(d.plannerInput(stage, room))
}

func (d *Decision) plannerInput(stage rollout.Stage, room *int) rollout.Input {
	in := rollout.Input{
		Budget: d.budget, Order: d.cfg.Order, Members: make([]rollout.Member, 0, len(d.members)+d.snap.Unseen),
		Zones: d.blueprint.Zones, CloudPlaces: d.can.HoldsModel || d.can.RollsItself, Rebalance: d.rebalancing(),
		Step: d.cfg.Step, Spot: d.blueprint.Template.Spot != nil, Stage: stage, Refill: true, Canaries: d.canaries(), Room: room,
	}
	// In an outage there is no telling that a replacement would do better, and after a refusal that it can be had.
	if in.MaxSurge > 0 && (d.outage && !d.anyOnTrialReady() || !d.cfg.Reimages && d.createRefusal(d.blueprint).Failures > 0) {
		in.MaxUnavailable = 0
	}
	for _, m := range d.members {
		in.Members = append(in.Members, d.forPlanner(m))
	}
	if d.cfg.Reimages {
		d.planInPlace(&in)
	}
	for _, m := range d.called {
		in.Members = append(in.Members, onItsWay(m))
	}
	for i := range d.snap.Unseen {
		in.Members = append(in.Members, rollout.Member{Name: fmt.Sprint("(unlisted ", i, ")"), Created: d.Now, Joining: true})
	}
	return in
}

// onItsWay is a machine that keeps its slot and does not count toward the floor, and that the planner leaves alone.
func onItsWay(m *member) rollout.Member {
	return rollout.Member{Name: m.Name, Zone: m.Zone, Created: m.Created, Running: m.Running, Joining: true, Protected: true}
}

// forPlanner hides from the planner what it must not act on.
func (d *Decision) forPlanner(m *member) rollout.Member {
	planned := m.Member
	planned.Hung = d.deleteHangs(m)
	if m.spared {
		// A scale-in still takes it first.
		planned.Outdated, planned.Suspect = "", true
	}
	switch {
	// An outside scaler may have removed it, and then wants no replacement.
	case m.absent() && (!d.cfg.ExternalScaling || m.Drain != rollout.NotDraining):
		planned.Deleting = true
	// It can be neither judged nor deleted, so another serves in its place.
	case m.isUnknown() && !m.Ready && !m.Protected && !d.outage && !d.cfg.RepairDisabled:
		planned.Deleting = true
	case m.vm.Missing && !m.Deleting:
		return onItsWay(m)
	case m.vm.Rebuilding() && !m.Deleting && !m.named && !d.cfg.Leaving():
		if !m.givenUp {
			return onItsWay(m)
		}
		planned.Dead = cmp.Or(m.failure(), "its rebuild was broken off")
	// Whatever else holds, one that is half rebuilt is never given back.
	case m.vm.Rebuilding():
		planned.Named = true
	// The model that it waits for cannot be written yet, and it would only be given the one that it has.
	case d.cfg.Reimages && !isStanding(m) && m.group != nil && m.group == d.snap.Current && m.Ready &&
		m.snapshot.Revision.Revision == m.group.Tags.Get(revision.TagRevision) && m.snapshot.Revision.Revision != d.target.Revision:
		planned.Outdated = ""
	case m.kept:
		planned.Deleting = true
	case m.vm.DrainIsFinal:
		// It is neither wanted again nor deferred.
		planned.Ready, planned.Protected, planned.Broken = false, false, cmp.Or(m.Broken, m.Outdated, "its drain has begun, and cannot be undone")
	case m.imminent:
		// Drained or not, it is nothing for the floor to rest on.
		planned.Ready, planned.Dead = false, m.endingSoon
	case m.reprieved:
		planned.Named, planned.Protected = false, true
	case m.Joining && m.Outdated != "" && isStanding(m) && m.extension.Verb != extension.Mismatch && d.isAwaited(m):
		planned.Outdated = ""
	}
	return planned
}

// isAwaited reports whether a pool that is below its floor can expect a joining member to serve, since others of its revision do.
func (d *Decision) isAwaited(m *member) bool {
	if d.awaited == nil {
		d.awaited = map[string]bool{}
		if serving := d.filter(isAvailable); len(serving) < d.budget.Floor() {
			for _, other := range serving {
				d.awaited[other.snapshot.Revision.Revision] = true
			}
		}
	}
	return d.awaited[m.snapshot.Revision.Revision]
}

// settled reports whether the machines are just those that the spec asks for.
func (d *Decision) settled(plan rollout.Plan) bool {
	return plan.Missing == 0 && plan.Leaving == d.count(isKept) && len(plan.Release)+len(d.called) == 0 && len(d.members) >= d.budget.Replicas &&
		d.count(func(m *member) bool { return !m.kept && (!m.Ready || m.ailing || m.vm.Missing || isDue(m)) }) == 0
}

// windowGate holds a rollout or a scale-in while no maintenance window is open.
func (d *Decision) windowGate() rollout.Stage {
	opens := window.NextOpening(d.cfg.Windows, d.Now)
	if opens.IsZero() || d.cfg.Leaving() || d.stage == rollout.Halted || d.count(isDue) == 0 && d.count(isLive) <= d.budget.Replicas && !d.rebalancing() {
		return rollout.Rolling
	}
	d.Wait(ReasonWindowClosed, "the next maintenance window opens at %s", opens.Format(time.RFC3339))
	d.Resting = true
	d.DueOrRequeue(opens)
	return rollout.Holding
}

// workloadGate holds a rollout while pods that it displaced cannot start. It reports whether the decision
// may go on, which it may not until the Nodes have been asked.
func (d *Decision) workloadGate() bool {
	d.suspectStrandingNodes()
	if !d.snap.Nodes.KnowWorkloads || d.cfg.IgnoreWorkloads || d.stage == rollout.Halted ||
		d.count(func(m *member) bool { return isDue(m) && m.Drain == rollout.NotDraining }) == 0 {
		return true
	}
	// Only this rollout's own nodes speak against it, or a bad one would hold the next and the way back.
	for _, m := range d.filter(func(m *member) bool { return m.Outdated == "" && m.vm.Node != nil && d.onTrial(m) }) {
		d.NewNodes = append(d.NewNodes, *m.vm.Node)
	}
	need := Need{Fact: WorkloadsStart}
	d.HeldAnyway = d.stage == rollout.Holding
	if len(d.NewNodes) == 0 {
		return true
	}
	if d.knows(need) {
		if d.State.Stranding == d.target.Revision {
			d.State.Stranding = ""
		}
		return true
	}
	d.restrict(rollout.Holding)
	d.awaitsWorkloads = true
	if stranded := d.evidence.Stranded; len(stranded) > 0 {
		d.State.Stranding = d.target.Revision
		why := fmt.Sprintf("no further node is drained while %s cannot start: %s", Several(len(stranded), "displaced pod"), FirstFew(stranded))
		if d.Trouble(ReasonPodsStranded, "%s", why); !d.HeldAnyway {
			d.Wait(ReasonPodsStranded, "%s", why)
			d.RequeueWithin(canaryInterval)
		}
	}
	return d.sought(need)
}

// suspectStrandingNodes has the next rollout take those first, or the pods that it displaces would land on them.
func (d *Decision) suspectStrandingNodes() {
	if d.State.Stranding == "" {
		return
	}
	for _, m := range d.members {
		m.Suspect = m.Outdated != "" && m.snapshot.Revision.Revision == d.State.Stranding
	}
	if d.count(isDue) == 0 {
		d.State.Stranding = ""
	}
}

// targets looks up the members that the planner names.
func (d *Decision) targets(steps []rollout.Step) (targets []Target) {
	for _, step := range steps {
		if m := d.named(step.Name); m != nil {
			targets = append(targets, Target{Machine: m.vm, Reason: step.Reason, Forced: m.forced})
		}
	}
	return targets
}

func (d *Decision) addFor(verb Verb, targets []Target) {
	if len(targets) > d.batch() {
		d.RequeueWithin(AtOnce)
	}
	if len(targets) > 0 {
		d.add(Step{Verb: verb, Targets: atMost(targets, d.batch())})
	}
}

// drain adds a plan's steps on Nodes.
func (d *Decision) drain(plan rollout.Plan) {
	deferred := d.targets(plan.Defer)
	for i := range deferred {
		deferred[i].deferred = true
	}
	d.addFor(Undrain, append(d.targets(plan.Release), deferred...))
	// The planner takes an unready machine whatever the floor.
	var drains []Target
	for _, t := range d.targets(plan.Drain) {
		if !d.cfg.Leaving() && !t.Ready && d.onlySeemsUnready(t.Machine) {
			d.Wait(ReasonInconsistentReads, "no read has shown whether %s runs", t.Name)
		} else if !d.takesCountAlong(d.named(t.Name), len(drains)) {
			drains = append(drains, t)
		}
	}
	d.timeDrains(len(drains) > 0 || d.snap.Nodes.None && len(plan.Delete) > 0)
	// Without Nodes a drain costs nothing and lasts for one pass, and a group that goes whole needs them all in it.
	if d.snap.Nodes.None && d.can.RollsItself && d.cfg.Leaving() && len(drains) > 0 {
		d.add(Step{Verb: Drain, Targets: drains})
	} else {
		d.addFor(Drain, drains)
	}
	d.continueDrains(plan.Continue)
}

// timeDrains keeps DrainsWait. Without Nodes a drain is void if its pass ends before the delete, so only that ends the wait.
func (d *Decision) timeDrains(wanted bool) {
	since := &d.State.Witnessed.DrainsWait
	sentSince := func(m *member) bool { return m.vm.SurelyDeleting() && !m.vm.DeletingSince.Before(*since) }
	switch {
	case !wanted:
		*since = time.Time{}
	case since.IsZero(), d.snap.Nodes.None && slices.ContainsFunc(d.members, sentSince):
		*since = d.Now
	}
}

func (d *Decision) continueDrains(steps []rollout.Step) {
	due := slices.DeleteFunc(d.targets(steps), func(t Target) bool {
		if disk := t.EndangeredDisk(); disk != "" && t.Drain.Done {
			d.Block(ReasonDrainBlocked, "deleting %s would delete the disk %s, which someone else attached; detach it", t.Name, disk.Name())
			if d.DueOrRequeue(t.ProbedAt.Add(diskRecheck)) {
				d.knows(Need{Fact: MachineRead, Machine: t.Machine})
			}
		}
		// Its drain is over, and only its delete is held.
		if t.Drain.Done && t.EndangeredDisk() == "" {
			return true
		}
		return !d.DueOrRequeue(t.DrainStepped.Add(DrainInterval(d.Now.Sub(t.DrainStarted))))
	})
	if len(due) > 0 {
		d.add(Step{Verb: ContinueDrain, Targets: due})
	}
}

// DrainInterval is the time between the steps of a drain that has lasted that long.
func DrainInterval(lasted time.Duration) time.Duration {
	return min(max(NodeInterval, lasted/50), slowestDrain)
}

// withoutThoseKept leaves out the machines that were drained on notice and that the floor still needs. One
// comes back from a restart, and a scaler would take the loss of any for a lower count.
func (d *Decision) withoutThoseKept(targets []Target) []Target {
	// A Node that never comes back keeps its notice, and must not hold the slot that another repair needs.
	needsSlot := !d.outage && len(d.members) >= d.budget.Peak() && d.count(func(m *member) bool { return m.Joining }) == 0
	worthKeeping := func(m *member) bool {
		if m.vm.DrainIsFinal || needsSlot && !m.Ready && d.Now.Sub(m.vm.Since) >= d.cfg.RepairAfter {
			return false
		}
		return m.announced == cloud.NoticeRestart && !m.Named || m.announced != "" && d.cfg.ExternalScaling
	}
	spare := d.count(func(m *member) bool { return m.Available() || worthKeeping(m) }) - d.budget.Floor()
	// A pool that is reimaged may not get another VM.
	if d.cfg.Reimages {
		spare -= d.budget.MaxUnavailable
	}
	return slices.DeleteFunc(targets, func(t Target) bool {
		if !worthKeeping(d.named(t.Name)) {
			return false
		}
		if spare--; spare < 0 {
			d.Wait(ReasonBudget, "keeping %s, drained, until another stands in for it", t.Name)
		}
		return spare < 0
	})
}

// deletable are the drained machines that may go now.
func (d *Decision) deletable(plan rollout.Plan) []Target {
	targets := d.unheld(Delete, d.withinScalersCount(d.withoutThoseKept(d.targets(plan.Delete))))
	return slices.DeleteFunc(targets, func(t Target) bool { return t.Unreadable != "" })
}

// delete adds a step for the drained machines of each group that removes its own, or one for them all.
func (d *Decision) delete(plan rollout.Plan) {
	targets := append(d.makeStandbysOf(d.deletable(plan)), d.spentStandbys()...)
	for i, t := range targets {
		if t.Forced {
			targets[i].Reason = fmt.Sprintf("forced after a drain of %v; %s", d.cfg.DrainTimeout, strings.TrimPrefix(t.Reason, "drained; "))
		}
	}
	if !d.can.HoldsModel && !d.can.RollsItself {
		d.addFor(Delete, targets)
		return
	}
	for _, g := range d.snap.Groups {
		// Failed creates may keep a group busy, and only deleting them frees it.
		canRecord := !d.snap.UpdatesRefused && (g.BusySince.IsZero() || d.Now.Sub(g.BusySince) <= PreemptAfter)
		awaitsSurge := len(targets) > 0 && canRecord && d.surgeIsBehind(g)
		// Until its name is dated, a deleted machine's ID could pass to a new one, and the name with it.
		awaitsNames := len(targets) > 0 && canRecord && d.can.HoldsModel && !d.cfg.Leaving() && !d.namesAreIn(g.Tags)
		batch := slices.DeleteFunc(slices.Clone(targets), func(t Target) bool {
			m := d.named(t.Name)
			return m.group != g || awaitsNames && m.named || awaitsSurge && m.Created.After(d.State.Witnessed.Surge.After)
		})
		if d.can.RollsItself || d.batch() < MaxBatch {
			batch = atMost(batch, d.batch())
		}
		if len(batch) > 0 {
			d.add(Step{Verb: Delete, Group: g, Targets: batch})
		}
	}
}

// rebalancing reports whether a rollout in a group that places its own machines has come to evening out its zones.
func (d *Decision) rebalancing() bool {
	t := d.State.Trial
	// Azure counts the old machines when it places a new one, so they must be gone first.
	if !d.can.HoldsModel || d.cfg.KeepsOutdated || d.cfg.Reimages || t.Key == "" || t.Rebalances > maxRebalances || len(d.target.Zones) < 2 ||
		slices.ContainsFunc(d.members, func(m *member) bool { return m.Zone == "" || m.Outdated != "" }) {
		return false
	}
	fewest, most := d.zoneSpread()
	return most-fewest > 1 || t.Rebalances > 0 && d.count(isLive) > d.budget.Replicas
}

// zoneSpread returns the machines in the emptiest and in the fullest zone.
func (d *Decision) zoneSpread() (fewest, most int) {
	fewest = len(d.members)
	for _, zone := range d.target.Zones {
		n := d.count(func(m *member) bool { return m.Zone == zone })
		fewest, most = min(fewest, n), max(most, n)
	}
	return fewest, most
}
