package pool_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

func TestZonesComeOutEvenWhoeverDrainsAndHoweverLateThePasses(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s := scene{pooltest.New(t, pooltest.Spec(pool.KindUniform, 12), &fake.Options{Seed: seed})}
			s.settle()
			if seed%2 == 0 {
				s.withDrainingHost(time.Duration(random.IntN(300)) * time.Second)
			}
			s.Spec.Rollout.MaxSurge, s.Spec.Template.Image = "4", newImage
			s.Until("done", func() bool {
				s.Sim.Advance(time.Duration(random.ExpFloat64() * float64(seed%5) * float64(15*time.Second)))
				return s.Last.Done
			})
			s.equal("VMs made", s.Made(), 24)
			zonesAreBalanced(s.Rig)
		})
	}
}

func TestAHungDeleteDoesNotHoldTheLastMachinesThatAreKeptForTheZones(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 14, fake.Switches{PreemptedDeleteCompletes: true}, func(s scene) {
		s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable = "100%", "1"
		s.settle()
		s.Sim.Inject(fake.HangDeletes(1))
		s.Spec.Template.Image = newImage
		s.For(2 * time.Hour)
		s.equal("new VMs that serve", s.count(vmIsNewAndReady), 14)
	})
}
