package policy

import (
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/supply"
	"github.com/azpool/azpool/rollout"
)

// Fact is a kind of evidence. Each holds for one pass.
type Fact string

// The facts. Their texts complete "waiting for".
const (
	// MachineRead is a direct read that shows the machine, and no delete on it.
	MachineRead Fact = "a direct read of a machine"
	// StillDrained is the Nodes' word, asked once more, that a machine is drained.
	StillDrained Fact = "a last look at a drained Node"
	// GroupRead is a direct read of the group whose count agrees with its machines.
	GroupRead Fact = "a direct read of the group"
	// GroupAccountedFor says that a group holds no machine besides its members in the snapshot.
	GroupAccountedFor Fact = "proof that the group holds no other machine"
	// CountHolds says that nobody else has changed the number of machines since they were counted.
	CountHolds Fact = "a fresh count of the machines"
	FreshList  Fact = "a fresh list of the machines"
	// DatedList is a list that is known to be newer than this Manager, and so vouches for what it shows.
	DatedList Fact = "a list of known age"
	// LateList is a list from after the last machine became Ready, which as a rule gives the UIDs of those that the pool made.
	LateList Fact = "a list of the new machines"
	// Census says that no machine exists which the lists lack.
	Census Fact = "a search for machines that the lists lack"
	// NothingLeft says that nothing of the pool is anywhere that lagging lists, a false 404 or a wrong kind would hide.
	NothingLeft Fact = "proof that nothing is left"
	NoOtherKind Fact = "a search for machines of another kind"
	// SizeFits says that the region's catalogue has nothing against the template.
	SizeFits Fact = "the catalogue of sizes"
	// Supply fills in the Evidence's Offerings, CanaryChecked its CanaryFaults, and OperationEnded its Failure.
	Supply         Fact = "the quota"
	CanaryChecked  Fact = "the caller's check of a canary"
	OperationEnded Fact = "the outcome of the last write"
	// WorkloadsStart says that no displaced pod is stranded, or else fills in the Evidence's Stranded.
	WorkloadsStart Fact = "word of the displaced pods"
)

// Need is one fact, about a machine, a group or the whole pool.
type Need struct {
	Fact    Fact
	Machine *inventory.Machine
	Group   cloud.ID
	// Revision is that of the machines which SizeFits and Supply are about.
	Revision string
}

// Evidence is what a pass has found out on request.
type Evidence struct {
	// Found has an entry for each need that was sought, which is true if it was met.
	Found map[Need]bool
	// Offerings are the machines that the quota allows, and Shortage says why if they are too few.
	Offerings []supply.Offering
	Shortage  string
	// Doubted says that the quota rules the offerings out, and that Azure is asked all the same.
	// Queued says that other pools hold cores which they are about to give back.
	Doubted, Queued bool
	// Failure is that of the State's operation.
	Failure      *cloud.Error
	CanaryFaults map[*inventory.Machine]error
	Stranded     []string
}

// Cleared is a step that has passed the gate. Only [Decision.Check] makes one, and writes take nothing else.
type Cleared struct{ step Step }

// Step returns the step, with just the targets that have their evidence.
func (c Cleared) Step() Step { return c.step }

// Verdict is the gate's answer: a step to carry out, evidence to seek first, or neither.
type Verdict struct {
	Cleared Cleared
	Passed  bool
	Lacks   []Need
	// Denied is a fact that was sought in vain.
	Denied Fact
}

// rule is the evidence that a verb demands.
type rule struct {
	// allows tests the step against the snapshot.
	allows func(*Decision, Step) bool
	// needs must all be met. They are sought in order.
	needs func(*Decision, Step) []Need
	// ofEach must be met for a target, or it is left out of the step.
	ofEach []Fact
}

