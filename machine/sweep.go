package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/internal/template"
)

const (
	// maxSweepRemovals bounds the work of one sweep.
	maxSweepRemovals = 50
	// defaultMinAge outlasts a create, even by a clock that is some minutes off.
	defaultMinAge = time.Hour
)

// sweptKinds are in an order in which they can be deleted. A disk goes before the NIC
// that may be all that shows whose it is.
var sweptKinds = []cloud.ResourceType{cloud.TypeDisk, cloud.TypeNIC, cloud.TypePublicIP, cloud.TypeAvailabilitySet, cloud.TypeScaleSet}

func deletionRank(id cloud.ID) int { return slices.IndexFunc(sweptKinds, id.Is) }

// SweepOptions say what a sweep may take.
type SweepOptions struct {
	Group string
	Owner string
	// Pool narrows the sweep to one pool. Unset means all of the owner's.
	Pool string
	// Kinds narrows the sweep, which costs one list per kind, to some of NICs,
	// public IPs, disks, availability sets and scale sets (VMOs only).
	Kinds []cloud.ResourceType
	// MinAge spares what is younger, such as the NIC of a machine that is being
	// made. The default is 1h.
	MinAge time.Duration
	// AnyAge spares nothing for its age, in place of MinAge. Use it only while no
	// machine is being made, or if Keep covers those that are.
	AnyAge bool
	// DryRun writes nothing.
	DryRun bool
	// Keep spares a resource, such as the VMO of a pool that is scaled to zero.
	Keep func(cloud.ID) bool
	// OwnsVMName says whether a VM of that name is or was the owner's. An untagged disk
	// that is named after one shows in [SweepResult.Left]. A name alone deletes nothing.
	OwnsVMName func(name string) bool
}

// SweepResult is what one sweep saw and did.
type SweepResult struct {
	// Found lists what is ours and belongs to nothing, whatever its age.
	Found []cloud.ID
	// Deleted lists the deletes that Azure accepted. A later sweep confirms them.
	Deleted []cloud.ID
	// Pending lists what is ours and has to wait.
	Pending []Pending
	// Left lists the unattached, untagged disks that only OwnsVMName speaks for.
	Left []cloud.ID
	// RequeueAfter is when another sweep will get further, or zero.
	RequeueAfter time.Duration
}

// Clean reports whether a sweep that returned no error saw nothing of ours left,
// in use or not.
func (r SweepResult) Clean() bool {
	return len(r.Found) == 0 && len(r.Pending) == 0 && r.RequeueAfter == 0
}

// Pending is a resource that a sweep did not delete.
type Pending struct {
	ID     cloud.ID
	Reason PendingReason
}

// PendingReason is why a resource has to wait.
type PendingReason string

// The reasons.
const (
	// PendingInUse is a part of a machine that still exists, or a set with members.
	PendingInUse    PendingReason = "in use"
	PendingTooYoung PendingReason = "too young"
	// PendingAgeUnknown has lost its creation tag. Only a sweep with AnyAge takes it.
	PendingAgeUnknown PendingReason = "age unknown"
	// PendingReserved is a NIC that Azure holds for 180 s after refusing its VM.
	PendingReserved PendingReason = "reserved"
	PendingDeleting PendingReason = "deleting"
	// PendingRetry is left to the next sweep by an error, a throttle, the limit of 50
	// deletes a sweep, or a direct read that disagrees with the list.
	PendingRetry PendingReason = "next sweep"
)

// Sweep deletes the NICs, public IPs, disks, availability sets and empty VMOs that
// are the owner's and belong to nothing. It finds them in lists and reads each
// afresh before deleting it. One failure does not stop the rest, and the result
// is valid even with an error.
//
// Tags are copied with a disk, so they alone do not make it ours: it must be named
// after its VM, or have been adopted. An untagged disk is ours only if a NIC of ours
// shows that it was made with that NIC's VM.
func (m *Manager) Sweep(ctx context.Context, opts SweepOptions) (SweepResult, error) {
	if err := opts.validate(); err != nil {
		return SweepResult{}, err
	}
	opts.MinAge = cmp.Or(opts.MinAge, defaultMinAge)
	s := &sweep{SweepOptions: opts, backend: m.backend, now: m.now(), found: map[string]bool{}, witnesses: map[string]bool{}}
	s.listParts(ctx)
	for _, kind := range sweptKinds {
		switch {
		case !s.covers(kind):
		case kind == cloud.TypeScaleSet:
			s.sweepVMOs(ctx)
		case kind == cloud.TypeDisk:
			s.sweepDisks(ctx)
		default:
			s.sweepParts(ctx, kind)
		}
	}
	return s.result, merge(s.errs)
}

