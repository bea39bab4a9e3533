package pool_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

// replicating is how long ARM's direct reads stay wrong in these scenarios.
const replicating = 4 * time.Minute

func TestOneFalse404OfTheSetLosesNoNode(t *testing.T) {
	t.Parallel()
	sceneKinds{pool.KindUniform, pool.KindFlexible, pool.KindAKS}.running(t, 6, func(s scene) {
		vms, once := s.VMs(), readsOf(cloud.TypeScaleSet, cloud.TypeAgentPool)
		once.Times = 1
		s.Sim.Inject(fake.MissingReads(once, 0))
		s.retag()
		runsOn.takesOver(s).reconcileFor(10 * time.Minute)
		s.untouched(vms...)
		s.serves(6, 6)
	})
}

func TestOneFalse404OfAMachineDoesNotForgetItsNode(t *testing.T) {
	t.Parallel()
	onEveryAndAKS.running(t, 3, func(s scene) {
		named, once := s.VMs()[0], readsOf(cloud.TypeVM, cloud.TypeInstance)
		s.Spec.Remove = []string{named.UID}
		s.Until("draining", func() bool { return s.latest(named).Draining })
		once.Times = 1
		s.Sim.Inject(fake.MissingReads(once, 0))
		runsOn.takesOver(s).reconcileFor(10 * time.Minute)
		s.gone(named)
		s.serves(3, 4)
	})
}

func TestCapacityOfZeroIsNotWrittenBackOverMachinesThatServe(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(s scene){
		"a new token": func(s scene) { s.Spec.Template.CustomData = "second token" },
		"a new tag":   scene.retag,
		"growth":      func(s scene) { s.scale(13) },
	} {
		t.Run(name, func(t *testing.T) {
			eachController(t, func(t *testing.T, c controller) {
				onUniform.absent(t, 12, func(s scene) {
					s.Spec.Template.CustomData, s.Spec.Template.BootstrapRevision = "first token", "1"
					s.settle()
					vms := s.VMs()
					for _, vm := range vms {
						s.Sim.Inject(fake.ExtensionFails(vm.UID))
					}
					s.For(10 * time.Minute)

					h, before := c.takesOver(s), s.Sim.Counts()
					s.Sim.Inject(fake.WrongCapacity(0))
					edit(s)
					s.says(fmt.Sprint(s.Pass().Waits), string(pool.ReasonInconsistentReads))
					s.equal("writes", s.Sim.WritesSince(before), 0)
					h.reconcileFor(10 * time.Minute)
					s.untouched(vms...)
					s.serves(int(*s.Spec.Replicas), int(*s.Spec.Replicas))
				})
			})
		})
	}
}

func TestCapacityOfZeroDoesNotTakeAMachineThatJoinedSinceItWasListed(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 1, func(s scene) {
		s.Until("made", func() bool { return s.Made() == 1 })
		s.Crash()
		s.Converge()
		s.Sim.Advance(20 * time.Second)
		s.Sim.Inject(fake.WrongCapacity(0), fake.FailedButReady(s.VMs()[0].UID, 0))
		s.upgrade()
		s.Pass()
		s.untouched(s.Sim.AllVMs()[0])
		s.Converge()
		s.serves(1, 2)
	})
}

// omitting is a backend whose direct reads leave a field out for a while.
type omitting struct {
	*fake.Cloud
	omission
	until time.Time
}

// omission clears one field of each type of resource that has it.
type omission struct {
	set    func(*cloud.ScaleSet)
	vm     func(*cloud.VM)
	part   func(*cloud.Part)
	agents func(*cloud.AgentPool)
}

func omitFrom[T any](o *omitting, edit func(*T), read T, err error) (T, error) {
	if edit != nil && err == nil && o.Now().Before(o.until) {
		edit(&read)
	}
	return read, err
}

func (o *omitting) GetScaleSet(ctx context.Context, id cloud.ID) (cloud.ScaleSet, error) {
	set, err := o.Cloud.GetScaleSet(ctx, id)
	return omitFrom(o, o.set, set, err)
}

