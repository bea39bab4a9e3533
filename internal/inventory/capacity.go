package inventory

import (
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
)

const (
	// After retryShortAfter, a settled set that has more capacity than instances is asked for them
	// again. Azure may have failed to make them, and if a list only lags the write changes nothing.
	retryShortAfter = 4 * Lag
	// A set that disagrees with its list is listed again within these bounds.
	soonestRelist, latestRelist = 5 * time.Second, time.Minute
)

// Tally counts a set's instances. Live ones are neither deleting nor missing, and include the Creating
// ones and the Failed ones, which have never served. Those that show Failed and have served are Tainted.
// Preempted ones are among the Deleting, and Lingering ones have come back from such a delete and are still being created.
type Tally struct{ Live, Creating, Failed, Tainted, Deleting, Preempted, Lingering, Missing int }

// Tally counts the instances of a set.
func (inv *Inventory) Tally(set *Set) (n Tally) {
	for _, m := range inv.All() {
		switch {
		case !m.In(set):
		case m.Deleting() && m.DeletePreempted:
			n.Deleting, n.Preempted = n.Deleting+1, n.Preempted+1
		case m.Deleting():
			n.Deleting++
		// Its reads cannot say that it has gone, as the list and the capacity do.
		case m.Unreadable != "" && m.Unlisted && m.Refuted:
		case m.MayBeGone():
			n.Missing++
		case m.Provisioning == cloud.Failed && !m.EverReady:
			n.Live, n.Failed = n.Live+1, n.Failed+1
		case m.Provisioning == cloud.Failed:
			n.Live, n.Tainted = n.Live+1, n.Tainted+1
		case m.Provisioning == cloud.Creating && !m.PreemptedAt.IsZero():
			n.Live, n.Lingering = n.Live+1, n.Lingering+1
		case m.Provisioning == cloud.Creating && !m.EverReady:
			n.Live, n.Creating = n.Live+1, n.Creating+1
		default:
			n.Live++
		}
	}
	return n
}

// Compare holds a freshly read capacity against the instances, and sets ListAt if they disagree. Whether
// deleting and failed instances count in it is not documented, so either will do.
func (inv *Inventory) Compare(set *Set, now time.Time) (agrees bool) {
	if set.Orchestration == cloud.Flexible {
		return true
	}
	set.Uncompared = false
	n, capacity := inv.Tally(set), CapacityOf(set.ScaleSet)
	enough := capacity >= 0 && inv.mayBeUncounted(set, n.Live-n.Failed-capacity, n.Tainted, now)
	inv.crossCheck(set, n, now)
	if enough && capacity <= n.Live+n.Deleting+n.Missing+set.Unlisted || set.Provisioning == cloud.Deleting {
		set.Disagrees = time.Time{}
		return true
	}

	if set.Disagrees.IsZero() {
		set.Disagrees = now
	}
	if inv.ShortForGood(set) {
		return true
	}
	again, listed := now, set.ListedAt
	if set.ListedIn == inv.Pass {
		listed = now
	}
	if !listed.Before(set.Disagrees) {
		again = Latest(now, listed.Add(min(max(soonestRelist, listed.Sub(set.Disagrees)/2), latestRelist)))
	}
	if set.ListAt.IsZero() || again.Before(set.ListAt) {
		set.ListAt = again
	}
	return false
}

// mayBeUncounted reports whether a capacity can be right that leaves out that many instances which may
// serve. A Ready Node outranks it, unless it has long said so and as many show Failed.
func (inv *Inventory) mayBeUncounted(set *Set, short, tainted int, now time.Time) bool {
	key := "capacity " + set.ID.Name()
	switch {
	case short <= min(inv.uncounted(set), tainted):
		delete(inv.Absences, key)
		return true
	case short <= tainted && set.ReadIn == inv.Pass && inv.Absences.Note(key, now).Lasting():
		if inv.Uncounted == nil {
			inv.Uncounted = map[string]int{}
		}
		inv.Uncounted[strings.ToLower(set.ID.Name())] = short
		return true
	}
	return false
}

func (inv *Inventory) uncounted(set *Set) int {
	if len(inv.Uncounted) == 0 {
		return 0
	}
	return max(0, inv.Uncounted[strings.ToLower(set.ID.Name())])
}

// crossCheck lets a set's capacity speak of single instances. One that is too low casts doubt on those
// that only a list shows. One that a settled set's other instances use up is the second witness
// to those that a read did not find.
func (inv *Inventory) crossCheck(set *Set, n Tally, now time.Time) {
	capacity := CapacityOf(set.ScaleSet)
	if capacity < 0 || capacity >= n.Live && n.Deleting+n.Missing == 0 {
		return
	}
	var unseen []*Machine
	hearsay, unvouched, mayBeEvicted := false, false, false
	// A list that lacks an instance which stays is too old to say that another has gone.
	listIsWhole := n.Deleting > 0 && !inv.Any(func(m *Machine) bool { return m.In(set) && m.Unlisted && m.wasListed && !m.Missing && !m.Deleting() })
	for _, m := range inv.All() {
		// Without a Node's word, an instance may be gone that only a list shows, or that has not been read since the capacity.
		unread := m.Hearsay() || m.EverReady && !inv.NoNodes && m.directAt.Before(set.SeenAt)
		unvouched = unvouched || m.In(set) && unread && !m.Missing && !m.Deleting() && (m.Node == nil || !m.Ready)
		// A Node says Ready for a while after an eviction, which shows on no set.
		mayBeEvicted = mayBeEvicted || m.In(set) && m.Spot && !m.Missing && m.directAt.Before(set.SeenAt)
		switch {
		case !m.In(set):
		// Someone else's delete may have taken the place of ours, and a list that never showed the instance does not tell.
		case m.MayBeGone() || m.Deleting() && m.Unlisted && m.wasListed && m.Deletion != "" && listIsWhole:
			unseen = append(unseen, m)
		case !m.Confirmed && (!m.Ready || !m.DrainStarted.IsZero()) && !m.Deleting() && !m.Since.IsZero():
			hearsay, m.Doubtful = true, m.Doubtful || capacity < n.Live
		}
	}
	if !set.Provisioning.Settled() || inv.SetsAreDriven {
		return
	}
	full := !hearsay && set.Unlisted == 0 && capacity <= n.Live && capacity >= n.Live-n.Failed-min(n.Tainted, inv.uncounted(set))
	for _, m := range unseen {
		// A preempted delete may have brought its instance back, and the capacity would then count it.
		if m.SurelyDeleting() && (m.Missing && capacity <= n.Live+set.Unlisted || full) {
			inv.Gone(m.ID, now)
		} else if full && !unvouched && (m.Unlisted || !mayBeEvicted) && capacity == n.Live && n.Failed == 0 && !m.mayHaveFailed(set) {
			m.Refuted = true
		}
	}
}

