package pool_test

import (
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

func managedIdentity(name string) cloud.Identity {
	const group = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/prod"
	return cloud.Identity{UserAssignedIDs: []cloud.ID{cloud.ID(group + "/providers/Microsoft.ManagedIdentity/userAssignedIdentities/" + name)}}
}

// withIdentity starts from a Uniform pool at rest, whose set may be read after every pass.
func withIdentity(t *testing.T, replicas int32, identity cloud.Identity, play func(s scene)) {
	t.Helper()
	s := scene{pooltest.New(t, pooltest.Spec(pool.KindUniform, replicas), &fake.Options{NoRateLimits: true})}
	s.Spec.Template.Identity = identity
	s.settle()
	play(s)
}

func (s scene) setHas(want cloud.Identity) bool {
	have := s.set().Template.Identity
	return (have.SystemAssigned || !want.SystemAssigned) && !slices.ContainsFunc(want.UserAssignedIDs, func(id cloud.ID) bool {
		return !slices.ContainsFunc(have.UserAssignedIDs, id.Equal)
	})
}

// keepsIdentityFor converges, and fails the test if the set loses an identity before the last of some VMs begins to go.
func (h hosted) keepsIdentityFor(identity cloud.Identity, users []fake.VM) {
	h.T.Helper()
	h.repeat(h.Pass, "done", func() bool {
		if i := slices.IndexFunc(users, func(vm fake.VM) bool { return !h.latest(vm).Deleting && !h.latest(vm).Gone }); i >= 0 && !h.setHas(identity) {
			h.T.Fatalf("%s runs on without its identity: %s", users[i].Name, h.Describe())
		}
		return h.Last.Done
	})
}

func TestIdentityStaysUntilItsLastNodeHasGone(t *testing.T) {
	t.Parallel()
	a, b, system := managedIdentity("a"), managedIdentity("b"), cloud.Identity{SystemAssigned: true}
	for name, c := range map[string]struct {
		from, to  cloud.Identity
		host      controller
		meanwhile func(s scene)
	}{
		"swapped":                               {a, b, runsOn, nil},
		"swapped, with a Manager for each pass": {a, b, keepsNothing, nil},
		"dropped":                               {a, cloud.Identity{}, restarts, nil},
		"system-assigned, swapped":              {system, b, losesStatus, nil},
		"with a new tag":                        {a, b, losesStatus, scene.retag},
		"with a third identity":                 {a, b, runsOn, func(s scene) { s.Spec.Template.Identity = managedIdentity("c") }},
		"with lists that lag":                   {a, b, losesStatus, func(s scene) { s.lagLists(20 * time.Minute) }},
	} {
		t.Run(name, func(t *testing.T) {
			withIdentity(t, 3, c.from, func(s scene) {
				old := s.VMs()
				s.Spec.Template.Identity = c.to
				s.Until("replacing", func() bool { return s.Made() > 3 })
				if c.meanwhile != nil {
					c.meanwhile(s)
				}
				c.host.takesOver(s).keepsIdentityFor(c.from, old)
				s.gone(old...)
				s.equal("the set has the old identity", s.setHas(c.from), false)
				s.equal("the set has the new identity", s.setHas(s.Spec.Template.Identity), true)
			})
		})
	}
}

func TestProtectedNodeKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	a := managedIdentity("a")
	withIdentity(t, 3, a, func(s scene) {
		kept := s.VMs()[:1]
		s.Spec.Protect, s.Spec.Template.Identity = []string{kept[0].UID}, managedIdentity("b")
		runsOn.takesOver(s).keepsIdentityFor(a, kept)
		s.For(time.Minute)
		s.StaysQuiet(time.Hour)

		s.Spec.Protect = nil
		losesStatus.takesOver(s).keepsIdentityFor(a, kept)
		s.equal("the set has the old identity", s.setHas(a), false)
	})
}

func TestRollbackKeepsBothIdentitiesWhileTheyAreInUse(t *testing.T) {
	t.Parallel()
	a, b := managedIdentity("a"), managedIdentity("b")
	withIdentity(t, 6, a, func(s scene) {
		s.keepPrevious()
		s.Spec.Template.Identity, s.Spec.Rollout.Canary = b, 1
		s.rollUntil(2, vmIsNewAndReady)
		s.Sim.Inject(fake.BadImage(newImage))
		s.Until("rolled back", func() bool {
			if serving := s.count(func(vm fake.VM) bool { return vmIsNewAndReady(vm) && !vm.Deleting }); !s.setHas(a) || serving > 0 && !s.setHas(b) {
				s.T.Fatalf("the set has only %v: %s", s.set().Template.Identity, s.Describe())
			}
			return s.Status.Condition(pool.Stalled).Reason == pool.ReasonRolledBack
		})
		s.For(10 * time.Minute)
		s.equal("the set has the halted revision's identity", s.setHas(b), false)
	})
}
