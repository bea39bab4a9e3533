package revision_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/internal/revision"
)

var noon = time.Date(2026, time.September, 1, 12, 0, 0, 0, time.UTC)

func TestHistoryDatesInstances(t *testing.T) {
	history := revision.History{}.Then("a", time.Time{}).Then("b", noon).Then("b", noon.Add(time.Minute)).Then("a", noon.Add(time.Hour))
	history = revision.ParseHistory(history.String())
	if len(history) != 3 {
		t.Fatalf("a repeated revision adds an epoch: %v", history)
	}
	for offset, want := range map[time.Duration]string{-time.Hour: "a", 0: "a", time.Nanosecond: "b", time.Hour: "b", 2 * time.Hour: "a"} {
		if got := history.At(noon.Add(offset)).Revision; got != want {
			t.Errorf("at noon + %v the revision is %q, want %q", offset, got, want)
		}
	}
	if got := history.At(time.Time{}).Revision + revision.History(nil).At(noon).Revision; got != "" {
		t.Errorf("an unknown time or history gives %q", got)
	}
}

func TestHistoryNeverGoesBackInTime(t *testing.T) {
	history := revision.History{}.Then("a", noon).Then("b", noon.Add(-time.Hour))
	if got := history.At(noon.Add(-time.Minute)).Revision; got == "b" {
		t.Error("an instance from before the first change has the second")
	}
}

func TestInstanceFromBeforeTheOldestEpochIsOfNoKeptRevision(t *testing.T) {
	var history revision.History
	for n := range 20 {
		history = history.Then(fmt.Sprint(n%2), noon.Add(time.Duration(n)*time.Hour))
	}
	if got := history.At(noon.Add(time.Minute)).Revision; got == "" || got == "0" || got == "1" {
		t.Errorf("its revision is %q", got)
	}
}

func TestDamagedHistoryIsUnknown(t *testing.T) {
	for _, text := range []string{"", "a", "a@", "@0", "a@0,", "a@-1", "a@!", "a@zzzzzzzzzzzzzzzz", "a@0,b"} {
		if got := revision.ParseHistory(text); got != nil {
			t.Errorf("%q reads as %+v", text, got)
		}
	}
}

func FuzzParseHistory(f *testing.F) {
	for _, seed := range []string{"1a2b@0", "a@0+,b@dl3yq9yfxc00", "a@@", "a+@+1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		history := revision.ParseHistory(text)
		if diff := cmp.Diff(history, revision.ParseHistory(history.String())); diff != "" {
			t.Fatalf("%q changes when written and read again:\n%s", text, diff)
		}
		if got := history.Then("new", noon).At(noon.AddDate(1000, 0, 0)).Revision; got != "new" {
			t.Fatalf("the newest instance has revision %q", got)
		}
	})
}
