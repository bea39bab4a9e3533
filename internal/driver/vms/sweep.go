package vms

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/observe"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/internal/request"
	"github.com/azpool/azpool/machine"
)

const (
	// sweepInterval is how often a long rollout clears away what its deletes left behind.
	sweepInterval = time.Hour
	// soonestSweep is the shortest pause between sweeps that wait for something, and soonestRetire between
	// looks at a set that is to go.
	soonestSweep, soonestRetire = 5 * time.Second, 10 * time.Second
	// userLingers is how long after a delete a part may still show the user that has gone.
	userLingers = 4 * inventory.Lag
)

type sweepMemory struct {
	// mayHaveOrphans says that parts may be left over, and at is the time of the lists of the last sweep.
	mayHaveOrphans bool
	at             time.Time
	// finishedOne says that a sweep has found nothing, so that nothing is left of the last Manager's work.
	finishedOne bool
	// kinds are the types of part that a sweep must list. Nil, before the first clean one, is all.
	kinds []cloud.ResourceType
	// pending says that the last sweep left some parts to wait, listsBehind that its lists lacked the newest
	// machine's, and disputed that they showed one as ours that a direct read did not.
	pending, listsBehind, disputed bool
	// retryAt is when Azure lets a sweep go on that only makes sure.
	retryAt time.Time
	// lastCleared is when a sweep last deleted something.
	lastCleared time.Time
	// untagged has an entry for each part, by key, that Release has read. It is true if that is sure to be without our tags.
	untagged map[string]bool
}

// round is one time through the direct reads of the parts that the lists may lack. Any create or departure begins a new first one.
type round struct {
	// parts are those, by key, that it has not found with our tags. They are nil but for untagged disks, which may yet prove ours.
	parts map[string]*cloud.Part
	began time.Time
	// second says that an earlier round found the same, and found has the keys of the leftovers that this one has read and not deleted.
	second bool
	found  map[string]bool
	// released says that Release is through all parts, and sawBlank that one of them showed no tags at all.
	released, sawBlank bool
}

func (r *round) has(part cloud.ID) bool {
	_, has := r.parts[part.Key()]
	return has
}

func (r *round) note(id cloud.ID, part *cloud.Part, now time.Time) {
	if r.parts == nil {
		r.parts, r.began = map[string]*cloud.Part{}, now
	}
	r.parts[id.Key()] = part
}

func (r *round) noteFound(id cloud.ID) {
	if r.found == nil {
		r.found = map[string]bool{}
	}
	r.found[id.Key()] = true
}

// sweep reports whether no part is known or suspected to be left over.
func (p *pool) sweep(ctx context.Context, step policy.Step) bool {
	mem, sweeps := p.mem, &p.mem.sweeps
	if p.Config.Goal == policy.ToDelete && p.Config.Existing != nil && step.Settled && (mem.counted > p.Inv.Arrivals() || mem.resumedAtDelete && mem.missedHistory) {
		p.State.Untraced = true
	}
	// Parts that this Manager or the last has just made, and no number leads to, usually show by then.
	wholeAt := inventory.Latest(p.VMs.LastCreate, cmp.Or(p.State.Leaving, p.Inv.Began)).Add(inventory.Lag)
	if due, clean := p.sweepIsDue(step.Settled, wholeAt); !due || p.WaitsFor(request.Sweeps) {
		return clean
	}

	present, lists := p.noteNumbers(), p.leftovers(step)
	if !p.Now.Before(wholeAt) {
		lists.notBefore = inventory.Latest(lists.notBefore, wholeAt)
	}
	if !p.sweepOnce(ctx, lists, step.Settled) || !step.Settled {
		return false
	}
	if lists.unread {
		sweeps.retryAt = p.Now.Add(lists.retryAfter)
		p.RequeueWithin(max(soonestSweep, lists.retryAfter))
		return true
	}
	if sweeps.finishedOne = true; p.Config.Goal != policy.ToDelete && !lists.behind && (len(mem.round.parts) == 0 || mem.round.second) {
		mem.numbers, mem.otherParts = present, nil
	}
	// Protected machines may be of any earlier template.
	if !p.Now.Before(wholeAt) && p.Config.Existing == nil && !p.Inv.Any(p.isOfOtherRevision) {
		sweeps.kinds = []cloud.ResourceType{cloud.TypeNIC, cloud.TypeDisk}
	}
	return p.sweep(ctx, step)
}

