package pool

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/supply"
	"github.com/azpool/azpool/rollout"
)

// steer is a pass over a pool that our planner rolls.
func (p *pass) steer(ctx context.Context, d driver) {
	p.resumeTrial()
	if !p.observe(ctx, d) || !p.reviewTrial(ctx, d) || !p.inPlace() {
		return
	}
	p.budget = p.resolveBudget(d.pending())
	allSeen := d.pending() == 0 && len(p.mem.missingSets) == 0 && !slices.ContainsFunc(p.mem.sets, func(set *scaleSet) bool { return !set.disagrees.IsZero() })
	p.dateNames(allSeen)
	defer p.reportUnprotected(allSeen)
	p.diagnose()
	if p.goal == toPlan {
		defer p.preview(ctx)
	}

	switch {
	case p.cfg.Paused:
		p.wait(ReasonPaused, "the pool is paused")
	case p.goal == toRelease:
		p.Done = d.consistent() && p.release(ctx)
		return
	case !p.takeOver(ctx):
		return
	}
	if p.frozen() {
		p.Done = p.cfg.observeOnly() && !p.cfg.Paused || !p.leaving() && p.settled(p.plan(d, nil))
		return
	}

	// A scaler's count is that of the machines, so none may be unknown.
	if !d.consistent() || p.cfg.ExternalScaling && p.cfg.Kind != KindUniform && !p.leaving() && !(singles{p}).verify(ctx) {
		p.stage = rollout.Holding
		p.carryOnDraining(ctx, d)
		p.report(false)
		return
	}
	p.stage = p.judge(ctx)
	p.learn(ctx)
	p.mindWindows()
	ready := d.prepare(ctx)
	// A halt is recorded before anything else is done, and a rollback begins with the next pass.
	if p.awaitsHaltTag() || p.stage == rollout.Halted && p.cfg.previous != nil {
		p.wait(ReasonBusy, "the rollout is halting")
		p.moving = true
		p.soon(nodeInterval)
		p.report(false)
		return
	}
	// A missing machine may not be there to take the place of one that would go.
	if (!ready || p.count(func(m *member) bool { return m.vm.Missing && !p.forPlanner(m).Deleting }) > 0) && p.stage != rollout.Halted {
		p.stage = rollout.Holding
	}

	plan, tidy := p.advance(ctx, d, ready)
	p.explain(plan, d.pending())
	settled := p.settled(plan) && len(p.Actions) == 0
	finished := d.finish(ctx, settled || p.stage == rollout.Halted && plan.Leaving == 0)
	p.report(settled && finished && tidy && ready)
}

// carryOnDraining is all that a pass does while its reads disagree.
func (p *pass) carryOnDraining(ctx context.Context, d driver) {
	plan := p.plan(d, new(0))
	p.drain(ctx, rollout.Plan{Continue: plan.Continue})
	p.explain(plan, d.pending())
}

// advance plans and acts. It returns the plan, and whether the Nodes needed no chores.
func (p *pass) advance(ctx context.Context, d driver, mayCreate bool) (plan rollout.Plan, tidy bool) {
	var grant supply.Grant
	var room *int
	known := p.mem.roster.Arrivals()
	plan = p.plan(d, nil)
	if mayCreate && len(plan.Create) > 0 {
		grant = p.procure(ctx, plan.Create, len(p.members)+d.pending())
	}
	if granted := len(grant.Offerings); granted < len(plan.Create) {
		room = &granted
		plan = p.plan(d, room)
	}
	// Without Nodes a victim bears no mark, so it is chosen only when it can go at once.
	if len(plan.Drain) > 0 && (p.mem.fromVM && !d.canRemove() || !p.areOurs(ctx, p.victims(plan.Drain)) || !p.floorHolds(ctx, d)) {
		plan.Drain = nil
	}

	tidy = p.tendNodes(ctx)
	victims := p.drain(ctx, plan)
	if len(victims) > len(plan.Delete) {
		// Drains have just ended, and whether to delete those machines now is the planner's call.
		victims = p.victims(p.plan(d, room).Delete)
	}
	if p.mem.roster.Arrivals() > known {
		p.wait(ReasonInconsistentReads, "more machines exist than were counted; planning again")
		p.soon(0)
	} else if len(plan.Create) > 0 {
		d.create(ctx, grant, plan.Create[0].Reason)
	}
	if len(victims) > 0 {
		d.remove(ctx, victims)
	}
	return plan, tidy
}

