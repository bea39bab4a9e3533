package pool

import (
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/rollout"
)

// explain says what the machines are doing and why the planner does no more.
func (p *pass) explain(plan rollout.Plan, pending int) {
	var joining, draining, deleting int
	var unready, protected, missing []*member
	var waiting string
	for _, m := range p.members {
		if vm := m.vm; !m.Ready && !vm.Deleting() && m.Dead == "" && vm.Provisioning == cloud.Failed && len(p.troubles) == 0 {
			p.trouble(ReasonMachinesFailed, "%s is Failed and not Ready%s", m.Name, suffix(vm.FailureCode))
		}
		switch {
		case m.vm.Deleting():
			deleting++
		case m.vm.Missing:
			missing = append(missing, m)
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
			if p.now.Sub(m.started) < 4*time.Minute {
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
	if len(missing) > 0 {
		p.sayMissing(missing)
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
	for _, w := range slices.Backward(plan.Waits) {
		if w.Cause != rollout.Staged && w.Cause != rollout.NoRoom {
			p.wait(ReasonBudget, "%s", w.Reason)
		}
	}
}

func (p *pass) sayMissing(missing []*member) {
	p.wait(ReasonInconsistentReads, "%s not found, which may be a false reading: %s", several(len(missing), "machine"), some(namesOf(missing)))
	p.moving = true
	p.soon(15 * time.Second)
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
		if missing := p.budget.Replicas - p.count(always); missing > 0 {
			why += fmt.Sprintf("; without a previousTemplate, %s cannot be made", several(missing, "missing machine"))
		}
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
