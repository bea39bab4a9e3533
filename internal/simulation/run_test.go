package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/azure"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

// secret is in all bootstrap data, and must come out nowhere.
const secret = "s3cr3t-m4rker"

// run is one simulated controller process, with its pools and its world.
type run struct {
	ctx    context.Context
	random *rand.Rand
	sim    *fake.Cloud
	logf   func(format string, args ...any)

	overWire, noDrain bool
	manager           *pool.Manager
	log               bytes.Buffer
	// skew is how far the controller's clock is off.
	skew time.Duration

	// crashChance applies to each write. crash ends the pass under way.
	crashChance float64
	crash       context.CancelFunc

	subjects       []*subject
	logged, judged int
	passes         int
}

// failure ends a run. Failures of one kind likely share a cause.
type failure struct{ kind, detail string }

func (r *run) fail(s *subject, kind, format string, args ...any) {
	panic(&failure{fmt.Sprintf("%s (%s)", kind, s.spec.Kind), fmt.Sprintf(format, args...)})
}

func newRun(ctx context.Context, seed uint64) *run {
	r := &run{ctx: ctx, random: rand.New(rand.NewPCG(seed, 7))}
	opts := fake.Options{Seed: seed, PageSize: pick(r, 100, 100, 5, 2)}
	if r.chance(0.8) {
		opts.Switches = fake.RandomSwitches(seed)
	}
	r.sim, r.overWire, r.noDrain = fake.New(&opts), seed%8 == 0, r.chance(0.15)
	r.sim.ExpectSecret(secret)
	return r
}

func (r *run) chance(p float64) bool { return r.random.Float64() < p }

func pick[T any](r *run, choices ...T) T { return choices[r.random.IntN(len(choices))] }

func (r *run) say(format string, args ...any) {
	if r.logf == nil {
		return
	}
	for _, e := range r.sim.EventsFrom(r.logged) {
		if r.logged++; e.Kind == fake.EventRequest {
			_, path, _ := strings.Cut(e.Path, "/providers/")
			r.logf("         %s %s %d", e.Method, path, e.Status)
		} else {
			r.logf("%8.1f %s %s%s %s", e.T, e.Kind, r.vmName(e.VM), e.Name, e.Zone)
		}
	}
	r.logf("%8.1f "+format, append([]any{r.seconds(r.sim.Now())}, args...)...)
}

func (r *run) vmName(uid string) string {
	for _, vm := range r.sim.AllVMs() {
		if vm.UID == uid {
			return vm.Name
		}
	}
	return ""
}

var epoch = fake.New(nil).Now()

func (r *run) seconds(t time.Time) float64 { return t.Sub(epoch).Seconds() }

// Now and Sleep make a run the controller's clock.
func (r *run) Now() time.Time { return r.sim.Now().Add(r.skew) }

func (r *run) Sleep(context.Context, time.Duration) error { panic("a pass must not sleep") }

// restart replaces the Manager and its client.
func (r *run) restart() {
	var backend cloud.Cloud = r.sim
	var err error
	if r.overWire {
		server := armsim.New(r.sim, nil)
		if backend, err = azure.New(r.sim.Subscription(), server.Credential(), &azure.Options{Client: server.ClientOptions(), Clock: r}); err != nil {
			panic(err)
		}
	}
	var nodes pool.Nodes = r.sim.Nodes()
	if r.noDrain {
		nodes = pool.NoDrain(nil)
	}
	if r.manager, err = pool.New(backend, nodes, &pool.Options{Clock: r, Logger: slog.New(slog.NewTextHandler(&r.log, nil))}); err != nil {
		panic(err)
	}
}

// armCrashes makes each write end its pass with crashChance, once the write is served.
func (r *run) armCrashes() {
	r.sim.Inject(fake.FailRequests(fake.Requests{Match: func(req fake.Request) bool {
		if req.Method != http.MethodGet && r.crash != nil && r.chance(r.crashChance) {
			r.crash()
		}
		return false
	}}, http.StatusInternalServerError, ""))
}

// die restarts the controller. Each Status is lost, rewound or kept.
func (r *run) die() {
	r.restart()
	for _, s := range r.subjects {
		switch fate := pick(r, "lost", "rewound", "kept"); {
		case fate == "lost":
			s.status = pool.Status{}
		case fate == "rewound" && len(s.history) > 0:
			s.status = pick(r, s.history...)
		}
		s.due = r.sim.Now()
	}
	r.say("crash")
}

