package policy

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/internal/revision"
)

// spellConditions lists the true ones with their reasons.
func spellConditions(conditions []Condition) string {
	var all []string
	for _, c := range conditions {
		if c.Status == True {
			all = append(all, string(c.Type)+":"+string(c.Reason))
		}
	}
	return strings.Join(all, " ")
}

func stuckFor(d time.Duration) edit {
	return func(s *scene) { s.state.Progress = Progress{Intent: "intentRec", Distance: 1, At: ago(d)} }
}

func TestConditionsSayHowThePoolIs(t *testing.T) {
	joining := plus("d", minute, unjoined)
	for _, tc := range []struct {
		name  string
		edits edits
		want  string
	}{
		{"at rest", nil, "Ready:AsExpected"},
		{"growing", edits{replicas(4), joining}, "Progressing:Scaling"},
		{"rolling above the floor", edits{rolling, budget(0, 1), with("a", draining(minute))}, "Ready:AsExpected Progressing:RollingOut"},
		{"paused", edits{rolling, paused}, "Ready:AsExpected"},
		{"outside a window for days", edits{rolling, windowAt(22), stuckFor(2 * day)}, "Ready:AsExpected"},
		{"with an unready node", edits{with("a", unready(minute))}, "Progressing:Scaling Degraded:NodesUnready"},
		{"in an outage", edits{with("ab", unready(hour))}, "Degraded:Outage Stalled:Outage"},
		{"halted", edits{rolling, halted, haltRecorded}, "Ready:AsExpected Degraded:Halted Stalled:Halted"},
		{"protecting nobody", edits{protect("z")}, "Ready:AsExpected Degraded:Protected"},
		{"almost out of patience", edits{replicas(4), joining, stuckFor(25*minute - 1)}, "Progressing:Scaling"},
		{"out of patience", edits{replicas(4), joining, stuckFor(25 * minute)}, "Degraded:Joining Stalled:Joining"},
		{"deleting", edits{goal(ToDelete)}, "Progressing:Deleting Deleting:Deleting"},
		{"deleted", edits{goal(ToDelete), noGroup}, "Deleting:Deleted"},
	} {
		for _, kind := range rolled {
			if got := spellConditions(conclude(atRest(kind, tc.edits...).decide(t)).Conditions); got != tc.want {
				t.Errorf("a %s pool %s is %q, want %q", kind, tc.name, got, tc.want)
			}
		}
	}
}

func TestAConditionKeepsItsTimeWhileItsStatusStays(t *testing.T) {
	then := FormatTime(ago(day))
	got := conclude(atRest("loose").decide(t), Condition{Type: Ready, Status: True, LastTransitionTime: then}, Condition{Type: Progressing, Status: True, LastTransitionTime: then})
	if ready, progressing := got.Conditions[0], got.Conditions[1]; ready.LastTransitionTime != then || progressing.LastTransitionTime != FormatTime(noon) {
		t.Errorf("the conditions are %+v and %+v", ready, progressing)
	}
}

func TestAPoolThatCannotBeReadIsNeitherReadyNorDone(t *testing.T) {
	s, said := atRest("loose"), &Report{Now: noon}
	said.Wait(ReasonThrottled, "slow down")
	c := Conclude(Ending{Config: &s.cfg, Goal: ToReconcile, Said: said, Conditions: conclude(s.decide(t)).Conditions})
	if got := spellConditions(c.Conditions); c.Done || c.Counts != nil || c.Conditions[0].Status != Unknown || got != "Throttled:Throttled" {
		t.Errorf("the conclusion is %+v", c)
	}
}

func TestAStepThatWasHeldUpBecomesAWait(t *testing.T) {
	s := atRest("loose")
	d := s.decide(t)
	c := Conclude(Ending{Config: &s.cfg, Goal: ToReconcile, Decision: d, State: d.State, Said: &Report{Now: noon}, HeldUp: "no census"})
	if c.Done || !slices.Equal(c.Waits, []Wait{{Reason: ReasonInconsistentReads, Message: "no census"}}) || c.RequeueAfter() != NodeInterval {
		t.Errorf("the conclusion is %+v", c)
	}
}

func TestAPoolAtRestKeepsItsConditionsWhileItsSearchIsPaced(t *testing.T) {
	s := atRest("loose")
	before, d, said := conclude(s.decide(t)).Conditions, s.decide(t), &Report{Now: noon}
	said.Add(Pacing)
	c := Conclude(Ending{Config: &s.cfg, Goal: ToReconcile, Decision: d, State: d.State, Said: said, Conditions: before})
	if c.Done || !slices.Equal(c.Conditions, before) || !c.State.Progress.At.IsZero() {
		t.Errorf("the conclusion is %+v", c)
	}
}

func TestMachinesAreCountedByPhase(t *testing.T) {
	d := atRest("loose", rolling, with("a", deleting), with("b", draining(minute)), plus("d", hour), plus("e", minute, unjoined)).decide(t)
	if got, want := *conclude(d).Counts, (Counts{Desired: 3, Total: 5, Ready: 2, Updated: 1, Outdated: 2, Draining: 1, Deleting: 1}); got != want {
		t.Errorf("the counts are %+v, want %+v", got, want)
	}
}

func TestAPreviewPricesTheWholeWay(t *testing.T) {
	type price struct {
		add, remove, replace, peak int
		changes                    string
	}
	for _, tc := range []struct {
		name  string
		kinds kinds
		edits edits
		spare *int
		want  price
	}{
		{"at rest", every, nil, nil, price{peak: 3}},
		{"that is new", every, edits{noGroup}, nil, price{add: 3, peak: 3}},
		{"growing", every, edits{replicas(5)}, nil, price{add: 2, peak: 5, changes: "replicas"}},
		{"shrinking", every, edits{replicas(1)}, nil, price{remove: 2, peak: 3, changes: "replicas"}},
		{"with new tags", every, edits{teamTag}, nil, price{peak: 3, changes: "template.tags[team]"}},
		{"with a new image", rolled, edits{newerImage, budget(2, 0)}, nil, price{replace: 3, peak: 5, changes: "template.image"}},
		{"short of quota", rolled, edits{newerImage, budget(2, 0)}, new(1), price{replace: 3, peak: 4, changes: "template.image"}},
		{"with a protected machine", rolled, edits{newerImage, protect("a")}, nil, price{replace: 2, peak: 4, changes: "template.image"}},
		{"in mid-surge", rolled, edits{rolling, plus("d", hour)}, nil, price{replace: 3, peak: 4}},
		{"with a new version", managed, edits{version("1.34")}, nil, price{replace: 3, peak: 4, changes: revision.PathVersion}},
	} {
		for _, kind := range tc.kinds {
			p := atRest(kind, tc.edits...).decide(t).Preview(tc.spare)
			got := price{p.Add, p.Remove, p.Replace, p.Peak, strings.Join(pathsOf(p.Changes, revision.NewMachinesOnly), " ")}
			if got != tc.want || (p.Duration > 0) != (p.Add+p.Remove+p.Replace > 0) {
				t.Errorf("a %s pool %s costs %+v and %v, want %+v", kind, tc.name, got, p.Duration, tc.want)
			}
		}
	}
}
