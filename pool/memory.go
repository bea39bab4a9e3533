package pool

import (
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
)

// memory is what a Manager keeps of one pool between passes. Unlike Status it cannot
// be rewound, only lost whole, and a pool without it is read afresh and acts warily.
type memory struct {
	// spec is the last spec as it was passed, and cfg what came of it.
	spec *Spec
	cfg  *settings
	// whole says that all of it was validated.
	whole bool

	firstPass, lastPass time.Time
	// lead is how far our clock was last ahead of Azure's.
	lead *time.Duration
	// statusLost says that a pass came without a memo, and no trial has been picked up since.
	statusLost bool
	// leaving is the memo's Leaving, for a caller that does not store Status while it deletes.
	leaving time.Time
	// passes numbers the passes, to tell what the current one has read.
	passes int
	// stale asks the next pass to read everything again.
	stale bool
	// rereading says that it is being done, which failed reads may spread over several passes.
	rereading bool
	holds     [requestClasses]hold

	roster inventory.Roster
	// absences are the runs of readings that did not find something.
	absences inventory.Absences
	// foreign are the VMs and sets, by key, that a direct read showed to be someone else's.
	foreign map[string]cloud.ID
	// nodesSearched says that the Nodes have shown no machine that the lists lacked. searched are
	// the names that the search by direct reads under way has been through.
	nodesSearched bool
	// nodesEcho says that they cannot show any, since they claim a Node for every VM.
	nodesEcho bool
	searched  map[cloud.ID]bool
	// trial is the one that this Manager last wrote to Status and can vouch for.
	trial trial
	// departed are VMs that are gone and whose Nodes may not be.
	departed []cloud.VM
	// scratch is the argument of Nodes.Observe, kept for its memory.
	scratch []cloud.VM
	// lastDrain is when a drain last began.
	lastDrain time.Time
	// lastGone is when a VM last went, which frees quota.
	lastGone time.Time
	// scaledIn counts old machines that an outside scaler removed since ledger was written.
	scaledIn int
	ledger   ledger

	// fromVM says that readiness comes from the VMs' status and not from Nodes.
	fromVM bool

	sets []*scaleSet
	// missingSets are sets that something speaks for and the last direct read did not find.
	// goneSets holds the keys of those that were given up, which a list may yet show.
	missingSets []cloud.ID
	goneSets    map[string]bool
	// listedSets is the last list of the group's sets. It is shared with other pools.
	listedSets []cloud.ScaleSet
	// setsTried are the sets that have been looked for by name since setsDue was set.
	setsTried []cloud.ID
	// sawSet says that a direct read has shown a set as the pool's.
	sawSet bool
	// setsAt is the time of the last list of sets, and setsDue says that another must be read.
	setsAt  time.Time
	setsDue bool
	// wary turns off overlapping writes on a Uniform set, once a machine has failed.
	wary bool
	// reapplies counts model updates that failed, and reapply asks for another.
	reapplies int
	reapply   bool
	// outOfModels says that Azure refused the last one for its limit of ten models.
	outOfModels bool
	// freeingSince is when, for this spec, instances began to be replaced to free a model.
	freeingSince time.Time

	vms vmMemory

	// agentPool is nil if there is none, as of agentPoolAt.
	agentPool   *cloud.AgentPool
	agentPoolAt time.Time
	agentPoolIn int
	// agentPoolWritten is the time of the last write to it.
	agentPoolWritten time.Time
	// sawAgentPool says that it has been read with the pool's tags, and agentPoolLeft that this Manager
	// has deleted or released it since.
	sawAgentPool, agentPoolLeft bool
	// resumes counts the writes to a pool that had Succeeded with an upgrade unfinished.
	resumes int
	// agentPoolBusy says that it is changing, and agentPoolVMs that plain VMs back it.
	agentPoolBusy, agentPoolVMs bool
}

func newMemory(now time.Time) *memory {
	return &memory{firstPass: now, lastPass: now, foreign: map[string]cloud.ID{}, goneSets: map[string]bool{}}
}

// resume takes over what the last Manager had yet to finish.
func (m *memory) resume(stored memo, counts *Counts) {
	if counts != nil {
		m.vms.counted = int(counts.Total - counts.Deleting)
	}
	m.absences, m.vms.otherParts = stored.Absent, stored.Parts.last(maxStoredParts)
	m.vms.interrupted = m.statusLost || !stored.Progress.At.IsZero()
	if n := stored.Numbers; n.From >= 0 && n.To-n.From <= maxSpan && n.To < maxIndex {
		m.vms.numbers = n
	}
}

