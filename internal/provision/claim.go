package provision

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/azpool/azpool/cloud"
)

// Claims brings the tags of disks into line with what their VM shows, since only tags
// outlast it. It remembers what it has read and written, and is safe for concurrent use.
type Claims struct {
	mu    sync.Mutex
	disks map[string]cloud.Part
	// blank counts the replies without tags that a failed read broke off, by disk.
	blank sync.Map
	// inherit says that a disk was seen with the tags of its VM, so the rest have theirs.
	inherit bool
}

// NewClaims starts from a list of a group's disks, of any age.
func NewClaims(listed []cloud.Part) *Claims {
	c := &Claims{disks: make(map[string]cloud.Part, len(listed))}
	for _, disk := range listed {
		c.note(disk)
	}
	return c
}

// Inherited reports whether disks are known to get the tags of their VM.
func (c *Claims) Inherited() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.inherit
}

// Settled reports whether [Claims.Settle] would send no request.
func (c *Claims) Settled(vm cloud.VM, t cloud.Template) bool {
	return !slices.ContainsFunc(Request{Template: t}.disksOf(vm), func(d vmDisk) bool { return c.due(vm, d, OwnerOf(vm.Tags)) })
}

// Settle tags the untagged disks that were made with a VM of the pool's, and disowns
// those that someone chose to keep. complete is false if Azure may yet make or free one.
// After an error the VM must not be deleted. A disk that refuses to be claimed is none.
func (c *Claims) Settle(ctx context.Context, backend cloud.Parts, pool cloud.PoolRef, vm cloud.VM, t cloud.Template) (complete bool, err error) {
	return c.SettleFor(ctx, backend, Request{Pool: pool, Template: t}, vm)
}

// SettleFor is [Claims.Settle] for a machine whose caller may have named its disks, or made the VM.
func (c *Claims) SettleFor(ctx context.Context, backend cloud.Parts, r Request, vm cloud.VM) (complete bool, err error) {
	owner := OwnerOf(vm.Tags)
	if r.Marks.On(vm.Tags) {
		owner = r.Pool
	}
	complete = vm.Provisioning.Settled() || !slices.ContainsFunc(vm.DataDisks, func(disk cloud.AttachedDisk) bool { return disk.ID == "" })
	for _, d := range r.disksOf(vm) {
		if !c.due(vm, d, owner) {
			continue
		}
		switch err := c.settle(ctx, backend, r.Pool, vm, d); {
		case err == nil:
		case errors.Is(err, cloud.NotFound) && (d.presumed || vm.Provisioning != cloud.Succeeded):
			complete = complete && vm.Provisioning.Settled()
		case errors.Is(err, cloud.NotFound) && d.keep:
			return false, Pending(d.id, "its VM has it and a read does not find it", ReservedDelay)
		case errors.Is(err, cloud.NotFound):
			complete = false
		case d.keep || errors.Is(err, cloud.Throttled) || errors.Is(err, cloud.UnknownOutcome) || ctx.Err() != nil:
			return false, err
		case errors.Is(err, cloud.Conflict):
			complete = complete && vm.Provisioning.Settled()
		}
	}
	return complete, nil
}

func (c *Claims) settle(ctx context.Context, backend cloud.Parts, pool cloud.PoolRef, vm cloud.VM, d vmDisk) error {
	stored, _ := c.blank.Load(d.id.Key())
	blank, _ := stored.(int)
	disk, blank, err := resumeReadForTagging(ctx, backend, d.id, blank)
	if c.blank.Store(d.id.Key(), blank); err != nil {
		return err
	}
	if known, seen := c.known(vm, d); seen && len(disk.Tags) == 0 { // A reply may leave them out.
		disk.Tags = known.Tags
	}
	if tags, change := d.retag(disk, pool, vm); change {
		if _, err := backend.TagPart(ctx, disk, tags); err != nil {
			return err
		}
		disk.Tags = tags
	}
	c.note(disk)
	return nil
}

func (c *Claims) note(disk cloud.Part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disks[disk.ID.Key()] = disk
	// A claim writes no creation tag, and an adoption names the disk.
	if !c.inherit && len(disk.UsedBy) > 0 && disk.Tags.Get(TagCreated) != "" && !adopted(disk) {
		c.inherit = strings.EqualFold(disk.Tags.Get(TagMachine), disk.UsedBy[0].Name())
	}
}

