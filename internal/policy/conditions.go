package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/rollout"
)

const (
	// stallSlack is added to the longest that any one step may take, before a pool without progress is Stalled.
	stallSlack = 5 * time.Minute
	// managedDrainMinutes is the drain timeout of a group that rolls itself, unless the spec sets one.
	managedDrainMinutes = 30
)

// Condition is one aspect of a pool's state, as Kubernetes conditions are.
type Condition struct {
	Type               ConditionType
	Status             ConditionStatus
	Reason             Reason
	Message            string
	LastTransitionTime string
}

// ConditionType names a condition.
type ConditionType string

// The conditions.
const (
	Ready       ConditionType = "Ready"
	Progressing ConditionType = "Progressing"
	Degraded    ConditionType = "Degraded"
	Stalled     ConditionType = "Stalled"
	Throttled   ConditionType = "Throttled"
	Deleting    ConditionType = "Deleting"
)

// ConditionStatus is True, False or Unknown.
type ConditionStatus string

// The states of a condition.
const (
	True    ConditionStatus = "True"
	False   ConditionStatus = "False"
	Unknown ConditionStatus = "Unknown"
)

// conditioner works the conditions out from a conclusion.
type conditioner struct {
	*Conclusion
	e Ending
}

// setConditions reports whether the pool is stalled.
func (c *Conclusion) setConditions(e Ending) bool {
	k := conditioner{c, e}
	if c.onlyMakesSure(e) && k.before(Progressing).Reason == ReasonAsExpected {
		c.Conditions = e.Conditions
		return false
	}
	stalled := k.stalled()
	c.Conditions = []Condition{k.ready(), k.progressing(stalled), k.degraded(stalled), stalled, k.because(Throttled, hasReason(ReasonThrottled)), k.deleting()}
	for i, now := range c.Conditions {
		// A condition keeps its transition time while its status stays the same.
		before := k.before(now.Type)
		if c.Conditions[i].LastTransitionTime = before.LastTransitionTime; before.Status != now.Status || before.LastTransitionTime == "" {
			c.Conditions[i].LastTransitionTime = FormatTime(c.Now)
		}
	}
	return stalled.Status == True
}

func (k conditioner) before(kind ConditionType) Condition {
	for _, c := range k.e.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return Condition{Type: kind, Status: Unknown}
}

func (k conditioner) observed() bool { return k.e.Decision != nil }

func hasReason(reasons ...Reason) func(Wait) bool {
	return func(w Wait) bool { return slices.Contains(reasons, w.Reason) }
}

// because returns a condition that is true, for that cause, if a wait passes the test.
func (k conditioner) because(kind ConditionType, test func(Wait) bool) Condition {
	if i := slices.IndexFunc(k.Waits, test); i >= 0 {
		return Condition{Type: kind, Status: True, Reason: k.Waits[i].Reason, Message: k.Waits[i].Message}
	}
	return Condition{Type: kind, Status: False, Reason: ReasonAsExpected}
}

