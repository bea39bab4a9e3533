// Package vms drives a pool that is made VM by VM, inside a Flexible scale set (a VMO) or not.
package vms

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/driver"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/observe"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
	"github.com/azpool/azpool/vmo"
)

const (
	// maxSpan is the widest span of numbers that a Status is trusted with, since each number may cost reads.
	maxSpan = 1 << 14
	// maxStoredParts keeps Status small while a whole pool goes.
	maxStoredParts = 48
)

// Memory is what a Manager keeps of such a pool between passes. The zero value is ready.
type Memory struct {
	// resumed says that the hints of the first Status have been taken in, and leaving that the last pass was a Delete or Release.
	resumed, leaving bool
	// counted is how many machines that Status had that were not deleting.
	counted int
	// resumedAtDelete says that this Manager began with a Delete of which that Status knew nothing.
	resumedAtDelete bool
	// verified says that direct reads found no VM that the list lacked.
	verified bool
	// missedHistory says that a VM was gone before this Manager first read it, so that others may have come and gone unseen.
	missedHistory bool

	// numbers spans the VMs and parts that may exist, and otherParts are such parts as have other names.
	numbers    inventory.Span
	otherParts inventory.PartNames
	// partsKnown are the keys of the adopted VMs whose parts have been noted, and oldestMade is the birth of the first VM
	// that the pool is seen to have made since.
	partsKnown map[string]bool
	oldestMade time.Time
	// refused are numbers whose create failed, and may have left a NIC to reuse. taken are those whose parts are someone else's.
	refused, taken []int
	// unanswered are those among the refused whose VM may have been made.
	unanswered []int
	// stems are the latest besides the usual one, and stemsListed says that a list which was not behind has shown all.
	stems       []string
	stemsListed bool
	// leavingListed says that a list has shown a machine since the pool began to leave.
	leavingListed bool
	// newest is the birth of the newest machine that this Manager has seen.
	newest time.Time

	availability availabilityMemory
	disks        diskMemory
	sweeps       sweepMemory
	round        round
}

type pool struct {
	driver.Base
	mem *Memory
	vms observe.SingleVMs
	// stems has the usual one first.
	stems []stem
	// vacated are the names of VMs that have left a kept disk.
	vacated []string
	// askedWitnesses are those that this pass has read for the sake of an untagged disk.
	askedWitnesses []cloud.ID
}

// New returns the driver for one pass.
func New(o *observe.Observer, mem *Memory) driver.Driver {
	p := &pool{Base: driver.Base{Observer: o}, mem: mem, vms: observe.SingleVMs{Observer: o}}
	p.findStems()
	if !mem.resumed {
		mem.resumed, mem.counted, mem.otherParts = true, o.Prior.Machines, lastFew(o.Hints.Parts)
		mem.partsKnown, mem.resumedAtDelete = map[string]bool{}, o.State.Leaving.Equal(o.Now)
		if n := o.Hints.Numbers; n.From >= 0 && n.To-n.From <= maxSpan && n.To < inventory.MaxNumber {
			mem.numbers = n
		}
	}
	if mem.leaving != o.Config.Leaving() {
		mem.leaving, mem.round, mem.verified = o.Config.Leaving(), round{}, mem.verified && o.Config.Existing == nil
	}
	if o.Config.Goal == policy.ToRelease {
		mem.disks = diskMemory{}
	}
	return p
}

func (p *pool) isFlexible() bool { return p.Blueprint.Container == revision.FlexibleSet }

// backend has the capabilities that the Manager has checked for.
func (p *pool) backend() provision.Backend {
	backend, _ := p.Azure.Cloud.(provision.Backend)
	return backend
}

