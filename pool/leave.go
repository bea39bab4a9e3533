package pool

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/azpool/azpool/cloud"
)

// nothingIsLeft ends a Delete or Release that has dealt with all that it knows of. It reports whether
// nothing of the pool can be anywhere that lagging lists, a false 404 or a wrong kind would hide.
func (p *pass) nothingIsLeft(ctx context.Context) bool {
	if !p.noSetIsMissing("") {
		return false
	}
	vouched := p.mem.sawSet && p.cfg.Kind == KindUniform || p.cfg.Kind != KindUniform && singles{p}.listsVouch()
	if p.cfg.Kind == KindUniform && !vouched && p.mem.rereading && p.hasAnotherKind(ctx) {
		return false
	}
	if i := slices.IndexFunc(p.mem.listedSets, uniform{p}.isPredecessorInList); i >= 0 && p.cfg.Kind == KindUniform {
		delete(p.mem.absences, keyPool)
		p.wait(ReasonInconsistentReads, "the list of scale sets still shows %s, and so may lack a newer one", p.mem.listedSets[i].ID.Name())
		p.mem.stale = p.dueAt(p.mem.setsAt.Add(busyInterval))
		return false
	}
	return !p.leavesUnadopted() && p.staysAbsent(vouched)
}

// hasAnotherKind looks in the spec's group for single VMs and sets with the pool's tags, since a spec
// that leaves out its kind describes a Uniform pool. It reports whether it found one, or could not look.
func (p *pass) hasAnotherKind(ctx context.Context) bool {
	found, err := p.findSingleVM(ctx)
	if err == nil && found == "" && p.leaving() {
		found, err = p.findPart(ctx)
	}
	if err == nil && found == "" && p.cfg.Kind == KindAKS {
		var sets []cloud.ScaleSet
		sets, err = p.backend.ListScaleSets(ctx, p.cfg.ResourceGroup)
		if i := slices.IndexFunc(sets, func(set cloud.ScaleSet) bool { return p.cfg.ref.Owns(set.Tags) }); i >= 0 {
			found = "the scale set " + sets[i].ID.Name()
		}
	}
	// A role that may not see them is not that of a controller which made them.
	if err = ignoreMissingGroup(err); err != nil && !errors.Is(err, cloud.Denied) {
		p.failed(ctx, reading, err)
		return true
	}
	if found != "" {
		p.rejectKind(found)
	}
	return found != ""
}

func (p *pass) rejectKind(found string) {
	// The Status must not bind the pool to a kind that it never had.
	p.memo.Home = ""
	p.reject(&cloud.FieldError{Field: "kind", Cause: "it is " + string(p.cfg.Kind) + ", but the pool has " + found + ", and its kind cannot change"})
}

// findSingleVM describes one that has the pool's tags by a direct read, if there is any.
func (p *pass) findSingleVM(ctx context.Context) (string, error) {
	if p.machines == nil {
		return "", nil
	}
	list, _, err := p.listVMs(ctx, cloud.VMQuery{Group: p.cfg.ResourceGroup}, p.now.Add(-idleInterval))
	var ids []cloud.ID
	for _, vm := range list.byPool[p.cfg.ref] {
		ids = append(ids, vm.ID)
	}
	if ids = ids[:min(len(ids), lookAhead)]; len(ids) == 0 && p.leaving() {
		ids = p.unknown(singles{p}.numberingIn(p.cfg.ResourceGroup), 0, 1)
	}
	for i := 0; i < len(ids) && err == nil; i++ {
		var vm cloud.VM
		if vm, err = p.getVM(ctx, ids[i]); errors.Is(err, cloud.NotFound) {
			err = nil
		} else if err == nil && p.cfg.ref.Owns(vm.Tags) {
			return "single VMs, such as " + vm.Name, nil
		}
	}
	return "", err
}

// findPart describes a part of a single VM that has the pool's tags by a direct read, if there is any.
func (p *pass) findPart(ctx context.Context) (string, error) {
	for i := 0; i < len(partTypes) && p.parts != nil; i++ {
		list, _, err := p.listPartsIn(ctx, p.cfg.ResourceGroup, partTypes[i], p.mem.firstPass)
		if err != nil {
			return "", err
		}
		ours := list.byPool[p.cfg.ref]
		for _, listed := range ours[:min(len(ours), lookAhead)] {
			part, err := p.parts.GetPart(ctx, listed.ID)
			if err != nil && !errors.Is(err, cloud.NotFound) {
				return "", err
			} else if p.cfg.ref.Owns(part.Tags) {
				return "parts of single VMs, such as " + part.ID.Name(), nil
			}
		}
	}
	return "", nil
}

// leavesUnadopted reports, and says, that Delete would leave something that the spec asks to adopt,
// unless the adoption was refused.
func (p *pass) leavesUnadopted() bool {
	if p.goal != toDelete || p.cfg.Existing == nil || p.memo.Refused {
		return false
	}
	for _, id := range append(slices.Clip(p.cfg.Existing.IDs), p.mem.vms.unadopted) {
		if _, foreign := p.mem.foreign[id.Key()]; foreign || id != "" && id == p.mem.vms.unadopted {
			p.block(ReasonNotOurs, "%s still exists, and is not deleted because it has not been adopted; reconcile until it is, or remove existing to leave it", id.Name())
			p.mem.stale = p.dueAt(p.mem.setsAt.Add(idleInterval))
			return true
		}
	}
	return false
}

// sayWhatIsLeft names what a finished Delete came across under the pool's names and left alone.
func (p *pass) sayWhatIsLeft() {
	var left []string
	for _, key := range slices.Sorted(maps.Keys(p.mem.foreign)) {
		left = append(left, p.mem.foreign[key].Name())
	}
	if len(left) > 0 {
		p.wait(ReasonNotOurs, "left in place, since it does not have the pool's tags: %s", some(left))
	}
}
