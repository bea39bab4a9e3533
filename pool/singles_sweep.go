package pool

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/machine"
)

// sweepInterval is how often a long rollout clears away what its deletes left behind.
const sweepInterval = time.Hour

var partTypes = []cloud.ResourceType{cloud.TypeNIC, cloud.TypePublicIP, cloud.TypeDisk, cloud.TypeAvailabilitySet}

// finish deletes the VMOs that have been emptied, and the parts that belong to nothing.
func (s singles) finish(ctx context.Context, settled bool) bool {
	if s.goal == toPlan {
		return len(s.mem.sets) <= 1
	}
	if s.goal == toDelete && settled && s.cfg.Existing != nil && (!s.verify(ctx) || s.leavesUnadopted()) {
		return false
	}
	claimed := s.claimDisks(ctx)
	finished := s.sweep(ctx, settled) && claimed
	if !settled {
		return false
	}
	current := s.vmo()
	for _, set := range s.mem.sets {
		staying := func(m *member) bool { return m.Outdated == "" && m.vm.ScaleSetID.Equal(set.ID) }
		if set != current && (current == nil || s.count(staying) == 0) {
			s.retire(ctx, set)
			finished = false
		}
	}
	if s.goal == toDelete {
		if finished = finished && s.isAllGone(ctx); finished {
			s.reportUnclaimed(ctx)
		}
		return finished
	}
	if current != nil {
		_, mistagged := revision.ApplyTags(current.Tags, s.target.Template.Tags)
		if finished = finished && !mistagged; mistagged && len(s.Actions) == 0 {
			s.wait(ReasonBusy, "the Flexible set %s is yet to get the spec's tags", current.ID.Name())
		}
	}
	return finished && len(s.mistagged()) == 0 && s.noSetIsMissing("")
}

// isAllGone ends a Delete or Release that is through with the parts. Lists and direct reads agree that nothing is left,
// which is enough unless the pool has had machines so lately that the lists may never have shown them.
// Then the direct reads are repeated once a false 404 would have passed.
func (s singles) isAllGone(ctx context.Context) bool {
	mem := &s.mem.vms
	if !s.verify(ctx) {
		return false
	}
	if !s.nothingIsLeft(ctx) {
		mem.litter = s.mem.stale && s.goal == toDelete
		return false
	}
	if s.listsVouch() || mem.secondRound || s.now.Sub(mem.roundAt) < inventory.Lag {
		return true
	}
	mem.checkedParts, mem.secondRound, mem.verified, mem.litter, mem.partsReleased, s.mem.stale = nil, true, false, true, false, true
	s.wait(ReasonCleaningUp, "nothing is left; reading each name once more")
	s.soon(0)
	return false
}

// listsVouch reports whether the lists agree with the direct reads, and the pool's newest machine was made
// so long ago that every list shows it.
func (s singles) listsVouch() bool {
	newest := s.mem.vms.newest
	return !s.mem.vms.disputed && !newest.IsZero() && s.azureNow().Sub(newest) > inventory.LongAgo
}

// retire deletes a Flexible set if it is empty. Azure refuses to delete an occupied VMO,
// but an adopted set with a VM profile may take its members with it.
func (s singles) retire(ctx context.Context, set *scaleSet) {
	if set.Provisioning == cloud.Deleting {
		s.wait(ReasonDeleting, "the Flexible set %s is being deleted", set.ID.Name())
		s.moving = true
		return
	}
	if s.held(deleting) {
		return
	}
	occupied, err := provision.Occupied(ctx, s.machines, set.ID)
	if err == nil && !occupied {
		var read *scaleSet
		if read, err = s.readSet(ctx, set.ID); err == nil && read != set {
			uniform(s).sayChanged(set)
			return
		}
	}
	switch {
	case err != nil:
		s.failed(ctx, deleting, err)
	case occupied || set.Template != nil && (capacityOf(set.ScaleSet) != 0 || !set.shownTwice):
		wait := Wait{Reason: ReasonCleaningUp, Message: "the Flexible set " + set.ID.Name() + " still holds VMs"}
		s.mem.holds[deleting] = hold{until: s.now.Add(min(max(10*time.Second, s.now.Sub(s.mem.lastGone)/4), idleInterval)), wait: wait}
		s.held(deleting)
	default:
		s.deleteSet(ctx, set, "it holds no machines and is no longer wanted")
	}
}

