package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// Surge tells our extra machines from an outside scaler's changes. It is written as a tag in the request
// that makes them, so it outlives a crash.
type Surge struct {
	// Baseline is the scaler's count at the time.
	Baseline int
	// Machines born later than After are new since, and Added of them are ours.
	After time.Time
	Added int
	// Gap is how many machines the pool may have deleted before it made their stand-ins.
	Gap int
}

// owedSurge is the record of a group that was made empty and is owed its first machines.
func owedSurge(count int) Surge { return Surge{Baseline: count, After: time.Unix(0, 0)} }

func (s Surge) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%d,%d,%d,%d", s.Baseline, s.After.UnixNano(), s.Added, s.Gap), ",0")
}

func parseSurge(text string) (s Surge, ok bool) {
	var numbers [4]int64
	for i := 0; i < 3 || i < len(numbers) && text != ""; i++ {
		var field string
		field, text, _ = strings.Cut(text, ",")
		if field == "" {
			return Surge{}, false
		}
		n, err := strconv.ParseInt(field, 10, 64)
		if numbers[i] = n; err != nil || n < 0 && i != 1 {
			return Surge{}, false
		}
	}
	return Surge{int(numbers[0]), time.Unix(0, numbers[1]), int(numbers[2]), int(numbers[3])}, true
}

func (d *Decision) newSurge(added int) Surge {
	// It must outrank the last record, though the machine that dated that may be gone.
	after := latest(time.Unix(0, 0), d.State.Witnessed.Surge.After.Add(time.Nanosecond))
	for _, m := range d.members {
		after = latest(after, m.vm.Created)
		// Once a read gives its age, it must not pass for one that the scaler has added since.
		switch {
		case !m.vm.Created.IsZero():
		case d.can.HoldsModel && m.group != nil && !m.vm.Missing && !m.vm.Fresh:
			after = latest(after, m.group.ReadAt.Add(-dateSlack))
		case !d.can.HoldsModel && m.vm.Tags.Get(revision.TagSurge) == "":
			after = latest(after, d.snap.Azure.Add(m.vm.FirstSeen.Sub(d.Now)+inventory.ClockSlack))
		}
	}
	for _, g := range d.snap.Groups {
		added += g.Unlisted + g.Hidden
	}
	return Surge{Baseline: d.budget.Replicas, After: after, Added: added}
}

func (d *Decision) latestSurge() (newest Surge, found bool) {
	consider := func(tags cloud.Tags) {
		// Two groups' records can date from the same machine. The later one has added more.
		if s, ok := parseSurge(tags.Get(revision.TagSurge)); ok && (!found || cmp.Or(s.After.Compare(newest.After), cmp.Compare(s.Added, newest.Added)) >= 0) {
			newest, found = s, true
		}
	}
	if d.can.HoldsModel {
		for _, g := range d.snap.Groups {
			consider(g.Tags)
		}
		return newest, found
	}
	for _, m := range d.members {
		consider(m.vm.Tags)
	}
	return newest, found
}

// countsForScaler leaves out one that we drained and that is not found. It has gone by our delete, which a restart may
// have forgotten. That cannot be while its drain still waits for pods.
func countsForScaler(m *member) bool {
	return !m.absent() || m.Drain == rollout.NotDraining || m.Drain == rollout.Draining && m.Ready && m.vm.Drain.Waiting != ""
}

// scalersCount is the count that an outside scaler wants. What it adds during a surge counts.
// What it removes counts too, unless that is a surge machine which is not yet in use.
func (d *Decision) scalersCount() int {
	live := d.count(countsForScaler) + d.snap.Unseen
	witnessed := &d.State.Witnessed
	s, surging := d.latestSurge()
	if s != witnessed.Surge {
		witnessed.Surge, witnessed.ScaledIn, witnessed.Discarded = s, 0, 0
	}
	switch {
	case d.can.HoldsModel && len(d.snap.Groups)+len(d.snap.MissingGroups)+live == 0 && d.cfg.Replicas != nil && !d.cfg.Leaving():
		return *d.cfg.Replicas
	case !surging:
		return live - d.failedUnrecorded()
	case live == 0 && s == owedSurge(s.Baseline):
		return s.Baseline
	}
	born := d.snap.Unseen + witnessed.Discarded
	for _, m := range d.members {
		if m.vm.Created.After(s.After) && (d.can.HoldsModel || m.vm.Tags.Get(revision.TagSurge) == "") {
			born++
		}
	}
	return max(0, min(live-d.failedUnrecorded()+d.recordedGap(nil), s.Baseline+max(0, born-s.Added)-witnessed.ScaledIn))
}

