package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
)

const vmIsBeingDeleted = "the VM is being deleted"

// Delete takes one step toward removing the VM, its disks, NIC and public IP, and
// the pool's availability set if that is ours and empty. It is done only when they
// are gone. What is not ours stays, a VM of the same name included.
//
// Of the spec, only Name, ResourceGroup and Pool need to be valid.
func (m *Manager) Delete(ctx context.Context, spec Spec, status Status) (Result, error) {
	p := m.begin(ActionDelete, spec, status)
	if err := spec.validateIdentity(); err != nil {
		return p.fail(err)
	}
	progress, running := p.poll(ctx)
	switch {
	case running:
		return p.wait(progress.RetryAfter, vmIsBeingDeleted)
	case progress.Failure != nil:
		return p.fail(progress.Failure)
	case progress.Done:
		p.status.forgetVM()
		return p.deleteParts(ctx, true)
	}

	vm, err := p.readVM(ctx)
	switch {
	case errors.Is(err, cloud.NotFound) || provision.IsNotOurs(err):
		return p.deleteParts(ctx, false)
	case err == nil && vm.Provisioning != cloud.Deleting:
		err = p.deleteVM(ctx, vm)
	}
	if err != nil {
		return p.fail(err)
	}
	return p.wait(pollDelay, vmIsBeingDeleted)
}

// deleteVM deletes a VM that this pass has read.
func (p *pass) deleteVM(ctx context.Context, vm cloud.VM) error {
	for _, disk := range vm.DataDisks {
		if disk.DeletedWithVM && !disk.MadeWithVM {
			return &cloud.Error{
				Kind: cloud.Conflict, Op: "delete", Resource: vm.ID, Code: "AttachedDiskWouldBeDeleted",
				Message: fmt.Sprintf("someone attached the disk %s with the delete option Delete; detach it or set the option to Detach", disk.ID.Name()),
			}
		}
	}
	if err := p.settleDisks(ctx, vm); err != nil {
		return err
	}
	op, err := p.backend.DeleteVM(ctx, p.own.VM)
	if err == nil {
		p.status.State, p.status.Progress.Operation, p.status.Progress.Deleting = StateDeleting, op, true
	}
	return err
}

// deleteParts removes what outlived the VM. cascaded says that Azure reported the
// VM's delete done, which should have taken the parts with it.
func (p *pass) deleteParts(ctx context.Context, cascaded bool) (Result, error) {
	ids, err := p.remainingParts(ctx, cascaded)
	if err != nil {
		return p.fail(err)
	}
	request := p.request()
	var waits []string
	var errs []error
	var left []cloud.ID
	delay := provision.ReservedDelay
	note := func(id cloud.ID, outcome provision.Outcome, err error) {
		if err != nil {
			errs = append(errs, err)
		} else if outcome != provision.Gone && outcome != provision.Foreign && outcome != provision.Untagged {
			waits = append(waits, id.Name()+" is "+string(outcome))
			delay = min(delay, outcome.Delay())
		}
	}
	for _, id := range ids {
		if id.Equal(p.own.NIC) && len(errs) > 0 { // It may be all that shows whose a disk is.
			break
		}
		outcome, err := request.Remove(ctx, p.backend, id)
		if errors.Is(err, cloud.Throttled) {
			return p.fail(err)
		}
		if outcome == provision.Foreign || outcome == provision.Untagged {
			left = append(left, id)
		}
		note(id, outcome, err)
	}
	if set := provision.AvailabilitySetID(p.backend.Subscription(), p.spec.ResourceGroup, p.spec.Pool); p.spec.usesPoolSet() || set.Equal(p.status.AvailabilitySetID) {
		if outcome, err := provision.RemoveAvailabilitySet(ctx, p.backend, p.spec.ResourceGroup, p.spec.Pool); outcome != provision.InUse {
			note(set, outcome, err)
		}
	}
	switch {
	case len(errs) > 0:
		return p.fail(merge(errs))
	case len(waits) > 0:
		return p.wait(delay, strings.Join(waits, "; "))
	}
	return Result{Done: true, Left: left}, nil
}

// remainingParts lists the parts that need a fresh read. After a cascade, absence
// from a list confirms that a part is gone. Otherwise the part may be too new to be
// listed, and the list only adds the disks that the spec no longer names.
func (p *pass) remainingParts(ctx context.Context, cascaded bool) ([]cloud.ID, error) {
	ids, kinds := p.own.Parts(), []cloud.ResourceType{cloud.TypeDisk}
	if cascaded {
		ids, kinds = nil, []cloud.ResourceType{cloud.TypeNIC, cloud.TypePublicIP, cloud.TypeDisk}
	}
	for _, kind := range kinds {
		list, err := p.lists.since(ctx, p.status.Progress.Since, p.spec.ResourceGroup, kind)
		if err != nil && !errors.Is(err, cloud.NotFound) {
			return nil, err
		}
		for _, part := range list.parts {
			if p.derives(part) && !slices.ContainsFunc(ids, part.ID.Equal) {
				ids = append(ids, part.ID)
			}
		}
	}
	slices.SortStableFunc(ids, func(a, b cloud.ID) int { return deletionRank(a) - deletionRank(b) })
	return ids, nil
}

func (p *pass) derives(part cloud.Part) bool {
	machine, ok := provision.MachineOfDisk(part)
	return part.ID.Equal(p.own.NIC) || part.ID.Equal(p.own.PublicIP) || ok && strings.EqualFold(machine, p.spec.Name)
}
