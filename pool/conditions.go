package pool

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
)

// conclude turns what the pass found into its Status.
func (p *pass) conclude() {
	status := &p.Status
	status.Revision, status.Counts = p.prior.Revision, p.prior.Counts
	if !p.observed {
		status.Resource, status.PrincipalID = p.prior.Resource, p.prior.PrincipalID
		status.KubernetesVersion, status.NodeImageVersion = p.prior.KubernetesVersion, p.prior.NodeImageVersion
	}
	if p.cfg != nil {
		status.Revision = p.cfg.wanted.Revision
	}
	if p.observed {
		p.describePool()
		p.noteLead()
		if !p.Done && len(p.Waits)+len(p.Actions) == 0 && p.mem.roster.Changes() != p.met {
			p.wait(ReasonInconsistentReads, "the machines have changed since they were counted; planning again")
		}
	}
	if p.cfg != nil {
		if p.Done {
			p.mem.absences = nil
		}
		if p.memo.Absent = p.mem.absences.Longest(maxStoredAbsences); p.vouched {
			p.mem.trial = p.memo.Trial
		}
		p.trackProgress()
	}

	if p.Done && p.goal == toDelete {
		p.sayWhatIsLeft()
	}

	stalled := p.stalled()
	status.Conditions = []Condition{
		p.stamp(p.ready()), p.stamp(p.progressing(stalled)), p.stamp(p.degraded(stalled)), p.stamp(stalled),
		p.stamp(p.because(Throttled, func(w Wait) bool { return w.Reason == ReasonThrottled })), p.stamp(p.deleting()),
	}
	if p.memo.Home != "" {
		status.Memo = p.memo.String()
	}

	switch {
	case p.Done && p.leaving():
		p.RequeueAfter, status.Memo = 0, ""
	case p.Done || p.resting || stalled.Status == True || p.cfg != nil && p.frozen():
	case len(p.Waits) == 0:
		p.soon(nodeInterval)
	default:
		p.soon(30 * time.Second)
	}
}

func (p *pass) describePool() {
	counts := &Counts{Desired: int32(p.budget.Replicas), Total: int32(len(p.members))}
	p.Members = make([]Member, 0, len(p.members))
	for _, m := range p.members {
		// Its Node, a list and a direct read agree. That will do for a report, though not yet for a write.
		if m.absent() && m.vm.Unlisted && !m.Deleting && !m.Ready {
			continue
		}
		shown := m.public()
		switch p.Members = append(p.Members, shown); shown.Phase {
		case PhaseDeleting:
			counts.Deleting++
			continue
		case PhaseDraining:
			counts.Draining++
		case PhaseReady:
			if counts.Ready++; m.Outdated == "" && counts.Updated < counts.Desired {
				counts.Updated++
			}
		}
		if m.Outdated != "" {
			counts.Outdated++
		}
	}
	p.Status.Counts = counts

	if !slices.ContainsFunc(p.members, func(m *member) bool { return m.vm.Provisioning == cloud.Failed }) {
		p.memo.Uncounted = nil
	}

	var current *scaleSet
	switch p.cfg.Kind {
	case KindAKS:
		return
	case KindUniform:
		counts.Total += int32(uniform{p}.pending())
		current = uniform{p}.current()
	default:
		// A pool at rest has nothing outside the numbers of its VMs.
		if current, p.memo.Numbers, p.memo.Parts = (singles{p}).vmo(), (singles{p}).noteNumbers(), nil; !p.Done {
			p.memo.Numbers, p.memo.Parts = p.mem.vms.numbers, p.mem.vms.otherParts.last(maxStoredParts)
		}
	}
	p.memo.Sets = nil
	for _, set := range p.mem.sets {
		p.memo.Sets, current = append(p.memo.Sets, set.ID.Name()), cmp.Or(current, set)
	}
	for _, id := range p.mem.missingSets {
		if p.findSet(id) == nil {
			p.memo.Sets = append(p.memo.Sets, id.Name())
		}
	}
	if p.memo.Subscription = ""; current == nil {
		p.memo.Subscription = p.backend.Subscription()
	} else {
		// Azure's spelling of an ID varies from read to read.
		p.Status.Resource, p.Status.PrincipalID = p.setID(current.ID.Name()), current.PrincipalID
	}
}

