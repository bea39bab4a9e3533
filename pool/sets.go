package pool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/template"
)

// readSets finds the pool's scale sets. The list, which the group's pools share, only
// tells which sets are worth a direct read. expected are sets that it may not show yet.
func (p *pass) readSets(ctx context.Context, every time.Duration, expected ...cloud.ID) error {
	mem := p.mem
	notBefore := p.now.Add(-every + time.Nanosecond)
	if mem.setsDue {
		notBefore = p.shareSince(mem.setsAt)
	} else if !p.dueAt(mem.setsAt.Add(every)) {
		return nil
	}
	listed, at, err := p.setLists.Get(ctx, strings.ToLower(p.group), notBefore, p.now, func() ([]cloud.ScaleSet, error) {
		sets, err := p.backend.ListScaleSets(ctx, p.group)
		return sets, ignoreMissingGroup(err)
	})
	if err != nil && !mem.setsDue {
		return p.optional(ctx, err)
	} else if err != nil {
		return err
	}

	mem.listedSets = listed
	var worthReading []cloud.ID
	for _, set := range mem.sets {
		i := slices.IndexFunc(listed, func(l cloud.ScaleSet) bool { return l.ID.Equal(set.ID) })
		if set.readIn == 0 || !at.Before(set.readAt) && (i < 0 || differs(listed[i], set.ScaleSet)) {
			worthReading = append(worthReading, set.ID)
		}
	}
	for _, set := range listed {
		if p.covers(set.Tags, set.ID) && p.findSet(set.ID) == nil {
			worthReading = append(worthReading, set.ID)
			p.expectSet(set.ID)
		}
	}
	if mem.setsDue {
		for _, name := range p.memo.Sets {
			p.expectSet(p.setID(name))
		}
		if p.cfg.Existing != nil && p.cfg.Kind != KindMachines && p.cfg.Kind != KindAKS {
			expected = append(expected, p.cfg.Existing.IDs...)
		}
		for _, id := range expected {
			if _, err := cloud.ParseID(string(id)); err == nil && !slices.ContainsFunc(worthReading, id.Equal) && p.findSet(id) == nil && !slices.Contains(mem.setsTried, id) {
				worthReading = append(worthReading, id)
			}
		}
	}
	for _, id := range worthReading {
		if _, err := p.readSet(ctx, id); err != nil {
			return err
		}
		mem.setsTried = append(mem.setsTried, id)
	}
	mem.setsAt, mem.setsDue, mem.setsTried = at, false, nil
	p.dueAt(at.Add(every))
	return nil
}

func differs(a, b cloud.ScaleSet) bool {
	return a.ETag != b.ETag || a.Provisioning != b.Provisioning || capacityOf(a) != capacityOf(b)
}

// capacityOf is -1 if Azure did not say.
func capacityOf(set cloud.ScaleSet) int {
	if set.Capacity == nil {
		return -1
	}
	return *set.Capacity
}

// A group that is gone holds nothing.
func ignoreMissingGroup(err error) error {
	if err != nil && cloud.AsError(err).Code == cloud.CodeGroupNotFound {
		return nil
	}
	return err
}

// readSet reads a set directly, at most once a pass. It returns nil if the set is absent, missing
// or not the pool's.
func (p *pass) readSet(ctx context.Context, id cloud.ID) (*scaleSet, error) {
	known := p.findSet(id)
	if run, missed := p.mem.absences[setKey(id)]; missed && p.isSetMissing(id) && !p.dueAt(run.Recheck()) {
		return nil, nil
	} else if known != nil && known.readIn == p.mem.passes && !missed {
		return known, nil
	}
	read, err := p.backend.GetScaleSet(ctx, id)
	absent := errors.Is(err, cloud.NotFound)
	if err != nil && !absent {
		return nil, err
	}
	spokenFor := known != nil || p.isSetMissing(id)
	if (absent && spokenFor || !absent && p.lacksTags(read)) && !p.missSet(ctx, id, absent) {
		return nil, nil
	}
	if p.foundSet(id); absent || !p.covers(read.Tags, id) {
		if p.mem.goneSets[id.Key()] = true; absent {
			delete(p.mem.foreign, id.Key())
		} else {
			p.mem.foreign[id.Key()] = id
		}
		if !absent || spokenFor {
			p.dropSet(id, absent)
		}
		return nil, nil
	}
	delete(p.mem.goneSets, id.Key())
	delete(p.mem.foreign, id.Key())

	if known != nil && !known.Created.IsZero() && !read.Created.IsZero() && !known.Created.Equal(read.Created) {
		p.dropSet(id, true)
		known = nil
	}
	capacity := capacityOf(read)
	read, twice := p.completeSet(ctx, read, known)
	if known == nil {
		known = p.addSet(read)
	} else if differs(read, known.ScaleSet) && known.Provisioning.Settled() && !known.ours {
		known.listedIn = 0
	}
	// Someone else's write may have left failed instances, which the capacity need not count.
	if read.Provisioning != cloud.Succeeded && (capacityOf(read) > capacityOf(known.ScaleSet) || known.Provisioning.Settled() && read.ETag != known.ETag) {
		known.counted = false
	}
	known.ScaleSet, known.readAt, known.readIn, known.shown, known.shownTwice = read, p.now, p.mem.passes, &capacity, twice
	if read.Provisioning.Settled() {
		known.busySince, known.ours = time.Time{}, false
	} else if known.busySince.IsZero() {
		known.busySince = p.now
	}
	p.mem.sawSet = true
	for _, name := range revision.ReadNotes(read.Tags).Siblings {
		p.expectSet(p.setID(name))
	}
	return known, nil
}