// rules is the one table of what each verb rests on. A verb that it lacks is refused.
var rules = map[Verb]rule{
	CreateGroup:    {needs: (*Decision).newGroupNeeds},
	UpdateGroup:    {needs: (*Decision).groupWriteNeeds},
	TagGroup:       {needs: (*Decision).groupWriteNeeds},
	PreemptDeletes: {needs: (*Decision).groupWriteNeeds},
	AbortGroup:     {needs: (*Decision).groupWriteNeeds},
	RefreshImage:   {needs: (*Decision).groupWriteNeeds},
	DeleteGroup:    {allows: (*Decision).groupIsDrained, needs: (*Decision).groupDeleteNeeds},
	WatchGroup:     {},

	Create:          {needs: (*Decision).createNeeds},
	Delete:          {allows: (*Decision).targetsAreDrained, ofEach: []Fact{MachineRead, StillDrained}},
	TagMachines:     {ofEach: []Fact{MachineRead}},
	ExtendMachines:  {ofEach: []Fact{MachineRead}},
	AdoptMachines:   {ofEach: []Fact{MachineRead}},
	ReleaseMachines: {ofEach: []Fact{MachineRead}},
	// Package provision reads each part directly, and finds it ours and unused.
	Sweep:        {},
	ReleaseParts: {needs: always(Census)},

	MakeStandbys: {allows: (*Decision).targetsAreDrained, needs: (*Decision).newStandbyNeeds, ofEach: []Fact{MachineRead, StillDrained}},
	Enlist:       {needs: (*Decision).createNeeds, ofEach: []Fact{MachineRead}},
	Park:         {allows: (*Decision).targetsAreDrained, ofEach: []Fact{MachineRead, StillDrained}},
	Unpark:       {needs: always(Census), ofEach: []Fact{MachineRead}},

	RecordRebuilds: {ofEach: []Fact{MachineRead}},
	Upgrade:        {allows: (*Decision).targetsAreDrained, needs: (*Decision).groupWriteNeeds, ofEach: []Fact{MachineRead, StillDrained}},
	Reimage:        {allows: (*Decision).targetsAreDrained, ofEach: []Fact{MachineRead, StillDrained}},

	SetAside:      {allows: (*Decision).targetsAreAside},
	Drain:         {needs: (*Decision).drainNeeds},
	ContinueDrain: {allows: (*Decision).drainsHaveBegun},
	Undrain:       {ofEach: []Fact{MachineRead}},
	MarkNodes:     {},
	ReleaseNodes:  {},
	ForgetNodes:   {allows: (*Decision).vmsHaveVanished},

	Finish: {needs: (*Decision).finishNeeds},
}

// Check is the gate that every step passes.
func (d *Decision) Check(step Step) Verdict {
	r, known := rules[step.Verb]
	if !known || r.allows != nil && !r.allows(d, step) {
		return Verdict{}
	}
	needs := step.Needs
	if r.needs != nil {
		needs = append(slices.Clip(needs), r.needs(d, step)...)
	}
	if i := slices.IndexFunc(needs, func(n Need) bool { return !d.met(n) }); i >= 0 {
		fact := needs[i].Fact
		lacks := slices.DeleteFunc(slices.Clone(needs[i:]), func(n Need) bool { return n.Fact != fact || d.met(n) })
		if slices.ContainsFunc(lacks, d.sought) {
			return Verdict{Denied: fact}
		}
		return Verdict{Lacks: lacks}
	}

	for _, fact := range r.ofEach {
		var lacks []Need
		step.Targets = slices.DeleteFunc(slices.Clone(step.Targets), func(t Target) bool {
			need := Need{Fact: fact, Machine: t.Machine}
			if d.met(need) || fact == StillDrained && t.Forced {
				return false
			} else if !d.sought(need) {
				lacks = append(lacks, need)
			}
			return true
		})
		if len(lacks) > 0 {
			return Verdict{Lacks: lacks}
		} else if len(step.Targets) == 0 {
			return Verdict{Denied: fact}
		}
	}
	return Verdict{Cleared: Cleared{step}, Passed: true}
}

