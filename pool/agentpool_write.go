package pool

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

func (a agentPool) run(ctx context.Context) {
	if !a.observe(ctx, a) {
		return
	}
	agents, mem := a.mem.agentPool, a.mem
	a.dateNames()
	a.budget, _ = a.cfg.Budget(a.desired(agents))
	a.stage = rollout.Holding
	if a.goal == toPlan {
		defer a.preview(ctx)
	}
	if agents != nil {
		a.Status.Resource, a.Status.KubernetesVersion, a.Status.NodeImageVersion = a.id(), agents.RunningVersion, agents.NodeImageVersion
		a.markUpgrading(agents)
	}

	switch owned := agents != nil && a.cfg.ref.Owns(agents.Template.Tags); {
	case a.cfg.Paused:
		a.wait(ReasonPaused, "the pool is paused")
		a.Done = !a.leaving() && owned && a.arrived(agents) && a.applied(agents)
	case a.leaving() && !owned:
		// Nodes of a pool that was never ours, or is released, stay as they are.
		a.Done = agents != nil || len(a.members)+len(mem.sets) == 0 && a.tendNodes(ctx)
		if !a.Done {
			a.wait(ReasonDeleting, "%d machines of the deleted agent pool are left", len(a.members))
		}
	case agents == nil && a.cfg.Existing != nil:
		a.block(ReasonNotOurs, "%s does not exist; remove existing from the spec to make a new pool", a.id())
	case a.frozen():
		a.Done = true
	case agents == nil:
		a.createPool(ctx)
	case !owned:
		a.adopt(ctx, agents)
	default:
		a.manage(ctx, agents)
	}

	if mem.agentPoolBusy = !a.Done && !a.frozen() && (a.moving || len(a.Waits) > 0 && !a.Waits[0].Overdue); mem.agentPoolBusy {
		a.dueAt(mem.agentPoolAt.Add(busyInterval))
	}
}

func (a agentPool) ownsCount() bool { return !a.cfg.ExternalScaling && a.cfg.AKS.Autoscaling == nil }

func (a agentPool) desired(agents *cloud.AgentPool) int {
	switch auto := a.cfg.AKS.Autoscaling; {
	case a.goal == toDelete:
		return 0
	case a.cfg.Replicas != nil && (a.ownsCount() || agents == nil):
		if auto != nil {
			return int(min(max(*a.cfg.Replicas, auto.Min), auto.Max))
		}
		return int(*a.cfg.Replicas)
	case agents == nil && auto != nil:
		return int(auto.Min)
	case agents != nil && agents.Count != nil && !agents.Provisioning.Settled():
		return *agents.Count
	}
	// A named machine is not replaced: the scaler adds one if it is needed.
	return a.count(func(m *member) bool { return !m.Named })
}

func (a agentPool) applied(agents *cloud.AgentPool) bool {
	_, retag := revision.ApplyTags(agents.Template.Tags, a.target.Template.Tags)
	return !retag && revision.Read(agents.Template.Tags).Model == a.target.Model
}

func (a agentPool) arrived(agents *cloud.AgentPool) bool {
	n := a.budget.Replicas
	return agents.Provisioning == cloud.Succeeded && len(a.members) == n &&
		a.count(func(m *member) bool { return m.Available() && !m.Named }) == n && (!a.ownsCount() || agents.Count != nil && *agents.Count == n)
}

func (a agentPool) manage(ctx context.Context, agents *cloud.AgentPool) {
	tidy := a.tendNodes(ctx)
	abort := a.cfg.AKS.Abort && !a.leaving()
	switch {
	case a.goal == toRelease:
		if a.releaseNodes(ctx) && !a.busy(agents) {
			a.put(ctx, released, func(want *cloud.AgentPool) { want.Template.Tags = withoutOurs(want.Template.Tags) })
		}
	case abort && !agents.Provisioning.Settled() && agents.Provisioning != "Canceling":
		a.act(ctx, cloud.AgentPoolAction{Verb: cloud.AbortOperation}, Action{VerbUpdate, a.cfg.Name, "aks.abort is set"})
	case a.busy(agents):
	case a.goal == toDelete:
		a.deletePool(ctx, agents)
	case a.applied(agents) && a.arrived(agents):
		a.Done, a.memo.NodeImage, a.memo.Operation, a.memo.Backoff = tidy, "", nil, backoff{}
	case abort:
		a.block(ReasonAborted, "aks.abort is set and the agent pool is %s; unset it to go on", agents.Provisioning)
	case agents.Stopped:
		a.block(ReasonRefused, "the agent pool is stopped; start it to go on")
	case agents.Provisioning != cloud.Succeeded && !a.mayRetry(ctx, agents):
	case !a.applied(agents) || agents.Provisioning != cloud.Succeeded && a.count(isNamed) == 0 && a.countHolds(agents):
		a.update(ctx, agents)
	default:
		a.scale(ctx, agents)
	}
}

