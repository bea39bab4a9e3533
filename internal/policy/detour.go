package policy

import (
	"slices"

	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/rollout"
)

// Detour has a pool make its machines from the last blueprint that worked, since the target's cannot be had.
// A pass that has taken one keeps to it, and the next pass decides anew.
type Detour struct {
	*Blueprint
	// toFloor has the pool made up only to its floor, so that the target can be tried in the slots that are left.
	toFloor bool
}

// considerDetour reports whether the decision may go on, which it may not if the snapshot must be made again for a detour.
func (d *Decision) considerDetour() bool {
	if d.in.Detour != nil {
		d.restrict(rollout.Holding)
		return true
	}
	if d.cfg.Leaving() || d.rollingBack() || d.isAboutToRollBack() {
		return true
	}
	s := d.findSetback()
	if len(d.Needs) > 0 {
		return false
	} else if s == nil {
		d.State.DetourBackoff = Backoff{}
		return true
	}
	if s.retry == onChange {
		d.restrict(rollout.Holding)
	} else if s.refused {
		d.Add(s.Wait)
	}

	good := d.lastGood()
	if good == nil || s.retry == inBudget && !s.refused && d.needsTheNextModel(good) && !d.isWorthASuccessor(s, good) {
		return true
	}
	// The only way to try again would be to take the pool's last machine.
	if s.retry == inBudget && d.budget.Floor() == 0 && d.count(hasServed) == 0 && d.budget.Replicas > 0 && s.failures >= failuresForDetour {
		d.State.Trial.Key, d.State.Trial.Halted, d.stage = d.cfg.TrialKey, s.Message, rollout.Halted
		return d.considerDetour()
	}
	// A model must be freed while the token of the present one lasts, which takes machines above the floor.
	frees := d.isAtModelLimit() && !d.isPaused(good) && (d.Now.Before(s.until) || !s.refused && !d.State.Models.Futile)
	if !frees && !d.wantsDetour(s, good) {
		return true
	}
	d.Detour, d.Retarget = &Detour{good, s.retry == inBudget && !frees}, true
	if s.Reason != "" {
		d.Once.Add(s.Wait)
	}
	d.Once.Errors = d.Errors
	d.Once.DueOrRequeue(s.until)
	return false
}

// needsTheNextModel reports whether a target that serves is better off without a detour, since Azure refuses
// further models. Its machines may fail only for want of a new token, and a detour could make none at all.
func (d *Decision) needsTheNextModel(good *Blueprint) bool {
	// A group that is to have a successor is not the current one.
	return d.isServing(d.target) && slices.ContainsFunc(d.snap.Groups, func(g *inventory.Group) bool {
		detours := d.holdOn(ModelOf(g.ID, good))
		return (d.snap.Current == nil || g == d.snap.Current) && !d.modelDiffers(g, d.target) &&
			(d.isAtModelLimit() || isForModels(d.holdOn(ModelOf(g.ID, d.target))) || isForModels(detours) && d.Now.Before(detours.Until))
	})
}

// isWorthASuccessor reports whether the pool is short of a size that no new token would bring back, and may go on in another group.
func (d *Decision) isWorthASuccessor(s *setback, good *Blueprint) bool {
	if s.Reason == ReasonMachinesFailed || d.belowFloor() <= 0 || !d.cfg.detourMayMove(good) || d.cfg.nameIsTaken(d.snap.Groups) {
		return false
	}
	// With no name left, the holder is still the group that refuses.
	holder := d.holderOf(good)
	return holder == nil || !d.State.Witnessed.NoModelToFree || !isForModels(d.holdOn(ModelOf(holder.ID, good)))
}

// hasServed also holds of a machine that an outage has made unready.
func hasServed(m *member) bool { return !m.Deleting && !m.Joining && !m.neverReady && m.Dead == "" }

func (d *Decision) wantsDetour(s *setback, good *Blueprint) bool {
	g := d.snap.Current
	switch waitsForRetry := d.Now.Before(s.until); {
	// The target is of no use for now, and an outside scaler may use a group's model at any time.
	case s.retry == onChange, s.retry == inSurge && waitsForRetry, d.scalerUsesModel() && waitsForRetry && !d.isPaused(good):
		return true
	// The rollout would take a machine of the detour's first of all, for not being Ready.
	case d.count(func(m *member) bool { return (m.Joining || failedToRejoin(m)) && m.Outdated != "" }) > 0, d.snap.Unseen > 0 && g != nil && d.modelDiffers(g, d.target):
		return true
	}
	// A machine whose reimage has failed holds the slot of one that is lacking.
	lacks := d.lacks() + d.count(func(m *member) bool { return isRebuilding(m) && m.vm.Rebuild.Failed > 0 })
	return lacks > 0 && (s.retry == inSurge || d.belowFloor() > 0) && !d.isPaused(good)
}

func (d *Decision) scalerUsesModel() bool { return d.cfg.ExternalScaling && d.can.HoldsModel }

// lacks is how many machines the pool would make if it replaced none for being outdated.
func (d *Decision) lacks() int { return d.planAt(rollout.Holding, nil).Missing }

// belowFloor is by how many the machines that serve, or soon may, are.
func (d *Decision) belowFloor() int {
	failing := d.targetIsFailing()
	return d.budget.Floor() - d.snap.Unseen - d.count(func(m *member) bool {
		return m.Joining && (m.Outdated != "" || !failing) || m.Available() && !m.absent()
	})
}

// isPaused reports whether a detour's own machines have failed lately, so that the target gets its turn.
func (d *Decision) isPaused(b *Blueprint) bool {
	backoff := d.State.DetourBackoff
	return !d.DueOrRequeue(d.refusalOf(b).Until) || backoff.Failures > 0 && !d.DueOrRequeue(backoff.Until())
}

// detourRoom is the most machines that may be made now, apart from what Azure allows.
func (d *Decision) detourRoom(plan rollout.Plan) int {
	switch {
	case d.in.Detour != nil && d.in.Detour.toFloor:
		return d.belowFloor()
	case d.blueprintHasHalted():
		// Nothing better is known than the revision that halted, and one machine shows whether it works by now.
		return 1 - d.snap.Unseen - d.count(func(m *member) bool { return m.Joining })
	}
	return len(plan.Create)
}

// blueprintHasHalted reports whether new machines would be of the revision that has halted.
func (d *Decision) blueprintHasHalted() bool { return d.stage == rollout.Halted && d.in.Detour == nil }