// completeSet fills in what a read left out and cannot change. It blanks a capacity that is not
// to be trusted, which keeps every write back: a capacity that is too low would have Azure pick
// victims of its own. twice says that two readings in a row have shown it.
func (p *pass) completeSet(ctx context.Context, read cloud.ScaleSet, known *scaleSet) (_ cloud.ScaleSet, twice bool) {
	earlier := p.listedSet(read.ID)
	if known != nil {
		earlier = &known.ScaleSet
	}
	if earlier != nil && len(read.Zones) == 0 {
		read.Zones = earlier.Zones
	}
	if earlier != nil {
		read.FaultDomains, read.Orchestration = cmp.Or(read.FaultDomains, earlier.FaultDomains), cmp.Or(read.Orchestration, earlier.Orchestration)
	}
	if earlier != nil && read.Orchestration == cloud.Flexible {
		read.Template = cmp.Or(read.Template, earlier.Template)
	}
	if known != nil {
		read.Created = cmp.Or(read.Created, known.Created)
	}
	capacity := capacityOf(read)
	twice = known != nil && known.shown != nil && *known.shown == capacity || known == nil && earlier != nil && !differs(*earlier, read)
	switch {
	case read.Orchestration == cloud.Flexible || capacity < 0:
	case read.Template == nil, known != nil && p.emptiedUnseen(known, capacity):
		read.Capacity = nil
	case twice:
	case known == nil || known.Capacity == nil || capacity < min(*known.Capacity, uniform{p}.tally(read.ID).live+known.unlisted+uniform{p}.hidden(known)):
		again, err := p.backend.GetScaleSet(ctx, read.ID)
		if err != nil && !errors.Is(err, cloud.NotFound) {
			p.failed(ctx, reading, err)
		}
		if twice = capacityOf(again) == capacity; !twice {
			read.Capacity = nil
		}
	}
	return read, twice
}

// emptiedUnseen reports whether a capacity has just fallen to zero over instances that no read has
// shown. No instance can then contradict it, so only time does.
func (p *pass) emptiedUnseen(set *scaleSet, capacity int) bool {
	key := "emptied " + set.ID.Name()
	if _, begun := p.mem.absences[key]; capacity == 0 && (begun || uniform{p}.hidden(set) > 0) && !p.mem.absences.Note(key, p.now).Lasting() {
		return true
	}
	delete(p.mem.absences, key)
	return false
}

func (p *pass) addSet(set cloud.ScaleSet) *scaleSet {
	added := &scaleSet{ScaleSet: set, readAt: p.now}
	p.mem.sets = append(slices.Clip(p.mem.sets), added)
	slices.SortFunc(p.mem.sets, func(a, b *scaleSet) int { return strings.Compare(a.ID.Key(), b.ID.Key()) })
	return added
}

// dropSet forgets a set and its instances.
func (p *pass) dropSet(id cloud.ID, gone bool) {
	p.mem.sets = slices.DeleteFunc(slices.Clone(p.mem.sets), func(set *scaleSet) bool { return set.ID.Equal(id) })
	for _, m := range p.mem.roster.All() {
		switch {
		case !isInstanceOf(m.ID, id):
		case gone:
			p.mem.roster.Gone(m.ID, p.now)
		default:
			p.mem.roster.Disown(m)
		}
	}
}

