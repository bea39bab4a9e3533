// Package request is the plumbing of one pass's requests: which may be sent now, how many at once, and what
// a failure means for the next.
package request

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/scrub"
)

// Log is told what a pass does. Its methods may be called concurrently.
type Log interface {
	Acted(ctx context.Context, a policy.Action)
	Failed(ctx context.Context, class Class, e *cloud.Error)
	Joined(ctx context.Context, took time.Duration)
	OperationEnded(ctx context.Context, took time.Duration)
	Swept(ctx context.Context, orphans int)
}

// Sender is one pass's. Its Report is what reading and writing have to say.
type Sender struct {
	policy.Report
	Holds    *Holds
	Items    policy.Holds
	Log      Log
	Parallel int
	// Secrets are the templates whose secrets no error may show.
	Secrets []cloud.Template
}

// The first pause, and the longest after a failure that may pass, one that needs a change, and a shortage.
const (
	shortestPause  = time.Second
	longestRetry   = 2 * time.Minute
	longestRefusal = policy.LongestRefusal
	shortagePause  = time.Minute
)

// Answered takes in the reply to a write, and reports whether that was accepted.
func (s *Sender) Answered(ctx context.Context, class Class, action policy.Action, err error) bool {
	if err != nil {
		s.Failed(ctx, class, err)
		return false
	}
	s.Holds[class] = Hold{}
	s.Did(ctx, action)
	return true
}

// Did records an action that has begun.
func (s *Sender) Did(ctx context.Context, action policy.Action) {
	s.Actions, s.Moving = append(s.Actions, action), true
	s.RequeueWithin(policy.NodeInterval)
	s.Log.Acted(ctx, action)
}

// Doubt is a read that succeeded and is not believed.
type Doubt struct {
	What    string
	Recheck time.Time
}

func (d Doubt) Error() string { return d.What + "; reading again" }

// Failed turns a request's error into a wait, and holds its class back.
func (s *Sender) Failed(ctx context.Context, class Class, err error) {
	if s.RanOutOfTime(ctx) {
		return
	}
	h := &s.Holds[class]
	if d, doubted := errors.AsType[Doubt](err); doubted {
		h.Until, h.Wait = d.Recheck, policy.Wait{Reason: policy.ReasonInconsistentReads, Message: d.Error()}
		s.Add(h.Wait)
		s.DueOrRequeue(d.Recheck)
		return
	}
	err = scrub.Any(err, s.Secrets...)
	e, paced := cloud.AsError(err), IsPaced(err)
	// Another read than last time has failed, so that one got through.
	if request := e.Op + " " + e.Resource.Key(); class == Reads && !paced && request != h.request {
		h.request, h.Failures = request, h.Failures/2
	}
	before := h.Hold
	// Reads draw on many buckets, and a paced one costs nothing to try again.
	if s.hold(ctx, class, &h.Hold, err); paced && class == Reads {
		h.Hold = before
	}
}

// RanOutOfTime reports, and says, that the pass's context has ended.
func (s *Sender) RanOutOfTime(ctx context.Context) bool {
	err := ctx.Err()
	if err != nil && !slices.Contains(s.Errors, err) {
		s.Errors = append(s.Errors, err)
		if errors.Is(err, context.DeadlineExceeded) {
			s.Wait(policy.ReasonDeadline, "the deadline of the pass's context came before its requests were through")
			s.RequeueWithin(policy.NodeInterval)
		}
	}
	return err != nil
}

// hold reports a failure, and extends the hold that it falls under.
func (s *Sender) hold(ctx context.Context, class Class, h *policy.Hold, err error) {
	e := cloud.AsError(err)
	wait, delay, isError := judge(e, h.Failures)
	if isError {
		s.Errors = append(s.Errors, err)
	}
	if e.Problem != cloud.Unchangeable || isError || h == &s.Holds[class].Hold {
		s.Add(wait)
	}
	s.RequeueWithin(delay)
	if !IsPaced(err) {
		h.Failures++
		s.Log.Failed(ctx, class, e)
	}
	h.Until, h.Wait, h.Problem = s.Now.Add(delay), wait, e.Problem
}

// judge returns what to say of a failure that follows that many, how long to pause, and whether the caller gets it as an error.
func judge(e *cloud.Error, failures int) (wait policy.Wait, delay time.Duration, isError bool) {
	delay = min(shortestPause<<min(failures, 7), longestRetry)
	wait = policy.Wait{Reason: policy.ReasonAzureError, Message: policy.Describe(e)}
	switch {
	case e.Kind == cloud.Throttled && e.Code == cloud.CodePaced:
		return policy.Pacing, max(e.RetryAfter, shortestPause), false
	case e.Kind == cloud.Throttled && e.Code == cloud.CodePaused:
		return policy.Wait{Reason: policy.ReasonThrottled, Message: e.Op + ": Azure has throttled requests of this kind"}, max(e.RetryAfter, shortestPause), false
	case e.Kind == cloud.Throttled:
		// A list of many pages needs more room than Retry-After promises.
		wait.Reason, delay = policy.ReasonThrottled, max(e.RetryAfter, shortestPause<<min(failures, 8))
	// The policy has an answer to each of these two.
	case e.Problem == cloud.TooManyModels:
		wait.Reason, delay = policy.ReasonBusy, min(10*delay, longestRefusal)
		wait.Message = fmt.Sprintf("the instances of %s use all %d models that Azure allows a set", e.Resource.Name(), policy.MaxModels)
	case e.Problem == cloud.Unchangeable && e.Resource.Is(cloud.TypeScaleSet):
		wait.Reason, wait.Overdue, delay = policy.ReasonRefused, true, min(10*delay, longestRefusal)
	case e.Kind == cloud.Invalid || e.Kind == cloud.Denied:
		wait.Reason, wait.Overdue, delay, isError = policy.ReasonRefused, true, min(10*delay, longestRefusal), true
	case e.Kind == cloud.Conflict:
		wait.Reason, delay = policy.ReasonBusy, max(e.RetryAfter, delay)
	case IsShortage(e):
		wait.Reason, wait.Overdue, delay = policy.ShortageReason(e.Kind), true, shortagePause
	default:
		wait.Overdue, isError = e.Code == cloud.CodeGroupNotFound, true
	}
	return wait, delay, isError
}

// Succeeded reports whether a read did, and records its failure if not.
func (s *Sender) Succeeded(ctx context.Context, err error) bool {
	if err != nil {
		s.Failed(ctx, Reads, err)
	}
	return err == nil
}

// Optional lets a pass go on from what it remembers when a read that can wait is paced.
func (s *Sender) Optional(ctx context.Context, err error) error {
	if IsPaced(err) {
		s.Failed(ctx, Reads, err)
		return nil
	}
	return err
}
