package pool

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
)

// statusVersion is the format of Status and its memo.
const statusVersion = 1

// maxMemoBytes is far above the memo of the largest spec.
const maxMemoBytes = 2 << 20

// memo is what Status.Memo holds. No safety rests on it: it may be lost or rewound.
type memo struct {
	// Home is the pool that the memo belongs to.
	Home string `json:"home"`
	// Subscription is given only for a pool whose Status names no resource.
	Subscription string `json:"subscription,omitempty"`
	// Sets are the names of the pool's scale sets, which a lagging list may lack.
	Sets []string `json:"sets,omitempty"`
	// Numbers spans the single VMs, and their parts, that a lagging list may lack.
	Numbers span `json:"numbers,omitzero"`
	// Parts are such leftovers as have other names.
	Parts partNames `json:"parts,omitempty"`
	// Absent lets the next Manager go on with the runs of readings that this one began.
	Absent inventory.Absences `json:"absent,omitempty"`
	// Uncounted is how many Failed instances that serve each set's capacity is believed to leave out.
	Uncounted map[string]int `json:"uncounted,omitempty"`
	// Unfound says that no pass has found any of what the spec adopts.
	Unfound bool `json:"unfound,omitempty"`
	// Refused says that the last attempt at adoption met objections.
	Refused bool `json:"refused,omitempty"`

	Operation *operation `json:"operation,omitempty"`
	Progress  progress   `json:"progress,omitzero"`
	Backoff   backoff    `json:"backoff,omitzero"`
	Trial     trial      `json:"trial,omitzero"`

	// Deferred are the machines whose drain was blocked and gave way to others.
	Deferred []string `json:"deferred,omitempty"`
	// Named is when each name in Spec.Remove was first seen. A machine that takes the
	// name later is another machine.
	Named map[string]time.Time `json:"named,omitempty"`
	// Unbalanced is why a rollout ended with uneven zones.
	Unbalanced string `json:"unbalanced,omitempty"`
	// NodeImage is the text for which an agent pool's node image upgrade was started.
	NodeImage string `json:"nodeImage,omitempty"`
	// Unfinished says that an agent pool's upgrade failed and has not been resumed.
	Unfinished bool `json:"unfinished,omitempty"`
	// Leaving is when Delete or Release was first called.
	Leaving time.Time `json:"leaving,omitzero"`
}

// span is the numbers from From up to, and without, To.
type span struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// These keep Status small while a whole pool goes or is missing.
const (
	maxStoredAbsences = 16
	maxStoredParts    = 48
)

// maxSpan is the widest that a Status is trusted with, since each number may cost reads.
const maxSpan = 1 << 14

func (s span) isEmpty() bool { return s.From >= s.To }

// with returns the span that covers both.
func (s span) with(other span) span {
	switch {
	case other.isEmpty():
		return s
	case s.isEmpty():
		return other
	}
	return span{min(s.From, other.From), max(s.To, other.To)}
}

// operation is a write whose failure Azure tells only to a poll.
type operation struct {
	Handle  cloud.Operation `json:"handle"`
	Target  string          `json:"target"`
	Started time.Time       `json:"started"`
	// Adds is how many machines the write asked for. It is zero for a model update.
	Adds int `json:"adds,omitempty"`
}

// progress dates the pool's last step toward its spec.
type progress struct {
	Intent   string    `json:"intent"`
	Distance int       `json:"distance"`
	At       time.Time `json:"at"`
}

// backoff holds the pool at a ceiling for a while after new machines failed.
type backoff struct {
	Revision string    `json:"revision"`
	Failures int       `json:"failures"`
	Ceiling  int       `json:"ceiling"`
	At       time.Time `json:"at"`
	Reason   Reason    `json:"reason"`
	Message  string    `json:"message"`
}

const (
	firstBackoff   = 30 * time.Second
	longestBackoff = 10 * time.Minute
)

func (b backoff) until() time.Time {
	return b.At.Add(min(firstBackoff<<min(max(b.Failures-1, 0), 8), longestBackoff))
}

// trial is how a revision has fared while it replaces another.
type trial struct {
	// Key is the revision and the caller's retry text.
	Key string `json:"key"`
	// After is the birth of the newest outdated machine. Younger ones are on trial.
	After time.Time `json:"after,omitzero"`
	// Began is when the first of them was seen.
	Began time.Time `json:"began,omitzero"`
	// Failed counts the new machines that failed and were deleted.
	Failed int  `json:"failed,omitempty"`
	Proven bool `json:"proven,omitempty"`
	// Halted is why the revision is not tried again.
	Halted string `json:"halted,omitempty"`
	// Rebalances counts the attempts to even out the zones at the end.
	Rebalances int `json:"rebalances,omitempty"`
}

// readMemo returns an empty memo, and the cause, if the status cannot be trusted.
func readMemo(status Status) (m memo, lost string) {
	switch {
	case status.Version > statusVersion || status.Version < 0:
		return memo{}, fmt.Sprintf("the stored status has version %d and this release reads %d", status.Version, statusVersion)
	case status.Memo == "":
		return memo{}, ""
	case len(status.Memo) > maxMemoBytes || json.Unmarshal([]byte(status.Memo), &m) != nil || m.Home == "":
		return memo{}, "the stored status is damaged"
	}
	return m, ""
}

// rewind pulls back times that lie ahead, as they do after the clock was set back.
func (m *memo) rewind(now time.Time) {
	times := []*time.Time{&m.Progress.At, &m.Backoff.At, &m.Leaving}
	if m.Operation != nil {
		times = append(times, &m.Operation.Started)
	}
	for _, t := range times {
		if t.After(now) {
			*t = now.UTC()
		}
	}
}

func (m memo) String() string {
	text, _ := json.Marshal(m) // fails only for a year past 9999
	return string(text)
}
