package pool_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

func TestNewTokenAndNewNodeEachHourNeitherStallsNorGoesStale(t *testing.T) {
	t.Parallel()
	const hours = 24
	for name, c := range map[string]struct {
		hourly       func(s scene)
		mostReplaced int
	}{
		"the spec's count": {func(s scene) { s.scale(*s.Spec.Replicas + 1) }, 24},
		"an autoscaler's": {func(s scene) {
			s.equal("the autoscaler has the set", s.Sim.Outsider().Autoscale(s.Status.Resource, 1), true)
			s.Count++
		}, 24},
		"Status is lost each hour": {func(s scene) { s.Crash(); s.scale(*s.Spec.Replicas + 1) }, 45},
	} {
		t.Run(name, func(t *testing.T) {
			onUniform.withTokens(t, 20, func(s scene) {
				first := s.VMs()
				if name == "an autoscaler's" {
					s.handToScaler()
					s.underAutoscaler("true")
				}
				for range hours {
					s.rotateToken()
					s.For(20 * time.Minute)
					c.hourly(s)
					end := s.Sim.Now().Add(40 * time.Minute)
					s.Until("out of time", func() bool {
						s.ok(s.Err)
						s.reports(pool.Stalled, pool.False, pool.ReasonAsExpected)
						return s.Sim.Now().After(end) || s.T.Failed()
					})
				}
				s.equal("VMs that serve", s.count(vmServes), 20+hours)
				s.noTokenHadExpired()
				s.untouched(first...)
				s.within("nodes replaced to free a model", s.Made()-20-hours, 1, c.mostReplaced)
				s.T.Logf("%d nodes were replaced to free a model", s.Made()-20-hours)
			})
		})
	}
}

func TestModelIsFreedWhateverStatusAzureRefusesWith(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusBadRequest, http.StatusConflict} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			onUniform.absent(t, 1, func(s scene) {
				s.useTenModels()
				s.Backend = refusingModelsWith{s.Sim, status}
				s.Restart()
				s.Spec.Template.CustomData = "token 10"
				s.within("minutes", int(s.Converge().Minutes()), 1, 10)
				s.equal("VMs made", s.Made(), 11)
				s.scale(11)
				s.Until("another", func() bool { return s.Made() > 11 })
				s.equal("the newest machine's data", string(s.Sim.AllVMs()[11].Template.CustomData), "token 10")
			})
		})
	}
}

func TestModelIsFreedPastANodeThatCannotBeDrained(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 1, func(s scene) {
		s.useTenModels()
		s.Sim.Inject(fake.StuckDrain(1))
		s.Spec.Rollout.MaxSurge, s.Spec.Template.CustomData = "1", "token 10"
		s.within("minutes", int(s.Converge().Minutes()), 15, 30)
		s.equal("VMs made", s.Made(), 11)
	})
}

// refusingModelsWith gives the refusal of an eleventh model another status, since no recording shows it.
type refusingModelsWith struct {
	*fake.Cloud
	status int
}

func (r refusingModelsWith) UpdateScaleSet(ctx context.Context, set cloud.ScaleSet, change cloud.ScaleSetChange) (cloud.Operation, error) {
	op, err := r.Cloud.UpdateScaleSet(ctx, set, change)
	if e := cloud.AsError(err); e != nil && e.Problem == cloud.TooManyModels && r.status == http.StatusConflict {
		e.Kind, e.Status = cloud.Conflict, r.status
	}
	return op, err
}

// Each record of a surge makes a model here, so a set runs out of them in one rollout, and its successor does too.
func TestEmptyPredecessorGivesUpItsNameWhenTheSuccessorIsOutOfModels(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 14, fake.Switches{TagsFlipLatestModel: true}, func(s scene) {
		s.Spec.Rollout.MaxSurge, s.Spec.Rollout.AllowSuccessor = "1", true
		s.handToScaler()
		first := s.Status.Resource
		s.Spec.Template.Image = customImage
		s.Until("the first set is all but empty", func() bool {
			return s.count(func(vm fake.VM) bool { return vm.ScaleSetID.Equal(first) && !vm.Deleting }) == 0
		})
		s.Spec.Template.OSDisk.SizeGB = 64
		s.Converge()
		s.equal("machines of the new revision", s.count(func(vm fake.VM) bool { return vm.Template.OSDisk.SizeGB == 64 }), 14)
		s.equal("sets", len(s.resources(cloud.TypeScaleSet)), 1)
	})
}

