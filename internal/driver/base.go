package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/names"
	"github.com/azpool/azpool/internal/observe"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/supply"
	"github.com/azpool/azpool/rollout"
)

// Base is what the drivers share: the names that a pool derives, writes to scale sets, and the last checks of a Delete.
type Base struct{ *observe.Observer }

// SetName is that of a Uniform set. It derives from the fields that Azure cannot update, so that a repeated
// create collides and a successor does not.
func (b Base) SetName(of *policy.Blueprint) string {
	ref := b.Config.Ref
	return strings.ToLower(names.Fit(ref.Pool, "", 44)) + "-" + names.Hash(6, ref.Owner, ref.Pool, of.Fixed)
}

// GivenSetID is that of the set which the spec names, or "".
func (b Base) GivenSetID() cloud.ID {
	if b.Config.GroupName == "" {
		return ""
	}
	return b.ID(cloud.TypeScaleSet, b.Config.GroupName)
}

// VMPrefix starts the name of each single VM, which ends in a number one above the highest. A create that
// a lagging list calls for again therefore collides with the first.
func (b Base) VMPrefix() string {
	ref := b.Config.Ref
	return strings.ToLower(names.Fit(ref.Pool, "", 40)) + "-" + names.Hash(6, ref.Owner, ref.Pool) + "-"
}

// VMNumbering is that of the IDs of single VMs.
func (b Base) VMNumbering() inventory.Numbering {
	return inventory.Numbering(cloud.NewID(b.Azure.Subscription(), b.Config.ResourceGroup, cloud.TypeVM, b.VMPrefix()))
}

// RoughBudget is the pool's budget as far as it can be told without a decision.
func (b Base) RoughBudget() rollout.Budget {
	if b.Config.Replicas != nil && !b.Config.ExternalScaling {
		return b.Config.Budget(*b.Config.Replicas)
	}
	return b.Config.Budget(len(b.Inv.All()))
}

// CreateSet makes a set, which the next pass reads.
func (b Base) CreateSet(ctx context.Context, set cloud.ScaleSet, reason string) policy.Outcome {
	inv := &b.Inv
	if inv.IsForeign(set.ID) {
		if ours, err := b.ReadSet(ctx, set.ID); !b.Succeeded(ctx, err) || ours != nil {
			return policy.Outcome{}
		} else if inv.IsForeign(set.ID) {
			b.blockOnForeignSet(set.ID)
			return policy.Outcome{}
		}
	}
	op, err := b.Azure.CreateScaleSet(ctx, set)
	if err == nil || request.IsUnanswered(err) {
		made := inv.AddSet(set, set.ID, b.Now)
		made.Provisioning, made.BusySince, made.FailuresKnown = cloud.Creating, b.Now, err == nil && inventory.CapacityOf(set) <= 0
		made.Followed = true
		if n := inventory.CapacityOf(set); n > 0 && err == nil {
			made.SurgeSize, made.Unlisted, made.ScaledAt = n, n, b.Now
		}
		inv.FoundSet(set.ID)
		b.Items.Forget(set.ID)
	} else if cloud.AsError(err).Code == cloud.CodePreconditionFailed {
		// It exists, whatever reads have said so far.
		inv.FoundSet(set.ID)
		inv.ExpectSet(set.ID)
		if ours, readErr := b.ReadSet(ctx, set.ID); ours == nil && readErr == nil && !inv.IsSetMissing(set.ID) {
			b.blockOnForeignSet(set.ID)
		}
	}
	action := policy.Action{Kind: policy.ActCreate, Target: set.ID.Name(), Reason: reason}
	return policy.Outcome{Operation: op, Accepted: b.AnsweredFor(ctx, request.Creates, policy.GroupOf(b.Blueprint), action, err)}
}

