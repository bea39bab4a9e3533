package aks

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/armpath"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
	"github.com/azpool/azpool/internal/revision"
)

// busyClusterDelay spares a pool's PUTs, of which it has 20 and gains one a minute.
const busyClusterDelay = 30 * time.Second

// Admit adds what AKS makes necessary: every PUT resets the machines to its count, so they must all be known. And
// a cluster may take one operation at a time, so a pass has one write.
func (p *pool) Admit(step policy.Step) (policy.Step, bool) {
	switch step.Verb {
	case policy.UpdateGroup, policy.RefreshImage:
		step.Needs = append([]policy.Need{{Fact: policy.Census}}, step.Needs...)
	case policy.Create:
		reason := policy.Several(len(step.Offerings), "more machine") + ": " + step.Reason
		step.Actions = []policy.Action{{Kind: policy.ActCreate, Target: step.Group.Name(), Reason: reason}}
	case policy.Delete, policy.DeleteGroup, policy.CreateGroup:
	default:
		return step, true
	}
	if p.growsInMove(step) && slices.ContainsFunc(p.held(), p.mayHideFailures) {
		return step, false
	}
	for _, s := range p.held() {
		step.Needs = append(slices.Clip(step.Needs), policy.Need{Fact: policy.GroupRead, Group: s.id})
	}
	return step, p.mem.wroteIn != p.Inv.Pass
}

// growsInMove reports whether a step makes machines that count toward the pool's own surge.
func (p *pool) growsInMove(step policy.Step) bool {
	if step.Count == nil {
		return false
	} else if step.Group == nil {
		return *step.Count > 0 && len(p.held()) > 0
	}
	return len(p.held()) > 1 && *step.Count > p.machinesIn(p.named(step.Group.Name())) || step.Verb == policy.Create
}

// mayHideFailures reports, and says, that AKS may still be deleting machines of a failed operation which no list
// has shown. No count includes them.
func (p *pool) mayHideFailures(s *slot) bool {
	if s.failedAt.IsZero() || s.arrivals > 0 && p.Inv.Arrivals() >= s.arrivals || p.DueOrRequeue(s.failedAt.Add(inventory.Patience)) {
		return false
	}
	p.Wait(policy.ReasonDeleting, "giving AKS %v to remove what the failed operation on %s may have left", inventory.Patience, s.id.Name())
	return true
}

func (p *pool) Do(ctx context.Context, cleared policy.Cleared) (o policy.Outcome) {
	step, class, s := cleared.Step(), request.Updates, p.free()
	if step.Group != nil {
		s = p.named(step.Group.Name())
	} else if step.Verb != policy.CreateGroup || s == nil {
		return o
	}
	action, item := policy.Action{Kind: policy.ActUpdate, Target: s.id.Name(), Reason: step.Reason}, policy.Item{}
	act := func(a cloud.AgentPoolAction) (cloud.Operation, error) {
		return p.Azure.AgentPools.ActOnAgentPool(ctx, s.id, a)
	}
	var err error
	switch step.Verb {
	case policy.CreateGroup:
		if class, action.Kind = request.Creates, policy.ActCreate; p.owns(p.other(s)) {
			item, p.mem.namesChangedAt = policy.GroupOf(p.Blueprint), p.Now
		}
		o.Operation, err = p.Azure.AgentPools.PutAgentPool(ctx, nil, p.created(s, step))
		s.left, s.readIn = false, p.Inv.Pass
	case policy.Create:
		class, action = request.Creates, step.Actions[0]
		o.Operation, err = p.Azure.AgentPools.PutAgentPool(ctx, s.agents, updated(s, step))
	case policy.UpdateGroup:
		if step.Template != nil {
			item = policy.ModelOf(s.id, p.Blueprint)
		}
		o.Operation, err = p.Azure.AgentPools.PutAgentPool(ctx, s.agents, updated(s, step))
	case policy.AbortGroup:
		o.Operation, err = act(cloud.AgentPoolAction{Verb: cloud.AbortOperation})
	case policy.RefreshImage:
		o.Operation, err = act(cloud.AgentPoolAction{Verb: cloud.UpgradeNodeImage})
	case policy.DeleteGroup:
		class, action.Kind = request.Deletes, policy.ActDelete
		o.Operation, err = act(cloud.AgentPoolAction{Verb: cloud.DeleteAgentPool, IgnoreDisruptionBudgets: step.Force})
	case policy.Delete:
		deletion := cloud.AgentPoolAction{Verb: cloud.DeleteMachines}
		for _, t := range step.Targets {
			deletion.Machines = append(deletion.Machines, strings.ToLower(cmp.Or(t.ComputerName, t.Name)))
		}
		o.Operation, err = act(deletion)
	default:
		p.Lacks(step)
		return o
	}
	// What Azure refused of an agent pool that is gone says nothing of its successor.
	if o.Accepted = err == nil; o.Accepted && step.Verb == policy.DeleteGroup {
		p.Holds[request.Updates] = request.Hold{}
	}
	p.noteWrite(s, step, err)

	// The cluster is running another operation.
	if errors.Is(err, cloud.Conflict) && cloud.AsError(err).Code != cloud.CodePreconditionFailed {
		err = request.RetryAfter(err, busyClusterDelay)
	}
	switch {
	case step.Verb == policy.Delete:
		p.RecordDelete(ctx, step.Targets, err)
	case step.Verb == policy.Create && request.IsShortage(err):
		// After a shortage, half as many may fit.
		o.Refusal, o.Refused, o.Fits = cloud.AsError(err), step.Offerings[0], len(step.Offerings)/2
	case item != policy.Item{}:
		p.AnsweredFor(ctx, class, item, action, err)
	default:
		p.Answered(ctx, class, action, err)
	}
	return o
}