func TestASetOutOfModelsTakesASuccessorAndNoDetourWhenItsTokenExpires(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 3, fake.Switches{PreemptedDeleteCompletes: true}, func(s scene) {
		s.Spec.Rollout.AllowSuccessor, s.Spec.Rollout.MaxSurge = true, "3"
		s.rotateToken()
		s.settle()
		// The rollout never ends, so the old image stays the last that worked.
		s.Sim.Inject(fake.HangDeletes(1))
		s.Spec.Template.Image = newImage
		s.For(time.Hour)
		for n := int32(4); s.Sim.ModelsInUse(s.Status.Resource) < 10; n++ {
			s.Spec.Protect = uidsOf(s.Rig)
			s.rotateToken()
			s.scale(n)
			s.servesWithin(time.Hour, int(n))
		}
		s.Spec.Protect = uidsOf(s.Rig)
		s.rotateToken()
		s.Sim.Advance(6 * time.Minute)
		s.scale(*s.Spec.Replicas + 1)
		s.Sim.Inject(fake.FailCreates(1, "InternalExecutionError"))
		s.servesWithin(80*time.Minute, int(*s.Spec.Replicas))
	})
}

func TestNewTagsWaitWhileAzureRefusesAnotherModel(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 1, fake.Switches{TagsFlipLatestModel: true}, func(s scene) {
		s.useTenModels()
		s.Crash()
		s.retag()
		s.Spec.Template.CustomData = "one more"
		s.Converge()
		s.equal("VMs made", s.Made(), 11)
		s.equal("team", s.set().Tags["team"], "web")
	})
}

func TestNoDeleteGoesOverACreateNearTheLimitOnModels(t *testing.T) {
	t.Parallel()
	eachSeed(t, 4, pooltest.Spec(pool.KindUniform, 1), fake.Switches{PreemptedCreateFails: true}, func(s scene, _ uint64) {
		s.Spec.Rollout.MaxSurge = "3"
		s.useNineModels()
		s.Spec.Remove = []string{s.VMs()[8].UID}
		s.Until("its stand-in is Ready", func() bool { return s.count(vmIsReady) == 10 })
		s.scale(10)
		s.Converge()
		s.equal("VMs made", s.Made(), 11)
	})
}

// hangsAtTheLimit has a rollout take the tenth model and its only slot hang. The token then expires, and the pool grows.
func (s scene) hangsAtTheLimit() {
	s.Spec.Rollout.MaxSurge = "1"
	s.rotateToken()
	s.settle()
	for n := int32(4); s.Sim.ModelsInUse(s.Status.Resource) < 9; n += 2 {
		s.rotateToken()
		s.scale(n)
		s.settle()
	}
	s.Sim.Inject(fake.HangDeletes(1))
	s.Spec.Template.Image = newImage
	s.For(20 * time.Minute)
	s.rotateToken()
	s.For(6 * time.Minute)
	s.scale(*s.Spec.Replicas + 4)
}

func TestNoMachineIsMadeFromALongStaleModelWhereASuccessorIsAllowed(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 2, fake.Switches{PreemptedDeleteCompletes: true}, func(s scene) {
		s.Spec.Rollout.AllowSuccessor = true
		s.hangsAtTheLimit()
		s.servesWithin(45*time.Minute, int(*s.Spec.Replicas))
		s.equal("expired tokens", slices.ContainsFunc(s.Sim.AllVMs(), func(vm fake.VM) bool { return vm.TokenExpired }), false)
	})
}

func TestARevisionThatServesIsNotHaltedForATokenThatAzureRefused(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 2, fake.Switches{PreemptedDeleteCompletes: true}, func(s scene) {
		s.hangsAtTheLimit()
		s.For(2 * time.Hour)
		s.equal("halted", s.Status.Condition(pool.Degraded).Reason == pool.ReasonHalted, false)
	})
}

