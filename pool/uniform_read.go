package pool

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/names"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// uniform drives a pool of Uniform scale sets: one, or more while a successor takes over.
type uniform struct{ *pass }

const (
	// relistInterval is how long an unchanged set's instances go unread while their Nodes are Ready.
	relistInterval = time.Hour
	// After trustListAfter, a settled set that has more capacity than instances is taken
	// to have failed to make them.
	trustListAfter = 4 * inventory.Lag
)

// setName derives from the fields that Azure cannot update, so that a repeated create
// collides and a successor does not.
func (u uniform) setName() string {
	return strings.ToLower(names.Fit(u.cfg.Name, "", 44)) + "-" + names.Hash(6, u.cfg.Owner, u.cfg.Name, u.target.Fixed)
}

// current returns the set that can hold the target's machines, or nil.
func (u uniform) current() *scaleSet {
	for _, set := range u.mem.sets {
		if unowned, _ := u.unowned(set.Tags); unowned || revision.Read(set.Tags).Fixed == u.target.Fixed {
			return set
		}
	}
	return nil
}

func (u uniform) read(ctx context.Context) error {
	if err := u.readSets(ctx, idleInterval, u.setID(u.setName())); err != nil {
		return err
	}
	if err := u.readInstances(ctx); err != nil {
		return err
	}
	return u.optional(ctx, u.followOperation(ctx))
}

func (u uniform) readInstances(ctx context.Context) error {
	if err := u.watchSets(ctx); err != nil {
		return err
	}
	for _, set := range u.mem.sets {
		if set.Orchestration == cloud.Flexible {
			continue
		}
		var err error
		if set.listedIn == 0 {
			err = u.listSet(ctx, set)
		} else if u.listDue(set) {
			err = u.optional(ctx, u.listSet(ctx, set))
		}
		if err != nil {
			return err
		}
	}
	if err := u.settleDoubts(ctx); err != nil {
		return err
	}
	for _, set := range u.mem.sets {
		if err := u.optional(ctx, u.followDeletes(ctx, set)); err != nil {
			return err
		}
		if set.readIn == u.mem.passes {
			u.compare(set)
		}
	}
	return nil
}

func (u uniform) listDue(set *scaleSet) bool {
	every := relistInterval
	if u.mem.fromVM {
		every = idleInterval
	}
	n := u.tally(set.ID)
	manyDeleting := n.deleting > pages(n.live+n.deleting) && !u.now.Before(set.checkAt) && u.now.Sub(set.listedAt) >= 30*time.Second
	return manyDeleting || !set.listAt.IsZero() && u.dueAt(set.listAt) || !u.now.Before(set.listedAt.Add(every))
}

func (u uniform) listSet(ctx context.Context, set *scaleSet) error {
	vms, err := u.instances.ListInstances(ctx, set.ID)
	if err != nil && !errors.Is(err, cloud.NotFound) {
		return err
	}
	if err == nil {
		u.mem.roster.Listed(vms, u.now, func(m *inventory.Machine) bool { return isInstanceOf(m.ID, set.ID) })
		set.unlisted = min(set.unlisted, u.unseen(set))
		set.listedAt, set.listAt = u.now, time.Time{}
		if u.now.Sub(set.scaledAt) > inventory.Lag {
			set.unlisted = 0
		} else if set.unlisted > 0 {
			set.listAt = u.now.Add(10 * time.Second)
		}
	} else {
		set.readIn = 0
	}
	// The set's capacity is what a list is checked against.
	if n := u.tally(set.ID); set.readIn != 0 && set.Provisioning.Settled() && set.disagrees.IsZero() && n == (tally{live: capacityOf(set.ScaleSet)}) {
		set.listedIn = u.mem.passes
		return nil
	}
	still, readErr := u.readSet(ctx, set.ID)
	if still != nil && err != nil {
		return err
	}
	if set.listedIn = u.mem.passes; readErr != nil {
		set.readIn = 0
	}
	return readErr
}

// unseen is how many of the instances that our last scale-up added are not in the roster.
func (u uniform) unseen(set *scaleSet) int {
	l := set.surge
	for _, m := range u.mem.roster.All() {
		if isInstanceOf(m.ID, set.ID) && (m.Created.After(l.after) || m.Created.IsZero() && m.FirstSeen.After(set.scaledAt)) {
			l.added--
		}
	}
	return max(0, l.added)
}