// UpdateSet writes to a set that this pass has read. A shortage of new machines is left to the policy.
func (b Base) UpdateSet(ctx context.Context, set *inventory.Set, change cloud.ScaleSetChange, action policy.Action) (o policy.Outcome) {
	class, item := request.Updates, policy.Item{}
	if t := &b.Blueprint.Template; action.Kind == policy.ActCreate {
		class, item = request.Creates, policy.MachinesOf(b.Blueprint, supply.Offering{Size: t.Size, Spot: t.Spot != nil})
	} else if change.Template != nil {
		item = policy.ModelOf(set.ID, b.Blueprint)
	}
	op, err := b.Azure.UpdateScaleSet(ctx, set.ScaleSet, change)
	if set.Running = inventory.NotOurs; err != nil || b.Config.Goal == policy.ToRelease {
		set.ReadIn = 0
	}
	switch {
	case err == nil:
		set.Tags, set.Provisioning, set.BusySince, set.SeenAt = change.Tags, cloud.Updating, b.Now, b.Now
		set.Written, o.Accepted, o.Operation = true, true, op
	case class == request.Creates && request.IsShortage(err):
		return policy.Outcome{Refusal: cloud.AsError(err)}
	// Of a settled set, the next ETag tells whether the write happened.
	case class == request.Creates && request.IsUnanswered(err) && (!set.Provisioning.Settled() || set.ETag == ""):
		set.FailuresKnown = false
	// The template is what Azure cannot supply, and the set's tags can still be written.
	case change.Template != nil && request.IsShortage(err):
		b.Refused(ctx, class, item, err)
		return o
	}
	b.AnsweredFor(ctx, class, item, action, err)
	return o
}

// TagSet carries out a TagGroup step.
func (b Base) TagSet(ctx context.Context, set *inventory.Set, step policy.Step) policy.Outcome {
	return b.UpdateSet(ctx, set, cloud.ScaleSetChange{Tags: step.Tags}, policy.Action{Kind: policy.ActUpdate, Target: set.ID.Name(), Reason: step.Reason})
}

// DeleteSet carries out a DeleteGroup step.
func (b Base) DeleteSet(ctx context.Context, set *inventory.Set, reason string) policy.Outcome {
	op, err := b.Azure.DeleteScaleSet(ctx, set.ID)
	if set.ReadIn = 0; err == nil {
		set.Provisioning, set.Deletion = cloud.Deleting, &op
	}
	return policy.Outcome{Accepted: b.Answered(ctx, request.Deletes, policy.Action{Kind: policy.ActDelete, Target: set.ID.Name(), Reason: reason}, err)}
}

// IsStillDrained asks once more about a target that had no Node, since one may register while earlier requests run.
func (b Base) IsStillDrained(ctx context.Context, t policy.Target) bool {
	nodes, drains := b.Nodes.(Nodes)
	if !drains || t.Node != nil || b.Inv.NoNodes {
		return true
	}
	progress, err := nodes.Drain(ctx, b.Config.Ref, t.VM)
	return err == nil && progress.Done
}

// RecordDelete takes in the reply to a request to delete machines.
func (b Base) RecordDelete(ctx context.Context, targets []policy.Target, err error) {
	switch {
	case err == nil:
		b.Holds[request.Deletes] = request.Hold{}
	case targets[0].ID.Is(cloud.TypeVM) && len(targets) == 1:
		b.FailedFor(ctx, request.Deletes, policy.OnMachine(policy.Delete, targets[0].Machine), err)
	default:
		b.Failed(ctx, request.Deletes, err)
	}
	for _, t := range targets {
		if err == nil || request.IsUnanswered(err) {
			b.Inv.Deleted(t.Machine, b.Now, err != nil)
		}
		if err == nil {
			b.Did(ctx, policy.Action{Kind: policy.ActDelete, Target: t.Name, Reason: t.Reason})
		}
	}
}

// ActOnEach sends one request for each target. power is the state that the VM then goes through.
func (b Base) ActOnEach(ctx context.Context, step policy.Step, kind policy.ActionKind, power cloud.PowerState, send func(cloud.ID) (cloud.Operation, error)) {
	errs := b.UntilError(len(step.Targets), func(i int) error {
		_, err := send(step.Targets[i].ID)
		return err
	})
	// Failures come last, so that a success does not lift their hold.
	for _, failures := range []bool{false, true} {
		for i, t := range step.Targets {
			err := errs[i]
			if errors.Is(err, request.ErrSkipped) || (err != nil) != failures {
				continue
			}
			if err == nil || request.IsUnanswered(err) {
				b.Inv.Acted(t.Machine, power, b.Now, err != nil)
			}
			b.AnsweredFor(ctx, request.Actions, policy.OnMachine(step.Verb, t.Machine), policy.Action{Kind: kind, Target: t.Name, Reason: t.Reason}, err)
		}
	}
}

func (b Base) blockOnForeignSet(id cloud.ID) {
	remedy := "adopt it or remove it"
	if b.Config.MayBeAbsent {
		remedy = "it is another pool's, or lacks one of existing.tags: " + policy.FirstFew(revision.Lacking(nil, b.Config.AdoptTags))
	}
	b.Block(policy.ReasonNotOurs, "the scale set %s exists and is not this pool's; %s", id.Name(), remedy)
}

