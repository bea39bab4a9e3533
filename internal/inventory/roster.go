package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
)

const (
	// Lag is how long a list usually takes to show a write. It times reads, and no promise rests on it.
	Lag = 45 * time.Second
	// WorstLag is somewhat more than the longest that users report, which is an hour.
	WorstLag = 70 * time.Minute
	// LongAgo is the age from which a list that lacks a resource counts as a witness, though it
	// shows nothing newer.
	LongAgo = 24 * time.Hour
)

// Roster is the machines of one pool. It is not safe for concurrent use.
type Roster struct {
	// Pass numbers the pass under way, to tell what it has read.
	Pass int

	machines map[string]*Machine
	sorted   []*Machine
	// spelled finds a machine by an ID as it was last asked for, which saves folding its case.
	spelled map[cloud.ID]*Machine
	// buried holds the UIDs of VMs that a lagging list may still show.
	buried map[string]burial
	// revenants are VMs that were taken for lost, and that a list has gone on showing.
	revenants []cloud.ID
	// horizons holds, for each scope, the time that its last list was known to be as new as.
	horizons map[string]time.Time
	// highestGone holds, for each Uniform set, the highest number of an instance that has gone.
	highestGone map[string]int
	departed    []*Machine

	arrivals, changes int
}

type burial struct {
	at time.Time
	// recheck is when a list that still shows the VM calls for a direct read. It is zero for one that was being deleted.
	recheck time.Time
}

// TakeRevenants returns the VMs to read once more, in case the witnesses to their loss were both wrong.
func (r *Roster) TakeRevenants() []cloud.ID {
	ids := r.revenants
	r.revenants = nil
	return ids
}

// Changes counts the machines that the roster has ever taken in, missed or let go.
func (r *Roster) Changes() int { return r.changes }

// Arrivals counts the machines that the roster has ever taken in.
func (r *Roster) Arrivals() int { return r.arrivals }

// All returns the machines in order of name. The slice is valid until the next change.
func (r *Roster) All() []*Machine {
	if r.sorted == nil {
		r.sorted = slices.SortedFunc(maps.Values(r.machines), func(a, b *Machine) int {
			return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), strings.Compare(a.Name, b.Name), strings.Compare(a.Key, b.Key))
		})
	}
	return r.sorted
}

// Find returns a machine, or nil.
func (r *Roster) Find(id cloud.ID) *Machine {
	m := r.spelled[id]
	if m != nil && !m.dropped {
		return m
	}
	if m = r.machines[id.Key()]; m != nil {
		if r.spelled == nil || len(r.spelled) > 4*len(r.machines) {
			r.spelled = map[cloud.ID]*Machine{}
		}
		r.spelled[id] = m
	}
	return m
}

// TakeDeparted returns the machines that have gone since the last call.
func (r *Roster) TakeDeparted() []*Machine {
	departed := r.departed
	r.departed = nil
	return departed
}

// List is one list of a pool's VMs.
type List struct {
	// Set is the Uniform set whose instances these are, or empty for single VMs.
	Set cloud.ID
	VMs []cloud.VM
	At  time.Time
	// Newest is the birth of the newest VM in the reply, the pool's or not.
	Newest time.Time
	// Shows, if set, reports whether the reply has a VM by that key, the pool's or not.
	Shows func(key string) bool
}

// scopeOf is the key of the lists that cover a VM.
func scopeOf(key string) string {
	set, _, _ := strings.Cut(key, "/virtualmachines/")
	if !strings.Contains(set, "/virtualmachinescalesets/") {
		return ""
	}
	return set
}