// known returns what was seen of a disk, unless that may be of an earlier VM of the same name.
func (c *Claims) known(vm cloud.VM, d vmDisk) (cloud.Part, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	disk, seen := c.disks[d.id.Key()]
	return disk, seen && !vm.Created.IsZero() && !disk.Created.Before(vm.Created.Add(-stampSlack))
}

// due reports whether a disk has to be read.
func (c *Claims) due(vm cloud.VM, d vmDisk, owner cloud.PoolRef) bool {
	disk, seen := c.known(vm, d)
	if !seen {
		return !c.Inherited() || d.keep || !d.derived || d.given
	}
	_, change := d.retag(disk, owner, vm)
	return change
}

// vmDisk is a disk that was made with a VM.
type vmDisk struct {
	id cloud.ID
	// derived says that azpool chose the name, and presumed that the VM does not show it.
	derived, presumed bool
	// given says that only the request tells whose it is.
	given bool
	// keep says that it was made to be kept, or that someone gave it the delete option Detach.
	// byDefault says that its option is Azure's choice, and so tells nothing.
	keep, byDefault bool
}

// disksOf adds the template's disks to those that a VM shows, unless it shows them all.
func (r Request) disksOf(vm cloud.VM) (disks []vmDisk) {
	name := vm.ID.Name()
	if r.Name, r.Group = name, vm.ID.Group(); r.IsOSDisk(vm.OSDiskID) {
		disks = append(disks, vmDisk{id: vm.OSDiskID, derived: true, given: r.answersFor(vm.OSDiskID)})
	}
	for _, disk := range vm.DataDisks {
		if disk.MadeWithVM && disk.ID != "" {
			// azpool asks for Delete, and only an image's disks get Azure's default.
			byDefault := disk.FromImage && generatedDiskName.MatchString(disk.ID.Name()) && !r.MeantToStay(disk)
			toKeep := r.namedToKeep(disk.ID)
			if r.NeverRan && toKeep {
				disks = append(disks, vmDisk{id: disk.ID, given: true})
				continue
			}
			disks = append(disks, vmDisk{
				id: disk.ID, derived: strings.EqualFold(disk.ID.Name(), cloud.DataDiskName(name, disk.LUN)), keep: toKeep || !disk.DeletedWithVM && !byDefault,
				given: r.answersFor(disk.ID) || toKeep, byDefault: byDefault,
			})
		}
	}
	if vm.Provisioning == cloud.Succeeded && len(vm.NICs) > 0 {
		return disks
	}
	for _, id := range r.IDs(vm.ID.Subscription()).Disks {
		if r.keeps(id) && !r.NeverRan {
			continue
		}
		if !id.Equal(vm.OSDiskID) && !slices.ContainsFunc(vm.DataDisks, func(shown cloud.AttachedDisk) bool { return shown.ID.Equal(id) }) {
			disks = append(disks, vmDisk{id: id, derived: true, presumed: true, given: r.answersFor(id) || r.keeps(id)})
		}
	}
	return disks
}

// retag returns the tags that a disk should have, and whether they differ from its own.
func (d vmDisk) retag(disk cloud.Part, pool cloud.PoolRef, vm cloud.VM) (cloud.Tags, bool) {
	_, unclaimed := Unclaimed(disk)
	owned := OwnsDisk(disk, pool.Owns, Witness{})
	mayBeOurs := Unowned(disk.Tags) || pool.Owns(disk.Tags)
	if d.keep {
		// An adopted VM's disks go with it whatever their option, as the spec agreed.
		return KeptTags(disk, vm.ID.Name()), (owned || unclaimed || d.given && mayBeOurs && !IsKept(disk)) && !adopted(disk)
	}

	tags := othersTags(disk).With(pool.Tags()).With(cloud.Tags{TagMachine: vm.ID.Name()})
	born := madeAt(disk, vm.Created)
	switch machine, named := MachineOfDisk(cloud.Part{ID: disk.ID}); {
	case owned || !mayBeOurs || d.byDefault && IsKept(disk):
		return nil, false
	case d.given:
		return tags.With(cloud.Tags{tagNamed: disk.ID.Name()}), !d.presumed || born || slices.ContainsFunc(disk.UsedBy, vm.ID.Equal)
	case d.presumed:
		return tags, unclaimed && (born || len(disk.UsedBy) > 0)
	case named && strings.EqualFold(machine, vm.ID.Name()):
		return tags, true
	}
	// A name that does not lead to the VM may be that of a disk that someone added later.
	return tags.With(cloud.Tags{TagAdopted: disk.ID.Name()}), born
}
