package revision

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// History tells the revision of a Uniform instance from when it was created, since an
// instance shows neither its set's tags nor all of its fields. Entries are in order.
type History []Epoch

// Epoch says that instances created after a watermark have a revision.
type Epoch struct {
	Revision string
	// After is on Azure's clock. It is zero for a set's first epoch.
	After time.Time
	// Adopted marks the instances that were there when the set was taken over, which
	// count as of this revision whatever they show.
	Adopted bool
}

const (
	// maxEpochs keeps a history within a tag value's 256 characters.
	maxEpochs = 9
	// forgotten is the revision of an instance from before the oldest epoch.
	forgotten = "older"
)

// ParseHistory reads a tag value. A damaged one gives nil.
func ParseHistory(text string) History {
	var history History
	for entry := range strings.SplitSeq(text, ",") {
		entry, adopted := strings.CutSuffix(entry, "+")
		revision, after, _ := strings.Cut(entry, "@")
		nanos, err := strconv.ParseInt(after, 36, 64)
		if err != nil || revision == "" || nanos < 0 {
			return nil
		}
		epoch := Epoch{Revision: revision, Adopted: adopted}
		if nanos > 0 {
			epoch.After = time.Unix(0, nanos).UTC()
		}
		history = append(history, epoch)
	}
	return history
}

func (h History) String() string {
	entries := make([]string, len(h))
	for i, e := range h {
		nanos := int64(0)
		if !e.After.IsZero() {
			nanos = max(0, e.After.UnixNano())
		}
		entries[i] = e.Revision + "@" + strconv.FormatInt(nanos, 36) + flag(e.Adopted, "+")
	}
	return strings.Join(entries, ",")
}

// Then returns the history with a new latest epoch.
func (h History) Then(revision string, after time.Time) History {
	if n := len(h); n > 0 {
		if h[n-1].Revision == revision && !h[n-1].Adopted {
			return h
		}
		if after.Before(h[n-1].After) {
			after = h[n-1].After
		}
	}
	longer := append(slices.Clone(h), Epoch{Revision: revision, After: after})
	return longer[max(0, len(longer)-maxEpochs):]
}

// Pruned drops the epochs that ended by a time and in which none of the instances was
// created, so that failed attempts do not push out the epoch of those that serve.
func (h History) Pruned(created []time.Time, endedBy time.Time) History {
	var kept History
	for i, e := range h {
		if i+1 < len(h) && !h[i+1].After.After(endedBy) &&
			!slices.ContainsFunc(created, func(t time.Time) bool { return t.IsZero() || t.After(e.After) && !t.After(h[i+1].After) }) {
			continue
		}
		if n := len(kept); n == 0 || kept[n-1].Revision != e.Revision || kept[n-1].Adopted != e.Adopted {
			kept = append(kept, e)
		}
	}
	return kept
}

// At returns the epoch of an instance. It is empty if the time or the history is unknown.
func (h History) At(created time.Time) Epoch {
	if created.IsZero() || len(h) == 0 {
		return Epoch{Adopted: len(h) > 0 && h[0].Adopted}
	}
	for _, e := range slices.Backward(h) {
		if created.After(e.After) {
			return e
		}
	}
	return Epoch{Revision: forgotten}
}
