package inventory

import (
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/template"
)

// Set is one of a pool's scale sets, as last read directly or written.
type Set struct {
	cloud.ScaleSet
	// Uncompared says that the capacity has grown, and the pass that saw it ended before it was held against the instances.
	Uncompared bool
	// Spelled is the ID in one letter case, since Azure's varies from read to read.
	Spelled cloud.ID
	key     string
	// SeenAt is the last read or write. ReadIn and ListedIn number the last passes that read the set and
	// listed its instances; zero means that this must be done.
	SeenAt           time.Time
	ReadIn, ListedIn int
	// BusySince is since when a write has been seen running, and Running that write, if it is this Manager's.
	BusySince time.Time
	Running   Write
	// Written says that we have written since the last read, so the next one shows another ETag.
	Written bool
	// Deletion is our delete of the set.
	Deletion *cloud.Operation
	// Shown is the capacity in the last read, trusted or not, and ShownTwice says that the one before agreed.
	Shown      *int
	ShownTwice bool

	// The rest is for Uniform sets.

	// ListAt, if set, is when the instances are to be listed again, and CheckAt when to look whether
	// the deleting ones are gone.
	ListedAt, ListAt, CheckAt time.Time
	// ScaledAt is our last scale-up. It was to bring the instances born after SurgeAfter to SurgeSize, of
	// which no read has shown Unlisted.
	ScaledAt, SurgeAfter time.Time
	SurgeSize, Unlisted  int
	// FailuresKnown says that no failed instance, which the capacity may leave out, is unknown.
	// OwesInstances says that some of those that a write made were never seen.
	FailuresKnown, OwesInstances bool
	// RewrittenAt is when someone else's write was last noticed.
	RewrittenAt time.Time
	// Followed says that this Manager has made the set, or has counted its instances once.
	Followed bool
	// Disagrees is since when the capacity and the instances have not matched.
	Disagrees time.Time
	// WitnessedAt is when a second witness to missing instances was last sought.
	WitnessedAt time.Time

	// The rest is derived from the set, and kept until what it came from changes.
	template           cloud.Template
	templateOf         *cloud.Template
	history            revision.History
	historyOf          string
	offSince, offStamp time.Time
}

// Shape is what Azure shows of the set's machines.
func (s *Set) Shape() revision.Shape {
	if s.Template != s.templateOf {
		if s.template, s.templateOf = (cloud.Template{}), s.Template; s.Template != nil {
			s.template = template.Normalize(*s.Template)
		}
	}
	return revision.Shape{Container: revision.Container(s.Orchestration), Zones: s.Zones, FaultDomains: s.FaultDomains, Template: s.template}
}

// History tells the revision of each instance from its birth.
func (s *Set) History() revision.History {
	if text := s.Tags.Get(revision.TagHistory); text != s.historyOf {
		s.history, s.historyOf = revision.ParseHistory(text), text
	}
	return s.history
}

// AutoscalerOffSince is when, on our clock, the pool asked cluster-autoscaler to leave the set alone. It is zero if it has not.
func (s *Set) AutoscalerOffSince(clocks Clocks) time.Time {
	stamp := revision.AutoscalerSuspended(s.Tags)
	if stamp.IsZero() {
		return stamp
	} else if !stamp.Equal(s.offStamp) {
		s.offSince, s.offStamp = clocks.Past(stamp), stamp
	}
	return s.offSince
}

// Write is a kind of write that this Manager has running on a set.
type Write int

// The writes that another may go over.
const (
	NotOurs Write = iota
	ScaleUp
	DeleteInstances
	UpgradeInstances
)

// CapacityOf is -1 if Azure did not say.
func CapacityOf(set cloud.ScaleSet) int {
	if set.Capacity == nil {
		return -1
	}
	return *set.Capacity
}

// Differ reports whether two readings are of different versions of a set.
func Differ(a, b cloud.ScaleSet) bool {
	return a.ETag != b.ETag || a.Provisioning != b.Provisioning || CapacityOf(a) != CapacityOf(b)
}

// AddSet takes in a set that was read or made.
func (inv *Inventory) AddSet(set cloud.ScaleSet, spelled cloud.ID, now time.Time) *Set {
	added := &Set{ScaleSet: set, Spelled: spelled, key: set.ID.Key(), SeenAt: now}
	inv.Sets = append(slices.Clip(inv.Sets), added)
	slices.SortFunc(inv.Sets, func(a, b *Set) int { return strings.Compare(a.key, b.key) })
	delete(inv.givenUpSets, added.key)
	return added
}

