package inventory

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/extension"
)

const (
	// ClockSlack is how far the clocks of Azure and the Nodes are expected to differ.
	ClockSlack = 5 * time.Second
	// staleReady is how long the Node of a deleted VM may go on saying Ready.
	staleReady = 3 * time.Minute
)

// Stray is a Node that belongs to no machine of the pool.
type Stray struct {
	cloud.Node
	Fate Fate
}

// Fate is what has become of a stray Node's VM.
type Fate int

// The fates.
const (
	// Disowned is a VM that exists and is someone else's.
	Disowned Fate = iota
	// Vanished is a VM that is known not to exist.
	Vanished
	// Untraced is for a drained Node that names no VM. One that exists would claim it by its hardware, in time.
	Untraced
)

// Joined is what a join found out, besides each machine's Node.
type Joined struct {
	// Departed are the machines that have gone since the last join.
	Departed []*Machine
	// Rumoured are VMs that only an unready Node names. They may be long dead, and not even the pool's.
	Rumoured []cloud.ID
	// TimesToReady has an entry for each machine that has just become Ready for the first time.
	TimesToReady []time.Duration
}

// VMsToObserve appends the VMs whose Nodes matter, and returns the machines that have gone since the last call.
func (inv *Inventory) VMsToObserve(vms []cloud.VM, now time.Time) (_ []cloud.VM, departed []*Machine) {
	departed = inv.noteDepartures(now)
	for _, m := range inv.All() {
		vms = append(vms, m.VM)
	}
	return append(vms, inv.orphaning...), departed
}

func (inv *Inventory) noteDepartures(now time.Time) []*Machine {
	departed := inv.TakeDeparted()
	for _, m := range departed {
		inv.orphaning, inv.LastGone = append(inv.orphaning, m.VM), now
		delete(inv.Absences, m.Key)
	}
	// A VM that has taken the name answers for the Node from now on.
	inv.orphaning = slices.DeleteFunc(inv.orphaning, func(vm cloud.VM) bool { return inv.Find(vm.ID) != nil })
	return departed
}

// Join gives each machine its Node, lets go of the machines that are gone, and finds the strays. isHere
// tells whether a VM is in the pool's resource group, since a pool of the same name in another may share the cluster.
func (inv *Inventory) Join(nodes []cloud.Node, clocks Clocks, isHere func(cloud.ID) bool) (found Joined) {
	inv.Strays = nil
	orphaning, stillOrphaned := make(map[string]string, len(inv.orphaning)), map[string]bool{}
	for _, vm := range inv.orphaning {
		orphaning[vm.ID.Key()] = vm.UID
	}
	for _, m := range inv.All() {
		m.Node = nil
	}
	for i := range nodes {
		node := &nodes[i]
		inv.NoNodes = node.FromVM
		m := inv.Find(node.VM)
		if m == nil && !node.FromVM {
			key := node.VM.Key()
			uid, left := orphaning[key]
			stillOrphaned[key] = true
			m = inv.trace(node, left && isNodeOf(node, uid), isHere(node.VM), clocks.Ours, &found)
		}
		switch {
		case m == nil:
		case !m.succeeds(node, clocks):
			if m.Node == nil || node.Created.After(m.Node.Created) {
				m.Node = node
			}
		case m.Missing:
		case !m.Confirmed:
			m.Doubtful = true
		case !node.Ready || node.VMUID != "" && !node.DrainStarted.IsZero():
			inv.Strays = append(inv.Strays, Stray{*node, Vanished})
		}
	}
	inv.orphaning = slices.DeleteFunc(inv.orphaning, func(vm cloud.VM) bool { return !stillOrphaned[vm.ID.Key()] })

	for _, m := range inv.All() {
		ready := m.Node != nil && m.Node.Ready
		if m.Node != nil && m.Node.FromVM {
			m.Node = nil
		}
		if inv.letGoIfGone(m, clocks.Ours) {
			continue
		}
		if extension.Pending(m.Tags) {
			// Its Node may have spoken for it before any read showed its tags.
			ready, m.EverReady = false, m.EverReady && !m.Confirmed
		}
		m.readRecord(clocks)
		if ready = ready && !m.Power.Off() && !m.InheritedDrain() && !m.Rebuilding(); ready && !m.EverReady && !m.Since.IsZero() && !m.TaggedStandby() {
			found.TimesToReady = append(found.TimesToReady, clocks.Ours.Sub(m.Started()))
		}
		inv.dropUnmarkedDrain(m, ready)
		m.dateEvents(ready, clocks)
	}
	found.Departed = inv.noteDepartures(clocks.Ours)
	return found
}

// trace deals with a Node whose VM is not in the roster. Unless that VM is known to be gone or someone
// else's, the Node speaks for a machine that a list lacked, which it returns.
func (inv *Inventory) trace(node *cloud.Node, gone, here bool, now time.Time, found *Joined) *Machine {
	switch foreign := inv.IsForeign(node.VM); {
	case node.VM == "" && (node.Ready || node.DrainStarted.IsZero()):
	case node.VM == "" && !inv.Absences.Note("node "+node.Name, now).Lasting():
		inv.Strays = append(inv.Strays, Stray{*node, Untraced})
	case gone || node.VM == "":
		inv.Strays = append(inv.Strays, Stray{*node, Vanished})
	case here && foreign && isMarked(node):
		inv.Strays = append(inv.Strays, Stray{*node, Disowned})
	case !here || foreign:
	case node.Ready || isMarked(node):
		return inv.Suspect(node.VM, node.Created, now)
	default:
		found.Rumoured = append(found.Rumoured, node.VM)
	}
	return nil
}

