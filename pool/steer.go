package pool

import (
	"context"
	"fmt"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/supply"
	"github.com/azpool/azpool/rollout"
)

// steer is a pass over a pool that our planner rolls.
func (p *pass) steer(ctx context.Context, d driver) {
	p.resumeTrial()
	if !p.observe(ctx, d) || !p.inPlace() {
		return
	}
	p.budget = p.resolveBudget(d.pending())
	p.dateNames()
	p.diagnose()
	if p.goal == toPlan {
		defer p.preview(ctx)
	}

	switch {
	case p.cfg.Paused:
		p.wait(ReasonPaused, "the pool is paused")
	case p.goal == toRelease:
		p.Done = p.release(ctx)
		return
	case !p.takeOver(ctx):
		return
	}
	if p.frozen() {
		plan := p.plan(d, nil)
		p.Done = p.cfg.observeOnly() && !p.cfg.Paused || p.goal != toDelete && p.goal != toRelease && p.settled(plan)
		return
	}

	consistent := d.consistent()
	if consistent {
		p.stage = p.judge(ctx)
		p.learn(ctx)
		p.mindWindows()
	}
	ready := consistent && d.prepare(ctx)
	if !ready && p.stage != rollout.Halted {
		p.stage = rollout.Holding
	}

	var grant supply.Grant
	known := p.mem.roster.Arrivals()
	var room *int
	plan := p.plan(d, nil)
	if wanted := len(plan.Create); wanted > 0 {
		if ready {
			grant = p.procure(ctx, plan.Create, len(p.members)+d.pending())
		}
		if granted := len(grant.Offerings); granted < wanted {
			room = &granted
			plan = p.plan(d, room)
		}
	}
	if !consistent || len(plan.Drain) > 0 && (p.mem.fromVM && !d.canRemove() || !p.floorHolds(ctx, d)) {
		plan.Drain = nil
	}

	tidy := p.tendNodes(ctx)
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
	if len(victims) > 0 && consistent {
		d.remove(ctx, victims)
	}
	p.explain(plan, d.pending())

	settled := consistent && p.settled(plan) && len(p.Actions) == 0
	finished := consistent && d.finish(ctx, settled || p.stage == rollout.Halted && plan.Leaving == 0)
	p.report(settled && finished && tidy && ready)
}

