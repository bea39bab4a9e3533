package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/scrub"
	"github.com/azpool/azpool/internal/supply"
)

// maxReapplies is how often a model is written again whose update failed.
const maxReapplies = 2

// Lesson is what is to be remembered, and said just once.
type Lesson struct {
	State State
	Once  Report
	// Counted are the machines whose failure has now been learned from, each with whether it never served.
	Counted map[*inventory.Machine]bool
	// Banned are offerings to pass over for a while. OverQuota says that Azure found less quota than was thought.
	Banned    []supply.Offering
	OverQuota bool
	// FailedCreates and FailedUpdates are for the log. HoldUpdates is a failure that holds further updates back.
	FailedCreates, FailedUpdates []*cloud.Error
	HoldUpdates                  *cloud.Error
	// OperationTook is set when a write on a group has been seen to end.
	OperationTook *time.Duration
}

func (d *Decision) countFailure(m *member) {
	if d.Counted == nil {
		d.Counted = map[*inventory.Machine]bool{}
	}
	m.counted, d.Counted[m.vm] = true, m.neverReady
}

// recordFailures draws the lessons of machines that have failed since the last decision: what Azure has
// run out of, and how long to hold off.
func (d *Decision) recordFailures() {
	// It takes as many successes as there were failures, or a zone that stays full would fail a whole
	// surge each time that one machine got through.
	for _, ofDetour := range []bool{false, true} {
		b := d.State.backoff(ofDetour)
		if b.Failures > 0 && (b.Revision != d.target.Revision || !d.Now.Before(b.Until()) && d.successes(ofDetour) >= b.Failures) {
			*b = Backoff{}
		}
	}

	last := map[bool]*cloud.Error{}
	for _, m := range d.filter(func(m *member) bool { return !m.counted && (failedToJoin(m) || failedToRejoin(m)) }) {
		ofDetour := m.Outdated != ""
		// It was made before the spec changed.
		if d.countFailure(m); ofDetour && !m.Created.After(d.State.Trial.After) {
			continue
		}
		vm, op := m.vm, "create "
		if isRebuilding(m) {
			op = "reimage "
		}
		failure := d.scrubbed(&cloud.Error{Kind: cloud.KindOfCode(vm.FailureCode), Op: op + m.Name, Code: vm.FailureCode, Message: vm.FailureMessage})
		if cause := m.extension.Failure; cause != nil {
			failure = d.scrubbed(&cloud.Error{Kind: cause.Kind, Op: failure.Op, Code: cause.Code, Message: cause.Message})
		} else if vm.FailureCode == "" {
			failure.Message = m.failure()
		}
		d.FailedCreates = append(d.FailedCreates, new(*failure))
		offering := supply.Offering{Size: vm.Size, Zone: vm.Zone, Spot: vm.Spot}
		if failure.Kind == cloud.NoCapacity {
			if d.Banned = append(d.Banned, offering); d.hasFallback(d.in.Bans.With(d.Banned...)) {
				d.Once.Trouble(ReasonNoCapacity, "no capacity for %s, so the next choice is used", offering)
				continue
			}
		} else if cloud.ProblemOfCode(vm.FailureCode) == cloud.AzureFault && d.State.backoff(ofDetour).Failures >= failuresForDetour {
			// A fault that does not pass may be that of one zone.
			d.Banned = append(d.Banned, offering)
		}
		failure.Message = fmt.Sprintf("%s (%s)", failure.Message, offering)
		last[ofDetour] = failure
	}
	for _, ofDetour := range []bool{false, true} {
		if failure := last[ofDetour]; failure != nil {
			d.backOff(d.target, d.State.backoff(ofDetour), failure, len(d.members)-d.count(func(m *member) bool { return m.Dead != "" || failedToJoin(m) }))
		}
	}
}

