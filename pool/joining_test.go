package pool_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

// clockAheadOfAzure is a controller's clock that is fast by lead.
type clockAheadOfAzure struct {
	cloud.Clock
	lead time.Duration
}

func (c clockAheadOfAzure) Now() time.Time { return c.Clock.Now().Add(c.lead) }

func TestNewMachinesGetTheirTimeToJoinThoughOurClockIsAhead(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		s.Options.Clock = clockAheadOfAzure{s.Sim.Clock(), 20 * time.Minute}
		s.Restart()
		s.Spec.Rollout.ReadyTimeout = "15m"
		// A machine's time begins no earlier than the pool's last outage, which its own creation was.
		s.For(20 * time.Minute)
		s.scale(4)
		s.Until("made", func() bool { return s.Made() == 4 })
		s.Sim.Inject(fake.Unready(s.VMs()[3].UID, 8*time.Minute))
		s.For(10 * time.Minute)
		s.equal("ready VMs", s.count(vmIsReady), 4)
		s.equal("VMs made", s.Made(), 4)
	})
}

// The new Manager finds machines too old to tell whether they ever served, and so many that it is an outage.
func TestMachinesThatNeverJoinedAreTriedAgainAfterARestart(t *testing.T) {
	t.Parallel()
	onEveryKind.absent(t, 4, func(s scene) {
		s.Sim.Inject(fake.FailCreates(4, "VMExtensionProvisioningError"))
		s.Until("made", func() bool { return s.Made() == 4 })
		s.Sim.Advance(2 * time.Hour)
		s.equal("Nodes", len(s.Sim.Nodes().All()), 0)
		s.Restart()
		s.endsWithReadyVMs(4)
	})
}

// The pool's last pass still knew the ID as that of a deleted instance, and no list shows the new one.
func TestNodeOfAnInstanceThatTookADeletedOnesIDIsKept(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 3, fake.Switches{InstanceIDsReused: true}, func(s scene) {
		s.settle()
		s.For(10 * time.Minute)
		old := s.VMs()[0]
		s.Spec.Remove = []string{old.UID}
		s.scale(2)
		s.Until("its Node is removed", func() bool { return len(s.Sim.Nodes().All()) == 2 })
		s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 3))
		s.idleUntil(3, vmIsReady)
		heir := s.VMs()[2]
		s.equal("the new instance's ID", heir.ID, old.ID)

		s.Sim.Inject(fake.StaleLists(fake.Reads(), 10*time.Minute))
		s.scale(3)
		s.For(15 * time.Minute)
		s.equal("it has its Node", slices.ContainsFunc(s.Sim.Nodes().All(), func(node cloud.Node) bool { return node.VM.Equal(heir.ID) }), true)
		s.untouched(heir)
	})
}

// undated are Nodes that do not tell since when they have been unready, as with a startup taint.
type undated struct{ pool.Nodes }

func (u undated) Observe(ctx context.Context, ref cloud.PoolRef, vms []cloud.VM) ([]cloud.Node, error) {
	nodes, err := u.Nodes.Observe(ctx, ref, vms)
	for i := range nodes {
		if !nodes[i].Ready {
			nodes[i].Since = time.Time{}
		}
	}
	return nodes, err
}

func TestOldNodeThatIsUnreadySinceAnUnknownTimeIsNoFailedStart(t *testing.T) {
	t.Parallel()
	onEveryKind.running(t, 3, func(s scene) {
		vms := s.VMs()
		s.Spec.Repair.Disabled = true
		s.Sim.Advance(24 * time.Hour)
		s.Sim.Inject(fake.Unready(vms[0].UID, 0))
		s.Sim.Advance(time.Minute)
		s.Nodes = undated{s.Sim.Nodes()}
		s.Crash()
		s.For(time.Hour)
		s.untouched(vms...)
	})
}

func TestANodeThatRegistersWhileEarlierRequestsRunIsDrainedFirst(t *testing.T) {
	t.Parallel()
	eachSeed(t, 12, pooltest.Spec(pool.KindMachines, 1), fake.Switches{DisksUntagged: true}, func(s scene, seed uint64) {
		s.settle()
		s.scale(7)
		s.Until("made", func() bool { return s.Made() == 7 })
		s.Sim.Advance(time.Duration(seed) * 3 * time.Second)
		s.Sim.Inject(fake.SlowRequests(2 * time.Second))
		s.scale(1)
		s.Converge()
		s.equal("VMs", len(s.VMs()), 1)
	})
}

func TestAMachineThatInheritsADrainedNodeDuringAPauseHasNotFailed(t *testing.T) {
	t.Parallel()
	onUniform.switched(t, 3, fake.Switches{InstanceIDsReused: true}, func(s scene) {
		s.settle()
		s.scale(2)
		s.Until("one is being deleted", func() bool { return s.count(vmIsDeleting) == 1 })
		s.Spec.Paused = true
		s.For(2 * time.Minute)
		s.ok(s.Sim.Outsider().Scale(s.Status.Resource, 3))
		s.scale(3)
		s.For(30 * time.Minute)
		s.Spec.Paused = false
		s.Converge()
		s.equal("VMs made", s.Made(), 4)
		s.nodesAreClean()
	})
}
