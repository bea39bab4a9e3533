package pool_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

// errand is something that a pool of three at rest is asked to do. It calls strike at the moment
// when the reads go wrong, and checks the end by the world's truth.
type errand func(s scene, strike func() hosted)

var errands = map[string]errand{
	"a new tag": func(s scene, strike func() hosted) {
		vms := s.VMs()
		s.retag()
		strike().reconcileFor(6 * time.Minute)
		s.untouched(vms...)
		s.serves(3, 3)
	},
	"growth": func(s scene, strike func() hosted) {
		s.scale(5)
		strike().reconcileFor(6 * time.Minute)
		s.serves(5, 5)
	},
	"machines being made": func(s scene, strike func() hosted) {
		s.scale(5)
		s.Until("made", func() bool { return s.Made() == 5 })
		strike().reconcileFor(6 * time.Minute)
		s.serves(5, 5)
	},
	"a removal": func(s scene, strike func() hosted) {
		vms := s.VMs()
		s.Spec.Remove = []string{vms[0].UID}
		s.Until("going", func() bool { return s.latest(vms[0]).Draining || s.latest(vms[0]).Deleting })
		strike().reconcileFor(6 * time.Minute)
		s.gone(vms[0])
		s.untouched(vms[1:]...)
		s.serves(3, 4)
	},
	"a rollout": func(s scene, strike func() hosted) {
		old := s.VMs()
		s.upgrade()
		s.Until("replacing", func() bool { return s.Made() == 4 })
		strike().reconcileFor(6 * time.Minute)
		s.gone(old...)
		s.equal("running VMs", s.count(func(vm fake.VM) bool { return vm.Running }), 3)
		s.within("VMs made", s.Made(), 6, 7)
	},
	"Delete": func(s scene, strike func() hosted) { strike().deleteAll() },
	"Delete under way": func(s scene, strike func() hosted) {
		s.DeletePass()
		strike().deleteAll()
	},
	"Delete of an old pool": func(s scene, strike func() hosted) {
		s.Sim.Advance(48 * time.Hour)
		s.settle()
		strike().deleteAll()
	},
	"Delete of an old pool that has just grown": func(s scene, strike func() hosted) {
		s.Sim.Advance(48 * time.Hour)
		s.scale(6)
		s.Converge()
		strike().deleteAll()
	},
	"Delete in a rollout": func(s scene, strike func() hosted) {
		s.upgrade()
		s.Until("replacing", func() bool { return s.Made() == 5 })
		strike().deleteAll()
	},
	"a smaller count": func(s scene, strike func() hosted) {
		s.scale(2)
		strike().reconcileFor(6 * time.Minute)
		s.serves(2, 3)
	},
	"a rollout for a scaler": func(s scene, strike func() hosted) {
		s.handToScaler()
		old := s.VMs()
		s.upgrade()
		s.Until("replacing", func() bool { return s.Made() == 4 })
		strike().reconcileFor(6 * time.Minute)
		s.gone(old...)
		s.equal("VMs", len(s.VMs()), 3)
	},
	"a lost machine": func(s scene, strike func() hosted) {
		vms := s.VMs()
		s.ok(s.Sim.Outsider().DeleteVM(vms[2].UID))
		strike().reconcileFor(30 * time.Minute)
		s.untouched(vms[:2]...)
		s.serves(3, 4)
	},
	"Release": func(s scene, strike func() hosted) {
		vms := s.VMs()
		strike().finish(s.ReleasePass)
		s.Sim.ClearFaults()
		s.untouched(vms...)
		s.equal("Nodes", len(s.Sim.Nodes().All()), len(s.Sim.VMs()))
		s.equal("resources that keep the pool's tags", s.stillTagged(), []string(nil))
	},
}

// stillTagged names the sets, agent pools and single VMs that have the pool's tags.
func (s scene) stillTagged() (names []string) {
	for _, id := range s.Sim.Resources() {
		var tags cloud.Tags
		switch {
		case s.Spec.AKS != nil && id.Equal(aksID(s.Rig)):
			tags = aksPool(s.Rig).Template.Tags
		case s.Spec.AKS == nil && id.Is(cloud.TypeScaleSet):
			set, err := s.Sim.GetScaleSet(s.T.Context(), id)
			s.ok(err)
			tags = set.Tags
		case id.Is(cloud.TypeVM):
			vm, err := s.Sim.GetVM(s.T.Context(), id)
			s.ok(err)
			tags = vm.Tags
		}
		if s.Ref().Owns(tags) {
			names = append(names, id.Name())
		}
	}
	return names
}

func everyReadMisses(s scene) { s.Sim.Inject(fake.MissingReads(fake.Reads(), replicating)) }

// listsMissThePool makes them lag by more than the age of a pool that has just been made.
func listsMissThePool(s scene) { s.lagLists(20 * time.Minute) }

