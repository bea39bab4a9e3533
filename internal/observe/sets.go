package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
	"github.com/azpool/azpool/internal/revision"
)

// A busy set is read again within these bounds, soon at first since most updates of a model take under a second.
const soonestWatch, latestWatch = 2 * time.Second, 30 * time.Second

// ReadSets finds the pool's scale sets, if the last list is that old. The list, which a group's pools share,
// only tells which sets are worth a direct read. expected returns those that it may not show yet.
func (o *Observer) ReadSets(ctx context.Context, every time.Duration, expected func() []cloud.ID) error {
	notBefore := o.Now.Add(-every + time.Nanosecond)
	if o.SetsDue {
		notBefore = o.SharedSince(o.SetsAt)
	} else if !o.DueOrRequeue(o.SetsAt.Add(every)) {
		return nil
	}
	listed, at, err := o.Shared.sets.Get(ctx, strings.ToLower(o.Group), notBefore, o.Now, func() ([]cloud.ScaleSet, error) {
		sets, err := o.Azure.ListScaleSets(ctx, o.Group)
		return sets, request.IgnoreMissingGroup(err)
	})
	if err != nil && !o.SetsDue {
		return o.Optional(ctx, err)
	} else if err != nil {
		return err
	}

	inv := &o.Inv
	inv.ListedSets = listed
	var worthReading []cloud.ID
	for _, set := range inv.Sets {
		if shown := inv.ListedSet(set.ID); set.ReadIn == 0 || !at.Before(set.SeenAt) && (shown == nil || inventory.Differ(*shown, set.ScaleSet)) {
			worthReading = append(worthReading, set.ID)
		}
	}
	for _, set := range listed {
		if o.Source.Covers(set.Tags, set.ID) && inv.FindSet(set.ID) == nil {
			worthReading = append(worthReading, set.ID)
			inv.ExpectSet(set.ID)
		}
	}
	if o.SetsDue {
		for _, name := range o.Hints.Sets {
			inv.ExpectSet(o.ID(cloud.TypeScaleSet, name))
		}
		for _, id := range append(expected(), o.Config.Existing...) {
			if _, err := cloud.ParseID(string(id)); err == nil && id.Is(cloud.TypeScaleSet) &&
				!slices.ContainsFunc(worthReading, id.Equal) && inv.FindSet(id) == nil && !slices.Contains(o.setsTried, id) {
				worthReading = append(worthReading, id)
			}
		}
	}
	for _, id := range worthReading {
		if _, err := o.ReadSet(ctx, id); err != nil {
			return err
		}
		o.setsTried = append(o.setsTried, id)
	}
	o.SetsAt, o.SetsDue, o.setsTried = at, false, nil
	o.DueOrRequeue(at.Add(every))
	return nil
}

// ReadSet reads a set directly, at most once a pass. It returns nil if the set is absent, missing or not the pool's.
func (o *Observer) ReadSet(ctx context.Context, id cloud.ID) (*inventory.Set, error) {
	inv := &o.Inv
	known := inv.FindSet(id)
	if run, missed := inv.Absences[inventory.SetKey(id)]; missed && inv.IsSetMissing(id) && !o.DueOrRequeue(run.Recheck()) {
		return nil, nil
	} else if known != nil && known.ReadIn == inv.Pass && !missed {
		return known, nil
	}
	read, err := o.Azure.GetScaleSet(ctx, id)
	absent := errors.Is(err, cloud.NotFound)
	if err != nil && !absent {
		return nil, err
	}
	o.reads++
	// The success of our own delete is a second witness.
	deleted := absent && known != nil && o.hasSucceeded(ctx, known.Deletion)
	if absent && !deleted && (known != nil || inv.IsSetMissing(id)) || !absent && o.setLacksTags(read) {
		if run, believed := inv.MissSet(id, absent, o.Now); !believed {
			o.DueOrRequeue(run.Recheck())
			return nil, nil
		}
	}
	if o.NoteCandidate(id, read.Tags); absent || !o.Source.Covers(read.Tags, id) {
		inv.GiveUpSet(id, absent, o.Now)
		return nil, nil
	}
	inv.FoundSet(id)
	delete(inv.Foreign, id.Key())
	if known != nil && !known.Created.IsZero() && !read.Created.IsZero() && !known.Created.Equal(read.Created) {
		inv.DropSet(id, true, o.Now)
		known = nil
	}
	return o.mergeSet(ctx, read, known), nil
}

