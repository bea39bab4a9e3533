package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// A drained instance is rebuilt in place where the planner would delete it and make another. Its Node keeps a
// record, which is written before each request and closed only once a new disk and a new boot have been seen:
//
//	begun -> Upgrade -> armed -> Reimage -> done
//
// Until it is done the instance is neither old nor new, and is never given back.

const (
	// armedFor is how old a record may be when the reimage is sent, since the time to come back runs from it.
	armedFor = time.Minute
	// triesInPlace is how often an instance is reimaged in vain before it is replaced, if others of the revision serve.
	triesInPlace = 2
	// An action that had no effect is repeated after a pause that doubles.
	firstActionPause, longestActionPause = 5 * time.Second, 5 * time.Minute
)

func isRebuilding(m *member) bool { return m.vm.Rebuilding() }

func hasRebuildAhead(m *member) bool {
	return isRebuilding(m) && !m.givenUp && !m.named && !m.vm.Missing
}

// canRebuild reports whether a reimage could bring a member to the present model.
func (d *Decision) canRebuild(m *member) bool {
	g := d.snap.Current
	return d.cfg.Reimages && !d.cfg.Leaving() && g != nil && m.group == g && m.vm.Node != nil && m.vm.UID != "" && !m.named && !m.vm.Power.Off() &&
		(m.vm.Size == "" || strings.EqualFold(m.vm.Size, d.blueprint.Template.Size))
}

// wantsRebuild reports whether a member is to go only for its model.
func (d *Decision) wantsRebuild(m *member) bool {
	return (m.Outdated != "" || m.Broken == freesAModel) && m.Dead == "" && m.vm.NoticedAt.IsZero() && !m.vm.Missing && !isRebuilding(m) && d.canRebuild(m)
}

// leavers are the old machines that the surge stands in for, from the zones where it has landed. They go last.
func (d *Decision) leavers() map[string]bool {
	excess, inZone := -d.budget.Replicas, map[string]int{}
	old := map[string][]*member{}
	for _, m := range d.filter(func(m *member) bool { return m.Dead == "" && !m.Named }) {
		excess++
		if inZone[m.Zone]++; isDue(m) && d.wantsRebuild(m) {
			old[m.Zone] = append(old[m.Zone], m)
		}
	}
	leaving := map[string]bool{}
	for ; excess > 0; excess-- {
		var zone string
		for z, members := range old {
			if len(members) > 0 && (len(old[zone]) == 0 || cmp.Or(cmp.Compare(inZone[z], inZone[zone]), cmp.Compare(z, zone)) > 0) {
				zone = z
			}
		}
		if last := len(old[zone]) - 1; last >= 0 {
			leaving[old[zone][last].Name], old[zone] = true, old[zone][:last]
			inZone[zone]--
		}
	}
	return leaving
}

// planInPlace tells the planner that machines keep their zones, so that it holds none back to steer new ones.
func (d *Decision) planInPlace(in *rollout.Input) {
	if d.count(isDue) == 0 {
		return
	}
	in.Zones = nil
	leavers := d.leavers()
	for i := range in.Members {
		in.Members[i].Deferred = in.Members[i].Deferred || leavers[in.Members[i].Name]
	}
}

// giveUpRebuilds leaves to the planner the members that no further reimage will help.
func (d *Decision) giveUpRebuilds() {
	for _, m := range d.filter(isRebuilding) {
		vm, r := m.vm, m.vm.Rebuild
		failed, astray := m.failure() != "", m.group == nil || m.group.Tags.Get(revision.TagRevision) != r.Revision || m.group != d.snap.Current && !vm.Reimaged()
		othersServe := d.count(func(o *member) bool { return o.Available() && o.snapshot.Revision.Revision == r.Revision }) > 0
		switch {
		case m.Protected:
		case vm.Power.Off() && vm.Accountable(), vm.Node == nil && d.DueOrRequeue(vm.Since.Add(d.cfg.ReadyTimeout)):
			m.givenUp = true
		// Azure takes no better model until one is free. If others serve on this revision, the fault may be that of an old token.
		// One that the pool can spare goes, or it would pass for the stand-in that frees a model.
		case failed && !astray && isForModels(d.holdOn(ModelOf(m.group.ID, d.blueprint))):
			m.givenUp = !othersServe || d.count(isAvailable) >= d.budget.Replicas
		case failed || astray:
			m.givenUp = !d.canRebuild(m) && vm.Node != nil || failed && !astray && othersServe && r.Failed+1 >= triesInPlace ||
				failed && d.count(isAvailable) >= d.budget.Replicas && d.count(isLive) > d.budget.Peak()
		}
	}
}

