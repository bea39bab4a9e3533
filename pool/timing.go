package pool

import (
	"cmp"
	"time"
)

// Every duration is measured on this process's clock, from when a pass first saw the event. The
// times that Azure and the Nodes give only tell one event from the next. The exception is an event
// from before the Manager began, or a restart would begin each wait anew: it is as old as both our
// clock and Azure's say that it is.

// clockStep is how far our clock may gain on Azure's before it is taken to have been set forward.
const clockStep = 30 * time.Second

// azureNow is the time on Azure's clock, or else on ours.
func (p *pass) azureNow() time.Time {
	if p.serverClock == nil {
		return p.now
	}
	if server := p.serverClock.ServerTime(); !server.IsZero() {
		return server.Add(p.now.Sub(p.opts.Clock.Now()))
	}
	return p.now
}

// clockWasSet reports whether our clock has been set since a memory began, which makes its times useless.
func (p *pass) clockWasSet(mem *memory) bool {
	return p.now.Before(mem.lastPass) || mem.lead != nil && p.now.Sub(p.azureNow())-*mem.lead > clockStep
}

// noteLead records how far our clock is ahead of Azure's, after a pass that has read from it.
func (p *pass) noteLead() {
	if p.observed && !p.clockWasSet(p.mem) {
		p.mem.lead = new(p.now.Sub(p.azureNow()))
	}
}

// past converts the time of an event that no pass has seen.
func (p *pass) past(stamp time.Time) time.Time {
	if stamp.IsZero() {
		return p.now
	}
	return p.now.Add(-max(0, min(p.now.Sub(stamp), p.azureNow().Sub(stamp))))
}

// timeEvents dates a member's birth, its last change of health and its drain.
func (p *pass) timeEvents(m *member) {
	vm, first := m.vm, m.vm.Since.IsZero()
	var since, mark time.Time
	if m.node != nil {
		since, mark = m.node.Since, m.node.DrainStarted
	}
	if vm.Started.IsZero() && !vm.Created.IsZero() {
		vm.Started = p.now.Add(-max(0, p.azureNow().Sub(vm.Created)))
		if vm.FirstSeen.Before(vm.Started) || vm.Fresh && p.serverClock == nil {
			vm.Started = vm.FirstSeen
		}
	}
	// A Node that gives a new time has been away and back between two passes.
	if first || m.Ready != vm.Ready || m.node != nil && !since.Equal(vm.NodeSince) {
		if vm.Since = p.now; first && m.node != nil && m.node.Ready == m.Ready {
			vm.Since = p.past(since)
		}
		vm.Ready, vm.EverReady, vm.NodeSince = m.Ready, vm.EverReady || m.Ready, since
	}
	if !mark.IsZero() && !m.inheritedDrain() && !mark.Equal(vm.DrainMark) {
		if vm.DrainMark, vm.DrainStarted = mark, p.now; first {
			vm.DrainStarted = p.past(mark)
		}
	}
	m.started, m.since = cmp.Or(vm.Started, vm.FirstSeen), vm.Since
}
