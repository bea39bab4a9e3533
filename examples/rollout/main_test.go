package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEveryNodeIsReplacedWithinTheBudget(t *testing.T) {
	sim := fake.New(&fake.Options{Seed: 1})
	var out strings.Builder
	if err := run(t.Context(), sim, &out); err != nil {
		t.Fatal(err)
	}
	state, serving, rolling := map[string]fake.EventKind{}, 0, false
	for _, e := range sim.Events() {
		switch e.Kind {
		case fake.EventChange:
			rolling = true
		case fake.EventReady:
			serving++
		case fake.EventDraining:
			serving--
		case fake.EventDeleting:
			if state[e.VM] != fake.EventDrained {
				t.Errorf("%.0fs: a VM is deleted after %s", e.T, state[e.VM])
			}
		}
		if e.Kind == fake.EventDeleted {
			delete(state, e.VM)
		} else if e.VM != "" {
			state[e.VM] = e.Kind
		}
		if len(state) > 63 || rolling && serving < 50 {
			t.Fatalf("%.0fs: %d VMs, %d ready", e.T, len(state), serving)
		}
	}
	images := map[cloud.Image]int{}
	for _, vm := range sim.VMs() {
		images[vm.Image]++
	}
	if diff := cmp.Diff(map[cloud.Image]int{newImage: 50}, images); diff != "" {
		t.Error(diff)
	}
	for _, want := range []string{"Peak VMs      63", "Fewest ready  50"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}

func TestALateWriteFailsTheRun(t *testing.T) {
	sim := fake.New(&fake.Options{Durations: fake.Durations{Drain: fake.Distribution{Median: time.Second}}})
	if err := run(t.Context(), sim, io.Discard); err != nil {
		t.Fatal(err)
	}
	atRest, vm := sim.Counts(), sim.VMs()[0]
	if _, err := sim.DeleteInstances(t.Context(), vm.ScaleSetID, []cloud.ID{vm.ID}); err != nil {
		t.Fatal(err)
	}
	if err := verify(sim, atRest); err == nil || !strings.Contains(err.Error(), "1 writes") || !strings.Contains(err.Error(), "undrained") {
		t.Errorf("got %v, want the write and the missing drain", err)
	}
}