// scaleSet is one of a pool's sets, as last read directly.
type scaleSet struct {
	cloud.ScaleSet
	readAt time.Time
	// readIn and listedIn number the last passes that read the set and its instances.
	// Zero means that they must be read.
	readIn, listedIn int
	// busySince is since when a write has been seen running.
	busySince time.Time

	// deletion is our delete of the set.
	deletion *cloud.Operation

	// The rest is for Uniform sets.

	// shown is the capacity in the last read, trusted or not, and shownTwice says that the one before agreed.
	shown      *int
	shownTwice bool
	// history is historyText, the set's tag, parsed.
	history     revision.History
	historyText string

	listedAt time.Time
	// listAt, if set, is when the instances are to be listed again.
	listAt time.Time
	// unlisted is the instances that a write at scaledAt added and no list has shown.
	unlisted int
	scaledAt time.Time
	surge    ledger
	// counted says that no failed instance, which the capacity may leave out, is unknown.
	// owes says that some of those that our own write made were never seen.
	counted, owes bool
	// disagrees is since when the capacity and the instances have not matched.
	disagrees time.Time
	// ours says that the write that runs is this Manager's scale-up or delete, and
	// deleted that it is a delete.
	ours, deleted bool
	// checkAt is when to look whether the deleting instances are gone.
	checkAt time.Time
	// offStamp is the time in tagAutoscalerOff, and offSince the same on our clock.
	offStamp, offSince time.Time
	// witnessedAt is when a second witness to missing instances was last sought.
	witnessedAt time.Time
}

// vmMemory is for pools that are made VM by VM.
type vmMemory struct {
	// shortLived are the VMs that were lost so soon that their disks may be unclaimed.
	shortLived []cloud.VM
	// disputed says that the last lists showed a part as ours that a direct read did not.
	disputed bool
	// listVouched is when a list was last known to be newer than this Manager.
	listVouched time.Time
	listedAt    time.Time
	listedIn    int
	// groupSize is the length of the last list, which prices the next.
	groupSize int
	// verified says that direct reads found no VM that the list lacked.
	verified bool
	// unadopted is a listed member of the set that the spec adopts, which has no owner yet.
	unadopted cloud.ID
	// counted is how many machines the first Status had that were not deleting.
	counted int
	// numbers spans the VMs and parts that may exist.
	numbers span
	// newest is the birth of the newest machine that this Manager has seen.
	newest time.Time
	// unused are indexes whose create was refused, and may have left a NIC to reuse.
	unused []int
	// untaggedVMs has the ETags of those that the last list showed without tags, by key. It is shared.
	untaggedVMs map[string]string
	// taken are VM names, in lower case, that are someone else's.
	taken           map[string]bool
	lastCreate      time.Time
	availabilitySet cloud.Part

	// deleteTime is how long to leave a deleting VM before the first look.
	deleteTime time.Duration
	// suspect are the kinds of part that a sweep must list. Nil, before the first clean one, is all.
	suspect []cloud.ResourceType

	// litter says that parts may be left over, and swept is the time of the last sweep.
	litter bool
	swept  time.Time
	// checkedParts are those, by key, that direct reads have not found with our tags in a round that began
	// at roundAt. They are nil but for untagged disks, which may yet prove ours. secondRound says that an
	// earlier round found the same.
	checkedParts map[string]*cloud.Part
	roundAt      time.Time
	secondRound  bool
	// waitsForParts says that the last sweep left some pending, and listsBehind that its lists lacked the newest machine's.
	waitsForParts, listsBehind bool
	// otherParts may be left over, and have names that cannot be derived.
	otherParts partNames
	// interrupted says that the last Manager may have stopped in mid-work, and no sweep has ended since.
	interrupted bool
	// lastCleared is when a sweep last deleted something.
	lastCleared time.Time
	// untagged are the keys of the parts that Release has written to, and partsReleased says that it is through them all.
	untagged      map[string]bool
	partsReleased bool
}

func (m *vmMemory) checked(part cloud.ID) bool {
	_, checked := m.checkedParts[part.Key()]
	return checked
}

// readPartsAgain voids what direct reads have shown of parts.
func (m *vmMemory) readPartsAgain() { m.checkedParts, m.secondRound = nil, false }

// requestClass groups requests that fail, and are held back, together.
type requestClass int

const (
	reading requestClass = iota
	creating
	updating
	deleting
	sweeping
	requestClasses
)

// hold keeps a class of requests back after one failed.
type hold struct {
	until    time.Time
	wait     Wait
	failures int
	// request is the read that failed last.
	request string
}
