package pool_test

import (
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

func failNewNodes(r *pooltest.Rig) {
	r.Sim.Inject(fake.FailCreates(1000, "VMExtensionProvisioningError"))
}

func TestARollbackKeepsTheOldAgentPoolsMode(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ before, after func(*pool.Spec) }{
		"System to User": {systemMode, func(s *pool.Spec) { s.AKS.Mode = cloud.ModeUser }},
		"User to System": {func(*pool.Spec) {}, systemMode},
		"spot to System": {func(s *pool.Spec) { s.Template.Spot = &cloud.Spot{} }, func(s *pool.Spec) { s.Template.Spot, s.AKS.Mode = nil, cloud.ModeSystem }},
	} {
		t.Run(name, func(t *testing.T) {
			r := aksMovable(t, 3, tt.before)
			mode := aksPool(r).Settings.Mode
			failNewNodes(r)
			r.Spec.Template.Size = newSize
			tt.after(&r.Spec)
			rollsBack(r)
			alike(r, "mode", mode, endsAs(r, "workers", oldSize, 3).Settings.Mode)
		})
	}
}

func TestARollbackGivesNoAutoscalerToPlainVMs(t *testing.T) {
	t.Parallel()
	r := aksMovable(t, 3, func(s *pool.Spec) { s.AKS.Type = "VirtualMachines" })
	failNewNodes(r)
	r.Spec.AKS.Type = "VirtualMachineScaleSets"
	autoscaled(&r.Spec)
	rollsBack(r)
	alike(r, "autoscaling", nil, endsAs(r, "workers", oldSize, 3).Settings.Autoscaling)
}

func TestASuccessorThatIsReleasedHasItsAutoscaler(t *testing.T) {
	t.Parallel()
	for _, old := range []int{2, 0} {
		r := aksMovable(t, 4, autoscaled)
		r.Spec.Template.Size = newSize
		r.Until("that far", func() bool { return sizes(r)[oldSize] <= old })
		r.Repeat(r.ReleasePass, "released", func() bool { return r.Last.Done })
		got, err := r.Sim.GetAgentPool(t.Context(), aksID(r).Parent()+"/agentPools/"+secondName)
		succeeds(r, err)
		alike(r, fmt.Sprint("autoscaling with ", old, " old nodes"), r.Spec.AKS.Autoscaling, got.Settings.Autoscaling)
	}
}

func TestASuccessorHasItsAutoscalerThoughTheSpecHasMovedOn(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*pool.Spec){
		"no further successor": func(s *pool.Spec) { s.Template.Size, s.Rollout = thirdSize, pool.Rollout{} },
		"a downgrade":          func(s *pool.Spec) { s.AKS.KubernetesVersion = "1.31" },
	} {
		t.Run(name, func(t *testing.T) {
			r := aksMovable(t, 8, autoscaled)
			r.Spec.Template.Size = newSize
			r.Until("most have moved", func() bool { return sizes(r)[oldSize] <= 2 })
			edit(&r.Spec)
			r.For(2 * time.Hour)
			alike(r, "autoscaling", r.Spec.AKS.Autoscaling, endsAs(r, secondName, newSize, 8).Settings.Autoscaling)
		})
	}
}

func TestDeleteLeavesTheOnlySystemPoolItsNodesInAMove(t *testing.T) {
	t.Parallel()
	r := aksOnlySystem(t, 3)
	r.Sim.Inject(fake.SizeFull(newSize))
	r.Spec.Template.Size = newSize
	r.For(10 * time.Minute)
	alike(r, "agent pools", 2, len(agentPools(r)))
	r.Repeat(r.DeletePass, "refused", func() bool { return r.Status.Condition(pool.Stalled).Reason == pool.ReasonRefused })
	alike(r, "mode", cloud.ModeSystem, aksPool(r).Settings.Mode)
	r.Sim.ClearFaults()
	r.Converge()
	alike(r, "mode", cloud.ModeSystem, endsAs(r, secondName, newSize, 3).Settings.Mode)
}

func TestSomeoneElsesAgentPoolUnderTheFirstNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, crashes := range []bool{false, true} {
		r := aksMovable(t, 2)
		r.Spec.Template.Size = newSize
		r.Converge()
		aksOutsiderPuts(r, nil, cloud.AgentPool{ID: aksID(r), Count: new(1), Template: cloud.Template{Tags: cloud.Tags{"team": "other"}}})
		r.Spec.Template.Size = thirdSize
		mentions(r, r.Stall(pool.ReasonNotOurs), "workers")
		r.Repeat(func() pool.Result {
			if crashes && len(r.Last.Actions) > 0 {
				r.Crash()
			}
			return r.DeletePass()
		}, "deleted", func() bool { return r.Last.Done })
		alike(r, "VMs, Nodes and leaks", []int{1, 1, 0}, []int{len(r.Sim.VMs()), len(r.Sim.Nodes().All()), len(r.Sim.Leaks(r.Ref()))})
	}
}