// failedUnrecorded counts the failed machines of a group that no record accounts for. They may be of a surge of ours that
// no read showed in time. If they are the scaler's, so are their replacements.
func (d *Decision) failedUnrecorded() int {
	record := d.State.Witnessed.Surge
	if !d.can.HoldsModel {
		return 0
	}
	return d.count(func(m *member) bool {
		// One that runs may yet join.
		neverJoined := (m.neverReady || m.neverJoined() && !d.snap.Nodes.None) && (!m.Joining || !m.vm.Power.Up())
		// One that is protected stays, and a machine that serves would go in its place.
		return !m.absent() && !m.Protected && neverJoined && m.vm.Provisioning == cloud.Failed && (record == Surge{} || !m.vm.Created.After(record.After))
	})
}

// withinScalersCount leaves out the replaced machines whose going would read as a lower count. A stand-in
// that breaks leaves two drained machines for one place.
func (d *Decision) withinScalersCount(targets []Target) []Target {
	if !d.cfg.ExternalScaling || d.can.RollsItself || d.cfg.Leaving() {
		return targets
	}
	// A create that has had no answer may have made nothing.
	spare := d.count(func(m *member) bool {
		return countsForScaler(m) && (!m.vm.Fresh || m.vm.UID != "" || m.vm.Node != nil)
	}) + d.snap.Unseen - d.budget.Replicas
	spare += d.recordedGap(isStanding) - d.failedUnrecorded()
	failed := func(m *member) bool {
		return (m.Dead != "" || m.neverReady && !d.mayHaveServed(m)) && !goesUnreplaced(m)
	}
	for _, t := range targets {
		if m := d.named(t.Name); failed(m) && d.onTrial(m) {
			spare--
		}
	}
	// If all single VMs went, the record of the count would go with a failed stand-in.
	if n := len(targets); n > 0 && n == d.count(isLive) && !d.can.HoldsModel && d.budget.MaxSurge > 0 && d.budget.Replicas > 0 {
		if m := d.named(targets[n-1].Name); m.neverReady && m.vm.Tags.Get(revision.TagSurge) != "" {
			d.Wait(ReasonBudget, "%s holds the scaler's count, and stays until another machine can", m.Name)
			targets = targets[:n-1]
		}
	}
	return slices.DeleteFunc(targets, func(t Target) bool {
		if m := d.named(t.Name); failed(m) || !m.Named && m.Broken+m.Outdated+m.Dead == "" {
			return false
		}
		if spare--; spare < 0 {
			d.Wait(ReasonBudget, "keeping %s, drained, until another stands in for it", t.Name)
		}
		return spare < 0
	})
}

// mayHaveServed reports whether a machine ran before this Manager began. Without Nodes, nothing tells whether it was well then.
func (d *Decision) mayHaveServed(m *member) bool {
	return d.snap.Nodes.None && m.vm.Provisioning == cloud.Succeeded && m.vm.Power.Up() && m.vm.Started().Before(d.snap.Began)
}

// surgeIsBehind reports whether the scaler has added machines since a group's record. That is then written
// anew, or each new machine that we delete would cancel one of them. Unseen machines only pass for new ones.
func (d *Decision) surgeIsBehind(g *inventory.Group) bool {
	s, found := parseSurge(g.Tags[revision.TagSurge])
	return found && d.cfg.ExternalScaling && s == d.State.Witnessed.Surge && d.budget.Replicas > s.Baseline && d.snap.Unseen == 0
}