func (inv *Inventory) letGoIfGone(m *Machine, now time.Time) (gone bool) {
	node := m.Node
	if node != nil && (node.VMUID != m.nodeUID || node.VMUID != "" && m.Hearsay() && !m.Missing) {
		// The name may have passed to another VM since it was read, or since the time of the list.
		m.nodeUID, m.Doubtful = node.VMUID, m.Doubtful || m.UID != "" && !isNodeOf(node, m.UID)
	}
	if !m.Missing || !m.IsGone(inv.Absences[m.Key], node != nil && node.Ready) {
		return false
	}
	if inv.Gone(m.ID, now); node != nil && (m.UID != "" || m.Fresh || isMarked(node)) {
		m.UID, inv.Strays = node.VMUID, append(inv.Strays, Stray{*node, Vanished})
	}
	return true
}

// dropUnmarkedDrain forgets a drain, finished or once marked, if nothing keeps the machine out of service, so that
// the planner must choose it anew. Without Nodes there are no marks, and a drain holds for its own pass.
func (inv *Inventory) dropUnmarkedDrain(m *Machine, ready bool) {
	undone := !m.drainMark.IsZero() && m.Node != nil && m.Node.DrainStarted.IsZero()
	if !m.Drain.Done && !undone || m.DrainIsFinal || m.Deleting() || m.EndangeredDisk() != "" {
		return
	}
	unmarked := m.Node != nil && (m.Node.DrainStarted.IsZero() || m.InheritedDrain())
	if unmarked || inv.NoNodes && (m.DrainedIn != inv.Pass || ready && !m.Ready) {
		m.ForgetDrain()
	}
}

func isMarked(node *cloud.Node) bool {
	return !node.DrainStarted.IsZero() || node.Marks != cloud.Marks{}
}

// isNodeOf reports whether a Node ran on the VM with that UID, and not on a later one of its name.
func isNodeOf(node *cloud.Node, uid string) bool {
	if node.VMUID == "" {
		return !node.Ready || !node.DrainStarted.IsZero()
	}
	return node.VMUID == uid || cloud.HardwareKey(node.VMUID) == cloud.HardwareKey(uid)
}

// succeeds reports whether a Node is that of an earlier VM with the machine's ID.
func (m *Machine) succeeds(node *cloud.Node, clocks Clocks) bool {
	born, age := m.Created, clocks.Ours.Sub(m.FirstSeen)
	if m.Fresh && born.IsZero() {
		born = clocks.Azure.Add(-age)
	}
	if node.Created.IsZero() || !node.Created.Before(born.Add(-ClockSlack)) || node.VMUID != "" && isNodeOf(node, m.UID) {
		return false
	}
	// A Node whose kubelet is gone does not stay Ready, so one that does has been taken over.
	return node.VMUID != "" || !node.Ready && !m.EverReady || m.Fresh && age < staleReady
}

// InheritedDrain reports whether the machine's Node bears the mark of a drain that was its predecessor's.
func (m *Machine) InheritedDrain() bool {
	if m.Node == nil || m.Node.DrainStarted.IsZero() {
		return false
	}
	born := m.Created.Add(-ClockSlack)
	return m.Node.DrainStarted.Before(born) && m.Node.Created.Before(born)
}

// NeverReady reports whether the machine is known not to have served yet.
func (m *Machine) NeverReady(readyTimeout time.Duration) bool {
	switch {
	case m.EverReady:
		return false
	case extension.Pending(m.Tags):
		return true
	case m.Node != nil && !m.Node.Since.IsZero():
		return m.Node.Since.Sub(m.Node.Created) < 2*ClockSlack
	}
	return m.FirstSeen.Sub(m.Started()) < 2*readyTimeout
}

// Joining reports whether the machine has yet to serve, and still has time.
func (m *Machine) Joining(now time.Time, readyTimeout time.Duration) bool {
	// A list may show a machine that served and is long gone.
	unconfirmed := m.Node == nil && !m.Confirmed && !m.Missing
	// Only the pool keeps this one from serving, and a pause may keep it from lifting the mark.
	heldByUs := m.InheritedDrain() && m.Node.Ready
	return !m.EverReady && !m.Deleting() && (now.Sub(m.Started()) < readyTimeout || heldByUs || unconfirmed && m.NeverReady(readyTimeout))
}

// NoteHostDrains takes in the UIDs of the VMs that the host is draining. Its word lasts, though it may forget a drain that has ended.
func (inv *Inventory) NoteHostDrains(uids []string, now time.Time) {
	draining := make(map[string]bool, len(uids))
	for _, uid := range uids {
		draining[strings.ToLower(uid)] = true
	}
	for _, m := range inv.All() {
		if m.DrainIsFinal || m.UID != "" && draining[strings.ToLower(m.UID)] {
			m.DrainIsFinal, m.DrainStarted = true, cmp.Or(m.DrainStarted, now)
		}
	}
}

// DrainGap is the longest that a drain under way goes without a step.
const DrainGap = 3 * time.Minute

// Stepped records one step of a machine's drain.
func (r *Roster) Stepped(m *Machine, progress cloud.DrainProgress, now time.Time) {
	if now.Sub(m.DrainStepped) > DrainGap {
		m.DrainResumed = now
	}
	m.DrainStarted, m.Drain, m.DrainStepped, m.DrainedIn = cmp.Or(m.DrainStarted, now), progress, now, r.Pass
}

// ForgetDrain drops what is remembered of a drain. A mark on the Node brings it back.
func (m *Machine) ForgetDrain() {
	m.DrainStarted, m.drainMark, m.Drain = time.Time{}, time.Time{}, cloud.DrainProgress{}
	m.DrainedOnNotice = false
}