// sweepIsDue also reports whether the pool may count as clean without one.
func (p *pool) sweepIsDue(settled bool, wholeAt time.Time) (due, clean bool) {
	mem, sweeps, deleting := p.mem, &p.mem.sweeps, p.Config.Goal == policy.ToDelete
	p.noteKindsInUse()
	// A direct read that missed a part is repeated once a false 404 would have passed.
	if r := mem.round; len(r.parts) > 0 && p.Now.Sub(r.began) >= inventory.Patience && (!deleting && !r.second || sweeps.pending) {
		mem.round, sweeps.mayHaveOrphans = round{second: (r.second || !deleting) && len(r.found) == 0}, true
	}
	sweeps.mayHaveOrphans = sweeps.mayHaveOrphans || p.listsMayHaveCaughtUp()

	switch {
	case !settled:
		// Addresses that leftovers hold may be what the pool is short of.
		short := p.State.Backoff.Reason == policy.ReasonQuota && sweeps.at.Before(p.State.Backoff.At)
		return sweeps.mayHaveOrphans && (short || p.Now.Sub(inventory.Latest(sweeps.at, p.Inv.Began, p.State.Trial.After)) >= sweepInterval), false
	case p.sweepOnlyMakesSure() && !p.DueOrRequeue(sweeps.retryAt):
		return false, true
	case sweeps.mayHaveOrphans || sweeps.at.IsZero():
		return true, false
	case !sweeps.at.Before(wholeAt):
		return false, true
	case p.DueOrRequeue(wholeAt):
		return true, false
	// A pool that this Manager found at rest is done, and is only checked once more.
	case p.VMs.LastCreate.Before(sweeps.at.Add(-inventory.Lag)) && !deleting:
		return false, true
	}
	p.Wait(policy.ReasonCleaningUp, "checking for leftovers at %s, when the lists should have caught up", policy.FormatTime(wholeAt))
	return false, false
}

// listsMayHaveCaughtUp reports whether to sweep again for lists that were behind. With no machine to tell that by,
// they may lack what the last Manager left for as long as a list can lag.
func (p *pool) listsMayHaveCaughtUp() bool {
	sweeps := &p.mem.sweeps
	pause, watched := p.Now.Sub(sweeps.at), sweeps.at.Sub(p.Inv.Began)
	undated := len(p.Inv.All()) == 0 && !p.Inv.FoundAtRest && watched < inventory.WorstLag && pause >= watched/2
	return pause >= policy.IdleInterval && (sweeps.listsBehind || undated)
}

// sweepOnce deletes the leftovers that it finds, and reports whether it found none.
func (p *pool) sweepOnce(ctx context.Context, lists *leftovers, settled bool) bool {
	sweeps := &p.mem.sweeps
	sweeper, err := machine.New(lists, &machine.Options{Clock: p.Azure.Clock})
	var swept machine.SweepResult
	if err == nil {
		swept, err = sweeper.Sweep(ctx, machine.SweepOptions{
			Group: p.Group, Owner: p.Config.Ref.Owner, Pool: p.Config.Ref.Pool, Kinds: p.kindsToSweep(), Keep: lists.inService,
			AnyAge: true, // Keep knows the machines that are being made.
		})
	}
	p.Log.Swept(ctx, len(swept.Found))
	var left []string
	for _, id := range swept.Deleted {
		sweeps.lastCleared, left = p.Now, append(left, id.Name()+" (deleting)")
		delete(p.Inv.Absences, observe.KeyPool)
		if p.Did(ctx, policy.Action{Kind: policy.ActDelete, Target: id.Name(), Reason: "it belongs to no machine"}); id.Is(cloud.TypeAvailabilitySet) {
			p.mem.availability = availabilityMemory{}
		}
	}
	if sweeps.mayHaveOrphans = true; err != nil {
		p.Failed(ctx, request.Sweeps, err)
		return false
	}

	for _, pending := range swept.Pending {
		// What someone else has put to use is no orphan, though it keeps a pool from being gone.
		if pending.Reason != machine.PendingInUse || p.Config.Goal == policy.ToDelete || p.Now.Sub(inventory.Latest(p.Inv.LastGone, sweeps.lastCleared)) <= userLingers {
			left = append(left, pending.ID.Name()+" ("+string(pending.Reason)+")")
		}
	}
	throttled := len(left) == 0 && swept.RequeueAfter > 0
	if throttled && p.sweepOnlyMakesSure() {
		lists.unread, lists.retryAfter = true, swept.RequeueAfter
	} else if throttled {
		left = append(left, "a list of parts that was throttled")
	}
	// A sweep that was only cut short goes on with the same lists.
	if !throttled || !settled {
		sweeps.at = lists.oldest
	}
	sweeps.pending, sweeps.listsBehind, sweeps.disputed = len(left) > 0 && !lists.unread && !throttled, lists.behind, lists.disputed()
	delay := min(max(swept.RequeueAfter, soonestSweep, p.Now.Sub(inventory.Latest(p.Inv.LastGone, p.VMs.LastCreate, p.Inv.Began))/8), policy.IdleInterval)
	if lists.unread && (len(left) > 0 || !p.sweepOnlyMakesSure()) {
		left, delay = append(left, "parts that the lists may lack"), soonestSweep
	}
	if sweeps.mayHaveOrphans, p.Holds[request.Sweeps] = len(left) > 0 || lists.unread, (request.Hold{}); len(left) > 0 && settled {
		p.Pause(request.Sweeps, delay, policy.ReasonCleaningUp, "waiting for "+policy.FirstFew(left))
	}
	return len(left) == 0
}

