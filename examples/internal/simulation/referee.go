package simulation

import (
	"errors"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

// Outcome is how a play ended.
type Outcome string

// The outcomes.
const (
	Done       Outcome = "done"
	Stalled    Outcome = "stalled"
	RolledBack Outcome = "rolled-back"
)

// Ending is an outcome with its cause. Reason starts with a [pool.Reason], or with
// NoProgress if the pool gave none.
type Ending struct {
	Outcome Outcome
	Reason  string
}

const (
	// patience is how long the pool may call itself stalled.
	patience = time.Hour
	// silence is how long the world may stand still otherwise. Lost Status forgets
	// how long a wait has lasted, so the pool's own word cannot be the only limit.
	silence = 3 * time.Hour
	// longestPlannedWait covers a maintenance window that opens once a year.
	longestPlannedWait = 400 * 24 * time.Hour
)

// referee ends a play that does not get done.
type referee struct {
	sim *fake.Cloud
	// seen is how much of the trace has been read.
	seen int
	// advances is how many more nodes may turn Ready or drained and count as progress,
	// so that replacing nodes for ever is not progress.
	advances int

	start, advanced, stalledSince time.Time
	cause                         string
}

func newReferee(sim *fake.Cloud, replicas int) *referee {
	return &referee{
		sim: sim, seen: len(sim.Events()), advances: 10 * (replicas + len(sim.VMs()) + 1),
		start: sim.Now(), advanced: sim.Now(), cause: "NoProgress",
	}
}

func (r *referee) after(res pool.Result, err error) (ending Ending, over bool) {
	now := r.sim.Now()
	for _, e := range r.sim.EventsFrom(r.seen) {
		r.seen++
		if (e.Kind == fake.EventReady || e.Kind == fake.EventDrained) && r.advances > 0 {
			r.advances--
			r.advanced, r.stalledSince = now, time.Time{}
		}
	}
	switch stalled := res.Status.Condition(pool.Stalled); {
	case errors.Is(err, errCrashed):
	case stalled.Status == pool.True:
		r.cause = string(stalled.Reason) + ": " + stalled.Message
		if stalled.Reason == pool.ReasonRolledBack {
			return Ending{RolledBack, r.cause}, true
		}
		if r.stalledSince.IsZero() {
			r.stalledSince = now
		}
	case err != nil:
		r.cause = string(pool.ReasonAzureError) + ": " + err.Error()
	default:
		r.stalledSince = time.Time{}
		if len(res.Waits) > 0 {
			r.cause = string(res.Waits[0].Reason) + ": " + res.Waits[0].Message
		}
		if slices.ContainsFunc(res.Waits, planned) && now.Sub(r.start) < longestPlannedWait {
			r.advanced = now.Add(res.RequeueAfter)
		}
	}
	gaveUp := !r.stalledSince.IsZero() && now.Sub(r.stalledSince) >= patience
	return Ending{Stalled, r.cause}, gaveUp || now.Sub(r.advanced) >= silence
}

// planned reports whether the spec itself asks for a wait.
func planned(wait pool.Wait) bool {
	return !wait.Overdue && (wait.Reason == pool.ReasonWindowClosed || wait.Reason == pool.ReasonCanary)
}