// misreading is a way in which Azure's reads go wrong, with the errands to run into it.
type misreading struct {
	strike  func(s scene)
	errands []string
}

func (m misreading) run(t *testing.T, c controller, nodes string) {
	t.Helper()
	for _, name := range m.errands {
		t.Run(fmt.Sprint(name, "/", c, "/", nodes), func(t *testing.T) {
			onEveryAndAKS.absent(t, 3, func(s scene) {
				if s.mayOmit(); nodes == noNodes {
					s.withoutDrain(nil)
				}
				s.settle()
				errands[name](s, func() hosted { m.strike(s); return c.takesOver(s) })
			})
		})
	}
}

const withNodes, noNodes = "with Nodes", "NoDrain"

func TestMinutesOfFalse404sCostOnlyTime(t *testing.T) {
	t.Parallel()
	misreading{everyReadMisses, slices.Sorted(maps.Keys(errands))}.run(t, runsOn, withNodes)
	misreading{everyReadMisses, []string{"a new tag", "a lost machine", "a rollout", "Delete", "Release"}}.run(t, losesStatus, noNodes)
	misreading{everyReadMisses, []string{"Delete under way"}}.run(t, runsOn, noNodes)
}

func TestMinutesOfFalse404sOfMachinesAloneCostOnlyTime(t *testing.T) {
	t.Parallel()
	misreading{
		func(s scene) { s.Sim.Inject(fake.MissingReads(readsOf(cloud.TypeVM, cloud.TypeInstance), replicating)) },
		[]string{"a removal", "a smaller count", "Delete", "Release"},
	}.run(t, restarts, withNodes)
}

func TestListsThatMissThePoolCostOnlyTime(t *testing.T) {
	t.Parallel()
	misreading{listsMissThePool, []string{"a smaller count", "Delete in a rollout", "Release"}}.run(t, losesStatus, withNodes)
	misreading{listsMissThePool, []string{"a rollout for a scaler", "Delete of an old pool that has just grown"}}.run(t, losesStatus, noNodes)
}

func TestFalse404sWhileListsLagCostOnlyTime(t *testing.T) {
	t.Parallel()
	both := func(s scene) { listsMissThePool(s); everyReadMisses(s) }
	misreading{both, []string{"growth", "Delete", "Release"}}.run(t, restarts, noNodes)
	misreading{both, []string{"a removal", "Delete", "Delete of an old pool"}}.run(t, losesStatus, withNodes)
}

func TestMinutesOfOmittedFieldsCostOnlyTime(t *testing.T) {
	t.Parallel()
	for field, names := range map[string][]string{
		"tags":               {"growth", "a rollout", "Delete under way", "Release"},
		"birth":              {"a new tag"},
		"provisioning state": {"a new tag"},
		"power state":        {"Release"},
	} {
		t.Run(field, func(t *testing.T) {
			m := misreading{func(s scene) { s.omit(omissions[field], replicating) }, names}
			m.run(t, runsOn, noNodes)
			m.run(t, losesStatus, withNodes)
		})
	}
}

func TestDeleteIsNotDoneWhileItsLastDeleteRunsUnseen(t *testing.T) {
	t.Parallel()
	for name, strike := range map[string]func(s scene){
		"404":     everyReadMisses,
		"no tags": func(s scene) { s.omit(omissions["tags"], replicating) },
	} {
		t.Run(name, func(t *testing.T) {
			sceneKinds{pool.KindUniform, pool.KindFlexible, pool.KindAKS}.absent(t, 3, func(s scene) {
				s.mayOmit()
				s.settle()
				last := s.Status.Resource.Name()
				s.Repeat(s.DeletePass, "deleting "+last, func() bool {
					return slices.ContainsFunc(s.Last.Actions, func(a pool.Action) bool { return a.Verb == pool.VerbDelete && a.Target == last })
				})
				strike(s)
				runsOn.takesOver(s).deleteAll()
			})
		})
	}
}

func TestManagerForEachPassFinishesItsErrand(t *testing.T) {
	t.Parallel()
	misreading{func(scene) {}, []string{"a lost machine", "Delete"}}.run(t, keepsNothing, withNodes)
}

func TestManagerForEachPassIsNotThrottledForGood(t *testing.T) {
	t.Parallel()
	sceneKinds{pool.KindUniform, pool.KindAKS}.running(t, 3, func(s scene) {
		old, deadline := s.VMs(), s.Sim.Now().Add(time.Hour)
		s.upgrade()
		s.Repeat(func() pool.Result { s.Restart(); return s.Pass() }, "done", func() bool { return s.Last.Done || s.Sim.Now().After(deadline) })
		s.reports(pool.Throttled, pool.False, pool.ReasonAsExpected)
		s.gone(old...)
	})
}
