package pool

import (
	"context"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// withNotes returns the tags of the set with that name, with what must outlive Status. Each set
// names the others, so that one direct read leads to them all though a list lacks them.
func (u uniform) withNotes(tags cloud.Tags, name string) cloud.Tags {
	if u.goal == toDelete {
		return tags
	}
	var siblings []string
	add := func(other string) {
		if other = strings.ToLower(other); !strings.EqualFold(other, name) && !slices.Contains(siblings, other) {
			siblings = append(siblings, other)
		}
	}
	for _, set := range u.mem.sets {
		add(set.ID.Name())
	}
	for _, id := range u.mem.missingSets {
		add(id.Name())
	}
	if u.cfg.Rollout.AllowSuccessor && u.current() == nil && u.stage != rollout.Halted {
		add(u.setName())
	}
	return revision.WithNotes(tags, siblings, u.memo.Named)
}

// announceSuccessor reports whether every set names the one that is about to be made.
func (u uniform) announceSuccessor(ctx context.Context) bool {
	announced := u.goal == toPlan || !slices.ContainsFunc(u.mem.sets, func(set *scaleSet) bool {
		return !slices.Contains(revision.ReadNotes(set.Tags).Siblings, u.setName()) &&
			slices.Contains(revision.ReadNotes(u.wantedTags(set)).Siblings, u.setName())
	})
	if announced || u.mem.holds[updating].wait.Overdue {
		return true
	}
	u.tagSets(ctx)
	u.wait(ReasonBusy, "the pool's scale sets are to name their successor %s first", u.setName())
	return false
}

// isPredecessorInList reports whether a listed set was the pool's under another spec. If it is gone, the
// list is from before that, and says nothing of what came after it.
func (u uniform) isPredecessorInList(set cloud.ScaleSet) bool {
	_, foreign := u.mem.foreign[set.ID.Key()]
	return u.cfg.ref.Owns(set.Tags) && !foreign && !u.mem.sawSet && !strings.EqualFold(set.ID.Name(), u.setName())
}

// hasNoUnseenPredecessor keeps a pool's only set empty until a list shows it. That list would also show
// the set of an earlier spec, whose name nothing else leads to once Status is lost.
func (u uniform) hasNoUnseenPredecessor(set *scaleSet) bool {
	if !u.cfg.Rollout.AllowSuccessor || u.goal == toPlan || len(u.mem.sets) > 1 || u.mem.roster.Arrivals() > 0 || u.budget.Replicas == 0 || u.listedSet(set.ID) != nil {
		return true
	}
	u.wait(ReasonInconsistentReads, "the list of scale sets lacks %s, and so may lack an older set of the pool", set.ID.Name())
	u.moving = true
	if pause := min(max(nodeInterval, u.mem.setsAt.Sub(u.mem.firstPass)/3), idleInterval); u.dueAt(u.mem.setsAt.Add(pause)) {
		u.mem.setsDue = true
		u.soon(0)
	}
	return false
}

// hasFirstCount gives an outside scaler's set the count that it was made without. That takes one
// write, since the scaler owns whatever count the first one leaves.
func (u uniform) hasFirstCount(ctx context.Context, set *scaleSet) bool {
	count := u.budget.Replicas
	if count == 0 || u.mem.ledger != firstLedger(count) || u.count(always)+u.pending() > 0 || u.goal == toPlan {
		return true
	}
	if b := &u.memo.Backoff; b.Failures > 0 && u.dueAt(b.until()) {
		b.Ceiling = max(b.Ceiling, count)
	}
	if grant := u.procure(ctx, make([]rollout.Create, count), 0); len(grant.Offerings) == count {
		u.create(ctx, grant, "it is the scaler's first count")
	}
	u.wait(ReasonBusy, "the scale set %s is yet to get its first machines", set.ID.Name())
	u.moving = true
	return false
}

// namesAreNoted reports whether a set records when each name in Remove was given. Until it does, a
// deleted instance's ID could pass to a new one, and its name with it.
func (u uniform) namesAreNoted(set *scaleSet) bool {
	// Failed creates may keep a set busy, and only deleting them frees it.
	stuck := !set.busySince.IsZero() && u.now.Sub(set.busySince) > preemptAfter
	return u.leaving() || stuck || u.mem.holds[updating].wait.Overdue || u.namesAreIn(set.Tags)
}