func TestADetourEndsOnceItsStandInsFreeNoModel(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 2, fake.Switches{TagsFlipLatestModel: true}, func(s scene) {
		s.Spec.Rollout.AllowSuccessor, s.Spec.Rollout.MaxUnavailable = true, "1"
		s.Spec.Template.Tags, s.Spec.Template.BootstrapRevision = cloud.Tags{"cluster-autoscaler-enabled": "true"}, "1"
		s.handToScaler()
		for s.Sim.ModelsInUse(s.Status.Resource) < 9 {
			s.Spec.Template.CustomData += "x"
			s.settle()
			s.scalerAdds(2)
			s.For(10 * time.Minute)
		}
		s.Sim.Inject(fake.SizeFull(newSize))
		s.Spec.Template.Size = newSize
		s.For(12 * time.Minute)
		s.Sim.Inject(fake.Unready(s.where(vmServes)[1].UID, 0))
		s.For(40 * time.Minute)
		s.Sim.ClearFaults()
		s.Converge()
		s.equal("sizes", sizes(s.Rig), map[string]int{newSize: s.Count})
	})
}

// growHourlyUnderNewTokens rotates the token every 15 minutes for twelve hours.
func (s scene) growHourlyUnderNewTokens() {
	for i := range 48 {
		s.rotateToken()
		s.For(10 * time.Minute)
		switch {
		case i%4 != 0:
		case !s.Spec.ExternalScaling:
			s.scale(*s.Spec.Replicas + 1)
		case s.Sim.Outsider().Autoscale(s.Status.Resource, 1):
			s.Count++
		}
		s.For(5 * time.Minute)
	}
}

func TestNoSuccessorIsMadeWhileASlowDrainFreesAModel(t *testing.T) {
	t.Parallel()
	onUniform.withTokens(t, 20, func(s scene) {
		s.Spec.Rollout.AllowSuccessor = true
		s.handToScaler()
		s.underAutoscaler("true")
		set := s.Status.Resource
		s.Sim.Inject(fake.SlowDetach(6 * time.Minute))
		s.growHourlyUnderNewTokens()
		s.noTokenHadExpired()
		s.equal("the set", s.Status.Resource, set)
	})
}

func TestASlowDeleteThatFreesAModelIsLeftToEnd(t *testing.T) {
	t.Parallel()
	for _, scaler := range []bool{false, true} {
		onUniform.withTokens(t, 20, func(s scene) {
			if scaler {
				s.handToScaler()
				s.underAutoscaler("true")
			}
			s.Sim.Inject(fake.SlowDelete(8 * time.Minute))
			s.growHourlyUnderNewTokens()
			s.noTokenHadExpired()
		})
	}
}

// runsOutAtTheLimit has a rollout to a new size take the tenth model of 18 nodes, and that size run out.
func (s scene) runsOutAtTheLimit() {
	s.rotateToken()
	s.settle()
	for s.Sim.ModelsInUse(s.Status.Resource) < 9 {
		s.rotateToken()
		s.scale(*s.Spec.Replicas + 2)
		s.settle()
	}
	s.Spec.Rollout.MaxSurge, s.Spec.Rollout.AllowSuccessor, s.Spec.Template.Size = "1", true, newSize
	s.Until("a new one is Ready", func() bool { return s.count(func(vm fake.VM) bool { return vm.Size == newSize && vm.Ready }) > 0 })
	s.Sim.Inject(fake.SizeFull(newSize))
}

func (s scene) endsOnTheNewSize() {
	s.T.Helper()
	s.Sim.ClearFaults()
	s.Converge()
	s.equal("sizes", sizes(s.Rig), map[string]int{newSize: int(*s.Spec.Replicas)})
	s.equal("sets", len(s.resources(cloud.TypeScaleSet)), 1)
}

func TestASetOutOfModelsGrowsInASuccessorWhenTheNewSizeRunsOut(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 2, func(s scene) {
		s.runsOutAtTheLimit()
		s.scale(22)
		s.servesWithin(45*time.Minute, 22)
		s.endsOnTheNewSize()
	})
}

func TestASetOutOfModelsThatCanHaveNoSuccessorWaitsForTheNewSize(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"", "mine"} {
		onUniform.absent(t, 2, func(s scene) {
			s.Spec.ScaleSetName = name
			s.runsOutAtTheLimit()
			s.Spec.Rollout.AllowSuccessor = name != ""
			s.scale(22)
			s.For(time.Hour)
			made := s.Made()
			s.For(time.Hour)
			s.within("tries in the second hour", s.Made()-made, 1, 40)
			s.reports(pool.Stalled, pool.True, pool.ReasonNoCapacity)
			s.endsOnTheNewSize()
		})
	}
}