func isNamed(m *member) bool { return m.Named }

func (a agentPool) countHolds(agents *cloud.AgentPool) bool {
	return !a.ownsCount() || agents.Count != nil && *agents.Count == a.budget.Replicas
}

// busy reports, and says, that AKS is working on the pool.
func (a agentPool) busy(agents *cloud.AgentPool) bool {
	if agents.Provisioning.Settled() {
		return false
	}
	a.wait(ReasonBusy, "the agent pool is %s", agents.Provisioning)
	a.moving = true
	return true
}

// mayRetry learns why the last operation failed, and reports whether its back-off is over.
// A PUT resumes whatever was under way.
func (a agentPool) mayRetry(ctx context.Context, agents *cloud.AgentPool) bool {
	if op := a.memo.Operation; op != nil && a.goal != toPlan {
		failure := &cloud.Error{Kind: cloud.UnknownOutcome, Resource: a.id(), Message: "the agent pool is " + string(agents.Provisioning)}
		if progress, err := a.backend.Poll(ctx, op.Handle); err == nil && progress.Failure != nil {
			failure = progress.Failure
		}
		a.memo.Operation = nil
		a.telemetry.failed(ctx, a.cfg.ref, updating, failure)
		a.backOff(failure, 0)
	}
	b := a.memo.Backoff
	if b.Failures == 0 || b.Revision != a.target.Revision {
		return true
	}
	a.trouble(b.Reason, "%s", b.Message)
	if a.dueAt(b.until()) {
		return true
	}
	a.addWait(Wait{Reason: b.Reason, Message: fmt.Sprintf("%s; next try at %s", b.Message, clock(b.until())), Overdue: b.Failures > 1})
	return false
}

func (a agentPool) stampedTags(have cloud.Tags) cloud.Tags {
	tags, _ := revision.ApplyTags(have, a.target.Template.Tags)
	return tags.With(a.cfg.ref.Tags()).With(a.target.SetTags())
}

func (a agentPool) createPool(ctx context.Context) {
	cluster, err := a.cluster(ctx)
	if err != nil {
		a.failed(ctx, reading, err)
		return
	}
	if cluster.Location != "" && !sameLocation(cluster.Location, a.cfg.Location) {
		a.reject(&cloud.FieldError{Field: "location", Cause: "the cluster is in " + cluster.Location})
		return
	}
	want := cloud.AgentPool{ID: a.id(), Count: &a.budget.Replicas, Zones: a.cfg.Zones, Template: a.target.Template, Settings: a.target.Settings}
	want.Template.SubnetID, want.Template.Tags = cmp.Or(want.Template.SubnetID, cluster.SubnetID), a.stampedTags(nil)
	a.send(ctx, Action{VerbCreate, a.cfg.Name, fmt.Sprintf("the cluster has no such agent pool; %d machines are wanted", a.budget.Replicas)},
		func() (cloud.Operation, error) { return a.agentPools.PutAgentPool(ctx, nil, want) })
}

func (a agentPool) adopt(ctx context.Context, agents *cloud.AgentPool) {
	if a.cfg.Existing == nil {
		a.block(ReasonNotOurs, "the agent pool %s exists and is not this pool's; adopt it or choose another name", a.cfg.Name)
		return
	}
	mismatches := slices.DeleteFunc(revision.Mismatches(shapeOfAgentPool(*agents), a.target.Shape), func(c revision.Change) bool {
		return c.Path == revision.PathVersion && compareVersions(c.To, agents.RunningVersion) == 0
	})
	objections := append(tagObjections(agents.ID, agents.Template.Tags, a.target.Template.Tags), mismatchObjections(mismatches)...)
	if live := a.count(always); a.ownsCount() && live > a.budget.Replicas {
		objections = append(objections, fmt.Sprintf("replicas is %d and %d machines exist; adopt them all, then scale down", a.budget.Replicas, live))
	}
	if len(objections) > 0 {
		a.block(ReasonNotOurs, "cannot adopt: %s", strings.Join(objections, "; "))
	} else if !a.busy(agents) {
		a.put(ctx, adopted, func(want *cloud.AgentPool) { a.applySpec(want, false) })
	}
}