// rebuild returns the targets of each verb. It takes the members that it keeps out of the plan's deletes, and adds
// the drains that a rebuild needs again. mayCreate says that the group's model is fit for new machines.
func (d *Decision) rebuild(plan *rollout.Plan, aside *[]Target, mayCreate bool) map[Verb][]Target {
	if !d.cfg.Reimages && d.count(isRebuilding) == 0 || d.cfg.Leaving() {
		return nil
	}
	// The model that machines are rebuilt from is the one that a new machine would get. At the limit on models, that frees one.
	model := ""
	if g := d.snap.Current; g != nil && (mayCreate || isForModels(d.holdOn(ModelOf(g.ID, d.blueprint)))) {
		model = g.Tags.Get(revision.TagRevision)
	}
	steps, underWay := map[Verb][]Target{}, 0
	for _, m := range d.filter(hasRebuildAhead) {
		underWay++
		switch verb, t := d.nextForRebuild(m, model); {
		case verb == RecordRebuilds && m.vm.Node == nil:
		case verb != RecordRebuilds && m.Drain == rollout.NotDraining && m.vm.Node != nil:
			*aside = append(*aside, Target{Machine: m.vm, Reason: "it is being rebuilt"})
		case (verb == Upgrade || verb == Reimage) && m.Drain != rollout.Drained:
			plan.Continue = append(plan.Continue, rollout.Step{Name: m.Name, Reason: t.Reason})
		default:
			steps[verb] = append(steps[verb], t)
		}
	}
	if underWay > 0 {
		d.Wait(ReasonReimaging, "rebuilding %s in place", Several(underWay, "machine"))
	}
	steps[RecordRebuilds] = append(steps[RecordRebuilds], d.beginRebuilds(plan, model)...)
	return steps
}

// beginRebuilds takes as many drained machines as the pool would have to make. The others are deleted, once enough
// machines have served that none of them can be missed.
func (d *Decision) beginRebuilds(plan *rollout.Plan, model string) (begun []Target) {
	var drained []rollout.Step
	plan.Delete = slices.DeleteFunc(plan.Delete, func(step rollout.Step) bool {
		wants := d.wantsRebuild(d.named(step.Name))
		if wants {
			drained = append(drained, step)
		}
		return wants
	})
	if len(drained) == 0 {
		return nil
	}
	leavers, wanted := d.leavers(), plan.Missing
	turn := map[bool]int{true: 1}
	slices.SortStableFunc(drained, func(a, b rollout.Step) int { return turn[leavers[a.Name]] - turn[leavers[b.Name]] })
	ahead := d.count(func(m *member) bool { return m.Drain == rollout.Draining && d.wantsRebuild(m) && !leavers[m.Name] })
	isProven := func(m *member) bool {
		return isRebuilding(m) && !m.givenUp || hasServed(m) && !m.Named && !m.vm.Missing && (m.Broken == "" || d.wantsRebuild(m))
	}
	proven, live := d.count(isProven), d.count(isLive)
	for _, step := range drained {
		m := d.named(step.Name)
		switch left := proven - countOf([]*member{m}, isProven); {
		case wanted > 0 && model != "" && (!leavers[m.Name] || wanted > ahead):
			wanted--
			begun = append(begun, d.recordOf(m, inventory.Rebuild{Revision: model}, "it is to be rebuilt in place: "+strings.TrimPrefix(step.Reason, "drained; ")))
		case left >= d.budget.Replicas && (wanted == 0 || live > d.budget.Peak()):
			proven, live, plan.Delete = left, live-1, append(plan.Delete, step)
		default:
			d.Wait(ReasonBudget, "keeping %s, drained, until it is rebuilt or another has taken its place", m.Name)
		}
	}
	return begun
}

// recordOf dates a record, and arms it if the member is known to have the model.
func (d *Decision) recordOf(m *member, r inventory.Rebuild, reason string) Target {
	vm := m.vm
	r.VM, r.At = vm.UID, latest(d.snap.Azure, d.State.Trial.After.Add(time.Millisecond)).UTC()
	// While a model is being written, an instance may be the latest by the last one.
	upgraded := vm.Rebuilding() && vm.Rebuild.Revision == r.Revision && vm.Actions > 0
	if vm.LatestModel && vm.Provisioning.Settled() && vm.Node != nil && (upgraded || m.group.State.Settled()) {
		r.Disk, r.Boot = vm.OSDiskName, vm.Node.BootID
	}
	return Target{Machine: vm, Reason: reason, Record: r}
}

