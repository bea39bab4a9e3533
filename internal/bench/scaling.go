package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/machine"
	"github.com/azpool/azpool/pool"
)

const mostGrowth = 12

// footprint is the cost of a sweep, which is one Reconcile of every pool at rest.
type footprint struct {
	// cold is a new Manager's first, which reads everything. warm is any later one.
	cold, warm cost
	// kept is the heap that the Manager and the last results hold.
	kept uint64
}

// growth is the largest ratio of CPU, and of memory, between two footprints.
func (f footprint) growth(base footprint) (cpu, memory float64) {
	return max(ratio(f.cold.cpu, base.cold.cpu), ratio(f.warm.cpu, base.warm.cpu)),
		max(ratio(f.cold.allocated, base.cold.allocated), ratio(f.warm.allocated, base.warm.allocated), ratio(f.kept, base.kept))
}

// ballast makes the collector run as often for a small site as for a large one. Without it the
// small one is collected every few megabytes, and growth looks better than it is.
func ballast() []byte { return make([]byte, 128<<20) }

func runFootprint(ctx context.Context, kind pool.Kind, pools, nodes int) (f footprint, err error) {
	s, err := newSite(ctx, fake.Options{NoRateLimits: true}, poolSpecs(kind, pools, nodes, pools)...)
	if err != nil {
		return f, err
	}
	wire := replay{s.arm, map[string][]byte{}}
	f.cold, err = costOf(func() error {
		return errors.Join(s.connect(wire, s.sim.Clock()), s.converge(ctx, s.pools))
	})
	// A new Manager's paced search for leftovers goes on after its pools are done, and is no part of a later sweep.
	if err = errors.Join(err, s.runFor(ctx, 15*time.Minute)); err != nil {
		return f, err
	}
	f.warm, err = costOf(func() error {
		s.sim.Advance(mostNotice)
		return s.converge(ctx, s.pools)
	})
	with := liveHeap()
	s.backend, s.manager, s.pools = nil, nil, nil
	f.kept = with - min(with, liveHeap())
	runtime.KeepAlive(wire)
	runtime.KeepAlive(s)
	return f, err
}

func measureScaling(ctx context.Context, c config, r *report) error {
	defer runtime.KeepAlive(ballast())
	t := table{title: "CPU and memory of a sweep", head: []string{"Kind", "Pools", "Nodes each", "First sweep", "Later sweeps", "Heap kept"}}
	for _, kind := range c.kinds {
		var all []footprint
		for _, shape := range [][2]int{{1, 100}, {1, 1000}, {2, 100}, {20, 100}} {
			f, err := runFootprint(ctx, kind, shape[0], shape[1])
			if err != nil {
				return fmt.Errorf("%s, %d pools of %d: %w", kind, shape[0], shape[1], err)
			}
			all = append(all, f)
			t.add(kind, shape[0], shape[1], f.cold, f.warm, megabytes(f.kept))
		}
		nodesCPU, nodesMemory := all[1].growth(all[0])
		poolsCPU, poolsMemory := all[3].growth(all[2])
		r.goal(fmt.Sprintf("CPU and memory per sweep: 10x the nodes; 10x the pools, %s", kind), fmt.Sprintf("≤ %dx", mostGrowth),
			fmt.Sprintf("%.1fx and %.1fx; %.1fx and %.1fx", nodesCPU, nodesMemory, poolsCPU, poolsMemory),
			max(nodesCPU, nodesMemory, poolsCPU, poolsMemory) <= mostGrowth)
	}
	r.tables = append(r.tables, t)
	return nil
}

// call is something to time on a site of one pool, whose wire replays.
type call struct {
	name string
	// kinds are those that it applies to.
	kinds []pool.Kind
	do    func(context.Context, *site) error
}

var calls = []call{
	{"Plan a new image", pooltest.RolledKinds, func(ctx context.Context, s *site) error {
		spec := s.pools[0].spec
		spec.Template.Image = pooltest.ImageB
		_, err := s.manager.Plan(ctx, spec, s.pools[0].last.Status)
		return err
	}},
	{"Import", []pool.Kind{pool.KindUniform, pool.KindFlexible}, func(ctx context.Context, s *site) error {
		sets, err := s.backend.ListScaleSets(ctx, s.pools[0].spec.ResourceGroup)
		if err != nil || len(sets) != 1 {
			return errors.Join(err, fmt.Errorf("%d scale sets", len(sets)))
		}
		_, err = s.manager.Import(ctx, sets[0].ID)
		return err
	}},
	{"Sweep for orphans", []pool.Kind{pool.KindMachines}, func(ctx context.Context, s *site) error {
		machines, err := machine.New(s.backend, nil)
		if err == nil {
			_, err = machines.Sweep(ctx, machine.SweepOptions{Group: s.pools[0].spec.ResourceGroup, Owner: s.pools[0].spec.Owner})
		}
		return err
	}},
	{"Create a pool on the fake", pooltest.RolledKinds, func(ctx context.Context, s *site) error {
		_, err := newSite(ctx, fake.Options{}, s.pools[0].spec)
		return err
	}},
	{"List on the fake", []pool.Kind{pool.KindMachines}, func(ctx context.Context, s *site) error {
		_, err := s.sim.ListVMs(ctx, cloud.VMQuery{Group: s.pools[0].spec.ResourceGroup})
		return err
	}},
}

func (c call) cost(ctx context.Context, kind pool.Kind, nodes int) (cost, error) {
	s, err := newSite(ctx, fake.Options{NoRateLimits: true}, poolSpecs(kind, 1, nodes, 1)...)
	if err != nil {
		return cost{}, err
	}
	if err := s.connect(replay{s.arm, map[string][]byte{}}, s.sim.Clock()); err != nil {
		return cost{}, err
	}
	return costOf(func() error {
		s.sim.Advance(time.Hour)
		return c.do(ctx, s)
	})
}

func measureCalls(ctx context.Context, c config, r *report) error {
	const small, large = 80, 800
	defer runtime.KeepAlive(ballast())
	t := table{title: "CPU and allocation of other calls", head: []string{"Call", "Kind", fmt.Sprint(small, " nodes"), fmt.Sprint(large, " nodes"), "CPU ratio"}}
	for _, call := range calls {
		for _, kind := range call.kinds {
			if !slices.Contains(c.kinds, kind) {
				continue
			}
			few, errFew := call.cost(ctx, kind, small)
			many, errMany := call.cost(ctx, kind, large)
			if err := errors.Join(errFew, errMany); err != nil {
				return fmt.Errorf("%s, %s: %w", call.name, kind, err)
			}
			t.add(call.name, kind, few, many, fmt.Sprintf("%.1fx", ratio(many.cpu, few.cpu)))
		}
	}
	r.tables = append(r.tables, t)
	return nil
}