// stalled is true when a wait is overdue and nothing else moves, or when the pool has made no progress
// for longer than any one step may take.
func (k conditioner) stalled() Condition {
	calm := Condition{Type: Stalled, Status: False, Reason: ReasonAsExpected}
	if k.Done {
		return calm
	}
	overdue := k.because(Stalled, func(w Wait) bool { return w.Overdue })
	// In an outage new machines fail too, and are not the cause.
	outage := k.because(Stalled, hasReason(ReasonOutage))
	if outage.Status == True && k.e.Decision.count(func(m *member) bool { return !m.Ready && !m.Joining && !m.neverReady }) > 0 {
		overdue = outage
	}
	since, backoff := k.State.Progress.At, k.State.Backoff
	switch lasting := k.lastingStall(); {
	case lasting.Status == True:
		return lasting
	case overdue.Status == True && !k.Moving:
		return overdue
	case since.IsZero() || k.e.Config == nil:
		return calm
	}

	// A retry that has yet to succeed, or a read that failed, does not end a stall.
	before, retrying := k.before(Stalled), false
	if before.Status == True && (backoff.Failures > 0 || !k.observed()) {
		stalledAt, _ := time.Parse(time.RFC3339, before.LastTransitionTime)
		retrying = since.Before(stalledAt.Add(time.Second))
	}
	switch {
	case !retrying && !k.DueOrRequeue(since.Add(k.e.Config.Patience())):
		return calm
	case overdue.Status == True:
		return overdue
	case retrying && k.observed():
		return Condition{Type: Stalled, Status: True, Reason: backoff.Reason, Message: backoff.Message}
	case retrying:
		return before
	}
	cause := Wait{Reason: ReasonBusy, Message: "the last writes have had no effect"}
	// RolledBack says that a rollback has ended, and this one has not.
	if causes := slices.DeleteFunc(slices.Concat(k.Troubles, k.Waits), hasReason(ReasonRolledBack)); len(causes) > 0 {
		cause = causes[max(0, slices.IndexFunc(causes, hasReason(before.Reason)), slices.IndexFunc(causes, hasReason(ReasonDeadline)))]
	}
	// Between the passes that are cut, some get through and achieve nothing.
	if before.Status == True && before.Reason == ReasonDeadline {
		return before
	}
	return Condition{Type: Stalled, Status: True, Reason: cause.Reason, Message: fmt.Sprintf("no progress since %s: %s", FormatTime(since), cause.Message)}
}

// needsAPerson are the causes that no progress elsewhere in the pool does anything about.
var needsAPerson = []Reason{ReasonInvalidSpec, ReasonNeedsSuccessor, ReasonNewPrincipal, ReasonHalted, ReasonRolledBack, ReasonRefused}

// needsAzure are those that end once Azure supplies a machine, and aboutOneMachine once that one has gone.
var (
	needsAzure      = []Reason{ReasonQuota, ReasonNoCapacity}
	aboutOneMachine = []Reason{ReasonDeleting, ReasonDrainBlocked}
)

// lastingStall keeps the last pass's stall for as long as its cause stands, though the pool repairs or grows meanwhile.
func (k conditioner) lastingStall() Condition {
	before := k.before(Stalled)
	sameIntent := k.State.Progress.Intent == k.e.State.Progress.Intent
	// To make up for a loss is no progress past its cause.
	noFurther := slices.Contains(needsAzure, before.Reason) && sameIntent && k.State.Progress.Lacked > 0 && k.State.Progress.Lacked == k.e.State.Progress.Lacked ||
		slices.Contains(aboutOneMachine, before.Reason) && sameIntent && (before.Reason != ReasonDrainBlocked || !k.drainsGoThrough())
	if before.Status != True || !slices.Contains(needsAPerson, before.Reason) && !noFurther {
		return Condition{}
	}
	// A pass that could not judge the pool has not seen the cause go.
	unjudged := !k.observed() || k.e.Decision.undecided
	if k.e.Config != nil && !k.e.Config.Frozen() && unjudged && sameIntent {
		return before
	}
	// Any delete is waited for, and only one that hangs is a trouble.
	stands := slices.ContainsFunc(k.Troubles, hasReason(before.Reason)) || before.Reason != ReasonDeleting && slices.ContainsFunc(k.Waits, hasReason(before.Reason))
	if noFurther && stands &&
		!slices.ContainsFunc(k.Waits, func(w Wait) bool {
			return w.Overdue && (w.Reason == before.Reason || slices.Contains(needsAPerson, w.Reason))
		}) {
		return before
	}
	if before.Reason == ReasonRolledBack && len(k.Troubles) > 0 && k.Troubles[0].Reason == before.Reason {
		return Condition{Type: Stalled, Status: True, Reason: before.Reason, Message: k.Troubles[0].Message}
	}
	return k.because(Stalled, func(w Wait) bool { return w.Overdue && w.Reason == before.Reason })
}

func (k conditioner) drainsGoThrough() bool {
	return k.observed() && slices.ContainsFunc(k.e.Decision.members, func(m *member) bool { return m.Ready && m.Drain == rollout.Drained })
}