func (u uniform) list(ctx context.Context) error {
	for _, set := range u.mem.sets {
		if set.listedIn != u.mem.passes && set.Orchestration != cloud.Flexible {
			if err := u.listSet(ctx, set); err != nil {
				return err
			}
		}
	}
	return nil
}

// listCost counts the read of the set that goes with its list.
func (u uniform) listCost() int { return pages(len(u.members)) + len(u.mem.sets) }

func (u uniform) listedAt() time.Time {
	oldest := u.now
	for _, set := range u.mem.sets {
		if set.listedAt.Before(oldest) {
			oldest = set.listedAt
		}
	}
	return oldest
}

// followDeletes looks for the end of a set's deletes. Only the last one frees the set, so
// it stops at the first instance that is still going.
func (u uniform) followDeletes(ctx context.Context, set *scaleSet) error {
	var going []*inventory.Machine
	for _, m := range u.mem.roster.All() {
		if m.Deleting() && isInstanceOf(m.ID, set.ID) {
			going = append(going, m)
		}
	}
	if len(going) == 0 || !u.dueAt(set.checkAt) {
		return nil
	}
	for i, m := range going {
		listed := set.listedIn == u.mem.passes && m.Provisioning == cloud.Deleting
		if !listed && i < maxBatch/4 {
			if err := u.probe(ctx, []cloud.ID{m.ID}); err != nil {
				return err
			}
		}
		if u.mem.roster.Find(m.ID) == m && m.Deleting() {
			set.checkAt = u.now.Add(min(max(4*time.Second, u.now.Sub(m.DeletingSince)/20), time.Minute))
			u.dueAt(set.checkAt)
			break
		}
	}
	return nil
}

// tally counts a set's instances. Live ones are not deleting; creating and failed ones are live too.
type tally struct{ live, creating, failed, deleting int }

func (u uniform) tally(set cloud.ID) (n tally) {
	for _, m := range u.mem.roster.All() {
		switch {
		case !isInstanceOf(m.ID, set):
		case m.Deleting():
			n.deleting++
		case m.Provisioning == cloud.Failed:
			n.live, n.failed = n.live+1, n.failed+1
		case m.Provisioning == cloud.Creating && !m.EverReady:
			n.live, n.creating = n.live+1, n.creating+1
		default:
			n.live++
		}
	}
	return n
}

// compare holds a freshly read capacity against the instances. Whether deleting and failed
// instances count in it is not documented, so either will do.
func (u uniform) compare(set *scaleSet) (agrees bool) {
	if set.Orchestration == cloud.Flexible {
		return true
	}
	n, capacity := u.tally(set.ID), capacityOf(set.ScaleSet)
	enough := capacity >= 0 && capacity >= n.live-n.failed
	if enough && capacity <= n.live+n.deleting+set.unlisted || set.Provisioning == cloud.Deleting {
		set.disagrees = time.Time{}
		return true
	}

	if set.disagrees.IsZero() {
		set.disagrees = u.now
	}
	if u.shortForGood(set) {
		return true
	}
	again := u.now
	if set.listedIn == u.mem.passes {
		again = u.now.Add(min(max(5*time.Second, u.now.Sub(set.disagrees)/2), time.Minute))
	}
	if set.listAt.IsZero() || again.Before(set.listAt) {
		set.listAt = again
	}
	u.soon(set.listAt.Sub(u.now))
	return false
}

// capacitiesHold reads each set, and reports whether its capacity still matches its instances.
func (u uniform) capacitiesHold(ctx context.Context) bool {
	for _, set := range u.mem.sets {
		if set.readIn != u.mem.passes && u.held(reading) {
			return false
		}
		if _, err := u.readSet(ctx, set.ID); err != nil {
			u.failed(ctx, reading, err)
			return false
		}
		if !u.compare(set) {
			u.sayInconsistent(set)
			return false
		}
	}
	return true
}

// shortForGood reports whether a set has had more capacity than instances for longer than
// any list lags.
func (u uniform) shortForGood(set *scaleSet) bool {
	return set.Provisioning.Settled() && set.listedAt.Sub(set.disagrees) > trustListAfter && capacityOf(set.ScaleSet) > u.tally(set.ID).live
}