func (o SweepOptions) validate() error {
	var f template.Faults
	f.Group("group", o.Group)
	f.Identifier("owner", o.Owner)
	f.AddIf(o.MinAge < 0, "minAge", "must not be negative")
	f.AddIf(o.AnyAge && o.MinAge != 0, "minAge", "cannot be combined with anyAge")
	for _, kind := range o.Kinds {
		f.AddIf(!slices.Contains(sweptKinds, kind), "kinds", "%.80q is not swept", kind)
	}
	return merge(f.Errors)
}

type sweep struct {
	SweepOptions
	backend provision.Backend
	now     time.Time

	// listed holds the kinds of part whose list was read.
	listed map[cloud.ResourceType][]cloud.Part
	// witnesses are the NICs that a disk still needs, by key.
	witnesses map[string]bool

	result   SweepResult
	errs     []error
	found    map[string]bool
	removals int
	// stopped says that no more requests should be sent.
	stopped bool
}

func (s *sweep) covers(kind cloud.ResourceType) bool {
	return len(s.Kinds) == 0 || slices.Contains(s.Kinds, kind)
}

func (s *sweep) listParts(ctx context.Context) {
	s.listed = map[cloud.ResourceType][]cloud.Part{}
	for _, kind := range sweptKinds {
		if s.stopped || kind == cloud.TypeScaleSet || !s.covers(kind) {
			continue
		}
		parts, err := s.backend.ListParts(ctx, s.Group, kind)
		if err != nil {
			s.fail(ctx, err)
			continue
		}
		slices.SortFunc(parts, func(a, b cloud.Part) int { return strings.Compare(a.ID.Key(), b.ID.Key()) })
		s.listed[kind] = parts
	}
}

func (s *sweep) sweepDisks(ctx context.Context) {
	nics := map[string]cloud.Part{}
	for _, nic := range s.listed[cloud.TypeNIC] {
		nics[strings.ToLower(nic.ID.Name())] = nic
	}
	owns := func(disk, nic cloud.Part) bool {
		return provision.OwnsDisk(disk, s.ownsTags, provision.Witness{NIC: nic})
	}
	for _, disk := range s.listed[cloud.TypeDisk] {
		var nic cloud.Part
		machine, unclaimed := provision.Unclaimed(disk)
		if unclaimed {
			nic = nics[strings.ToLower(provision.NICName(machine))]
		}
		needsWitness := unclaimed
		switch {
		case s.keeps(disk.ID):
			continue
		case !owns(disk, nic):
			if unclaimed && len(disk.UsedBy) == 0 && s.OwnsVMName != nil && s.OwnsVMName(machine) {
				s.result.Left = append(s.result.Left, disk.ID)
			}
			continue
		case len(disk.UsedBy) > 0:
			s.wait(disk.ID, PendingInUse, 0)
		case s.due(disk.ID, provision.CreatedAt(disk.Created, disk.Tags), disk.Provisioning):
			outcome, err := provision.RemoveDisk(ctx, s.backend, disk.ID, func(fresh, nic cloud.Part) bool {
				return owns(fresh, nic) && s.oldEnough(provision.CreatedAt(fresh.Created, fresh.Tags))
			})
			s.record(ctx, disk.ID, outcome, err)
			needsWitness = unclaimed && outcome != provision.Started && outcome != provision.Foreign
		}
		if needsWitness && disk.Provisioning != cloud.Deleting {
			s.witnesses[nic.ID.Key()] = true
		}
	}
}

// isWitness reports whether a part is a NIC without which a disk might not be told.
func (s *sweep) isWitness(id cloud.ID) bool {
	_, disksListed := s.listed[cloud.TypeDisk]
	return id.Is(cloud.TypeNIC) && (s.witnesses[id.Key()] || s.covers(cloud.TypeDisk) && !disksListed)
}

func (s *sweep) sweepParts(ctx context.Context, kind cloud.ResourceType) {
	for _, part := range s.listed[kind] {
		switch {
		case !s.ownsTags(part.Tags) || s.keeps(part.ID):
		case len(part.UsedBy) > 0:
			if s.found[part.UsedBy[0].Parent().Key()] { // A public IP on an orphaned NIC.
				s.find(part.ID)
			}
			s.wait(part.ID, PendingInUse, 0)
		case s.due(part.ID, provision.CreatedAt(part.Created, part.Tags), part.Provisioning):
			outcome, err := provision.RemovePart(ctx, s.backend, part.ID, func(fresh cloud.Part) bool {
				return s.ownsTags(fresh.Tags) && s.oldEnough(provision.CreatedAt(fresh.Created, fresh.Tags))
			})
			s.record(ctx, part.ID, outcome, err)
		}
	}
}