func (d *Decision) met(n Need) bool {
	if n.Fact == MachineRead {
		return n.Machine.ProbedIn == d.snap.Pass && !n.Machine.Missing && !n.Machine.Deleting() && !n.Machine.StateOmitted
	}
	return d.evidence.Found[n]
}

func (d *Decision) sought(n Need) bool {
	_, sought := d.evidence.Found[n]
	return sought
}

// knows reports whether a need is met. If it has not been sought, the decision asks for it and is not final.
func (d *Decision) knows(n Need) bool {
	if !d.met(n) && !d.sought(n) {
		d.Needs = append(d.Needs, n)
	}
	return d.met(n)
}

func always(facts ...Fact) func(*Decision, Step) []Need {
	return func(*Decision, Step) []Need { return needsOf(facts...) }
}

func needsOf(facts ...Fact) []Need {
	needs := make([]Need, len(facts))
	for i, fact := range facts {
		needs[i].Fact = fact
	}
	return needs
}

func readsOf(members []*member) []Need {
	needs := make([]Need, len(members))
	for i, m := range members {
		needs[i] = Need{Fact: MachineRead, Machine: m.vm}
	}
	return needs
}

func (d *Decision) newGroupNeeds(Step) []Need {
	switch {
	case d.can.RollsItself:
		return nil
	case d.can.HoldsModel && len(d.snap.Groups) == 0:
		// A spec that leaves out its kind describes such a pool.
		return append(d.sizeNeeds(), Need{Fact: NoOtherKind})
	}
	return d.sizeNeeds()
}

func (d *Decision) sizeFits() Need { return Need{Fact: SizeFits, Revision: d.blueprint.Revision} }

// sizeNeeds find faults in a new template. One that has run is valid whatever the catalogue has come to say.
func (d *Decision) sizeNeeds() []Need {
	if d.hasRun(d.blueprint) || d.move != nil && d.move.back {
		return nil
	}
	return []Need{d.sizeFits()}
}

func (d *Decision) groupWriteNeeds(step Step) (needs []Need) {
	if step.Template != nil && d.can.HoldsModel && d.modelDiffers(step.Group, d.blueprint) {
		needs = d.sizeNeeds()
	}
	needs = append(needs, Need{Fact: GroupRead, Group: step.Group.ID})
	// A count may or may not include machines that are being deleted, so each may hide one that the lists lack.
	if d.can.HoldsModel && step.Verb != PreemptDeletes && d.count(isLive) < len(d.members) && (step.Count != nil || d.cfg.ExternalScaling) {
		needs = append(needs, Need{Fact: Census})
	}
	// Without the record, a machine of ours that failed unseen would pass for the scaler's.
	if d.can.HoldsModel && d.cfg.ExternalScaling && step.Tags != nil && step.Tags.Get(revision.TagSurge) == "" && step.Group.Tags.Get(revision.TagSurge) != "" {
		needs = append(needs, Need{Fact: Census})
	}
	return append(needs, d.recordNeeds(step)...)
}

// recordNeeds are those of a step that writes a new record of the scaler's count.
func (d *Decision) recordNeeds(step Step) []Need {
	if record := step.Tags.Get(revision.TagSurge); !d.can.HoldsModel || step.Group == nil || record == "" || record == step.Group.Tags.Get(revision.TagSurge) {
		return nil
	}
	return d.ghostReads()
}

// ghostReads keep machines that are long gone, and that a list still shows, out of a count.
func (d *Decision) ghostReads() []Need {
	return readsOf(d.filter(func(m *member) bool {
		return m.vm.Hearsay() && !m.vm.Confirmed && !m.vm.Missing && (m.vm.Node == nil || !m.Ready)
	}))
}

func (d *Decision) groupIsDrained(step Step) bool {
	return !slices.ContainsFunc(d.machines, func(m *member) bool { return !m.Deleting && m.group == step.Group && m.Drain != rollout.Drained })
}