func (p *pool) Read(ctx context.Context) error {
	if p.Stale {
		p.mem.availability.looked = false
	}
	p.ExpireIfStale()
	// A VMO that has members cannot vanish, and a create finds out about an empty one. But a list that lacks
	// one VMO may lack an older one that is to go.
	every := observe.RelistInterval
	if slices.ContainsFunc(p.Inv.Sets, func(set *inventory.Set) bool { return p.Inv.ListedSet(set.ID) == nil }) {
		every = policy.IdleInterval
	}
	if err := p.ReadSets(ctx, every, p.possibleSets); err != nil {
		return err
	}
	if err := p.vms.Read(ctx); err != nil {
		return err
	}
	p.learnStems()
	p.noteListedStems()
	p.findVacated(ctx)
	var last cloud.ID
	for _, m := range p.Inv.All() {
		if m.ScaleSetID != last && p.isInGroup(m.ScaleSetID) {
			p.Inv.ExpectSet(m.ScaleSetID)
		}
		last = m.ScaleSetID
	}
	if err := p.WatchSets(ctx); err != nil {
		return err
	}
	return p.lookAtAvailabilitySet(ctx)
}

func (p *pool) isInGroup(id cloud.ID) bool { return strings.EqualFold(id.Group(), p.Group) }

// possibleSets are those that the pool may have though no list shows them. For a pool that is leaving, that
// is all that it would have made under any spec.
func (p *pool) possibleSets() (ids []cloud.ID) {
	if given := p.GivenSetID(); given != "" {
		ids = append(ids, given)
	}
	// While a Delete waits out a false 404, the first and the last round will do.
	if run, waiting := p.Inv.Absences[observe.KeyPool]; p.Config.Leaving() && (!waiting || run.Lasting() || p.Inv.Pass == 1) {
		for _, shape := range provision.UsualVMOShapes() {
			ids = append(ids, p.ID(cloud.TypeScaleSet, provision.VMOName(p.Config.Ref, shape.FaultDomains, shape.Zones)))
		}
		// The spec's kind may be wrong.
		asUniform := p.Config.Wanted.Shape
		asUniform.Container = revision.UniformSet
		return append(ids, p.ID(cloud.TypeScaleSet, p.SetName(new(policy.NewBlueprint(asUniform)))))
	}
	if p.isFlexible() {
		ids = append(ids, p.derivedVMO())
	}
	return ids
}

func (p *pool) Lister() observe.Lister { return p.vms }

func (p *pool) Covers(tags cloud.Tags, id cloud.ID) bool { return p.OwnedOrPointedAt(tags, id) }

func (p *pool) Numberings() (all []inventory.Numbering) {
	for _, s := range p.stems {
		all = append(all, s.ids)
	}
	return all
}

func (p *pool) Joined(found inventory.Joined) {
	// An adopted VM may go while no Manager runs, so Status gets the names of its parts before.
	for _, m := range p.Inv.All() {
		if p.Config.Existing != nil && m.Deleting() && !p.mem.partsKnown[m.Key] && p.Config.Points(m.ID) {
			p.noteOtherParts(m.VM)
		}
	}
	for _, m := range found.Departed {
		p.noteOtherParts(m.VM)
		p.noteShortLived(m)
		p.mem.missedHistory = p.mem.missedHistory || m.ProbedAt.IsZero() && !m.Fresh
		p.mem.sweeps.mayHaveOrphans, p.mem.round = true, round{}
	}
	for _, id := range found.Rumoured {
		if number, ours := p.numberOf(id.Name()); ours {
			p.mem.numbers = p.mem.numbers.Including(number)
		}
	}
}

// nextVMO is the Flexible set that the pool makes for its spec.
func (p *pool) nextVMO() cloud.ID { return cmp.Or(p.GivenSetID(), p.derivedVMO()) }

func (p *pool) derivedVMO() cloud.ID {
	return p.ID(cloud.TypeScaleSet, vmo.Name(p.Config.Ref.Owner, p.Config.Ref.Pool, p.Blueprint.FaultDomains, p.Blueprint.Zones))
}