// areOurs reads those single VMs that only a list has shown and that a drain rests on: the victims, which
// may have been released since, and those that no Node vouches for, which may be long gone.
func (p *pass) areOurs(ctx context.Context, victims []victim) bool {
	if p.cfg.Kind == KindUniform || p.goal == toPlan {
		return true
	}
	before := p.mem.roster.Changes()
	if err := (singles{p}).dateList(ctx); err != nil {
		p.failed(ctx, reading, err)
		return false
	}
	var ids []cloud.ID
	add := func(m *member) {
		if m.vm.Hearsay() && !m.vm.Missing && (m.vm.Doubtful || !m.Ready || m.vm.FirstSeen.After(p.mem.vms.listVouched)) {
			ids = append(ids, m.vm.ID)
		}
	}
	for _, v := range victims[:min(len(victims), maxBatch)] {
		if v.node != nil && v.Ready {
			add(v.member)
		}
	}
	for _, m := range p.those(func(m *member) bool { return m.node == nil || !m.Ready }) {
		add(m)
	}
	if len(ids) > 0 && p.held(reading) {
		return false
	}
	if err := p.probe(ctx, ids); err != nil {
		p.failed(ctx, reading, err)
		return false
	}
	if p.mem.roster.Changes() != before || len(ids) > maxBatch {
		p.wait(ReasonInconsistentReads, "reading the machines that only a list has shown")
		p.soon(0)
		return false
	}
	return true
}

// healthLasts is how long a direct read vouches for a machine that has no Node. Each batch of
// reads that a larger pool needs adds a minute.
const healthLasts = 30 * time.Second

// floorHolds reports whether the floor, and the machines counted toward it, are as planned.
// An outside scaler moves the floor. Spot machines, and those without Nodes, can vanish
// before anything but a list shows it.
func (p *pass) floorHolds(ctx context.Context, r reader) bool {
	scaled, known := p.cfg.ExternalScaling && p.goal == toReconcile, p.mem.roster.Arrivals()
	if scaled && p.cfg.Kind == KindUniform {
		if !(uniform{p}).capacitiesHold(ctx) {
			return false
		}
		scaled = false
	}
	spot := p.target.Template.Spot != nil
	var err error
	switch available := p.those(func(m *member) bool { return m.Available() }); {
	case spot && !p.mem.fromVM && p.goal == toReconcile && len(available) <= maxBatch && p.now.Sub(p.mem.lastDrain) > p.cfg.drainTimeout:
		// The first drain can follow an eviction more closely than a list does.
		ids := make([]cloud.ID, len(available))
		for i, m := range available {
			ids[i] = m.vm.ID
		}
		if p.held(reading) {
			return false
		}
		err = p.probe(ctx, ids)
	case p.mem.fromVM && p.goal == toReconcile:
		// Without Nodes, only a direct read says that a machine serves now.
		var unsure []cloud.ID
		for _, m := range available {
			if p.now.Sub(m.vm.ProbedAt) > healthLasts+time.Duration(len(available)/maxBatch)*time.Minute {
				unsure = append(unsure, m.vm.ID)
			}
		}
		if p.held(reading) {
			return false
		}
		if err = p.probe(ctx, unsure); err == nil && len(unsure) > maxBatch {
			p.wait(ReasonBusy, "reading the health of %s before the next is deleted", several(len(available), "machine"))
			return false
		}
	case (scaled || spot) && !p.mem.fromVM && p.now.Sub(r.listedAt()) > 5*time.Second:
		err = p.relist(ctx, r)
	}
	if err != nil {
		p.failed(ctx, reading, err)
		// A list will do next time, or a pool whose reads often fail would never begin.
		p.mem.lastDrain = p.now
		return false
	}
	if p.cfg.ExternalScaling && p.mem.roster.Arrivals() > known {
		return false
	}
	var serving map[*inventory.Machine]bool
	if p.mem.fromVM {
		if serving = p.serving(ctx, p.those(func(m *member) bool { return m.Available() })); serving == nil {
			return false
		}
	}
	for _, m := range p.members {
		vm := m.vm
		if m.Available() && (p.mem.roster.Find(vm.ID) != vm || vm.Deleting() || vm.Missing && p.met != p.mem.roster.Changes() || poweredOff(vm.Power) || p.mem.fromVM && !serving[vm]) {
			p.wait(ReasonInconsistentReads, "%s has just gone out of service; planning again", m.Name)
			p.soon(0)
			return false
		}
	}
	return true
}

