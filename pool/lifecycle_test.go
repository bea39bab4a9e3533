package pool_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

func TestCreateRollScaleAndDelete(t *testing.T) {
	t.Parallel()
	for _, kind := range pooltest.RolledKinds {
		for _, zonal := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/zonal=%t", kind, zonal), func(t *testing.T) {
				t.Parallel()
				spec := pooltest.Spec(kind, 50)
				if !zonal {
					spec.Zones, spec.Replicas = nil, new(int32(10))
				}
				size := int(*spec.Replicas)
				r := pooltest.New(t, spec, nil)
				r.Converge()
				r.Has(map[cloud.Image]int{pooltest.ImageA: size})
				r.StaysQuiet(2 * time.Hour)

				r.Spec.Template.Image = pooltest.ImageB
				before := r.Sim.Counts()
				took := r.Converge()
				t.Logf("rolled in %v with %d requests and %d VMs", took, r.Sim.Counts().Requests-before.Requests, r.Made()-size)
				r.Has(map[cloud.Image]int{pooltest.ImageB: size})
				zonesAreBalanced(r)
				r.StaysQuiet(2 * time.Hour)

				for _, replicas := range []int32{int32(size) + 11, 7, 0, 2} {
					r.Spec.Replicas = &replicas
					r.Converge()
					if got := len(r.VMs()); got != int(replicas) {
						t.Errorf("scaled to %d, and %d VMs exist", replicas, got)
					}
					zonesAreBalanced(r)
					r.StaysQuiet(10 * time.Minute)
				}
				r.Delete()
			})
		}
	}
}

func zonesAreBalanced(r *pooltest.Rig) {
	r.T.Helper()
	perZone := pooltest.CountBy(r.VMs(), func(vm fake.VM) string { return vm.Zone })
	for _, zone := range r.Spec.Zones {
		perZone[zone] += 0
	}
	if counts := slices.Sorted(maps.Values(perZone)); len(counts) > 0 && counts[len(counts)-1]-counts[0] > 1 {
		r.T.Errorf("VMs by zone: %v", perZone)
	}
}

func TestAgentPoolLifecycle(t *testing.T) {
	t.Parallel()
	r := pooltest.New(t, pooltest.Spec(pool.KindAKS, 10), nil)
	r.Converge()
	r.StaysQuiet(2 * time.Hour)
	for _, replicas := range []int32{14, 6} {
		r.Spec.Replicas = &replicas
		r.Converge()
		if got := len(r.Last.ProviderIDs()); got != int(replicas) {
			t.Errorf("scaled to %d, and has %d provider IDs", replicas, got)
		}
	}

	r.Spec.AKS.KubernetesVersion = "1.33"
	r.Converge()
	if got := r.Status.KubernetesVersion; got != "1.33.5" {
		t.Errorf("runs %s", got)
	}
	r.StaysQuiet(2 * time.Hour)
	r.Delete()
}
