package pool

import (
	"context"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
)

// tally counts a set's instances. Live ones are neither deleting nor missing, and include the
// creating ones and the failed ones, which are those that show Failed and have never served.
// Those that show Failed and have served are tainted.
type tally struct{ live, creating, failed, tainted, deleting, missing int }

func (u uniform) tally(set cloud.ID) (n tally) {
	for _, m := range u.mem.roster.All() {
		switch {
		case !isInstanceOf(m.ID, set):
		case m.Deleting():
			n.deleting++
		case m.Missing:
			n.missing++
		case m.Provisioning == cloud.Failed && !m.EverReady:
			n.live, n.failed = n.live+1, n.failed+1
		case m.Provisioning == cloud.Failed:
			n.live, n.tainted = n.live+1, n.tainted+1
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
	enough := capacity >= 0 && u.mayBeUncounted(set, n.live-n.failed-capacity, n.tainted)
	u.crossCheck(set, n)
	if enough && capacity <= n.live+n.deleting+n.missing+set.unlisted || set.Provisioning == cloud.Deleting {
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

// mayBeUncounted reports whether a capacity can be right that leaves out that many instances which may
// serve. A Ready Node outranks it, unless it has long said so and as many show Failed.
func (u uniform) mayBeUncounted(set *scaleSet, short, tainted int) bool {
	key := "capacity " + set.ID.Name()
	switch {
	case short <= min(u.uncounted(set), tainted):
		delete(u.mem.absences, key)
		return true
	case short <= tainted && set.readIn == u.mem.passes && u.mem.absences.Note(key, u.now).Lasting():
		if u.memo.Uncounted == nil {
			u.memo.Uncounted = map[string]int{}
		}
		u.memo.Uncounted[strings.ToLower(set.ID.Name())] = short
		return true
	}
	return false
}

func (u uniform) uncounted(set *scaleSet) int {
	if len(u.memo.Uncounted) == 0 {
		return 0
	}
	return max(0, u.memo.Uncounted[strings.ToLower(set.ID.Name())])
}

// crossCheck lets a set's capacity speak of single instances. One that is too low casts doubt on those
// that only a list shows. One that a settled set's other instances use up is the second witness
// to those that a read did not find.
func (u uniform) crossCheck(set *scaleSet, n tally) {
	capacity := capacityOf(set.ScaleSet)
	if capacity < 0 || capacity >= n.live && n.deleting+n.missing == 0 {
		return
	}
	var unseen []*inventory.Machine
	hearsay := false
	for _, m := range u.mem.roster.All() {
		switch {
		case !isInstanceOf(m.ID, set.ID):
		case m.Missing || m.Deleting() && m.Unlisted && m.Deletion != "":
			unseen = append(unseen, m)
		case !m.Confirmed && (!m.Ready || !m.DrainStarted.IsZero()) && !m.Deleting() && !m.Since.IsZero():
			hearsay, m.Doubtful = true, m.Doubtful || capacity < n.live
		}
	}
	// AKS deletes instances without keeping their set busy.
	if agents := u.mem.agentPool; !set.Provisioning.Settled() || u.cfg.Kind == KindAKS && (agents == nil || !agents.Provisioning.Settled()) {
		return
	}
	full := !hearsay && set.unlisted == 0 && capacity <= n.live && capacity >= n.live-n.failed-min(n.tainted, u.uncounted(set))
	for _, m := range unseen {
		if m.SurelyDeleting() && (m.Missing || full) {
			u.mem.roster.Gone(m.ID, u.now)
		} else if full && capacity == n.live && n.failed == 0 && m.Provisioning != cloud.Failed {
			m.Refuted = true
		}
	}
}

// capacitiesHold reads each set, and reports whether its capacity still matches its instances.
func (u uniform) capacitiesHold(ctx context.Context) bool {
	for _, set := range u.mem.sets {
		if set.readIn != u.mem.passes && u.held(reading) {
			return false
		}
		if read, err := u.readSet(ctx, set.ID); err != nil {
			u.failed(ctx, reading, err)
			return false
		} else if read != set {
			u.sayChanged(set)
			return false
		}
		if !u.compare(set) {
			u.sayInconsistent(set)
			return false
		}
	}
	return true
}

// shortForGood reports whether a set has long had more capacity than instances. That does not make
// the list right: the pool goes on only with what is safe whether or not they exist.
func (u uniform) shortForGood(set *scaleSet) bool {
	// A ledger cannot tell whose the unseen instances are, so it waits for them unless a write has failed.
	if set.Provisioning == cloud.Succeeded && set.Tags.Get(tagLedger) != "" {
		return false
	}
	return set.Provisioning.Settled() && set.listedAt.Sub(set.disagrees) > retryShortAfter && capacityOf(set.ScaleSet) > u.tally(set.ID).live
}

func (u uniform) consistent() bool {
	for _, set := range u.mem.sets {
		if set.Orchestration == cloud.Flexible {
			u.rejectKind("the Flexible scale set " + set.ID.Name())
			return false
		}
	}
	for _, m := range u.members {
		if !m.vm.Missing && u.setOf(m.vm.ID) == nil && m.vm.ID.Is(cloud.TypeVM) {
			u.rejectKind("single VMs, such as " + m.Name)
			return false
		}
	}
	if !u.noSetIsMissing(u.setID(u.setName())) {
		return false
	}
	for _, set := range u.mem.sets {
		// The Nodes may have shown more since the set was read.
		if !set.disagrees.IsZero() && !u.compare(set) {
			u.sayInconsistent(set)
			return false
		}
	}
	return true
}

func (u uniform) sayChanged(set *scaleSet) {
	u.wait(ReasonInconsistentReads, "the scale set %s has changed; reading it again", set.ID.Name())
	u.soon(0)
}

func (u uniform) sayInconsistent(set *scaleSet) {
	const format = "the scale set %s has capacity %d but lists %d instances; reading it again"
	if set.Capacity == nil {
		u.wait(ReasonInconsistentReads, "the scale set %s shows no capacity that two reads agree on; reading it again", set.ID.Name())
	} else {
		u.wait(ReasonInconsistentReads, format, set.ID.Name(), *set.Capacity, u.tally(set.ID).live)
	}
}

func (u uniform) pending() (n int) {
	for _, set := range u.mem.sets {
		if set.unlisted > 0 {
			set.unlisted = min(set.unlisted, u.unseen(set))
		}
		// A capacity is absolute, so the set that we scale cannot be given an unseen instance twice.
		if n += set.unlisted; set != u.current() || u.cfg.ExternalScaling || u.leaving() {
			n += u.hidden(set)
		}
	}
	return n
}

// hidden is how many instances a set's capacity counts that no read has shown and no write of ours explains.
func (u uniform) hidden(set *scaleSet) int {
	if set.disagrees.IsZero() {
		return 0
	}
	n := u.tally(set.ID)
	return max(0, capacityOf(set.ScaleSet)-n.live-n.deleting-n.missing-set.unlisted)
}