func (d *Decision) groupDeleteNeeds(step Step) []Need {
	needs := []Need{{Fact: GroupAccountedFor, Group: step.Group.ID}, {Fact: GroupRead, Group: step.Group.ID}}
	for _, m := range d.filter(func(m *member) bool { return m.group == step.Group && !m.forced }) {
		needs = append(needs, Need{Fact: StillDrained, Machine: m.vm})
	}
	return needs
}

// createNeeds keep the surge: a machine that was not counted would take the pool past it.
func (d *Decision) createNeeds(step Step) (needs []Need) {
	if step.Group != nil && d.can.HoldsModel {
		needs = []Need{{Fact: GroupRead, Group: step.Group.ID}, {Fact: CountHolds}}
	}
	// A machine of unknown age would later pass for one that the scaler has added.
	undated := d.filter(func(m *member) bool {
		return d.cfg.ExternalScaling && m.vm.Created.IsZero() && m.vm.ProbedAt.IsZero() && !m.vm.Missing && m.vm.Tags.Get(revision.TagSurge) == ""
	})
	// A list may show a gap that has long been closed or, where no Node tells them apart, an outdated machine whose name a new one has.
	hearsay := d.filter(func(m *member) bool {
		return m.vm.Hearsay() && !m.vm.Missing && (!d.can.HoldsModel && m.gap() > 0 || d.can.HoldsModel && d.snap.Nodes.None && isDue(m))
	})
	// The newest one may bear a record that the scaler has lowered its count.
	if serving := d.filter(isAvailable); !d.can.HoldsModel && d.State.Witnessed.Surge != (Surge{}) && len(serving) > 0 {
		if newest := slices.MaxFunc(serving, byAge); newest.vm.Hearsay() && !newest.vm.Missing {
			hearsay = append(hearsay, newest)
		}
	}
	// The first record fixes the scaler's count, and neither a list nor a Node shows a delete that has just begun.
	if d.cfg.ExternalScaling && !d.can.HoldsModel && !d.can.RollsItself && d.State.Witnessed.Surge == (Surge{}) && len(d.members) <= d.batch() {
		hearsay = d.filter(func(m *member) bool { return !m.vm.Missing && m.vm.Unreadable == "" })
	}
	if step.purpose == makesStandbys {
		needs = d.newStandbyNeeds(step)
	}
	return slices.Concat(needs, needsOf(Census), readsOf(undated), readsOf(hearsay), d.recordNeeds(step))
}

// newStandbyNeeds keep the number of standbys: a list may be from before a member became one.
func (d *Decision) newStandbyNeeds(Step) []Need {
	return append(needsOf(Census), readsOf(d.filter(func(m *member) bool {
		return m.vm.Doubtful || m.vm.Hearsay() && (m.vm.Node == nil || !m.Available())
	}))...)
}

func (d *Decision) targetsAreAside(step Step) bool {
	return !slices.ContainsFunc(step.Targets, func(t Target) bool { return !t.IsStandby() && !t.Rebuilding() })
}

func (d *Decision) drainsHaveBegun(step Step) bool {
	return !slices.ContainsFunc(step.Targets, func(t Target) bool { return t.DrainStarted.IsZero() && !t.IsStandby() && !t.Rebuilding() })
}

func (d *Decision) targetsAreDrained(step Step) bool {
	return !slices.ContainsFunc(step.Targets, func(t Target) bool {
		m := d.named(t.Name)
		return m == nil || m.vm != t.Machine || m.Drain != rollout.Drained || t.Forced != m.forced
	})
}

func (d *Decision) vmsHaveVanished(step Step) bool {
	return !slices.ContainsFunc(step.Chores, func(c Chore) bool { return c.fate != inventory.Vanished })
}

func (d *Decision) finishNeeds(Step) []Need {
	switch {
	case d.cfg.Leaving() && !d.snap.HostGone:
		return needsOf(NothingLeft)
	case d.snap.MayHide:
		return needsOf(Census)
	case !d.reusesNames() && !d.cfg.Leaving() && d.count(func(m *member) bool { return m.vm.UID == "" }) > 0:
		return needsOf(LateList)
	}
	return nil
}