// mergeSet takes in a direct read of one of the pool's sets.
func (o *Observer) mergeSet(ctx context.Context, read cloud.ScaleSet, known *inventory.Set) *inventory.Set {
	inv, shown := &o.Inv, inventory.CapacityOf(read)
	earlier := inv.ListedSet(read.ID)
	if known != nil {
		earlier, read.Created = &known.ScaleSet, cmp.Or(read.Created, known.Created)
	}
	if earlier != nil {
		fillIn(&read, earlier)
	}
	trust, twice := inv.TrustCapacity(read, known, earlier, o.Now)
	if trust == inventory.IfRepeated {
		again, err := o.Azure.GetScaleSet(ctx, read.ID)
		if !errors.Is(err, cloud.NotFound) {
			o.Succeeded(ctx, err)
		}
		twice = inventory.CapacityOf(again) == shown
	}
	// Without a capacity, every write is kept back.
	if trust == inventory.Untrusted || trust == inventory.IfRepeated && !twice {
		read.Capacity = nil
	}

	if known == nil {
		known = inv.AddSet(read, o.ID(cloud.TypeScaleSet, read.ID.Name()), o.Now)
	} else if inventory.Differ(read, known.ScaleSet) && known.Provisioning.Settled() && known.Running == inventory.NotOurs {
		known.ListedIn = 0
	}
	// Someone else's write may have left failed instances, which the capacity need not count.
	grew := inventory.CapacityOf(read) > inventory.CapacityOf(known.ScaleSet)
	known.Uncompared = known.Uncompared || grew
	rewritten := known.Provisioning.Settled() && read.ETag != known.ETag
	if read.Provisioning != cloud.Succeeded && (grew || rewritten) || rewritten && known.Running == inventory.NotOurs {
		known.FailuresKnown = false
	}
	// Someone else's write is a new operation, which has not hung and may be deleting an instance.
	ours := known.Written && o.Now.Sub(known.SeenAt) < policy.PreemptAfter
	if read.ETag != known.ETag && read.ETag != "" && known.ETag != "" && !ours {
		known.BusySince, known.Running, known.RewrittenAt = time.Time{}, inventory.NotOurs, o.Now
	}
	known.Written = false
	known.ScaleSet, known.SeenAt, known.ReadIn, known.Shown, known.ShownTwice = read, o.Now, inv.Pass, &shown, twice
	if read.Provisioning.Settled() {
		known.BusySince, known.Running = time.Time{}, inventory.NotOurs
	} else if known.BusySince.IsZero() {
		known.BusySince = o.Now
	}
	inv.SawSet = true
	for _, name := range revision.ReadNotes(read.Tags).Siblings {
		inv.ExpectSet(o.ID(cloud.TypeScaleSet, name))
	}
	return known
}

// fillIn adds to a read what it left out and cannot have changed.
func fillIn(read, earlier *cloud.ScaleSet) {
	if len(read.Zones) == 0 {
		read.Zones = earlier.Zones
	}
	read.FaultDomains, read.Orchestration = cmp.Or(read.FaultDomains, earlier.FaultDomains), cmp.Or(read.Orchestration, earlier.Orchestration)
	if read.Orchestration == cloud.Flexible {
		read.Template = cmp.Or(read.Template, earlier.Template)
	}
}

// setLacksTags reports whether a read shows no tags, and nothing else says that this version of the set has none.
func (o *Observer) setLacksTags(read cloud.ScaleSet) bool {
	if len(read.Tags) > 0 || o.Inv.IsForeign(read.ID) {
		return false
	}
	if known := o.Inv.FindSet(read.ID); known != nil && len(known.Tags) == 0 && (known.ETag == read.ETag || o.Config.Goal == policy.ToRelease) {
		return false
	}
	listed := o.Inv.ListedSet(read.ID)
	return listed == nil || len(listed.Tags) > 0 || listed.ETag != read.ETag
}

// hasSucceeded reports whether Azure says so of an operation. If it cannot, time will tell.
func (o *Observer) hasSucceeded(ctx context.Context, op *cloud.Operation) bool {
	if op == nil || *op == "" {
		return op != nil
	}
	progress, err := o.Azure.Poll(ctx, *op)
	return err == nil && progress.Done && progress.Failure == nil
}

// WatchSets reads again each set that was written to without an answer, that is busy with a write which
// nothing else reports on, or that is missing.
func (o *Observer) WatchSets(ctx context.Context) error {
	watchAt := func(set *inventory.Set) bool {
		interval := min(max(soonestWatch, set.SeenAt.Sub(set.BusySince)/3), latestWatch)
		return !set.Provisioning.Settled() && set.Running == inventory.NotOurs && o.DueOrRequeue(set.SeenAt.Add(interval))
	}
	for _, set := range o.Inv.Sets {
		required := set.ReadIn == 0
		if !required && !watchAt(set) {
			continue
		}
		if _, err := o.ReadSet(ctx, set.ID); err != nil && (required || o.Optional(ctx, err) != nil) {
			return err
		}
		watchAt(set)
	}

	// A set that is found may name further ones.
	for tried := []cloud.ID(nil); ; {
		i := slices.IndexFunc(o.Inv.MissingSets, func(id cloud.ID) bool { return !slices.Contains(tried, id) })
		if i < 0 {
			return nil
		}
		tried = append(tried, o.Inv.MissingSets[i])
		if _, err := o.ReadSet(ctx, o.Inv.MissingSets[i]); err != nil {
			return err
		}
	}
}

// SetIsAsKnown reads a set in this pass, and reports whether it is still the pool's. It says why not.
func (o *Observer) SetIsAsKnown(ctx context.Context, set *inventory.Set) bool {
	if set == nil || set.ReadIn != o.Inv.Pass && o.WaitsFor(request.Reads) {
		return false
	}
	read, err := o.ReadSet(ctx, set.ID)
	if o.Succeeded(ctx, err) && read != set {
		o.SayChanged(set)
	}
	return read == set
}

// SayChanged has the next pass come at once, since a set is not as this one thought.
func (o *Observer) SayChanged(set *inventory.Set) {
	o.Wait(policy.ReasonInconsistentReads, "the scale set %s has changed; reading it again", set.ID.Name())
	o.RequeueWithin(policy.AtOnce)
}