// Listed merges a list. One that shows a VM is newer than that VM, and so than all older ones:
// only of those does its silence say anything.
func (r *Roster) Listed(list List) {
	maps.DeleteFunc(r.buried, func(_ string, b burial) bool { return list.At.Sub(b.at) > LongAgo })
	listed, horizon := make(map[string]bool, len(list.VMs)), list.At.Add(-LongAgo)
	if list.Newest.After(horizon) {
		horizon = list.Newest
	}
	for _, vm := range list.VMs {
		if vm.Created.After(horizon) {
			horizon = vm.Created
		}
		b, buried := r.buried[vm.UID]
		key := vm.ID.Key()
		if listed[key] = !buried && r.takeListed(key, vm, list.At); !b.recheck.IsZero() && list.At.After(b.recheck) {
			r.buried[vm.UID], r.revenants = burial{b.at, list.At.Add(list.At.Sub(b.at))}, append(r.revenants, vm.ID)
		}
	}

	scope := list.Set.Key()
	if r.horizons == nil {
		r.horizons = map[string]time.Time{}
	}
	r.horizons[scope] = horizon
	for _, m := range r.All() {
		shown, byName := listed[m.Key]
		if shown {
			m.Unlisted, m.wasListed = false, true
			continue
		}
		if m.scope != scope || list.At.Before(m.directAt) {
			continue
		}
		// A list may show it with the tags of another time.
		retagged := !byName && list.Shows != nil && list.Shows(m.Key)
		m.Unlisted, m.Refuted = !retagged, !retagged && (m.Refuted || m.olderThan(horizon))
		switch {
		case m.Deleting() && m.Refuted:
			r.Gone(m.ID, list.At)
		case !m.Missing && !m.Deleting() && (m.UID != "" || list.At.Sub(m.FirstSeen) > Lag):
			m.Doubtful = true
		}
	}
}

func (m *Machine) olderThan(t time.Time) bool { return !m.existedBy.IsZero() && !m.existedBy.After(t) }

// takeListed merges one entry of a list, and reports whether it is of the VM that has the name now.
func (r *Roster) takeListed(key string, vm cloud.VM, at time.Time) bool {
	m := r.machines[key]
	switch {
	case m == nil:
	case m.isAnother(vm):
		if vm.Created.Before(m.Created) {
			return false
		}
	case m.Missing && m.UID == "" && m.Hearsay():
		m.merge(vm, at)
		m.Missing, m.Doubtful = true, true
		return true
	case at.Before(m.ReadAt) || m.Missing:
		return true
	case vm.Provisioning == cloud.Creating && m.Provisioning.Settled():
		m.ReadAt = at
		return true
	case m.UID == "" && !r.isNewest(key, vm), m.contradicts(vm):
		// A delete that was just accepted is not expected in a list yet.
		m.Doubtful = m.Doubtful || !m.Deleting() || at.Sub(m.directAt) > Lag
		return true
	// The gate takes this pass's direct read for how the VM stands, so a list may only fill its gaps.
	case m.ProbedIn == r.Pass && m.Confirmed:
		vm = completed(m.VM, vm)
	}
	r.incarnation(key, vm, at).merge(vm, at)
	return true
}

// isNewest reports whether a listed VM can be the one that the pool has just made. An earlier VM
// of that name carries other tags.
func (r *Roster) isNewest(key string, vm cloud.VM) bool {
	for name, value := range r.machines[key].Tags {
		if vm.Tags[name] != value {
			return false
		}
	}
	return true
}

// incarnation returns the record of this very VM, which it starts if need be.
func (r *Roster) incarnation(key string, vm cloud.VM, at time.Time) *Machine {
	m := r.machines[key]
	if m != nil && m.isAnother(vm) {
		r.Gone(m.ID, at)
		m = nil
	}
	if m == nil {
		if r.machines == nil {
			r.machines = map[string]*Machine{}
		}
		m = &Machine{Key: key, scope: scopeOf(key), FirstSeen: at, Fresh: vm.Provisioning == cloud.Creating, Unlisted: true}
		r.machines[key], r.sorted = m, nil
		r.arrivals++
		r.changes++
	}
	return m
}

// Read records a direct read.
func (r *Roster) Read(vm cloud.VM, now time.Time) {
	m := r.incarnation(vm.ID.Key(), vm, now)
	m.merge(vm, now)
	delete(r.buried, m.UID)
	m.StateOmitted, m.Extensions, m.Unreadable = vm.Provisioning == "", vm.Extensions, ""
	m.Confirmed, m.directAt, m.StatusAt, m.ProbedAt, m.ProbedIn = true, now, now, now, r.Pass
}

