package inventory_test

import (
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
)

func TestAbsenceIsBelievedAfterFiveMinutesOfReadings(t *testing.T) {
	var all inventory.Absences
	now, readings := noon, 1
	for run := all.Note("a", now); !run.Lasting(); readings++ {
		now = run.Recheck()
		run = all.Note("a", now)
	}
	if took := now.Sub(noon); took < inventory.Patience || took > inventory.Patience+5*time.Second || readings > 10 {
		t.Errorf("believed after %v and %d readings", took, readings)
	}
}

func TestTimeAloneMakesNoAbsence(t *testing.T) {
	var all inventory.Absences
	all.Note("a", noon)
	if all.Note("a", noon.Add(20*time.Minute)).Lasting() {
		t.Error("two readings were enough")
	}
	if all.Prune(noon.Add(time.Hour)); len(all) > 0 {
		t.Errorf("a run that was broken off is kept: %v", all)
	}
}

func TestAMachineIsGoneOnlyOnTwoWitnesses(t *testing.T) {
	lasting := inventory.Absence{For: inventory.Patience}
	for name, tc := range map[string]struct {
		refuted, deleted, unanswered, nodeReady bool
		run                                     inventory.Absence
		want                                    bool
	}{
		"one 404":                         {},
		"and a newer list":                {refuted: true, want: true},
		"minutes of them":                 {run: lasting, want: true},
		"a Ready Node outranks all":       {refuted: true, run: lasting, nodeReady: true},
		"but not our own delete":          {refuted: true, deleted: true, nodeReady: true, want: true},
		"unless that was never answered":  {refuted: true, deleted: true, unanswered: true, nodeReady: true},
		"a delete alone is not a witness": {deleted: true},
	} {
		s, a := &script{now: noon}, vm("a", "1", cloud.Succeeded)
		s.list(a)
		m := s.Find(a.ID)
		if tc.deleted {
			s.Deleted(m, s.now, tc.unanswered)
		}
		s.Missed(m, s.now)
		if m.Refuted = tc.refuted; m.IsGone(tc.run, tc.nodeReady) != tc.want {
			t.Errorf("%s: gone is not %t", name, tc.want)
		}
	}
}