func (s *sweep) sweepVMOs(ctx context.Context) {
	if s.stopped {
		return
	}
	sets, err := s.backend.ListScaleSets(ctx, s.Group)
	if err != nil {
		s.fail(ctx, err)
		return
	}
	slices.SortFunc(sets, func(a, b cloud.ScaleSet) int { return strings.Compare(a.ID.Key(), b.ID.Key()) })
	for _, set := range sets {
		if s.stopped || !provision.IsVMO(set) || !s.ownsTags(set.Tags) || s.keeps(set.ID) {
			continue
		}
		switch occupied, err := provision.Occupied(ctx, s.backend, set.ID); {
		case err != nil:
			s.record(ctx, set.ID, "", err)
		case occupied:
			s.wait(set.ID, PendingInUse, 0)
		case s.due(set.ID, provision.CreatedAt(set.Created, set.Tags), set.Provisioning):
			outcome, err := provision.RemoveVMO(ctx, s.backend, set.ID, func(fresh cloud.ScaleSet) bool {
				return s.ownsTags(fresh.Tags) && s.oldEnough(provision.CreatedAt(fresh.Created, fresh.Tags))
			})
			s.record(ctx, set.ID, outcome, err)
		}
	}
}

func (s *sweep) keeps(id cloud.ID) bool { return s.Keep != nil && s.Keep(id) }

func (s *sweep) ownsTags(tags cloud.Tags) bool {
	return tags.Get(cloud.TagOwner) == s.Owner && (s.Pool == "" || tags.Get(cloud.TagPool) == s.Pool)
}

func (s *sweep) oldEnough(created time.Time) bool {
	return s.AnyAge || !created.IsZero() && s.now.Sub(created) >= s.MinAge
}

// due records an orphan and reports whether to delete it now.
func (s *sweep) due(id cloud.ID, created time.Time, state cloud.ProvisioningState) bool {
	s.find(id)
	switch {
	case state == cloud.Deleting:
		s.wait(id, PendingDeleting, provision.PartDelay)
	case !s.oldEnough(created) && created.IsZero():
		s.wait(id, PendingAgeUnknown, 0)
	case !s.oldEnough(created):
		s.wait(id, PendingTooYoung, created.Add(s.MinAge).Sub(s.now))
	case s.DryRun:
	case s.stopped || s.removals == maxSweepRemovals || s.isWitness(id):
		s.wait(id, PendingRetry, provision.PartDelay)
	default:
		s.removals++
		return true
	}
	return false
}

func (s *sweep) record(ctx context.Context, id cloud.ID, outcome provision.Outcome, err error) {
	if err != nil {
		s.wait(id, PendingRetry, 0)
		s.fail(ctx, err)
		return
	}
	switch outcome {
	case provision.Started:
		s.result.Deleted = append(s.result.Deleted, id)
		s.requeue(outcome.Delay())
	case provision.Reserved:
		s.wait(id, PendingReserved, outcome.Delay())
	case provision.Deleting:
		s.wait(id, PendingDeleting, outcome.Delay())
	case provision.InUse:
		s.unfind(id)
		s.wait(id, PendingInUse, outcome.Delay())
	case provision.Gone, provision.Untagged: // Either the list or the read is wrong.
		s.unfind(id)
		s.wait(id, PendingRetry, outcome.Delay())
	case provision.Foreign: // The list lagged.
		s.unfind(id)
	}
}

func (s *sweep) find(id cloud.ID) {
	s.found[id.Key()] = true
	s.result.Found = append(s.result.Found, id)
}

// unfind takes back the last find.
func (s *sweep) unfind(id cloud.ID) {
	delete(s.found, id.Key())
	s.result.Found = s.result.Found[:len(s.result.Found)-1]
}

func (s *sweep) wait(id cloud.ID, reason PendingReason, delay time.Duration) {
	s.result.Pending = append(s.result.Pending, Pending{id, reason})
	s.requeue(delay)
}

func (s *sweep) requeue(delay time.Duration) {
	if !s.stopped {
		s.result.RequeueAfter = provision.Sooner(s.result.RequeueAfter, delay)
	}
}

func (s *sweep) fail(ctx context.Context, err error) {
	if delay, ok := provision.Wait(err); ok {
		s.result.RequeueAfter, s.stopped = delay, true
	} else if !errors.Is(err, cloud.NotFound) { // A missing group holds nothing.
		s.errs = append(s.errs, err)
		s.requeue(retryDelay)
		s.stopped = ctx.Err() != nil
	}
}
