package pool_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func TestCanariesSoakBeforeTheRestAreMade(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 12, func(s scene) {
		old := s.VMs()
		s.Spec.Rollout = pool.Rollout{Canary: 2, Soak: "30m"}
		s.rollUntil(2, vmIsNewAndReady)
		soak := s.requestsIn(func() { s.For(29 * time.Minute) })
		s.Has(perImage{oldImage: 12, newImage: 2})
		s.untouched(old...)
		s.reports(pool.Progressing, pool.True, pool.ReasonRollingOut, "soak ends at")
		s.reports(pool.Stalled, pool.False, pool.ReasonAsExpected)
		s.within("requests during the soak", len(soak), 0, idleRequests/2)

		s.Converge()
		s.Has(perImage{newImage: 12})
		s.nodesAreClean()
	})
}

func TestCanaryThatFlapsSoaksAgain(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		s.Spec.Rollout = pool.Rollout{Canary: 1, Soak: "10m"}
		s.rollUntil(1, vmIsNewAndReady)
		s.For(8 * time.Minute)
		s.Sim.Inject(fake.Unready(s.where(vmIsNew)[0].Name, time.Minute))
		s.For(10 * time.Minute)
		s.Has(perImage{oldImage: 6, newImage: 1})
		s.Converge()
		s.Has(perImage{newImage: 6})
	})
}

func TestCanaryMustPassTheCallersCheck(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		old, verdict := s.VMs(), errors.New("the GPU driver is missing")
		s.Options.CheckCanary = func(_ context.Context, m pool.Member) error {
			s.equal("the image of the checked machine", m.Image, newImage)
			return verdict
		}
		s.Restart()
		s.Spec.Rollout.Canary, s.Spec.Template.Image = 1, newImage
		s.says(s.Stall(pool.ReasonHalted), "the GPU driver is missing")
		s.For(10 * time.Minute)
		s.Has(perImage{oldImage: 6})
		s.untouched(old...)

		verdict, s.Spec.Rollout.Retry = nil, "with the driver"
		s.Converge()
		s.Has(perImage{newImage: 6})
	})
}

// haltOnBadCanary rolls out an image that never joins, with one canary.
func (s scene) haltOnBadCanary(reason pool.Reason) string {
	s.T.Helper()
	s.Sim.Inject(fake.BadImage(newImage))
	s.Spec.Rollout.Canary, s.Spec.Template.Image = 1, newImage
	message := s.Stall(reason)
	s.For(5 * time.Minute)
	return message
}

func TestFailedCanaryHaltsTheRollout(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		old := s.VMs()
		s.says(s.haltOnBadCanary(pool.ReasonHalted), "not Ready within 15m", "rollout.retry")
		s.staysStalled(pool.ReasonHalted, idleRequests)
		s.StaysQuiet(time.Hour)
		s.Has(perImage{oldImage: 6})
		s.equal("VMs made", s.Made(), 7)
		s.untouched(old...)
		s.nodesAreClean()
		s.reports(pool.Ready, pool.True, pool.ReasonAsExpected)
		s.reports(pool.Degraded, pool.True, pool.ReasonHalted)
		s.reports(pool.Progressing, pool.False, pool.ReasonHalted)
	})
}

func TestLaterFailuresHaltTheRollout(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 12, func(s scene) {
		s.Spec.Rollout.Canary = 1
		s.rollUntil(2, vmIsNew)
		s.Sim.Inject(fake.BadImage(newImage))
		s.Stall(pool.ReasonHalted)
		s.For(time.Hour)
		s.equal("VMs and ready VMs", []int{len(s.VMs()), s.count(vmIsReady)}, []int{12, 12})
		s.nodesAreClean()
		s.StaysQuiet(time.Hour)
	})
}

func TestBadImageHaltsARolloutWithoutCanaries(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 4, func(s scene) {
		old := s.VMs()
		s.Sim.Inject(fake.BadImage(newImage))
		s.Spec.Template.Image = newImage
		s.Stall(pool.ReasonHalted)
		s.For(time.Hour)
		s.Has(perImage{oldImage: 4})
		s.equal("failed VMs", s.Made()-4, 3)
		s.untouched(old...)
	})
}

func TestFailedCanaryRollsBackToThePreviousTemplate(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		old := s.VMs()
		s.keepPrevious()
		s.says(s.haltOnBadCanary(pool.ReasonRolledBack), "not Ready within 15m")
		s.staysStalled(pool.ReasonRolledBack, idleRequests)
		s.untouched(old...)
		s.nodesAreClean()
		if s.Spec.Kind == pool.KindUniform {
			s.equal("the model's image", s.set().Template.Image, oldImage)
		}

		s.scale(8)
		s.For(10 * time.Minute)
		s.Has(perImage{oldImage: 8})
		s.reports(pool.Stalled, pool.True, pool.ReasonRolledBack)
	})
}

func TestOutageIsNotABadRevision(t *testing.T) {
	t.Parallel()
	for _, canary := range []int32{0, 1} {
		t.Run(fmt.Sprint("canary=", canary), func(t *testing.T) {
			onEveryKind.running(t, 3, func(s scene) {
				old := s.VMs()
				s.keepPrevious()
				s.Spec.Rollout.Canary = canary
				s.rollUntil(1, vmIsNew)
				s.Sim.Inject(fake.Outage(0))
				s.For(2 * time.Hour)
				s.untouched(old...)
				s.reports(pool.Stalled, pool.True, pool.ReasonOutage)

				s.Sim.ClearFaults()
				s.Converge()
				s.Has(perImage{newImage: 3})
			})
		})
	}
}

