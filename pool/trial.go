package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/rollout"
)

const (
	// A revision halts once more than one in failureShare of its machines has failed and,
	// in a rollout without canaries, at least fewestFailures have.
	failureShare   = 5
	fewestFailures = 3
	provenAfter    = time.Hour
	// maxRebalances is how often a rollout tries to even out the zones at its end.
	maxRebalances = 3
)

// resumeTrial drops the record of another revision, and turns a halted pool back to its
// previous template.
func (p *pass) resumeTrial() {
	if t := &p.memo.Trial; t.Key != "" && t.Key != p.cfg.trialKey || p.leaving() {
		*t, p.memo.Backoff = trial{}, backoff{}
	}
	if p.memo.Trial.Halted != "" && p.cfg.previous != nil {
		p.target = p.cfg.previous
	}
}

// reviewTrial holds a trial that this Manager did not write against Azure, since a Status may be of
// any age. It reports whether the pass may go on.
func (p *pass) reviewTrial(ctx context.Context, r reader) bool {
	t := &p.memo.Trial
	if t.Key == "" || t.equal(p.mem.trial) {
		p.vouched = true
		return true
	}
	if t.Halted == "" {
		// Zones are evened out only at the end of a rollout, and not long after it.
		over := t.Rebalances == 0 && p.rebalancing() && !(uniform{p}).rolledLately()
		if over || p.count(func(m *member) bool { return isDue(m) && m.vm.Created.After(t.After) }) > 0 {
			*t = trial{}
		}
		p.vouched = true
		return true
	}

	if keeper := p.haltKeeper(); p.cfg.Kind != KindUniform && keeper != nil && !p.haltIsStored() {
		// The list may be from before the tag.
		if err := p.probe(ctx, []cloud.ID{keeper.vm.ID}); err != nil {
			p.failed(ctx, reading, err)
			return false
		}
	}
	if !p.haltIsStored() && (len(p.mem.missingSets) > 0 || p.count(func(m *member) bool { return m.vm.Missing && m.Ready }) > 0) {
		p.wait(ReasonInconsistentReads, "the record of the halted rollout cannot be read yet")
		return false
	}
	// A pool that had lost its old machines, and has no new one that has joined, had nowhere to put a record.
	old := p.count(func(m *member) bool { return m.Available() && !m.Created.After(t.After) })
	wanted := p.count(func(m *member) bool {
		return (m.Ready || m.node != nil && !m.node.FromVM) && r.evidence(m.vm).Revision == p.cfg.wanted.Revision
	})
	if p.vouched = true; p.haltIsStored() || old+wanted == 0 && p.cfg.Kind != KindUniform {
		return true
	}
	*t, p.memo.Backoff, p.target = trial{}, backoff{}, &p.cfg.wanted
	p.mem.statusLost = true
	return p.meet(ctx, r)
}

func (t trial) equal(other trial) bool {
	return t.Key == other.Key && t.After.Equal(other.After) && t.Failed == other.Failed && t.Proven == other.Proven && t.Halted == other.Halted
}

func (p *pass) rollingBack() bool { return p.target != &p.cfg.wanted }

// onTrial reports whether a member was made by the rollout under way.
func (p *pass) onTrial(m *member) bool {
	return p.memo.Trial.Key != "" && !p.rollingBack() && m.Created.After(p.memo.Trial.After)
}