// trackProgress dates the last step toward the spec. A loop of failed attempts is none.
func (p *pass) trackProgress() {
	last := &p.memo.Progress
	if p.Done || p.resting || p.frozen() {
		*last = progress{}
		return
	}
	distance := last.Distance
	if p.observed {
		ready, unwanted := 0, 0
		for _, m := range p.members {
			if m.Available() && m.Outdated == "" {
				ready++
			} else if m.Outdated != "" || m.Ready {
				unwanted++
			}
		}
		distance = unwanted + max(ready-p.budget.Replicas, p.budget.Replicas-ready)
	}
	if intent := p.cfg.intent + string(p.goal[:3]); last.Intent != intent && p.goal != toPlan || distance < last.Distance || last.At.IsZero() {
		*last = progress{Intent: intent, At: p.now.UTC()}
	}
	last.Distance = distance
}

// stalled is true when a wait is overdue and nothing else moves, or when the pool has made
// no progress for longer than any one step may take.
func (p *pass) stalled() Condition {
	calm := Condition{Type: Stalled, Status: False, Reason: ReasonAsExpected}
	overdue := p.because(Stalled, func(w Wait) bool { return w.Overdue })
	// In an outage new machines fail too, and are not the cause.
	outage := p.because(Stalled, func(w Wait) bool { return w.Reason == ReasonOutage })
	if outage.Status == True && p.count(func(m *member) bool { return !m.Ready && !m.Joining && !m.neverReady }) > 0 {
		overdue = outage
	}
	switch {
	case p.Done:
		return calm
	case overdue.Status == True && !p.moving:
		return overdue
	case p.memo.Progress.At.IsZero() || p.cfg == nil:
		return calm
	}

	since := p.memo.Progress.At
	before := p.prior.Condition(Stalled)
	stalledAt, _ := time.Parse(time.RFC3339, before.LastTransitionTime)
	// A retry that has yet to succeed, or a read that failed, does not end a stall.
	retrying := before.Status == True && since.Before(stalledAt.Add(time.Second)) && (p.memo.Backoff.Failures > 0 || !p.observed)
	switch {
	case !retrying && !p.dueAt(since.Add(p.patience())):
		return calm
	case overdue.Status == True:
		return overdue
	case retrying && p.observed:
		return Condition{Type: Stalled, Status: True, Reason: p.memo.Backoff.Reason, Message: p.memo.Backoff.Message}
	case retrying:
		return before
	}
	cause := Wait{Reason: ReasonBusy, Message: "the last writes have had no effect"}
	// RolledBack says that a rollback has ended, and this one has not.
	causes := slices.DeleteFunc(slices.Concat(p.troubles, p.Waits), func(w Wait) bool { return w.Reason == ReasonRolledBack })
	if len(causes) > 0 {
		cause = causes[0]
	}
	return Condition{Type: Stalled, Status: True, Reason: cause.Reason, Message: fmt.Sprintf("no progress since %s: %s", clock(since), cause.Message)}
}

func (p *pass) patience() time.Duration {
	longest := max(p.cfg.readyTimeout, p.cfg.drainTimeout, p.cfg.repairAfter)
	if p.cfg.AKS != nil {
		upgrade := p.cfg.AKS.Upgrade
		longest = time.Duration(cmp.Or(upgrade.DrainTimeoutMinutes, 30)+upgrade.SoakMinutes)*time.Minute + longest
	}
	return longest + 5*time.Minute
}

// because returns a condition that is true, for that cause, if a wait passes the test.
func (p *pass) because(kind ConditionType, test func(Wait) bool) Condition {
	if i := slices.IndexFunc(p.Waits, test); i >= 0 {
		return Condition{Type: kind, Status: True, Reason: p.Waits[i].Reason, Message: p.Waits[i].Message}
	}
	return Condition{Type: kind, Status: False, Reason: ReasonAsExpected}
}