// mayHaveFailed also holds of an instance that was last seen unfinished. Its set need not show that, since a later write hides it.
func (m *Machine) mayHaveFailed(set *Set) bool {
	return m.Provisioning == cloud.Failed || m.Provisioning != cloud.Succeeded && (!m.EverReady || set.Provisioning != cloud.Succeeded)
}

// ShortForGood reports whether a set has long had more capacity than instances. That does not make
// the list right: the pool goes on only with what is safe whether or not they exist.
func (inv *Inventory) ShortForGood(set *Set) bool {
	// A scaler's count cannot tell whose the unseen instances are, so it waits for them unless a write has failed.
	if set.Provisioning == cloud.Succeeded && set.Tags.Get(revision.TagSurge) != "" {
		return false
	}
	return set.Provisioning.Settled() && set.ListedAt.Sub(set.Disagrees) > retryShortAfter && CapacityOf(set.ScaleSet) > inv.Tally(set).Live
}

// Hidden is how many instances a set's capacity counts that no read has shown and no write of ours explains.
func (inv *Inventory) Hidden(set *Set) int {
	if set.Disagrees.IsZero() {
		return 0
	}
	n := inv.Tally(set)
	return max(0, CapacityOf(set.ScaleSet)-n.Live-n.Deleting-n.Missing-set.Unlisted)
}

// MayReturn is how many instances whose delete was preempted a set's capacity may leave out. A capacity that
// is at least that much higher takes no instance away, whether they go or stay.
func (inv *Inventory) MayReturn(set *Set) int {
	n := inv.Tally(set)
	return min(n.Preempted, max(0, n.Live+n.Preempted+set.Unlisted-CapacityOf(set.ScaleSet)))
}

// CountArrivals lowers a set's Unlisted by the instances of our last scale-up that have been seen since.
func (inv *Inventory) CountArrivals(set *Set) {
	if set.Unlisted == 0 {
		return
	}
	unseen := set.SurgeSize
	for _, m := range inv.All() {
		if m.In(set) && (m.Created.After(set.SurgeAfter) || m.Created.IsZero() && !m.Missing && m.FirstSeen.After(set.ScaledAt)) {
			unseen--
		}
	}
	set.Unlisted = min(set.Unlisted, max(0, unseen))
}

// TrustCapacity judges the capacity in a new read of a set, of which earlier is the last reading, if any. One
// that is too low would have Azure pick victims of its own when it is written back, so it needs a second reading.
func (inv *Inventory) TrustCapacity(read cloud.ScaleSet, known *Set, earlier *cloud.ScaleSet, now time.Time) (trust Trust, twice bool) {
	capacity := CapacityOf(read)
	// A reading from before our own write of a capacity bears out no later one.
	repeats := known != nil && known.Shown != nil && *known.Shown == capacity && (known.Capacity == nil || *known.Capacity == capacity)
	twice = repeats || known == nil && earlier != nil && !Differ(*earlier, read)
	switch {
	case read.Orchestration == cloud.Flexible || capacity < 0:
	case read.Template == nil, known != nil && inv.emptiedUnseen(known, capacity, now):
		return Untrusted, twice
	case twice && known != nil && known.Provisioning.Settled() && known.Running == NotOurs && read.ETag != known.ETag:
		// Someone else has written, so the earlier reading is of another version.
		return IfRepeated, false
	case twice:
	case known == nil || known.Capacity == nil || capacity < min(*known.Capacity, inv.mayHold(known)):
		return IfRepeated, false
	case known.OwesInstances && capacity < *known.Capacity:
		// Only the capacity speaks for instances that no list has shown.
		return IfRepeated, false
	}
	return Trusted, twice
}

// mayHold counts the instances of a set that are not known to be going. A capacity that leaves a missing one out is a witness against it.
func (inv *Inventory) mayHold(set *Set) int {
	n := inv.Tally(set)
	return n.Live + n.Missing + set.Unlisted + inv.Hidden(set)
}

// Trust is what a capacity that was read is worth.
type Trust int

// The answers of [Inventory.TrustCapacity].
const (
	Trusted Trust = iota
	IfRepeated
	Untrusted
)

// emptiedUnseen reports whether a capacity has just fallen to zero over instances that no read has
// shown. No instance can then contradict it, so only time does.
func (inv *Inventory) emptiedUnseen(set *Set, capacity int, now time.Time) bool {
	key := "emptied " + set.ID.Name()
	if _, begun := inv.Absences[key]; capacity == 0 && (begun || inv.Hidden(set) > 0) && !inv.Absences.Note(key, now).Lasting() {
		return true
	}
	delete(inv.Absences, key)
	return false
}
