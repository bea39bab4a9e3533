package inventory

import (
	"cmp"
	"maps"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
)

// Machine is a VM and what the pool remembers of it.
type Machine struct {
	cloud.VM
	// Key is the ID's key.
	Key        string
	ProviderID string
	FirstSeen  time.Time
	// Fresh says that the VM was first seen while it was being created.
	Fresh bool
	// FailedAtBirth says that this Manager made the VM, saw that fail, and has not seen it succeed since.
	FailedAtBirth bool
	// DeletingSince is when the pool deleted the VM or first saw it deleting, and Deletion the
	// pool's own delete, if Azure accepted it.
	DeletingSince time.Time
	Deletion      cloud.Operation
	// DeletePreempted says that a write has gone over the last delete on the VM's set.
	DeletePreempted bool
	// PreemptedAt is when one first went over the VM's last delete.
	PreemptedAt time.Time
	// ReturnedAt is when it was last seen to have come back from a delete that no write of ours went over.
	ReturnedAt time.Time
	// Hung says that it has come back from a delete that had taken too long.
	Hung bool
	// ReadAt is the last read that covered the VM, StatusAt the last with its power, and
	// ProbedAt the last direct one that found it.
	ReadAt, StatusAt, ProbedAt time.Time

	// Confirmed says that a direct read has shown the VM as it stands here. A list may show
	// it as it was long ago.
	Confirmed bool
	// StateOmitted says that the last direct read gave no provisioning state, and so may have hidden a delete.
	StateOmitted bool
	// Doubtful asks for a direct read: a write went unanswered, or another source disagrees.
	Doubtful bool
	// Missing says that the last direct read, if any, did not find the VM, and Unlisted that
	// the last list did not.
	Missing, Unlisted bool
	// Unreadable is the error with which direct reads have long failed, if they have.
	Unreadable string
	// Refuted says that something besides a direct read shows the VM to be gone: a list that
	// is newer than the VM, or its set's capacity.
	Refuted bool

	// ProbedIn numbers the last pass in which a direct read found the VM.
	ProbedIn int

	// scope is the key of the VM's Uniform set, if it has one.
	scope string
	// existedBy is a time, on any clock but ours, by which the VM had been made.
	existedBy time.Time
	// wasListed says that some list has shown the VM.
	wasListed bool
	// awaited says that Azure accepted this Manager's create, whose end no read has shown yet.
	awaited bool
	// asked says that this Manager asked for the VM, and was not told that the name is taken.
	asked bool
	// tentative says that all that speaks for the VM is a create that went unanswered.
	tentative bool
	// deleteUnanswered says the same of its delete.
	deleteUnanswered bool
	// directAt is the last write or direct read.
	directAt time.Time
	dropped  bool

	Notes
}

// Notes are the pool's observations of a machine's Node. They last as long as the VM, and
// their times are on this process's clock.
type Notes struct {
	// Node is nil until the machine has joined, and in a pool without Nodes.
	Node *cloud.Node
	// Since is when Ready last changed.
	Ready, EverReady bool
	Since            time.Time
	// nodeSince is the Node's own word for Since, and nodeUID the hardware that it last reported.
	nodeSince time.Time
	nodeUID   string
	// NoticedAt is when the Node gave its present notice, or zero if it has none, and notice is that notice.
	NoticedAt time.Time
	notice    cloud.Notice
	// DrainedOnNotice says that the present drain has coincided with the notice of an interruption.
	DrainedOnNotice bool
	// lookedAt is when a pass last looked for a notice.
	lookedAt time.Time
	// started is the VM's creation, once Azure has given it.
	started time.Time
	// Untouched says that the machine is known to have served with no delete of the pool's
	// under way, not even an earlier Manager's.
	Untouched bool
	// Counted says that the machine's failure has been learned from.
	Counted bool
	// CheckedSince is since when a canary has passed the caller's check.
	CheckedSince time.Time

	// Rebuild is the machine's last, record its text, and RebuiltAt its At on our clock.
	Rebuild   Rebuild
	record    string
	RebuiltAt time.Time
	// ActedAt is when this Manager last deallocated, started, upgraded or reimaged the VM. Actions counts
	// those of one rebuild.
	ActedAt time.Time
	Actions int

	// DrainResumed is the first step of the unbroken run that DrainStepped ends, in the pass DrainedIn.
	DrainStarted, DrainResumed, DrainStepped time.Time
	DrainedIn                                int
	// DrainIsFinal says that the drain is the host's, and cannot be undone.
	DrainIsFinal bool
	// drainMark is the time in the Node's mark, by the clock of whoever set it.
	drainMark time.Time
	Drain     cloud.DrainProgress
}

// Deleting reports whether the VM is on its way out.
func (m *Machine) Deleting() bool { return !m.DeletingSince.IsZero() }

// SurelyDeleting leaves out a delete that went unanswered.
func (m *Machine) SurelyDeleting() bool { return m.Deleting() && !m.deleteUnanswered }

// Born is when the VM was created or, failing that, first seen.
func (m *Machine) Born() time.Time { return cmp.Or(m.Created, m.FirstSeen) }

// Started is when the machine's time to become Ready began.
func (m *Machine) Started() time.Time { return cmp.Or(m.RebuiltAt, m.started, m.FirstSeen) }

// TaggedStandby reports whether the VM shows the tag of a standby.
func (m *Machine) TaggedStandby() bool { return m.Tags[revision.TagStandby] != "" && !m.IsInstance() }

// IsStandby takes more than a list's word, which may be from before the machine went into service.
func (m *Machine) IsStandby() bool {
	return m.TaggedStandby() && (m.asked || !m.ProbedAt.IsZero() || m.Deleting())
}