// sweep reports whether no part is known or suspected to be left over.
func (s singles) sweep(ctx context.Context, settled bool) bool {
	mem := &s.mem.vms
	s.suspectTarget()
	present := s.noteNumbers()
	// A direct read that missed a part is repeated once a false 404 would have passed.
	if len(mem.checkedParts) > 0 && s.now.Sub(mem.roundAt) >= inventory.Patience && (s.goal != toDelete && !mem.secondRound || mem.waitsForParts) {
		mem.checkedParts, mem.secondRound, mem.litter = nil, mem.secondRound || s.goal != toDelete, true
	}
	mem.litter = mem.litter || mem.listsBehind && s.now.Sub(mem.swept) >= idleInterval
	// Parts that this Manager or the last has just made, and no number leads to, usually show by then.
	wholeAt := latest(mem.lastCreate, cmp.Or(s.memo.Leaving, s.mem.firstPass)).Add(inventory.Lag)
	unswept := mem.swept.Before(wholeAt)
	dirty := mem.litter || mem.swept.IsZero()
	switch {
	case !settled:
		// Addresses that leftovers hold may be what the pool is short of.
		short := mem.swept.IsZero() && s.memo.Backoff.Reason == ReasonQuota
		if !mem.litter || !short && s.now.Sub(latest(mem.swept, s.mem.firstPass, s.memo.Trial.After)) < sweepInterval {
			return false
		}
	case !dirty && !unswept:
		return true
	case !dirty && !s.dueAt(wholeAt):
		// A pool that this Manager found at rest is done, and is only checked once more.
		if done := mem.lastCreate.Before(mem.swept.Add(-inventory.Lag)) && s.goal != toDelete; done {
			return true
		}
		s.wait(ReasonCleaningUp, "checking for leftovers at %s, when the lists should have caught up", clock(wholeAt))
		return false
	}
	if s.held(sweeping) {
		return false
	}

	lists := s.sweptParts(settled)
	if !s.now.Before(wholeAt) {
		lists.notBefore = latest(lists.notBefore, wholeAt)
	}
	sweeper, err := machine.New(lists, &machine.Options{Clock: s.opts.Clock})
	var swept machine.SweepResult
	if err == nil {
		swept, err = sweeper.Sweep(ctx, machine.SweepOptions{
			Group: s.group, Owner: s.cfg.Owner, Pool: s.cfg.Name, Kinds: s.kindsToSweep(), Keep: lists.inService,
			AnyAge: true, // Keep knows the machines that are being made.
		})
	}
	s.telemetry.orphans(ctx, s.cfg.ref, len(swept.Found))
	for _, id := range swept.Deleted {
		mem.lastCleared = s.now
		delete(s.mem.absences, keyPool)
		if s.did(ctx, Action{VerbDelete, id.Name(), "it belongs to no machine"}); id.Is(cloud.TypeAvailabilitySet) {
			mem.availabilitySet = cloud.Part{}
		}
	}
	if mem.litter = true; err != nil {
		s.failed(ctx, sweeping, err)
		return false
	}

	mem.disputed = lists.disputed()
	var left []string
	for _, id := range swept.Deleted {
		left = append(left, id.Name()+" (deleting)")
	}
	for _, pending := range swept.Pending {
		// What someone else has put to use is not litter, though it keeps a pool from being gone.
		// Soon after a delete, its user may be gone already.
		if pending.Reason != machine.PendingInUse || s.goal == toDelete || s.now.Sub(latest(s.mem.lastGone, mem.lastCleared)) <= 4*inventory.Lag {
			left = append(left, pending.ID.Name()+" ("+string(pending.Reason)+")")
		}
	}
	if len(left) == 0 && swept.RequeueAfter > 0 {
		left = append(left, "a list of parts that was throttled")
	}
	if mem.waitsForParts, mem.listsBehind = len(left) > 0 && !lists.unread, lists.behind; lists.unread {
		left = append(left, "parts that the lists may lack")
	}
	mem.swept, mem.litter, s.mem.holds[sweeping] = lists.oldest, len(left) > 0, hold{}
	if mem.litter && settled {
		delay := min(max(swept.RequeueAfter, 5*time.Second, s.now.Sub(latest(s.mem.lastGone, mem.lastCreate, s.mem.firstPass))/8), idleInterval)
		if lists.unread {
			delay = 5 * time.Second
		}
		s.mem.holds[sweeping] = hold{until: s.now.Add(delay), wait: Wait{Reason: ReasonCleaningUp, Message: clip("waiting for " + some(left))}}
		s.held(sweeping)
	}
	if mem.litter || !settled {
		return false
	}
	if mem.interrupted = false; s.goal != toDelete && !lists.behind && (len(mem.checkedParts) == 0 || mem.secondRound) {
		mem.numbers, mem.otherParts = present, nil
	}
	// Protected machines may be of any earlier template.
	if !s.now.Before(wholeAt) && s.cfg.Existing == nil && s.count(func(m *member) bool { return m.Outdated != "" }) == 0 {
		mem.suspect = []cloud.ResourceType{cloud.TypeNIC, cloud.TypeDisk}
	}
	return s.sweep(ctx, settled)
}

