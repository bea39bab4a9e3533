package observe

import (
	"context"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/scrub"
)

// A read that fails ends the pass. A machine whose reads have long failed must not end them all, so it is set
// aside: it keeps its slot, is never given up or deleted, and counts toward the floor only on its Node's word.

// unreadableTurn is how often the pool tries one of them.
const unreadableTurn = 90 * time.Second

func unreadableKey(m *inventory.Machine) string { return "unreadable " + m.Key }

// isUnreadable reports whether the reads of a machine have long failed.
func (o *Observer) isUnreadable(m *inventory.Machine) bool {
	return m != nil && len(o.Inv.Absences) > 0 && o.Inv.Absences[unreadableKey(m)].Lasting()
}

// mayBeRead reports whether a machine's next read is due, as far as its failures go.
func (o *Observer) mayBeRead(m *inventory.Machine) bool {
	return !o.isUnreadable(m) ||
		o.DueOrRequeue(o.Inv.Absences[unreadableKey(m)].Last.Add(min(time.Duration(len(o.Inv.Absences))*unreadableTurn, slowestStatus)))
}

// mayBeTheMachines reports whether a failed read may say something of the VM, and not only of the pass or its pace.
func mayBeTheMachines(ctx context.Context, err error) bool {
	return ctx.Err() == nil && cloud.AsError(err).Kind != cloud.Throttled
}

// noteUnreadable records a failed read of a machine, which is nil if the pool does not know it.
func (o *Observer) noteUnreadable(m *inventory.Machine, err error) {
	if m != nil && o.Inv.Absences.Note(unreadableKey(m), o.Now).Lasting() {
		o.Inv.Unreadable(m, policy.Describe(cloud.AsError(scrub.Any(err, o.Secrets...))), o.Now)
	}
}
