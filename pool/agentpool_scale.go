package pool

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/rollout"
)

// listsSettle is how long after a write the list of machines is believed on its own.
const listsSettle = 2 * inventory.Lag

func isNamed(m *member) bool { return m.Named }

// ownsCount reports whether the spec, and no scaler, says how many machines there are.
func (a agentPool) ownsCount() bool { return !a.cfg.ExternalScaling && a.cfg.AKS.Autoscaling == nil }

// countHolds reports whether AKS has recorded the count that the spec asks for, if any.
func (a agentPool) countHolds(agents *cloud.AgentPool) bool {
	return !a.ownsCount() || a.recordedCount(agents) == a.budget.Replicas
}

// desired is the number of machines that the pool should have.
func (a agentPool) desired(agents *cloud.AgentPool) int {
	switch {
	case a.goal == toDelete:
		return 0
	case agents == nil || a.ownsCount() && a.cfg.Replicas != nil:
		return a.initialCount()
	case agents.Provisioning != cloud.Succeeded && agents.Count != nil:
		// The machines may include a surge, or lack some that are to come.
		return max(0, *agents.Count-a.count(isNamed))
	}
	// A named machine is not replaced: the scaler adds one if it is needed.
	return a.count(always) + a.pending() - a.count(isNamed)
}

func (a agentPool) initialCount() int {
	var count int32
	if a.cfg.Replicas != nil {
		count = *a.cfg.Replicas
	}
	if bounds := a.cfg.AKS.Autoscaling; bounds != nil {
		count = min(max(count, bounds.Min), bounds.Max)
	}
	return int(count)
}

// standingCount is the count for a write that is not meant to scale. AKS resets the backing
// set to the count of every PUT, and the recorded one misses what others did to that set.
func (a agentPool) standingCount(agents *cloud.AgentPool) int {
	live := a.count(always) + a.pending()
	if agents.Count == nil {
		return live
	}
	recorded := *agents.Count
	switch {
	case agents.Provisioning != cloud.Succeeded:
		return max(recorded, live-a.upgradeSurge(agents))
	case a.ownsCount():
		return max(live, min(recorded, a.budget.Replicas))
	case len(a.mem.sets) == 0 || live == 0 && agents.Settings.Mode == cloud.ModeSystem:
		return max(live, recorded)
	}
	return live
}

// upgradeSurge is how many machines above its count an unfinished upgrade may have left.
func (a agentPool) upgradeSurge(agents *cloud.AgentPool) int {
	if a.count(isDue) == 0 {
		return 0
	}
	surge, _ := rollout.Amount(agents.Settings.Upgrade.MaxSurge).RoundUp(*agents.Count)
	return max(1, surge)
}

// scale removes named machines, drained and within the budget, and then sets the count.
// AKS chooses and drains the machines that a lower count leaves no room for.
func (a agentPool) scale(ctx context.Context, agents *cloud.AgentPool) {
	plan, live := a.plan(a, nil), a.count(always)+a.pending()
	a.explain(plan, a.pending())
	count := a.budget.Replicas
	reason := fmt.Sprintf("the pool has %s and wants %d", several(live, "machine"), count)
	if a.count(isNamed) > 0 || len(plan.Release) > 0 {
		if len(plan.Drain) > 0 && agents.Provisioning != cloud.Succeeded && !a.availableAreThere(ctx) {
			plan.Drain = nil
		}
		if victims := a.drain(ctx, plan); len(victims) > 0 {
			a.deleteMachines(ctx, victims)
			return
		}
		if len(plan.Create) == 0 {
			// A stand-in that failed is made again by resuming its operation.
			if agents.Provisioning != cloud.Succeeded && len(plan.Drain)+len(plan.Continue)+len(plan.Release) == 0 {
				a.update(ctx, agents)
			}
			return
		}
		count, reason = live+len(plan.Create), plan.Create[0].Reason
	}

	deleting := len(a.members) > a.count(always)
	switch {
	case deleting:
	case !a.ownsCount() || live == count && a.recordedCount(agents) == count:
		if !a.allListed(agents) {
			a.wait(ReasonJoining, "%d machines are listed in %s, which is not all of the agent pool's", live, a.group)
		}
	case agents.Count == nil && live != count:
		a.block(ReasonRefused, "AKS shows no count for the agent pool, so it cannot be scaled from %d to %d", live, count)
	case a.recordedCount(agents) != count:
		a.putCount(ctx, reason, count)
	default:
		a.restoreCount(ctx, reason, count)
	}
}

// recordedCount is AKS's count or, if it shows none, the machines that are listed.
func (a agentPool) recordedCount(agents *cloud.AgentPool) int {
	if agents.Count == nil {
		return a.count(always)
	}
	return *agents.Count
}

// restoreCount repeats the recorded count, so that AKS makes up for machines that others
// added or removed. It waits twice as long after each write that did not help.
func (a agentPool) restoreCount(ctx context.Context, reason string, count int) {
	if !a.quietFor(listsSettle << min(a.mem.reapplies, 4)) {
		a.wait(ReasonJoining, "%d machines are listed in %s, and the agent pool's count is %d", a.count(always), a.group, count)
	} else if a.putCount(ctx, reason, count) {
		a.mem.reapplies++
	}
}

func (a agentPool) deleteMachines(ctx context.Context, victims []victim) {
	if a.held(deleting) || a.current(ctx) == nil {
		return
	}
	// A write to a pool that has failed would resume the operation that a named machine may be holding up.
	if agents := a.mem.agentPool; agents.Provisioning == cloud.Succeeded && !a.namesAreIn(agents.Template.Tags) && !a.mem.holds[updating].wait.Overdue {
		a.putSettings(ctx, "it records when each name in remove was given", func(*cloud.AgentPool) {})
		return
	}
	if victims = a.confirm(ctx, victims[:min(len(victims), maxBatch)]); len(victims) == 0 {
		return
	}
	action := cloud.AgentPoolAction{Verb: cloud.DeleteMachines}
	for _, v := range victims {
		action.Machines = append(action.Machines, strings.ToLower(cmp.Or(v.vm.ComputerName, v.Name)))
	}
	op, err := a.agentPools.ActOnAgentPool(ctx, a.id(), action)
	a.sent(op, err)
	if a.deleted(ctx, victims, slowedIfBusy(err)) {
		a.mem.reapplies = 0
	}
}

// availableAreThere reads the machines that count toward the floor. An upgrade that failed may have
// deleted some, whose Nodes stay Ready for a while.
func (a agentPool) availableAreThere(ctx context.Context) bool {
	var ids []cloud.ID
	for _, m := range a.those(func(m *member) bool { return m.Available() && a.now.Sub(m.vm.ProbedAt) > idleInterval }) {
		ids = append(ids, m.vm.ID)
	}
	if len(ids) == 0 || a.goal == toPlan {
		return true
	}
	if a.held(reading) {
		return false
	}
	if err := a.probe(ctx, ids); err != nil {
		a.failed(ctx, reading, err)
	}
	a.wait(ReasonInconsistentReads, "reading which machines the failed operation has left")
	a.soon(0)
	return false
}
