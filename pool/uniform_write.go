package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/supply"
)

// preemptAfter is how long a write that is not ours may keep a set busy before we write over it.
const preemptAfter = 5 * time.Minute

// writable reads a set and reports whether it may be updated now.
//
// A newer write preempts a running one. Over a delete that is unsafe: the instances may
// come back, and a capacity that left them out would make Azure pick victims of its own.
// Over a create it may fail the instance, which a capacity in the same write would then
// make a second time. So only a delete goes over running creates, and an update only over
// creates that have already survived one. This Manager's memory alone can tell what runs.
func (u uniform) writable(ctx context.Context, set *scaleSet) bool {
	return u.isFree(ctx, set, func() bool {
		stuck := u.now.Sub(set.busySince) > preemptAfter && u.tally(set.ID).creating+set.unlisted == 0
		return stuck || set.ours && set.deleted && !u.mem.wary
	})
}

// deletable is writable for a delete of instances.
func (u uniform) deletable(ctx context.Context, set *scaleSet) bool {
	return u.isFree(ctx, set, func() bool { return u.now.Sub(set.busySince) > preemptAfter || set.ours && !u.mem.wary })
}

func (u uniform) isFree(ctx context.Context, set *scaleSet, mayPreempt func() bool) bool {
	if u.goal == toPlan {
		return true
	}
	if n := u.tally(set.ID); n.deleting+n.missing > 0 || set.Provisioning == cloud.Deleting {
		return false
	}
	free := func() bool { return set.Provisioning.Settled() || mayPreempt() }
	if free() || set.ours && u.dueAt(latest(set.readAt.Add(5*time.Second), set.scaledAt.Add(30*time.Second))) {
		if u.held(reading) {
			return false
		}
		read, err := u.readSet(ctx, set.ID)
		if err != nil {
			u.failed(ctx, reading, err)
			return false
		}
		if read != set || set.listedIn == 0 {
			u.sayChanged(set)
			return false
		}
		if !u.compare(set) {
			u.sayInconsistent(set)
			return false
		}
	}
	if !free() {
		u.wait(ReasonBusy, "the scale set %s is %s", set.ID.Name(), set.Provisioning)
		u.soon(5 * time.Second)
		u.moving = true
	}
	return free()
}

// create raises the capacity. It never lowers it.
func (u uniform) create(ctx context.Context, grant supply.Grant, reason string) {
	set, n := u.current(), len(grant.Offerings)
	action := Action{VerbCreate, u.setName(), fmt.Sprintf("%s: %s", several(n, "more machine"), reason)}
	if set != nil {
		action.Target = set.ID.Name()
	}
	if u.goal == toPlan {
		u.did(ctx, action)
		return
	}
	// The machines of a predecessor count toward the surge too.
	if set == nil || !u.writable(ctx, set) || !u.capacitiesHold(ctx) {
		return
	}
	if u.mem.wary && u.now.Sub(set.listedAt) > 20*time.Second {
		set.listAt = u.now
		u.wait(ReasonInconsistentReads, "counting the instances of %s again, since some may have failed", set.ID.Name())
		u.soon(0)
		return
	}
	if !u.countFailed(ctx) {
		return
	}
	capacity := *set.Capacity + n
	if !set.disagrees.IsZero() {
		// The capacity already stands for machines that Azure failed to make.
		if capacity = u.tally(set.ID).live + n; capacity < *set.Capacity {
			u.sayInconsistent(set)
			return
		}
	}

	change := cloud.ScaleSetChange{Capacity: &capacity, Tags: set.Tags.With(u.ledgerTag(n))}
	op, err := u.updateSet(ctx, creating, set, change, action)
	switch {
	case err == nil:
		set.Capacity, set.ours, set.deleted, set.disagrees = &capacity, true, false, time.Time{}
		set.surge = u.newLedger(n)
		set.unlisted, set.scaledAt, set.listAt = set.unlisted+n, u.now, u.now.Add(40*time.Second)
		u.memo.Operation = &operation{Handle: op, Target: set.ID.Name(), Started: u.now.UTC(), Adds: n}
		if u.rebalancing() && u.count(always) >= u.budget.Replicas {
			u.memo.Trial.Rebalances++
		}
		for _, o := range grant.Offerings {
			grant.Spend(o)
		}
	case isShortage(err):
		// Half as many may fit.
		u.backOff(cloud.AsError(err), len(u.members)+u.pending()+n/2)
	}
}

// countFailed reports whether all failed instances are known. They may not count in the capacity, so
// that cannot show that a list lacks some.
func (u uniform) countFailed(ctx context.Context) bool {
	for _, set := range u.mem.sets {
		if set.counted {
			continue
		}
		n, key := instancesOf(set.ID), "instances "+set.ID.Name()
		ids := func() []cloud.ID {
			return u.unknown(n, u.highest(n, isListed)-lookBack, u.highest(n, anyMachine)+1+lookAhead+u.budget.MaxSurge)
		}
		if set.Provisioning == cloud.Succeeded && u.tally(set.ID).failed == 0 {
			set.counted = u.search(ctx, key, ids())
		} else {
			set.counted = u.searchPatiently(ctx, key, ids)
		}
		if !set.counted {
			u.wait(ReasonInconsistentReads, "counting the instances of %s by direct reads, since some may have failed", set.ID.Name())
			return false
		}
		set.owes = false
		delete(u.mem.absences, key)
	}
	return true
}