func (p *pass) ready() Condition {
	c := Condition{Type: Ready, Status: False, Reason: ReasonScaling}
	if !p.observed {
		// Pacing says nothing about the pool.
		if before := p.prior.Condition(Ready); before.Reason != "" && len(p.Waits) == 1 && p.Waits[0].Reason == ReasonBusy {
			return before
		}
		c = p.because(Ready, func(Wait) bool { return true })
		c.Status = Unknown
		return c
	}
	counts, needed := p.Status.Counts, p.budget.Replicas
	if counts.Outdated > 0 || p.memo.Trial.Key != "" {
		needed = p.budget.Floor()
	}
	c.Message = fmt.Sprintf("%d of %d nodes are ready", min(counts.Ready, counts.Desired), counts.Desired)
	switch {
	case p.goal == toDelete:
		c.Reason = ReasonDeleting
	case int(counts.Ready) >= needed && (p.Done || counts.Total > 0 || counts.Desired == 0 && p.Status.Resource != ""):
		c.Status, c.Reason = True, ReasonAsExpected
	case p.count(func(m *member) bool { return !m.Ready && !m.Joining }) > 0:
		c.Reason = ReasonNodesUnready
	}
	return c
}

func (p *pass) progressing(stalled Condition) Condition {
	c := Condition{Type: Progressing, Status: False, Reason: ReasonAsExpected}
	held := p.because(Progressing, func(w Wait) bool { return w.Reason == ReasonPaused || w.Reason == ReasonWindowClosed })
	switch before := p.prior.Condition(Progressing); {
	case p.Done && held.Reason != ReasonPaused:
		return c
	case held.Status == True && !p.moving:
		held.Status = False
		return held
	case stalled.Status == True:
		c.Reason, c.Message = stalled.Reason, stalled.Message
		return c
	case !p.observed && before.Reason != "":
		return before
	}

	c.Status, c.Reason = True, ReasonScaling
	if counts := p.Status.Counts; p.observed {
		c.Message = fmt.Sprintf("%d of %d nodes are updated and ready", counts.Updated, counts.Desired)
		if p.goal == toDelete {
			c.Reason, c.Message = ReasonDeleting, fmt.Sprintf("%s left", several(int(counts.Total), "machine"))
		} else if counts.Outdated > 0 || p.memo.Trial.Key != "" {
			c.Reason = ReasonRollingOut
		}
	}
	if len(p.Waits) > 0 {
		c.Message = clip(c.Message + map[bool]string{true: "; "}[c.Message != ""] + p.Waits[0].Message)
	}
	return c
}

func (p *pass) degraded(stalled Condition) Condition {
	if len(p.troubles) > 0 {
		return Condition{Type: Degraded, Status: True, Reason: p.troubles[0].Reason, Message: p.troubles[0].Message}
	}
	c := p.because(Degraded, func(w Wait) bool {
		return w.Overdue || w.Reason == ReasonAzureError || w.Reason == ReasonNodesUnreachable
	})
	if before := p.prior.Condition(Degraded); c.Status == False && !p.observed && before.Reason != "" {
		return before
	}
	if c.Status == False && stalled.Status == True {
		c.Status, c.Reason, c.Message = True, stalled.Reason, stalled.Message
	}
	return c
}

func (p *pass) deleting() Condition {
	switch {
	case p.goal != toDelete:
		return Condition{Type: Deleting, Status: False, Reason: ReasonAsExpected}
	case p.Done:
		left := p.because(Deleting, func(w Wait) bool { return w.Reason == ReasonNotOurs })
		return Condition{Type: Deleting, Status: True, Reason: ReasonDeleted, Message: left.Message}
	}
	return Condition{Type: Deleting, Status: True, Reason: ReasonDeleting}
}

// stamp keeps a condition's transition time while its status stays the same.
func (p *pass) stamp(c Condition) Condition {
	before := p.prior.Condition(c.Type)
	if c.LastTransitionTime = before.LastTransitionTime; before.Status != c.Status || before.LastTransitionTime == "" {
		c.LastTransitionTime = clock(p.now)
	}
	return c
}
