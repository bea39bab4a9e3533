package vms

import (
	"context"
	"errors"
	"maps"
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
)

// leftovers is a backend for one sweep. Its lists hold only what may be the pool's, and are made good by
// direct reads where they may lag: a part's name follows from its machine's number.
type leftovers struct {
	provision.Backend `azpool:"narrow"`

	pool      *pool
	notBefore time.Time
	inService func(cloud.ID) bool

	// oldest is the time of the oldest list that it has served.
	oldest time.Time
	// read holds the parts that this sweep has read, by key. unread says that more are still to be.
	read             map[string]cloud.Part
	reads, mostReads int
	unread           bool
	// retryAfter is how long Azure wants those to wait.
	retryAfter time.Duration
	// behind says that a list lacked a part of the newest machine.
	behind bool
	// listed are the keys of the leftovers that the lists show as ours.
	listed []string
}

func (p *pool) leftovers(step policy.Step) *leftovers {
	if r := &p.mem.round; len(r.parts) == 0 {
		r.parts, r.began = map[string]*cloud.Part{}, p.Now
	}
	// A Manager that lives for one pass must get through the search for far NICs too.
	mostReads := policy.MaxBatch
	if p.Config.Leaving() {
		mostReads += inventory.BlindLookAhead - inventory.LookAhead
	}
	return &leftovers{
		Backend: p.backend(), pool: p, inService: p.inService(step), oldest: p.Now, read: map[string]cloud.Part{}, mostReads: mostReads,
		notBefore: inventory.Latest(p.SharedSince(p.mem.sweeps.at), p.VMs.LastCreate, p.State.Backoff.At),
	}
}

// disputed reports whether a list shows a part as ours that a direct read did not.
func (l *leftovers) disputed() bool {
	return slices.ContainsFunc(l.listed, func(key string) bool {
		_, denied := l.pool.mem.round.parts[key]
		return denied
	})
}

func (l *leftovers) ListParts(ctx context.Context, group string, kind cloud.ResourceType) ([]cloud.Part, error) {
	p := l.pool
	list, at, err := p.ListParts(ctx, group, kind, l.notBefore)
	if err != nil {
		return nil, err
	}
	if at.Before(l.oldest) {
		l.oldest = at
	}
	if all := p.Inv.All(); len(all) > 0 {
		newest := slices.MaxFunc(all, func(a, b *inventory.Machine) int { return a.Created.Compare(b.Created) })
		l.behind = l.behind || slices.ContainsFunc(ownParts(newest.VM), func(id cloud.ID) bool { return id.Is(kind) && p.isInGroup(id) && !list.Keys[id.Key()] })
	}

	parts, covered := map[string]cloud.Part{}, -1
	var doubted []cloud.ID
	for _, part := range slices.Concat(list.ByPool[p.Config.Ref], p.untaggedDisks(list.Untagged)) {
		if m := p.userOf(part); m != nil {
			covered = max(covered, p.numberShownBy(part, m))
			continue
		}
		if parts[part.ID.Key()] = part; len(part.UsedBy) > 0 || p.mem.round.has(part.ID) {
			doubted = append(doubted, part.ID)
		}
		if p.Config.Ref.Owns(part.Tags) {
			l.listed = append(l.listed, part.ID.Key())
		}
	}
	if err := l.readDirectly(ctx, parts, append(doubted, p.partsAbove(kind, covered)...)); err != nil {
		return nil, err
	}
	if kind == cloud.TypeDisk {
		if err = l.claimOrphans(ctx, parts); err == nil {
			err = l.disownKept(ctx, parts)
		}
	}
	return slices.Collect(maps.Values(parts)), err
}