// Patience is how long a pool may go without progress before it is stalled.
func (c *Config) Patience() time.Duration {
	longest := max(c.ReadyTimeout, c.DrainTimeout, c.RepairAfter)
	if settings := c.Wanted.Settings; settings.Mode != "" {
		longest += time.Duration(cmp.Or(settings.Upgrade.DrainTimeoutMinutes, managedDrainMinutes)+settings.Upgrade.SoakMinutes) * time.Minute
	}
	return longest + stallSlack
}

func (k conditioner) rolling() bool { return k.Counts.Outdated > 0 || k.State.Trial.Key != "" }

func (k conditioner) ready() Condition {
	if !k.observed() {
		if before := k.before(Ready); before.Reason != "" && k.wasOnlyPaced(k.e) {
			return before
		}
		c := k.because(Ready, func(Wait) bool { return true })
		c.Status = Unknown
		return c
	}
	d, counts := k.e.Decision, k.Counts
	needed := d.budget.Replicas
	if k.rolling() && !d.cfg.KeepsOutdated {
		needed = d.budget.Floor()
	}
	c := Condition{Type: Ready, Status: False, Reason: ReasonScaling, Message: fmt.Sprintf("%d of %d nodes are ready", min(counts.Ready, counts.Desired), counts.Desired)}
	switch {
	case k.e.Goal == ToDelete:
		c.Reason = ReasonDeleting
	case int(counts.Ready) >= needed && (k.Done || counts.Total > 0 || counts.Desired == 0 && k.Group != nil):
		c.Status, c.Reason = True, ReasonAsExpected
	case d.count(func(m *member) bool { return !m.Ready && !m.Joining }) > 0:
		c.Reason = ReasonNodesUnready
	}
	return c
}

func (k conditioner) progressing(stalled Condition) Condition {
	c := Condition{Type: Progressing, Status: False, Reason: ReasonAsExpected}
	held := k.because(Progressing, hasReason(ReasonPaused, ReasonWindowClosed))
	switch before := k.before(Progressing); {
	case k.Done && held.Reason != ReasonPaused:
		return c
	case held.Status == True && !k.Moving:
		held.Status = False
		return held
	case stalled.Status == True && (!k.Moving || !k.observed() || !slices.Contains(needsAPerson, stalled.Reason)):
		c.Reason, c.Message = stalled.Reason, stalled.Message
		return c
	case !k.observed() && before.Reason != "":
		return before
	}

	c.Status, c.Reason = True, ReasonScaling
	separator := ""
	if k.observed() {
		c.Message, separator = fmt.Sprintf("%d of %d nodes are updated and ready", k.Counts.Updated, k.Counts.Desired), "; "
		if k.e.Goal == ToDelete {
			c.Reason, c.Message = ReasonDeleting, Several(int(k.Counts.Total), "machine")+" left"
		} else if k.rolling() {
			c.Reason = ReasonRollingOut
		}
	}
	if len(k.Waits) > 0 {
		c.Message = Clip(c.Message + separator + k.Waits[0].Message)
	}
	return c
}

func (k conditioner) degraded(stalled Condition) Condition {
	if len(k.Troubles) > 0 {
		return Condition{Type: Degraded, Status: True, Reason: k.Troubles[0].Reason, Message: k.Troubles[0].Message}
	}
	c := k.because(Degraded, func(w Wait) bool {
		return w.Overdue || w.Reason == ReasonAzureError || w.Reason == ReasonNodesUnreachable
	})
	if before := k.before(Degraded); c.Status == False && !k.observed() && before.Reason != "" {
		return before
	}
	if c.Status == False && stalled.Status == True {
		c.Status, c.Reason, c.Message = True, stalled.Reason, stalled.Message
	}
	return c
}

func (k conditioner) deleting() Condition {
	switch {
	case k.e.Goal != ToDelete:
		return Condition{Type: Deleting, Status: False, Reason: ReasonAsExpected}
	case k.Done:
		return Condition{Type: Deleting, Status: True, Reason: ReasonDeleted, Message: k.because(Deleting, hasReason(ReasonNotOurs)).Message}
	}
	return Condition{Type: Deleting, Status: True, Reason: ReasonDeleting}
}