// update applies the spec's settings. AKS takes a new count only in a write of its own.
func (a agentPool) update(ctx context.Context, agents *cloud.AgentPool) {
	seen := shapeOfAgentPool(*agents)
	mismatches := revision.Mismatches(seen, a.target.Shape)
	var fields []string
	var refusals []error
	upgrade, newImage := false, false
	for _, c := range revision.Changes(revision.Read(agents.Template.Tags), seen, a.target.Shape) {
		fields = append(fields, c.Path)
		i := slices.IndexFunc(mismatches, func(m revision.Change) bool { return m.Path == c.Path })
		switch order := compareVersions(c.To, agents.RunningVersion); {
		case c.Effect == revision.Successor && i >= 0:
			refusals = append(refusals, &cloud.FieldError{Field: c.Path, Cause: fmt.Sprintf(
				"AKS cannot change it from %q to %q; make a new pool, then delete this one", mismatches[i].From, mismatches[i].To)})
		case c.Path == revision.PathVersion && order < 0:
			refusals = append(refusals, &cloud.FieldError{Field: c.Path, Cause: fmt.Sprintf("AKS cannot go back from %s to %s", agents.RunningVersion, c.To)})
		case c.Path == revision.PathVersion:
			upgrade = order > 0
		case c.Path == revision.PathNodeImage:
			newImage = c.To != ""
		}
	}

	switch text := a.cfg.AKS.NodeImageUpgrade; {
	case len(refusals) > 0:
		for _, refusal := range refusals {
			a.block(ReasonInvalidSpec, "%v", refusal)
		}
		a.errs = append(a.errs, refusals...)
	case newImage && !upgrade && a.memo.NodeImage != clip(text):
		// The tag that records it is written once the upgrade has run.
		if a.act(ctx, cloud.AgentPoolAction{Verb: cloud.UpgradeNodeImage}, Action{VerbUpdate, a.cfg.Name, "the spec changed " + revision.PathNodeImage}) {
			a.memo.NodeImage = clip(text)
		}
	default:
		reason := "the spec changed " + cmp.Or(strings.Join(fields, ", "), "template.tags")
		if a.applied(agents) {
			reason = "the last operation ended " + string(agents.Provisioning)
		}
		a.put(ctx, reason, func(want *cloud.AgentPool) { a.applySpec(want, upgrade) })
	}
}

// applySpec lays the spec over a pool as it is, keeping what AKS added itself.
func (a agentPool) applySpec(want *cloud.AgentPool, upgrade bool) {
	have, settings := want.Settings, *a.target.Settings.DeepCopy()
	if !upgrade {
		settings.KubernetesVersion = ""
	}
	if settings.Labels == nil {
		settings.Labels = map[string]string{}
	}
	for key, value := range have.Labels {
		if strings.HasPrefix(key, revision.ReservedByAKS) {
			settings.Labels[key] = value
		}
	}
	for _, taint := range have.Taints {
		if strings.HasPrefix(taint, revision.ReservedByAKS) && !slices.Contains(settings.Taints, taint) {
			settings.Taints = append(settings.Taints, taint)
		}
	}
	t := a.target.Template
	want.Settings, want.Template.Tags = settings, a.stampedTags(want.Template.Tags)
	want.Template.Security, want.Template.ApplicationSecurityGroupIDs, want.Template.Overrides = t.Security, t.ApplicationSecurityGroupIDs, t.Overrides
}

// scale removes named machines, drained and within the budget, and then sets the count.
func (a agentPool) scale(ctx context.Context, agents *cloud.AgentPool) {
	plan, live := a.plan(a, nil), a.count(always)
	a.explain(plan, 0)
	count, reason := a.budget.Replicas, fmt.Sprintf("%d machines exist and %d are wanted", live, a.budget.Replicas)
	if a.count(isNamed) > 0 || len(plan.Release) > 0 {
		if victims := a.drain(ctx, plan); len(victims) > 0 {
			a.deleteMachines(ctx, victims)
			return
		}
		if len(plan.Create) == 0 {
			return
		}
		count, reason = live+len(plan.Create), plan.Create[0].Reason
	}

	switch settled := a.now.Sub(latest(a.mem.agentPoolWritten, a.mem.firstPass)) > 2*inventory.Lag; {
	case !a.ownsCount() || len(a.members) > live:
	case agents.Count == nil || *agents.Count != count || live != count && settled:
		a.put(ctx, reason, func(want *cloud.AgentPool) { want.Count = &count })
	case live != count:
		a.wait(ReasonJoining, "%d of the agent pool's %d machines are listed in %s", live, count, a.group)
	}
}

func (a agentPool) deleteMachines(ctx context.Context, victims []victim) {
	if a.held(deleting) {
		return
	}
	if victims = a.confirm(ctx, victims); len(victims) == 0 {
		return
	}
	action := cloud.AgentPoolAction{Verb: cloud.DeleteMachines}
	for _, v := range victims {
		action.Machines = append(action.Machines, strings.ToLower(cmp.Or(v.vm.ComputerName, v.Name)))
	}
	op, err := a.agentPools.ActOnAgentPool(ctx, a.id(), action)
	a.sent(op, err)
	a.deleted(ctx, victims, err)
}

