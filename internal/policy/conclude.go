package policy

import (
	"slices"
	"time"

	"github.com/azpool/azpool/internal/inventory"
)

// Ending is how a pass ended.
type Ending struct {
	// Config is nil if the spec was refused, and Decision if the pool could not be read.
	Config   *Config
	Goal     Goal
	Decision *Decision
	State    State
	// Said is what reading and writing had to say.
	Said *Report
	// HeldUp says what kept the last step back that did not get through.
	HeldUp string
	// Finished says that the pass got through a [Finish] step.
	Finished bool
	// Conditions are those of the last Status, whose times and reasons carry over.
	Conditions []Condition
	Rehearsal  bool
}

// Conclusion is the result of a pass.
type Conclusion struct {
	Report
	State      State
	Done       bool
	Conditions []Condition

	// The rest is unset if the pool could not be read.

	Counts  *Counts
	Members []Member
	// Group is the one that Status names, if any.
	Group *inventory.Group
	// OldestWrite is the age of the oldest write that is still running.
	OldestWrite time.Duration
}

// Counts are a pool's numbers of machines.
type Counts struct {
	Desired, Total, Ready, Updated, Outdated, Draining, Deleting, Standby int32
}

// Conclude turns what a pass found into its result.
func Conclude(e Ending) Conclusion {
	c, d := Conclusion{Report: Report{Now: e.Said.Now}, State: e.State}, e.Decision
	if d == nil {
		c.Merge(e.Said)
	} else {
		c.Merge(&d.Report)
		c.Merge(e.Said)
		d.conclude(&c, e.Finished)
		if e.HeldUp != "" && !c.Done && len(c.Waits)+len(c.Actions) == 0 {
			c.Wait(ReasonInconsistentReads, "%s", e.HeldUp)
			c.RequeueWithin(NodeInterval)
		}
	}
	if e.Config != nil {
		c.trackProgress(e)
	}
	stalled := c.setConditions(e)

	switch {
	case c.Done || c.Resting || stalled || e.Config != nil && e.Config.Frozen():
	case len(c.Waits) == 0:
		c.RequeueWithin(NodeInterval)
	default:
		c.RequeueWithin(waitingInterval)
	}
	return c
}

func (d *Decision) conclude(c *Conclusion, finished bool) {
	d.explainUnreadable(&c.Report)
	if d.plan != nil {
		d.explain(&c.Report)
	}
	d.explainCordons(&c.Report)
	if d.steering {
		if finished {
			d.closeTrial(&c.State)
		}
		d.noteLastGood(&c.State)
		d.explainRollout(&c.Report, c.State, finished)
	}
	if d.lastTrouble.Reason != "" {
		c.Troubles = append(c.Troubles, d.lastTrouble)
	}
	if d.vouched {
		c.State.Witnessed.Trial = c.State.Trial
	}
	if c.Done = d.doneAsItIs || finished && c.State.Trial.Halted == "" && !d.standbysWait; d.snap.HostGone {
		c.Waits, c.Errors = nil, nil
	}
	if c.Done && d.cfg.Goal == ToDelete && len(d.snap.Foreign) > 0 {
		c.Wait(ReasonNotOurs, "left in place, since it does not have the pool's tags: %s", FirstFew(d.snap.Foreign))
	}
	c.Group = d.resource()
	d.describeMembers(c)
}

func (d *Decision) describeMembers(c *Conclusion) {
	counts := &Counts{Desired: int32(d.budget.Replicas), Total: int32(len(d.members))}
	if !d.can.RollsItself {
		counts.Total += int32(d.snap.Unseen)
	}
	if op := c.State.Operation; op != nil {
		c.OldestWrite = d.Now.Sub(op.Started)
	}
	c.Counts, c.Members = counts, make([]Member, 0, len(d.members))
	for _, m := range d.members {
		if m.Deleting {
			c.OldestWrite = max(c.OldestWrite, d.Now.Sub(m.vm.DeletingSince))
		} else if !m.Running {
			c.OldestWrite = max(c.OldestWrite, d.Now.Sub(m.vm.Started()))
		}
		// Its Node, a list and a direct read agree. That will do for a report, though not yet for a write.
		if m.seemsAbsent() && m.vm.Unlisted && !m.Deleting && !m.Ready {
			continue
		}
		shown := d.public(m)
		switch c.Members = append(c.Members, shown); shown.Phase {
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
	for _, m := range d.standbys {
		if c.Members = append(c.Members, d.public(m)); d.canStart(m) {
			counts.Standby++
		}
	}
}

// wasOnlyPaced reports whether the pass had more to read than it may, which says nothing about the pool.
func (c *Conclusion) wasOnlyPaced(e Ending) bool {
	return e.Decision == nil && len(c.Waits) == 1 && c.Waits[0].Reason == ReasonBusy
}

// The waits that come of the pool's own limits: its share of requests, and the reads of one pass.
var (
	Pacing      = Wait{Reason: ReasonBusy, Message: "pacing requests to stay within Azure's limits"}
	ReadingMore = Wait{Reason: ReasonBusy, Message: "reading more machines directly before the next step"}
)

// onlyMakesSure reports whether a pool that was at rest looks as it should, and only has a search to end as soon as it may.
func (c *Conclusion) onlyMakesSure(e Ending) bool {
	d := e.Decision
	searching := len(c.Waits) > 0 && !slices.ContainsFunc(c.Waits, func(w Wait) bool {
		return w != Pacing && w != ReadingMore && (w.Reason != ReasonInconsistentReads || c.RequeueAfter() != AtOnce)
	})
	return d != nil && !c.Done && !d.cfg.Leaving() && c.State.Progress.At.IsZero() && len(c.Errors)+len(c.Actions) == 0 &&
		c.Counts.Total == c.Counts.Desired && c.Counts.Updated == c.Counts.Desired && !d.standbysWait && searching
}

// trackProgress dates the last step toward the spec. A loop of failed attempts is none.
func (c *Conclusion) trackProgress(e Ending) {
	last := &c.State.Progress
	if c.Done || c.Resting || e.Config.Frozen() {
		*last = Progress{}
		return
	}
	if last.At.IsZero() && c.wasOnlyPaced(e) || c.onlyMakesSure(e) {
		return
	}
	intent, distance, lacked := e.Config.Intent+string(e.Goal[:3]), last.Distance, last.Lacked
	if last.Intent != intent {
		lacked = 0
	}
	if d := e.Decision; d != nil {
		ready, unwanted := 0, 0
		for _, m := range d.members {
			if m.Available() && m.Outdated == "" {
				ready++
			} else if m.Outdated != "" || m.Ready {
				unwanted++
			}
		}
		distance = unwanted + max(ready-d.budget.Replicas, d.budget.Replicas-ready) + max(0, d.cfg.Standby-int(c.Counts.Standby))
		if lacks := max(0, d.budget.Replicas-ready); lacked == 0 || lacks < lacked {
			lacked = lacks
		}
	}
	// An operation that hangs gets no more time from a change that has to wait for it. A first Status may be older than it.
	if d := e.Decision; d != nil && d.awaitsOperation && d.snap.Pass > 1 && len(c.Actions) == 0 && last.Intent != intent {
		last.Intent, last.Distance = intent, distance
	}
	if last.Intent != intent && !e.Rehearsal || distance < last.Distance || last.At.IsZero() {
		*last = Progress{Intent: intent, At: c.Now.UTC()}
	}
	last.Distance, last.Lacked = distance, lacked
}
