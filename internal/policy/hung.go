package policy

import (
	"slices"
	"time"

	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/rollout"
)

// A group that holds the model takes no write while it deletes machines, since that may bring them back. If a
// delete hangs, a write without a count goes over it. The machine then comes back, to be deleted later, or
// stays on its way out, and each count that is written from then on allows for both.

const (
	// slowDelete is how long a delete is waited for as a rule. That doubles for a machine whose delete has been preempted before.
	slowDelete    = 30 * time.Minute
	mostDoublings = 3
)

// haste is how badly a write is needed that waits for a delete.
type haste int

const (
	unhurried haste = iota
	// pressed is for an outside scaler, or for a model that is to be freed.
	pressed
	// short is for a pool that cannot serve as it should.
	short
)

// patienceFor is how long a member's delete is waited for.
func (d *Decision) patienceFor(m *member, h haste) time.Duration {
	doublings := d.holdOn(OnMachine(Delete, m.vm)).Failures
	switch {
	// Its delete has outlasted one such write, and loses nothing by another.
	case m.vm.PreemptedAt.After(m.vm.DeletingSince):
		return 0
	case h == short:
		return PreemptAfter
	case h == unhurried:
		return slowDelete << min(doublings, mostDoublings)
	// The delete may only be slow, and is then the quickest way to free a model.
	case d.isAtModelLimit():
		doublings++
	}
	return min(PreemptAfter<<min(doublings, mostDoublings), slowDelete)
}

func (d *Decision) deleteHangs(m *member) bool {
	return m.Deleting && d.Now.Sub(m.vm.DeletingSince) > PreemptAfter
}

// getPastHungDeletes adds that write for each group that has one and that another step is waiting for.
func (d *Decision) getPastHungDeletes() {
	for _, g := range d.snap.Groups {
		waited, h := d.waitsFor(g)
		var hung []string
		for _, m := range d.members {
			if m.group != g || !m.Deleting || m.vm.DeletePreempted {
				continue
			}
			waited, hung = waited && d.DueOrRequeue(m.vm.DeletingSince.Add(d.patienceFor(m, h))), append(hung, m.Name)
		}
		step := Step{Verb: PreemptDeletes, Group: g, Tags: g.Tags, Reason: "the pool cannot wait for the deletion of " + FirstFew(hung)}
		// A delete's operation also waits for the creates that it went over.
		if len(hung) == 0 && waited && d.snap.DeletesConflict && !g.BusySince.IsZero() && d.Now.Sub(g.BusySince) > PreemptAfter {
			step.Reason = "an operation that does not end keeps the next delete out"
		} else if len(hung) == 0 {
			continue
		}
		if waited {
			d.add(step)
		}
	}
}

// waitsFor reports whether a step is to write to a group, and how badly the pool needs that.
func (d *Decision) waitsFor(g *inventory.Group) (waited bool, h haste) {
	if !d.can.HoldsModel || d.count(isLive) == len(d.members) && !d.snap.DeletesConflict {
		return false, unhurried
	}
	for _, step := range d.Steps {
		// Without Nodes a machine is chosen only when it can go at once.
		if (step.Group != g || step.Verb == WatchGroup) && (step.Verb != Drain || !d.snap.Nodes.None) {
			continue
		}
		switch waited = true; {
		// A machine that waits to be rebuilt is not lacking, but neither does it serve.
		case step.Verb == Upgrade && d.count(isAvailable) < d.budget.Floor():
			h = short
		// A model that no read showed may be the tenth.
		case (step.Verb == UpdateGroup || step.Verb == Upgrade) && d.State.Models.NearLimit(),
			(step.Verb == UpdateGroup || step.Verb == TagGroup) && d.cfg.ExternalScaling:
			h = max(h, pressed)
		}
	}
	if !waited {
		return false, unhurried
	}
	switch lacks := d.lacks(); {
	case lacks > d.count(func(m *member) bool { return m.Broken == freesAModel && m.Available() }):
		h = short
	case lacks > 0:
		h = max(h, pressed)
	}
	return true, h
}

// mayReturn is by how many a group's count must rise at least, for its hung machines. If these do not come
// back, Azure makes that many. Where the surge has no room for that, they are taken to stay on their way out
// once they, and the group's count, have said so for as long as a false reading can last.
func (d *Decision) mayReturn(g *inventory.Group) int {
	if g == nil || g.MayReturn == 0 {
		return 0
	}
	if d.hasRoomFor(g.MayReturn) || slices.ContainsFunc(d.members, func(m *member) bool {
		return m.group == g && m.vm.DeletePreempted && (m.vm.Doubtful || !d.DueOrRequeue(m.vm.PreemptedAt.Add(inventory.Patience)))
	}) {
		return g.MayReturn
	}
	return 0
}

func (d *Decision) hasRoomFor(n int) bool { return len(d.members)+d.snap.Unseen+n <= d.budget.Peak() }

// hasRoomToReturn says so if it has not.
func (d *Decision) hasRoomToReturn(g *inventory.Group) bool {
	n := d.mayReturn(g)
	if n == 0 || d.hasRoomFor(n) {
		return true
	}
	d.Wait(ReasonDeleting, "%s takes no new count until it is clear whether %s will come back", g.Name(), Several(n, "hung machine"))
	return false
}

// isStuck reports whether a member cannot be drained or deleted.
func (d *Decision) isStuck(m *member) bool {
	return d.deleteHangs(m) || m.Drain == rollout.Blocked && !m.Deleting || m.vm.Unreadable != "" && (m.vm.Missing || !m.Available()) ||
		len(d.in.Holds) > 0 && d.holdOn(OnMachine(Delete, m.vm)).Wait.Overdue
}

// slotsAreStuck reports whether such machines hold all of the surge, and no other is about to free a slot.
func (d *Decision) slotsAreStuck() bool {
	stuck := 0
	for _, m := range d.members {
		if d.isStuck(m) {
			stuck++
		} else if m.Deleting || m.Joining || m.Dead != "" {
			return false
		}
	}
	return stuck > 0 && stuck >= d.budget.MaxSurge && len(d.members)+d.snap.Unseen >= d.budget.Peak()
}