func TestOneFailedCreateDoesNotHaltARollout(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 4, func(s scene) {
		s.Sim.Inject(fake.FailCreates(1, "InternalExecutionError"))
		s.Spec.Template.Image = newImage
		s.Converge()
		s.Has(perImage{newImage: 4})
		s.reports(pool.Degraded, pool.False, pool.ReasonAsExpected)
	})
}

func TestCrashDuringTheSoakDoesNotSkipIt(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		s.Spec.Rollout = pool.Rollout{Canary: 2, Soak: "30m"}
		s.rollUntil(2, vmIsNewAndReady)
		for range 5 {
			s.Crash()
			s.For(5 * time.Minute)
		}
		s.Has(perImage{oldImage: 6, newImage: 2})
		s.equal("draining VMs", s.count(vmIsDraining), 0)
		start := s.Sim.Now()
		s.Until("draining", func() bool { return s.count(vmIsDraining) > 0 })
		s.within("minutes left of the soak", int(s.Sim.Now().Sub(start).Minutes()), 4, 5)
	})
}

func TestCanaryThatDiesInItsSoakHaltsTheRollout(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		old := s.VMs()
		s.Spec.Rollout.Canary = 1
		s.rollUntil(1, vmIsNewAndReady)
		s.For(2 * time.Minute)
		s.Sim.Inject(fake.Unready(s.where(vmIsNew)[0].Name, 0))
		s.says(s.Stall(pool.ReasonHalted), "unready for more than 10m")
		s.untouched(old...)
	})
}

func TestMoreCanariesThanTheSurgeStillSoakTogether(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 6, func(s scene) {
		s.Spec.Rollout = pool.Rollout{Canary: 3, MaxSurge: "1", Soak: "1h"}
		s.rollUntil(3, vmIsNewAndReady)
		s.For(55 * time.Minute)
		s.equal("new VMs", s.count(vmIsNew), 3)
		s.Converge()
		s.Has(perImage{newImage: 6})
	})
}

func TestEvictedCanaryIsNoFailure(t *testing.T) {
	t.Parallel()
	for _, policy := range []cloud.EvictionPolicy{cloud.EvictDelete, cloud.EvictDeallocate} {
		t.Run(string(policy), func(t *testing.T) {
			onEveryKind.absent(t, 3, func(s scene) {
				s.Spec.Template.Spot, s.Spec.Rollout.Canary = &cloud.Spot{EvictionPolicy: policy}, 1
				s.settle()
				s.rollUntil(1, vmIsNewAndReady)
				s.Sim.Inject(fake.EvictVM(s.where(vmIsNew)[0].Name))
				s.Converge()
				s.Has(perImage{newImage: 3})
			})
		})
	}
}

func TestCanaryThatFailsAfterTheWindowClosedIsRolledBack(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		s.keepPrevious()
		s.Spec.Rollout.Windows = []pool.Window{{Start: "0 0 * * *", Duration: "10m"}}
		s.haltOnBadCanary(pool.ReasonRolledBack)
		s.equal("the day", s.Sim.Now().Day(), 1)
		s.Has(perImage{oldImage: 3})
	})
}

func (s scene) withFailingCheck() {
	s.Options.CheckCanary = func(context.Context, pool.Member) error { return errors.New("the GPU driver is missing") }
	s.Restart()
}

func TestGrowthInAClosedWindowDoesNotSkipTheCanaryCheck(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		old := s.VMs()
		s.withFailingCheck()
		s.Spec.Rollout = pool.Rollout{Canary: 1, Windows: []pool.Window{{Start: "0 1 * * *", Duration: "2h"}}}
		s.Spec.Template.Image = newImage
		s.scale(5)
		s.For(2 * time.Hour)
		s.reports(pool.Stalled, pool.True, pool.ReasonHalted, "the GPU driver is missing")
		s.untouched(old...)
	})
}

func TestNodeThatAScalerAddsInTheSoakSkipsNoCheckAndOutlastsTheHalt(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 6, func(s scene) {
		s.withFailingCheck()
		s.handToScaler()
		old := s.VMs()
		s.Spec.Rollout.Canary = 1
		s.rollUntil(1, vmIsNewAndReady)
		s.scalerAdds(1)
		s.says(s.Stall(pool.ReasonHalted), "the GPU driver is missing")
		s.For(30 * time.Minute)
		s.Has(perImage{oldImage: 6, newImage: 1})
		s.untouched(old...)
	})
}

func TestEvictedNodesAreReplacedDuringTheSoakWithoutEndingIt(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 6, func(s scene) {
		s.Spec.Template.Spot = &cloud.Spot{}
		s.settle()
		old := s.VMs()
		s.Spec.Rollout = pool.Rollout{Canary: 1, Soak: "6h"}
		s.rollUntil(1, vmIsNewAndReady)
		for _, vm := range old[:4] {
			s.Sim.Inject(fake.EvictVM(vm.UID))
		}
		s.For(20 * time.Minute)
		s.Has(perImage{oldImage: 2, newImage: 4})
		s.reports(pool.Ready, pool.True, pool.ReasonAsExpected)
		s.reports(pool.Progressing, pool.True, pool.ReasonRollingOut, "soak ends at")
		s.untouched(old[4:]...)
	})
}