func (o *omitting) GetVM(ctx context.Context, id cloud.ID) (cloud.VM, error) {
	vm, err := o.Cloud.GetVM(ctx, id)
	return omitFrom(o, o.vm, vm, err)
}

func (o *omitting) GetInstance(ctx context.Context, id cloud.ID) (cloud.VM, error) {
	vm, err := o.Cloud.GetInstance(ctx, id)
	return omitFrom(o, o.vm, vm, err)
}

func (o *omitting) GetPart(ctx context.Context, id cloud.ID) (cloud.Part, error) {
	part, err := o.Cloud.GetPart(ctx, id)
	return omitFrom(o, o.part, part, err)
}

func (o *omitting) GetAgentPool(ctx context.Context, id cloud.ID) (cloud.AgentPool, error) {
	agents, err := o.Cloud.GetAgentPool(ctx, id)
	return omitFrom(o, o.agents, agents, err)
}

// mayOmit prepares a scene for [scene.omit].
func (s scene) mayOmit() {
	s.Backend = &omitting{Cloud: s.Sim}
	s.Restart()
}

func (s scene) omit(field omission, d time.Duration) {
	o := s.Backend.(*omitting)
	o.omission, o.until = field, s.Sim.Now().Add(d)
}

var omissions = map[string]omission{
	"tags": {
		set: func(s *cloud.ScaleSet) { s.Tags = nil }, vm: func(vm *cloud.VM) { vm.Tags = nil },
		part: func(p *cloud.Part) { p.Tags = nil }, agents: func(p *cloud.AgentPool) { p.Template.Tags = nil },
	},
	"provisioning state": {
		set: func(s *cloud.ScaleSet) { s.Provisioning = "" }, vm: func(vm *cloud.VM) { vm.Provisioning = "" },
		part: func(p *cloud.Part) { p.Provisioning = "" }, agents: func(p *cloud.AgentPool) { p.Provisioning = "" },
	},
	"birth":         {set: func(s *cloud.ScaleSet) { s.Created = time.Time{} }, vm: func(vm *cloud.VM) { vm.Created = time.Time{} }},
	"fault domains": {set: func(s *cloud.ScaleSet) { s.FaultDomains = 0 }},
	"power state":   {vm: func(vm *cloud.VM) { vm.Power, vm.AgentReady = "", false }},
}

// blindToFaultDomains is a backend on which no read of a set shows its fault domain count.
type blindToFaultDomains struct{ *omitting }

func (b blindToFaultDomains) ListScaleSets(ctx context.Context, group string) ([]cloud.ScaleSet, error) {
	sets, err := b.Cloud.ListScaleSets(ctx, group)
	for i := range sets {
		sets[i].FaultDomains = 0
	}
	return sets, err
}

func TestSetWhoseReadsLackItsFaultDomainsIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int32{0, 3} {
		t.Run(fmt.Sprint(replicas, " machines"), func(t *testing.T) {
			sceneKinds{pool.KindUniform, pool.KindFlexible}.absent(t, replicas, func(s scene) {
				s.Spec.Zones, s.Spec.FaultDomains, s.Spec.Rollout.AllowSuccessor = nil, 2, true
				s.settle()
				s.Backend = blindToFaultDomains{&omitting{s.Sim, omissions["fault domains"], s.Sim.Now().Add(time.Hour)}}
				s.Restart()
				before := s.Sim.Counts()
				s.For(30 * time.Minute)
				s.equal("writes", s.Sim.WritesSince(before), 0)
				s.equal("done", s.Last.Done, true)
			})
		})
	}
}

func TestPassThatFindsAMachineGoneSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 1, func(s scene) {
		s.Spec.Template.Spot = &cloud.Spot{}
		s.withoutDrain(nil)
		evicted := s.VMs()[0]
		s.retag()
		s.Sim.Inject(fake.FailRequests(requestsTo(string(evicted.ID)), http.StatusInternalServerError, "InternalServerError"))
		s.Until("refused", func() bool { return s.Err != nil })
		s.Sim.ClearFaults()

		// The list still shows it, so the read before its tags are written is the first to miss it.
		s.lagLists(30 * time.Second)
		s.Sim.Inject(fake.EvictVM(evicted.UID))
		runsOn.takesOver(s).reconcileFor(10 * time.Minute)
		s.serves(1, 2)
	})
}

