package pool

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/provision"
)

// claimDelay is how long a new VM gets to make its disks, and the pause between looks.
const claimDelay = 5 * time.Second

// incarnation tells a machine from a later one of its name.
type incarnation struct {
	key  string
	seen time.Time
}

// look is the last read of a machine for the sake of its disks.
type look struct {
	at       time.Time
	complete bool
	// kept is how many of its disks were then to outlive it.
	kept int
}

func keptDisks(m *inventory.Machine) (n int) {
	for _, disk := range m.DataDisks {
		if disk.MadeWithVM && !disk.DeletedWithVM {
			n++
		}
	}
	return n
}

func (l partList) lastLook(m *inventory.Machine) look {
	stored, _ := l.looks.Load(incarnation{m.Key, m.FirstSeen})
	last, _ := stored.(look)
	return last
}

// claimDisks tags the disks that did not inherit their VM's tags, while the VM still
// shows whose they are: it may be evicted or deleted at any time. It reports whether
// none is left.
func (s singles) claimDisks(ctx context.Context) (finished bool) {
	machines := s.mem.roster.All()
	if len(s.mem.vms.shortLived) == 0 && !slices.ContainsFunc(machines, func(m *inventory.Machine) bool { return !s.makingDisks(m) }) {
		return true
	}
	// A sweep that only waits for leftovers holds nothing up.
	if s.mem.holds[sweeping].wait.Reason != ReasonCleaningUp && s.held(sweeping) {
		return false
	}
	list, _, err := s.listParts(ctx, cloud.TypeDisk, time.Time{})
	if err == nil {
		err = s.claimForShortLived(ctx, list)
	}
	if err != nil {
		s.failed(ctx, sweeping, err)
		return false
	}

	finished = true
	inherited := list.claims.Inherited()
	var due []*inventory.Machine
	for _, m := range machines {
		if inherited && keptDisks(m) == 0 || s.diskless(list, m) || !s.cfg.ref.Owns(m.Tags) {
			continue
		}
		last := list.lastLook(m)
		// Until a read shows a machine's disks, those of its image are unknown.
		if last.complete && last.kept == keptDisks(m) {
			continue
		} else if len(m.NICs) > 0 && list.claims.Settled(m.VM, s.target.Template) {
			list.looks.Store(incarnation{m.Key, m.FirstSeen}, look{last.at, m.Provisioning.Settled(), keptDisks(m)})
			continue
		}
		pause := min(max(claimDelay, last.at.Sub(m.FirstSeen)/2), idleInterval)
		if !s.makingDisks(m) && s.dueAt(last.at.Add(pause)) && len(due) < maxBatch/4 {
			due = append(due, m)
		} else {
			finished = false
		}
	}
	errs := s.inParallel(len(due), true, func(i int) error { return s.lookAtDisks(ctx, list, due[i]) })
	if err := firstError(errs); err != nil {
		s.failed(ctx, sweeping, err)
		return false
	}
	if finished = finished && !slices.ContainsFunc(due, func(m *inventory.Machine) bool { return !list.lastLook(m).complete && !s.diskless(list, m) }); !finished {
		s.wait(ReasonBusy, "tagging the disks of new machines")
		s.soon(claimDelay)
	}
	return finished
}

// noteShortLived remembers when a VM was made that this Manager saw come and someone else took.
func (s singles) noteShortLived(m *inventory.Machine) {
	if m.Fresh && m.Deletion == "" && s.now.Sub(m.FirstSeen) < time.Hour && s.cfg.ref.Owns(m.Tags) && keptDisks(m) == 0 {
		s.mem.vms.shortLived = append(s.mem.vms.shortLived, cloud.VM{ID: m.ID, Name: m.Name, Tags: m.Tags, Created: provision.CreatedAt(m.Created, m.Tags)})
	}
}