func TestABadSuccessorRollsBackThoughAnotherFieldChanges(t *testing.T) {
	t.Parallel()
	r := aksMovable(t, 4)
	r.Spec.Template.Size = newSize
	r.Until("a successor", func() bool { return len(agentPools(r)) == 2 })
	failNewNodes(r)
	r.Spec.AKS.KubernetesVersion = "1.33"
	rollsBack(r)
	endsAs(r, "workers", oldSize, 4)
}

func TestAMoveStandsStillWhilePausedOrOutsideItsWindow(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*pool.Spec){
		"paused": func(s *pool.Spec) { s.Paused = true },
		"closed": func(s *pool.Spec) { s.Rollout.Windows = []pool.Window{{Start: "0 20 * * *", Duration: "2h"}} },
	} {
		t.Run(name, func(t *testing.T) {
			r := aksMovable(t, 8)
			halfWay(r)
			before := *r.Spec.DeepCopy()
			edit(&r.Spec)
			r.For(30 * time.Minute)
			held := sizes(r)
			r.For(2 * time.Hour)
			alike(r, "sizes, and whether old nodes are left", []any{held, true}, []any{sizes(r), held[oldSize] > 0})
			r.Spec = before
			r.Converge()
			endsAs(r, secondName, newSize, 8)
		})
	}
}

func TestAPlanInAMoveShowsWhatFollowsIt(t *testing.T) {
	t.Parallel()
	r := aksMovable(t, 8)
	halfWay(r)
	r.Spec.Template.Tags, r.Spec.Replicas = cloud.Tags{"team": "a"}, new(int32(12))
	plan := r.Plan()
	for _, field := range []string{"template.size", "template.tags[team]", "replicas"} {
		alike(r, field, true, slices.ContainsFunc(plan.Changes, func(c pool.Change) bool { return c.Field == field }))
	}
}

func TestAnAdoptedPoolMovesAndLeavesItsFirstNameToOthers(t *testing.T) {
	t.Parallel()
	r := aksMovable(t, 3)
	r.Repeat(r.ReleasePass, "released", func() bool { return r.Last.Done })
	r.Crash()
	r.Spec.Existing = &pool.Existing{IDs: []cloud.ID{aksID(r)}, Adopt: true}
	r.Converge()
	r.Spec.Template.Size = newSize
	r.Converge()
	r.Crash()
	r.Converge()
	endsAs(r, secondName, newSize, 3)
	aksOutsiderPuts(r, nil, cloud.AgentPool{ID: aksID(r), Count: new(1), Template: cloud.Template{Tags: cloud.Tags{"team": "other"}}})
	r.Crash()
	r.For(time.Hour)
	r.Delete()
	alike(r, "VMs left", 1, len(r.Sim.VMs()))
}

func TestAPlanInAMoveShowsNoChangeThatTheMoveItselfMade(t *testing.T) {
	t.Parallel()
	for _, edit := range []func(*pool.Spec){func(*pool.Spec) {}, autoscaled, systemMode} {
		r := aksMovable(t, 6, edit)
		r.Spec.Template.Size = newSize
		r.Until("done", func() bool {
			if len(agentPools(r)) == 2 && len(r.Last.Actions) > 0 {
				for _, c := range r.Plan().Changes {
					if c.Field != "template.size" && c.Field != "aks.autoscaling" {
						t.Errorf("%+v with %v", c, sizes(r))
					}
				}
			}
			return r.Last.Done
		})
	}
}

func TestAMoveTakesASecondEditAtEachStage(t *testing.T) {
	t.Parallel()
	same, external := func(*pool.Spec) {}, func(s *pool.Spec) { s.ExternalScaling = true }
	for name, tt := range map[string]struct {
		before, edit func(*pool.Spec)
		count        int
	}{
		"fewer":              {same, func(s *pool.Spec) { s.Replicas = new(int32(1)) }, 1},
		"none":               {same, func(s *pool.Spec) { s.Replicas = new(int32(0)) }, 0},
		"autoscaling on":     {same, autoscaled, 4},
		"an outside scaler":  {same, external, 4},
		"autoscaling off":    {autoscaled, func(s *pool.Spec) { s.AKS.Autoscaling = nil }, 4},
		"to System":          {same, systemMode, 4},
		"to User":            {systemMode, func(s *pool.Spec) { s.AKS.Mode = cloud.ModeUser }, 4},
		"to spot":            {systemMode, func(s *pool.Spec) { s.AKS.Mode, s.Template.Spot = cloud.ModeUser, &cloud.Spot{} }, 4},
		"from spot":          {func(s *pool.Spec) { s.Template.Spot = &cloud.Spot{} }, func(s *pool.Spec) { s.AKS.Mode, s.Template.Spot = cloud.ModeSystem, nil }, 4},
		"back, as System":    {func(s *pool.Spec) { systemMode(s); autoscaled(s) }, func(s *pool.Spec) { s.Template.Size = oldSize }, 4},
		"a version":          {same, func(s *pool.Spec) { s.AKS.KubernetesVersion = "1.33" }, 4},
		"no more successors": {same, func(s *pool.Spec) { s.Rollout.AllowSuccessor = false }, 4},
	} {
		for made := range 5 {
			t.Run(fmt.Sprint(name, " ", made), func(t *testing.T) {
				r := aksMovable(t, 4, tt.before)
				r.Spec.Template.Size = newSize
				r.Until("that far", func() bool { return len(agentPools(r)) == 2 && sizes(r)[newSize] >= made })
				tt.edit(&r.Spec)
				r.Converge()
				all := agentPools(r)
				alike(r, "agent pools and VMs", []int{1, tt.count}, []int{len(all), len(r.VMs())})
				alike(r, "size, autoscaling and whether it is a System pool", []any{r.Spec.Template.Size, r.Spec.AKS.Autoscaling, r.Spec.AKS.Mode == cloud.ModeSystem},
					[]any{all[0].Template.Size, all[0].Settings.Autoscaling, all[0].Settings.Mode == cloud.ModeSystem})
			})
		}
	}
}

