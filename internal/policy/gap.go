package policy

import (
	"slices"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// Under an outside scaler, a machine that goes before its stand-in is made would read as a lower count. So the
// pool first records how many it may lack: in its group's [Surge], or else in that of one machine that stays.

func isStanding(m *member) bool { return m.Drain == rollout.NotDraining }

// goesUnreplaced reports whether the pool, and not Azure, takes a machine that has served without waiting for a stand-in.
func goesUnreplaced(m *member) bool {
	unborn := m.neverReady || m.vm.Provisioning == cloud.Creating && m.neverJoined()
	return m.Dead != "" && !unborn && !m.vm.Power.Released()
}

func (m *member) gap() int {
	s, _ := parseSurge(m.vm.Tags[revision.TagSurge])
	return s.Gap
}

// recordedGap counts only the records of the machines that pass a test, if one is given.
func (d *Decision) recordedGap(test func(*member) bool) (gap int) {
	if d.can.HoldsModel {
		return d.State.Witnessed.Surge.Gap
	}
	for _, m := range d.members {
		if test == nil || !m.Deleting && test(m) {
			gap = max(gap, m.gap())
		}
	}
	return gap
}

// hasReadWhatCounts reads the machines that may be long gone. Once one has gone or is going, it reads all that
// only a list has shown, since a list from before that may lack the record by which it still counts.
func (d *Decision) hasReadWhatCounts() bool {
	needs := d.ghostReads()
	if !d.snap.LastGone.IsZero() || slices.ContainsFunc(d.members, func(m *member) bool { return m.vm.Missing || m.Deleting }) {
		needs = append(needs, readsOf(d.filter(func(m *member) bool { return !m.vouched && !m.vm.Missing }))...)
	}
	// One that this Manager has never found may be a scaler's removal, which would not be seen as one when it is given up.
	unfound := d.count(func(m *member) bool {
		return m.vm.MayBeGone() && isStanding(m) && !m.Ready && !m.vm.Untouched && !m.vm.Fresh
	})
	return d.in.Rehearsal || len(slices.DeleteFunc(needs, d.knows))+unfound == 0
}

// wantedGap is that of a record which goes with that many new machines.
func (d *Decision) wantedGap(adding int) int {
	if !d.cfg.ExternalScaling || d.cfg.Leaving() {
		return 0
	}
	unreplaced := d.count(goesUnreplaced)
	if d.budget.MaxUnavailable+unreplaced+d.recordedGap(nil) == 0 {
		return 0
	}
	short := max(0, d.budget.Replicas-d.count(isLive)-d.snap.Unseen-adding+unreplaced+d.failedUnrecorded())
	// A stand-in that has yet to join may fail, and leave the gap that it was to fill.
	unproven := d.count(func(m *member) bool { return isLive(m) && (m.Joining || m.neverReady) })
	short = max(short, min(d.recordedGap(nil), d.budget.Replicas-d.count(isLive)+unproven))
	if d.rebalancing() || d.count(func(m *member) bool {
		return m.Broken != "" || m.Named || isDue(m) && (d.stage <= rollout.Canary || !isStanding(m) || d.awaitsAutoscaler)
	}) > 0 {
		return max(short, d.budget.MaxUnavailable)
	}
	return short
}

// groupSurge is the record for a group that is given that many more machines.
func (d *Decision) groupSurge(adding int) Surge {
	s := d.newSurge(adding)
	s.Gap = d.wantedGap(adding)
	return s
}

// takesCountAlong reports whether a member is the only place left for the record, with no surge to make another,
// once that many others have begun to drain.
func (d *Decision) takesCountAlong(m *member, others int) bool {
	if !d.cfg.ExternalScaling || d.can.HoldsModel || d.can.RollsItself || d.cfg.Leaving() || d.budget.MaxSurge > 0 || !m.Available() || m.Named || d.budget.Replicas == 0 ||
		d.count(func(m *member) bool { return isLive(m) && isStanding(m) })-others > 1 {
		return false
	}
	if d.budget.Replicas > 1 {
		d.Wait(ReasonBudget, "%s holds the scaler's count, and stays until another machine can", m.Name)
	} else {
		d.Block(ReasonBudget, "%s is the pool's only machine, and the scaler's count would go with it; raise rollout.maxSurge", m.Name)
	}
	return true
}

// gapTargets are the single VMs whose record of a gap is wrong, with their right tags.
func (d *Decision) gapTargets() (targets []Target) {
	if !d.cfg.ExternalScaling {
		return nil
	}
	add := func(m *member, s Surge, reason string) {
		targets = append(targets, Target{Machine: m.vm, Reason: reason, NewTags: m.vm.Tags.With(cloud.Tags{revision.TagSurge: s.String()})})
	}
	serving := d.filter(func(m *member) bool { return m.Available() && !m.vm.Missing && m.vm.Provisioning != cloud.Failed })
	switch s := d.groupSurge(0); {
	// The count is not sure while a machine is missing.
	case s.Gap > d.recordedGap(isStanding) && len(serving) > 0 && d.count(isMissing) == 0:
		add(slices.MaxFunc(serving, byAge), s, "it records the scaler's count, before machines go that have no stand-in")
	case d.State.Witnessed.ScaledIn > 0 && d.State.Witnessed.Surge != Surge{} && len(serving) > 0 && d.count(isMissing) == 0:
		add(slices.MaxFunc(serving, byAge), s, "it records that the scaler has lowered its count")
	// A create that has had no answer may have made nothing.
	case s.Gap == 0 && d.count(func(m *member) bool { return m.Joining || m.vm.Missing }) == 0:
		for _, m := range d.filter(func(m *member) bool { return m.gap() > 0 }) {
			s, _ := parseSurge(m.vm.Tags[revision.TagSurge])
			s.Gap = 0
			add(m, s, "every machine has its stand-in")
		}
	}
	return targets
}
