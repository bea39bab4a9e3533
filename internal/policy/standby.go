package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// A standby is a VM with the tag of one, whatever its power. It is made, cordoned as it joins, and
// deallocated. To serve it is started, and loses the tag once it is Ready, so a crash at any point leaves
// a standby that is either wanted again or parked again. This file takes them into service and out of it.

var standbyMarks = cloud.Marks{Shielded: true, Parked: true}

// setStandbysApart leaves none in a pool that is leaving, where every machine goes the same way.
func (d *Decision) setStandbysApart() {
	d.members, d.standbys = d.machines, nil
	if d.can.HoldsModel || d.can.RollsItself || d.cfg.Leaving() || !slices.ContainsFunc(d.machines, func(m *member) bool { return m.vm.IsStandby() }) {
		return
	}
	d.members = nil
	for _, m := range d.machines {
		if m.standby = m.vm.IsStandby(); m.standby {
			m.spared, d.standbys = false, append(d.standbys, m)
		} else {
			d.members = append(d.members, m)
		}
	}
}

func (d *Decision) isMarkedAsStandby(m *member) bool {
	return m.vm.Node == nil || !d.snap.Nodes.Markable || m.vm.Node.Marks == standbyMarks
}

// diagnoseStandbys marks as dead those that will never serve.
func (d *Decision) diagnoseStandbys() {
	known := d.State.Unsettled
	d.State.Unsettled = nil
	for _, m := range d.standbys {
		vm := m.vm
		if m.Deleting || vm.Missing {
			continue
		}
		since, err := time.Parse(time.RFC3339, vm.Tags[revision.TagStandby])
		switch {
		case m.named:
			m.Dead = namedForRemoval
		case m.extension.Failure != nil:
			m.Dead = "an extension failed: " + m.extension.Failure.Code
		case vm.Provisioning == cloud.Failed && !m.Ready && !vm.Power.Up() && vm.Accountable():
			m.Dead = "failed to start" + suffix(vm.FailureCode)
		case vm.Power.Off() && (err != nil || d.snap.Azure.Sub(since) >= d.cfg.StandbyMaxAge):
			m.Dead = fmt.Sprintf("it has been a standby for %v", d.cfg.StandbyMaxAge)
		case m.Ready || vm.Parked(d.Now):
			continue
		}
		if m.Dead == "" {
			m.Dead = d.timeUnsettled(m, known)
		}
	}
}

// timeUnsettled returns why a standby has had its time to become Ready or parked, or "".
func (d *Decision) timeUnsettled(m *member, known map[string]time.Time) string {
	since := latest(known[m.Name], m.vm.ActedAt).UTC()
	if known[m.Name].IsZero() || since.After(d.Now) {
		since = d.Now.UTC()
	}
	if d.State.Unsettled == nil {
		d.State.Unsettled = map[string]time.Time{}
	}
	d.State.Unsettled[m.Name] = since
	patience := d.cfg.ReadyTimeout
	if m.vm.Power == "" {
		patience = max(patience, inventory.Patience)
	}
	// Status may be of any age, so a new Manager lets a start run its usual course.
	if d.DueOrRequeue(latest(since.Add(patience), m.vm.FirstSeen.Add(min(patience, usualJoin)))) && m.vm.Accountable() {
		return fmt.Sprintf("neither Ready nor deallocated within %v", patience)
	}
	return ""
}

// isFit reports whether a standby is one that the spec asks for.
func isFit(m *member) bool { return !m.Deleting && !m.vm.Missing && m.Dead == "" && m.Outdated == "" }

func (d *Decision) canStart(m *member) bool { return isFit(m) && m.vm.Parked(d.Now) }

// readiness ranks the standbys by how soon they can serve.
type readiness int

const (
	isUp readiness = iota
	isWaking
	isParked
	isBeingMade
	// cannotServe is also one that is being parked: its Node may still say Ready when it is started.
	cannotServe
)

func (d *Decision) readinessOf(m *member) readiness {
	start := d.holdOn(OnMachine(Unpark, m.vm))
	switch {
	case !isFit(m) || m.vm.DrainIsFinal || d.holdOn(OnMachine(Enlist, m.vm)).Wait.Overdue && d.Now.Before(d.holdOn(OnMachine(Enlist, m.vm)).Until):
	case m.vm.Parked(d.Now):
		// A refusal that may pass gets one more try before a machine is made instead.
		if !d.Now.Before(start.Until) || start.Failures == 1 && !start.Wait.Overdue {
			return isParked
		}
	case m.vm.Power.Off():
	case m.Ready && m.vm.Power.Up():
		return isUp
	case m.vm.Provisioning == cloud.Creating:
		return isBeingMade
	default:
		return isWaking
	}
	return cannotServe
}

// callStandbys gives a standby each slot for which the planner would make a machine. They take no turns on the
// staircase, which is there to spread creates.
func (d *Decision) callStandbys() {
	if len(d.standbys) == 0 || d.cfg.ExternalScaling || d.stage == rollout.Halted {
		return
	}
	in := d.plannerInput(d.stage, nil)
	in.Step = 0
	slots := rollout.Next(in).Create
	// A zone that would be left without a node gets a new machine, since pods may be bound to it.
	isCovered := func(c rollout.Create) bool {
		return c.Zone == "" || slices.ContainsFunc(d.machines, func(m *member) bool {
			return m.Zone == c.Zone && (slices.Contains(d.called, m) || !m.standby && !m.Deleting && m.failure() == "" && !m.Named && !isDue(m))
		})
	}
	for rank := isUp; rank < cannotServe; rank++ {
		for _, sameZone := range []bool{true, false} {
			for _, m := range d.standbys {
				if len(slots) == 0 || d.readinessOf(m) != rank || slices.Contains(d.called, m) {
					continue
				}
				if i := slices.IndexFunc(slots, func(c rollout.Create) bool { return c.Zone == m.Zone || !sameZone && isCovered(c) }); i >= 0 {
					d.called, slots = append(d.called, m), slices.Delete(slots, i, i+1)
				}
			}
		}
	}
}

