package pool_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud/fake"
)

func TestPlanLogsAndCountsNoFailure(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 3, func(s scene) {
		sink := attachTelemetrySink(s.T.(*testing.T), s.Rig)
		s.Sim.Inject(fake.FailCreates(3, "InternalExecutionError"))
		s.Until("made", func() bool { return s.Made() == 3 })
		s.Sim.Advance(5 * time.Minute)
		sink.takeLogs()
		before := sink.metrics()
		for range 3 {
			s.Plan()
		}
		s.equal("lines logged", fmt.Sprint(sink.takeLogs()), "[]")
		s.equal("metrics", sink.metrics(), before)
	})
}

func TestPlanBansNoSizeForOtherPools(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 3, func(s scene) {
		s.Spec.Template.FallbackSizes = []string{"Standard_D4as_v5"}
		s.Sim.Inject(fake.SizeFull("Standard_D4s_v5"))
		s.Until("made", func() bool { return s.Made() == 3 })
		s.Sim.Advance(5 * time.Minute)
		s.Sim.ClearFaults()
		for range 3 {
			s.Plan()
		}
		other := s.neighbour("other")
		other.Converge()
		s.equal("the other pool's VMs by size", other.perSize(), map[string]int{"Standard_D4s_v5": 3})
	})
}