func TestARolloutAtTheLimitEndsThoughItsTokenExpiresMeanwhile(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int32{18, 22} {
		onUniform.absent(t, 2, func(s scene) {
			s.runsOutAtTheLimit()
			s.scale(replicas)
			s.For(time.Hour)
			s.rotateToken()
			s.For(time.Hour)
			s.endsOnTheNewSize()
		})
	}
}

func TestAHungDeleteThatHoldsTheTenthModelDoesNotHoldADetour(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 1, func(s scene) {
		s.Spec.Rollout.AllowSuccessor, s.Spec.Rollout.MaxSurge = true, "4"
		s.useNineModels()
		s.Sim.Inject(fake.SizeFull(newSize), fake.HangDeletes(1))
		s.Spec.Template.Size = newSize
		s.For(time.Minute)
		s.scale(11)
		s.servesWithin(45*time.Minute, 11)
	})
}

func TestAPoolGrowsThoughAHaltedRevisionHoldsTheTenthModel(t *testing.T) {
	t.Parallel()
	for hung := range 2 {
		onUniform.absent(t, 1, func(s scene) {
			s.Spec.Rollout.AllowSuccessor, s.Spec.Rollout.MaxSurge = true, "4"
			s.useNineModels()
			s.Sim.Inject(fake.BadImage(newImage), fake.HangDeletes(hung))
			s.Spec.Template.Image = newImage
			s.For(time.Minute)
			s.rotateToken()
			s.For(time.Minute)
			s.scale(11)
			s.servesWithin(45*time.Minute, 11)
			s.equal("sets", len(s.resources(cloud.TypeScaleSet)), 1+hung)
			s.Sim.ClearFaults()
			s.Spec.Rollout.Retry = "again"
			s.Converge()
			s.noTokenHadExpired()
			s.equal("sets at the end", len(s.resources(cloud.TypeScaleSet)), 1)
		})
	}
}

func TestARebuildThatFreesAModelWaitsOnlyTenMinutesForAHungDelete(t *testing.T) {
	t.Parallel()
	for _, tokenIsDue := range []bool{false, true} {
		onUniform.absent(t, 1, func(s scene) {
			s.reimagedPoolHangsOnRemoving(9)
			s.equal("models", s.Sim.ModelsInUse(s.Status.Resource), 10)
			if tokenIsDue {
				s.rotateToken()
			}
			s.For(15 * time.Minute)
			s.equal("models later", s.Sim.ModelsInUse(s.Status.Resource), 9)
		})
	}
}

func TestNoMachineIsMadeFromAStaleModelThatARebuildIsAboutToFree(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 1, func(s scene) {
		s.reimagedPoolHangsOnRemoving(8)
		s.For(3 * time.Minute)
		s.rotateToken()
		s.For(6 * time.Minute)
		s.scale(11)
		s.servesWithin(45*time.Minute, 11)
		s.noTokenHadExpired()
	})
}

// reimagedPoolHangsOnRemoving has the stand-in for one of ten nodes take the tenth model, and that node's delete hang.
func (s scene) reimagedPoolHangsOnRemoving(nth int) {
	s.Spec.Rollout.Strategy, s.Spec.Rollout.MaxUnavailable = pool.Reimage, "2"
	s.useNineModels()
	s.scale(10)
	s.settle()
	s.Sim.Inject(fake.HangDeletes(1))
	s.rotateToken()
	s.Spec.Remove = []string{s.VMs()[nth].UID}
	s.Until("the delete hangs", func() bool { return s.count(vmIsDeleting) > 0 })
}

// useNineModels gives a set nine nodes, each under a token of its own.
func (s scene) useNineModels() {
	for n := range int32(9) {
		s.rotateToken()
		s.scale(n + 1)
		s.settle()
	}
}