// DropSet forgets a set and its instances, which are gone or else someone else's.
func (inv *Inventory) DropSet(id cloud.ID, gone bool, now time.Time) {
	inv.Sets = slices.DeleteFunc(slices.Clone(inv.Sets), func(set *Set) bool { return set.ID.Equal(id) })
	for _, m := range inv.All() {
		switch {
		case !isInstanceOf(m.ID, id):
		case gone:
			inv.Gone(m.ID, now)
		default:
			inv.Disown(m)
		}
	}
}

// FindSet returns one of the pool's sets, or nil.
func (inv *Inventory) FindSet(id cloud.ID) *Set {
	for _, set := range inv.Sets {
		if set.ID.Equal(id) {
			return set
		}
	}
	return nil
}

// SetOf returns the Uniform set that holds an instance, or nil.
func (inv *Inventory) SetOf(instance cloud.ID) *Set {
	for _, set := range inv.Sets {
		if isInstanceOf(instance, set.ID) {
			return set
		}
	}
	return nil
}

// ListedSet returns a set as the last list showed it, or nil.
func (inv *Inventory) ListedSet(id cloud.ID) *cloud.ScaleSet {
	if i := slices.IndexFunc(inv.ListedSets, func(set cloud.ScaleSet) bool { return set.ID.Equal(id) }); i >= 0 {
		return &inv.ListedSets[i]
	}
	return nil
}

func isInstanceOf(instance, set cloud.ID) bool {
	return len(instance) > len(set) && instance[len(set)] == '/' && instance[:len(set)].Equal(set)
}

// SetKey names the run of readings that did not find a set.
func SetKey(id cloud.ID) string { return "set " + cloud.ID(id.Name()).Key() }

// IsSetMissing reports whether a set is missing, or the set of an instance.
func (inv *Inventory) IsSetMissing(id cloud.ID) bool {
	return slices.ContainsFunc(inv.MissingSets, func(set cloud.ID) bool { return set.Equal(id) || isInstanceOf(id, set) })
}

// ExpectSet has a set count as missing until a direct read finds it, or it is given up.
func (inv *Inventory) ExpectSet(id cloud.ID) {
	if inv.FindSet(id) != nil || inv.IsSetMissing(id) || inv.givenUpSets[id.Key()] {
		return
	}
	if _, err := cloud.ParseID(string(id)); err == nil {
		inv.MissingSets = append(inv.MissingSets, id)
	}
}

// FoundSet ends the doubt about a set, and takes back that it was given up.
func (inv *Inventory) FoundSet(id cloud.ID) {
	if len(inv.givenUpSets) > 0 {
		delete(inv.givenUpSets, id.Key())
	}
	if !inv.IsSetMissing(id) {
		return
	}
	inv.MissingSets = slices.DeleteFunc(slices.Clone(inv.MissingSets), id.Equal)
	delete(inv.Absences, SetKey(id))
	for _, m := range inv.All() {
		m.Doubtful = m.Doubtful || m.Missing && isInstanceOf(m.ID, id)
	}
}

// GiveUpSet records that a set is believed to be absent, or else someone else's.
func (inv *Inventory) GiveUpSet(id cloud.ID, absent bool, now time.Time) {
	spokenFor := inv.FindSet(id) != nil || inv.IsSetMissing(id)
	inv.FoundSet(id)
	if inv.givenUpSets[id.Key()] = true; absent {
		delete(inv.Foreign, id.Key())
	} else {
		inv.Foreign[id.Key()] = id
	}
	if !absent || spokenFor {
		inv.DropSet(id, absent, now)
	}
}

// MissSet records a read that did not find a set, or found it without tags. It returns the run of such
// readings, and whether they are to be believed by now.
func (inv *Inventory) MissSet(id cloud.ID, absent bool, now time.Time) (run Absence, believed bool) {
	known, listed := inv.FindSet(id), inv.ListedSet(id) != nil
	instances, serving := 0, false
	for _, m := range inv.All() {
		if isInstanceOf(m.ID, id) {
			instances, serving = instances+1, serving || m.Ready && !inv.NoNodes && !m.Deleting()
			if absent && !listed {
				m.Missing, m.Unlisted = true, true
			}
		}
	}
	run = inv.Absences.Note(SetKey(id), now)
	if run.Lasting() && (!absent || !serving) {
		return run, true
	}
	if !inv.IsSetMissing(id) {
		inv.MissingSets = append(inv.MissingSets, id)
	}
	// Nothing is lost by forgetting an empty one, and making it again collides if it exists.
	if absent && !listed && instances == 0 && (known == nil || known.Deletion == nil) {
		inv.DropSet(id, false, now)
	}
	return run, false
}

// SetNames are those of the pool's sets, missing ones included.
func (inv *Inventory) SetNames() (names []string) {
	for _, set := range inv.Sets {
		names = append(names, set.ID.Name())
	}
	for _, id := range inv.MissingSets {
		if inv.FindSet(id) == nil {
			names = append(names, id.Name())
		}
	}
	return names
}