// currentVMO returns the Flexible set that new machines join, or nil.
func (p *pool) currentVMO() *inventory.Set {
	if !p.isFlexible() || p.Config.Goal == policy.ToDelete {
		return nil
	}
	if len(p.Inv.Sets) > 1 {
		if set := p.Inv.FindSet(p.nextVMO()); set != nil && (p.Config.GroupName == "" || p.fits(set)) {
			return set
		}
	}
	if i := slices.IndexFunc(p.Inv.Sets, p.fits); i >= 0 {
		return p.Inv.Sets[i]
	}
	return p.Inv.FindSet(p.derivedVMO())
}

// fits takes a set whose shape a read left out for one that fits, so that it is neither doubled nor deleted.
func (p *pool) fits(set *inventory.Set) bool {
	readings := []cloud.ScaleSet{set.ScaleSet}
	if listed := p.Inv.ListedSet(set.ID); listed != nil {
		readings = append(readings, *listed)
	}
	return provision.FitOfVMO(p.Config.Ref, provision.VMOShape{FaultDomains: p.Blueprint.FaultDomains, Zones: p.Blueprint.Zones}, readings...) != provision.Differs
}

func (p *pool) Snapshot() *inventory.Snapshot {
	s, current := p.Observer.Snapshot(inventory.Abilities{NeedsGroup: p.isFlexible()}), p.currentVMO()
	if p.AddSets(s, "Flexible set", p.nextVMO); current == nil && p.isFlexible() {
		if s.NextGroup = p.nextVMO().Name(); p.Inv.FindSet(p.nextVMO()) != nil && !p.Config.Leaving() {
			s.Misfit = &cloud.FieldError{Field: "scaleSetName", Cause: fmt.Sprintf(
				"Azure cannot update the zones or fault domains of %s, and a successor needs a name of its own; change or remove it too", s.NextGroup)}
		}
	}
	held := 0
	for i := range s.Members {
		m := &s.Members[i]
		// The VM's tag alone counts, since a fallback size or an adopted image is no fault.
		if m.Revision = (rollout.Evidence{Revision: m.Tags.Get(revision.TagRevision)}); m.Revision.Revision != "" && m.Revision.Revision != p.Target.Revision {
			m.Revision.Size, m.Revision.Image = m.Size, m.Image
		}
		for j, set := range p.Inv.Sets {
			if m.ScaleSetID.Equal(set.ID) {
				if m.Group = s.Groups[j]; set == current {
					held++
				}
			}
		}
		if p.Config.Existing != nil && !p.Config.Ref.Owns(m.Tags) {
			m.Objections = p.objectionsTo(m.VM)
		}
	}

	for i, set := range p.Inv.Sets {
		g := s.Groups[i]
		if set == current {
			s.Current, s.Room = g, driver.RoomIn(set, held)
		}
		if set.Orchestration != cloud.Flexible {
			s.WrongKind = "the Uniform scale set " + set.ID.Name()
		}
		if p.Config.Ref.Owns(set.Tags) {
			continue
		}
		if g.Objections = p.ObjectionsTo(set); set.Orchestration == cloud.Flexible && !p.fits(set) {
			g.Objections = append(g.Objections, fmt.Sprintf("%s has zones %q and faultDomains %d, which the spec must match", set.ID.Name(), set.Zones, set.FaultDomains))
		}
	}
	if p.needsAvailabilitySet() {
		s.Room, s.Misfit = inventory.Room{Most: driver.MaxInAvailabilitySet, Held: len(s.Members), Holder: "an availability set"}, p.availabilityMisfit()
	}
	return s
}

func (p *pool) Seek(ctx context.Context, need policy.Need) bool {
	switch need.Fact {
	case policy.GroupRead:
		return p.SetIsAsKnown(ctx, p.Inv.FindSet(need.Group))
	case policy.GroupAccountedFor:
		return p.hasAllAdoptees(ctx) && p.isEmpty(ctx, p.Inv.FindSet(need.Group))
	case policy.CountHolds:
		// Without Nodes, each machine that counts is read anyway.
		return p.Inv.NoNodes || p.ListIsFresh(ctx)
	case policy.DatedList:
		return p.Succeeded(ctx, p.vms.DateList(ctx))
	case policy.LateList:
		return p.vms.ListNewMachines(ctx)
	case policy.Census:
		return p.verify(ctx)
	case policy.NothingLeft:
		return p.nothingIsLeft(ctx)
	}
	return false
}