// suspectTarget notes the kinds of part that the target's machines have.
func (s singles) suspectTarget() {
	mem := &s.mem.vms
	for kind, used := range map[cloud.ResourceType]bool{
		cloud.TypePublicIP: s.target.Template.PublicIP, cloud.TypeAvailabilitySet: s.cfg.needsAvailabilitySet(s.target.Template),
	} {
		if used && mem.suspect != nil && !slices.Contains(mem.suspect, kind) {
			mem.suspect = append(mem.suspect, kind)
		}
	}
}

func (s singles) kindsToSweep() []cloud.ResourceType {
	return slices.DeleteFunc(slices.Clone(partTypes), func(kind cloud.ResourceType) bool {
		return s.mem.vms.suspect != nil && s.goal != toDelete && s.cfg.Existing == nil && !slices.Contains(s.mem.vms.suspect, kind)
	})
}

// inService returns a test for the parts of the pool's machines, and of those to come.
func (s singles) inService(settled bool) func(cloud.ID) bool {
	prefix := s.namePrefix()
	ids, indexes := map[string]bool{}, map[int]bool{}
	for _, m := range s.mem.roster.All() {
		if index, ours := indexOf(m.Name, prefix); ours {
			indexes[index] = true
		}
		for _, id := range append(append([]cloud.ID{m.OSDiskID, m.AvailabilitySetID}, m.NICs...), diskIDs(m.VM)...) {
			ids[id.Key()] = true
		}
	}
	if !settled {
		indexes[s.freeIndexes(1)[0]] = true
	}
	ownSet := provision.AvailabilitySetID(s.backend.Subscription(), s.group, s.cfg.ref)
	wantsSet := s.goal != toDelete && s.budget.Replicas > 0 && s.cfg.needsAvailabilitySet(s.target.Template)

	return func(id cloud.ID) bool {
		if ids[id.Key()] || wantsSet && id.Equal(ownSet) {
			return true
		}
		name := id.Name()
		if len(name) <= len(prefix) {
			return false
		}
		number, _, _ := strings.Cut(name[len(prefix):], "-")
		index, ours := indexOf(name[:len(prefix)]+number, prefix)
		return ours && indexes[index]
	}
}

func diskIDs(vm cloud.VM) (ids []cloud.ID) {
	for _, disk := range vm.DataDisks {
		if disk.MadeWithVM {
			ids = append(ids, disk.ID)
		}
	}
	return ids
}
