package pool

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/driver"
	"github.com/azpool/azpool/internal/driver/aks"
	"github.com/azpool/azpool/internal/driver/uniform"
	"github.com/azpool/azpool/internal/driver/vms"
	"github.com/azpool/azpool/internal/observe"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
	"github.com/azpool/azpool/internal/supply"
)

// cache is what a Manager keeps of one pool between passes. Unlike Status it cannot be rewound, only lost
// whole, and a pool without it is read afresh.
type cache struct {
	// given is the last spec as it was passed, and settings what came of it. validated says that all of it was checked.
	given     *Spec
	settings  *settings
	validated bool
	// memoText is the last memo that a pass returned, and memo the same before it was encoded.
	memoText string
	memo     memo

	reads     *observe.Memory
	witnessed policy.Witnessed
	// leaving and blank are the State's, for a caller that does not store Status while it deletes.
	leaving, blank time.Time
	vms            vms.Memory
	aks            aks.Memory
}

func newCache(now time.Time) *cache { return &cache{reads: observe.NewMemory(now)} }

// pass is one call of a Manager. It turns the caller's values into the executor's, and its ending into a result.
type pass struct {
	manager *Manager
	cache   *cache
	market  *supply.Market
	log     *telemetry
	goal    policy.Goal
	// rehearsal says that the pass is a plan.
	rehearsal bool
	prior     Status
	now       time.Time

	// The rest is set by run. config is nil if the spec was refused, and decision if the pool could not be read.
	config     *policy.Config
	decision   *policy.Decision
	conclusion policy.Conclusion
	result     Result
}

func (p *pass) run(ctx context.Context, spec Spec) {
	sender := &request.Sender{Report: policy.Report{Now: p.now}, Parallel: p.manager.opts.Parallel}
	stored, lost := p.cache.readMemo(p.prior)
	if lost != "" {
		p.prior = Status{}
		sender.Trouble(policy.ReasonStatusLost, "%s, so it is treated as lost", lost)
	}
	settings, err := p.resolve(spec)
	if err == nil {
		err = p.checkHome(settings, stored)
	}
	if err != nil {
		sender.Reject(multierror.Append(nil, err).Errors...)
		p.conclusion = policy.Conclude(policy.Ending{Goal: p.goal, State: stored.State, Said: &sender.Report, Conditions: conditionsIn(p.prior)})
		p.setResult(stored)
		return
	}

	p.config = settings.forPass(p.goal, &p.manager.opts, p.cache.given)
	sender.Holds, sender.Items = &p.cache.reads.Backoffs.Classes, p.cache.reads.Backoffs.Items
	sender.Secrets, sender.Log = p.config.Secrets, poolLog{p.log, p.config.Ref}
	state := p.resumeState(stored)
	if p.cache.reads.Inv.Pass == 0 {
		sender.Items.Restore(state.Refusals, p.now)
	}
	if stored.Trial.Halted != "" && state.Trial.Halted == "" && !p.rehearsal {
		sender.Items.Pardon(p.config.Wanted.Revision)
	}
	o := &observe.Observer{
		Sender: sender, Memory: p.cache.reads, Azure: p.manager.backend, Shared: &p.manager.shared, Nodes: p.manager.nodes,
		Config: p.config, Target: p.config.Target(state), Blueprint: p.config.Target(state), State: state, Hints: stored.Hints, Prior: p.priorFacts(stored),
		Group: p.config.ResourceGroup, Rehearsal: p.rehearsal,
	}
	d := p.driver(settings, o)
	o.Source = d
	executor := driver.Executor{Observer: o, Driver: d, Nodes: p.manager.nodes, Market: p.market, CheckCanary: p.manager.checkCanary}
	readsBefore := sender.Holds[request.Reads]
	ending := executor.Run(ctx)
	ending.Conditions = conditionsIn(p.prior)
	p.decision, p.conclusion = ending.Decision, policy.Conclude(ending)

	c := &p.conclusion
	stored.Hints = o.Close(p.decision != nil, c.Done, readsBefore)
	d.Close(c, &stored.Hints)
	stored.Home, stored.State, p.cache.witnessed = settings.Home, c.State, c.State.Witnessed
	if stored.Refusals = nil; !c.Done {
		stored.Refusals = sender.Items.Stored(p.now)
	}
	if p.decision != nil {
		if stored.Subscription = ""; c.Group == nil {
			stored.Subscription = p.manager.backend.Subscription()
		}
	}
	if c.WrongKind || c.Done && p.config.Leaving() {
		stored = memo{}
	}
	p.setResult(stored)
}