const (
	// healthLasts is how long a direct read vouches for a machine that has no Node. One that was made for the
	// drains that are now waiting lasts until the others are through, which may take batchTime for each batch.
	healthLasts = 30 * time.Second
	batchTime   = time.Minute
)

// drainNeeds keep the floor, and the pool's hands off what is no longer its own.
func (d *Decision) drainNeeds(step Step) []Need {
	// A victim may have been released since the list. One that no Node vouches for may be long gone.
	hearsay := d.filter(func(m *member) bool { return !m.vouched && !m.vm.Missing && (m.vm.Node == nil || !m.Ready) })
	isFresh := d.healthIsFresh()
	for _, t := range step.Targets {
		m := d.named(t.Name)
		if m == nil || m.vm.Missing {
			continue
		}
		// One that no read has shown may be protected, under a name that is not known yet.
		unnamed := m.vm.UID == "" && m.vm.ProbedAt.IsZero()
		// Without Nodes, one that was last seen unready may serve by now.
		mayServe := d.snap.Nodes.None && !m.Ready && m.Dead == "" && !d.cfg.Leaving() && !isFresh(m)
		if unnamed || mayServe || !m.vouched && m.vm.Node != nil && m.Ready {
			hearsay = append(hearsay, m)
		}
	}
	if dated := (Need{Fact: DatedList}); slices.ContainsFunc(hearsay, func(m *member) bool { return !m.vouched }) && !d.sought(dated) {
		return []Need{dated}
	}
	// Without Nodes the floor takes a read of each machine, which a short pass may never fit in with the delete.
	if d.snap.Nodes.None && !d.cfg.ExternalScaling && !slices.ContainsFunc(step.Targets, func(t Target) bool { return t.Ready || d.named(t.Name).Dead == "" }) {
		return readsOf(hearsay)
	}
	return append(readsOf(hearsay), d.floorNeeds()...)
}

// floorNeeds show that the machines which count toward the floor are there. A Ready Node does as a rule,
// but it outlives its VM for a while, so more is needed wherever VMs vanish by themselves.
func (d *Decision) floorNeeds() (needs []Need) {
	if d.cfg.Leaving() {
		return nil
	}
	if d.cfg.ExternalScaling && !d.can.RollsItself {
		needs = needsOf(CountHolds)
	}
	available := d.filter(countsTowardFloor)
	// A list that was read for this very step may have put one in doubt.
	needs = append(needs, readsOf(d.filter(func(m *member) bool { return m.Available() && m.vm.Doubtful && !m.vm.Missing && m.vm.Unreadable == "" }))...)
	switch spot := d.target.Template.Spot != nil; {
	// A group that rolls itself deletes machines whenever it likes.
	case d.snap.Nodes.None || d.can.RollsItself:
		return append(needs, readsOf(slices.DeleteFunc(available, d.healthIsFresh()))...)
	case spot && len(available) <= d.batch() && d.Now.Sub(d.State.Witnessed.LastDrain) > d.cfg.DrainTimeout:
		// The first drain can follow an eviction more closely than a list does.
		return append(needs, readsOf(available)...)
	case spot:
		return append(needs, Need{Fact: FreshList})
	}
	return needs
}

func countsTowardFloor(m *member) bool { return m.Available() && !m.isUnknown() }

// healthIsFresh returns the test of whether a member's last direct read still speaks for it.
func (d *Decision) healthIsFresh() func(*member) bool {
	round := healthLasts + time.Duration(d.count(countsTowardFloor)/d.batch())*batchTime
	return func(m *member) bool {
		age := d.Now.Sub(m.vm.ProbedAt)
		return !m.vm.StateOmitted && (age <= healthLasts || age <= round && !m.vm.ProbedAt.Before(d.State.Witnessed.DrainsWait))
	}
}
