package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/supply"
	"github.com/azpool/azpool/vmo"
)

// vmo returns the Flexible set that new machines join, or nil.
func (s singles) vmo() *scaleSet {
	if s.cfg.Kind != KindFlexible || s.goal == toDelete {
		return nil
	}
	if set := s.findSet(s.derivedVMO()); set != nil {
		return set
	}
	for _, set := range s.mem.sets {
		if s.fitsVMO(set.ScaleSet) {
			return set
		}
	}
	return nil
}

// derivedVMO is the Flexible set that the pool makes for its spec.
func (s singles) derivedVMO() cloud.ID {
	return s.setID(vmo.Name(s.cfg.Owner, s.cfg.Name, int(s.cfg.FaultDomains), s.cfg.Zones))
}

// fitsVMO takes a set whose shape a read left out for one that fits, so that it is neither doubled nor deleted.
func (p *pass) fitsVMO(set cloud.ScaleSet) bool {
	readings := []cloud.ScaleSet{set}
	if listed := p.listedSet(set.ID); listed != nil {
		readings = append(readings, *listed)
	}
	return provision.FitOfVMO(p.cfg.ref, provision.VMOShape{FaultDomains: int(p.cfg.FaultDomains), Zones: p.cfg.Zones}, readings...) != provision.Differs
}

// prepare makes the VMO, and keeps tags in step with the spec.
func (s singles) prepare(ctx context.Context) bool {
	if s.goal == toDelete {
		return true
	}
	// A record of another revision's halt goes first, or going back to that would halt at once.
	if !s.storeHalt(ctx) && s.goal != toPlan && s.haltTag() == "" && !s.mem.holds[updating].wait.Overdue {
		return false
	}
	s.retag(ctx)
	if s.cfg.Kind != KindFlexible {
		return s.cfg.FaultDomains == 0 || s.budget.Replicas == 0 || s.ensureAvailabilitySet(ctx)
	}

	set := s.vmo()
	if set == nil {
		// One that is missing may fit.
		if !s.noSetIsMissing(s.derivedVMO()) {
			return false
		}
		reason := "the pool has no Flexible set"
		if len(s.mem.sets) > 0 {
			reason = "Azure cannot update the zones or fault domains of " + s.mem.sets[0].ID.Name()
		}
		tags, _ := revision.ApplyTags(nil, s.target.Template.Tags)
		if !s.held(creating) && s.sizeFits(ctx) {
			s.createSet(ctx, vmo.Desired(s.backend.Subscription(), vmo.Shape{
				ResourceGroup: s.group, Location: s.cfg.Location, Pool: s.cfg.ref, FaultDomains: int(s.cfg.FaultDomains), Zones: s.cfg.Zones, Tags: tags,
			}, s.now), reason)
		}
		return s.goal == toPlan
	}
	if set.Provisioning == cloud.Creating || set.Provisioning == cloud.Deleting {
		s.wait(ReasonBusy, "the Flexible set %s is %s", set.ID.Name(), set.Provisioning)
		s.moving = true
		return false
	}

	if _, changed := revision.ApplyTags(set.Tags, s.target.Template.Tags); changed && set.Provisioning.Settled() && !s.held(updating) {
		read, err := s.readSet(ctx, set.ID)
		if err != nil {
			s.failed(ctx, reading, err)
		} else if tags, changed := revision.ApplyTags(set.Tags, s.target.Template.Tags); changed && read == set {
			_, _ = s.updateSet(ctx, updating, set, cloud.ScaleSetChange{Tags: tags}, Action{VerbUpdate, set.ID.Name(), "the spec's tags changed"})
		}
	}
	return true
}

// mistagged are the machines that will stay and do not have the spec's tags. A VM that
// has failed may refuse every update.
func (s singles) mistagged() []*member {
	want, _ := revision.ApplyTags(nil, s.target.Template.Tags)
	record := want[revision.TagTags]
	return s.those(func(m *member) bool {
		return !isDue(m) && m.Ready && !m.vm.Missing && m.vm.Provisioning != cloud.Failed && m.vm.Tags[revision.TagTags] != record && m.vm.Tags.Get(revision.TagTags) != record
	})
}