// floorHolds reports whether the floor, and the machines counted toward it, are as planned.
// An outside scaler moves the floor. Spot machines, and those without Nodes, can vanish
// before anything but a list shows it.
func (p *pass) floorHolds(ctx context.Context, r reader) bool {
	scaled, known := p.cfg.ExternalScaling && p.goal == toReconcile, p.mem.roster.Arrivals()
	if scaled && p.cfg.Kind == KindUniform {
		for _, set := range p.mem.sets {
			if _, err := p.readSet(ctx, set.ID); err != nil {
				p.failed(ctx, reading, err)
				return false
			} else if !(uniform{p}).compare(set) {
				uniform{p}.sayInconsistent(set)
				return false
			}
		}
		scaled = false
	}
	if !scaled && !p.mem.fromVM && p.target.Template.Spot == nil || p.now.Sub(r.listedAt()) <= 5*time.Second {
		return true
	}
	if err := p.relist(ctx, r); err != nil {
		p.failed(ctx, reading, err)
		return false
	}
	if p.cfg.ExternalScaling && p.mem.roster.Arrivals() > known {
		return false
	}
	for _, m := range p.members {
		vm := m.vm
		if m.Available() && (p.mem.roster.Find(vm.ID) != vm || vm.Deleting() || poweredOff(vm.Power)) {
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
	for _, m := range p.members {
		in.Members = append(in.Members, m.Member)
		if p.goal == toDelete {
			in.Members[len(in.Members)-1].Protected = false
		}
	}
	for i := range d.pending() {
		in.Members = append(in.Members, rollout.Member{Name: fmt.Sprint("(unlisted ", i, ")"), Created: p.now, Joining: true})
	}
	return rollout.Next(in)
}

// settled reports whether the machines are just those that the spec asks for.
func (p *pass) settled(plan rollout.Plan) bool {
	return plan.Missing == 0 && plan.Leaving == 0 && len(plan.Release) == 0 && len(p.members) >= p.budget.Replicas &&
		p.count(func(m *member) bool { return !m.Ready || isDue(m) }) == 0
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

// explain says what the machines are doing and why the planner does no more.
func (p *pass) explain(plan rollout.Plan, pending int) {
	var joining, draining, deleting int
	var unready, protected []*member
	var waiting string
	for _, m := range p.members {
		if vm := m.vm; !m.Ready && !vm.Deleting() && m.Dead == "" && vm.Provisioning == cloud.Failed && len(p.troubles) == 0 {
			p.trouble(ReasonMachinesFailed, "%s is Failed and not Ready%s", m.Name, suffix(vm.FailureCode))
		}
		switch {
		case m.vm.Deleting():
			deleting++
		case m.Drain == rollout.Blocked:
			why := fmt.Sprintf("the drain of %s is blocked since %s%s", m.label(), clock(m.vm.DrainStarted), suffix(m.vm.Drain.Waiting))
			p.block(ReasonDrainBlocked, "%s", why)
			p.trouble(ReasonDrainBlocked, "%s", why)
		case m.Drain != rollout.NotDraining:
			if draining++; waiting == "" && m.vm.Drain.Waiting != "" {
				waiting = fmt.Sprintf("; %s: %s", m.label(), m.vm.Drain.Waiting)
			}
		case m.Joining:
			joining++
			if p.now.Sub(m.Created) < 4*time.Minute {
				p.soon(nodeInterval)
			}
		case !m.Ready:
			unready = append(unready, m)
		case m.Outdated != "" && m.Protected:
			protected = append(protected, m)
		}
	}

	if joining += pending; joining > 0 {
		p.wait(ReasonJoining, "waiting for %s to become Ready", several(joining, "new machine"))
	}
	if draining > 0 {
		p.wait(ReasonDraining, "draining %s%s", several(draining, "node"), waiting)
	}
	if deleting > 0 {
		p.wait(ReasonDeleting, "deleting %s", several(deleting, "machine"))
	}
	if joining+draining+deleting > 0 {
		p.moving = true
		p.soon(15 * time.Second)
	}
	if len(unready) > 0 {
		w := Wait{Reason: ReasonNodesUnready, Message: fmt.Sprintf("%s not Ready: %s", several(len(unready), "node"), some(namesOf(unready)))}
		if p.outage {
			w.Reason, w.Overdue = ReasonOutage, true
			w.Message += "; that many are taken for an outage and not repaired"
		}
		p.addWait(w)
		p.trouble(w.Reason, "%s", w.Message)
		p.soon(15 * time.Second)
	}
	if len(protected) > 0 {
		p.wait(ReasonProtected, "keeping %s: %s", several(len(protected), "protected outdated machine"), some(namesOf(protected)))
	}
	if len(p.memo.Deferred) > 0 {
		p.trouble(ReasonDrainBlocked, "the drain of %s was blocked and is tried again last", some(p.memo.Deferred))
	}
	for _, w := range plan.Waits {
		if w.Cause != rollout.Staged && w.Cause != rollout.NoRoom {
			p.wait(ReasonBudget, "%s", w.Reason)
		}
	}
}

// label is the name by which people know a member.
func (m *member) label() string {
	if m.node != nil && m.node.Name != "" && m.node.Name != m.Name {
		return fmt.Sprintf("%s (Node %s)", m.Name, m.node.Name)
	}
	return m.Name
}

// report closes a pass that has done all it can.
func (p *pass) report(arrived bool) {
	if arrived {
		p.closeTrial()
	}
	halted := p.memo.Trial.Halted
	p.Done = arrived && halted == ""
	switch {
	case halted != "" && p.cfg.previous != nil:
		why := fmt.Sprintf("revision %s is rolled back: %s; change the spec or rollout.retry to try again", p.cfg.wanted.Revision, halted)
		p.troubles = append([]Wait{{Reason: ReasonRolledBack, Message: why}}, p.troubles...)
		if arrived && p.rollingBack() {
			p.block(ReasonRolledBack, "%s", why)
		}
	case halted != "":
		why := fmt.Sprintf("revision %s is halted: %s; change the spec or rollout.retry to try again", p.cfg.wanted.Revision, halted)
		p.troubles = append([]Wait{{Reason: ReasonHalted, Message: why}}, p.troubles...)
		p.block(ReasonHalted, "%s", why)
	}
	if b := p.memo.Backoff; b.Failures > 0 {
		p.trouble(b.Reason, "%s", b.Message)
	}
	if p.memo.Unbalanced != "" {
		p.trouble(ReasonZonesUnbalanced, "%s", p.memo.Unbalanced)
	}
}