// failedToJoin leaves out a machine that only the caller's wish keeps from joining.
func failedToJoin(m *member) bool {
	return m.neverReady && m.failure() != "" && m.failure() != namedForRemoval
}

func failedToRejoin(m *member) bool { return isRebuilding(m) && m.failure() != "" }

// backoff returns the target's, or else the one of the detours that are taken for it.
func (s *State) backoff(ofDetour bool) *Backoff {
	if ofDetour {
		return &s.DetourBackoff
	}
	return &s.Backoff
}

// backOff holds the pool at ceiling machines for a time that doubles with each failure.
func (l *Lesson) backOff(target *Blueprint, b *Backoff, cause *cloud.Error, ceiling int) {
	message := Describe(cause)
	if cause.Kind == cloud.UnknownOutcome {
		message = fmt.Sprintf("%s failed%s%s", strings.TrimSpace(cause.Op+" "+cause.Resource.Name()), suffix(cause.Code), suffix(cause.Message))
	}
	*b = Backoff{
		Revision: target.Revision, Failures: b.Failures + 1, Ceiling: ceiling, At: l.Once.Now.UTC(), Reason: ShortageReason(cause.Kind), Message: Clip(message),
	}
	l.OverQuota = l.OverQuota || cause.Kind == cloud.OverQuota
	l.Once.Wait(b.Reason, "%s", b.Message)
	l.Once.RequeueWithin(retryInterval)
}

// followOperation learns why a write on a group failed. It asks only once the group says that one did, and
// reports whether the decision may go on.
func (d *Decision) followOperation() bool {
	op, witnessed := d.State.Operation, &d.State.Witnessed
	if op == nil || !d.can.HoldsModel {
		return true
	}
	var g *inventory.Group
	if i := slices.IndexFunc(d.snap.Groups, func(g *inventory.Group) bool { return strings.EqualFold(g.Name(), op.Target) }); i >= 0 {
		g = d.snap.Groups[i]
	}
	switch {
	case d.in.Wrote || g != nil && (!g.State.Settled() || g.SeenAt.Before(op.Started)):
		return true
	case op.Handle == "" || g != nil && g.State == cloud.Succeeded:
		if op.Adds == 0 {
			witnessed.Repeats = 0
		}
	// A group whose creation failed may be gone.
	case !d.knows(Need{Fact: OperationEnded}):
		return false
	default:
		d.operationFailed(op, g, d.scrubbed(d.evidence.Failure))
	}
	d.OperationTook, d.State.Operation = new(d.Now.Sub(op.Started)), nil
	return true
}

func (d *Decision) operationFailed(op *Operation, g *inventory.Group, failure *cloud.Error) {
	failedMachine := func(m *member) bool {
		return m.group == g && !m.vm.Missing && m.vm.Provisioning == cloud.Failed && !m.vm.EverReady
	}
	switch witnessed := &d.State.Witnessed; {
	case failure == nil:
	case op.Adds == 0:
		// Azure keeps the model even so, and a machine that stays broken fails every update.
		witnessed.Repeats++
		witnessed.Reapply, d.HoldUpdates = witnessed.Repeats <= maxReapplies, failure
	case failure.Kind != cloud.Conflict && d.count(failedMachine) == 0:
		// Otherwise the failed machines tell the cause themselves.
		d.FailedCreates = append(d.FailedCreates, failure)
		d.backOff(d.target, d.State.backoff(g != nil && g.Tags.Get(revision.TagRevision) != d.target.Revision), failure, len(d.members)+op.Adds/2)
	}
}

