package pool_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

func TestStoredStatusIsReadBackWhole(t *testing.T) {
	for name, reach := range goldenStates {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile("testdata/status-" + name + ".json")
			if err != nil {
				t.Fatal(err)
			}
			var stored pool.Status
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(&stored); err != nil {
				t.Fatal(err)
			}
			checkGolden(t, "status-"+name+".json", stored)

			r := pooltest.New(t, pooltest.Spec(pool.KindUniform, 3), nil)
			r.Converge()
			reach(r)
			r.Restart()
			r.Status = stored
			made := r.Made()
			if r.Pass(); r.Err != nil || r.Status.Condition(pool.Degraded).Reason == pool.ReasonStatusLost || r.Made() != made {
				t.Error(r.Describe())
			}
			if got, want := r.Status.Condition(pool.Ready).LastTransitionTime, stored.Condition(pool.Ready).LastTransitionTime; got != want {
				t.Errorf("Ready since %s, and the stored status says %s", got, want)
			}
			if name == "halted" && r.Status.Condition(pool.Stalled).Reason != pool.ReasonHalted {
				t.Errorf("the halt is forgotten: %s", r.Describe())
			}
		})
	}
}

func TestNewerOrDamagedStatusIsLostAndSaysSo(t *testing.T) {
	pooltest.Each(t, fourKinds, 2, func(t *testing.T, r *pooltest.Rig) {
		r.Converge()
		for _, tc := range []struct {
			says   string
			damage func(*pool.Status)
		}{
			{"version 2", func(s *pool.Status) { s.Version++ }},
			{"damaged", func(s *pool.Status) { s.Memo = s.Memo[:len(s.Memo)/2] }},
			{"damaged", func(s *pool.Status) { s.Memo = "null" }},
			{"damaged", func(s *pool.Status) { s.Memo = `{"home": 7}` }},
			{"damaged", func(s *pool.Status) { s.Memo += strings.Repeat(" ", 3<<20) }},
		} {
			before := r.Sim.Counts()
			tc.damage(&r.Status)
			r.Pass()
			if c := r.Status.Condition(pool.Degraded); c.Status != pool.True || c.Reason != pool.ReasonStatusLost || !strings.Contains(c.Message, tc.says) {
				t.Errorf("%s: Degraded is %+v", tc.says, c)
			}
			if r.Converge(); r.Err != nil || r.Status.Is(pool.Degraded) || r.Status.Version != 1 || r.Sim.WritesSince(before) > 0 {
				t.Errorf("%s: no quiet recovery: %s", tc.says, r.Describe())
			}
		}
	})
}

func TestStatusOfAnotherPoolIsRefused(t *testing.T) {
	r := pooltest.New(t, pooltest.Spec(pool.KindUniform, 2), nil)
	r.Converge()
	before := r.Sim.Counts()
	r.Spec.Name = "renamed"
	for range 2 {
		if r.Pass(); !errors.Is(r.Err, cloud.Invalid) || r.Sim.Counts() != before {
			t.Error(r.Describe())
		}
	}
	r.Spec.Name = "workers"
	r.Converge()
}

func TestPassLeavesTheCallersStatusAlone(t *testing.T) {
	r := pooltest.New(t, pooltest.Spec(pool.KindUniform, 2), nil)
	r.Repeat(func() pool.Result {
		given, copied := r.Status, r.Status.DeepCopy()
		r.Pass()
		if diff := cmp.Diff(*copied, given); diff != "" {
			t.Fatal(diff)
		}
		return r.Last
	}, "done", func() bool { return r.Last.Done })
}

func TestStatusStaysSmallAtAThousandNodes(t *testing.T) {
	const limit = 8 << 10
	for _, kind := range []pool.Kind{pool.KindUniform, pool.KindFlexible} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			r := pooltest.New(t, pooltest.Spec(kind, 1000), &fake.Options{NoRateLimits: true})
			largest := 0
			// Half-minute passes keep the test quick.
			measure := func() pool.Result {
				r.Pass()
				text, _ := json.Marshal(r.Status)
				largest, r.Last.RequeueAfter = max(largest, len(text)), max(r.Last.RequeueAfter, 30*time.Second)
				return r.Last
			}
			r.Repeat(measure, "done", func() bool { return r.Last.Done })
			r.Spec.Template.Image, r.Spec.Rollout.MaxUnavailable = pooltest.ImageB, "10%"
			r.Repeat(measure, "done", func() bool { return r.Last.Done })
			if t.Log(largest, "bytes"); largest > limit {
				t.Errorf("Status grew to %d bytes", largest)
			}
		})
	}
}

// panickyBackend panics in ListInstances and CreateVM while armed.
type panickyBackend struct {
	*fake.Cloud
	boom func()
}

func (b panickyBackend) ListInstances(ctx context.Context, set cloud.ID) ([]cloud.VM, error) {
	b.boom()
	return b.Cloud.ListInstances(ctx, set)
}

func (b panickyBackend) CreateVM(ctx context.Context, vm cloud.NewVM) (cloud.Operation, error) {
	b.boom()
	return b.Cloud.CreateVM(ctx, vm)
}

type panickyNodes struct {
	*fake.Nodes
	boom func()
}

func (n panickyNodes) Drain(ctx context.Context, ref cloud.PoolRef, vm cloud.VM) (cloud.DrainProgress, error) {
	n.boom()
	return n.Nodes.Drain(ctx, ref, vm)
}

func TestPanicInCallersCodeBecomesAnError(t *testing.T) {
	for name, plant := range map[string]func(r *pooltest.Rig, boom func()){
		"backend": func(r *pooltest.Rig, boom func()) { r.Backend = panickyBackend{r.Sim, boom} },
		"drain":   func(r *pooltest.Rig, boom func()) { r.Nodes = panickyNodes{r.Sim.Nodes(), boom} },
		"canary check": func(r *pooltest.Rig, boom func()) {
			r.Spec.Rollout.Canary = 1
			r.Options.CheckCanary = func(context.Context, pool.Member) error { boom(); return nil }
		},
		"node test": func(r *pooltest.Rig, boom func()) {
			r.Options.NodeTests = func(pool.Spec) []rollout.NodeTest {
				return []rollout.NodeTest{func(cloud.Node) string { boom(); return "" }}
			}
		},
	} {
		for _, parallel := range []int{1, 8} {
			t.Run(fmt.Sprintf("%s/parallel=%d", name, parallel), func(t *testing.T) {
				pooltest.Each(t, []pool.Kind{pool.KindUniform, pool.KindMachines}, 4, func(t *testing.T, r *pooltest.Rig) {
					var armed atomic.Bool
					plant(r, func() {
						if armed.Load() {
							panic("boom")
						}
					})
					r.Options.Parallel, r.Spec.Rollout.MaxSurge = parallel, "3"
					r.Restart()
					r.Converge()

					armed.Store(true)
					r.Spec.Template.Image = pooltest.ImageB
					// The rig's own pass would fail the test on a panic.
					r.Repeat(func() pool.Result {
						r.Last, r.Err = r.Manager.Reconcile(t.Context(), r.Spec, r.Status)
						r.Status = r.Last.Status
						return r.Last
					}, "an error", func() bool { return r.Err != nil })
					if !strings.Contains(r.Err.Error(), "boom") || r.Last.Done || r.Last.RequeueAfter <= 0 {
						t.Errorf("%.400s", r.Describe())
					}

					armed.Store(false)
					r.Sim.Advance(time.Hour)
					r.Converge()
					r.Has(map[cloud.Image]int{pooltest.ImageB: 4})
					r.Delete()
				})
			})
		}
	}
}