func TestAPoolWithTheMostTagsHasRoomForTheRecordsOfAMove(t *testing.T) {
	t.Parallel()
	r := aksMovable(t, 4, func(s *pool.Spec) {
		s.Template.Tags, s.AKS.Labels = cloud.Tags{}, map[string]string{"pool": "workers"}
		for i := range 38 {
			s.Template.Tags[fmt.Sprint("tag", i)] = "x"
		}
	})
	halfWay(r)
	autoscaled(&r.Spec)
	r.Converge()
	endsAs(r, secondName, newSize, 4)
}

func TestAFailedImageUpgradeOfThePoolsOwnDoesNotHoldAMoveForGood(t *testing.T) {
	t.Parallel()
	s := scene{aksMovable(t, 1, systemMode)}
	s.Sim.Inject(fake.StuckDrainOf(s.VMs()[0].UID))
	s.Spec.AKS.NodeImageUpgrade = "next"
	s.Until("draining", func() bool { return s.count(func(vm fake.VM) bool { return vm.Draining }) > 0 })
	s.Spec.Template.Size = newSize
	s.untilTheAgentPoolFails()
	s.Sim.ClearFaults()
	s.Converge()
	s.equal("sizes", s.count(func(vm fake.VM) bool { return vm.Size == newSize }), len(s.VMs()))
}

func TestAMoveEndsThoughTheOldAgentPoolWasRefusedAWrite(t *testing.T) {
	t.Parallel()
	s := scene{aksMovable(t, 2, func(*pool.Spec) {})}
	s.Spec.Rollout.Canary, s.Spec.Rollout.Soak, s.Spec.Template.Size = 2, "1m", newSize
	s.Until("begun", func() bool { return len(s.VMs()) == 3 })
	toOld := fake.Requests{Match: func(r fake.Request) bool { return r.Method == http.MethodPut && strings.HasSuffix(r.Path, "/workers") }}
	refusal := fake.FailRequests(toOld, http.StatusBadRequest, "InvalidParameter")
	s.Sim.Inject(fake.Quota(0), refusal)
	s.Spec.Replicas = new(int32(4))
	s.For(10 * time.Minute)
	s.Sim.ClearFaults()
	s.Sim.Inject(refusal)
	s.Converge()
	s.equal("the record of the move", endsAs(s.Rig, agentPools(s.Rig)[0].ID.Name(), newSize, 4).Template.Tags["azpool-replicas"], "")
}

func TestAMoveWaitsOnlyOnceForAnEvictedVMThatTheCountStillHas(t *testing.T) {
	t.Parallel()
	r := aksMovable(t, 9, func(s *pool.Spec) {
		s.AKS.Type, s.Template.Spot, s.Rollout.MaxSurge = "VirtualMachines", &cloud.Spot{EvictionPolicy: cloud.EvictDelete}, "2"
	})
	r.Sim.Inject(fake.Evict(1))
	r.Sim.Advance(time.Minute)
	r.Spec.Template.Size = "Standard_D8s_v5"
	if took := r.Converge(); took > 2*time.Hour {
		t.Errorf("the move took %v", took)
	}
}

func TestWithoutNodesASuccessorIsNotDeletedOverANodeThatAnOldListShowsUnready(t *testing.T) {
	t.Parallel()
	s := scene{aksMovable(t, 3, func(s *pool.Spec) { s.Rollout.MaxSurge = "1" })}
	s.withoutDrain(nil)
	s.lagLists(5 * time.Minute)
	s.Spec.Template.Size = newSize
	s.Until("a new node is Ready", func() bool { return s.count(vmIsReady) == 4 })
	s.Sim.Inject(fake.Unready(s.VMs()[0].UID, 0))
	s.Spec.AKS.Type = "VirtualMachines"
	for range 60 {
		s.For(10 * time.Second)
		s.within("nodes that serve", s.count(vmServes), 3, 4)
	}
}