// countScaledIn counts the old machines that went without our draining them, and the new ones that we took.
func (d *Decision) countScaledIn() {
	t, witnessed := d.State.Trial, &d.State.Witnessed
	// One counts as soon as it is seen to go, since any later record leaves it out.
	gone, seen := slices.Clip(d.snap.Departed), witnessed.Going
	witnessed.Going = nil
	for _, m := range d.snap.Members {
		if d.cfg.ExternalScaling && m.Deleting() {
			gone, witnessed.Going = append(gone, m.Machine), append(witnessed.Going, m.Key)
		}
	}
	for _, m := range d.snap.Departed {
		// Only a delete of this Manager's shows that it was still there when the record was written.
		if d.can.HoldsModel && m.Deletion != "" && m.Created.After(witnessed.Surge.After) {
			witnessed.Discarded++
		}
	}
	// Outside a rollout, the machines that are left tell the count unless a stand-in is among them.
	repairing := witnessed.Surge != Surge{} && len(d.snap.Members)-len(witnessed.Going) >= witnessed.Surge.Baseline-witnessed.ScaledIn
	for _, m := range gone {
		// A single VM says itself whether it is of a surge.
		old := !m.Born().After(t.After) || !d.can.HoldsModel && m.Tags.Get(revision.TagSurge) == "" && !m.Born().After(d.State.Witnessed.Surge.After)
		if d.cfg.ExternalScaling && (t.Key != "" || repairing) && old && m.DrainStarted.IsZero() && m.Untouched && !m.TaggedStandby() && !slices.Contains(seen, m.Key) {
			witnessed.ScaledIn++
		}
	}
}

// withSurge returns a group's tags with the record as it should be. Only the latest counts, so an earlier one in
// another group goes first, or it would count again.
func (d *Decision) withSurge(g *inventory.Group, tags cloud.Tags) cloud.Tags {
	last, have := d.State.Witnessed.Surge, tags.Get(revision.TagSurge)
	keeps := have == last.String() || last == Surge{} && g == d.resource()
	switch gap := d.wantedGap(0); {
	case !d.cfg.ExternalScaling || !keeps:
		return revision.WithoutKey(tags, revision.TagSurge)
	case last == owedSurge(last.Baseline) && d.count(isLive) == 0:
	// A machine that is being deleted may yet stay.
	case gap == 0 && len(d.members) == d.budget.Replicas && d.count(isLive) == len(d.members) && d.snap.Unseen == 0 && !d.rebalancing() && d.othersHaveTheSame(g) &&
		d.count(func(m *member) bool { return isDue(m) && d.mayRoll() || m.Named || m.Broken != "" || m.vm.Missing }) == 0:
		return revision.WithoutKey(tags, revision.TagSurge)
	case gap != last.Gap || d.surgeIsBehind(g):
		return tags.With(cloud.Tags{revision.TagSurge: d.groupSurge(0).String()})
	}
	return tags
}

func (d *Decision) othersHaveTheSame(g *inventory.Group) bool {
	return !slices.ContainsFunc(d.snap.Groups, func(other *inventory.Group) bool {
		record := other.Tags.Get(revision.TagSurge)
		return record != "" && record != g.Tags.Get(revision.TagSurge)
	})
}

// mayRoll reports whether the rollout's next surge is to come soon. If not, the record of the last one goes,
// or it would take the scaler's next machines for ours.
func (d *Decision) mayRoll() bool { return d.stage <= rollout.Canary && d.State.Backoff.Failures == 0 }

// hasFirstCount gives an outside scaler's group the count that it was made without. That takes one write,
// since the scaler owns whatever count the first one leaves.
func (d *Decision) hasFirstCount(g *inventory.Group) bool {
	count := d.budget.Replicas
	if count == 0 || d.State.Witnessed.Surge != owedSurge(count) || d.count(isLive)+d.snap.Unseen > 0 {
		return true
	}
	if b := &d.State.Backoff; b.Failures > 0 && d.DueOrRequeue(b.Until()) {
		b.Ceiling = max(b.Ceiling, count)
	}
	if offerings := d.limitBySupply(make([]rollout.Create, count), 0); len(offerings) == count {
		d.add(d.createStep(offerings, "it is the scaler's first count"))
	}
	d.Wait(ReasonBusy, "the %s %s is yet to get its first machines", g.Noun, g.Name())
	d.Moving = true
	return false
}