func (s singles) retag(ctx context.Context) {
	s.tagVMs(ctx, s.mistagged(), "the spec's tags changed", func(vm cloud.VM) (cloud.Tags, bool) {
		return revision.ApplyTags(vm.Tags, s.target.Template.Tags)
	})
}

// tagVMs reads each VM afresh and writes the tags that edit returns for it, if they changed.
func (p *pass) tagVMs(ctx context.Context, members []*member, reason string, edit func(cloud.VM) (cloud.Tags, bool)) {
	if len(members) == 0 || p.held(updating) {
		return
	}
	members = members[:min(len(members), maxBatch/2)]
	p.soon(nodeInterval)
	if p.goal == toPlan {
		for _, m := range members {
			p.did(ctx, Action{VerbUpdate, m.Name, reason})
		}
		return
	}

	ids := make([]cloud.ID, len(members))
	for i, m := range members {
		ids[i] = m.vm.ID
	}
	unread := p.probeEach(ctx, ids)
	written := make([]cloud.Tags, len(members))
	present := make([]bool, len(members))
	for i, m := range members {
		present[i] = unread[i] == nil && p.mem.roster.Find(m.vm.ID) == m.vm && !m.vm.Deleting() && !m.vm.Missing
	}
	errs := p.inParallel(len(members), true, func(i int) error {
		vm := members[i].vm
		if !present[i] {
			return nil
		}
		tags, changed := edit(vm.VM)
		if !changed {
			return nil
		}
		_, err := p.machines.TagVM(ctx, vm.VM, tags)
		if err == nil {
			written[i] = tags
		}
		return err
	})
	for i, m := range members {
		if written[i] != nil {
			m.vm.Tags = written[i]
			p.did(ctx, Action{VerbUpdate, m.Name, reason})
		}
	}
	if err := cmp.Or(firstError(unread), firstError(errs)); err != nil {
		p.failed(ctx, updating, err)
	}
}

func (s singles) create(ctx context.Context, grant supply.Grant, reason string) {
	if !s.verify(ctx) || !s.ensureAvailabilitySet(ctx) {
		return
	}
	offerings := grant.Offerings[:min(len(grant.Offerings), maxBatch)]
	indexes := s.freeIndexes(len(offerings))
	requests := make([]provision.Request, len(offerings))
	for i, o := range offerings {
		requests[i] = s.request(indexes[i], o)
	}
	// The last Manager may have stopped half way through the next machine.
	requests[0].Resume = requests[0].Resume || s.mem.vms.lastCreate.IsZero()
	errs := make([]error, len(requests))
	if s.goal != toPlan {
		// A public IP that is still being made does not hold the other machines up.
		pending := make([]error, len(requests))
		errs = s.inParallel(len(requests), true, func(i int) error {
			_, err := provision.Start(ctx, s.provisioner(), requests[i])
			if provision.IsPending(err) && s.target.Template.PublicIP {
				pending[i], err = err, nil
			}
			return err
		})
		for i := range errs {
			errs[i] = cmp.Or(errs[i], pending[i])
		}
	}

	mem, accepted := &s.mem.vms, 0
	for i, err := range errs {
		r := requests[i]
		if errors.Is(err, errSkipped) {
			continue
		}
		mem.lastCreate, mem.newest, mem.numbers = s.now, r.Now, mem.numbers.with(span{indexes[i], indexes[i] + 1})
		mem.readPartsAgain()
		if outcome, begun := outcomeOfCreate(err); begun {
			s.mem.roster.Started(cloud.VM{
				ID: s.vmID(s.namePrefix(), indexes[i]), Name: r.Name, Location: r.Location, Zone: r.Zone, Size: r.Template.Size, Image: r.Template.Image,
				Spot: r.Template.Spot != nil, ScaleSetID: r.ScaleSetID, AvailabilitySetID: r.Template.AvailabilitySetID,
				Tags: r.Template.Tags.With(provision.OwnerTags(s.cfg.ref, r.Now)),
			}, s.now, outcome)
		}
		if err == nil {
			accepted++
			grant.Spend(offerings[i])
			s.did(ctx, Action{VerbCreate, r.Name, fmt.Sprintf("%s: %s", offerings[i], reason)})
		} else {
			if provision.IsPending(err) {
				s.telemetry.acted(ctx, s.cfg.ref, Action{VerbCreate, r.Name, fmt.Sprintf("its parts come first; %s", reason)})
			}
			mem.unused, mem.litter = append(mem.unused, indexes[i]), true
		}
	}
	if accepted > 0 {
		s.mem.holds[creating] = hold{}
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !errors.Is(err, errSkipped) }); i >= 0 {
		s.createFailed(ctx, errs[i], requests[i].Name, offerings[i], accepted)
	}
}

