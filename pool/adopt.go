package pool

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/internal/revision"
)

const (
	adopted = "the spec adopts it"
	// unknownModel is a stamp that no spec has, so that the pass after an adoption writes the model.
	unknownModel = "unknown"
	// maxAdopted bounds the VMs that one pass adopts. Each takes some eight requests.
	maxAdopted = maxBatch / 8
	// refillTime is how long a subscription's bucket of reads takes to fill.
	refillTime = 10 * time.Second
)

// takeOver adopts what the spec points at, and reports whether the pass may go on.
func (p *pass) takeOver(ctx context.Context) bool {
	p.memo.Unfound = p.memo.Unfound && len(p.mem.sets)+len(p.members) == 0
	switch {
	case p.cfg.Existing == nil:
		return true
	case p.leaving() && p.cfg.observeOnly():
		p.leaveUntouched(len(p.mem.sets)+len(p.members) > 0)
		return false
	case p.leaving():
		return true
	case len(p.members) == 0 && p.cfg.Kind == KindMachines && !(singles{p}).verify(ctx):
		return false
	case len(p.mem.sets)+len(p.members) == 0 && !p.noSetIsMissing(""):
		return false
	case len(p.mem.sets)+len(p.members) == 0 && !p.hasAdopted():
		p.blockAbsent(p.cfg.Existing.IDs[0])
		return false
	}

	sets := slices.DeleteFunc(slices.Clone(p.mem.sets), func(set *scaleSet) bool { return p.cfg.ref.Owns(set.Tags) })
	var vms []*member
	if p.cfg.Kind != KindUniform {
		vms = p.those(func(m *member) bool { return !p.cfg.ref.Owns(m.vm.Tags) })
	}
	if len(sets)+len(vms) == 0 || p.cfg.observeOnly() {
		return true
	}
	if missing := p.those(func(m *member) bool { return m.vm.Missing }); len(missing) > 0 {
		p.sayMissing(missing)
		return false
	}
	if !p.noSetIsMissing("") || p.refuseAdoption(p.objections(sets, vms)) {
		return false
	}
	for _, set := range sets {
		p.adoptSet(ctx, set)
	}
	p.adoptVMs(ctx, vms)
	p.wait(ReasonBusy, "adopting %d resources", len(sets)+len(vms))
	return false
}

// hasAdopted reports whether an earlier pass found what the spec points at. Adopted machines
// are replaced in time, and the pool may be scaled to nothing.
func (p *pass) hasAdopted() bool {
	switch prior := p.prior; {
	case !p.cfg.Existing.Adopt || p.memo.Unfound || prior.Counts == nil || prior.Condition(Stalled).Reason == ReasonNotOurs:
		return false
	case p.cfg.Kind != KindMachines:
		return prior.Resource != ""
	default:
		// A paused pass counts the machines without saying that none was found.
		return prior.Condition(Progressing).Reason != ReasonPaused
	}
}

func (p *pass) blockAbsent(id cloud.ID) {
	p.block(ReasonNotOurs, "%s does not exist; remove existing from the spec to make a new pool", id)
}

// leaveUntouched ends the Delete or Release of a pool that is only observed.
func (p *pass) leaveUntouched(owned bool) {
	if owned {
		p.block(ReasonRefused, "the spec only observes the pool, which is this owner's; set existing.adopt or remove existing to go on")
	}
	p.Done = !owned
}

// refuseAdoption reports, and says, that there are objections.
func (p *pass) refuseAdoption(objections []string) bool {
	if p.memo.Refused = len(objections) > 0; p.memo.Refused {
		p.block(ReasonNotOurs, "cannot adopt: %s", strings.Join(objections, "; "))
	}
	return len(objections) > 0
}

