package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

const (
	equalSurge   = 10
	defaultSurge = 25
)

// scenario is one row of the matrix.
type scenario struct {
	kind  pool.Kind
	nodes int
	heavy bool
	// defaults gives each scheduler its own default surge. Otherwise all have azpool's.
	defaults bool
	surge    int
}

func percent(nodes, share int) int { return (nodes*share + 99) / 100 }

// newScenario shrinks the pool until it fits in a scale set with its surge.
func newScenario(kind pool.Kind, nodes int, heavy bool, share int) scenario {
	for kind != pool.KindMachines && nodes+percent(nodes, share) > maxScaleSet {
		nodes--
	}
	return scenario{kind, nodes, heavy, share == defaultSurge, percent(nodes, share)}
}

func drainName(heavy bool) string {
	if heavy {
		return "heavy"
	}
	return "default"
}

// trial is one seed of a scenario.
type trial struct {
	azpool, mcm, capz, batches, giantSwarm outcome
	floor, oneWrite                        time.Duration
	// doneAfter is from the last VM's disappearance to the pass that reports Done.
	doneAfter time.Duration
	// extra is the VMs that were made beyond one for each old node.
	extra     int
	throttled int
	routes    map[string]int
	passes    int
	// oldGone is when the last old VM went. The rest of the time goes to balancing zones.
	oldGone time.Duration
}

func (sc scenario) run(ctx context.Context, seed uint64, onFake bool) (trial, error) {
	options := fake.Options{Seed: seed}
	if sc.heavy {
		options.Durations.Drain = fake.HeavyDrain()
	}
	spec := poolSpecs(sc.kind, 1, sc.nodes, 1)[0]
	if !sc.defaults {
		spec.Rollout.MaxSurge = rollout.Count(sc.surge)
	}
	s, err := newSite(ctx, options, spec)
	if err != nil {
		return trial{}, err
	}
	var wire transport = s.arm
	if onFake {
		wire = nil
	}
	if err := s.settle(ctx, wire); err != nil {
		return trial{}, err
	}
	start, before := s.sim.Now(), s.sim.Counts()
	requests, err := s.roll(ctx)
	if err != nil {
		return trial{}, err
	}

	vms := s.sim.AllVMs()
	end := lastGone(vms)
	t := sc.models(jobOf(vms, start))
	t.azpool, t.doneAfter = outcome{end.Sub(start), len(requests)}, s.pools[0].doneAt.Sub(end)
	t.extra, t.throttled, t.routes = len(vms)-2*sc.nodes, s.sim.Counts().Throttled-before.Throttled, routes(requests)
	t.passes, t.oldGone = s.passes, lastGone(vms[:sc.nodes]).Sub(start)
	return t, nil
}

func lastGone(vms []fake.VM) time.Time {
	return slices.MaxFunc(vms, func(a, b fake.VM) int { return a.GoneAt.Compare(b.GoneAt) }).GoneAt
}

func routes(requests []fake.Event) map[string]int {
	counts := map[string]int{}
	for _, r := range requests {
		counts[route(r)]++
	}
	return counts
}

func (sc scenario) models(j job) trial {
	mcm, capz, batch := sc.surge, sc.surge, sc.surge
	if sc.defaults {
		// MCM's default of one gives each of the three zones a slot. A scale set's own upgrade takes 20%.
		mcm, capz, batch = 3, 1, percent(sc.nodes, 20)
	}
	t := trial{floor: j.floor(sc.surge), mcm: j.mcm(mcm), capz: j.capz(capz), batches: j.batches(batch), giantSwarm: j.giantSwarm()}
	if sc.kind == pool.KindUniform {
		t.oneWrite = j.oneWrite(sc.surge)
	}
	return t
}

// row is a scenario with its trials.
type row struct {
	scenario
	trials []trial
}

// matrix is the rows of a run.
type matrix []row

// runMatrix runs each scenario on its seeds. Large pools vary less and cost more, so they get fewer.
func runMatrix(ctx context.Context, scenarios []scenario, seeds int, onFake bool) (matrix, error) {
	m := make(matrix, len(scenarios))
	var tasks []func(context.Context) error
	for i, sc := range scenarios {
		m[i] = row{sc, make([]trial, seedsFor(sc.nodes, seeds))}
		for n := range m[i].trials {
			tasks = append(tasks, func(ctx context.Context) (err error) {
				if m[i].trials[n], err = sc.run(ctx, uint64(n+1), onFake); err != nil {
					return fmt.Errorf("roll %+v, seed %d: %w", sc, n+1, err)
				}
				return nil
			})
		}
	}
	slices.Reverse(tasks)
	return m, inParallel(ctx, tasks)
}

func seedsFor(nodes, seeds int) int {
	switch {
	case nodes > 300:
		return 1
	case nodes > 50:
		return min(seeds, 3)
	}
	return seeds
}

func (m matrix) where(keep func(scenario) bool) matrix {
	return slices.DeleteFunc(slices.Clone(m), func(r row) bool { return !keep(r.scenario) })
}

// figure is a number that each trial has.
type figure func(trial) float64

func (r row) median(f figure) float64 {
	values := make([]float64, len(r.trials))
	for i, t := range r.trials {
		values[i] = f(t)
	}
	return median(values)
}

// medians returns each row's median.
func (m matrix) medians(f figure) []float64 {
	values := make([]float64, len(m))
	for i, r := range m {
		values[i] = r.median(f)
	}
	return values
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func ratio[T int | uint64 | time.Duration](a, b T) float64 { return float64(a) / float64(b) }