// Admit names the machines that a step would create. Writes to different VMs never get in each other's way.
func (p *pool) Admit(step policy.Step) (policy.Step, bool) {
	switch step.Verb {
	case policy.TagGroup:
		if !step.Group.State.Settled() {
			p.WaitWhileBusy(step.Group)
			return step, false
		}
	case policy.Create:
		step.Offerings, step.Actions = step.Offerings[:min(len(step.Offerings), policy.MaxBatch)], nil
		for i, number := range p.freeNumbers(len(step.Offerings)) {
			reason := fmt.Sprintf("%s: %s", step.Offerings[i], step.Reason)
			step.Actions = append(step.Actions, policy.Action{Kind: policy.ActCreate, Target: string(p.newNames().names.ID(number)), Reason: reason})
		}
	}
	return step, true
}

func (p *pool) Do(ctx context.Context, cleared policy.Cleared) (o policy.Outcome) {
	switch step := cleared.Step(); step.Verb {
	case policy.CreateGroup:
		shape := vmo.Shape{
			ResourceGroup: p.Group, Location: p.Config.Location, Pool: p.Config.Ref, FaultDomains: p.Blueprint.FaultDomains, Zones: p.Blueprint.Zones,
			Tags: step.Tags.With(sinceTag(p.Clocks().Azure)),
		}
		set := vmo.Desired(p.Azure.Subscription(), shape, p.Clocks().Azure)
		set.ID = cmp.Or(p.GivenSetID(), set.ID)
		return p.CreateSet(ctx, set, step.Reason)
	case policy.TagGroup:
		return p.TagSet(ctx, p.Inv.FindSet(step.Group.ID), step)
	case policy.DeleteGroup:
		return p.DeleteSet(ctx, p.Inv.FindSet(step.Group.ID), step.Reason)
	case policy.Create:
		return p.create(ctx, step)
	case policy.Delete:
		p.delete(ctx, step.Targets)
	case policy.TagMachines, policy.MakeStandbys, policy.Enlist:
		p.tag(ctx, step.Verb, step.Targets)
	case policy.Park, policy.Unpark:
		p.switchPower(ctx, step)
	case policy.ExtendMachines:
		p.extend(ctx, step.Targets)
	case policy.AdoptMachines:
		p.adopt(ctx, step.Targets)
	case policy.ReleaseMachines:
		p.release(ctx, step.Targets)
	case policy.ReleaseParts:
		o.Finished = p.releaseParts(ctx)
	case policy.Sweep:
		if !step.Settled || p.hasAllAdoptees(ctx) {
			claimed := p.claimDisks(ctx)
			o.Finished = p.sweep(ctx, step) && claimed
		}
	default:
		p.Lacks(step)
	}
	return o
}

// Close leaves word of where the pool may have VMs or parts. One at rest has none outside the numbers of its VMs.
func (p *pool) Close(c *policy.Conclusion, hints *inventory.Hints) {
	if c.Counts == nil {
		return
	}
	if hints.Numbers, hints.Parts = p.noteNumbers(), nil; !c.Done {
		hints.Numbers, hints.Parts = p.mem.numbers, lastFew(p.mem.otherParts)
	}
}

// lastFew returns a copy with only the last names of each type.
func lastFew(all inventory.PartNames) (kept inventory.PartNames) {
	for _, kind := range observe.PartTypes {
		if names := all[kind]; len(names) > 0 {
			if kept == nil {
				kept = inventory.PartNames{}
			}
			kept[kind] = slices.Clone(names[max(0, len(names)-maxStoredParts):])
		}
	}
	return kept
}