func TestARebuildThatKeepsFailingOnAStaleTokenDoesNotPutOffASuccessor(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 1, func(s scene) {
		s.Spec.Rollout.Strategy, s.Spec.Rollout.AllowSuccessor, s.Spec.Rollout.MaxSurge = pool.Reimage, true, "1"
		for n := int32(2); n <= 18; n += 2 {
			s.rotateToken()
			s.scale(n)
			s.settle()
		}
		s.Spec.Template.Image = newImage
		s.Until("a new one is Ready", func() bool { return s.count(vmIsNewAndReady) > 0 })
		s.Sim.ExpireToken(s.Spec.Template.CustomData, 0)
		s.Spec.Template.CustomData = "the next token"
		s.For(10 * time.Minute)
		s.Sim.Inject(fake.Unready(s.where(vmServes)[8].UID, 0))
		s.For(time.Minute)
		s.servesWithin(80*time.Minute, 18)
	})
}

func TestAPassingShortageAtTheLimitCallsForNoSuccessor(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 2, func(s scene) {
		s.Spec.Template.ComputerNamePrefix = "node"
		s.runsOutAtTheLimit()
		s.For(20 * time.Minute)
		s.Spec.Template.CustomData = "a new token, while the last stays valid"
		s.For(30 * time.Minute)
		s.endsOnTheNewSize()
	})
}

func TestAProtectedNodeInAnOldSetDoesNotDrawThePoolBack(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 1, func(s scene) {
		s.Spec.Rollout.AllowSuccessor, s.Spec.Rollout.MaxSurge = true, "3"
		s.useTenModels()
		all := uidsOf(s.Rig)
		s.Spec.Protect = all
		s.rotateToken()
		s.scale(20)
		s.For(time.Hour)
		s.Spec.Protect, s.Spec.Template.Image = all[:1], newImage
		s.For(2 * time.Hour)
		set := s.Status.Resource
		s.Sim.Inject(fake.SlowDetach(6 * time.Minute))
		s.growHourlyUnderNewTokens()
		s.equal("the set", s.Status.Resource, set)
		s.noTokenHadExpired()
	})
}

func TestASpareMachineWhoseRebuildHasFailedDoesNotKeepAModelFromBeingFreed(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 1, func(s scene) {
		s.Spec.Rollout.Strategy, s.Spec.Rollout.MaxSurge, s.Spec.Rollout.ReadyTimeout = pool.Reimage, "1", "6m"
		s.useNineModels()
		s.scale(10)
		s.settle()
		s.handToScaler()
		s.underAutoscaler("true")
		s.Sim.Inject(fake.BadImage(newImage))
		s.Spec.Template.Image = newImage
		s.For(time.Hour)
		// Its stand-in takes the tenth model, and no reimage cures it.
		sick := s.VMs()[9]
		s.Sim.Inject(fake.Unready(sick.UID, 0))
		s.Until("it is rebuilt", func() bool { return s.latest(sick).Restarts > 0 })
		s.Spec.Template.CustomData = "the next token"
		end := s.Sim.Now().Add(time.Hour)
		s.Until("a model is free", func() bool {
			s.equal("the autoscaler is let back", strings.Contains(fmt.Sprint(s.Last.Actions), "may have the set back"), false)
			return s.Sim.ModelsInUse(s.Status.Resource) < 10 || s.Sim.Now().After(end) || s.T.Failed()
		})
		s.equal("models", s.Sim.ModelsInUse(s.Status.Resource), 9)
	})
}

// Each record of a surge makes a model here, so the successor runs out of them before the move has ended.
func TestAPredecessorIsEmptiedForItsNameWhenTheSuccessorIsOutOfModels(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 13, fake.Switches{TagsFlipLatestModel: true}, func(s scene) {
		s.Spec.Rollout.MaxSurge, s.Spec.Rollout.AllowSuccessor = "1", true
		s.handToScaler()
		first := s.Status.Resource
		s.Spec.Template.Image = customImage
		s.Until("two are left in the first set", func() bool {
			return s.count(func(vm fake.VM) bool { return vm.ScaleSetID.Equal(first) }) == 2
		})
		s.Spec.Template.OSDisk.SizeGB = 64
		s.Converge()
		s.equal("machines of the new revision", s.count(func(vm fake.VM) bool { return vm.Template.OSDisk.SizeGB == 64 }), 13)
		s.equal("sets", len(s.resources(cloud.TypeScaleSet)), 1)
	})
}
