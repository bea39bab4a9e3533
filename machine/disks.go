package machine

import (
	"context"

	"github.com/azpool/azpool/cloud"
)

// disksClaimed reports, from the status or a shared list, that the disks need no claim.
func (p *pass) disksClaimed(ctx context.Context) bool {
	p.status.DisksClaimed = p.status.DisksClaimed || p.lists.claims(ctx, p.spec.ResourceGroup).Inherited()
	return p.status.DisksClaimed
}

// claimEarly claims the disks of a VM that is still being made, since it may be gone
// by the time that the create ends. A failure is left to the next pass.
func (p *pass) claimEarly(ctx context.Context) {
	if p.disksClaimed(ctx) {
		return
	}
	if vm, err := p.getOwnVM(ctx, p.spec); err == nil {
		p.status.Progress.VMCreated = vm.Created
		_ = p.settleDisks(ctx, vm)
	}
}

// claimDisks settles a VM's disks once, so that they can be told after an eviction or
// someone else's delete.
func (p *pass) claimDisks(ctx context.Context, vm cloud.VM) error {
	if p.status.DisksClaimed {
		return nil
	}
	return p.settleDisks(ctx, vm)
}

// settleDisks tags the disks that are to go with a VM of ours, and disowns those that are to stay.
func (p *pass) settleDisks(ctx context.Context, vm cloud.VM) (err error) {
	p.status.DisksClaimed, err = p.lists.claims(ctx, p.spec.ResourceGroup).Settle(ctx, p.backend, p.spec.Pool, vm, p.spec.Template)
	return err
}