// inPlace refuses a spec that would move existing machines to another region.
func (p *pass) inPlace() bool {
	locations := make([]string, 0, len(p.mem.sets)+1)
	for _, set := range p.mem.sets {
		locations = append(locations, set.Location)
	}
	if len(p.members) > 0 {
		locations = append(locations, p.members[0].vm.Location)
	}
	for _, location := range locations {
		if location != "" && !sameLocation(location, p.cfg.Location) && !p.leaving() {
			p.reject(&cloud.FieldError{Field: "location", Cause: fmt.Sprintf("the pool is in %s and cannot move to %s", location, p.cfg.Location)})
			return false
		}
	}
	return true
}

func (p *pass) resolveBudget(pending int) rollout.Budget {
	replicas := 0
	switch {
	case p.goal == toDelete:
	case p.cfg.ExternalScaling || p.cfg.Replicas == nil:
		replicas = p.baseline(pending)
	default:
		replicas = int(*p.cfg.Replicas)
	}
	budget, err := p.cfg.Budget(replicas)
	if err != nil { // only a pool that is being deleted or released gets here
		budget = rollout.Budget{Replicas: replicas}
	}
	return budget
}

// plan asks the planner. room, if not nil, is how many machines Azure would accept.
func (p *pass) plan(d interface{ pending() int }, room *int) rollout.Plan {
	in := rollout.Input{
		Budget: p.budget, Order: p.cfg.Rollout.Order, Members: make([]rollout.Member, 0, len(p.members)+d.pending()),
		Zones: p.cfg.Zones, CloudPlaces: p.cfg.Kind == KindUniform || p.cfg.Kind == KindAKS, Rebalance: p.rebalancing(),
		Step: int(p.cfg.Rollout.Step), Spot: p.target.Template.Spot != nil,
		Stage: p.stage, Canaries: p.canaries(), Room: room,
	}
	// In an outage there is no telling that a replacement would do better.
	if p.outage && in.MaxSurge > 0 && p.count(func(m *member) bool { return m.Ready && p.onTrial(m) }) == 0 {
		in.MaxUnavailable = 0
	}
	for _, m := range p.members {
		in.Members = append(in.Members, p.forPlanner(m))
	}
	for i := range d.pending() {
		in.Members = append(in.Members, rollout.Member{Name: fmt.Sprint("(unlisted ", i, ")"), Created: p.now, Joining: true})
	}
	return rollout.Next(in)
}

// forPlanner hides from the planner what it must not act on.
func (p *pass) forPlanner(m *member) rollout.Member {
	planned := m.Member
	switch {
	// An outside scaler may have removed it, and then wants no replacement.
	case m.absent() && (!p.cfg.ExternalScaling || m.Drain != rollout.NotDraining):
		planned.Deleting = true
	case m.vm.Missing && !m.vm.Deleting():
		// It does not count toward the floor, and is neither replaced nor removed.
		return rollout.Member{Name: m.Name, Zone: m.Zone, Created: m.Created, Running: m.Running, Joining: true, Protected: true}
	case p.goal == toDelete:
		planned.Protected = false
	}
	return planned
}

// settled reports whether the machines are just those that the spec asks for.
func (p *pass) settled(plan rollout.Plan) bool {
	return plan.Missing == 0 && plan.Leaving == 0 && len(plan.Release) == 0 && len(p.members) >= p.budget.Replicas &&
		p.count(func(m *member) bool { return !m.Ready || m.vm.Missing || isDue(m) }) == 0
}

// mindWindows holds a rollout or a scale-in while no maintenance window is open.
func (p *pass) mindWindows() {
	opens := nextOpening(p.cfg.windows, p.now)
	pending := p.count(isDue) > 0 || p.count(always) > p.budget.Replicas || p.rebalancing()
	if opens.IsZero() || !pending || p.leaving() || p.stage == rollout.Halted {
		return
	}
	p.stage, p.resting = rollout.Holding, true
	p.wait(ReasonWindowClosed, "the next maintenance window opens at %s", opens.Format(time.RFC3339))
	p.dueAt(opens)
}
