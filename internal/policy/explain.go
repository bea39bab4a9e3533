package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/rollout"
)

// usualJoin is for how long a new machine's Node is looked for at every NodeInterval.
const usualJoin = 4 * time.Minute

// explain says what the machines are doing and why the planner does no more.
func (d *Decision) explain(r *Report) {
	joining, draining, deleting := d.snap.Unseen, 0, 0
	var unready, protected, missing []*member
	var waiting string
	for _, m := range d.members {
		vm := m.vm
		if !m.Ready && !m.Deleting && m.Dead == "" && vm.Provisioning == cloud.Failed && len(r.Troubles) == 0 {
			r.Trouble(ReasonMachinesFailed, "%s is Failed and not Ready%s", m.Name, suffix(vm.FailureCode))
		}
		if vm.Hung && (m.Deleting || !isStanding(m)) {
			r.Trouble(ReasonDeleting, "an earlier deletion of %s hung", m.Name)
		}
		switch {
		case m.kept, vm.Unreadable != "":
		case m.Deleting && d.Now.Sub(vm.DeletingSince) > slowDelete/2:
			why := fmt.Sprintf("Azure has been deleting %s since %s", m.Name, FormatTime(vm.DeletingSince))
			r.Wait(ReasonDeleting, "%s", why)
			r.Trouble(ReasonDeleting, "%s", why)
		case m.Deleting:
			deleting++
		case vm.Missing:
			missing = append(missing, m)
		// It is told of with its next step.
		case isRebuilding(m) && !m.givenUp && !m.named && !d.cfg.Leaving():
		case m.Drain == rollout.Blocked && d.deleteIsRefused(m):
			refusal := d.holdOn(OnMachine(Delete, vm))
			r.Add(refusal.Wait)
			r.Trouble(refusal.Wait.Reason, "%s", refusal.Wait.Message)
			r.DueOrRequeue(refusal.Until)
		case m.Drain == rollout.Blocked:
			why := fmt.Sprintf("the drain of %s is blocked since %s%s", m.label(), FormatTime(vm.DrainStarted), suffix(m.drainWaitsFor()))
			r.Block(ReasonDrainBlocked, "%s", why)
			r.Trouble(ReasonDrainBlocked, "%s", why)
		case m.Drain != rollout.NotDraining:
			if draining++; waiting == "" && m.drainWaitsFor() != "" {
				waiting = fmt.Sprintf("; %s: %s", m.label(), m.drainWaitsFor())
			}
		case m.Joining:
			if joining++; d.Now.Sub(vm.Started()) < usualJoin {
				r.RequeueWithin(NodeInterval)
			}
		case !m.Ready:
			unready = append(unready, m)
		case m.Outdated != "" && m.Protected:
			protected = append(protected, m)
		}
	}

	if joining > 0 {
		r.Wait(ReasonJoining, "waiting for %s to become Ready", Several(joining, "new machine"))
	}
	if draining > 0 {
		r.Wait(ReasonDraining, "draining %s%s", Several(draining, "node"), waiting)
	}
	if deleting > 0 {
		r.Wait(ReasonDeleting, "deleting %s", Several(deleting, "machine"))
	}
	if joining+draining+deleting > 0 {
		r.Moving = true
		r.RequeueWithin(movingInterval)
	}
	r.waitForMissing(missing)
	if len(unready) > 0 {
		w := Wait{Reason: ReasonNodesUnready, Message: fmt.Sprintf("%s not Ready: %s", Several(len(unready), "node"), FirstFew(namesOf(unready)))}
		if d.outage {
			w.Reason, w.Overdue = ReasonOutage, true
			w.Message += "; that many are taken for an outage and not repaired"
		}
		r.Add(w)
		r.Trouble(w.Reason, "%s", w.Message)
		r.RequeueWithin(movingInterval)
	}
	if len(protected) > 0 {
		r.Wait(ReasonProtected, "keeping %s: %s", Several(len(protected), "protected outdated machine"), FirstFew(namesOf(protected)))
	}
	if len(d.State.Deferred) > 0 {
		r.Trouble(ReasonDrainBlocked, "the drain of %s was blocked and is tried again last", FirstFew(d.State.Deferred))
	}
	for _, w := range slices.Backward(d.plan.Waits) {
		if w.Cause != rollout.Staged && w.Cause != rollout.NoRoom {
			r.Wait(ReasonBudget, "%s", w.Reason)
		}
	}
}

// explainUnreadable names each machine whose reads have long failed, with the cause.
func (d *Decision) explainUnreadable(r *Report) {
	for _, m := range d.machines {
		if m.vm.Unreadable != "" {
			r.Block(ReasonAzureError, "%s cannot be read: %s", m.Name, m.vm.Unreadable)
			r.Trouble(ReasonAzureError, "%s cannot be read: %s", m.Name, m.vm.Unreadable)
		}
	}
}

// explainCordons says so if no node that serves can take a pod.
func (d *Decision) explainCordons(r *Report) {
	if serving := d.count(isAvailable); serving > 0 && d.count(func(m *member) bool { return m.Available() && m.Cordoned }) == serving && !d.cfg.Leaving() {
		r.Trouble(ReasonNodesCordoned, "someone else has cordoned every node, so the pool can take no pod")
	}
}

func (m *member) drainWaitsFor() string {
	if disk := m.vm.EndangeredDisk(); disk != "" && m.vm.Drain.Done {
		return "the disk " + disk.Name() + " would be deleted with it"
	}
	return m.vm.Drain.Waiting
}

// waitsForMissing reports, and says, that some machines are missing.
func (d *Decision) waitsForMissing() bool {
	d.waitForMissing(d.filter(func(m *member) bool { return m.vm.Missing && m.vm.Unreadable == "" }))
	return d.count(isMissing) > 0
}

func (r *Report) waitForMissing(missing []*member) {
	if len(missing) > 0 {
		r.Wait(ReasonInconsistentReads, "%s not found, which may be a false reading: %s", Several(len(missing), "machine"), FirstFew(namesOf(missing)))
		r.Moving = true
		r.RequeueWithin(movingInterval)
	}
}

// explainRollout says what has become of the rollout. arrived says that the pool has nothing more to do.
func (d *Decision) explainRollout(r *Report, s State, arrived bool) {
	const remedy = "change the spec or rollout.retry to try again"
	switch halted := s.Trial.Halted; {
	case halted != "" && d.cfg.Previous != nil:
		why := fmt.Sprintf("revision %s is rolled back: %s; %s", d.cfg.Wanted.Revision, halted, remedy)
		if r.Troubles = slices.Insert(r.Troubles, 0, Wait{Reason: ReasonRolledBack, Message: why}); arrived && d.rollingBack() {
			r.Block(ReasonRolledBack, "%s", why)
		}
	case halted != "":
		why := fmt.Sprintf("revision %s is halted: %s; %s", d.cfg.Wanted.Revision, halted, remedy)
		if d.in.Detour == nil && d.count(isAvailable) < d.budget.Replicas && d.lastGood() == nil {
			why += "; without a previousTemplate, missing machines are tried one at a time"
		}
		r.Troubles = slices.Insert(r.Troubles, 0, Wait{Reason: ReasonHalted, Message: why})
		r.Block(ReasonHalted, "%s", why)
	}
	for _, b := range []Backoff{s.Backoff, s.DetourBackoff, s.StandbyBackoff} {
		if b.Failures > 0 {
			r.Trouble(b.Reason, "%s", b.Message)
		}
	}
	if s.Unbalanced != "" {
		r.Trouble(ReasonZonesUnbalanced, "%s", s.Unbalanced)
	}
}