// nextForRebuild returns no verb if the member is to be waited for. model is the revision that it could get now, or "".
func (d *Decision) nextForRebuild(m *member, model string) (Verb, Target) {
	vm, r := m.vm, m.vm.Rebuild
	again := inventory.Rebuild{Revision: r.Revision, Failed: r.Failed}
	switch {
	case vm.Reimaged() && vm.Rejoined() && vm.Provisioning.Settled():
		r.Done = true
		return RecordRebuilds, Target{Machine: vm, Reason: "it is Ready again, on a new disk", Record: r}
	case !vm.Provisioning.Settled() && m.failure() == "", model == "", m.group != d.snap.Current:
	case r.Revision != model:
		return RecordRebuilds, d.recordOf(m, inventory.Rebuild{Revision: model}, "it is to be rebuilt with the revision "+model)
	case m.failure() != "":
		d.Trouble(ReasonMachinesFailed, "%s has not come back from its reimage: %s", m.Name, m.failure())
		if d.stage == rollout.Halted && d.in.Detour == nil && !d.isNextTry(m) {
			return "", Target{}
		}
		again.Failed++
		return RecordRebuilds, d.recordOf(m, again, "its reimage is tried again: "+m.failure())
	case vm.Reimaged() || vm.OSDiskName == "" || !d.mayActAgain(m):
	// An upgrade may swap the disk too, which must not pass for the reimage.
	case !vm.LatestModel && r.Disk != "":
		return RecordRebuilds, d.recordOf(m, again, "the model has changed since it was given it")
	case !vm.LatestModel:
		return Upgrade, Target{Machine: vm, Reason: "it gets the model of the revision " + model, Forced: m.forced}
	case r.Disk != "" && vm.Node != nil && r.Boot == vm.Node.BootID && d.Now.Sub(vm.Started()) <= armedFor:
		return Reimage, Target{Machine: vm, Reason: "it has the model of the revision " + model, Forced: m.forced}
	default:
		if t := d.recordOf(m, again, "it has the model, and is about to be reimaged"); t.Record.Disk != "" {
			return RecordRebuilds, t
		} else if since := m.group.BusySince; !since.IsZero() && d.Now.Sub(since) > PreemptAfter {
			// The group may never settle, and another upgrade shows which model the member has.
			return Upgrade, Target{Machine: vm, Reason: "it gets the model of the revision " + model, Forced: m.forced}
		}
		return WatchGroup, Target{Machine: vm}
	}
	if d.Moving = true; d.Now.Sub(latest(vm.Started(), vm.ActedAt)) < 2*usualJoin {
		d.RequeueWithin(NodeInterval)
	}
	return "", Target{}
}

// isNextTry reports whether a failed rebuild is the one with which a pool that is short tries its halted revision again.
func (d *Decision) isNextTry(m *member) bool {
	rebuilding := d.filter(hasRebuildAhead)
	return d.count(isAvailable) < d.budget.Replicas && !slices.ContainsFunc(rebuilding, func(o *member) bool { return o.failure() == "" }) &&
		m == slices.MinFunc(rebuilding, func(a, b *member) int { return a.vm.Rebuild.At.Compare(b.vm.Rebuild.At) })
}

// mayActAgain pauses a rebuild whose requests Azure accepts without effect. The usual one takes two.
func (d *Decision) mayActAgain(m *member) bool {
	vm := m.vm
	if vm.Actions < 3 {
		return true
	}
	if vm.Provisioning == cloud.Failed {
		d.Trouble(ReasonMachinesFailed, "the rebuild of %s keeps failing%s", m.Name, suffix(vm.FailureCode))
	}
	return d.DueOrRequeue(vm.ActedAt.Add(min(firstActionPause<<min(vm.Actions-3, 8), longestActionPause)))
}

// sendRebuilds adds the steps that go to Azure.
func (d *Decision) sendRebuilds(steps map[Verb][]Target) {
	d.addFor(Reimage, d.unheld(Reimage, steps[Reimage]))
	switch g := d.snap.Current; {
	case len(steps[Upgrade]) > 0 && !d.isHeld(UpgradeOf(g.ID)):
		d.add(Step{Verb: Upgrade, Group: g, Targets: atMost(steps[Upgrade], d.batch())})
	case len(steps[WatchGroup]) > 0:
		d.add(Step{Verb: WatchGroup, Group: g})
		d.WaitWhileBusy(g)
	}
}

// releaseRecords reports whether no Node keeps one. A pool that is handed over first sees through the reimages that may be running.
func (d *Decision) releaseRecords() bool {
	var targets []Target
	for _, m := range d.filter(func(m *member) bool { return m.vm.Node != nil && m.vm.Node.Record != "" && d.snap.Nodes.KeepRecords }) {
		if isRebuilding(m) && (!d.knows(Need{Fact: MachineRead, Machine: m.vm}) || !m.vm.Provisioning.Settled()) {
			d.Wait(ReasonReimaging, "waiting for the rebuild of %s", m.Name)
			return false
		}
		targets = append(targets, Target{Machine: m.vm, Reason: Released})
	}
	d.addFor(RecordRebuilds, targets)
	return len(targets) == 0
}
