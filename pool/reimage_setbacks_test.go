package pool_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

func TestARebuildGoesOnAfterARestartThoughADeleteHangs(t *testing.T) {
	t.Parallel()
	for _, completes := range []bool{false, true} {
		onUniform.switched(t, 6, fake.Switches{PreemptedDeleteCompletes: completes}, func(s scene) {
			s.Spec.Rollout.Strategy, s.Spec.Rollout.MaxSurge, s.Spec.Template.BootstrapRevision = pool.Reimage, "1", "1"
			s.settle()
			s.Spec.Template.Image = newImage
			s.Until("upgrading", func() bool { return strings.Contains(fmt.Sprint(s.Last.Actions), "it gets the model") })
			s.Sim.Advance(time.Minute)
			s.Sim.Inject(fake.HangDeletes(1))
			s.loseOne()
			s.Restart()
			s.servesWithin(80*time.Minute, 6)
		})
	}
}

func TestARebuildGetsItsNewTokenThoughADeleteHangs(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 5, fake.Switches{PreemptedDeleteCompletes: true}, func(s scene) {
		s.Spec.Rollout.Strategy, s.Spec.Rollout.MaxSurge = pool.Reimage, "3"
		s.rotateToken()
		s.settle()
		s.Spec.Rollout.MaxUnavailable, s.Spec.Template.Image = "1", newImage
		s.Until("rebuilding", func() bool { return strings.Contains(fmt.Sprint(s.Last.Actions), "rebuilt in place") })
		s.Sim.Inject(fake.HangDeletes(1))
		s.ok(s.Sim.Outsider().DeleteVM(s.where(vmServes)[0].UID))
		s.rotateToken()
		s.scale(1)
		s.For(3 * time.Hour)
		s.equal("rebuilds under way", strings.Contains(fmt.Sprint(s.Last.Waits), "in place"), false)
	})
}

func TestAHaltedPoolThatKnowsNoBetterTemplateTriesItsFailedRebuildAgain(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 4, func(s scene) {
		vms := s.reimaging("1")
		s.Sim.Inject(fake.BadImage(newImage))
		s.Spec.Rollout.Canary, s.Spec.Template.Image, s.Spec.Template.BootstrapRevision = 1, newImage, "2"
		s.Until("reimaged", func() bool { return s.reimages() == 1 })
		s.Crash()
		s.Stall(pool.ReasonHalted)
		s.Sim.ClearFaults()
		s.servesWithin(time.Hour, len(vms))
		s.equal("VMs that were touched", s.count(func(vm fake.VM) bool { return vm.Restarts > 0 }), 1)
	})
}

func TestARebuildThatKeepsFailingDoesNotKeepAPoolBelowItsFloor(t *testing.T) {
	t.Parallel()
	for _, surge := range []rollout.Amount{"0", "2"} {
		onUniform.running(t, 4, func(s scene) {
			s.Spec.Rollout.Strategy, s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable = pool.Reimage, surge, "1"
			s.Sim.Inject(fake.BadImage(newImage))
			s.Spec.Template.Image = newImage
			s.Until("reimaged", func() bool { return s.reimages() == 1 })
			s.Sim.Inject(fake.Unready(s.where(vmServes)[0].UID, 0))
			s.For(time.Minute)
			s.servesWithin(80*time.Minute, 3)
		})
	}
}

func TestAMachineThatNoRevisionBringsBackIsReplaced(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 4, func(s scene) {
		s.Spec.Rollout.Strategy, s.Spec.Rollout.MaxSurge, s.Spec.Rollout.MaxUnavailable = pool.Reimage, "0", "1"
		s.Sim.Inject(fake.BadImage(newImage))
		s.Spec.Template.Image = newImage
		s.Until("reimaged", func() bool { return s.reimages() == 1 })
		s.Sim.Inject(fake.Unready(s.where(vmIsDraining)[0].UID, 0), fake.Unready(s.where(vmServes)[0].UID, 0))
		s.For(time.Minute)
		s.servesWithin(2*time.Hour, 3)
	})
}