// claimForShortLived tags the disks that were made at the same time as such a VM, under its name.
func (s singles) claimForShortLived(ctx context.Context, list partList) error {
	for mem := &s.mem.vms; len(mem.shortLived) > 0; mem.shortLived = mem.shortLived[1:] {
		if vm := mem.shortLived[0]; s.mem.roster.Find(vm.ID) == nil {
			if _, err := list.claims.Settle(ctx, s.parts, s.cfg.ref, vm, s.target.Template); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s singles) makingDisks(m *inventory.Machine) bool {
	return m.Provisioning == cloud.Creating && s.now.Sub(m.FirstSeen) < claimDelay
}

// diskless reports whether neither the template nor, as another VM has shown, the image gives a machine a disk.
func (s singles) diskless(list partList, m *inventory.Machine) bool {
	if t := s.target.Template; t.OSDisk.Ephemeral == "" || len(t.DataDisks) > 0 || m.OSDiskID != "" || len(m.DataDisks) > 0 {
		return false
	}
	_, shown := list.disklessImages.Load(m.Image)
	return shown
}

// lookAtDisks reads the VM afresh, since a list may show as ours one that was released.
func (s singles) lookAtDisks(ctx context.Context, list partList, m *inventory.Machine) error {
	if s.diskless(list, m) {
		return nil
	}
	vm, err := s.machines.GetVM(ctx, m.ID)
	complete := false
	if err == nil && s.cfg.ref.Owns(vm.Tags) {
		complete, err = list.claims.Settle(ctx, s.parts, s.cfg.ref, vm, s.target.Template)
	}
	if complete && len(vm.DataDisks) == 0 {
		list.disklessImages.Store(m.Image, true)
	}
	list.looks.Store(incarnation{m.Key, m.FirstSeen}, look{s.now, complete, keptDisks(m)})
	if errors.Is(err, cloud.NotFound) {
		return nil
	}
	return err
}

// withDisksClaimed returns those of the victims, just read, whose disks can be told
// once their VM is gone.
func (s singles) withDisksClaimed(ctx context.Context, victims []victim) (claimed []victim) {
	if len(victims) == 0 {
		return nil
	}
	claims := provision.NewClaims(nil) // Without a list, each disk is read.
	if list, _, err := s.listParts(ctx, cloud.TypeDisk, time.Time{}); err == nil {
		claims = list.claims
	}
	errs := s.inParallel(len(victims), true, func(i int) error {
		_, err := claims.Settle(ctx, s.parts, s.cfg.ref, victims[i].vm.VM, s.target.Template)
		return err
	})
	for i, v := range victims {
		if errs[i] == nil {
			claimed = append(claimed, v)
		}
	}
	if err := firstError(errs); err != nil {
		s.failed(ctx, deleting, err)
	}
	return claimed
}

// withDisksListed holds a Delete back while the list of disks lacks those of a victim's image. Azure
// names them, so once their VM is gone only a list leads to them.
func (s singles) withDisksListed(ctx context.Context, victims []victim) []victim {
	ofImage := func(disk cloud.AttachedDisk) bool {
		return disk.FromImage && disk.ID != "" && strings.EqualFold(disk.ID.Group(), s.group)
	}
	if s.goal != toDelete || !slices.ContainsFunc(victims, func(v victim) bool { return slices.ContainsFunc(v.vm.DataDisks, ofImage) }) {
		return victims
	}
	list, _, err := s.listParts(ctx, cloud.TypeDisk, s.now.Add(-busyInterval))
	if err != nil {
		s.failed(ctx, deleting, err)
		return nil
	}
	for _, v := range victims {
		if slices.ContainsFunc(v.vm.DataDisks, func(disk cloud.AttachedDisk) bool { return ofImage(disk) && !list.keys[disk.ID.Key()] }) {
			wait := Wait{Reason: ReasonInconsistentReads, Message: "the list of disks lacks those of " + v.Name + "; reading it again"}
			s.mem.holds[deleting] = hold{until: s.now.Add(time.Minute), wait: wait}
			s.held(deleting)
			return nil
		}
	}
	return victims
}

// reportUnclaimed names the disks that a finished Delete leaves although they are named
// after the pool's machines.
func (s singles) reportUnclaimed(ctx context.Context) {
	list, _, _ := s.listParts(ctx, cloud.TypeDisk, time.Time{}) // The sweep has just read it.
	var left []string
	for _, disk := range list.untagged[s.namePrefix()] {
		if len(disk.UsedBy) == 0 {
			left = append(left, disk.ID.Name())
		}
	}
	if slices.Sort(left); len(left) > 0 {
		s.trouble(ReasonNotOurs, "left %s that nothing shows to be the pool's but the name: %s", several(len(left), "untagged disk"), some(left))
	}
}
