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

func TestHaltedRevisionIsTriedAgainOnlyWhenAsked(t *testing.T) {
	for name, c := range map[string]struct {
		event    func(s scene)
		canaries int
	}{
		"a restart":   {func(s scene) { s.Restart() }, 1},
		"a new tag":   {func(s scene) { s.Spec.Template.Tags = cloud.Tags{"team": "web"} }, 1},
		"a retry":     {func(s scene) { s.Spec.Rollout.Retry = "once more" }, 2},
		"lost Status": {func(s scene) { s.Crash() }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryKind.running(t, 3, func(s scene) {
				s.haltOnBadCanary(pool.ReasonHalted)
				c.event(s)
				s.For(3 * time.Hour)
				s.equal("canaries made", s.Made()-3, c.canaries)
				s.reports(pool.Stalled, pool.True, pool.ReasonHalted)
				s.Has(perImage{oldImage: 3})
			})
		})
	}
}

func TestAnotherTemplateEndsAHalt(t *testing.T) {
	onEveryKind.running(t, 3, func(s scene) {
		s.haltOnBadCanary(pool.ReasonHalted)
		s.Spec.Template.Image = thirdImage
		s.Converge()
		s.Has(perImage{thirdImage: 3})
		s.reports(pool.Degraded, pool.False, pool.ReasonAsExpected)
	})
}

func TestLaterFailuresHaltTheRollout(t *testing.T) {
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

func TestHaltReleasesANodeThatWasDraining(t *testing.T) {
	onEveryKind.running(t, 6, func(s scene) {
		s.Sim.Inject(fake.StuckDrain(1))
		s.Spec.Rollout = pool.Rollout{Canary: 1, MaxSurge: "2", DrainTimeout: "3h"}
		s.rollUntil(1, vmIsDraining)
		stuck := s.where(vmIsDraining)[0]
		s.Sim.Inject(fake.BadImage(newImage))
		s.Stall(pool.ReasonHalted)
		s.For(10 * time.Minute)
		if now := s.latest(stuck); now.Gone || now.Draining {
			s.T.Errorf("%s was not given back: %s", stuck.Name, s.Describe())
		}
		s.nodesAreClean()
	})
}

func TestFailedCanaryRollsBackToThePreviousTemplate(t *testing.T) {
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

func TestRollbackReplacesTheNewNodesThatWorked(t *testing.T) {
	onEveryKind.running(t, 12, func(s scene) {
		s.keepPrevious()
		s.Spec.Rollout.Canary = 1
		s.rollUntil(5, vmIsNew)
		s.Sim.Inject(fake.BadImage(newImage))
		s.Stall(pool.ReasonRolledBack)
		s.Has(perImage{oldImage: 12})
		s.equal("VMs by zone", s.perZone(), []int{4, 4, 4})
		s.nodesAreClean()
		s.StaysQuiet(time.Hour)
	})
}

func TestRollbackAfterTheLastOldNodeHasGone(t *testing.T) {
	onEveryKind.running(t, 3, func(s scene) {
		s.keepPrevious()
		s.Sim.Inject(fake.BadImage(newImage))
		s.Spec.Rollout = pool.Rollout{MaxSurge: "0", MaxUnavailable: "100%"}
		s.Spec.Template.Image = newImage
		s.For(4 * time.Hour)
		s.reports(pool.Stalled, pool.True, pool.ReasonRolledBack)
		s.Has(perImage{oldImage: 3})
	})
}

func TestOutageIsNotABadRevision(t *testing.T) {
	for _, canary := range []int32{0, 1} {
		t.Run(fmt.Sprint("canary=", canary), func(t *testing.T) {
			onEveryKind.running(t, 6, func(s scene) {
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
				s.Has(perImage{newImage: 6})
			})
		})
	}
}

func TestOneFailedCreateDoesNotHaltARollout(t *testing.T) {
	onEveryKind.running(t, 4, func(s scene) {
		s.Sim.Inject(fake.FailCreates(1, "InternalExecutionError"))
		s.Spec.Template.Image = newImage
		s.Converge()
		s.Has(perImage{newImage: 4})
		s.reports(pool.Degraded, pool.False, pool.ReasonAsExpected)
	})
}

func TestLostStatusDoesNotRetryARolledBackRevision(t *testing.T) {
	onEveryKind.running(t, 3, func(s scene) {
		old := s.VMs()
		s.keepPrevious()
		s.haltOnBadCanary(pool.ReasonRolledBack)
		s.Crash()
		s.Stall(pool.ReasonRolledBack)
		s.equal("canaries made", s.Made()-3, 1)
		s.untouched(old...)
	})
}

func TestCrashDuringTheSoakDoesNotSkipIt(t *testing.T) {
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

func TestHaltedPoolSaysThatItCannotGrow(t *testing.T) {
	onEveryKind.running(t, 3, func(s scene) {
		s.haltOnBadCanary(pool.ReasonHalted)
		s.scale(5)
		s.staysStalled(pool.ReasonHalted, idleRequests)
		s.Has(perImage{oldImage: 3})
		s.reports(pool.Ready, pool.False, pool.ReasonScaling, "3 of 5")
	})
}

func TestCanaryThatFailsAfterTheWindowClosedIsRolledBack(t *testing.T) {
	onEveryKind.running(t, 3, func(s scene) {
		s.keepPrevious()
		s.Spec.Rollout.Windows = []pool.Window{{Start: "0 0 * * *", Duration: "10m"}}
		s.haltOnBadCanary(pool.ReasonRolledBack)
		s.equal("the day", s.Sim.Now().Day(), 1)
		s.Has(perImage{oldImage: 3})
	})
}
