package pool

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/supply"
	"github.com/azpool/azpool/rollout"
)

// goal is what a pass is for.
type goal string

const (
	toReconcile goal = "Reconcile"
	toPlan      goal = "Plan"
	toDelete    goal = "Delete"
	toRelease   goal = "Release"
)

const (
	// idleInterval is how often a pool at rest looks at Azure.
	idleInterval = 110 * time.Second
	// nodeInterval is how often a moving pool looks at its Nodes, which costs no ARM request.
	nodeInterval    = 2 * time.Second
	shortestRequeue = 100 * time.Millisecond
	// maxBatch bounds the machines that one pass creates, marks, tags or reads.
	maxBatch = 128
)

// pass is one call of a Manager: observe, decide, start the writes, report.
type pass struct {
	*Manager
	Result

	// A plan has its own of these, in place of the Manager's.
	telemetry *telemetry
	market    *supply.Market

	goal  goal
	now   time.Time
	cfg   *settings
	mem   *memory
	memo  memo
	prior Status

	// target is the wanted blueprint, or the previous one while the pool rolls back.
	target *blueprint
	// group is the resource group of the pool's machines.
	group string

	// observed says that Azure and the Nodes were read, and members holds what they show.
	observed bool
	members  []*member
	byName   map[string]*member
	// met is the roster's count of changes when members was made.
	met int
	// strays are Nodes that are not those of the VMs whose names they carry.
	strays []stray
	budget rollout.Budget
	stage  rollout.Stage
	// vouched says that the memo's trial is this Manager's own, or has been held against Azure.
	vouched bool
	// namesKnown is the answer of memoKnows, once it has been asked.
	namesKnown *bool
	// outage says that too many nodes are unready for the fault to be theirs.
	outage bool

	// troubles make the pool Degraded, the first one by name.
	troubles []Wait
	// moving says that something is under way, and resting that the pool waits by design.
	moving, resting bool
	errs            []error
	panicked        bool

	changes  []Change
	forecast Forecast
}

// reader is how a pool kind sees its machines.
type reader interface {
	// read brings the pool's sets and roster up to date, as far as they are due.
	read(ctx context.Context) error
	// list reads every machine with its status, and listCost is the requests that takes.
	list(ctx context.Context) error
	listCost() int
	listedAt() time.Time
	// numberings are those of the pool's machines.
	numberings() []numbering
	// evidence is what a machine shows of its revision.
	evidence(m *inventory.Machine) rollout.Evidence
}

// driver is all in which the kinds that our planner rolls differ.
type driver interface {
	reader
	// pending is how many machines exist that no read has shown yet.
	pending() int
	// consistent reports whether the reads agree, and says so if they do not.
	consistent() bool
	// prepare makes or updates what holds the machines, and reports whether new machines
	// would be of the target revision. It may hold the stage.
	prepare(ctx context.Context) (ready bool)
	create(ctx context.Context, grant supply.Grant, reason string)
	// canRemove reports whether a delete could be sent now, as far as is known without a request.
	canRemove() bool
	// remove deletes drained machines, or leaves them to a later pass.
	remove(ctx context.Context, victims []victim)
	// finish clears away what is no longer needed, and reports whether nothing is left to do.
	finish(ctx context.Context, settled bool) bool
}