func (u uniform) consistent() bool {
	for _, set := range u.mem.sets {
		if set.Orchestration == cloud.Flexible {
			u.reject(&cloud.FieldError{Field: "kind", Cause: "the pool's scale set " + set.ID.Name() + " is Flexible, and a pool's kind cannot change"})
			return false
		}
		if !set.disagrees.IsZero() && !u.shortForGood(set) {
			u.sayInconsistent(set)
			return false
		}
	}
	return true
}

func (u uniform) sayInconsistent(set *scaleSet) {
	const format = "the scale set %s has capacity %d but lists %d instances; reading it again"
	if set.Capacity == nil {
		u.wait(ReasonInconsistentReads, "the scale set %s shows no capacity; reading it again", set.ID.Name())
	} else {
		u.wait(ReasonInconsistentReads, format, set.ID.Name(), *set.Capacity, u.tally(set.ID).live)
	}
}

func (u uniform) pending() (n int) {
	for _, set := range u.mem.sets {
		n += set.unlisted
	}
	return n
}

// evidence dates an instance against its set's history, and adds the fields that it shows.
func (u uniform) evidence(m *inventory.Machine) rollout.Evidence {
	set := u.setOf(m.ID)
	if set == nil || !u.cfg.ref.Owns(set.Tags) {
		return rollout.Evidence{}
	}
	if text := set.Tags.Get(revision.TagHistory); text != set.historyText || set.history == nil {
		set.historyText, set.history = text, revision.ParseHistory(text)
	}
	epoch := set.history.At(m.Created)
	if epoch.Revision == "" && (len(set.history) <= 1 || set.Tags.Get(revision.TagRevision) != u.target.Revision) {
		epoch.Revision = set.Tags.Get(revision.TagRevision)
	}
	if epoch.Adopted && epoch.Revision == u.target.Revision {
		return rollout.Evidence{Revision: epoch.Revision}
	}
	return rollout.Evidence{Revision: epoch.Revision, Size: m.Size, Image: m.Image}
}

// rolledLately reports whether the set has changed revision and gained a machine a moment ago.
func (u uniform) rolledLately() bool {
	set := u.current()
	return set != nil && len(set.history) > 1 && !set.history[len(set.history)-2].Adopted &&
		u.count(func(m *member) bool { return u.now.Sub(m.Created) < u.cfg.readyTimeout }) > 0
}

// followOperation learns why a write failed. It polls only once the set says that one did.
func (u uniform) followOperation(ctx context.Context) error {
	op := u.memo.Operation
	if op == nil {
		return nil
	}
	set := u.findSet(u.setID(op.Target))
	if set != nil && (!set.Provisioning.Settled() || set.readAt.Before(op.Started)) {
		return nil
	}
	failed := set != nil && set.Provisioning != cloud.Succeeded
	// A set whose creation failed may be gone.
	if (failed || set == nil) && op.Handle != "" && u.goal != toPlan {
		progress, err := u.backend.Poll(ctx, op.Handle)
		if err != nil && !errors.Is(err, cloud.NotFound) && !errors.Is(err, cloud.Invalid) {
			return err
		}
		u.operationFailed(ctx, op, u.scrubbed(progress.Failure))
	} else if op.Adds == 0 {
		u.mem.reapplies = 0
	}
	u.telemetry.operationEnded(ctx, u.cfg.ref, u.now.Sub(op.Started))
	u.memo.Operation = nil
	return nil
}

func (u uniform) operationFailed(ctx context.Context, op *operation, failure *cloud.Error) {
	switch {
	case failure == nil:
	case op.Adds == 0:
		// Azure keeps the model even so, and an instance that stays broken fails every update.
		u.mem.reapplies++
		u.mem.reapply = u.mem.reapplies <= 2
		u.failed(ctx, updating, failure)
	case failure.Kind == cloud.Conflict:
	case u.tally(u.setID(op.Target)).failed == 0:
		// Otherwise the failed instances tell the cause themselves.
		u.telemetry.failed(ctx, u.cfg.ref, creating, failure)
		u.backOff(failure, len(u.mem.roster.All())+op.Adds/2)
	}
}
