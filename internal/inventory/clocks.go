package inventory

import (
	"time"

	"github.com/azpool/azpool/cloud"
)

// Clocks are one moment on this process's clock and on Azure's.
//
// Every duration is measured on ours, from when a pass first saw the event. The times that Azure and the
// Nodes give only tell one event from the next. The exception is an event from before the Manager began,
// or a restart would begin each wait anew: it is as old as both clocks say that it is.
type Clocks struct {
	Ours, Azure time.Time
	// AzureKnown is false if the backend cannot tell Azure's time, which is then ours.
	AzureKnown bool
}

// Past converts the time of an event that no pass has seen.
func (c Clocks) Past(stamp time.Time) time.Time {
	if stamp.IsZero() {
		return c.Ours
	}
	return c.Ours.Add(-max(0, min(c.Ours.Sub(stamp), c.Azure.Sub(stamp))))
}

// dateNotice dates a notice that no pass has seen. An interruption does not wait for us, so its notice is as
// old as Azure's clock says: a condition keeps its date when one event follows another. Only if that would make it
// overdue, as a Node's clock that is behind does, is it no older than the last pass that found the Node without it.
func (m *Machine) dateNotice(notice cloud.Notice, clocks Clocks) {
	switch {
	case notice.Kind == "":
		m.NoticedAt = time.Time{}
	case notice.Kind == m.notice.Kind && notice.Since.Equal(m.notice.Since):
	case notice.Kind == cloud.NoticeRepair || notice.Since.IsZero():
		m.NoticedAt = Latest(m.lookedAt, clocks.Past(notice.Since))
	default:
		age := max(0, clocks.Azure.Sub(notice.Since))
		if m.NoticedAt = clocks.Ours.Add(-age); age >= notice.Lead {
			m.NoticedAt = Latest(m.lookedAt, m.NoticedAt)
		}
	}
	m.notice, m.lookedAt = notice, clocks.Ours
}

// Announced reports whether the Node gives notice of an interruption.
func (m *Machine) Announced() bool { return interrupts(m.notice) }

func interrupts(notice cloud.Notice) bool {
	return notice.Kind == cloud.NoticeRestart || notice.Kind == cloud.NoticeRemoval
}

// dateEvents dates a machine's birth, its last change of health, its notice and its drain.
func (m *Machine) dateEvents(ready bool, clocks Clocks) {
	first := m.Since.IsZero()
	var since, mark time.Time
	var notice cloud.Notice
	if m.Node != nil {
		since, mark, notice = m.Node.Since, m.Node.DrainStarted, m.Node.Notice
	}
	announced := interrupts(m.notice) || interrupts(notice)
	m.dateNotice(notice, clocks)
	if m.started.IsZero() && !m.Created.IsZero() {
		m.started = clocks.Ours.Add(-max(0, clocks.Azure.Sub(m.Created)))
		if m.FirstSeen.Before(m.started) || m.Fresh && !clocks.AzureKnown {
			m.started = m.FirstSeen
		}
	}
	// A Node that gives a new time has been away and back between two passes.
	if first || ready != m.Ready || m.Node != nil && !since.Equal(m.nodeSince) {
		if m.Since = clocks.Ours; first && m.Node != nil && m.Node.Ready == ready {
			m.Since = clocks.Past(since)
		}
		m.Ready, m.EverReady, m.nodeSince = ready, m.EverReady || ready, since
	}
	if !mark.IsZero() && !m.InheritedDrain() && !mark.Equal(m.drainMark) {
		if m.drainMark, m.DrainStarted = mark, clocks.Ours; first {
			m.DrainStarted = clocks.Past(mark)
		}
	}
	m.DrainedOnNotice = !m.DrainStarted.IsZero() && (m.DrainedOnNotice || announced)
	m.Untouched = m.Untouched || ready && !m.Deleting() && (m.Node != nil || m.Confirmed && !m.StateOmitted)
}