// openTrial starts a trial when machines become outdated, or picks one up after Status was lost.
func (p *pass) openTrial(old []*member) {
	t, lost := &p.memo.Trial, p.mem.statusLost
	p.mem.statusLost = false
	if t.Key == "" && len(old) > 0 {
		*t, p.memo.Unbalanced = trial{Key: p.cfg.trialKey}, ""
		for _, m := range old {
			// A machine that was only just asked for has no time on Azure's clock yet.
			if !m.vm.Created.IsZero() || m.vm.Confirmed {
				t.After = latest(t.After, m.Created.UTC())
			}
		}
		// Failures were forgotten too, and a pool that keeps losing Status must still halt.
		if lost && p.count(p.onTrial) > 0 && p.count(func(m *member) bool { return m.Ready && p.onTrial(m) }) == 0 {
			t.Failed = fewestFailures - 1
		}
	}
	if t.Halted == "" && !p.leaving() && p.haltIsStored() {
		t.Key, t.Halted = p.cfg.trialKey, "its new machines failed, by a record in Azure; the details were lost with Status"
	}
	// A rollout that has just ended may still have its zones to even out.
	unfinished := lost || p.prior.Revision != p.cfg.wanted.Revision || p.prior.Condition(Progressing).Reason == ReasonRollingOut
	if t.Key == "" && unfinished && p.cfg.Kind == KindUniform && (uniform{p}).rolledLately() {
		*t = trial{Key: p.cfg.trialKey, After: p.now.UTC(), Proven: true}
	}
}

// judge follows a rollout's new machines, and returns how far it may go.
func (p *pass) judge(ctx context.Context) rollout.Stage {
	t, old := &p.memo.Trial, p.those(isDue)
	p.openTrial(old)
	if t.Key == "" || p.rollingBack() {
		return rollout.Rolling
	}

	fresh := p.those(func(m *member) bool { return m.Outdated == "" && p.onTrial(m) })
	canaries := p.canaries()
	inCanary := canaries > 0 && !t.Proven && (len(old) > 0 || p.cfg.previous != nil && len(fresh) > 0 && len(fresh) <= canaries)
	failure := p.findFailures(old, fresh)
	if inCanary && t.Halted == "" && failure == "" {
		t.Proven, failure = p.soak(ctx, canaries)
		inCanary = !t.Proven
	}

	made := t.Failed + p.count(func(m *member) bool { return m.Outdated == "" && !m.vm.Counted })
	tooMany := t.Failed*failureShare > made && (canaries > 0 || t.Failed >= fewestFailures)
	for _, m := range fresh {
		if m.unfit != "" {
			failure, tooMany = fmt.Sprintf("the new machine %s is outdated as well: %s", m.Name, m.unfit), true
		}
	}
	if t.Halted == "" && failure != "" && (inCanary || tooMany) {
		t.Halted, p.memo.Progress = clip(failure), progress{}
	}

	switch {
	case t.Halted != "":
		return rollout.Halted
	case inCanary:
		return rollout.Canary
	}
	return rollout.Rolling
}

func (p *pass) canaries() int { return min(int(p.cfg.Rollout.Canary), p.budget.Replicas) }

// findFailures marks as dead the new machines that failed while the old ones stayed well,
// counts them, and describes one. A lack of capacity is not the revision's failure.
func (p *pass) findFailures(old, fresh []*member) (failure string) {
	var witnesses []*member
	for _, m := range old {
		if m.Dead == "" && !m.Joining {
			witnesses = append(witnesses, m)
		}
	}
	// A few that were unready before the rollout began say nothing of an outage since.
	if len(fresh) > 0 && slices.ContainsFunc(witnesses, func(m *member) bool { return m.Ready }) {
		p.memo.Trial.Began = cmp.Or(p.memo.Trial.Began, p.now.UTC())
		rest := slices.DeleteFunc(slices.Clone(witnesses), func(m *member) bool { return !m.Ready && !m.since.After(p.memo.Trial.Began) })
		if len(witnesses)-len(rest) <= max(1, len(witnesses)/failureShare) {
			witnesses = rest
		}
	}
	if len(witnesses) == 0 {
		// With no old machine left, halting helps only a pool that has somewhere to go back to.
		if p.cfg.previous == nil {
			return ""
		}
		witnesses = slices.DeleteFunc(slices.Clone(fresh), func(m *member) bool { return m.neverReady || m.Joining || m.Dead != "" })
	}
	calm, isCalm := calmSince(witnesses, len(witnesses)/failureShare)
	if !isCalm {
		return ""
	}
	for _, m := range fresh {
		// A machine that has served for long has proven its revision, and is left to repair.
		if m.Ready || m.Joining || m.Protected || !m.accountable() || !m.neverReady && m.since.Sub(m.started) > provenAfter+p.cfg.soak {
			continue
		}
		if m.Dead == "" {
			m.Dead = p.overdue(m, calm)
		} else if m.vm.Provisioning != cloud.Failed {
			continue
		}
		if m.Dead != "" && !m.vm.Counted && cloud.KindOfCode(m.vm.FailureCode) == cloud.UnknownOutcome {
			// learn counts the machines that never served.
			m.vm.Counted = !m.neverReady
			p.memo.Trial.Failed++
			failure = fmt.Sprintf("the new machine %s failed: %s", m.Name, m.Dead)
		}
	}
	return failure
}

