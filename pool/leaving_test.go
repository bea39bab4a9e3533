package pool_test

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

// deleteIsNeverDone calls Delete for a quarter of an hour, in which it must write nothing.
func (s scene) deleteIsNeverDone() {
	s.T.Helper()
	before, end := s.Sim.Counts(), s.Sim.Now().Add(15*time.Minute)
	s.Repeat(s.DeletePass, "out of time", func() bool { return s.Last.Done || s.Sim.Now().After(end) })
	if s.Last.Done {
		s.T.Fatalf("done, though the pool runs on: %s", s.Describe())
	}
	s.equal("writes", s.Sim.WritesSince(before), 0)
}

func TestDeleteWithTheWrongKindNamesWhatItFound(t *testing.T) {
	t.Parallel()
	for _, given := range []pool.Kind{"", pool.KindFlexible, pool.KindMachines, pool.KindAKS} {
		for _, lag := range []time.Duration{0, time.Hour} {
			t.Run(fmt.Sprintf("kind=%s/lag=%v", given, lag), func(t *testing.T) {
				others := slices.DeleteFunc(slices.Clone(onEveryKind), func(kind pool.Kind) bool { return kind == cmp.Or(given, pool.KindUniform) })
				if given == pool.KindAKS && lag > 0 {
					// Nothing in an agent pool's spec gives the name of a Uniform set that no list shows.
					others = onSingleVMs
				}
				others.running(t, 3, func(s scene) {
					vms := s.VMs()
					if s.Spec = pooltest.Spec(given, 3); given == pool.KindAKS {
						s.Sim.AddCluster(s.Spec.ResourceGroup, s.Spec.AKS.Cluster, s.Spec.Location, "1.33.5")
					}
					if lag > 0 {
						s.lagLists(lag)
					}
					s.Crash()
					end := s.Sim.Now().Add(2 * time.Hour)
					s.Repeat(s.DeletePass, "ended", func() bool { return s.Last.Done || s.Err != nil || s.Sim.Now().After(end) })
					if s.Last.Done {
						s.equal("resources left once Delete is done", len(s.Sim.Leaks(s.Ref())), 0)
						return
					}
					s.says(fmt.Sprint(s.Err), "kind", s.Spec.Name+"-")
					s.untouched(vms...)
				})
			})
		}
	}
}

func TestDeleteGoesOnOnceTheKindIsCorrected(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		kind := s.Spec.Kind
		s.Crash()
		s.Spec.Kind = ""
		s.deleteIsNeverDone()
		s.Spec.Kind = kind
		runsOn.takesOver(s).deleteAll()
	})
}

func TestDeleteWithTheStatusOfAnotherSubscriptionIsAnError(t *testing.T) {
	t.Parallel()
	onEveryAndAKS.running(t, 3, func(s scene) {
		const other = "11111111-1111-1111-1111-111111111111"
		elsewhere := scene{pooltest.New(s.T, s.Spec, &fake.Options{Subscription: other})}
		elsewhere.Status = s.Status
		elsewhere.deleteIsNeverDone()
		s.says(fmt.Sprint(elsewhere.Err), s.Sim.Subscription())
	})
}

// eachInheritance runs a test on an estate of each kind.
func eachInheritance(t *testing.T, test func(t *testing.T, r inherited)) {
	t.Run("AKS", func(t *testing.T) { test(t, inheritedAgentPool(t)) })
	for _, name := range []string{"kOps", "CAPZ Flexible", "Gardener machines"} {
		e := estateNamed(name)
		t.Run(string(e.kind), func(t *testing.T) { test(t, e.load(t, nil)) })
	}
}

func TestDeleteOfAPoolThatIsNotAdoptedYetSaysThatItStillExists(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(r inherited){
		"before any pass": func(inherited) {},
		"after a write that failed": func(r inherited) {
			r.Sim.Inject(fake.FailRequests(fake.Writes(), http.StatusServiceUnavailable, "Down"))
			r.Until("failed", func() bool { return r.Err != nil })
			r.Sim.ClearFaults()
		},
		"while reads answer 404": func(r inherited) { r.Sim.Inject(fake.MissingReads(fake.Reads(), replicating)) },
		"while lists lag":        func(r inherited) { scene{r.Rig}.lagLists(2 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			eachInheritance(t, func(t *testing.T, r inherited) {
				s := scene{r.Rig}
				s.Spec.Existing.Adopt = true
				begin(r)
				s.deleteIsNeverDone()
				s.reports(pool.Stalled, pool.True, pool.ReasonNotOurs, s.Spec.Existing.IDs[0].Name())
				s.Sim.ClearFaults()
				r.adopt()
				s.Delete()
			})
		})
	}
}

func TestDeleteOfAHalfAdoptedPoolSaysWhyTheRestStays(t *testing.T) {
	t.Parallel()
	for _, writes := range []int{1, 11} {
		t.Run(fmt.Sprint(writes, " writes"), func(t *testing.T) {
			for _, name := range []string{"CAPZ Flexible", "Gardener machines"} {
				t.Run(name, func(t *testing.T) {
					s, later := scene{estateNamed(name).load(t, nil).Rig}, fake.Writes()
					s.Spec.Existing.Adopt, later.Skip = true, writes
					s.Sim.Inject(fake.FailRequests(later, http.StatusServiceUnavailable, "Down"))
					s.Until("interrupted", func() bool { return s.Err != nil || s.Last.Done })
					s.Sim.ClearFaults()
					s.Repeat(s.DeletePass, "ended", func() bool { return s.Last.Done || s.Status.Is(pool.Stalled) })
					s.reports(pool.Stalled, pool.True, pool.ReasonNotOurs)
				})
			}
		})
	}
}

func TestDeleteAfterARefusedAdoptionSaysWhatItLeft(t *testing.T) {
	t.Parallel()
	eachInheritance(t, func(t *testing.T, r inherited) {
		s := scene{r.Rig}
		s.Spec.Existing.Adopt, s.Spec.Template.Size = true, "Standard_D8s_v5"
		s.Stall(pool.ReasonNotOurs)
		runsOn.takesOver(s).finish(s.DeletePass)
		s.says(fmt.Sprint(s.Last.Waits), s.Spec.Existing.IDs[0].Name())
		r.untouched()
	})
}

func TestDeleteWithoutItsKindIsNotDoneOverParts(t *testing.T) {
	t.Parallel()
	onMachines.switched(t, 2, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.settle()
		s.Repeat(s.DeletePass, "without VMs", func() bool { return s.count(func(vm fake.VM) bool { return !vm.Deleting }) == 0 })
		s.Sim.Advance(time.Hour)
		s.Crash()
		s.Spec.Kind = ""
		s.deleteFor(time.Hour)
		s.isNotDoneOverLeftovers()
	})
}