func (p *pass) findSet(id cloud.ID) *scaleSet {
	for _, set := range p.mem.sets {
		if set.ID.Equal(id) {
			return set
		}
	}
	return nil
}

// setOf returns the Uniform set that holds an instance, or nil.
func (p *pass) setOf(instance cloud.ID) *scaleSet {
	for _, set := range p.mem.sets {
		if isInstanceOf(instance, set.ID) {
			return set
		}
	}
	return nil
}

func isInstanceOf(instance, set cloud.ID) bool {
	return len(instance) > len(set) && instance[len(set)] == '/' && instance[:len(set)].Equal(set)
}

func (p *pass) setID(name string) cloud.ID {
	return cloud.NewID(p.backend.Subscription(), p.group, cloud.TypeScaleSet, name)
}

// createSet makes a set, which the next pass reads.
func (p *pass) createSet(ctx context.Context, set cloud.ScaleSet, reason string) (op cloud.Operation) {
	p.write(ctx, creating, Action{VerbCreate, set.ID.Name(), reason}, func() (err error) {
		op, err = p.backend.CreateScaleSet(ctx, set)
		if err == nil || unsure(err) {
			made := p.addSet(set)
			made.Provisioning, made.counted = cloud.Creating, err == nil && capacityOf(set) <= 0
			p.foundSet(set.ID)
		} else if e := cloud.AsError(err); e.Code == cloud.CodePreconditionFailed {
			// It exists, whatever reads have said so far.
			p.foundSet(set.ID)
			delete(p.mem.goneSets, set.ID.Key())
			p.expectSet(set.ID)
			if ours, readErr := p.readSet(ctx, set.ID); ours == nil && readErr == nil && !p.isSetMissing(set.ID) {
				p.block(ReasonNotOurs, "the scale set %s exists and is not this pool's; adopt it or remove it", set.ID.Name())
			}
		}
		return err
	})
	return op
}

// updateSet writes to a set that this pass has read.
func (p *pass) updateSet(ctx context.Context, class requestClass, set *scaleSet, change cloud.ScaleSetChange, action Action) (op cloud.Operation, err error) {
	err = errSkipped
	p.write(ctx, class, action, func() error {
		op, err = p.backend.UpdateScaleSet(ctx, set.ScaleSet, change)
		if err == nil {
			set.Tags, set.Provisioning, set.busySince, set.readAt = change.Tags, cloud.Updating, p.now, p.now
		} else if set.readIn = 0; unsure(err) && class == creating {
			set.counted = false
		}
		set.ours = false
		if isShortage(err) && class == creating {
			return errShortage
		}
		return err
	})
	return op, err
}

// errShortage stands for a refusal that the back-off deals with.
var errShortage = &cloud.Error{Kind: cloud.Conflict, Message: "Azure has no room for all of the new machines"}

// deleteSet deletes a set that a direct read has just shown to be empty.
func (p *pass) deleteSet(ctx context.Context, set *scaleSet, reason string) {
	p.write(ctx, deleting, Action{VerbDelete, set.ID.Name(), reason}, func() error {
		op, err := p.backend.DeleteScaleSet(ctx, set.ID)
		if set.readIn = 0; err == nil {
			set.Provisioning, set.deletion = cloud.Deleting, &op
		}
		return err
	})
}

// watchSets reads again each set that was written to without an answer, or that is busy
// with a write that nothing else reports on.
func (p *pass) watchSets(ctx context.Context) error {
	for _, set := range p.mem.sets {
		if set.readIn == 0 {
			if _, err := p.readSet(ctx, set.ID); err != nil {
				return err
			}
		} else if !set.Provisioning.Settled() && !set.ours && p.dueAt(set.readAt.Add(p.watchInterval(set))) {
			if _, err := p.readSet(ctx, set.ID); p.optional(ctx, err) != nil {
				return err
			}
		}
	}
	for _, set := range p.mem.sets {
		if !set.Provisioning.Settled() && !set.ours {
			p.dueAt(set.readAt.Add(p.watchInterval(set)))
		}
	}
	return p.findMissingSets(ctx)
}

// watchInterval starts short, since most updates of a model take under a second.
func (p *pass) watchInterval(set *scaleSet) time.Duration {
	return min(max(2*time.Second, set.readAt.Sub(set.busySince)/3), 30*time.Second)
}

func sameLocation(a, b string) bool {
	return template.NormalizeLocation(a) == template.NormalizeLocation(b)
}
