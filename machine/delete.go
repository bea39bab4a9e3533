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
	if err := p.claimDisks(ctx, vm); err != nil {
		return err
	}
	op, err := p.backend.DeleteVM(ctx, p.own.VM)
	if err == nil {
		p.status.State, p.status.Progress.Operation, p.status.Progress.Deleting = StateDeleting, op, true
	}
	return err
}

// claimDisks tags the VM's own disks if they did not inherit its tags. They can
// outlive it, and after a crash only a tag would show that they are ours.
func (p *pass) claimDisks(ctx context.Context, vm cloud.VM) error {
	made := []cloud.ID{vm.OSDiskID}
	for _, disk := range vm.DataDisks {
		if disk.MadeWithVM {
			made = append(made, disk.ID)
		}
	}
	ids, err := p.maybeUntagged(ctx, vm, made)
	request := p.request()
	for i := 0; i < len(ids) && !worthRepeating(err); i++ {
		var disk cloud.Part
		disk, err = p.backend.GetPart(ctx, ids[i])
		if err == nil && provision.Unowned(disk.Tags) && p.derives(disk) && (slices.ContainsFunc(made, disk.ID.Equal) || p.owns(request, disk)) {
			tags := disk.Tags.With(p.spec.Pool.Tags()).With(cloud.Tags{provision.TagMachine: p.spec.Name})
			_, err = p.backend.TagPart(ctx, disk, tags)
		}
	}
	if worthRepeating(err) {
		return err
	}
	return nil // A disk that refuses the tag must not keep its VM from being deleted.
}

func worthRepeating(err error) bool {
	return errors.Is(err, cloud.Throttled) || errors.Is(err, cloud.UnknownOutcome)
}

// maybeUntagged leaves out the disks that a shared list shows as tagged. A VM that
// did not provision may have disks that it does not name.
func (p *pass) maybeUntagged(ctx context.Context, vm cloud.VM, made []cloud.ID) ([]cloud.ID, error) {
	ids := slices.Clone(made)
	if vm.Provisioning != cloud.Succeeded {
		for _, id := range p.own.Disks {
			if !slices.ContainsFunc(ids, id.Equal) {
				ids = append(ids, id)
			}
		}
	}
	listed, err := p.lists.since(ctx, vm.Created, p.spec.ResourceGroup, cloud.TypeDisk)
	return slices.DeleteFunc(ids, func(id cloud.ID) bool {
		return id == "" || slices.ContainsFunc(listed, func(disk cloud.Part) bool { return disk.ID.Equal(id) && !provision.Unowned(disk.Tags) })
	}), err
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
	delay := provision.ReservedDelay
	note := func(id cloud.ID, outcome provision.Outcome, err error) {
		if err != nil {
			errs = append(errs, err)
		} else if outcome != provision.Gone && outcome != provision.Foreign {
			waits = append(waits, id.Name()+" is "+string(outcome))
			delay = min(delay, outcome.Delay())
		}
	}
	for _, id := range ids {
		outcome, err := provision.RemovePart(ctx, p.backend, id, func(part cloud.Part) bool { return p.owns(request, part) })
		if errors.Is(err, cloud.Throttled) {
			return p.fail(err)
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
	return Result{Done: true}, nil
}

// owns leaves out a part of ours that someone has put to another use.
func (p *pass) owns(request provision.Request, part cloud.Part) bool {
	elsewhere := func(user cloud.ID) bool { return !user.Equal(p.own.VM) && !user.Parent().Equal(p.own.NIC) }
	return request.Owns(part) && !slices.ContainsFunc(part.UsedBy, elsewhere)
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
		parts, err := p.lists.since(ctx, p.status.Progress.Since, p.spec.ResourceGroup, kind)
		if err != nil && !errors.Is(err, cloud.NotFound) {
			return nil, err
		}
		for _, part := range parts {
			if p.derives(part) && !slices.ContainsFunc(ids, part.ID.Equal) {
				ids = append(ids, part.ID)
			}
		}
	}
	return ids, nil
}

func (p *pass) derives(part cloud.Part) bool {
	machine, ok := provision.MachineOfDisk(part)
	return part.ID.Equal(p.own.NIC) || part.ID.Equal(p.own.PublicIP) || ok && strings.EqualFold(machine, p.spec.Name)
}