// soak reports whether enough canaries have been Ready, and passed the caller's check,
// for long enough, or else why one has failed.
func (p *pass) soak(ctx context.Context, canaries int) (proven bool, failure string) {
	ready := p.those(func(m *member) bool { return m.Outdated == "" && m.Ready })
	slices.SortStableFunc(ready, func(a, b *member) int { return a.Created.Compare(b.Created) })
	// Without Nodes, a restart loses since when they have been Ready.
	if len(ready) > canaries && p.mem.fromVM && p.opts.CheckCanary == nil && p.now.Sub(ready[canaries].started) > p.cfg.soak {
		return true, ""
	}
	ready = ready[:min(len(ready), canaries)]
	var ends time.Time
	var refusal error
	for _, m := range ready {
		since := m.since
		if check := p.opts.CheckCanary; check != nil && p.goal != toPlan {
			if err := check(ctx, m.public()); err != nil {
				m.vm.CheckedSince, refusal = time.Time{}, fmt.Errorf("the canary %s fails the caller's check: %w", m.Name, err)
				if p.dueAt(m.since.Add(p.cfg.readyTimeout)) {
					return false, refusal.Error()
				}
				continue
			}
			m.vm.CheckedSince = cmp.Or(m.vm.CheckedSince, p.now)
			since = latest(since, m.vm.CheckedSince)
		}
		ends = latest(ends, since.Add(p.cfg.soak))
	}

	switch {
	case refusal != nil:
		p.wait(ReasonCanary, "%v", refusal)
	case len(ready) < canaries:
		p.wait(ReasonJoining, "%d of %d canaries are Ready", len(ready), canaries)
		return false, ""
	case p.dueAt(ends):
		return true, ""
	default:
		p.wait(ReasonCanary, "the canary soak ends at %s", clock(ends))
		p.resting = true
	}
	p.soon(10 * time.Second)
	return false, ""
}

// rebalancing reports whether a Uniform rollout has come to evening out its zones.
func (p *pass) rebalancing() bool {
	t := p.memo.Trial
	// Azure counts the old machines when it places a new one, so they must be gone first.
	if p.cfg.Kind != KindUniform || t.Key == "" || t.Rebalances > maxRebalances || len(p.cfg.Zones) < 2 ||
		slices.ContainsFunc(p.members, func(m *member) bool { return m.Zone == "" || m.Outdated != "" }) {
		return false
	}
	fewest, most := p.zoneSpread()
	return most-fewest > 1 || t.Rebalances > 0 && p.count(always) > p.budget.Replicas
}

// zoneSpread returns the machines in the emptiest and in the fullest zone.
func (p *pass) zoneSpread() (fewest, most int) {
	fewest = len(p.members)
	for _, zone := range p.cfg.Zones {
		n := p.count(func(m *member) bool { return m.Zone == zone })
		fewest, most = min(fewest, n), max(most, n)
	}
	return fewest, most
}

// closeTrial ends a rollout whose last old machine is gone.
func (p *pass) closeTrial() {
	if fewest, most := p.zoneSpread(); most-fewest <= 1 {
		p.memo.Unbalanced = ""
	} else if p.memo.Trial.Rebalances > maxRebalances {
		p.memo.Unbalanced = fmt.Sprintf("after %d tries the zones hold from %d to %d machines", maxRebalances, fewest, most)
	}
	if p.memo.Trial.Halted == "" {
		p.memo.Trial = trial{}
	}
	p.memo.Backoff = backoff{}
}