// readDirectly corrects parts by what direct reads of these show, in this sweep or earlier in the round.
func (l *leftovers) readDirectly(ctx context.Context, parts map[string]cloud.Part, ids []cloud.ID) (err error) {
	for _, id := range ids {
		key := id.Key()
		if known, read := l.pool.mem.round.parts[key]; read {
			if delete(parts, key); known != nil {
				parts[key] = *known
			}
			continue
		}
		if part, listed := parts[key]; l.inService(id) || listed && len(part.UsedBy) == 0 {
			continue
		}
		if l.reads >= l.mostReads {
			l.unread = true
			continue
		}
		l.reads++
		if parts[key], err = l.GetPart(ctx, id); errors.Is(err, cloud.NotFound) {
			delete(parts, key)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (l *leftovers) claimOrphans(ctx context.Context, disks map[string]cloud.Part) error {
	p := l.pool
	for _, key := range slices.Sorted(maps.Keys(disks)) {
		disk := disks[key]
		if l.inService(disk.ID) || !provision.Unowned(disk.Tags) {
			continue
		}
		switch claimed, err := p.claimOrphan(ctx, disk); {
		case errors.Is(err, cloud.NotFound):
			delete(disks, key)
			p.mem.round.note(disk.ID, nil, p.Now)
			l.listed = append(l.listed, key)
		case err != nil:
			return err
		case p.Config.Ref.Owns(claimed.Tags):
			disks[key] = claimed
			delete(l.read, key)
			delete(p.mem.round.parts, key)
			p.noteOtherPart(disk.ID)
		}
	}
	return nil
}

// DeletePart has the next sweep read the part again.
func (l *leftovers) DeletePart(ctx context.Context, id cloud.ID) (cloud.Operation, error) {
	delete(l.pool.mem.round.parts, id.Key())
	op, err := l.Backend.DeletePart(ctx, id)
	if err == nil {
		delete(l.pool.mem.round.found, id.Key())
	}
	return op, err
}

// GetPart reads a part once for each sweep, and notes one that is absent or someone else's.
func (l *leftovers) GetPart(ctx context.Context, id cloud.ID) (cloud.Part, error) {
	if part, read := l.read[id.Key()]; read {
		return part, nil
	}
	part, err := l.Backend.GetPart(ctx, id)
	if err == nil {
		l.read[id.Key()] = part
	}
	p := l.pool
	switch {
	case errors.Is(err, cloud.NotFound):
		p.mem.round.note(id, nil, p.Now)
	case err != nil:
	case p.Config.Ref.Owns(part.Tags):
		if len(part.UsedBy) == 0 {
			p.mem.round.noteFound(id)
		}
		if number, derived := p.numberOf(p.vmOfPart(id.Name())); derived && p.Config.Leaving() {
			p.mem.numbers = p.mem.numbers.Including(number)
		}
		// Only its NIC leads to the address of an adopted machine.
		for _, ip := range part.PublicIPs {
			p.noteOtherPart(ip)
		}
	case len(part.UsedBy) == 0 && id.Is(cloud.TypeDisk) && isUnclaimed(part):
		p.mem.round.note(id, &part, p.Now)
	default:
		p.mem.round.note(id, nil, p.Now)
	}
	return part, err
}

func isUnclaimed(disk cloud.Part) bool {
	_, unclaimed := provision.Unclaimed(disk)
	return unclaimed
}

// inService returns a test for the parts of the pool's machines, and of those to come.
func (p *pool) inService(step policy.Step) func(cloud.ID) bool {
	keys, vms := map[string]bool{}, map[string]bool{}
	for _, m := range p.Inv.All() {
		vms[strings.ToLower(m.ID.Name())] = true
		for _, id := range append(ownParts(m.VM), m.AvailabilitySetID) {
			keys[id.Key()] = true
		}
	}
	if !step.Settled {
		vms[string(p.newNames().names.ID(p.freeNumbers(1)[0]))] = true
	}
	if step.Replicas > 0 && p.needsAvailabilitySet() {
		for _, id := range p.availabilitySetIDs() {
			keys[id.Key()] = true
		}
	}
	return func(id cloud.ID) bool { return keys[id.Key()] || vms[p.vmOfPart(id.Name())] }
}

// userOf returns the machine that a part serves, or nil.
func (p *pool) userOf(part cloud.Part) *inventory.Machine {
	switch {
	case len(part.UsedBy) == 0 || part.ID.Is(cloud.TypeAvailabilitySet):
		return nil
	case part.ID.Is(cloud.TypePublicIP):
		return p.Inv.Find(p.ID(cloud.TypeVM, part.Tags.Get(provision.TagMachine)))
	}
	return p.Inv.Find(part.UsedBy[0])
}

// numberShownBy returns a machine's number if this part was made with it, and not for an earlier one of its
// name, or else -1. A list that shows such a part also shows those of all lower numbers.
func (p *pool) numberShownBy(part cloud.Part, m *inventory.Machine) int {
	number, ours := p.numberOf(m.Name)
	stamp := m.Tags.Get(provision.TagCreated)
	if ours && (stamp != "" && part.Tags.Get(provision.TagCreated) == stamp || !m.Created.IsZero() && !part.Created.Before(m.Created)) {
		return number
	}
	return -1
}

// partsAbove returns the parts that a list may lack which is known to be whole only up to a number.
func (p *pool) partsAbove(kind cloud.ResourceType, covered int) (ids []cloud.ID) {
	mem, leaving := p.mem, p.Config.Leaving()
	for _, name := range mem.otherParts[kind] {
		ids = append(ids, p.ID(kind, name))
	}
	if kind == cloud.TypeAvailabilitySet {
		// With no machine left, nothing says which name the set has.
		if leaving || len(p.Inv.All()) == 0 && p.needsAvailabilitySet() {
			ids = append(ids, p.availabilitySetIDs()...)
		} else if p.needsAvailabilitySet() || mem.availability.set.ID != "" {
			ids = append(ids, p.availabilitySetID())
		}
		return ids
	}
	numbers := mem.numbers
	switch {
	case leaving && numbers.IsEmpty():
		numbers.To = inventory.BlindLookAhead
	// Numbers that no machine bears out are those of a Status of any age. A NIC leads to the other parts of its number.
	case leaving && (mem.missedHistory || kind == cloud.TypeNIC && p.Inv.Arrivals() < max(1, mem.counted)):
		numbers = inventory.Span{From: numbers.From - inventory.LookBack, To: numbers.To + inventory.BlindLookAhead}
	case leaving:
		numbers = inventory.Span{From: numbers.From - inventory.LookBack, To: numbers.To + inventory.LookAhead}
	case !mem.sweeps.finishedOne && kind != cloud.TypeDisk:
		// The last Manager may have stopped between a machine's NIC and its VM.
		numbers.To += inventory.LookAhead
	}
	suffixes := p.partSuffixes(kind)
	for number := max(covered+1, numbers.From, numbers.To-2*driver.MaxInSet); number < numbers.To && len(suffixes) > 0; number++ {
		for _, s := range p.stems {
			for _, suffix := range suffixes {
				ids = append(ids, p.ID(kind, string(s.names.ID(number))+suffix))
			}
		}
	}
	return ids
}

// partSuffixes are what follows a machine's name in the names of its parts of one type.
func (p *pool) partSuffixes(kind cloud.ResourceType) (suffixes []string) {
	const vm = "vm"
	for _, b := range []*policy.Blueprint{&p.Config.Wanted, p.Config.Previous} {
		if b == nil || kind == cloud.TypePublicIP && !b.Template.PublicIP {
			continue
		}
		for _, id := range provision.PartIDs(p.Azure.Subscription(), p.Group, vm, b.Template).Parts() {
			if suffix := strings.TrimPrefix(id.Name(), vm); id.Is(kind) && !slices.Contains(suffixes, suffix) {
				suffixes = append(suffixes, suffix)
			}
		}
	}
	return suffixes
}

// noteOtherParts remembers those parts of a VM that is going whose names cannot be derived, such as the disks
// of its image or all parts of an adopted one.
func (p *pool) noteOtherParts(vm cloud.VM) {
	number, _ := p.numberOf(vm.Name)
	name := string(p.stemOf(&p.Config.Wanted.Template).names.ID(number))
	derived := append(provision.PartIDs(p.Azure.Subscription(), p.Group, name, p.Config.Wanted.Template).Parts(), p.availabilitySetIDs()[0])
	p.mem.availability.wasUsed = p.mem.availability.wasUsed || slices.ContainsFunc(p.availabilitySetIDs(), vm.AvailabilitySetID.Equal)
	for _, id := range append(ownParts(vm), vm.AvailabilitySetID) {
		if !slices.ContainsFunc(derived, id.Equal) {
			p.noteOtherPart(id)
		}
	}
	if vm.UID != "" && len(ownParts(vm)) > 0 && p.Config.Points(vm.ID) {
		p.mem.partsKnown[vm.ID.Key()] = true
		p.State.Untraced = p.State.Untraced && !p.knowsAdoptedParts()
	}
}

// knowsAdoptedParts reports whether this Manager has noted those of each VM that the spec names.
func (p *pool) knowsAdoptedParts() bool {
	return !slices.ContainsFunc(p.Config.Existing, func(id cloud.ID) bool {
		return id.Is(cloud.TypeVM) && !p.mem.partsKnown[id.Key()] && !p.Inv.IsForeign(id)
	})
}

func (p *pool) noteOtherPart(id cloud.ID) {
	i := slices.IndexFunc(observe.PartTypes, id.Is)
	if i < 0 || !p.isInGroup(id) || slices.Contains(p.mem.otherParts[observe.PartTypes[i]], id.Name()) {
		return
	}
	if p.mem.otherParts == nil {
		p.mem.otherParts = inventory.PartNames{}
	}
	p.mem.otherParts[observe.PartTypes[i]] = append(p.mem.otherParts[observe.PartTypes[i]], id.Name())
}

func (p *pool) isOfOtherRevision(m *inventory.Machine) bool {
	return m.Tags.Get(revision.TagRevision) != p.Target.Revision
}
