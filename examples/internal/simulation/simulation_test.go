package simulation

import (
	"io"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/examples/internal/specfile"
	"github.com/azpool/azpool/pool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func load(t *testing.T, name string) pool.Spec {
	t.Helper()
	spec, err := specfile.Load("../../specs/" + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestNothingOfAPassFollowsItsCrash(t *testing.T) {
	play, err := Prepare(Scenario{From: load(t, "uniform"), To: load(t, "uniform-next"), Faults: []string{"crash=1"}})
	if err != nil {
		t.Fatal(err)
	}
	result, err := play.Run(t.Context())
	if err != nil || result.Outcome != Done || len(result.Problems) > 0 {
		t.Fatalf("%+v, %v, %v", result.Ending, result.Problems, err)
	}
	crashes, restart := 0, 0.0
	for _, e := range result.Events {
		switch {
		case e.Kind == fake.EventFault:
			crashes, restart = crashes+1, e.T+restartTime.Seconds()-0.001
		case (e.Kind == fake.EventRequest || e.Kind == fake.EventDraining) && e.T < restart:
			t.Fatalf("%+v comes before the restart at %.0fs", e, restart)
		}
	}
	if crashes < 24 {
		t.Errorf("%d crashes, want one at least for the drain and the delete of each node", crashes)
	}
}

func TestTheLastHourFindsBrokenPromises(t *testing.T) {
	spec := load(t, "uniform")
	for want, remove := range map[string]bool{"not quiet at rest": false, "undrained": false, "leaked": true} {
		t.Run(want, func(t *testing.T) {
			s, err := newStage(Scenario{From: spec, To: spec, Log: io.Discard})
			if err != nil {
				t.Fatal(err)
			}
			if _, _, err := s.converge(t.Context(), goal{spec: spec}, ""); err != nil {
				t.Fatal(err)
			}
			vm := s.sim.VMs()[0]
			if _, err := s.sim.DeleteInstances(t.Context(), vm.ScaleSetID, []cloud.ID{vm.ID}); err != nil {
				t.Fatal(err)
			}
			problems, err := s.lastHour(t.Context(), goal{spec, remove}, Done)
			if err != nil || !strings.Contains(strings.Join(problems, "\n"), want) {
				t.Errorf("got %q, %v", problems, err)
			}
		})
	}
}
