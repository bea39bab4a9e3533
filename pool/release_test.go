package pool_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

// release fails the test if releasing deletes or makes anything, or leaves a mark of ours.
func (r inherited) release(crashes bool) {
	r.T.Helper()
	staying := slices.DeleteFunc(r.Sim.VMs(), func(vm fake.VM) bool { return vm.Deleting })
	r.Repeat(r.ReleasePass, "released", func() bool {
		if slices.ContainsFunc(r.Last.Actions, func(a pool.Action) bool { return a.Verb != pool.VerbUpdate && a.Verb != pool.VerbRelease }) {
			r.T.Fatal(r.Describe())
		}
		if crashes && len(r.Last.Actions) > 0 {
			r.Crash()
		}
		return r.Last.Done
	})
	r.Sim.Advance(10 * time.Minute)
	alike(r.Rig, "VMs", len(staying), len(r.Sim.VMs()))
	for id, tags := range r.tags() {
		alike(r.Rig, "tags of "+id.Name(), othersTags(tags), tags)
	}
	for _, node := range r.Sim.Nodes().All() {
		if !node.DrainStarted.IsZero() || node.Marks != (cloud.Marks{}) {
			r.T.Errorf("a mark is left: %+v", node)
		}
	}
}

func TestReleaseUndoesAnAdoption(t *testing.T) {
	t.Parallel()
	eachEstate(t, func(t *testing.T, r inherited) {
		before := r.tags()
		r.adopt()
		r.release(false)
		alike(r.Rig, "tags", before, r.tags())

		r.Spec.Owner = "another"
		r.Crash()
		r.adopt()
		r.Delete()
		alike(r.Rig, "resources left", nil, r.Sim.Resources())
	})
}

func TestReleaseGivesTheAutoscalerItsSetBack(t *testing.T) {
	t.Parallel()
	r := estateNamed("Giant Swarm").load(t, nil)
	before := r.tags()
	r.adopt()
	r.Spec.Template.Image = pooltest.ImageB
	r.Until("draining", func() bool { return r.Status.Counts.Draining > 0 })
	alike(r.Rig, "discovery tag in mid-rollout", "false", r.tags()[r.Spec.Existing.IDs[0]]["cluster-autoscaler-enabled"])
	r.release(false)
	alike(r.Rig, "tags", before, r.tags())
}

func TestAPoolReleasedInMidRolloutCanBeAdoptedAgain(t *testing.T) {
	t.Parallel()
	moments := map[string]func(*pool.Counts) bool{
		"creating": func(c *pool.Counts) bool { return c.Total > 4 },
		"draining": func(c *pool.Counts) bool { return c.Draining > 0 },
		"deleting": func(c *pool.Counts) bool { return c.Deleting > 0 },
	}
	for _, kind := range pooltest.RolledKinds {
		for name, reached := range moments {
			for _, hostile := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/%s/faults=%t", kind, name, hostile), func(t *testing.T) {
					spec := pooltest.Spec(kind, 4)
					spec.Zones, spec.Template.PublicIP, spec.Rollout.MaxSurge = nil, true, "2"
					rig := pooltest.New(t, spec, &fake.Options{Switches: fake.Switches{CascadeLags: hostile}})
					r := inherited{Rig: rig, server: armsim.New(rig.Sim, nil)}
					r.Converge()
					r.Spec.Template.Image = pooltest.ImageB
					r.Until(name, func() bool { return reached(r.Status.Counts) })
					set := r.Status.Resource
					if hostile {
						r.Sim.Inject(fake.StaleList(0.7))
						r.Crash()
					}
					r.release(hostile)

					r.original = uidsOf(rig)
					r.Spec.Existing = &pool.Existing{IDs: []cloud.ID{set}}
					if kind == pool.KindMachines {
						r.Spec.Existing.IDs = nil
						for _, vm := range r.Sim.VMs() {
							r.Spec.Existing.IDs = append(r.Spec.Existing.IDs, vm.ID)
						}
					}
					if r.Spec.Replicas = new(int32(len(r.original))); hostile {
						r.Spec.Owner = "another"
					}
					r.Crash()
					r.adopt()
					r.Delete()
					alike(rig, "resources left", nil, r.Sim.Resources())
				})
			}
		}
	}
}

func TestReleasingAnAgentPoolEndsItsDrains(t *testing.T) {
	t.Parallel()
	rig := aksRig(t, 3, fake.Switches{})
	r := inherited{Rig: rig, server: overARM(rig)}
	r.Converge()
	r.Sim.Inject(fake.StuckDrain(1))
	r.Spec.Remove = uidsOf(rig)[:1]
	r.Until("draining", func() bool { return r.Status.Counts.Draining > 0 })
	r.release(true)
}

func TestALargePoolChangesHandsWithinAzuresLimits(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Spec(pool.KindFlexible, 150), nil)
	rig.Converge()
	rig.Options.Parallel = 16
	r := inherited{rig, overARM(rig), uidsOf(rig)}
	r.Spec.Existing = &pool.Existing{IDs: []cloud.ID{r.Status.Resource}, Adopt: true}
	r.Repeat(r.ReleasePass, "released", func() bool { return r.Last.Done })
	alike(rig, "resources of the first owner", nil, r.Sim.Leaks(r.Ref()))

	r.Spec.Owner = "another"
	r.Crash()
	start := r.Sim.Now()
	r.Until("done", func() bool {
		if r.Sim.Now().Sub(start) > 10*time.Minute {
			t.Fatal(r.Describe())
		}
		return r.Last.Done
	})
	r.untouched()
	alike(rig, "resources of the second owner", r.Sim.Resources(), r.Sim.Leaks(r.Ref()))
}
