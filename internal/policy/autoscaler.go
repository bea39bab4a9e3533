package policy

import (
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// cluster-autoscaler writes absolute capacities from a cache, so it would undo a scale-up of ours and have Azure
// delete instances undrained. It is kept away from a group whenever the pool adds to it, and no longer.

// autoscalerLag is how long cluster-autoscaler may go on writing to a set that has lost its tag: two caches
// of a minute each, and its loop.
const autoscalerLag = 3 * time.Minute

func isAutoscaled(g *inventory.Group) bool {
	return revision.Autoscaled(g.Tags) || !g.AutoscalerOffSince.IsZero()
}

// needsAutoscalerAway reports whether the pool is adding, replacing or removing machines, and can go on with that.
func (d *Decision) needsAutoscalerAway() bool {
	if d.autoscalerAway == nil {
		d.autoscalerAway = new(d.changesCount())
	}
	return *d.autoscalerAway
}

func (d *Decision) changesCount() bool {
	if d.cfg.Goal == ToDelete {
		return d.count(isLive) > 0
	}
	if d.State.Witnessed.Surge == owedSurge(d.budget.Replicas) && d.count(isLive) == 0 {
		return d.budget.Replicas > 0
	}
	// A blocked drain may last for days, and the cluster must be able to grow meanwhile.
	blocked := d.count(d.isStuck)
	rolling := d.stage <= rollout.Canary && (d.count(func(m *member) bool { return isDue(m) && !d.isStuck(m) }) > 0 || d.rebalancing())
	surging := d.count(isLive)+d.snap.Unseen-blocked > d.budget.Replicas
	if !rolling && !surging && d.lacks() == 0 {
		return false
	}
	// Letting it back between two steps would cost its lag for each.
	retriesARebuild := !d.blueprintHasHalted() && d.count(func(m *member) bool { return failedToRejoin(m) && !d.isStuck(m) && !m.Protected }) > 0
	if rolling && d.stage == rollout.Canary && d.anyOnTrialReady() || retriesARebuild || d.snap.Unseen > 0 || slices.ContainsFunc(d.members, d.isUnderWay) {
		return true
	}
	plan, create := d.planWithinSupply(true)
	return len(create.Offerings) > 0 || (rolling || surging) && len(plan.Drain)+len(plan.Defer)+len(d.deletable(plan)) > 0
}

// withAutoscalerAway returns a group's tags with cluster-autoscaler's discovery turned off, if it has to be. A
// group that makes no more machines has a model that nobody keeps fit for use.
func (d *Decision) withAutoscalerAway(g *inventory.Group, tags cloud.Tags) cloud.Tags {
	if !revision.Autoscaled(tags) || (d.snap.Current == nil || g == d.snap.Current) && !d.needsAutoscalerAway() {
		return tags
	}
	return revision.SuspendAutoscaler(tags, d.snap.Azure)
}

// autoscalerIsAway reports whether cluster-autoscaler has had time to let go of the groups.
func (d *Decision) autoscalerIsAway() bool {
	for _, g := range d.snap.Groups {
		since := g.AutoscalerOffSince
		if revision.Autoscaled(g.Tags) {
			since = d.Now
		}
		if isAutoscaled(g) && d.needsAutoscalerAway() && !d.DueOrRequeue(since.Add(autoscalerLag)) {
			d.Wait(ReasonAutoscaler, "giving cluster-autoscaler %v to let go of %s", autoscalerLag, g.Name())
			d.Moving, d.awaitsAutoscaler = true, true
			return false
		}
	}
	return true
}