// outcomeOfCreate reports whether a VM may exist after a create that returned err.
func outcomeOfCreate(err error) (outcome inventory.Outcome, mayExist bool) {
	switch {
	case provision.IsTaken(err):
		return inventory.Collided, true
	case unsure(err):
		return inventory.Unanswered, true
	}
	return inventory.Accepted, err == nil
}

func (s singles) createFailed(ctx context.Context, err error, name string, o supply.Offering, accepted int) {
	e, mem := cloud.AsError(err), &s.mem.vms
	switch {
	case isShortage(err):
		s.telemetry.failed(ctx, s.cfg.ref, creating, e)
		// A family's quota is out in every zone. A subnet, which refuses the NIC, is for every size.
		t := s.target.Template
		ofFamily := e.Kind == cloud.OverQuota && e.Resource.Is(cloud.TypeVM) && (len(t.FallbackSizes) > 0 || o.Spot && t.Spot.FallbackToRegular)
		if ofFamily {
			s.market.Refused(s.cfg.Location)
			s.market.BanFamily(ctx, s.need(), o)
		}
		if (ofFamily || e.Kind == cloud.NoCapacity) && s.fallBack(o) {
			s.wait(shortageReason(e.Kind), "Azure refused %s, so the next choice is used", o)
			s.soon(time.Second)
		} else {
			s.backOff(e, len(s.members)+accepted)
		}
		return
	case provision.IsPending(err):
		s.wait(ReasonBusy, "%s", describe(e))
		s.mem.holds[creating] = hold{until: s.now.Add(cmp.Or(e.RetryAfter, time.Second)), wait: s.Waits[len(s.Waits)-1]}
		s.moving = true
		s.soon(e.RetryAfter)
		return
	case provision.IsTaken(err):
		mem.verified = false
	case e.Code == provision.CodeNotOurs:
		mem.take(name)
	case e.Kind == cloud.NotFound || e.Kind == cloud.Invalid:
		// The VMO or the availability set may be gone.
		s.mem.stale, mem.availabilitySet = true, cloud.Part{}
	}
	s.failed(ctx, creating, err)
}

func (s singles) request(index int, o supply.Offering) provision.Request {
	t := s.target.Template
	t.Size, t.FallbackSizes = o.Size, nil
	if !o.Spot {
		t.Spot = nil
	}
	if s.cfg.needsAvailabilitySet(s.target.Template) {
		t.AvailabilitySetID = s.mem.vms.availabilitySet.ID
	}
	t.Tags, _ = revision.ApplyTags(nil, t.Tags)
	t.Tags = t.Tags.With(s.target.MachineTags()).With(s.ledgerTag(0))

	prefix := s.namePrefix()
	r := provision.Request{
		Name: fmt.Sprint(prefix, index), Group: s.group, Location: s.cfg.Location, Zone: o.Zone, Pool: s.cfg.ref, Template: t, Now: s.azureNow(),
		ComputerName: s.hostName(index),
		Resume:       slices.Contains(s.mem.vms.unused, index),
	}
	if set := s.vmo(); set != nil {
		r.ScaleSetID = set.ID
	}
	return r
}

