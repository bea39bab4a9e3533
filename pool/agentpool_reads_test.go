package pool_test

import (
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

func TestAgentPoolUpgradeIsDoneThoughHalfOfAllRequestsFail(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		s := scene{pooltest.New(t, pooltest.Spec(pool.KindAKS, 3), &fake.Options{Seed: seed})}
		s.Converge()
		s.Sim.Inject(fake.Throttle(0.3), fake.ServerError(0.3))
		s.Spec.AKS.KubernetesVersion = "1.33"
		s.within("minutes", int(s.Converge().Minutes()), 1, 120)
	}
}

func TestAdoptedAgentPoolIsNotAdoptedAgainThoughTheFirstReadsAfterARestartOmitItsTags(t *testing.T) {
	t.Parallel()
	onAgentPools.running(t, 3, func(s scene) {
		id := s.Status.Resource
		s.Spec.Existing = &pool.Existing{IDs: []cloud.ID{id}, Adopt: true}
		s.mayOmit()
		s.omit(omission{agents: omissions["tags"].agents}, 3*time.Minute)
		s.Crash()
		before := s.Sim.Counts()
		s.Converge()
		s.equal("writes", s.Sim.WritesSince(before), 0)
	})
}

func (s scene) resizeUntilTheOldAgentPoolGoes() {
	s.T.Helper()
	s.Spec.Template.Size = newSize
	s.Until("the old agent pool is seen to be going", func() bool {
		return len(s.Last.Waits) > 0 && s.Last.Waits[0].Message == "the agent pool is Deleting"
	})
}

func TestOldAgentPoolKeepsItsNodesWhileReadsDenyItInMidDelete(t *testing.T) {
	t.Parallel()
	s := scene{aksMovable(t, 3)}
	s.resizeUntilTheOldAgentPoolGoes()
	s.Sim.Inject(fake.MissingReads(fake.Requests{Match: func(r fake.Request) bool {
		return !r.IsWrite() && r.Page == 0 && (strings.HasSuffix(r.Path, "/agentPools/workers") || strings.Contains(r.Path, "/aks-workers-"))
	}}, 3*time.Minute))
	s.Converge()
	endsAs(s.Rig, secondName, newSize, 3)
}

func TestAnOldStatusDoesNotMakeALaggingListOfAnAgentPoolsVMsRight(t *testing.T) {
	t.Parallel()
	s := scene{aksMovable(t, 5)}
	s.Spec.AKS.Type = "VirtualMachines"
	s.Converge()
	s.withoutDrain(nil)
	s.Spec.Paused = true
	s.scale(6)
	s.Pass()
	s.Spec.Paused = false
	s.Spec.Template.Size = newSize
	s.Sim.Inject(fake.FailRequests(fake.Requests{Match: fake.Request.IsWrite}, 500, "InternalServerError"))
	s.Pass()
	old := s.Status
	s.Sim.ClearFaults()
	s.Sim.Advance(3 * time.Hour)
	s.lagLists(time.Hour)
	s.Spec.Template.Size = s.VMs()[0].Size
	s.Until("grown", func() bool { return len(s.VMs()) == 6 })
	s.Spec.Template.Size, s.Status = newSize, old
	s.Restart()
	s.For(30 * time.Minute)
	s.within("VMs", len(s.VMs()), 6, 8)
}

func TestCapacityOfAnAgentPoolThatIsNotFoundSpeaksAgainstNoNode(t *testing.T) {
	t.Parallel()
	s := scene{aksMovable(t, 3, func(s *pool.Spec) { s.Rollout.MaxSurge = "100%" })}
	s.resizeUntilTheOldAgentPoolGoes()
	s.Restart()
	s.Pass()
	s.Sim.Inject(fake.MissingReads(fake.Requests{Match: func(r fake.Request) bool {
		isOldInstance := cloud.ID(r.Path).Is(cloud.TypeInstance) && strings.Contains(r.Path, "/aks-workers-")
		return !r.IsWrite() && r.Page == 0 && (strings.HasSuffix(r.Path, "/agentPools/workers") || isOldInstance)
	}}, 3*time.Minute))
	s.Converge()
	endsAs(s.Rig, secondName, newSize, 3)
}