// pass runs one pass on the pool that is due first, unless none is before the deadline.
func (r *run) pass(deadline time.Time) *subject {
	s := slices.MinFunc(r.subjects, func(a, b *subject) int { return a.due.Compare(b.due) })
	if s.due.After(deadline) {
		r.sim.Advance(deadline.Sub(r.sim.Now()))
		return nil
	}
	r.sim.Advance(max(0, s.due.Sub(r.sim.Now())))
	r.expect(s)
	if r.chance(0.005) {
		r.checkPlan(s)
	}

	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	r.crash = cancel
	do, before := r.manager.Reconcile, r.sim.Counts()
	if s.deleting {
		do = r.manager.Delete
	}
	res, err := do(ctx, s.spec, s.status)
	r.crash = nil
	if r.logf != nil {
		r.say("%s/%s done=%t next=%v %+v %v %v stalled=%t err=%v", s.spec.Owner, s.spec.Name, res.Done, res.RequeueAfter,
			res.Status.Counts, res.Actions, res.Waits, res.Status.Is(pool.Stalled), strings.Join(strings.Fields(fmt.Sprint(err)), " "))
	}
	r.checkViolations()
	if ctx.Err() != nil {
		r.die()
		return s
	}

	r.checkPass(s, res, err, r.sim.Counts().Requests-before.Requests)
	s.last, s.status, s.due = res, res.Status, r.sim.Now().Add(res.RequeueAfter)
	if s.deleting && res.Done {
		s.due = r.sim.Now().Add(1000 * time.Hour)
	}
	if r.passes++; len(res.Actions) > 0 {
		s.history = append(s.history, res.Status)
	}
	return s
}

func (r *run) checkPass(s *subject, res pool.Result, err error, requests int) {
	const mostRequests, mostPasses = 700, 200_000
	switch {
	case err != nil && strings.Contains(err.Error(), "panic"):
		r.fail(s, "panic", "%v", err)
	case requests > mostRequests || r.passes > mostPasses:
		r.fail(s, "unbounded work", "%d requests in pass %d", requests, r.passes)
	case !res.Done && len(res.Waits)+len(res.Actions) == 0:
		r.fail(s, "silent wait", "not done, with no action and no wait: %+v", res.Status.Counts)
	case res.RequeueAfter <= 0 && (!res.Done || !s.deleting):
		r.fail(s, "no requeue", "%+v", res.Status)
	}
	if len(res.Actions) > 0 || err != nil {
		shown, _ := json.Marshal([]any{res, fmt.Sprint(err)})
		if bytes.Contains(shown, []byte(secret)) || bytes.Contains(r.log.Bytes(), []byte(secret)) {
			r.fail(s, "secret shown", "%s\n%s", shown, &r.log)
		}
		r.log.Reset()
	}
}

func (r *run) checkPlan(s *subject) {
	before := r.sim.Counts()
	plan, err := r.manager.Plan(r.ctx, s.spec, s.status)
	shown, _ := json.Marshal([]any{plan, fmt.Sprint(err)})
	if r.sim.WritesSince(before) > 0 || bytes.Contains(shown, []byte(secret)) || bytes.Contains(shown, []byte("panic")) {
		r.fail(s, "bad plan", "%d writes: %s", r.sim.WritesSince(before), shown)
	}
}

// checkViolations fails on a broken promise, unless no client could have known better.
func (r *run) checkViolations() {
	all := r.sim.Violations()
	for _, v := range all[r.judged:] {
		i := slices.IndexFunc(r.subjects, func(s *subject) bool { return s.ref() == v.Pool })
		s := r.subjects[max(i, 0)]
		if v.Rule != fake.RuleBelowFloor || !r.hadUnseenLoss(s) {
			r.fail(s, string(v.Rule), "%v", v)
		}
	}
	r.judged = len(all)
}

// hadUnseenLoss reports whether the pool lost a machine so lately that its Node still says
// Ready. Without Nodes, that goes for a loss of health too, which a list shows late.
func (r *run) hadUnseenLoss(s *subject) bool {
	const unseenFor = 41 * time.Second
	return r.sim.Now().Sub(s.lastLoss) <= unseenFor
}

func (r *run) runFor(d time.Duration) {
	deadline := r.sim.Now().Add(d)
	for r.pass(deadline) != nil {
		continue
	}
}

func sameEvent(a, b fake.Event) bool {
	return a.T == b.T && a.Kind == b.Kind && a.VM == b.VM && a.Method == b.Method && a.Path == b.Path && a.Status == b.Status
}
