package pool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/scrub"
)

// write makes one request unless its class is held back, and reports whether it was
// accepted. A plan only records it.
func (p *pass) write(ctx context.Context, class requestClass, action Action, request func() error) bool {
	if p.held(class) {
		return false
	}
	if p.goal != toPlan {
		if err := request(); err != nil {
			p.failed(ctx, class, err)
			return false
		}
		p.mem.holds[class] = hold{}
	}
	p.did(ctx, action)
	return true
}

// did records an action that has begun.
func (p *pass) did(ctx context.Context, action Action) {
	p.Actions, p.moving = append(p.Actions, action), true
	p.soon(nodeInterval)
	if p.goal != toPlan {
		p.telemetry.acted(ctx, p.cfg.ref, action)
	}
}

// held reports whether an earlier failure still holds a class of requests back.
func (p *pass) held(class requestClass) bool {
	h := p.mem.holds[class]
	if p.dueAt(h.until) {
		return false
	}
	p.addWait(h.wait)
	return true
}

// doubt is a read that succeeded and is not believed.
type doubt struct {
	what    string
	recheck time.Time
}

func (d doubt) Error() string { return d.what + "; reading again" }

// failed turns a request's error into a wait, and holds its class back.
func (p *pass) failed(ctx context.Context, class requestClass, err error) {
	if ctx.Err() != nil {
		if !slices.Contains(p.errs, ctx.Err()) {
			p.errs = append(p.errs, ctx.Err())
		}
		return
	}
	h := &p.mem.holds[class]
	if d, doubted := errors.AsType[doubt](err); doubted {
		h.until, h.wait = d.recheck, Wait{Reason: ReasonInconsistentReads, Message: d.Error()}
		p.addWait(h.wait)
		p.dueAt(d.recheck)
		return
	}
	err = scrub.Any(err, p.cfg.Template)
	e := cloud.AsError(err)
	// Another read than last time has failed, so that one got through.
	if request := e.Op + " " + e.Resource.Key(); class == reading && !paced(err) && request != h.request {
		h.request, h.failures = request, h.failures/2
	}
	delay := min(time.Second<<min(h.failures, 7), 2*time.Minute)
	wait := Wait{Reason: ReasonAzureError, Message: describe(e)}

	switch e.Kind {
	case cloud.Throttled:
		// A list of many pages needs more room than Retry-After promises.
		wait.Reason, delay = ReasonThrottled, max(e.RetryAfter, time.Second<<min(h.failures, 8))
		switch e.Code {
		case cloud.CodePaced:
			wait, delay = Wait{Reason: ReasonBusy, Message: "pacing requests to stay within Azure's limits"}, max(e.RetryAfter, time.Second)
		case cloud.CodePaused:
			wait.Message, delay = e.Op+": Azure has throttled requests of this kind", max(e.RetryAfter, time.Second)
		}
	case cloud.Conflict:
		wait.Reason, delay = ReasonBusy, max(e.RetryAfter, delay)
	case cloud.OverQuota, cloud.NoCapacity:
		wait.Reason, wait.Overdue, delay = shortageReason(e.Kind), true, time.Minute
	case cloud.Invalid, cloud.Denied:
		wait.Reason, wait.Overdue, delay = ReasonRefused, true, min(10*delay, 5*time.Minute)
		p.errs = append(p.errs, err)
	default:
		wait.Overdue = e.Code == cloud.CodeGroupNotFound
		p.errs = append(p.errs, err)
	}
	p.addWait(wait)
	p.soon(delay)
	if !paced(err) {
		h.failures++
		p.telemetry.failed(ctx, p.cfg.ref, class, e)
	}
	// Reads draw on many buckets, and a paced one costs nothing to try again.
	if !paced(err) || class != reading {
		h.until, h.wait = p.now.Add(delay), wait
	}
}

// scrubbed is for a failure that Azure tells of later, when the backend no longer knows
// what the request held.
func (p *pass) scrubbed(failure *cloud.Error) *cloud.Error {
	return scrub.Error(failure, p.cfg.Template, *cmp.Or(p.cfg.PreviousTemplate, &cloud.Template{}))
}

// describe leaves out the request ID, which would change Status with every retry.
func describe(e *cloud.Error) string {
	stable := *e
	stable.RequestID = ""
	return stable.Error()
}

func paced(err error) bool { return err != nil && cloud.AsError(err).Code == cloud.CodePaced }

// unsure reports whether a write that returned err may have happened.
func unsure(err error) bool { return err != nil && cloud.AsError(err).Kind == cloud.UnknownOutcome }

// optional lets a pass go on from what it remembers when a read that can wait is paced.
func (p *pass) optional(ctx context.Context, err error) error {
	if paced(err) {
		p.failed(ctx, reading, err)
		return nil
	}
	return err
}

// unreadKind is the kind of failure that kept a pass from reading the pool.
func (p *pass) unreadKind() cloud.ErrorKind {
	if slices.ContainsFunc(p.Waits, func(w Wait) bool { return w.Reason == ReasonThrottled || w.Reason == ReasonBusy }) {
		return cloud.Throttled
	}
	return cloud.UnknownOutcome
}

// errSkipped is the result of a call that was not made because another had failed.
var errSkipped = errors.New("skipped")

// inParallel calls do for 0 to n-1 and waits for all calls. If stop is true, it makes
// no more after the first error.
func (p *pass) inParallel(n int, stop bool, do func(i int) error) []error {
	errs := make([]error, n)
	var failed atomic.Bool
	call := func(i int) {
		if stop && failed.Load() {
			errs[i] = errSkipped
		} else if errs[i] = guard(func() error { return do(i) }); errs[i] != nil {
			failed.Store(true)
		}
	}
	var group errgroup.Group
	group.SetLimit(p.opts.Parallel)
	for i := range n {
		if p.opts.Parallel == 1 || n == 1 {
			call(i)
		} else {
			group.Go(func() error { call(i); return nil })
		}
	}
	_ = group.Wait() // the calls return their errors in errs
	return errs
}

// firstError returns the first error that is not errSkipped.
func firstError(errs []error) error {
	for _, err := range errs {
		if err != nil && !errors.Is(err, errSkipped) {
			return err
		}
	}
	return nil
}