// adopt only tags an agent pool. Settings that change in place follow in a write of their own.
func (a agentPool) adopt(ctx context.Context, agents *cloud.AgentPool) {
	if a.cfg.Existing == nil {
		a.block(ReasonNotOurs, "the agent pool %s exists and is not this pool's; adopt it or choose another name", a.cfg.Name)
		return
	}
	if a.refuseAdoption(tagObjections(agents.ID, agents.Template.Tags, a.target.Template.Tags)) || a.busy(agents) || a.heldByAbort() {
		return
	}
	if a.refuseAdoption(a.agentPoolObjections(agents)) {
		return
	}
	stamp := a.target.Stamp
	if len(a.mismatches(agents)) > 0 || len(a.target.Template.Overrides) > 0 {
		stamp.Model = unknownModel
	}
	a.putSettings(ctx, adopted, func(want *cloud.AgentPool) {
		want.Template.Tags = a.stampedTags(withoutOurs(want.Template.Tags), stamp)
	})
}

// claimedTags are a resource's tags with the spec's and the pool's added.
func (p *pass) claimedTags(have cloud.Tags) cloud.Tags {
	tags, _ := revision.ApplyTags(withoutOurs(have), p.target.Template.Tags)
	return tags.With(p.cfg.ref.Tags())
}

// adoptSet only tags a set. Its instances count as current, whatever they show.
func (p *pass) adoptSet(ctx context.Context, set *scaleSet) {
	judged := set.ScaleSet
	if !p.refreshForTags(ctx, set) {
		return
	}
	if differs(judged, set.ScaleSet) || !provision.Unowned(set.Tags) {
		p.soon(0)
		return
	}
	tags := p.claimedTags(set.Tags)
	if p.cfg.Kind == KindUniform {
		tags = tags.With(p.adoptionStamp(set))
	}
	_, _ = p.updateSet(ctx, updating, set, cloud.ScaleSetChange{Tags: tags}, Action{VerbUpdate, set.ID.Name(), adopted})
}

// refreshForTags reads a set afresh, and reports whether its tags may be written now.
func (p *pass) refreshForTags(ctx context.Context, set *scaleSet) bool {
	if p.held(updating) || set.Orchestration == cloud.Uniform && !(uniform{p}).writable(ctx, set) {
		return false
	}
	read, err := p.readSet(ctx, set.ID)
	if err != nil {
		p.failed(ctx, reading, err)
	} else if read != set {
		uniform{p}.sayChanged(set)
	}
	return read == set
}

// adoptionStamp is the tags by which a Uniform set and its present instances are of the spec's revision.
func (p *pass) adoptionStamp(set *scaleSet) cloud.Tags {
	stamp, t := p.target.Stamp, p.target.Template
	// Azure hides these, so they are not known to be on the model.
	if t.CustomData != "" || t.UserData != "" || len(t.Overrides) > 0 {
		stamp.Model = unknownModel
	}
	watermark := time.Unix(0, 1)
	for _, m := range p.members {
		watermark = latest(watermark, m.vm.Created)
	}
	history := revision.History{{Revision: stamp.Revision, Adopted: true}}.Then(stamp.Revision, watermark)
	_, links := revision.KeepLinks(set.ScaleSet, t)
	return stamp.SetTags().With(links).With(cloud.Tags{revision.TagHistory: history.String()})
}

// adoptVMs tags each VM after its parts, so that a VM of ours never has parts that would leak.
func (p *pass) adoptVMs(ctx context.Context, vms []*member) {
	if len(vms) == 0 || p.held(updating) {
		return
	}
	vms = vms[:min(len(vms), maxAdopted)]
	if p.goal != toPlan {
		if err := p.adoptAvailabilitySets(ctx, vms); err != nil {
			p.batchFailed(ctx, err)
			return
		}
		// Those before the first failure go on, so that a large pool gets through when paced.
		errs := p.inParallel(len(vms), true, func(i int) error { return p.adoptParts(ctx, vms[i].vm.VM) })
		if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
			// Deferred, since it holds further writes back.
			defer p.batchFailed(ctx, firstError(errs))
			vms = vms[:i]
		}
	}
	p.tagVMs(ctx, vms, adopted, func(vm cloud.VM) (cloud.Tags, bool) {
		return p.claimedTags(vm.Tags).With(p.target.MachineTags()), provision.Unowned(vm.Tags)
	})
}

