package timeline

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// replacement is a run in which b replaces a, after one drain that is called off.
func replacement(name string) *Run {
	run := New([]fake.Event{
		{T: 0, Kind: fake.EventCreated, VM: "a"},
		{T: 0, Kind: fake.EventCreated, VM: "foreign"},
		{T: 1, Kind: fake.EventRequest, Method: "PUT", Status: 201},
		{T: 50, Kind: fake.EventReady, VM: "a"},
		{T: 100, Kind: fake.EventChange},
		{T: 100, Kind: fake.EventRequest, Method: "PUT", Status: 200},
		{T: 100, Kind: fake.EventCreated, VM: "b", Zone: name},
		{T: 101, Kind: fake.EventFault, Name: name},
		{T: 101, Kind: fake.EventRequest, Method: "GET", Status: 429},
		{T: 102, Kind: fake.EventReady, VM: "b"},
		{T: 102, Kind: fake.EventDraining, VM: "a"},
		{T: 103, Kind: fake.EventReleased, VM: "a"},
		{T: 104, Kind: fake.EventDraining, VM: "a"},
		{T: 105, Kind: fake.EventDrained, VM: "a"},
		{T: 105, Kind: fake.EventDeleting, VM: "a"},
		{T: 106, Kind: fake.EventDeleted, VM: "a"},
		{T: 106, Kind: fake.EventRequest, Method: "GET", Status: 404},
	}, 4, []fake.VM{{UID: "a", Name: "a"}, {UID: "b", Name: name, CreatedAt: time.Unix(100, 0), ProvisionedAt: time.Unix(101, 0)}})
	run.Title, run.Outcome, run.Budget = name, "done", &rollout.Budget{Replicas: 1, MaxSurge: 1}
	return run
}

func TestTextShowsEachPhaseOverTime(t *testing.T) {
	want := `b

    time  ▒ old  █ new  · starting  ~ draining  x deleting
    0:00      1      0           0           0           0  ▒
    0:01      1      0           1           0           0  ▒·
    0:02      0      1           0           1           0  █~
    0:03      1      1           0           0           0  ▒█
    0:04      0      1           0           1           0  █~
    0:05      0      1           0           0           1  █x
    0:06      0      1           0           0           0  █

Outcome       done
Time          6s (virtual)
Peak VMs      2 (budget 2)
Fewest ready  1 (budget 1)
VMs created   1 (1 removed)
Requests      3 (1 to write, 1 failed)
Faults        1 (b × 1)
`
	if diff := cmp.Diff(want, replacement("b").Text()); diff != "" {
		t.Error(diff)
	}
}

func html(t *testing.T, run *Run) string {
	t.Helper()
	var page strings.Builder
	if err := run.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestThePageHasABarForEachPhase(t *testing.T) {
	page := html(t, replacement("b"))
	for _, tip := range []string{
		"b: creating from 0:00 to 0:01", "b: joining from 0:01 to 0:02", "b: serving from 0:02 to 0:06",
		"a: serving from 0:03 to 0:04", "a: draining from 0:04 to 0:05", "a: deleting from 0:05 to 0:06",
	} {
		if !strings.Contains(page, "<title>"+tip+"</title>") {
			t.Errorf("the page lacks %q", tip)
		}
	}
}

func TestThePageKeepsTextAsTextAndStandsAlone(t *testing.T) {
	hostile := replacement(`"><script>x</script>`)
	hostile.Problems = []string{hostile.Title}
	for _, page := range []string{html(t, hostile), html(t, New(nil, 0, nil))} {
		for _, banned := range []string{"<script", "src=", "href=", "NaN", "Inf", "ZgotmplZ"} {
			if strings.Contains(page, banned) {
				t.Errorf("the page holds %s", banned)
			}
		}
	}
}

func TestProgressIsSparseButMissesNoTrouble(t *testing.T) {
	sim := fake.New(nil)
	var out strings.Builder
	progress := NewProgress(&out, sim.Now, time.Minute)
	pass := func(after time.Duration, ready int32, err error) {
		sim.Advance(after)
		progress.OnPass(pool.Result{Done: ready == 3, Status: pool.Status{Counts: &pool.Counts{Desired: 3, Total: 3, Ready: ready, Updated: ready}}}, err)
	}
	pass(0, 0, nil)
	pass(time.Second, 1, nil)
	pass(time.Second, 1, errors.New("no reply"))
	pass(time.Second, 1, errors.New("no reply"))
	pass(2*time.Minute, 1, nil)
	pass(10*time.Minute, 1, nil)
	pass(time.Second, 3, nil)
	want := `    0:00  0/3 up to date, 0 ready, 3 in all
    0:02  1/3 up to date, 1 ready, 3 in all; will retry: no reply
   12:03  1/3 up to date, 1 ready, 3 in all
   12:04  3/3 up to date, 3 ready, 3 in all; done
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
