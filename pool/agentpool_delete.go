package pool

import (
	"context"
	"fmt"
	"slices"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/rollout"
)

// deletePool drains every node, by the spec's timeouts, and then deletes the agent pool.
func (a agentPool) deletePool(ctx context.Context, agents *cloud.AgentPool) {
	a.tendNodes(ctx)
	if a.busy(agents) {
		return
	}
	// A failure from before the delete is no reason to hold it back.
	if op := a.memo.Operation; op != nil && op.Started.Before(a.memo.Leaving) {
		a.memo.Operation = nil
	}
	if a.memo.Backoff.At.Before(a.memo.Leaving) {
		a.memo.Backoff = backoff{}
	}
	if agents.Provisioning != cloud.Succeeded && !a.mayRetry(ctx) {
		return
	}

	// The autoscaler would replace the drained nodes. And AKS refuses the mode User for a
	// cluster's last System pool just as it would the delete, but before any node is drained.
	if !agents.Stopped && (agents.Settings.Mode == cloud.ModeSystem || agents.Settings.Autoscaling != nil) {
		a.putSettings(ctx, "the pool is about to be drained and deleted", func(want *cloud.AgentPool) {
			want.Settings.Mode, want.Settings.Autoscaling = cloud.ModeUser, nil
		})
		return
	}

	a.stage = rollout.Rolling
	plan := a.plan(a, nil)
	drained := a.drain(ctx, plan)
	a.explain(plan, 0)
	if len(drained) < a.count(always) || a.held(updating) || !a.relisted(ctx) || a.current(ctx) == nil {
		return
	}
	if hidden := a.pending(); hidden > 0 {
		a.wait(ReasonInconsistentReads, "the agent pool's scale set counts %s that no read shows", several(hidden, "more machine"))
		return
	}
	unforced := slices.DeleteFunc(drained, func(v victim) bool { return a.forced(v.member) })
	if stillDrained := a.step(ctx, unforced); len(stillDrained) == len(unforced) {
		reason := fmt.Sprintf("%d of its %d nodes are drained, and no other is waited for", len(unforced), a.count(always))
		a.mem.agentPoolLeft = a.act(ctx, cloud.DeleteAgentPool, Action{VerbDelete, a.cfg.Name, reason})
	}
}

// awaitMachinesGone ends a Delete or Release of an agent pool that no longer exists.
func (a agentPool) awaitMachinesGone(ctx context.Context) {
	tidy := a.tendNodes(ctx)
	if len(a.members)+len(a.mem.sets) > 0 {
		a.wait(ReasonDeleting, "the agent pool is gone; %d machines and %d scale sets of it are left", len(a.members), len(a.mem.sets))
		return
	}
	listed := slices.ContainsFunc(a.mem.missingSets, func(id cloud.ID) bool { return a.listedSet(id) != nil })
	if listed && !a.noSetIsMissing("") || !a.mem.sawAgentPool && a.mem.rereading && a.hasAnotherKind(ctx) {
		return
	}
	a.Done = a.staysAbsent(a.mem.sawAgentPool) && tidy
}

// leaveForeign ends a Delete or Release of an agent pool that does not have the pool's tags.
func (a agentPool) leaveForeign(agents *cloud.AgentPool) {
	a.mem.foreign[agents.ID.Key()] = agents.ID
	// Our last write may have released it and still be running.
	if a.leavesUnadopted() || a.goal == toRelease && a.memo.Operation != nil && a.busy(agents) {
		return
	}
	a.Done = a.staysAbsent(a.mem.sawAgentPool || a.memo.Refused || len(agents.Template.Tags) > 0)
}

func (a agentPool) releasePool(ctx context.Context, agents *cloud.AgentPool) {
	if !a.releaseNodes(ctx) || a.busy(agents) || a.stopped(agents) {
		return
	}
	a.mem.agentPoolLeft = a.putSettings(ctx, released, func(want *cloud.AgentPool) { want.Template.Tags = withoutOurs(want.Template.Tags) })
}
