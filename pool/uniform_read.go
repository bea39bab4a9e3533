package pool

import (
	"context"
	"errors"
	"slices"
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
	// After retryShortAfter, a settled set that has more capacity than instances is asked for them
	// again. Azure may have failed to make them, and if a list only lags the write changes nothing.
	retryShortAfter = 4 * inventory.Lag
	// slowDelete is longer than any recorded delete of an instance.
	slowDelete = 3 * time.Minute
)

// setName derives from the fields that Azure cannot update, so that a repeated create
// collides and a successor does not.
func (u uniform) setName() string { return u.nameFor(u.target) }

func (u uniform) nameFor(b *blueprint) string {
	return strings.ToLower(names.Fit(u.cfg.Name, "", 44)) + "-" + names.Hash(6, u.cfg.Owner, u.cfg.Name, b.Fixed)
}

func (u uniform) numberings() (all []numbering) {
	for _, set := range u.mem.sets {
		all = append(all, instancesOf(set.ID))
	}
	for _, id := range u.mem.missingSets {
		if u.findSet(id) == nil {
			all = append(all, instancesOf(id))
		}
	}
	if len(u.mem.sets) == 0 && u.cfg.Kind == KindUniform {
		all = append(all, instancesOf(u.setID(u.setName())), singles(u).numbering())
	}
	return all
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
	expected := []cloud.ID{u.setID(u.nameFor(&u.cfg.wanted))}
	if u.cfg.previous != nil {
		expected = append(expected, u.setID(u.nameFor(u.cfg.previous)))
	}
	if err := u.readSets(ctx, idleInterval, expected...); err != nil {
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
		if set.Orchestration == cloud.Flexible || u.isSetMissing(set.ID) {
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
		if u.isSetMissing(set.ID) {
			continue
		}
		if err := u.optional(ctx, u.followMissing(ctx, set)); err != nil {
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
		u.mem.roster.Listed(inventory.List{Set: set.ID, VMs: vms, At: u.now})
		set.unlisted = min(set.unlisted, u.unseen(set))
		set.listedAt, set.listAt = u.now, time.Time{}
		if u.now.Sub(set.scaledAt) > inventory.Lag {
			// From here on the capacity speaks for them, unless they have failed.
			set.counted, set.owes, set.unlisted = set.counted && set.unlisted == 0, set.owes || set.unlisted > 0, 0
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
		return doubt{"the instances of " + set.ID.Name() + " are not found, though the set is", u.now.Add(5 * time.Second)}
	}
	if err != nil && u.isSetMissing(set.ID) {
		set.listedIn = 0
		return readErr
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
		if isInstanceOf(m.ID, set.ID) && (m.Created.After(l.after) || m.Created.IsZero() && !m.Missing && m.FirstSeen.After(set.scaledAt)) {
			l.added--
		}
	}
	return max(0, l.added)
}

func (u uniform) list(ctx context.Context) error {
	for _, set := range u.mem.sets {
		if set.listedIn != u.mem.passes && set.Orchestration != cloud.Flexible && !u.isSetMissing(set.ID) {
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

// followMissing looks for the end of a set's deletes, and for a second witness to each instance
// that a read has just missed.
func (u uniform) followMissing(ctx context.Context, set *scaleSet) error {
	seemsOver, err := u.followDeletes(ctx, set)
	if err != nil {
		return err
	}
	unproven := func() bool {
		return slices.ContainsFunc(u.mem.roster.All(), func(m *inventory.Machine) bool {
			missed := m.Missing && !m.Deleting() && !m.Refuted && m.ReadAt.After(set.witnessedAt)
			return (missed || seemsOver && m.Deleting()) && isInstanceOf(m.ID, set.ID)
		})
	}
	if seemsOver && pages(capacityOf(set.ScaleSet)) > 1 && set.listedIn != u.mem.passes {
		u.askDeletion(ctx, set)
	}
	// A set that is making instances has not settled, but its list is newer than the old ones.
	if unproven() && (u.tally(set.ID).creating+set.unlisted == 0 || set.listedIn == u.mem.passes) {
		if read, err := u.readSet(ctx, set.ID); read != set {
			return err
		}
		u.compare(set)
	}
	if unproven() && set.listedIn != u.mem.passes && (!seemsOver || u.tally(set.ID).live+set.unlisted > 0) {
		err = u.listSet(ctx, set)
	}
	set.witnessedAt = u.now
	return err
}

// askDeletion takes our own delete's success as the second witness, which is cheaper than a long list.
func (u uniform) askDeletion(ctx context.Context, set *scaleSet) {
	succeeded := map[cloud.Operation]bool{}
	for _, m := range u.mem.roster.All() {
		if !m.SurelyDeleting() || m.Deletion == "" || !isInstanceOf(m.ID, set.ID) {
			continue
		}
		if _, asked := succeeded[m.Deletion]; !asked {
			succeeded[m.Deletion] = u.hasSucceeded(ctx, &m.Deletion)
		}
		if succeeded[m.Deletion] {
			u.mem.roster.Gone(m.ID, u.now)
		}
	}
}

// followDeletes reports whether no read shows any of a set's deleting instances any more. Only the
// last delete frees the set, so it stops at the first instance that is still going.
func (u uniform) followDeletes(ctx context.Context, set *scaleSet) (seemsOver bool, err error) {
	var going []*inventory.Machine
	for _, m := range u.mem.roster.All() {
		if m.Deleting() && isInstanceOf(m.ID, set.ID) {
			going = append(going, m)
		}
	}
	if len(going) == 0 || !u.dueAt(set.checkAt) {
		return false, nil
	}
	reads, seemsOver := 0, true
	for _, m := range going {
		listed := set.listedIn == u.mem.passes && m.Provisioning == cloud.Deleting && !m.Unlisted
		// What a list lacks needs no read of its own, unless the set does not bear the list out.
		overdue := u.now.Sub(m.DeletingSince) > slowDelete || set.Provisioning.Settled() || m.Deletion == ""
		due := !m.Missing && !m.Unlisted || overdue && !u.now.Before(u.mem.absences[m.Key].Recheck())
		if due && !listed && reads < maxBatch/4 {
			reads++
			if err := u.probe(ctx, []cloud.ID{m.ID}); err != nil {
				return false, err
			}
		}
		if u.mem.roster.Find(m.ID) == m && m.Deleting() && !m.Missing && (!m.Unlisted || m.ProbedAt.Equal(u.now)) {
			seemsOver = false
			break
		}
	}
	set.checkAt = u.now.Add(min(max(4*time.Second, u.now.Sub(going[0].DeletingSince)/20), time.Minute))
	u.dueAt(set.checkAt)
	return seemsOver, nil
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
		u.count(func(m *member) bool { return u.now.Sub(m.started) < u.cfg.readyTimeout }) > 0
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
