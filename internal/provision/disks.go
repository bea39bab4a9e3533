package provision

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
)

// birthWindow is how soon after a VM's create Azure has made its disks.
const birthWindow = 20 * time.Second

var (
	derivedDiskName = regexp.MustCompile(`(?i)^(.+)-(?:os|data-[0-9]{1,2})$`)
	// generatedDiskName is what Azure calls the copy of an image's data disk.
	generatedDiskName = regexp.MustCompile(`(?i)^(.+)_(?:disk|lun_[0-9]+_)[0-9]+_[0-9a-f]{32}$`)
)

// Witness is what outlives a VM and shows when its disks were made. Any part may be zero.
type Witness struct {
	// NIC is the NIC of the VM that the disk is named after.
	NIC cloud.Part
	// VMCreated is when Azure made a VM of ours with that name.
	VMCreated time.Time
	// OwnedSince is a time since which such names have been ours, and nothing has been released.
	OwnedSince time.Time
}

// OwnsDisk is the one rule for whose a disk is. ours says whether tags are the caller's.
//
// Tags are copied with a disk, so a tagged one must also be named after its VM, and not
// serve another, or else name itself in [TagAdopted]. A name alone proves nothing: a
// released pool's disks keep theirs. So an untagged disk is ours only if a witness shows
// that it was made together with our VM of that name, or while that name was ours.
func OwnsDisk(disk cloud.Part, ours func(cloud.Tags) bool, witness Witness) bool {
	if machine, unclaimed := Unclaimed(disk); unclaimed {
		return witness.saw(disk, machine, ours)
	}
	if Unowned(disk.Tags) || !ours(disk.Tags) {
		return false
	}
	machine, named := MachineOfDisk(disk)
	return adopted(disk) || named && !servesAnother(disk, machine)
}

// saw reports whether a disk was made with our VM of that name, or while the name was ours.
func (w Witness) saw(disk cloud.Part, machine string, ours func(cloud.Tags) bool) bool {
	nic := w.NIC
	vouches := ours(nic.Tags) && strings.EqualFold(nic.Tags.Get(TagMachine), machine) && nic.Provisioning != cloud.Deleting
	whileOurs := !w.OwnedSince.IsZero() && disk.Created.After(w.OwnedSince.Add(-stampSlack))
	return whileOurs || madeAt(disk, w.VMCreated) || vouches && madeAt(disk, CreatedAt(time.Time{}, nic.Tags))
}

func servesAnother(disk cloud.Part, machine string) bool {
	return slices.ContainsFunc(disk.UsedBy, func(vm cloud.ID) bool { return !strings.EqualFold(vm.Name(), machine) })
}

// MachineOfDisk returns the VM that a disk is named after, by azpool or by Azure, or
// for which it was adopted or named. It returns false for any other disk, and for one whose tags
// were copied from another machine's.
func MachineOfDisk(disk cloud.Part) (string, bool) {
	tagged, hasTag := disk.Tags.Lookup(TagMachine)
	if hasTag && (adopted(disk) || strings.EqualFold(disk.Tags.Get(tagNamed), disk.ID.Name())) {
		return tagged, true
	}
	match := derivedDiskName.FindStringSubmatch(disk.ID.Name())
	// The VMs that a scale set makes have generated names too, and its tags.
	if match == nil && (hasTag || Unowned(disk.Tags)) {
		match = generatedDiskName.FindStringSubmatch(disk.ID.Name())
	}
	if match == nil {
		return "", false
	}
	return match[1], !hasTag || strings.EqualFold(tagged, match[1])
}

// Unclaimed reports whether a disk is named after a VM, which it returns, and neither
// its tags nor its use tell whose it is.
func Unclaimed(disk cloud.Part) (machine string, ok bool) {
	if !Unowned(disk.Tags) || IsKept(disk) {
		return "", false
	}
	machine, ok = MachineOfDisk(disk)
	return machine, ok && !servesAnother(disk, machine)
}

// RemoveDisk is [RemovePart] for a disk. For an unclaimed one it also reads the NIC
// that may be its witness, so call it before that NIC is deleted.
func RemoveDisk(ctx context.Context, backend cloud.Parts, id cloud.ID, ours func(disk, nic cloud.Part) bool) (Outcome, error) {
	return Request{}.removeDisk(ctx, backend, id, ours)
}

func (r Request) removeDisk(ctx context.Context, backend cloud.Parts, id cloud.ID, ours func(disk, nic cloud.Part) bool) (Outcome, error) {
	disk, err := r.read(ctx, backend, id)
	if err != nil {
		return outcomeOfRead(err)
	}
	var nic cloud.Part
	machine, unclaimed := Unclaimed(disk)
	if r.answersFor(id) {
		machine, unclaimed = r.Name, Unowned(disk.Tags) && !IsKept(disk)
	}
	if unclaimed && !ours(disk, nic) {
		nic, err = backend.GetPart(ctx, cloud.NewID(id.Subscription(), id.Group(), cloud.TypeNIC, cmp.Or(r.Given.NIC, NICName(machine))))
		if err != nil && !errors.Is(err, cloud.NotFound) {
			return "", err
		}
	}
	return removeRead(ctx, backend, id, disk, ours(disk, nic))
}

// ClaimDisk tags an unclaimed disk that is in no VM, if a witness shows it to be the pool's by a direct
// read too. It returns the disk as it then is.
func ClaimDisk(ctx context.Context, backend cloud.Parts, pool cloud.PoolRef, disk cloud.Part, witness Witness) (_ cloud.Part, err error) {
	if !OwnsDisk(disk, pool.Owns, witness) {
		return disk, nil
	}
	if disk, err = ReadForTagging(ctx, backend, disk.ID); err != nil {
		return disk, err
	}
	if machine, unclaimed := Unclaimed(disk); unclaimed && len(disk.UsedBy) == 0 && OwnsDisk(disk, pool.Owns, witness) {
		tags := disk.Tags.With(pool.Tags()).With(cloud.Tags{TagMachine: machine})
		if _, err = backend.TagPart(ctx, disk, tags); err == nil {
			disk.Tags = tags
		}
	}
	return disk, err
}

// madeAt allows for times that were cut to the second.
func madeAt(disk cloud.Part, create time.Time) bool {
	delay := disk.Created.Sub(create)
	return !create.IsZero() && !disk.Created.IsZero() && delay > -stampSlack && delay <= birthWindow
}

func adopted(disk cloud.Part) bool {
	return strings.EqualFold(disk.Tags.Get(TagAdopted), disk.ID.Name())
}
