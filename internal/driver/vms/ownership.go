package vms

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/observe"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/internal/revision"
)

// A VM may be lost before its disks are claimed. Its name is then all that they bear, and a released pool's disks
// bear the same. But before Release untags a disk it untags every NIC, and takes the date off the pool's sets. So
// one of these that still has its date shows that no disk has been released since. Each NIC passes it on to the next.

func sinceTag(since time.Time) cloud.Tags {
	return cloud.Tags{revision.TagSince: since.UTC().Format(time.RFC3339)}
}

// dateOn is zero for a resource that has none.
func dateOn(id cloud.ID, tags cloud.Tags) time.Time {
	since, err := time.Parse(time.RFC3339, tags.Get(revision.TagSince))
	if err != nil && id.Is(cloud.TypeNIC) && tags.Get(provision.TagAdopted) == "" {
		return provision.CreatedAt(time.Time{}, tags)
	}
	return since
}

// noteWitness takes in the date in the tags of a direct read, and reports whether there is one.
func (p *pool) noteWitness(id cloud.ID, tags cloud.Tags) bool {
	since := dateOn(id, tags)
	if since.IsZero() || !p.Config.Ref.Owns(tags) {
		return false
	}
	if mem := &p.mem.disks; mem.ownedSince.IsZero() || since.Before(mem.ownedSince) {
		mem.ownedSince = since
	}
	return true
}

func (p *pool) askWitness(ctx context.Context, id cloud.ID) (bool, error) {
	part, err := p.Azure.Parts.GetPart(ctx, id)
	if errors.Is(err, cloud.NotFound) {
		return false, nil
	}
	return p.noteWitness(id, part.Tags), err
}

// dateOwnership asks the oldest machine's NIC, once, unless disks are known to inherit their VM's tags.
func (p *pool) dateOwnership(ctx context.Context) error {
	mem := &p.mem.disks
	for _, set := range p.Inv.Sets {
		p.noteWitness(set.ID, set.Tags)
	}
	var oldest *inventory.Machine
	for _, m := range p.Inv.All() {
		if !mem.witnessed && !m.Missing && !m.Deleting() && (oldest == nil || m.Born().Before(oldest.Born())) && m.Tags[provision.TagCreated] != "" {
			oldest = m
		}
	}
	if oldest == nil {
		return nil
	}
	list, err := p.disks(ctx)
	if mem.witnessed = err == nil && list.Claims.Inherited(); err == nil && !mem.witnessed {
		mem.witnessed, err = p.askWitness(ctx, p.ID(cloud.TypeNIC, provision.NICName(oldest.Name)))
	}
	return err
}

// ownershipTag is what machines that are made now must pass on, if anything.
func (p *pool) ownershipTag(ctx context.Context) cloud.Tags {
	mem := &p.mem.disks
	// A create need not wait for this: without the date, only a disk that is lost unclaimed stays behind.
	_ = p.dateOwnership(ctx)
	if first := p.Inv.Arrivals() == 0; first || mem.ownedSince.IsZero() {
		mem.ownedSince = cmp.Or(mem.ownedSince, p.Clocks().Azure)
		return nil
	}
	if list, err := p.disks(ctx); err == nil && list.Claims.Inherited() {
		return nil
	}
	return sinceTag(mem.ownedSince)
}

// claimOrphan tags a disk that is named after a VM which the pool no longer has, if it was made while the pool
// held those names. It returns the disk as it then is.
func (p *pool) claimOrphan(ctx context.Context, disk cloud.Part) (cloud.Part, error) {
	vm, unclaimed := provision.Unclaimed(disk)
	ours := slices.ContainsFunc(p.stems, func(s stem) bool {
		_, numbered := s.names.NumberOf(vm)
		return numbered && s.unique
	})
	othersHaveIt := p.Inv.IsForeign(p.ID(cloud.TypeVM, vm)) || slices.ContainsFunc(p.VMs.Unowned, func(other cloud.VM) bool { return strings.EqualFold(other.Name, vm) })
	if !unclaimed || !ours || othersHaveIt || len(disk.UsedBy) > 0 || p.Config.Goal == policy.ToRelease {
		return disk, nil
	}
	if err := p.seekWitness(ctx, disk.Created); err != nil {
		return disk, err
	}
	return provision.ClaimDisk(ctx, p.Azure.Parts, p.Config.Ref, disk, provision.Witness{OwnedSince: p.mem.disks.ownedSince})
}

// seekWitness looks for a date that is no later than made. A NIC may be older than its VM, or have none.
func (p *pool) seekWitness(ctx context.Context, made time.Time) error {
	vouches := func(since time.Time) bool { return !since.IsZero() && !since.After(made) }
	if err := p.dateOwnership(ctx); err != nil || vouches(p.mem.disks.ownedSince) {
		return err
	}
	var witnesses []cloud.ID
	if p.needsAvailabilitySet() {
		witnesses = p.availabilitySetIDs()
	}
	list, _, err := p.ListParts(ctx, p.Group, cloud.TypeNIC, p.Now.Add(-observe.BusyInterval))
	nics := list.ByPool[p.Config.Ref]
	if i := slices.IndexFunc(nics, func(nic cloud.Part) bool { return vouches(dateOn(nic.ID, nic.Tags)) }); i >= 0 {
		witnesses = append(witnesses, nics[i].ID)
	}
	for _, id := range witnesses {
		if err != nil || vouches(p.mem.disks.ownedSince) || slices.Contains(p.askedWitnesses, id) {
			continue
		}
		if _, err = p.askWitness(ctx, id); err == nil {
			p.askedWitnesses = append(p.askedWitnesses, id)
		}
	}
	return err
}

// askedOrphan is noted with the list of disks for one that has been claimed or found not to be the pool's.
type askedOrphan string

// claimListedOrphans comes before a delete, which may take the last NIC that vouches for them.
func (p *pool) claimListedOrphans(ctx context.Context, list observe.PartList) error {
	for _, listed := range p.untaggedDisks(list.Untagged) {
		vm, _ := provision.MachineOfDisk(listed)
		key := askedOrphan(listed.ID.Key())
		if _, asked := list.Notes.Load(key); asked || p.Inv.Find(p.ID(cloud.TypeVM, vm)) != nil {
			continue
		}
		// The list may be from before the VM went. The claim rests on a direct read.
		listed.UsedBy = nil
		if _, err := p.claimOrphan(ctx, listed); err != nil && !errors.Is(err, cloud.NotFound) {
			return err
		}
		list.Notes.Store(key, true)
	}
	return nil
}

// releaseWitnesses untags the parts that vouch for disks, and reports whether none is left.
func (p *pool) releaseWitnesses(ctx context.Context) bool {
	var ids, shown []cloud.ID
	add := func(id cloud.ID, exists bool) {
		if _, read := p.mem.sweeps.untagged[id.Key()]; !read && (exists || !p.mem.round.has(id)) && !slices.ContainsFunc(ids, id.Equal) {
			if ids = append(ids, id); exists {
				shown = append(shown, id)
			}
		}
	}
	for _, set := range p.availabilitySetIDs() {
		add(set, p.hasMachineIn(set))
	}
	for _, m := range p.Inv.All() {
		if m.Tags.Get(provision.TagCreated) != "" && len(ids) <= policy.MaxBatch {
			add(p.ID(cloud.TypeNIC, provision.NICName(m.Name)), true)
		}
	}
	done := p.untagParts(ctx, ids, shown) && len(ids) <= policy.MaxBatch
	if !done {
		p.Wait(policy.ReasonCleaningUp, "releasing the machines' NICs")
		p.RequeueWithin(policy.NodeInterval)
	}
	return done
}
