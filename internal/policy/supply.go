package policy

import (
	"fmt"
	"slices"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/supply"
	"github.com/azpool/azpool/rollout"
)

// Order asks how many machines Azure would accept, with an entry in Zones for each.
type Order struct {
	Need  supply.Need
	Zones []string
}

// planWithinSupply asks the planner, and asks again if Azure would not accept all that it wants to make.
func (d *Decision) planWithinSupply(mayCreate bool) (plan rollout.Plan, create Step) {
	if plan = d.askPlanner(nil); len(plan.Create) == 0 {
		return plan, Step{}
	}
	var offerings []supply.Offering
	if mayCreate {
		offerings = d.limitBySupply(atMost(plan.Create, d.detourRoom(plan)), len(d.members)+d.snap.Unseen)
	}
	if len(offerings) > 0 && !d.hasRoomToReturn(d.snap.Current) {
		offerings = nil
	}
	if len(offerings) < len(plan.Create) {
		plan = d.askPlanner(new(len(offerings)))
	}
	if len(plan.Create) == 0 {
		return plan, Step{}
	}
	return plan, d.createStep(atMost(offerings, len(plan.Create)), plan.Create[0].Reason)
}

func (d *Decision) createStep(offerings []supply.Offering, reason string) Step {
	for least := d.mayReturn(d.snap.Current); len(offerings) < least; {
		offerings = append(slices.Clip(offerings), offerings[0])
	}
	if d.in.Detour != nil {
		reason += "; it is of the last revision that worked, " + d.blueprint.Revision
	}
	step := Step{Verb: Create, Group: d.snap.Current, Offerings: offerings, Reason: reason, Surge: d.newSurge(0)}
	if d.can.HoldsModel {
		// Its machines will not carry the record themselves.
		step.Surge = d.groupSurge(len(offerings))
	}
	if d.cfg.ExternalScaling {
		step.Tags = cloud.Tags{revision.TagSurge: step.Surge.String()}
	}
	// A pool that may delete first tries from below its count.
	if d.rebalancing() && (d.count(isLive) >= d.budget.Replicas || d.budget.MaxUnavailable > 0) {
		step.purpose = evensZones
	}
	return step
}

// limitBySupply returns an offering for each of the planned machines that may be had, and says why if
// that is fewer. total is how many exist.
func (d *Decision) limitBySupply(creates []rollout.Create, total int) []supply.Offering {
	if room := d.snap.Room; room.Most > 0 && len(creates) > 0 {
		if creates = atMost(creates, room.Most-room.Held); len(creates) == 0 {
			d.Block(ReasonQuota, "%s holds at most %d machines and has %d; lower replicas or allow rollout.maxUnavailable", room.Holder, room.Most, room.Held)
		}
	}
	if creates = d.limitByBackoff(creates, total); len(creates) == 0 {
		return nil
	}

	d.Order = Order{Need: d.supplyNeed(d.blueprint), Zones: make([]string, len(creates))}
	d.Order.Need.Spare = creates[0].Reason == lacksStandbys
	refused, held, first := d.refusedOfferings(d.blueprint)
	// What has not been tried comes before another try.
	if d.Order.Need.Refused = refused; refused.Exhaust(d.Order.Need) {
		d.Order.Need.Refused = held
	}
	if held.Exhaust(d.Order.Need) {
		d.Add(first.Wait)
		d.DueOrRequeue(first.Until)
		return nil
	}
	for i, c := range creates {
		d.Order.Zones[i] = c.Zone
	}
	if slices.ContainsFunc(d.sizeNeeds(), func(n Need) bool { return !d.knows(n) }) || !d.knows(Need{Fact: Supply, Revision: d.blueprint.Revision}) {
		return nil
	}
	if shortage := d.evidence.Shortage; shortage != "" {
		d.Add(Wait{Reason: ReasonQuota, Message: shortage, Overdue: (len(d.evidence.Offerings) == 0 || d.evidence.Doubted) && !d.evidence.Queued})
		d.Resting = d.Resting || d.evidence.Queued
		d.Trouble(ReasonQuota, "%s", shortage)
		d.RequeueWithin(quotaInterval)
	}
	return atMost(d.evidence.Offerings, len(creates))
}

func (d *Decision) limitByBackoff(creates []rollout.Create, total int) []rollout.Create {
	b := *d.State.backoff(d.in.Detour != nil)
	room := max(0, b.Ceiling-total)
	switch {
	case b.Failures == 0 || room >= len(creates):
	case !d.DueOrRequeue(b.Until()):
		if creates = creates[:room]; room == 0 {
			d.Add(b.wait())
		}
	case b.Failures > 1:
		// One machine finds out whether the cause is gone, and each success lets two follow.
		inFlight := total - len(d.members) + d.count(func(m *member) bool { return m.Joining && (m.Outdated != "") == (d.in.Detour != nil) })
		if creates = atMost(creates, max(room, 1+d.successes(d.in.Detour != nil)-inFlight)); len(creates) == 0 {
			d.Wait(b.Reason, "%s; trying again with few machines", b.Message)
		}
	}
	return creates
}

func (b Backoff) wait() Wait {
	return Wait{Reason: b.Reason, Message: fmt.Sprintf("%s; next try at %s", b.Message, FormatTime(b.Until())), Overdue: b.Failures > 1 && b.Reason != ReasonBusy}
}

// successes counts the machines that were made or rebuilt, and became Ready since the last failure.
func (d *Decision) successes(ofDetour bool) int {
	at := d.State.backoff(ofDetour).At
	return d.count(func(m *member) bool {
		return m.Ready && (m.vm.FirstSeen.After(at) || m.vm.ActedAt.After(at) && m.vm.Rebuild.Done) && m.vm.Since.After(at) && (m.Outdated != "") == ofDetour
	})
}

func (d *Decision) supplyNeed(b *Blueprint) supply.Need {
	need := supply.Need{Pool: d.cfg.Ref, Revision: b.Revision, Location: d.cfg.Location, Confinement: d.cfg.confinement(), Template: b.Template, Freed: d.snap.LastGone}
	if asked := d.State.QuotaAsked; asked.Before(d.snap.Began) {
		need.Asked = asked
	}
	if !d.can.HoldsModel && !d.can.RollsItself {
		need.Zones, need.Load = b.Zones, map[string]int{}
		for _, m := range d.filter(func(m *member) bool {
			return (!isDue(m) || d.in.Detour != nil) && m.Dead == "" && m.Broken == "" && !m.Named
		}) {
			need.Load[m.Zone]++
		}
		for _, m := range d.called {
			need.Load[m.Zone]++
		}
	}
	return need
}

// IsSurging reports whether the pool holds cores beyond its count, and is on its way to giving them back.
func (d *Decision) IsSurging() bool {
	creates := slices.ContainsFunc(d.Steps, func(s Step) bool { return s.Verb == Create }) && d.count(isDue) > 0
	return creates || len(d.members)+d.snap.Unseen > d.budget.Replicas && (d.Resting || d.snap.Unseen > 0 || slices.ContainsFunc(d.members, d.isUnderWay))
}

// isUnderWay reports whether a member is on its way in or out, and not stuck.
func (d *Decision) isUnderWay(m *member) bool {
	if m.Deleting {
		return !d.deleteHangs(m)
	}
	return m.Joining || m.vm.Missing || m.Drain == rollout.Draining
}

// hasFallback reports whether the pool can pick an offering that has not failed lately.
func (d *Decision) hasFallback(bans supply.Bans) bool {
	return !d.can.HoldsModel && !d.can.RollsItself && !bans.Exhaust(d.supplyNeed(d.blueprint))
}