// batchFailed is for work that the next pass starts over. After a throttle it waits for a
// full bucket, or repeating the first reads would use up each refill.
func (p *pass) batchFailed(ctx context.Context, err error) {
	if errors.Is(err, cloud.Throttled) {
		err = retryAfter(err, refillTime)
	}
	p.failed(ctx, updating, err)
}

// retryAfter returns a backend's error with a delay of at least that long.
func retryAfter(err error, least time.Duration) error {
	slower := *cloud.AsError(err)
	slower.RetryAfter = max(slower.RetryAfter, least)
	return &slower
}

// ownParts are a VM's NICs and the disks that were made with it.
func ownParts(vm cloud.VM) []cloud.ID {
	ids := slices.Concat(vm.NICs, []cloud.ID{vm.OSDiskID}, diskIDs(vm))
	return slices.DeleteFunc(ids, func(id cloud.ID) bool { return id == "" })
}

// adoptParts takes a VM's own parts and the public IPs of its NICs.
func (p *pass) adoptParts(ctx context.Context, vm cloud.VM) error {
	for queue := ownParts(vm); len(queue) > 0; queue = queue[1:] {
		part, found, err := p.partInGroup(ctx, queue[0])
		if err != nil {
			return err
		}
		if !found && strings.EqualFold(queue[0].Group(), p.group) {
			return notFoundYet(queue[0], vm.Name)
		} else if !found {
			continue
		}
		queue = append(queue, part.PublicIPs...)
		if err := p.adoptPart(ctx, part, cloud.Tags{provision.TagMachine: vm.Name, provision.TagAdopted: part.ID.Name()}); err != nil {
			return err
		}
	}
	return nil
}

// notFoundYet is for a part that a read misses while its VM shows it. Passed over, it would keep the wrong tags.
func notFoundYet(part cloud.ID, vm string) error {
	return &cloud.Error{Kind: cloud.Conflict, Op: "get", Resource: part, Message: "it is not found, though " + vm + " has it"}
}

// adoptAvailabilitySets takes those that hold only the pool's machines. One that the spec
// names stays the caller's.
func (p *pass) adoptAvailabilitySets(ctx context.Context, vms []*member) error {
	seen := map[string]bool{"": true, p.target.Template.AvailabilitySetID.Key(): true}
	for _, m := range vms {
		id := m.vm.AvailabilitySetID
		if seen[id.Key()] {
			continue
		}
		seen[id.Key()] = true
		set, found, err := p.partInGroup(ctx, id)
		if err == nil && !found && strings.EqualFold(id.Group(), p.group) {
			err = notFoundYet(id, m.Name)
		}
		shared := slices.ContainsFunc(set.UsedBy, func(vm cloud.ID) bool { return p.mem.roster.Find(vm) == nil })
		if found && !shared {
			err = p.adoptPart(ctx, set, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// partInGroup finds no part outside the pool's group, where the sweep does not look.
func (p *pass) partInGroup(ctx context.Context, id cloud.ID) (part cloud.Part, found bool, err error) {
	if !strings.EqualFold(id.Group(), p.group) {
		return cloud.Part{}, false, nil
	}
	part, err = provision.ReadForTagging(ctx, p.parts, id)
	if errors.Is(err, cloud.NotFound) {
		return cloud.Part{}, false, nil
	}
	return part, err == nil, err
}

func (p *pass) adoptPart(ctx context.Context, part cloud.Part, marks cloud.Tags) error {
	if !provision.Unowned(part.Tags) {
		return nil
	}
	tags := withoutOurs(part.Tags).With(provision.OwnerTags(p.cfg.ref, p.now)).With(marks)
	if _, err := p.parts.TagPart(ctx, part, tags); err != nil {
		return err
	}
	p.telemetry.acted(ctx, p.cfg.ref, Action{VerbUpdate, part.ID.Name(), adopted})
	return nil
}

// withoutOurs returns tags as they would be had azpool never written to them.
func withoutOurs(tags cloud.Tags) cloud.Tags {
	return restoreAutoscaler(tags).Without(func(key string) bool { return strings.HasPrefix(strings.ToLower(key), cloud.TagPrefix) })
}

func hasOurs(tags cloud.Tags) bool { return !maps.Equal(withoutOurs(tags), tags) }