// noteWrite has the next pass read the agent pool again, whatever came of the write.
func (p *pool) noteWrite(s *slot, step policy.Step, err error) {
	s.readAt, p.mem.changing, p.mem.wroteIn = time.Time{}, true, p.Inv.Pass
	if err == nil || request.IsUnanswered(err) {
		s.writtenAt, s.failedAt, s.arrivals = p.Now, time.Time{}, 0
		if step.Verb == policy.Create {
			s.arrivals = p.Inv.Arrivals() + len(step.Offerings)
		}
	}
	if step.Verb == policy.DeleteGroup || p.Config.Goal == policy.ToRelease {
		s.left = err == nil
	}
	if step.Verb != policy.Delete {
		s.uncounted = 0
	} else if count := s.agents.Count; err == nil && count != nil {
		s.uncounted, s.countBefore, s.countAfter = *count-s.leastMachines()+len(step.Targets), *count, *count-len(step.Targets)
	}
}

// created is a new agent pool. A successor takes over the type and the unmodeled settings of its predecessor.
func (p *pool) created(s *slot, step policy.Step) cloud.AgentPool {
	want := cloud.AgentPool{ID: s.id, Count: step.Count, Zones: p.Blueprint.Zones, Template: *step.Template, Settings: *step.Settings}
	want.Template.SubnetID, want.Template.Tags = cmp.Or(want.Template.SubnetID, p.cluster.SubnetID), step.Tags
	want.Settings.PodSubnetID = cmp.Or(want.Settings.PodSubnetID, p.cluster.PodSubnetID)
	kind := p.Blueprint.Type
	if old := p.other(s); p.owns(old) {
		kind, want.Raw, want.KeepsDeallocated = cmp.Or(kind, old.shape.Type), old.agents.Raw, old.agents.KeepsDeallocated
		want.Unset = revision.Unset(old.agents.Template.Tags, old.agents.Paths, want.Template.Overrides)
	}
	want.SingleVMs = kind == revision.TypeSingleVMs
	return want
}

// updated is the agent pool as it was read, with the step's changes. It names a version only if the step does,
// so that a write never undoes or repeats an automatic patch.
func updated(s *slot, step policy.Step) cloud.AgentPool {
	want := *s.agents
	want.Count, want.Template.Tags, want.Settings.KubernetesVersion = cmp.Or(step.Count, want.Count), step.Tags, ""
	if step.Settings != nil {
		want.Settings = *step.Settings
	}
	if t := step.Template; t != nil {
		want.Template.Security, want.Template.ApplicationSecurityGroupIDs, want.Template.Overrides = t.Security, t.ApplicationSecurityGroupIDs, t.Overrides
		want.Unset = revision.Unset(s.agents.Template.Tags, want.Paths, t.Overrides)
		// To the backend a zero means that the value stays.
		if want.Settings.Upgrade.SoakMinutes == 0 && s.agents.Settings.Upgrade.SoakMinutes != 0 {
			want.Unset = append(want.Unset, armpath.SoakTime)
		}
	}
	return want
}