// hostName is the VM's own name, unless the spec has a prefix or Windows needs a shorter one.
func (s singles) hostName(index int) string {
	t, prefix := s.target.Template, s.namePrefix()
	if t.ComputerNamePrefix == "" && t.OS != cloud.Windows {
		return fmt.Sprint(prefix, index)
	}
	number := strconv.FormatInt(int64(index), 36)
	return cmp.Or(t.ComputerNamePrefix, hostPrefix(prefix, t.OS)) + strings.Repeat("0", max(0, 6-len(number))) + number
}

// ensureAvailabilitySet makes the pool's set if it needs one, and reports whether that is as the spec says.
func (s singles) ensureAvailabilitySet(ctx context.Context) bool {
	mem := &s.mem.vms
	if !s.cfg.needsAvailabilitySet(s.target.Template) || s.goal == toPlan {
		return true
	}
	if mem.availabilitySet.ID == "" {
		if s.held(creating) {
			return false
		}
		id := provision.AvailabilitySetID(s.backend.Subscription(), s.group, s.cfg.ref)
		inUse := slices.ContainsFunc(s.members, func(m *member) bool { return m.vm.Missing && !m.Deleting || m.vm.AvailabilitySetID.Equal(id) })
		set, err := provision.EnsureAvailabilitySet(ctx, s.provisioner(), provision.AvailabilitySet{
			InUse: inUse, Group: s.group, Location: s.cfg.Location, Pool: s.cfg.ref, FaultDomains: int(s.cfg.FaultDomains), Tags: s.target.Template.Tags, Now: s.now,
		})
		if mem.litter = mem.litter || len(set.UsedBy) == 0; err != nil {
			s.failed(ctx, creating, err)
			return false
		}
		if mem.availabilitySet = set; provision.CreatedAt(time.Time{}, set.Tags).Equal(s.now.Truncate(time.Second)) {
			s.did(ctx, Action{VerbCreate, set.ID.Name(), "machines without a zone need an availability set"})
		}
	}
	if set, want := mem.availabilitySet, int(s.cfg.FaultDomains); want != 0 && set.FaultDomains != 0 && want != set.FaultDomains {
		s.reject(&cloud.FieldError{Field: "faultDomains", Cause: fmt.Sprintf(
			"the availability set %s has %d and Azure cannot change that; scale to zero first, or use the kind Flexible", set.ID.Name(), set.FaultDomains)})
		return false
	}
	return true
}

// provisioner is the backend with the capabilities that supports has checked.
func (m *Manager) provisioner() provision.Backend {
	backend, _ := m.backend.(provision.Backend)
	return backend
}

func (s singles) canRemove() bool { return !s.held(deleting) }

func (s singles) remove(ctx context.Context, victims []victim) {
	if s.held(deleting) {
		return
	}
	victims = s.withDisksClaimed(ctx, s.withDisksListed(ctx, s.confirm(ctx, victims[:min(len(victims), maxBatch)])))
	for _, v := range victims {
		s.noteOtherParts(v.vm.VM)
	}
	errs := s.inParallel(len(victims), true, func(i int) (err error) {
		victims[i].vm.Deletion, err = s.machines.DeleteVM(ctx, victims[i].vm.ID)
		// With nothing to poll, the reply itself says that the VM is gone.
		victims[i].vm.Refuted = err == nil && victims[i].vm.Deletion == ""
		return err
	})
	// Failures come last, so that a success does not lift their hold.
	for _, failures := range []bool{false, true} {
		for i, err := range errs {
			if !errors.Is(err, errSkipped) && (err != nil) == failures {
				s.deleted(ctx, victims[i:i+1], err)
				s.dueAt(s.nextCheck(victims[i].vm))
			}
		}
	}
}