func (u uniform) canRemove() bool {
	return !u.held(deleting) && !slices.ContainsFunc(u.members, func(m *member) bool { return m.Deleting })
}

// remove deletes instances by name, one request to a set.
func (u uniform) remove(ctx context.Context, victims []victim) {
	for _, set := range u.mem.sets {
		var batch []victim
		for _, v := range victims {
			if isInstanceOf(v.vm.ID, set.ID) {
				batch = append(batch, v)
			}
		}
		if u.ledgerIsBehind(set) && !u.mem.holds[updating].wait.Overdue && (set.busySince.IsZero() || u.now.Sub(set.busySince) < preemptAfter) {
			batch = slices.DeleteFunc(batch, func(v victim) bool { return v.Created.After(u.mem.ledger.after) })
		}
		if !u.namesAreNoted(set) {
			batch = slices.DeleteFunc(batch, func(v victim) bool { return v.named })
		}
		if len(batch) == 0 || u.held(deleting) || !u.deletable(ctx, set) {
			continue
		}
		// confirm may find a delete running that no list has shown.
		if batch = u.confirm(ctx, batch); len(batch) > 0 && u.tally(set.ID).deleting+u.tally(set.ID).missing == 0 {
			u.deleteInstances(ctx, set, batch)
		}
	}
}

func (u uniform) deleteInstances(ctx context.Context, set *scaleSet, batch []victim) {
	ids, running := make([]cloud.ID, len(batch)), 0
	for i, v := range batch {
		if ids[i] = v.vm.ID; v.vm.Power == cloud.PowerRunning {
			running++
		}
	}
	op, err := u.instances.DeleteInstances(ctx, set.ID, ids)
	for _, v := range batch {
		v.vm.Deletion = op
	}
	if errors.Is(err, cloud.Invalid) || errors.Is(err, cloud.NotFound) {
		// One of them may have gone since it was read.
		set.listedIn = 0
	}
	set.readIn, set.ours = max(1, u.mem.passes-1), set.ours && err == nil
	if !u.deleted(ctx, batch, err) {
		set.readIn = 0
		return
	}

	// The slowest of several deletes ends later than the usual one.
	set.checkAt = u.now.Add([]time.Duration{4, 38, 44, 48}[min(running, 3)] * time.Second)
	set.Provisioning, set.ours, set.deleted = cloud.Updating, true, true
	if set.busySince = u.now; !set.listAt.IsZero() && running > 0 {
		set.listAt = set.checkAt
	}
	u.dueAt(set.checkAt)
}

// deleted records the outcome of a request to delete machines, and reports whether it was accepted.
func (p *pass) deleted(ctx context.Context, victims []victim, err error) bool {
	if err != nil {
		p.failed(ctx, deleting, err)
	} else {
		p.mem.holds[deleting] = hold{}
	}
	for _, v := range victims {
		if err == nil || unsure(err) {
			p.mem.roster.Deleted(v.vm, p.now, err != nil)
		}
		if err == nil {
			p.did(ctx, Action{VerbDelete, v.Name, v.reason})
		}
	}
	return err == nil
}

// finish deletes the sets that have been emptied, and waits for the last write to end.
func (u uniform) finish(ctx context.Context, settled bool) bool {
	current, finished := u.current(), true
	for _, set := range u.mem.sets {
		spent := u.goal == toDelete || current != nil && set != current
		switch n := u.tally(set.ID); {
		case set.Provisioning == cloud.Deleting:
			u.wait(ReasonDeleting, "the scale set %s is being deleted", set.ID.Name())
			u.moving, finished = true, false
		case spent:
			finished = false
			// A predecessor stays until the end, since a rollback would need it.
			if set.ours = set.ours && n.live+n.deleting > 0; settled && n == (tally{}) && set.unlisted == 0 && u.writable(ctx, set) && u.isEmpty(set) {
				u.deleteSet(ctx, set, "it holds no machines and is no longer wanted")
			}
		case settled && !set.Provisioning.Settled() && u.memo.Operation != nil:
			// Nothing else is left to report on the write, so watchSets takes over.
			if set.ours {
				set.ours = false
				u.soon(0)
			}
			u.wait(ReasonBusy, "the scale set %s is %s", set.ID.Name(), set.Provisioning)
			u.moving, finished = true, false
		}
	}
	if u.goal == toDelete {
		return finished && u.nothingIsLeft(ctx)
	}
	if settled && u.goal != toPlan && slices.ContainsFunc(u.mem.sets, func(set *scaleSet) bool { return set.owes }) && !u.countFailed(ctx) {
		return false
	}
	return finished && current != nil && revision.Read(current.Tags).Model == u.target.Model && !u.tagsPending() &&
		!u.identitiesAreSpent(current) && u.noSetIsMissing("")
}

// isEmpty reports whether a set that seems to hold no instance may be deleted, which would take any that it did hold.
func (u uniform) isEmpty(set *scaleSet) bool {
	if u.goal == toPlan || capacityOf(set.ScaleSet) == 0 && set.shownTwice {
		return true
	}
	u.wait(ReasonInconsistentReads, "reading the capacity of %s once more before it is deleted", set.ID.Name())
	if capacityOf(set.ScaleSet) == 0 {
		u.soon(0)
	}
	return false
}