// Learn returns what follows from the outcome of one of the decision's steps, given the State and the bans as they are now.
func (d *Decision) Learn(state State, bans supply.Bans, step Step, o Outcome) Lesson {
	l := Lesson{State: state, Once: Report{Now: d.Now}}
	s, witnessed := &l.State, &l.State.Witnessed
	switch step.Verb {
	case Drain:
		// After direct reads have failed a list will do, or a pool whose reads often fail would never begin.
		if o.Denied == "" || o.Denied == MachineRead {
			witnessed.LastDrain = d.Now
		}
		if o.Denied == "" && !d.snap.Nodes.None {
			witnessed.DrainsWait = time.Time{}
		}
	case Undrain:
		for _, t := range o.Done {
			if t.deferred && !slices.Contains(s.Deferred, t.Name) {
				s.Deferred = append(slices.Clip(s.Deferred), t.Name)
			}
		}
	}
	if o.Accepted {
		d.learnAccepted(s, step, o.Operation)
	}

	if refusal := o.Refusal; refusal != nil && ShortageReason(refusal.Kind) != ReasonMachinesFailed {
		l.FailedCreates = append(l.FailedCreates, refusal)
		switch {
		// The quota had said so, and speaks for itself from here on.
		case d.evidence.Doubted && refusal.Kind == cloud.OverQuota && step.Verb == Create:
			l.Once.Wait(ReasonQuota, "%s", Describe(refusal))
			l.Once.RequeueWithin(retryInterval)
			s.QuotaAsked = d.Now.UTC()
		case bans.Cover(o.Refused) && d.hasFallback(bans):
			l.Once.Wait(ShortageReason(refusal.Kind), "Azure refused %s, so the next choice is used", o.Refused)
			l.Once.RequeueWithin(retryInterval)
		// Standbys that cannot be had must not hold back machines that are to serve.
		case step.purpose == makesStandbys:
			l.backOff(d.target, &s.StandbyBackoff, refusal, 0)
		default:
			l.backOff(d.target, s.backoff(d.in.Detour != nil), refusal, len(d.members)+d.snap.Unseen+o.Fits)
		}
	}
	return l
}

func (d *Decision) learnAccepted(s *State, step Step, handle cloud.Operation) {
	op := &Operation{Handle: handle, Target: d.snap.NextGroup, Started: d.Now.UTC(), Adds: len(step.Offerings)}
	if step.Group != nil {
		op.Target = step.Group.Name()
	}
	switch {
	case step.Verb == AbortGroup:
		// What was aborted has not failed, so it resumes without a back-off.
		s.Operation = nil
	case d.can.RollsItself, d.can.HoldsModel && (step.Verb == Create || step.Verb == UpdateGroup):
		s.Operation, s.Witnessed.Reapply = op, s.Witnessed.Reapply && step.Template == nil
	case d.can.HoldsModel && step.Verb == CreateGroup:
		// Machines may have failed only for the token that a group out of models could not renew.
		if op.Adds, s.Operation = *step.Count, op; s.Witnessed.NoModelToFree {
			s.Backoff = Backoff{}
		}
	}
	switch {
	case step.Verb == RefreshImage:
		s.NodeImage = Clip(d.target.NodeImageUpgrade)
	case step.Verb == Delete && d.can.RollsItself:
		s.Witnessed.Repeats = 0
	case step.purpose == evensZones:
		s.Trial.Rebalances++
	case step.purpose == resumesUpgrade:
		s.Witnessed.Resumes++
	case step.purpose == repeatsCount:
		s.Witnessed.Repeats++
	}
}

// ShortageReason is the reason for a wait after machines could not be had for that kind of error.
func ShortageReason(kind cloud.ErrorKind) Reason {
	switch kind {
	case cloud.OverQuota:
		return ReasonQuota
	case cloud.NoCapacity:
		return ReasonNoCapacity
	}
	return ReasonMachinesFailed
}

// Describe spells an error without its request ID, which would change Status with every retry.
func Describe(e *cloud.Error) string {
	stable := *e
	stable.RequestID = ""
	return stable.Error()
}

// scrubbed is for a failure that Azure tells of later, when the backend no longer knows what the request held.
func (d *Decision) scrubbed(failure *cloud.Error) *cloud.Error {
	return scrub.Error(failure, d.cfg.Secrets...)
}