// keepStandbys adds the steps on standbys, and returns those to cordon. It adds their drains to the plan,
// and makes create a step for new standbys if the members need none.
func (d *Decision) keepStandbys(plan *rollout.Plan, create *Step, mayCreate bool) (aside []Target) {
	if len(d.standbys) == 0 && (d.cfg.Standby == 0 || d.cfg.Leaving()) {
		d.State.StandbyBackoff = Backoff{}
		return nil
	}
	d.recordStandbyFailures()
	d.restock(*plan, create, mayCreate)

	steps, moving := map[Verb][]Target{}, 0
	for _, m := range d.standbys {
		verb, t := d.nextForStandby(m)
		if verb == ContinueDrain {
			plan.Continue = append(plan.Continue, rollout.Step{Name: m.Name, Reason: t.Reason})
		}
		if steps[verb] = append(steps[verb], t); !d.isAtRest(m) {
			moving++
		}
		if m.Drain == rollout.Blocked && verb == ContinueDrain && m.Ready {
			d.Wait(ReasonDraining, "draining the standby %s%s", m.label(), suffix(m.drainWaitsFor()))
		}
	}
	for _, verb := range []Verb{Enlist, Unpark, Park} {
		d.addFor(verb, d.unheld(verb, steps[verb]))
	}
	if len(d.called) > 0 {
		d.Wait(ReasonJoining, "waiting for %s to go into service", Several(len(d.called), "standby"))
	}
	if n := moving - len(d.called); n > 0 {
		d.Wait(ReasonStandby, "waiting for %s to be parked or deleted", Several(n, "standby"))
	}
	if moving > 0 {
		d.standbysMove, d.Moving = true, true
		d.RequeueWithin(d.standbyInterval())
	}
	d.standbysWait = !d.standbysAreParked()
	return steps[SetAside]
}

// standbyInterval is short while a Node may turn up or turn Ready, since it must take no pod and may be needed.
func (d *Decision) standbyInterval() time.Duration {
	for since := range maps.Values(d.State.Unsettled) {
		if d.Now.Sub(since) < usualJoin {
			return NodeInterval
		}
	}
	return movingInterval
}

// isAtRest reports whether a standby needs nothing for now. What the caller protects is never deleted.
func (d *Decision) isAtRest(m *member) bool {
	stays := m.Dead == "" && m.vm.Parked(d.Now) || m.Dead != "" && m.Protected && !m.named
	return stays && !m.Deleting && !m.vm.Missing && !slices.Contains(d.called, m)
}

func (d *Decision) standbysAreParked() bool {
	unprotected := 0
	for _, m := range d.standbys {
		if !d.isAtRest(m) || m.Outdated != "" && !m.Protected {
			return false
		} else if !m.Protected {
			unprotected++
		}
	}
	return unprotected <= d.cfg.Standby && len(d.standbys) >= d.cfg.Standby
}

// nextForStandby returns no verb if it is to be left as it is.
func (d *Decision) nextForStandby(m *member) (Verb, Target) {
	vm, t := m.vm, Target{Machine: m.vm, Reason: cmp.Or(m.Dead, "it is a standby"), Forced: m.forced}
	switch called := slices.Contains(d.called, m); {
	case m.Deleting || vm.Missing || m.Dead != "" && m.Protected && !m.named:
	case called && d.readinessOf(m) == isParked:
		t.Reason = "the pool needs a machine, and this standby is parked"
		return Unpark, t
	case called && d.readinessOf(m) == isUp:
		t.Reason, t.NewTags = "the pool needs a machine, and this standby is Ready", revision.WithoutKey(vm.Tags, revision.TagStandby)
		return Enlist, t
	case called && vm.Node == nil:
	case m.Drain == rollout.NotDraining && (vm.Node != nil || m.Ready || m.Dead != ""):
		return SetAside, t
	case called || m.Drain == rollout.NotDraining:
	case m.Drain != rollout.Drained && (m.Ready || m.Dead != "") || vm.EndangeredDisk() != "" && m.Dead != "":
		return ContinueDrain, t
	// While a member is missing, the pool may yet need it.
	case m.Dead == "" && d.readinessOf(m) != isWaking && m.Ready && d.isMarkedAsStandby(m) && !d.undecided:
		return Park, t
	}
	return "", t
}

// spentStandbys are those that can be deleted now.
func (d *Decision) spentStandbys() (targets []Target) {
	for _, m := range d.standbys {
		if m.Dead != "" && (!m.Protected || m.named) && !m.Deleting && !m.vm.Missing && m.Drain == rollout.Drained {
			targets = append(targets, Target{Machine: m.vm, Reason: "drained; " + m.Dead, Forced: m.forced})
		}
	}
	return d.unheld(Delete, targets)
}