// driver is the one place that tells the kinds apart.
func (p *pass) driver(s *settings, o *observe.Observer) driver.Driver {
	switch s.kind {
	case KindAKS:
		return aks.New(o, &p.cache.aks, s.cluster)
	case KindUniform:
		return uniform.New(o)
	}
	return vms.New(o, &p.cache.vms)
}

// resolve validates a spec, unless it is the one that the last pass validated.
func (p *pass) resolve(spec Spec) (*settings, error) {
	c, whole := p.cache, p.goal == policy.ToReconcile
	if c.given != nil && c.validated == whole && reflect.DeepEqual(c.given, &spec) {
		return c.settings, nil
	}

	resolved := spec.normalized()
	if tags := p.manager.opts.Tags; len(tags) > 0 {
		resolved.Template.Tags = tags.With(resolved.Template.Tags)
		if previous := resolved.PreviousTemplate; previous != nil {
			previous.Tags = tags.With(previous.Tags)
		}
	}
	faults := multierror.Append(resolved.validate(whole), p.manager.supports(resolved.Kind))
	if whole {
		faults = multierror.Append(faults, p.manager.supportsFeatures(&resolved))
	}
	if err := faults.ErrorOrNil(); err != nil {
		return nil, err
	}
	if c.settings != nil && c.settings.Home != resolved.home() {
		*c = *newCache(p.now)
	}
	c.given, c.settings, c.validated = spec.DeepCopy(), newSettings(resolved, p.manager.backend.Subscription()), whole
	c.reads.Stale, c.witnessed.NoModelToFree = true, false
	c.reads.Backoffs.RetryRefusals(p.now)
	return c.settings, nil
}

// checkHome refuses a Status that is another pool's.
func (p *pass) checkHome(s *settings, stored memo) error {
	if stored.Home != "" && stored.Home != s.Home {
		return &cloud.FieldError{Field: "name", Cause: fmt.Sprintf(
			"the status is that of %s, not %s: resourceGroup, owner, name, kind and cluster cannot change", stored.Home, s.Home)}
	}
	serves := p.manager.backend.Subscription()
	if had := cmp.Or(stored.Subscription, p.prior.Resource.Subscription()); had != "" && !strings.EqualFold(had, serves) {
		return &cloud.FieldError{Field: "status", Cause: fmt.Sprintf("it is that of %s in the subscription %s, and this Manager serves %s", s.Home, had, serves)}
	}
	return nil
}

// resumeState joins the stored State with what the Manager itself remembers.
func (p *pass) resumeState(stored memo) policy.State {
	state, isNew := stored.State, stored.Home == ""
	state.Witnessed = p.cache.witnessed
	state.Witnessed.StatusLost = state.Witnessed.StatusLost || isNew
	state.Unfound = p.config.Existing != nil && (state.Unfound || isNew)
	if isNew && p.config.Wanted.Template.ComputerNamePrefix != "" {
		p.cache.blank = cmp.Or(p.cache.blank, p.now.UTC())
		state.Blank = p.cache.blank
	}
	if p.cache.leaving = cmp.Or(p.cache.leaving, state.Leaving, p.now.UTC()); !p.config.Leaving() {
		p.cache.leaving = time.Time{}
	}
	state.Leaving, state.Untraced = p.cache.leaving, p.config.Leaving() && p.config.Existing != nil && (state.Untraced || isNew)
	return state.Resumed(p.config, p.now)
}

func (p *pass) priorFacts(stored memo) policy.Prior {
	prior := policy.Prior{Rolling: p.prior.Revision != p.config.Wanted.Revision || stored.Trial.Key != "", HadGroup: p.prior.Resource != ""}
	if counts := p.prior.Counts; counts != nil {
		prior.Read, prior.Machines, prior.Rolling = true, int(counts.Total-counts.Deleting+counts.Standby), prior.Rolling || counts.Outdated > 0
	}
	return prior
}

func (p *pass) err() error {
	if len(p.conclusion.Errors) == 0 {
		return nil
	}
	all := multierror.Append(nil, p.conclusion.Errors...)
	all.ErrorFormat = policy.JoinErrors
	return all
}