// Parked reports whether the VM is deallocated, and its Node has stopped saying Ready or never will.
func (m *Machine) Parked(now time.Time) bool {
	return m.Power == cloud.PowerDeallocated && m.Provisioning.Settled() && (m.Node == nil || !m.Node.Ready || now.Sub(m.Since) > staleReady)
}

// Accountable reports whether a direct read has shown the VM as it stands, so that it can be judged.
func (m *Machine) Accountable() bool { return m.Confirmed && !m.Missing }

// MayBeGone reports whether a VM is missing, apart from one whose reads only fail and that a list shows.
func (m *Machine) MayBeGone() bool { return m.Missing && (m.Unreadable == "" || m.Unlisted) }

// In reports whether the VM is an instance of that set.
func (m *Machine) In(set *Set) bool { return m.scope == set.key }

// IsInstance reports whether the VM is part of a Uniform set.
func (m *Machine) IsInstance() bool { return m.scope != "" }

// EndangeredDisk returns a disk of someone else's that Azure would delete with the VM.
func (m *Machine) EndangeredDisk() cloud.ID {
	for _, disk := range m.DataDisks {
		if disk.DeletedWithVM && !disk.MadeWithVM {
			return disk.ID
		}
	}
	return ""
}

// Hearsay reports whether only lists have shown the VM.
func (m *Machine) Hearsay() bool { return m.directAt.IsZero() }

// LackedByList reports whether a list lacks the VM for no reason but its age. One that is being deleted may
// leave a list early, unless the pool deleted it before any list had shown it.
func (m *Machine) LackedByList() bool {
	return m.Unlisted && !m.Refuted && (!m.Deleting() || m.Deletion != "" && !m.wasListed)
}

// IsGone is the one rule by which a VM is given up: a direct read misses it, and either another
// witness agrees or the reads have long said so. A Ready Node outranks them all, unless the VM
// was being deleted: a Node stays Ready for a while after its VM.
func (m *Machine) IsGone(run Absence, nodeReady bool) bool {
	return m.Missing && !m.Doubtful && m.Unreadable == "" && (m.Refuted || run.Lasting()) && (!nodeReady || m.SurelyDeleting())
}

// isAnother reports whether a read shows another VM of the same name.
func (m *Machine) isAnother(vm cloud.VM) bool {
	if m.UID != "" && vm.UID != "" {
		return m.UID != vm.UID
	}
	return !m.Created.IsZero() && !vm.Created.IsZero() && !m.Created.Equal(vm.Created)
}

// contradicts reports whether a list shows the VM otherwise than a direct read or a write left
// it. Either may be the older, so only another direct read can tell.
func (m *Machine) contradicts(listed cloud.VM) bool {
	switch {
	case m.Hearsay():
		return false
	case m.Deleting() || listed.Provisioning == cloud.Deleting:
		return m.Deleting() != (listed.Provisioning == cloud.Deleting)
	case m.UID != "" && !m.IsInstance() && !maps.Equal(m.Tags, listed.Tags):
		return true
	}
	return (m.Provisioning.Settled() || !m.ActedAt.IsZero()) && m.differs(listed)
}

func (m *Machine) differs(vm cloud.VM) bool {
	return vm.Provisioning != m.Provisioning || m.Rebuilding() && vm.OSDiskName != m.OSDiskName || vm.Power != "" && (vm.Power != m.Power || vm.AgentReady != m.AgentReady)
}

// longestCreate is the age from which a failure that is seen for the first time may be that of a later write.
const longestCreate = time.Hour

// completed returns a read with what it left out taken from another of the same VM.
func completed(vm, other cloud.VM) cloud.VM {
	if vm.Image == "" && vm.OSDiskID == "" && len(vm.DataDisks) == 0 {
		vm.OSDiskID, vm.DataDisks = other.OSDiskID, other.DataDisks
	}
	vm.UID, vm.Zone, vm.Provisioning = cmp.Or(vm.UID, other.UID), cmp.Or(vm.Zone, other.Zone), cmp.Or(vm.Provisioning, other.Provisioning)
	vm.Name, vm.Size, vm.Image = cmp.Or(vm.Name, other.Name), cmp.Or(vm.Size, other.Size), cmp.Or(vm.Image, other.Image)
	vm.Created, vm.ComputerName, vm.ImageVersion = cmp.Or(vm.Created, other.Created), cmp.Or(vm.ComputerName, other.ComputerName), cmp.Or(vm.ImageVersion, other.ImageVersion)
	return vm
}

// merge takes in a read. What the read left out is unknown, so it stays as it was.
func (m *Machine) merge(vm cloud.VM, at time.Time) {
	if vm.Provisioning == "" && m.SurelyDeleting() {
		vm.Provisioning = cloud.Deleting
	}
	vm = completed(vm, m.VM)
	vm.Extensions = m.Extensions // Only a direct read is believed.
	m.Confirmed = m.Confirmed && !m.differs(vm)
	if vm.Provisioning.Settled() {
		m.FailedAtBirth = vm.Provisioning == cloud.Failed && (m.FailedAtBirth || m.awaited && at.Sub(m.FirstSeen) < longestCreate)
		m.awaited = false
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
	m.VM, m.ReadAt, m.existedBy = vm, at, cmp.Or(vm.Created, m.existedBy)
	m.Doubtful, m.Missing, m.Refuted, m.tentative, m.deleteUnanswered = false, false, false, false, false
	if vm.Provisioning != cloud.Deleting {
		if m.Deleting() && !m.DeletePreempted {
			m.ReturnedAt = at
		}
		m.Hung = m.Hung || m.SurelyDeleting() && at.Sub(m.DeletingSince) > Patience
		m.DeletingSince, m.Deletion, m.DeletePreempted = time.Time{}, "", false
	} else if !m.Deleting() {
		m.DeletingSince = at
	}
}
