package pool_test

import (
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func TestAutoscalerHasItsSetBackWhileTheRolloutCannotMove(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		shortage fake.Fault
		reason   pool.Reason
		least    int
	}{
		"no quota":    {fake.Quota(0), pool.ReasonQuota, 90},
		"no capacity": {fake.Room(0), pool.ReasonNoCapacity, 60},
	} {
		t.Run(name, func(t *testing.T) {
			onUniform.running(t, 6, func(s scene) {
				s.handToScaler()
				s.underAutoscaler("true")
				s.Sim.Inject(c.shortage)
				s.Spec.Template.Image = newImage
				s.Stall(c.reason)
				s.For(time.Hour)
				minutes := 0
				for range 200 {
					if s.For(time.Minute); s.set().Tags[discoveryTag] == "true" {
						minutes++
					}
					s.reports(pool.Stalled, pool.True, c.reason)
				}
				s.within("percent of the time that it has the set", minutes/2, c.least, 100)

				s.Sim.ClearFaults()
				s.Converge()
				s.Has(perImage{newImage: 6})
			})
		})
	}
}

func TestScalersPoolAtItsQuotaCanDeleteFirst(t *testing.T) {
	t.Parallel()
	for name, between := range map[string]func(s scene){"one Manager": func(scene) {}, "a restart at every write": func(s scene) { s.Restart() }} {
		t.Run(name, func(t *testing.T) {
			onEveryKind.running(t, 6, func(s scene) {
				s.handToScaler()
				s.Sim.Inject(fake.Quota(0))
				s.Spec.Rollout.MaxUnavailable, s.Spec.Template.Image = "2", newImage
				s.Until("done", func() bool {
					if s.equal("the count", s.Status.Counts.Desired, int32(6)); len(s.Last.Actions) > 0 {
						between(s)
					}
					return s.Last.Done || s.T.Failed()
				})
				s.Has(perImage{newImage: 6})

				s.Count = 5
				s.ok(s.Sim.Outsider().DeleteVM(s.VMs()[5].UID))
				s.For(time.Hour)
				s.Has(perImage{newImage: 5})
			})
		})
	}
}

func TestRepairOrRemovalKeepsTheAutoscalerAwayFromItsSurge(t *testing.T) {
	t.Parallel()
	for name, cause := range map[string]func(s scene){
		"repair": func(s scene) { s.Sim.Inject(fake.Unready(s.VMs()[0].UID, 0), fake.Unready(s.VMs()[1].UID, 0)) },
		"remove": func(s scene) { s.Spec.Remove = []string{s.VMs()[0].UID, s.VMs()[1].UID} },
	} {
		t.Run(name, func(t *testing.T) {
			onUniform.running(t, 8, func(s scene) {
				s.handToScaler()
				s.underAutoscaler("true")
				going := s.VMs()[:2]
				cause(s)
				s.Until("the surge", func() bool { return s.Made() > 8 })
				s.equal("the autoscaler writes over it", s.Sim.Outsider().Autoscale(s.Status.Resource, 1), false)
				s.Converge()
				s.gone(going...)
				s.For(3 * time.Minute)
				s.Count = 9
				s.equal("the autoscaler has the set back", s.Sim.Outsider().Autoscale(s.Status.Resource, 1), true)
				s.servesWithin(5*time.Minute, 9)
			})
		})
	}
}

func TestScalersNewPoolIsNotReadyBeforeItsFirstNodesAre(t *testing.T) {
	t.Parallel()
	for _, successors := range []bool{false, true} {
		onUniform.absent(t, 12, func(s scene) {
			s.Spec.ExternalScaling, s.Spec.Rollout.AllowSuccessor, s.Spec.Template.Tags = true, successors, cloud.Tags{discoveryTag: "true"}
			start := s.Sim.Now()
			s.Until("done", func() bool {
				s.equal("desired", s.Status.Counts.Desired, int32(12))
				s.equal("Ready", s.Status.Is(pool.Ready), s.count(vmServes) == 12)
				return s.Last.Done || s.T.Failed()
			})
			s.within("minutes", int(s.Sim.Now().Sub(start).Minutes()), 0, 3)
		})
	}
}

func TestTheAutoscalerStaysAwayBetweenTheStepsOfAScaleUp(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 24, fake.Switches{TagsFlipLatestModel: true}, func(s scene) {
		s.Spec.Rollout.Step, s.Spec.Template.Tags = 2, cloud.Tags{"cluster-autoscaler-enabled": "true"}
		s.within("minutes", int(s.Converge().Minutes()), 1, 25)
		s.equal("VMs made", s.Made(), 24)
	})
}