// NoSetIsMissing says so if one is.
func (b Base) NoSetIsMissing() bool {
	if len(b.Inv.MissingSets) > 0 {
		b.WaitForGroup(b.Inv.MissingSets[0].Name())
	}
	return len(b.Inv.MissingSets) == 0
}

// LeavesUnadopted reports, and says, that Delete would leave something that the spec asks to adopt, unless
// the adoption was refused. also is such a resource that the spec does not name itself, if any.
func (b Base) LeavesUnadopted(also cloud.ID) bool {
	// Without IDs, its tags say whose a group is.
	mayStay := b.State.Refused
	if b.Config.MayBeAbsent {
		mayStay = !b.Inv.Adoptable
	}
	if b.Config.Goal != policy.ToDelete || b.Config.Existing == nil || mayStay {
		return false
	}
	if i := slices.IndexFunc(b.Config.Existing, b.Inv.IsForeign); i >= 0 {
		also = b.Config.Existing[i]
	}
	if also != "" {
		b.Block(policy.ReasonNotOurs, "%s still exists, and is not deleted because it has not been adopted; reconcile until it is, or remove existing to leave it", also.Name())
		b.Stale = b.DueOrRequeue(b.SetsAt.Add(policy.IdleInterval))
	}
	return also != ""
}

// HasNoSingleVMs looks in the spec's group for single VMs and, if the pool is leaving, their parts with the
// pool's tags, and with alsoSets for scale sets. It reports whether it could look and found none, and
// refuses the spec's kind if it found some.
func (b Base) HasNoSingleVMs(ctx context.Context, alsoSets bool) bool {
	found, err := b.findSingleVM(ctx)
	if err == nil && found == "" && b.Config.Leaving() {
		found, err = b.findPart(ctx)
	}
	if err == nil && found == "" && alsoSets {
		var sets []cloud.ScaleSet
		sets, err = b.Azure.ListScaleSets(ctx, b.Config.ResourceGroup)
		if i := slices.IndexFunc(sets, func(set cloud.ScaleSet) bool { return b.Config.Ref.Owns(set.Tags) }); i >= 0 {
			found = "the scale set " + sets[i].ID.Name()
		}
	}
	if found != "" {
		b.RejectKind(b.Blueprint, found)
		return false
	}
	// A role that may not see them is not that of a controller which made them.
	return errors.Is(err, cloud.Denied) || b.Succeeded(ctx, request.IgnoreMissingGroup(err))
}

// findSingleVM describes one that has the pool's tags by a direct read, if there is any.
func (b Base) findSingleVM(ctx context.Context) (string, error) {
	if b.Azure.Machines == nil {
		return "", nil
	}
	list, _, err := b.ListVMs(ctx, cloud.VMQuery{Group: b.Config.ResourceGroup}, b.Now.Add(-policy.IdleInterval))
	var ids []cloud.ID
	for _, vm := range list.ByPool[b.Config.Ref] {
		ids = append(ids, vm.ID)
	}
	if ids = ids[:min(len(ids), inventory.LookAhead)]; len(ids) == 0 && b.Config.Leaving() {
		ids = b.Inv.Unknown(b.VMNumbering(), 0, 1)
	}
	for i := 0; i < len(ids) && err == nil; i++ {
		var vm cloud.VM
		if vm, err = b.GetVM(ctx, ids[i]); errors.Is(err, cloud.NotFound) {
			err = nil
		} else if err == nil && b.Config.Ref.Owns(vm.Tags) {
			return "single VMs, such as " + vm.Name, nil
		}
	}
	return "", err
}

// findPart describes a part of a single VM that has the pool's tags by a direct read, if there is any.
func (b Base) findPart(ctx context.Context) (string, error) {
	for i := 0; i < len(observe.PartTypes) && b.Azure.Parts != nil; i++ {
		list, _, err := b.ListParts(ctx, b.Config.ResourceGroup, observe.PartTypes[i], b.Inv.Began)
		if err != nil {
			return "", err
		}
		ours := list.ByPool[b.Config.Ref]
		for _, listed := range ours[:min(len(ours), inventory.LookAhead)] {
			part, err := b.Azure.Parts.GetPart(ctx, listed.ID)
			if err != nil && !errors.Is(err, cloud.NotFound) {
				return "", err
			} else if b.Config.Ref.Owns(part.Tags) {
				return "parts of single VMs, such as " + part.ID.Name(), nil
			}
		}
	}
	return "", nil
}

// Lacks reports a step that the policy should not have given to this kind of pool.
func (b Base) Lacks(step policy.Step) {
	b.Errors = append(b.Errors, fmt.Errorf("this kind of pool cannot %s", step.Verb))
}
