package pool

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/rollout"
)

const released = "the pool is released"

// release removes our marks from the Nodes, then our tags from parts, VMs and sets, in
// that order, since each is found by way of the next. It reports whether none is left.
func (p *pass) release(ctx context.Context) bool {
	if p.cfg.observeOnly() {
		p.leaveUntouched(len(p.mem.sets)+len(p.members) > 0)
		return p.Done
	}
	if !p.releaseNodes(ctx) {
		return false
	}
	if going := len(p.members) - p.count(always); going > 0 {
		p.wait(ReasonDeleting, "deleting %s", several(going, "machine"))
		return false
	}
	if p.cfg.Kind != KindUniform && !p.releaseVMs(ctx) {
		return false
	}

	for _, set := range p.mem.sets {
		if p.refreshForTags(ctx, set) {
			_, _ = p.updateSet(ctx, updating, set, cloud.ScaleSetChange{Tags: withoutOurs(set.Tags)}, Action{VerbUpdate, set.ID.Name(), released})
			set.readIn = 0
		}
	}
	if len(p.mem.sets) > 0 {
		return false
	} else if p.cfg.Kind != KindUniform {
		return singles{p}.isAllGone(ctx)
	}
	return p.nothingIsLeft(ctx)
}

// releaseVMs reports whether no VM and no part has our tags.
func (p *pass) releaseVMs(ctx context.Context) bool {
	if !(singles{p}).verify(ctx) {
		return false
	}
	// A disk that is yet to be made would inherit its VM's tags.
	if young := p.count(func(m *member) bool { return m.vm.Provisioning == cloud.Creating && !m.Ready }); young > 0 {
		p.wait(ReasonJoining, "waiting for %s to be made", several(young, "machine"))
		return false
	}
	if !p.releaseParts(ctx) {
		return false
	}
	vms := p.those(func(m *member) bool { return hasOurs(m.vm.Tags) })
	if len(vms) == 0 || p.held(updating) {
		return len(vms) == 0
	}
	// A part that the list lacked would keep our tags, and a later Delete would take it.
	vms = vms[:min(len(vms), maxAdopted)]
	var ids, shown []cloud.ID
	for _, m := range vms {
		used := ownParts(m.vm.VM)
		if strings.EqualFold(m.vm.AvailabilitySetID.Group(), p.group) {
			used = append(used, m.vm.AvailabilitySetID)
		}
		shown = append(shown, used...)
		derived := provision.PartIDs(p.backend.Subscription(), p.group, m.vm.ID.Name(), p.target.Template)
		for _, id := range slices.Concat(used, derived.Parts()) {
			if !p.mem.vms.untagged[id.Key()] && !slices.ContainsFunc(ids, id.Equal) && (p.target.Template.PublicIP || !id.Is(cloud.TypePublicIP)) {
				ids = append(ids, id)
			}
		}
	}
	if p.untagParts(ctx, ids, shown) {
		p.tagVMs(ctx, vms, released, func(vm cloud.VM) (cloud.Tags, bool) { return withoutOurs(vm.Tags), hasOurs(vm.Tags) })
	}
	return false
}

// releaseNodes reports whether no Node has our marks.
func (p *pass) releaseNodes(ctx context.Context) bool {
	if missing := p.those(func(m *member) bool { return m.vm.Missing }); len(missing) > 0 {
		p.sayMissing(missing)
		return false
	}
	var marked []victim
	for _, m := range p.those(func(m *member) bool {
		return m.node != nil && (m.Drain != rollout.NotDraining || m.node.Marks != cloud.Marks{})
	}) {
		marked = append(marked, victim{m, released})
	}
	if len(marked) > 0 {
		p.giveBack(ctx, marked)
		return false
	}
	return p.tendNodes(ctx)
}

// releaseParts reports whether it has been through every part that had our tags.
func (p *pass) releaseParts(ctx context.Context) bool {
	if p.mem.vms.partsReleased {
		return true
	}
	if p.held(updating) {
		return false
	}
	var ours []cloud.ID
	s := singles{p}
	if s.noteNumbers(); p.mem.vms.untagged == nil {
		p.mem.vms.untagged = map[string]bool{}
	}
	lists := s.sweptParts(true)
	for _, kind := range partTypes {
		// The first has the leftovers that a list may lack, and the second the parts of machines.
		leftovers, err := lists.ListParts(ctx, p.group, kind)
		var list partList
		if err == nil {
			list, _, err = s.listParts(ctx, kind, lists.notBefore)
		}
		if err != nil {
			p.batchFailed(ctx, err)
			return false
		}
		for _, part := range slices.Concat(leftovers, list.byPool[p.cfg.ref]) {
			if p.cfg.ref.Owns(part.Tags) && !p.mem.vms.checked(part.ID) && !p.mem.vms.untagged[part.ID.Key()] && !slices.ContainsFunc(ours, part.ID.Equal) {
				ours = append(ours, part.ID)
			}
		}
	}

	batch := ours[:min(len(ours), maxBatch)]
	if !p.untagParts(ctx, batch, nil) {
		return false
	}
	p.mem.vms.disputed = slices.ContainsFunc(lists.listed, func(key string) bool { return !p.mem.vms.untagged[key] })
	if p.mem.vms.partsReleased = len(batch) == len(ours) && !lists.unread; !p.mem.vms.partsReleased {
		p.wait(ReasonCleaningUp, "looking for more parts")
		p.soon(nodeInterval)
	}
	return p.mem.vms.partsReleased
}

// untagParts reads each part afresh, takes our tags off it, and reports whether nothing failed.
// Those that a VM shows must exist.
func (p *pass) untagParts(ctx context.Context, batch, shown []cloud.ID) bool {
	written, found := make([]bool, len(batch)), make([]bool, len(batch))
	errs := p.inParallel(len(batch), true, func(i int) error {
		part, err := provision.ReadForTagging(ctx, p.parts, batch[i])
		if found[i] = err == nil; found[i] && p.cfg.ref.Owns(part.Tags) {
			_, err = p.parts.TagPart(ctx, part, withoutOurs(part.Tags))
			written[i] = err == nil
		}
		switch {
		case !errors.Is(err, cloud.NotFound):
			return err
		case slices.ContainsFunc(shown, batch[i].Equal):
			return notFoundYet(batch[i], "its VM")
		}
		return nil
	})
	for i, id := range batch {
		if errs[i] == nil && p.mem.vms.checkedParts != nil {
			p.mem.vms.checkedParts[id.Key()] = nil
		}
		if found[i] && errs[i] == nil {
			p.mem.vms.untagged[id.Key()] = true
		}
		if written[i] {
			p.did(ctx, Action{VerbUpdate, id.Name(), released})
		}
	}
	if err := firstError(errs); err != nil {
		p.batchFailed(ctx, err)
		return false
	}
	return true
}
