package policy

import (
	"time"

	"github.com/azpool/azpool/cloud"
)

// State is what one decision hands to the next. Its JSON is stored in Status, so the keys must not change.
// No safety rests on it: it may be lost or rewound.
type State struct {
	// Unfound says that no pass has found any of what the spec adopts.
	Unfound bool `json:"unfound,omitempty"`
	// Refused says that the last attempt at adoption met objections.
	Refused bool `json:"refused,omitempty"`

	Operation *Operation `json:"operation,omitempty"`
	Progress  Progress   `json:"progress,omitzero"`
	Backoff   Backoff    `json:"backoff,omitzero"`
	Trial     Trial      `json:"trial,omitzero"`
	// LastGood is the last revision that served with no rollout under way, and DetourBackoff is Backoff for its machines.
	LastGood      *Recipe `json:"lastGood,omitempty"`
	DetourBackoff Backoff `json:"detourBackoff,omitzero"`
	Models        Models  `json:"models,omitzero"`
	Barrier       Barrier `json:"barrier,omitzero"`
	// StandbyBackoff is Backoff for new standbys. Unsettled is since when each standby has been neither Ready nor parked.
	StandbyBackoff Backoff              `json:"standbyBackoff,omitzero"`
	Unsettled      map[string]time.Time `json:"unsettled,omitempty"`

	// Refusals are the holds on revisions, and QuotaAsked is when Azure last bore the quota out. A new Manager goes on from them.
	Refusals   []Refusal `json:"refusals,omitempty"`
	QuotaAsked time.Time `json:"quotaAsked,omitzero"`

	// Deferred are the machines whose drain was blocked and gave way to others.
	Deferred []string `json:"deferred,omitempty"`
	// Named is when each name in remove was first seen. A machine that takes the name later is another machine.
	Named map[string]time.Time `json:"named,omitempty"`
	// Stranding is the revision on whose nodes displaced pods could not start.
	Stranding string `json:"stranding,omitempty"`
	// Unbalanced is why a rollout ended with uneven zones.
	Unbalanced string `json:"unbalanced,omitempty"`
	// NodeImage is the text for which a group's node image upgrade was started.
	NodeImage string `json:"nodeImage,omitempty"`
	// Unfinished says that a group's own upgrade failed and has not been resumed.
	Unfinished bool `json:"unfinished,omitempty"`
	// Leaving is when Delete or Release was first called.
	Leaving time.Time `json:"leaving,omitzero"`
	// Blank is when a pool with a computerNamePrefix found itself without a Status. It may have had another prefix until then.
	Blank time.Time `json:"blank,omitzero"`
	// Untraced says that machines may have gone since then of which Status knows nothing, as it was lost or rewound.
	Untraced bool `json:"untraced,omitempty"`

	Witnessed Witnessed `json:"-"`
}

// Witnessed is the part of a State that stays in the Manager's memory, and so cannot be rewound.
type Witnessed struct {
	// StatusLost says that a pass came without a stored State, and no trial has been picked up since.
	StatusLost bool
	// Trial is the one that this Manager last wrote to Status and can vouch for.
	Trial Trial
	// CanWait says that the pool has all the machines that it is to serve with, and only replaces or removes some.
	CanWait bool
	// LastDrain is when a drain last began, or its evidence could not be had.
	LastDrain time.Time
	// DrainsWait is since when drains have been wanted and none has begun.
	DrainsWait time.Time
	// ModelDue is since when the present group has lacked the model that it should have.
	ModelDue time.Time
	// Surge is the latest record of one, and ScaledIn the old machines that an outside scaler has removed since.
	// Discarded are the newer ones that we have removed, as a busy group may take a delete and no new record.
	Surge               Surge
	ScaledIn, Discarded int
	// Going are the keys of the machines that were being deleted at the last decision.
	Going []string

	// Repeats counts the writes of a model or a count that did not help, and Reapply asks for another.
	Repeats int
	Reapply bool
	// NoModelToFree says that Azure refuses a model for its limit on their number, and that no machine's going would help.
	NoModelToFree bool
	// Resumes counts the writes to a group that had succeeded with an upgrade unfinished.
	Resumes int
}

// Operation is a write whose failure Azure tells only to a poll.
type Operation struct {
	Handle  cloud.Operation `json:"handle"`
	Target  string          `json:"target"`
	Started time.Time       `json:"started"`
	// Adds is how many machines the write asked for. It is zero for a model update.
	Adds int `json:"adds,omitempty"`
}

// Progress dates the pool's last step toward its spec.
type Progress struct {
	Intent   string    `json:"intent"`
	Distance int       `json:"distance"`
	At       time.Time `json:"at"`
	// Lacked is the fewest up-to-date machines that the pool has lacked under this Intent.
	Lacked int `json:"lacked,omitempty"`
}

// Backoff holds the pool at a ceiling for a while after new machines failed.
type Backoff struct {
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

// Until is the end of the pause, which doubles with each failure.
func (b Backoff) Until() time.Time {
	return b.At.Add(min(firstBackoff<<min(max(b.Failures-1, 0), 8), longestBackoff))
}

// Trial is how a revision has fared while it replaces another.
type Trial struct {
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

func (t Trial) equal(other Trial) bool {
	return t.Key == other.Key && t.After.Equal(other.After) && t.Failed == other.Failed && t.Proven == other.Proven && t.Halted == other.Halted
}

// Resumed returns a stored State made fit for a pass: without the trial of another revision, and without
// times that lie ahead, as they do after the clock was set back.
func (s State) Resumed(cfg *Config, now time.Time) State {
	if s.Trial.Key != "" && s.Trial.Key != cfg.TrialKey || cfg.Leaving() {
		s.Trial = Trial{}
		if s.Backoff.At.Before(s.Leaving) || !cfg.Leaving() {
			s.Backoff = Backoff{}
		}
	}
	times := []*time.Time{&s.Progress.At, &s.Backoff.At, &s.DetourBackoff.At, &s.StandbyBackoff.At, &s.QuotaAsked, &s.Leaving, &s.Blank}
	if s.Operation != nil {
		s.Operation = new(*s.Operation)
		times = append(times, &s.Operation.Started)
	}
	for _, t := range times {
		if t.After(now) {
			*t = now.UTC()
		}
	}
	return s
}

// QuietSince is since when the pool has been watched without a write to its group, given the Manager's
// first pass and its own last write.
func (s State) QuietSince(began, written time.Time) time.Time {
	if since := s.Progress.At; !since.IsZero() && since.Before(began) {
		began = since
	}
	if s.Operation != nil {
		began = latest(began, s.Operation.Started)
	}
	return latest(began, written)
}