// sweepOnlyMakesSure reports whether an earlier round, of this Manager or the last, found the pool as it is now.
// It then stays at rest while its reads go on.
func (p *pool) sweepOnlyMakesSure() bool {
	return !p.Config.Leaving() && (p.mem.round.second || p.Inv.FoundAtRest && p.VMs.LastCreate.IsZero() && p.Inv.LastGone.IsZero())
}

// noteKindsInUse adds the types of part that the target's machines have to those that a sweep lists.
func (p *pool) noteKindsInUse() {
	kinds := &p.mem.sweeps.kinds
	add := func(kind cloud.ResourceType, used bool) {
		if used && *kinds != nil && !slices.Contains(*kinds, kind) {
			*kinds = append(*kinds, kind)
		}
	}
	add(cloud.TypePublicIP, p.Blueprint.Template.PublicIP)
	add(cloud.TypeAvailabilitySet, p.needsAvailabilitySet())
}

func (p *pool) kindsToSweep() []cloud.ResourceType {
	if p.mem.sweeps.kinds == nil || p.Config.Goal == policy.ToDelete || p.Config.Existing != nil {
		return observe.PartTypes
	}
	return p.mem.sweeps.kinds
}

// isEmpty reports whether a Flexible set holds no VM. Azure refuses to delete an occupied VMO, but an adopted
// set with a VM profile may take its members with it.
func (p *pool) isEmpty(ctx context.Context, set *inventory.Set) bool {
	if set == nil {
		return false
	}
	occupied, err := provision.Occupied(ctx, p.Azure.Machines, set.ID)
	switch {
	case err != nil:
		p.Failed(ctx, request.Deletes, err)
	case !occupied && !p.SetIsAsKnown(ctx, set):
	case occupied || set.Template != nil && (inventory.CapacityOf(set.ScaleSet) != 0 || !set.ShownTwice):
		pause := min(max(soonestRetire, p.Now.Sub(p.Inv.LastGone)/4), policy.IdleInterval)
		p.Pause(request.Deletes, pause, policy.ReasonCleaningUp, "the Flexible set "+set.ID.Name()+" still holds VMs")
	default:
		return true
	}
	return false
}

// nothingIsLeft ends a Delete or Release that is through with the parts. Lists and direct reads agree that
// nothing is left, which is enough unless the pool has had machines so lately that the lists may never have
// shown them. Then the direct reads are repeated once a false 404 would have passed.
func (p *pool) nothingIsLeft(ctx context.Context) bool {
	mem := p.mem
	if !p.verify(ctx) || p.awaitsOtherStems() {
		return false
	}
	vouched := !mem.sweeps.disputed && !mem.newest.IsZero() && p.Clocks().Azure.Sub(mem.newest) > inventory.LongAgo
	if !p.NoSetIsMissing() || !p.hasAllAdoptees(ctx) || !p.StaysAbsent(vouched) {
		mem.sweeps.mayHaveOrphans = p.Stale && p.Config.Goal == policy.ToDelete
		return false
	}
	if !vouched && !mem.round.second && p.Now.Sub(mem.round.began) >= inventory.Lag {
		mem.round, mem.verified, mem.sweeps.mayHaveOrphans, p.Stale = round{second: true}, false, true, true
		p.Wait(policy.ReasonCleaningUp, "nothing is left; reading each name once more")
		p.RequeueWithin(policy.AtOnce)
		return false
	}
	if p.Config.Goal == policy.ToDelete {
		if p.awaitsAdoptedParts() {
			return false
		}
		p.reportUnclaimed(ctx)
	}
	return true
}

// awaitsAdoptedParts holds a Delete that has lost all trace of a VM that it adopted. Only a list can name
// their parts, so it sweeps until no list can be that far behind.
func (p *pool) awaitsAdoptedParts() bool {
	mem, adoptedBy := p.mem, p.State.Leaving
	if !mem.oldestMade.IsZero() {
		adoptedBy = p.Now.Add(mem.oldestMade.Sub(p.Clocks().Azure))
	}
	wholeAt := adoptedBy.Add(inventory.WorstLag)
	if !p.State.Untraced || p.knowsAdoptedParts() || !mem.sweeps.at.Before(wholeAt) {
		return false
	}
	p.Wait(policy.ReasonCleaningUp, "Status does not tell of adopted VMs that are gone; watching the lists for their parts until %s", policy.FormatTime(wholeAt))
	if mem.sweeps.mayHaveOrphans = p.DueOrRequeue(mem.sweeps.at.Add(policy.IdleInterval)); mem.sweeps.mayHaveOrphans {
		p.RequeueWithin(policy.AtOnce)
	}
	return true
}