func (p *pass) run(ctx context.Context, spec Spec) {
	var lost string
	p.memo, lost = readMemo(p.prior)
	p.Status = Status{Version: statusVersion}
	if lost != "" {
		p.prior = Status{}
		p.trouble(ReasonStatusLost, "%s, so it is treated as lost", lost)
	}
	p.memo.rewind(p.now)
	p.mem.passes++
	defer p.conclude()
	defer func(before hold) {
		// Reads come late in a pass too, so only a whole pass without a failed one ends their back-off.
		if h := &p.mem.holds[reading]; p.observed && h.failures == before.failures && !p.now.Before(h.until) {
			*h, p.mem.rereading = hold{}, false
		}
	}(p.mem.holds[reading])

	err := p.resolve(spec)
	if err == nil && p.memo.Home != "" && p.memo.Home != p.cfg.home() {
		err = &cloud.FieldError{Field: "name", Cause: fmt.Sprintf(
			"the status is that of %s, not %s: resourceGroup, owner, name, kind and cluster cannot change", p.memo.Home, p.cfg.home())}
	}
	if had := cmp.Or(p.memo.Subscription, p.prior.Resource.Subscription()); err == nil && had != "" && !strings.EqualFold(had, p.backend.Subscription()) {
		err = &cloud.FieldError{Field: "status", Cause: fmt.Sprintf(
			"it is that of %s in the subscription %s, and this Manager serves %s", p.cfg.home(), had, p.backend.Subscription())}
	}
	if err != nil {
		p.cfg = nil
		p.reject(err)
		return
	}
	p.mem.statusLost = p.mem.statusLost || p.memo.Home == ""
	p.memo.Unfound = p.cfg.Existing != nil && (p.memo.Unfound || p.memo.Home == "")
	p.memo.Home, p.group, p.target = p.cfg.home(), p.cfg.ResourceGroup, &p.cfg.wanted
	if p.leaving() {
		if p.mem.leaving.IsZero() {
			p.mem.vms.readPartsAgain()
		}
		p.mem.leaving = cmp.Or(p.mem.leaving, p.memo.Leaving, p.now.UTC())
	} else {
		p.mem.leaving = time.Time{}
	}
	p.memo.Leaving = p.mem.leaving
	if p.mem.passes <= 1 {
		p.mem.resume(p.memo, p.prior.Counts)
	}
	p.mem.absences.Prune(p.now)

	switch p.cfg.Kind {
	case KindAKS:
		agentPool{p}.run(ctx)
	case KindUniform:
		p.steer(ctx, uniform{p})
	default:
		p.steer(ctx, singles{p})
	}
}

// leaving reports whether the pass deletes or releases the pool.
func (p *pass) leaving() bool { return p.goal == toDelete || p.goal == toRelease }

// frozen reports whether the pass only looks.
func (p *pass) frozen() bool { return p.cfg.Paused || p.cfg.observeOnly() && !p.leaving() }

// soon asks for the next pass within d.
// Deadlines that fall close together share a pass, or each machine would have its own. Zero
// asks for one at once.
func (p *pass) soon(d time.Duration) {
	if d > 0 {
		d = max(d, nodeInterval)
	}
	p.RequeueAfter = max(shortestRequeue, min(p.RequeueAfter, d))
}

// dueAt reports whether a time has come, and asks for a pass then if it has not.
func (p *pass) dueAt(t time.Time) bool {
	if !p.now.Before(t) {
		return true
	}
	p.soon(t.Sub(p.now))
	return false
}

func (p *pass) wait(reason Reason, format string, args ...any) {
	p.addWait(Wait{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// block records a wait that is past its deadline or will not end by itself.
func (p *pass) block(reason Reason, format string, args ...any) {
	p.addWait(Wait{Reason: reason, Message: fmt.Sprintf(format, args...), Overdue: true})
}

func (p *pass) addWait(w Wait) {
	w.Message = clip(w.Message)
	for _, have := range p.Waits {
		if have == w {
			return
		}
	}
	p.Waits = append(p.Waits, w)
}

func (p *pass) trouble(reason Reason, format string, args ...any) {
	p.troubles = append(p.troubles, Wait{Reason: reason, Message: clip(fmt.Sprintf(format, args...))})
}

// reject reports faults in the spec.
func (p *pass) reject(errs ...error) {
	all := multierror.Append(nil, errs...).Errors
	p.errs = append(p.errs, all...)
	p.block(ReasonInvalidSpec, "%s", joinErrors(all))
}

func (p *pass) err() error {
	all := multierror.Append(nil, p.errs...)
	all.ErrorFormat = joinErrors
	return all.ErrorOrNil()
}

// joinErrors keeps several errors to one line, as logs and conditions want them.
func joinErrors(errs []error) string {
	texts := make([]string, len(errs))
	for i, err := range errs {
		texts[i] = err.Error()
	}
	return strings.Join(texts, "; ")
}

// clip keeps a message fit for a condition.
func clip(text string) string {
	const most = 1500
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// clock spells a time in a message. Messages hold no countdown, so that Status changes
// only when something happens.
func clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// several counts a regular noun.
func several(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some names the first few of many.
func some(names []string) string {
	const most = 3
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