func TestPoolIsNotDoneBeforeItHasClaimedADiskThatReadsMiss(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 1, fake.Switches{DisksUntagged: true}, func(s scene) {
		s.Sim.Inject(fake.MissingReads(readsOf(cloud.TypeDisk), replicating))
		s.Converge()
		s.Sim.ClearFaults()
		disk, err := s.Sim.GetPart(t.Context(), s.resources(cloud.TypeDisk)[0])
		s.ok(err)
		s.equal("the disk is the pool's", s.Ref().Owns(disk.Tags), true)
	})
}

func TestDeleteOfAnOldPoolTakesAListedPartThatReadsDeny(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(fake.Requests, time.Duration) fake.Fault{"404": fake.MissingReads, "omission": fake.PartialReads} {
		t.Run(name, func(t *testing.T) {
			onSingleVMs.switched(t, 3, fake.Switches{CascadeSkipped: true}, func(s scene) {
				s.settle()
				s.Sim.Advance(30 * time.Hour)
				s.Repeat(s.DeletePass, "deleting", func() bool { return s.count(func(vm fake.VM) bool { return !vm.Deleting }) == 0 })
				s.Sim.Inject(fault(readsOf(cloud.TypeNIC, cloud.TypeDisk), replicating))
				runsOn.takesOver(s).deleteAll()
			})
		})
	}
}

func TestMachineThatOnlyAListShowsDeletingDisplacesNoOther(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		named := s.VMs()[0]
		s.Spec.Remove = []string{named.UID}
		s.Until("deleting", func() bool { return s.latest(named).Deleting })
		deleted := s.Sim.Now()
		s.Converge()
		s.For(5 * time.Minute)

		vms := s.VMs()
		s.Crash()
		for range 60 {
			s.Sim.ClearFaults()
			s.lagLists(s.Sim.Now().Sub(deleted) - time.Second)
			s.Pass()
			s.Sim.Advance(5 * time.Second)
		}
		s.untouched(vms...)
	})
}

func TestCapacityOfZeroIsNotWrittenOverInstancesThatNoListShows(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 6, func(s scene) {
		s.Nodes, s.NoDrain = pool.NoDrain(nil), true
		s.mayOmit()
		s.lagLists(time.Hour)
		s.Spec.Template.CustomData, s.Spec.Template.BootstrapRevision = "first token", "1"
		s.Until("made", func() bool { return s.Made() == 6 })
		s.Sim.Advance(5 * time.Minute)
		vms := s.VMs()
		s.Crash()
		s.Pass()
		s.omit(omission{set: func(set *cloud.ScaleSet) { set.Capacity = new(0) }}, 20*time.Second)
		s.Spec.Template.CustomData = "second token"
		s.For(2 * time.Hour)
		s.untouched(vms...)
	})
}

func TestMachineThatIsBeingDeletedIsNotGivenBackOnAReplyWithoutItsState(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.mayOmit()
		s.Spec.Rollout.MaxSurge = "100%"
		s.Spec.Template.Image = newImage
		s.Until("the last old one is deleting", func() bool {
			return s.count(vmIsNewAndReady) == 3 && s.count(func(vm fake.VM) bool { return !vmIsNew(vm) && !vm.Deleting }) == 0
		})
		s.lagLists(30 * time.Second)
		s.omit(omission{vm: omissions["provisioning state"].vm}, time.Minute)
		s.Spec.Template.Image = oldImage
		s.Restart()
		s.Converge()
		s.Has(perImage{oldImage: 3})
	})
}

func TestAWrongCapacityIsNotBorneOutByAReadFromBeforeOurScaleUp(t *testing.T) {
	t.Parallel()
	onUniform.absent(t, 2, func(s scene) {
		s.lagLists(20 * time.Minute)
		s.Until("made", func() bool { return s.Made() == 2 })
		vms := s.VMs()
		s.Sim.Advance(time.Minute)
		s.Sim.Inject(fake.WrongCapacity(0))
		s.retag()
		s.rotateToken()
		s.Pass()
		s.untouched(vms...)
	})
}