// deletePool drains every node first, since AKS ignores disruption budgets when it deletes a pool.
func (a agentPool) deletePool(ctx context.Context, agents *cloud.AgentPool) {
	// AKS refuses this for a cluster's last System pool, before any of its nodes is drained.
	if agents.Settings.Mode == cloud.ModeSystem || agents.Settings.Autoscaling != nil {
		a.put(ctx, "the pool is about to be drained and deleted", func(want *cloud.AgentPool) {
			want.Settings.Mode, want.Settings.Autoscaling = cloud.ModeUser, nil
		})
		return
	}
	a.stage = rollout.Rolling
	plan := a.plan(a, nil)
	victims := a.drain(ctx, plan)
	a.explain(plan, 0)
	if len(victims) < a.count(always) || a.held(deleting) || !a.listed(ctx) {
		return
	}
	if len(a.step(ctx, slices.DeleteFunc(victims, func(v victim) bool { return a.forced(v.member) }))) == a.count(func(m *member) bool { return !a.forced(m) }) {
		a.act(ctx, cloud.AgentPoolAction{Verb: cloud.DeleteAgentPool}, Action{VerbDelete, a.cfg.Name, fmt.Sprintf("all %d of its nodes are drained", len(a.members))})
	}
}

// listed reports whether the members are, by a fresh and consistent read, all there are.
func (a agentPool) listed(ctx context.Context) bool {
	if a.goal == toPlan {
		return true
	}
	if err := a.relist(ctx, a); err != nil {
		a.failed(ctx, reading, err)
		return false
	}
	agents := a.mem.agentPool
	whole := len(a.mem.roster.All()) == len(a.members)
	for _, set := range a.mem.sets {
		whole = uniform(a).compare(set) && whole
	}
	// With no set to check against, the list is believed once it cannot lag any more.
	if len(a.mem.sets) == 0 && agents.Count != nil && *agents.Count > len(a.members) {
		whole = whole && a.now.Sub(latest(a.mem.agentPoolWritten, a.mem.firstPass)) > 2*inventory.Lag
	}
	if !whole {
		a.wait(ReasonInconsistentReads, "the agent pool's machines are not all listed yet")
		a.soon(busyInterval)
	}
	return whole
}

// put reads the pool afresh and writes it back, edited. AKS resets the backing set to the
// count in the request, so unless edit sets one, that is the count of machines that exist.
func (a agentPool) put(ctx context.Context, reason string, edit func(want *cloud.AgentPool)) {
	if a.held(updating) || !a.listed(ctx) {
		return
	}
	before := a.mem.agentPool
	if a.mem.agentPoolIn != a.mem.passes {
		if err := a.readAgentPool(ctx); err != nil {
			a.failed(ctx, reading, err)
			return
		}
	}
	current := a.mem.agentPool
	if current == nil || current.Provisioning != before.Provisioning || !maps.Equal(current.Template.Tags, before.Template.Tags) {
		a.soon(0)
		return
	}

	want := *current
	want.Settings.KubernetesVersion = ""
	if live := a.count(always); current.Settings.Autoscaling == nil && (current.Count == nil || live > *current.Count || !a.ownsCount() && len(a.mem.sets) > 0) &&
		current.Provisioning == cloud.Succeeded {
		want.Count = &live
	}
	edit(&want)
	a.send(ctx, Action{VerbUpdate, a.cfg.Name, reason}, func() (cloud.Operation, error) { return a.agentPools.PutAgentPool(ctx, current, want) })
}

func (a agentPool) act(ctx context.Context, action cloud.AgentPoolAction, record Action) bool {
	return a.send(ctx, record, func() (cloud.Operation, error) { return a.agentPools.ActOnAgentPool(ctx, a.id(), action) })
}

func (a agentPool) send(ctx context.Context, action Action, request func() (cloud.Operation, error)) bool {
	return a.write(ctx, updating, action, func() error {
		op, err := request()
		a.sent(op, err)
		// A pool has 20 writes and gains one a minute, so a busy cluster is not asked often.
		if e := cloud.AsError(err); e != nil && e.Kind == cloud.Conflict && e.Code != cloud.CodePreconditionFailed {
			slower := *e
			slower.RetryAfter = max(e.RetryAfter, 30*time.Second)
			return &slower
		}
		return err
	})
}

// sent has the next pass read the pool again, whatever came of a write.
func (a agentPool) sent(op cloud.Operation, err error) {
	a.mem.agentPoolAt, a.mem.agentPoolBusy = time.Time{}, true
	if err == nil || unsure(err) {
		a.mem.agentPoolWritten = a.now
	}
	if err == nil {
		a.memo.Operation = &operation{Handle: op, Target: a.cfg.Name, Started: a.now.UTC()}
	}
}
