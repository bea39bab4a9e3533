// Package inventory keeps what is known of a pool's machines between passes. Lists
// lag behind writes, so it merges them with direct reads and with the pool's own
// writes, and believes that a machine is gone only on good evidence.
package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
)

// Lag is the longest that a list is assumed to trail a write.
const Lag = 45 * time.Second

// Machine is a VM and what the pool remembers of it.
type Machine struct {
	cloud.VM
	// Key is the ID's key.
	Key        string
	ProviderID string
	FirstSeen  time.Time
	// Fresh says that the VM was first seen while it was being created.
	Fresh bool
	// DeletingSince is when the pool deleted the VM or first saw it deleting.
	DeletingSince time.Time
	// ReadAt is the last read that covered the VM, and StatusAt the last with its power.
	ReadAt, StatusAt time.Time
	// Doubtful says that a write may or may not have happened, or that a list lacked
	// the VM unexpectedly. A direct read settles it.
	Doubtful bool

	// directAt is the last write or direct read, which outranks a lagging list.
	directAt time.Time
	dropped  bool

	Notes
}

// Notes are the pool's observations of a machine's Node. They last as long as the VM.
type Notes struct {
	// Ready and Since stand in for a Node that is gone or gives no time.
	Ready, EverReady bool
	Since            time.Time
	// Untouched says that the machine is known to have served with no delete of the pool's
	// under way, not even an earlier Manager's.
	Untouched bool
	// Counted says that the machine's failure has been learned from.
	Counted bool
	// CheckedSince is since when a canary has passed the caller's check.
	CheckedSince time.Time

	// DrainResumed is the first step of the unbroken run that DrainStepped ends.
	DrainStarted, DrainResumed, DrainStepped time.Time
	Drain                                    cloud.DrainProgress
}

// Deleting reports whether the VM is on its way out.
func (m *Machine) Deleting() bool { return !m.DeletingSince.IsZero() }

// Born is when the VM was created or, failing that, first seen.
func (m *Machine) Born() time.Time { return cmp.Or(m.Created, m.FirstSeen) }

// Roster is the machines of one pool. It is not safe for concurrent use.
type Roster struct {
	machines map[string]*Machine
	sorted   []*Machine
	// spelled finds a machine by an ID as it was last asked for, which saves folding its case.
	spelled map[cloud.ID]*Machine
	// buried holds the UIDs of VMs that a lagging list may still show.
	buried   map[string]time.Time
	departed []*Machine
	arrivals int
}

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

// Listed merges a list, taken at that time, of the machines for which covers is true.
func (r *Roster) Listed(vms []cloud.VM, at time.Time, covers func(*Machine) bool) {
	maps.DeleteFunc(r.buried, func(_ string, since time.Time) bool { return at.Sub(since) > 10*Lag })
	listed := make(map[string]bool, len(vms))
	for _, vm := range vms {
		if _, buried := r.buried[vm.UID]; buried {
			continue
		}
		key := vm.ID.Key()
		listed[key] = true
		if known := r.machines[key]; known == nil || !known.outranks(vm, at) {
			r.update(key, vm, at)
		} else if at.After(known.ReadAt) {
			known.ReadAt = at
		}
	}
	for _, m := range r.All() {
		switch {
		case listed[m.Key] || !covers(m) || at.Before(m.directAt):
		case m.Deleting() && at.Sub(m.FirstSeen) > Lag:
			r.Gone(m.ID, at)
		case m.Deleting() || at.Sub(m.FirstSeen) > Lag || m.UID != "":
			m.Doubtful = true
		}
	}
}

// outranks reports whether what is known is newer than a list's entry.
func (m *Machine) outranks(listed cloud.VM, at time.Time) bool {
	switch {
	case at.Before(m.ReadAt):
		return true
	case m.UID != listed.UID && m.UID != "" && listed.UID != "":
		return listed.Created.Before(m.Created)
	case listed.Provisioning == cloud.Creating && m.Provisioning.Settled():
		return true
	}
	return m.Deleting() && listed.Provisioning != cloud.Deleting && (at.Sub(m.directAt) < Lag || at.Sub(m.DeletingSince) < Lag)
}

// Read records a direct read.
func (r *Roster) Read(vm cloud.VM, now time.Time) {
	m := r.update(vm.ID.Key(), vm, now)
	m.VM, m.directAt, m.StatusAt = vm, now, now
}

func (r *Roster) update(key string, vm cloud.VM, at time.Time) *Machine {
	m := r.machines[key]
	if m != nil && m.UID != "" && vm.UID != "" && m.UID != vm.UID {
		r.Gone(m.ID, at)
		m = nil
	}
	if m == nil {
		if r.machines == nil {
			r.machines = map[string]*Machine{}
		}
		m = &Machine{Key: key, FirstSeen: at, Fresh: vm.Provisioning == cloud.Creating}
		r.machines[key], r.sorted = m, nil
		r.arrivals++
	}

	switch {
	case vm.Power != "":
		m.StatusAt = at
	case vm.Provisioning == m.Provisioning:
		vm.Power, vm.AgentReady = m.Power, m.AgentReady
		vm.FailureCode, vm.FailureMessage = cmp.Or(vm.FailureCode, m.FailureCode), cmp.Or(vm.FailureMessage, m.FailureMessage)
	default:
		m.StatusAt = time.Time{}
	}
	if m.ID != vm.ID {
		m.ProviderID = vm.ID.ProviderID()
	}
	m.VM, m.ReadAt, m.Doubtful = vm, at, false
	if vm.Provisioning != cloud.Deleting {
		m.DeletingSince = time.Time{}
	} else if !m.Deleting() {
		m.DeletingSince = at
	}
	return m
}

// Started records a create that was accepted or, if unsure, may have been.
func (r *Roster) Started(vm cloud.VM, now time.Time, unsure bool) {
	vm.Provisioning = cloud.Creating
	m := r.update(vm.ID.Key(), vm, now)
	m.directAt, m.Doubtful = now, unsure
}

// Deleted records a delete that was accepted or, if unsure, may have been.
func (r *Roster) Deleted(m *Machine, now time.Time, unsure bool) {
	m.DeletingSince, m.directAt, m.ReadAt, m.Doubtful = now, now, now, unsure
}

// Disown drops a VM that exists but is no longer the pool's.
func (r *Roster) Disown(m *Machine) {
	delete(r.machines, m.Key)
	r.sorted, m.dropped = nil, true
}

// Gone records that a VM does not exist.
func (r *Roster) Gone(id cloud.ID, now time.Time) {
	m := r.Find(id)
	if m == nil {
		return
	}
	if m.UID != "" {
		if r.buried == nil {
			r.buried = map[string]time.Time{}
		}
		r.buried[m.UID] = now
	}
	r.Disown(m)
	r.departed = append(r.departed, m)
}