// Missed records a direct read that did not find a VM.
func (r *Roster) Missed(m *Machine, now time.Time) {
	if m.tentative {
		// If the create did happen, the next one of that name collides with it.
		r.Disown(m)
		return
	}
	if !m.Missing {
		r.changes++
	}
	// What spoke against an unreadable VM may be long out of date.
	m.Refuted = m.Refuted && m.Unreadable == ""
	m.Missing, m.Doubtful, m.Unreadable, m.ReadAt = true, false, "", now
}

// Unreadable records that a VM's direct reads have long failed. Unless its Node speaks for it, it is missing.
func (r *Roster) Unreadable(m *Machine, cause string, now time.Time) {
	missing := m.Missing || !m.Deleting() && (m.Node == nil || !m.Ready)
	if m.Unreadable == "" || missing != m.Missing {
		r.changes++
	}
	m.Missing, m.Unreadable, m.ReadAt = missing, cause, now
}

// Suspect records a VM that no read has shown, and that something else speaks for, such as a
// Node that was made at existedBy.
func (r *Roster) Suspect(id cloud.ID, existedBy, now time.Time) *Machine {
	vm := cloud.VM{ID: id, Name: id.Name()}
	if id.Is(cloud.TypeInstance) {
		vm.Name = id.Parent().Name() + "_" + id.Name()
	}
	m := r.incarnation(id.Key(), vm, now)
	m.merge(vm, now)
	m.existedBy, m.Doubtful, m.Missing, m.Unlisted = existedBy, true, true, true
	m.Refuted = m.olderThan(r.horizons[m.scope])
	return m
}

// Outcome is what came of a request to create a VM.
type Outcome int

// The outcomes.
const (
	Accepted Outcome = iota
	// Unanswered may or may not have happened.
	Unanswered
	// Collided found the name taken, by the pool or by someone else.
	Collided
)

// Started records a create.
func (r *Roster) Started(vm cloud.VM, now time.Time, outcome Outcome) {
	vm.Provisioning = cloud.Creating
	m := r.incarnation(vm.ID.Key(), vm, now)
	m.merge(vm, now)
	m.directAt, m.Doubtful, m.tentative = now, outcome != Accepted, outcome == Unanswered
	m.awaited, m.asked = outcome == Accepted, outcome != Collided
}

// Acted records an action that was accepted or, if unsure, may have been. power is what it leads through.
func (r *Roster) Acted(m *Machine, power cloud.PowerState, now time.Time, unsure bool) {
	m.ActedAt, m.directAt, m.ReadAt, m.ProbedIn, m.Doubtful = now, now, now, 0, unsure
	if m.Provisioning, m.Power, m.Actions = cloud.Updating, power, m.Actions+1; unsure {
		m.Power = ""
	}
	m.FailureCode, m.FailureMessage, m.AgentReady = "", "", false
}

// Deleted records a delete that was accepted or, if unsure, may have been.
func (r *Roster) Deleted(m *Machine, now time.Time, unsure bool) {
	m.DeletingSince, m.directAt, m.ReadAt, m.Doubtful, m.deleteUnanswered = now, now, now, unsure, unsure
}

// Disown drops a VM that is not the pool's.
func (r *Roster) Disown(m *Machine) {
	delete(r.machines, m.Key)
	r.sorted, m.dropped = nil, true
	r.changes++
}

// Gone records that a VM is known not to exist.
func (r *Roster) Gone(id cloud.ID, now time.Time) {
	m := r.Find(id)
	if m == nil {
		return
	}
	if m.UID != "" {
		if r.buried == nil {
			r.buried = map[string]burial{}
		}
		if r.buried[m.UID] = (burial{at: now}); !m.SurelyDeleting() {
			r.buried[m.UID] = burial{now, now.Add(Patience)}
		}
	}
	if number, err := strconv.Atoi(m.ID.Name()); err == nil && m.IsInstance() && number < MaxNumber {
		if r.highestGone == nil {
			r.highestGone = map[string]int{}
		}
		r.highestGone[m.scope] = max(r.highestGone[m.scope], number)
	}
	r.Disown(m)
	r.departed = append(r.departed, m)
}

// HighestGone returns the highest number of an instance that a set has lost, above which its next ones are numbered.
func (r *Roster) HighestGone(set *Set) int { return r.highestGone[set.key] }
